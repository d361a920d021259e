"""A run that waits for people, started through the command line."""

import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from websockets.sync.client import ClientConnection, connect

from benchmarks.commands import BenchmarkError
from benchmarks.runs import RONDEL
from benchmarks.tasks import RACETRACK

PATIENCE_SECONDS = 120
POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Served:
    """The run as its owner sees it."""

    folder: Path
    url: str
    token: str
    run_id: str
    http: httpx.Client

    @property
    def api(self) -> str:
        return f"/api/runs/{self.run_id}"

    def get(self, path: str = "") -> Any:
        return self.http.get(self.api + path).raise_for_status().json()

    def post(self, path: str, body: dict[str, Any]) -> Any:
        return self.http.post(path, json=body).raise_for_status().json()

    def wait_for_queries(self, count: int) -> None:
        """Returns once that many states are queued in a round after the first."""
        deadline = time.monotonic() + PATIENCE_SECONDS + count * POLL_SECONDS
        while len((status := self.get())["rounds"]) < 2 or status["waiting"] < count:
            if time.monotonic() > deadline:
                raise BenchmarkError(f"The run queued only {status['waiting']} of {count} states.")
            time.sleep(POLL_SECONDS)

    @contextmanager
    def live(self) -> Iterator[ClientConnection]:
        # Browsers get no compression from the service either.
        with connect(f"{self.url.replace('http', 'ws', 1)}{self.api}/live", proxy=None, compression=None) as socket:
            socket.send(json.dumps({"token": self.token}))
            yield socket


@contextmanager
def racetrack_for_people(scratch: Path, flags: str) -> Iterator[Served]:
    """`rondel run racetrack --expert human FLAGS`, until the block ends."""
    folder = Path(tempfile.mkdtemp(dir=scratch)) / "run"
    log, announcement = folder.with_name("log"), folder / "endpoints.json"
    command = [*RONDEL, "run", RACETRACK, "--expert", "human", "--out", str(folder), *flags.split()]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            while not announcement.exists():
                if process.poll() is not None:
                    raise BenchmarkError(f"The run ended before it served:\n{log.read_text()[-4000:]}")
                time.sleep(POLL_SECONDS)
            endpoints = json.loads(announcement.read_text())
            url, token = endpoints["http"].rstrip("/"), endpoints["token"]
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, timeout=PATIENCE_SECONDS, trust_env=False) as http:
                yield Served(folder, url, token, http.get("/api/runs").json()[0]["id"], http)
        finally:
            process.terminate()
