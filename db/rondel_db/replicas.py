"""The processes that serve a database, so that a client of one can find the others and be admitted there."""

import secrets

from sqlalchemy import delete, insert, select, update

from rondel_core.status import Replica
from rondel_db.database import Database
from rondel_db.labelers import hash_of
from rondel_db.tables import replicas

BEAT_SECONDS = 5

_LISTED_SECONDS = 6 * BEAT_SECONDS
# The clients of a replica that has died go on at the others with its token.
_TOKEN_SECONDS = 86_400


def register(db: Database, replica: Replica, token: str, run_id: str | None, machine: str | None) -> str:
    """Returns its id. A run's own service takes the place of the last one, whose token is then void."""
    replica_id, forgotten = secrets.token_hex(8), replicas.c.seen_at < db.now - _TOKEN_SECONDS
    values = {"id": replica_id, "run_id": run_id, "machine": machine, "token_hash": hash_of(token)}
    with db.write() as connection:
        connection.execute(delete(replicas).where(forgotten | (replicas.c.run_id == (run_id or ""))))
        connection.execute(insert(replicas).values(**values, seen_at=db.now, addresses=replica.model_dump()))
    return replica_id


def beat(db: Database, replica_id: str) -> None:
    with db.write() as connection:
        connection.execute(update(replicas).filter_by(id=replica_id).values(seen_at=db.now))


def withdraw(db: Database, replica_id: str) -> None:
    with db.write() as connection:
        connection.execute(delete(replicas).filter_by(id=replica_id))


def listed(db: Database, run_id: str, machine: str | None) -> list[Replica]:
    """The long-lived ones and the run's own, as far as a client on `machine`, or on any, can reach them."""
    wanted = select(replicas).where(replicas.c.seen_at > db.now - _LISTED_SECONDS).order_by(replicas.c.id)
    with db.read() as connection:
        found = [row for row in connection.execute(wanted) if row.run_id in (None, run_id)]
    reachable = (row for row in found if row.machine in (None, machine))
    return [Replica.model_validate(row.addresses | {"coordinates": bool(row.run_id)}) for row in reachable]


def token_hashes(db: Database, machine: str | None) -> list[str]:
    """A service on loopback prints its token freely, so that one is valid only on its machine's loopback."""
    valid = select(replicas.c.token_hash, replicas.c.machine).where(replicas.c.seen_at >= db.now - _TOKEN_SECONDS)
    with db.read() as connection:
        return [row.token_hash for row in connection.execute(valid) if row.machine in (None, machine)]
