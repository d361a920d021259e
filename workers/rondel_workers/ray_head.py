"""The process that holds an embedded Ray. `embedded_ray` starts it, in the environment that guards Ray.

It writes Ray's address to standard output. When its standard input is written to, or closes as it does
however its parent ends, kill -9 included, it ends every process below it and then itself.
"""

import ctypes
import os
import shutil
import signal
import sys
import threading
import traceback
from contextlib import suppress
from unittest import mock

import psutil

# Steps and labels go through the service, so Ray's object store holds next to nothing.
_OBJECT_STORE_BYTES = 80 << 20
_EXIT_SECONDS = 2
_SET_CHILD_SUBREAPER = 36
# The autoscaler and the usage reporter, which `ray.init` has no switch for. Each is a Python process to wait for.
_UNUSED = ("start_monitor", "start_api_server")


def main(folder: str, cpus: str) -> None:
    report = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if sys.platform == "linux":
        # Ray's workers then pass to this process when their parent dies. A container's init can take seconds to reap.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # In a thread, so that a parent who leaves early need not wait for Ray to start.
    watcher = threading.Thread(target=_end_with_parent, args=(folder,))
    watcher.start()
    try:
        import ray

        with mock.patch.multiple("ray._private.node.Node", **dict.fromkeys(_UNUSED, mock.DEFAULT)):
            ray.init(
                address="local",
                num_cpus=int(cpus),
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                log_to_driver=False,
                _temp_dir=folder,
            )
        print(ray.get_runtime_context().gcs_address, file=report)
    except Exception:
        traceback.print_exc()
    report.close()
    watcher.join()


def _end_with_parent(folder: str) -> None:
    """Ray keeps nothing that a run needs, so its processes are given no time to wind down."""
    os.read(sys.stdin.fileno(), 1)
    found: set[psutil.Process] = set()
    # Stopped first, so that none starts a replacement for another.
    while new := set(psutil.Process().children(recursive=True)) - found:
        found |= new
        for process in new:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
    for process in found:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(found, timeout=_EXIT_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)
    # This process leads its group, which also holds whatever Ray was starting just now.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
