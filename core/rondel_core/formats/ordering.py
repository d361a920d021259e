"""Steps that were collected many episodes at once, put in order of episode and step by way of a file."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from rondel_core.columns import Columns, concatenate, length, take
from rondel_core.formats.recording import PIECE_BYTES


def in_order(blocks: Iterable[Columns], folder: Path) -> Iterator[Columns]:
    """An episode's steps must not overlap from block to block. Memory holds a few numbers for each part of one."""
    with tempfile.TemporaryFile(dir=folder) as spool:
        stretches, written, record = [], 0, None
        for block in blocks:
            record = record or np.dtype([(name, column.dtype, column.shape[1:]) for name, column in block.items()])
            records, order = np.empty(length(block), record), np.lexsort((block["step"], block["episode"]))
            for name, column in block.items():
                records[name] = column.take(order, axis=0)
            starts = np.flatnonzero(np.diff(records["episode"], prepend=-1))
            sizes = np.diff(starts, append=len(records))
            stretches.append(np.c_[records["episode"][starts], records["step"][starts], written + starts, sizes])
            written += spool.write(records.view(np.uint8).data) // record.itemsize
        if record is None:
            return
        table, held = np.concatenate(stretches), bytearray()
        table = table[np.lexsort((table[:, 1], table[:, 0]))]
        for index, (start, size) in enumerate(table[:, 2:], 1):
            spool.seek(int(start) * record.itemsize)
            held += spool.read(int(size) * record.itemsize)
            if len(held) >= PIECE_BYTES or index == len(table):
                records, held = np.frombuffer(held, record), bytearray()
                yield {name: np.ascontiguousarray(records[name]) for name in record.names or ()}


def by_episode(pieces: Iterable[Columns]) -> Iterator[Columns]:
    """From pieces that are in order."""
    held: list[Columns] = []
    for piece in pieces:
        starts = np.flatnonzero(np.diff(piece["episode"], prepend=-1)).tolist()
        for start, end in zip(starts, [*starts[1:], None], strict=True):
            if held and held[0]["episode"][0] != piece["episode"][start]:
                yield concatenate(held)
                held = []
            held.append(take(piece, slice(start, end)))
    if held:
        yield concatenate(held)
