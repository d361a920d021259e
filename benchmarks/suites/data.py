"""Whole commands that export a million steps of 17 floats, and import them again; and memory at four million."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.bench import Bench
from benchmarks.commands import run
from benchmarks.memory import PeakMemory
from benchmarks.runs import RONDEL
from benchmarks.tables import Trial, table, verdict
from rondel.folder import RunFolder

TASKS = ()
SECONDS_TARGET = 10
SIZES = (1_000_000, 4_000_000)
FORMATS = {"npz": "x.npz", "parquet": "x.parquet", "minari": "minari", "lerobot": "lerobot"}
_EPISODE = 1000
_FLAGS = (
    "--env",
    "benchmarks.stand_ins:Free",
    "--workers",
    0,
    "--set",
    "train.steps=1",
    "--set",
    "evaluation.episodes=1",
)


def measure(bench: Bench) -> Iterator[Trial]:
    for steps in SIZES:
        (folder := bench.scratch / "data").mkdir()
        seen = np.random.default_rng(0).uniform(-1, 1, (steps, 17)).astype(np.float32)
        episode = np.arange(steps) // _EPISODE
        np.savez(folder / "source.npz", obs=seen, actions=seen[:, :6], episode=episode)
        run([*RONDEL, "run", *_FLAGS, "--demos", folder / "source.npz", "--out", folder / "source"])
        for kind, name in FORMATS.items():
            peak, began = PeakMemory(), time.perf_counter()
            run([*RONDEL, "export", "data", folder / "source", folder / name, "--format", kind], watch=peak.watch)
            yield {
                "format": kind,
                "way": "export",
                "steps": steps,
                "seconds": time.perf_counter() - began,
                "bytes": peak.bytes,
            }
            yield {"format": kind, "way": "import", "steps": steps} | _importing(folder / name)
        columns = {f"obs_{index}": seen[:, index] for index in range(17)} | {"episode": episode}
        columns |= {f"action_{index}": seen[:, index] for index in range(6)}
        pyarrow.csv.write_csv(pa.table(columns), folder / "x.csv")
        yield {"format": "csv", "way": "import", "steps": steps} | _importing(folder / "x.csv")
        shutil.rmtree(folder)


def _importing(path: Path) -> Trial:
    """Until the run is stored with all of its demonstrations. It is ended there, before it trains."""
    folder, peak, began = RunFolder(path.with_name("imported")), PeakMemory(), time.perf_counter()
    command = [*RONDEL, "run", *map(str, _FLAGS), "--demos", path, "--out", folder.path]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        peak.watch(process, until=lambda: folder.has_run)
        seconds = time.perf_counter() - began
        process.kill()
    assert folder.has_run
    shutil.rmtree(folder.path)
    return {"seconds": seconds, "bytes": peak.bytes}


def report(trials: list[Trial]) -> str:
    small, large = ([trial for trial in trials if trial["steps"] == steps] for steps in SIZES)
    rows = [
        [
            one["format"],
            one["way"],
            *(f"{trial['seconds']:.1f} s, {trial['bytes'] / 1e6:.0f} MB" for trial in (one, more)),
            verdict(one["seconds"] < SECONDS_TARGET),
        ]
        for one, more in zip(small, large, strict=True)
    ]
    header = ["Format", "", *(f"{steps:,} steps" for steps in SIZES), f"A million in {SECONDS_TARGET} s"]
    return table("Import and export", header, rows)
