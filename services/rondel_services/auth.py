"""The one check of who a caller is and what they may do."""

import asyncio
import math
import secrets
import time
from collections import Counter

from rondel_core.errors import AuthError, BusyError, ForbiddenError
from rondel_core.people import OWNER, Person, Role
from rondel_db import labelers, replicas
from rondel_db.database import Database

# How long a token that another process has revoked can still be used here.
_CACHE_SECONDS = 1
_OWNER = Person(name=OWNER, role=Role.ADMIN)
_UNKNOWN = ""


def bearer(authorization: str | None) -> str:
    """The token in a header's value, if any."""
    scheme, _, token = (authorization or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Access:
    """Knows this service's token, the other replicas', and the named ones in the database."""

    def __init__(self, db: Database, owners_token: str, max_rate: int, machine: str | None) -> None:
        self._machine = machine
        self._db, self._owners_token, self._max_rate = db, owners_token.encode(), max_rate
        self._people: dict[str, Person] = {}
        self._read_at = -math.inf
        self._reading = asyncio.Lock()
        self._second = 0
        self._requests: Counter[str] = Counter()

    async def admit(self, token: str, role: Role) -> Person:
        person = await self._holder_of(token)
        if person is None:
            raise AuthError(
                "The token is missing, wrong or revoked. Send 'Authorization: Bearer TOKEN', with the token from "
                "your link or from endpoints.json in the run's folder."
            )
        if not person.role.covers(role):
            raise ForbiddenError(f"This needs the role {role}, and {person.name} has the role {person.role}.")
        # The run's own workers all have the owner's token, and the queue's limit is what holds them back.
        if person != _OWNER and self._count(person.name) > self._max_rate:
            raise BusyError(f"{person.name} is over the limit of {self._max_rate:,} requests a second. Try again.")
        return person

    async def revoke(self, name: str) -> Person:
        revoked = await asyncio.to_thread(labelers.revoke, self._db, name)
        async with self._reading:
            self._people = {}
        return revoked

    async def _holder_of(self, token: str) -> Person | None:
        if secrets.compare_digest(token.encode(errors="replace"), self._owners_token):
            return _OWNER
        if not token:
            return None
        key, asked_at = labelers.hash_of(token), time.monotonic()
        if not self._is_fresh(key):
            if key not in self._people and self._count(_UNKNOWN) > self._max_rate:
                raise BusyError(f"Over {self._max_rate:,} requests a second have come with unknown tokens. Try again.")
            # One read serves everyone who is waiting, and every known token that comes in the next moment.
            async with self._reading:
                if not self._is_fresh(key) and (self._read_at < asked_at or not self._people):
                    began, self._people = time.monotonic(), await asyncio.to_thread(self._read)
                    self._read_at = began
        return self._people.get(key)

    def _read(self) -> dict[str, Person]:
        return labelers.by_token_hash(self._db) | dict.fromkeys(replicas.token_hashes(self._db, self._machine), _OWNER)

    def _is_fresh(self, key: str) -> bool:
        return key in self._people and time.monotonic() < self._read_at + _CACHE_SECONDS

    def _count(self, name: str) -> int:
        """The requests in this second of the clock, with the present one."""
        if (second := int(time.monotonic())) != self._second:
            self._second, self._requests = second, Counter()
        self._requests[name] += 1
        return self._requests[name]
