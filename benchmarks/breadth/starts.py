"""The commands that go on working, with as little work as each can be given."""

import shutil
from collections.abc import Iterator, Sequence

from benchmarks.breadth.libraries import LINK, MODELS, POLICY, RUN, SERVICE, described
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import ENV, EXPERT, ROUNDS, Stage
from benchmarks.breadth.timing import time_command, time_imports, time_python
from benchmarks.runs import RONDEL

TITLE = "Starting: alone, or on a run of 100 rounds and of 1,000"

_TASK = ("--env", ENV, "--expert", EXPERT)
_LEAST = ("--workers=0", "--rounds=1", "--set=train.steps=1", "--set=evaluation.episodes=1")
_CLIENT = f"{LINK}, gymnasium, grpc"
_READING = (
    "import sqlite3; [*sqlite3.connect({!r}).execute('SELECT data FROM blocks UNION ALL SELECT data FROM labels')]"
)


def measure(stage: Stage) -> Iterator[Row]:
    yield _row("`credentials`", f"{MODELS}, cryptography.x509", [["credentials", stage.new_folder(), "localhost"]])
    yield _row("`check`, of one episode", f"{MODELS}, gymnasium", [["check", *_TASK, "--episodes=1"]])
    least_run = ["run", *_TASK, *_LEAST, "--out", stage.new_folder()]
    yield _row("`run --workers 0`, of one round", RUN, [least_run])
    study = ["study", "covariate-shift", "--out", stage.new_folder()]
    yield _row("`study`, until its first run", f"{POLICY}, joblib, matplotlib.figure", [study], "Folder")
    paths = [folder.path for folder in stage.finished]
    yield _row("`evaluate`, of one episode", POLICY, [["evaluate", path, "--episodes=1"] for path in paths])
    databases = [["serve", "--db", f"sqlite:///{folder.database}"] for folder in stage.finished]
    yield _row("`serve`, until it listens", SERVICE, databases, "gRPC")
    with stage.live(stage.finished[0]) as live:
        yield _row("`label`, until it claims", _CLIENT, [["label", live.link, *_TASK[2:]]], "Labeling run")
        worker = ["worker", live.link, *_TASK, "--patience=0"]
        yield _row("`worker`, until it asks for the coordinator", f"{_CLIENT}, torch", [worker], "no coordinator")
    yield _resume(stage)


def _row(feature: str, libraries: str, commands: Sequence[Sequence[object]], until: str | None = None) -> Row:
    timed = [time_command([*RONDEL, *words], (lambda said: until in said) if until else None) for words in commands]
    timings = [Timing(seconds, time_imports(libraries), peak) for seconds, peak in timed]
    return Row(feature, "CLI", described(libraries), timings)


def _resume(stage: Stage) -> Row:
    timings = []
    for count, finished in zip(ROUNDS, stage.finished, strict=True):
        folder = stage.copy(finished)
        seconds, peak = time_command([*RONDEL, "resume", folder.path, f"--rounds={count + 1}"])
        reading = time_python("sqlite3", _READING.format(str(folder.database)))
        timings.append(Timing(seconds, time_imports(RUN) + reading, peak))
        shutil.rmtree(folder.path)
    return Row("`resume`, for one more round", "CLI", f"{described(RUN)}, and reading the blocks in sqlite3", timings)
