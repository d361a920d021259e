"""Blocks of columns: the one shape in which steps and labels move and are stored."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Columns: TypeAlias = dict[str, Array]
"""Named arrays that share their first axis, one row per step."""


def length(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def take(columns: Columns, rows: Array | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def concatenate(blocks: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def pack(columns: Columns) -> bytes:
    """The stored form of a block: safetensors, which keeps dtypes and shapes and runs no code."""
    return safetensors.numpy.save({name: np.ascontiguousarray(column) for name, column in columns.items()})


def unpack(data: bytes) -> Columns:
    return safetensors.numpy.load(data)
