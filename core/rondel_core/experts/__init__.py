"""Experts: functions, Stable-Baselines3 checkpoints and ONNX models behind one interface.

`import rondel` imports this module, so it stays free of NumPy, Gymnasium and torch.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Actions = TypeVar("_Actions")
_MARKS = "__rondel_marks__"


def batched(function: Callable[_Arguments, _Actions]) -> Callable[_Arguments, _Actions]:
    """Mark an expert as taking many observations at once and returning an action for each.

    The observations are nested as the environment nests them, and every array has a leading batch axis.
    """
    return _marked(function, "batched")


def planner(function: Callable[_Arguments, _Actions]) -> Callable[_Arguments, _Actions]:
    """Mark an expert as returning its next actions, `[steps, ...]`, of which the first is the label."""
    return _marked(function, "planner")


def is_marked(function: Callable[..., object], mark: str) -> bool:
    if isinstance(function, functools.partial):
        return is_marked(function.func, mark)
    targets = (function, type(function).__call__)
    return any(mark in getattr(target, _MARKS, ()) for target in targets)


def _marked(function: Callable[_Arguments, _Actions], mark: str) -> Callable[_Arguments, _Actions]:
    # A wrapper carries the mark, because a bound method takes no attributes and the original stays unmarked.
    @functools.wraps(function, updated=())
    def marked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Actions:
        return function(*args, **kwargs)

    setattr(marked, _MARKS, (mark, *getattr(function, _MARKS, ())))
    return marked
