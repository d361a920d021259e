"""Each kind of restore is proven here: a plan made in a copy is what the expert then really does."""

import threading
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import FrameStackObservation, NormalizeObservation, TimeAwareObservation

from rondel_core import settings
from rondel_core.errors import InputError
from rondel_core.fleet import random_actor
from rondel_core.foresight import Foresight
from rondel_core.problem import Problem
from rondel_core.tasks import TASKS
from tests import toys

OWN = [name for name, task in TASKS.items() if task.env.startswith("rondel_core")]
CLASSIC = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]
MUJOCO = ["HalfCheetah-v4", "Hopper-v5", "Walker2d-v5", "Ant-v5", "Humanoid-v5", "Reacher-v5", "InvertedPendulum-v5"]


class Touchy:
    """Its action depends on the last digits of all that it has seen, and of what it reads from its own simulator."""

    def __init__(self, env):
        self.env, self.seen = env, 0.0

    def act(self, observation):
        self.seen += 1e4 * float(np.sum(observation)) + np.sum(getattr(self.env.unwrapped, "now", 0))
        space = self.env.action_space
        return int(self.seen) % space.n if isinstance(space, Discrete) else 0.3 * np.sin(self.seen + space.high)


def problem_of(env=None, task=None, expert=Touchy):
    named = {"task": task} if task else {"env": env if isinstance(env, str) else "made", "expert": "touchy"}
    config = settings.build(named | {"policy.horizon": 6})
    return Problem.inspect(config, env if callable(env) else None, None if task else expert).tried_out(config)


def assert_plans_come_true(problem):
    """Random actions lead to the states, as a learner's would, and the episode goes on after each plan."""
    assert problem.foresight, problem.no_foresight
    expert, slots, compared = problem.load_expert(), np.arange(1), 0
    with closing(problem.fleet(1)) as fleet, closing(problem.fleet(1)) as copies:
        foresight, act, stray = (
            Foresight(fleet, copies, expert, 5),
            expert.driver(fleet),
            random_actor(fleet.spaces, 1, 0),
        )
        for seed in range(2):
            fleet.reset(0, seed)
            for _ in range(3):
                act(*fleet.observe(slots), slots)
                if np.any(fleet.step(slots, stray({}, slots, slots))[1:]):
                    break
                action, really = act(*fleet.observe(slots), slots), []
                foreseen = foresight.plans(slots, action, np.array([5]))
                while not (ended := np.any(fleet.step(slots, action)[1:])) and len(really) < 5:
                    really.append((action := act(*fleet.observe(slots), slots))[0])
                assert foreseen["plan"][0, : foreseen["planned"][0]].tolist() == np.array(really).tolist()
                compared += len(really)
                if ended:
                    break
    assert compared > 2


@pytest.mark.parametrize("task", OWN)
def test_the_built_in_tasks(task):
    assert_plans_come_true(problem_of(task=task))


@pytest.mark.parametrize("env", CLASSIC + MUJOCO)
def test_classic_control_and_mujoco(env):
    pytest.importorskip("mujoco")
    assert_plans_come_true(problem_of(env))


@pytest.mark.parametrize(
    "wrap", [partial(FrameStackObservation, stack_size=3), TimeAwareObservation, NormalizeObservation]
)
def test_wrappers_with_state_and_a_time_limit(wrap):
    assert_plans_come_true(problem_of(lambda: wrap(gymnasium.make("Pendulum-v1", max_episode_steps=12))))


class Gusty(toys.Restorable):
    """It draws from its own generator and from the global one."""

    def observe(self, strayed):
        return super().observe(strayed) + np.float32([0, self.np_random.random() + np.random.random(), 0])


def test_a_hook_and_random_numbers():
    assert_plans_come_true(problem_of(partial(Gusty, length=30)))


def test_a_hook_that_misses_something_is_refused():
    class Forgetful(toys.Restorable):
        def load_state(self, state):
            pass

    with pytest.raises(InputError, match=r"load_state\(\) of .* miss something.*another way at step 1"):
        problem_of(Forgetful)


def test_state_that_cannot_be_copied_gives_no_plans_rather_than_wrong_ones():
    class Delayed(gymnasium.ObservationWrapper):
        def __init__(self):
            super().__init__(gymnasium.make("Pendulum-v1"))
            self.counter = iter(range(10**6))

        def observation(self, observation):
            return observation + np.float32(next(self.counter))

    assert "another way" in problem_of(Delayed).no_foresight
    assert (problem_of(toys.Echo).foresight, problem_of(toys.Echo).no_foresight) == (
        False,
        "Echo has no save_state() and load_state(state).",
    )


def test_an_expert_may_keep_a_part_of_its_simulator():
    pytest.importorskip("mujoco")

    class Holding:
        def __init__(self, env):
            self.data = env.unwrapped.data

        def act(self, observation):
            return self.data.qpos[1:] * 5

    assert_plans_come_true(problem_of("InvertedPendulum-v5", expert=Holding))


@pytest.mark.parametrize(
    ("kept", "cause"),
    [(lambda env: lambda: env.unwrapped.state, "acts otherwise"), (lambda _: threading.Lock(), "pickle")],
)
def test_a_memory_that_cannot_be_copied_is_found_at_the_start(kept, cause):
    class Bound:
        def __init__(self, env):
            self.kept = kept(env)

        def act(self, observation):
            return self.kept()[1:] / 9 if callable(self.kept) else [0]

    assert cause in problem_of("Pendulum-v1", expert=Bound).no_foresight
