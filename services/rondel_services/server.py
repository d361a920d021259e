"""Both endpoints on loopback, in one background thread."""

import asyncio
import secrets
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

import uvicorn

from rondel_core.config import ServiceConfig
from rondel_core.errors import InputError
from rondel_proto.client import Endpoint
from rondel_services import grpc_api, http_api
from rondel_services.auth import Access
from rondel_services.service import Service

HOST = "127.0.0.1"

# Long enough for a watcher to be sent the run's last status.
_GRACE_SECONDS = 0.3


@dataclass(frozen=True)
class Addresses:
    http: str
    """A base URL."""
    grpc: Endpoint

    @property
    def link(self) -> str:
        return f"{self.http}/?token={self.grpc.token}"


def require_free_ports(config: ServiceConfig) -> None:
    """Lets a caller find a port in use before it creates anything."""
    with _bind(config.http_port, "http_port"), _bind(config.grpc_port, "grpc_port"):
        pass


@contextmanager
def serving(service: Service, config: ServiceConfig) -> Iterator[Addresses]:
    """Serve under a new token until the block ends."""
    started: Future[Addresses] = Future()
    stop: Future[None] = Future()

    def run() -> None:
        try:
            asyncio.run(_serve(service, config, started, stop))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=run, name="rondel-service", daemon=True)
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set_result(None)
        thread.join()


async def _serve(service: Service, config: ServiceConfig, started: Future[Addresses], stop: Future[None]) -> None:
    token = secrets.token_hex(24)
    access = Access(service.db, token)
    with _bind(config.http_port, "http_port") as listener:
        # Connections inherit this. Without it each reply's body waits some 40 ms for its headers' ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        grpc_server = await grpc_api.create_server(service, access)
        try:
            grpc_port = grpc_server.add_insecure_port(f"{HOST}:{config.grpc_port}")
        except RuntimeError as error:
            raise _in_use(config.grpc_port, "grpc_port", "It is in use") from error
        await grpc_server.start()
        # No access log, because a link carries the token.
        http_server = uvicorn.Server(
            uvicorn.Config(
                http_api.create_app(service, access),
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
        http_url = f"http://{HOST}:{listener.getsockname()[1]}"
        http_task = asyncio.create_task(http_server.serve([listener]))
        started.set_result(Addresses(http_url, Endpoint(f"{HOST}:{grpc_port}", token)))
        await asyncio.wrap_future(stop)
        http_server.should_exit = True
        await asyncio.gather(grpc_server.stop(_GRACE_SECONDS), http_task)


def _bind(port: int, setting: str) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise _in_use(port, setting, str(error.strerror).partition(" (")[0]) from error


def _in_use(port: int, setting: str, cause: str) -> InputError:
    return InputError(f"Cannot listen on port {port}: {cause}. Set service.{setting} to another, or to 0 for any.")
