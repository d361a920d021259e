"""Evaluating rounds with no more episodes than the decisions need, and choosing the best."""

import math
import time
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TypeAlias

from rondel_core.config import DEFAULT_TARGET_SCORE, RunConfig
from rondel_core.orders import Contestant
from rondel_core.scoring import Yardstick, summarise
from rondel_core.seeds import Purpose, episode_seeds
from rondel_core.status import Evaluation, Phase
from rondel_db import reports, rounds, runs
from rondel_db.database import Database

Play: TypeAlias = Callable[[Contestant, Sequence[int]], list[float]]

_STAGES = (0.1, 0.25, 0.5, 1.0)
_MIN_STAGE = 4
_MIN_CLEAR = 20
_CONFIRMING_SCORE = 0.96
_RANDOM_EPISODES = 12


class Judge:
    """Every round plays the same seeds, in stages, and stops once it is short of the target.

    Only a settled evaluation can end a run or be its best round in the end. That is a full one or, in a run with
    a target, half of one whose whole interval is above it. Creating a judge measures the expert and random
    actions, unless the run already has those figures.
    """

    def __init__(self, db: Database, run_id: str, config: RunConfig, play: Play) -> None:
        self._db, self._run_id, self._config, self._play = db, run_id, config, play
        self._seeds = episode_seeds(config.seed, Purpose.SELECT, config.evaluation.episodes)
        self._half = max(math.ceil(len(self._seeds) / 2), _MIN_CLEAR) if config.stop_score else len(self._seeds)
        self._yardstick = self._measure_yardstick()
        done = reports.status(db, run_id).rounds
        self._results: dict[int, Evaluation] = {one.index: one for one in done if one.episodes}
        self._drop_tainted()

    @property
    def target_reached(self) -> bool:
        target = self._config.stop_score
        return target is not None and any(
            self._settles(result, target) and result.score is not None and result.score >= target
            for result in self._results.values()
        )

    @property
    def rounds_judged(self) -> int:
        return max(self._results, default=-1) + 1

    def evaluate(self, index: int, in_full: bool = False) -> None:
        """A full evaluation on request belongs to the final phase, and leaves the phase as it is."""
        if not in_full:
            runs.set_phase(self._db, self._run_id, Phase.EVALUATE)
        began = time.perf_counter()
        bar = self._config.stop_score or DEFAULT_TARGET_SCORE
        # Another round costs less than a full evaluation, unless labels are dear: then doubt is worth settling.
        leeway = 0 if self._config.mode == "scripted" and self._config.selection.rule == "all" else 1
        returns: list[float] = []
        # With no score, rounds are compared by return, which is fair only on all the same seeds.
        scored = self._yardstick.scores(self._yardstick.expert) is not None
        for share in _STAGES if scored and not in_full else (1.0,):
            end = max(math.ceil(share * len(self._seeds)), _MIN_STAGE)
            if seeds := self._seeds[len(returns) : end]:
                if returns:
                    runs.set_progress(self._db, self._run_id, len(returns) / len(self._seeds))
                returns += self._play(index, seeds)
                self._extend_yardstick(len(returns))
            result = summarise(returns, self._yardstick)
            if self._yardstick.falls_short(returns, bar, leeway) or self._settles(result, bar):
                break
        self._results[index] = result
        self._drop_tainted()
        rounds.record_evaluation(self._db, self._run_id, index, result, time.perf_counter() - began, self._best())

    def conclude(self) -> Evaluation:
        """Settle which round is best, and measure it on seeds that had no part in that choice."""
        runs.set_phase(self._db, self._run_id, Phase.FINAL)
        while not self._settles(self._results[self._best()], self._config.stop_score):
            self.evaluate(self._best(), in_full=True)
        rounds.set_best(self._db, self._run_id, self._best())
        # Each round has its own, since those that overturned an earlier one have had a say in the run.
        fresh = episode_seeds(self._config.seed, Purpose.FINAL, len(self._seeds), self._best() * len(self._seeds))
        returns: list[float] = []
        expert: list[float] = []
        for seeds in fresh[: self._half], fresh[self._half :]:
            returns += self._play(self._best(), seeds)
            runs.set_progress(self._db, self._run_id, (len(returns) + len(expert)) / (2 * len(fresh)))
            expert += self._experts_returns(seeds)
            if self._settles(final := summarise(returns, Yardstick(expert, self._yardstick.random)), self._confirming):
                break
        return final

    def overturns(self, final: Evaluation) -> bool:
        """Whether fresh seeds show that the round which reached the target was only lucky.

        A failure that comes once in twenty episodes can miss a whole evaluation. The round then counts
        with its fresh figure, and the run goes on, unless that would cost people's time.
        """
        short = final.score is not None and final.score < self._confirming
        if not (short and self.target_reached and self._config.mode == "scripted"):
            return False
        lucky = self._best()
        self._results[lucky] = final
        rounds.record_evaluation(self._db, self._run_id, lucky, final, 0, self._best())
        return True

    def _best(self) -> int:
        """By score, which allows for how many of the seeds a round played. Of equals, the one with most labels."""

        def merit(index: int) -> tuple[float, int]:
            result = self._results[index]
            return (result.return_mean if result.score is None else result.score) or 0, index

        return max(self._results, key=merit)

    def _drop_tainted(self) -> None:
        """A policy that learned from a label since retracted can be neither the best nor the end of the run."""
        first = rounds.first_untainted(self._db, self._run_id, self.rounds_judged)
        self._results = {index: result for index, result in self._results.items() if index >= first}

    @property
    def _confirming(self) -> float:
        return min(self._config.stop_score or DEFAULT_TARGET_SCORE, _CONFIRMING_SCORE)

    def _settles(self, result: Evaluation, bar: float | None) -> bool:
        clear = bar is not None and result.score_low is not None and result.score_low >= bar
        return result.episodes >= len(self._seeds) or (clear and result.episodes >= self._half)

    def _experts_returns(self, seeds: Sequence[int]) -> list[float]:
        """There are none if people teach and the task has no scripted expert."""
        return self._play("expert", seeds) if self._config.scripted_expert else []

    def _measure_yardstick(self) -> Yardstick:
        run = runs.get(self._db, self._run_id)
        if run.random_return is not None:
            return Yardstick(run.expert_returns or [], run.random_return)
        runs.set_phase(self._db, self._run_id, Phase.BASELINE)
        expert = self._experts_returns(self._seeds[: self._half])
        random = fmean(self._play("random", self._seeds[:_RANDOM_EPISODES]))
        runs.set_yardstick(self._db, self._run_id, expert, random)
        return Yardstick(expert, random)

    def _extend_yardstick(self, episodes: int) -> None:
        known, random = self._yardstick.expert, self._yardstick.random
        if (seeds := self._seeds[len(known) : episodes]) and (more := self._experts_returns(seeds)):
            self._yardstick = Yardstick([*known, *more], random)
            runs.set_yardstick(self._db, self._run_id, [*known, *more], random)
