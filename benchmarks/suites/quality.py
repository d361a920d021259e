"""What a run with default settings costs, and what its policy scores."""

import statistics
from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.judge import PASS_MARK
from benchmarks.tables import Trial, grouped, table, verdict
from benchmarks.tasks import RACETRACK

TASKS = ("HalfCheetah-v4", "Walker2d-v4", "Hopper-v4", "Ant-v4", "LunarLander-v3", RACETRACK)
RACETRACK_SECONDS_TARGET = 30


def measure(bench: Bench) -> Iterator[Trial]:
    for task, seed in bench.cases(TASKS):
        run = bench.default_run(task, seed)
        yield {
            "task": task.name,
            "seed": seed,
            "wall_seconds": run.wall_seconds,
            "score": run.status["final"]["score"],
            "status": run.status,
        }


def report(trials: list[Trial]) -> str:
    header = ["Task", "Rounds", "Whole command", "Score on fresh seeds", "Target for every seed", ""]
    rows = [_row(task, its) for task, its in grouped(trials, "task").items()]
    return table("Default settings: median (lowest to highest)", header, rows)


def _row(task: str, trials: list[Trial]) -> list[object]:
    rounds = [len(trial["status"]["rounds"]) for trial in trials]
    seconds, scores = ([trial[key] for trial in trials] for key in ("wall_seconds", "score"))
    target, met = f"{PASS_MARK}", min(scores) >= PASS_MARK
    if task == RACETRACK:
        target += f" in under {RACETRACK_SECONDS_TARGET} s"
        met = met and max(seconds) < RACETRACK_SECONDS_TARGET
    return [
        task,
        _spread(rounds, "{:g}"),
        _spread(seconds, "{:.1f} s"),
        _spread(scores, "{:.3f}"),
        target,
        verdict(met),
    ]


def _spread(values: list[float], template: str) -> str:
    return f"{template} ({template} to {template})".format(statistics.median(values), min(values), max(values))
