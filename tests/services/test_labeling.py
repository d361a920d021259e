"""Steps, labels and checkpoints through real gRPC."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box

from rondel_core.errors import ConflictError, InputError, NotFoundError, UnavailableError
from rondel_core.records import Checkpoint, Labels
from rondel_core.sections import ServiceConfig
from rondel_core.spaces import Spaces
from rondel_db import queue, rounds
from rondel_db.database import Database
from rondel_proto import codec
from rondel_proto.client import Client, Endpoint
from rondel_services import service
from rondel_services.server import serving
from tests.builders import ECHO_SPACES, counts, echo, echoed_steps, new_block, new_run, stored_steps

SERVE = """
import sys
from rondel_core.sections import ServiceConfig
from rondel_db.database import Database
from rondel_proto.client import Client
from rondel_services import coordinator, server, service

with server.serving(service.Service(Database(sys.argv[1])), ServiceConfig()) as addresses:
    Client(addresses.grpc).list_runs()
    print(addresses.grpc.address, addresses.grpc.token, *{"torch", "ray"} & sys.modules.keys(), flush=True)
    sys.stdin.read()
"""


def label_all(client, run, limit=1000):
    """Answer until nothing is left to claim. Returns the steps that were asked about."""
    asked = []
    while claim := client.claim(run, "ada", limit):
        client.submit_labels(run, claim.lease, echo(claim.queries))
        asked += claim.queries["step"].tolist()
    return asked


@contextmanager
def connected(db):
    with serving(service.Service(db), ServiceConfig()) as addresses, closing(Client(addresses.grpc)) as client:
        yield client


def losing_first_reply(operation, calls):
    def flaky(*arguments):
        result = operation(*arguments)
        calls.append(operation.__name__)
        if calls.count(operation.__name__) == 1:
            raise UnavailableError("The reply was lost.")
        return result

    return flaky


def test_a_write_whose_reply_is_lost_is_sent_again_and_counts_once(db, client, run, monkeypatch):
    calls = []
    for name in "add_steps", "claim", "submit":
        monkeypatch.setattr(queue, name, losing_first_reply(getattr(queue, name), calls))
    client.submit_steps(run, new_block(5, live=[0]))
    assert label_all(client, run) == [1, 2, 3, 4]
    assert calls[:6] == ["add_steps", "add_steps", "claim", "claim", "submit", "submit"]
    rounds.seal(db, run, 0, seconds=0)
    assert client.get_run(run).labels == 5
    assert echoed_steps(client.read_labels(run, 0)) == stored_steps(db, run) == [0, 1, 2, 3, 4]


def test_status_answers_while_more_labelers_wait_than_there_are_threads(client, run, monkeypatch):
    labelers, arrived, all_waiting, claim = 40, set(), threading.Event(), queue.claim

    def counting(db, run_id, labeler, *terms):
        arrived.add(labeler)
        if len(arrived) == labelers:
            all_waiting.set()
        return claim(db, run_id, labeler, *terms)

    monkeypatch.setattr(queue, "claim", counting)
    with ThreadPoolExecutor(labelers) as threads:
        idle = [threads.submit(client.claim, run, f"labeler {n}", 1, service.MAX_WAIT_SECONDS) for n in range(labelers)]
        assert all_waiting.wait(60)
        assert client.get_run(run).waiting == 0
        assert not any(call.done() for call in idle)
        client.submit_steps(run, new_block(labelers))
        assert sorted(call.result().queries["step"].item() for call in idle) == list(range(labelers))


def test_eight_labelers_submit_while_the_trainer_reads(database_url, monkeypatch):
    # Sealing would withdraw the queries that nobody holds yet.
    monkeypatch.setattr(rounds, "_close", lambda *_: None)
    with closing(Database(database_url)) as db, connected(db) as client, ThreadPoolExecutor(8) as threads:
        run = new_run(db)
        for first in range(0, 240, 60):
            client.submit_steps(run, new_block(60, first=first))
        labelers = [threads.submit(label_all, client, run, limit=3) for _ in range(8)]
        read, labeling = [], True
        while labeling:
            labeling = not all(labeler.done() for labeler in labelers)
            rounds.seal(db, run, len(read), seconds=0)
            read.append(echoed_steps(client.read_labels(run, len(read))))
        assert sorted(step for labeler in labelers for step in labeler.result()) == list(range(240))
        assert sorted(step for steps in read for step in steps) == list(range(240))


def test_acknowledged_labels_outlive_a_killed_service_which_needs_neither_torch_nor_ray(database_url):
    command = [sys.executable, "-c", SERVE, database_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        address, token, *heavy_imports = process.stdout.readline().split()
        assert heavy_imports == []
        with closing(Database(database_url)) as db, closing(Client(Endpoint(address, token))) as client:
            run = new_run(db)
            client.submit_steps(run, new_block(60))
            for _ in range(5):
                claim = client.claim(run, "ada", 10)
                client.submit_labels(run, claim.lease, echo(claim.queries))
            process.kill()
    with closing(Database(database_url)) as db, connected(db) as client:
        assert stored_steps(db, run) == list(range(50))
        assert label_all(client, run) == list(range(50, 60))


def test_two_thousand_frames_come_back_pixel_exact(database_url):
    spaces = Spaces(Box(0, 255, (84, 84, 3), np.uint8), ECHO_SPACES.action)
    frames = np.random.default_rng(0).integers(0, 256, (2000, 84, 84, 3), np.uint8)
    with closing(Database(database_url)) as db, connected(db) as client:
        run = new_run(db, spaces=spaces)
        for first in range(0, 2000, 500):
            block = new_block(500, first=first, live=range(0 if first else 250, 500), spaces=spaces)
            block.steps["observations"][:] = frames[first : first + 500]
            client.submit_steps(run, block)
        assert label_all(client, run) == list(range(250))
        rounds.seal(db, run, 0, seconds=0)
        assert np.array_equal(
            np.concatenate([block["observations"][:, 0] for block in client.read_labels(run, 0)]), frames
        )


def test_a_full_queue_holds_a_rollout_back_until_there_is_room(db, client, monkeypatch):
    refused = threading.Event()

    class Noticed(service.BusyError):
        def __init__(self, text):
            super().__init__(text)
            refused.set()

    run = new_run(db, labeling={"max_waiting": 4})
    client.submit_steps(run, new_block(4))
    monkeypatch.setattr(service, "_ROOM_SECONDS", 0.05)
    with ThreadPoolExecutor(1) as threads:
        monkeypatch.setattr(queue, "BusyError", Noticed)
        held_back = threads.submit(client.submit_steps, run, new_block(4, first=4))
        for _ in range(3):
            assert refused.wait(60)
            refused.clear()
        assert client.get_run(run).waiting == 4
        asked = label_all(client, run)
        held_back.result()
    assert asked + label_all(client, run) == list(range(8))


def with_column(name, column):
    return replace(new_block(), steps=new_block().steps | {name: column})


def with_live(labeler="ada", actions=((0.0,),)):
    return replace(new_block(live=[0]), live=(Labels(labeler, np.array([0]), np.array(actions)),))


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (new_block(0), "at least one step"),
        (with_column("extra", np.zeros(4)), "exactly the columns"),
        (with_column("reward", np.zeros(3)), r"reward is float64 \(3,\)"),
        (with_column("observations", np.zeros((4, 1))), "must be float32"),
        (with_column("reward", np.full(4, np.nan)), "NaN"),
        (with_column("driver", np.full(4, 200, np.uint8)), "driver must be"),
        (replace(new_block(), policy_version=0), "policy 0"),
        (replace(new_block(), ask=np.array([0.5])), "whole numbers"),
        (replace(new_block(), ask=np.array([4])), "one of the block's 4"),
        (replace(new_block(), ask=np.array([-1])), "one of the block's 4"),
        (replace(new_block(live=[0]), ask=np.array([0])), "named once"),
        (with_live(labeler="a\0"), "printable"),
        (with_live(actions=[[np.inf]]), "not in the action space"),
        (with_live(actions=[[0.0, 0.0]]), "needs shape"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_block_is_refused_whole(db, client, run, block, message):
    with pytest.raises(InputError, match=message):
        client.submit_steps(run, block)
    assert counts(db, run) == (0, 0)


def test_a_message_over_the_limit_is_refused_and_not_sent_for_ever(client, run):
    with pytest.raises(InputError, match="larger than max"):
        client.submit_steps(run, with_column("extra", np.zeros(codec.MAX_MESSAGE_BYTES, np.uint8)))


def test_a_stale_attempt_is_told_so(client, run):
    with pytest.raises(ConflictError, match="attempt 0"):
        client.submit_steps(run, new_block(attempt=-1))


def test_bad_labels_leave_the_lease_open_and_good_ones_are_clipped(db, client, run):
    client.submit_steps(run, new_block(2))
    claim = client.claim(run, "ada", 2)
    assert claim.queries.keys() == {"observations", "episode", "step", "proposal"}
    for actions, message in ([[0], [np.nan]], "row 1"), ([], "No actions"), ([[0]], "holds 2 queries"):
        with pytest.raises(InputError, match=message):
            client.submit_labels(run, claim.lease, np.array(actions))
    client.renew(run, claim.lease)
    assert client.submit_labels(run, claim.lease, np.array([-5.0, 1.0])) == 2
    assert stored_steps(db, run) == [0, 1]


@pytest.mark.parametrize(
    ("call", "arguments", "error"),
    [
        (Client.claim, (" ", 1), InputError),
        (Client.claim, ("ada", 0), InputError),
        (Client.claim, ("ada", 1, 31), InputError),
        (Client.renew, ("short",), InputError),
        (Client.renew, ("x" * 16,), ConflictError),
        (Client.report_progress, (np.nan,), InputError),
        (Client.put_checkpoint, (Checkpoint(0, b"", 0, 0),), InputError),
        (Client.put_checkpoint, (Checkpoint(0, b"x", np.nan, 0),), InputError),
        (Client.get_checkpoint, (0,), NotFoundError),
        (lambda *arguments: list(Client.read_labels(*arguments)), (0,), ConflictError),
    ],
)
def test_a_refusal_reaches_the_client_as_its_own_kind_of_error(client, run, call, arguments, error):
    with pytest.raises(error):
        call(client, run, *arguments)


def test_a_checkpoint_is_published_whole_or_not_at_all(db, client, run, monkeypatch):
    checkpoint = Checkpoint(0, np.random.default_rng(0).bytes(2_500_000), 0.5, 0)
    rounds.seal(db, run, 0, seconds=0)
    with monkeypatch.context() as patch:
        patch.setattr(codec, "pieces", lambda data: [data[:100]])
        with pytest.raises(InputError, match="incomplete"):
            client.put_checkpoint(run, checkpoint)
    client.put_checkpoint(run, checkpoint)
    assert client.get_checkpoint(run, 0) == checkpoint.data


PLAN = {"plan": np.float32([[[5], [-1]]]), "planned": np.int32([2])}


@pytest.mark.parametrize(
    ("details", "message"),
    [
        (PLAN | {"calls": np.int32([1])}, "details can be plan, planned"),
        ({"plan": PLAN["plan"]}, "plan goes with planned"),
        (PLAN | {"planned": np.int32([3])}, "planned must be from 0 to 2"),
        (PLAN | {"plan": np.float32([[5, 6]])}, r"plan is float32 \(1, 2\), but must be float32 \(1, 2, 1\)"),
        (PLAN | {"plan": np.float32([[[5], [np.nan]]])}, "NaN"),
        ({name: column.repeat(2, 0) for name, column in PLAN.items()}, "1 labels, but details for 2"),
    ],
)
def test_a_bad_plan_is_refused_and_a_good_one_is_clipped_and_trained_on(db, client, details, message):
    run = new_run(db, policy={"horizon": 4})
    client.submit_steps(run, new_block(1))
    lease = client.claim(run, "ada", 1).lease
    with pytest.raises(InputError, match=message):
        client.submit_labels(run, lease, np.float32([[4]]), details)
    assert client.submit_labels(run, lease, np.float32([[4]]), PLAN) == 1
    rounds.seal(db, run, 0, seconds=0)
    (sample,) = client.read_labels(run, 0)
    assert sample["actions"][sample["valid"]].tolist() == [[4], [5], [0]]
