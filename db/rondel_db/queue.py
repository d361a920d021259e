"""Steps in, leases out, labels back. When a function returns, its write is committed.

The rows and actions given here are trusted: the service has checked them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from rondel_core.columns import Array, Columns, length, pack, take, unpack
from rondel_core.errors import AuthError, BusyError, ConflictError, InputError, NotFoundError
from rondel_core.people import Scope
from rondel_core.records import Claim, Labels, StepBlock
from rondel_db import retractions
from rondel_db.control import spent, waiting
from rondel_db.database import Database
from rondel_db.labels import in_force, parts_of, read_steps, recount
from rondel_db.runs import locked
from rondel_db.tables import blocks, clips, labelers, labels, queries


@dataclass(frozen=True)
class Terms:
    """What else goes with an answer."""

    seconds: float = 0
    budget: int | None = None
    """The most labels that the run may ever have."""
    ask_again: bool = False
    """Whether to queue a single query once more, for someone else."""
    agreement: Callable[[Array, Array], float] | None = None
    """Compares a second opinion with the first."""
    details: Columns = field(default_factory=dict)


def add_steps(db: Database, run_id: str, block: StepBlock, max_waiting: float) -> None:
    """Store the steps and their live labels, and queue the rows asked for. A repeat adds nothing."""
    key, values = _key(run_id, block), _row(run_id, block)
    with locked(db, run_id) as (connection, run):
        if connection.scalar(select(blocks.c.id).filter_by(**key)) is not None:
            return
        if block.round != run.open_round or not run.first_attempt <= block.attempt <= run.attempt:
            raise ConflictError(
                f"These steps are from round {block.round} of attempt {block.attempt}, "
                f"but the run is at round {run.open_round} of attempt {run.attempt}."
            )
        if [block.attempt, block.worker] in (run.dismissed or ()):
            raise ConflictError("These steps come too late: the worker's order has gone to others.")
        if len(block.ask) and (depth := waiting(connection, run_id)) >= max_waiting:
            raise BusyError(f"{depth:,} queries are waiting for labels, and the limit is {max_waiting:,}.")
        _store(db, connection, block, values)


def seed(db: Database, run_id: str, given: Iterable[StepBlock], connection: Connection) -> None:
    """For `runs.create`."""
    for block in given:
        _store(db, connection, block, _row(run_id, block))


def _key(run_id: str, block: StepBlock) -> dict[str, Any]:
    return {"run_id": run_id, "attempt": block.attempt, "worker": block.worker, "sequence": block.sequence}


def _row(run_id: str, block: StepBlock) -> dict[str, Any]:
    return _key(run_id, block) | {
        "round": block.round,
        "policy_version": block.policy_version,
        "size": length(block.steps),
        "reward": block.steps["reward"].sum().item(),
        "first_episode": block.steps["episode"].min().item(),
        "last_episode": block.steps["episode"].max().item(),
        "data": pack(block.steps),
        "finals": pack(block.finals) if block.finals else None,
    }


def _store(db: Database, connection: Connection, block: StepBlock, values: dict[str, Any]) -> None:
    statement = insert(blocks).values(created_at=db.now).returning(blocks.c.id)
    place = {"run_id": values["run_id"], "block_id": connection.execute(statement, values).scalar_one()}
    for given in block.live:
        _add_labels(db, connection, given, **place, round=block.round)
    if len(block.ask):
        _add_queries(connection, {"rows": block.ask}, **place)
    for row, clip in zip(block.ask.tolist(), block.clips, strict=False):
        connection.execute(insert(clips), {"block_id": place["block_id"], "row": row, "data": pack(clip)})


def claim(db: Database, run_id: str, labeler: str, lease: str, limit: int, seconds: float) -> Claim | None:
    """Up to `limit` queries, with all of their steps' columns, now under `lease`. A repeat gives the same ones."""
    free = (queries.c.expires_at <= db.now) & queries.c.answered_by.is_distinct_from(labeler)
    oldest = select(queries).filter_by(run_id=run_id).where(free | (queries.c.lease == lease))
    oldest = oldest.order_by(queries.c.block_id, queries.c.id).limit(1)
    # Idle labelers ask often. Looking first keeps them from queueing for the write lock.
    with db.read() as connection:
        if connection.execute(oldest).first() is None:
            return None
    with locked(db, run_id) as (connection, _):
        _require_unanswered(connection, run_id, lease)
        # A claim can have been waiting since before the token was revoked.
        if connection.scalar(select(labelers.c.revoked).filter_by(name=labeler)):
            raise AuthError(f"The labeler '{labeler}' has been revoked.")
        entry = _held(connection, run_id, lease) or connection.execute(oldest).first()
        if entry is None:
            return None
        asked = unpack(entry.data)
        if entry.size > limit and entry.lease != lease:
            _add_queries(connection, take(asked, slice(limit, None)), run_id=run_id, block_id=entry.block_id)
            asked = take(asked, slice(limit))
        terms = {"labeler": labeler, "lease": lease, "expires_at": db.now + seconds}
        connection.execute(update(queries).filter_by(id=entry.id).values(terms | _packed(asked)))
    return _claim(db, entry.block_id, asked["rows"], lease, seconds)


def unheld(db: Database, run_id: str) -> dict[str | None, int]:
    """How many queries could be claimed now, by whose answer they ask a second opinion on, if anyone's."""
    sizes = select(queries.c.answered_by, func.sum(queries.c.size)).filter_by(run_id=run_id)
    sizes = sizes.where(queries.c.expires_at <= db.now).group_by(queries.c.answered_by)
    with db.read() as connection:
        return dict(connection.execute(sizes).all())


def renew(db: Database, run_id: str, lease: str, seconds: float) -> None:
    """With 0 seconds, this gives the queries back."""
    with locked(db, run_id) as (connection, _):
        held = update(queries).filter_by(run_id=run_id, lease=lease)
        if not connection.execute(held.values(expires_at=db.now + seconds)).rowcount:
            raise _lost()


def withdraw(db: Database, run_id: str) -> None:
    """Empty the queue, for a run in which nobody will answer it."""
    with locked(db, run_id) as (connection, _):
        connection.execute(delete(queries).filter_by(run_id=run_id))


def skip(db: Database, run_id: str, lease: str, seconds: float = 0) -> None:
    """Withdraw the lease's queries. Their steps stay unlabeled, and the round asks about others."""
    with locked(db, run_id) as (connection, run):
        if entry := _held(connection, run_id, lease):
            connection.execute(delete(queries).filter_by(id=entry.id))
            if seconds:
                rows = unpack(entry.data)["rows"]
                none = Labels(entry.labeler, rows[:0], read_steps(connection, entry.block_id)["executed"][:0], seconds)
                _add_labels(db, connection, none, run_id=run_id, block_id=entry.block_id, round=run.open_round)


def submit(db: Database, run_id: str, lease: str, actions: Array, terms: Terms | None = None) -> int:
    """Answer a lease, even a late one, unless another has taken its queries. Returns its number of labels."""
    terms = terms or Terms()
    with locked(db, run_id) as (connection, run):
        entry = _held(connection, run_id, lease)
        if entry is None:
            stored = _answer(connection, run_id, lease)
            if stored is None:
                raise _lost()
            return int(stored.size)
        if len(actions) != entry.size:
            raise InputError(f"The lease holds {entry.size} queries, but {len(actions)} actions were given.")
        _require_budget(connection, run_id, entry.size, terms.budget)
        asked, place = unpack(entry.data), {"run_id": run_id, "block_id": entry.block_id}
        second = entry.answered_by is not None
        agreement = terms.agreement(asked["first"], actions) if second and terms.agreement else None
        given = Labels(entry.labeler, asked["rows"], actions, terms.seconds, terms.details)
        notes = {"lease": lease, "compared_with": entry.answered_by, "agreement": agreement}
        _add_labels(db, connection, given, **place, **notes, round=run.open_round)
        connection.execute(delete(queries).filter_by(id=entry.id))
        if "first" in asked:
            recount(connection, run_id, entry.block_id)
        elif terms.ask_again and entry.size == 1:
            _add_queries(connection, asked | {"first": actions}, **place, answered_by=entry.labeler)
    return len(actions)


def undo(
    db: Database, run_id: str, labeler: str, answered: str, lease: str, seconds: float, budget: int | None = None
) -> Claim:
    """Retract the labeler's own answer to one query, and give them that query again under `lease`."""
    with locked(db, run_id) as (connection, _):
        old = _answer(connection, run_id, answered)
        if old is None or old.labeler != labeler or old.size != 1:
            raise NotFoundError("You have given no single label under that lease.")
        _require_unanswered(connection, run_id, lease)
        rows, held = unpack(old.data)["rows"], _held(connection, run_id, lease)
        if held is None:
            # With no room for the correction, an undo would only lose the label.
            _require_budget(connection, run_id, 1, budget)
            _ask_anew(connection, old, lease=lease, expires_at=db.now + seconds)
        elif not _is_about(held, old.block_id, rows):
            raise ConflictError("This lease holds another query. Each undo needs a new one.")
    return _claim(db, old.block_id, rows, lease, seconds)


def _ask_anew(connection: Connection, old: Any, **held: Any) -> None:
    """Retract the single label `old`, forget the comparisons with it, and make this its step's only query."""
    before, steps = unpack(old.data), read_steps(connection, old.block_id)
    rows, place = before["rows"], {"run_id": old.run_id, "block_id": old.block_id}
    step = take(steps, rows)
    scope = Scope(labeler=old.labeler, episode=step["episode"].item(), step=step["step"].item(), note="undo")
    retractions.add(connection, old.run_id, scope, old.labeler)
    for other in connection.execute(select(queries).filter_by(**place, size=1)).all():
        if _is_about(other, old.block_id, rows):
            connection.execute(delete(queries).filter_by(id=other.id))
    first, answered_by = before["actions"], None
    for part in parts_of(connection, old.block_id, steps, in_force(connection, old.run_id)):
        if part.rows.tolist() == rows.tolist():
            connection.execute(update(labels).filter_by(id=part.id).values(compared_with=None, agreement=None))
            if part.counts.all():
                first, answered_by = part.actions, part.labeler
    asked = {"rows": rows, "first": first}
    _add_queries(connection, asked, **place, **held, labeler=old.labeler, answered_by=answered_by)


def _is_about(entry: Any, block_id: int, rows: Array) -> bool:
    return bool(entry.block_id == block_id and unpack(entry.data)["rows"].tolist() == rows.tolist())


def _claim(db: Database, block_id: int, rows: Array, lease: str, seconds: float) -> Claim:
    with db.read() as connection:
        clip = connection.scalar(select(clips.c.data).filter_by(block_id=block_id, row=rows[0].item()))
        steps = read_steps(connection, block_id)
    # Most claims are a run of rows, which needs no copy.
    run = slice(rows[0], rows[-1] + 1) if (rows[1:] - rows[:-1] == 1).all() else rows
    return Claim(lease, seconds, take(steps, run), clip and unpack(clip))


def _held(connection: Connection, run_id: str, lease: str) -> Any:
    return connection.execute(select(queries).filter_by(run_id=run_id, lease=lease)).first()


def _answer(connection: Connection, run_id: str, lease: str) -> Any:
    return connection.execute(select(labels).filter_by(run_id=run_id, lease=lease)).first()


def _require_unanswered(connection: Connection, run_id: str, lease: str) -> None:
    if _answer(connection, run_id, lease) is not None:
        raise ConflictError("This lease has been answered. Each claim needs a new one.")


def _require_budget(connection: Connection, run_id: str, count: int, budget: int | None) -> None:
    if budget and spent(connection, run_id)[0] + count > budget:
        raise ConflictError(f"The run's budget of {budget:,} labels is spent.")


def _lost() -> ConflictError:
    return ConflictError("The lease is unknown, or it expired and its queries went to another labeler.")


def _packed(columns: Columns) -> dict[str, int | bytes]:
    return {"size": length(columns), "data": pack(columns | {"rows": columns["rows"].astype("int32")})}


def _add_queries(connection: Connection, asked: Columns, **values: Any) -> None:
    connection.execute(insert(queries).values({"expires_at": 0} | values | _packed(asked)))


def _add_labels(db: Database, connection: Connection, given: Labels, **values: Any) -> None:
    values |= {"labeler": given.labeler, "seconds": given.seconds, "size": given.cost, "used": given.cost}
    packed = _packed({"rows": given.rows, "actions": given.actions} | given.details)
    connection.execute(insert(labels).values(created_at=db.now), packed | values)
