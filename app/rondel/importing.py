"""Reading a run's `demos`, of which some may be other runs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rondel.arguments import Arguments
from rondel.exporting import export_data
from rondel.folder import RunFolder
from rondel_core import demonstrations
from rondel_core.config import RunConfig
from rondel_core.formats.opening import explaining
from rondel_core.spaces import Spaces


@contextmanager
def read_demos(
    config: RunConfig, arguments: Arguments, spaces: Spaces | None
) -> Iterator[demonstrations.Demonstrations]:
    with tempfile.TemporaryDirectory() as scratch:
        sources: dict[str, Any] = {name: arguments.recordings.get(name, Path(name)) for name in config.demos}
        for index, name in enumerate(name for name in config.demos if RunFolder(name).has_run):
            # A run keeps its steps as they were collected, many episodes at once. Its export has them in order.
            sources[name] = Path(scratch, f"{index}.npz")
            with explaining(name):
                export_data(name, sources[name])
        with demonstrations.read(sources, config.recording, spaces) as found:
            yield found
