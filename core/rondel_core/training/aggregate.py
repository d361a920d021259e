"""Every labeled step so far, as contiguous columns that grow in place."""

import tempfile

import numpy as np

from rondel_core.columns import Array, Columns, length, take


class Aggregate:
    """Capacity doubles, so appending costs the same in every round. Past `budget` bytes it is file-backed."""

    def __init__(self, budget: int, spill_folder: str | None = None) -> None:
        self._budget = budget
        self._spill_folder = spill_folder
        self._columns: Columns = {}
        self._rows = 0

    def __len__(self) -> int:
        return self._rows

    @property
    def columns(self) -> Columns:
        return take(self._columns, slice(self._rows))

    def append(self, block: Columns) -> None:
        end = self._rows + length(block)
        if not self._columns or end > length(self._columns):
            self._grow(block, 2 * end)
        for name, column in block.items():
            self._columns[name][self._rows : end] = column
        self._rows = end

    def _grow(self, block: Columns, capacity: int) -> None:
        # Policies compute in float32, so keeping doubles would only waste memory.
        rows = {name: c[:1].astype(np.float32) if c.dtype == np.float64 else c[:1] for name, c in block.items()}
        spill = capacity * sum(row.nbytes for row in rows.values()) > self._budget
        old = self.columns
        self._columns = {name: self._allocate(row, capacity, spill) for name, row in rows.items()}
        for name, column in old.items():
            self._columns[name][: self._rows] = column

    def _allocate(self, row: Array, capacity: int, spill: bool) -> Array:
        shape = (capacity, *row.shape[1:])
        if not spill:
            return np.empty(shape, row.dtype)
        # The mapping outlives the nameless file, whose space returns when the process ends, however it ends.
        with tempfile.TemporaryFile(dir=self._spill_folder) as file:
            return np.memmap(file, row.dtype, "w+", shape=shape)
