"""Exploration against a plain schedule, on tasks that had no part in choosing its settings."""

from collections.abc import Iterator

from benchmarks.bench import Bench
from benchmarks.runs import run_rondel
from benchmarks.tables import Trial, advantage, grouped, median_cost, show_ratio, table
from benchmarks.tasks import PENDULUM, RACETRACK

TASKS = (RACETRACK, "LunarLander-v3", PENDULUM, "MountainCar-v0")
# A round size that is given turns exploration off, even if it is the default one.
PLAIN = "--labels-per-round 1000"
MEASURES = {"labels": "{:,.0f}", "seconds": "{:.2f} s"}


def measure(bench: Bench) -> Iterator[Trial]:
    for task, seed in bench.cases(TASKS):
        runs = {"default": bench.default_run(task, seed), "plain": run_rondel(task, seed, bench.scratch, PLAIN)}
        for schedule, run in runs.items():
            case = {"task": task.name, "seed": seed, "schedule": schedule}
            yield case | run.first_pass | {"final": run.status["final"]["score"], "whole_seconds": run.wall_seconds}


def report(trials: list[Trial]) -> str:
    rows = []
    for task, its in grouped(trials, "task").items():
        default, plain = (grouped(its, "schedule")[name] for name in ("default", "plain"))
        row = [task]
        for key, template in MEASURES.items():
            ours, theirs = median_cost(default, key), median_cost(plain, key)
            row += [f"{ours.show(template)}, {theirs.show(template)}", show_ratio(advantage(ours, theirs))]
        rows.append([*row, ", ".join(f"{min(trial['final'] for trial in some):.3f}" for some in (default, plain))])
    header = ["Task", "Labels to 0.95", "Plain / default", "Collect + train", "Plain / default", "Lowest final score"]
    return table("Tasks that were set aside: default, plain", header, rows)
