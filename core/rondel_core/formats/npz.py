"""NumPy's .npz, written piece by piece so that a run larger than memory can be exported."""

import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from rondel_core.columns import Columns, length
from rondel_core.errors import InputError
from rondel_core.files import replacing

_PIECE_BYTES = 8 << 20


def write_npz(path: Path, blocks: Iterable[Columns]) -> int:
    """Write the blocks' rows in order of `episode` and `step`, atomically. Returns how many there were."""
    with replacing(path) as file, ExitStack() as stack:
        # A zip takes one member at a time, so each column first gathers in a file of its own.
        spools, layouts, rows = {}, {}, 0
        for block in blocks:
            for name, column in block.items():
                if name not in spools:
                    spools[name] = stack.enter_context(tempfile.TemporaryFile(dir=path.parent))
                    layouts[name] = (column.dtype, column.shape[1:])
                spools[name].write(column.tobytes())
            rows += length(block)
        if not rows:
            raise InputError("The run has no labels yet, so there is nothing to export.")
        columns = {
            name: np.memmap(spools[name], dtype, "r", shape=(rows, *shape)) for name, (dtype, shape) in layouts.items()
        }
        order = np.lexsort((columns["step"], columns["episode"]))
        with zipfile.ZipFile(file, "w") as archive:
            for name, column in columns.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(column))
                    for piece in np.array_split(order, 1 + column.nbytes // _PIECE_BYTES):
                        member.write(column[piece].tobytes())
    return rows
