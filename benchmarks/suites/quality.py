"""What a run with default settings costs, and what its policy scores."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.judge import PASS_MARK
from benchmarks.tables import Trial, table, verdict
from benchmarks.tasks import MAIN_NAMES, RACETRACK

TASKS = MAIN_NAMES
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
    header = [
        "Task",
        "Seed",
        "Rounds",
        "Labels",
        "Whole command",
        "Score on fresh seeds",
        "Target",
        "",
    ]
    return table("Default settings", header, [_row(trial) for trial in trials])


def _row(trial: Trial) -> list[object]:
    status, seconds, score = trial["status"], trial["wall_seconds"], trial["score"]
    target, met = f"{PASS_MARK}", score >= PASS_MARK
    if trial["task"] == RACETRACK:
        target += f" in under {RACETRACK_SECONDS_TARGET} s"
        met = met and seconds < RACETRACK_SECONDS_TARGET
    cost = [len(status["rounds"]), f"{status['labels']:,}", f"{seconds:.1f} s"]
    return [trial["task"], trial["seed"], *cost, f"{score:.3f}", target, verdict(met)]
