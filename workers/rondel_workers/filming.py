"""Clips for the states that people will be asked about. No other step is rendered."""

from collections import deque
from dataclasses import dataclass, field, replace

import numpy as np

from rondel_core import frames, seeds
from rondel_core.columns import Array, Columns, concatenate, take
from rondel_core.fleet import Fleet
from rondel_core.replay import Replay
from rondel_workers.assignment import Assignment

_MOMENTS_BEFORE = 3
_SECONDS_APART = 0.2


@dataclass
class _Moment:
    seen: Columns
    image: bytes | None = None


@dataclass
class _Reel:
    """One episode so far: all of its actions, and its latest moments."""

    executed: list[Array] = field(default_factory=list)
    moments: deque[_Moment] = field(default_factory=lambda: deque(maxlen=_MOMENTS_BEFORE))


class Film:
    """Whether a state is asked about is known only when it comes, so the moments before it are replayed.

    Moments lie at fixed steps of the episode. Clips can then share them, and a replay only ever goes forward.
    """

    def __init__(self, assignment: Assignment, fleet: Fleet) -> None:
        self._problem, self._seed, self._fleet = assignment.problem, assignment.config.seed, fleet
        self._stride = max(round(_SECONDS_APART * self._problem.fps), 1)
        # A replay takes an environment of its own.
        replayed = replace(self._problem, camera=None) if assignment.most_envs else self._problem
        self._replays = [Replay(replayed) for _ in range(fleet.size)]
        self._reels = [_Reel() for _ in range(fleet.size)]

    def note(self, slots: Array, seen: Columns, executed: Array) -> None:
        """Every step of the fleet must be noted."""
        for row, slot in enumerate(slots.tolist()):
            if seen["step"][row] == 0:
                self._reels[slot] = _Reel()
            self._reels[slot].executed.append(executed[row])
            if seen["step"][row] % self._stride == 0:
                self._reels[slot].moments.append(_Moment(take(seen, slice(row, row + 1))))

    def clip(self, slot: int, now: Columns) -> Columns:
        """The moments up to `now`, the one row that the slot shows before its next step."""
        reel = self._reels[slot] if now["step"][0] else _Reel()
        seed = seeds.seed_of_episode(self._seed, now["episode"].item())
        for moment in reel.moments:
            if moment.image is None:
                executed = np.array(reel.executed[: moment.seen["step"].item()])
                moment.image = self._replays[slot].picture(seed, executed, moment.seen)
        shown = concatenate([*(moment.seen for moment in reel.moments), now])
        images = [*(moment.image or b"" for moment in reel.moments), self.picture(slot)]
        return frames.moments(self._problem.spaces.observations_in(shown), shown["step"], images)

    def picture(self, slot: int) -> bytes:
        return frames.jpeg(self._fleet.render(slot)) if self._problem.camera else b""

    def close(self) -> None:
        for replay in self._replays:
            replay.close()
