"""An `mlp` policy as a Stable-Baselines3 PPO checkpoint, which loads with no Rondel installed."""

import io
from collections.abc import Callable

import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3 import PPO
from torch import nn

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.policies.base import Policy
from rondel_core.policies.encoders import Numbers
from rondel_core.policies.ensemble import Ensemble
from rondel_core.policies.heads import Regression
from rondel_core.policies.kinds import seeded
from rondel_core.policies.mlp import MlpPolicy
from rondel_core.policies.networks import Perceptron
from rondel_core.spaces import OBSERVATIONS

_EXPLORATION = 0.1
"""PPO's first noise, in deviations of the labels. Its usual 1 would undo what was learned."""


def to_sb3(policy: Policy) -> tuple[bytes, Callable[[Columns], Array]]:
    """The checkpoint, and a function from histories to chunks that runs it. Its value network is untrained."""
    policy = policy.members[0] if isinstance(policy, Ensemble) else policy  # type: ignore[assignment]
    config, seen, action = policy.config, policy.spaces.observation, policy.spaces.action
    numbers = policy.encoder.by_name.get(OBSERVATIONS)
    plain = isinstance(action, Box) or (isinstance(action, Discrete) and action.start == 0)
    if not (
        isinstance(policy, MlpPolicy) and isinstance(policy.layers, Perceptron) and isinstance(numbers, Numbers)
    ) or (config.remembers or config.own_code or not plain):
        raise InputError(
            "SB3 can take only an mlp with no history or chunks, on a Box of observations that is no image, and with "
            "Box or Discrete actions. Any policy can be exported as .onnx."
        )
    layout = {"net_arch": list(config.hidden), "activation_fn": nn.SiLU}
    with seeded(0), torch.no_grad():
        model = PPO("MlpPolicy", None, device="cpu", policy_kwargs=layout, _init_setup_model=False)  # type: ignore[arg-type]
        model.observation_space, model.action_space, model.n_envs = seen, action, 1
        model._setup_model()
        theirs = [*list(model.policy.mlp_extractor.policy_net)[::2], model.policy.action_net]
        for layer, ours in zip(theirs, policy.layers, strict=True):
            layer.load_state_dict(ours.state_dict())
        # The normalisers become part of the first and the last layer.
        first, last = (dict(layer.named_parameters()) for layer in (theirs[0], theirs[-1]))
        first["bias"].sub_(first["weight"].div_(numbers.scale.deviation) @ numbers.scale.mean)
        if isinstance(policy.head, Regression):
            scale = policy.head.scale
            last["weight"].mul_(scale.deviation[:, None])
            last["bias"].mul_(scale.deviation).add_(scale.mean)
            model.policy.log_std.copy_((_EXPLORATION * scale.deviation).log())
    model.save(file := io.BytesIO())
    return file.getvalue(), lambda windows: model.predict(windows[OBSERVATIONS][:, 0], deterministic=True)[0][:, None]
