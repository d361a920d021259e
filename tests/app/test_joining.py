"""Experts and environments that live in programs of their own."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import rondel
from rondel.folder import RunFolder
from rondel_core.links import Link
from tests import toys
from tests.app.harness import (
    HANG_SECONDS,
    TOYS,
    assert_complete,
    output,
    processes_here,
    started,
    tiny_flags,
    tiny_run,
    wait_for,
)

pytestmark = pytest.mark.timeout(400)

ROBOT = """
import gymnasium, toys

class Robot(toys.Echo):
    "There is only one."
    in_use = False

    def __init__(self):
        assert not Robot.in_use
        super().__init__()
        Robot.in_use = True

    def close(self):
        Robot.in_use = False
"""


@contextmanager
def waiting_run(**changes):
    """A run in a thread, and its link once it waits for its expert."""
    with ThreadPoolExecutor() as threads:
        run = threads.submit(tiny_run, expert="remote", **changes)
        wait_for(lambda: run.done() or (RunFolder("run").has_run and RunFolder("run").endpoints.exists()))
        yield RunFolder("run").link()
        run.result(HANG_SECONDS)


def test_a_remote_expert_gives_the_yardstick_and_live_and_queued_labels(cli):
    with waiting_run(beta=0.5) as link:
        wait_for(lambda: rondel.status(link).awaiting == "a remote expert")
        assert rondel.status(link).state == "waiting"
        refused = cli("label", link, "--expert", f"{TOYS}:Summing")
        assert (refused.code, "beside the environment" in refused.err) == (2, True)
        assert "--workers is 0" in cli("worker", link).err
        done = cli("label", link, "--expert", f"{TOYS}:echo", "--name", "bench")
    assert (done.code, "The run has finished" in done.out) == (0, True)
    assert {*assert_complete()["driver"]} == {"expert", "learner"}
    assert rondel.status("run").expert_return == 0
    assert cli("labelers", "list", "run").out.splitlines()[1].split()[:3] == ["bench", "-", "60"]
    assert rondel.evaluate("run", 2).score is None
    assert "only in a run" in cli("check", "--env", "CartPole-v1", "--expert", "remote").err


def test_the_example_labeler_needs_only_the_proto_files():
    example = Path(TOYS).parents[1] / "examples/plain_labeler.py"
    with waiting_run(env="CartPole-v1", max_episode_steps=50):
        subprocess.run([sys.executable, example, "run/endpoints.json"], check=True, timeout=HANG_SECONDS)
    assert (rondel.status("run").labels, rondel.status("run").expert_return) == (60, 50)


def test_a_robot_that_only_its_own_machine_has_is_taught_by_the_runs_expert_with_rounds_overlapped(cli):
    Path("robot").mkdir()
    shutil.copy(TOYS, "robot")
    Path("robot/robot.py").write_text(ROBOT)
    with started(*tiny_flags(env="remote", workers=1, beta=0.5, staleness=1, rounds=4)) as run:
        wait_for(lambda: "Waiting for the environment" in output(), run)
        link = output().split("'")[1]
        assert Link.parse(link).token == json.loads(Path("run/endpoints.json").read_text())["token"]
        assert "Name this machine's environment" in cli("worker", link).err
        with started("worker", link, "--env", "robot/robot.py:Robot", log="robot.txt") as robot:
            assert (robot.wait(HANG_SECONDS), run.wait(HANG_SECONDS)) == (0, 0), output("robot.txt") + output()
    assert not processes_here()
    rows = assert_complete(rounds=4)
    assert sorted({*zip(rows["round"], rows["policy_version"], strict=True)}) == [(0, -1), (1, 0), (2, 0), (3, 1)]
    for version in (0, 1):
        driven = rows["policy_version"] == version
        actions, _ = rondel.load_policy("run", version).predict(rows["observations"][driven])
        np.testing.assert_allclose(rows["proposal"][driven], actions, atol=1e-5)
    # Evaluation has the same robot, so it ends the episode that was being collected.
    for episode in {*rows["episode"]}:
        assert len({*rows["observations"][rows["episode"] == episode, toys.START]}) == 1


def test_a_run_goes_on_in_a_new_folder_with_its_files_moved(cli):
    db = f"sqlite:///{Path('shared.db').absolute()}"
    shutil.copy(TOYS, "mine.py")
    tiny_run(env="mine.py:Echo", expert="mine.py:echo", db=db, rounds=2)
    shutil.rmtree("run")
    Path("moved").mkdir()
    shutil.move("mine.py", "moved")
    assert "has no run 'other'" in cli("resume", "new", "--db", db, "--run", "other").err
    moved = ("--set", "env=moved/mine.py:Echo", "--set", "expert=moved/mine.py:echo")
    assert cli("resume", "new", "--db", db, "--run", "run", "--rounds", 3, *moved).code == 0
    assert_complete("new")
    assert rondel.load_policy("new", 0)
    token = cli("labelers", "add", db, "ada").out.strip()
    assert token.encode() not in b"".join(path.read_bytes() for path in Path().glob("shared.db*"))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"staleness": 1}, "cannot go with staleness"),
        ({"ray_address": "ray://head:10001", "workers": 1}, "submit a Ray job"),
        ({"ray_address": "head", "workers": 1}, "auto or HOST:PORT"),
        ({"service.host": "127.0.0.1", "service.credentials": TOYS}, "Cannot use the credentials"),
    ],
)
def test_a_wrong_setting_for_a_cluster_is_named(cli, changes, words):
    refused = cli(*tiny_flags(**changes))
    assert (refused.code, words in refused.err, Path("run").exists()) == (2, True, False)
