"""Who drives each step, and the noise on what is executed."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from rondel_core.columns import Array
from rondel_core.spaces import Spaces, choices, half_range

_FIRST_ESTIMATE, _LAST_ESTIMATE = 16, 256


@dataclass
class Mixing:
    """DAgger's rule: the expert drives with chance β, drawn anew for each environment and step."""

    spaces: Spaces
    beta: float
    noise: float
    rng: np.random.Generator
    relative_noise: float = 0
    """For a Box, in deviations of the actions that have come by. Unlike its bounds, those show the task's scale."""

    def __post_init__(self) -> None:
        self._seen: list[Array] = []
        self._spread: Array | float = 0

    def expert_drives(self, count: int) -> Array:
        return self.rng.random(count) < self.beta

    def perturb(self, actions: Array) -> Array:
        """`actions` with noise, still inside the action space. The input is left as it is."""
        space = self.spaces.action
        if not (self.noise or (self.relative_noise and isinstance(space, Box))):
            return actions
        if isinstance(space, Box):
            deviation = self.noise * half_range(space) if self.noise else self.relative_noise * self._spread_of(actions)
            return self.spaces.confine(actions + deviation * self.rng.standard_normal(actions.shape))
        first, sizes = choices(space)
        drawn = (first + self.rng.integers(sizes, size=(len(actions), len(sizes)))).reshape(actions.shape)
        return np.where(self.rng.random(actions.shape) < self.noise, drawn, actions).astype(actions.dtype)

    def _spread_of(self, actions: Array) -> Array | float:
        """Estimated anew whenever the steps seen have doubled."""
        if len(self._seen) < _LAST_ESTIMATE:
            self._seen.append(actions)
            if len(self._seen) >= _FIRST_ESTIMATE and len(self._seen).bit_count() == 1:
                self._spread = np.concatenate(self._seen).std(0)
        return self._spread
