"""The stored runs that the areas share. A thousand real rounds would take minutes, so one round is copied."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import Connection, Table, delete, insert, select, update

import rondel
from benchmarks import stand_ins
from benchmarks.breadth.timing import apart
from benchmarks.served import served
from rondel.folder import RunFolder
from rondel.storage import opened
from rondel_core.columns import pack, unpack
from rondel_core.links import Link
from rondel_core.status import Phase, State
from rondel_db.tables import blocks, checkpoints, labels, rounds, runs
from rondel_proto.client import Endpoint

ROUNDS = (100, 1000)
LABELS = 1000
"""In a round, which is one episode."""
ENV, EXPERT = f"{stand_ins.__name__}:Long", f"{stand_ins.__name__}:free_expert"


@dataclass(frozen=True)
class Live:
    """A served run that seems to be collecting its last round."""

    folder: RunFolder
    link: Link
    grpc: Endpoint
    process: psutil.Process
    rounds: int


@dataclass(frozen=True)
class Stage:
    scratch: Path
    experts: Path | None

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    @contextmanager
    def passing_folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            yield Path(folder)

    @cached_property
    def finished(self) -> list[RunFolder]:
        """A run of each size, not to be changed."""
        apart(_run, first := self.new_folder())
        return [_lengthened(self.copy(RunFolder(first)), count) for count in ROUNDS]

    def copy(self, folder: RunFolder) -> RunFolder:
        def link_or_copy(source: str, target: str) -> None:
            (os.link if source.endswith(".safetensors") else shutil.copy)(source, target)

        copy = shutil.copytree(folder.path, self.new_folder() / "run", copy_function=link_or_copy)
        # Or the first commit that is timed would wait for the whole copy to reach the disk.
        os.sync()
        return RunFolder(copy)

    @contextmanager
    def live(self, finished: RunFolder) -> Iterator[Live]:
        folder = self.copy(finished)
        with opened(folder) as (database, run_id), database.write() as connection:
            count = connection.execute(select(runs.c.open_round)).scalar_one()
            alive = {"state": State.RUNNING, "phase": Phase.COLLECT, "heartbeat_at": time.time() + 3600}
            connection.execute(update(runs).values(open_round=count - 1, final=None, **alive))
            connection.execute(delete(checkpoints).where(checkpoints.c.round > 1))
        with served("--db", f"sqlite:///{folder.database}") as (link, endpoint, process):
            yield Live(folder, Link(link.http, link.token, run_id), endpoint, process, count)
        shutil.rmtree(folder.path)


def _run(out: Path) -> None:
    sizes = {"labels_per_round": LABELS, "demonstration_labels": LABELS, "rollout": {"envs": 1}}
    rondel.run(env=ENV, expert=EXPERT, rounds=2, workers=0, evaluation={"episodes": 2}, out=out, quiet=True, **sizes)


def _lengthened(folder: RunFolder, count: int) -> RunFolder:
    """Each round after the second is that one again, with episodes of its own."""
    with opened(folder) as (database, _), database.write() as connection:
        model = {table: _rows(connection, table) for table in (rounds, checkpoints, blocks, labels)}
        stride = 1 + max(block["last_episode"] for block in model[blocks])
        for index in range(2, count):
            for table in (rounds, checkpoints):
                connection.execute(insert(table), model[table][0] | {"round": index})
            for block in model[blocks]:
                _copy_block(connection, block, model[labels], index, stride * (index - 1))
            os.link(folder.checkpoint(1), folder.checkpoint(index))
        config = connection.execute(select(runs.c.config)).scalar_one() | {"rounds": count}
        connection.execute(update(runs).values(open_round=count, config=config))
    return folder


def _rows(connection: Connection, table: Table) -> list[dict[str, Any]]:
    return [dict(row) for row in connection.execute(select(table).filter_by(round=1)).mappings()]


def _copy_block(connection: Connection, block: dict[str, Any], given: list[Any], index: int, shift: int) -> None:
    steps = unpack(block["data"])
    changes = {name: block[name] + shift for name in ("first_episode", "last_episode")}
    changes |= {"id": None, "round": index, "sequence": block["sequence"] + LABELS * index}
    changes |= {"data": pack(steps | {"episode": steps["episode"] + shift})}
    block_id = connection.execute(insert(blocks).returning(blocks.c.id), block | changes).scalar_one()
    for row in (row for row in given if row["block_id"] == block["id"]):
        connection.execute(insert(labels), row | {"id": None, "block_id": block_id, "round": index, "lease": None})
