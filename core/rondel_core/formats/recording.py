"""What every format's reader gives: named arrays, a piece at a time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from rondel_core.columns import Columns, concatenate, take
from rondel_core.errors import InputError
from rondel_core.formats.naming import Plan

BEGINS = "\0begins"
"""A column: whether the format itself shows that a row is the first of an episode."""
GROUPED = "\0grouped"
"""A column that is there if nothing else can begin one."""
FINAL = "\0final"
"""A column that marks a row with only an observation: the one after its episode's last action."""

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


def episode_pieces(episode: str, arrays: Mapping[str, Any], plan: Plan, grouped: bool = True) -> Iterator[Columns]:
    """One episode or, unless `grouped`, several end to end. The arrays are anything with a shape that can be sliced."""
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
        piece |= {BEGINS: np.arange(start, end) == 0, FINAL: np.zeros(end - start, np.bool_)}
        piece |= {GROUPED: piece[FINAL]} if grouped else {}
        if end == count and all(arrays[name].shape[0] > count for name in plan.seen):
            last = take(piece, slice(-1, None)) | {
                name: np.asarray(arrays[name][count : count + 1]) for name in plan.seen
            }
            piece = concatenate([piece, last | {FINAL: np.ones(1, np.bool_)}])
        yield piece


def flattened(values: Any, name: str = "", nests: Any = Mapping) -> dict[str, Any]:
    """Nested arrays under names such as `observations/arm/0`. A user's tuple is a row of steps, and no nest."""
    if not isinstance(values, nests):
        return {name: values}
    parts = values.items() if isinstance(values, Mapping) else enumerate(values)
    inner = (flattened(part, f"{name}/{key}".lstrip("/"), nests) for key, part in parts)
    return {name: array for some in inner for name, array in some.items()}
