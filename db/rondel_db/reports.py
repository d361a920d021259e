"""The status of runs, as the database has it."""

from statistics import fmean
from typing import Any

from sqlalchemy import Connection, func, select

from rondel_core.config import RunConfig
from rondel_core.status import Phase, RoundStatus, RunStatus, Seconds, State
from rondel_db.database import Database
from rondel_db.queue import waiting
from rondel_db.runs import no_such_run
from rondel_db.tables import labels, rounds, runs

SILENT_SECONDS = 15
"""A running run whose coordinator has not been heard for this long is shown as interrupted."""

_SHOWN = [column for column in runs.c if column.name not in ("spaces", "fingerprint")]


def status(db: Database, run_id: str) -> RunStatus:
    with db.read() as connection:
        run = connection.execute(select(*_SHOWN, db.now.label("now")).where(runs.c.id == run_id)).first()
        if run is None:
            raise no_such_run(run_id)
        return _status(connection, run)


def all_statuses(db: Database) -> list[RunStatus]:
    """Newest first."""
    with db.read() as connection:
        found = connection.execute(select(*_SHOWN, db.now.label("now")).order_by(runs.c.created_at.desc()))
        return [_status(connection, run) for run in found.all()]


def _status(connection: Connection, run: Any) -> RunStatus:
    config = RunConfig.model_validate(run.config)
    by_round = select(labels.c.round, func.sum(labels.c.size)).filter_by(run_id=run.id).group_by(labels.c.round)
    added: dict[int, int] = dict(connection.execute(by_round).all())

    state, progress = State(run.state), run.progress
    if state == State.RUNNING and run.now - run.heartbeat_at > SILENT_SECONDS:
        state = State.INTERRUPTED
    if run.phase == Phase.COLLECT:
        progress = min(added.get(run.open_round, 0) / config.labels_per_round, 1)

    shown, total = [], 0
    for row in connection.execute(select(rounds).filter_by(run_id=run.id).order_by(rounds.c.round)):
        total += added.get(row.round, 0)
        shown.append(
            RoundStatus(
                **(row.evaluation or {}),
                index=row.round,
                beta=row.beta,
                labels=added.get(row.round, 0),
                total_labels=total,
                loss=row.loss,
                novel_fraction=row.novel_fraction,
                seconds=Seconds(collect=row.collect_seconds, train=row.train_seconds, evaluate=row.evaluate_seconds),
            )
        )
    return RunStatus(
        id=run.id,
        name=run.name,
        env=config.env,
        expert=config.expert,
        state=state,
        phase=run.phase,
        progress=progress,
        error=run.error,
        labels=sum(added.values()),
        waiting=waiting(connection, run.id),
        max_rounds=config.max_rounds,
        target_score=config.stop_score,
        target_reached=run.target_reached,
        expert_return=fmean(run.expert_returns) if run.expert_returns else None,
        random_return=run.random_return,
        best_round=run.best_round,
        final=run.final,
        rounds=tuple(shown),
    )
