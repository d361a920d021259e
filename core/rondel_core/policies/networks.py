"""The layers that policies are built from."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from rondel_core import references
from rondel_core.errors import InputError

_DISTANCES = 8
_MAX_RANK = 16
_NEAREST = 0.01


class Perceptron(nn.ModuleList):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__(nn.Linear(*pair) for pair in pairwise(widths))

    def forward(self, values: Tensor) -> Tensor:
        *hidden, last = self
        # Not by calling the layers, whose hooks cost as much as a small layer does.
        for layer in hidden:
            values = functional.silu(layer.forward(values))
        outputs: Tensor = last.forward(values)
        return outputs


class Trunk(nn.Module):
    """A perceptron with two additions, for an expert that switches sharply between simple rules.

    A linear path around the layers gives each rule exactly. Learned distances, on a logarithmic scale,
    tell "almost there" from "there", which is where such an expert switches.
    """

    def __init__(self, inputs: int, hidden: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.offsets = nn.Linear(inputs, _DISTANCES * min(math.ceil(inputs / 4), _MAX_RANK))
        self.layers = Perceptron((inputs + _DISTANCES, *hidden, outputs))

    def forward(self, features: Tensor) -> Tensor:
        squares = self.offsets.forward(features).reshape(len(features), _DISTANCES, -1).square().mean(2)
        distances = (squares + _NEAREST**2).log() / 2
        return self.linear.forward(features) + self.layers.forward(torch.cat([features, distances], 1))


def own_module(reference: str, role: str) -> Any:
    """The class that the user named."""
    found = references.resolve(reference, role)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise InputError(f"The {role} '{reference}' must be a subclass of torch.nn.Module.")
    return found
