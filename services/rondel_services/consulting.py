"""Live queries for programs: a worker waits with one step's states, and a labeler claims them like queued ones.

They exist only at this replica, in its event loop. The worker stores the answers with its steps.
"""

import asyncio
import math
import time
from dataclasses import dataclass, field

from rondel_core.columns import Columns, length
from rondel_core.errors import InputError
from rondel_core.records import Claim
from rondel_services import changes

# How long a query waits to be claimed, where a labeler has been of late and where none has.
_ATTENDED_SECONDS = 5
_UNATTENDED_SECONDS = 0.2
_LATELY_SECONDS = 35


@dataclass(eq=False)
class _Consultation:
    queries: Columns
    expires_at: float
    labeler: str = ""
    lease: str = ""
    answer: Columns | None = None
    answered: asyncio.Event = field(default_factory=asyncio.Event)


class Consultations:
    def __init__(self) -> None:
        self._open: list[_Consultation] = []
        self._asked_at = -math.inf

    @property
    def unclaimed(self) -> bool:
        return any(not one.lease for one in self._open)

    def open(self, queries: Columns) -> _Consultation:
        attended = time.monotonic() - self._asked_at < _LATELY_SECONDS
        expires_at = time.monotonic() + (_ATTENDED_SECONDS if attended else _UNATTENDED_SECONDS)
        self._open.append(asked := _Consultation(queries, expires_at))
        return asked

    async def outcome(self, asked: _Consultation) -> tuple[str, Columns] | None:
        """The labeler and the answer, or None if nobody has claimed it or its lease has run out."""
        try:
            while asked.answer is None and (left := asked.expires_at - time.monotonic()) > 0:
                await changes.wait(asked.answered, left)
        finally:
            self._open.remove(asked)
        return None if asked.answer is None else (asked.labeler, asked.answer)

    def claim(self, labeler: str, lease: str, seconds: float) -> Claim | None:
        self._asked_at = time.monotonic()
        if asked := self._held(lease) or self._held(""):
            asked.labeler, asked.lease, asked.expires_at = labeler, lease, self._asked_at + seconds
        return Claim(lease, seconds, asked.queries) if asked else None

    def renew(self, lease: str, seconds: float) -> bool:
        """This and `answer` are False for a lease that holds no live queries."""
        if asked := self._held(lease):
            asked.expires_at = time.monotonic() + seconds
        return asked is not None

    def answer(self, lease: str, answer: Columns) -> bool:
        if asked := self._held(lease):
            if (count := length(asked.queries)) != length(answer):
                raise InputError(f"The lease holds {count} queries, but {length(answer)} actions were given.")
            asked.answer = answer
            asked.answered.set()
        return asked is not None

    def _held(self, lease: str) -> _Consultation | None:
        return next((one for one in self._open if one.lease == lease), None)
