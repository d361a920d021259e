"""Becoming a driver of the user's own Ray cluster."""

import logging
import os
import signal
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock
from urllib.parse import urlsplit

from rondel_core.errors import InputError, UnavailableError

DISCREET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}

_REACH_SECONDS = 10


def connect(address: str) -> None:
    import ray

    with (
        # Ray would replace the caller's SIGTERM handler for good.
        mock.patch("ray._private.utils.set_sigterm_handler"),
        # And it would list the command line, with any password in it, among the cluster's jobs.
        mock.patch("ray._private.utils.get_entrypoint_name", return_value="rondel"),
    ):
        ray.init(address=address, logging_level=logging.ERROR)
    # Its native handler would print a clean stop as a crash. Only the main thread can take the signal back.
    with suppress(ValueError, TypeError):
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM))


def node_address() -> str:
    import ray

    return str(ray.util.get_node_ip_address())  # type: ignore[no-untyped-call]


@contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set them for the block. `mock.patch.dict` would refill the whole environment, which crashes Ray's threads."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def cluster_ray(address: str) -> Iterator[str]:
    """Gives this node's address. A caller that is connected already stays so."""
    with variables(DISCREET), ExitStack() as stack:
        import ray

        if not ray.is_initialized():
            _require_head(address)
            try:
                connect(address)
            except Exception as error:  # Ray has a different one for a wrong token, version and node.
                raise UnavailableError(
                    f"Cannot join the Ray cluster at {address}: {error} Run this on one of its nodes, with its token."
                ) from error
            stack.callback(ray.shutdown)
        yield node_address()


def _require_head(address: str) -> None:
    """Ray itself would try for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _REACH_SECONDS).close()
    except ValueError:
        raise InputError(f"ray_address must be auto or HOST:PORT, but is '{address}'.") from None
    except OSError as error:
        raise UnavailableError(f"No Ray head answers at {address}: {error.strerror or error}.") from error
