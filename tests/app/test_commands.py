"""What each command shows and writes, and the Python functions behind them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rondel
from rondel.view import View
from rondel_core.status import State
from tests import toys
from tests.app.harness import HANG_SECONDS, TOYS, output, resets_in, started, tiny_flags, tiny_run, wait_for


def round_lines(text):
    return [line.split() for line in text.splitlines() if line.strip()[:1].isdigit()]


def test_a_run_prints_plain_lines_and_ends_with_a_curve_and_working_code(cli):
    outcome = cli(*tiny_flags(out="my run"), "--beta", "exponential")
    assert (outcome.code, outcome.err) == (0, "")
    assert not {"\x1b", "\r"} & set(outcome.out)
    assert outcome.out.index("The expert's return is 0") < outcome.out.index("novel")
    assert [cells[:3] for cells in round_lines(outcome.out)] == [
        ["0", "1.00", "20"],
        ["1", "0.50", "40"],
        ["2", "0.25", "60"],
    ]
    with Image.open(outcome.out.partition("Learning curve: ")[2].splitlines()[0]) as curve:
        assert curve.format == "PNG"
    names = {"observation": np.zeros(3)}
    exec("\n".join(map(str.strip, outcome.out.partition("Use the policy:")[2].splitlines())), names)
    assert names["action"] in toys.Echo.action_space


def test_a_terminal_shows_the_phase_even_after_a_missed_heartbeat(finished, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    last = rondel.status(finished)
    silent = last.model_copy(update={"state": State.INTERRUPTED, "phase": "train", "rounds": last.rounds[:1]})
    statuses = [silent, silent]
    with View().following(lambda: statuses.pop() if statuses else last):
        wait_for(lambda: not statuses)
    shown = capsys.readouterr().out
    assert "training round 0" in shown
    assert " 60" in shown


def test_flags_override_a_file_whose_paths_are_relative_to_it(cli):
    Path("project").mkdir()
    shutil.copy(TOYS, "project/own.py")
    Path("project/job.toml").write_text(
        'env = "own.py:Echo"\nexpert = "own.py:echo"\nrounds = 9\nlabels_per_round = 9\nworkers = 0\n'
        "[train]\nsteps = 2\n[evaluation]\nepisodes = 9\n"
    )
    assert cli("run", "project/job.toml", "--rounds", 1, "--set", "evaluation.episodes=3").code == 0
    status = rondel.status("runs/own-echo")
    assert (len(status.rounds), status.labels, status.final.episodes) == (1, 9, 3)


def test_runs_get_folders_of_their_own_and_leave_the_callers_randomness_alone():
    np.random.seed(5)
    first, second = (tiny_run(out=None, rounds=1, seed=seed).folder for seed in (1, 2))
    assert np.random.random() == np.random.RandomState(5).random()
    assert (first.name, second.name) == ("toys-echo", "toys-echo-2")
    assert (first / "policy.safetensors").read_bytes() != (second / "policy.safetensors").read_bytes()


def test_a_target_score_stops_the_run_early():
    result = tiny_run(rounds=20, target_score=0.01, **{"train.steps": 50})
    assert result.target_reached
    assert len(result.rounds) < 20


def test_status_shows_a_folders_run(cli, finished):
    status = json.loads(cli("status", finished, "--json").out)
    assert (status["state"], status["labels"], status["expert_return"]) == ("finished", 60, 0)
    assert status["random_return"] < 0
    assert status["best_round"] == max(status["rounds"], key=lambda done: done["score"])["index"]
    for index, done in enumerate(status["rounds"]):
        assert (done["index"], done["beta"], done["labels"]) == (index, float(index == 0), 20)
        assert done["return_mean"] < 0
        assert 0 <= done["novel_fraction"] <= 1
        assert min(done["seconds"][phase] for phase in ("collect", "train", "evaluate")) > 0

    shown = cli("status", finished).out
    assert len(round_lines(shown)) == 3
    assert "Finished. 60 labels." in shown
    assert cli("status", finished, "--watch").out == shown
    assert json.loads(cli("status", finished, "--watch", "--json").out) == status


def test_evaluate_plays_the_chosen_policy_on_unused_seeds(cli):
    result = tiny_run(env_kwargs={"log": "resets"})
    used = {reset["start"] for reset in resets_in("resets")}
    Path("resets").unlink()
    best = json.loads(cli("evaluate", "run", "--episodes", 5, "--json").out)
    assert best["episodes"] == 5
    assert best["score"] == pytest.approx(1 - best["return_mean"] / result.random_return)
    assert len({reset["start"] for reset in resets_in("resets")} - used) == 5
    by_round = [rondel.evaluate("run", 5, round=index).return_mean for index in range(3)]
    assert by_round.index(best["return_mean"]) == result.best_round
    assert rondel.evaluate("run", 5, seed=1).return_mean != best["return_mean"]
    assert "over 2 episodes" in cli("evaluate", "run").out
    assert "no policy of round 3" in cli("evaluate", "run", "--round", 3).err


def test_check_measures_an_expert_and_stores_nothing(cli):
    found = json.loads(cli("check", "--env", f"{TOYS}:Echo", "--expert", f"{TOYS}:echo", "--json").out)
    assert found["random_return"] < found["expert_return"] == 0
    assert "500.0 ± 0.0 over 2 episodes" in cli("check", "cartpole", "--episodes", 2).out
    assert not list(Path().iterdir())


def test_export_writes_one_row_per_labeled_step(cli, finished):
    assert "60 labeled steps" in cli("export", "data", finished, "new/labels.npz").out
    with np.load("new/labels.npz", allow_pickle=False) as file:
        names = ("observations", "actions", "executed", "driver", "episode", "step", "round")
        assert {len(file[name]) for name in names} == {60}
        np.testing.assert_array_equal(file["actions"][:, 0], file["step"])
        np.testing.assert_array_equal(file["driver"] == "expert", file["round"] == 0)


def test_a_policy_answers_one_observation_or_a_batch(finished):
    batch = np.array([[step, 0.5, 0] for step in range(4)], np.float32)
    policy = rondel.load_policy(finished)
    actions, state = policy.predict(batch)
    assert (actions.shape, state) == ((4, 1), None)
    assert policy.predict(batch[2])[0] == pytest.approx(actions[2], abs=1e-5)
    best = rondel.status(finished).best_round
    for same in (rondel.load_policy(finished, best), rondel.load_policy(finished / "policy.safetensors")):
        np.testing.assert_array_equal(same.predict(batch)[0], actions)
    with pytest.raises(rondel.RondelError, match=r"shape \(3,\)"):
        policy.predict(batch[:, :2])


def test_using_a_policy_imports_neither_torch_nor_ray_nor_grpc_nor_sqlalchemy(finished):
    script = "import sys, rondel; rondel.load_policy(sys.argv[1]).predict([0, 0, 0]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, finished], text=True, timeout=HANG_SECONDS)
    assert {"torch", "ray", "grpc", "sqlalchemy"} & set(modules.split()) == set()


def test_a_folder_of_runs_is_served_as_one_list(tmp_path):
    for name, rounds in (("first", 1), ("second", 2)):
        tiny_run(out=f"runs/{name}", rounds=rounds)
    with started("serve", "runs") as process:
        wait_for(lambda: "Ctrl-C" in output(), process)
        link = re.search(r"http://\S+", output())[0]
        assert [len(rondel.status(link, run=name).rounds) for name in ("first", "second")] == [1, 2]


def test_the_vision_students_example_learns_chunks_through_its_own_encoder(cli):
    example = Path(__file__).parents[2] / "examples" / "vision_student.py"
    policy = ["keys=camera", f"encoder={example}:Keypoints", "horizon=2"]
    flags = [*(f"--set=policy.{one}" for one in policy), "--set=train.steps=100", "--rounds=2", "--workers=0"]
    assert cli("run", "--env", f"{example}:Beacon", "--expert", f"{example}:teacher", "--out=run", *flags).code == 0
    assert json.loads(cli("evaluate", "run", "--json", "--set=policy.execute=2").out)["score"] > 0.8
