"""From observation columns to one standardised vector."""

import math
from typing import TypeAlias

import torch
from gymnasium.spaces import Discrete, MultiDiscrete
from torch import Tensor, nn

from rondel_core.spaces import Leaf, Spaces, choices, shape_of

Tensors: TypeAlias = dict[str, Tensor]

_CLIP = 10.0


class Scale(nn.Module):
    """A mean and a deviation per feature, kept in the checkpoint."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("deviation", torch.ones(size))

    def calibrate(self, values: Tensor) -> None:
        """`values` is `[..., size]`. A feature that never moves is left at its own scale."""
        deviation, mean = torch.std_mean(values.flatten(0, -2).double(), dim=0, correction=0)
        moves = deviation > 1e-6 * mean.abs() + 1e-12
        self.mean.copy_(mean)
        self.deviation.copy_(torch.where(moves, deviation, 1.0))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.deviation


class Numbers(nn.Module):
    """A Box or a MultiBinary, flattened and standardised."""

    def __init__(self, space: Leaf) -> None:
        super().__init__()
        self.size = math.prod(shape_of(space))
        self.scale = Scale(self.size)

    def calibrate(self, values: Tensor) -> None:
        self.scale.calibrate(self._flatten(values))

    def forward(self, values: Tensor) -> Tensor:
        # Clipped, so that a feature which leaves the range of the data cannot swamp the others.
        return self.scale.forward(self._flatten(values)).clamp(-_CLIP, _CLIP)

    def _flatten(self, values: Tensor) -> Tensor:
        return values.reshape(*values.shape[:2], self.size).float()


class OneHot(nn.Module):
    """A Discrete or a MultiDiscrete, with one feature for each value of each choice."""

    offsets: Tensor

    def __init__(self, space: Discrete | MultiDiscrete) -> None:
        super().__init__()
        first, sizes = choices(space)
        self.size = int(sizes.sum())
        self.register_buffer("offsets", torch.from_numpy(sizes.cumsum() - sizes - first), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        indices = values.reshape(*values.shape[:2], -1).long() + self.offsets
        return torch.zeros(*values.shape[:2], self.size, device=values.device).scatter(2, indices, 1.0)


class Encoder(nn.Module):
    """Columns `[batch, history, ...]` to features `[batch, history, size]`."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self._by_name = {
            name: OneHot(leaf) if isinstance(leaf, Discrete | MultiDiscrete) else Numbers(leaf)
            for name, leaf in spaces.leaves.items()
        }
        self.parts = nn.ModuleList(self._by_name.values())
        self.size = sum(part.size for part in self._by_name.values())
        self.values = sum(math.prod(shape_of(leaf)) for leaf in spaces.leaves.values())
        """How many numbers an observation has. A choice is one, however many features it takes."""

    def calibrate(self, observations: Tensors) -> None:
        for name, part in self._by_name.items():
            if isinstance(part, Numbers):
                part.calibrate(observations[name])

    def forward(self, observations: Tensors) -> Tensor:
        features = [part.forward(observations[name]) for name, part in self._by_name.items()]
        return features[0] if len(features) == 1 else torch.cat(features, dim=2)
