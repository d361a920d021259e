"""Two stable linear plants that demonstrations cannot tell apart, after Simchowitz et al. (arXiv 2503.09722).

Both experts keep x1 at 0, and agree there. A linear gain that fits them destabilises one plant or the other.
"""

from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from rondel_core.tasks.base import AGENT, FAINT, INK, TRAIL, SmallTask, point, whole

if TYPE_CHECKING:
    from rondel_core.tasks.drawing import Pen

_M = 0.25
_C = 1.5 * _M
PLANTS = {
    1: np.array([[1 + _M, _C], [-_C, 1 - 2 * _M]]),
    2: np.array([[-(1 - _M / 4), _C], [0, 1 - 2 * _M]]),
}
CLOSED_LOOP = np.diag([0, 1 - 2 * _M])
"""Of either plant under its own expert."""

_MOST_FORCE = 2.0
_MOST_STATE = 1000.0


class TwoPlants(SmallTask):
    """x' = Ax + u, from x1 = 0 and a random x2. The return is minus the largest |x1| of the episode."""

    changing = ("steps", "path", "worst")

    def __init__(self, plant: int = 1, length: int = 64, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.matrix = PLANTS[whole("plant", plant, 1, 2)]
        self.length = whole("length", length, 1, 10_000)
        self.observation_space = Box(-_MOST_STATE, _MOST_STATE, (2,), np.float64)
        self.action_space = Box(-_MOST_FORCE, _MOST_FORCE, (2,), np.float64)

    def _begin(self) -> None:
        self.path = [np.array([0, self.np_random.uniform(-1, 1)])]
        self.worst = 0.0

    def _advance(self, action: NDArray[np.float64]) -> tuple[float, bool]:
        self.path.append(self.matrix @ self.path[-1] + np.clip(action, -_MOST_FORCE, _MOST_FORCE))
        before, self.worst = self.worst, max(self.worst, abs(float(self.path[-1][0])))
        return before - self.worst, False

    def _observe(self) -> NDArray[np.float64]:
        return self.path[-1].copy()

    def _draw(self, pen: "Pen") -> None:
        for end, name, place in ((1, "x1", 0.9 - 0.05j), (1j, "x2", 0.08 + 0.92j)):
            pen.line([-end, end], 0.006, FAINT)
            pen.moved(place, 0.005).text(0j, name, 16, INK, "mm")
        path = [0.8 * point(state) for state in self.path]
        pen.line(path, 0.012, TRAIL)
        pen.disc(path[-1], 0.025, AGENT)


def expert(state: NDArray[np.float64], env: gymnasium.Env[Any, Any]) -> NDArray[np.float64]:
    """It knows which plant it has, and the learner does not."""
    return np.asarray((CLOSED_LOOP - env.get_wrapper_attr("matrix")) @ state)
