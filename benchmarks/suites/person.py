"""How long a simulated person, 250 ms late and unsteady, takes to teach racetrack in real time."""

import time
from collections.abc import Iterator
from typing import Any

from benchmarks.bench import Bench
from benchmarks.people.driver import SPEED, SimulatedDriver, teach
from benchmarks.people.served import POLL_SECONDS, Served, racetrack_for_people
from benchmarks.tables import Trial, table, verdict
from benchmarks.tasks import RACETRACK

TASKS = (RACETRACK,)
TARGET_SCORE = 0.9
TARGET_SECONDS = 300
LIMIT_SECONDS = 420


def measure(bench: Bench) -> Iterator[Trial]:
    for _, seed in bench.cases(TASKS):
        with racetrack_for_people(bench.scratch, f"--seed {seed}") as run:
            wall_seconds = teach(run, SimulatedDriver(seed), LIMIT_SECONDS)
            yield {"seed": seed, "wall_seconds": wall_seconds, "status": _finish(run)}


def _finish(run: Served) -> dict[str, Any]:
    if run.get()["phase"] != "final":
        run.post(f"{run.api}/control", {"command": "stop"})
    while (status := run.get())["state"] != "finished":
        time.sleep(POLL_SECONDS)
    return status


def report(trials: list[Trial]) -> str:
    header = ["Seed", "Rounds", "Labels", "At the controls", "Wall time", "Score", "On fresh seeds", "Target", ""]
    title = f"A simulated person teaches racetrack, at {SPEED:g}x real time"
    return table(title, header, [_row(one) for one in trials])


def _row(trial: Trial) -> list[object]:
    """The verdict goes by wall time, in which the person also waits for training and evaluation."""
    status, seconds = trial["status"], trial["wall_seconds"]
    score = status["rounds"][status["best_round"]]["score"]
    cost = [len(status["rounds"]), f"{status['labels']:,}", f"{status['human_seconds']:.0f} s", f"{seconds:.0f} s"]
    scores = [f"{score:.3f}", f"{status['final']['score']:.3f}"]
    met = verdict(score >= TARGET_SCORE and seconds <= TARGET_SECONDS)
    return [trial["seed"], *cost, *scores, f"{TARGET_SCORE} within {TARGET_SECONDS} s", met]
