"""Blocks of columns: the one shape in which steps and labels move and are stored."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy
import zstandard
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
    """The stored form of a block: safetensors, which keeps dtypes and shapes and runs no code.

    A block with images is also compressed, without loss. On floats that would cost time and save next to nothing.
    """
    data = safetensors.numpy.save({name: np.ascontiguousarray(column) for name, column in columns.items()})
    images = any(column.dtype == np.uint8 and column.ndim > 2 for column in columns.values())
    return zstandard.compress(data) if images else data


def unpack(data: bytes) -> Columns:
    # As the length that opens a safetensors file, this mark would be far past the format's limit.
    return safetensors.numpy.load(zstandard.decompress(data) if data.startswith(zstandard.FRAME_HEADER) else data)
