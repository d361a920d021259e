"""Recordings that are long arrays with their episodes end to end: .npz files, and arrays given in Python."""

import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.formats.naming import Plan
from rondel_core.formats.recording import episode_pieces, flattened

# The layout of the `imitation` library: where each episode after the first begins, and whether each one terminated.
_STARTS, _TERMINAL = "indices", "terminal"
_LENGTHS = "episode_lengths"
_BOUNDS = (_STARTS, "episode_ends", _LENGTHS)


@dataclass(frozen=True)
class Arrays:
    arrays: Mapping[str, Any]
    in_order = False

    @classmethod
    def given(cls, values: Mapping[str, Any]) -> "Arrays":
        return cls({name: np.asarray(array) for name, array in flattened(values).items()})

    @property
    def names(self) -> Sequence[str]:
        return list(self.arrays)

    def pieces(self, plan: Plan) -> Iterator[Columns]:
        for name in (name for name in plan.names if self.arrays[name].dtype.hasobject):
            raise InputError(
                f"'{name}' holds Python objects, which are never unpickled. Save it as an array of numbers"
            )
        count, seen = (next(iter(self.arrays[names[0]].shape), 0) for names in (plan.actions, plan.seen))
        if (starts := self._starts(plan, count, extra=seen > count)) is None:
            yield from episode_pieces("its one run of steps", self.arrays, plan, grouped=False)
            return
        if (np.diff(np.r_[starts, count]) < 0).any() or seen - count not in (0, len(starts)):
            raise InputError(
                f"it has {count:,} actions in {len(starts):,} episodes, which {seen:,} observations do not fit"
            )
        yield from self._by_episode(plan, [*starts.tolist(), count], extra=int(seen > count))

    def _starts(self, plan: Plan, count: int, extra: bool) -> Array | None:
        """Marks on each step need not be read first, unless the observations have `extra` rows to skip."""
        if ends := next(
            (name for name in _BOUNDS if name in self.arrays and self.arrays[name].dtype.kind in "iu"), None
        ):
            bounds = np.cumsum(self._whole(ends)) if ends == _LENGTHS else self._whole(ends)
            if ends != _STARTS and bounds[-1:].tolist() != [count]:
                raise InputError(f"'{ends}' does not end at the number of actions, {count:,}")
            return np.asarray(np.r_[0, bounds if ends == _STARTS else bounds[:-1]])
        marks = {role: self._whole(name) for role, name in plan.others.items() if extra and role != "reward"}
        if "episode" in marks:
            begins = marks["episode"][1:] != marks["episode"][:-1]
        elif "begins" in marks:
            begins = marks["begins"][1:]
        elif ending := [marks[role] for role in ("done", "terminated", "truncated") if role in marks]:
            begins = np.any(ending, axis=0)[:-1]
        else:
            return None
        return np.asarray(np.r_[0, 1 + np.flatnonzero(begins)])

    def _by_episode(self, plan: Plan, bounds: list[int], extra: int) -> Iterator[Columns]:
        by_episode = _TERMINAL in plan.names and self.arrays[_TERMINAL].shape == (len(bounds) - 1,) != (bounds[-1],)
        terminal = self._whole(_TERMINAL) if by_episode else None
        for index, (start, end) in enumerate(pairwise(bounds)):
            parts: dict[str, Any] = {name: _Rows(self.arrays[name], start, end) for name in plan.names}
            for name in plan.seen:
                parts[name] = replace(parts[name], start=start + extra * index, end=end + extra * index)
            if terminal is not None:
                parts[_TERMINAL] = (np.arange(start, end) == end - 1) & bool(terminal[index])
            yield from episode_pieces(f"episode {index}", parts, plan)

    def _whole(self, name: str) -> Array:
        return np.ravel(self.arrays[name][: math.prod(self.arrays[name].shape[:1])])


@dataclass(frozen=True)
class _Rows:
    array: Any
    start: int
    end: int

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (max(min(self.end, self.array.shape[0]) - self.start, 0), *self.array.shape[1:])

    def __getitem__(self, rows: slice) -> Any:
        return self.array[self.start + rows.start : self.start + rows.stop]


class _Member:
    """An array in a zip, of which only the rows asked for are read. That is quick if they are asked for in order."""

    def __init__(self, file: IO[bytes]) -> None:
        formats = np.lib.format
        read_header = (
            formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
        )
        self.shape, self._by_column, self.dtype = read_header(file)
        self._file, self._first = file, file.tell()
        self._whole: Array | None = None

    def __getitem__(self, rows: slice) -> Array:
        if not self._by_column:
            return self._read(rows.start or 0, rows.stop).reshape(rows.stop - (rows.start or 0), *self.shape[1:])
        if self._whole is None:
            self._whole = self._read(0, self.shape[0]).reshape(self.shape, order="F")
        return self._whole[rows]

    def _read(self, start: int, end: int) -> Array:
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file.seek(self._first + start * size)
        return np.frombuffer(self._file.read((end - start) * size), self.dtype)


@contextmanager
def open_npz(path: Path) -> Iterator[Arrays]:
    with zipfile.ZipFile(path) as archive, ExitStack() as stack:
        members = (name for name in archive.namelist() if name.endswith(".npy"))
        yield Arrays({name[:-4]: _Member(stack.enter_context(archive.open(name))) for name in members})
