"""The round loop and its judge, on a real database, with scripted workers."""

import threading
from itertools import count

import numpy as np
import pytest

from rondel_core.errors import ConflictError, UnavailableError, UserCodeError, WorkerLostError
from rondel_core.people import Command, Scope
from rondel_core.records import Checkpoint
from rondel_core.status import Phase, State
from rondel_db import control, queue, reports, retractions, rounds, runs
from rondel_services import coordinator
from rondel_services.changes import Changes
from rondel_services.coordinator import MAX_TRIES, Coordinator
from rondel_services.owning import owning
from rondel_services.roster import Roster
from tests.builders import counts, echo, label_next, new_block, new_config, new_lease, new_run, stored_steps

LABELS = 5
SETTINGS = {"labels_per_round": LABELS, "workers": 2, "evaluation": {"episodes": 40}}


class ScriptedPool:
    """The expert returns 100, random actions 0, and a round's policy `returns[round]`, which may be a function of
    the seed. The loss falls with every round. `faults` maps a phase and a round to the errors to raise there in turn,
    or the functions to call. Each block is an episode, and each label takes a person 20 seconds.
    """

    def __init__(self, db, returns, faults=None, **settings):
        self.db, self.run = db, new_run(db, **SETTINGS | settings)
        self.returns, self.faults = {"expert": 100, "random": 0} | dict(enumerate(returns)), faults or {}
        self.calls, self.played, self.orders, self.trained, self.firsts = [], [], [], [], count(0, 10)

    def coordinate(self):
        with owning(self.db, "here", Roster(self.run, runs.get(self.db, self.run).config)) as owned:
            Coordinator(owned, self.run, self, Changes(), on_verdict=lambda: None).run()
        return self.status

    def resume(self, **settings):
        runs.reopen(self.db, self.run, new_config(**SETTINGS | settings))
        self.calls.clear()
        return self.coordinate()

    @property
    def status(self):
        return reports.status(self.db, self.run)

    def at(self, phase, subject, *events):
        self.faults[phase, subject] = [lambda: [event() for event in events]]

    def retracting(self, **scope):
        return lambda: retractions.retract(self.db, self.run, Scope(**scope), "owner")

    def commanding(self, command):
        return lambda: control.command(self.db, self.run, command)

    @property
    def lessons(self):
        """Each training: its round, how many retractions it followed, and whether it began from scratch."""
        return [(order.round, len(order.retractions), order.from_scratch) for order in self.trained]

    def muster(self):
        pass

    def collect(self, order):
        self.orders.append(order)
        for worker in range(2):
            if share := len(range(worker, order.labels, 2)):
                key = {"first": next(self.firsts), "round": order.round, "attempt": order.attempt, "worker": worker}
                queue.add_steps(self.db, self.run, new_block(share, episode=key["first"], **key), max_waiting=100)
            if worker == 0:
                self._reach(order.round)
        if ("labeling", order.round) not in self.faults:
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

    def play(self, contestant, seeds, returns):
        self.played.append((self._reach(contestant), contestant, list(seeds)))
        result = self.returns[contestant]
        returns |= {seed: float(result(seed) if callable(result) else result) for seed in seeds}

    def _label(self):
        while claim := queue.claim(self.db, self.run, "ada", lease := new_lease(), 100, 60):
            queue.submit(self.db, self.run, lease, echo(claim.queries), queue.Terms(20 * len(claim.queries["step"])))

    def _reach(self, subject):
        phase = self.status.phase
        self.calls.append((phase, subject))
        if errors := self.faults.get((phase, subject)):
            if isinstance(fault := errors.pop(0), BaseException):
                raise fault
            fault()
        return phase


def assert_complete(pool, round_count):
    status, steps = pool.status, stored_steps(pool.db, pool.run)
    assert (status.state, counts(pool.db, pool.run)) == (State.FINISHED, (0, 0))
    assert [one.labels for one in status.rounds] == [LABELS] * round_count
    assert len(steps) == len(set(steps)) == LABELS * round_count


def test_rounds_follow_the_schedule(db):
    pool = ScriptedPool(db, [100] * 3, rounds=3, beta="exponential")
    assert [one.beta for one in pool.coordinate().rounds] == [1, 0.5, 0.25]
    assert [(order.beta, order.labels) for order in pool.orders] == [(beta, LABELS) for beta in (1, 0.5, 0.25)]
    assert_complete(pool, 3)


def test_the_best_round_is_chosen_by_return_and_not_by_loss(db):
    status = ScriptedPool(db, [20, 80, 50], rounds=3).coordinate()
    assert status.rounds[2].loss < status.rounds[1].loss
    assert (status.best_round, status.final.return_mean, status.final.score) == (1, 80, pytest.approx(0.8))


@pytest.mark.parametrize(("spread", "episodes"), [(1, 20), (12, 40)])
def test_a_round_that_reaches_the_target_plays_until_that_is_clear_and_it_ends_the_run(db, spread, episodes):
    pool = ScriptedPool(db, [20, 50, lambda seed: 95 + spread * (-1) ** seed, 100], target_score=0.9)
    status = pool.coordinate()
    assert [one.episodes for one in (*status.rounds, status.final)] == [4, 4, episodes, episodes]
    assert (status.target_reached, status.best_round) == (True, 2)
    assert sum(len(seeds) for _, who, seeds in pool.played if who == "expert") == 2 * episodes


def test_a_run_with_no_target_plays_every_seed_with_its_best_round(db):
    status = ScriptedPool(db, [20, 100], rounds=2).coordinate()
    assert [one.episodes for one in (*status.rounds, status.final)] == [4, 40, 40]


def test_a_lucky_start_neither_ends_the_run_nor_wins_it(db):
    pool = ScriptedPool(db, [], rounds=3, target_score=0.9)

    def lucky(start):
        return lambda seed: start if seed in pool.played[0][2][:6] else 0

    pool.returns |= {0: lucky(100), 1: lucky(80), 2: 60}
    status = pool.coordinate()
    assert [one.episodes for one in status.rounds] == [10, 40, 40]
    assert (status.target_reached, status.best_round) == (False, 2)


@pytest.mark.parametrize("target", [None, 0.91])
def test_a_run_goes_on_if_fresh_seeds_show_that_its_round_was_lucky(db, target):
    pool = ScriptedPool(db, [], target_score=target)
    pool.returns |= {0: lambda seed: 100 if seed in pool.played[0][2] else 90, 1: 99.5}
    status = pool.coordinate()
    assert (len(status.rounds), status.best_round, status.final.score) == (2, 1, pytest.approx(0.995))
    fresh = [seed for phase, who, seeds in pool.played if phase == Phase.FINAL and who != "expert" for seed in seeds]
    assert len(fresh) == len(set(fresh)) == 60


def test_a_round_that_was_only_lucky_stays_overturned_after_a_resume(db):
    pool = ScriptedPool(db, [], faults={(Phase.TRAIN, 1): [UserCodeError("broken")]})
    pool.returns |= {0: lambda seed: 100 if seed in pool.played[0][2] else 90, 1: 99.5}
    with pytest.raises(UserCodeError):
        pool.coordinate()
    assert pool.status.rounds[0].score == pytest.approx(0.9)
    assert pool.resume().best_round == 1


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
def test_lost_workers_are_retried(db, place):
    pool = ScriptedPool(db, [10, 20, 30], {place: [WorkerLostError("lost")] * (MAX_TRIES - 1)}, rounds=3)
    pool.coordinate()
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


@pytest.mark.parametrize(
    ("place", "lessons"),
    [
        (("collect", 1), [(1, 1, True), (2, 1, False)]),
        (("train", 1), [(1, 0, False), (1, 1, True), (2, 1, False)]),
        (("evaluate", 1), [(1, 0, False), (2, 1, True)]),
        (("evaluate", 2), [(1, 0, False), (2, 0, False), (3, 1, True)]),
        (("final", 0), [(1, 0, False), (2, 0, False), (3, 1, True)]),
    ],
    ids=str,
)
def test_after_a_retraction_in_any_phase_no_later_or_best_policy_has_its_labels(db, place, lessons):
    pool = ScriptedPool(db, [90, 30, 20, 10], rounds=3)
    pool.at(*place, pool.retracting(episode=0))
    status = pool.coordinate()
    assert pool.lessons == [(0, 0, False), *lessons]
    assert status.best_round == next(index for index, _, from_scratch in lessons if from_scratch)
    assert (status.state, status.labels, status.incidents) == (State.FINISHED, 3 * LABELS - 3, ())


def test_retracting_what_only_the_round_in_training_has_keeps_the_policy_before(db):
    pool = ScriptedPool(db, [90, 30], rounds=2)
    pool.at("train", 1, pool.retracting(episode=20))
    assert pool.coordinate().best_round == 0
    assert pool.lessons == [(0, 0, False), (1, 0, False), (1, 1, False)]


def test_a_finished_run_warns_of_a_retraction_and_resumes_to_be_rid_of_it_or_to_restore_it(db):
    pool = ScriptedPool(db, [95, 95, 95], target_score=0.9)
    pool.coordinate()
    retraction = pool.retracting(episode=0)()
    assert "rondel resume" in pool.status.incidents[-1]
    status = pool.resume(target_score=0.9)
    assert (status.best_round, status.labels, status.incidents) == (1, 2, ())
    retractions.restore(db, pool.run, retraction.id)
    assert pool.resume(target_score=0.9).labels == LABELS
    assert pool.lessons == [(0, 0, False), (1, 1, True), (2, 0, False)]


@pytest.mark.parametrize("phase", ["train", "evaluate"])
def test_with_every_label_retracted_the_run_collects_new_ones(db, phase):
    pool = ScriptedPool(db, [90, 10], rounds=1)
    pool.at(phase, 0, pool.retracting(labeler="ada"))
    status = pool.coordinate()
    assert (status.best_round, [one.labels for one in status.rounds]) == (1, [0, LABELS])
    assert pool.lessons == [(0, 0, False), (1, 1, True)]


def test_a_run_that_is_stopped_with_every_label_retracted_says_so(db):
    pool = ScriptedPool(db, [90], rounds=3)
    pool.at("evaluate", 0, pool.retracting(labeler="ada"), pool.commanding(Command.STOP))
    with pytest.raises(ConflictError, match="Restore some"):
        pool.coordinate()
    assert "retracted" in pool.status.incidents[-1]


def test_a_full_round_that_is_emptied_before_it_is_sealed_is_filled_again(db, monkeypatch):
    pool, owes_training = ScriptedPool(db, [10], rounds=1), control.owes_training

    def too_late(*arguments):
        monkeypatch.undo()
        pool.retracting(labeler="ada")()
        return owes_training(*arguments)

    monkeypatch.setattr(control, "owes_training", too_late)
    pool.coordinate()
    assert_complete(pool, 1)


@pytest.mark.parametrize(
    ("budget", "labels"), [({"labels": 12}, [5, 5, 2]), ({"minutes": 3}, [5, 5])], ids=["labels", "minutes"]
)
def test_a_budget_ends_the_run_after_training_on_all_that_it_bought(db, budget, labels):
    pool = ScriptedPool(db, [10] * 9, rounds=9, budget=budget)
    status = pool.coordinate()
    assert (status.state, [one.labels for one in status.rounds]) == (State.FINISHED, labels)
    assert len(pool.trained) == len(labels)
    assert pool.orders[1].seconds == 60 * budget.get("minutes", np.inf) - 100


@pytest.mark.parametrize(
    ("command", "budget", "labels"),
    [(Command.CLOSE_ROUND, {}, [1, 5]), (Command.STOP, {}, [1]), (None, {"round_minutes": 1e-9}, [1, 1])],
    ids=["click", "stop", "deadline"],
)
def test_a_round_can_close_short_of_its_quota(db, monkeypatch, command, budget, labels):
    def one_label():
        label_next(db, pool.run)
        if command and not pool.trained:
            pool.commanding(command)()

    pool = ScriptedPool(db, [10, 20], rounds=2, budget=budget)
    monkeypatch.setattr(pool, "_label", one_label)
    monkeypatch.setattr(coordinator, "_POLL_SECONDS", 0)
    status = pool.coordinate()
    assert (status.state, [one.labels for one in status.rounds]) == (State.FINISHED, labels)
    assert counts(db, pool.run) == (0, 0)


def test_a_stop_before_any_label_leaves_a_run_that_can_be_resumed(db):
    pool = ScriptedPool(db, [10], rounds=1)
    pool.at("baseline", "random", pool.commanding(Command.STOP))
    assert (pool.coordinate().state, pool.orders) == (State.INTERRUPTED, [])
    pool.resume(rounds=1)
    assert_complete(pool, 1)


@pytest.mark.parametrize("place", [("collect", 0), ("train", 0), ("evaluate", 0)], ids=str)
def test_no_work_begins_while_the_run_is_paused(db, monkeypatch, place):
    pool, standing, calls_so_far = ScriptedPool(db, [10, 20], rounds=2), control.standing, []

    def resuming_at_the_third_look(*arguments):
        if (now := standing(*arguments)).paused:
            calls_so_far.append(len(pool.calls))
            if len(calls_so_far) == 3:
                pool.commanding(Command.RESUME)()
        return now

    monkeypatch.setattr(control, "standing", resuming_at_the_third_look)
    monkeypatch.setattr(coordinator, "_POLL_SECONDS", 0)
    pool.at(*place, pool.commanding(Command.PAUSE))
    pool.coordinate()
    assert calls_so_far == [pool.calls.index(place) + 1] * 3
    assert_complete(pool, 2)


@pytest.mark.parametrize(
    "place", [("baseline", "expert"), ("collect", 1), ("train", 1), ("evaluate", 1), ("final", 2)], ids=str
)
def test_a_run_outlasts_its_database_being_away(db, place):
    pool = ScriptedPool(db, [10, 20, 30], {place: [UnavailableError("The database is away.")]}, rounds=3)
    assert pool.coordinate().incidents[-1].endswith("The database is away.")
    assert_complete(pool, 3)


def test_losses_fail_no_run_that_gets_on_between_them(db):
    pool = ScriptedPool(db, [10], {("collect", 0): [WorkerLostError("lost")] * 5}, rounds=1, labels_per_round=64)
    assert pool.coordinate().labels == 64


def test_an_overlapped_run_collects_while_it_trains_and_no_further_ahead_than_allowed(db, monkeypatch):
    pool, collected = ScriptedPool(db, [10] * 6, rounds=6, staleness=2), [threading.Event() for _ in range(6)]
    collect, train = pool.collect, pool.train

    def slow_train(order):
        # It can end only if collection goes on meanwhile.
        assert order.round == 0 or collected[min(order.round + 2, 5)].wait(60)
        train(order)

    monkeypatch.setattr(pool, "train", slow_train)
    monkeypatch.setattr(pool, "collect", lambda order: (collect(order), collected[order.round].set())[0])
    assert all(one.episodes for one in pool.coordinate().rounds)
    assert [order.policy_version for order in pool.orders] == [-1, 0, 0, 0, 1, 2]
    assert_complete(pool, 6)


def test_a_database_that_answers_and_stays_full_is_waited_for_as_long_as_the_patience(db, monkeypatch):
    monkeypatch.setattr(coordinator, "_OUTAGE_SECONDS", 0.01)
    full = [UnavailableError("No space left on device")] * 15
    pool = ScriptedPool(db, [10], {("train", 0): full}, rounds=1, cluster={"patience_seconds": 0.1})
    with pytest.raises(UnavailableError):
        pool.coordinate()
    assert (len(full), pool.status.faults) == (5, 1)
    assert pool.resume(rounds=1).state == State.FINISHED
