"""Training away from the CPU. Torch's `meta` device, like a GPU, refuses tensors that were left behind."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

from rondel_core.policies.kinds import create
from rondel_core.sections import KINDS, PolicyConfig, TrainConfig
from rondel_core.spaces import Spaces, empty
from rondel_core.training import fit
from rondel_core.training.aggregate import Aggregate

SEEN = Dict(image=Box(0, 255, (16, 16, 3), np.uint8), vector=Box(-1, 1, (3,)), choice=Discrete(3))
CASES = [*((kind, Box(-1, 1, (2,))) for kind in KINDS), ("mlp", Discrete(3))]


def made(kind, action):
    spaces = Spaces(SEEN, action)
    samples = {name: rows[:, None] for name, rows in spaces.plain_observations(8).items()}
    samples |= {"actions": empty(action, 8)[:, None], "valid": np.ones((8, 1), bool)}
    return create(spaces, PolicyConfig(kind=kind, members=2)), samples


@pytest.mark.parametrize(("kind", "action"), CASES)
def test_a_loss_and_its_gradient_stay_on_the_policys_device(kind, action):
    policy, samples = made(kind, action)
    policy.to("meta").train().loss(*fit._batch(policy, samples, "meta")).backward()
    assert {weight.grad.device.type for weight in policy.parameters() if weight.grad is not None} == {"meta"}


@pytest.mark.parametrize("device", ["cpu", "cuda"][: 1 + torch.cuda.is_available()])
def test_a_trained_policy_comes_back_to_the_cpu(device):
    (policy, samples), aggregate = made(*CASES[0]), Aggregate(1 << 20)
    aggregate.append(samples)
    recipe = fit.recipe_for(policy, TrainConfig(steps=3), 8)
    assert fit.fit(policy, aggregate, 8, recipe, np.random.default_rng(0), lambda _: None, fit.Team(device)) > 0
    assert {value.device.type for value in policy.state_dict().values()} == {"cpu"}
