"""The `mlp` policy: a feed-forward network that regresses or classifies the expert's action."""

import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from rondel_core.errors import UserCodeError, blaming
from rondel_core.policies.base import Policy
from rondel_core.policies.encoders import Tensors
from rondel_core.policies.heads import Classification, Regression
from rondel_core.policies.networks import Perceptron, own_module
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces


class MlpPolicy(Policy):
    def __init__(self, spaces: Spaces, config: PolicyConfig) -> None:
        super().__init__(spaces, config)
        action = spaces.action
        self.head = Regression(action) if isinstance(action, Box) else Classification(action)
        inputs, outputs = self.encoder.size, config.horizon * self.head.size
        own = config.kind in config.own_code
        self.layers = _OwnLayers(config, inputs, outputs) if own else Perceptron((inputs, *config.hidden, outputs))

    def calibrate(self, observations: Tensors, actions: Tensor, valid: Tensor) -> None:
        super().calibrate(observations, actions, valid)
        if isinstance(self.head, Regression):
            self.head.calibrate(actions)

    def forward(self, observations: Tensors, deterministic: bool = True) -> Tensor:
        return self.head.actions(self._outputs(observations), deterministic)

    def opinion(self, observations: Tensors) -> Tensor:
        return self.head.opinion(self._outputs(observations)[:, :1]).flatten(1)

    def loss(self, observations: Tensors, actions: Tensor, valid: Tensor) -> Tensor:
        losses = self.head.losses(self._outputs(observations), actions)
        weights = valid[..., None] / (valid.sum() * losses.shape[-1])
        return (losses * weights).sum()

    def _outputs(self, observations: Tensors) -> Tensor:
        return self.layers.forward(self.encoder.forward(observations)).reshape(-1, self.config.horizon, self.head.size)


class _OwnLayers(nn.Module):
    """The user's module, made as `Module(inputs, outputs)`."""

    def __init__(self, config: PolicyConfig, inputs: int, outputs: int) -> None:
        super().__init__()
        self._name, self._outputs = f"The policy {config.kind}", outputs
        self.module = own_module(config.kind, "policy")(inputs, outputs, **config.kwargs)
        # Lazy layers get their weights from a first call.
        with torch.no_grad():
            self.eval().forward(torch.zeros(2, inputs))

    def forward(self, features: Tensor) -> Tensor:
        with blaming(self._name):
            outputs: Tensor = self.module(features)
            if outputs.shape != (wanted := (len(features), self._outputs)):
                raise UserCodeError(f"{self._name} must give shape {wanted}, but gave {tuple(outputs.shape)}.")
        return outputs
