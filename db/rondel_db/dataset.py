"""Labeled steps, read back a block at a time.

The order depends on what was collected, not on which worker was quicker, so that a seed repeats. No
transaction stays open between blocks.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from rondel_core.columns import Array, Columns, take
from rondel_core.samples import Layout, Span
from rondel_db.database import Database
from rondel_db.labels import in_force, parts_of, read_steps
from rondel_db.tables import blocks, labels, retractions


def labeled_steps(db: Database, run_id: str, round_index: int | None = None) -> Iterator[Columns]:
    """The steps whose labels a round added, or every labeled step, with `actions`, `round` and `policy_version`."""
    with db.read() as connection:
        retracted, found = in_force(connection, run_id), _labeled_blocks(connection, run_id, round_index)
    for block in found:
        with db.read() as connection:
            steps = read_steps(connection, block.id)
            parts = [p for p in parts_of(connection, block.id, steps, retracted) if round_index in (None, p.round)]
        rows = np.concatenate([part.rows[part.counts] for part in parts])
        if len(rows):
            order = np.argsort(rows)
            yield take(steps, rows[order]) | {
                "actions": np.concatenate([part.actions[part.counts] for part in parts])[order],
                "round": np.full(len(rows), block.round, np.int32),
                "policy_version": np.full(len(rows), block.policy_version, np.int32),
            }


def samples(
    db: Database, run_id: str, layout: Layout, round_index: int, retraction_ids: Sequence[int]
) -> Iterator[Columns]:
    """A sample for each label that the round added, under the given retractions.

    Later rounds have no part in them, so they are the same whenever they are read.
    """
    with db.read() as connection:
        known = connection.execute(select(retractions).filter_by(run_id=run_id))
        retracted = [one for one in known if one.id in retraction_ids]
        found = _labeled_blocks(connection, run_id, round_index)

    @lru_cache(maxsize=3)
    def read(block_id: int) -> tuple[Columns, Array]:
        """The block's steps with their labels up to the round, and the rows whose labels it added."""
        with db.read() as connection:
            steps = read_steps(connection, block_id)
            parts = parts_of(connection, block_id, steps, retracted)
        labeled, added = layout.unlabeled(steps), np.zeros(len(steps["step"]), np.bool_)
        for part in (part for part in parts if part.round <= round_index):
            layout.label(labeled, part.rows[part.counts], take(part.details | {"actions": part.actions}, part.counts))
            added[part.rows[part.counts]] = part.round == round_index
        return labeled, np.flatnonzero(added)

    for block in found:
        steps, rows = read(block.id)
        if not len(rows):
            continue
        span, earlier, later = Span(layout, steps, rows), block, block
        while len(span.lacks_earlier) and (earlier := _neighbour(db, earlier, -1)):
            span.widen(read(earlier.id)[0], span.lacks_earlier)
        while len(span.lacks_later) and (later := _neighbour(db, later, 1)) and later.round <= round_index:
            span.widen(read(later.id)[0], span.lacks_later)
        yield from span.samples()


_KEY = (blocks.c.run_id, blocks.c.round, blocks.c.attempt, blocks.c.worker, blocks.c.sequence)


def _labeled_blocks(connection: Connection, run_id: str, round_index: int | None) -> Sequence[Any]:
    wanted = select(labels.c.block_id).filter_by(run_id=run_id)
    if round_index is not None:
        wanted = wanted.filter_by(round=round_index)
    found = select(blocks.c.id, blocks.c.policy_version, *_KEY).where(blocks.c.id.in_(wanted))
    return connection.execute(found.order_by(*_KEY)).all()


def _neighbour(db: Database, block: Any, direction: int) -> Any:
    """The same worker's block before or after this one. An episode never leaves its worker or its attempt."""
    key = {"run_id": block.run_id, "attempt": block.attempt, "worker": block.worker}
    with db.read() as connection:
        return connection.execute(
            select(blocks.c.id, *_KEY).filter_by(**key, sequence=block.sequence + direction)
        ).first()
