"""From episode returns to means, intervals and scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from rondel_core.columns import Array
from rondel_core.status import Evaluation


@dataclass(frozen=True)
class Yardstick:
    """The two ends of the score. `expert[i]` is the expert's return on the i-th seed."""

    expert: Sequence[float]
    random: float

    def scores(self, returns: Sequence[float]) -> Array | None:
        """A score per episode, whose mean is the score. None without an expert that beats random actions.

        Each is paired with the expert's episode on the same seed, so an easy or hard start cancels.
        """
        if not self.expert:
            return None
        expert = np.array(self.expert[: len(returns)])
        span = expert.mean() - self.random
        return 1 + (np.array(returns) - expert) / span if span > 0 else None

    def falls_short(self, returns: Sequence[float], score: float, leeway: float) -> bool:
        """Whether these first episodes are below `score` by more than `leeway` standard errors."""
        scores = self.scores(returns)
        return scores is not None and len(scores) > 1 and scores.mean() + leeway * _standard_error(scores) < score


def summarise(returns: Sequence[float], yardstick: Yardstick | None = None) -> Evaluation:
    mean, low, high = interval(np.array(returns))
    scores = yardstick.scores(returns) if yardstick else None
    score, score_low, score_high = (None, None, None) if scores is None else interval(scores)
    return Evaluation(
        episodes=len(returns),
        return_mean=mean,
        return_low=low,
        return_high=high,
        score=score,
        score_low=score_low,
        score_high=score_high,
    )


def _standard_error(values: Array) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def interval(values: Array) -> tuple[float, float | None, float | None]:
    """The mean, and the ends of its 95% t interval."""
    mean = float(values.mean())
    if len(values) < 2:
        return mean, None, None
    half = float(stdtrit(len(values) - 1, 0.975)) * _standard_error(values)
    return mean, mean - half, mean + half
