"""Tokens, second opinions, undo, retractions, commands and episodes, on SQLite and PostgreSQL."""

from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import select, update

from rondel_core.errors import AuthError, ConflictError, InputError, NotFoundError
from rondel_core.orders import TrainOrder
from rondel_core.people import Command, Person, Role, Scope
from rondel_core.records import Driver, Labels
from rondel_core.samples import Layout
from rondel_core.sections import BudgetConfig
from rondel_core.status import State
from rondel_db import activity, control, dataset, episodes, labelers, queue, reports, retractions, rounds, tables
from tests.builders import (
    ECHO_SPACES,
    counts,
    echo,
    echoed_steps,
    label_next,
    labeled_steps,
    new_block,
    new_lease,
    new_run,
    stored_steps,
)

ROOMY, LONG = 1000, 3600
TWICE = {"ask_again": True, "agreement": lambda first, second: float((first == second).all())}


def add(db, run, *arguments, **options):
    queue.add_steps(db, run, new_block(*arguments, **options), ROOMY)


def claim(db, run, labeler="ada"):
    return queue.claim(db, run, labeler, new_lease(), 1, LONG)


def retract(db, run, **scope):
    return retractions.retract(db, run, Scope(**scope), "owner")


def work(db, run):
    return {
        one.name: (one.labels, one.unused, one.compared, one.agreement) for one in activity.of_run(db, run).labelers
    }


def standing(db, run, **budget):
    return control.standing(db, run, BudgetConfig(**budget))


def let_pass(db, seconds):
    with db.write() as connection:
        earlier = {name: tables.runs.c[name] - seconds for name in ("paused_at", "closes_at")}
        connection.execute(update(tables.runs).values(earlier))


def test_a_token_is_stored_only_as_its_hash_and_a_revoked_name_gets_a_new_one(db):
    old = labelers.invite(db, " ada ", Role.VIEWER).token
    with db.read() as connection:
        assert old not in repr(connection.execute(select(tables.labelers)).all())
    assert labelers.by_token_hash(db) == {labelers.hash_of(old): Person(name="ada", role=Role.VIEWER)}
    for name, error in ("ada", ConflictError), ("Owner", InputError), ("expert", InputError), ("a\0", InputError):
        with pytest.raises(error):
            labelers.invite(db, name, Role.ADMIN)
    with pytest.raises(NotFoundError):
        labelers.revoke(db, "bob")
    assert [labelers.revoke(db, "ada")] == labelers.listed(db) == [Person(name="ada", role=Role.VIEWER, revoked=True)]
    assert labelers.by_token_hash(db) == {}
    new = labelers.invite(db, "ada", Role.ADMIN).token
    assert list(labelers.by_token_hash(db)) == [labelers.hash_of(new)] != [labelers.hash_of(old)]


def test_revoking_keeps_labels_frees_leases_and_refuses_new_claims(db, run):
    labelers.invite(db, "ada", Role.LABELER)
    add(db, run, 2)
    label_next(db, run)
    claim(db, run)
    assert queue.unheld(db, run) == {}
    labelers.revoke(db, "ada")
    with pytest.raises(AuthError):
        claim(db, run)
    label_next(db, run, "bob")
    assert stored_steps(db, run) == [0, 1]


def test_a_second_opinion_comes_from_someone_else_and_trains_only_if_the_first_is_retracted(db, run):
    add(db, run, 2)
    for error in 0, 5:
        label_next(db, run, error=error, seconds=15, **TWICE)
    assert (claim(db, run), counts(db, run), queue.unheld(db, run)) == (None, (2, 0), {"ada": 2})
    for _ in range(2):
        label_next(db, run, "bob", **TWICE)
    assert (claim(db, run, "cy"), counts(db, run)) == (None, (2, 0))
    assert work(db, run) == {"ada": (2, 0, 2, 0.5), "bob": (2, 2, 2, 0.5)}
    seen = activity.of_run(db, run)
    assert [one.labels_per_minute for one in seen.labelers] == [4, None]
    assert [(one.index, one.steps) for one in seen.workers] == [(0, 2)]
    assert labeled_steps(db, run)[0]["actions"].tolist() == [[0], [6]]
    retract(db, run, labeler="ada")
    assert (stored_steps(db, run), counts(db, run)) == ([0, 1], (2, 0))


@pytest.mark.parametrize("clumsy", ["ada", "bob"])
def test_agreement_follows_the_correction_of_either_opinion(db, run, clumsy):
    add(db, run, 1)
    leases = {name: label_next(db, run, name, error=5 * (name == clumsy), **TWICE) for name in ("ada", "bob")}
    again = queue.undo(db, run, clumsy, leases[clumsy], new_lease(), LONG)
    assert counts(db, run) == (1, 0)
    queue.submit(db, run, again.lease, echo(again.queries), queue.Terms(**TWICE))
    assert [row[2:] for row in work(db, run).values()] == [(1, 1)] * 2
    assert stored_steps(db, run) == [0]


def test_an_undo_counts_once_and_is_only_for_ones_own_label_under_a_new_lease(db, run):
    add(db, run, 2)
    answered, lease = label_next(db, run, error=5, **TWICE), new_lease()
    with pytest.raises(NotFoundError):
        queue.undo(db, run, "bob", answered, lease, LONG)
    for used in answered, claim(db, run).lease:
        with pytest.raises(ConflictError, match="new one"):
            queue.undo(db, run, "ada", answered, used, LONG)
    for _ in range(2):
        again = queue.undo(db, run, "ada", answered, lease, LONG)
    assert (len(retractions.listed(db, run)), counts(db, run), claim(db, run, "bob")) == (1, (0, 2), None)
    queue.submit(db, run, lease, echo(again.queries))
    assert stored_steps(db, run) == [0]


def test_a_budget_counts_every_label_given_and_all_of_peoples_time(db, run):
    add(db, run, 3)
    _, last = (label_next(db, run, name, seconds=20, budget=2, **TWICE) for name in ("ada", "bob"))
    with pytest.raises(ConflictError, match="budget of 2"):
        label_next(db, run, budget=2)
    with pytest.raises(ConflictError, match="budget of 2"):
        queue.undo(db, run, "bob", last, new_lease(), LONG, budget=2)
    retract(db, run, labeler="ada")
    now = standing(db, run, labels=3, minutes=1)
    assert (now.labeled, now.labels_left, now.seconds_left, now.collecting) == (1, 1, 20, True)
    assert standing(db, run, labels=2).ending
    assert standing(db, run, minutes=0.5).ending


@pytest.mark.parametrize(
    ("scope", "left"),
    [
        ({"episode": 7, "step": 1}, [0, 2, 3, 4, 5]),
        ({"episode": 7}, [4, 5]),
        ({"labeler": "bob"}, [0, 1]),
        ({"labeler": "bob", "episode": 7}, [0, 1, 4, 5]),
    ],
    ids=["label", "episode", "labeler", "both"],
)
def test_a_retraction_takes_exactly_its_labels_out_and_can_be_restored(db, run, scope, left):
    rounds.begin(db, run, 0, beta=1)
    for first, name, episode in (0, "ada", 7), (2, "bob", 7), (4, "bob", 8):
        add(db, run, 2, first=first, live=[0, 1], by=name, episode=episode)
    rounds.seal(db, run, 0, seconds=0)
    assert not control.owes_training(db, run)
    retraction = retract(db, run, **scope, note="<b>")
    assert (stored_steps(db, run), reports.status(db, run).labels) == (left, len(left))
    assert (retraction.labels, retraction.note, control.owes_training(db, run)) == (6 - len(left), "<b>", True)
    assert echoed_steps(dataset.samples(db, run, Layout(ECHO_SPACES), 0, retraction_ids=())) == list(range(6))

    rounds.begin(db, run, 1, beta=0)
    rounds.seal(db, run, 1, seconds=0)
    assert rounds.train_order(db, run, 1) == TrainOrder(1, (retraction.id,), from_scratch=True)
    assert not control.owes_training(db, run)
    assert [retractions.restore(db, run, retraction.id)] == retractions.listed(db, run) != [retraction]
    assert (stored_steps(db, run), reports.status(db, run).labels) == (list(range(6)), 6)
    assert control.owes_training(db, run)


def test_retracting_or_restoring_what_does_not_exist_changes_nothing(db, run):
    add(db, run, 2, live=[0])
    for scope in {"episode": 1}, {"episode": 0, "step": 1}, {"labeler": "nobody"}, {"labeler": "live\0"}:
        with pytest.raises(NotFoundError, match="nothing was retracted"):
            retract(db, run, **scope)
    for scope in {}, {"step": 0}, {"labeler": "live", "step": 0}:
        with pytest.raises(InputError):
            retract(db, run, **scope)
    other = new_run(db)
    add(db, other, live=[0])
    for retraction_id in retract(db, other, episode=0).id, 2**70:
        with pytest.raises(NotFoundError):
            retractions.restore(db, run, retraction_id)
    assert (stored_steps(db, run), retractions.listed(db, run), stored_steps(db, other)) == ([0], [], [])


def test_a_round_closes_only_while_it_has_something_to_train_on(db, run):
    with pytest.raises(ConflictError, match="No round is collecting"):
        control.command(db, run, Command.CLOSE_ROUND)
    rounds.begin(db, run, 0, beta=1)
    add(db, run, live=[0])
    control.command(db, run, Command.CLOSE_ROUND)
    assert standing(db, run).due
    rounds.seal(db, run, 0, seconds=0)
    rounds.begin(db, run, 1, beta=0)
    add(db, run, first=4, live=[0], round=1)
    assert not standing(db, run).due
    control.command(db, run, Command.CLOSE_ROUND)
    retract(db, run, labeler="live")
    assert not standing(db, run).due
    with pytest.raises(ConflictError, match="nothing to train on"):
        control.command(db, run, Command.CLOSE_ROUND)


def test_a_deadline_stands_still_in_a_pause_and_waits_for_a_first_label(db, run):
    control.command(db, run, Command.PAUSE)
    let_pass(db, LONG)
    rounds.begin(db, run, 0, beta=1, minutes=10)
    let_pass(db, LONG)
    control.command(db, run, Command.PAUSE)
    assert (reports.status(db, run).state, reports.status(db, run).closes_in) == (State.PAUSED, 600)
    control.command(db, run, Command.RESUME)
    assert 500 < reports.status(db, run).closes_in <= 600
    let_pass(db, 601)
    assert standing(db, run).collecting
    add(db, run, live=[0])
    assert standing(db, run).due


def test_return_on_effort_counts_the_time_of_a_person_who_only_watched(db):
    run = new_run(db, expert="human", rollout={"envs": 8})
    rounds.begin(db, run, 0, beta=1)
    block = new_block(4, live=range(4), by="ada")
    block.steps["reward"][:] = 30
    watching = Labels("bob", np.zeros(0, int), np.zeros((0, 1), np.float32), seconds=90)
    queue.add_steps(db, run, replace(block, live=(replace(block.live[0], seconds=30), watching)), ROOMY)
    status = reports.status(db, run)
    assert (status.state, status.labels, status.waiting, status.human_seconds) == (State.WAITING, 4, 8, 120)
    assert status.rounds[0].return_on_effort == pytest.approx(2 / 8 * 120 / (1 + 2))


def test_an_episode_is_put_together_across_rounds_without_its_retracted_labels(db, run):
    start = new_block(3, live=[1, 2], by="ada", episode=5)
    start.steps["driver"][1:], start.steps["reward"][:] = Driver.PERSON, 2
    queue.add_steps(db, run, start, ROOMY)
    rounds.seal(db, run, 0, seconds=0)
    rest = new_block(3, first=3, live=[2], round=1, by="bob", episode=[5, 9, 5])
    rest.steps["step"][:], rest.steps["truncated"][2] = [3, 0, 4], True
    queue.add_steps(db, run, rest, ROOMY)
    retract(db, run, episode=5, step=1)

    listed = [[tuple(dict(one).values()) for one in episodes.in_round(db, run, index)] for index in range(3)]
    assert listed == [[(5, 0, 3, 6, 2, None)], [(5, 3, 2, 0, 0, "truncated"), (9, 0, 1, 0, 0, None)], []]
    steps = episodes.read(db, run, 5)
    assert steps["step"].tolist() == [0, 1, 2, 3, 4]
    assert steps["labeler"].tolist() == [None, None, "ada", None, "bob"]
    assert steps["has_proposal"].tolist() == [False] * 3 + [True] * 2
    with pytest.raises(NotFoundError):
        episodes.read(db, run, 7)
