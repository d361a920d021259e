"""How many visited states are unlike those of round 0: DAgger's distribution shift, as one number."""

import numpy as np
import torch
from torch import Tensor

from rondel_core.columns import Columns, length, take
from rondel_core.policies.base import windows
from rondel_core.policies.encoders import Encoder
from rondel_core.spaces import Spaces

_SAMPLE = 1024
_QUANTILE = 0.95
_ROUNDING = 1e-3


class Novelty:
    """A state is novel if it is farther from round 0 than 95% of round 0's states are from its other episodes.

    Distances are between standardised observations. Counting unseen bins instead would call nearly
    every state novel past a few dimensions.
    """

    def __init__(self, spaces: Spaces, first_round: Columns) -> None:
        self._spaces = spaces
        self._encoder = Encoder(spaces)
        sample = _thin(first_round)
        self._encoder.calibrate(windows(spaces.observations_in(sample)))
        self._reference = self._features(sample)
        groups = sample["episode"]
        if (groups == groups[0]).all():
            groups = np.arange(len(groups)) < len(groups) / 2
        same = torch.from_numpy(groups[:, None] == groups)
        gaps = torch.cdist(self._reference, self._reference).masked_fill(same, torch.inf).amin(1)
        self._radius = float(gaps.nan_to_num(posinf=0).quantile(_QUANTILE)) + _ROUNDING

    def fraction(self, steps: Columns) -> float:
        gaps = torch.cdist(self._features(_thin(steps)), self._reference).amin(1)
        return float((gaps > self._radius).float().mean())

    def _features(self, steps: Columns) -> Tensor:
        return self._encoder.forward(windows(self._spaces.observations_in(steps)))[:, 0]


def _thin(steps: Columns) -> Columns:
    # At random, because a stride could fall in step with the interleaved environments.
    rows = np.random.default_rng(0).choice(length(steps), min(length(steps), _SAMPLE), replace=False)
    return take(steps, np.sort(rows))
