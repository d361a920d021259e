"""The behaviour that SQLite and PostgreSQL must share."""

import numpy as np
import pytest
from sqlalchemy import update

from rondel_core.errors import BusyError, ConflictError, InputError, NotFoundError
from rondel_core.records import Checkpoint
from rondel_core.sections import ClusterConfig
from rondel_core.status import Evaluation, Phase, Seconds, State
from rondel_db import queue, reports, rounds, runs, tables
from tests.builders import (
    ECHO_SPACES,
    counts,
    echo,
    labeled_steps,
    new_block,
    new_config,
    new_lease,
    new_run,
    stored_steps,
)

ROOMY = 1000
LONG = 3600


def claim(db, run, limit=ROOMY, seconds=LONG):
    lease = new_lease()
    claimed = queue.claim(db, run, "ada", lease, limit, seconds)
    return lease, claimed and claimed.queries


def test_a_run_reads_back_as_it_was_created(db):
    settings = {"seed": 2**63 - 1, "env_kwargs": {"wind": [1.5, None]}}
    run = runs.get(db, new_run(db, **settings))
    assert (run.config, run.outline.spaces, run.open_round) == (new_config(**settings), ECHO_SPACES.to_json(), 0)


def test_an_unknown_run_is_not_found(db):
    for operation in (runs.get, runs.beat, runs.begin_attempt, reports.status):
        with pytest.raises(NotFoundError, match="nobody"):
            operation(db, "nobody")


def test_runs_share_nothing(db, run):
    other = new_run(db)
    queue.add_steps(db, run, new_block(live=[0]), ROOMY)
    lease, queries = claim(db, run, limit=1)
    assert claim(db, other)[1] is None
    with pytest.raises(ConflictError):
        queue.submit(db, other, lease, echo(queries))
    assert {one.id: (one.labels, one.waiting) for one in reports.all_statuses(db)} == {run: (1, 3), other: (0, 0)}


def test_repeating_any_write_adds_nothing(db, run):
    for _ in range(2):
        queue.add_steps(db, run, new_block(5, live=[1]), ROOMY)
    lease, queries = claim(db, run, limit=3)
    assert queue.claim(db, run, "ada", lease, 1, LONG).queries["step"].tolist() == queries["step"].tolist() == [0, 2, 3]
    assert queue.submit(db, run, lease, echo(queries)) == 3
    assert queue.submit(db, run, lease, echo(queries) + 1) == 3
    with pytest.raises(ConflictError, match="has been answered"):
        queue.claim(db, run, "ada", lease, 1, LONG)
    assert (stored_steps(db, run), counts(db, run)) == ([0, 1, 2, 3], (4, 1))


def test_the_wrong_number_of_actions_stores_nothing_and_keeps_the_lease(db, run):
    queue.add_steps(db, run, new_block(4), ROOMY)
    lease, queries = claim(db, run)
    with pytest.raises(InputError, match="holds 4 queries, but 3"):
        queue.submit(db, run, lease, echo(queries)[:3])
    assert counts(db, run) == (0, 4)
    assert queue.submit(db, run, lease, echo(queries)) == 4


def test_a_full_queue_takes_only_repeats_and_labeled_steps(db, run):
    queue.add_steps(db, run, new_block(4), max_waiting=4)
    with pytest.raises(BusyError):
        queue.add_steps(db, run, new_block(2, first=4, live=[0]), max_waiting=4)
    queue.add_steps(db, run, new_block(4), max_waiting=4)
    queue.add_steps(db, run, new_block(1, first=9, live=[0]), max_waiting=4)
    assert (stored_steps(db, run), counts(db, run)) == ([9], (1, 4))


def test_a_new_attempt_fences_old_workers_and_frees_their_leases(db, run):
    queue.add_steps(db, run, new_block(4), ROOMY)
    old, _ = claim(db, run)
    assert runs.begin_attempt(db, run) == 1
    with pytest.raises(ConflictError, match="attempt 1"):
        queue.add_steps(db, run, new_block(first=4), ROOMY)
    _, queries = claim(db, run)
    with pytest.raises(ConflictError, match="another labeler"):
        queue.submit(db, run, old, echo(queries))
    assert counts(db, run) == (0, 4)


def test_a_late_label_joins_the_next_round(db, run):
    queue.add_steps(db, run, new_block(4, live=[0, 2]), ROOMY)
    lease, queries = claim(db, run)
    rounds.seal(db, run, 0, seconds=1)
    queue.submit(db, run, lease, echo(queries))
    with pytest.raises(ConflictError, match="round 1"):
        queue.add_steps(db, run, new_block(first=4), ROOMY)
    assert [stored_steps(db, run, index) for index in (0, 1, None)] == [[0, 2], [1, 3], [0, 1, 2, 3]]
    (late,) = labeled_steps(db, run)
    assert (late["round"].tolist(), late["policy_version"].tolist()) == ([0] * 4, [-1] * 4)


def test_the_order_of_labeled_steps_does_not_depend_on_who_was_quicker(db, run):
    for worker, first in (1, 0), (0, 20), (0, 10):
        queue.add_steps(db, run, new_block(2, first=first, worker=worker), ROOMY)
    for lease, queries in reversed([claim(db, run, limit=1) for _ in range(6)]):
        queue.submit(db, run, lease, echo(queries))
    assert stored_steps(db, run) == [10, 11, 20, 21, 0, 1]


def test_only_a_sealed_round_takes_a_checkpoint_and_the_first_stays(db, run):
    rounds.begin(db, run, 0, beta=1)
    with pytest.raises(ConflictError, match="not sealed"):
        rounds.put_checkpoint(db, run, Checkpoint(0, b"early", 1, 0))
    with pytest.raises(NotFoundError):
        rounds.get_checkpoint(db, run, 0)
    rounds.seal(db, run, 0, seconds=1)
    rounds.put_checkpoint(db, run, Checkpoint(0, b"\0first", 2, 0))
    rounds.put_checkpoint(db, run, Checkpoint(0, b"second", 3, 0))
    assert (rounds.get_checkpoint(db, run, 0), reports.status(db, run).rounds[0].loss) == (b"\0first", 2)


def test_status_follows_the_rounds(db):
    run = new_run(db, labels_per_round=8)
    runs.set_yardstick(db, run, [10, 20], -5)
    rounds.begin(db, run, 0, beta=1)
    queue.add_steps(db, run, new_block(3, live=np.arange(3)), ROOMY)
    for seconds in 1, 9:
        rounds.seal(db, run, 0, seconds)
    rounds.record_training(db, run, 0, 2)
    for episodes in 6, 40:
        rounds.record_evaluation(db, run, 0, Evaluation(episodes=episodes), 1.5, best_round=0)
    rounds.begin(db, run, 1, beta=0.5)
    queue.add_steps(db, run, new_block(7, first=3, live=[0, 1], round=1), ROOMY)

    status = reports.status(db, run)
    assert (status.phase, status.progress, status.labels, status.waiting) == (Phase.COLLECT, 0.25, 5, 5)
    assert (status.expert_return, status.random_return, status.best_round) == (15, -5, 0)
    assert [(r.beta, r.labels, r.total_labels, r.episodes) for r in status.rounds] == [(1, 3, 3, 40), (0.5, 2, 5, 0)]
    assert status.rounds[0].seconds == Seconds(collect=1, train=2, evaluate=3)


def test_a_silent_run_shows_as_interrupted_until_it_is_heard_again(db, run):
    with db.write() as connection:
        connection.execute(update(tables.runs).values(heartbeat_at=db.now - ClusterConfig().silent_seconds - 1))
    assert reports.status(db, run).state == State.INTERRUPTED
    runs.beat(db, run)
    assert reports.status(db, run).state == State.RUNNING


def test_any_text_can_name_a_run_or_its_failure(db):
    run = new_run(db, name="caf\udce9")
    runs.stop(db, run, "bad\0 \udce9")
    status = reports.status(db, run)
    assert (status.name, status.state, status.error) == ("caf?", State.FAILED, "bad ?")


def test_a_finished_run_stays_finished_until_it_is_reopened(db, run):
    queue.add_steps(db, run, new_block(), ROOMY)
    runs.finish(db, run, Evaluation(episodes=3), target_reached=True)
    runs.stop(db, run, "too late")
    status = reports.status(db, run)
    assert (status.state, status.error, status.final.episodes, status.waiting) == (State.FINISHED, None, 3, 0)
    runs.reopen(db, run, new_config(rounds=7))
    status = reports.status(db, run)
    assert (status.state, status.progress, status.final, status.max_rounds) == (State.RUNNING, 0, None, 7)
    assert not status.target_reached
