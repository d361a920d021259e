"""Stored labels per second against the simulator's own speed and rsl_rl's, and peak memory with a million labels."""

import shutil
import statistics
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.limit import bare_steps_per_second
from benchmarks.memory import PeakMemory
from benchmarks.peers.launch import rsl_rl_collecting
from benchmarks.runs import run_rondel
from benchmarks.tables import Trial, grouped, show_ratio, table, verdict

TASKS = ("HalfCheetah-v4", "Walker2d-v4")
MEMORY_TASKS = TASKS[:1]
BESIDE = {
    "limit": ("bare `env.step` on all cores", 0.75),
    "one_core": ("rsl_rl on one core", 2),
    "best": ("rsl_rl on all cores", 2),
}
"""What Rondel's rate is compared with, and the target for the ratio."""
GIGABYTES_TARGET = 2


def measure(bench: Bench) -> Iterator[Trial]:
    for task, seed in bench.cases(TASKS):
        limit = bare_steps_per_second(task)
        run = run_rondel(task, seed, bench.scratch, "--labels-per-round 100000 --rounds 3")
        shutil.rmtree(run.folder)
        rounds = run.status["rounds"][1:]  # The expert drives round 0.
        rate = sum(each["labels"] for each in rounds) / sum(each["seconds"]["collect"] for each in rounds)
        peer = rsl_rl_collecting(task, bench.scratch) if "rsl_rl" in bench.peers else {}
        yield {"task": task.name, "seed": seed, "rate": rate, "limit": limit, "status": run.status} | peer
    # Sampling memory takes processor time, so it has a run of its own.
    for task, seed in bench.cases(MEMORY_TASKS)[:1]:
        peak = PeakMemory()
        run = run_rondel(task, seed, bench.scratch, "--labels-per-round 100000 --rounds 10", peak.watch)
        shutil.rmtree(run.folder)
        yield {"task": task.name, "seed": seed, "gigabytes": peak.bytes / 1e9, "status": run.status}


def report(trials: list[Trial]) -> str:
    rates = grouped((trial for trial in trials if "rate" in trial), "task")
    return table(
        "Stored labels per second",
        ["Task", "Rondel", "Beside", "Its rate", "Ratio", "Target", ""],
        [_rate_row(task, its, key) for task, its in rates.items() for key in BESIDE if key in its[0]],
    ) + table(
        "Peak memory of all processes",
        ["Task", "Labels", "PSS", "Target", ""],
        [_memory_row(trial) for trial in trials if "gigabytes" in trial],
    )


def _rate_row(task: str, trials: list[Trial], beside: str) -> list[str]:
    ours, theirs = (statistics.median(trial[key] for trial in trials) for key in ("rate", beside))
    name, target = BESIDE[beside]
    met = verdict(ours / theirs >= target)
    return [task, f"{ours:,.0f}", name, f"{theirs:,.0f}", show_ratio(ours / theirs), f"{target:g}x", met]


def _memory_row(trial: Trial) -> list[str]:
    labels, size = trial["status"]["labels"], trial["gigabytes"]
    met = verdict(size < GIGABYTES_TARGET)
    return [trial["task"], f"{labels:,}", f"{size:.2f} GB", f"under {GIGABYTES_TARGET} GB", met]
