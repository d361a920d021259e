"""The one inference boundary: NumPy in, actions inside the action space out."""

from typing import Any

import numpy as np
import torch

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.policies.base import Policy, windows
from rondel_core.spaces import shape_of


class Player:
    """Acts with a policy. Whatever must be remembered within an episode belongs here, not in the policy."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy.eval()
        self.observation_space = policy.spaces.observation
        self.action_space = policy.spaces.action

    def act(self, observations: Columns, steps: Array, deterministic: bool = True) -> Array:
        """One action per row. `steps` is each row's index in its episode."""
        with torch.inference_mode():
            plan = self.policy.forward(windows(observations), deterministic)
        return self.policy.spaces.confine(plan.numpy()[:, 0])

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Array | None = None,
        deterministic: bool = True,
    ) -> tuple[Any, Any]:
        """The action for one observation, or the actions for a batch, and the state, as in Stable-Baselines3."""
        spaces = self.policy.spaces
        try:
            values = {
                name: np.array(value, spaces.leaves[name].dtype) for name, value in spaces.split(observation).items()
            }
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise InputError(f"The observation does not fit {spaces.observation}: {error!r}.") from error
        name, first = next(iter(values.items()))
        batch = first.shape[:1] if first.ndim > len(shape_of(spaces.leaves[name])) else ()
        for name, value in values.items():
            shape = shape_of(spaces.leaves[name])
            if value.shape != (*batch, *shape):
                raise InputError(
                    f"The policy takes {name} of shape {shape}, or a batch of them, but got {value.shape}."
                )
        columns = values if batch else {name: value[None] for name, value in values.items()}
        if fault := spaces.first_fault(columns):
            raise InputError(f"The policy was given {fault[1]}.")
        actions = self.act(columns, np.zeros(batch or 1, np.int64), deterministic)
        return (actions if batch else actions[0]), state
