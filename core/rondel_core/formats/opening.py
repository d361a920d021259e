"""From what the user names to its reader. Nothing in a dataset is ever unpickled or run."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeAlias

from rondel_core.errors import InputError, require_extra
from rondel_core.formats.arrays import Arrays, open_npz
from rondel_core.formats.episodic import Episodes, open_hdf5, open_minari
from rondel_core.formats.naming import Plan
from rondel_core.formats.recording import Recording

Source: TypeAlias = Path | Mapping[str, Any] | Sequence[Mapping[str, Any]]


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Each layer of each format's library has exceptions of its own for a damaged file."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"Cannot import {name}: {cause}" + "." * cause[-1:].isalnum()) from error


def open_recording(source: Source, plan_for: Callable[[Sequence[str]], Plan]) -> AbstractContextManager[Recording]:
    """`plan_for` is how a CSV's header is told from the lines above it."""
    if not isinstance(source, Path):
        return nullcontext(Arrays.given(source) if isinstance(source, Mapping) else Episodes.given(source))
    if not source.exists():
        hint = "A Minari dataset is named by its folder, under " + os.environ.get("MINARI_DATASETS_PATH", "~/.minari")
        raise InputError(f"it does not exist{'' if source.suffix else f'. {hint}'}")
    suffix = "" if source.is_dir() else source.suffix.lower()
    if suffix == ".npz":
        return open_npz(source)
    if suffix in (".h5", ".hdf5"):
        require_extra("data", "its format", "h5py")
        return open_hdf5(source)
    if suffix in (".csv", ".tsv", ".txt", ".parquet"):
        require_extra("data", "its format", "pyarrow", "charset_normalizer")
        from rondel_core.formats.tables import open_csv, open_parquet

        return open_parquet(source) if suffix == ".parquet" else open_csv(source, plan_for)
    if (source / "meta/info.json").is_file():
        require_extra("data", "its format", "pyarrow", "charset_normalizer", "av")
        from rondel_core.formats.lerobot import open_lerobot

        return open_lerobot(source)
    for folder in (folder for folder in (source / "data", source) if (folder / "metadata.json").is_file()):
        require_extra("data", "its format", "minari", "h5py")
        return open_minari(folder)
    raise InputError(
        "it is none of the known formats: a .npz, .csv, .parquet or .hdf5 file, or the folder of a Minari or LeRobot "
        "dataset or of a run"
    )
