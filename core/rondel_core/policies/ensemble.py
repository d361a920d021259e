"""Several policies of one kind, trained alike from different starts, to show where the labels leave doubt."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rondel_core.policies.base import Policy
from rondel_core.policies.encoders import Tensors


class Ensemble(Policy):
    """Only the first member acts, so the policy is as quick to use as a single one."""

    def __init__(self, members: Sequence[Policy]) -> None:
        super().__init__(members[0].spaces, members[0].config)
        self._members = members
        self.members = nn.ModuleList(members)

    def calibrate(self, observations: Tensors, actions: Tensor) -> None:
        super().calibrate(observations, actions)
        for member in self._members:
            member.calibrate(observations, actions)

    def forward(self, observations: Tensors, deterministic: bool = True) -> Tensor:
        return self._members[0].forward(observations, deterministic)

    def opinion(self, observations: Tensors) -> Tensor:
        return self._members[0].opinion(observations)

    def disagreement(self, observations: Tensors) -> Tensor:
        """`[batch]`: the variance of the members' opinions."""
        return torch.stack([member.opinion(observations) for member in self._members]).var(0).mean(1)

    def loss(self, observations: Tensors, actions: Tensor, valid: Tensor) -> Tensor:
        return torch.stack([member.loss(observations, actions, valid) for member in self._members]).mean()
