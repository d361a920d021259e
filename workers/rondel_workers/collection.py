"""Collection that waits for nobody: the learner or a scripted expert drives, and labels are given at once or queued."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rondel_core.columns import Array, Columns, concatenate, take
from rondel_core.config import RunConfig
from rondel_core.driving import Mixing
from rondel_core.experts.base import Expert
from rondel_core.foresight import Foresight
from rondel_core.orders import CollectOrder
from rondel_core.people import SCRIPTED_LABELER
from rondel_core.policies.pilot import Pilot
from rondel_core.records import Labels, StepBlock
from rondel_core.spaces import empty
from rondel_workers.episodes import Episodes
from rondel_workers.filming import Film

if TYPE_CHECKING:
    from rondel_core.selection import Selector

_BLOCK_SECONDS = 2
_BLOCK_CLIPS = 4
_PATIENCE = 200
"""A worker gives up after this many times the usual steps between two queries have passed without one."""


@dataclass
class Collection:
    """One order's worth: steps until their live labels and their queries come to `order.labels`."""

    order: CollectOrder
    config: RunConfig
    episodes: Episodes
    rule: Mixing
    spacing: int
    """The steps from one state that is asked about to the next."""
    learner: Pilot | None
    selector: "Selector | None"
    expert: Expert | None
    """None if people teach."""
    foresight: Foresight | None
    film: Film | None
    labels_live: bool
    hurried: Callable[[], bool]

    def __post_init__(self) -> None:
        self.lacking = self.order.labels
        self._unasked = 0
        self._labels: list[Columns] = []
        self._asked: list[Array] = []
        self._clips: list[Columns] = []
        self._live = self.labels_live
        if self.order.beta == 1 and not self.config.noise:
            # The steps that follow are the plan.
            self.foresight = None
        self._dearest = self.config.policy.horizon if self.foresight else 1
        """The most labels that one step can take."""

    def blocks(self) -> Iterator[StepBlock]:
        fleet = self.episodes.fleet
        among = fleet.size if fleet.together else min(fleet.size, self.config.envs_in_use(self.spacing))
        width = min(among, self.episodes.block_steps)
        # The clock may cut a block only where that cannot change a label, so that a seed still repeats.
        timed = self.order.beta == 1 or self._live or self.expert is None or self.expert.one_by_one
        while self._wants_more() and not self.hurried():
            due = time.monotonic() + (_BLOCK_SECONDS if timed else math.inf)
            while self._wants_more() and self._has_room(width, due):
                self._step(self.episodes.take_turns(min(max(self.lacking // self._dearest, 1), width), among))
            yield self._cut()

    def _wants_more(self) -> bool:
        return self.lacking > 0 and not self.exhausted

    @property
    def exhausted(self) -> bool:
        return self.selector is not None and self._unasked >= _PATIENCE / self.config.selection.rate

    def _has_room(self, width: int, due: float) -> bool:
        pending = self.episodes.pending
        fits = pending + width <= self.episodes.block_steps and len(self._clips) < _BLOCK_CLIPS
        return not pending or (fits and time.monotonic() < due and not self.hurried())

    def _step(self, slots: Array) -> None:
        seen, windows = self.episodes.observe(slots)
        steps, learner, lacked = seen["step"], self.learner, self.lacking
        proposal = learner.follow(windows, steps, slots) if learner else empty(self.rule.spaces.action, len(slots))
        executed, driven = proposal, self.rule.expert_drives(len(slots))
        wanted = self._wanted(windows, steps, seen["episode"])
        if self._live or (self.order.beta and driven.any()):
            executed = proposal.copy()
            executed[driven] = self._label(slots, seen, driven | (wanted & self._live), wanted)[driven]
            if learner:
                learner.interrupt(slots[driven])
        executed = self.rule.perturb(executed)
        # A fleet that steps together can take more steps than there are labels left.
        asked = np.flatnonzero(wanted & ~driven & (not self._live))[: max(self.lacking, 0)]
        self._asked.append(self.episodes.pending + asked)
        if self.film:
            self._clips += [self.film.clip(slots[row], take(seen, slice(row, row + 1))) for row in asked]
            self.film.note(slots, seen, executed)
        # The driver column takes `driven` as it is: 0 is the learner and 1 the expert.
        self.episodes.step(slots, seen, proposal, executed, driven)
        self.lacking -= len(asked)
        self._unasked = 0 if self.lacking < lacked else self._unasked + len(slots)

    def _wanted(self, windows: Columns, steps: Array, episodes: Array) -> Array:
        if self.selector:
            return self.selector.pick(windows)[0]
        if self.foresight:
            # A rollout is dear, so there is one only as often as the learner makes a plan.
            return np.asarray(steps % self.config.policy.stride == 0)
        if self.spacing == 1:
            return np.ones(len(steps), np.bool_)
        # Each episode starts at another place in the count, or some steps of a short task would never be labeled.
        return np.asarray((steps + episodes) % self.spacing == 0)

    def _label(self, slots: Array, seen: Columns, kept: Array, wanted: Array) -> Array:
        """Keep the expert's labels for some rows. Returns an action for every row, which is its own for those."""
        assert self.expert
        called = np.ones_like(kept) if self.expert.remembers else kept
        seats = self.expert.seats(self.episodes.fleet, slots[called])
        answer = self.expert.answer(take(seen, called), seen["step"][called], seats, self.config.policy.horizon)
        actions = empty(self.rule.spaces.action, len(slots))
        actions[called] = answer["actions"]
        if (kept := kept & (np.cumsum(kept) <= self.lacking)).any():
            given = take(answer, kept[called]) | {"rows": self.episodes.pending + np.flatnonzero(kept)}
            if self.foresight:
                given |= self._plans(slots[kept], given["actions"], wanted[kept])
            self._labels.append(given)
            self.lacking -= len(given["rows"]) + int(np.sum(given.get("calls", 0)))
        return actions

    def _plans(self, slots: Array, actions: Array, wanted: Array) -> Columns:
        assert self.foresight
        # The order's last plan is cut short, so that a quota and a budget hold exactly.
        found = self.foresight.plans(slots, actions, wanted * (min(self._dearest, self.lacking) - 1))
        return found | {"calls": found["planned"]}

    def _cut(self) -> StepBlock:
        live = tuple(_by_labeler(concatenate(self._labels))) if self._labels else ()
        block = self.episodes.cut(self.order, live, np.concatenate(self._asked), tuple(self._clips))
        self._labels, self._asked, self._clips = [], [], []
        return block


def _by_labeler(given: Columns) -> Iterator[Labels]:
    """A remote expert's answers name their labeler."""
    names = given.pop("labeler", None)
    for name in [SCRIPTED_LABELER] if names is None else dict.fromkeys(names):
        own = given if names is None else take(given, names == name)
        yield Labels(name, own.pop("rows"), own.pop("actions"), details=own)
