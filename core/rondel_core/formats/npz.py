"""Writing NumPy's .npz piece by piece, so that a run larger than memory can be exported."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from rondel_core.columns import Columns, length
from rondel_core.files import replacing

_COPY_BYTES = 1 << 20


def write_npz(path: Path, pieces: Iterable[Columns]) -> None:
    with replacing(path) as file, ExitStack() as stack:
        # A zip takes one member at a time, so each column first gathers in a file of its own.
        spools, rows = {}, 0
        for piece in pieces:
            for name, column in piece.items():
                if name not in spools:
                    spools[name] = stack.enter_context(tempfile.TemporaryFile(dir=path.parent)), column[:0]
                spools[name][0].write(np.ascontiguousarray(column).data)
            rows += length(piece)
        with zipfile.ZipFile(file, "w") as archive:
            for name, (spool, none) in spools.items():
                header = np.lib.format.header_data_from_array_1_0(none) | {"shape": (rows, *none.shape[1:])}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header | {"fortran_order": False})
                    spool.seek(0)
                    shutil.copyfileobj(spool, member, _COPY_BYTES)
                # Its pages are then free for the next member, and need never reach the disk.
                spool.close()
