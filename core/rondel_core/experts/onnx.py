"""Experts that are ONNX models."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from rondel_core.columns import Array, Columns, take
from rondel_core.errors import InputError, require_extra
from rondel_core.experts.base import Decide, best
from rondel_core.spaces import Spaces, shape_of

_DTYPES = {"float": "float32", "double": "float64"}


@dataclass(frozen=True)
class _Input:
    """One input of the model. `shape` starts with -1 where it takes a batch of any size."""

    name: str
    column: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def from_model(path: Path, spaces: Spaces, gpu: bool = False) -> Decide:
    """The model's output named `action` or `actions`, or else its first.

    For a Discrete space the output may be a score for each action, and then the best is taken.
    """
    session = _open(path, gpu)
    inputs = [_input(path, declared, session, spaces) for declared in session.get_inputs()]
    names = [output.name for output in session.get_outputs()]
    output = next((name for name in names if name.lower() in ("action", "actions")), names[0])

    def run(observations: Columns) -> Array:
        feed = {
            part.name: observations[part.column].astype(part.dtype, copy=False).reshape(part.shape) for part in inputs
        }
        return np.asarray(session.run([output], feed)[0])

    try:
        sample = run(spaces.empty_observations(1))
    except Exception as error:  # onnxruntime's exceptions share no other base class.
        raise InputError(f"The expert {path.name} cannot run on {spaces.observation}: {error}") from error
    space, shape = spaces.action, shape_of(spaces.action)
    scores = isinstance(space, Discrete) and sample.size == space.n > 1
    if not scores and sample.size != math.prod(shape):
        raise InputError(
            f"The expert {path.name} does not fit the environment: for one observation its output '{output}' "
            f"has shape {sample.shape}, and the action space {space} needs shape {shape}"
            + (f", or {space.n} scores." if isinstance(space, Discrete) else ".")
        )

    def together(observations: Columns, step: Array, seats: object = ()) -> Array:
        values = run(observations)
        if scores and isinstance(space, Discrete):
            return best(values.reshape(len(step), space.n)) + int(space.start)
        return values.reshape(len(step), *shape)

    def one_by_one(observations: Columns, step: Array, seats: object) -> Iterator[Array]:
        for row in range(len(step)):
            yield together(take(observations, slice(row, row + 1)), step[:1])[0]

    # Only trying tells: a traced model can declare any batch size and still reshape to one row inside.
    try:
        together(spaces.empty_observations(2), np.arange(2))
    except Exception:
        return one_by_one
    return together


def _open(path: Path, gpu: bool) -> Any:
    require_extra("onnx", f"The expert {path.name}", "onnxruntime")
    try:
        return open_session(str(path), gpu)
    except Exception as error:
        raise InputError(f"{path} is not an ONNX model that onnxruntime can load: {error}") from error


def open_session(model: str | bytes, gpu: bool = False) -> Any:
    # Official builds report to Microsoft unless this is set before they start.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.inter_op.allow_spinning", "0")
    options.log_severity_level = 4  # Errors are raised too, and reported from there.
    # CUDA's is only in the package onnxruntime-gpu.
    wanted = ["CUDAExecutionProvider"] * gpu + ["CPUExecutionProvider"]
    providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
    return onnxruntime.InferenceSession(model, options, providers=providers)


def _input(path: Path, declared: Any, session: Any, spaces: Spaces) -> _Input:
    keys = {"/".join(map(str, route)) or name: name for name, route in spaces.routes.items()}
    column = declared.name if declared.name in spaces.leaves else keys.get(declared.name)
    if len(session.get_inputs()) == len(keys) == 1:
        (column,) = spaces.leaves
    if column is None:
        names = ", ".join(part.name for part in session.get_inputs())
        raise InputError(
            f"The expert {path.name} has the inputs {names}, and the environment gives {', '.join(keys)}. "
            "Export it with one input for a plain space, or with inputs named after the keys of a Dict."
        )
    shape = shape_of(spaces.leaves[column])
    # A scalar is often exported as a column of width one. No axes at all also stands for an unknown shape.
    forms = [(-1, *shape), shape] if shape else [(-1,), (-1, 1), ()]
    form = next((form for form in forms if _fits(declared.shape, form)), None)
    if form is None and declared.shape:
        raise InputError(
            f"The expert {path.name} does not fit the environment: its input '{declared.name}' has shape "
            f"{tuple(declared.shape)}, and one observation has shape {shape}. A batch axis may come first, "
            "of variable size or of size 1."
        )
    element = declared.type.removeprefix("tensor(").removesuffix(")")
    try:
        dtype = np.dtype(_DTYPES.get(element, element))
    except TypeError as error:
        raise InputError(
            f"The input '{declared.name}' of {path.name} is a {declared.type}. Export it with float32 inputs."
        ) from error
    return _Input(declared.name, column, dtype, forms[0] if form is None else form)


def _fits(declared: list[int | str | None], form: tuple[int, ...]) -> bool:
    """A declared size that is a name or None is variable. A fixed batch axis has to be 1."""
    return len(declared) == len(form) and all(
        not isinstance(size, int) or size == abs(wanted) for size, wanted in zip(declared, form, strict=True)
    )
