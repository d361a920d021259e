"""The whole command that teaches racetrack from pixels, and what its labels take on disk."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.memory import PeakMemory
from benchmarks.runs import run_rondel
from benchmarks.tables import Trial, table, verdict
from benchmarks.tasks import PIXELS

TASKS = (PIXELS,)
SCORE_TARGET = 0.9
SECONDS_TARGET = 600
# Above the target, so that the score on fresh seeds clears it too.
FLAGS = "--target-score 0.95"


def measure(bench: Bench) -> Iterator[Trial]:
    for task, seed in bench.cases(TASKS):
        peak = PeakMemory()
        run = run_rondel(task, seed, bench.scratch, FLAGS, peak.watch)
        yield {
            "seed": seed,
            "labels": run.status["labels"],
            "seconds": run.wall_seconds,
            "score": run.status["final"]["score"],
            "stored": sum(path.stat().st_size for path in run.folder.glob("rondel.db*")),
            "memory": peak.bytes,
        }


def report(trials: list[Trial]) -> str:
    rows = [
        [
            trial["seed"],
            f"{trial['labels']:,}",
            f"{trial['seconds']:.0f} s",
            f"{trial['score']:.3f}",
            f"{trial['stored'] / 1e6:.0f} MB",
            f"{trial['memory'] / 1e9:.1f} GB",
            verdict(trial["score"] >= SCORE_TARGET and trial["seconds"] < SECONDS_TARGET),
        ]
        for trial in trials
    ]
    target = f"{SCORE_TARGET} in {SECONDS_TARGET} s"
    header = ["Seed", "Labels", "Whole command", "Score on fresh seeds", "Database", "Peak memory", target]
    return table("Racetrack from pixels", header, rows)
