"""Labelers who wait for a query. One task reads the database for them all, and wakes as many as can be served."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeAlias

from rondel_core.errors import UnavailableError
from rondel_services import changes

Free: TypeAlias = Mapping[str | None, int]
"""How many queries nobody holds, by who has answered them already and so cannot have them again."""

_POLL_SECONDS = 0.5


class Line:
    """First come, first served. It belongs to the event loop."""

    def __init__(self, look: Callable[[], Awaitable[Free]], hint: changes.Changes) -> None:
        self._look, self._hint = look, hint
        self._waiting: dict[asyncio.Event, str] = {}
        self._take_live: set[asyncio.Event] = set()
        self._usher: asyncio.Task[None] | None = None

    async def wait(self, labeler: str, seconds: float, live: bool = False) -> bool:
        """True if there seems to be a query for the labeler, and False if the time has run out."""
        turn = asyncio.Event()
        self._waiting[turn] = labeler
        if live:
            self._take_live.add(turn)
        if self._usher is None or self._usher.done():
            self._usher = asyncio.create_task(self._keep_calling())
        try:
            await changes.wait(turn, seconds)
        finally:
            del self._waiting[turn]
            self._take_live.discard(turn)
        return turn.is_set()

    def call_for_live(self) -> None:
        """Wake one of those who take live queries."""
        for turn in self._waiting:
            if turn in self._take_live and not turn.is_set():
                return turn.set()
        return None

    async def _keep_calling(self) -> None:
        while self._waiting:
            with self._hint.listening_async() as changed:
                with suppress(UnavailableError):
                    self._call(dict(await self._look()))
                await changes.wait(changed, _POLL_SECONDS)

    def _call(self, free: dict[str | None, int]) -> None:
        for turn, labeler in self._waiting.items():
            if suitable := [first for first, count in free.items() if count and first != labeler]:
                free[suitable[0]] -= 1
                turn.set()
