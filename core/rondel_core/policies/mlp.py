"""The `mlp` policy: a feed-forward network that regresses or classifies the expert's action."""

from itertools import pairwise

from gymnasium.spaces import Box
from torch import Tensor, nn
from torch.nn import functional

from rondel_core.config import PolicyConfig
from rondel_core.policies.base import Policy
from rondel_core.policies.encoders import Tensors
from rondel_core.policies.heads import Classification, Regression
from rondel_core.spaces import Spaces


class MlpPolicy(Policy):
    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__(spaces, config)
        action = spaces.action
        self.head = Regression(action) if isinstance(action, Box) else Classification(action)
        widths = (self.encoder.size, *config.hidden, self.head.size)
        self._layers = [nn.Linear(*pair) for pair in pairwise(widths)]
        self.layers = nn.ModuleList(self._layers)

    def calibrate(self, observations: Tensors, actions: Tensor) -> None:
        super().calibrate(observations, actions)
        if isinstance(self.head, Regression):
            self.head.calibrate(actions)

    def forward(self, observations: Tensors, deterministic: bool = True) -> Tensor:
        return self.head.actions(self._outputs(observations), deterministic)

    def opinion(self, observations: Tensors) -> Tensor:
        return self.head.opinion(self._outputs(observations)).flatten(1)

    def loss(self, observations: Tensors, actions: Tensor, valid: Tensor) -> Tensor:
        losses = self.head.losses(self._outputs(observations), actions)
        weights = valid[..., None] / (valid.sum() * losses.shape[-1])
        return (losses * weights).sum()

    def _outputs(self, observations: Tensors) -> Tensor:
        values = self.encoder.forward(observations).flatten(1)
        for layer in self._layers[:-1]:
            values = functional.silu(layer.forward(values))
        return self._layers[-1].forward(values)[:, None]
