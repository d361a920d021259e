"""Both endpoints in one background thread: on loopback, or else with TLS."""

import asyncio
import ipaddress
import secrets
import socket
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import grpc
import uvicorn

from rondel_core.errors import InputError, UnavailableError
from rondel_core.links import Link
from rondel_core.sections import ServiceConfig
from rondel_core.status import Replica
from rondel_core.threads import repeating
from rondel_db import replicas
from rondel_proto.client import Endpoint
from rondel_services import grpc_api, http_api
from rondel_services.auth import Access
from rondel_services.service import Service

if TYPE_CHECKING:
    from rondel_services.credentials import Credentials

LOOPBACK = "127.0.0.1"

# Long enough for a watcher to be sent the run's last status.
_GRACE_SECONDS = 0.3


@dataclass(frozen=True)
class Addresses:
    link: Link
    grpc: Endpoint
    exposed: bool
    """Whether other machines can reach it."""

    @property
    def http(self) -> str:
        return self.link.http


def require_servable(config: ServiceConfig) -> None:
    """Lets a caller find a port in use, or credentials that are wrong, before it creates anything."""
    with _bind(config, "http_port"), _bind(config, "grpc_port"), ExitStack() as stack:
        if config.credentials:
            _credentials(config, stack)


def is_exposed(config: ServiceConfig) -> bool:
    return not ipaddress.ip_address(_resolved(config)[1]).is_loopback


@contextmanager
def serving(service: Service, config: ServiceConfig, run_id: str | None = None) -> Iterator[Addresses]:
    """Serve until the block ends, as the run's own service or else as a replica for any."""
    started: Future[Replica] = Future()
    stop: Future[None] = Future()
    with ExitStack() as stack:
        credentials, exposed = _credentials(config, stack), is_exposed(config)
        token, tls = credentials.token if credentials else secrets.token_hex(24), exposed and config.tls
        service.machine = None if exposed else socket.gethostname()

        def run() -> None:
            try:
                asyncio.run(_serve(service, config, token, credentials if tls else None, started, stop))
            except Exception as error:
                if started.done():
                    raise
                started.set_exception(error)

        thread = threading.Thread(target=run, name="rondel-service", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(stop.set_result, None)
        replica = started.result().model_copy(update={"coordinates": run_id is not None})
        service.replica = replica
        stack.enter_context(_registered(service, replica, token, run_id))
        link = Link(replica.http, token, run_id, credentials.pin if credentials and tls else "")
        yield Addresses(link, Endpoint.of(replica, token), exposed)


def _credentials(config: ServiceConfig, stack: ExitStack) -> "Credentials | None":
    if not (config.credentials or (config.tls and is_exposed(config))):
        return None
    from rondel_services.credentials import Credentials

    folder = config.credentials or stack.enter_context(tempfile.TemporaryDirectory())
    return Credentials.of(Path(folder), [_name(config), socket.gethostname(), "localhost", LOOPBACK])


@contextmanager
def _registered(service: Service, replica: Replica, token: str, run_id: str | None) -> Iterator[None]:
    replica_id = replicas.register(service.db, replica, token, run_id, service.machine)

    def beat() -> None:
        with suppress(UnavailableError):
            replicas.beat(service.db, replica_id)

    try:
        with repeating(beat, replicas.BEAT_SECONDS):
            yield
    finally:
        with suppress(UnavailableError):
            replicas.withdraw(service.db, replica_id)


async def _serve(
    service: Service,
    config: ServiceConfig,
    token: str,
    tls: "Credentials | None",
    started: Future[Replica],
    stop: Future[None],
) -> None:
    access = Access(service.db, token, config.max_rate, service.machine)
    with _bind(config, "http_port") as listener:
        # Connections inherit this. Without it each reply's body waits some 40 ms for its headers' ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        grpc_server = await grpc_api.create_server(service, access)
        certificate, address = tls.certificate if tls else "", listener.getsockname()[0]
        try:
            if tls:
                identity = grpc.ssl_server_credentials([(tls.key_file.read_bytes(), certificate.encode())])
                grpc_port = grpc_server.add_secure_port(_joined(address, config.grpc_port), identity)
            else:
                grpc_port = grpc_server.add_insecure_port(_joined(address, config.grpc_port))
        except RuntimeError as error:
            raise _in_use(config, "grpc_port", "It is in use") from error
        await grpc_server.start()
        # No access log, because a link carries the token.
        http_server = uvicorn.Server(
            uvicorn.Config(
                http_api.create_app(service, access),
                ssl_certfile=tls.certificate_file if tls else None,
                ssl_keyfile=tls.key_file if tls else None,
                ws_max_size=http_api.MAX_BODY_BYTES,
                # Frames are JPEGs already, so compressing them again would only cost time.
                ws_per_message_deflate=False,
                # A dropped connection must soon give up its environment.
                ws_ping_interval=5,
                ws_ping_timeout=5,
                log_config=None,
                access_log=False,
                lifespan="off",
                timeout_graceful_shutdown=1,
            )
        )
        http_task, name = asyncio.create_task(http_server.serve([listener])), _name(config)
        started.set_result(
            Replica(
                http=f"{'https' if tls else 'http'}://{_joined(name, listener.getsockname()[1])}",
                grpc=_joined(name, grpc_port),
                certificate=certificate,
                server_name=tls.server_name if tls else "",
            )
        )
        await asyncio.wrap_future(stop)
        http_server.should_exit = True
        await asyncio.gather(grpc_server.stop(_GRACE_SECONDS), http_task)


def _name(config: ServiceConfig) -> str:
    """By which others reach it."""
    everywhere = ipaddress.ip_address(_resolved(config)[1]).is_unspecified
    return config.name or (socket.gethostname() if everywhere else config.host or LOOPBACK)


def _resolved(config: ServiceConfig) -> tuple[socket.AddressFamily, str]:
    try:
        family, *_, address = socket.getaddrinfo(config.host or LOOPBACK, 0, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot listen at '{config.host}': {error}. Give one of this machine's addresses.") from None
    return family, str(address[0])


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _bind(config: ServiceConfig, setting: str) -> socket.socket:
    family, address = _resolved(config)
    try:
        return socket.create_server((address, getattr(config, setting)), family=family)
    except OSError as error:
        raise _in_use(config, setting, str(error.strerror).partition(" (")[0]) from error


def _in_use(config: ServiceConfig, setting: str, cause: str) -> InputError:
    return InputError(
        f"Cannot listen on port {getattr(config, setting)}{f' of {config.host}' if config.host else ''}: {cause}. "
        f"Set service.{setting} to another, or to 0 for any."
    )
