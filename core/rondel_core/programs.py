"""A small network as a list of NumPy operations, which `tracing` records from torch.

On one observation it is twice as quick as torch, and a worker that runs it need not import torch at all.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from rondel_core.columns import Array, Columns

Step: TypeAlias = Sequence[Any]
"""An operation's name, then its arguments. A string names an input or a constant; the nth step's result is `#n`."""


def _by_columns(constant: Array) -> Array:
    """BLAS has a quick way with small matrices, if neither is transposed."""
    return np.asfortranarray(constant) if constant.ndim == 2 else constant


def _linear(values: Array, weight: Array, bias: Array) -> Array:
    result: Array = values @ weight.T
    result += bias
    return result


def _silu(values: Array) -> Array:
    # Through tanh, which unlike exp cannot overflow.
    half = values * 0.5
    result: Array = np.tanh(half)
    result *= half
    result += half
    return result


OPERATIONS: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "addcmul": lambda base, first, second: base + first * second,
    "argmax": lambda values, axis: values.argmax(axis),
    "cat": lambda axis, *parts: np.concatenate(parts, axis),
    "clamp": lambda values, low, high: np.minimum(np.maximum(values, low), high),
    "div": np.divide,
    "float": lambda values: values.astype(np.float32, copy=False),
    "linear": _linear,
    "relu": lambda values: np.maximum(values, 0),
    "reshape": lambda values, shape: values.reshape(shape),
    "silu": _silu,
    "sub": np.subtract,
    "tanh": np.tanh,
}


class Program:
    """From columns with any number of rows to the last step's result."""

    def __init__(self, steps: Sequence[Step], constants: Mapping[str, Array]) -> None:
        self.steps, self.constants = steps, constants
        # Every argument gets a name, so that a call only looks things up.
        self._known: dict[str, Any] = {name: _by_columns(value) for name, value in constants.items()}
        self._calls = [
            (f"#{index}", OPERATIONS[name], [self._named(argument) for argument in arguments])
            for index, (name, *arguments) in enumerate(steps)
        ]

    def __call__(self, inputs: Columns) -> Array:
        values = self._known | inputs
        # Callers check the result for NaN, as they do torch's.
        with np.errstate(all="ignore"):
            for name, operation, arguments in self._calls:
                values[name] = result = operation(*[values[argument] for argument in arguments])
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.steps, self.constants)

    def _named(self, argument: Any) -> str:
        if isinstance(argument, str):
            return argument
        self._known[name := f"={len(self._known)}"] = argument
        return name
