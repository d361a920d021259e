"""Who drives each step, and the noise on what is executed."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from rondel_core.columns import Array
from rondel_core.spaces import Spaces, choices, half_range


@dataclass(frozen=True)
class Mixing:
    """DAgger's rule: the expert drives with chance β, drawn anew for each environment and step."""

    spaces: Spaces
    beta: float
    noise: float
    rng: np.random.Generator

    def expert_drives(self, count: int) -> Array:
        return self.rng.random(count) < self.beta

    def perturb(self, actions: Array) -> Array:
        """`actions` with noise, still inside the action space. The input is left as it is."""
        if not self.noise:
            return actions
        space = self.spaces.action
        if isinstance(space, Box):
            return self.spaces.confine(self.rng.normal(actions, self.noise * half_range(space)))
        first, sizes = choices(space)
        drawn = (first + self.rng.integers(sizes, size=(len(actions), len(sizes)))).reshape(actions.shape)
        return np.where(self.rng.random(actions.shape) < self.noise, drawn, actions).astype(actions.dtype)
