"""From consecutive steps and their labels to what a policy trains on: a history in, and a chunk out.

A chunk's later targets must be the expert's own plan. The labels of the following steps are that only
where the expert's action was the one executed. Elsewhere they answer states that the learner reached.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rondel_core.columns import Array, Columns, concatenate, take
from rondel_core.errors import InputError
from rondel_core.records import Driver
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces, empty

MAX_SAMPLE_BYTES = 32 << 20

_PIECE_BYTES = 8 << 20


@dataclass(frozen=True)
class Layout:
    """The shape of a run's samples. `spaces` has only what the learner sees."""

    spaces: Spaces
    history: int = 1
    horizon: int = 1

    @classmethod
    def of(cls, spaces: Spaces, config: PolicyConfig) -> "Layout":
        layout = cls(spaces.only(config.keys), config.history, config.horizon)
        if layout.bytes > MAX_SAMPLE_BYTES:
            raise InputError(
                f"One history with its chunk takes {layout.bytes:,} bytes and the limit is {MAX_SAMPLE_BYTES:,}. "
                "Lower policy.history or policy.horizon."
            )
        return layout

    @property
    def bytes(self) -> int:
        return self.history * self.spaces.observation_bytes + empty(self.spaces.action, self.horizon).nbytes

    def rows_within(self, size: int, most: int) -> int:
        """How many samples, from 1 to `most`, fit in `size` bytes."""
        return min(max(size // self.bytes, 1), most)

    def unlabeled(self, steps: Columns) -> Columns:
        """What a `Span` needs of a block's steps, with room for their labels."""
        kept = {name: steps[name] for name in ("episode", "step", "executed", "driver", "terminated", "truncated")}
        return self.spaces.observations_in(steps) | kept | no_chunks(steps["executed"], self.horizon)


def no_chunks(executed: Array, horizon: int) -> Columns:
    """For each step: an empty chunk in `actions`, its length in `known`, and its `lag`."""
    actions = np.zeros((len(executed), horizon, *executed.shape[1:]), executed.dtype)
    return {"actions": actions} | {name: np.zeros(len(executed), np.int32) for name in ("known", "lag")}


def enter_labels(chunks: Columns, rows: Array, given: Columns) -> None:
    """`given` has `actions`, and any of `records.label_details`."""
    horizon = chunks["actions"].shape[1]
    chunks["actions"][rows, 0] = given["actions"]
    chunks["known"][rows] = np.minimum(1 + given.get("planned", 0), horizon)
    chunks["lag"][rows] = given.get("lag", 0)
    if "plan" in given:
        plan = given["plan"][:, : horizon - 1]
        chunks["actions"][rows, 1 : 1 + plan.shape[1]] = plan


def as_labels(chunks: Columns) -> Columns:
    """The other way: `actions` and, for a horizon over 1, `plan` and `planned`."""
    plans = {"plan": chunks["actions"][:, 1:], "planned": chunks["known"] - 1}
    return {"actions": chunks["actions"][:, 0]} | (plans if chunks["actions"].shape[1] > 1 else {})


class Span:
    """Some rows of a block, among the steps around them."""

    def __init__(self, layout: Layout, block: Columns, rows: Array) -> None:
        self._layout, self._blocks, self._rows = layout, [block], rows
        self._link()

    def widen(self, neighbour: Columns, episodes: Sequence[int] | Array) -> None:
        """Add the steps that another block has of these episodes."""
        if (inside := np.isin(neighbour["episode"], episodes)).any():
            self._blocks.append(take(neighbour, inside))
            self._link()

    def samples(self) -> Iterator[Columns]:
        """The observations `[rows, history, ...]`, `actions` `[rows, horizon, ...]`, `valid` and `episode`."""
        steps, layout = self._steps, self._layout
        size = layout.rows_within(_PIECE_BYTES, len(self._rows))
        for start in range(0, len(self._rows), size):
            part = slice(start, start + size)
            rows, stretch = self._rows[part], self._stretch[part]
            actions, ahead = steps["actions"][rows], np.arange(layout.horizon)
            planned = ahead < steps["known"][rows, None]
            driven = stretch & ~planned
            actions[driven] = steps["actions"][self._later[part][driven], 0]
            windows = {name: steps[name][self._earlier[part]] for name in layout.spaces.leaves}
            yield windows | {"actions": actions, "valid": planned | driven, "episode": steps["episode"][rows]}

    def _link(self) -> None:
        steps = self._steps = concatenate(self._blocks) if len(self._blocks) > 1 else self._blocks[0]
        layout, rows = self._layout, self._rows
        order = np.lexsort((steps["step"], steps["episode"]))
        place, episodes = np.argsort(order)[rows], steps["episode"][order]
        episode, step = steps["episode"][rows], steps["step"][rows]
        first, last = np.searchsorted(episodes, episode), np.searchsorted(episodes, episode, "right") - 1

        back = np.minimum(steps["lag"][rows, None] + np.arange(layout.history - 1, -1, -1), step[:, None])
        self._earlier = order[np.maximum(place[:, None] - back, first[:, None])]
        self.lacks_earlier = np.unique(episode[place - back[:, 0] < first])
        """The episodes in which a history reaches back past these steps."""

        ahead = place[:, None] + np.arange(layout.horizon)
        self._later, there = order[np.minimum(ahead, last[:, None])], ahead <= last[:, None]
        labeled = steps["known"] > 0
        same = (steps["executed"] == steps["actions"][:, 0]).reshape(len(order), -1).all(1)
        followed = labeled & same & (steps["driver"] != Driver.LEARNER) & ~steps["terminated"] & ~steps["truncated"]
        reached = np.ones(ahead.shape, np.bool_)
        reached[:, 1:] = np.logical_and.accumulate(followed[self._later] & there, 1)[:, :-1]
        # A label that came with a plan keeps to it, since the expert may have changed its mind later.
        reached[steps["known"][rows] > 1, 1:] = False
        self._stretch = reached & there & labeled[self._later]
        self.lacks_later = np.unique(episode[(reached & ~there).any(1)])
        """Those in which the expert drove on past them."""
