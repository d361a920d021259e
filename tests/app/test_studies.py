"""Each study at a tiny size, through the files that it leaves."""

import csv
import json
from pathlib import Path

import pytest
from PIL import Image

import rondel
from tests import toys
from tests.app.harness import TOYS

SMALL = {"rounds": 2, "labels_per_round": 28, "train.steps": 10, "seeds": 1, "jobs": 1, "quiet": True}


def means(findings, measure):
    return {(row.series, row.x): row.mean for row in findings.rows if row.measure.startswith(measure)}


def test_the_command_runs_seeds_in_parallel_on_a_users_task_and_writes_a_table_and_a_plot(cli):
    Path("=1+1.py").write_text(Path(TOYS).read_text())
    small = ["--set=rounds=2", "--set=labels_per_round=140", "--set=train.steps=10", "--seeds=2", "--jobs=2"]
    outcome = cli("study", "covariate-shift", "--env", "=1+1.py:Echo", "--expert", f"{TOYS}:echo", *small)
    assert outcome.code == 0
    assert "4/4" in outcome.out
    assert "score under pushes" in outcome.out
    found = json.loads(Path("studies/covariate-shift/results.json").read_text())
    with Path("studies/covariate-shift/results.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert found["complete"]
    assert [float(row["mean"]) for row in table] == [row["mean"] for row in found["rows"]]
    assert {row["task"] for row in table} == {"'=1+1.py:Echo"}
    assert all(row["low"] <= row["mean"] == sum(row["by_seed"].values()) / 2 <= row["high"] for row in found["rows"])

    scores = {(row["series"], row["x"]): row["by_seed"] for row in found["rows"] if row["measure"] == "score"}
    assert set(scores) == {(way, labels) for way in ("cloning", "DAgger") for labels in (140, 280)}
    assert scores["cloning", 140] == scores["DAgger", 140]
    assert scores["cloning", 280] != scores["DAgger", 280]
    assert Image.open("studies/covariate-shift/plot.png").width > 1000
    assert rondel.status("studies/covariate-shift/runs/1-1.py-echo-dagger-seed-1").labels == 280


def test_states_spread_as_the_expert_drives_less():
    findings = rondel.study(
        "beta-sweep", env=toys.Echo, expert=lambda obs: obs[:1], **SMALL | {"labels_per_round": 280}
    )
    novel = means(findings, "share of states")
    assert novel["DAgger", 0] > novel["DAgger", 0.5] > novel["DAgger", 1]
    assert means(findings, "spread")["DAgger", 1] == pytest.approx(1, abs=0.25)


def test_on_fork_a_mixture_succeeds_where_regression_fails():
    findings = rondel.study("policies", "fork", seeds=1, jobs=1, quiet=True, beta=1, policy="mixture", rounds=3)
    assert means(findings, "score")["cloning", "mixture"] > 0.9
    findings = rondel.study("policies", "fork", seeds=1, jobs=1, quiet=True, beta=1, policy="mlp", rounds=3)
    assert means(findings, "labels") == {("cloning", "mlp"): 3000}
    assert [row.mean < 0.7 for row in findings.rows if row.measure.startswith("score")] == [True, True]


def test_only_the_kinds_that_fit_are_compared():
    Path("mine.toml").write_text('task = "trap"\nbeta = 0.5\nout = "runs/mine"')
    findings = rondel.study("policies", "mine.toml", **SMALL)
    assert not Path("runs").exists()
    assert set(means(findings, "milliseconds")) == {("cloning", "mlp"), ("DAgger", "mlp")}


def test_a_mistake_costs_cloning_the_episode_and_dagger_one_step():
    findings = rondel.study("horizon", seeds=1, jobs=1, quiet=True, env_kwargs={"length": 32})
    assert means(findings, "cost") == pytest.approx({("cloning", 32): 31 / 8, ("DAgger", 32): 1 / 8}, rel=0.2)


def test_clonings_error_compounds_and_daggers_does_not():
    small = {"seeds": 1, "jobs": 1, "quiet": True, "rounds": 3, "labels_per_round": 2000, "noise": 0, "policy": "mlp"}
    findings = rondel.study("compounding", env_kwargs={"plant": 1}, **small)
    growth = means(findings, "its growth")
    assert growth["cloning", ""] > 1.1
    assert max(growth["DAgger", ""], growth["chunks", ""], growth["zero action", ""]) < 1.05


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["policy"], "Did you mean 'policies'"),
        (["horizon", "racetrack"], "runs only on trap"),
        (["policies", "--size", "huge"], "quick or full"),
        (["policies", "--seeds", "0"], "1 to 1,000 seeds"),
        (["beta-sweep", "racetrack", "--set", "beta=0.1"], "varies beta"),
        (["beta-sweep", "racetrack", "--expert", "human"], "scripted expert"),
        (["policies", "--env", "CartPole-v1"], "give both --env and --expert"),
        (["policies", "fork", "--out", "."], "is not empty"),
    ],
)
def test_bad_input_is_refused_before_any_run(cli, arguments, message):
    Path("notes.txt").touch()
    outcome = cli("study", *arguments)
    assert (outcome.code, message in outcome.err) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["notes.txt"]
