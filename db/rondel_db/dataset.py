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
from rondel_core.samples import Layout, Span, enter_labels, no_chunks
from rondel_db.database import Database
from rondel_db.labels import in_force, parts_of, read_steps
from rondel_db.tables import blocks, labels, retractions


def labeled_steps(db: Database, run_id: str, round_index: int | None = None, horizon: int = 1) -> Iterator[Columns]:
    """The steps whose labels a round added, or every labeled step, with `actions`, `round` and `policy_version`.

    For a longer `horizon`, they also have the `plan` and `planned` that came with their labels.
    """
    with db.read() as connection:
        retracted, found = in_force(connection, run_id), _labeled_blocks(connection, run_id, round_index)
    for block in found:
        with db.read() as connection:
            steps = read_steps(connection, block.id)
            parts = [p for p in parts_of(connection, block.id, steps, retracted) if round_index in (None, p.round)]
        chunks = no_chunks(steps["executed"], horizon)
        for part in parts:
            enter_labels(chunks, part.rows[part.counts], part.counted())
        if len(rows := np.flatnonzero(chunks["known"])):
            actions, known = chunks["actions"][rows], chunks["known"][rows]
            plans = {"plan": actions[:, 1:], "planned": known - 1} if horizon > 1 else {}
            origin = {name: np.full(len(rows), getattr(block, name), np.int32) for name in ("round", "policy_version")}
            yield take(steps, rows) | {"actions": actions[:, 0]} | plans | origin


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
            enter_labels(labeled, part.rows[part.counts], part.counted())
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
