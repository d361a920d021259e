"""Labeling afterwards, steering and looking back, over HTTP."""

import asyncio
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection

import httpx
import numpy as np
import pytest

from rondel_core import frames
from rondel_core.errors import ConflictError, InputError
from rondel_core.people import Command
from rondel_db import queue, rounds, runs
from rondel_services import line
from rondel_services.service import MAX_WAIT_SECONDS, Service
from tests.builders import echoed_steps, new_block, new_lease, new_run, stored_steps

QUEUED = {"expert": "human", "people": {"mode": "queue", "overlap": 0}}


class Desk:
    """One person's calls about one run."""

    def __init__(self, http, run, token):
        self.http, self.base, self.headers = http, f"/api/runs/{run}", {"authorization": f"Bearer {token}"}

    def get(self, path=""):
        return self.http.get(self.base + path, headers=self.headers)

    def post(self, path, **body):
        headers = self.headers | {"content-type": "application/json"}
        return self.http.post(self.base + path, content=json.dumps(body), headers=headers)

    def claim(self, wait=0):
        return self.post("/claim", lease=new_lease(), wait=wait).raise_for_status().json()

    def tell(self, query, what, **body):
        return self.post(f"/leases/{query['lease']}/{what}", **body)

    def label(self, query, **body):
        return self.tell(query, "label", **{"action": [step_of(query)]} | body)


def step_of(query):
    return query["moments"][-1]["step"]


@pytest.fixture
def run(db, request):
    return new_run(db, **QUEUED | getattr(request, "param", {}))


@pytest.fixture
def admin(http, addresses, run):
    return Desk(http, run, addresses.grpc.token)


@pytest.fixture
def ada(http, invite, run):
    return Desk(http, run, invite().token)


@pytest.fixture
def in_line(monkeypatch):
    """Released each time a claim starts to wait."""
    joined, wait = threading.Semaphore(0), line.Line.wait
    monkeypatch.setattr(line.Line, "wait", lambda *arguments: joined.release() or wait(*arguments))
    return joined


def test_a_query_shows_its_clip_and_can_be_released_skipped_labeled_and_undone(db, client, run, ada, admin):
    clip = frames.moments({"observations": np.float32([[4], [5]])}, np.int64([4, 5]), [b"one", b"second"])
    client.submit_steps(run, replace(new_block(1, first=5), clips=(clip,)))
    client.submit_steps(run, new_block(1, first=6))
    released = ada.claim()
    assert [(one["step"], one["image"][-4:]) for one in released["moments"]] == [(4, "b25l"), (5, "b25k")]
    ada.tell(released, "release")
    skipped = admin.claim()
    assert (step_of(skipped), ada.label(released).status_code, ada.tell(released, "renew").status_code) == (5, 409, 409)
    admin.tell(skipped, "skip")

    wrong = ada.claim()
    for action in [], [1, 2], [float("nan")], "left":
        assert ada.label(wrong, action=action).status_code == 400
    assert ada.label(wrong, action=[99], seconds=1e9).json() == {"labels": 1}
    assert admin.tell(wrong, "undo", lease=new_lease()).status_code == 404
    again = ada.tell(wrong, "undo", lease=new_lease()).json()
    assert ada.label(again, seconds=2).json() == ada.label(again).json() == {"labels": 1}
    status = ada.get().json()
    assert (status["labels"], status["waiting"], status["human_seconds"], stored_steps(db, run)) == (1, 0, 62, [6])


@pytest.mark.parametrize("run", [{"people": {"mode": "queue", "overlap": 1}}], indirect=True)
def test_a_second_opinion_goes_past_the_first_labeler_to_the_next_in_line(client, run, ada, admin, in_line):
    client.submit_steps(run, new_block(1))
    query = ada.claim()
    with ThreadPoolExecutor(2) as threads:
        waiting = []
        for desk in ada, admin:
            waiting.append(threads.submit(desk.claim, MAX_WAIT_SECONDS))
            assert in_line.acquire(timeout=60)
        ada.label(query)
        admin.label(waiting[1].result(), action=[1e6])
        client.submit_steps(run, new_block(1, first=1))
        assert step_of(waiting[0].result()) == 1
    assert [(one["compared"], one["agreement"]) for one in ada.get("/activity").json()["labelers"]] == [(1, 0)] * 2


def test_a_claim_whose_caller_has_gone_gives_its_query_back(addresses, client, run, ada, in_line, monkeypatch):
    body = json.dumps({"lease": new_lease(), "wait": MAX_WAIT_SECONDS})
    head = ada.headers | {"host": "here", "content-type": "application/json", "content-length": len(body)}
    lines = [f"POST {ada.base}/claim HTTP/1.1", *(f"{name}: {value}" for name, value in head.items()), "", body]
    with socket.create_connection(("127.0.0.1", httpx.URL(addresses.http).port)) as tab:
        tab.sendall("\r\n".join(lines).encode())
        assert in_line.acquire(timeout=60)
    given_back, renew = threading.Event(), queue.renew
    monkeypatch.setattr(queue, "renew", lambda *arguments: renew(*arguments) or given_back.set())
    client.submit_steps(run, new_block(1))
    assert given_back.wait(60)
    assert step_of(ada.claim()) == 0


def test_a_crowd_in_line_is_woken_one_for_each_query(db, run, in_line, monkeypatch):
    tries, claim = [], queue.claim
    monkeypatch.setattr(queue, "claim", lambda *arguments: tries.append(arguments[2]) or claim(*arguments))

    async def crowd(service):
        calls = [asyncio.create_task(service.claim(run, f"p{n}", new_lease(), 1, MAX_WAIT_SECONDS)) for n in range(50)]
        for _ in calls:
            assert await asyncio.to_thread(in_line.acquire, timeout=60)
        tries.clear()
        for step, served in enumerate(asyncio.as_completed(calls)):
            await service.submit_steps(run, new_block(1, first=step))
            assert (await served).queries["step"] == step

    asyncio.run(crowd(Service(db)))
    assert len(tries) < 150


def test_two_hundred_labelers_at_once_lose_and_double_nothing(db, addresses, client, invite, run, admin):
    together = threading.Barrier(200, timeout=60)
    for first in range(0, 200, 4):
        client.submit_steps(run, new_block(4, first=first))

    def post(token, path, **body):
        # httpx's pool of connections does not stand this many threads.
        with closing(HTTPConnection(addresses.http.removeprefix("http://"), timeout=60)) as connection:
            headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
            connection.request("POST", admin.base + path, json.dumps(body), headers)
            return json.load(connection.getresponse())

    def work(token):
        together.wait()
        query = post(token, "/claim", lease=new_lease())
        together.wait()
        return [post(token, f"/leases/{query['lease']}/label", action=[step_of(query)]) for _ in range(2)]

    with ThreadPoolExecutor(200) as threads:
        assert list(threads.map(work, [invite().token for _ in range(200)])) == [[{"labels": 1}] * 2] * 200
    assert stored_steps(db, run) == list(range(200))
    assert [one["labels"] for one in admin.get("/activity").json()["labelers"]] == [1] * 200


@pytest.mark.parametrize("run", [{"budget": {"labels": 3}}], indirect=True)
def test_no_claim_is_larger_than_what_is_left_of_the_budget(client, run):
    client.submit_steps(run, new_block(5))
    assert client.claim(run, "ada", 5).queries["step"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("wire", ["http", "grpc"])
def test_commands_hold_back_claims_and_workers_but_not_an_answer_in_flight(db, client, run, ada, admin, wire):
    def command(name):
        if wire == "grpc":
            return client.control(run, name).model_dump()
        reply = admin.post("/control", command=name)
        if reply.is_error:
            raise {400: InputError, 409: ConflictError}[reply.status_code]
        return reply.json()

    rounds.begin(db, run, 0, beta=0)
    assert client.submit_steps(run, new_block(4))
    held = ada.claim()
    with pytest.raises(InputError):
        command("dance")
    with pytest.raises(ConflictError):
        command(Command.CLOSE_ROUND)
    assert command(Command.PAUSE)["state"] == "paused"
    assert (ada.claim(), client.submit_steps(run, new_block(first=4))) == (None, False)
    assert ada.label(held).json() == {"labels": 1}
    assert command(Command.RESUME)["state"] == "waiting"
    late = ada.claim()
    command(Command.CLOSE_ROUND)
    assert ada.claim() is None
    rounds.seal(db, run, 0, seconds=0)
    ada.label(late)
    assert [stored_steps(db, run, index) for index in (0, 1)] == [[0], [1]]
    assert client.submit_steps(run, new_block(first=8, round=1))
    assert command(Command.STOP)["stopping"]
    assert ada.claim() is None
    runs.stop(db, run)
    with pytest.raises(ConflictError):
        command(Command.RESUME)


def test_a_retraction_shows_in_the_episode_and_in_what_the_trainer_reads(db, client, run, admin):
    client.submit_steps(run, new_block(3, live=[0, 1], by="ada", episode=7))
    rounds.seal(db, run, 0, seconds=0)
    assert [admin.post("/retractions", **scope).status_code for scope in ({"episode": 8}, {})] == [404, 400]
    retraction = admin.post("/retractions", episode=7, step=0, note="<b>").json()
    assert admin.get("/retractions").json() == [retraction]
    assert (retraction["labels"], retraction["by"], retraction["note"]) == (1, "owner", "<b>")
    assert echoed_steps(client.read_labels(run, 0, [retraction["id"]])) == [1]
    episode = admin.get("/episodes/7").json()
    assert (episode["label"], episode["labeler"]) == ([None, [1], None], [None, "ada", None])
    assert admin.post(f"/retractions/{retraction['id']}/restore").json()["restored"]
    assert admin.get("/episodes/7").json()["label"] == [[0], [1], None]


def test_an_episode_can_be_replayed_while_it_grows(client, run, admin):
    client.submit_steps(run, new_block(2, episode=7))
    assert admin.get("/episodes/7/steps/1").json() == {"step": 1, "image": None, "values": {"observations": [1]}}
    assert admin.get("/episodes/7/steps/2").status_code == admin.get("/episodes/8").status_code == 404
    client.submit_steps(run, new_block(2, first=2, episode=7))
    assert admin.get("/episodes/7/steps/2").json()["step"] == 2
    assert [(one["episode"], one["steps"]) for one in admin.get("/episodes?round=0").json()] == [(7, 4)]
