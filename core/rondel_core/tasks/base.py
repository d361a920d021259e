"""What the built-in environments share."""

import copy
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

if TYPE_CHECKING:
    from rondel_core.tasks.drawing import Pen

PAPER = (246, 247, 249)
FAINT = (214, 218, 225)
INK = (52, 58, 70)
AGENT = (37, 99, 235)
TRAIL = (160, 188, 245)
SOLID = ((217, 119, 6), (21, 128, 61))
PALE = ((250, 226, 190), (196, 232, 208))
"""Two tints, to match things with the places where they belong."""

_SIDE = 480


class TaskEnv(gymnasium.Env[Any, Any], ABC):
    """An environment whose state can be saved and loaded within an episode."""

    changing: ClassVar[tuple[str, ...]]
    """The attributes that a step changes."""
    steps = -1
    """Taken in this episode. Negative before the first reset."""

    def __init__(self, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise ValueError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.render_mode = render_mode

    def save_state(self) -> dict[str, Any]:
        return {name: copy.copy(getattr(self, name)) for name in self.changing}

    def load_state(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, copy.copy(value))

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._require_reset()
        return self._picture()

    @abstractmethod
    def _picture(self) -> NDArray[np.uint8]: ...

    def _require_reset(self) -> None:
        if self.steps < 0:
            raise ResetNeeded("call reset() before step() or render()")


class SmallTask(TaskEnv):
    """An episode of at most `length` steps, pictured in the square from -1 to 1, with y pointing down."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    length: int

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.steps = 0
        self._begin()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._require_reset()
        self.steps += 1
        reward, terminated = self._advance(action)
        return self._observe(), reward, terminated, not terminated and self.steps >= self.length, {}

    def _picture(self) -> NDArray[np.uint8]:
        # Most environments never render, so they are spared Pillow's import.
        from rondel_core.tasks.drawing import Pen

        screen = Pen.blank(_SIDE, _SIDE, PAPER)
        self._draw(screen.moved((1 + 1j) * _SIDE / 2, _SIDE / 2))
        return screen.picture()

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _advance(self, action: Any) -> tuple[float, bool]:
        """The reward, and whether the episode has terminated."""

    @abstractmethod
    def _observe(self) -> Any: ...

    @abstractmethod
    def _draw(self, pen: "Pen") -> None: ...

    def _near(self, centre: complex, spread: float) -> complex:
        return centre + complex(*self.np_random.uniform(-spread, spread, 2).tolist())


def confined(point: complex, bound: float = 1) -> complex:
    return complex(min(max(point.real, -bound), bound), min(max(point.imag, -bound), bound))


def point(pair: NDArray[Any]) -> complex:
    return complex(pair[0], pair[1])


def vector(*points: complex) -> NDArray[np.float32]:
    """The points' x and y in turn."""
    return np.array(points, np.complex64).view(np.float32)


def whole(name: str, value: object, least: int, most: int) -> int:
    if not (isinstance(value, int) and least <= value <= most):
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
    return value
