"""What the workers store for each step, read back as a user would."""

import os
from functools import partial
from pathlib import Path

import minari
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from numpy.testing import assert_allclose, assert_array_equal

import rondel
from tests import toys
from tests.app.harness import assert_complete, rows_of, tiny_run


def test_live_and_queued_labels_belong_to_their_steps():
    tiny_run(beta=0.5)
    rows = assert_complete()
    assert set(rows["driver"][rows["round"] > 0]) == {"expert", "learner"}


def test_episodes_carry_on_across_rounds():
    tiny_run(labels_per_round=5, **{"rollout.envs": 1})
    rows = rows_of()
    assert rows["step"].tolist() == [*range(7), *range(7), 0]
    assert rows["round"].tolist() == [0] * 5 + [1] * 5 + [2] * 5


@pytest.mark.parametrize("envs", [1, 3])
def test_episodes_of_2_3_and_5_steps_give_10_rows(envs):
    tiny_run(env=toys.Uneven, rounds=1, labels_per_round=10 * envs, **{"rollout.envs": envs})
    rows = rows_of()
    ends = rows["terminated"] | rows["truncated"]
    assert len(set(rows["episode"])) == 3 * envs
    assert sorted(rows["observations"][:, toys.STEP]) == sorted([0, 1, 0, 1, 2, 0, 1, 2, 3, 4] * envs)
    endings = zip(rows["step"][ends] + 1, rows["terminated"][ends], rows["truncated"][ends], strict=True)
    assert sorted(endings) == sorted([(2, True, False), (3, False, True), (5, True, False)] * envs)


def test_arrays_reused_in_place_keep_each_steps_value():
    tiny_run(env=toys.Thrifty, expert=toys.thrifty_echo, beta=0.5)
    rows = assert_complete()
    assert len(set(rows["observations"][:, toys.START])) == len(set(rows["episode"]))
    by_expert = rows["driver"] == "expert"
    assert_array_equal(rows["executed"][by_expert], rows["actions"][by_expert])


def test_labels_are_in_the_space_of_an_action_wrapper():
    result = tiny_run(env=toys.rescaled, expert=toys.rescaled_echo)
    rows = rows_of()
    assert_allclose(rows["actions"][:, 0], rows["step"] / 5 - 1, atol=1e-6)
    assert result.expert_return == pytest.approx(0, abs=1e-4)
    assert rondel.load_policy("run").action_space == toys.rescaled().action_space


def test_a_dict_of_an_image_a_vector_and_a_discrete_keeps_its_dtypes():
    tiny_run(env=toys.Mixed, expert=toys.mixed_echo, beta=0.5)
    rows = rows_of()
    image, vector, count = (rows[f"observations/{key}"] for key in ("image", "vector", "count"))
    assert (image.dtype, vector.dtype, count.dtype) == (np.uint8, np.float32, np.int64)
    for column in (image[:, 5, 5, 2] // 20, vector[:, toys.STEP], count, rows["actions"][:, 0]):
        assert_array_equal(column, rows["step"])
    action, _ = rondel.load_policy("run").predict(toys.Mixed().reset(seed=0)[0])
    assert action in toys.Mixed.action_space


def test_beta_is_drawn_for_each_environment_and_step():
    result = tiny_run(beta="linear:4", rounds=2, labels_per_round=1400)
    rows = rows_of()
    assert [done.beta for done in result.rounds] == [1, 0.75]
    by_expert = rows["driver"] == "expert"
    assert by_expert[rows["round"] == 0].all()
    assert_array_equal(rows["executed"], np.where(by_expert[:, None], rows["actions"], rows["proposal"]))
    episodes = by_expert[rows["round"] == 1].reshape(-1, 7)
    assert episodes.mean() == pytest.approx(0.75, abs=0.05)
    # Independent draws differ 3 times in 8, from step to step and between the two environments.
    assert (episodes[:, 1:] != episodes[:, :-1]).mean() == pytest.approx(3 / 8, abs=0.08)
    assert (episodes[0::2] != episodes[1::2]).mean() == pytest.approx(3 / 8, abs=0.08)


def test_noise_moves_the_executed_action_and_not_the_label():
    tiny_run(noise=0.1, beta=0.5)
    rows = assert_complete()
    meant = np.where((rows["driver"] == "expert")[:, None], rows["actions"], rows["proposal"])
    assert (rows["executed"] != meant).mean() > 0.5
    assert_allclose(rows["reward"], -np.abs(rows["executed"][:, 0] - rows["step"]), atol=1e-6)


def test_states_that_only_the_learner_reaches_are_novel():
    cloning, dagger = (tiny_run(out=str(beta), beta=beta, rounds=2, labels_per_round=700) for beta in (1, 0))
    assert cloning.rounds[1].novel_fraction < 0.2
    assert dagger.rounds[1].novel_fraction > 0.6


def test_a_round_smaller_than_a_batch_still_trains():
    result = tiny_run(labels_per_round=5, rounds=2, **{"train.batch_size": 256})
    assert [done.labels for done in result.rounds] == [5, 5]
    first, second = (rondel.load_policy("run", index).predict([3, 0.5, 0])[0] for index in range(2))
    assert np.isfinite([first, second]).all()
    assert first != second


def test_a_full_queue_holds_rollouts_back_without_deadlock():
    result = tiny_run(rounds=2, labels_per_round=1200, **{"labeling.max_waiting": 1})
    assert result.labels == 2400


@pytest.mark.parametrize("kind", ["box", "discrete", "multi-discrete", "multi-binary"])
def test_every_action_space_learns(kind):
    settings = {"train.steps": 150, "train.batch_size": 64, "train.learning_rate": 0.01, "max_episode_steps": 20}
    env, expert = partial(toys.Signs, kind), partial(toys.signs, kind)
    assert tiny_run(env=env, expert=expert, rounds=2, labels_per_round=100, **settings).final.score > 0.8


@pytest.mark.parametrize("beta", [0, 0.9], ids=["queued", "live"])
@pytest.mark.parametrize(
    ("expert", "cause"),
    [("raises_if_strayed", "out of ideas"), ("nan_if_strayed", "nan"), ("too_long_if_strayed", r"shape \(3,\)")],
)
def test_a_failing_expert_is_named_and_nothing_bad_is_stored(expert, cause, beta):
    with pytest.raises(rondel.RondelError, match=rf"At step [1-6], the expert '{expert}' .*{cause}") as failure:
        tiny_run(expert=getattr(toys, expert), beta=beta, labels_per_round=200)
    status, rows = rondel.status("run"), rows_of()
    assert (status.state, status.error) == ("failed", str(failure.value))
    # A rollout that fails sends nothing, so only queued states are left waiting.
    assert (status.waiting > 0) == (beta == 0)
    assert_array_equal(rows["actions"][:, 0], rows["step"])


def test_a_simulator_may_change_the_working_directory(tmp_path):
    class Wandering(toys.Echo):
        def step(self, action):
            if self.now:
                os.chdir(tmp_path / "assets")
            return super().step(action)

    Path("assets").mkdir()
    result = tiny_run(env=Wandering)
    assert not list((tmp_path / "assets").iterdir())
    assert_complete(result.folder)


def test_cutting_blocks_and_claims_by_the_clock_changes_no_result(monkeypatch):
    first = tiny_run(beta=0.5, out="first")
    monkeypatch.setattr("rondel_workers.collection._BLOCK_SECONDS", 0)
    monkeypatch.setattr("rondel_workers.labeler._CLAIM_SECONDS", 1e-9)
    second = tiny_run(beta=0.5, out="second")
    assert (first.folder / "policy.safetensors").read_bytes() == (second.folder / "policy.safetensors").read_bytes()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_environment_gives_the_same_rows_however_it_resets(mode):
    def make():
        return SyncVectorEnv([lambda n=n: toys.Echo(n) for n in (2, 3, 5)], copy=False, autoreset_mode=mode)

    result = tiny_run(env=make, beta=0.5, **{"evaluation.episodes": 7})
    rows = assert_complete()
    ended = rows["terminated"]
    assert {*rows["step"][ended]} == {1, 2, 4}
    assert (result.expert_return, result.final.episodes) == (0, 7)
    rondel.export_data("run", "whole", "minari")
    for episode in minari.MinariDataset("whole/data"):
        assert episode.observations[:, toys.STEP].tolist() == list(range(len(episode) + 1))
    with pytest.raises(rondel.RondelError, match="no VectorEnv"):
        tiny_run(env=make, expert=toys.Summing, out="other")
