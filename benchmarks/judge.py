"""The one test that every tool's policies take: a score of 0.95 on 20 episodes. Peers import this too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.simulators import Act, Array, Simulators

PASS_MARK = 0.95
HELD_OUT_SEEDS = range(900_000, 900_020)
FRESH_SEEDS = range(910_000, 910_020)
FIRST_WAVE = 8
SLOTS = 12
"""How many simulators the judge needs: the episodes left after the first wave."""


@dataclass(frozen=True)
class Yardstick:
    """Returns on the reset seeds from `first_seed` up to `end_seed`."""

    first_seed: int
    end_seed: int
    expert_mean: float
    expert_best: float
    random_mean: float

    def score(self, returns: Array) -> Array:
        return (returns - self.random_mean) / (self.expert_mean - self.random_mean)


def measure_yardstick(simulators: Simulators, expert: Act, seeds: range) -> Yardstick:
    space = simulators.action_space
    space.seed(seeds.start)
    returns = play(simulators, expert, seeds)
    random = play(simulators, lambda observations: np.stack([space.sample() for _ in observations]), seeds)
    return Yardstick(seeds.start, seeds.stop, float(returns.mean()), float(returns.max()), float(random.mean()))


def judge(simulators: Simulators, policy: Act, yardstick: Yardstick) -> float:
    """The policy's score. One that is clearly short of the pass mark rests on the first wave alone."""
    seeds = range(yardstick.first_seed, yardstick.end_seed)
    first = yardstick.score(play(simulators, policy, seeds[:FIRST_WAVE]))
    if _out_of_reach(first, len(seeds), yardstick):
        return float(first.mean())
    rest = yardstick.score(play(simulators, policy, seeds[FIRST_WAVE:]))
    return float(np.concatenate([first, rest]).mean())


def play(simulators: Simulators, policy: Act, seeds: Sequence[int]) -> Array:
    """The return of one whole episode from each seed."""
    waves = []
    for start in range(0, len(seeds), SLOTS):
        observations = simulators.reset(seeds[start : start + SLOTS])
        returns, live = np.zeros(len(observations)), np.ones(len(observations), bool)
        while live.any():
            observations, rewards, ended = simulators.step(policy(observations), live)
            returns += rewards
            live &= ~ended
        waves.append(returns)
    return np.concatenate(waves)


def _out_of_reach(scores: Array, episodes: int, yardstick: Yardstick) -> bool:
    """Whether the pass mark is missed even if the remaining episodes go as well as could be hoped.

    That is four standard errors above the mean so far, but at most a little above the expert's best episode.
    """
    lucky = scores.mean() + 4 * scores.std(ddof=1) / np.sqrt(len(scores))
    ceiling = yardstick.score(np.asarray(yardstick.expert_best)) + 0.02
    hope = max(scores.mean(), min(lucky, ceiling))
    return bool(scores.sum() + hope * (episodes - len(scores)) < PASS_MARK * episodes)
