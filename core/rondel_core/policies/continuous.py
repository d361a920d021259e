"""What the policies that model a distribution over a Box of actions share."""

from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import torch
from gymnasium.spaces import Box
from torch import Tensor

from rondel_core.policies.base import Policy, Recipe
from rondel_core.policies.encoders import Tensors
from rondel_core.policies.heads import Regression
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces

_Draw: TypeAlias = tuple[Callable[..., Tensor], tuple[int, ...]]


class ContinuousPolicy(Policy):
    """Subclasses see only features, and chunks as flat vectors of `size` standardised values."""

    recipe = Recipe(max_gradient=1)
    continuous_only = True

    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__(spaces, config)
        assert isinstance(spaces.action, Box)
        self.head = Regression(spaces.action)
        self.size = config.horizon * self.head.size

    @abstractmethod
    def chunk(self, features: Tensor, noise: "Noise") -> Tensor:
        """`[batch, size]`."""

    @abstractmethod
    def cost(self, features: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        """The loss. `known` is 1 for each value of `targets` that the expert gave, and else 0."""

    def calibrate(self, observations: Tensors, actions: Tensor, valid: Tensor) -> None:
        super().calibrate(observations, actions, valid)
        self.head.calibrate(actions)

    def forward(self, observations: Tensors, deterministic: bool = True) -> Tensor:
        return self.head.actions(self._chunks(observations, deterministic), deterministic)

    def opinion(self, observations: Tensors) -> Tensor:
        return self._chunks(observations, deterministic=True)[:, 0]

    def loss(self, observations: Tensors, actions: Tensor, valid: Tensor) -> Tensor:
        known = valid.float().repeat_interleave(self.head.size, 1)
        return self.cost(self.encoder.forward(observations), self.head.targets(actions).flatten(1), known)

    def _chunks(self, observations: Tensors, deterministic: bool) -> Tensor:
        features = self.encoder.forward(observations)
        return self.chunk(features, Noise(len(features), deterministic)).reshape(len(features), -1, self.head.size)


class Noise:
    """A sampler's random numbers. If `fixed`, every row and every call gets the same ones, so actions repeat."""

    def __init__(self, rows: int, fixed: bool) -> None:
        self.fixed = fixed
        self._rows = rows
        self._draws: tuple[_Draw, ...] = ()

    def normal(self, *shape: int) -> Tensor:
        """`[rows or 1, *shape]`, not to be changed in place."""
        return self._draw(torch.randn, shape)

    def uniform(self, *shape: int) -> Tensor:
        return self._draw(torch.rand, shape)

    def _draw(self, kind: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        if not self.fixed:
            return kind(self._rows, *shape)
        self._draws += ((kind, shape),)
        return _last_of(self._draws)


@lru_cache(maxsize=256)
def _last_of(draws: tuple[_Draw, ...]) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    with torch.inference_mode(False):
        return [kind(1, *shape, generator=generator) for kind, shape in draws][-1]
