"""Taking a run's labels away. Every export is written under another name first, and streams."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from rondel.folder import RunFolder, expanded
from rondel.storage import opened
from rondel_core.columns import Columns, take
from rondel_core.errors import InputError, require_extra
from rondel_core.files import new_folder
from rondel_core.formats.npz import write_npz
from rondel_core.formats.ordering import by_episode, in_order
from rondel_core.records import NO_POLICY, Driver
from rondel_core.spaces import Spaces
from rondel_db import dataset, runs

_DRIVER_NAMES = np.array([driver.name.lower() for driver in Driver])
_NEEDS = {"npz": (), "parquet": ("pyarrow",), "minari": ("minari", "h5py"), "lerobot": ("pyarrow", "pandas")}


def export_data(
    folder: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    format: str | None = None,
    *,
    rounds: Iterable[int] | None = None,
    labeler: str | None = None,
    corrections: bool = False,
    db: str | None = None,
) -> int:
    """Write the labels that pass the filters, and return their number. The format is by default the file's suffix.

    `npz` and `parquet` have a row for each label. `minari` and `lerobot` have every step of the episodes that have one.
    """
    home, path = RunFolder(folder), expanded(destination)
    if (kind := (format or path.suffix.removeprefix(".")).lower()) not in _NEEDS:
        raise InputError(
            f"Cannot export {f'as {format}' if format else f'to {path}'}. --format takes {', '.join(_NEEDS)}."
        )
    require_extra("data", f"The format {kind}", *_NEEDS[kind])
    require_outside(home, path)
    whole, wanted, count = kind in ("minari", "lerobot"), None if rounds is None else list(rounds), 0
    with opened(home, db) as (database, run_id):
        run = runs.get(database, run_id)
        spaces = Spaces.from_json(run.outline.spaces)

        def filtered() -> Iterator[Columns]:
            nonlocal count
            for block in dataset.steps(database, run_id, labeler, 1 if whole else run.config.policy.horizon, whole):
                if wanted is not None:
                    block["labeled"] &= np.isin(block["round"], wanted)
                if corrections:
                    block["labeled"] &= _corrects(spaces, block)
                block["actions"][~block["labeled"]] = 0
                count += int(block["labeled"].sum())
                if whole:
                    yield block
                elif (labeled := block.pop("labeled")).any():
                    yield block if labeled.all() else take(block, labeled)
            if not count:
                filters = wanted is not None or labeler or corrections
                raise InputError(f"The run has no labels {'that pass the filters' if filters else 'yet'} to export.")

        def worth_writing(episodes: Iterable[Columns]) -> Iterator[Columns]:
            nonlocal count
            for steps in (steps for steps in episodes if steps["labeled"].any()):
                # For Minari a lone observation is no episode.
                if kind == "minari" and len(steps["step"]) == 1:
                    count -= 1
                else:
                    yield steps

        pieces = in_order(filtered(), path.parent)
        if whole:
            with new_folder(path) as partial:
                _write_episodes(kind, partial, path.name, run, worth_writing(by_episode(pieces)))
        else:
            _write_rows(kind, path, (piece | {"driver": _DRIVER_NAMES[piece["driver"]]} for piece in pieces))
    return count


def require_outside(home: RunFolder, path: Path) -> None:
    if home.holds(path):
        raise InputError(f"Cannot export to {path}: it is part of the run. Choose another name.")


def _corrects(spaces: Spaces, steps: Columns) -> np.ndarray:
    """A person took over from the learner, or the label is not what the learner proposed."""
    differs = ~spaces.agreeing(steps["actions"], steps["proposal"]).reshape(len(steps["step"]), -1).all(axis=1)
    return np.asarray((steps["policy_version"] != NO_POLICY) & (differs | (steps["driver"] == Driver.PERSON)))


def _write_rows(kind: str, path: Path, pieces: Iterable[Columns]) -> None:
    if kind == "npz":
        write_npz(path, pieces)
    else:
        from rondel_core.formats.arrow import write_parquet

        write_parquet(path, pieces)


def _write_episodes(kind: str, folder: Path, name: str, run: runs.Run, episodes: Iterable[Columns]) -> None:
    spaces = Spaces.from_json(run.outline.spaces)
    if kind == "minari":
        from rondel_core.formats.minari_writer import write_minari

        write_minari(folder, name, spaces, episodes)
    else:
        from rondel_core.formats.lerobot_writer import write_lerobot

        write_lerobot(folder, run.config.task or Path(run.config.env).name, run.outline.fps, spaces, episodes)
