import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from rondel_core.policies.kinds import create
from rondel_core.sections import PolicyConfig, SelectionConfig
from rondel_core.selection import Selector
from rondel_core.spaces import Spaces
from tests.builders import fitted

SPACES = Spaces(Box(-np.inf, np.inf, (4,)), Box(-1, 1, (1,)))
RULES = ["uniform", "novelty", "disagreement"]


def states(count, seed):
    return np.random.default_rng(seed).normal(size=(count, 1, 4)).astype(np.float32)


LABELED = {"observations": states(300, seed=0), "actions": np.tanh(states(300, seed=0)[..., :1])}


def trained(members, batch_size=64):
    policy = create(SPACES, PolicyConfig(hidden=(16,), members=members))
    loss = fitted(policy, SPACES.observations_in(LABELED), LABELED["actions"], steps=60, batch_size=batch_size)
    return policy, loss


@pytest.fixture(scope="module")
def ensemble():
    return trained(members=3)[0]


def selector(policy, rule, **settings):
    return Selector(SelectionConfig(rule=rule, **settings), policy, LABELED, np.random.default_rng(0))


def picks(chooser, visited, batch=10):
    batches = np.split(visited, len(visited) // batch)
    return np.concatenate([chooser.pick({"observations": one})[0] for one in batches])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_the_rate_is_followed(ensemble, rule, rate):
    assert picks(selector(ensemble, rule, rate=rate), states(3000, seed=1)).mean() == pytest.approx(rate, rel=0.2)


@pytest.mark.parametrize("rule", RULES)
def test_the_rate_is_followed_while_scores_fall(ensemble, rule):
    visited = states(3000, seed=1) * np.linspace(3, 1, 3000, dtype=np.float32)[:, None, None]
    assert picks(selector(ensemble, rule, rate=0.05), visited).mean() == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize("rule", RULES)
def test_near_duplicates_are_never_picked(ensemble, rule):
    chooser = selector(ensemble, rule, rate=1)
    assert not picks(chooser, LABELED["observations"] + 0.01).any()
    new = 5 + states(10, seed=1)
    assert picks(chooser, np.repeat(new, 2, axis=0)).tolist() == [True, False] * 10
    assert not picks(chooser, new + 0.01).any()


@pytest.mark.parametrize(
    ("rule", "least", "most"), [("uniform", 0, 0.3), ("novelty", 0.8, 1), ("disagreement", 0.8, 1)]
)
def test_only_uniform_ignores_states_far_from_the_labels(ensemble, rule, least, most):
    visited, far = states(2000, seed=1), np.arange(2000) % 10 == 0
    visited[far] *= 4
    assert least <= far[picks(selector(ensemble, rule, rate=0.03), visited)].mean() <= most


def test_disagreement_follows_the_members_and_not_only_the_distance(ensemble, monkeypatch):
    monkeypatch.setattr(ensemble, "disagreement", lambda seen: 1e-6 + (seen["observations"][:, 0, 0] > 0))
    visited = states(1000, seed=1)
    assert (visited[picks(selector(ensemble, "disagreement"), visited), 0, 0] > 0).all()


def test_looking_without_recording_leaves_the_threshold(ensemble):
    looked, plain = selector(ensemble, "novelty"), selector(ensemble, "novelty")
    looked.pick({"observations": LABELED["observations"]}, record=False)
    assert (picks(looked, states(300, seed=1)) == picks(plain, states(300, seed=1))).all()


@pytest.mark.parametrize("batch_size", [1, 64])
def test_the_acting_member_learns_as_it_would_alone(batch_size):
    (together, loss), (alone, own_loss) = trained(3, batch_size), trained(1, batch_size)
    seen = {"observations": torch.from_numpy(states(20, seed=1))}
    torch.testing.assert_close(together.forward(seen), alone.forward(seen))
    assert loss == pytest.approx(own_loss)
    assert together.disagreement(seen).isfinite().all()


def test_different_values_of_a_large_discrete_are_no_duplicates():
    policy = create(Spaces(Discrete(2000), Discrete(2)), PolicyConfig())
    config, labeled = SelectionConfig(rule="uniform", rate=1), {"observations": np.array([[0]])}
    picked, _ = Selector(config, policy, labeled, np.random.default_rng(0)).pick(
        {"observations": np.arange(3)[:, None]}
    )
    assert picked.tolist() == [False, True, True]
