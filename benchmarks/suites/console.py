"""The console on loopback: its delays in headless Chromium, and 200 simulated labelers at once."""

from collections.abc import Iterator

import numpy as np

from benchmarks.bench import Bench
from benchmarks.people.browser import time_driving, time_queries
from benchmarks.people.crowd import Crowd
from benchmarks.people.driver import demonstrate
from benchmarks.people.served import racetrack_for_people
from benchmarks.simulators import Array
from benchmarks.tables import Trial, table, verdict
from benchmarks.tasks import RACETRACK

TASKS = (RACETRACK,)
PRESSES = 100
LABELERS = 200
QUERIES = 1500

QUERY_MS_TARGET = 50
FPS_TARGET = 30
INPUT_MS_TARGET = 100
STATUS_MS_TARGET = 1000

# One round of queries after a short demonstration. Every visited state is asked about, to fill the queue soon.
_QUEUE = f"--set people.mode=queue --set selection.rule=all --set demonstration_labels=100 --labels-per-round {QUERIES}"
_ONE_LONG_DEMONSTRATION = "--set demonstration_labels=100000"


def measure(bench: Bench) -> Iterator[Trial]:
    for _, seed in bench.cases(TASKS):
        rng = np.random.default_rng(seed)
        with racetrack_for_people(bench.scratch, f"--seed {seed} {_ONE_LONG_DEMONSTRATION}") as run:
            trial = {"seed": seed} | time_driving(run, PRESSES, rng)
        with racetrack_for_people(bench.scratch, f"--seed {seed} --rounds 2 {_QUEUE}") as run:
            demonstrate(run)
            run.wait_for_queries(QUERIES)
            trial |= time_queries(run, PRESSES, rng)
            trial |= Crowd(run, rng).measure(LABELERS)
        yield trial


def report(trials: list[Trial]) -> str:
    """Delays are pooled over the trials, counts are added up, and the frame rate is the lowest."""
    delays = ("query_ms", "input_ms", "status_ms")
    query, driving, status = (np.concatenate([one[key] for one in trials]) for key in delays)
    labels, lost, doubled = (sum(one[key] for one in trials) for key in ("labels", "lost", "doubled"))
    fps, labelers = (min(one[key] for one in trials) for key in ("fps", "labelers"))
    rows = [
        _delay("Key press to the next query on screen", query, 95, QUERY_MS_TARGET),
        ["Frames a second while driving", f"{fps:.1f}", FPS_TARGET, verdict(fps >= FPS_TARGET)],
        _delay("Key press to its first frame on screen", driving, 95, INPUT_MS_TARGET),
        [
            f"Labels from {labelers} simulated labelers at once",
            f"{labels:,} acknowledged, {lost} lost, {doubled} doubled",
            f"{LABELERS} labelers, none lost or doubled",
            verdict(labelers == LABELERS and not lost and not doubled),
        ],
        _delay("Status, meanwhile", status, 100, STATUS_MS_TARGET),
    ]
    return table("The console on loopback", ["Measure", "Result", "Target", ""], rows)


def _delay(name: str, milliseconds: Array, percentile: int, target: int) -> list[object]:
    median, tail = np.percentile(milliseconds, [50, percentile])
    which = "worst" if percentile == 100 else f"{percentile}th percentile"
    return [
        name,
        f"median {median:.0f} ms, {which} {tail:.0f} ms",
        f"{which} under {target} ms",
        verdict(tail < target),
    ]
