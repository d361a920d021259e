"""Experts that are Python functions, or classes with an instance for each episode."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gymnasium.spaces import Discrete

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.experts import is_marked
from rondel_core.experts.base import Expert
from rondel_core.fleet import Seat
from rondel_core.spaces import OBSERVATIONS, Spaces

_OFFERED = ("env", "info", "seed")


def from_callable(name: str, source: Any, spaces: Spaces) -> Expert:
    """Parameters named `env`, `info` or `seed` are given those of the observation's own episode."""
    if not callable(source):
        raise InputError(
            f"The expert '{name}' is of type {type(source).__name__}, which cannot be called. "
            "Give a function from an observation to an action, or a class."
        )
    kind = _innermost(source)
    method = _acting_method(name, kind) if inspect.isclass(kind) else None
    acting = getattr(kind, method) if method else source
    together, plans = (is_marked(source, mark) or is_marked(acting, mark) for mark in ("batched", "planner"))
    if method and together:
        raise InputError(f"The expert '{name}' is a class, whose instances serve one episode each. Remove `batched`.")
    call = _Call.of_method(kind, method) if method else _Call(source)
    make = _Call(source)
    reset = _Call.of_method(kind, "reset") if method and callable(getattr(kind, "reset", None)) else None

    def all_at_once(observations: Columns, step: Array, seats: Sequence[Seat]) -> Any:
        return call(
            source, {key: [getattr(seat, key) for seat in seats] for key in call.wants}, spaces.nest(observations)
        )

    def one_by_one(observations: Columns, step: Array, seats: Sequence[Seat]) -> Iterator[Any]:
        if not (method or call.wants):
            yield from map(source, _rows(spaces, observations))
            return
        for observation, seat in zip(_rows(spaces, observations), seats, strict=True):
            offered = {key: getattr(seat, key) for key in _OFFERED}
            if method and seat.mind is None:
                seat.mind = make(source, offered)
                if reset:
                    reset(seat.mind.reset, offered)
            yield call(getattr(seat.mind, method) if method else source, offered, observation)

    decide = all_at_once if together else one_by_one
    return Expert(name, spaces, decide, not together, plans, live=bool(method or call.wants), remembers=bool(method))


class _Call:
    """How to call a function, by the names of its parameters. One that has a default of its own keeps it."""

    def __init__(self, function: Callable[..., Any], skip: bool = False) -> None:
        # A torch module's own signature says only that it takes anything.
        function = function if inspect.isclass(function) else getattr(function, "forward", function)
        try:
            parameters = list(inspect.signature(function).parameters.values())[skip:]
        except ValueError:  # Some functions written in C have no signature.
            parameters = []
        offered = (one for one in parameters if one.name in _OFFERED)
        self.wants = [one.name for one in offered if one.default is None or one.default is one.empty]
        others = [(index, one) for index, one in enumerate(parameters) if one.name not in self.wants]
        index, first = others[0] if others else (0, None)
        # After `env`, a parameter with a default is an option, such as a gain, and no place for the observation.
        self._takes_observation = not self.wants or (
            first is not None
            and first.kind not in (first.KEYWORD_ONLY, first.VAR_KEYWORD)
            and (index == 0 or first.default is first.empty or first.name.startswith("obs"))
        )
        # Those that come before the observation, as in Gymnasium's `heuristic(env, s)`.
        self._leading = self.wants[:index] if self._takes_observation else []

    @classmethod
    def of_method(cls, kind: type, name: str) -> "_Call":
        name = "forward" if name == "__call__" and hasattr(kind, "forward") else name
        return cls(getattr(kind, name), skip=inspect.isfunction(inspect.getattr_static(kind, name)))

    def __call__(self, function: Callable[..., Any], offered: dict[str, Any], *observation: Any) -> Any:
        named = {key: offered[key] for key in self.wants[len(self._leading) :]}
        return function(*(offered[key] for key in self._leading), *observation[: self._takes_observation], **named)


def _innermost(source: Any) -> Any:
    source = inspect.unwrap(source)
    return _innermost(source.func) if isinstance(source, functools.partial) else source


def _acting_method(name: str, kind: type) -> str:
    methods = [key for key in dir(kind) if callable(getattr(kind, key, None))]
    public = [key for key in methods if not key.startswith("_") and key != "reset"]
    found = [key for key in ("act", "__call__") if key in methods] or public
    if not found or (found is public and len(public) > 1):
        raise InputError(f"The expert '{name}' is a class, so it needs a method act(observation) or __call__.")
    return found[0]


def _rows(spaces: Spaces, observations: Columns) -> Any:
    columns = {
        name: observations[name].tolist() if isinstance(leaf, Discrete) else observations[name]
        for name, leaf in spaces.leaves.items()
    }
    if OBSERVATIONS in columns:
        return columns[OBSERVATIONS]
    return [spaces.nest(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
