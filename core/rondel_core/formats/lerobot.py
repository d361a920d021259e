"""LeRobot's datasets, v2.0 to v3.0. Its own library needs another torch, so this reads the files themselves."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet

from rondel_core.columns import Array, Columns, length, take
from rondel_core.errors import InputError
from rondel_core.formats.naming import Plan
from rondel_core.formats.recording import PIECE_BYTES
from rondel_core.formats.tables import open_parquet

_EPISODE, _TIME = "episode_index", "timestamp"


@dataclass(frozen=True)
class LeRobot:
    root: Path
    info: Mapping[str, Any]
    episodes: Mapping[int, Mapping[str, Any]]
    in_order = False

    @property
    def names(self) -> Sequence[str]:
        return list(self.info["features"])

    def pieces(self, plan: Plan) -> Iterator[Columns]:
        videos = [name for name in plan.names if self.info["features"][name]["dtype"] == "video"]
        stored = list(dict.fromkeys([*(name for name in plan.names if name not in videos), _EPISODE, _TIME]))
        films = {name: _Film(self, name) for name in videos}
        frame_bytes = sum(np.prod(self.info["features"][name]["shape"]) for name in videos)
        rows = max(int(PIECE_BYTES // max(frame_bytes, 1)), 1)
        for path in dict.fromkeys(self.file("data", episode) for episode in self.episodes):
            with open_parquet(path) as table:
                for whole in table.read(stored):
                    for start in range(0, length(whole), rows):
                        piece = take(whole, slice(start, start + rows))
                        times = list(zip(piece[_EPISODE].ravel().tolist(), piece[_TIME].ravel().tolist(), strict=True))
                        yield piece | {name: np.stack([film.at(*t) for t in times]) for name, film in films.items()}

    def file(self, kind: str, episode: int, key: str = "") -> Path:
        """`kind` is data or video."""
        prefix = f"videos/{key}" if key else "data"
        values = {name: self.episodes[episode].get(f"{prefix}/{name}") for name in ("chunk_index", "file_index")}
        values |= {"episode_index": episode, "episode_chunk": episode // self.info["chunks_size"], "video_key": key}
        path = Path(self.info[f"{kind}_path"].format(**values))
        if path.is_absolute() or ".." in path.parts:
            raise InputError(f"it names a file outside its folder: {path}")
        return self.root / path


class _Film:
    """One camera's frames, asked for in order."""

    def __init__(self, dataset: LeRobot, key: str) -> None:
        self._dataset, self._key, self._tolerance = dataset, key, 0.5 / dataset.info["fps"]
        self._frames: Iterator[Any] = iter(())
        self._path: Path | None = None
        self._time = np.inf

    def at(self, episode: int, time: float) -> Array:
        time += self._dataset.episodes[episode].get(f"videos/{self._key}/from_timestamp", 0)
        if (path := self._dataset.file("video", episode, self._key)) != self._path or time <= self._time:
            self._path, self._frames = path, _decoded(path, time)
        frame = next((one for one in self._frames if one.time > time - self._tolerance), None)
        if frame is None or frame.time > time + self._tolerance:
            raise InputError(f"{path.name} has no frame at {time:.3f} seconds, for episode {episode} of '{self._key}'")
        self._time = time
        return np.asarray(frame.to_ndarray(format="rgb24"))


def _decoded(path: Path, start: float) -> Iterator[Any]:
    import av

    # As a file object of a stated format, since FFmpeg would follow a playlist to any address.
    with path.open("rb") as file, closing(av.open(file, "r", format="mp4")) as container:
        container.seek(int(start * av.time_base))
        yield from container.decode(video=0)


@contextmanager
def open_lerobot(root: Path) -> Iterator[LeRobot]:
    info = json.loads((root / "meta/info.json").read_bytes())
    if (version := info.get("codebase_version")) not in ("v2.0", "v2.1", "v3.0"):
        raise InputError(f"it is a LeRobot dataset of version {version}, and Rondel reads v2.0, v2.1 and v3.0")
    episodes = []
    if version == "v3.0":
        for path in sorted(root.glob("meta/episodes/*/*.parquet")):
            names = [name for name in pyarrow.parquet.read_schema(path).names if not name.startswith("stats/")]
            episodes += pyarrow.parquet.read_table(path, columns=names).to_pylist()
    else:
        episodes = [
            json.loads(line) for line in (root / "meta/episodes.jsonl").read_bytes().splitlines() if line.strip()
        ]
    if len(episodes) != info["total_episodes"]:
        raise InputError(f"it should have {info['total_episodes']:,} episodes, but lists {len(episodes):,}")
    yield LeRobot(root, info, {one[_EPISODE]: one for one in episodes})
