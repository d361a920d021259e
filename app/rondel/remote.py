"""A run as a service's link reaches it, over HTTP."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import parse_qs, quote, urlsplit

import httpx
from pydantic import TypeAdapter

from rondel_core.errors import AuthError, InputError, NotFoundError, RondelError, UnavailableError
from rondel_core.people import Command
from rondel_core.status import RunStatus

T = TypeVar("T")

_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class RemoteRun:
    client: httpx.Client
    path: str

    def status(self) -> RunStatus:
        return _request(self.client, self.path, RunStatus)

    def control(self, command: Command) -> RunStatus:
        return _request(self.client, f"{self.path}/control", RunStatus, {"command": command})


@contextmanager
def remote_run(link: str, run: str | None) -> Iterator[RemoteRun]:
    """The run named `run`, or else the link's, or else the newest."""
    try:
        parts = urlsplit(link)
        base = httpx.URL(f"{parts.scheme}://{parts.netloc}")
    except (ValueError, httpx.InvalidURL) as error:
        raise InputError(f"That is not a valid link: {error}.") from None
    query = {key: values[0] for key, values in parse_qs(parts.query).items()}
    token, wanted = query.get("token", os.environ.get("RONDEL_TOKEN", "")), run or query.get("run")
    if not (token and token.isascii() and token.isprintable()):
        raise AuthError("The link has no token. Use the whole link that the run printed, or set RONDEL_TOKEN.")
    headers = {"Authorization": f"Bearer {token}"}
    # A proxy set in the environment would see the token.
    with httpx.Client(base_url=base, headers=headers, timeout=_TIMEOUT_SECONDS, trust_env=False) as client:
        found = [one for one in _request(client, "/api/runs", list[RunStatus]) if wanted in (None, one.id, one.name)]
        if not found:
            raise NotFoundError(f"The service at {base} has no run{f' {wanted!r}' if wanted else 's'}.")
        yield RemoteRun(client, f"/api/runs/{quote(found[0].id, safe='')}")


def _request(client: httpx.Client, path: str, shape: type[T], body: object = None) -> T:
    try:
        reply = client.request("GET" if body is None else "POST", path, json=body)
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            raise AuthError(f"The service at {client.base_url} refused the token. Each start makes a new one.")
        if reply.status_code in (httpx.codes.FORBIDDEN, httpx.codes.CONFLICT):
            raise RondelError(reply.json()["detail"])
        return TypeAdapter(shape).validate_json(reply.raise_for_status().content)
    except httpx.TransportError as error:
        raise UnavailableError(
            f"The service at {client.base_url} did not answer: {error}. If the run has ended, name its folder."
        ) from None
    except (httpx.HTTPStatusError, ValueError, KeyError):
        raise UnavailableError(f"{client.base_url} did not give a run's status. Is it a Rondel service?") from None
