"""Runs other programs."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

HERE = Path(__file__).resolve().parent


class BenchmarkError(Exception):
    """The benchmark cannot go on."""


def run(
    command: Sequence[object],
    environment: Mapping[str, str] | None = None,
    watch: Callable[[subprocess.Popen[bytes]], None] | None = None,
) -> str:
    """The standard output of a command run from the repository's root. `watch` gets the live process."""
    words = [str(word) for word in command]
    # Files, unlike pipes, never fill up while `watch` is busy.
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        variables = {**os.environ, **(environment or {})}
        with subprocess.Popen(words, cwd=HERE.parent, env=variables, stdout=output, stderr=errors) as process:
            if watch:
                watch(process)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            said = (output.read() + errors.read())[-4000:]
            raise BenchmarkError(f"{shlex.join(words)} ended with status {process.returncode}:\n{said}")
        return output.read()
