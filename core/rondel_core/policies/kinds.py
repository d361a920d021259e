"""From a `PolicyConfig` to an untrained policy."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from gymnasium.spaces import Box

from rondel_core.errors import InputError, blaming
from rondel_core.policies.base import Policy
from rondel_core.policies.diffusion import DiffusionPolicy
from rondel_core.policies.energy import EnergyPolicy
from rondel_core.policies.ensemble import Ensemble
from rondel_core.policies.mixture import MixturePolicy
from rondel_core.policies.mlp import MlpPolicy
from rondel_core.policies.networks import own_module
from rondel_core.samples import Layout
from rondel_core.sections import KINDS, PolicyConfig
from rondel_core.spaces import Spaces

_KINDS: dict[str, type[Policy]] = dict(
    zip(KINDS, (MlpPolicy, MixturePolicy, EnergyPolicy, DiffusionPolicy), strict=True)
)


def create(spaces: Spaces, config: PolicyConfig, seed: int = 0) -> Policy:
    """`spaces` are the environment's, or already the learner's part of them."""
    spaces = Layout.of(spaces, config).spaces
    kind = _KINDS.get(config.kind) or own_module(config.kind, "policy")
    # Any other module of the user's takes the place of the mlp's layers.
    kind = kind if issubclass(kind, Policy) else MlpPolicy
    if not isinstance(spaces.action, Box):
        if kind.continuous_only:
            raise InputError(
                f"The policy {config.kind} needs a Box of actions, and the environment has {spaces.action}. "
                f"The kinds that fit it: {', '.join(fitting(spaces))}."
            )
        if config.blend:
            raise InputError(f"policy.blend takes the mean of actions, which {spaces.action} does not have.")
    with seeded(seed), blaming(f"Making the policy {config.kind}"):
        members = [kind(spaces, config) for _ in range(config.members)]
    return members[0] if config.members == 1 else Ensemble(members)


def fitting(spaces: Spaces) -> list[str]:
    return [name for name, kind in _KINDS.items() if isinstance(spaces.action, Box) or not kind.continuous_only]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for the block, and leave the caller's random state alone."""
    in_use = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(in_use):
        torch.default_generator.manual_seed(seed)
        if in_use:
            torch.cuda.manual_seed(seed)
        yield
