from contextlib import closing

import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from rondel_core.columns import take
from rondel_core.errors import InputError
from rondel_core.policies import checkpoint
from rondel_core.policies.kinds import create
from rondel_core.policies.player import Player
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces
from rondel_core.training.aggregate import Aggregate
from rondel_core.training.novelty import Novelty
from tests.builders import fitted

PLANE = Box(-np.inf, np.inf, (2,), np.float64)
POINTS = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
SIGNS = (POINTS > 0).astype(np.int64)


def train(spaces, columns, policy=None, steps=250):
    policy = policy or create(spaces, PolicyConfig())
    single = {name: column[:, None] for name, column in columns.items()}
    fitted(policy, spaces.observations_in(single), single["actions"], steps=steps)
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
        Player(create(Spaces(PLANE, action), PolicyConfig())).predict(observation)


def test_a_damaged_or_newer_checkpoint_is_refused():
    data = checkpoint.dumps(create(Spaces(PLANE, Discrete(2)), PolicyConfig()))
    for damaged in (b"", data[:100], data[:-1], data.replace(b"rondel", b"others")):
        with pytest.raises(InputError, match="damaged"):
            checkpoint.loads(damaged)
    with pytest.raises(InputError, match=r"format 9.*Upgrade"):
        checkpoint.loads(data.replace(b'format\\": 3', b'format\\": 9'))


def test_a_feature_that_mostly_rests_is_learned_over_its_whole_range():
    states = np.r_[np.zeros((4000, 2)), POINTS[:20]]
    player = train(Spaces(PLANE, PLANE), {"observations": states, "actions": states}, steps=600)
    assert np.abs(player.predict(POINTS[:20])[0] - POINTS[:20]).max() < 0.1


@given(st.integers(0, 4000), st.lists(st.integers(1, 40), min_size=1, max_size=6), st.randoms())
def test_the_aggregate_gives_back_every_row_whatever_its_budget(budget, sizes, random):
    rng, total = np.random.default_rng(random.getrandbits(32)), sum(sizes)
    columns = {"pixels": rng.integers(256, size=(total, 5, 7), dtype=np.uint8), "value": rng.random((total, 2), "f4")}
    with closing(Aggregate(budget)) as aggregate:
        for rows in np.split(np.arange(total), np.cumsum(sizes)[:-1]):
            aggregate.append(take(columns, rows))
            wanted = rng.integers(len(aggregate), size=50)
            np.testing.assert_equal(aggregate.take(wanted), take(columns, wanted))


def test_memory_levels_off_past_the_budget(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(200, 84, 84, 3), dtype=np.uint8)
    process, sizes = psutil.Process(), []
    with closing(Aggregate(8 << 20, str(tmp_path))) as aggregate:
        for _ in range(50):
            aggregate.append({"frames": frames})
            assert (aggregate.take(np.arange(len(aggregate))[-200:])["frames"] == frames).all()
            sizes.append(process.memory_info().rss)
    assert sizes[-1] - sizes[9] < 4 * frames.nbytes


def test_novelty_is_the_share_of_states_away_from_round_0():
    steps = {"observations": POINTS[:, None], "episode": np.arange(1000) % 10}
    novelty = Novelty(Spaces(PLANE, Discrete(2)), PolicyConfig(), take(steps, slice(500)))
    fresh = POINTS[500:, None]
    assert novelty.is_novel({"observations": fresh}).mean() < 0.1
    assert 0.5 <= novelty.is_novel({"observations": np.r_[fresh, fresh + 3]}).mean() < 0.56
    assert novelty.spread({"observations": 2 * fresh + 3}) == pytest.approx(2, rel=0.1)
