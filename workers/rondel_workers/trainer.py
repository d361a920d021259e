"""The trainer: it lives for the whole run, fetches only new labels, and starts from the last policy."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from rondel_core import seeds
from rondel_core.columns import take
from rondel_core.config import NONE
from rondel_core.orders import Order, Outcome, TrainOrder
from rondel_core.policies import checkpoint
from rondel_core.policies.kinds import create
from rondel_core.records import NO_POLICY, Checkpoint
from rondel_core.samples import Layout
from rondel_core.training.aggregate import Aggregate
from rondel_core.training.fit import Team, fit, mean_loss, recipe_for
from rondel_core.training.novelty import Novelty, thinned
from rondel_workers.assignment import Assignment

_REPORT_SECONDS = 0.5
_MAX_ROUNDS_MADE_UP = 10
_DEMONSTRATION_ROUNDS = 10
_HELD_OUT = 10
"""With no environment to judge the policy in, one episode in this many is kept from training."""


def alone(gpus: float | None) -> Team:
    return Team("cuda" if gpus != 0 and torch.cuda.is_available() else "cpu")


class TrainerWorker:
    """A round's result depends only on the labels and on the checkpoint before, so a restart loses nothing."""

    _novelty: Novelty | None

    def __init__(self, assignment: Assignment, team: Team) -> None:
        self._run_id, self._config = assignment.run_id, assignment.config
        self._spaces, self._team = assignment.problem.spaces, team
        self._client = assignment.client()
        # Another node does not have the run's folder.
        self._scratch = assignment.scratch if assignment.scratch and Path(assignment.scratch).is_dir() else None
        self._begin(retractions=())

    def carry_out(self, order: Order) -> Outcome:
        assert isinstance(order, TrainOrder)
        self.train(order)
        return Outcome()

    def train(self, order: TrainOrder) -> None:
        # A round whose reading broke off would otherwise be there twice.
        if order.retractions != self._retractions or len(self._aggregate) != self._round_starts[-1]:
            self._drop_samples()
            self._begin(order.retractions)
        for unread in range(len(self._round_starts) - 1, order.round + 1):
            for block in self._client.read_labels(self._run_id, unread, order.retractions):
                held = (block["episode"] % _HELD_OUT == _HELD_OUT - 1) & (self._config.env == NONE)
                self._aggregate.append(take(block, ~held) if held.any() else block)
                self._held_out.append(take(block, held))
            self._round_starts.append(len(self._aggregate))
        start, end = self._round_starts[order.round : order.round + 2]

        afresh = order.round == 0 or order.from_scratch
        if afresh and not self._config.start_from:
            # Only new weights are sure to hold nothing of a retracted label.
            policy = create(self._spaces, self._config.policy, self._config.seed)
        else:
            data = self._client.get_checkpoint(self._run_id, NO_POLICY if afresh else order.round - 1)
            policy = checkpoint.loads(data, trusted=self._config.policy.own_code)
        recipe = recipe_for(policy, self._config.train, end - start)
        if order.from_scratch:
            recipe = replace(recipe, steps=recipe.steps * min(order.round + 1, _MAX_ROUNDS_MADE_UP))
        elif not order.round and self._config.demos and not self._config.train.steps:
            # Recordings are often all that a policy will get, and there are no later rounds to go on fitting them.
            recipe = replace(
                recipe, steps=max(recipe.steps, _DEMONSTRATION_ROUNDS * recipe_for(policy, self._config.train, 1).steps)
            )
        apart, rows_apart = self._held_out, range(len(self._held_out))
        if self._config.env == NONE and not rows_apart:
            # With under ten episodes, the end of the last will have to do.
            apart, rows_apart = self._aggregate, range(end - end // _HELD_OUT, end)
            end = rows_apart.start
        # An earlier run's weights go with its normalisers, which have seen more than this run's first rounds.
        recalibrate = not self._config.start_from
        rng = seeds.generator(self._config.seed, "train", order.round)
        loss = fit(policy, self._aggregate, end, recipe, rng, self._reporter(), self._team, recalibrate)
        if self._team.rank:
            return

        novel = self._novel_fraction(range(start, end)) if 0 < start < end else 0.0
        held_out = mean_loss(policy, apart, rows_apart) if rows_apart else None
        self._client.put_checkpoint(
            self._run_id, Checkpoint(order.round, checkpoint.dumps(policy), loss, novel, held_out)
        )

    def close(self) -> None:
        self._drop_samples()
        self._client.close()

    def _drop_samples(self) -> None:
        self._aggregate.close()
        self._held_out.close()

    def _begin(self, retractions: tuple[int, ...]) -> None:
        self._retractions = retractions
        self._aggregate = Aggregate(self._config.train.memory_mb << 20, self._scratch)
        self._held_out = Aggregate(0, self._scratch)
        self._round_starts = [0]
        self._novelty = None

    def _novel_fraction(self, rows: range) -> float:
        some = partial(thinned, Layout.of(self._spaces, self._config.policy), self._aggregate)
        first = range(next(count for count in self._round_starts if count))
        self._novelty = self._novelty or Novelty(self._spaces, self._config.policy, some(first))
        return float(self._novelty.is_novel(some(rows)).mean())

    def _reporter(self) -> Callable[[float], None]:
        last = time.monotonic()

        def report(progress: float) -> None:
            nonlocal last
            if not self._team.rank and time.monotonic() - last > _REPORT_SECONDS:
                self._client.report_progress(self._run_id, progress)
                last = time.monotonic()

        return report
