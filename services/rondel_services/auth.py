"""The one check of who a caller is and what they may do."""

import asyncio
import math
import secrets
import time

from rondel_core.errors import AuthError, ForbiddenError
from rondel_core.people import OWNER, Person, Role
from rondel_db import labelers
from rondel_db.database import Database

# How long a token that another process has revoked can still be used here.
_CACHE_SECONDS = 1


def bearer(authorization: str | None) -> str:
    """The token in a header's value, if any."""
    scheme, _, token = (authorization or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Access:
    """Knows the owner's token, which lasts as long as the service, and the named ones in the database."""

    def __init__(self, db: Database, owners_token: str) -> None:
        self._db, self._owners_token = db, owners_token.encode()
        self._people: dict[str, Person] = {}
        self._read_at = -math.inf
        self._reading = asyncio.Lock()

    async def admit(self, token: str, role: Role) -> Person:
        person = await self._holder_of(token)
        if person is None:
            raise AuthError(
                "The token is missing, wrong or revoked. Send 'Authorization: Bearer TOKEN', with the token from "
                "your link or from endpoints.json in the run's folder."
            )
        if not person.role.covers(role):
            raise ForbiddenError(f"This needs the role {role}, and {person.name} has the role {person.role}.")
        return person

    async def revoke(self, name: str) -> Person:
        revoked = await asyncio.to_thread(labelers.revoke, self._db, name)
        async with self._reading:
            self._people = {}
        return revoked

    async def _holder_of(self, token: str) -> Person | None:
        if secrets.compare_digest(token.encode(errors="replace"), self._owners_token):
            return Person(name=OWNER, role=Role.ADMIN)
        if not token:
            return None
        key = labelers.hash_of(token)
        if not self._is_fresh(key):
            # One read serves everyone who is waiting, and everyone who comes in the next moment.
            async with self._reading:
                if not self._is_fresh(key):
                    self._people = await asyncio.to_thread(labelers.by_token_hash, self._db)
                    self._read_at = time.monotonic()
        return self._people.get(key)

    def _is_fresh(self, key: str) -> bool:
        return key in self._people and time.monotonic() < self._read_at + _CACHE_SECONDS
