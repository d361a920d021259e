"""Runs and blocks for tests. An observation is its step's number and the expert echoes it, so a stray label shows."""

import secrets
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box

from rondel_core import frames
from rondel_core.columns import take
from rondel_core.config import RunConfig
from rondel_core.orders import CollectOrder
from rondel_core.outline import Outline
from rondel_core.records import Labels, Offer, StepBlock, empty_frames, empty_steps
from rondel_core.samples import Layout
from rondel_core.sections import BudgetConfig, TrainConfig
from rondel_core.spaces import Spaces
from rondel_core.training.aggregate import Aggregate
from rondel_core.training.fit import fit, recipe_for
from rondel_db import control, dataset, labels, queue, runs

ECHO_SPACES = Spaces(Box(0, 1e6, (1,)), Box(0, 1e6, (1,)))


def new_config(**settings):
    return RunConfig.model_validate({"env": "Echo-v0", "expert": "echo.py:expert", "workers": 1} | settings)


def new_run(db, name="echo", spaces=ECHO_SPACES, **settings):
    """The id of a new run that is at attempt 0."""
    run_id = secrets.token_hex(6)
    runs.create(db, run_id, name, new_config(**settings), Outline(spaces.to_json(), {}, fps=10))
    runs.begin_attempt(db, run_id)
    return run_id


def new_block(count=4, *, first=0, live=(), round=0, attempt=0, worker=0, spaces=ECHO_SPACES, by="live", episode=0):
    """Steps `first` onward, with `first` as the block's sequence. Rows in `live` are labeled, and the rest queued."""
    steps = empty_steps(spaces, count)
    steps["step"][:] = range(first, first + count)
    steps["episode"][:] = episode
    if spaces is ECHO_SPACES:
        steps["observations"][:, 0] = steps["step"]
    rows = np.array(live, np.int64)
    given = (Labels(by, rows, echo(steps)[rows]),) if len(rows) else ()
    return StepBlock(round, attempt, worker, first, round - 1, steps, given, np.setdiff1d(np.arange(count), rows))


def new_offer(shown=(), *, waiting=None, number=0, labels=100, seconds=1e6, beta=0, running=(), **columns):
    """New frames, where `shown` maps a station to its frame's id. That id is also the step and the observation."""
    shown, new = dict(shown), None
    if ids := list(shown.values()):
        new = frames.moments({"observations": np.float32(ids)[:, None]}, np.int64(ids), [b""] * len(ids))
        new |= empty_frames(ECHO_SPACES, len(ids))
        for name, values in ({"id": ids, "station": list(shown), "continues": True} | columns).items():
            new[name][:] = values
    return Offer(CollectOrder(0, 0, beta, labels, number, seconds), tuple(waiting or ids), new, tuple(running))


def new_lease():
    return secrets.token_hex(16)


def echo(queries):
    """The expert's actions."""
    return queries["step"].astype(np.float32)[:, None]


def label_next(db, run_id, labeler="ada", error=0, **terms):
    """Answer one query with the expert's action plus `error`. Returns the lease."""
    claim = queue.claim(db, run_id, labeler, new_lease(), 1, 3600)
    queue.submit(db, run_id, claim.lease, echo(claim.queries) + error, queue.Terms(**terms))
    return claim.lease


def echoed_steps(blocks):
    """The step numbers in blocks of labeled steps, in order. Each label must be its own observation."""
    numbers = []
    for block in blocks:
        np.testing.assert_array_equal(block["actions"], block["observations"])
        numbers += block["observations"].ravel().astype(int).tolist()
    return numbers


def fitted(policy, observations, actions, valid=None, **recipe):
    """Train the policy on columns of histories and chunks. Returns the loss."""
    aggregate = Aggregate(1 << 30)
    valid = np.ones(actions.shape[:2], bool) if valid is None else valid
    aggregate.append(observations | {"actions": actions, "valid": valid})
    recipe = replace(recipe_for(policy, TrainConfig(), len(aggregate)), **recipe)
    return fit(policy, aggregate, len(aggregate), recipe, np.random.default_rng(0), lambda _: None)


def counts(db, run_id):
    """The open round's labels, and the queries that wait."""
    now = control.standing(db, run_id, BudgetConfig())
    return now.labeled, now.waiting


def labeled_steps(db, run_id):
    return [take(block, block["labeled"]) for block in dataset.steps(db, run_id)]


def stored_steps(db, run_id, round_index=None):
    """With a round, those whose labels it added."""
    if round_index is None:
        return echoed_steps(labeled_steps(db, run_id))
    with db.read() as connection:
        retracted = [one.id for one in labels.in_force(connection, run_id)]
    return echoed_steps(dataset.samples(db, run_id, Layout(ECHO_SPACES), round_index, retracted))
