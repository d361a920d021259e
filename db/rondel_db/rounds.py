"""A round's way from open to sealed, trained and evaluated. Each step can safely be repeated."""

from typing import Any

from sqlalchemy import Connection, Table, insert, select, update

from rondel_core.errors import ConflictError, NotFoundError
from rondel_core.records import Checkpoint
from rondel_core.status import Evaluation, Phase
from rondel_db.database import Database
from rondel_db.runs import locked
from rondel_db.tables import checkpoints, rounds, runs


def begin(db: Database, run_id: str, index: int, beta: float) -> None:
    with locked(db, run_id) as (connection, _):
        if not _exists(connection, rounds, run_id, index):
            seconds = {"collect_seconds": 0, "train_seconds": 0, "evaluate_seconds": 0}
            connection.execute(insert(rounds), {"run_id": run_id, "round": index, "beta": beta, **seconds})
        _set_round(connection, run_id, index, beta=beta)
        _set_run(connection, run_id, phase=Phase.COLLECT)


def seal(db: Database, run_id: str, index: int, seconds: float) -> None:
    """Close the round's training set. A label that commits after this joins the next round."""
    with locked(db, run_id) as (connection, run):
        if run.open_round == index:
            _set_round(connection, run_id, index, collect_seconds=seconds)
            _set_run(connection, run_id, open_round=index + 1, phase=Phase.TRAIN, progress=0)


def put_checkpoint(db: Database, run_id: str, checkpoint: Checkpoint) -> None:
    """The first checkpoint of a round stays, because steps may already name it as their policy."""
    index = checkpoint.round
    with locked(db, run_id) as (connection, run):
        if not 0 <= index < run.open_round:
            raise ConflictError(f"Round {index} is not sealed, so it cannot have a checkpoint.")
        if not _exists(connection, checkpoints, run_id, index):
            connection.execute(insert(checkpoints), {"run_id": run_id, "round": index, "data": checkpoint.data})
            _set_round(connection, run_id, index, loss=checkpoint.loss, novel_fraction=checkpoint.novel_fraction)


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


def _exists(connection: Connection, table: Table, run_id: str, index: int) -> bool:
    return connection.scalar(select(table.c.round).filter_by(run_id=run_id, round=index)) is not None


def _set_round(connection: Connection, run_id: str, index: int, **values: Any) -> None:
    connection.execute(update(rounds).filter_by(run_id=run_id, round=index).values(values))


def _set_run(connection: Connection, run_id: str, **values: Any) -> None:
    connection.execute(update(runs).filter_by(id=run_id).values(values))
