"""Stopwatches for a call, for a call in a process of its own, and for a command."""

import multiprocessing
import os
import re
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.commands import HERE, BenchmarkError
from benchmarks.memory import PeakMemory

T = TypeVar("T")

# An installed package has its bytecode, so a command must be allowed to keep it.
_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONUNBUFFERED": "1"}
_POLL_SECONDS = 0.005
_PRELOADED = ["benchmarks.breadth", "rondel.running", "rondel.conducting", "rondel.curve", "rondel_workers.local_pool"]


def seconds_of(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work: Callable[[], object], times: int) -> float:
    return statistics.median(seconds_of(work) for _ in range(times))


def peak_resident(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found
    return 1024 * int(found[1])


def apart(work: Callable[..., T], *arguments: Any) -> tuple[T, int]:
    """The result and the peak memory of a call in a new process, which has the libraries loaded already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(work, *arguments).result(), peak_resident(process.submit(os.getpid).result())


def time_command(command: Sequence[object], until: Callable[[str], bool] | None = None) -> tuple[float, int]:
    """Seconds and peak memory. With `until`, which gets the output so far, the command is ended once that is true."""
    words, peak = [str(word) for word in command], PeakMemory()
    with tempfile.NamedTemporaryFile() as output:
        said, began = Path(output.name).read_text, time.perf_counter()
        streams: dict[str, Any] = {"stdout": output, "stderr": output}
        with subprocess.Popen(words, cwd=HERE.parent, env=os.environ | _VARIABLES, process_group=0, **streams) as child:
            (sampler := threading.Thread(target=peak.watch, args=[child])).start()
            try:
                while until and not until(said()) and child.poll() is None:
                    time.sleep(_POLL_SECONDS)
                succeeded = until(said()) if until else child.wait() == 0
                seconds = time.perf_counter() - began
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGKILL)
                sampler.join()
        if not succeeded:
            raise BenchmarkError(f"{shlex.join(words)} ended with status {child.returncode}:\n{said()[-4000:]}")
    return seconds, peak.bytes


def time_python(libraries: str, code: str = "") -> float:
    """A program that imports the libraries and runs the code. It spends no time on collecting garbage."""
    return time_command([sys.executable, "-c", f"import gc; gc.disable(); import {libraries}\n{code}\ngc.freeze()"])[0]


@cache
def time_imports(libraries: str) -> float:
    return min(time_python(libraries) for _ in range(2))
