"""Waking whoever waits for the database to change, in a thread or in the event loop."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


class Changes:
    """A hint, not a guarantee: leases expire and other processes write, so every wait has a timeout.

    Start listening before looking at the database, and no change can slip in between.
    """

    def __init__(self) -> None:
        self._listeners: set[Callable[[], object]] = set()

    def announce(self) -> None:
        for listener in self._listeners.copy():
            listener()

    @contextmanager
    def listening(self) -> Iterator[threading.Event]:
        event = threading.Event()
        with self._registered(event.set):
            yield event

    @contextmanager
    def listening_async(self) -> Iterator[asyncio.Event]:
        event, loop = asyncio.Event(), asyncio.get_running_loop()
        with self._registered(lambda: loop.call_soon_threadsafe(event.set)):
            yield event

    @contextmanager
    def _registered(self, listener: Callable[[], object]) -> Iterator[None]:
        self._listeners.add(listener)
        try:
            yield
        finally:
            self._listeners.discard(listener)


async def wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
