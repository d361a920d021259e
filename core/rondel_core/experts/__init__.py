"""Experts: functions, Stable-Baselines3 checkpoints and ONNX models behind one interface.

`import rondel` imports this module, so it stays free of NumPy, Gymnasium and torch.
"""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Actions = TypeVar("_Actions")
_MARK = "__rondel_batched__"


def batched(function: Callable[_Arguments, _Actions]) -> Callable[_Arguments, _Actions]:
    """Mark an expert as taking many observations at once and returning an action for each.

    The observations are nested as the environment nests them, and every array has a leading batch axis.
    """

    # A wrapper carries the mark, because a bound method takes no attributes and the original stays unmarked.
    @functools.wraps(function, updated=())
    def marked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Actions:
        return function(*args, **kwargs)

    setattr(marked, _MARK, True)
    return marked


def is_batched(function: Callable[..., object]) -> bool:
    if isinstance(function, functools.partial):
        return is_batched(function.func)
    return any(getattr(target, _MARK, None) is True for target in (function, type(function).__call__))
