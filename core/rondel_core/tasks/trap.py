"""Three states in which cloning's cost grows with the square of the horizon, after Ross and Bagnell (2010)."""

from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from rondel_core.experts import batched
from rondel_core.tasks.base import AGENT, FAINT, INK, PALE, SmallTask, whole

if TYPE_CHECKING:
    from rondel_core.tasks.drawing import Pen

START, FREE, TRAPPED = range(3)
GO_ON, CLIMB = range(2)

_PLACES = {START: -0.55 + 0j, FREE: 0.5 - 0.45j, TRAPPED: 0.5 + 0.45j}
_LOOKS = {START: ("start", FAINT), FREE: ("free", PALE[1]), TRAPPED: ("trap", PALE[0])}


class Trap(SmallTask):
    """Going on from the start leads to a state that is free for good, and climbing leads to the trap.

    Each step in the trap costs 1, and only climbing leaves it. The expert never gets there, so its
    demonstrations never show that.
    """

    changing = ("steps", "state")

    def __init__(self, length: int = 32, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.length = whole("length", length, 2, 10_000)
        self.observation_space = Discrete(3)
        self.action_space = Discrete(2)

    def _begin(self) -> None:
        self.state = START

    def _advance(self, action: int) -> tuple[float, bool]:
        was = self.state
        self.state = TRAPPED if (was, action) in ((START, CLIMB), (TRAPPED, GO_ON)) else FREE
        return -float(was == TRAPPED), False

    def _observe(self) -> int:
        return self.state

    def _draw(self, pen: "Pen") -> None:
        pen.line([*_PLACES.values(), _PLACES[START]], 0.015, FAINT)
        for state, place in _PLACES.items():
            name, colour = _LOOKS[state]
            pen.disc(place, 0.28, colour)
            pen.moved(place, 0.005).text(-16j, name, 20, INK, "mm")
        pen.disc(_PLACES[self.state] + 0.1j, 0.06, AGENT)


@batched
def expert(states: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.where(states == TRAPPED, CLIMB, GO_ON)
