"""How a network's outputs `[batch, horizon, size]` stand for actions, and what a wrong one costs."""

import math

import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from torch import Tensor, nn
from torch.nn import functional

from rondel_core.policies.scale import Scale
from rondel_core.spaces import choices, shape_of

_HUBER = 0.05


class Regression(nn.Module):
    """A Box. Outputs are in deviations of the labels, so one learning rate suits any units."""

    def __init__(self, space: Box) -> None:
        super().__init__()
        self._shape = shape_of(space)
        self.size = math.prod(self._shape)
        self.scale = Scale(self.size)

    def calibrate(self, actions: Tensor) -> None:
        """By the first action of each chunk, which is the one that is always known."""
        self.scale.calibrate(self._flatten(actions[:, :1]))

    def targets(self, actions: Tensor) -> Tensor:
        return self.scale.forward(self._flatten(actions))

    def actions(self, outputs: Tensor, deterministic: bool) -> Tensor:
        values = torch.addcmul(self.scale.mean, outputs, self.scale.deviation)
        return values.reshape(*outputs.shape[:2], *self._shape)

    def opinion(self, outputs: Tensor) -> Tensor:
        return outputs

    def losses(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """`[batch, horizon, size]`."""
        return functional.smooth_l1_loss(outputs, self.targets(actions), reduction="none", beta=_HUBER)

    def _flatten(self, actions: Tensor) -> Tensor:
        return actions.reshape(*actions.shape[:2], self.size).float()


class Classification(nn.Module):
    """A Discrete, MultiDiscrete or MultiBinary: independent choices, each with its own softmax."""

    first: Tensor
    padding: Tensor

    def __init__(self, space: Discrete | MultiDiscrete | MultiBinary) -> None:
        super().__init__()
        first, sizes = map(torch.from_numpy, choices(space))
        self._shape = shape_of(space)
        # Choices of unequal size share one table, in which values that do not exist can never win.
        exists = torch.arange(int(sizes.max())) < sizes[:, None]
        self.size = exists.numel()
        self.register_buffer("first", first, persistent=False)
        self.register_buffer("padding", torch.where(exists, 0.0, -math.inf), persistent=False)

    def actions(self, outputs: Tensor, deterministic: bool) -> Tensor:
        logits = self._logits(outputs)
        picked = logits.argmax(-1) if deterministic else torch.distributions.Categorical(logits=logits).sample()
        return (picked + self.first).reshape(*outputs.shape[:2], *self._shape)

    def opinion(self, outputs: Tensor) -> Tensor:
        return self._logits(outputs).softmax(-1)

    def losses(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """`[batch, horizon, choices]`."""
        picked = actions.reshape(*actions.shape[:2], -1).long() - self.first
        return -self._logits(outputs).log_softmax(-1).gather(-1, picked[..., None])[..., 0]

    def _logits(self, outputs: Tensor) -> Tensor:
        return outputs.reshape(*outputs.shape[:2], *self.padding.shape) + self.padding
