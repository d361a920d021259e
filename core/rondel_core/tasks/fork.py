"""Pass an obstacle on either side. The mean of the two good answers runs into it."""

import cmath
import math
import random
from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from rondel_core.tasks.base import AGENT, INK, PALE, TRAIL, SmallTask, confined, point, vector

if TYPE_CHECKING:
    from rondel_core.tasks.drawing import Pen

STRIDE = 0.12
OBSTACLE_RADIUS = 0.37
GOAL_RADIUS = 0.08

# Along the line from the start to the goal, through the obstacle's centre.
_START, _GOAL = -0.62, 0.76
_START_SPREAD = 0.02
_DETOUR = 0.5
_PACE = 0.08  # The expert's step along that line, and its longest across it.


class Fork(SmallTask):
    """A round obstacle in the middle, with the start on a random side of it and the goal opposite.

    Observation: the position and the goal. Action: the velocity. Reward: 1 at the goal. That ends the
    episode, as does a collision.
    """

    changing = ("steps", "path")
    length = 30

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.observation_space = Box(-1.0, 1.0, (4,))
        self.action_space = Box(-1.0, 1.0, (2,))

    def _begin(self) -> None:
        onward = cmath.rect(1, self.np_random.uniform(-math.pi, math.pi))
        self.goal = _GOAL * onward
        self.path = [self._near(_START, _START_SPREAD) * onward]

    def _advance(self, action: NDArray[np.float32]) -> tuple[float, bool]:
        self.path.append(now := confined(self.path[-1] + STRIDE * confined(point(action))))
        arrived = abs(now - self.goal) < GOAL_RADIUS
        return float(arrived), arrived or abs(now) < OBSTACLE_RADIUS

    def _observe(self) -> NDArray[np.float32]:
        return vector(self.path[-1], self.goal)

    def _draw(self, pen: "Pen") -> None:
        pen.disc(0j, OBSTACLE_RADIUS, INK)
        pen.disc(self.goal, GOAL_RADIUS, PALE[1])
        pen.line(self.path, 0.012, TRAIL)
        pen.disc(self.path[-1], 0.025, AGENT)


class Expert:
    """Tosses a coin for the side, unless it finds itself on one already."""

    def __init__(self, seed: int) -> None:
        self._side = random.Random(seed).choice((-1, 1))

    def __call__(self, observation: NDArray[np.float32]) -> NDArray[np.float32]:
        onward = point(observation[2:]) / _GOAL
        now = point(observation) / onward
        if abs(now.imag) > 2 * _START_SPREAD:
            self._side = 1 if now.imag > 0 else -1
        x = min(now.real + _PACE, _GOAL)
        move = confined(complex(x, self._side * min(_DETOUR, _GOAL - x)) - now, _PACE)
        return vector(confined(move * onward / STRIDE))
