"""Importing demonstrations, until the run is stored with all of them. It is ended there, before it trains."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import rondel
from benchmarks.breadth import bare_formats
from benchmarks.breadth.exports import FORMATS, TARGETS, exported, time_bare
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import ENV, Stage
from benchmarks.breadth.timing import time_command
from benchmarks.runs import RONDEL
from rondel.folder import RunFolder

TITLE = "Importing 100,000 steps, and a million"

_ONLY_IMPORTED = {"csv": "PyArrow", "hdf5": "h5py"}


def measure(stage: Stage) -> Iterator[Row]:
    for kind, library in (FORMATS | _ONLY_IMPORTED).items():
        timings = [_import(stage, kind, path, path) for path in (_source(folder, kind) for folder in stage.finished)]
        yield Row(f"`run --demos`, {kind}", "CLI", f"imports, {library}'s read and a write", timings, **TARGETS)
    timings = [_import(stage, "npz", folder.path, _source(folder, "npz")) for folder in stage.finished]
    yield Row("`run --demos`, another run", "CLI", "that of npz", timings, **TARGETS)


def _source(folder: RunFolder, kind: str) -> Path:
    if kind in _ONLY_IMPORTED:
        bare_formats.WRITERS[kind](dict(np.load(_source(folder, "npz"))), exported(folder, kind))
    elif not exported(folder, kind).exists():
        rondel.export_data(folder.path, exported(folder, kind), kind)
    return exported(folder, kind)


def _import(stage: Stage, kind: str, source: Path, for_bare: Path) -> Timing:
    with stage.passing_folder() as scratch:
        out = RunFolder(scratch / "run")
        command = [*RONDEL, "run", "--env", ENV, "--demos", source, "--workers=0", "--out", out.path]
        seconds, peak = time_command(command, lambda _: out.has_run)
        return Timing(seconds, time_bare("import_", kind, for_bare, scratch / "bare"), peak)
