"""Work that goes on beside a block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(work: Callable[[], object], seconds: float, *, join: bool = False) -> Iterator[None]:
    """Call `work` in a thread, after each pause of `seconds`. With `join`, the block outlasts the last call."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            work()

    thread = threading.Thread(target=repeat, name=f"rondel-{work.__name__}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        if join:
            thread.join()
