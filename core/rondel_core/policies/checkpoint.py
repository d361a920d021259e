"""A policy as bytes: safetensors, with versioned JSON in its metadata. Loading runs no code from the file."""

import json

import safetensors.torch
import torch

from rondel_core.config import PolicyConfig
from rondel_core.errors import InputError
from rondel_core.policies.base import Policy
from rondel_core.policies.ensemble import Ensemble
from rondel_core.policies.mlp import MlpPolicy
from rondel_core.spaces import Spaces

FORMAT_VERSION = 1

_KINDS: dict[str, type[Policy]] = {"mlp": MlpPolicy}
_LENGTH_BYTES = 8


def create(spaces: Spaces, config: PolicyConfig, seed: int = 0) -> Policy:
    """An untrained policy. The caller's random state is left alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        members = [_KINDS[config.kind](spaces, config) for _ in range(config.members)]
    return members[0] if config.members == 1 else Ensemble(members)


def dumps(policy: Policy) -> bytes:
    header = {
        "format": FORMAT_VERSION,
        "spaces": policy.spaces.to_json(),
        "policy": policy.config.model_dump(),
    }
    tensors = {name: value.cpu().clone() for name, value in policy.state_dict().items()}
    return safetensors.torch.save(tensors, {"rondel": json.dumps(header)})


def loads(data: bytes, name: str = "The checkpoint") -> Policy:
    try:
        tensors = safetensors.torch.load(data)
        # The library reads metadata only from a path. It is in the JSON that opens the file.
        end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
        header = json.loads(json.loads(data[_LENGTH_BYTES:end])["__metadata__"]["rondel"])
        if header["format"] > FORMAT_VERSION:
            raise InputError(
                f"{name} has format {header['format']} and this Rondel reads up to {FORMAT_VERSION}. Upgrade Rondel."
            )
        policy = create(Spaces.from_json(header["spaces"]), PolicyConfig.model_validate(header["policy"]))
        policy.load_state_dict(tensors)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is damaged or is not a Rondel policy ({error}).") from error
    return policy
