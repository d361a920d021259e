"""Tiny runs, and ways to look at what they leave."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import typer.main

import rondel
from rondel.cli import app
from rondel.folder import RunFolder
from rondel.storage import opened
from rondel_core.columns import concatenate
from rondel_core.samples import Layout
from rondel_core.spaces import Spaces
from rondel_db import dataset, runs
from tests import toys

TOYS = toys.__file__
TINY = {
    "env": f"{TOYS}:Echo",
    "expert": f"{TOYS}:echo",
    "rounds": 3,
    "labels_per_round": 20,
    "beta": 0,
    "noise": 0,
    "workers": 0,
    "out": "run",
    "train.steps": 5,
    "train.batch_size": 16,
    "evaluation.episodes": 2,
    "rollout.envs": 2,
    # So that the workers fit whatever the machine.
    "train.cpus": 0.1,
    "rollout.cpus": 0.1,
    "labeling.cpus": 0.1,
}
HANG_SECONDS = 150


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    """Every test works in an empty folder, with Ctrl-C alive even if the test runner was started without it."""
    monkeypatch.chdir(tmp_path)
    handlers = {one: signal.signal(one, signal.default_int_handler) for one in (signal.SIGINT, signal.SIGTERM)}
    yield
    for one, handler in handlers.items():
        signal.signal(one, handler)


def tiny_run(**changes):
    return rondel.run(quiet=True, **TINY | changes)


def tiny_flags(**changes):
    """The arguments of `rondel run` for the same."""
    return ["run", *(f"--set={key}={value}" for key, value in (TINY | changes).items() if value is not None)]


def rows_of(folder="run"):
    rondel.export_data(folder, "rows.npz")
    with np.load("rows.npz") as file:
        return dict(file)


def samples_of(round_index, folder="run"):
    """What the trainer gets of a round."""
    with opened(RunFolder(folder)) as (db, run_id):
        run = runs.get(db, run_id)
        layout = Layout.of(Spaces.from_json(run.outline.spaces), run.config.policy)
        return concatenate(list(dataset.samples(db, run_id, layout, round_index, ())))


def keys_of(rows):
    return list(zip(rows["episode"].tolist(), rows["step"].tolist(), strict=True))


def assert_complete(folder="run", rounds=3):
    """The run has finished, with every round's labels there once and each right for its step."""
    status, rows = rondel.status(folder), rows_of(folder)
    count = TINY["labels_per_round"]
    assert (status.state, status.waiting) == ("finished", 0)
    assert [done.labels for done in status.rounds] == [count] * rounds
    assert len(set(keys_of(rows))) == len(rows["step"]) == status.labels
    np.testing.assert_array_equal(rows["actions"][:, 0], rows["step"])
    np.testing.assert_array_equal(rows["observations"][:, toys.STEP], rows["step"])
    return rows


def resets_in(log):
    return [json.loads(line) for line in Path(log).read_text().splitlines()]


@contextmanager
def started(*arguments, under=(), log="output.txt", **variables):
    """The command line as a process group of its own, as a shell would start it. Its output goes to `log`."""
    with Path(log).open("w") as output:
        process = subprocess.Popen(
            [*under, sys.executable, "-m", "rondel", *arguments],
            stdout=output,
            stderr=subprocess.STDOUT,
            env=os.environ | variables,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def output(log="output.txt"):
    return Path(log).read_text()


def wait_for(condition, process=None):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert process is None or process.poll() is None, output()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_here():
    """The other processes that work in the test's folder, which all of a run's do."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.cwd() == str(Path.cwd()):
                found.append(process)
    return found


def require_known_options(line):
    """`line` is what follows `rondel`."""
    command, words = typer.main.get_command(app), line.split()
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert set(re.findall(r"(?<!\S)--[\w-]+", line)) <= {option for one in command.params for option in one.opts}, line
