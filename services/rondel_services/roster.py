"""The workers that are present at a run's own service, and the order that each has in hand.

Workers call from the event loop, and the coordinator from its threads. Nothing here is stored: after a resume,
every worker is new.
"""

import itertools
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from rondel_core.config import REMOTE, RunConfig
from rondel_core.errors import BusyError, ConflictError, FinishedError, InputError, NotFoundError, UnavailableError
from rondel_core.orders import Badge, Job, Order, Outcome, PlayOrder, Pulse
from rondel_core.status import AN_EXPERT
from rondel_services import changes

T = TypeVar("T")

MAX_WORKERS = 20_000

_ORDER_SECONDS = 5
_PULSES = 5
"""In the time that a worker may be silent."""


@dataclass(eq=False)
class Task:
    """An order in one worker's hands."""

    id: int
    member: "Member"
    order: Order
    began: float = field(default_factory=time.monotonic)
    seconds: float = math.inf
    outcome: Outcome | None = None
    lost: str = ""
    """Why it will have no outcome."""

    @property
    def over(self) -> bool:
        return bool(self.outcome or self.lost)


@dataclass(eq=False)
class Member:
    badge: Badge
    number: int
    """Its slot or, for one from outside, a number past those."""
    heard_at: float = field(default_factory=time.monotonic)
    takes_orders: bool = False
    task: Task | None = None
    hurry: int = 0
    unattended: bool = False
    stuck: bool = False
    news: changes.Changes = field(default_factory=changes.Changes)


class Roster:
    def __init__(self, run_id: str, config: RunConfig) -> None:
        self.run_id, self.config = run_id, config
        self.has_had_guests = False
        """Whether any worker has joined from outside."""
        self.losses: Counter[Job] = Counter()
        self.last_loss: dict[Job, str] = {}
        self.lost_at: dict[Job, float] = {}
        self.ticket = secrets.token_hex(8)
        """Begins the key of a worker from outside, to show that it has this coordinator's settings."""
        self._replaced: set[str] = set()
        self._members: dict[str, Member] = {}
        self._incidents: list[tuple[Job, str]] = []
        self._failure: BaseException | None = None
        self._released = self._unattended = False
        self._ids, self._numbers = itertools.count(1), itertools.count(config.own_rollout_workers)
        self._looked_at = time.monotonic()
        self._changed = threading.Condition()

    async def next_order(self, badge: Badge, finished: int, outcome: Outcome) -> Task | None:
        with self._changed:
            member = self._heard(badge)
            if (task := member.task) and task.id == finished:
                _check(task.order, outcome)
                task.seconds, member.task = time.monotonic() - task.began, None
                task.outcome, task.lost = (None, outcome.refusal) if outcome.refusal else (outcome, "")
            member.takes_orders, member.stuck = True, False
            self._changed.notify_all()
        with member.news.listening_async() as news:
            if not (member.task or self._released):
                await changes.wait(news, _ORDER_SECONDS)
        if self._released:
            raise FinishedError
        return member.task

    async def pulse(self, badge: Badge, pulse: Pulse) -> int:
        with self._changed:
            member = self._heard(badge)
            member.unattended, member.stuck = pulse.unattended, pulse.stuck
            if pulse.farewell:
                self._drop(member, f"{badge.name} has left: {pulse.farewell[:2000]}")
                return 0
        with member.news.listening_async() as news:
            deadline = time.monotonic() + min(self.config.cluster.silent_seconds / _PULSES, _ORDER_SECONDS)
            while (
                member.hurry in (0, pulse.hurried) and not self._released and (left := deadline - time.monotonic()) > 0
            ):
                await changes.wait(news, left)
                news.clear()
        if self._released:
            raise UnavailableError("The run has finished.")
        return member.hurry

    def present(self, job: Job) -> list[Member]:
        with self._changed:
            found = [member for member in self._members.values() if member.badge.job == job]
        return sorted(found, key=lambda member: member.number)

    def idle(self, job: Job) -> list[Member]:
        return [member for member in self.present(job) if member.takes_orders and not member.task]

    def awaiting(self) -> str | None:
        """Whom the run cannot go on without."""
        rollouts = self.present(Job.ROLLOUT)
        if not rollouts and self.config.env == REMOTE:
            return "a worker from outside"
        if self._unattended or any(member.unattended for member in rollouts):
            return AN_EXPERT
        lacking = (job for job in Job if self.losses[job] and not self.present(job))
        return next((f"a new {job} worker" for job in lacking), None)

    def note_waiting(self, for_an_expert: bool) -> None:
        """For a worker in the coordinator's own thread, which sends no pulse."""
        self._unattended = for_an_expert

    def assign(self, member: Member, order: Order) -> Task:
        task = Task(next(self._ids), member, order)
        with self._changed:
            if self._members.get(member.badge.key) is member:
                member.task = task
            else:
                task.lost = self.last_loss[member.badge.job]
        member.news.announce()
        return task

    def hurry(self, task: Task) -> None:
        if not task.over:
            task.member.hurry = task.id
            task.member.news.announce()

    def wait(self, condition: Callable[[], T], seconds: float) -> T:
        """For the condition to hold, or the time to pass. Raises whatever has failed the run."""
        with self._changed:
            self._changed.wait_for(lambda: self._failure or condition(), seconds)
            if self._failure:
                raise self._failure
            return condition()

    def take_incidents(self) -> list[tuple[Job, str]]:
        with self._changed:
            taken, self._incidents = self._incidents, []
        return taken

    def lose(self, job: Job, slot: int | None, cause: str) -> None:
        """One of the run's own workers has died or, with no slot, all of those with this job."""
        with self._changed:
            for member in self.present(job):
                if member.badge.slot is not None and slot in (None, member.badge.slot):
                    self._remove(member, cause)
            self._note(job, cause)

    def drop_silent(self) -> list[Badge]:
        """Call this often. On one machine a death is always reported, so there only guests can fall silent."""
        now, limit, dropped = time.monotonic(), self.config.cluster.silent_seconds, []
        with self._changed:
            # If this process was the one that stood still, the others' silence proves nothing.
            stood_still, self._looked_at = now - self._looked_at > limit / 2, now
            for member in list(self._members.values()):
                if stood_still:
                    member.heard_at = now
                elif now - member.heard_at > limit and (self.config.ray_address or member.badge.slot is None):
                    told = f"Nothing was heard from {member.badge.name} for {limit:g} seconds (cluster.silent_seconds)."
                    self._drop(member, told)
                    dropped.append(member.badge)
        return dropped

    def fail(self, error: BaseException) -> None:
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()

    def release(self) -> None:
        """Let every worker go."""
        with self._changed:
            self._released = True
            for member in self._members.values():
                member.news.announce()

    def _heard(self, badge: Badge) -> Member:
        """A guest that was dropped and comes back is a new member, with nothing of its old order."""
        if badge.key not in self._members:
            if badge.key in self._replaced:
                raise ConflictError(f"Another has taken the place of {badge.name}.")
            if badge.slot is None and not badge.key.startswith(self.ticket):
                raise NotFoundError("This worker has not joined since the run was resumed.")
            if badge.slot is None and badge.job != Job.ROLLOUT:
                raise InputError("Only a rollout worker can join from outside. An expert claims queries instead.")
            if len(self._members) >= MAX_WORKERS:
                raise BusyError(f"The run has {MAX_WORKERS:,} workers, which is the limit.")
            for other in self.present(badge.job) if badge.slot is not None else ():
                if other.badge.slot == badge.slot:
                    self._remove(other, f"{badge.name} was replaced.")
            self.has_had_guests |= badge.slot is None
            self._members[badge.key] = Member(badge, next(self._numbers) if badge.slot is None else badge.slot)
            self._changed.notify_all()
        member = self._members[badge.key]
        member.heard_at = time.monotonic()
        return member

    def _drop(self, member: Member, cause: str) -> None:
        self._remove(member, cause)
        self._note(member.badge.job, cause)

    def _remove(self, member: Member, cause: str) -> None:
        del self._members[member.badge.key]
        if member.badge.slot is not None:
            self._replaced.add(member.badge.key)
        self.last_loss[member.badge.job] = cause
        if member.task:
            member.task.lost = cause

    def _note(self, job: Job, cause: str) -> None:
        self.losses[job] += 1
        self.last_loss[job], self.lost_at[job] = cause, time.monotonic()
        self._incidents.append((job, cause[:1].upper() + cause[1:]))
        self._changed.notify_all()


def _check(order: Order, outcome: Outcome) -> None:
    counts = (0, len(order.seeds)) if isinstance(order, PlayOrder) else (0,)
    if len(outcome.returns) not in counts or outcome.labels < 0 or not all(map(math.isfinite, outcome.returns)):
        raise InputError("An outcome needs a finite return for each seed of its order, or none.")
