"""Keeping a run's workers alive as Ray actors. Their orders come from the service, and not through Ray."""

import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import ray
import ray.cloudpickle
from ray._private.state import available_resources_per_node
from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import placement_group_table
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rondel_core.config import RunConfig
from rondel_core.errors import InputError, UnavailableError, WorkerLostError
from rondel_core.orders import Badge, Job
from rondel_core.problem import Problem
from rondel_workers.assignment import Assignment
from rondel_workers.hosting import Host
from rondel_workers.luggage import Luggage
from rondel_workers.ray_train import require_ray_train

_POLL_SECONDS = 0.1
_CLOSE_SECONDS = 5
_CROWDED_SECONDS = 3
_SHORT_LIFE_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 30
_ROUNDING = 1e-6


class Overseer(Protocol):
    """Who is told of deaths, and knows who has fallen silent."""

    def lose(self, job: Job, slot: int | None, cause: str) -> None: ...
    def fail(self, error: BaseException) -> None: ...
    def drop_silent(self) -> list[Badge]: ...
    def present(self, job: Job) -> Sequence[object]: ...
    def release(self) -> None: ...


@dataclass(eq=False)
class _Post:
    """A place for one worker, and the actor that holds it now, if any."""

    job: Job
    slot: int
    cpus: float
    gpus: float
    actor: Any = None
    placing: Any = None
    serving: Any = None
    node: str | None = None
    since: float = 0
    """When that actor was started, or room was last made for it."""
    short_lives: int = 0
    not_before: float = 0


def require_room(config: RunConfig, problem: Problem) -> None:
    """Refuse a run whose workers Ray could never place, or could not be sent their environment and expert.

    A cluster can grow, so there a run starts with the workers that fit.
    """
    if config.train.workers > 1:
        require_ray_train()
    have, experts = ray.cluster_resources(), problem.expert_workers(config)
    others = experts * config.labeling.cpus + config.train.workers * config.train.cpus
    need, cpus = config.own_rollout_workers * config.rollout.cpus + others, have.get("CPU", 0)
    if need > cpus + _ROUNDING and not config.ray_address:
        most = max(math.floor((cpus - others + _ROUNDING) / config.rollout.cpus), 0)
        raise InputError(
            f"Too few CPUs: {config.own_rollout_workers} rollout workers, {experts} for the expert and the "
            f"trainer reserve {need:g}, and Ray has {cpus:g}. Use --workers {most}, or lower rollout.cpus "
            f"(now {config.rollout.cpus:g}) or labeling.cpus if the workers mostly wait."
        )
    need = _others_gpus(config, problem) + config.train.workers * (config.train.gpus or 0)
    if need > have.get("GPU", 0) + _ROUNDING and not config.ray_address:
        raise InputError(
            f"Too few GPUs: train.gpus, labeling.gpus and rollout.gpus come to {need:g} over all workers, and Ray "
            f"has {have.get('GPU', 0):g}. Workers can share one by asking for a fraction."
        )
    try:
        _pickled(problem)
    except Exception as error:
        raise InputError(
            f"The environment or the expert cannot be sent to a worker: {error}. Create such objects inside "
            "the function, name it as file.py:name, or use workers=0."
        ) from error


@contextmanager
def ray_workers(assignment: Assignment, files: Sequence[Path], overseer: Overseer) -> Iterator[None]:
    """Keep the run's actors going in the Ray that this process is connected to. `files` go to the other nodes."""
    keeper, done = _Keeper(assignment, files, overseer), threading.Event()

    def keep() -> None:
        try:
            while not done.is_set():
                keeper.look()
        except Exception as error:
            overseer.fail(UnavailableError(f"Ray failed: {error}") if isinstance(error, RayError) else error)

    thread = threading.Thread(target=keep, name="rondel-ray", daemon=True)
    thread.start()
    try:
        yield
        done.set()
        thread.join(_CLOSE_SECONDS)
        overseer.release()
        keeper.await_closing()
    finally:
        done.set()
        thread.join(_CLOSE_SECONDS)
        keeper.close()


class _Keeper:
    def __init__(self, assignment: Assignment, files: Sequence[Path], overseer: Overseer) -> None:
        config, problem = assignment.config, assignment.problem
        self._config, self._overseer, self._sent = config, overseer, _pickled(assignment)
        self._luggage = Luggage.pack(ray.get_runtime_context().get_node_id(), files)
        self._shared, self._host = ray.put(self._luggage), ray.remote(Host)
        self._nodes: set[str] = set()
        experts, rollouts = range(problem.expert_workers(config)), range(config.own_rollout_workers)
        self._posts = [
            _Post(Job.TRAINER, 0, config.train.cpus, _trainers_gpus(config, problem)),
            *(_Post(Job.EXPERT, slot, config.labeling.cpus, config.labeling.gpus) for slot in experts),
            *(_Post(Job.ROLLOUT, slot, config.rollout.cpus, config.rollout.gpus) for slot in rollouts),
        ]

    def look(self) -> None:
        self._fill()
        silent = {(one.job, 0 if one.job == Job.TRAINER else one.slot) for one in self._overseer.drop_silent()}
        for post in self._posts:
            if (post.job, post.slot) in silent:
                team = post.job == Job.TRAINER and self._config.train.workers > 1
                self._end(post, "The other trainers are started anew with it." if team else None)
        watched = {post.placing or post.serving: post for post in self._posts if post.actor}
        if not watched:
            time.sleep(_POLL_SECONDS)
        elif ray.wait(list(watched), timeout=_POLL_SECONDS)[0]:
            for reference in ray.wait(list(watched), num_returns=len(watched), timeout=0)[0]:
                self._hear(watched[reference], reference)

    def await_closing(self) -> None:
        """Give rollout workers time to close their environments."""
        closing = [post.serving for post in self._posts if post.job == Job.ROLLOUT and post.node]
        ray.wait(closing, num_returns=len(closing), timeout=_CLOSE_SECONDS)

    def close(self) -> None:
        for post in self._posts:
            self._end(post)
        discard = ray.remote(num_cpus=0, max_retries=0)(Luggage.discard)
        others = [NodeAffinitySchedulingStrategy(node, soft=False) for node in self._nodes - {self._luggage.node}]
        tidying = [discard.options(scheduling_strategy=node).remote(self._shared) for node in others]
        ray.wait(tidying, num_returns=len(tidying), timeout=_CLOSE_SECONDS)

    def _fill(self) -> None:
        """On a cluster that is too small, the trainer, one expert worker and one rollout worker come first."""
        placed = {post.job for post in self._posts if post.node}
        first = [post for post in self._posts if post.slot == 0 and post.job not in placed]
        if self._config.train.workers > 1 and not self._overseer.present(Job.TRAINER):
            # Ray Train needs room for the whole team at once, which small workers would leave only in pieces.
            first = [post for post in self._posts if post.job == Job.TRAINER]
        crowded = bool(self._config.ray_address and first)
        for post in self._posts:
            if not post.actor and (post in first or not crowded) and time.monotonic() >= post.not_before:
                self._start(post)
        if crowded and (
            late := [post for post in first if post.actor and time.monotonic() - post.since > _CROWDED_SECONDS]
        ):
            self._make_room(late[0])

    def _make_room(self, post: _Post) -> None:
        post.since = time.monotonic()
        if post.node:
            # A team's leader reserves nothing, and its members wait as a group.
            lacks_room = any(group["state"] == "PENDING" for group in placement_group_table().values())
        else:
            nodes = available_resources_per_node().values()  # type: ignore[no-untyped-call]
            free = (has.get("CPU", 0) for has in nodes)
            lacks_room = max(free, default=0) + _ROUNDING < post.cpus
        if not lacks_room:
            return
        for waiting in (other for other in self._posts if other.slot and not other.node):
            self._end(waiting)
        for job in (Job.ROLLOUT, Job.EXPERT):
            if spare := [other for other in self._posts if other.job == job and other.node][1:]:
                self._end(spare[-1], f"{job.holder(spare[-1].slot)} made room for {post.job.holder(post.slot)}.")
                return

    def _start(self, post: _Post) -> None:
        # The service of a run that is on no cluster listens on loopback, so its workers must be on this machine.
        where = "SPREAD" if self._config.ray_address else NodeAffinitySchedulingStrategy(self._luggage.node, soft=False)
        if post.job == Job.TRAINER and self._config.train.gpus is None:
            # Nobody asked for a GPU, so the run must not wait for one whose node has left.
            post.gpus *= ray.cluster_resources().get("GPU", 0) >= post.gpus * self._config.train.workers
        # Ray Train reserves what the members of a team need.
        own = post.job != Job.TRAINER or self._config.train.workers == 1
        options = self._host.options(num_cpus=post.cpus * own, num_gpus=post.gpus * own, scheduling_strategy=where)
        post.actor, post.since = options.remote(), time.monotonic()
        post.placing = post.actor.place.remote()
        # Process lists show this name.
        serve = post.actor.serve.options(name=f"rondel-{post.job}-{post.slot}")
        post.serving = serve.remote(post.job, post.slot, self._shared, self._sent, post.cpus, post.gpus)

    def _hear(self, post: _Post, reference: Any) -> None:
        try:
            told = ray.get(reference)
        except RayTaskError as error:
            told = error.cause
        except RayError:
            told = WorkerLostError(
                f"The process of {post.job.holder(post.slot)} died. It may have crashed, hung, run out of memory or "
                "lost its node. --workers 0 runs the same code in one process, where the cause will show."
            )
        if isinstance(told, str):
            post.placing, post.node = None, told
            self._nodes.add(told)
        elif isinstance(told, WorkerLostError | UnavailableError):
            self._end(post, str(told))
            # A node that can start no worker must not be tried without a pause.
            post.short_lives = (post.short_lives + 1) * (time.monotonic() - post.since < _SHORT_LIFE_SECONDS)
            post.not_before = time.monotonic() + min(max(post.short_lives - 2, 0), _LONGEST_PAUSE_SECONDS)
        else:
            # It has been released, or has met a fault that a new actor would meet again.
            self._posts.remove(post)
            ray.kill(post.actor)
            if told is not None:
                self._overseer.fail(told)

    def _end(self, post: _Post, cause: str | None = None) -> None:
        if post.actor:
            with suppress(RayError):
                ray.kill(post.actor)
        post.actor = post.placing = post.serving = post.node = None
        if cause:
            self._overseer.lose(post.job, None if post.job == Job.TRAINER else post.slot, cause)


def _others_gpus(config: RunConfig, problem: Problem) -> float:
    return problem.expert_workers(config) * config.labeling.gpus + config.own_rollout_workers * config.rollout.gpus


def _trainers_gpus(config: RunConfig, problem: Problem) -> float:
    if config.train.gpus is not None:
        return config.train.gpus
    spare = (ray.available_resources().get("GPU", 0) - _others_gpus(config, problem)) / config.train.workers
    # NCCL cannot put two members of a team on one GPU.
    return 1 if spare >= 1 else max(round(spare, 3), 0) * (config.train.workers == 1)


def _pickled(value: object) -> bytes:
    """Unlike plain pickle, this takes lambdas and closures. It only ever goes to this run's own workers."""
    return bytes(ray.cloudpickle.dumps(value))  # type: ignore[no-untyped-call]
