"""Recordings that keep each episode apart: robomimic's HDF5, Minari, and a list given in Python."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from rondel_core.columns import Columns
from rondel_core.errors import InputError
from rondel_core.formats.arrays import Arrays
from rondel_core.formats.naming import Plan
from rondel_core.formats.recording import episode_pieces, flattened

_EPISODES_AT_ONCE = 100
_OURS = ("label", "labeled")


@dataclass(frozen=True)
class Episodes:
    read: Callable[[], Iterator[tuple[str, Mapping[str, Any]]]]
    """Each episode's name and arrays."""
    grouped: bool = True
    in_order = False

    @classmethod
    def given(cls, episodes: Sequence[Mapping[str, Any]]) -> "Episodes":
        return cls(lambda: ((f"episode {index}", Arrays.given(one).arrays) for index, one in enumerate(episodes)))

    @property
    def names(self) -> Sequence[str]:
        return next((list(arrays) for _, arrays in self.read()), [])

    def pieces(self, plan: Plan) -> Iterator[Columns]:
        for name, arrays in self.read():
            yield from episode_pieces(name, arrays, plan, self.grouped)


@contextmanager
def open_hdf5(path: Path) -> Iterator[Episodes]:
    """A group for each episode, under `data` or at the top. With no such groups, the file is one run of steps."""
    import h5py

    def arrays_in(group: Any, prefix: str = "") -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name in group:
            # Any other link, like a dataset that is stored elsewhere, could read some other file of the user's.
            if isinstance(group.get(name, getlink=True), h5py.HardLink):
                if isinstance(part := group[name], h5py.Group):
                    found |= arrays_in(part, f"{prefix}{name}/")
                elif not (part.external or part.is_virtual):
                    found[prefix + name] = part
        return found

    with h5py.File(path) as file:
        top = file["data"] if isinstance(file.get("data", getlink=True), h5py.HardLink) else file
        numbered = (re.fullmatch(r"(?:demo|episode|traj)_?(\d+)", name, re.IGNORECASE) for name in top)
        names = [match[0] for match in sorted(filter(None, numbered), key=lambda match: int(match[1]))]
        groups = [name for name in names if isinstance(top.get(name, getlink=True), h5py.HardLink)] or ["."]
        yield Episodes(
            lambda: ((name.strip(".") or "the file", arrays_in(top[name])) for name in groups), groups != ["."]
        )


@contextmanager
def open_minari(folder: Path) -> Iterator[Episodes]:
    """`folder` has `metadata.json`."""
    from minari import MinariDataset
    from minari.dataset.minari_storage import MinariStorage

    if not all(map(MinariStorage.read_raw_metadata(folder).get, ("observation_space", "action_space"))):
        raise InputError("its metadata has no spaces, and Minari would run whatever environment it names to find them")
    dataset = MinariDataset(folder)

    def read() -> Iterator[tuple[str, Mapping[str, Any]]]:
        # Some at a time, since HDF5 keeps something of each for as long as the file is open.
        count = dataset.total_episodes
        some = (range(start, min(start + _EPISODES_AT_ONCE, count)) for start in range(0, count, _EPISODES_AT_ONCE))
        for episode in chain.from_iterable(map(dataset.iterate_episodes, some)):
            kept = ("observations", "actions", "rewards", "terminations", "truncations")
            arrays = flattened({name: getattr(episode, name) for name in kept}, nests=Mapping | tuple)
            # An info goes with each observation, so there is one more of them than of actions.
            infos = {f"infos/{key}": values[:-1] for key, values in (episode.infos or {}).items() if key in _OURS}
            yield f"episode {episode.id}", Arrays.given(arrays | infos).arrays

    yield Episodes(read)
