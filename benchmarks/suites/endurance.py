"""One run of 10 million labels: a round's time, the service's memory and `status`, at 1 million and at the end."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator

import psutil

import rondel
from benchmarks import stand_ins
from benchmarks.bench import Bench
from benchmarks.commands import run
from benchmarks.runs import RONDEL
from benchmarks.tables import Trial, table, verdict
from rondel.folder import RunFolder

TASKS = ()
TARGET = 1.5
LABELS_PER_ROUND = 100_000
MARKS = (10, 100)
"""In rounds."""
_ROUNDS_AVERAGED = 3


def measure(bench: Bench) -> Iterator[Trial]:
    folder, trials = RunFolder(bench.scratch / "endurance"), []

    def watch(command: subprocess.Popen[bytes]) -> None:
        for mark in MARKS:
            while not folder.checkpoint(mark - 1).exists():
                assert command.poll() is None
                time.sleep(0.05)
            # Paused, so that what is timed has the machine to itself.
            rondel.control(folder.path, "pause")
            time.sleep(2)
            link, done = folder.link() or "", rondel.status(folder.path).rounds[mark - _ROUNDS_AVERAGED : mark]
            trials.append(
                {
                    "labels": done[-1].total_labels,
                    "A round": statistics.fmean(sum(dict(one.seconds).values()) for one in done),
                    "The service's memory": psutil.Process(command.pid).memory_info().rss / 1e6,
                    "`rondel status`": _median_seconds(lambda: run([*RONDEL, "status", folder.path]), 5),
                    "`rondel.status` by link": 1000 * _median_seconds(lambda link=link: rondel.status(link), 30),
                }
            )
            rondel.control(folder.path, "resume" if mark < MARKS[-1] else "stop")

    source = ["--env", f"{stand_ins.__name__}:Free", "--expert", f"{stand_ins.__name__}:free_expert"]
    sizes = ["--labels-per-round", LABELS_PER_ROUND, "--rounds", MARKS[-1] + 1, "--set", "train.steps=600"]
    run([*RONDEL, "run", *source, *sizes, "--out", folder.path], watch=watch)
    yield from trials


def _median_seconds(work: Callable[[], object], times: int) -> float:
    seconds = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds)


def report(trials: list[Trial]) -> str:
    early, late = trials
    shown = dict(zip(list(early)[1:], ("{:.2f} s", "{:.0f} MB", "{:.2f} s", "{:.1f} ms"), strict=True))
    rows = [
        [
            key,
            *(form.format(one[key]) for one in trials),
            f"{(ratio := late[key] / early[key]):.2f}",
            verdict(ratio <= TARGET),
        ]
        for key, form in shown.items()
    ]
    return table("A long run", ["", *(f"At {one['labels']:,} labels" for one in trials), "Ratio", f"{TARGET}"], rows)
