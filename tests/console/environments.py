"""Environments whose observation is the step number, so that every stored row shows which frame it came from."""

import gymnasium as gym
import numpy as np

LENGTH = 10
GREY_PER_STEP = 20


class Counter(gym.Env):
    """Three actions. The picture's grey level is the step number too."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 40}  # noqa: RUF012
    observation_space = gym.spaces.Box(0, LENGTH, (1,), np.float32)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode
        self.count = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        return np.float32([self.count]), float(np.sum(action) == 1), self.count == LENGTH, False, {}

    def render(self):
        return np.full((48, 64, 3), GREY_PER_STEP * self.count, np.uint8)


class Dials(Counter):
    """Two continuous axes, and no picture."""

    metadata = {"render_modes": [], "render_fps": 10}  # noqa: RUF012
    action_space = gym.spaces.Box(-1, 1, (2,), np.float32)

    def render(self):
        return None


def expert(observation):
    return 1
