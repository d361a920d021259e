"""One coordinator owns a run at a time. Each of its writes checks that, so a deposed one can change nothing."""

import secrets
import time

from sqlalchemy import Connection, select, update

from rondel_core.config import RunConfig
from rondel_core.errors import ConflictError
from rondel_core.status import State
from rondel_db.database import Database
from rondel_db.runs import locked, storable
from rondel_db.tables import runs

_POLL_SECONDS = 0.25


def take(db: Database, run_id: str, place: str) -> Database:
    """Become the owner, and get the database to make the owner's writes through.

    The caller must hold a lock that is particular to `place`, so an earlier owner from there is gone. One from
    elsewhere is waited for: if it shows a sign of life this raises, and if it stays silent it is deposed.
    """
    key, place, first_beat = secrets.token_hex(16), storable(place), None
    while True:
        with locked(db, run_id) as (connection, _):
            run = connection.execute(select(runs, db.now.label("now")).where(runs.c.id == run_id)).one()
            silent = run.now - run.heartbeat_at > RunConfig.model_validate(run.config).cluster.silent_seconds
            if silent or run.state != State.RUNNING or run.place in (None, place):
                mine = {"owner": key, "place": place, "heartbeat_at": db.now, "state": State.RUNNING, "awaiting": None}
                connection.execute(update(runs).filter_by(id=run_id).values(mine))
                break
        if (first_beat := first_beat or run.heartbeat_at) != run.heartbeat_at:
            raise ConflictError(f"The run has a coordinator already, at {run.place}. Stop that one first.")
        time.sleep(_POLL_SECONDS)
    holder = select(runs.c.owner, runs.c.place).filter_by(id=run_id).with_for_update()

    def require_owning(connection: Connection) -> None:
        if (now := connection.execute(holder).one()).owner != key:
            raise ConflictError(f"The run has been taken over by the coordinator at {now.place}, and goes on there.")

    return db.guarded(require_owning)


def was_last_at(db: Database, run_id: str, place: str) -> bool:
    """Whether no coordinator has taken the run anywhere else since."""
    with db.read() as connection:
        return connection.scalar(select(runs.c.place).filter_by(id=run_id)) in (None, storable(place))
