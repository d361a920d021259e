"""A policy as bytes: safetensors, with versioned JSON in its metadata. It holds no code, though it may name some."""

import json
from collections.abc import Callable, Container

import safetensors.torch

from rondel_core.config import PolicyConfig
from rondel_core.errors import InputError
from rondel_core.policies.base import Policy
from rondel_core.policies.kinds import create
from rondel_core.spaces import Spaces

FORMAT_VERSION = 2

_LENGTH_BYTES = 8


def dumps(policy: Policy) -> bytes:
    header = {
        "format": FORMAT_VERSION,
        "spaces": policy.spaces.to_json(),
        "policy": policy.config.model_dump(),
        "reach": policy.reach,
    }
    tensors = {name: value.cpu().contiguous().clone() for name, value in policy.state_dict().items()}
    return safetensors.torch.save(tensors, {"rondel": json.dumps(header)})


def loads(
    data: bytes,
    name: str = "The checkpoint",
    trusted: Container[str] | None = (),
    revise: Callable[[PolicyConfig], PolicyConfig] = lambda config: config,
) -> Policy:
    """`trusted` are the references to the user's own modules that may be imported. None allows any."""
    try:
        tensors = safetensors.torch.load(data)
        # The library reads metadata only from a path. It is in the JSON that opens the file.
        end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
        header = json.loads(json.loads(data[_LENGTH_BYTES:end])["__metadata__"]["rondel"])
        if header["format"] > FORMAT_VERSION:
            raise InputError(
                f"{name} has format {header['format']} and this Rondel reads up to {FORMAT_VERSION}. Upgrade Rondel."
            )
        # Format 1 had neither chunks nor an encoder for images.
        header = {"reach": 1} | header
        config = PolicyConfig.model_validate({"encoder": "flat"} | header["policy"])
        for reference in config.own_code:
            if trusted is not None and reference not in trusted:
                raise InputError(f"{name} needs the code at {reference}. If you trust it, pass trust_code=True.")
        policy = create(Spaces.from_json(header["spaces"]), revise(config))
        policy.reach = header["reach"]
        policy.load_state_dict(tensors)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is damaged or is not a Rondel policy ({error}).") from error
    return policy
