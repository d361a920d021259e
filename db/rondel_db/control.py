"""Whether a run's open round takes labels: what people have commanded, and what is left of the budgets."""

import math
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, func, select, update

from rondel_core.errors import ConflictError
from rondel_core.people import DEMONSTRATOR, Command
from rondel_core.sections import BudgetConfig
from rondel_core.status import Phase, State
from rondel_db.database import Database
from rondel_db.labels import all_retracted, in_force, sealed_under, tainted
from rondel_db.runs import locked
from rondel_db.tables import labels, queries, runs

_FLAGS = runs.c["open_round", "paused_at", "stopping", "closing", "closes_at", "state", "first_attempt"]


@dataclass(frozen=True)
class Standing:
    open_round: int
    labeled: int
    """Labels that the open round will add to training."""
    waiting: int
    """Queries that have no label, second opinions aside."""
    labels_left: float
    seconds_left: float
    paused: bool
    stopping: bool
    finished: bool
    first_attempt: int
    """It changes with every resume, and so whenever the settings can have."""
    due: bool
    """The round was closed by a click or by its deadline, and there is something to train on."""

    @property
    def ending(self) -> bool:
        """Whether the run is to take no more labels."""
        return self.stopping or self.labels_left <= 0 or self.seconds_left <= 0

    @property
    def collecting(self) -> bool:
        return not (self.paused or self.due or self.ending)


def standing(db: Database, run_id: str, budget: BudgetConfig) -> Standing:
    with db.read() as connection:
        run = connection.execute(select(*_FLAGS, db.now.label("now")).where(runs.c.id == run_id)).one()
        labeled = _labeled(connection, run_id, run.open_round)
        given, seconds = spent(connection, run_id) if budget.labels or budget.minutes else (0, 0)
        overdue = run.closes_at is not None and (run.paused_at or run.now) >= run.closes_at
        return Standing(
            open_round=run.open_round,
            labeled=labeled,
            waiting=waiting(connection, run_id),
            labels_left=(budget.labels or math.inf) - given,
            seconds_left=60 * (budget.minutes or math.inf) - seconds,
            paused=is_paused(run),
            stopping=run.stopping,
            finished=run.state == State.FINISHED,
            first_attempt=run.first_attempt,
            due=(overdue and labeled > 0) or (run.closing and _can_close(connection, run_id, run.open_round)),
        )


def is_paused(run: Any) -> bool:
    """Of a row of `runs`. A stop overrides a pause."""
    return run.paused_at is not None and not run.stopping


def command(db: Database, run_id: str, wanted: Command) -> None:
    """Record a command for the coordinator to follow. Giving it twice is the same as once."""
    with locked(db, run_id) as (connection, _):
        run = connection.execute(select(runs, db.now.label("now")).where(runs.c.id == run_id)).one()
        values: dict[str, Any]
        match wanted:
            case Command.PAUSE:
                values = {"paused_at": run.paused_at or run.now}
            case Command.RESUME:
                # A pause does not use up the round's time.
                paused_for = run.now - (run.paused_at or run.now)
                values = {"paused_at": None, "closes_at": run.closes_at and run.closes_at + paused_for}
            case Command.CLOSE_ROUND:
                if run.phase != Phase.COLLECT:
                    raise ConflictError("No round is collecting just now.")
                if not _can_close(connection, run_id, run.open_round):
                    raise ConflictError("The round has no labels yet, so there is nothing to train on.")
                values = {"closing": True}
            case Command.STOP:
                values = {"stopping": True}
        connection.execute(update(runs).filter_by(id=run_id).values(values))


def owes_training(db: Database, run_id: str) -> bool:
    """Whether labels have come, been retracted or been restored since the last round was sealed."""
    with db.read() as connection:
        return _owes_training(connection, run_id, _open_round(connection, run_id))


def starved(db: Database, run_id: str) -> bool:
    """Whether every label that the run has is retracted."""
    with db.read() as connection:
        return all_retracted(connection, run_id, _open_round(connection, run_id))


def _open_round(connection: Connection, run_id: str) -> int:
    return int(connection.execute(select(runs.c.open_round).filter_by(id=run_id)).scalar_one())


def _owes_training(connection: Connection, run_id: str, open_round: int) -> bool:
    restored = {*sealed_under(connection, run_id, open_round - 1)} - {one.id for one in in_force(connection, run_id)}
    return bool(_labeled(connection, run_id, open_round) or restored or tainted(connection, run_id, open_round - 1))


def _can_close(connection: Connection, run_id: str, open_round: int) -> bool:
    return _owes_training(connection, run_id, open_round) and not all_retracted(connection, run_id, open_round)


def spent(connection: Connection, run_id: str) -> tuple[int, float]:
    """All the labels given, retracted or not, and people's seconds. Imported ones cost nothing."""
    totals = select(func.sum(labels.c.size), func.sum(labels.c.seconds)).filter_by(run_id=run_id)
    given, seconds = connection.execute(totals.where(labels.c.labeler != DEMONSTRATOR)).one()
    return given or 0, seconds or 0.0


def waiting(connection: Connection, run_id: str) -> int:
    return connection.scalar(select(func.sum(queries.c.size)).filter_by(run_id=run_id, answered_by=None)) or 0


def _labeled(connection: Connection, run_id: str, index: int) -> int:
    return connection.scalar(select(func.sum(labels.c.used)).filter_by(run_id=run_id, round=index)) or 0
