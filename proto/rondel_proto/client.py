"""A typed client for the service. Every call has a deadline, and raises Rondel's own errors."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import grpc

from rondel_core.columns import Array, Columns
from rondel_core.errors import BusyError
from rondel_core.people import Command
from rondel_core.records import Answer, Checkpoint, Claim, Offer, StepBlock
from rondel_core.status import RunStatus
from rondel_proto import codec
from rondel_proto.errors import error_of
from rondel_proto.v1 import (
    labeling_pb2,
    labeling_pb2_grpc,
    monitoring_pb2,
    monitoring_pb2_grpc,
    training_pb2,
    training_pb2_grpc,
)

# Safe for every call, because every write has a key.
_RETRY = {
    "maxAttempts": 5,
    "initialBackoff": "0.1s",
    "maxBackoff": "2s",
    "backoffMultiplier": 3,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
_OPTIONS = (
    ("grpc.max_receive_message_length", codec.MAX_MESSAGE_BYTES),
    ("grpc.per_rpc_retry_buffer_size", codec.MAX_MESSAGE_BYTES),
    # A proxy set in the environment would capture loopback too, and see the token.
    ("grpc.enable_http_proxy", 0),
    ("grpc.service_config", json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": _RETRY}]})),
)
_TRANSFER_SECONDS = 3600


@dataclass(frozen=True)
class Endpoint:
    address: str
    """`host:port`."""
    token: str = field(repr=False)


class Client:
    """Thread-safe. Close it, or use `contextlib.closing`."""

    def __init__(self, endpoint: Endpoint, timeout: float = 60) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        self._channel = grpc.insecure_channel(endpoint.address, _OPTIONS)
        self._labeling = labeling_pb2_grpc.LabelingStub(self._channel)
        self._training = training_pb2_grpc.TrainingStub(self._channel)
        self._monitoring = monitoring_pb2_grpc.MonitoringStub(self._channel)

    def close(self) -> None:
        self._channel.close()

    def submit_steps(self, run_id: str, block: StepBlock) -> bool:
        """Commit the block, waiting for as long as the queue is full. Returns whether to go on collecting."""
        request = codec.encode_block(run_id, block)
        while True:
            with suppress(BusyError), self._call(self._timeout) as options:
                return self._labeling.SubmitSteps(request, **options).proceed

    def offer_frames(self, run_id: str, offer: Offer) -> tuple[list[Answer], bool]:
        """People's answers to the waiting frames, and whether more can come."""
        with self._call(self._timeout) as options:
            reply = self._labeling.OfferFrames(codec.encode_offer(run_id, offer), **options)
        return [codec.decode_answer(answer) for answer in reply.answers], reply.proceed

    def claim(self, run_id: str, labeler: str, limit: int, wait: float = 0) -> Claim | None:
        """Up to `limit` queries under a new lease, or None if there were none within `wait` seconds."""
        request = labeling_pb2.ClaimRequest(
            run_id=run_id, labeler=labeler, lease=secrets.token_hex(16), limit=limit, wait_seconds=wait
        )
        with self._call(self._timeout + wait) as options:
            reply = self._labeling.Claim(request, **options)
        if not reply.HasField("queries"):
            return None
        return Claim(request.lease, reply.lease_seconds, codec.decode_columns(reply.queries))

    def renew(self, run_id: str, lease: str) -> None:
        with self._call(self._timeout) as options:
            self._labeling.Renew(labeling_pb2.RenewRequest(run_id=run_id, lease=lease), **options)

    def submit_labels(self, run_id: str, lease: str, actions: Array, details: Columns | None = None) -> int:
        request = labeling_pb2.SubmitLabelsRequest(
            run_id=run_id, lease=lease, actions=codec.encode_array(actions), details=codec.encode_columns(details or {})
        )
        with self._call(self._timeout) as options:
            return self._labeling.SubmitLabels(request, **options).labels

    def read_labels(self, run_id: str, round_index: int, retractions: Sequence[int] = ()) -> Iterator[Columns]:
        request = training_pb2.ReadLabelsRequest(run_id=run_id, round=round_index, retractions=retractions)
        with self._call(_TRANSFER_SECONDS) as options:
            for reply in self._training.ReadLabels(request, **options):
                yield codec.decode_columns(reply.labeled)

    def report_progress(self, run_id: str, progress: float) -> None:
        request = training_pb2.ReportProgressRequest(run_id=run_id, progress=progress)
        with self._call(self._timeout) as options:
            self._training.ReportProgress(request, **options)

    def put_checkpoint(self, run_id: str, checkpoint: Checkpoint) -> None:
        head = training_pb2.PutCheckpointRequest(
            run_id=run_id,
            round=checkpoint.round,
            loss=checkpoint.loss,
            novel_fraction=checkpoint.novel_fraction,
            size=len(checkpoint.data),
        )
        body = (training_pb2.PutCheckpointRequest(piece=piece) for piece in codec.pieces(checkpoint.data))
        with self._call(_TRANSFER_SECONDS) as options:
            self._training.PutCheckpoint(iter((head, *body)), **options)

    def get_checkpoint(self, run_id: str, round_index: int) -> bytes:
        request = training_pb2.GetCheckpointRequest(run_id=run_id, round=round_index)
        with self._call(_TRANSFER_SECONDS) as options:
            return b"".join(reply.piece for reply in self._training.GetCheckpoint(request, **options))

    def list_runs(self) -> list[RunStatus]:
        with self._call(self._timeout) as options:
            reply = self._monitoring.ListRuns(monitoring_pb2.ListRunsRequest(), **options)
        return [codec.decode_status(run) for run in reply.runs]

    def get_run(self, run_id: str) -> RunStatus:
        with self._call(self._timeout) as options:
            return codec.decode_status(self._monitoring.GetRun(monitoring_pb2.GetRunRequest(run_id=run_id), **options))

    def control(self, run_id: str, command: Command) -> RunStatus:
        request = monitoring_pb2.ControlRequest(run_id=run_id, command=command)
        with self._call(self._timeout) as options:
            return codec.decode_status(self._monitoring.Control(request, **options))

    def watch_run(self, run_id: str, timeout: float = 7 * 86_400) -> Iterator[RunStatus]:
        """The status now and after each change, until the run stops."""
        with self._call(timeout) as options:
            for reply in self._monitoring.WatchRun(monitoring_pb2.GetRunRequest(run_id=run_id), **options):
                yield codec.decode_status(reply)

    @contextmanager
    def _call(self, timeout: float) -> Iterator[dict[str, Any]]:
        try:
            yield {"timeout": timeout, "metadata": (("authorization", f"Bearer {self._endpoint.token}"),)}
        except grpc.RpcError as failure:
            raise error_of(failure, self._endpoint.address) from None
