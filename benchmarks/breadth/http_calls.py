"""Each HTTP endpoint, on a connection that is kept open, and the Python call that goes by a link."""

import json
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from typing import Any

import rondel
from benchmarks.breadth.calls import READ, TURNS, WRITE, Call, new_block, new_lease, rows_of
from benchmarks.breadth.rows import Row
from benchmarks.breadth.stage import Live, Stage
from benchmarks.breadth.timing import seconds_of
from benchmarks.commands import BenchmarkError
from rondel_proto.client import Client

TITLE = "HTTP on a run of 100 rounds, and of 1,000"

_READS = (
    *("/healthz", "/readyz", "/", "/openapi.json", "/metrics", "/api/me", "/api/runs", "/api/labelers"),
    *("RUN", "RUN/rounds", "RUN/replicas", "RUN/activity", "RUN/controls", "RUN/retractions"),
    *("RUN/episodes?round=1", "RUN/episodes/1", "RUN/episodes/1/steps/500"),
)


def measure(stage: Stage) -> Iterator[Row]:
    return rows_of(stage, _script)


def fetch(connection: HTTPConnection, method: str, path: str, body: bytes | None = None, token: str = "") -> bytes:
    connection.request(method, path, body, {"Authorization": f"Bearer {token}", "Content-Type": "application/json"})
    reply = connection.getresponse()
    if reply.status != 200:
        raise BenchmarkError(f"{method} {path} gave {reply.status}: {reply.read()!r}")
    return reply.read()


@dataclass
class _Caller:
    live: Live
    ours: HTTPConnection
    bare: HTTPConnection
    calls: list[Call] = field(default_factory=list)

    def __call__(self, name: str, body: object = None, **names: object) -> Any:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        path, replies = name.replace("RUN", f"/api/runs/{self.live.link.run}").format(**names), []
        seconds = seconds_of(lambda: replies.append(fetch(self.ours, method, path, data, self.live.link.token)))
        fetch(self.bare, "PUT", "/x", replies[0])
        bare = seconds_of(lambda: fetch(self.bare, method, "/x", data))
        self.calls.append((f"`{name}`", method, READ if body is None else WRITE, seconds, bare))
        return None if body is None else json.loads(replies[0])


def _script(live: Live, bare: tuple[str, str]) -> Iterator[Call]:
    with closing(Client(live.grpc)) as client:
        client.submit_steps(str(live.link.run), new_block(live, 0))
    address = live.link.http.removeprefix("http://")
    with closing(HTTPConnection(address)) as ours, closing(HTTPConnection(bare[0])) as theirs:
        call = _Caller(live, ours, theirs)
        for path in (path for path in _READS for _ in range(TURNS)):
            call(path)
        for turn in range(TURNS):
            _teach(call)
            _administer(call, turn)
        yield from call.calls
        fetch(theirs, "PUT", "/x", rondel.status(str(live.link)).model_dump_json().encode())
    for _ in range(TURNS):
        for name, target in (("link", str(live.link)), ("folder", live.folder.path)):
            with closing(HTTPConnection(bare[0])) as theirs:
                bare_seconds = seconds_of(lambda: json.loads(fetch(theirs, "GET", "/x")))
            seconds = seconds_of(lambda: rondel.status(target))  # noqa: B023
            yield f"`rondel.status({name})`", "Python", f"{READ}, and `json.loads`", seconds, bare_seconds


def _teach(call: _Caller) -> None:
    first, second, third = (new_lease() for _ in range(3))
    call("RUN/claim", {"lease": first})
    call("RUN/leases/{lease}/renew", {}, lease=first)
    call("RUN/leases/{lease}/label", {"action": [0] * 6}, lease=first)
    call("RUN/leases/{lease}/undo", {"lease": second}, lease=first)
    call("RUN/leases/{lease}/release", {}, lease=second)
    call("RUN/claim", {"lease": third})
    call("RUN/leases/{lease}/skip", {}, lease=third)


def _administer(call: _Caller, turn: int) -> None:
    call("RUN/control", {"command": "resume"})
    call("RUN/retractions/{id}/restore", {}, id=call("RUN/retractions", {"episode": 1})["id"])
    call("/api/labelers", {"name": f"ada {turn}"})
    call("/api/labelers/revoke", {"name": f"ada {turn}"})
