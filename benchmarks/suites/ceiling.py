"""The most labels a second that one service stores. For PostgreSQL, RONDEL_TEST_POSTGRES must name a server."""

import os
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from gymnasium.spaces import Box

from benchmarks.bench import Bench
from benchmarks.commands import BenchmarkError
from benchmarks.served import served
from benchmarks.stand_ins import Free
from benchmarks.tables import Trial, table, verdict
from rondel_core.config import RunConfig
from rondel_core.outline import Outline
from rondel_core.records import NO_POLICY, Labels, StepBlock, empty_steps
from rondel_core.spaces import Spaces
from rondel_core.tasks.racetrack import Racetrack, expert
from rondel_db import reports, runs
from rondel_db.database import Database
from rondel_proto.client import Client, Endpoint
from tests.databases import new_postgres_database

TASKS = ()
AIM = 500_000
SECONDS = 5
CLIENTS = 3
VECTORS, IMAGES = "17 floats", "84×84×3 images"


def measure(bench: Bench) -> Iterator[Trial]:
    if "RONDEL_TEST_POSTGRES" not in os.environ:
        raise BenchmarkError("Set RONDEL_TEST_POSTGRES to the URL of a PostgreSQL server whose data is on a disk.")
    for kind, (spaces, block) in {VECTORS: _vectors(), IMAGES: _images()}.items():
        for path in ("live", "queued"):
            for database in ("SQLite", "PostgreSQL"):
                with _database(database, bench.scratch) as url:
                    yield {"kind": kind, "path": path, "database": database} | _flood(url, spaces, block, path)


def _flood(url: str, spaces: Spaces, block: StepBlock, path: str) -> Trial:
    with closing(Database(url)) as db:
        runs.create(db, "flood", "flood", RunConfig(env="flood", expert="flood"), Outline(spaces.to_json(), {}, 1))
        runs.begin_attempt(db, "flood")
        rows, actions = block.ask, block.steps["executed"]
        if path == "live":
            block = replace(block, live=(Labels("expert", rows, actions),), ask=rows[:0])

        def send(endpoint: Endpoint, worker: int, until: float) -> None:
            with closing(Client(endpoint)) as client:
                while time.perf_counter() < until:
                    client.submit_steps("flood", replace(block, worker=worker, sequence=time.perf_counter_ns()))
                    if path == "queued" and (claim := client.claim("flood", "expert", len(rows), 1)):
                        client.submit_labels("flood", claim.lease, actions)

        with served("--db", url) as (_, endpoint, process), ThreadPoolExecutor(CLIENTS) as threads:
            send(endpoint, CLIENTS, time.perf_counter() + 0.5)
            before, began, used = reports.status(db, "flood").labels, time.perf_counter(), _cpu_seconds(process)
            list(threads.map(send, [endpoint] * CLIENTS, range(CLIENTS), [began + SECONDS] * CLIENTS))
            seconds, used = time.perf_counter() - began, _cpu_seconds(process) - used
        return {"rate": (reports.status(db, "flood").labels - before) / seconds, "cores": used / seconds}


def _cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def _vectors() -> tuple[Spaces, StepBlock]:
    spaces = Spaces(Free.observation_space, Free.action_space)
    return spaces, _block(spaces, np.random.default_rng(0).uniform(-1, 1, (8192, 17)))


def _images() -> tuple[Spaces, StepBlock]:
    """Frames of a lap, since noise would not compress, and blank ones would vanish."""
    from PIL import Image

    env, frames = Racetrack(render_mode="rgb_array"), []
    observation, _ = env.reset(seed=0)
    while len(frames) < (8 << 20) // (84 * 84 * 3):
        frames.append(np.asarray(Image.fromarray(env.render()).resize((84, 84))))
        observation, _, terminated, truncated, _ = env.step(expert(observation[None])[0])
        observation = env.reset()[0] if terminated or truncated else observation
    spaces = Spaces(Box(0, 255, (84, 84, 3), np.uint8), Free.action_space)
    return spaces, _block(spaces, np.array(frames))


def _block(spaces: Spaces, observations: np.ndarray) -> StepBlock:
    """As large as a worker makes them."""
    steps = empty_steps(spaces, len(observations))
    steps["observations"][:] = observations
    for name in ("executed", "proposal", "reward"):
        steps[name][:] = np.random.default_rng(1).uniform(-1, 1, steps[name].shape)
    return StepBlock(0, 0, 0, 0, NO_POLICY, steps, (), np.arange(len(observations)))


@contextmanager
def _database(kind: str, scratch: Path) -> Iterator[str]:
    if kind == "PostgreSQL":
        with new_postgres_database() as url:
            yield url
    else:
        yield f"sqlite:///{(path := scratch / f'{secrets.token_hex(4)}.db')}"
        path.unlink()


def report(trials: list[Trial]) -> str:
    rows = [
        [
            *(trial[key] for key in ("kind", "path", "database")),
            f"{trial['rate']:,.0f}",
            f"{trial['cores']:.2f}",
            verdict(trial["rate"] >= AIM) if trial["kind"] == VECTORS else "",
        ]
        for trial in trials
    ]
    header = ["Observation", "Labels", "Database", "Stored a second", "The service's cores", f"{AIM:,}"]
    return table("The ceiling of one service", header, rows)
