"""Many simulated labelers on one queue at once, each with its own token, connection and ledger."""

import asyncio
import secrets
import ssl
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import httpx
import numpy as np
from sqlalchemy import select

from benchmarks.people.served import PATIENCE_SECONDS, POLL_SECONDS, Served
from benchmarks.tables import Trial
from rondel.folder import RunFolder
from rondel.storage import opened
from rondel_db import labels, tables

Label: TypeAlias = tuple[str, int, int, tuple[float, ...]]
"""A labeler, an episode, a step and an action."""

THINKING_SECONDS = (0.5, 1.5)
RESENT_SHARE = 0.1
"""Of the labels, those sent twice, as a browser does when a reply is lost."""


@dataclass
class Crowd:
    """It works until the queue is empty."""

    run: Served
    rng: np.random.Generator
    _ledger: list[Label] = field(default_factory=list)
    _status_ms: list[float] = field(default_factory=list)
    _failed_calls: int = 0
    # Shared, since making one for each client would take longer than the benchmark.
    _tls: ssl.SSLContext = field(default_factory=ssl.create_default_context)

    def measure(self, size: int) -> Trial:
        names = [f"simulated {index}" for index in range(size)]
        tokens = {name: self.run.post("/api/labelers", {"name": name})["token"] for name in names}
        began = time.perf_counter()
        asyncio.run(self._work(tokens))
        seconds = time.perf_counter() - began
        acknowledged, stored = Counter(self._ledger), Counter(_stored(self.run, set(names)))
        return {
            "labelers": len({name for name, *_ in self._ledger}),
            "labels": len(self._ledger),
            "labels_per_second": len(self._ledger) / seconds,
            "lost": (acknowledged - stored).total(),
            "doubled": (stored - acknowledged).total(),
            "failed_calls": self._failed_calls,
            "status_ms": self._status_ms,
        }

    async def _work(self, tokens: dict[str, str]) -> None:
        everyone = asyncio.gather(*(self._label(name, token) for name, token in tokens.items()))
        async with self._client(self.run.token) as client:
            while not everyone.done():
                asked = time.perf_counter()
                (await client.get(self.run.api)).raise_for_status()
                self._status_ms.append(1000 * (time.perf_counter() - asked))
                await asyncio.sleep(POLL_SECONDS)
        await everyone

    async def _label(self, name: str, token: str) -> None:
        async with self._client(token) as client:
            while query := await self._post(client, "claim", {"lease": secrets.token_hex(16)}):
                seconds = self.rng.uniform(*THINKING_SECONDS)
                await asyncio.sleep(seconds)
                # Random, so that a label stored under the wrong step or name cannot match the ledger.
                action = self.rng.uniform(-1, 1, len(query["proposal"])).astype(np.float32).tolist()
                for _ in range(2 if self.rng.random() < RESENT_SHARE else 1):
                    await self._post(client, f"leases/{query['lease']}/label", {"action": action, "seconds": seconds})
                self._ledger.append((name, query["episode"], query["moments"][-1]["step"], tuple(action)))

    async def _post(self, client: httpx.AsyncClient, path: str, body: dict[str, Any]) -> Any:
        """Like the console, it sends the same call again if the service was unavailable."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            response = await client.post(f"{self.run.api}/{path}", json=body)
            if not response.is_server_error or time.monotonic() > deadline:
                return response.raise_for_status().json()
            self._failed_calls += 1
            await asyncio.sleep(POLL_SECONDS)

    def _client(self, token: str) -> httpx.AsyncClient:
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.AsyncClient(
            base_url=self.run.url, headers=headers, timeout=PATIENCE_SECONDS, verify=self._tls, trust_env=False
        )


def _stored(run: Served, names: set[str]) -> list[Label]:
    """Every label of theirs in the database, second opinions included, which an export would leave out."""
    found: list[Label] = []
    with opened(RunFolder(run.folder)) as (database, _), database.read() as connection:
        for block in connection.scalars(select(tables.blocks.c.id)).all():
            steps = labels.read_steps(connection, block)
            for part in labels.parts_of(connection, block, steps, retracted=()):
                for row, action in zip(part.rows, part.actions.tolist(), strict=True):
                    found.append((part.labeler, int(steps["episode"][row]), int(steps["step"][row]), tuple(action)))
    return [label for label in found if label[0] in names]
