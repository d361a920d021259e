"""A run at 10 million labels beside one at 1 million: a round's time, the service's memory, and `status`."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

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

_TURNS, _ROUNDS_IN_A_TURN = 3, 2
_SHOWN = {
    "A round": "{:.2f} s",
    "The service's memory": "{:.0f} MB",
    "`rondel status`": "{:.2f} s",
    "`rondel.status`, by link": "{:.1f} ms",
}


@dataclass(frozen=True)
class _Paused:
    folder: RunFolder
    process: subprocess.Popen[bytes]

    def go_on_to(self, rounds: int) -> None:
        while not self.folder.checkpoint(rounds - 1).exists():
            assert self.process.poll() is None
            time.sleep(0.02)
        rondel.control(self.folder.path, "pause")
        time.sleep(0.5)


def measure(bench: Bench) -> Iterator[Trial]:
    """The two take turns, because a machine's speed drifts in the minutes between the two sizes of one run."""
    with _paused(bench, MARKS[1]) as late, _paused(bench, MARKS[0]) as early:
        both = dict(zip(MARKS, (early, late), strict=True))
        for turn in range(1 - _TURNS, 1):
            for mark, one in both.items():
                rondel.control(one.folder.path, "resume")
                one.go_on_to(mark + turn * _ROUNDS_IN_A_TURN)
        commands = _in_turns([lambda one=one: run([*RONDEL, "status", one.folder.path]) for one in both.values()], 7)
        calls = _in_turns([partial(rondel.status, one.folder.link()) for one in both.values()], 50)
        for (mark, one), command, call in zip(both.items(), commands, calls, strict=True):
            # The first round of a turn has the pause in it.
            done = rondel.status(one.folder.path).rounds[mark - 1 :: -_ROUNDS_IN_A_TURN][:_TURNS]
            seconds = statistics.median(sum(dict(each.seconds).values()) for each in done)
            figures = (seconds, psutil.Process(one.process.pid).memory_info().rss / 1e6, command, 1000 * call)
            yield {"labels": done[0].total_labels} | dict(zip(_SHOWN, figures, strict=True))


@contextmanager
def _paused(bench: Bench, mark: int) -> Iterator[_Paused]:
    folder = RunFolder(bench.scratch / f"endurance-{mark}")
    source = ["--env", f"{stand_ins.__name__}:Free", "--expert", f"{stand_ins.__name__}:free_expert"]
    sizes = [f"--labels-per-round={LABELS_PER_ROUND}", f"--rounds={2 * mark}", "--set=train.steps=600"]
    with subprocess.Popen(
        [*RONDEL, "run", *source, *sizes, "--out", folder.path], stdout=subprocess.DEVNULL
    ) as process:
        try:
            (paused := _Paused(folder, process)).go_on_to(mark - _TURNS * _ROUNDS_IN_A_TURN)
            yield paused
        finally:
            process.terminate()


def _in_turns(works: list[Callable[[], object]], times: int) -> list[float]:
    """The median seconds of each."""
    seconds: list[list[float]] = [[] for _ in works]
    for _ in range(times):
        for work, its in zip(works, seconds, strict=True):
            began = time.perf_counter()
            work()
            its.append(time.perf_counter() - began)
    return [statistics.median(its) for its in seconds]


def report(trials: list[Trial]) -> str:
    early, late = trials
    rows = [
        [
            key,
            *(form.format(one[key]) for one in trials),
            f"{(ratio := late[key] / early[key]):.2f}",
            verdict(ratio <= TARGET),
        ]
        for key, form in _SHOWN.items()
    ]
    return table("A long run", ["", *(f"At {one['labels']:,} labels" for one in trials), "Ratio", f"{TARGET}"], rows)
