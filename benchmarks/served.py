"""`rondel serve` as a process of its own."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks.runs import RONDEL
from rondel_core.links import Link
from rondel_proto.client import Endpoint


@contextmanager
def served(*arguments: str) -> Iterator[tuple[Link, Endpoint, psutil.Process]]:
    with subprocess.Popen([*RONDEL, "serve", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            link, grpc = (re.split("[ ,]", process.stdout.readline())[1] for _ in range(2))
            yield Link.parse(link), Endpoint(grpc, Link.parse(link).token), psutil.Process(process.pid)
        finally:
            process.terminate()
