"""The observation and action spaces that Rondel supports, and values in them as columns.

An observation is split into one column per leaf of its space: `observations` for a plain space,
`observations/KEY` inside a Dict and `observations/INDEX` inside a Tuple. An action is one array.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError

Leaf: TypeAlias = Box | Discrete | MultiDiscrete | MultiBinary
Route: TypeAlias = tuple[str | int, ...]

OBSERVATIONS = "observations"
MAX_NESTING = 8
MAX_OBSERVATION_BYTES = 4 << 20
MAX_CHOICES = 100_000

# A smaller array is more likely a grid of codes than a picture.
_MIN_PICTURE_SIDE = 16
_LARGEST_ACTION = np.finfo(np.float32).max


@dataclass(frozen=True)
class Spaces:
    """What an environment shows and what it accepts. Construction refuses unsupported spaces."""

    observation: Space[Any]
    action: Leaf

    def __post_init__(self) -> None:
        if not isinstance(self.action, Leaf):
            raise InputError(
                f"The action space {self.action} is not supported. Use Box, Discrete, MultiDiscrete or "
                "MultiBinary; a gymnasium.ActionWrapper can map one of them to yours."
            )
        if not self.leaves:
            raise InputError(f"The observation space {self.observation} holds no values.")
        if len(self.leaves) < len(list(_walk(self.observation, ()))):
            raise InputError(f"Two parts of {self.observation} get the same name. Rename the key that holds a '/'.")
        if self.observation_bytes > MAX_OBSERVATION_BYTES:
            raise InputError(
                f"One observation takes {self.observation_bytes:,} bytes and the limit is "
                f"{MAX_OBSERVATION_BYTES:,}. Shrink it with a gymnasium.ObservationWrapper."
            )
        for leaf in (*self.leaves.values(), self.action):
            if isinstance(leaf, Discrete | MultiDiscrete) and choices(leaf)[1].sum() > MAX_CHOICES:
                raise InputError(f"The space {leaf} has more than {MAX_CHOICES:,} choices.")

    @cached_property
    def routes(self) -> dict[str, Route]:
        """For each observation column, the keys that lead to it inside an observation."""
        return {_name(route): route for route, _ in _walk(self.observation, ())}

    @cached_property
    def leaves(self) -> dict[str, Leaf]:
        """The space of each observation column."""
        return {_name(route): leaf for route, leaf in _walk(self.observation, ())}

    @cached_property
    def observation_bytes(self) -> int:
        return sum(column.nbytes for column in self.empty_observations(1).values())

    def only(self, keys: Sequence[str]) -> "Spaces":
        """The same with just the named parts of the observation, such as `image` or `arm/joints`. None means all."""
        paths = [name.removeprefix(OBSERVATIONS) for name in self.leaves]
        for key in keys:
            if not any(f"{path}/".startswith(f"/{key}/") for path in paths):
                parts = ", ".join(path[1:] for path in paths) or "none, since it is neither a Dict nor a Tuple"
                raise InputError(f"policy.keys names '{key}', but the parts of the observation are {parts}.")
        return Spaces(_pruned(self.observation, "", keys), self.action) if keys else self

    def empty_observations(self, count: int) -> Columns:
        return {name: empty(leaf, count) for name, leaf in self.leaves.items()}

    def plain_observations(self, count: int) -> Columns:
        """Valid ones: zeros, and the first value of each choice."""
        columns = self.empty_observations(count)
        for name, leaf in self.leaves.items():
            if isinstance(leaf, Discrete | MultiDiscrete):
                columns[name][:] = leaf.start
        return columns

    def observations_in(self, columns: Columns) -> Columns:
        return {name: columns[name] for name in self.leaves}

    def split(self, observation: Any) -> dict[str, Any]:
        """One observation, or a nested batch of them, by column name. Nothing is copied."""
        values = {}
        for name, route in self.routes.items():
            value = observation
            for key in route:
                value = value[key]
            values[name] = value
        return values

    def nest(self, values: Mapping[str, Any]) -> Any:
        """The inverse of `split`: values by column name, nested as the environment nests them."""
        return _nest(self.observation, (), values)

    def first_fault(self, observations: Columns) -> tuple[int, str] | None:
        """The first row that no policy could take, and what it holds. A Box's bounds are only advice."""
        for name, column in observations.items():
            leaf = self.leaves[name]
            if isinstance(leaf, Discrete | MultiDiscrete):
                good, fault = _among_choices(leaf, column), f"is outside {leaf}"
            elif column.dtype.kind == "f":
                good, fault = np.isfinite(column), "is NaN or infinite"
            else:
                continue
            if not good.all():
                return int(np.argwhere(~good)[0, 0]), f"an observation that {fault}"
        return None

    def fit_actions(self, values: Any, count: int) -> Array:
        """`count` actions as a new `[count, *shape]` array in the action space, clipped to a Box's bounds.

        Raises `BadActionError` for anything else. Axes of length one may be missing or extra.
        """
        space = self.action
        shape = (count, *shape_of(space))
        try:
            actions = np.asarray(values)
        except (TypeError, ValueError) as error:
            raise BadActionError(f"something that is not an array of numbers ({error})") from error
        if actions.dtype.kind not in "biuf":
            raise BadActionError(f"{str(values)[:80]}, which is not made of numbers")
        if actions.shape != shape and [n for n in actions.shape if n != 1] != [n for n in shape if n != 1]:
            got, expected = (actions.shape, shape) if actions.shape[:1] != (count,) else (actions.shape[1:], shape[1:])
            raise BadActionError(f"shape {got} where the action space {space} needs shape {expected}")
        actions = actions.reshape(shape)
        # For a Box this is also false for NaN, and for what the cast to its type would turn into infinity.
        valid = np.abs(actions) <= _LARGEST_ACTION if isinstance(space, Box) else _among_choices(space, actions)
        if not valid.all():
            row = int(np.argmin(valid.reshape(count, -1).all(axis=1)))
            raise BadActionError(f"{actions[row]}, which is not in the action space {space}", row)
        return self.confine(actions)

    def confine(self, actions: Array) -> Array:
        """Well-formed actions as a new array of the space's type, inside a Box's bounds."""
        space = self.action
        if isinstance(space, Box):
            rounded = actions if space.low.dtype.kind == "f" else np.rint(actions)
            actions = np.minimum(np.maximum(rounded, space.low), space.high)
        return actions.astype(space.dtype)

    def agreeing(self, first: Array, second: Array) -> Array:
        """Which of the actions' numbers match: exactly, or in a Box to a tenth of its range."""
        tolerance = half_range(self.action) / 5 if isinstance(self.action, Box) else 0
        return np.asarray(np.abs(first.astype(np.float64) - second) <= tolerance)

    def agreement(self, first: Array, second: Array) -> float:
        return float(self.agreeing(first, second).mean())

    def to_json(self) -> dict[str, Any]:
        return {"observation": _to_json(self.observation), "action": _to_json(self.action)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(_from_json(data["observation"]), _from_json(data["action"]))


class BadActionError(InputError):
    """Values that are not actions. The text completes "... gave"; `row` is the first bad one."""

    def __init__(self, text: str, row: int = 0) -> None:
        super().__init__(text)
        self.row = row


def shape_of(leaf: Leaf) -> tuple[int, ...]:
    return tuple(leaf.shape or ())


def empty(leaf: Leaf, count: int) -> Array:
    return np.zeros((count, *shape_of(leaf)), leaf.dtype)


def picture_axes(leaf: Leaf) -> tuple[int, int] | None:
    """Where an image has its rows and its columns, counted from the end. None for anything else."""
    shape = shape_of(leaf)
    if not (isinstance(leaf, Box) and leaf.dtype == np.uint8 and 2 <= len(shape) <= 4):
        return None
    rows, columns = (-3, -2) if len(shape) > 2 and shape[-1] < _MIN_PICTURE_SIDE else (-2, -1)
    return (rows, columns) if min(shape[rows], shape[columns]) >= _MIN_PICTURE_SIDE else None


def half_range(space: Box) -> Array:
    """Half the distance between the bounds, or 1 where one is missing."""
    half = (space.high.astype(np.float64) - space.low) / 2
    return np.where(np.isfinite(half), half, 1)


def choices(leaf: Discrete | MultiDiscrete | MultiBinary) -> tuple[Array, Array]:
    """A countable space as independent choices: the first value of each, and how many it has."""
    if isinstance(leaf, MultiBinary):
        size = int(np.prod(leaf.shape))
        return np.zeros(size, np.int64), np.full(size, 2)
    sizes = leaf.n if isinstance(leaf, Discrete) else leaf.nvec
    return np.ravel(leaf.start).astype(np.int64), np.ravel(sizes).astype(np.int64)


def _among_choices(leaf: Discrete | MultiDiscrete | MultiBinary, values: Array) -> Array:
    first, sizes = choices(leaf)
    flat = values.reshape(len(values), len(sizes))
    return np.asarray((flat >= first) & (flat < first + sizes) & (flat == np.floor(flat, dtype=np.float64)))


def _name(route: Route) -> str:
    return "/".join((OBSERVATIONS, *map(str, route)))


def _walk(space: Space[Any], route: Route) -> Iterator[tuple[Route, Leaf]]:
    if len(route) > MAX_NESTING:
        raise InputError(f"The observation space is nested more than {MAX_NESTING} deep at {_name(route)}.")
    if isinstance(space, Leaf):
        yield route, space
    elif isinstance(space, Dict):
        for key in sorted(space.spaces, key=str):
            yield from _walk(space[key], (*route, key))
    elif isinstance(space, Tuple):
        for index, part in enumerate(space.spaces):
            yield from _walk(part, (*route, index))
    else:
        raise InputError(
            f"The space of {_name(route)} is {space}, which is not supported. Use Box, Discrete, "
            "MultiDiscrete or MultiBinary, alone or inside Dict and Tuple. The setting `wrappers` can leave it out."
        )


def _pruned(space: Any, path: str, keys: Sequence[str]) -> Any:
    """What is kept of a Tuple becomes a Dict by index, so that the whole observation still fits."""
    if path[1:] in keys:
        return space
    parts: Any = space.spaces.items() if isinstance(space, Dict) else enumerate(space.spaces)
    wanted = [(name, part) for name, part in parts if any(f"/{key}/".startswith(f"{path}/{name}/") for key in keys)]
    return Dict({name: _pruned(part, f"{path}/{name}", keys) for name, part in wanted})


def _nest(space: Space[Any], route: Route, values: Mapping[str, Any]) -> Any:
    if isinstance(space, Dict):
        return {key: _nest(part, (*route, key), values) for key, part in space.spaces.items()}
    if isinstance(space, Tuple):
        return tuple(_nest(part, (*route, index), values) for index, part in enumerate(space.spaces))
    return values[_name(route)]


def _bound_to_json(bound: Array) -> str | list[str]:
    """Bounds are text because JSON has no infinity, and one value when all are equal, as in images."""
    values = bound.ravel()
    if values.dtype == np.bool_:
        values = values.astype(np.uint8)
    return str(values[0].item()) if (values == values[0]).all() else [str(v) for v in values.tolist()]


def _bound_from_json(bound: str | list[str], shape: list[int], dtype: str) -> Array:
    values = np.array(bound).astype("uint8" if dtype == "bool" else dtype).astype(dtype)
    return np.full(shape, values) if values.ndim == 0 else values.reshape(shape)


def _to_json(space: Space[Any]) -> dict[str, Any]:
    if isinstance(space, Dict):
        parts = sorted(space.spaces.items(), key=lambda item: str(item[0]))
        return {"type": "Dict", "spaces": [[key, _to_json(part)] for key, part in parts]}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "spaces": [_to_json(part) for part in space.spaces]}
    assert isinstance(space, Leaf)
    common = {"shape": list(shape_of(space)), "dtype": str(space.dtype)}
    if isinstance(space, Box):
        return {"type": "Box", **common, "low": _bound_to_json(space.low), "high": _bound_to_json(space.high)}
    if isinstance(space, MultiBinary):
        return {"type": "MultiBinary", **common}
    first, sizes = choices(space)
    kind = "Discrete" if isinstance(space, Discrete) else "MultiDiscrete"
    return {"type": kind, **common, "start": first.tolist(), "n": sizes.tolist()}


def _from_json(data: Mapping[str, Any]) -> Any:
    match data["type"]:
        case "Dict":
            return Dict({key: _from_json(part) for key, part in data["spaces"]})
        case "Tuple":
            return Tuple([_from_json(part) for part in data["spaces"]])
        case "Box":
            low, high = (_bound_from_json(data[end], data["shape"], data["dtype"]) for end in ("low", "high"))
            return Box(low, high, dtype=data["dtype"])
        case "MultiBinary":
            return MultiBinary(data["shape"][0] if len(data["shape"]) == 1 else data["shape"])
        case "Discrete":
            return Discrete(data["n"][0], start=data["start"][0], dtype=data["dtype"])
        case _:
            sizes, first = (np.reshape(data[key], data["shape"]) for key in ("n", "start"))
            return MultiDiscrete(sizes, dtype=data["dtype"], start=first)
