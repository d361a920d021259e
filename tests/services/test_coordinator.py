"""The round loop and its judge, on a real database, with scripted workers."""

from itertools import count

import numpy as np
import pytest

from rondel_core.errors import UserCodeError, WorkerLostError
from rondel_core.records import Checkpoint
from rondel_core.status import Phase, State
from rondel_db import queue, reports, rounds, runs
from rondel_services.coordinator import MAX_TRIES, Coordinator, owning
from rondel_services.service import Service
from tests.builders import echo, new_block, new_config, new_lease, new_run, stored_steps

LABELS = 5
SETTINGS = {"labels_per_round": LABELS, "workers": 2, "evaluation": {"episodes": 40}}


class ScriptedPool:
    """The expert returns 100, random actions 0, and a round's policy `returns[round]`, which may be a function of
    the seed. The loss falls with every round. `faults` maps a phase and a round to the errors to raise there in turn.
    """

    def __init__(self, db, returns, faults=None, **settings):
        self.db, self.run = db, new_run(db, **SETTINGS | settings)
        self.returns, self.faults = {"expert": 100, "random": 0} | dict(enumerate(returns)), faults or {}
        self.calls, self.played, self.orders, self.trained, self.firsts = [], [], [], [], count(0, 10)

    def coordinate(self):
        with owning(self.db, self.run):
            Coordinator(Service(self.db), self, self.run, on_verdict=lambda: None).run()
        return self.status

    def resume(self, **settings):
        runs.reopen(self.db, self.run, new_config(**SETTINGS | settings))
        self.calls.clear()
        return self.coordinate()

    @property
    def status(self):
        return reports.status(self.db, self.run)

    def collect(self, orders):
        for worker, order in enumerate(orders):
            self.orders.append(order)
            if order.labels:
                key = {"first": next(self.firsts), "round": order.round, "attempt": order.attempt, "worker": worker}
                queue.add_steps(self.db, self.run, new_block(order.labels, **key), max_waiting=100)
            if worker == 0:
                self._reach(order.round)
        if ("labeling", orders[0].round) not in self.faults:
            self._label()
        return True

    def check_labelers(self):
        if errors := self.faults.get(("labeling", self.orders[-1].round)):
            raise errors.pop(0)
        self._label()

    def train(self, order):
        self.trained.append(order)
        self._reach(order.round)
        rounds.put_checkpoint(self.db, self.run, Checkpoint(order.round, b"policy", 1 / (1 + order.round), 0))

    def play(self, contestant, seeds):
        self.played.append((self._reach(contestant), contestant, list(seeds)))
        result = self.returns[contestant]
        return [float(result(seed) if callable(result) else result) for seed in seeds]

    def _label(self):
        while claim := queue.claim(self.db, self.run, "ada", lease := new_lease(), 100, 60):
            queue.submit(self.db, self.run, lease, echo(claim.queries))

    def _reach(self, subject):
        phase = self.status.phase
        self.calls.append((phase, subject))
        if errors := self.faults.get((phase, subject)):
            raise errors.pop(0)
        return phase


def assert_complete(pool, round_count):
    status, steps = pool.status, stored_steps(pool.db, pool.run)
    assert (status.state, status.waiting) == (State.FINISHED, 0)
    assert [one.labels for one in status.rounds] == [LABELS] * round_count
    assert len(steps) == len(set(steps)) == LABELS * round_count


def test_rounds_follow_the_schedule_and_share_out_the_labels(db):
    pool = ScriptedPool(db, [100] * 3, rounds=3, beta="exponential")
    assert [one.beta for one in pool.coordinate().rounds] == [1, 0.5, 0.25]
    assert [(order.beta, order.labels) for order in pool.orders] == [(b, n) for b in (1, 0.5, 0.25) for n in (3, 2)]
    assert_complete(pool, 3)


def test_the_best_round_is_chosen_by_return_and_not_by_loss(db):
    status = ScriptedPool(db, [20, 80, 50], rounds=3).coordinate()
    assert status.rounds[2].loss < status.rounds[1].loss
    assert (status.best_round, status.final.return_mean, status.final.score) == (1, 80, pytest.approx(0.8))


def test_only_the_round_that_reaches_the_target_plays_every_seed_and_it_ends_the_run(db):
    status = ScriptedPool(db, [20, 50, 95, 100], target_score=0.9).coordinate()
    assert [one.episodes for one in status.rounds] == [6, 6, 40]
    assert (status.target_reached, status.best_round) == (True, 2)


def test_a_lucky_start_neither_ends_the_run_nor_wins_it(db):
    pool = ScriptedPool(db, [], rounds=3, target_score=0.9)

    def lucky(start):
        return lambda seed: start if seed in pool.played[0][2][:6] else 0

    pool.returns |= {0: lucky(100), 1: lucky(80), 2: 60}
    status = pool.coordinate()
    assert [one.episodes for one in status.rounds] == [16, 40, 40]
    assert (status.target_reached, status.best_round) == (False, 2)


def test_an_unchanged_policy_that_succeeds_half_the_time_ends_near_half(db):
    coin = np.random.default_rng(0)
    pool = ScriptedPool(db, [lambda _: 100 * coin.integers(2)] * 10, rounds=10, evaluation={"episodes": 400})
    status = pool.coordinate()
    *choosing, (_, learner, fresh), (_, expert, same) = pool.played
    assert (learner, expert, len(set(fresh)), same) == (status.best_round, "expert", 400, fresh)
    assert set(fresh).isdisjoint(seed for _, _, seeds in choosing for seed in seeds)
    assert status.final.score == pytest.approx(0.5, abs=0.07)


def test_an_expert_no_better_than_random_gives_no_score_and_rounds_compare_by_return(db):
    pool = ScriptedPool(db, [-30, -10, -20], rounds=3)
    pool.returns["expert"] = lambda seed: 10 if seed in pool.played[0][2][:6] else -10
    status = pool.coordinate()
    assert [(one.episodes, one.score) for one in status.rounds] == [(40, None)] * 3
    assert status.best_round == 1


@pytest.mark.parametrize("place", [("collect", 1), ("labeling", 1), ("train", 1), ("evaluate", 1)], ids=str)
def test_lost_workers_are_retried_under_a_new_attempt(db, place):
    pool = ScriptedPool(db, [10, 20, 30], {place: [WorkerLostError("lost")] * (MAX_TRIES - 1)}, rounds=3)
    pool.coordinate()
    assert pool.orders[-1].attempt - pool.orders[0].attempt == MAX_TRIES - 1
    assert_complete(pool, 3)


@pytest.mark.parametrize(
    ("errors", "cause"),
    [
        ([WorkerLostError("The trainer died.")] * MAX_TRIES, "The trainer died."),
        ([UserCodeError("The expert raised.")], "The expert raised."),
        ([ZeroDivisionError("by zero")], "ZeroDivisionError: by zero"),
    ],
)
def test_repeated_losses_or_any_other_error_fail_the_run_with_the_cause(db, errors, cause):
    pool = ScriptedPool(db, [10, 20], {("train", 1): list(errors)}, rounds=2)
    with pytest.raises(type(errors[0])):
        pool.coordinate()
    assert (pool.status.state, pool.status.phase, pool.status.labels) == (State.FAILED, Phase.TRAIN, 2 * LABELS)
    assert pool.status.error.startswith(cause)


@pytest.mark.parametrize(
    "place", [("baseline", "expert"), ("collect", 1), ("train", 1), ("evaluate", 1), ("final", 2)], ids=str
)
def test_a_run_resumes_in_the_phase_where_it_stopped(db, place):
    pool = ScriptedPool(db, [10, 20, 30], {place: [KeyboardInterrupt()]}, rounds=3)
    with pytest.raises(KeyboardInterrupt):
        pool.coordinate()
    assert (pool.status.state, pool.status.error) == (State.INTERRUPTED, None)
    assert pool.resume(rounds=3).best_round == 2
    assert pool.calls[0] == place
    assert_complete(pool, 3)


def test_a_finished_run_can_go_on_with_more_rounds_and_more_episodes(db):
    pool = ScriptedPool(db, [10, 20], rounds=1)
    pool.coordinate()
    status = pool.resume(rounds=2, evaluation={"episodes": 50})
    assert (status.best_round, status.rounds[1].episodes, status.final.episodes) == (1, 50, 50)
    assert_complete(pool, 2)
