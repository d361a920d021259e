"""What goes on around the network of a Stable-Baselines3 expert. Nothing here imports torch or SB3."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from rondel_core.columns import Array, Columns
from rondel_core.experts import zoo
from rondel_core.experts.base import best
from rondel_core.fleet import Seat
from rondel_core.spaces import Leaf, shape_of


@dataclass(frozen=True)
class Input:
    """How a column of raw observations becomes what the policy saw in training."""

    column: str
    time_feature: zoo.TimeFeature | None
    channels_last: bool
    statistics: zoo.Statistics | None

    def prepared(self, observations: Columns, step: Array) -> Array:
        values = observations[self.column]
        if self.time_feature:
            values = self.time_feature.append(values, step)
        if self.channels_last:
            values = values.transpose(0, 3, 1, 2)
        return self.statistics.normalize(values) if self.statistics else values


@dataclass(frozen=True)
class Decision:
    """An expert's `decide`."""

    inputs: Sequence[Input]
    network: Callable[..., Array]
    """Takes the prepared columns and, if the expert needs them, the seats."""
    space: Leaf
    gives_scores: bool
    squashed: bool
    needs_seats: bool

    def __call__(self, observations: Columns, step: Array, seats: Sequence[Seat]) -> Array:
        outputs = self.network(self.prepared(observations, step), *[seats] * self.needs_seats)
        actions = (best(outputs) if self.gives_scores else outputs).reshape(len(step), *shape_of(self.space))
        if not self.squashed:
            return actions
        assert isinstance(self.space, Box)
        return np.asarray(self.space.low + 0.5 * (actions + 1) * (self.space.high - self.space.low))

    def prepared(self, observations: Columns, step: Array) -> Columns:
        return {part.column: part.prepared(observations, step) for part in self.inputs}
