"""A round's way from open to sealed, trained and evaluated. Each step can safely be repeated."""

from typing import Any

from sqlalchemy import Connection, Table, delete, func, insert, select, update

from rondel_core.errors import ConflictError, NotFoundError
from rondel_core.orders import TrainOrder
from rondel_core.records import Checkpoint
from rondel_core.status import Evaluation, Phase
from rondel_db.database import Database
from rondel_db.labels import all_retracted, in_force, tainted
from rondel_db.runs import locked
from rondel_db.tables import checkpoints, queries, rounds, runs


def begin(db: Database, run_id: str, index: int, beta: float, minutes: float | None = None) -> None:
    """Open the round for labels. With `minutes`, it gets a deadline."""
    with locked(db, run_id) as (connection, _):
        if not _exists(connection, rounds, run_id, index):
            seconds = {"collect_seconds": 0, "train_seconds": 0, "evaluate_seconds": 0}
            connection.execute(insert(rounds), {"run_id": run_id, "round": index, "beta": beta, **seconds})
        _set_round(connection, run_id, index, beta=beta)
        # A paused run's clock stands at the moment of the pause, and resuming adds all the time since.
        closes_at = func.coalesce(runs.c.paused_at, db.now) + 60 * minutes if minutes else None
        _set_run(connection, run_id, phase=Phase.COLLECT, closes_at=closes_at)


def seal(db: Database, run_id: str, index: int, seconds: float) -> None:
    """Close the round's training set. A label that commits after this joins the next round."""
    with locked(db, run_id) as (connection, run):
        if run.open_round == index:
            if all_retracted(connection, run_id, index):
                raise ConflictError("Every label is retracted, so there is nothing to train on. Restore some.")
            _set_round(connection, run_id, index, collect_seconds=seconds)
            _follow_retractions(connection, run_id, index)
            _set_run(connection, run_id, open_round=index + 1, phase=Phase.TRAIN, progress=0)
            _close(db, connection, run_id)


def abandon(db: Database, run_id: str, index: int) -> None:
    """Forget a round that was begun and gave nothing to train on. Its steps stay."""
    with locked(db, run_id) as (connection, _):
        connection.execute(delete(rounds).filter_by(run_id=run_id, round=index))
        _set_run(connection, run_id, phase=Phase.FINAL)
        _close(db, connection, run_id)


def train_order(db: Database, run_id: str, index: int) -> TrainOrder:
    """What a sealed round trains on."""
    with db.read() as connection:
        return _train_order(connection, run_id, index)


def training_due(db: Database, run_id: str, index: int) -> TrainOrder | None:
    """None if the sealed round has its checkpoint. Else its order, which leaves out what was retracted meanwhile."""
    with locked(db, run_id) as (connection, _):
        if _exists(connection, checkpoints, run_id, index):
            return None
        if _outdated(connection, run_id, index):
            _follow_retractions(connection, run_id, index)
        return _train_order(connection, run_id, index)


def first_untainted(db: Database, run_id: str, before: int) -> int:
    """The latest round, before `before`, that was trained from scratch to be rid of retracted labels; else 0."""
    latest = select(func.max(rounds.c.round)).filter_by(run_id=run_id, from_scratch=True)
    with db.read() as connection:
        return connection.scalar(latest.where(rounds.c.round < before)) or 0


def put_checkpoint(db: Database, run_id: str, checkpoint: Checkpoint) -> None:
    """The first checkpoint of a round stays, because steps may already name it as their policy.

    One that learned from a label which was retracted during its training is dropped, and training is due again.
    """
    index = checkpoint.round
    with locked(db, run_id) as (connection, run):
        if not 0 <= index < run.open_round:
            raise ConflictError(f"Round {index} is not sealed, so it cannot have a checkpoint.")
        if not (_exists(connection, checkpoints, run_id, index) or _outdated(connection, run_id, index)):
            connection.execute(insert(checkpoints), {"run_id": run_id, "round": index, "data": checkpoint.data})
            figures = {name: getattr(checkpoint, name) for name in ("loss", "held_out_loss", "novel_fraction")}
            _set_round(connection, run_id, index, **figures)


def get_checkpoint(db: Database, run_id: str, index: int) -> bytes:
    with db.read() as connection:
        data: bytes | None = connection.scalar(select(checkpoints.c.data).filter_by(run_id=run_id, round=index))
    if data is None:
        raise NotFoundError(f"Round {index} has no checkpoint.")
    return data


def record_training(db: Database, run_id: str, index: int, seconds: float) -> None:
    with locked(db, run_id) as (connection, _):
        _set_round(connection, run_id, index, train_seconds=seconds)


def record_evaluation(
    db: Database, run_id: str, index: int, evaluation: Evaluation, seconds: float, best_round: int
) -> None:
    """A later, fuller evaluation replaces an earlier one, and their seconds add up."""
    with locked(db, run_id) as (connection, _):
        total = rounds.c.evaluate_seconds + seconds
        _set_round(connection, run_id, index, evaluation=evaluation.model_dump(), evaluate_seconds=total)
        _set_run(connection, run_id, best_round=best_round)


def set_best(db: Database, run_id: str, index: int) -> None:
    with locked(db, run_id) as (connection, _):
        _set_run(connection, run_id, best_round=index)


def _follow_retractions(connection: Connection, run_id: str, index: int) -> None:
    ids = [one.id for one in in_force(connection, run_id)]
    _set_round(connection, run_id, index, retractions=ids, from_scratch=tainted(connection, run_id, index - 1))


def _outdated(connection: Connection, run_id: str, index: int) -> bool:
    """With no label left, the round keeps its order. The next collects new ones, and trains from scratch."""
    return tainted(connection, run_id, index) and not all_retracted(connection, run_id, index)


def _close(db: Database, connection: Connection, run_id: str) -> None:
    """Queries that nobody holds are withdrawn, since the next policy will visit states that matter more."""
    _set_run(connection, run_id, closing=False, closes_at=None, dismissed=None)
    connection.execute(delete(queries).filter_by(run_id=run_id).where(queries.c.expires_at <= db.now))


def _train_order(connection: Connection, run_id: str, index: int) -> TrainOrder:
    row = connection.execute(select(rounds).filter_by(run_id=run_id, round=index)).first()
    return TrainOrder(index, tuple(row.retractions or ()), bool(row.from_scratch)) if row else TrainOrder(index)


def _exists(connection: Connection, table: Table, run_id: str, index: int) -> bool:
    return connection.scalar(select(table.c.round).filter_by(run_id=run_id, round=index)) is not None


def _set_round(connection: Connection, run_id: str, index: int, **values: Any) -> None:
    connection.execute(update(rounds).filter_by(run_id=run_id, round=index).values(values))


def _set_run(connection: Connection, run_id: str, **values: Any) -> None:
    connection.execute(update(runs).filter_by(id=run_id).values(values))
