"""Whole runs that a simulated person teaches, through the console's own endpoints."""

import base64
import io
import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image
from websockets.sync.client import connect

import rondel
from rondel_core.columns import concatenate
from rondel_proto.client import Client, Endpoint
from tests import toys
from tests.app.harness import HANG_SECONDS, keys_of, rows_of, samples_of, tiny_run, wait_for

PEOPLE = {"expert": "human", "people.reaction_seconds": 0, "labels_per_round": 10, "rounds": 2, "rollout.envs": 1}


class Console:
    def __init__(self, http, token):
        self.http, self.token = http, token

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    @contextmanager
    def seat(self):
        with connect(f"{self.http.base_url}live".replace("http", "ws", 1), proxy=None) as socket:
            socket.send(json.dumps({"token": self.token}))
            yield socket

    def drive(self, socket, count, action_for=lambda frame: [frame["step"]]):
        """Answer the next `count` frames, and return them."""
        shown = []
        while len(shown) < count:
            frame = json.loads(socket.recv(HANG_SECONDS))
            if frame["type"] == "frame":
                socket.send(json.dumps({"frame": frame["id"], "action": action_for(frame)}))
                shown.append(frame)
        return shown

    def claim(self):
        return self.post("claim", lease=secrets.token_hex(16), wait=30)


@contextmanager
def teaching(**changes):
    """A run in a thread. The block is to bring it to its end."""
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(tiny_run, **PEOPLE | changes)
        wait_for(lambda: Path("run/endpoints.json").exists() or (running.done() and running.result()))
        found = json.loads(Path("run/endpoints.json").read_text())
        base, headers = (
            f"{found['http']}/api/runs/{rondel.status('run').id}/",
            {"Authorization": f"Bearer {found['token']}"},
        )
        try:
            with httpx.Client(base_url=base, headers=headers, trust_env=False, timeout=HANG_SECONDS) as http:
                yield Console(http, found["token"])
            running.result(HANG_SECONDS)
        finally:
            with suppress(rondel.RondelError):
                rondel.control("run", "stop")


@pytest.mark.parametrize("workers", [0, 2])
def test_a_takeover_is_marked_on_exactly_its_steps(workers):
    with teaching(workers=workers, labels_per_round=3, demonstration_labels=10, **{"env_kwargs.length": 10}) as console:
        wait_for(lambda: rondel.status("run").state == "waiting")
        assert rondel.status("run").waiting == max(workers, 1)
        with console.seat() as socket:
            demonstrated = console.drive(socket, 10)
            watched = console.drive(socket, 6, lambda frame: [frame["step"]] if frame["step"] >= 3 else None)
        wait_for(lambda: rondel.status("run").labels == 13)
        episode = console.http.get(f"episodes/{watched[0]['episode']}").json()
    assert {frame["proposal"] for frame in demonstrated} == {None}
    assert episode["driver"] == ["learner"] * 3 + ["person"] * 3
    assert episode["label"] == [None] * 3 + [[3], [4], [5]]
    assert episode["executed"] == [frame["proposal"] for frame in watched[:3]] + [[3], [4], [5]]
    status, rows = rondel.status("run"), rows_of()
    assert (status.state, status.final.score, status.expert_return) == ("finished", None, None)
    assert (rows["actions"][:, 0] == rows["step"]).all()
    assert set(rows["driver"]) == {"person"}
    assert status.human_seconds > 0


@pytest.mark.parametrize(("reaction", "lag"), [(0, 0), (2, 2)])
def test_training_allows_for_reaction_time_and_exports_do_not(reaction, lag):
    slow = {"env": toys.Slow, "people.reaction_seconds": reaction, "labels_per_round": 7}
    with teaching(**slow) as console, console.seat() as socket:
        console.drive(socket, 7)
        wait_for(lambda: len(rondel.status("run").rounds) == 2)
        found = json.loads(Path("run/endpoints.json").read_text())
        with closing(Client(Endpoint(found["grpc"], found["token"]))) as client:
            trained = concatenate(list(client.read_labels(rondel.status("run").id, 0)))
        rondel.control("run", "stop")
    assert trained["observations"][:, 0, toys.STEP].tolist() == [max(step - lag, 0) for step in range(7)]
    assert trained["actions"][:, 0, 0].tolist() == rows_of()["observations"][:, toys.STEP].tolist() == list(range(7))


@pytest.mark.parametrize("kind", ["mlp", "mixture", "energy", "diffusion"])
def test_a_takeover_ends_the_learners_chunk_and_what_was_driven_is_a_chunks_target(kind):
    policy = {"kind": kind, "history": 2, "horizon": 4, "execute": 4, "hidden": [8]}
    with teaching(policy=policy, demonstration_labels=7, labels_per_round=3) as console, console.seat() as socket:
        console.drive(socket, 7)
        shown = console.drive(socket, 7, lambda frame: [frame["step"]] if frame["step"] in (2, 3, 6) else None)
    learner, state = rondel.load_policy("run", 0), None
    for frame in shown:
        if frame["step"] in (3, 4):
            state.pilot.interrupt(np.arange(1))
        action, state = learner.predict(frame["values"]["observations"], state)
        assert frame["proposal"] == pytest.approx(action.tolist(), abs=1e-4)
    samples = samples_of(1)
    assert samples["valid"].sum(1).tolist() == [2, 1, 1]
    assert samples["actions"][0, :2, 0].tolist() == [2, 3]


def test_under_a_gate_people_see_only_calls_and_the_budget_holds():
    gate = {"people.mode": "gate", "people.min_steps": 2, "selection.rule": "novelty", "selection.spacing": 0}
    with teaching(rounds=9, **gate, **{"budget.labels": 16, "rollout.envs": 3}) as console, console.seat() as socket:
        console.drive(socket, 10)
        called = console.drive(socket, 6)
    assert all(frame["called"] for frame in called)
    assert [done.labels for done in rondel.status("run").rounds] == [10, 6]
    assert {(frame["episode"], frame["step"]) for frame in called} <= set(keys_of(rows_of()))


def test_only_the_states_asked_about_are_rendered_and_each_with_its_own_picture():
    toys.Painted.rendered.clear()
    queue = {"people.mode": "queue", "labels_per_round": 3, "demonstration_labels": 2, "selection.rate": 0.02}
    with teaching(env=toys.Painted, **queue) as console:
        with console.seat() as socket:
            console.drive(socket, 2)
        for _ in range(3):
            query = console.claim()
            for moment in query["moments"]:
                picture = Image.open(io.BytesIO(base64.b64decode(moment["image"].partition(",")[2])))
                assert round(np.mean(picture) / 20) == moment["step"] == moment["values"]["observations"][toys.STEP]
            console.post(f"leases/{query['lease']}/label", action=[query["moments"][-1]["step"]])
        steps = sum(worker["steps"] for worker in console.http.get("activity").json()["workers"])
    assert len(toys.Painted.rendered) <= 1 + 3 + 3 * 4 < steps
    assert rondel.status("run").labels == 5


def test_a_run_is_paused_closed_and_stopped_from_the_command_line(cli):
    with teaching(rounds=9) as console, console.seat() as socket:
        console.drive(socket, 3)
        wait_for(lambda: rondel.status("run").labels == 3)
        assert cli("pause", "run").code == 0
        assert rondel.status("run").state == "paused"
        assert cli("resume", "run").code == cli("close-round", "run").code == 0
        wait_for(lambda: len(rondel.status("run").rounds) == 2 and rondel.status("run").state == "waiting")
        assert "no labels yet" in cli("close-round", "run").err
        link = cli("labelers", "add", "run", "[bold]watcher", "--role", "viewer").out.strip()
        assert "needs the role admin" in cli("stop", link).err
        assert "[bold]watcher" in cli("labelers", "list", "run").out
        assert cli("labelers", "revoke", "run", "[bold]watcher").code == cli("stop", "run").code == 0
    status = rondel.status("run")
    assert (status.state, [done.labels for done in status.rounds]) == ("finished", [3])
    assert "finished" in cli("pause", "run").err


def test_after_a_retraction_the_policy_is_the_same_whatever_the_retracted_labels_said(cli):
    policies = []
    for folder, wrong in (("run", 9), ("other", 0)):
        with teaching(rounds=1, labels_per_round=14) as console, console.seat() as socket:
            console.drive(socket, 7, lambda _, wrong=wrong: [wrong])
            console.drive(socket, 7)
        tainted = Path("run/policy.safetensors").read_bytes()
        assert "No label matches episode 99" in cli("retract", "run", "--episode", 99).err
        assert "Retracted 7 labels" in cli("retract", "run", "--episode", 0).out
        assert cli("resume", "run").code == 0
        assert (set(rows_of()["episode"]), rondel.status("run").best_round) == ({1}, 1)
        policies.append((tainted, Path("run/policy.safetensors").read_bytes()))
        Path("run").rename(f"{folder}-done")
    assert policies[0][0] != policies[1][0]
    assert policies[0][1] == policies[1][1]
    assert "Restored 7 labels" in cli("restore", "run-done", 1).out
    assert len(rows_of("run-done")["step"]) == 14


@pytest.mark.parametrize("rule", ["uniform", "novelty", "disagreement"])
def test_a_costly_expert_is_asked_only_about_selected_states(rule):
    tiny_run(**{"selection.rule": rule, "selection.rate": 0.2})
    rows = rows_of()
    later = rows["round"] > 0
    assert later.sum() == 40
    assert rows["episode"].max() * 7 > 2 * len(rows["step"])
    assert (rows["actions"][:, 0] == rows["step"]).all()


def test_a_run_ends_when_every_state_has_been_asked_about():
    result = tiny_run(env="FrozenLake-v1", expert=lambda _: 1, rounds=30, **{"selection.rule": "uniform"})
    asked = rows_of()["observations"][rows_of()["round"] > 0]
    assert (result.state, len(result.rounds) < 30) == ("finished", True)
    assert len(set(asked)) == len(asked)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"beta": 0.5}, "beta is 0 or 1"),
        ({"people.mode": "gate", "selection.rule": "all"}, "needs a selection.rule"),
        ({"people.controls": [{"name": "a"}, {"name": "b"}]}, "names 2 controls"),
        ({"people.controls": [{"name": "a", "keys": ["KeyP"]}]}, "binds KeyP"),
        ({"people.controls": [{"name": "a", "keys": ["Left"]}]}, "Arrow.*but is 'Left'"),
        ({"target_score": 0.9}, "needs a scripted expert"),
    ],
)
def test_settings_that_people_cannot_work_with_are_refused(changes, message):
    with pytest.raises(rondel.RondelError, match=message):
        tiny_run(**PEOPLE | changes)
    assert not Path("run").exists()
