"""A user's mistake gives one message that names it, a non-zero exit and no traceback, and leaves nothing behind."""

import shutil
import socket
from pathlib import Path

import pytest

import rondel
from tests import toys
from tests.app.harness import TOYS, tiny_flags


def assert_refused(outcome, *words):
    assert outcome.code != 0
    assert len([line for line in outcome.err.splitlines() if line.startswith("Error: ")]) == 1
    assert "Traceback" not in outcome.err
    for word in words:
        assert word in outcome.err


CASES = {
    "nothing named": (["run", "--workers=0"], "--env and --expert"),
    "unknown task": (["run", "racetrak"], "Did you mean 'racetrack'?"),
    "missing config file": (["run", "absent.toml"], "absent.toml"),
    "unknown environment": (tiny_flags(env="CartPol-v1"), "CartPole"),
    "unknown environment argument": (tiny_flags(**{"env_kwargs.lenght": 3}), "lenght"),
    "unknown key": (tiny_flags(**{"train.step": 3}), "Did you mean 'train.steps'?"),
    "pair without a value": ([*tiny_flags(), "--set", "rounds"], "key=value"),
    "unknown flag": (["run", "cartpole", "--round", "3"], "--rounds"),
    "not a number": ([*tiny_flags(), "--rounds", "many"], "valid integer"),
    "no rounds": ([*tiny_flags(), "--rounds", "0"], "rounds must be"),
    "beta above 1": ([*tiny_flags(), "--beta", "1.5"], "from 0 to 1"),
    "unknown policy": ([*tiny_flags(), "--policy", "forest"], "mlp, mixture"),
    "unsupported space": (tiny_flags(env=f"{TOYS}:Wordy"), "not supported"),
    "missing expert": (tiny_flags(expert=f"{TOYS}:ecko"), "Did you mean 'echo'?"),
    "expert that does not fit": (tiny_flags(expert=f"{TOYS}:too_long"), "needs shape (1,)"),
    "expert that raises": (tiny_flags(expert=f"{TOYS}:raises"), "out of ideas (toys.py, line"),
    "unknown database": ([*tiny_flags(), "--db", "mysql://here"], "postgresql://"),
    "database in a missing folder": ([*tiny_flags(), "--db", "sqlite:///absent/x.db"], "absent/x.db"),
    "check with a misfit": (["check", "--env", "CartPole-v1", "--expert", f"{TOYS}:too_long"], "Discrete(2)"),
    "resume of no run": (["resume", "absent"], "absent is not a run's folder"),
    "folder as a setting": (["resume", "absent", "--set", "folder=x"], "not given with --set"),
    "status of no run": (["status", "absent"], "absent is not a run's folder"),
    "status in no one's home": (["status", "~no-such-user/run"], "is not a run's folder"),
    "status of a link without a token": (["status", "http://127.0.0.1:1"], "no token"),
    "evaluation of no run": (["evaluate", "absent"], "absent is not a run's folder"),
    "unknown export format": (["export", "data", "absent", "x.csv"], "npz"),
    "export to no one's home": (["export", "data", "absent", "~no-such-user/x.npz"], "is not a run's folder"),
    "nothing to serve": (["serve"], "--db"),
    "missing database to serve": (["serve", "--db", "sqlite:///typo.db"], "typo.db does not exist"),
}


@pytest.mark.parametrize(("arguments", "words"), CASES.values(), ids=CASES)
def test_a_mistake_is_explained(cli, arguments, words):
    assert_refused(cli(*arguments), words)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("setting", ["service.http_port", "service.grpc_port"])
def test_a_port_in_use_is_refused(cli, setting):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_refused(cli(*tiny_flags(**{setting: port})), str(port), setting)
    assert not list(Path().iterdir())


def test_an_existing_run_is_never_overwritten(cli, finished):
    def contents():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    shutil.copytree(finished, "run")
    before = contents()
    outcome = cli(*tiny_flags())
    assert_refused(outcome, "rondel resume run")
    assert outcome.code == 2
    assert contents() == before


@pytest.mark.parametrize(("mine", "words"), [("run", "Cannot create"), ("run/policy.safetensors", "would overwrite")])
def test_a_users_own_file_is_never_overwritten(cli, mine, words):
    Path(mine).parent.mkdir(exist_ok=True)
    Path(mine).write_text("mine")
    assert_refused(cli(*tiny_flags()), words)
    assert Path(mine).read_text() == "mine"


def test_an_export_never_replaces_the_runs_own_files(cli, finished):
    shutil.copytree(finished, "run")
    assert_refused(cli("export", "data", "run", "run/rondel.db", "--format", "npz"), "part of the run")
    assert rondel.status("run").labels == 60


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("run.json", "{", "Cannot read"),
        ("run.json", '{"format": 99, "run_id": "x"}', "newer Rondel"),
        ("rondel.db", "not a database, though long enough to have a header " * 9, "not a database"),
        ("policy.safetensors", "cut short", "damaged"),
    ],
    ids=["manifest", "newer manifest", "database", "policy"],
)
def test_a_damaged_folder_is_explained(cli, finished, name, text, words):
    shutil.copytree(finished, "run")
    Path("run", name).write_text(text)
    assert_refused(cli("evaluate", "run"), words)


def test_one_environment_is_not_taken_for_a_factory():
    with pytest.raises(rondel.RondelError, match="function that returns a new one"):
        rondel.run(env=toys.Echo(), expert=toys.echo, workers=0)
