"""The kinds of policy that model a distribution, on labels with two good answers."""

from functools import cache

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from rondel_core.errors import InputError
from rondel_core.policies import checkpoint
from rondel_core.policies.base import tensors
from rondel_core.policies.continuous import Noise
from rondel_core.policies.kinds import create, seeded
from rondel_core.policies.player import Player
from rondel_core.policies.samplers import Search
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces
from tests.builders import fitted

KINDS = ["mixture", "energy", "diffusion"]
UNIT = 300.0
SPACES = Spaces(Box(-1, 1, (1,)), Box(-np.inf, np.inf, (2,)))
STATES = np.random.default_rng(0).uniform(-1, 1, (4000, 1)).astype(np.float32)
SIDES = np.random.default_rng(1).choice(np.float32([-1, 1]), (4000, 1))
ANSWERS = UNIT * np.c_[SIDES, SIDES * STATES + 5]
PROBES = np.linspace(-0.9, 0.9, 200, dtype=np.float32)[:, None]


@cache
def trained(kind, sampler="auto"):
    policy = create(SPACES, PolicyConfig(kind=kind, sampler=sampler, hidden=(32, 32)))
    fitted(policy, {"observations": STATES[:, None]}, ANSWERS[:, None], steps=400, batch_size=128)
    return Player(checkpoint.loads(checkpoint.dumps(policy)))


def misses(actions):
    """From the nearer of the two answers."""
    sides = np.sign(actions[:, :1])
    return np.abs(actions / UNIT - np.c_[sides, sides * PROBES + 5]).max(1)


@pytest.mark.parametrize("how", [*((kind,) for kind in KINDS), ("energy", "langevin")], ids=str)
def test_it_takes_one_of_two_good_answers_in_any_units(how):
    assert (misses(trained(*how).predict(PROBES)[0]) < 0.15).mean() > 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_an_action_depends_neither_on_the_batch_nor_on_the_call(kind):
    player, before = trained(kind), torch.get_rng_state()
    together = player.predict(PROBES[::20])[0]
    np.testing.assert_array_equal(together, player.predict(PROBES[::20])[0])
    np.testing.assert_allclose(together, [player.predict(one)[0] for one in PROBES[::20]], atol=0.01 * UNIT)
    assert (torch.get_rng_state() == before).all()


@pytest.mark.parametrize("kind", KINDS)
def test_sampling_gives_both_answers(kind):
    with seeded(0):
        actions = trained(kind).predict(PROBES, deterministic=False)[0]
    assert 0.15 < (actions[:, 0] > 0).mean() < 0.85
    assert (misses(actions) < 0.4).mean() > 0.85


@pytest.mark.parametrize("kind", ["mlp", *KINDS])
def test_masked_targets_have_no_say_and_the_others_are_learned(kind):
    chunks = np.stack([STATES, -STATES, 2 * STATES], 1).repeat(2, axis=2)
    valid = np.arange(3) < 1 + np.arange(4000)[:, None] % 3
    chunks[~valid] = 50
    policy = create(SPACES, PolicyConfig(kind=kind, horizon=3, hidden=(32,)))
    fitted(policy, {"observations": STATES[:, None]}, chunks, valid, steps=250, batch_size=64)
    with torch.inference_mode():
        plans = policy.forward(tensors({"observations": PROBES[:, None]})).numpy()
    assert np.abs(plans - np.stack([PROBES, -PROBES, 2 * PROBES], 1)).mean() < 0.08


@pytest.mark.parametrize("kind", KINDS)
def test_an_ensemble_is_less_sure_away_from_its_labels(kind):
    policy = create(SPACES, PolicyConfig(kind=kind, members=3, hidden=(16,)))
    fitted(policy, {"observations": STATES[:, None]}, np.sin(3 * STATES).repeat(2, 1)[:, None], steps=80, batch_size=32)
    with torch.inference_mode():
        near, far = (policy.disagreement(tensors({"observations": one[:, None]})) for one in (PROBES, PROBES + 4))
    assert far.mean() > 2 * near.mean()


@pytest.mark.parametrize(
    ("sampler", "size", "samples", "iterations"), [("derivative_free", 2, 256, 6), ("langevin", 16, 4, 100)]
)
def test_a_sampler_finds_each_rows_minimum_from_random_starts(sampler, size, samples, iterations):
    noise, ends = Noise(3, fixed=True), torch.ones(size)
    minima = torch.linspace(-0.7, 0.7, 3 * size).reshape(3, 1, size)
    search = Search(lambda chunks: 8 * (chunks - minima).square().sum(2), -ends, ends, noise)
    found = getattr(search, sampler)((2 * noise.uniform(samples, size) - 1).expand(3, -1, -1), iterations)
    assert (found - minima[:, 0]).abs().max() < 0.08


@pytest.mark.parametrize(("horizon", "sampler"), [(2, "derivative_free"), (3, "langevin")])
def test_the_number_of_values_chooses_the_energys_sampler(horizon, sampler, monkeypatch):
    used = []
    for name in ("derivative_free", "langevin"):
        monkeypatch.setattr(Search, name, lambda _, chunks, count, name=name: used.append(name) or chunks[:, 0])
    Player(create(SPACES, PolicyConfig(kind="energy", horizon=horizon))).predict([0])
    assert used == [sampler]


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_that_does_not_fit_names_those_that_do(kind):
    with pytest.raises(InputError, match=rf"{kind} needs a Box.*Discrete\(3\).*fit it: mlp\."):
        create(Spaces(SPACES.observation, Discrete(3)), PolicyConfig(kind=kind))
