"""A run as a service's link reaches it, over HTTP."""

import hashlib
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar, cast
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter

from rondel_core.errors import HTTP_STATUS, AuthError, InputError, NotFoundError, UnavailableError
from rondel_core.links import Link
from rondel_core.people import Command
from rondel_core.status import Replica, RunStatus

T = TypeVar("T")

_TIMEOUT_SECONDS = 10
_ERRORS = {code: kind for kind, code in HTTP_STATUS.items()}
_adapter: Any = cache(TypeAdapter)


@dataclass(frozen=True)
class RemoteRun:
    client: httpx.Client
    id: str
    token: str = field(repr=False)

    @property
    def path(self) -> str:
        return f"/api/runs/{quote(self.id, safe='')}"

    def replicas(self) -> list[Replica]:
        return _request(self.client, f"{self.path}/replicas", list[Replica])

    def status(self) -> RunStatus:
        return _request(self.client, self.path, RunStatus)

    def control(self, command: Command) -> RunStatus:
        return _request(self.client, f"{self.path}/control", RunStatus, {"command": command})


@contextmanager
def remote_run(text: str, run: str | None) -> Iterator[RemoteRun]:
    """The run named `run`, or else the link's, or else the newest."""
    link = Link.parse(text)
    try:
        base = httpx.URL(link.http)
    except httpx.InvalidURL as error:
        raise InputError(f"That is not a valid link: {error}.") from None
    headers = {"Authorization": f"Bearer {link.token}"}
    options: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS, "verify": base.scheme == "https" and _trust(base, link.pin)}
    # A proxy set in the environment would see the token.
    with httpx.Client(base_url=base, headers=headers, trust_env=False, **options) as client:
        # A link's run need not be listed yet: it may be waiting for the worker that brings its environment.
        if run or not link.run:
            found = [
                one.id for one in _request(client, "/api/runs", list[RunStatus]) if run in (None, one.id, one.name)
            ]
        else:
            found = [link.run]
        if not found:
            raise NotFoundError(f"The service at {base} has no run{f' {run!r}' if run else 's'}.")
        yield RemoteRun(client, found[0], link.token)


def _trust(base: httpx.URL, pin: str) -> ssl.SSLContext:
    """In the one certificate that the link names, or else in the system's authorities."""
    if not pin:
        return ssl.create_default_context()
    try:
        certificate = ssl.get_server_certificate((base.host, base.port or 443), timeout=_TIMEOUT_SECONDS)
    except OSError as error:
        raise _no_answer(base, error) from None
    if hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest() != pin:
        raise AuthError(f"The certificate at {base} is not the one that the link names, so the token was not sent.")
    context = ssl.create_default_context(cadata=certificate)
    context.check_hostname = False
    return context


def _no_answer(base: httpx.URL, error: Exception) -> UnavailableError:
    return UnavailableError(f"The service at {base} did not answer: {error}. If the run has ended, name its folder.")


def _request(client: httpx.Client, path: str, shape: type[T], body: object = None) -> T:
    try:
        reply = client.request("GET" if body is None else "POST", path, json=body)
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            raise AuthError(f"The service at {client.base_url} refused the token. Each start makes a new one.")
        if reply.status_code in _ERRORS:
            raise _ERRORS[reply.status_code](reply.json()["detail"])
        return cast(T, _adapter(shape).validate_json(reply.raise_for_status().content))
    except httpx.TransportError as error:
        raise _no_answer(client.base_url, error) from None
    except (httpx.HTTPStatusError, ValueError, KeyError):
        raise UnavailableError(f"{client.base_url} did not give a run's status. Is it a Rondel service?") from None
