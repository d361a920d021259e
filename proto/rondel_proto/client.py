"""A typed client for the service. Every call has a deadline, and raises Rondel's own errors."""

import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any, TypeVar

from rondel_core.columns import Array, Columns
from rondel_core.config import RunConfig
from rondel_core.errors import BusyError, FinishedError
from rondel_core.orders import Badge, Order, Outcome, Pulse
from rondel_core.outline import Outline
from rondel_core.people import Command
from rondel_core.records import Answer, Checkpoint, Claim, Offer, StepBlock
from rondel_core.status import Replica, RunStatus
from rondel_proto import codec, order_codec
from rondel_proto.connection import Connection, Endpoint, Stubs
from rondel_proto.v1 import labeling_pb2, monitoring_pb2, training_pb2, working_pb2

__all__ = ["Client", "Endpoint"]

T = TypeVar("T")

_TRANSFER_SECONDS = 3600


class Client:
    """Thread-safe. Close it, or use `contextlib.closing`.

    A call that finds the service away is tried again for `patience` seconds, at each replica that `find_replicas`
    has found.
    """

    def __init__(self, endpoint: Endpoint, timeout: float = 60, patience: float = 3) -> None:
        self._connection, self._timeout = Connection(endpoint, patience), timeout

    def close(self) -> None:
        self._connection.close()

    def find_replicas(self, run_id: str) -> list[Replica]:
        reply = self._call(lambda to: to.monitoring.ListReplicas, monitoring_pb2.GetRunRequest(run_id=run_id))
        self.know_replicas(found := [codec.decode_replica(replica) for replica in reply.replicas])
        return found

    def know_replicas(self, replicas: Iterable[Replica]) -> None:
        self._connection.know(Endpoint.of(replica, self._connection.token) for replica in replicas)

    def move(self, places: int = 1) -> None:
        """Go on to another replica, if one is known."""
        self._connection.move(places)

    def submit_steps(self, run_id: str, block: StepBlock) -> bool:
        """Commit the block, waiting for as long as the queue is full. Returns whether to go on collecting."""
        request = codec.encode_block(run_id, block)
        while True:
            with suppress(BusyError):
                return self._call(lambda to: to.labeling.SubmitSteps, request).proceed

    def offer_frames(self, run_id: str, offer: Offer) -> tuple[list[Answer], bool]:
        """People's answers to the waiting frames, and whether more can come."""
        reply = self._call(lambda to: to.labeling.OfferFrames, codec.encode_offer(run_id, offer))
        return [codec.decode_answer(answer) for answer in reply.answers], reply.proceed

    def consult(self, run_id: str, queries: Columns) -> tuple[str, Columns] | None:
        """A labeler's name and answer, or None if there is no labeler at this replica."""
        request = labeling_pb2.ConsultRequest(run_id=run_id, queries=codec.encode_columns(queries))
        reply = self._call(lambda to: to.labeling.Consult, request, _TRANSFER_SECONDS)
        if reply.finished:
            raise FinishedError
        return (reply.labeler, codec.decode_columns(reply.answer)) if reply.labeler else None

    def claim(self, run_id: str, labeler: str, limit: int, wait: float = 0) -> Claim | None:
        """Queries under a new lease, or None if none came within `wait` seconds. Raises `FinishedError` at the end."""
        request = labeling_pb2.ClaimRequest(
            run_id=run_id, labeler=labeler, lease=secrets.token_hex(16), limit=limit, wait_seconds=wait
        )
        reply = self._call(lambda to: to.labeling.Claim, request, wait)
        if reply.finished:
            raise FinishedError
        if not reply.HasField("queries"):
            return None
        return Claim(request.lease, reply.lease_seconds, codec.decode_columns(reply.queries))

    def renew(self, run_id: str, lease: str) -> None:
        self._call(lambda to: to.labeling.Renew, labeling_pb2.RenewRequest(run_id=run_id, lease=lease))

    def submit_labels(self, run_id: str, lease: str, actions: Array, details: Columns | None = None) -> int:
        request = labeling_pb2.SubmitLabelsRequest(
            run_id=run_id, lease=lease, actions=codec.encode_array(actions), details=codec.encode_columns(details or {})
        )
        return self._call(lambda to: to.labeling.SubmitLabels, request).labels

    def read_labels(self, run_id: str, round_index: int, retractions: Sequence[int] = ()) -> Iterator[Columns]:
        request = training_pb2.ReadLabelsRequest(run_id=run_id, round=round_index, retractions=retractions)
        for reply in self._stream(lambda to: to.training.ReadLabels, request, _TRANSFER_SECONDS, repeats=True):
            yield codec.decode_columns(reply.labeled)

    def report_progress(self, run_id: str, progress: float) -> None:
        request = training_pb2.ReportProgressRequest(run_id=run_id, progress=progress)
        self._call(lambda to: to.training.ReportProgress, request)

    def put_checkpoint(self, run_id: str, checkpoint: Checkpoint) -> None:
        head = training_pb2.PutCheckpointRequest(
            run_id=run_id,
            round=checkpoint.round,
            loss=checkpoint.loss,
            novel_fraction=checkpoint.novel_fraction,
            held_out_loss=checkpoint.held_out_loss,
            size=len(checkpoint.data),
        )
        parts = [head, *(training_pb2.PutCheckpointRequest(piece=piece) for piece in codec.pieces(checkpoint.data))]
        self._connection.call(lambda to, options: to.training.PutCheckpoint(iter(parts), **options), _TRANSFER_SECONDS)

    def get_checkpoint(self, run_id: str, round_index: int) -> bytes:
        request = training_pb2.GetCheckpointRequest(run_id=run_id, round=round_index)
        replies = self._stream(lambda to: to.training.GetCheckpoint, request, _TRANSFER_SECONDS, repeats=True)
        return b"".join(reply.piece for reply in replies)

    def list_runs(self) -> list[RunStatus]:
        reply = self._call(lambda to: to.monitoring.ListRuns, monitoring_pb2.ListRunsRequest())
        return [codec.decode_status(run) for run in reply.runs]

    def get_run(self, run_id: str) -> RunStatus:
        request = monitoring_pb2.GetRunRequest(run_id=run_id)
        return codec.decode_status(self._call(lambda to: to.monitoring.GetRun, request))

    def describe_run(self, run_id: str) -> tuple[Outline, int, int]:
        """The environment, the actions in a chunk, and a fair limit for a claim."""
        reply = self._call(lambda to: to.monitoring.DescribeRun, monitoring_pb2.GetRunRequest(run_id=run_id))
        return codec.decode_outline(reply.environment), reply.horizon, reply.claim_size

    def control(self, run_id: str, command: Command) -> RunStatus:
        request = monitoring_pb2.ControlRequest(run_id=run_id, command=command)
        return codec.decode_status(self._call(lambda to: to.monitoring.Control, request))

    def watch_run(self, run_id: str, timeout: float = 7 * 86_400) -> Iterator[RunStatus]:
        """The status now and after each change, until the run stops."""
        request = monitoring_pb2.GetRunRequest(run_id=run_id)
        return map(codec.decode_status, self._stream(lambda to: to.monitoring.WatchRun, request, timeout))

    def join(self, run_id: str, outline: Outline | None = None) -> tuple[RunConfig, bool, str]:
        """The run's settings, whether a worker needs an expert of its own, and the ticket for its key."""
        environment = codec.encode_outline(outline) if outline else None
        request = working_pb2.JoinRequest(run_id=run_id, version=version("rondel"), environment=environment)
        reply = self._call(lambda to: to.working.Join, request)
        return RunConfig.model_validate_json(reply.config), reply.labels_live, reply.ticket

    def next_order(self, run_id: str, badge: Badge, finished: int, outcome: Outcome) -> tuple[int, Order | None]:
        """An order with its id, if one comes soon. Raises `FinishedError` when the run needs the worker no more."""
        worker, result = order_codec.encode_badge(run_id, badge), order_codec.encode_outcome(outcome)
        request = working_pb2.NextOrderRequest(worker=worker, finished=finished, outcome=result)
        if (reply := self._call(lambda to: to.working.NextOrder, request)).released:
            raise FinishedError
        return reply.id, order_codec.decode_order(reply)

    def pulse(self, run_id: str, badge: Badge, pulse: Pulse) -> int:
        """The id of the latest order that is to be cut short."""
        return self._call(lambda to: to.working.Pulse, order_codec.encode_pulse(run_id, badge, pulse)).hurry

    def _call(self, method: Callable[[Stubs], Callable[..., T]], request: object, wait: float = 0) -> T:
        return self._connection.call(lambda to, options: method(to)(request, **options), self._timeout + wait)

    def _stream(
        self,
        method: Callable[[Stubs], Callable[..., Iterator[T]]],
        request: object,
        timeout: float,
        repeats: bool = False,
    ) -> Iterator[T]:
        """A broken stream is opened anew. If it `repeats` its messages, those that have come are passed over."""
        replies: Iterator[T] | None = None
        count = 0

        def following(to: Stubs, options: dict[str, Any]) -> T | None:
            nonlocal replies
            stream, replies = replies or itertools.islice(method(to)(request, **options), count * repeats, None), None
            reply = next(stream, None)
            replies = stream
            return reply

        while (reply := self._connection.call(following, timeout)) is not None:
            count += 1
            yield reply
