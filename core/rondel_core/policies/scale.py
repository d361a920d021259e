"""Standardising values by what the labeled steps show."""

import torch
from torch import Tensor, nn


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
