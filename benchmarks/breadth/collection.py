"""Collecting a round's labels, for each kind of observation, expert, driver, environment, database and worker."""

import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np

import rondel
from benchmarks import stand_ins
from benchmarks.breadth.libraries import RUN, described
from benchmarks.breadth.rows import Row, Timing
from benchmarks.breadth.stage import Stage
from benchmarks.breadth.timing import apart, seconds_of, time_command, time_imports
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
_ROUNDS = (3, 2)
_CHEETAH, _HOPPER = "HalfCheetah-v4", "Hopper-v4"
_REPLAYED = 2000
_BRIEF = {"evaluation.episodes": 1, "train.steps": 100, "demonstration_labels": 1000}
_ON_RAY = f"{RUN}, ray"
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
    sizes, tasks = list(zip(_LABELS, _ROUNDS, strict=True)), cache(partial(Task.find, experts=stage.experts))
    for case in _CASES:
        yield Row(case.feature, _HERE, _LIMIT, [_collect(stage, case, tasks(case.task), *size) for size in sizes])
    vector = [_collect_vector(stage.new_folder(), *size) for size in sizes]
    yield Row(f"CartPole, a native vector of {stand_ins.CARTPOLES}", _HERE, _LIMIT, vector)
    collecting, rest = zip(*(_on_ray(stage.new_folder(), tasks(RACETRACK), count) for count in _LABELS), strict=True)
    yield Row("racetrack, on Ray", "CLI", f"the same, over {CORES} cores", collecting)
    yield Row("The same command, outside its rounds", "CLI", described(_ON_RAY), rest)


def _collect(stage: Stage, case: _Case, task: Task, labels: int, rounds: int) -> Timing:
    source = {"task": task.name} if task.name in TASKS else {"env": task.name, "expert": task.expert}
    with stage.passing_folder() as out, new_postgres_database() if case.postgres else nullcontext() as db:
        _, peak = apart(_run, out, labels, rounds, source | case.settings | {"db": db})
        seconds, count = _a_round(out, db)
        return Timing(seconds, count * _bare_step_seconds(task, out, db), peak)


def _run(out: Path, labels: int, rounds: int, settings: dict[str, Any]) -> None:
    with ThreadPoolExecutor(1) as thread:
        if settings.get("expert") == "remote":
            thread.submit(_label, RunFolder(out), TASKS[settings["task"]].expert)
        rondel.run(**_BRIEF | settings, labels_per_round=labels, rounds=rounds, workers=0, out=out, quiet=True)


def _label(folder: RunFolder, expert: str) -> None:
    while not (link := folder.link()):
        time.sleep(0.05)
    subprocess.run([*RONDEL, "label", link, "--expert", expert], cwd=HERE.parent, stdout=subprocess.DEVNULL, check=True)


def _on_ray(out: Path, task: Task, labels: int) -> tuple[Timing, Timing]:
    """A round's collection, and all of the command that is in no round."""
    flags = [f"--set={key}={value}" for key, value in (_BRIEF | {"labels_per_round": labels}).items()]
    whole, peak = time_command([*RONDEL, "run", *task.arguments, *flags, "--rounds=4", "--out", out])
    rest = whole - sum(seconds for done in rondel.status(out).rounds for _, seconds in done.seconds)
    seconds, count = _a_round(out)
    bare = count * _bare_step_seconds(task, out) / CORES
    return Timing(seconds, bare, peak), Timing(rest, time_imports(_ON_RAY), peak)


def _collect_vector(out: Path, labels: int, rounds: int) -> Timing:
    _, peak = apart(_run, out, labels, rounds, {"env": stand_ins.cartpoles, "expert": cartpole.expert})
    (seconds, count), env = _a_round(out), stand_ins.cartpoles()
    actions = np.random.default_rng(0).integers(2, size=(round(count / env.num_envs), env.num_envs))
    env.reset(seed=0)
    bare = seconds_of(lambda: cartpole.expert(np.concatenate([env.step(some)[0] for some in actions])))
    return Timing(seconds, bare, peak)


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
