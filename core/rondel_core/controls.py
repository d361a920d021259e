"""How a person gives an action in any space: the controls, their names and their keys."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary

from rondel_core.errors import InputError
from rondel_core.people import Axis, Controls, Option
from rondel_core.sections import ControlConfig
from rondel_core.spaces import Leaf, choices

MAX_CONTROLS = 256

_DIGITS = [(f"Digit{digit}",) for digit in "1234567890"]
_PAIRS = [("ArrowLeft", "ArrowRight"), ("ArrowDown", "ArrowUp")] + [
    (f"Key{lower}", f"Key{higher}") for lower, higher in ("AD", "SW", "QE", "FR", "GT", "HY")
]
_CONSOLES_OWN = ("KeyP", "KeyX", "KeyZ")


def controls_for(space: Leaf, named: Sequence[ControlConfig], fps: float) -> Controls:
    """`named` gives each control its name and keys. Without it they are numbered, and get keys while some are left."""
    if isinstance(space, Box):
        low, high = np.ravel(space.low).astype(float), np.ravel(space.high).astype(float)
        # A slider needs two ends.
        low = np.where(np.isfinite(low), low, np.minimum(high - 2, -1))
        high = np.where(np.isfinite(high), high, np.maximum(low + 2, 1))
    else:
        low, sizes = choices(space)
        high = low + sizes - 1
    count = int(space.n) if isinstance(space, Discrete) else len(low)
    _check(space, named, count)
    spare = _DIGITS if isinstance(space, Discrete | MultiBinary) else _PAIRS
    first = int(space.start) if isinstance(space, Discrete) else 0
    numbered = [(f"action {first + i}", spare[i] if i < len(spare) else ()) for i in range(count)]
    bound = [(one.name, one.keys) for one in named] or numbered
    if isinstance(space, Discrete):
        options = [Option(name=name, value=first + i, keys=keys) for i, (name, keys) in enumerate(bound)]
        return Controls(options=tuple(options), fps=fps)
    whole = not np.issubdtype(space.dtype, np.floating)
    axes = [
        Axis(name=name, low=least, high=most, neutral=min(max(least, 0), most), whole=whole, keys=keys)
        for (name, keys), least, most in zip(bound, low.tolist(), high.tolist(), strict=True)
    ]
    return Controls(axes=tuple(axes), fps=fps)


def _check(space: Leaf, named: Sequence[ControlConfig], count: int) -> None:
    if count > MAX_CONTROLS:
        raise InputError(
            f"The action space {space} would need {count:,} controls, and people get up to {MAX_CONTROLS}."
        )
    if named and len(named) != count:
        raise InputError(f"people.controls names {len(named)} controls, but the action space {space} has {count}.")
    keys = [key for one in named for key in one.keys]
    if taken := [key for key in keys if key in _CONSOLES_OWN or keys.count(key) > 1]:
        raise InputError(
            f"people.controls binds {taken[0]} twice, or it is one of the console's own: {', '.join(_CONSOLES_OWN)}."
        )
    if not isinstance(space, Discrete) and any(len(one.keys) > 2 for one in named):
        raise InputError("In people.controls, a number takes two keys, to lower and to raise it, or one to raise it.")
