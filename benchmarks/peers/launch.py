"""Installs a peer in a virtual environment of its own, and runs one trial there."""

import json
import sys
import tempfile
import time
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.bench import Bench
from benchmarks.commands import HERE, run
from benchmarks.judge import FRESH_SEEDS, HELD_OUT_SEEDS
from benchmarks.peers.experts import as_onnx
from benchmarks.peers.job import Job
from benchmarks.tasks import Task

# imitation keeps its episodes with Hugging Face's `datasets`, which has no need of the network here.
QUIET = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}


@cache
def install(peer: str) -> Path:
    """The peer's interpreter. Its environment is made afresh whenever the requirements have changed."""
    requirements, venv = HERE / "peers" / f"{peer}.txt", HERE / ".peers" / peer
    python, installed = venv / "bin" / "python", venv / "installed.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        print(f"Installing {peer} in {venv}", file=sys.stderr)
        run([sys.executable, "-m", "venv", "--clear", venv])
        run([python, "-m", "pip", "install", "--requirement", requirements])
        installed.write_text(requirements.read_text())
    # Fills the file cache, so that the first trial starts as quickly as the others.
    run([python, "-c", f"import benchmarks.peers.run_{peer}"], QUIET)
    return python


def run_peer(bench: Bench, peer: str, task: Task, seed: int, confirm: bool) -> dict[str, Any]:
    """One trial's result. With `confirm`, it goes on to a confirmed pass and times the whole command."""
    layout = _tuned(peer, task, bench.scratch)
    return layout | _run_job(
        peer,
        task,
        bench.scratch,
        seed=seed,
        cap_seconds=bench.cap_seconds,
        held_out=asdict(task.yardstick(HELD_OUT_SEEDS)),
        fresh=asdict(task.yardstick(FRESH_SEEDS)) if confirm else None,
        **layout,
    )


def rsl_rl_collecting(task: Task, scratch: Path) -> dict[str, Any]:
    """Labels a second with no training, on `one_core` and at `best`."""
    return _run_job("rsl_rl", task, scratch, trains=False)


@cache
def _tuned(peer: str, task: Task, scratch: Path) -> dict[str, Any]:
    return _run_job(peer, task, scratch)["layout"]


def _run_job(peer: str, task: Task, scratch: Path, **settings: Any) -> dict[str, Any]:
    python, expert = install(peer), as_onnx(task, scratch)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        job = Job(task.name, str(expert), folder, launched_at=time.time(), **settings)
        run([python, "-m", f"benchmarks.peers.run_{peer}", json.dumps(asdict(job))], QUIET)
        return json.loads(Path(folder, "result.json").read_text())
