"""Collecting a round's labels, for each kind of observation, expert, driver, environment, database and worker."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np

import rondel
from benchmarks import stand_ins
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import Stage
from benchmarks.breadth.timing import apart, seconds_of, time_command
from benchmarks.commands import HERE, BenchmarkError
from benchmarks.runs import RONDEL
from benchmarks.simulators import CORES
from benchmarks.tasks import PIXELS, RACETRACK, Task
from rondel.folder import RunFolder
from rondel_core.seeds import seed_of_episode
from rondel_core.tasks import TASKS, cartpole
from tests.databases import new_postgres_database

TITLE = "Collecting a round of 1,000 labels, and of 10,000"

_LABELS = (1000, 10_000)
_ROUNDS = (4, 2)
_CHEETAH, _HOPPER = "HalfCheetah-v4", "Hopper-v4"
_REPLAYED = 3000
_BRIEF = {"evaluation.episodes": 1, "train.steps": 100, "demonstration_labels": 1000}
_HERE = "`rondel.run(workers=0)`"
_LIMIT = "bare steps, and the expert on one batch"


@dataclass(frozen=True)
class _Case:
    feature: str
    task: str = RACETRACK
    settings: dict[str, Any] = field(default_factory=dict)
    postgres: bool = False


_CASES = (
    _Case("racetrack: vector, function, β = 0, SQLite"),
    _Case("racetrack, β = 0.5", settings={"beta": 0.5}),
    _Case("racetrack, PostgreSQL", postgres=True),
    _Case("racetrack, remote expert", settings={"expert": "remote"}),
    _Case("racetrack, Dict", settings={"env": stand_ins.racetrack_in_parts, "expert": stand_ins.parts_expert}),
    _Case("racetrack, 64×64×3 images", PIXELS, {"train.steps": 20}),
    _Case("HalfCheetah, SB3 expert", _CHEETAH),
    _Case("Hopper, ONNX expert", _HOPPER),
)


def require(stage: Stage) -> None:
    for name in (_CHEETAH, _HOPPER):
        Task.find(name, stage.experts)
    if "RONDEL_TEST_POSTGRES" not in os.environ:
        raise BenchmarkError("Set RONDEL_TEST_POSTGRES to the URL of a PostgreSQL server whose data is on a disk.")


def measure(stage: Stage) -> Iterator[Row]:
    def in_process(work: Callable[..., tuple[float, float]], *arguments: object) -> list[Timing]:
        found = (apart(work, *arguments, *size, stage.new_folder()) for size in zip(_LABELS, _ROUNDS, strict=True))
        return [Timing(*seconds, peak) for seconds, peak in found]

    for case in _CASES:
        yield Row(case.feature, _HERE, _LIMIT, in_process(_collect, case, Task.find(case.task, stage.experts)))
    yield Row(f"CartPole, a native vector of {stand_ins.CARTPOLES}", _HERE, _LIMIT, in_process(_collect_vector))
    cheetah = Task.find(_CHEETAH, stage.experts)
    timings = [_collect_on_ray(cheetah, labels, stage.new_folder()) for labels in _LABELS]
    yield Row("HalfCheetah, SB3 expert", "`rondel run`, on Ray", f"the same, over {CORES} cores", timings)


def _collect(case: _Case, task: Task, labels: int, rounds: int, out: Path) -> tuple[float, float]:
    source = {"task": task.name} if task.name in TASKS else {"env": task.name, "expert": task.expert}
    with ExitStack() as stack:
        db = stack.enter_context(new_postgres_database()) if case.postgres else None
        if case.settings.get("expert") == "remote":
            stack.enter_context(ThreadPoolExecutor(1)).submit(_label, RunFolder(out), task.expert)
        settings = source | _BRIEF | case.settings
        rondel.run(**settings, labels_per_round=labels, rounds=rounds, workers=0, db=db, out=out, quiet=True)
        seconds, count = _a_round(out, db)
        return seconds, count * _bare_step_seconds(task, out, db)


def _label(folder: RunFolder, expert: str) -> None:
    while not (link := folder.link()):
        time.sleep(0.05)
    subprocess.run([*RONDEL, "label", link, "--expert", expert], cwd=HERE.parent, stdout=subprocess.DEVNULL, check=True)


def _collect_on_ray(task: Task, labels: int, out: Path) -> Timing:
    flags = [f"--set={key}={value}" for key, value in _BRIEF.items()]
    _, peak = time_command(
        [*RONDEL, "run", *task.arguments, *flags, f"--labels-per-round={labels}", "--rounds=4", "--out", out]
    )
    seconds, count = _a_round(out)
    return Timing(seconds, count * apart(_bare_step_seconds, task, out)[0] / CORES, peak)


def _collect_vector(labels: int, rounds: int, out: Path) -> tuple[float, float]:
    source = {"env": stand_ins.cartpoles, "expert": cartpole.expert}
    rondel.run(**source, **_BRIEF, labels_per_round=labels, rounds=rounds, workers=0, out=out, quiet=True)
    (seconds, count), env = _a_round(out), stand_ins.cartpoles()
    actions = np.random.default_rng(0).integers(2, size=(round(count / env.num_envs), env.num_envs))
    env.reset(seed=0)
    return seconds, seconds_of(lambda: cartpole.expert(np.concatenate([env.step(some)[0] for some in actions])))


def _a_round(out: Path, db: str | None = None) -> tuple[float, float]:
    """The mean seconds and labels of the rounds in which the learner drives."""
    later = rondel.status(out, db=db).rounds[1:]
    return fmean(done.seconds.collect for done in later), fmean(done.labels for done in later)


def _bare_step_seconds(task: Task, out: Path, db: str | None = None) -> float:
    """The run's own last episodes again, from their seeds and their actions, so that resets are as frequent."""
    rondel.export_data(out, file := out / "steps.npz", db=db)
    with np.load(file) as steps:
        episodes, executed = steps["episode"], steps["executed"]
    env: gymnasium.Env[Any, Any] = task.make_env().unwrapped
    first, seen = np.searchsorted(episodes, episodes[-_REPLAYED:][0]), []
    starts = first + np.flatnonzero(np.diff(episodes[first:], prepend=-1))

    def replay() -> None:
        for start, actions in zip(starts, np.split(executed, starts)[1:], strict=True):
            env.reset(seed=seed_of_episode(0, int(episodes[start])))
            seen.extend(env.step(action) for action in actions)

    stepping = seconds_of(replay)
    # The camera's expert is the racetrack's, on the sensors.
    act = (Task.find(RACETRACK, None) if task.name == PIXELS else task).act
    act(batch := np.stack([info.get("sensors", observation) for observation, *_, info in seen]))
    return (stepping + seconds_of(lambda: act(batch))) / len(seen)
