"""Every built-in task names an environment and an expert that solves it."""

import pkgutil
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import pytest

from rondel_core.tasks import TASKS


def episode_return(env: gymnasium.Env[Any, Any], act: Callable[[Any], Any], seed: int) -> float:
    observation, _ = env.reset(seed=seed)
    total, done = 0.0, False
    while not done:
        action = act(observation)
        assert env.action_space.contains(action)
        observation, reward, terminated, truncated, _ = env.step(action)
        total, done = total + float(reward), terminated or truncated
    return total


def modules_after(code: str) -> set[str]:
    script = f"import sys; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_listing_the_tasks_imports_nothing_heavy() -> None:
    assert not {"numpy", "gymnasium"} & modules_after("from rondel_core.tasks import TASKS")


def test_racetrack_runs_without_pillow_or_torch() -> None:
    code = "from rondel_core.tasks.racetrack import Racetrack; Racetrack().reset()"
    assert not {"PIL", "torch"} & modules_after(code)


def test_racetrack_expert_covers_half_a_kilometre() -> None:
    task = TASKS["racetrack"]
    env, expert = pkgutil.resolve_name(task.env)(), pkgutil.resolve_name(task.expert)
    assert episode_return(env, lambda observation: expert(observation[None])[0], seed=0) > 500


def test_cartpole_expert_never_drops_the_pole() -> None:
    task = TASKS["cartpole"]
    env, expert = gymnasium.make(task.env), pkgutil.resolve_name(task.expert)
    returns = {episode_return(env, lambda observation: expert(observation[None])[0], s) for s in range(10)}
    assert returns == {500}


def test_lander_expert_lands() -> None:
    pytest.importorskip("Box2D")
    task = TASKS["lander"]
    env, expert = gymnasium.make(task.env), pkgutil.resolve_name(task.expert)
    assert np.median([episode_return(env, expert, seed) for seed in range(5)]) > 200
