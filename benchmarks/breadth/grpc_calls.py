"""Each gRPC call that a watcher, a labeler or a trainer makes, through the typed client."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import TypeVar

import grpc
import numpy as np

from benchmarks.breadth.calls import READ, TURNS, WRITE, Call, new_block, rows_of
from benchmarks.breadth.rows import Row
from benchmarks.breadth.stage import LABELS, Live, Stage
from benchmarks.breadth.timing import seconds_of
from rondel_core.people import Command
from rondel_core.records import Checkpoint
from rondel_proto import codec
from rondel_proto.client import Client

T = TypeVar("T")

TITLE = "gRPC on a run of 100 rounds, and of 1,000, in blocks of 1,000 steps"


def measure(stage: Stage) -> Iterator[Row]:
    return rows_of(stage, _script)


def _script(live: Live, bare: tuple[str, str]) -> Iterator[Call]:
    run, calls, actions = str(live.link.run), [], np.zeros((LABELS, 6), np.float32)
    with (
        closing(Client(live.grpc)) as client,
        grpc.insecure_channel(bare[1], [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        put, read, write = (channel.unary_unary(f"/bare/{name}") for name in ("Put", "Read", "Write"))

        def call(name: str, work: Callable[[], T], reply: bytes = b"", stored: bytes | None = None) -> T:
            put(reply)
            bare_seconds, results = seconds_of(lambda: read(b"") if stored is None else write(stored)), []
            seconds = seconds_of(lambda: results.append(work()))
            calls.append((f"`{name}`", "`Client`", READ if stored is None else WRITE, seconds, bare_seconds))
            return results[0]

        status, policy = codec.encode_status(client.get_run(run)).SerializeToString(), client.get_checkpoint(run, 1)
        samples = b"".join(column.tobytes() for some in client.read_labels(run, 1) for column in some.values())

        def play(turn: int) -> None:
            call("ListRuns", client.list_runs, status)
            call("GetRun", lambda: client.get_run(run), status)
            call("WatchRun, to its first status", lambda: next(client.watch_run(run, timeout=1)), status)
            call("Control", lambda: client.control(run, Command.RESUME), status, b"")
            call("DescribeRun", lambda: client.describe_run(run))
            call("ListReplicas", lambda: client.find_replicas(run))
            block = new_block(live, turn)
            steps = codec.encode_block(run, block).SerializeToString()
            call("SubmitSteps", lambda: client.submit_steps(run, block), stored=steps)
            claim = call("Claim", lambda: client.claim(run, "ada", LABELS), block.steps["observations"].tobytes(), b"")
            assert claim
            call("Renew", lambda: client.renew(run, claim.lease), stored=b"")
            call("SubmitLabels", lambda: client.submit_labels(run, claim.lease, actions), stored=actions.tobytes())
            call("ReadLabels", lambda: list(client.read_labels(run, 1)), samples)
            call("ReportProgress", lambda: client.report_progress(run, 0.5), stored=b"")
            call("PutCheckpoint", lambda: client.put_checkpoint(run, Checkpoint(2 + turn, policy, 0, 0)), stored=policy)
            call("GetCheckpoint", lambda: client.get_checkpoint(run, 1), policy)

        for turn in range(TURNS):
            play(turn)
    yield from calls
