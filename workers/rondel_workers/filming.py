"""Clips for the states that people will be asked about. No other step is rendered."""

from collections import deque

import numpy as np

from rondel_core import frames, seeds
from rondel_core.columns import Array, Columns, concatenate, take
from rondel_core.fleet import Fleet
from rondel_core.replay import Replay
from rondel_workers.assignment import Assignment

_MOMENTS_BEFORE = 3
_SECONDS_APART = 0.2


class Film:
    """Whether a state is asked about is known only when it comes, so the moments before it are replayed."""

    def __init__(self, assignment: Assignment, fleet: Fleet) -> None:
        self._problem, self._seed, self._fleet = assignment.problem, assignment.config.seed, fleet
        self._stride = max(round(_SECONDS_APART * self._problem.fps), 1)
        self._replays = [Replay(self._problem) for _ in range(fleet.size)]
        self._executed: list[list[Array]] = [[] for _ in range(fleet.size)]
        self._seen: list[deque[Columns]] = [deque(maxlen=_MOMENTS_BEFORE * self._stride) for _ in range(fleet.size)]

    def note(self, slots: Array, seen: Columns, executed: Array) -> None:
        """Every step of the fleet must be noted."""
        for row, slot in enumerate(slots.tolist()):
            if seen["step"][row] == 0:
                self._executed[slot].clear()
                self._seen[slot].clear()
            self._executed[slot].append(executed[row])
            self._seen[slot].append(take(seen, slice(row, row + 1)))

    def clip(self, slot: int, now: Columns) -> Columns:
        """The moments up to `now`, the one row that the slot shows before its next step."""
        spaces, seed = self._problem.spaces, seeds.seed_of_episode(self._seed, now["episode"].item())
        before = list(self._seen[slot])[-self._stride :: -self._stride][::-1] if now["step"][0] else []
        executed = np.array(self._executed[slot])
        images = [self._replays[slot].picture(seed, executed[: one["step"].item()], one) for one in before]
        images.append(self.picture(slot))
        shown = concatenate([*before, now])
        return frames.moments(spaces.observations_in(shown), shown["step"], images)

    def picture(self, slot: int) -> bytes:
        return frames.jpeg(self._fleet.render(slot)) if self._problem.camera else b""

    def close(self) -> None:
        for replay in self._replays:
            replay.close()
