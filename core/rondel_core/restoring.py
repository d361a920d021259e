"""Copying a simulator's state into a second environment that was reset with the same seed.

`copy.deepcopy` cannot do this: of a MuJoCo or Box2D environment it silently makes a fresh one.
"""

import copy
import importlib
from collections import deque
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers.utils import RunningMeanStd

from rondel_core.environments import Env
from rondel_core.errors import InputError

_PLAIN = (int, float, complex, str, type(None), np.generic, np.ndarray, list, tuple, dict, deque, RunningMeanStd)
_NOT_STATE = ("_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "_cached_spec", "metadata", "_metadata")


def has_hook(env: Env) -> bool:
    """Whether the environment or a wrapper has `save_state()` and `load_state(state)`."""
    return _is_hooked(env) or (isinstance(env, gymnasium.Wrapper) and has_hook(env.env))


def copy_state(source: Any, target: Any) -> None:
    """A hook answers for everything beneath it. Of wrappers above it, the plain values are copied."""
    if _is_hooked(source):
        target.load_state(copy.deepcopy(source.save_state()))
    elif isinstance(source, gymnasium.Wrapper):
        _copy_plain_values(source, target)
        return copy_state(source.env, target.env)
    elif _is_from(source, "gymnasium.envs.classic_control."):
        _copy_plain_values(source, target)
    elif _is_from(source, "gymnasium.envs.mujoco."):
        _copy_plain_values(source, target)
        # All of the data: the physical state alone leaves out the solver's warm start and the last contacts.
        importlib.import_module("mujoco").mj_copyData(target.data, target.model, source.data)
    else:
        raise InputError(f"{type(source).__name__} has no save_state() and load_state(state).")
    target.np_random.bit_generator.state = source.np_random.bit_generator.state
    return None


def counterparts(source: Env, target: Env) -> dict[int, Any]:
    """For `copy.deepcopy`: whatever points into `source`, as at MuJoCo's `data`, is to point into `target`."""
    found, theirs = {id(source): target}, vars(target)
    for name, value in vars(source).items():
        # Equal numbers and texts can be one object, whoever holds them.
        if name in theirs and not isinstance(value, int | float | str | tuple | None):
            found[id(value)] = theirs[name]
    wrapped = isinstance(source, gymnasium.Wrapper)
    return found | (counterparts(vars(source)["env"], theirs["env"]) if wrapped else {})


def _is_hooked(env: Env) -> bool:
    return hasattr(env, "save_state") and hasattr(env, "load_state")


def _is_from(env: Env, package: str) -> bool:
    return any(kind.__module__.startswith(package) for kind in type(env).__mro__)


def _copy_plain_values(source: Env, target: Env) -> None:
    state = {
        name: value for name, value in vars(source).items() if isinstance(value, _PLAIN) and name not in _NOT_STATE
    }
    vars(target).update(copy.deepcopy(state))
