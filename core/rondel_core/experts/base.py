"""The one boundary between Rondel and an expert, where its answers are checked and its faults reported."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.errors import UserCodeError, describe
from rondel_core.spaces import OBSERVATIONS, BadActionError, Spaces, empty

Decide: TypeAlias = Callable[[Columns, Array], Any]
"""One kind of expert's mathematics: from observations, which it may modify, and their steps to actions.

It returns the whole batch, or an iterator of one action per row, which lets a fault be traced to its row.
"""


@dataclass(frozen=True)
class Expert:
    """Whatever knows the right action. `loading.load_expert` makes one."""

    name: str
    spaces: Spaces
    decide: Decide
    one_by_one: bool = False
    """If so, how rows are grouped cannot change a label. A network's rounding depends on its batch."""

    def act(self, observations: Columns, step: Array) -> Array:
        """A new `[rows, *action_shape]` array of valid actions. The arguments are left as they are.

        `step` is each row's index in its episode. Raises `UserCodeError` if the expert fails on any row.
        """
        count = len(step)
        if count == 0:
            return empty(self.spaces.action, 0)
        copies = {name: observations[name].copy() for name in self.spaces.leaves}
        rows: list[Any] | None = None
        try:
            answer = self.decide(copies, step)
            if isinstance(answer, Iterator):
                rows = []
                for action in answer:
                    rows.append(_snapshot(action))
            actions = _snapshot(answer) if rows is None else rows
        except (Exception, SystemExit) as error:
            row = None if rows is None else min(len(rows), count - 1)
            raise self._fault(f"failed with {describe(error)}", observations, step, row) from error
        try:
            return self.spaces.fit_actions(actions, count)
        except BadActionError as error:
            if rows is None or len(rows) != count:
                raise self._fault(f"gave {error}", observations, step, error.row) from None
        # Rows of unlike shapes make no array, so only one at a time shows which is wrong, if any is.
        fitted = []
        for row, action in enumerate(rows):
            try:
                fitted.append(self.spaces.fit_actions([action], 1))
            except BadActionError as error:
                raise self._fault(f"gave {error}", observations, step, row) from None
        return np.concatenate(fitted)

    def _fault(self, what: str, observations: Columns, step: Array, row: int | None) -> UserCodeError:
        """`row` is None where the whole batch failed at once."""
        place = f"At step {step[row or 0]}"
        if row is None and len(step) > 1:
            place = f"In a batch of {len(step)} that starts at step {step[0]}"
        views = [
            f"{name.removeprefix(OBSERVATIONS).lstrip('/')} {_glimpse(observations[name][row or 0])}".strip()
            for name in self.spaces.leaves
        ]
        return UserCodeError(f"{place}, the expert '{self.name}' {what}. The observation was {', '.join(views)[:300]}.")


def best(scores: Array) -> Array:
    """The index of each row's highest score. It is NaN if a score is, which argmax alone would hide."""
    return np.where(np.isnan(scores).any(axis=1), np.nan, scores.argmax(axis=1))


def _snapshot(value: Any) -> Any:
    """What the expert returned, free of torch and of any buffer that the expert may write to again."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, list | tuple):
        return [_snapshot(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _glimpse(value: Array) -> str:
    if value.ndim > 1:
        return f"a {value.dtype} array of shape {value.shape}"
    return np.array2string(np.asarray(value), precision=4, threshold=8, max_line_width=1000)
