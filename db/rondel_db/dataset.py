"""Labeled steps, read back a block at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
from sqlalchemy import select

from rondel_core.columns import Columns, take
from rondel_db.database import Database
from rondel_db.labels import in_force, parts_of, read_steps
from rondel_db.tables import blocks, labels, retractions


def labeled_steps(
    db: Database,
    run_id: str,
    round_index: int | None = None,
    retraction_ids: Sequence[int] | None = None,
    cued: bool = False,
) -> Iterator[Columns]:
    """The steps whose labels a round added, or every labeled step, with `actions`, `round` and `policy_version`.

    Labels under the given retractions are left out; by default, under those in force now. With
    `cued`, as for training, a label's cue takes the place of its step's observation. The order
    depends on what was collected, not on which worker was quicker, so that a seed repeats. No
    transaction stays open between blocks.
    """
    wanted = labels.c.run_id == run_id
    if round_index is not None:
        wanted &= labels.c.round == round_index
    with db.read() as connection:
        retracted = in_force(connection, run_id)
        if retraction_ids is not None:
            known = connection.execute(select(retractions).filter_by(run_id=run_id))
            retracted = [one for one in known if one.id in retraction_ids]
        found = connection.execute(
            select(blocks.c.id, blocks.c.round, blocks.c.policy_version)
            .where(blocks.c.id.in_(select(labels.c.block_id).where(wanted)))
            .order_by(blocks.c.round, blocks.c.attempt, blocks.c.worker, blocks.c.sequence)
        ).all()
    for block in found:
        with db.read() as connection:
            steps = read_steps(connection, block.id)
            parts = [p for p in parts_of(connection, block.id, steps, retracted) if round_index in (None, p.round)]
        for part in parts if cued else ():
            for name, cues in part.cues.items():
                steps[name] = steps[name].copy()
                steps[name][part.rows[part.counts]] = cues[part.counts]
        rows = np.concatenate([part.rows[part.counts] for part in parts])
        if len(rows):
            order = np.argsort(rows)
            yield take(steps, rows[order]) | {
                "actions": np.concatenate([part.actions[part.counts] for part in parts])[order],
                "round": np.full(len(rows), block.round, np.int32),
                "policy_version": np.full(len(rows), block.policy_version, np.int32),
            }
