"""Images, parts of an observation, and the user's own modules."""

import json

import numpy as np
import pytest
import safetensors.torch
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from rondel_core.columns import pack, unpack
from rondel_core.errors import InputError, RondelError
from rondel_core.policies import checkpoint
from rondel_core.policies.base import tensors
from rondel_core.policies.kinds import create
from rondel_core.policies.player import Player
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces
from rondel_core.training.fit import try_out
from tests import modules
from tests.builders import fitted

PLACE = Box(0, 30, (2,))
OWN = modules.__file__


def image(*shape):
    return Box(0, 255, shape, np.uint8)


def dots(count, seed):
    """Pictures `[count, 30, 22, 3]` of a square on a noisy ground, and its row and column."""
    rng = np.random.default_rng(seed)
    places, pictures = rng.integers([2, 2], [24, 16], (count, 2)), rng.integers(40, size=(count, 30, 22, 3))
    for picture, (row, column) in zip(pictures, places, strict=True):
        picture[row : row + 4, column : column + 4, 0] = 255
    return pictures.astype(np.uint8), places.astype(np.float32)


def test_an_image_is_read_and_the_channel_order_makes_no_difference():
    (pictures, places), (unseen, answers) = dots(300, seed=0), dots(50, seed=1)
    found = []
    for order in ((0, 1, 2, 3), (0, 3, 1, 2)):
        policy = create(Spaces(image(*pictures.transpose(order).shape[1:]), PLACE), PolicyConfig(shift=0))
        fitted(policy, {"observations": pictures.transpose(order)[:, None]}, places[:, None], steps=120, batch_size=32)
        found.append(Player(checkpoint.loads(checkpoint.dumps(policy))).predict(unseen.transpose(order))[0])
    assert np.abs(found[0] - answers).mean() < 1
    np.testing.assert_allclose(*found, atol=0.05)


@pytest.mark.parametrize("shape", [(16, 16), (84, 84, 1), (4, 84, 84), (33, 101, 3), (2, 20, 24, 3), (2, 3, 20, 24)])
def test_each_pixel_of_any_layout_and_step_reaches_the_features(shape):
    encoder = create(Spaces(image(*shape), PLACE), PolicyConfig(history=2)).encoder.eval()
    pictures = np.zeros((3, 2, *shape), np.uint8)
    pictures[1].flat[0] = pictures[2].flat[-1] = 255
    dark, first, last = encoder.forward(tensors({"observations": pictures}))
    assert encoder.sees_images
    assert min((first - dark).abs().max(), (last - dark).abs().max()) > 1e-4


def test_training_shifts_images_and_acting_does_not():
    encoder = create(Spaces(image(30, 22, 3), PLACE), PolicyConfig(shift=2)).encoder
    picture = dots(1, seed=0)[0][0]
    padded = np.pad(picture, ((2, 2), (2, 2), (0, 0)), "edge")
    moved = np.stack([padded[row : row + 30, column : column + 22] for row in range(5) for column in range(5)])
    same = tensors({"observations": np.stack([picture] * 32)[:, None]})
    with torch.no_grad():
        trained_on, acted_on = encoder.train().forward(same), encoder.eval().forward(same)
        possible = encoder.forward(tensors({"observations": moved[:, None]}))
    gaps, offsets = (trained_on[:, None] - possible).abs().amax(2).min(1)
    assert gaps.max() < 1e-3
    assert len(set(offsets.tolist())) > 5
    torch.testing.assert_close(acted_on, possible[12].expand_as(acted_on), atol=1e-3, rtol=0)


def test_images_are_stored_compressed_and_exact():
    flat = np.repeat(dots(200, seed=0)[0] // 128 * 255, 3, axis=1)
    columns = {"observations": flat, "step": np.arange(200)}
    assert len(pack(columns)) < flat.nbytes / 20
    np.testing.assert_equal(unpack(pack(columns)), columns)


NESTED = Spaces(Dict(camera=image(16, 16, 3), arm=Tuple([Box(-1, 1, (2,)), Discrete(3, start=1)]), secret=PLACE), PLACE)


def test_a_learner_needs_only_its_own_parts_and_ignores_the_others():
    player = Player(checkpoint.loads(checkpoint.dumps(create(NESTED, PolicyConfig(keys="camera, arm/1")))))
    whole = NESTED.observation.sample()
    assert list(player.policy.spaces.leaves) == ["observations/arm/1", "observations/camera"]
    part = {"camera": whole["camera"], "arm": {1: whole["arm"][1]}}
    np.testing.assert_array_equal(player.predict(whole)[0], player.predict(part)[0])


@pytest.mark.parametrize(
    ("spaces", "message"), [(NESTED, "arm/0, arm/1, camera, secret"), (Spaces(PLACE, PLACE), "neither a Dict")]
)
def test_an_unknown_part_is_refused_with_those_that_exist(spaces, message):
    with pytest.raises(InputError, match=f"names 'cam'.*{message}"):
        create(spaces, PolicyConfig(keys=["cam"]))


@pytest.mark.parametrize("kind", ["mlp", "energy", f"{OWN}:Network"])
def test_an_encoder_of_the_users_own_gets_what_stable_baselines_would_give(kind):
    policy = create(NESTED, PolicyConfig(kind=kind, history=2, encoder=f"{OWN}:Glance", encoder_kwargs={"size": 5}))
    columns = {name: np.stack([rows] * 2, 1) for name, rows in NESTED.plain_observations(4).items()}
    columns["observations/camera"][:] = 255
    fitted(policy, columns, np.ones((4, 1, 2)), steps=2, batch_size=3)
    given = policy.encoder.own.module.given
    assert policy.encoder.size == 10
    assert (given["camera"].shape, given["camera"].max(), given["arm"][1][0].tolist()) == ((6, 16, 16, 3), 1, [1, 0, 0])


def test_a_policy_of_the_users_own_learns_and_loads_only_where_it_is_trusted():
    config = PolicyConfig(kind=f"{OWN}:Network", kwargs={"width": 24})
    policy, states = create(Spaces(PLACE, Discrete(2)), config), dots(300, seed=0)[1]
    fitted(policy, {"observations": states[:, None]}, np.int64(states[:, :1] > 12), steps=100)
    data = checkpoint.dumps(policy)
    with pytest.raises(InputError, match=r"needs the code at .*:Network.*trust_code"):
        checkpoint.loads(data)
    assert Player(checkpoint.loads(data, trusted=config.own_code)).predict([[3, 9], [22, 9]])[0].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"kind": "os:getcwd"}, "must be a subclass of torch.nn.Module"),
        ({"kind": f"{OWN}:Netwrk"}, "Did you mean 'Network'"),
        ({"kind": f"{OWN}:Network", "kwargs": {"depth": 1}}, "Making the policy.*unexpected keyword argument 'depth'"),
        ({"kind": "torch.nn:Identity"}, r"must give shape \(2, 3\), but gave \(2, 2\)"),
        ({"kind": f"{OWN}:Frozen"}, "no parameters to train"),
        ({"kind": f"{OWN}:Overwriting"}, "Trying out the policy.*inplace operation"),
        ({"encoder": f"{OWN}:Glance"}, "The encoder .*Glance failed with"),
    ],
)
def test_a_module_that_does_not_fit_is_named(config, message):
    with pytest.raises(RondelError, match=message):
        try_out(Spaces(PLACE, Discrete(3)), PolicyConfig(**config))


def test_a_checkpoint_of_format_1_still_takes_its_image_flat():
    spaces = Spaces(image(16, 16), PLACE)
    policy = create(spaces, PolicyConfig(encoder="flat", hidden=(4,)))
    header = {"format": 1, "spaces": spaces.to_json(), "policy": {"kind": "mlp", "hidden": [4], "members": 1}}
    names = [f"{part}.scale.{name}" for part in ("encoder.parts.0", "head") for name in ("mean", "deviation")]
    names += [f"layers.{index}.{name}" for index in range(2) for name in ("weight", "bias")]
    data = safetensors.torch.save({name: policy.state_dict()[name] for name in names}, {"rondel": json.dumps(header)})
    picture = spaces.observation.sample()
    np.testing.assert_array_equal(
        Player(checkpoint.loads(data)).predict(picture)[0], Player(policy).predict(picture)[0]
    )


def test_a_batch_taken_in_pieces_trains_as_a_whole_one_does(monkeypatch):
    states = dots(50, seed=0)[1]
    policies = [create(Spaces(PLACE, PLACE), PolicyConfig(hidden=[4])) for _ in range(2)]
    whole = fitted(policies[0], {"observations": states[:, None]}, states[:, None], steps=5)
    monkeypatch.setattr("rondel_core.training.fit._PIECE_BYTES", 64 * 16)
    assert fitted(policies[1], {"observations": states[:, None]}, states[:, None], steps=5) == pytest.approx(
        whole, 1e-5
    )
    torch.testing.assert_close(*(policy.state_dict() for policy in policies))
