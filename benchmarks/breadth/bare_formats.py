"""Each format's own library on whole arrays, with no checks and no database. Run as a program, it is a limit."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

EPISODE = 1000
Arrays = dict[str, Any]


def export(kind: str, source: str, target: str) -> None:
    """From the arrays of an `.npz`, as Rondel reads its blocks."""
    WRITERS[kind](dict(np.load(source)), Path(target))
    for path in (path for path in (Path(target), *Path(target).rglob("*")) if path.is_file()):
        with path.open("rb") as file:
            os.fsync(file.fileno())


def import_(kind: str, source: str, target: str) -> None:
    with Path(target).open("wb") as file:
        file.writelines(np.ascontiguousarray(array).data for array in _READERS[kind](Path(source)))
        file.flush()
        os.fsync(file.fileno())


def _write_parquet(arrays: Arrays, path: Path) -> None:
    import pyarrow.parquet

    lists = pyarrow.FixedSizeListArray.from_arrays
    columns = {name: lists(one.ravel(), one.shape[1]) if one.ndim > 1 else one for name, one in arrays.items()}
    pyarrow.parquet.write_table(pyarrow.table(columns), path, use_dictionary=False)


def _write_csv(arrays: Arrays, path: Path) -> None:
    import pyarrow.csv

    wide = {f"{name}_{at}": one for name in ("observations", "actions") for at, one in enumerate(arrays[name].T)}
    pyarrow.csv.write_csv(pyarrow.table(wide | {"episode": arrays["episode"]}), path)


def _episodes(arrays: Arrays) -> list[tuple[Any, ...]]:
    parts = (np.split(arrays[name], len(arrays[name]) // EPISODE) for name in ("observations", "actions", "executed"))
    return list(zip(*parts, strict=True))


def _write_hdf5(arrays: Arrays, path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        for index, (seen, actions, _) in enumerate(_episodes(arrays)):
            file[f"data/demo_{index}/obs"], file[f"data/demo_{index}/actions"] = seen, actions


def _write_minari(arrays: Arrays, path: Path) -> None:
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    spaces = (gymnasium.spaces.Box(-1, 1, arrays[name].shape[1:]) for name in ("observations", "actions"))
    path.mkdir()
    none = np.zeros(EPISODE - 1, np.bool_)
    marks = {"rewards": none * 1.0, "terminations": none, "truncations": none}
    MinariStorage.new(path / "data", *spaces, data_format="hdf5").update_episodes(
        EpisodeBuffer(observations=seen, actions=executed[1:], infos={"label": actions}, **marks)
        for seen, actions, executed in _episodes(arrays)
    )


def _read_npz(path: Path) -> list[Any]:
    return [np.load(path)[name] for name in ("observations", "actions", "executed", "episode")]


def _read_parquet(path: Path) -> list[Any]:
    import pyarrow.parquet

    columns = (chunk for column in pyarrow.parquet.read_table(path).columns for chunk in column.chunks)
    values = (getattr(one, "values", one) for one in columns if not pyarrow.types.is_string(one.type))
    return [one.to_numpy(zero_copy_only=False) for one in values]


def _read_csv(path: Path) -> list[Any]:
    import pyarrow.csv

    return [column.to_numpy().astype(np.float32) for column in pyarrow.csv.read_csv(path).columns]


def _read_hdf5(path: Path) -> list[Any]:
    import h5py

    with h5py.File(path) as file:
        return [array[:] for episode in file["data"].values() for array in episode.values()]


def _read_minari(path: Path) -> list[Any]:
    from minari import MinariDataset

    return [array for one in MinariDataset(path / "data") for array in (one.observations, one.actions, one.rewards)]


# LeRobot's library needs another torch, so Parquet, which holds its steps, stands in for it.
WRITERS: dict[str, Callable[[Arrays, Path], None]] = {
    "npz": lambda arrays, path: np.savez(path, **arrays),
    "parquet": _write_parquet,
    "lerobot": _write_parquet,
    "minari": _write_minari,
    "csv": _write_csv,
    "hdf5": _write_hdf5,
}
_READERS: dict[str, Callable[[Path], list[Any]]] = {
    "npz": _read_npz,
    "parquet": _read_parquet,
    "lerobot": lambda path: _read_parquet(path / "data"),
    "minari": _read_minari,
    "csv": _read_csv,
    "hdf5": _read_hdf5,
}
