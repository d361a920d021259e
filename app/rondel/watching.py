"""Reading a run's status, from its folder or from a service's link."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeAlias, TypeVar
from urllib.parse import parse_qs, quote, urlsplit

from pydantic import TypeAdapter, ValidationError

from rondel.folder import RunFolder
from rondel_core.errors import AuthError, InputError, NotFoundError, UnavailableError
from rondel_core.status import RunStatus, State

StatusSource: TypeAlias = Callable[[], RunStatus]
T = TypeVar("T")

_TIMEOUT_SECONDS = 10
_POLL_SECONDS = 0.25


def status(target: str | os.PathLike[str], *, run: str | None = None, db: str | None = None) -> RunStatus:
    """`target` is a run's folder, or the link that a service printed. `run` picks one there by id or name."""
    with status_source(target, run, db) as read:
        return read()


def changes(read: StatusSource) -> Iterator[RunStatus]:
    """The status now and whenever it differs, until the run stops."""
    yield (shown := read())
    while shown.state.live:
        time.sleep(_POLL_SECONDS)
        if (found := read()) != shown:
            yield (shown := found)


@contextmanager
def status_source(target: str | os.PathLike[str], run: str | None, db: str | None) -> Iterator[StatusSource]:
    if "://" in os.fspath(target):
        with _from_service(os.fspath(target), run) as read:
            yield read
        return

    from rondel.storage import opened
    from rondel_db import reports

    folder = RunFolder(target)
    with opened(folder, db) as (database, run_id):

        def read_folder() -> RunStatus:
            found = reports.status(database, run_id)
            # The lock tells of a kill at once, long before the heartbeat is missed.
            if found.state.live and folder.is_abandoned() and (found := reports.status(database, run_id)).state.live:
                return found.model_copy(update={"state": State.INTERRUPTED})
            return found

        yield read_folder


@contextmanager
def _from_service(link: str, run: str | None) -> Iterator[StatusSource]:
    import httpx

    try:
        parts = urlsplit(link)
        base = httpx.URL(f"{parts.scheme}://{parts.netloc}")
    except (ValueError, httpx.InvalidURL) as error:
        raise InputError(f"That is not a valid link: {error}.") from None
    token = parse_qs(parts.query).get("token", [os.environ.get("RONDEL_TOKEN", "")])[0]
    if not (token and token.isascii() and token.isprintable()):
        raise AuthError("The link has no token. Use the whole link that the run printed, or set RONDEL_TOKEN.")
    headers = {"Authorization": f"Bearer {token}"}
    # A proxy set in the environment would see the token.
    with httpx.Client(base_url=base, headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=False) as client:

        def get(path: str, shape: TypeAdapter[T]) -> T:
            try:
                reply = client.get(path)
                if reply.status_code == httpx.codes.UNAUTHORIZED:
                    raise AuthError(f"The service at {base} refused the token. Each start makes a new one.")
                return shape.validate_json(reply.raise_for_status().content)
            except httpx.TransportError as error:
                raise UnavailableError(
                    f"The service at {base} did not answer: {error}. If the run has ended, name its folder."
                ) from None
            except (httpx.HTTPStatusError, ValidationError):
                raise UnavailableError(f"{base} did not give a run's status. Is it a Rondel service?") from None

        found = [one for one in get("/api/runs", TypeAdapter(list[RunStatus])) if run in (None, one.id, one.name)]
        if not found:
            raise NotFoundError(f"The service at {base} has no run{f' {run!r}' if run else 's'}.")
        run_id = parse_qs(parts.query).get("run", [found[0].id])[0] if run is None else found[0].id
        yield partial(get, f"/api/runs/{quote(run_id, safe='')}", TypeAdapter(RunStatus))
