"""Stored steps, put back together as episodes."""

import numpy as np
from sqlalchemy import select

from rondel_core.columns import Columns, concatenate, length, take
from rondel_core.errors import NotFoundError
from rondel_core.people import EpisodeSummary
from rondel_core.records import NO_POLICY, Driver
from rondel_db.database import Database
from rondel_db.labels import in_force, parts_of, read_steps
from rondel_db.tables import blocks

MAX_LISTED = 500

_SUMMARISED = ("episode", "step", "reward", "driver", "terminated", "truncated")
_MAX_SUMMARISED_STEPS = 500_000


def in_round(db: Database, run_id: str, index: int) -> list[EpisodeSummary]:
    """The first `MAX_LISTED` episodes that have steps in the round. Of a huge round, only its start is read."""
    found: list[Columns] = []
    with db.read() as connection:
        wanted = select(blocks.c.id).filter_by(run_id=run_id, round=index).order_by(blocks.c.id)
        for block_id in connection.scalars(wanted).all():
            steps = read_steps(connection, block_id)
            found.append({name: steps[name] for name in _SUMMARISED})
            if sum(map(length, found)) >= _MAX_SUMMARISED_STEPS:
                break
    if not found:
        return []
    steps = concatenate(found)
    order = np.lexsort((steps["step"], steps["episode"]))
    episodes = np.split(order, np.flatnonzero(np.diff(steps["episode"][order])) + 1)
    return [_summary(take(steps, rows)) for rows in episodes[:MAX_LISTED]]


def read(db: Database, run_id: str, episode: int) -> Columns:
    """Every step of the episode, in order, with `has_proposal`, `label` and `labeler`, which is None if unlabeled."""
    pieces = []
    with db.read() as connection:
        retracted = in_force(connection, run_id)
        holding = select(blocks.c.id, blocks.c.policy_version).filter_by(run_id=run_id).order_by(blocks.c.id)
        holding = holding.where(blocks.c.first_episode <= episode, blocks.c.last_episode >= episode)
        for block in connection.execute(holding).all():
            steps = read_steps(connection, block.id)
            if not (inside := steps["episode"] == episode).any():
                continue
            label, labeler = np.zeros_like(steps["executed"]), np.full(length(steps), None)
            for part in parts_of(connection, block.id, steps, retracted):
                label[part.rows[part.counts]] = part.actions[part.counts]
                labeler[part.rows[part.counts]] = part.labeler
            has_proposal = np.full(length(steps), block.policy_version != NO_POLICY)
            pieces.append(take(steps | {"label": label, "labeler": labeler, "has_proposal": has_proposal}, inside))
    if not pieces:
        raise NotFoundError(f"The run has no episode {episode}.")
    return concatenate(pieces)


def _summary(steps: Columns) -> EpisodeSummary:
    return EpisodeSummary(
        episode=steps["episode"][0].item(),
        first_step=steps["step"][0].item(),
        steps=length(steps),
        reward=steps["reward"].sum().item(),
        taken_over=np.count_nonzero(steps["driver"] != Driver.LEARNER),
        ended="terminated" if steps["terminated"][-1] else "truncated" if steps["truncated"][-1] else None,
    )
