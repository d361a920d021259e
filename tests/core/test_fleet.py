import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from rondel_core import seeds
from rondel_core.environments import FALLBACK_EPISODE_STEPS, EnvSource, time_limit
from rondel_core.errors import InputError, UserCodeError
from rondel_core.fleet import Fleet, play, private_randomness
from rondel_core.scoring import Yardstick, summarise
from rondel_core.spaces import Spaces


class Uneven(gymnasium.Env):
    """Pays 1 a step, for 10 steps on even seeds and 1,000 on odd ones. `fault` replaces the third step."""

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Discrete(2)

    def __init__(self, fault=None):
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        self.left, self.steps = 1000 if seed % 2 else 10, 0
        return np.float32([np.random.rand(), 0]), {}

    def step(self, action):
        self.left, self.steps = self.left - 1, self.steps + 1
        if self.fault and self.steps == 3:
            return self.fault()
        return np.zeros(2, np.float32), 1.0, self.left == 0, False, {}


def fleet_of(size, **kwargs):
    return Fleet(EnvSource.of(Uneven, kwargs, None), Spaces(Uneven.observation_space, Uneven.action_space), size)


def idle(observations, steps, slots):
    return np.zeros(len(steps), np.int64)


@pytest.mark.parametrize("size", [1, 3, 16])
def test_short_episodes_do_not_crowd_out_long_ones(size):
    assert play(fleet_of(size), idle, range(8)) == [10, 1000] * 4


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, r"failed with ZeroDivisionError.*test_fleet.py, line \d+\) at step 2"),
        (lambda: (np.float32([0, np.nan]), 0, False, False, {}), "observation that is NaN or infinite"),
        (lambda: (np.zeros(2), np.inf, False, False, {}), "reward that is NaN or infinite"),
        (lambda: (np.zeros(3), 0, False, False, {}), r"shape \(3,\)"),
        (lambda: (0.5, 0, False, False, {}), r"shape \(\)"),
        (lambda: (np.zeros(2), 0, False, {}), "expected 5, got 4"),
    ],
)
def test_a_faulty_environment_is_named_with_the_step(fault, message):
    with pytest.raises(UserCodeError, match=f"Uneven.*{message}"):
        play(fleet_of(2, fault=fault), idle, [0, 2])


def test_an_environment_on_the_global_generator_is_seeded_and_the_callers_is_kept():
    np.random.seed(1)
    expected = np.random.rand()
    np.random.seed(1)
    fleet = fleet_of(3)
    with private_randomness():
        for slot, seed in enumerate([5, 6, 5]):
            fleet.reset(slot, seed)
    first, second, third = fleet.observe(np.arange(3))[0]["observations"][:, 0]
    assert first == third != second
    assert np.random.rand() == expected


@pytest.mark.parametrize(
    ("env", "asked", "limit"),
    [("CartPole-v1", None, 500), ("CartPole-v1", 900, 900), (Uneven, 7, 7), (Uneven, None, FALLBACK_EPISODE_STEPS)],
)
def test_every_episode_has_a_time_limit(env, asked, limit):
    assert time_limit(EnvSource.of(env, {}, asked).make()) == limit


def test_a_module_can_register_its_environment(tmp_path, monkeypatch):
    (tmp_path / "my_worlds.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv', max_episode_steps=9)"
    )
    monkeypatch.chdir(tmp_path)
    assert time_limit(EnvSource.of("my_worlds:Mine-v0", {}, None).make()) == 9


@pytest.mark.parametrize(
    ("env", "message"),
    [("CartPol-v1", "Did you mean: `CartPole`"), ("LunarLander-v2", "LunarLander-v3"), (dict, "gave a dict")],
)
def test_what_is_no_environment_is_refused(env, message):
    with pytest.raises(InputError, match=message):
        EnvSource.of(env, {}, None).make()


def test_no_two_episodes_of_a_run_share_a_seed():
    drawn = [seeds.seed_of_episode(7, seeds.episode_id(attempt, n)) for attempt in range(3) for n in range(5000)]
    for purpose in (seeds.Purpose.SELECT, seeds.Purpose.FINAL, seeds.Purpose.EVALUATE):
        drawn += seeds.episode_seeds(7, purpose, 5000)
    assert len(set(drawn)) == len(drawn)
    assert 0 <= min(drawn) < max(drawn) < 2**31
    assert seeds.seed_of_episode(8, 0) not in drawn


def test_the_score_compares_with_the_expert_on_the_same_seeds():
    result = summarise([40, 140], Yardstick(expert=[50, 150, 9999], random=0))
    assert (result.score_low, result.score, result.score_high) == pytest.approx((0.9, 0.9, 0.9))
    assert (result.return_mean, result.return_high) == pytest.approx((90, 90 + 12.706 * 50), rel=1e-4)


def test_there_is_no_score_without_a_gap_and_no_interval_from_one_episode():
    result = summarise([3], Yardstick(expert=[5], random=5))
    assert (result.return_mean, result.return_low, result.score) == (3, None, None)
