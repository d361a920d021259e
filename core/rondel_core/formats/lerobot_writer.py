"""Writing a LeRobot v3.0 dataset. Its `action` is the executed one, and the label is a feature of its own."""

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet
from PIL import Image

from rondel_core.columns import Array, Columns, concatenate, length, take
from rondel_core.formats.arrow import to_arrow
from rondel_core.formats.recording import PIECE_BYTES
from rondel_core.spaces import OBSERVATIONS, Spaces, picture_axes

_DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
_FILES_IN_A_CHUNK = 1000
_FILE_MB = 100
_STATISTICS_STRIDE = 4


def write_lerobot(folder: Path, task: str, fps: float, spaces: Spaces, episodes: Iterable[Columns]) -> None:
    """Pictures are kept as PNG files inside the table, without loss."""
    fps, file_number, size = max(round(fps), 1), 0, 0
    listed: list[dict[str, Any]] = []
    features: dict[str, Any] = {}
    statistics: dict[str, _Statistics] = {}
    with ExitStack() as stack:
        writer = None
        for group in _groups(spaces, fps, episodes):
            place = dict(zip(("chunk_index", "file_index"), divmod(file_number, _FILES_IN_A_CHUNK), strict=True))
            for first in np.flatnonzero(group["frame_index"] == 0):
                start = int(group["index"][first])
                count = int((group["episode_index"] == group["episode_index"][first]).sum())
                where = {f"data/{key}": value for key, value in place.items()}
                where |= {f"meta/episodes/{key}": 0 for key in place}
                span = {"dataset_from_index": start, "dataset_to_index": start + count}
                listed.append({"episode_index": len(listed), "tasks": [task], "length": count} | where | span)
            for name, column in group.items():
                features.setdefault(name, _feature(name, column))
                statistics.setdefault(name, _Statistics()).add(column, _is_picture(name))
            table = pa.table({name: _pictures(c) if _is_picture(name) else to_arrow(c) for name, c in group.items()})
            path = _made(folder / _DATA_PATH.format(**place))
            writer = writer or stack.enter_context(
                pyarrow.parquet.ParquetWriter(path, table.schema, use_dictionary=False)
            )
            writer.write_table(table)
            if (size := size + table.nbytes) >= _FILE_MB << 20:
                stack.close()
                writer, file_number, size = None, file_number + 1, 0
    pyarrow.parquet.write_table(
        pa.Table.from_pylist(listed), _made(folder / "meta/episodes/chunk-000/file-000.parquet")
    )
    pandas.DataFrame({"task_index": [0]}, index=[task]).to_parquet(folder / "meta/tasks.parquet")
    (folder / "meta/stats.json").write_text(json.dumps({name: one.summary() for name, one in statistics.items()}))
    info = {
        "codebase_version": "v3.0",
        "robot_type": None,
        "total_episodes": len(listed),
        "total_frames": listed[-1]["dataset_to_index"],
        "total_tasks": 1,
        "chunks_size": _FILES_IN_A_CHUNK,
        "data_files_size_in_mb": _FILE_MB,
        "video_files_size_in_mb": _FILE_MB,
        "fps": fps,
        "splits": {"train": f"0:{len(listed)}"},
        "data_path": _DATA_PATH,
        "video_path": None,
        "features": features,
    }
    (folder / "meta/info.json").write_text(json.dumps(info, indent=2))


def _groups(spaces: Spaces, fps: int, episodes: Iterable[Columns]) -> Iterator[Columns]:
    """Whole episodes under LeRobot's names, enough at a time for a row group."""
    held, size, rows = [], 0, 0
    for number, steps in enumerate(episodes):
        steps = take(steps, ~steps["final"])
        frames = np.arange(length(steps))
        values = dict(_observation(name, spaces, steps[name]) for name in spaces.leaves)
        values |= {"action": _flat(steps["executed"]), "label": _flat(steps["actions"]), "labeled": steps["labeled"]}
        values |= {
            "next.reward": steps["reward"].astype(np.float32),
            "next.done": steps["terminated"] | steps["truncated"],
        }
        values |= {
            "truncated": steps["truncated"],
            "timestamp": (frames / fps).astype(np.float32),
            "frame_index": frames,
        }
        held.append(values | {"episode_index": frames * 0 + number, "index": rows + frames, "task_index": frames * 0})
        size, rows = size + sum(column.nbytes for column in values.values()), rows + len(frames)
        if size >= PIECE_BYTES:
            yield concatenate(held)
            held, size = [], 0
    if held:
        yield concatenate(held)


def _observation(name: str, spaces: Spaces, column: Array) -> tuple[str, Array]:
    key, axes = name.removeprefix(OBSERVATIONS).strip("/").replace("/", "."), picture_axes(spaces.leaves[name])
    if (
        axes
        and column.ndim == 4
        and (pictures := np.moveaxis(column, (1, 2, 3), (1, 2, 3) if column.shape[3] == 3 else (3, 1, 2))).shape[3] == 3
    ):
        return f"observation.images.{key or 'main'}", pictures
    return f"observation.{key or 'state'}", _flat(column)


def _flat(column: Array) -> Array:
    """LeRobot takes a single value as a scalar, and computes in float32."""
    column = column.reshape(len(column), -1).astype(np.float32 if column.dtype.kind == "f" else column.dtype)
    return column[:, 0] if column.shape[1] == 1 else column


def _is_picture(name: str) -> bool:
    return name.startswith("observation.images.")


def _feature(name: str, column: Array) -> dict[str, Any]:
    if _is_picture(name):
        return {"dtype": "image", "shape": column.shape[1:], "names": ["height", "width", "channels"]}
    return {"dtype": column.dtype.name, "shape": column.shape[1:] or [1], "names": None}


def _pictures(column: Array) -> Any:
    def png(picture: Array) -> bytes:
        Image.fromarray(picture).save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()

    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    return pa.array([{"bytes": png(picture), "path": None} for picture in column], kind)


def _made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


class _Statistics:
    """What LeRobot normalises by: per value, or for a picture per channel from 0 to 1."""

    def __init__(self) -> None:
        self._rows = 0
        self._parts: list[tuple[int, Array, Array, Array, Array]] = []

    def add(self, column: Array, picture: bool) -> None:
        self._rows += len(column)
        if picture:
            values = column[:, ::_STATISTICS_STRIDE, ::_STATISTICS_STRIDE].reshape(-1, 3, 1, 1) / 255
        else:
            values = column.reshape(len(column), -1).astype(np.float64)
        self._parts.append((len(values), values.min(0), values.max(0), values.mean(0), values.var(0)))

    def summary(self) -> dict[str, Any]:
        counts, lows, highs, means, variances = map(np.array, zip(*self._parts, strict=True))
        mean = np.average(means, 0, counts)
        found = {"min": lows.min(0), "max": highs.max(0), "mean": mean}
        found["std"] = np.sqrt(np.average(variances + (means - mean) ** 2, 0, counts))
        return {name: values.tolist() for name, values in found.items()} | {"count": [self._rows]}
