"""Runs on a real embedded Ray, from Python. Each start is slow, so each test checks several things."""

import os
import signal
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import rondel
from rondel_workers import trainer
from rondel_workers.embedded_ray import embedded_ray
from tests import toys
from tests.app.harness import assert_complete, processes_here, resets_in, rows_of, tiny_run

pytestmark = pytest.mark.timeout(400)


def first_time(name):
    """True once in a test, whichever process asks."""
    try:
        Path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Smuggler:
    """The echoing expert. In any worker that it is sent to, it makes `act` happen as round 2's training begins."""

    def __init__(self, act):
        self.act = act

    def __call__(self, observation):
        return toys.echo(observation)

    def __setstate__(self, state):
        train = trainer.TrainerWorker.train

        def train_unless(worker, order):
            if order.round == 2:
                state["act"]()
            train(worker, order)

        trainer.TrainerWorker.train = train_unless


def test_four_actors_start_apart_and_a_seed_repeats_in_one_process():
    variables, handler = dict(os.environ), signal.getsignal(signal.SIGTERM)
    settings = {"workers": 4, "rollout.envs": 4, "labels_per_round": 130, "beta": 0.5, "noise": 0.1, "seed": 7}
    for name in ("first", "second"):
        tiny_run(out=name, env_kwargs={"log": f"{name}.log"}, **settings, **{"evaluation.episodes": 6})
        assert not processes_here()
    assert {key: value for key, value in os.environ.items() if "RAY" in key or key == "HOME"} == {
        key: value for key, value in variables.items() if "RAY" in key or key == "HOME"
    }
    assert signal.getsignal(signal.SIGTERM) is handler

    rows, again = rows_of("first"), rows_of("second")
    assert len(rows["step"]) == 390
    starts = rows["observations"][rows["step"] == 0, toys.START].tolist()
    assert len(set(starts)) == len(set(rows["episode"])) >= 48
    # The log has the resets of evaluations too.
    resets = Counter(reset["start"] for reset in resets_in("first.log"))
    assert {resets[start] for start in starts} == {1}
    for name, column in rows.items():
        assert column.tobytes() == again[name].tobytes(), name
    assert Path("first/policy.safetensors").read_bytes() == Path("second/policy.safetensors").read_bytes()


def test_closures_reach_the_workers_and_killed_actors_are_replaced():
    length, policy = 6, Path("run/policy.safetensors")

    class Fatal(toys.Echo):
        def step(self, action):
            # True only while round 1 goes on with an episode of round 0.
            if not self.began_trained and policy.exists() and first_time("rollout"):
                die()
            return super().step(action)

        def reset(self, **arguments):
            self.began_trained = policy.exists()
            return super().reset(**arguments)

    class Doomed(Smuggler):
        def __call__(self, observation):
            if observation[toys.STRAYED] and Path("rollout").exists() and first_time("expert"):
                die()
            return toys.echo(observation)

    expert = Doomed(lambda: first_time("trainer") and die())
    tiny_run(env=lambda: Fatal(length), expert=expert, workers=2)

    assert not any(map(first_time, ("rollout", "expert", "trainer")))
    rows = assert_complete()
    assert rows["step"].max() == length - 1
    np.testing.assert_array_equal(rows["policy_version"], rows["round"] - 1)
    for version in (0, 1):
        driven = rows["policy_version"] == version
        actions, _ = rondel.load_policy("run", version).predict(rows["observations"][driven])
        np.testing.assert_allclose(rows["proposal"][driven], actions, atol=1e-5)
    assert not processes_here()


def test_failures_leave_the_callers_ray_usable():
    def overheat():
        raise RuntimeError("the trainer overheated")

    lock = threading.Lock()
    with embedded_ray() as connected, connected:
        with pytest.raises(rondel.RondelError, match=r"Too few CPUs: 9000 rollout workers.*Use --workers \d+"):
            tiny_run(workers=9000, **{"rollout.cpus": 0.5})
        with pytest.raises(rondel.RondelError, match="cannot be sent to a worker"):
            tiny_run(workers=1, expert=lambda observation: lock and toys.echo(observation))
        assert not Path("run").exists()

        with pytest.raises(RuntimeError, match="overheated"):
            tiny_run(workers=1, expert=Smuggler(overheat))
        status = rondel.status("run")
        assert (status.state, status.phase, status.labels) == ("failed", "train", 60)
        assert "the trainer overheated" in status.error

        with pytest.raises(rondel.RondelError, match="The process of the trainer died"):
            tiny_run(workers=1, expert=Smuggler(die), out="doomed")
        assert rondel.status("doomed").state == "failed"
        assert processes_here()
    assert not processes_here()
