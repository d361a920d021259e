"""Ending a worker's process when the user's code hangs in it, since nothing else can interrupt such code."""

import faulthandler
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rondel_core.threads import repeating

_STDERR = 2
_LOOKS = 20


class _Watched:
    """A block of the user's code. A class, because this is entered on every step."""

    def __init__(self) -> None:
        self._since: float | None = None

    @property
    def seconds(self) -> float:
        """Of the block that is under way, or 0."""
        return time.monotonic() - since if (since := self._since) else 0

    def __enter__(self) -> None:
        self._since = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self._since = None


watched = _Watched()


@contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """If a `watched` block lasts this long, print where every thread is, and exit."""

    def wind_up() -> None:
        # The timer is a thread in C, so it also fires if the code that hangs holds the interpreter's lock.
        faulthandler.dump_traceback_later(max(seconds - watched.seconds, 0.001), exit=True, file=_STDERR)

    wind_up()
    try:
        with repeating(wind_up, seconds / _LOOKS, join=True):
            yield
    finally:
        faulthandler.cancel_dump_traceback_later()
