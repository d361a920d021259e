"""Where a recording's episodes begin, from block to block."""

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError
from rondel_core.formats.recording import BEGINS, GROUPED

_SORT = "as in a log of several environments at once. Sort the rows by episode and step"


class Boundaries:
    def __init__(self) -> None:
        self._last: Columns = {}
        self._names: set[object] = set()
        self._rows_since = 0

    def begins(self, given: Columns) -> Array:
        """Marks of an end count only where nothing else names episodes: robomimic has them on every success."""
        first = not self._last
        begins: Array = given[BEGINS] | np.asarray(given.get("begins", False), np.bool_)
        if "episode" in given:
            names = self._filled(given["episode"])
            changes = names != self._before("episode", names)
            changes[0] |= first
            self._require_new(names, changes, given.get("step"))
            begins |= changes
        if "step" in given:
            now, before = given["step"], self._before("step", given["step"])
            if ((now == before) & (now != 0) & ~begins)[first:].any():
                raise InputError(f"its rows repeat a step, {_SORT}")
            # Rondel's own rows may have gaps. Other programs may count in tens, or in seconds.
            begins |= now != before + 1 if "executed" in given else now <= before
        named = given.keys() & {GROUPED, "episode", "begins"}
        for role in () if named else given.keys() & {"terminated", "truncated", "done"}:
            begins |= self._before(role, given[role]).astype(np.bool_)
        begins[0] |= first
        self._last[BEGINS] = begins[-1:]
        return begins

    def _before(self, role: str, now: Array) -> Array:
        before, self._last[role] = np.r_[self._last.get(role, now[:1]), now[:-1]], now[-1:]
        return np.asarray(before)

    def _filled(self, names: Array) -> Array:
        """An empty name, as under a merged cell, is the one above."""
        if not names.dtype.hasobject:
            return names
        names = np.r_[self._last.get("episode", names[:1]), names]
        given = np.fromiter((name is not None for name in names), np.bool_, len(names))
        return np.asarray(names[np.maximum.accumulate(given * np.arange(len(names)))][1:])

    def _require_new(self, names: Array, changes: Array, steps: Array | None) -> None:
        """A name may come again with a new episode, as where two logs were joined."""
        for row in np.flatnonzero(changes).tolist():
            goes_on = row + self._rows_since == 1 if steps is None else steps[row] > 1
            if goes_on and names[row] in self._names:
                raise InputError(f"the rows of episode {names[row]} lie among others, {_SORT}")
            self._names.add(names[row])
            self._rows_since = -row
        self._rows_since += len(names)
