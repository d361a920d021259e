"""Small environments and experts. Tests import this module, and also name it as a file."""

import itertools
import json
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text
from gymnasium.wrappers import RescaleAction

STEP, START, STRAYED = range(3)


class Echo(gymnasium.Env):
    """The right action is the step's number.

    The observation is that number, a value that tells starts apart, and whether the last action was
    wrong. So only states that someone other than the expert drove to have `STRAYED` set.
    """

    observation_space = Box(0, 10, (3,))
    action_space = Box(0, 10, (1,))

    def __init__(self, length=7, log=None):
        self.length, self.log = length, log

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.now, self.start = 0, self.np_random.random(dtype=np.float32)
        if self.log:
            with Path(self.log).open("a") as file:
                file.write(json.dumps({"start": float(self.start), "home": str(Path.home())}) + "\n")
        return self.observe(False), {}

    def step(self, action):
        error = abs(float(action[0]) - self.now)
        self.now += 1
        return self.observe(error > 0), -error, self.now == self.length, False, {}

    def observe(self, strayed):
        return np.array([self.now, self.start, strayed], np.float32)


def echo(observation):
    return observation[:1]


class Uneven(Echo):
    """Episodes of 2, 3 and 5 steps in turn. Those of 3 are truncated."""

    def __init__(self):
        super().__init__()
        self.lengths = itertools.cycle((2, 3, 5))

    def reset(self, **arguments):
        self.length = next(self.lengths)
        return super().reset(**arguments)

    def step(self, action):
        observation, reward, over, _, info = super().step(action)
        return observation, reward, over and self.length != 3, over and self.length == 3, info


_OBSERVATION, _ACTION = np.zeros(3, np.float32), np.zeros(1, np.float32)


class Thrifty(Echo):
    """All of its copies show one array, and it scribbles on the action that it is given."""

    def step(self, action):
        result = super().step(action)
        action[:] = -1
        return result

    def observe(self, strayed):
        _OBSERVATION[:] = super().observe(strayed)
        return _OBSERVATION


def thrifty_echo(observation):
    _ACTION[:] = observation[STEP]
    observation[:] = -1
    return _ACTION


def rescaled():
    return RescaleAction(Echo(), np.float32(-1), np.float32(1))


def rescaled_echo(observation):
    return observation[:1] / 5 - 1


class Mixed(Echo):
    """An image, a vector and a Discrete, with the keys in another order at every step."""

    observation_space = Dict(image=Box(0, 255, (6, 6, 3), np.uint8), vector=Box(0, 10, (3,)), count=Discrete(11))

    def observe(self, strayed):
        image = np.full((6, 6, 3), 20 * self.now, np.uint8)
        parts = [("image", image), ("vector", super().observe(strayed)), ("count", self.now)]
        return dict(parts[:: 1 if self.now % 2 else -1])


def mixed_echo(observation):
    return [observation["count"]]


class Painted(Echo):
    """Its picture's brightness is the step's number. `rendered` has one entry for each picture made."""

    rendered = []  # noqa: RUF012

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        self.rendered.append(self.now)
        return np.full((16, 16, 3), 20 * self.now, np.uint8) if self.render_mode else None


class Slow(Echo):
    metadata = {"render_fps": 1}  # noqa: RUF012


class Wordy(Echo):
    observation_space = Text(5)


class Signs(gymnasium.Env):
    """The right action says which of two random numbers are positive, in one of four kinds of space."""

    observation_space = Box(-1, 1, (2,))

    def __init__(self, kind):
        self.kind = kind
        self.action_space = {
            "box": Box(-1, 1, (2,)),
            "discrete": Discrete(4, start=-1),
            "multi-discrete": MultiDiscrete([2, 3], start=[1, 0]),
            "multi-binary": MultiBinary(2),
        }[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        reward = -float(np.abs(action - signs(self.kind, self.shown)).sum())
        return self.draw(), reward, False, False, {}

    def draw(self):
        self.shown = (self.np_random.choice([-1, 1], 2) * self.np_random.uniform(0.5, 1, 2)).astype(np.float32)
        return self.shown


def signs(kind, observation):
    first, second = positive = (observation > 0).astype(int)
    return {
        "box": positive - 0.5,
        "discrete": np.array(2 * first + second - 1),
        "multi-discrete": np.array([1 + first, 2 * second]),
        "multi-binary": positive,
    }[kind]


def raises(observation):
    raise ValueError("out of ideas")


def too_long(observation):
    return observation


def raises_if_strayed(observation):
    return raises(observation) if observation[STRAYED] else echo(observation)


def nan_if_strayed(observation):
    return [np.nan] if observation[STRAYED] else echo(observation)


def too_long_if_strayed(observation):
    return observation if observation[STRAYED] else echo(observation)


def gated_echo(observation):
    """Holds a run in round 1 for as long as the working directory has a file `gate`, and says so in `held`."""
    while observation[STRAYED] and Path("gate").exists():
        Path("held").touch()
        time.sleep(0.05)
    return echo(observation)


class Restorable(Echo):
    def save_state(self):
        return self.now

    def load_state(self, state):
        self.now = state


def cautious_echo(observation):
    """Off the right path it gives 0 for a step. So its plan from there differs from the labels that follow."""
    return [0.0] if observation[STRAYED] and observation[STEP] % 2 else echo(observation)


class Summing:
    """Gives a tenth of the sum of what `START` and `STRAYED` have been in its episode."""

    def __init__(self):
        self.total = np.zeros(1, np.float32)

    def act(self, observation):
        self.total += (observation[START] + observation[STRAYED]) / 10
        return self.total


class Secretive(Mixed):
    """The right action is in `info` and in the simulator, and in no observation."""

    def reset(self, **arguments):
        return super().reset(**arguments)[0], {"answer": self.answer}

    def step(self, action):
        return *super().step(action)[:4], {"answer": self.answer}

    @property
    def answer(self):
        return self.now + self.start


class Enlarged(gymnasium.ObservationWrapper):
    """Makes `Mixed`'s image large enough to count as a picture."""

    def __init__(self, env, times=3):
        super().__init__(env)
        self.times = times
        self.observation_space = Dict(
            {**env.observation_space, "image": Box(0, 255, (6 * times, 6 * times, 3), np.uint8)}
        )

    def observation(self, observation):
        return observation | {"image": observation["image"].repeat(self.times, 0).repeat(self.times, 1)}
