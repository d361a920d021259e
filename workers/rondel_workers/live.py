"""Collection in which people drive: each environment shows a frame, and waits for its answer."""

import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from rondel_core import frames
from rondel_core.columns import Array, Columns, concatenate
from rondel_core.config import RunConfig
from rondel_core.orders import CollectOrder
from rondel_core.policies.pilot import Pilot
from rondel_core.records import Answer, Driver, Labels, Offer, StepBlock
from rondel_core.spaces import empty
from rondel_workers.episodes import Episodes
from rondel_workers.filming import Film

if TYPE_CHECKING:
    from rondel_core.selection import Selector

_SAVE_SECONDS = 0.5
_STEPS_BETWEEN_OFFERS = 20
_MAX_STEPS_UNCALLED = 5000
# Random, so that a late answer can match no later frame. JavaScript holds 53 bits exactly.
_FRAME_ID_BITS = 52


@dataclass
class _Shift:
    """What one person has given since the last block."""

    rows: list[int] = field(default_factory=list)
    actions: list[Array] = field(default_factory=list)
    lags: list[int] = field(default_factory=list)
    seconds: float = 0


@dataclass
class _Station:
    slot: int
    seen: Columns
    windows: Columns
    proposal: Array
    frame: int | None = None
    """The id of the frame that waits for an answer."""
    attended: bool = False
    """Under a gate: whether a person has it. Otherwise it runs by itself until it calls."""
    steps: int = 0
    """Since a person came or left."""
    shown: list[tuple[int, float]] = field(default_factory=list)
    """The latest steps that one person has answered without a break, newest first, and each one's time on screen."""
    watcher: str | None = None


@dataclass
class LiveCollection:
    """One order's worth. With a `gate`, environments run alone until it picks a state; else they always wait."""

    order: CollectOrder
    config: RunConfig
    episodes: Episodes
    film: Film
    first_station: int
    learner: Pilot | None
    gate: "Selector | None"
    fps: float
    exchange: Callable[[Offer], tuple[list[Answer], bool]]
    hurried: Callable[[], bool]

    def __post_init__(self) -> None:
        self._shifts: dict[str, _Shift] = defaultdict(_Shift)
        self._stations = [_Station(slot, *self._look(slot)) for slot in range(self.episodes.fleet.size)]

    def blocks(self) -> Iterator[StepBlock]:
        proceed, saved = True, time.monotonic()
        while proceed:
            new = [frame for station in self._stations if station.frame is None and (frame := self._ask(station))]
            waiting = {station.frame: station for station in self._stations if station.frame is not None}
            running = tuple(self.first_station + station.slot for station in self._stations if station.frame is None)
            answers, proceed = self.exchange(Offer(self.order, tuple(waiting), self._joined(new), running))
            proceed = proceed and not self.hurried()
            for answer in answers:
                self._apply(waiting[answer.frame], answer)
            full = self.episodes.pending >= self.episodes.block_steps
            if self.episodes.pending and (full or not proceed or time.monotonic() - saved > _SAVE_SECONDS):
                yield self._cut()
                saved = time.monotonic()

    def _ask(self, station: _Station) -> tuple[Columns, bytes] | None:
        """The station's next frame and its picture, unless the learner is driving on alone."""
        continues, priority = True, 0.0
        if self.gate:
            for _ in range(min(self.episodes.block_steps // len(self._stations), _STEPS_BETWEEN_OFFERS) or 1):
                picked, scores = self.gate.pick(station.windows, record=not station.attended)
                if station.attended and (station.steps < self.config.people.min_steps or picked[0]):
                    break
                if station.attended:
                    station.attended, station.steps = False, 0
                # One that has found nothing to call about for long calls anyway, or it would run for ever.
                if picked[0] or station.steps >= _MAX_STEPS_UNCALLED:
                    continues, priority, station.attended, station.steps = False, scores[0], True, 0
                    break
                self._step(station, station.proposal, Driver.LEARNER)
            else:
                return None
        station.frame = secrets.randbits(_FRAME_ID_BITS)
        about = {
            "id": station.frame,
            "station": self.first_station + station.slot,
            "episode_return": self.episodes.returns[station.slot],
            "called": self.gate is not None,
            "priority": float(priority),
            "continues": continues,
        }
        row = station.seen | {"proposal": station.proposal} | {name: np.array([value]) for name, value in about.items()}
        return row, self.film.picture(station.slot)

    def _apply(self, station: _Station, answer: Answer) -> None:
        shift, station.frame = self._shifts[answer.labeler], None
        shift.seconds += answer.seconds
        lag = self._lag(station, answer)
        if answer.action is None:
            self._step(station, station.proposal, Driver.LEARNER)
            station.attended, station.steps = False, 0
        else:
            shift.rows.append(self.episodes.pending)
            shift.actions.append(answer.action[0])
            shift.lags.append(lag)
            self._step(station, answer.action, Driver.PERSON)

    def _lag(self, station: _Station, answer: Answer) -> int:
        """How many steps back the screen was one reaction time before the answer. In slow stepping, none."""
        step, reaction = station.seen["step"].item(), self.config.people.reaction_seconds
        follows = station.shown and station.shown[0][0] + 1 == step and station.watcher == answer.labeler
        # No further back than in real time, however quickly the frames are answered.
        earlier = station.shown[: round(reaction * self.fps)] if follows else []
        station.shown, station.watcher = [(step, answer.seconds), *earlier], answer.labeler
        ages = np.cumsum([seconds for _, seconds in station.shown])
        return int(np.count_nonzero(ages[:-1] < reaction))

    def _step(self, station: _Station, action: Array, driver: Driver) -> None:
        slots = np.array([station.slot])
        if self.config.mode == "queue":
            self.film.note(slots, station.seen, action)
        if self.learner and driver != Driver.LEARNER:
            self.learner.interrupt(slots)
        self.episodes.step(slots, station.seen, station.proposal, action, np.array([driver]))
        station.seen, station.windows, station.proposal = self._look(station.slot)
        station.steps += 1

    def _look(self, slot: int) -> tuple[Columns, Columns, Array]:
        slots = np.array([slot])
        seen, windows = self.episodes.observe(slots)
        if self.learner is None:
            return seen, windows, empty(self.episodes.fleet.spaces.action, 1)
        return seen, windows, self.learner.follow(windows, seen["step"], slots)

    def _joined(self, new: list[tuple[Columns, bytes]]) -> Columns | None:
        if not new:
            return None
        rows = concatenate([row for row, _ in new])
        return rows | frames.moments({}, rows["step"], [image for _, image in new])

    def _cut(self) -> StepBlock:
        live = tuple(
            Labels(
                name,
                np.array(shift.rows, np.int64),
                np.array(shift.actions),
                shift.seconds,
                {"lag": np.array(shift.lags, np.int32)} if shift.lags else {},
            )
            for name, shift in self._shifts.items()
        )
        self._shifts.clear()
        return self.episodes.cut(self.order, live, ask=np.zeros(0, np.int64))
