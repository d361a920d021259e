"""Recording what a torch network computes as a `Program`, so that its mathematics is written only once."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from rondel_core.columns import Columns
from rondel_core.programs import OPERATIONS, Program, Step

UNNAMED = "constant."
"""Begins the name of a constant that the caller gave no name."""

_RESHAPING = {"reshape", "view", "flatten", "contiguous"}
_ABOUT_SHAPE = {"__get__", "__len__", "dim", "size"}


class _UnknownError(Exception):
    """The network does something that a program cannot."""


def trace(
    network: Callable[[dict[str, Tensor]], Tensor], sample: Columns, names: Mapping[str, Tensor]
) -> Program | None:
    """None unless the program gives the network's result on `sample`, which has several rows.

    `names` are for the network's weights.
    """
    inputs = {name: torch.tensor(column) for name, column in sample.items()}
    recorder = _Recorder({**names, **inputs}, set(inputs))
    try:
        with torch.no_grad(), recorder:
            result = network(inputs)
        if recorder.name_of(result) != f"#{len(recorder.steps) - 1}":
            return None
        program = Program(recorder.steps, {name: one.detach().numpy() for name, one in recorder.constants.items()})
        ours, theirs = program(sample), result.numpy()
    except Exception:  # If the network itself is at fault, that shows when torch runs it.
        return None
    alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return program if alike and np.allclose(ours, theirs, rtol=1e-3, atol=1e-4) else None


class _Recorder(TorchFunctionMode):
    def __init__(self, named: Mapping[str, Tensor], inputs: set[str]) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.constants: dict[str, Tensor] = {}
        self._inputs, self._rows = inputs, len(named[min(inputs)])
        # Tensors hash by identity, and being held here keeps that from being reused.
        self._names = {tensor: name for name, tensor in named.items()}

    def name_of(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        name = self._names.setdefault(value, f"{UNNAMED}{len(self._names)}")
        if name not in self._inputs and not name.startswith("#"):
            self.constants[name] = value
        return name

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), options: dict[str, Any] | None = None
    ) -> Any:
        options = options or {}
        name, result = function.__name__, function(*arguments, **options)
        if name in _ABOUT_SHAPE and not isinstance(result, Tensor):
            return result
        if not isinstance(result, Tensor) or result.shape[:1] != (self._rows,):
            raise _UnknownError
        if name in _RESHAPING:
            if result is arguments[0]:
                return result
            name, arguments = "reshape", (arguments[0], [-1, *result.shape[1:]])
        elif name == "cat":
            name, arguments = "cat", (options.get("dim", arguments[-1] if arguments[1:] else 0), *arguments[0])
        elif name == "hardtanh":
            name, arguments = "clamp", (arguments[0], options["min_val"], options["max_val"])
        elif name not in OPERATIONS or any(options.values()):
            raise _UnknownError
        self.steps.append([name, *map(self.name_of, arguments)])
        self._names[result] = f"#{len(self.steps) - 1}"
        return result
