"""Demonstrations in, and data and policies out."""

import os
import subprocess
import sys
from pathlib import Path

import av
import gymnasium
import minari
import numpy as np
import onnxruntime
import pandas
import pytest
from minari.data_collector import EpisodeBuffer
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from tensorboardX.proto.event_pb2 import Event

import rondel
from rondel_core.sections import KINDS
from tests import toys
from tests.app.harness import TOYS, assert_complete, rows_of, tiny_flags, tiny_run

SOME = {
    "observations": [[step, 0.5, 0] for step in range(7)] * 12,
    "actions": [*range(7)] * 12,
    "step": [*range(7)] * 12,
}
ALONE = """
import sys
sys.modules["torch"] = sys.modules["rondel"] = sys.modules["rondel_core"] = None
import gymnasium, onnxruntime

model, env, total, over = onnxruntime.InferenceSession("pole.onnx"), gymnasium.make("CartPole-v1"), 0, False
observation, _ = env.reset(seed=0)
while not over:
    observation, reward, *ends, _ = env.step(model.run(None, {"observations": observation[None]})[0][0])
    total, over = total + reward, any(ends)
print(total)
"""


def pairs(folder):
    rows = rows_of(folder)
    return sorted(np.c_[rows["observations"], rows["actions"], rows["executed"]].tolist())


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    """A run in which the learner drives, and only some states are labeled."""
    return tiny_run(
        out=tmp_path_factory.mktemp("sparse") / "run",
        **{"selection.rule": "uniform", "selection.rate": 0.5, "selection.spacing": 0},
    ).folder


def test_demonstrations_are_round_0_and_dagger_goes_on_from_them_within_its_budget():
    seen = []
    result = tiny_run(demos=[SOME, SOME], tensorboard=True, on_round=seen.append, **{"budget.labels": 30})
    assert [done.labels for done in result.rounds] == [done.labels for done in seen] == [168, 20, 10]
    rows = rows_of()
    assert len({*zip(rows["episode"], rows["step"], strict=True)}) == 198
    np.testing.assert_array_equal(rows["actions"][:, 0], rows["step"])
    (log,) = Path("run/tensorboard").iterdir()
    data, steps = log.read_bytes(), []
    while data:
        event = Event.FromString(data[12 : (end := 12 + int.from_bytes(data[:8], "little"))])
        steps, data = steps + [event.step for value in event.summary.value if value.tag == "score"], data[end + 4 :]
    assert steps == [168, 188, 198]


def test_with_no_environment_it_trains_and_reports_a_held_out_loss(cli):
    np.savez("some.npz", **SOME | {"actions": np.array(SOME["actions"]) + 0.5})
    done = cli("run", "--demos", "some.npz", "--set", "train.steps=150")
    assert (done.code, "84 pairs in 12 episodes" in done.out, "held out" in done.out) == (0, True, True)
    assert 0 < rondel.status("runs/some").rounds[0].held_out_loss < 0.1
    assert rondel.load_policy("runs/some").predict([3, 0.5, 0])[0] == pytest.approx(3.5, abs=0.2)
    assert "with --env" in cli("evaluate", "runs/some").err
    assert rondel.evaluate("runs/some", 2, env=toys.Echo).episodes == 2
    assert "only round 0" in cli("run", "--demos", "some.npz", "--rounds", 2).err


def test_with_no_environment_a_resume_reports_only_the_new_round(cli):
    seen = []
    rondel.run(demos=SOME, out="run", quiet=True, on_round=seen.append, train={"steps": 5})
    assert cli("retract", "run", "--episode", 0).code == 0
    rondel.resume("run", quiet=True, on_round=seen.append)
    assert [done.index for done in seen] == [0, 1]


def test_one_bad_recording_stores_nothing(cli):
    np.savez("good.npz", **SOME)
    np.savez("bad.npz", **SOME | {"actions": np.full(84, 99.0)})
    refused = cli(*tiny_flags(), "--demos", "good.npz", "--demos", "bad.npz")
    assert (refused.code, "bad.npz: 84 actions are outside" in refused.err, Path("run").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("name", "kind"), [("x.npz", None), ("x.parquet", None), ("x", "lerobot"), ("x", "minari"), (None, None)]
)
def test_every_export_comes_back_with_the_same_labels(sparse, name, kind):
    assert name is None or rondel.export_data(sparse, name, kind) == 60
    tiny_run(demos=name or sparse, rounds=1)
    theirs, ours = pairs(sparse), pairs("run")
    if name is None:
        assert rows_of()["step"].tolist() == rows_of(sparse)["step"].tolist()
    # Minari's last observation of an unfinished episode has no action.
    assert ours == theirs if kind != "minari" else len(ours) >= 58 and all(one in theirs for one in ours)


def test_minaris_own_loader_finds_only_transitions_that_happened(sparse, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    rondel.export_data(sparse, "echo-v0", "minari")
    episodes = list(minari.load_dataset("echo-v0"))
    assert sum(one.infos["labeled"].sum() for one in episodes) == 60
    for one in episodes:
        now, then = one.observations[:-1], one.observations[1:]
        np.testing.assert_array_equal(then[:, toys.STEP], now[:, toys.STEP] + 1)
        np.testing.assert_array_equal(then[:, toys.STRAYED], one.actions[:, 0] != now[:, toys.STEP])
        np.testing.assert_array_equal(
            one.infos["label"][one.infos["labeled"], 0], one.observations[one.infos["labeled"], 0]
        )
        assert one.terminations[-1] == (then[-1, toys.STEP] == 7) != one.truncations[-1]
    assert any(one.terminations[-1] for one in episodes)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_dataset_that_minari_wrote_is_read(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))
    seen = np.float32([[step, 0, 0] for step in range(4)])
    buffer = EpisodeBuffer(
        observations=seen,
        actions=seen[:3, :1],
        rewards=[0] * 3,
        terminations=[False, False, True],
        truncations=[False] * 3,
    )
    spaces = {"observation_space": toys.Echo.observation_space, "action_space": toys.Echo.action_space}
    minari.create_dataset_from_buffers("lab/echo-v0", [buffer, buffer], **spaces)
    tiny_run(demos="lab/echo-v0", rounds=1)
    assert (rows_of()["actions"][:, 0].tolist(), rows_of()["terminated"].sum()) == ([0, 1, 2] * 2, 2)


def test_pictures_and_choices_go_through_lerobot_exactly():
    mixed = {"env": f"{TOYS}:Mixed", "expert": f"{TOYS}:mixed_echo", "rounds": 1}
    tiny_run(**mixed, out="first", wrappers=f"{TOYS}:Enlarged")
    rondel.export_data("first", "dataset", "lerobot")
    assert pandas.read_parquet("dataset/meta/tasks.parquet").index.tolist() == ["toys.py:Mixed"]
    tiny_run(**mixed, demos="dataset", wrappers=[{"name": f"{TOYS}:Enlarged", "kwargs": {"times": 3}}])
    first, second = rows_of("first"), rows_of()
    assert first["observations/image"].shape[1:] == (18, 18, 3)
    for name in "observations/image", "observations/count", "observations/vector", "actions", "terminated":
        np.testing.assert_array_equal(first[name], second[name], strict=True)


def test_exports_are_filtered(cli, finished):
    def exported(*filters):
        assert cli("export", "data", finished, "x.parquet", *filters).code == 0
        return pandas.read_parquet("x.parquet")

    assert {*exported("--rounds", "0, 2-9")["round"]} == {0, 2}
    everything, corrections = exported("--labeler", "expert"), exported("--corrections")
    wrong = (everything["round"] > 0) & (np.abs(np.stack(everything["actions"] - everything["proposal"])[:, 0]) > 1)
    assert 0 < len(corrections) == wrong.sum() < 60
    assert "pass the filters" in cli("export", "data", finished, "y", "--format", "minari", "--labeler", "ada").err
    assert "0,3-5" in cli("export", "data", finished, "y.npz", "--rounds", "last").err
    assert os.listdir() == ["x.parquet"]  # noqa: PTH208


@pytest.mark.parametrize(
    "policy",
    [*({"kind": kind} for kind in KINDS[1:]), {"kind": "energy", "sampler": "langevin", "history": 2, "horizon": 3}],
    ids=str,
)
def test_each_kind_acts_the_same_as_onnx(policy):
    tiny_run(policy=policy, rounds=1)
    assert rondel.export_policy("run", "policy.onnx") >= 0.97
    seen = np.float32([[3, 0.5, 0], [5, 0.1, 1], [0, 0.9, 0]])
    given = seen[:, None].repeat(2, 1) if "history" in policy else seen
    (actions,) = onnxruntime.InferenceSession("policy.onnx").run(None, {"observations": given})
    np.testing.assert_allclose(actions.reshape(3, -1)[:, :1], rondel.load_policy("run").predict(seen)[0], atol=2e-3)
    assert b"rondel_core" not in Path("policy.onnx").read_bytes()


def test_a_policy_with_images_and_choices_is_exported_too():
    tiny_run(env=f"{TOYS}:Mixed", expert=f"{TOYS}:mixed_echo", wrappers=f"{TOYS}:Enlarged", rounds=1)
    assert rondel.export_policy("run", "policy.onnx") == 1
    with pytest.raises(rondel.RondelError, match="SB3 can take only"):
        rondel.export_policy("run", "policy.zip")


@pytest.mark.filterwarnings("ignore:.*Monitor")
def test_a_policy_is_taken_to_onnx_to_sb3_to_a_video_and_to_a_new_run(cli):
    rondel.run("cartpole", workers=0, rounds=2, out="pole", quiet=True, evaluation={"episodes": 2})
    assert cli("export", "policy", "pole", "pole.onnx").code == cli("export", "policy", "pole", "pole.zip").code == 0
    env = gymnasium.make("CartPole-v1")
    assert (
        evaluate_policy(rondel.load_policy("pole"), env, 2)[0]
        == evaluate_policy(PPO.load("pole.zip"), env, 2)[0]
        == 500
    )
    assert subprocess.check_output([sys.executable, "-c", ALONE], text=True) == "500.0\n"
    PPO.load("pole.zip", env, n_steps=64, n_epochs=1).learn(64)

    again = {"workers": 0, "rounds": 1, "labels_per_round": 1, "max_episode_steps": 200, "quiet": True}
    again |= {"train": {"steps": 1}, "evaluation": {"episodes": 2}}
    assert rondel.run("cartpole", start_from="pole", **again).final.return_mean == 200
    assert rondel.run("cartpole", out="short", **again).final.return_mean < 50
    with pytest.raises(rondel.RondelError, match="does not fit this run"):
        tiny_run(start_from="pole")

    for name in "film.mp4", "film.gif", "film.webm":
        length = rondel.evaluate("short", 1, video=name).return_mean
        with av.open(name) as film:
            assert len(list(film.decode(video=0))) == length + 1
    assert "must end in" in cli("evaluate", "short", "--video", "film.avi").err


def test_sb3_gets_the_scales_of_continuous_actions(finished):
    rondel.export_policy(finished, "echo.zip")
    seen = np.float32([[3, 0.5, 0], [5, 0.1, 1]])
    theirs = PPO.load("echo.zip").predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(theirs, rondel.load_policy(finished).predict(seen)[0], atol=1e-4)
    assert_complete(finished)
