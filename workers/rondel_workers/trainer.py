"""The trainer: it lives for the whole run, fetches only new labels, and starts from the last policy."""

import time
from collections.abc import Callable

from rondel_core import seeds
from rondel_core.columns import take
from rondel_core.policies import checkpoint
from rondel_core.records import Checkpoint, TrainOrder
from rondel_core.training.aggregate import Aggregate
from rondel_core.training.fit import fit
from rondel_core.training.novelty import Novelty
from rondel_proto.client import Client
from rondel_workers.assignment import Assignment

_REPORT_SECONDS = 0.5
_MAX_ROUNDS_MADE_UP = 10


class TrainerWorker:
    """A round's result depends only on the labels and on the checkpoint before, so a restart loses nothing."""

    _novelty: Novelty | None

    def __init__(self, assignment: Assignment) -> None:
        self._run_id, self._config = assignment.run_id, assignment.config
        self._spaces = assignment.problem.spaces
        self._client = Client(assignment.endpoint)
        self._scratch = assignment.scratch
        self._forget(retractions=())

    def train(self, order: TrainOrder) -> None:
        if order.retractions != self._retractions:
            self._forget(order.retractions)
        for unread in range(len(self._round_starts) - 1, order.round + 1):
            for block in self._client.read_labels(self._run_id, unread, order.retractions):
                self._aggregate.append(block)
            self._round_starts.append(len(self._aggregate))
        start, end = self._round_starts[order.round : order.round + 2]
        aggregate = take(self._aggregate.columns, slice(end))

        steps = self._config.train.steps_for(end - start)
        if order.round == 0 or order.from_scratch:
            # Only new weights are sure to hold nothing of a retracted label.
            policy = checkpoint.create(self._spaces, self._config.policy, self._config.seed)
            steps *= min(order.round + 1, _MAX_ROUNDS_MADE_UP)
        else:
            policy = checkpoint.loads(self._client.get_checkpoint(self._run_id, order.round - 1))
        rng = seeds.generator(self._config.seed, "train", order.round)
        loss = fit(policy, aggregate, steps, self._config.train, rng, self._reporter())

        first = take(aggregate, slice(next(count for count in self._round_starts if count)))
        self._novelty = self._novelty or Novelty(self._spaces, first)
        novel = self._novelty.fraction(take(aggregate, slice(start, end))) if 0 < start < end else 0.0
        self._client.put_checkpoint(self._run_id, Checkpoint(order.round, checkpoint.dumps(policy), loss, novel))

    def close(self) -> None:
        self._client.close()

    def _forget(self, retractions: tuple[int, ...]) -> None:
        self._retractions = retractions
        self._aggregate = Aggregate(self._config.train.memory_mb << 20, self._scratch)
        self._round_starts = [0]
        self._novelty = None

    def _reporter(self) -> Callable[[float], None]:
        last = time.monotonic()

        def report(progress: float) -> None:
            nonlocal last
            if time.monotonic() - last > _REPORT_SECONDS:
                self._client.report_progress(self._run_id, progress)
                last = time.monotonic()

        return report
