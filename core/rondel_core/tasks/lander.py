"""Gymnasium's own heuristic for LunarLander, as an expert."""

from types import SimpleNamespace

import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic
from numpy.typing import NDArray

# The heuristic takes an environment only to ask which kind of action to give.
_DISCRETE_LANDER = SimpleNamespace(unwrapped=SimpleNamespace(continuous=False))


def expert(observation: NDArray[np.float32]) -> int:
    """Choose an engine for one `[8]` observation: 0 none, 1 left, 2 main, 3 right."""
    return int(heuristic(_DISCRETE_LANDER, observation))  # type: ignore[no-untyped-call]
