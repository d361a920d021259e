"""Every training sample so far, inside a budget of memory."""

import os
import tempfile
from typing import IO

import numpy as np

from rondel_core.columns import Array, Columns, length
from rondel_core.errors import InputError


class Aggregate:
    """One record for each sample. The first `budget` bytes are in memory, and the rest in a file.

    The file is read, not mapped, since mapped pages would count as this process's memory without limit.
    """

    def __init__(self, budget: int, spill_folder: str | None = None) -> None:
        self._budget, self._spill_folder = budget, spill_folder
        self._record: np.dtype[np.void] | None = None
        self._memory = bytearray()
        self._file: IO[bytes] | None = None
        self._rows = 0

    def __len__(self) -> int:
        return self._rows

    def append(self, block: Columns) -> None:
        if self._record is None:
            # Policies compute in float32, so keeping doubles would only waste memory.
            fields = [(name, "f4" if c.dtype == np.float64 else c.dtype, c.shape[1:]) for name, c in block.items()]
            self._record = np.dtype(fields)
        records = np.empty(length(block), self._record)
        for name, column in block.items():
            records[name] = column
        room = (self._budget - len(self._memory)) // records.itemsize
        self._memory += records[:room].tobytes()
        if room < len(records):
            self._spill(records[room:].tobytes())
        self._rows += len(records)

    def take(self, rows: Array) -> Columns:
        assert self._record is not None
        size = self._record.itemsize
        held = np.frombuffer(self._memory, np.uint8).reshape(-1, size)
        if self._file is None:
            found = held.take(rows, axis=0)
        else:
            found = np.empty((len(rows), size), np.uint8)
            found[rows < len(held)] = held[rows[rows < len(held)]]
            for place in np.flatnonzero(rows >= len(held)).tolist():
                os.preadv(self._file.fileno(), [found[place].data], (int(rows[place]) - len(held)) * size)
        records = found.view(self._record)[:, 0]
        return {name: records[name].copy() for name in self._record.names or ()}

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _spill(self, data: bytes) -> None:
        try:
            # A file with no name gives its space back when the process ends, however it ends.
            self._file = self._file or tempfile.TemporaryFile(dir=self._spill_folder)  # noqa: SIM115
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            place = self._spill_folder or tempfile.gettempdir()
            raise InputError(f"Cannot keep the labels past train.memory_mb in {place}: {error.strerror}.") from error
