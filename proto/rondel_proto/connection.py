"""Reaching a service: TLS, deadlines, and moving to another replica when one does not answer."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

import grpc

from rondel_core.errors import UnavailableError
from rondel_core.patience import patiently
from rondel_core.status import Replica
from rondel_proto import codec
from rondel_proto.errors import error_of
from rondel_proto.v1 import labeling_pb2_grpc, monitoring_pb2_grpc, training_pb2_grpc, working_pb2_grpc

T = TypeVar("T")

PING_MS = 5000

_OPTIONS = (
    ("grpc.max_receive_message_length", codec.MAX_MESSAGE_BYTES),
    # A proxy set in the environment would capture loopback too, and see the token.
    ("grpc.enable_http_proxy", 0),
    # A replica that has frozen, or been cut off, closes no connection.
    ("grpc.keepalive_time_ms", PING_MS),
    ("grpc.http2.ping_timeout_ms", 2 * PING_MS),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # Despite its name, this is how long connecting may take.
    ("grpc.min_reconnect_backoff_ms", 2 * PING_MS),
)


@dataclass(frozen=True)
class Endpoint:
    address: str
    """`host:port`."""
    token: str = field(repr=False)
    certificate: str = field(default="", repr=False)
    """What to trust, as PEM. Without one there is no TLS."""
    server_name: str = ""

    @classmethod
    def of(cls, replica: Replica, token: str) -> Self:
        return cls(replica.grpc, token, replica.certificate, replica.server_name)

    def is_as_safe_as(self, other: "Endpoint") -> bool:
        return bool(self.certificate) or not other.certificate


class Stubs:
    def __init__(self, endpoint: Endpoint) -> None:
        if endpoint.certificate:
            trusted = grpc.ssl_channel_credentials(endpoint.certificate.encode())
            named = [("grpc.ssl_target_name_override", endpoint.server_name)] if endpoint.server_name else []
            self.channel = grpc.secure_channel(endpoint.address, trusted, [*_OPTIONS, *named])
        else:
            self.channel = grpc.insecure_channel(endpoint.address, _OPTIONS)
        self.labeling = labeling_pb2_grpc.LabelingStub(self.channel)
        self.training = training_pb2_grpc.TrainingStub(self.channel)
        self.monitoring = monitoring_pb2_grpc.MonitoringStub(self.channel)
        self.working = working_pb2_grpc.WorkingStub(self.channel)


class Connection:
    """Thread-safe. Any call may be made twice, which is safe because every write has a key."""

    def __init__(self, endpoint: Endpoint, patience: float) -> None:
        self.token, self._patience = endpoint.token, patience
        self._endpoints = [endpoint]
        """The first is in use."""
        self._stubs: dict[Endpoint, Stubs] = {}
        self._lock = threading.Lock()
        self._closed = False

    def call(self, work: Callable[[Stubs, dict[str, Any]], T], timeout: float) -> T:
        """`work` gets the options to pass to its call. Raises Rondel's own errors."""
        options = {"timeout": timeout, "metadata": (("authorization", f"Bearer {self.token}"),)}

        def attempt() -> T:
            endpoint, stubs = self._in_use()
            try:
                return work(stubs, options)
            except grpc.RpcError as failure:
                if isinstance(error := error_of(failure, endpoint.address), UnavailableError):
                    self.move(away_from=endpoint)
                raise error from None

        return patiently(attempt, self._patience)

    def know(self, others: Iterable[Endpoint]) -> None:
        """Replace the endpoints that are kept in reserve. Those that stay keep their turn."""
        with self._lock:
            others = [one for one in others if one.is_as_safe_as(self._endpoints[0])]
            kept = [one for one in self._endpoints[1:] if one in others]
            self._endpoints = list(dict.fromkeys([self._endpoints[0], *kept, *others]))

    def move(self, places: int = 1, away_from: Endpoint | None = None) -> None:
        with self._lock:
            if away_from in (None, self._endpoints[0]):
                places %= len(self._endpoints)
                self._endpoints = self._endpoints[places:] + self._endpoints[:places]

    def close(self) -> None:
        """Calls in other threads then raise ValueError."""
        with self._lock:
            self._closed = True
            while self._stubs:
                self._stubs.popitem()[1].channel.close()

    def _in_use(self) -> tuple[Endpoint, Stubs]:
        with self._lock:
            if self._closed:
                raise ValueError("The client is closed.")
            if (endpoint := self._endpoints[0]) not in self._stubs:
                self._stubs[endpoint] = Stubs(endpoint)
            return endpoint, self._stubs[endpoint]
