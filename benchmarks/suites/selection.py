"""Labels to a score of 0.95 under each selection rule, from a simulated labeler: the scripted expert."""

import multiprocessing
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import rondel
from benchmarks.bench import Bench
from benchmarks.judge import PASS_MARK
from benchmarks.simulators import CORES
from benchmarks.tables import Trial, grouped, median_cost, table, verdict
from benchmarks.tasks import PENDULUM, RACETRACK, Task

TASKS = (PENDULUM, "LunarLander-v3", RACETRACK)
RULES = ("uniform", "novelty", "disagreement")
TARGET = 0.5

RATE = 0.02
SETTINGS = {
    "demonstration_labels": 20,
    "labels_per_round": 20,
    "rounds": 30,
    "target_score": PASS_MARK,
    "evaluation": {"episodes": 20},
    "workers": 0,
}
"""The same for every task and rule."""


def measure(bench: Bench) -> Iterator[Trial]:
    # Counts of labels do not depend on load, so trials can share the machine.
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        # Copies without the loaded expert, which cannot be sent to another process.
        cases = [(Task(task.name, task.expert), seed, rule) for task, seed in bench.cases(TASKS) for rule in RULES]
        for trial in [pool.submit(_trial, *case, bench.scratch) for case in cases]:
            yield trial.result()


def _trial(task: Task, seed: int, rule: str, scratch: Path) -> Trial:
    source = {"task": RACETRACK} if task.name == RACETRACK else {"env": task.name, "expert": task.expert}
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        selection = {"rule": rule, "rate": RATE}
        result = rondel.run(**source, **SETTINGS, selection=selection, seed=seed, out=f"{folder}/run", quiet=True)
    return {
        "task": task.name,
        "seed": seed,
        "rule": rule,
        "reached": result.target_reached,
        "labels": result.labels,
        "asked": result.labels - result.rounds[0].labels,
        "fresh_score": result.final.score,
        "curve": [one.score for one in result.rounds],
    }


def report(trials: list[Trial]) -> str:
    rows = []
    for task, its in grouped(trials, "task").items():
        rules = grouped(its, "rule")
        rows += [[task, rule, *_cells(rules[rule], rules["uniform"])] for rule in RULES]
    header = ["Task", "Rule", "Labels", "By seed", "Of uniform's", "Without round 0", "Aim", ""]
    return table(f"Labels from a simulated labeler to a score of {PASS_MARK}", header, rows)


def _cells(ours: list[Trial], uniform: list[Trial]) -> list[str]:
    each = ", ".join(median_cost([trial], "labels").show("{:,.0f}") for trial in ours)
    cost = median_cost(ours, "labels")
    if ours is uniform or cost.over:
        return [cost.show("{:,.0f}"), each, "", "", "", "" if ours is uniform else verdict(False)]
    share, asked = (median_cost(ours, key).value / median_cost(uniform, key).value for key in ("labels", "asked"))
    return [cost.show("{:,.0f}"), each, f"{share:.2f}", f"{asked:.2f}", f"{TARGET}", verdict(share <= TARGET)]
