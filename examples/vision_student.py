"""A teacher with privileged state, and a student that sees only a camera through an encoder of your own.

rondel run --env examples/vision_student.py:Beacon --expert examples/vision_student.py:teacher \
    --set policy.keys=camera --set policy.encoder=examples/vision_student.py:Keypoints --target-score 0.9
"""

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box, Dict
from torch import nn

SIDE = 24
EPISODE_STEPS = 10


class Beacon(gymnasium.Env):
    """Turn the camera until a light is in the middle of its picture."""

    observation_space = Dict(camera=Box(0, 255, (SIDE, SIDE), np.uint8), offset=Box(-1, 1, (2,)))
    action_space = Box(-0.25, 0.25, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.offset, self.steps = self.np_random.uniform(-1, 1, 2), 0
        return self.observe(), {}

    def step(self, action):
        self.offset, self.steps = (self.offset - action).clip(-1, 1), self.steps + 1
        return self.observe(), -float(np.linalg.norm(self.offset)), False, self.steps == EPISODE_STEPS, {}

    def observe(self):
        rows, columns = np.exp(-30 * (np.linspace(-1, 1, SIDE) - self.offset[:, None]) ** 2)
        return {"camera": np.uint8(255 * np.outer(rows, columns)), "offset": np.float32(self.offset)}

    # With these two, `--set policy.horizon=4` learns its chunks from the teacher's own rollouts.
    def save_state(self):
        return self.offset, self.steps

    def load_state(self, state):
        self.offset, self.steps = state


def teacher(observation):
    return observation["offset"]


class Keypoints(nn.Module):
    """Where in the picture each of a few filters responds most."""

    def __init__(self, observation_space, filters=4):
        super().__init__()
        self.filters = nn.Conv2d(1, filters, 3, padding=1)
        axes = (torch.linspace(-1, 1, side) for side in observation_space["camera"].shape)
        self.register_buffer("places", torch.cartesian_prod(*axes))

    def forward(self, observations):
        responses = self.filters(observations["camera"][:, None]).flatten(2)
        return ((10 * responses).softmax(2) @ self.places).flatten(1)
