"""Runs Rondel through its command line, as a user would."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import rondel
from benchmarks.commands import run
from benchmarks.judge import HELD_OUT_SEEDS, PASS_MARK, SLOTS, judge
from benchmarks.simulators import Act, Simulators
from benchmarks.tasks import Task
from rondel_workers.local_pool import torch_threads

RONDEL = (sys.executable, "-m", "rondel")


@dataclass(frozen=True)
class Run:
    """A finished run."""

    task: Task
    folder: Path
    wall_seconds: float
    status: dict[str, Any]

    @cached_property
    def first_pass(self) -> dict[str, Any]:
        """Collect + train seconds and labels up to the first round that passes, or else the last."""
        yardstick = self.task.yardstick(HELD_OUT_SEEDS)
        seconds, labels, curve = 0.0, 0, []
        # Torch's idle threads would spin, and take the cores from the simulators.
        with Simulators(self.task.make_env, SLOTS) as simulators, torch_threads(1):
            for round_ in self.status["rounds"]:
                seconds += round_["seconds"]["collect"] + round_["seconds"]["train"]
                labels += round_["labels"]
                score = judge(simulators, self._policy(round_["index"]), yardstick)
                curve.append({"seconds": seconds, "labels": labels, "score": score})
                if score >= PASS_MARK:
                    break
        return {"reached": score >= PASS_MARK, "seconds": seconds, "labels": labels, "curve": curve}

    def _policy(self, index: int) -> Act:
        policy = rondel.load_policy(self.folder, round=index)
        return lambda observations: policy.predict(observations)[0]


def run_rondel(
    task: Task,
    seed: int,
    scratch: Path,
    flags: str = "",
    watch: Callable[[subprocess.Popen[bytes]], None] | None = None,
) -> Run:
    folder = Path(tempfile.mkdtemp(dir=scratch)) / "run"
    started = time.perf_counter()
    run([*RONDEL, "run", *task.arguments, "--seed", seed, "--out", folder, *flags.split()], watch=watch)
    wall_seconds = time.perf_counter() - started
    return Run(task, folder, wall_seconds, json.loads(run([*RONDEL, "status", folder, "--json"])))
