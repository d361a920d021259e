"""Stored labels per second against the simulator's own speed, and peak memory with a million labels."""

import shutil
import statistics
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.limit import bare_steps_per_second
from benchmarks.memory import PeakMemory
from benchmarks.runs import run_rondel
from benchmarks.tables import Trial, grouped, table, verdict

TASKS = ("HalfCheetah-v4", "Walker2d-v4")
MEMORY_TASKS = TASKS[:1]
SHARE_TARGET = 0.6
GIGABYTES_TARGET = 3


def measure(bench: Bench) -> Iterator[Trial]:
    for task, seed in bench.cases(TASKS):
        limit = bare_steps_per_second(task)
        run = run_rondel(task, seed, bench.scratch, "--labels-per-round 100000 --rounds 3")
        shutil.rmtree(run.folder)
        rounds = run.status["rounds"][1:]  # The expert drives round 0.
        rate = sum(each["labels"] for each in rounds) / sum(each["seconds"]["collect"] for each in rounds)
        yield {"task": task.name, "seed": seed, "rate": rate, "limit": limit, "status": run.status}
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
        ["Task", "Rondel", "Limit: bare `env.step` on all cores", "Share", "Target", ""],
        [_rate_row(task, its) for task, its in rates.items()],
    ) + table(
        "Peak memory of all processes",
        ["Task", "Labels", "PSS", "Target", ""],
        [_memory_row(trial) for trial in trials if "gigabytes" in trial],
    )


def _rate_row(task: str, trials: list[Trial]) -> list[str]:
    rate, limit = (statistics.median(trial[key] for trial in trials) for key in ("rate", "limit"))
    share = rate / limit
    met = verdict(share >= SHARE_TARGET)
    return [task, f"{rate:,.0f}", f"{limit:,.0f}", f"{share:.0%}", f"{SHARE_TARGET:.0%}", met]


def _memory_row(trial: Trial) -> list[str]:
    labels, size = trial["status"]["labels"], trial["gigabytes"]
    met = verdict(size < GIGABYTES_TARGET)
    return [trial["task"], f"{labels:,}", f"{size:.2f} GB", f"under {GIGABYTES_TARGET} GB", met]
