"""Evaluating a policy in an environment other than the run's."""

import numpy as np
import pytest
from gymnasium.wrappers import TransformReward

import rondel
from tests import toys


def test_the_score_does_not_depend_on_the_scale_of_the_rewards(finished):
    plain = rondel.evaluate(finished, 4, env=lambda: toys.Echo())
    scaled = rondel.evaluate(finished, 4, env=lambda: TransformReward(toys.Echo(), lambda reward: 10 * reward - 100))

    assert plain.score < 1
    assert scaled.score == pytest.approx(plain.score)


def test_a_clone_that_sees_some_keys_fits_an_environment_with_all():
    seen = {"image": np.zeros((20, 6, 6, 3), np.uint8), "vector": np.ones((20, 3)), "count": np.arange(20) % 7}
    demos = {f"observations/{key}": values for key, values in seen.items()} | {"actions": np.full((20, 1), 0.5)}
    rondel.run(demos=demos, out="run", quiet=True, policy={"keys": "vector"}, train={"steps": 5})

    assert rondel.evaluate("run", 2, env=toys.Mixed).episodes == 2
