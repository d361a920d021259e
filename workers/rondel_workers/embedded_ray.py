"""A private Ray that listens on loopback, calls no other host, and ends with the process that started it.

A stock Ray asks cloud metadata addresses where it is running, even with usage statistics off, unless
it finds `~/ray_bootstrap_config.yaml`. So it is started from a process of its own whose `HOME` is a
private folder with that file. This also lets it start while the caller is still loading.
"""

import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO
from unittest import mock

from rondel_core.config import usable_cpus
from rondel_core.errors import UnavailableError
from rondel_workers.cluster_ray import DISCREET, connect, variables

_GUARD = DISCREET | {
    # Despite its name, this is what keeps Ray on loopback on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Ray sets this itself, and would leave it behind.
    "RAY_CLIENT_MODE": "0",
    "RAY_AUTH_MODE": "token",
    # Ray reads its token once in a process, so every run in this one must use the same.
    "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
}
# Ray appends up to 68 bytes to its folder's path for a socket, and macOS allows 103 in all.
_MAX_FOLDER_LENGTH = 35


@contextmanager
def embedded_ray() -> Iterator[AbstractContextManager[None]]:
    """Begin starting Ray. Entering what this gives waits for it, and makes this process its driver.

    All of its processes are gone when the block has ended. If the caller is already connected to a
    Ray of its own, that one is used and left running.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield nullcontext()
        return
    with ExitStack() as stack:
        short = len(tempfile.gettempdir()) + len("/rondel-12345678") <= _MAX_FOLDER_LENGTH
        folder = Path(tempfile.mkdtemp(prefix="rondel-", dir=None if short else "/tmp"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        stack.enter_context(variables(_GUARD))
        log = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
        head = subprocess.Popen(
            # The count that the default number of workers goes by. Ray's own is lower in some containers.
            [sys.executable, "-P", "-m", "rondel_workers.ray_head", str(folder), str(usable_cpus())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=os.environ | {"HOME": str(folder), "PYTHONUSERBASE": site.getuserbase()},
            # Ctrl-C is for the caller, who first records the interruption.
            start_new_session=True,
        )
        # A line and not only a closed pipe, which a fork of this process could be holding open.
        stack.callback(head.communicate, "\n")
        yield _connected(head, log)


@contextmanager
def _connected(head: "subprocess.Popen[str]", log: IO[str]) -> Iterator[None]:
    import ray

    assert head.stdout is not None
    address = head.stdout.readline().strip()
    if not address:
        log.seek(0)
        cause = log.read().strip().rpartition("\n")[2]
        raise UnavailableError(f"Ray did not start: {cause}. --workers 0 runs without it.")
    with ExitStack() as stack:
        # Ray reads this setting when it is imported, which the caller may have done long before.
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        connect(address)
        stack.callback(ray.shutdown)
        yield
