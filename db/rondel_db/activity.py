"""Who has worked on a run: its rollout workers and its labelers."""

from sqlalchemy import func, select, union_all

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
    sums = (func.sum(labels.c.size), func.sum(labels.c.used), func.sum(labels.c.seconds))
    by_labeler = (
        select(labels.c.labeler, *sums, db.now - func.max(labels.c.created_at))
        .filter_by(run_id=run_id)
        .group_by(labels.c.labeler)
        .order_by(labels.c.labeler)
    )
    # A comparison is stored with the second answer, and counts for both people.
    sides = union_all(
        *(
            select(name.label("name"), labels.c.agreement).filter_by(run_id=run_id).where(labels.c.agreement >= 0)
            for name in (labels.c.labeler, labels.c.compared_with)
        )
    ).subquery()
    by_side = select(sides.c.name, func.count(), func.avg(sides.c.agreement)).group_by(sides.c.name)
    with db.read() as connection:
        compared = {name: (count, mean) for name, count, mean in connection.execute(by_side)}
        return Activity(
            workers=[
                WorkerActivity(index=index, steps=steps, seen_seconds_ago=ago)
                for index, steps, ago in connection.execute(by_worker)
            ],
            labelers=[
                LabelerActivity(
                    name=name,
                    labels=given,
                    unused=given - used,
                    seconds=seconds,
                    labels_per_minute=60 * given / seconds if seconds else None,
                    compared=compared.get(name, (0, None))[0],
                    agreement=compared.get(name, (0, None))[1],
                    seen_seconds_ago=ago,
                )
                for name, given, used, seconds, ago in connection.execute(by_labeler)
            ],
        )
