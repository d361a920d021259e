"""The N-dimensional particle of Florence et al., "Implicit Behavioral Cloning" (arXiv 2109.00137)."""

from typing import TYPE_CHECKING

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from rondel_core.tasks.base import AGENT, FAINT, PALE, SmallTask, whole

if TYPE_CHECKING:
    from rondel_core.tasks.drawing import Pen

TOLERANCE = 0.05

_STIFFNESS, _DAMPING = 10, 5
_SECONDS, _SUBSTEPS = 0.005, 10
_TOUCHED = 0.01
# Euler steps on (position - set-point, velocity) are linear, so all of an action's make one matrix.
_STEP = np.linalg.matrix_power(np.eye(2) + _SECONDS * np.array([[0, 1], [-_STIFFNESS, -_DAMPING]]), _SUBSTEPS)


class Particle(SmallTask):
    """Visit one goal in the unit cube, then come to rest at another.

    Observation: the position, the velocity and both goals. Action: the set-point of a damped spring.
    Reward: 1 on the last step, if the particle has been within 0.05 of the first goal and is within 0.05 of the second.
    """

    changing = ("steps", "position", "velocity", "visited")
    length = 50

    def __init__(self, dimensions: int = 2, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.dimensions = whole("dimensions", dimensions, 1, 256)
        self.observation_space = Box(-5.0, 5.0, (4 * dimensions,))
        self.action_space = Box(0.0, 1.0, (dimensions,))

    def _begin(self) -> None:
        self.position, *self.goals = self.np_random.random((3, self.dimensions))
        self.velocity = np.zeros(self.dimensions)
        self.visited = self._is_at(0)

    def _advance(self, action: NDArray[np.float32]) -> tuple[float, bool]:
        set_point = np.clip(action, 0, 1)
        offset, self.velocity = _STEP @ np.array([self.position - set_point, self.velocity])
        self.position = set_point + offset
        self.visited |= self._is_at(0)
        return float(self.steps == self.length and self.visited and self._is_at(1)), False

    def _is_at(self, goal: int) -> bool:
        return bool(np.linalg.norm(self.position - self.goals[goal]) < TOLERANCE)

    def _observe(self) -> NDArray[np.float32]:
        return np.concatenate([self.position, self.velocity, *self.goals], dtype=np.float32)

    def _draw(self, pen: "Pen") -> None:
        """A line from 0 to 1 for each dimension. The first goal's marks go once it has been visited."""
        size = min(0.8 / self.dimensions, 0.09)
        for axis in range(self.dimensions):
            row = pen.moved(complex(-0.85, 1.8 * (axis + 0.5) / self.dimensions - 0.9), 1.7)
            row.line([0, 1], 0.004, FAINT)
            for goal in (1,) if self.visited else (1, 0):
                row.disc(complex(self.goals[goal][axis]), size * 0.58, PALE[goal])
            row.disc(complex(self.position[axis]), size * 0.3, AGENT)


class Expert:
    """Aims at the first goal until it has touched it, and at the second for good."""

    def __init__(self) -> None:
        self._touched = False

    def __call__(self, observation: NDArray[np.float32]) -> NDArray[np.float32]:
        position, _, first, second = observation.reshape(4, -1)
        self._touched |= bool(np.linalg.norm(position - first) < _TOUCHED)
        return np.asarray(second if self._touched else first)
