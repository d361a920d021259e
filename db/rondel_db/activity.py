"""Who has worked on a run: its rollout workers and its labelers."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import func, select

from rondel_core.people import Activity, LabelerActivity, WorkerActivity
from rondel_db.database import Database
from rondel_db.tables import blocks, labels


def of_run(db: Database, run_id: str) -> Activity:
    by_worker = (
        select(blocks.c.worker, func.sum(blocks.c.size), db.now - func.max(blocks.c.created_at))
        .filter_by(run_id=run_id)
        .group_by(blocks.c.worker)
        .order_by(blocks.c.worker)
    )
    by_pair = (
        select(
            labels.c.labeler,
            labels.c.compared_with,
            *(func.sum(labels.c[name]).label(name) for name in ("size", "used", "seconds", "agreement")),
            func.count(labels.c.agreement).label("compared"),
            (db.now - func.max(labels.c.created_at)).label("ago"),
        )
        .filter_by(run_id=run_id)
        .group_by(labels.c.labeler, labels.c.compared_with)
        .order_by(labels.c.labeler)
    )
    with db.read() as connection:
        workers, pairs = (connection.execute(statement).all() for statement in (by_worker, by_pair))
    given: dict[str, list[Any]] = {}
    compared: dict[str, list[Any]] = {}
    for pair in pairs:
        given.setdefault(pair.labeler, []).append(pair)
        # A comparison is stored with the second answer, and counts for both people.
        for name in (pair.labeler, pair.compared_with) if pair.compared else ():
            compared.setdefault(name, []).append(pair)
    return Activity(
        workers=[WorkerActivity(index=index, steps=steps, seen_seconds_ago=ago) for index, steps, ago in workers],
        labelers=[_labeler(name, own, compared.get(name, ())) for name, own in given.items()],
    )


def _labeler(name: str, own: Sequence[Any], compared: Sequence[Any]) -> LabelerActivity:
    given, seconds = sum(pair.size for pair in own), sum(pair.seconds for pair in own)
    count = sum(pair.compared for pair in compared)
    return LabelerActivity(
        name=name,
        labels=given,
        unused=given - sum(pair.used for pair in own),
        seconds=seconds,
        labels_per_minute=60 * given / seconds if seconds else None,
        compared=count,
        agreement=sum(pair.agreement for pair in compared) / count if count else None,
        seen_seconds_ago=min(pair.ago for pair in own),
    )
