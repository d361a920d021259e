"""Labeled steps, read back a block at a time.

The order depends on what was collected, not on which worker was quicker, so that a seed repeats. No
transaction stays open between blocks.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import bindparam, select

from rondel_core.columns import Array, Columns, concatenate, length, take, unpack
from rondel_core.samples import Layout, Span, as_labels, enter_labels, no_chunks
from rondel_db.database import Database
from rondel_db.labels import in_force, parts_of, read_steps
from rondel_db.tables import blocks, labels, retractions

_KEY = (blocks.c.run_id, blocks.c.round, blocks.c.attempt, blocks.c.worker, blocks.c.sequence)
_FINALS = select(blocks.c.finals).filter_by(id=bindparam("block"))
_RETRACTIONS = select(retractions).filter_by(run_id=bindparam("run"))
_LABELED = select(labels.c.block_id).filter_by(run_id=bindparam("run"), round=bindparam("index"))
_LABELED_BLOCKS = select(blocks.c.id, *_KEY).where(blocks.c.id.in_(_LABELED)).order_by(*_KEY)


def steps(
    db: Database, run_id: str, labeler: str | None = None, horizon: int = 1, with_finals: bool = False
) -> Iterator[Columns]:
    """Every step, with `round`, `policy_version`, whether it is `labeled` (by `labeler`), and the label in `actions`.

    For a longer `horizon`, they also have the `plan` and `planned` that came with their labels. `with_finals` adds
    a row, marked `final`, for the observation that ended an episode.
    """
    listing = select(blocks.c.id, blocks.c.policy_version, blocks.c.round).filter_by(run_id=run_id).order_by(*_KEY)
    with db.read() as connection:
        retracted, found = in_force(connection, run_id), connection.execute(listing).all()
    for block in found:
        with db.read() as connection:
            taken = dict(sorted(read_steps(connection, block.id).items()))
            parts = parts_of(connection, block.id, taken, retracted)
            finals = with_finals and connection.scalar(_FINALS, {"block": block.id})
        chunks = no_chunks(taken["executed"], horizon)
        for part in (part for part in parts if labeler in (None, part.labeler)):
            enter_labels(chunks, part.rows[part.counts], part.counted())
        taken |= as_labels(chunks) | {"labeled": chunks["known"] > 0}
        taken |= {name: np.full(length(taken), getattr(block, name), np.int32) for name in ("round", "policy_version")}
        yield _with_finals(taken, unpack(finals) if finals else {}) if with_finals else taken


def _with_finals(taken: Columns, finals: Columns) -> Columns:
    taken["final"] = np.zeros(length(taken), np.bool_)
    if not finals:
        return taken
    last = take(taken, taken["terminated"] | taken["truncated"])
    marks = {"step": last["step"] + 1, "final": ~last["final"], "labeled": last["final"]}
    return concatenate([taken, last | finals | marks])


def samples(
    db: Database, run_id: str, layout: Layout, round_index: int, retraction_ids: Sequence[int]
) -> Iterator[Columns]:
    """A sample for each label that the round added, under the given retractions.

    Later rounds have no part in them, so they are the same whenever they are read.
    """
    with db.read() as connection:
        known = connection.execute(_RETRACTIONS, {"run": run_id}) if retraction_ids else ()
        retracted = [one for one in known if one.id in retraction_ids]
        found = connection.execute(_LABELED_BLOCKS, {"run": run_id, "index": round_index}).all()

    @lru_cache(maxsize=3)
    def read(block_id: int) -> tuple[Columns, Array]:
        """The block's steps with their labels up to the round, and the rows whose labels it added."""
        with db.read() as connection:
            taken = read_steps(connection, block_id)
            parts = parts_of(connection, block_id, taken, retracted)
        labeled, added = layout.unlabeled(taken), np.zeros(length(taken), np.bool_)
        for part in (part for part in parts if part.round <= round_index):
            enter_labels(labeled, part.rows[part.counts], part.counted())
            added[part.rows[part.counts]] = part.round == round_index
        return labeled, np.flatnonzero(added)

    for block in found:
        taken, rows = read(block.id)
        if not len(rows):
            continue
        span, earlier, later = Span(layout, taken, rows), block, block
        while len(span.lacks_earlier) and (earlier := _neighbour(db, earlier, -1)):
            span.widen(read(earlier.id)[0], span.lacks_earlier)
        while len(span.lacks_later) and (later := _neighbour(db, later, 1)) and later.round <= round_index:
            span.widen(read(later.id)[0], span.lacks_later)
        yield from span.samples()


def _neighbour(db: Database, block: Any, direction: int) -> Any:
    """The same worker's block before or after this one. An episode never leaves its worker or its attempt."""
    key = {"run_id": block.run_id, "attempt": block.attempt, "worker": block.worker}
    with db.read() as connection:
        return connection.execute(
            select(blocks.c.id, *_KEY).filter_by(**key, sequence=block.sequence + direction)
        ).first()
