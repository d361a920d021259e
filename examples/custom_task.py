"""Your own environment and expert: a puck on ice that must be brought to rest at the origin.

python examples/custom_task.py
rondel run --env examples/custom_task.py:Puck --expert examples/custom_task.py:expert
"""

import gymnasium
import numpy as np

import rondel

SECONDS_PER_STEP = 0.1
EPISODE_STEPS = 100


class Puck(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))  # position and velocity
    action_space = gymnasium.spaces.Box(-1, 1, (2,))  # force

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-2, 2, 4).astype(np.float32)
        self.steps = 0
        return self.state.copy(), {}

    def step(self, action):
        self.state[2:] += SECONDS_PER_STEP * action
        self.state[:2] += SECONDS_PER_STEP * self.state[2:]
        self.steps += 1
        distance = float(np.linalg.norm(self.state[:2]))
        return self.state.copy(), -distance, False, self.steps == EPISODE_STEPS, {}


def expert(observation):
    return -2 * observation[:2] - 3 * observation[2:]


if __name__ == "__main__":
    result = rondel.run(env=Puck, expert=expert)
    observation, _ = Puck().reset(seed=0)
    action, _ = rondel.load_policy(result.folder).predict(observation)
    print(f"\nAt {observation}, the learner pushes with {action}")
