"""The environments that are benchmarked, and their experts."""

import pkgutil
import warnings
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np

from benchmarks.commands import BenchmarkError
from benchmarks.judge import SLOTS, Yardstick, measure_yardstick
from benchmarks.simulators import Act, Array, Simulators
from rondel_core.experts.loading import load_expert
from rondel_core.spaces import Spaces
from rondel_core.tasks import TASKS

RACETRACK = "racetrack"
PIXELS = "racetrack-pixels"
FORK = "fork"
PENDULUM = "Pendulum-v1"
EXPERT_FILES = {
    "HalfCheetah-v4": "sac-HalfCheetah.zip",
    "Walker2d-v4": "sac-Walker2d.zip",
    "Hopper-v4": "Hopper.onnx",
    "Ant-v4": "Ant.onnx",
    "LunarLander-v3": "ppo-LunarLander.zip",
    PENDULUM: "sac-Pendulum.zip",
    "MountainCar-v0": "dqn-MountainCar.zip",
}
NAMES = (*EXPERT_FILES, RACETRACK, PIXELS, FORK)


@dataclass(frozen=True)
class Task:
    name: str
    expert: str

    @classmethod
    def find(cls, name: str, experts: Path | None) -> Self:
        if name in TASKS:
            return cls(name, TASKS[name].expert)
        if experts is None:
            raise BenchmarkError(f"{name} needs the expert {EXPERT_FILES[name]}. Give --experts, or narrow --tasks.")
        path = experts.resolve() / EXPERT_FILES[name]
        if not path.is_file():
            raise BenchmarkError(f"{name} needs the expert {path}. Check --experts, or narrow --tasks.")
        return cls(name, str(path))

    @property
    def arguments(self) -> list[str]:
        """What names this task to `rondel run`."""
        return [self.name] if self.name in TASKS else ["--env", self.name, "--expert", self.expert]

    def make_env(self) -> gymnasium.Env[Any, Any]:
        if self.name in TASKS:
            return pkgutil.resolve_name(TASKS[self.name].env)()
        # Gymnasium calls the v4 environments out of date, but the experts were trained on them.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return gymnasium.make(self.name, disable_env_checker=True)

    @cached_property
    def act(self) -> Act:
        """The expert. None of these reads the step index."""
        env = self.make_env()
        limit = env.spec.max_episode_steps if env.spec else None
        expert = load_expert(self.expert, Spaces(env.observation_space, env.action_space), limit)
        return lambda batch: expert.act({"observations": batch}, np.zeros(len(batch), np.int64))

    def expert_episode(self, seed: int) -> tuple[Array, Array]:
        """The observations and actions of one episode driven by the expert."""
        env = self.make_env()
        observation, _ = env.reset(seed=seed)
        observations, actions, ended = [], [], False
        while not ended:
            observations.append(observation)
            actions.append(self.act(observation[None])[0])
            observation, _, terminated, truncated, _ = env.step(actions[-1])
            ended = terminated or truncated
        return np.stack(observations), np.stack(actions)

    @cache  # noqa: B019  Tasks live as long as the process.
    def yardstick(self, seeds: range) -> Yardstick:
        with Simulators(self.make_env, SLOTS) as simulators:
            return measure_yardstick(simulators, self.act, seeds)
