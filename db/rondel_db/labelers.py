"""Named people with a role and a token. A token is stored only as its hash, and serves every run in the database."""

import hashlib
import secrets

from sqlalchemy import delete, insert, select, update

from rondel_core.errors import ConflictError, NotFoundError
from rondel_core.people import Invitation, Person, Role, check_chosen_name, check_name
from rondel_db.database import Database
from rondel_db.tables import labelers, queries

_SHOWN = (labelers.c.name, labelers.c.role, labelers.c.revoked)


def invite(db: Database, name: str, role: Role) -> Invitation:
    """A revoked name can be invited again. It keeps its labels, and gets a new token."""
    check_chosen_name(name := name.strip())
    token = secrets.token_hex(24)
    with db.write() as connection:
        connection.execute(delete(labelers).filter_by(name=name, revoked=True))
        if connection.scalar(select(labelers.c.name).filter_by(name=name)):
            raise ConflictError(f"There is already a labeler '{name}'. Revoke it first to give it a new token.")
        connection.execute(insert(labelers).values(name=name, role=role, revoked=False, token_hash=hash_of(token)))
    return Invitation(name=name, role=role, token=token)


def revoke(db: Database, name: str) -> Person:
    """Their labels stay, and the queries that they hold return to the queue."""
    check_name(name)
    with db.write() as connection:
        row = connection.execute(update(labelers).filter_by(name=name).values(revoked=True).returning(*_SHOWN)).first()
        if row is None:
            raise NotFoundError(f"There is no labeler '{name}'.")
        connection.execute(update(queries).filter_by(labeler=name).values(expires_at=0))
    return Person.model_validate(row._asdict())


def listed(db: Database) -> list[Person]:
    with db.read() as connection:
        found = connection.execute(select(*_SHOWN).order_by(labelers.c.name))
        return [Person.model_validate(row._asdict()) for row in found]


def by_token_hash(db: Database) -> dict[str, Person]:
    """Everyone with a name whose token is valid."""
    with db.read() as connection:
        found = connection.execute(select(labelers).filter_by(revoked=False))
        return {row.token_hash: Person(name=row.name, role=row.role) for row in found}


def hash_of(token: str) -> str:
    # Tokens are long and random, so a quick hash with no salt is enough.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
