import os
import signal
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from sqlalchemy import make_url

import rondel
from rondel_workers.trainer import TrainerWorker
from tests import toys
from tests.app.harness import HANG_SECONDS, TOYS, assert_complete, keys_of, rows_of, tiny_flags, tiny_run
from tests.app.sabotage import striking


@pytest.mark.parametrize("phase", ["collect", "train", "evaluate"])
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_a_stopped_run_resumes_with_no_label_lost_or_doubled(cli, finished, phase, blow):
    if blow == signal.SIGINT:
        with striking(phase, blow):
            outcome = cli(*tiny_flags())
        assert outcome.code == 130
        assert "rondel resume run" in outcome.out
    else:
        variables = os.environ | {"PYTHONPATH": str(Path(TOYS).parents[1])}
        command = [sys.executable, "-m", "tests.app.sabotage", phase]
        assert subprocess.run(command, env=variables, timeout=HANG_SECONDS).returncode == -blow

    status, before = rondel.status("run"), rows_of()
    assert (status.state, status.phase) == ("interrupted", phase)
    assert status.labels == len(before["step"]) == 20 + int(Path("acknowledged").read_text())
    assert status.labels + status.waiting == 40

    assert cli("resume", "run").code == 0
    assert set(keys_of(before)) < set(keys_of(assert_complete()))
    # Round 1 had all its steps, so it must train the very policy of a run that never stopped.
    checkpoint = "checkpoints/round-0001.safetensors"
    assert Path("run", checkpoint).read_bytes() == (finished / checkpoint).read_bytes()


def test_a_trainer_that_raises_fails_the_run_which_can_then_resume(cli, monkeypatch):
    train = TrainerWorker.train

    def overheat(worker, order):
        if order.round == 2:
            raise MemoryError("no room for the batch")
        train(worker, order)

    with monkeypatch.context() as patch:
        patch.setattr(TrainerWorker, "train", overheat)
        with pytest.raises(MemoryError):
            tiny_run()
    shown = cli("status", "run").out
    assert "Failed while training round 2" in shown
    assert "no room for the batch" in shown
    assert rondel.resume("run", quiet=True).error is None
    assert_complete()


def test_a_finished_run_goes_on_only_when_asked_even_if_moved(cli):
    tiny_run(rounds=1)
    Path("run").rename("moved")
    assert "This run has finished" in cli("resume", "moved").out
    assert_complete("moved", rounds=1)
    assert cli("resume", "moved", "--rounds", 2).code == 0
    assert_complete("moved", rounds=2)


def test_a_changed_environment_argument_is_refused_with_the_difference(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Echo-v0", EnvSpec("Echo-v0", toys.Echo, kwargs={"length": 7}))
    tiny_run(env="Echo-v0", rounds=1)
    with pytest.raises(rondel.RondelError, match=r"env_kwargs\.length was None and would be 4"):
        rondel.resume("run", rounds=2, env_kwargs={"length": 4})
    gymnasium.registry["Echo-v0"].kwargs["length"] = 5
    with pytest.raises(rondel.RondelError, match="length was 7 and is now 5"):
        rondel.resume("run", rounds=2)
    assert_complete(rounds=1)


def test_objects_that_cannot_be_imported_must_be_given_again():
    objects = {"env": lambda: toys.Echo(), "expert": lambda observation: observation[:1]}
    tiny_run(rounds=1, **objects)
    with pytest.raises(rondel.RondelError, match=r"pass env=\.\.\., expert=\.\.\. again"):
        rondel.resume("run", rounds=2)
    assert rondel.evaluate("run", 2, env=objects["env"]).score is None
    rondel.resume("run", rounds=2, quiet=True, **objects)
    assert_complete(rounds=2)


def test_a_run_on_postgresql_resumes_and_its_password_is_kept_nowhere(cli, postgres_url, monkeypatch):
    password = make_url(postgres_url).password
    assert password, "RONDEL_TEST_POSTGRES must name a server that asks for a password"
    monkeypatch.delenv("PGPASSWORD", raising=False)
    with striking("collect", signal.SIGINT):
        stopped = cli(*tiny_flags(), "--db", postgres_url)
    refused = cli("resume", "run")
    resumed = cli("resume", "run", "--db", postgres_url)
    shown = cli("status", "run", "--json", "--db", postgres_url)
    assert [one.code for one in (stopped, refused, resumed, shown)] == [130, 1, 0, 0]
    assert "--db" in refused.err
    assert password not in str((stopped, refused, resumed, shown))
    assert not Path("run/rondel.db").exists()
    assert not any(password.encode() in path.read_bytes() for path in Path().rglob("*") if path.is_file())
    monkeypatch.setenv("PGPASSWORD", password)
    assert_complete()


def test_a_relative_database_is_found_from_another_folder(monkeypatch):
    tiny_run(rounds=1, db="sqlite:///shared.db")
    monkeypatch.chdir("run")
    assert_complete(".", rounds=1)


def test_an_interrupted_write_leaves_the_previous_export_and_policy(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    tiny_run(rounds=1)
    rondel.export_data("run", "labels.npz")
    policy = Path("run/policy.safetensors").read_bytes()
    sync = os.fsync

    def interrupt_policy(file):
        return interrupt(file) if list(Path("run").glob(".policy.*")) else sync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", interrupt_policy)
        with pytest.raises(KeyboardInterrupt):
            rondel.resume("run", rounds=2, quiet=True)
        patch.setattr(os, "fsync", interrupt)
        with pytest.raises(KeyboardInterrupt):
            rondel.export_data("run", "labels.npz")
    assert rondel.status("run").labels == 40
    with np.load("labels.npz") as file:
        assert len(file["actions"]) == 20
    assert Path("run/policy.safetensors").read_bytes() == policy
    assert not list(Path().rglob("*.partial"))
