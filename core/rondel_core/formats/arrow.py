"""Columns to and from Arrow's, and writing them as Parquet."""

import io
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from PIL import Image

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.files import replacing


def to_arrow(column: Array) -> Any:
    """Each further axis becomes a list."""
    values = pa.array(column.reshape(-1))
    for size in reversed(column.shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, size)
    return values


def from_arrow(name: str, column: Any) -> Array:
    """Nested lists become axes, and the `bytes` of a struct a picture."""
    if pa.types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0:
        files = (io.BytesIO(data) for data in column.field("bytes").to_pylist())
        return np.stack([np.asarray(Image.open(file, formats=("PNG", "JPEG"))) for file in files])
    shape = [len(column)]
    while not column.null_count and hasattr(column := getattr(column, "storage", column), "value_lengths"):
        if len(lengths := column.value_lengths().unique()) != 1:
            raise InputError(f"the lists in '{name}' differ in length")
        shape.append(lengths[0].as_py())
        column = column.flatten()
    if column.null_count:
        raise InputError(f"'{name}' has an empty value")
    return np.asarray(column.to_numpy(zero_copy_only=False)).reshape(shape)


def write_parquet(path: Path, pieces: Iterable[Columns]) -> None:
    with replacing(path) as file, ExitStack() as stack:
        writer = None
        for piece in pieces:
            table = pa.table({name: to_arrow(column) for name, column in piece.items()})
            writer = writer or stack.enter_context(
                pyarrow.parquet.ParquetWriter(file, table.schema, use_dictionary=False)
            )
            writer.write_table(table)
