"""Several policies of one kind, trained alike from different starts, to show where the labels leave doubt."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rondel_core.policies.base import Policy
from rondel_core.policies.encoders import Tensors


class Ensemble(Policy):
    """Only the first member acts, so the policy is as quick to use as a single one."""

    def __init__(self, members: Sequence[Policy]) -> None:
        super().__init__(members[0].spaces, members[0].config, members[0].encoder)
        self.recipe = members[0].recipe
        self._members = members
        self.members = nn.ModuleList(members)

    def calibrate(self, observations: Tensors, actions: Tensor, valid: Tensor) -> None:
        for member in self._members:
            member.calibrate(observations, actions, valid)
        self.reach = self._members[0].reach

    def forward(self, observations: Tensors, deterministic: bool = True) -> Tensor:
        return self._members[0].forward(observations, deterministic)

    def opinion(self, observations: Tensors) -> Tensor:
        return self._members[0].opinion(observations)

    def disagreement(self, observations: Tensors) -> Tensor:
        """`[batch]`: the variance of the members' opinions."""
        return torch.stack([member.opinion(observations) for member in self._members]).var(0).mean(1)

    def loss(self, observations: Tensors, actions: Tensor, valid: Tensor) -> Tensor:
        """The first member's loss on the whole batch, as if it were alone, and the others' on a part each.

        The parts make the others cheaper to train and less alike. They add to the gradient but not to the value.
        """
        first, *others = self._members
        total = first.loss(observations, actions, valid)
        for index, member in enumerate(others):
            rows = slice(index % len(actions), None, len(others))
            loss = member.loss({name: part[rows] for name, part in observations.items()}, actions[rows], valid[rows])
            total = total + (loss - loss.detach())
        return total
