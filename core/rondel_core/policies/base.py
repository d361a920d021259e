"""What every kind of policy offers to the trainer and to the player."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from rondel_core.columns import Array, Columns
from rondel_core.policies.encoders import Encoder, Tensors
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces

_TRAINED_SHARE = 0.01


@dataclass(frozen=True)
class Recipe:
    """How a round trains a policy, where the user does not say."""

    steps: int = 200
    """For up to 6,400 new labels. More get more in proportion."""
    batch_size: int = 256
    learning_rate: float = 1e-2
    weight_decay: float = 0.03
    max_gradient: float | None = None


class Policy(nn.Module, ABC):
    """Maps observations `[batch, history, ...]` to actions `[batch, horizon, ...]`. It holds no episode state."""

    recipe = Recipe()
    continuous_only: ClassVar[bool] = False

    def __init__(self, spaces: Spaces, config: PolicyConfig, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.spaces = spaces
        self.config = config
        self.encoder = encoder or Encoder(spaces, config)
        self.reach = config.horizon
        """How many of a chunk's actions have had targets. No later one may be executed."""

    def calibrate(self, observations: Tensors, actions: Tensor, valid: Tensor) -> None:
        """Fit the normalisers to a sample of the aggregate, shaped as for `loss`."""
        self.encoder.calibrate(observations)
        self.reach = int((valid.float().mean(0) >= _TRAINED_SHARE).sum())

    def chunks(self, windows: Columns, deterministic: bool) -> Array:
        with torch.inference_mode():
            return (self.eval() if self.training else self).forward(tensors(windows), deterministic).numpy()

    def in_torch(self) -> Self:
        return self

    @abstractmethod
    def forward(self, observations: Tensors, deterministic: bool = True) -> Tensor:
        """Actions in the units of the action space, not yet clipped to it.

        If `deterministic`, a row's actions depend on that row alone.
        """

    @abstractmethod
    def opinion(self, observations: Tensors) -> Tensor:
        """`[batch, n]` numbers of about unit scale, which are close for two policies that would act alike."""

    @abstractmethod
    def loss(self, observations: Tensors, actions: Tensor, valid: Tensor) -> Tensor:
        """The mean loss over the entries of `actions` where `valid`, `[batch, horizon]`, is true."""


def tensor(array: Array) -> Tensor:
    """An array in the type that policies compute with. Whole numbers, such as pixels, stay small."""
    values = torch.from_numpy(array if array.flags.writeable else array.copy())
    return values.float() if values.is_floating_point() else values


def tensors(columns: Columns) -> Tensors:
    return {name: tensor(column) for name, column in columns.items()}
