"""Sharing the coordinator's work among the workers that are present.

On one machine every worker gets an equal share and is waited for, so that a seed repeats. On a cluster, or once
a worker has joined from outside, shares follow speed, and what a slow worker has left goes to the others.
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from rondel_core.config import REMOTE
from rondel_core.errors import InputError, WorkerLostError
from rondel_core.orders import CollectOrder, Contestant, Job, PlayOrder, TrainOrder
from rondel_db import runs
from rondel_db.database import Database
from rondel_services.roster import Member, Roster, Task

_POLL_SECONDS = 0.1
# A worker is slow once it has taken this many times as long as the quickest, and a moment more.
_SLOW = 1.5
_MOMENT_SECONDS = 0.2
# Episodes differ in length, and an evaluation that is handed on starts again.
_SLOW_AT_PLAY = 2
_NEWCOMER_SECONDS = 1


@dataclass(frozen=True)
class _Terms:
    """What a rollout worker's episodes are numbered by."""

    attempt: int
    crew: int


class Crew:
    """A `Pool`. One thread may train while another collects or plays."""

    def __init__(self, db: Database, roster: Roster, expert_workers: int) -> None:
        self._db, self._roster, self._config = db, roster, roster.config
        self._needed = {
            Job.ROLLOUT: self._config.own_rollout_workers,
            Job.EXPERT: expert_workers,
            Job.TRAINER: self._config.train.workers,
        }
        self._first_attempt: int | None = None
        self._terms: WeakKeyDictionary[Member, _Terms] = WeakKeyDictionary()
        self._speeds: WeakKeyDictionary[Member, float] = WeakKeyDictionary()
        self._shift: list[Task] = []
        self._experts_lost = 0

    def muster(self) -> None:
        """Wait for the run's own workers to start. On a cluster, the first of each kind will do."""
        for job in (job for job, count in self._needed.items() if count):
            self._available(job)

    def collect(self, order: CollectOrder) -> bool:
        live = self._config.is_live(order.round)
        # The loss of an expert may have cut the last call short, and its orders are then still being carried out.
        resumed = bool(self._shift) and order.attempt == self._first_attempt
        if not resumed:
            self._shift = self._deal(order, live)
        tasks, needs_all = self._shift, live or order.labels > len(self._shift)

        def in_shift(condition: Callable[[], object]) -> None:
            self._wait(lambda: _all_over(tasks) or condition(), heed_experts=True)

        if live:
            # People must not be left at the stations of a worker that is gone.
            in_shift(lambda: any(task.lost for task in tasks) or self._newcomers(tasks))
        else:
            in_shift(lambda: self._elastic and (_lagging(tasks, _SLOW) or (needs_all and self._newcomers(tasks))))
        for task in tasks:
            self._roster.hurry(task)
        # One that waits for a labeler or for the service holds labels, and would be no quicker with another order.
        in_shift(lambda: self._elastic and all(task.over or task.member.stuck for task in tasks))
        self._settle(tasks)
        outcomes = [task.outcome for task in tasks if task.outcome]
        # A slow worker is hurried before it can find out that there is nothing.
        in_vain = any(one.exhausted for one in outcomes) and all(one.exhausted or not one.labels for one in outcomes)
        return resumed or not in_vain

    def check_labelers(self) -> None:
        self._wait(lambda: True, heed_experts=True)
        self._require_placing(Job.EXPERT, self._roster.lost_at.get(Job.EXPERT, math.inf))

    def train(self, order: TrainOrder) -> None:
        tasks = [self._roster.assign(member, order) for member in self._available(Job.TRAINER)]
        self._wait(lambda: _all_over(tasks) or any(task.lost for task in tasks))
        _require_none_lost(tasks)

    def play(self, contestant: Contestant, seeds: Sequence[int], returns: dict[int, float]) -> None:
        tasks: list[Task] = []

        def unplayed() -> list[int]:
            for task in tasks:
                if isinstance(task.order, PlayOrder) and task.outcome:
                    returns.update(zip(task.order.seeds, task.outcome.returns, strict=False))
            return [seed for seed in seeds if seed not in returns]

        def deal(members: list[Member]) -> None:
            left = unplayed()
            shares = self._shares(members, len(left))
            # In turns, as cards are dealt.
            turns = sorted((turn, index) for index, share in enumerate(shares) for turn in range(share))
            hands: dict[int, list[int]] = {}
            for seed, (_, index) in zip(left, turns, strict=True):
                hands.setdefault(index, []).append(seed)
            tasks.extend(self._roster.assign(members[i], PlayOrder(contestant, tuple(hands[i]))) for i in hands)

        deal(self._available(Job.ROLLOUT))
        self._wait(lambda: _all_over(tasks) or (self._elastic and _lagging(tasks, _SLOW_AT_PLAY)))
        if not _all_over(tasks) and (idle := self._roster.idle(Job.ROLLOUT)):
            deal(idle)
        self._wait(lambda: _all_over(tasks) or not unplayed())
        for task in tasks:
            self._roster.hurry(task)
        if unplayed():
            _require_none_lost(tasks)
            raise WorkerLostError("A worker gave no returns for its episodes.")

    @property
    def _elastic(self) -> bool:
        return bool(self._config.ray_address) or self._config.env == REMOTE or self._roster.has_had_guests

    def _deal(self, order: CollectOrder, live: bool) -> list[Task]:
        members = self._available(Job.ROLLOUT)
        if order.attempt != self._first_attempt:
            self._terms.clear()
        if new := [member for member in members if member not in self._terms]:
            first = order.attempt != self._first_attempt
            attempt = order.attempt if first else runs.add_attempt(self._db, self._roster.run_id)
            self._terms |= dict.fromkeys(new, _Terms(attempt, new[-1].number + 1))
        self._first_attempt = order.attempt
        shares = [order.labels] * len(members) if live else self._shares(members, order.labels)
        return [
            self._roster.assign(one, replace(order, labels=share, worker=one.number, **vars(self._terms[one])))
            for one, share in zip(members, shares, strict=True)
            if share
        ]

    def _settle(self, tasks: list[Task]) -> None:
        """Fence off the workers that have not handed in, and learn the speed of the others."""
        if failed := [task.member for task in tasks if not task.outcome and task.member in self._terms]:
            runs.dismiss(self._db, self._roster.run_id, [(self._terms.pop(one).attempt, one.number) for one in failed])
        self._shift = []
        for task in tasks:
            if task.outcome:
                speed = max(task.outcome.labels, 1) / task.seconds
                self._speeds[task.member] = math.sqrt(speed * self._speeds.get(task.member, speed))
        _require_none_lost(tasks)

    def _shares(self, members: list[Member], total: int) -> list[int]:
        """If there is enough, everyone gets some, or a worker that was slow once would never show that it is not."""
        usual = statistics.median(self._speeds.values()) if self._speeds else 1
        speeds = np.array([self._speeds.get(member, usual) if self._elastic else 1 for member in members])
        least = int(total >= 2 * len(members))
        exact = least + (total - least * len(members)) * speeds / speeds.sum()
        shares = exact.astype(int)
        shares[np.argsort(shares - exact, kind="stable")[: total - shares.sum()]] += 1
        return [int(share) for share in shares]

    def _newcomers(self, tasks: list[Task]) -> bool:
        """Whether a worker has been left out, which a new deal would put right."""
        dealt = {task.member for task in tasks}
        waited = time.monotonic() - tasks[0].began > _NEWCOMER_SECONDS
        return waited and any(member not in dealt for member in self._roster.idle(Job.ROLLOUT))

    def _available(self, job: Job) -> list[Member]:
        """Workers with no order in hand, once there are enough of them."""
        roster, began, needed = self._roster, time.monotonic(), self._needed[job]
        find = roster.present if job == Job.EXPERT else roster.idle
        any_will_do = self._elastic and job != Job.TRAINER
        too_many = roster.losses[job] + ((needed or math.inf) if any_will_do else 1)

        def enough() -> list[Member]:
            found = find(job)
            return found if len(found) >= (1 if any_will_do else needed) else []

        while not (found := enough()):
            if roster.losses[job] >= too_many:
                raise WorkerLostError(roster.last_loss[job])
            self._require_placing(job, began)
            self._wait(lambda: enough() or roster.losses[job] >= too_many, _NEWCOMER_SECONDS)
        return found

    def _require_placing(self, job: Job, since: float) -> None:
        """A worker from outside can take any time to come, and on one machine there is room for all."""
        patience = self._config.cluster.patience_seconds
        lacking = self._config.ray_address and self._needed[job] and not self._roster.present(job)
        if lacking and time.monotonic() > since + patience:
            raise InputError(
                f"Ray has started no {job} worker in {patience:g} seconds (cluster.patience_seconds). "
                "`ray status` shows the CPUs and GPUs that are asked for, and those that are free."
            )

    def _wait(self, condition: Callable[[], object], seconds: float = math.inf, heed_experts: bool = False) -> None:
        """Losses are recorded meanwhile. With `heed_experts`, that of an expert worker is raised."""
        deadline, run_id = time.monotonic() + seconds, self._roster.run_id
        while True:
            met = self._roster.wait(condition, _POLL_SECONDS)
            if incidents := self._roster.take_incidents():
                runs.note_incidents(self._db, run_id, *(cause for _, cause in incidents))
                if any(job == Job.EXPERT for job, _ in incidents):
                    runs.free_experts_leases(self._db, run_id)
            # As many as there are count as one, or the loss of their node would be many tries that got nowhere.
            lost = self._roster.losses[Job.EXPERT]
            if heed_experts and lost >= self._experts_lost + max(self._needed[Job.EXPERT], 1):
                self._experts_lost = lost
                raise WorkerLostError(self._roster.last_loss[Job.EXPERT])
            if met or time.monotonic() > deadline:
                return


def _all_over(tasks: list[Task]) -> bool:
    return all(task.over for task in tasks)


def _lagging(tasks: list[Task], slow: float) -> bool:
    return time.monotonic() - tasks[0].began > slow * min(task.seconds for task in tasks) + _MOMENT_SECONDS


def _require_none_lost(tasks: list[Task]) -> None:
    if causes := [task.lost for task in tasks if task.lost]:
        raise WorkerLostError(causes[0])
