"""Environments and experts that cost nothing but what they are told to."""

import time
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

import rondel

SLEEP_SECONDS = 0.04
_LENGTH = 200


class Free(gymnasium.Env[Any, Any]):
    """With HalfCheetah's shapes. The right action is the start of the observation."""

    observation_space = Box(-1, 1, (17,))
    action_space = Box(-1, 1, (6,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._states, self._now = self.np_random.uniform(-1, 1, (_LENGTH + 1, 17)).astype(np.float32), 0
        return self._states[0], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = -abs(float(action[0] - self._states[self._now, 0]))
        self._now += 1
        return self._states[self._now], reward, self._now == _LENGTH, False, {}


class Sleepy(Free):
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        time.sleep(SLEEP_SECONDS)
        return super().step(action)


@rondel.batched
def free_expert(observations: Any) -> Any:
    return observations[:, :6]


def sleepy_expert(observation: Any) -> Any:
    time.sleep(SLEEP_SECONDS / 4)
    return observation[:6]
