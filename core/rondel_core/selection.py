"""Which visited states are worth a label."""

import math
from collections.abc import Iterable

import numpy as np
import torch

from rondel_core.columns import Array, Columns, concatenate, length, take
from rondel_core.policies.base import Policy, tensors
from rondel_core.policies.ensemble import Ensemble
from rondel_core.samples import Layout
from rondel_core.sections import SelectionConfig

_MEMORY = 8192
_MEMORY_BYTES = 32 << 20
_WINDOW = 1000
_ROUNDING = 1e-5
_SLACK = 4
"""Being this many queries behind the target rate widens the top share by a factor of e. Being ahead narrows it."""
_MOST_OWED = 3 * _SLACK


class Selector:
    """Scores each state as it is visited, and asks about those in the top `rate` of recent scores.

    The threshold is a quantile, so it follows the target rate whatever the scale of the scores. Every
    pick lowers the scores near it, which a quantile of older scores lags behind, so the share is also
    corrected by the queries owed. A near-duplicate of a state that has been labeled or asked about is
    never picked. One selector serves one round, since scores from different policies cannot be compared.
    """

    def __init__(
        self, config: SelectionConfig, policy: Policy, labeled: Columns | None, rng: np.random.Generator
    ) -> None:
        self._config, self._policy, self._rng = config, policy, rng
        self._known = torch.zeros(0) if labeled is None else self._features(labeled)
        self._recent, self._window = np.zeros(0), max(_WINDOW, round(10 / config.rate))
        self._owed = 0.0

    def pick(self, observations: Columns, record: bool = True) -> tuple[Array, Array]:
        """For each row of histories: whether to ask about it, and how urgently. Those picked count as asked.

        Without `record`, the scores are held against the threshold and do not move it.
        """
        features = self._features(observations)
        gaps = self._gaps(features, self._known)
        scores = np.where(gaps > self._config.spacing + _ROUNDING, self._scores(observations, gaps), -np.inf)
        if record:
            self._recent = np.concatenate([self._recent, scores])[-self._window :]
        ranks = 1 + (self._recent > scores[:, None]).sum(1)
        share = self._config.rate * math.exp(self._owed / _SLACK)
        picked = np.isfinite(scores) & (ranks <= share * len(self._recent))
        before = len(self._known)
        for row in np.flatnonzero(picked):
            # Environments in step with each other can show the same state at once.
            picked[row] = self._gaps(features[row, None], self._known[before:])[0] > self._config.spacing + _ROUNDING
            self._known = torch.cat([self._known, features[row, None]])
        if record:
            owed = self._owed + self._config.rate * len(picked) - int(picked.sum())
            self._owed = min(max(owed, -_MOST_OWED), _MOST_OWED)
        return picked, np.nan_to_num(scores, neginf=0)

    def _scores(self, observations: Columns, gaps: Array) -> Array:
        # The jitter breaks ties, as between the states of a small discrete space.
        jitter = self._rng.random(len(gaps))
        match self._config.rule:
            case "novelty":
                return gaps + _ROUNDING * jitter
            case "disagreement":
                assert isinstance(self._policy, Ensemble)
                with torch.inference_mode():
                    spread = self._policy.disagreement(tensors(observations)).sqrt().numpy()
                # The members learn nothing until the round ends. The gap keeps one doubt from using up its queries.
                return np.asarray(spread * gaps * (1 + _ROUNDING * jitter))
        return jitter

    def _gaps(self, features: torch.Tensor, known: torch.Tensor) -> Array:
        """Each row's root-mean-square distance, per number of an observation, from the nearest known one."""
        if not len(known):
            return np.full(len(features), 1e9)
        # The quicker way, through matrix products, puts equal rows a rounding error apart.
        distances = torch.cdist(features, known, compute_mode="donot_use_mm_for_euclid_dist")
        return np.asarray(distances.amin(1).double() / self._policy.encoder.values**0.5)

    def _features(self, observations: Columns) -> torch.Tensor:
        return self._policy.encoder.sketch(tensors(self._policy.spaces.observations_in(observations)))


def remembered(layout: Layout, before: Columns | None, blocks: Iterable[Columns]) -> Columns | None:
    """The latest samples, as many as a selector can quickly compare against."""
    for block in blocks:
        joined = block if before is None else concatenate([before, block])
        before = take(joined, slice(max(length(joined) - layout.rows_within(_MEMORY_BYTES, _MEMORY), 0), None))
    return before
