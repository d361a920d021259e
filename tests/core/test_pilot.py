"""History and chunks, with policies whose actions show what they were given."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from rondel_core.errors import InputError, UserCodeError
from rondel_core.policies import checkpoint
from rondel_core.policies.kinds import create
from rondel_core.policies.mlp import MlpPolicy
from rondel_core.policies.pilot import Pilot
from rondel_core.policies.player import Player
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces
from tests.builders import fitted

NUMBER = Box(-np.inf, np.inf, (1,))
SPACES = Spaces(NUMBER, NUMBER)


class Telling(MlpPolicy):
    """A chunk's k-th action is the history's digits, plus k tenths."""

    def __init__(self, **config):
        super().__init__(SPACES, PolicyConfig(**config))

    def forward(self, observations, deterministic=True):
        digits = observations["observations"][..., 0] @ 10.0 ** torch.arange(self.config.history).flip(0)
        return (digits[:, None] + torch.arange(self.config.horizon) / 10)[..., None]


def acts(pilot, steps, slots=(0,)):
    """Each slot shows its step plus 1."""
    steps = np.broadcast_to(steps, len(slots))
    return (
        pilot.act({"observations": steps[:, None] + 1.0}, steps, np.array(slots))[:, 0].astype(float).round(2).tolist()
    )


def test_each_slot_has_its_own_history_which_a_reset_clears():
    pilot = Pilot(Telling(history=3), 2)
    assert [acts(pilot, step, [1]) for step in range(4)] == [[111], [112], [123], [234]]
    assert acts(pilot, [0, 4], [0, 1]) == [111, 345]
    assert acts(pilot, [0, 1], [1, 0]) == [111, 112]
    assert acts(pilot, 1, [0]) == [112]


def test_a_chunk_is_played_for_its_steps_and_ends_with_a_reset_or_a_takeover():
    pilot = Pilot(Telling(horizon=8, execute=3), 2)
    assert [acts(pilot, step, [0])[0] for step in (0, 1, 2, 3, 4, 0, 1)] == [1, 1.1, 1.2, 4, 4.1, 1, 1.1]
    assert acts(pilot, [2, 0], [0, 1]) == [1.2, 1]
    assert acts(pilot, [3, 1], [0, 1]) == [4, 1.1]
    pilot.interrupt(np.array([0]))
    assert acts(pilot, [4, 2], [0, 1]) == [5, 1.2]


def test_blending_takes_the_mean_of_the_chunks_that_cover_a_step():
    pilot = Pilot(Telling(horizon=3, blend=True), 1)
    assert [acts(pilot, step)[0] for step in (0, 1, 2, 3, 0, 1)] == [1, 1.55, 2.1, 3.1, 1, 1.55]
    pilot.interrupt(np.array([0]))
    assert acts(pilot, 2) == [3]


@pytest.mark.parametrize("blend", [False, True])
def test_a_step_that_never_had_a_target_is_never_executed(blend):
    policy = Telling(horizon=6, execute=6, blend=blend)
    fitted(
        policy, {"observations": np.zeros((9, 1, 1))}, np.zeros((9, 6, 1)), np.tile(np.arange(6) < 2, (9, 1)), steps=1
    )
    assert checkpoint.loads(checkpoint.dumps(policy)).reach == 2
    pilot = Pilot(policy, 1)
    assert [acts(pilot, step)[0] for step in range(4)] == [1, 1.1, 3, 3.1]


def test_predict_carries_its_state_as_stable_baselines_does():
    player = Player(Telling(history=2))
    _, state = player.predict([[1], [2]])
    actions, state = player.predict([[3], [4]], state, episode_start=np.array([False, True]))
    assert actions.tolist() == [[13], [44]]
    assert player.predict([[5], [6]], state)[0].tolist() == [[35], [46]]
    assert player.predict([7])[0].tolist() == [77]
    with pytest.raises(InputError, match="batch of 1"):
        player.predict([7], state)


def test_countable_actions_come_in_chunks_too_but_cannot_be_blended():
    spaces = Spaces(NUMBER, Discrete(3, start=5))
    policy = create(spaces, PolicyConfig(horizon=3, execute=3))
    fitted(policy, {"observations": np.zeros((9, 1, 1))}, np.tile([7, 5, 6], (9, 1)), steps=40)
    pilot = Pilot(policy, 1)
    played = [pilot.act({"observations": np.zeros((1, 1))}, np.array([step]), np.arange(1)) for step in range(4)]
    np.testing.assert_array_equal(played, np.int64([[7], [5], [6], [7]]), strict=True)
    with pytest.raises(InputError, match="blend takes the mean"):
        create(spaces, PolicyConfig(horizon=3, blend=True))


def test_nan_from_a_policy_never_reaches_an_environment():
    with pytest.raises(UserCodeError, match="At step 3, the policy mlp gave NaN"):
        Pilot(Telling(), 1).act({"observations": np.array([[np.nan]])}, np.array([3]), np.arange(1))
