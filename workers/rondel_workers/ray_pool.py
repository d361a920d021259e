"""The workers as Ray actors. This is the only module that calls into a running Ray."""

import gc
import math
import os
import pickle
import pkgutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
import ray.cloudpickle
from ray.exceptions import ActorUnavailableError, RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rondel_core.config import RunConfig
from rondel_core.errors import InputError, RondelError, WorkerLostError, blaming
from rondel_core.problem import Problem
from rondel_core.records import CollectOrder, Contestant, TrainOrder
from rondel_workers.assignment import Assignment

_PLACEMENT_SECONDS = 120
_CLOSE_SECONDS = 5
_RESTART_POLL_SECONDS = 0.1
_ROUNDING = 1e-6
_YOUNG_OBJECTS = 100_000


class _Host:
    """An actor that holds one worker. Ray makes a new one when its process dies."""

    def __init__(self, kind: str, arguments: bytes, home: str, path: list[str], threads: int) -> None:
        # The user's code must find the same home and modules as in the process that started the run.
        os.environ["HOME"] = home
        sys.path[:] = path
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
        # Importing torch makes a great many objects that stay, and the collector would go over them again and again.
        gc.set_threshold(_YOUNG_OBJECTS)
        self._kind, self._arguments = kind, arguments
        self._worker: Any = None

    def ping(self) -> None:
        """Returns once Ray has found room for the actor."""

    def call(self, method: str | None, *arguments: Any) -> Any:
        """Call the worker, or with None only make it. That is done here so that its errors reach the caller.

        Rondel's own errors are returned. Raised, Ray would print the traceback of each that came after the first.
        """
        try:
            if self._worker is None:
                with blaming("Loading the environment and the expert in a worker"):
                    made_from = pickle.loads(self._arguments)
                self._worker = pkgutil.resolve_name(self._kind)(*made_from)
            return method and getattr(self._worker, method)(*arguments)
        except RondelError as error:
            return error


@dataclass(frozen=True)
class _Actor:
    name: str
    handle: Any

    def start(self, method: str | None, *arguments: Any) -> "_Call":
        return _Call(self, self.handle.call.remote(method, *arguments))

    def await_restart(self) -> None:
        """Ray fails any other call to an actor that is restarting, so one death would count as many."""
        deadline = time.monotonic() + _PLACEMENT_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            try:
                ray.get(self.handle.ping.remote(), timeout=left)
                return
            except ActorUnavailableError:
                time.sleep(_RESTART_POLL_SECONDS)
            except RayError:
                return


@dataclass(frozen=True)
class _Call:
    actor: _Actor
    reference: Any

    def result(self) -> Any:
        try:
            outcome = ray.get(self.reference)
        except RayTaskError as error:
            raise error.cause from error
        except (RayActorError, ray.exceptions.OutOfMemoryError) as error:
            self.actor.await_restart()
            raise WorkerLostError(
                f"The process of {self.actor.name} died. It may have crashed or run out of memory. "
                "--workers 0 runs the same code in one process, where the cause will show."
            ) from error
        if isinstance(outcome, RondelError):
            raise outcome
        return outcome


def _pickled(value: object) -> bytes:
    """Unlike plain pickle, this takes lambdas and closures. It only ever goes to this run's own workers."""
    return bytes(ray.cloudpickle.dumps(value))  # type: ignore[no-untyped-call]


def require_room(config: RunConfig, problem: Problem) -> None:
    """Refuse a run whose workers Ray could never place, or could not be sent their environment and expert."""
    have = ray.cluster_resources().get("CPU", 0)
    experts = problem.expert_workers(config)
    others = experts * config.labeling.cpus + config.train.cpus
    need = config.workers * config.rollout.cpus + others
    if need > have + _ROUNDING:
        most = max(math.floor((have - others + _ROUNDING) / config.rollout.cpus), 0)
        raise InputError(
            f"Too few CPUs: {config.workers} rollout workers, {experts} for the expert and the "
            f"trainer reserve {need:g}, and Ray has {have:g}. Use --workers {most}, or lower rollout.cpus "
            f"(now {config.rollout.cpus:g}) or labeling.cpus if the workers mostly wait."
        )
    try:
        _pickled(problem)
    except Exception as error:
        raise InputError(
            f"The environment or the expert cannot be sent to a worker: {error}. Create such objects inside "
            "the function, name it as file.py:name, or use workers=0."
        ) from error


class RayPool:
    def __init__(self, rollouts: list[_Actor], experts: list[_Actor], trainer: _Actor) -> None:
        self._rollouts, self._trainer = rollouts, trainer
        self._serving: list[_Call] = []
        actors = [*rollouts, *experts, trainer]
        pings = [actor.handle.ping.remote() for actor in actors]
        made = [actor.start(None) for actor in actors]
        if ray.wait(pings, num_returns=len(pings), timeout=_PLACEMENT_SECONDS)[1]:
            raise InputError(f"Ray had no free CPUs for the workers within {_PLACEMENT_SECONDS} seconds.")
        self._gather(made)
        self._serving = [expert.start("serve") for expert in experts]

    def collect(self, orders: Sequence[CollectOrder]) -> bool:
        calls = [actor.start("collect", order) for actor, order in zip(self._rollouts, orders, strict=True)]
        return any(done and order.labels for done, order in zip(self._gather(calls), orders, strict=True))

    def check_labelers(self) -> None:
        for index, call in enumerate(self._serving):
            if ray.wait([call.reference], timeout=0)[0]:
                try:
                    call.result()
                except WorkerLostError:
                    self._serving[index] = call.actor.start("serve")
                    raise

    def train(self, order: TrainOrder) -> None:
        self._gather([self._trainer.start("train", order)])

    def play(self, contestant: Contestant, seeds: Sequence[int]) -> list[float]:
        actors = self._rollouts[: len(seeds)]
        shares = self._gather(
            [actor.start("play", contestant, seeds[i :: len(actors)]) for i, actor in enumerate(actors)]
        )
        return [shares[i % len(actors)][i // len(actors)] for i in range(len(seeds))]

    def close_environments(self) -> None:
        closing = [actor.start("close").reference for actor in self._rollouts]
        ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)

    def _gather(self, calls: list[_Call]) -> list[Any]:
        """Each call's result. The first failure is raised at once, an expert's too: a rollout may be waiting on it."""
        results, pending = {}, {call.reference: call for call in calls}
        while pending:
            (ready,), _ = ray.wait([*pending, *(call.reference for call in self._serving)])
            if ready in pending:
                results[ready] = pending.pop(ready).result()
            else:
                self.check_labelers()
        return [results[call.reference] for call in calls]


@contextmanager
def ray_pool(assignment: Assignment) -> Iterator[RayPool]:
    """Start the run's actors in the Ray that this process is connected to."""
    config, actors = assignment.config, []
    host = ray.remote(_Host)
    # The service listens on loopback, so its workers must be on this machine.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)

    def start(name: str, kind: str, cpus: float, *arguments: Any) -> _Actor:
        options = host.options(num_cpus=cpus, max_restarts=-1, scheduling_strategy=here)
        sent = _pickled((assignment, *arguments))
        actors.append(_Actor(name, options.remote(kind, sent, str(Path.home()), sys.path, math.ceil(cpus))))
        return actors[-1]

    try:
        trainer = start("the trainer", "rondel_workers.trainer:TrainerWorker", config.train.cpus)
        rollouts = [
            start(f"rollout worker {index}", "rondel_workers.rollout:RolloutWorker", config.rollout.cpus, index)
            for index in range(config.workers)
        ]
        experts = [
            start(f"expert worker {index}", "rondel_workers.labeler:ExpertWorker", config.labeling.cpus)
            for index in range(assignment.problem.expert_workers(config))
        ]
        pool = RayPool(rollouts, experts, trainer)
        yield pool
        pool.close_environments()
    finally:
        for actor in actors:
            with suppress(RayError):
                ray.kill(actor.handle)
