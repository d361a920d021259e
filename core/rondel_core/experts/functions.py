"""Experts that are Python callables."""

from collections.abc import Callable, Iterator
from typing import Any

from gymnasium.spaces import Discrete

from rondel_core.columns import Array, Columns
from rondel_core.experts import is_batched
from rondel_core.experts.base import Decide
from rondel_core.spaces import OBSERVATIONS, Spaces


def from_function(function: Callable[..., Any], spaces: Spaces) -> Decide:
    """Call `function` with each observation, or once with all of them if it is marked `batched`."""

    def together(observations: Columns, step: Array) -> Any:
        return function(spaces.nest(observations))

    def one_by_one(observations: Columns, step: Array) -> Iterator[Any]:
        columns = {
            name: observations[name].tolist() if isinstance(leaf, Discrete) else observations[name]
            for name, leaf in spaces.leaves.items()
        }
        if OBSERVATIONS in columns:
            rows = columns[OBSERVATIONS]
        else:
            rows = [spaces.nest(dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
        for observation in rows:
            yield function(observation)

    return together if is_batched(function) else one_by_one
