"""Taking a run's labels away as a file."""

import os

import numpy as np

from rondel.folder import RunFolder, expanded
from rondel.storage import opened
from rondel_core.columns import Columns
from rondel_core.errors import InputError
from rondel_core.formats.npz import write_npz
from rondel_core.records import Driver
from rondel_db import dataset, runs

_DRIVER_NAMES = np.array([driver.name.lower() for driver in Driver])


def export_data(
    folder: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    format: str | None = None,
    *,
    db: str | None = None,
) -> int:
    """Write one row per labeled step, and return their number. The format is by default the file's suffix."""
    home, path = RunFolder(folder), expanded(destination)
    if (format or path.suffix.removeprefix(".")).lower() != "npz":
        raise InputError(f"Cannot export {f'as {format}' if format else f'to {path}'}: the only format is npz.")
    if home.holds(path):
        raise InputError(f"Cannot export to {path}: it is part of the run. Choose another name.")
    with opened(home, db) as (database, run_id):
        horizon = runs.get(database, run_id).config.policy.horizon
        return write_npz(path, map(_named, dataset.labeled_steps(database, run_id, horizon=horizon)))


def _named(block: Columns) -> Columns:
    return block | {"driver": _DRIVER_NAMES[block["driver"]]}
