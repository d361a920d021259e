"""How many visited states are unlike those of round 0: DAgger's distribution shift, as one number."""

import math

import numpy as np
import torch

from rondel_core.columns import Array, Columns
from rondel_core.policies.base import tensors
from rondel_core.policies.encoders import Sketch
from rondel_core.samples import Layout
from rondel_core.sections import PolicyConfig
from rondel_core.spaces import Spaces
from rondel_core.training.aggregate import Aggregate

_SAMPLE = 1024
_SAMPLE_BYTES = 16 << 20
_QUANTILE = 0.95
_ROUNDING = 1e-3


class Novelty:
    """A state is novel if it is farther from round 0 than 95% of round 0's states are from its other episodes.

    Distances are between standardised observations. Counting unseen bins instead would call nearly
    every state novel past a few dimensions.
    """

    def __init__(self, spaces: Spaces, config: PolicyConfig, first_round: Columns) -> None:
        """`first_round` is as `thinned` gives it."""
        self._spaces = spaces.only(config.keys)
        self._sketch = Sketch(self._spaces, config)
        self._sketch.calibrate(tensors(self._spaces.observations_in(first_round)))
        self._reference, groups = self._features(first_round), first_round["episode"]
        if (groups == groups[0]).all():
            groups = np.arange(len(groups)) < len(groups) / 2
        same = torch.from_numpy(groups[:, None] == groups)
        gaps = torch.cdist(self._reference, self._reference).masked_fill(same, torch.inf).amin(1)
        self._radius = float(gaps.nan_to_num(posinf=0).quantile(_QUANTILE)) + _ROUNDING

    def is_novel(self, samples: Columns) -> Array:
        return (torch.cdist(self._features(samples), self._reference).amin(1) > self._radius).numpy()

    def spread(self, samples: Columns) -> float:
        """How far the states lie from their own mean, as a multiple of that for round 0."""
        ours, first = (float(one.var(0, correction=0).sum()) for one in (self._features(samples), self._reference))
        return math.sqrt((ours + _ROUNDING) / (first + _ROUNDING))

    def _features(self, samples: Columns) -> torch.Tensor:
        return self._sketch.sketch(tensors(self._spaces.observations_in(samples)))


def thinned(layout: Layout, aggregate: Aggregate, rows: range) -> Columns:
    """Few enough of the rows to compare each with every other."""
    count = min(len(rows), layout.rows_within(_SAMPLE_BYTES, _SAMPLE))
    # At random, because a stride could fall in step with the interleaved environments.
    return aggregate.take(rows.start + np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False)))
