"""Networks recorded as NumPy programs."""

import pickle

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st

from rondel_core.errors import InputError
from rondel_core.policies import checkpoint
from rondel_core.policies.acting import TracedPolicy
from rondel_core.policies.base import tensors
from rondel_core.policies.kinds import create
from rondel_core.policies.player import Player
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces
from rondel_core.tracing import trace

PLANE = Box(-1, 1, (2,))
OBSERVATIONS = [Box(-9, 9, (3,), np.float64), Box(-9, 9, (2, 3), np.int32), Dict(a=PLANE, b=MultiBinary(3))]
ACTIONS = [PLANE, Box(-1, 1, (3, 2)), Discrete(3, start=-1), MultiDiscrete([2, 5]), MultiBinary(3)]
SAMPLE = {"x": np.arange(6, dtype=np.float32).reshape(3, 2)}


@settings(max_examples=40)
@given(st.sampled_from(OBSERVATIONS), st.sampled_from(ACTIONS), *[st.integers(1, 3)] * 3, st.integers(1, 7))
def test_a_checkpoints_program_acts_as_its_network(observation, action, history, horizon, members, rows):
    spaces, rng = Spaces(observation, action), np.random.default_rng(rows)
    policy = create(spaces, PolicyConfig(hidden=(8, 8), history=history, horizon=horizon, members=members), rows)

    def windows(count, scale):
        shapes = {name: (count, history, *leaf.shape) for name, leaf in spaces.leaves.items()}
        return {name: rng.normal(1, scale, shape).astype(spaces.leaves[name].dtype) for name, shape in shapes.items()}

    targets = torch.from_numpy(rng.normal(1, 3, (50, horizon, *action.shape)))
    policy.calibrate(tensors(windows(50, 2)), targets, torch.ones(50, horizon, dtype=torch.bool))
    traced, far = checkpoint.loads_to_act(checkpoint.dumps(policy)), windows(rows, 30)
    assert isinstance(traced, TracedPolicy)
    np.testing.assert_allclose(traced.chunks(far, True), policy.chunks(far, True), atol=1e-4, strict=True)
    np.testing.assert_array_equal(traced.in_torch().chunks(far, True), policy.chunks(far, True))


@pytest.mark.parametrize(
    "network",
    [
        lambda x: x.exp(),
        lambda x: x - x.mean(0),
        lambda x: x + torch.randn(3, 2),
        lambda x: x.tanh() if x.flatten(1)[0, 0] > 0 else x.relu(),
        lambda x: torch.add(x, x, alpha=2),
        lambda x: torch.cat([x, x]),
        lambda x: x.reshape(-1).tanh(),
        lambda x: (x.tanh(), x.relu())[0],
        lambda x: x @ x,
    ],
)
def test_what_a_program_cannot_do_is_left_to_torch(network):
    assert trace(lambda given: network(given["x"]), SAMPLE, {}) is None


def test_a_program_survives_a_pickle():
    layers = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.ReLU(), torch.nn.Linear(4, 2), torch.nn.Hardtanh())
    program = pickle.loads(pickle.dumps(trace(lambda given: layers(given["x"]), SAMPLE, {})))
    rows = torch.linspace(-9, 9, 20).reshape(10, 2)
    np.testing.assert_allclose(program({"x": rows.numpy()}), layers(rows).detach(), atol=1e-6)


def test_a_player_follows_changes_to_its_torch_module():
    player = Player(checkpoint.loads_to_act(checkpoint.dumps(create(Spaces(PLANE, PLANE), PolicyConfig()))))
    assert player.predict([0, 0])[0].tolist() != [1, 1]
    player.policy.layers[-1].bias.data += 5
    assert player.predict([0, 0])[0].tolist() == [1, 1]


@pytest.mark.parametrize("damage", [(b"silu", b"eval"), (b"#1", b"#X"), (b"[-1, 2]", b"[-1, 7]")])
def test_a_damaged_program_is_refused(damage):
    data = checkpoint.dumps(create(Spaces(PLANE, PLANE), PolicyConfig()))
    with pytest.raises(InputError, match="damaged"):
        checkpoint.loads_to_act(data.replace(*damage))
