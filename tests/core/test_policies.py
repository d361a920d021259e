import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

from rondel_core.columns import take
from rondel_core.config import PolicyConfig, TrainConfig
from rondel_core.errors import InputError
from rondel_core.policies import checkpoint
from rondel_core.policies.player import Player
from rondel_core.spaces import Spaces
from rondel_core.training.aggregate import Aggregate
from rondel_core.training.fit import fit
from rondel_core.training.novelty import Novelty

PLANE = Box(-np.inf, np.inf, (2,), np.float64)
POINTS = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
SIGNS = (POINTS > 0).astype(np.int64)


def train(spaces, columns, policy=None, steps=250):
    policy = policy or checkpoint.create(spaces, PolicyConfig())
    fit(policy, columns, steps, TrainConfig(), np.random.default_rng(0), lambda _: None)
    return Player(checkpoint.loads(checkpoint.dumps(policy)))


@pytest.mark.parametrize(
    ("space", "actions"),
    [
        (Discrete(4, start=-1), SIGNS @ [1, 2] - 1),
        (MultiDiscrete([2, 5], start=[0, 3]), SIGNS * [1, 4] + [0, 3]),
        (MultiBinary(2), SIGNS.astype(np.int8)),
    ],
)
def test_countable_actions_are_learned(space, actions):
    player = train(Spaces(PLANE, space), {"observations": POINTS, "actions": actions})
    assert (player.predict(POINTS)[0] == actions).mean() > 0.97
    assert space.contains(player.predict(POINTS[0], deterministic=False)[0])


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1e-4, 1e3), (1e4, 1e-3)])
def test_continuous_actions_are_learned_in_any_units(inputs, outputs):
    space = Box(-0.8 * outputs, np.inf, (2,))
    actions = (np.sin(2 * POINTS).clip(-0.8) * outputs).astype(np.float32)
    observations = (POINTS + 5) * inputs
    predicted, _ = train(Spaces(PLANE, space), {"observations": observations, "actions": actions}).predict(observations)
    assert np.abs(predicted - actions).mean() < 0.02 * outputs
    assert (predicted >= space.low).all()


def test_a_feature_that_starts_to_move_is_first_harmless_and_then_learned():
    spaces = Spaces(PLANE, Box(-np.inf, np.inf, (1,)))
    still, moving = POINTS * [1, 0], POINTS * [1, 5000]
    first = train(spaces, {"observations": still, "actions": np.float32(POINTS[:, :1])})
    assert np.abs(first.predict(moving)[0]).max() < 10
    labels = np.float32(POINTS.sum(1, keepdims=True))
    both = {"observations": np.r_[still, moving], "actions": np.r_[np.float32(POINTS[:, :1]), labels]}
    assert np.abs(train(spaces, both, first.policy).predict(moving)[0] - labels).mean() < 0.05


def test_every_part_of_a_dict_reaches_the_policy():
    space = Dict(image=Box(0, 255, (2, 2, 3), np.uint8), mode=Discrete(2, start=7), point=PLANE)
    lit = np.arange(1000) % 2
    mode = np.arange(1000) // 2 % 2
    image = np.broadcast_to(200 * lit[:, None, None, None], (1000, 2, 2, 3)).astype(np.uint8)
    observations = {"point": POINTS, "mode": mode + 7, "image": image}
    spaces, actions = Spaces(space, MultiBinary(3)), np.c_[lit, mode, SIGNS[:, 0]].astype(np.int8)
    player = train(spaces, spaces.split(observations) | {"actions": actions})
    assert (player.predict(observations)[0] == actions).mean() > 0.99
    assert player.predict({"mode": 8, "point": [0.9, 0], "image": image[0]})[0].tolist() == [0, 1, 1]


def test_five_labels_still_train():
    columns = {"observations": POINTS[:5], "actions": np.arange(5)}
    assert train(Spaces(PLANE, Discrete(5)), columns).predict(POINTS[:5])[0].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("observation", "message"),
    [(np.zeros(3), r"shape \(2,\).*got \(3,\)"), ("far", "does not fit"), ([np.nan, 0], "NaN")],
)
@pytest.mark.parametrize("action", [Discrete(2), Box(-1, 1, (1,))])
def test_a_bad_observation_is_refused(observation, message, action):
    with pytest.raises(InputError, match=message):
        Player(checkpoint.create(Spaces(PLANE, action), PolicyConfig())).predict(observation)


def test_a_damaged_or_newer_checkpoint_is_refused():
    data = checkpoint.dumps(checkpoint.create(Spaces(PLANE, Discrete(2)), PolicyConfig()))
    for damaged in (b"", data[:100], data[:-1], data.replace(b"rondel", b"others")):
        with pytest.raises(InputError, match="damaged"):
            checkpoint.loads(damaged)
    with pytest.raises(InputError, match=r"format 9.*Upgrade"):
        checkpoint.loads(data.replace(b'format\\": 1', b'format\\": 9'))


def test_the_aggregate_moves_to_disk_past_its_budget_and_drops_nothing(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(300, 100), dtype=np.uint8)
    aggregate, on_disk = Aggregate(10_000, str(tmp_path)), []
    for start in range(0, 300, 30):
        aggregate.append({"pixels": pixels[start : start + 30]})
        on_disk.append(isinstance(aggregate.columns["pixels"], np.memmap))
    assert (on_disk[0], on_disk[-1]) == (False, True)
    assert (aggregate.columns["pixels"] == pixels).all()


def test_novelty_is_the_share_of_states_away_from_round_0():
    steps = {"observations": POINTS, "episode": np.arange(1000) % 10}
    novelty = Novelty(Spaces(PLANE, Discrete(2)), take(steps, slice(500)))
    fresh = POINTS[500:]
    assert novelty.fraction({"observations": fresh}) < 0.1
    assert 0.5 <= novelty.fraction({"observations": np.r_[fresh, fresh + 3]}) < 0.56
