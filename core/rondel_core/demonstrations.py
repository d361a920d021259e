"""Recordings as blocks of labeled steps. All of them are checked, into a temporary file, before any is stored."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import IO

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from rondel_core.columns import Array, Columns, concatenate, length, pack, take, unpack
from rondel_core.errors import InputError
from rondel_core.formats.boundaries import Boundaries
from rondel_core.formats.naming import Plan, plan_for
from rondel_core.formats.opening import Source, explaining, open_recording
from rondel_core.formats.recording import BEGINS, FINAL, GROUPED, PIECE_BYTES, PIECE_ROWS
from rondel_core.people import DEMONSTRATOR
from rondel_core.records import NO_POLICY, Driver, Labels, StepBlock, empty_steps
from rondel_core.samples import Layout
from rondel_core.sections import RecordingConfig
from rondel_core.spaces import OBSERVATIONS, BadActionError, Leaf, Spaces, half_range, picture_axes, shape_of

# An action this many half-ranges past its bound is only rounding.
_ROUNDING = 1e-3
_MOST_CHOICES_INFERRED = 256


@dataclass
class Demonstrations:
    spaces: Spaces
    spool: IO[bytes]
    sizes: list[tuple[int, int]] = field(default_factory=list)
    pairs: int = 0
    episodes: int = 0
    readings: list[str] = field(default_factory=list)
    """For each recording, what was taken for its observations and its actions."""

    def blocks(self) -> Iterator[StepBlock]:
        """As if worker 0 had collected them under attempt 0."""
        self.spool.seek(0)
        for sequence, sizes in enumerate(self.sizes):
            steps, finals = (unpack(self.spool.read(size)) for size in sizes)
            rows = np.flatnonzero(steps.pop("labeled"))
            given = Labels(DEMONSTRATOR, rows, steps.pop("actions")[rows])
            yield StepBlock(0, 0, 0, sequence, NO_POLICY, steps, (given,), rows[:0], finals=finals)

    def add(self, steps: Columns, finals: Columns, goes_on: bool) -> None:
        """`goes_on` says whether the last episode has more steps in the next block."""
        last = np.r_[steps["step"][1:] == 0, not goes_on]
        for mark in "terminated", "truncated":
            steps[mark] &= last
        known = finals and length(finals) == (steps["terminated"] | steps["truncated"]).sum()
        self.sizes.append((self.spool.write(pack(steps)), self.spool.write(pack(finals if known else {}))))
        self.pairs, self.episodes = self.pairs + int(steps["labeled"].sum()), int(steps["episode"][-1]) + 1


@contextmanager
def read(sources: Mapping[str, tuple[Source, RecordingConfig]], spaces: Spaces | None) -> Iterator[Demonstrations]:
    """`sources` are by the name to call each in a message. Without `spaces`, the recordings' own shapes are taken."""
    with tempfile.TemporaryFile() as spool:
        found = Demonstrations(spaces or _inferred(sources), spool)
        rows = Layout(found.spaces).rows_within(PIECE_BYTES, PIECE_ROWS)
        for name, (source, config) in sources.items():
            with explaining(name), _opened(source, config, spaces) as (plan, pieces):
                before, steps = found.pairs, _Steps(found.spaces, config.clip, found.episodes)
                for block, following in pairwise(chain(map(steps.of, _in_blocks(pieces, rows)), [None])):
                    assert block
                    found.add(*block, goes_on=following is not None and following[0]["step"][0] > 0)
                steps.require_in_range()
                if found.pairs == before:
                    raise InputError("it has no steps")
                found.readings.append(str(plan))
        yield found


@contextmanager
def _opened(source: Source, config: RecordingConfig, spaces: Spaces | None) -> Iterator[tuple[Plan, Iterator[Columns]]]:
    """The pieces have the observation's columns, `actions`, `executed`, and the plan's other roles."""
    with open_recording(source, lambda names: plan_for(names, True, config, spaces)) as recording:
        plan = plan_for(recording.names, recording.in_order, config, spaces)
        yield plan, (_by_role(piece, plan) for piece in recording.pieces(plan))


def _by_role(piece: Columns, plan: Plan) -> Columns:
    count = len(piece[plan.actions[0]])
    found = {mark: piece.get(mark, np.zeros(count, np.bool_)) for mark in (BEGINS, FINAL)}
    found |= {GROUPED: piece[GROUPED]} if GROUPED in piece else {}
    for role, names in (*plan.observations.items(), ("actions", plan.actions), ("executed", plan.executed)):
        if texts := [name for name in names if piece[name].dtype.kind not in "biuf"]:
            raise InputError(f"'{texts[0]}' holds {str(piece[texts[0]][0])[:60]!r}, which is not made of numbers")
        if names:
            parts = [piece[name] for name in names]
            found[role] = parts[0] if len(parts) == 1 else np.concatenate([p.reshape(count, -1) for p in parts], axis=1)
    for role, name in plan.others.items():
        if piece[name].size != count:
            raise InputError(f"'{name}' has more than one value for each step")
        found[role] = piece[name].reshape(count)
    return found


def _in_blocks(pieces: Iterable[Columns], rows: int) -> Iterator[Columns]:
    held: list[Columns] = []
    count = 0
    for piece in pieces:
        # A final observation stays with its step.
        starts = [start for start in range(0, length(piece), rows) if not piece[FINAL][start]]
        for start, end in zip(starts, [*starts[1:], None], strict=False):
            part = take(piece, slice(start, end))
            if held and count + length(part) > rows:
                yield concatenate(held)
                held, count = [], 0
            held.append(part)
            count += length(part)
    if held:
        yield concatenate(held)


class _Steps:
    """Numbers one recording's episodes and steps from block to block, and fits its values to the spaces."""

    def __init__(self, spaces: Spaces, clip: bool, episodes: int) -> None:
        self._spaces, self._clip, self._first, self.episodes = spaces, clip, episodes, episodes
        self._boundaries = Boundaries()
        self._step = 0
        self._stray, self._farthest = 0, 0.0
        self._stray_dimensions = np.zeros(math.prod(shape_of(spaces.action)), np.bool_)

    def of(self, given: Columns) -> tuple[Columns, Columns]:
        """The steps, and the final observations."""
        finals, followed_by_final = {}, np.r_[given[FINAL][1:], False][~given[FINAL]]
        if given[FINAL].any():
            last, given = take(given, given[FINAL]), take(given, ~given[FINAL])
            leaves = self._spaces.leaves.items()
            with np.errstate(all="ignore"):
                finals = {name: _shaped(name, leaf, last[name]).astype(leaf.dtype) for name, leaf in leaves}
        count = length(given)
        steps = empty_steps(self._spaces, count)
        begins, rows = self._boundaries.begins(given), np.arange(count)
        steps["episode"] = self.episodes - 1 + np.cumsum(begins)
        steps["step"] = rows - np.maximum.accumulate(np.where(begins, rows, -self._step))
        self.episodes, self._step = int(steps["episode"][-1]) + 1, int(steps["step"][-1]) + 1
        steps["reward"][:] = np.nan_to_num(given.get("reward", 0.0), posinf=0, neginf=0)
        steps["truncated"][:] = given.get("truncated", False)
        steps["terminated"][:] = given.get("terminated", np.logical_and(given.get("done", False), ~steps["truncated"]))
        steps["truncated"] |= followed_by_final & ~steps["terminated"]

        def place(row: int) -> str:
            return f"step {steps['step'][row]:,} of episode {steps['episode'][row] - self._first:,}"

        if lacking := self._spaces.leaves.keys() - given.keys():
            raise InputError(f"it has no {min(lacking)}, unlike the first recording")
        seen = {name: _shaped(name, leaf, given[name]) for name, leaf in self._spaces.leaves.items()}
        with np.errstate(all="ignore"):
            cast = {name: column.astype(steps[name].dtype) for name, column in seen.items()}
        if fault := self._spaces.first_fault(seen) or self._spaces.first_fault(cast):
            raise InputError(f"{place(fault[0])} has {fault[1]}")
        for name, column in cast.items():
            if column.dtype.kind != "f" and column.dtype != seen[name].dtype and (wrong := column != seen[name]).any():
                value = seen[name][wrong][0]
                raise InputError(
                    f"{place(np.argwhere(wrong)[0, 0])} has {value} in {name}, which must be {column.dtype}"
                )
        if not (labeled := np.asarray(given.get("labeled", np.ones(count)), np.bool_)).all():
            given["actions"][~labeled] = given["executed"][~labeled]
        try:
            actions = self._spaces.fit_actions(given["actions"], count)
            executed = self._spaces.fit_actions(given["executed"], count) if "executed" in given else actions
        except BadActionError as error:
            raise InputError(f"the action at {place(error.row)} has {error}") from None
        self._note_strays(given["actions"], actions)
        followed = labeled & (actions == executed).reshape(count, -1).all(axis=1)
        steps["driver"][:] = np.where(followed, Driver.EXPERT, Driver.LEARNER)
        return steps | cast | {"actions": actions, "executed": executed, "labeled": labeled}, finals

    def require_in_range(self) -> None:
        if self._stray and not self._clip:
            dimensions = ", ".join(map(str, np.flatnonzero(self._stray_dimensions)[:20]))
            raise InputError(
                f"{self._stray:,} actions are outside {self._spaces.action}, by up to {self._farthest:.3g}, in the "
                f"dimensions {dimensions}. They may be in other units. To clip them, add --set recording.clip=true"
            )

    def _note_strays(self, given: Array, fitted: Array) -> None:
        if isinstance(space := self._spaces.action, Box):
            past = np.abs(given.reshape(fitted.shape) - fitted.astype(np.float64))
            stray = (past > _ROUNDING * np.maximum(half_range(space), np.abs(fitted))).reshape(len(given), -1)
            self._stray += int(stray.any(axis=1).sum())
            self._stray_dimensions |= stray.any(axis=0)
            self._farthest = max(self._farthest, float(past.max()))


def _shaped(name: str, leaf: Leaf, values: Array) -> Array:
    """A flat row of the right size will do, and so will a picture with its channels at the other end."""
    shape, have = shape_of(leaf), values.shape[1:]
    if [n for n in have if n != 1] == [n for n in shape if n != 1] or (len(have) == 1 and have[0] == math.prod(shape)):
        return values.reshape(len(values), *shape)
    if picture_axes(leaf) and len(have) == 3:
        for moved in (np.moveaxis(values, 1, 3), np.moveaxis(values, 3, 1)):
            if moved.shape[1:] == shape:
                return moved
    raise InputError(
        f"its {name} have the shape {have}, and the environment's {shape}. --set recording.observations=NAME,... "
        "picks the arrays or columns to use"
    )


def _inferred(sources: Mapping[str, tuple[Source, RecordingConfig]]) -> Spaces:
    """Actions that are one small whole number are choices. All else is a Box with no bounds."""
    first: Columns = {}
    low, high, whole = math.inf, -math.inf, True
    for name, (source, config) in sources.items():
        with explaining(name), _opened(source, config, None) as (_, pieces):
            for piece in pieces:
                first, actions = first or piece, piece["actions"]
                if not (whole := whole and actions[0].size == 1 and bool((actions == np.floor(actions * 1.0)).all())):
                    break
                low, high = min(low, float(actions.min())), max(high, float(actions.max()))
            if not first:
                raise InputError("it has no steps")
    leaves = {name.partition("/")[2]: _box(column) for name, column in first.items() if name.startswith(OBSERVATIONS)}
    choices = whole and high - low < _MOST_CHOICES_INFERRED
    action: Leaf = Discrete(int(high - low) + 1, start=int(low)) if choices else _box(first["actions"] * 1.0)
    return Spaces(leaves[""] if "" in leaves else Dict(leaves), action)  # type: ignore[arg-type]


def _box(values: Array) -> Box:
    shape: Sequence[int] = values.shape[1:] or (1,)
    return Box(0, 255, shape, np.uint8) if values.dtype == np.uint8 else Box(-np.inf, np.inf, shape)
