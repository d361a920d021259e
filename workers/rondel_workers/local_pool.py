"""The workers in the caller's own thread, with no Ray: one stack for a debugger to stop in."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import torch

from rondel_core.config import NONE
from rondel_core.orders import CollectOrder, Contestant, TrainOrder
from rondel_workers.assignment import Assignment
from rondel_workers.labeler import ExpertWorker
from rondel_workers.rollout import RolloutWorker
from rondel_workers.trainer import TrainerWorker, alone


@dataclass(frozen=True)
class LocalPool:
    rollout: RolloutWorker | None
    expert: ExpertWorker | None
    trainer: TrainerWorker

    def muster(self) -> None:
        """They are here."""

    def collect(self, order: CollectOrder) -> bool:
        assert self.rollout
        # Emptying the queue before each block keeps the one thread from waiting on itself for room.
        self.check_labelers()
        return not self.rollout.collect(order, after_block=self.check_labelers).exhausted

    def check_labelers(self) -> None:
        while self.expert and self.expert.answer():
            pass

    def train(self, order: TrainOrder) -> None:
        self.trainer.train(order)

    def play(self, contestant: Contestant, seeds: Sequence[int], returns: dict[int, float]) -> None:
        assert self.rollout
        returns.update(zip(seeds, self.rollout.play(contestant, seeds), strict=True))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def local_pool(assignment: Assignment, on_waiting: Callable[[bool], None]) -> Iterator[LocalPool]:
    with ExitStack() as stack:
        stack.enter_context(torch_threads(math.ceil(assignment.config.train.cpus)))
        queued = assignment.problem.expert_workers(assignment.config)
        yield LocalPool(
            stack.enter_context(closing(RolloutWorker(assignment, 0, lambda: False, on_waiting)))
            if assignment.config.env != NONE
            else None,
            stack.enter_context(closing(ExpertWorker.of(assignment))) if queued else None,
            stack.enter_context(closing(TrainerWorker(assignment, alone(assignment.config.train.gpus)))),
        )
