"""Steps in, leases out, labels back. When a function returns, its write is committed.

The rows and actions given here are trusted: the service has checked them.
"""

from typing import Any

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from rondel_core.columns import Array, Columns, length, pack, take, unpack
from rondel_core.errors import BusyError, ConflictError, InputError
from rondel_core.records import Labels, StepBlock
from rondel_db.database import Database
from rondel_db.runs import locked
from rondel_db.tables import blocks, labels, queries


def add_steps(db: Database, run_id: str, block: StepBlock, max_waiting: int) -> None:
    """Store the steps and their live labels, and queue the rows asked for. A repeat adds nothing."""
    key = {"run_id": run_id, "attempt": block.attempt, "worker": block.worker, "sequence": block.sequence}
    data = pack(block.steps)
    with locked(db, run_id) as (connection, run):
        if connection.scalar(select(blocks.c.id).filter_by(**key)) is not None:
            return
        if (block.attempt, block.round) != (run.attempt, run.open_round):
            raise ConflictError(
                f"These steps are from round {block.round} of attempt {block.attempt}, "
                f"but the run is at round {run.open_round} of attempt {run.attempt}."
            )
        if len(block.ask) and (depth := waiting(connection, run_id)) >= max_waiting:
            raise BusyError(f"{depth:,} queries are waiting for labels, and the limit is {max_waiting:,}.")
        values = {"round": block.round, "policy_version": block.policy_version, "size": length(block.steps)}
        block_id = connection.execute(insert(blocks).returning(blocks.c.id), key | values | {"data": data}).scalar_one()
        if len(block.live.rows):
            _add_labels(db, connection, run_id, run.open_round, block_id, block.live, lease=None)
        if len(block.ask):
            _add_queries(connection, run_id, block_id, block.ask)


def claim(db: Database, run_id: str, labeler: str, lease: str, limit: int, seconds: float) -> Columns | None:
    """The steps of up to `limit` queries, now under `lease`. A repeat gives the same ones."""
    free = (queries.c.expires_at <= db.now) | (queries.c.lease == lease)
    oldest = select(queries).filter_by(run_id=run_id).where(free).order_by(queries.c.block_id, queries.c.id).limit(1)
    # Idle labelers ask often. Looking first keeps them from queueing for the write lock.
    with db.read() as connection:
        if connection.execute(oldest).first() is None:
            return None
    with locked(db, run_id) as (connection, _):
        if _answered(connection, run_id, lease) is not None:
            raise ConflictError("This lease has been answered. Each claim needs a new one.")
        entry = _held(connection, run_id, lease) or connection.execute(oldest).first()
        if entry is None:
            return None
        rows = unpack(entry.data)["rows"]
        if len(rows) > limit and entry.lease != lease:
            rows, rest = rows[:limit], rows[limit:]
            _add_queries(connection, run_id, entry.block_id, rest)
        terms = {"labeler": labeler, "lease": lease, "expires_at": db.now + seconds}
        connection.execute(update(queries).filter_by(id=entry.id).values(terms | _rows(rows)))
    with db.read() as connection:
        return take(read_steps(connection, entry.block_id), rows)


def renew(db: Database, run_id: str, lease: str, seconds: float) -> None:
    with locked(db, run_id) as (connection, _):
        held = update(queries).filter_by(run_id=run_id, lease=lease)
        if not connection.execute(held.values(expires_at=db.now + seconds)).rowcount:
            raise _lost()


def submit(db: Database, run_id: str, lease: str, actions: Array) -> int:
    """Answer a lease, even a late one, unless another has taken its queries. Returns its number of labels."""
    with locked(db, run_id) as (connection, run):
        entry = _held(connection, run_id, lease)
        if entry is None:
            stored = _answered(connection, run_id, lease)
            if stored is None:
                raise _lost()
            return stored
        if len(actions) != entry.size:
            raise InputError(f"The lease holds {entry.size} queries, but {len(actions)} actions were given.")
        given = Labels(entry.labeler, unpack(entry.data)["rows"], actions)
        _add_labels(db, connection, run_id, run.open_round, entry.block_id, given, lease)
        connection.execute(delete(queries).filter_by(id=entry.id))
    return len(actions)


def counts(db: Database, run_id: str, round_index: int) -> tuple[int, int]:
    """The labels that the round has, and the queries that still wait, at one instant."""
    with db.read() as connection:
        labeled = connection.scalar(select(func.sum(labels.c.size)).filter_by(run_id=run_id, round=round_index))
        return labeled or 0, waiting(connection, run_id)


def read_steps(connection: Connection, block_id: int) -> Columns:
    return unpack(connection.execute(select(blocks.c.data).filter_by(id=block_id)).scalar_one())


def waiting(connection: Connection, run_id: str) -> int:
    return connection.scalar(select(func.sum(queries.c.size)).filter_by(run_id=run_id)) or 0


def _held(connection: Connection, run_id: str, lease: str) -> "Row[*tuple[Any, ...]] | None":
    return connection.execute(select(queries).filter_by(run_id=run_id, lease=lease)).first()


def _answered(connection: Connection, run_id: str, lease: str) -> int | None:
    size: int | None = connection.scalar(select(labels.c.size).filter_by(run_id=run_id, lease=lease))
    return size


def _lost() -> ConflictError:
    return ConflictError("The lease is unknown, or it expired and its queries went to another labeler.")


def _rows(rows: Array) -> dict[str, int | bytes]:
    return {"size": len(rows), "data": pack({"rows": rows.astype("int32")})}


def _add_queries(connection: Connection, run_id: str, block_id: int, rows: Array) -> None:
    connection.execute(insert(queries), {"run_id": run_id, "block_id": block_id, "expires_at": 0} | _rows(rows))


def _add_labels(
    db: Database,
    connection: Connection,
    run_id: str,
    round_index: int,
    block_id: int,
    given: Labels,
    lease: str | None,
) -> None:
    connection.execute(
        insert(labels).values(created_at=db.now),
        {
            "run_id": run_id,
            "block_id": block_id,
            "round": round_index,
            "size": len(given.rows),
            "labeler": given.labeler,
            "lease": lease,
            "data": pack({"rows": given.rows.astype("int32"), "actions": given.actions}),
        },
    )
