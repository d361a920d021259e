"""Labeled steps, read back a block at a time."""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import select

from rondel_core.columns import Columns, concatenate, take, unpack
from rondel_db.database import Database
from rondel_db.queue import read_steps
from rondel_db.tables import blocks, labels


def labeled_steps(db: Database, run_id: str, round_index: int | None = None) -> Iterator[Columns]:
    """The steps whose labels a round added, or every labeled step, with `actions`, `round` and `policy_version`.

    The order depends on what was collected, not on which worker was quicker, so that a seed repeats.
    No transaction stays open between blocks.
    """
    wanted = labels.c.run_id == run_id
    if round_index is not None:
        wanted &= labels.c.round == round_index
    with db.read() as connection:
        found = connection.execute(
            select(blocks.c.id, blocks.c.round, blocks.c.policy_version)
            .where(blocks.c.id.in_(select(labels.c.block_id).where(wanted)))
            .order_by(blocks.c.round, blocks.c.attempt, blocks.c.worker, blocks.c.sequence)
        ).all()
    for block in found:
        with db.read() as connection:
            steps = read_steps(connection, block.id)
            parts = connection.execute(select(labels.c.round, labels.c.data).filter_by(block_id=block.id)).all()
        given = concatenate([unpack(part.data) for part in parts if round_index in (None, part.round)])
        given = take(given, np.argsort(given["rows"]))
        count = len(given["rows"])
        yield take(steps, given["rows"]) | {
            "actions": given["actions"],
            "round": np.full(count, block.round, np.int32),
            "policy_version": np.full(count, block.policy_version, np.int32),
        }
