"""Labels to a score of 0.95: DAgger against plain cloning, in which the expert always drives."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.bench import Bench
from benchmarks.runs import run_rondel
from benchmarks.simulators import CORES
from benchmarks.tables import Cost, Trial, advantage, grouped, median_cost, show_ratio, table, verdict
from benchmarks.tasks import RACETRACK

TASKS = ("HalfCheetah-v4", "Walker2d-v4", RACETRACK)
TARGET = 1.0
BETAS = {"dagger": 0, "cloning": 1}
# The judge scores the checkpoints afterwards, so the run's own evaluation is kept to the least.
FLAGS = "--rounds 40 --workers 0 --set evaluation.episodes=1"


def measure(bench: Bench) -> Iterator[Trial]:
    cases = [(task, seed, method) for task, seed in bench.cases(TASKS) for method in BETAS]
    # Counts of labels do not depend on load, so runs can share the machine.
    with ThreadPoolExecutor(CORES) as threads:
        runs = [
            threads.submit(run_rondel, task, seed, bench.scratch, f"--beta {BETAS[method]} {FLAGS}")
            for task, seed, method in cases
        ]
        for (task, seed, method), run in zip(cases, runs, strict=True):
            yield {"task": task.name, "seed": seed, "method": method} | run.result().first_pass


def report(trials: list[Trial]) -> str:
    rows = []
    for task, its in grouped(trials, "task").items():
        methods = grouped(its, "method")
        ratio = advantage(*(median_cost(methods[method], "labels") for method in BETAS))
        met = verdict(ratio is not None and ratio > TARGET)
        rows.append([task, *(_cell(methods[method]) for method in BETAS), show_ratio(ratio), met])
    header = ["Task", "DAgger: median (by seed)", "Cloning: median (by seed)", "Cloning / DAgger", ""]
    return table("Thousands of labels to a score of 0.95, against cloning", header, rows)


def _cell(trials: list[Trial]) -> str:
    def thousands(some: list[Trial]) -> str:
        cost = median_cost(some, "labels")
        return Cost(cost.value / 1000, cost.over).show("{:g}")

    return f"{thousands(trials)} ({', '.join(thousands([trial]) for trial in trials)})"
