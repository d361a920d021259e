"""What every kind of policy offers to the trainer and to the player."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from rondel_core.columns import Array, Columns
from rondel_core.config import PolicyConfig
from rondel_core.policies.encoders import Encoder, Tensors
from rondel_core.spaces import Spaces


class Policy(nn.Module, ABC):
    """Maps observations `[batch, history, ...]` to actions `[batch, horizon, ...]`. It holds no episode state."""

    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__()
        self.spaces = spaces
        self.config = config
        self.encoder = Encoder(spaces)

    def calibrate(self, observations: Tensors, actions: Tensor) -> None:
        """Fit the normalisers to a sample of the aggregate, shaped as for `loss`."""
        self.encoder.calibrate(observations)

    @abstractmethod
    def forward(self, observations: Tensors, deterministic: bool = True) -> Tensor:
        """Actions in the units of the action space, not yet clipped to it."""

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


def windows(observations: Columns) -> Tensors:
    """Observations `[batch, ...]` as histories of one step, `[batch, 1, ...]`."""
    return {name: tensor(column[:, None]) for name, column in observations.items()}
