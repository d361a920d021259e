"""Labels to a score of 0.95: DAgger against plain cloning, in which the expert always drives."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.runs import run_rondel
from benchmarks.tables import Trial, advantage, grouped, median_cost, show_ratio, table, verdict
from benchmarks.tasks import RACETRACK

TASKS = ("HalfCheetah-v4", "Walker2d-v4", RACETRACK)
TARGET = 1.0
# The judge scores the checkpoints afterwards, so the run's own evaluation is kept to the least.
CLONING = "--beta 1 --rounds 40 --set evaluation.episodes=1"


def measure(bench: Bench) -> Iterator[Trial]:
    for task, seed in bench.cases(TASKS):
        case = {"task": task.name, "seed": seed}
        run = bench.default_run(task, seed)
        yield case | {"method": "dagger", "status": run.status} | run.first_pass
        run = run_rondel(task, seed, bench.scratch, CLONING)
        yield case | {"method": "cloning", "status": run.status} | run.first_pass


def report(trials: list[Trial]) -> str:
    rows = []
    for task, its in grouped(trials, "task").items():
        methods = grouped(its, "method")
        dagger, cloning = (median_cost(methods[method], "labels") for method in ("dagger", "cloning"))
        ratio = advantage(dagger, cloning)
        costs = [dagger.show("{:,.0f}"), cloning.show("{:,.0f}")]
        met = verdict(ratio is not None and ratio > TARGET)
        rows.append([task, *costs, show_ratio(ratio), f"above {TARGET:g}x", met])
    header = ["Task", "DAgger", "Cloning (`--beta 1`)", "Cloning / DAgger", "Target", ""]
    return table("Labels to a score of 0.95, against cloning", header, rows)
