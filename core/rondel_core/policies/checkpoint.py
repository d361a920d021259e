"""A policy as bytes: safetensors, with versioned JSON in its metadata. It holds no code, though it may name some.

Where the network is simple enough, the JSON also has it as a `Program`. Acting by that needs no torch, so torch is
imported late here.
"""

import json
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import safetensors.numpy

from rondel_core.columns import Columns
from rondel_core.errors import InputError
from rondel_core.policies.acting import Acting, TracedPolicy
from rondel_core.programs import Program
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces

if TYPE_CHECKING:
    from rondel_core.policies.base import Policy

FORMAT_VERSION = 3

_LENGTH_BYTES = 8
_SAMPLE_ROWS = 3


def dumps(policy: "Policy") -> bytes:
    import safetensors.torch
    import torch

    from rondel_core.tracing import trace

    weights, program = policy.state_dict(keep_vars=True), None
    if not policy.config.own_code:
        program = trace(policy.eval().forward, _sample(policy), weights)
    header = {
        "format": FORMAT_VERSION,
        "spaces": policy.spaces.to_json(),
        "policy": policy.config.model_dump(),
        "reach": policy.reach,
        "program": program and program.steps,
    }
    weights |= {name: torch.from_numpy(value) for name, value in program.constants.items()} if program else {}
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in weights.items()}
    return safetensors.torch.save(tensors, {"rondel": json.dumps(header)})


def loads(
    data: bytes,
    name: str = "The checkpoint",
    trusted: Container[str] | None = (),
    revise: Callable[[PolicyConfig], PolicyConfig] = lambda config: config,
) -> "Policy":
    """`trusted` are the references to the user's own modules that may be imported. None allows any."""
    import safetensors.torch

    from rondel_core.policies.kinds import create
    from rondel_core.tracing import UNNAMED

    with _reading(name):
        tensors, header = safetensors.torch.load(data), _header(data, name)
        for reference in header["policy"].own_code:
            if trusted is not None and reference not in trusted:
                raise InputError(f"{name} needs the code at {reference}. If you trust it, pass trust_code=True.")
        policy = create(header["spaces"], revise(header["policy"]))
        policy.reach = header["reach"]
        policy.load_state_dict({key: value for key, value in tensors.items() if not key.startswith(UNNAMED)})
    return policy


def loads_to_act(data: bytes, name: str = "The checkpoint", trusted: Container[str] | None = ()) -> Acting:
    """The quickest form that the checkpoint has."""
    load = partial(loads, data, name, trusted)
    with _reading(name):
        if (header := _header(data, name))["program"]:
            program = Program(header["program"], safetensors.numpy.load(data))
            policy = TracedPolicy(header["spaces"], header["policy"], header["reach"], program, load)
            program(_sample(policy))
            return policy
    return load().eval()


def _sample(policy: Acting) -> Columns:
    seen = policy.spaces.plain_observations(_SAMPLE_ROWS)
    return {name: rows[:, None].repeat(policy.config.history, 1) for name, rows in seen.items()}


def _header(data: bytes, name: str) -> dict[str, Any]:
    # The library reads metadata only from a path. It is in the JSON that opens the file.
    end = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    header = json.loads(json.loads(data[_LENGTH_BYTES:end])["__metadata__"]["rondel"])
    if header["format"] > FORMAT_VERSION:
        raise InputError(
            f"{name} has format {header['format']} and this Rondel reads up to {FORMAT_VERSION}. Upgrade Rondel."
        )
    # Format 1 had neither chunks nor an encoder for images, and format 2 no program.
    config = PolicyConfig.model_validate({"encoder": "flat"} | header["policy"])
    return {"reach": 1, "program": None, **header, "policy": config, "spaces": Spaces.from_json(header["spaces"])}


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, LookupError, AttributeError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is damaged or is not a Rondel policy ({error}).") from error
