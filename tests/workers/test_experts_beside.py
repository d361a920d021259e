"""Experts with memory, with privileged state and with plans, and the chunks that are learned from them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rondel
from rondel_core.columns import take
from tests import modules, toys
from tests.app.harness import TOYS, rows_of, samples_of, tiny_run


def test_an_expert_with_memory_sees_each_episode_whole_though_a_third_is_labeled():
    selection = {"selection.rule": "uniform", "selection.rate": 0.33, "selection.spacing": 0}
    result = tiny_run(expert=f"{TOYS}:Summing", **selection, **{"rollout.envs": 4})
    rows = rows_of()
    # Every action is off, so each step but an episode's first has strayed.
    alone = ((rows["step"] + 1) * rows["observations"][:, toys.START] + rows["step"]) / 10
    assert_allclose(rows["actions"][:, 0], alone, atol=1e-5)
    assert result.labels == len(alone) == 60
    assert sum(rows["step"][rows["episode"] == one].max() + 1 for one in set(rows["episode"])) > 100


@rondel.batched
def all_answers(observations, info):
    return [[one["answer"]] for one in info]


@pytest.mark.parametrize(
    "expert",
    [lambda observation, info: [info["answer"]], lambda env, observation: [env.unwrapped.answer], all_answers],
    ids=["info", "simulator", "batched"],
)
def test_a_privileged_teacher_labels_each_steps_true_state_for_a_student_with_one_key(expert):
    tiny_run(env=toys.Secretive, expert=expert, beta=0.3, policy={"keys": ["image"]})
    rows = rows_of()
    assert_allclose(rows["actions"][:, 0], rows["observations/vector"][:, :2].sum(1), atol=1e-5)
    assert set(samples_of(1)) == {"observations/image", "actions", "valid", "episode"}
    assert rondel.load_policy("run").predict({"image": rows["observations/image"][0]})[0].shape == (1,)
    assert rondel.evaluate("run", 2, env=toys.Secretive, expert=expert).episodes == 2


def test_a_history_carries_on_across_rounds_and_the_policy_acts_on_the_same_one():
    tiny_run(labels_per_round=10, policy={"history": 3})
    rows = rows_of()
    for index in (1, 2):
        samples, policy = samples_of(index), rondel.load_policy("run", index - 1)
        steps = samples["actions"][:, 0]
        assert_array_equal(samples["observations"][..., toys.STEP], np.maximum(steps + np.arange(-2, 1), 0))
        for episode, step, window in zip(samples["episode"], steps[:, 0], samples["observations"], strict=True):
            state = None
            for observation in window:
                action, state = policy.predict(observation, state)
            assert_allclose(
                rows["proposal"][(rows["episode"] == episode) & (rows["step"] == step)][0], action, atol=1e-4
            )


def chunks(samples):
    return [chunk[valid, 0].tolist() for chunk, valid in zip(samples["actions"], samples["valid"], strict=True)]


def test_without_a_plan_only_driven_stretches_fill_a_chunk():
    tiny_run(rounds=2, labels_per_round=14, policy={"horizon": 3})
    assert chunks(samples_of(0))[::2] == [[0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 5], [4, 5, 6], [5, 6], [6]]
    assert {len(chunk) for chunk in chunks(samples_of(1))} == {1}


def test_under_noise_no_stretch_is_a_plan_so_one_step_is_executed():
    tiny_run(rounds=1, noise=0.1, expert=lambda observation: observation[:1] + 2, policy={"horizon": 4})
    assert rondel.load_policy("run").policy.reach == 1


@pytest.mark.parametrize("how", [{"beta": 0}, {"beta": 0.5}, {"beta": 1, "noise": 0.1}], ids=str)
def test_a_restored_simulator_gives_the_real_plan_and_its_calls_are_labels(how):
    calls = []

    def expert(observation):
        calls.append(1)
        return toys.cautious_echo(observation)

    def real_plan(observation):
        env, plan = toys.Echo(), []
        env.reset()
        env.now = int(observation[toys.STEP])
        while len(plan) < 4 and env.now < env.length:
            plan.append(float(toys.cautious_echo(observation)[0]))
            observation = env.step(plan[-1:])[0]
        return plan

    result = tiny_run(
        env=toys.Restorable, expert=expert, labels_per_round=41, policy={"horizon": 4, "execute": 3}, **how
    )
    samples = samples_of(2)
    found = chunks(samples)
    for chunk, window in zip(found, samples["observations"], strict=True):
        assert chunk == real_plan(window[0])[: len(chunk)]
    assert any(
        len(chunk) > 1 and chunk[0] == 0 and step > 0
        for chunk, step in zip(found, samples["observations"][:, 0, 0], strict=True)
    )
    assert [done.labels for done in result.rounds] == [41] * 3
    # Besides, the expert is tried once and plays four episodes of 7 steps as the yardstick.
    assert len(calls) == result.labels + 1 + 4 * 7
    assert (1 + rows_of()["planned"]).sum() == result.labels


def test_many_environments_between_two_rollouts_do_not_end_the_run():
    settings = {"rollout.envs": 100, "demonstration_labels": 100, "env_kwargs.length": 40, "rounds": 2}
    result = tiny_run(env=toys.Restorable, labels_per_round=40, policy={"horizon": 30, "execute": 30}, **settings)
    assert [done.labels for done in result.rounds] == [100, 40]


def test_a_trained_policy_can_be_made_to_act_otherwise():
    tiny_run(rounds=1, policy={"horizon": 4, "execute": 4})
    assert rondel.evaluate("run", 2, execute=1).return_mean != rondel.evaluate("run", 2).return_mean
    for change, message in (({"horizon": 2}, "but not horizon"), ({"execute": 9}, r"policy\.execute is 9")):
        with pytest.raises(rondel.RondelError, match=message):
            rondel.load_policy("run", **change)


@rondel.planner
def countdown(observation):
    return [[observation[toys.STEP]], [9], [8], [7]][: 7 - int(observation[toys.STEP])]


@pytest.mark.parametrize("beta", [0, 0.5], ids=["queued", "live"])
def test_a_planners_plan_is_one_label(beta):
    result = tiny_run(env=toys.Restorable, expert=countdown, beta=beta, policy={"horizon": 3})
    for index in range(3):
        assert all(chunk == [chunk[0], 9, 8][: 7 - int(chunk[0])] for chunk in chunks(samples_of(index)))
    rows = rows_of()
    assert result.labels == len(rows["step"]) == 60
    assert (rows["plan"][rows["planned"] == 2, :, 0] == [9, 8]).all()


def test_the_learner_plans_anew_after_each_step_that_the_expert_drives():
    tiny_run(rounds=2, labels_per_round=70, beta=0.4, policy={"horizon": 3, "execute": 3})
    rows, policy, state = rows_of(), rondel.load_policy("run", 0), None
    rows = take(rows, rows["round"] == 1)
    for row, driver in enumerate(rows["driver"]):
        action, state = policy.predict(rows["observations"][row], state if rows["step"][row] else None)
        assert_allclose(rows["proposal"][row], action, atol=1e-4)
        state = state if driver == "learner" else None


@pytest.mark.parametrize("kind", ["mixture", "energy", "diffusion", modules.Network])
def test_every_kind_runs_with_history_chunks_and_selection_and_a_seed_repeats(kind):
    settings = {"env": toys.Restorable, "beta": 0.3, "selection": {"rule": "disagreement", "rate": 0.5}, "rounds": 2}
    policy = {"kind": kind, "history": 2, "horizon": 2, "blend": True, "hidden": [8], "members": 2}
    first, second = (tiny_run(out=out, policy=policy, **settings).folder / "policy.safetensors" for out in "ab")
    assert first.read_bytes() == second.read_bytes()
    assert rondel.resume("a", rounds=3, quiet=True).labels == 60
    assert rondel.load_policy(first, trust_code=True).predict([1, 0.5, 0])[0] in toys.Echo.action_space


def test_a_single_file_may_not_name_code_unless_it_is_trusted():
    tiny_run(rounds=1, policy=modules.Network)
    assert rondel.load_policy("run").policy.config.kind.endswith("modules:Network")
    with pytest.raises(rondel.RondelError, match="trust_code=True"):
        rondel.load_policy("run/policy.safetensors")


def test_a_policy_that_does_not_fit_is_refused_before_anything_is_stored():
    with pytest.raises(rondel.RondelError, match="kinds that fit it: mlp"):
        rondel.run("cartpole", policy="diffusion", workers=0, out="run")
    assert not Path("run").exists()


def test_queries_are_withdrawn_when_the_mended_expert_needs_its_simulator():
    def expert(observation):
        return toys.raises_if_strayed(observation)

    with pytest.raises(rondel.RondelError, match="out of ideas"):
        tiny_run(expert=expert)
    assert rondel.status("run").waiting

    def expert(observation, env):
        return [env.unwrapped.now]

    assert rondel.resume("run", expert=expert, quiet=True).labels == 60
    rows = rows_of()
    assert_array_equal(rows["actions"][:, 0], rows["step"])
