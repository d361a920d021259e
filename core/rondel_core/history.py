"""The latest observations of each environment."""

import numpy as np

from rondel_core.columns import Array, Columns
from rondel_core.spaces import Spaces


class History:
    """An observation's place follows from its step, so a reset leaves nothing to clear and a second look no trace."""

    def __init__(self, spaces: Spaces, length: int, slots: int) -> None:
        self._length = length
        self._kept = spaces.empty_observations(slots * length if length > 1 else 0)

    def windows(self, observations: Columns, steps: Array, slots: Array) -> Columns:
        """Note the observations, and give `[rows, length, ...]`, oldest first.

        An episode's first stands for any before it. Every step of an episode must come by here, in order.
        """
        if self._length == 1:
            return {name: observations[name][:, None] for name in self._kept}
        wanted = np.maximum(steps[:, None] + np.arange(1 - self._length, 1), 0)
        places = slots[:, None] * self._length + wanted % self._length
        for name, kept in self._kept.items():
            kept[places[:, -1]] = observations[name]
        return {name: kept[places] for name, kept in self._kept.items()}
