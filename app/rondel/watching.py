"""Reading a run's status, from its folder or from a service's link."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from rondel.folder import RunFolder
from rondel_core.status import RunStatus, State

StatusSource: TypeAlias = Callable[[], RunStatus]

_POLL_SECONDS = 0.25


def status(target: str | os.PathLike[str], *, run: str | None = None, db: str | None = None) -> RunStatus:
    """`target` is a run's folder, or the link that a service printed. `run` picks one there by id or name."""
    with status_source(target, run, db) as read:
        return read()


def is_link(target: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(target)


def changes(read: StatusSource) -> Iterator[RunStatus]:
    """The status now and whenever it differs, until the run stops."""
    yield (shown := read())
    while shown.state.live:
        time.sleep(_POLL_SECONDS)
        if (found := read()) != shown:
            yield (shown := found)


@contextmanager
def status_source(target: str | os.PathLike[str], run: str | None, db: str | None) -> Iterator[StatusSource]:
    if is_link(target):
        from rondel.remote import remote_run

        with remote_run(os.fspath(target), run) as remote:
            yield remote.status
        return

    from rondel.storage import opened
    from rondel_db import ownership, reports

    folder = RunFolder(target)
    with opened(folder, db) as (database, run_id):

        def read_folder() -> RunStatus:
            found = reports.status(database, run_id)
            # The lock tells of a kill at once, long before the heartbeat is missed.
            dead = (
                found.state.live and folder.is_abandoned() and ownership.was_last_at(database, run_id, folder.place())
            )
            if dead and (found := reports.status(database, run_id)).state.live:
                return found.model_copy(update={"state": State.INTERRUPTED})
            return found

        yield read_folder
