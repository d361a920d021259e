"""Environments and experts that cost nothing but what they are told to."""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from gymnasium.wrappers import TransformObservation

import rondel
from rondel_core.tasks import racetrack

SLEEP_SECONDS = 0.04
CARTPOLES = 10
_PARTS = {"first": slice(10), "second": slice(10, None)}


class Free(gymnasium.Env[Any, Any]):
    """With HalfCheetah's shapes. The right action is the start of the observation."""

    observation_space = Box(-1, 1, (17,))
    action_space = Box(-1, 1, (6,))
    length = 200

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._states, self._now = self.np_random.uniform(-1, 1, (self.length + 1, 17)).astype(np.float32), 0
        return self._states[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = -abs(float(action[0] - self._states[self._now, 0]))
        self._now += 1
        return self._states[self._now], reward, self._now == self.length, False, {}


class Long(Free):
    length = 1000


class InParts(TransformObservation):
    """The same numbers as a Dict."""

    def __init__(self, env: gymnasium.Env[Any, Any] | None = None) -> None:
        whole = (env := env or Free()).observation_space
        parts = {name: Box(whole.low[part], whole.high[part]) for name, part in _PARTS.items()}
        super().__init__(env, lambda seen: {name: seen[part] for name, part in _PARTS.items()}, Dict(parts))


class Camera(TransformObservation):
    """The same numbers as stripes in a picture."""

    def __init__(self) -> None:
        space = Box(0, 255, (64, 64, 3), np.uint8)
        super().__init__(Free(), lambda seen: np.resize((127 * (seen + 1)).astype(np.uint8), space.shape), space)


class Sleepy(Free):
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        time.sleep(SLEEP_SECONDS)
        return super().step(action)


@rondel.batched
def free_expert(observations: Any) -> Any:
    return observations[:, :6]


def random_expert(observation: Any) -> Any:
    """For any observation, where it does not matter what is learned."""
    return np.random.uniform(-1, 1, 6)


def cartpoles() -> gymnasium.vector.VectorEnv[Any, Any, Any]:
    return gymnasium.make_vec("CartPole-v1", CARTPOLES, "vector_entry_point")


def racetrack_in_parts() -> InParts:
    return InParts(racetrack.Racetrack())


@rondel.batched
def parts_expert(observations: Any) -> Any:
    return racetrack.expert(np.concatenate([observations[name] for name in _PARTS], axis=1))


def sleepy_expert(observation: Any) -> Any:
    time.sleep(SLEEP_SECONDS / 4)
    return observation[:6]
