"""Taking labels out of training, and putting them back. No label is ever deleted."""

from types import SimpleNamespace
from typing import Any

from sqlalchemy import Connection, func, insert, select, update

from rondel_core.errors import InputError, NotFoundError
from rondel_core.people import Retraction, Scope
from rondel_db.database import Database
from rondel_db.labels import parts_of, read_steps, recount
from rondel_db.runs import locked, storable
from rondel_db.tables import blocks, labels, retractions


def retract(db: Database, run_id: str, scope: Scope, by: str) -> Retraction:
    """Changes nothing, and raises, if no label is in the scope."""
    with locked(db, run_id) as (connection, _):
        return add(connection, run_id, scope, by)


def add(connection: Connection, run_id: str, scope: Scope, by: str) -> Retraction:
    if scope.episode is None and (scope.labeler is None or scope.step is not None):
        raise InputError("Name a labeler, an episode, or an episode and a step.")
    last_label = connection.scalar(select(func.max(labels.c.id)).filter_by(run_id=run_id)) or 0
    terms = SimpleNamespace(**scope.model_dump(), last_label=last_label)
    touched, matched, in_rounds = _blocks(connection, run_id, terms), 0, set()
    for block_id in touched:
        steps = read_steps(connection, block_id)
        for part in parts_of(connection, block_id, steps, retracted=()):
            if hits := part.cost(part.matching(steps, terms)):
                matched += hits
                in_rounds.add(part.round)
    if not matched:
        named = ", ".join(f"{key} {value!r}" for key, value in scope if key != "note" and value is not None)
        raise NotFoundError(f"No label matches {named}, so nothing was retracted.")
    values = {**vars(terms), "note": storable(scope.note), "size": matched, "first_round": min(in_rounds), "author": by}
    row = connection.execute(insert(retractions).values(run_id=run_id, restored=False, **values).returning(retractions))
    added = _shown(row.one())
    for block_id in touched:
        recount(connection, run_id, block_id)
    return added


def restore(db: Database, run_id: str, retraction_id: int) -> Retraction:
    with locked(db, run_id) as (connection, _):
        statement = update(retractions).filter_by(run_id=run_id, id=retraction_id).values(restored=True)
        row = connection.execute(statement.returning(retractions)).first() if 0 < retraction_id < 2**31 else None
        if row is None:
            raise NotFoundError(f"The run has no retraction {retraction_id}.")
        for block_id in _blocks(connection, run_id, row):
            recount(connection, run_id, block_id)
    return _shown(row)


def listed(db: Database, run_id: str) -> list[Retraction]:
    """Newest first."""
    with db.read() as connection:
        found = connection.execute(select(retractions).filter_by(run_id=run_id).order_by(retractions.c.id.desc()))
        return [_shown(row) for row in found]


def _blocks(connection: Connection, run_id: str, scope: Any) -> list[int]:
    """Those that may hold a label in the scope."""
    found = select(blocks.c.id).distinct().join(labels).where(blocks.c.run_id == run_id)
    if scope.labeler is not None:
        found = found.where(labels.c.labeler == storable(scope.labeler))
    if scope.episode is not None:
        found = found.where(blocks.c.first_episode <= scope.episode, blocks.c.last_episode >= scope.episode)
    return list(connection.scalars(found))


def _shown(row: Any) -> Retraction:
    scope = {name: getattr(row, name) for name in Scope.model_fields}
    return Retraction(**scope, id=row.id, labels=row.size, by=row.author, restored=row.restored)
