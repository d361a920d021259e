"""The one boundary between Rondel and an expert, where its answers are checked and its faults reported."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.errors import InputError, UserCodeError, describe
from rondel_core.fleet import Act, Fleet, Seat
from rondel_core.spaces import OBSERVATIONS, BadActionError, Spaces, empty, shape_of
from rondel_core.watchdog import watched

Decide: TypeAlias = Callable[[Columns, Array, Sequence[Seat]], Any]
"""One kind of expert's mathematics: from observations, which it may modify, their steps and seats to actions.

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
    plans: bool = False
    live: bool = False
    """Whether it needs its seat, and so can answer only beside the environment and before the step."""
    remembers: bool = False
    """Whether it must also see every step of an episode, in order."""
    portable: bool = False
    """Whether it is plain data, which a worker gets sooner from a pickle than from its file."""

    def driver(self, fleet: Fleet) -> Act:
        return lambda observations, steps, slots: self.act(observations, steps, self.seats(fleet, slots))

    def seats(self, fleet: Fleet, slots: Array) -> list[Seat]:
        if self.live and fleet.together:
            raise InputError(f"The expert '{self.name}' needs an environment or a memory of its own, so no VectorEnv.")
        return [fleet.seats[slot] for slot in slots.tolist()] if self.live else []

    def act(self, observations: Columns, step: Array, seats: Sequence[Seat] = ()) -> Array:
        """A new `[rows, *action_shape]` array of valid actions. The arguments are left as they are.

        `step` is each row's index in its episode. Raises `UserCodeError` if the expert fails on any row.
        """
        return self.answer(observations, step, seats)["actions"]

    def answer(self, observations: Columns, step: Array, seats: Sequence[Seat] = (), horizon: int = 1) -> Columns:
        """The same as `actions`. For a longer `horizon` a planner adds `plan` and `planned`, as labels carry them."""
        count = len(step)
        if count == 0:
            return {"actions": empty(self.spaces.action, 0)}
        copies = {name: observations[name].copy() for name in self.spaces.leaves}
        rows: list[Any] | None = None
        try:
            with watched:
                answer = self.decide(copies, step, seats)
                if isinstance(answer, Iterator):
                    rows = []
                    for action in answer:
                        rows.append(_snapshot(action))
            actions = _snapshot(answer) if rows is None else rows
        except (Exception, SystemExit) as error:
            row = None if rows is None else min(len(rows), count - 1)
            raise self._fault(f"failed with {describe(error)}", observations, step, row) from error
        if self.plans:
            return self._fit_plans(actions, observations, step, horizon)
        try:
            return {"actions": self.spaces.fit_actions(actions, count)}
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
        return {"actions": np.concatenate(fitted)}

    def _fit_plans(self, plans: Any, observations: Columns, step: Array, horizon: int) -> Columns:
        if not _has_rows(plans) or len(plans) != len(step):
            raise self._fault(f"gave {str(plans)[:80]}, and not a plan for each row", observations, step, None)
        chunks = np.zeros((len(step), horizon, *shape_of(self.spaces.action)), self.spaces.action.dtype)
        planned = np.zeros(len(step), np.int32)
        for row, plan in enumerate(plans):
            if not _has_rows(plan):
                raise self._fault(f"gave {str(plan)[:80]}, and not a sequence of actions", observations, step, row)
            try:
                fitted = self.spaces.fit_actions(plan, len(plan))[:horizon]
            except BadActionError as error:
                raise self._fault(f"gave a plan with {error}", observations, step, row) from None
            chunks[row, : len(fitted)], planned[row] = fitted, len(fitted) - 1
        return {"actions": chunks[:, 0]} | ({"plan": chunks[:, 1:], "planned": planned} if horizon > 1 else {})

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


def _has_rows(value: Any) -> bool:
    return (isinstance(value, list) or np.ndim(value) > 0) and len(value) > 0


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
