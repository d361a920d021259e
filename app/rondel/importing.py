"""Reading a run's `demos`, of which some may be other runs."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rondel.arguments import Arguments
from rondel.folder import RunFolder
from rondel.storage import opened
from rondel_core import demonstrations
from rondel_core.columns import Columns
from rondel_core.config import RunConfig
from rondel_core.formats.npz import write_npz
from rondel_core.formats.opening import explaining
from rondel_core.formats.ordering import in_order
from rondel_core.sections import RecordingConfig
from rondel_core.spaces import Spaces
from rondel_db import dataset


@contextmanager
def read_demos(
    config: RunConfig, arguments: Arguments, spaces: Spaces | None
) -> Iterator[demonstrations.Demonstrations]:
    with tempfile.TemporaryDirectory() as scratch:
        sources = {name: (arguments.recordings.get(name, Path(name)), config.recording) for name in config.demos}
        for index, name in enumerate(name for name in config.demos if RunFolder(name).has_run):
            sources[name] = (path := Path(scratch, f"{index}.npz")), RecordingConfig(clip=config.recording.clip)
            with explaining(name), opened(RunFolder(name)) as (database, run_id):
                # With the unlabeled steps too, which histories need.
                write_npz(path, map(_renamed, in_order(dataset.steps(database, run_id), path.parent)))
        with demonstrations.read(sources, spaces) as found:
            yield found


def _renamed(steps: Columns) -> Columns:
    steps["label"], steps["actions"] = steps["actions"], steps.pop("executed")
    return steps
