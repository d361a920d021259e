"""What every format's reader gives: named arrays, a piece at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from rondel_core.columns import Columns
from rondel_core.errors import InputError
from rondel_core.formats.naming import Plan

BEGINS = "\0begins"
"""A column, if the format itself knows its episodes: whether each row is the first of one."""

PIECE_ROWS = 8192
PIECE_BYTES = 8 << 20


class Recording(Protocol):
    @property
    def names(self) -> Sequence[str]:
        """Of all its arrays."""

    @property
    def in_order(self) -> bool:
        """Whether the order of the names was chosen, as that of a table's columns is."""

    def pieces(self, plan: Plan) -> Iterator[Columns]:
        """The arrays that the plan names, with one row for each action."""


def rows_at_once(arrays: Mapping[str, Any]) -> int:
    row_bytes = sum(math.prod(array.shape[1:]) * array.dtype.itemsize for array in arrays.values())
    return min(max(PIECE_BYTES // max(row_bytes, 1), 1), PIECE_ROWS)


def episode_pieces(episode: str, arrays: Mapping[str, Any], plan: Plan) -> Iterator[Columns]:
    """One episode, from anything with a shape that can be sliced. An observation after its last action is left out."""
    if lacking := [name for name in plan.names if name not in arrays]:
        raise InputError(f"{episode} has no '{lacking[0]}'")
    arrays = {name: arrays[name] for name in plan.names}
    if scalars := [name for name, array in arrays.items() if not array.shape]:
        raise InputError(f"'{scalars[0]}' is a single value, and not one for each step")
    count = arrays[plan.actions[0]].shape[0]
    for name, array in arrays.items():
        if array.shape[0] - count not in ((0, 1) if name in plan.seen else (0,)):
            advice = " It needs as many observations, or one more" if name in plan.seen else " It needs as many"
            raise InputError(f"{episode} has {count:,} actions, but {array.shape[0]:,} rows in '{name}'.{advice}")
    for start in range(0, count, step := rows_at_once(arrays)):
        end = min(start + step, count)
        piece = {name: np.asarray(array[start:end]) for name, array in arrays.items()}
        yield piece | {BEGINS: np.arange(start, end) == 0}


def flattened(values: Any, name: str = "") -> dict[str, Any]:
    """Nested mappings and tuples of arrays, under names such as `observations/arm/0`."""
    if not isinstance(values, Mapping | tuple):
        return {name: values}
    parts = values.items() if isinstance(values, Mapping) else enumerate(values)
    return {
        inner: array for key, part in parts for inner, array in flattened(part, f"{name}/{key}".lstrip("/")).items()
    }
