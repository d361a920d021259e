"""The peak memory of a command and everything it starts."""

import contextlib
import subprocess
import time

import psutil

INTERVAL_SECONDS = 0.2
_FIRST_INTERVAL_SECONDS = 0.02


class PeakMemory:
    """Samples the summed proportional set size (PSS), in which a shared page counts once."""

    def __init__(self) -> None:
        self.bytes = 0

    def watch(self, command: subprocess.Popen[bytes]) -> None:
        root = psutil.Process(command.pid)
        family = {root}  # Only ever grows, so a process still counts once its parent has gone.
        began = time.monotonic()
        while command.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                family.update(root.children(recursive=True))
            self.bytes = max(self.bytes, sum(map(_pss, family)))
            # More often at first, so that a short command is seen too.
            time.sleep(min(_FIRST_INTERVAL_SECONDS + (time.monotonic() - began) / 20, INTERVAL_SECONDS))


def _pss(process: psutil.Process) -> int:
    try:
        return process.memory_full_info().pss
    except psutil.NoSuchProcess:
        return 0
