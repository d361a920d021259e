"""Training samples read from blocks, against the same worked out step by step."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rondel_core.columns import concatenate, take
from rondel_core.people import Scope
from rondel_core.records import Driver, Labels, StepBlock, empty_steps
from rondel_core.samples import Layout
from rondel_db import dataset, queue, reports, retractions, rounds
from tests.builders import ECHO_SPACES, new_block, new_run

STEP = st.tuples(
    st.integers(0, 1),
    st.sampled_from(["driven", "driven", "driven", "noisy", "labeled", "lucky", "unlabeled"]),
    st.integers(0, 2),
    st.sampled_from(["", "", "", "", "episode", "block", "block", "round"]),
)
"""Its slot, what happened, a person's lag, and what ends with it."""


def store(db, run, script):
    """Returns each step by episode and index. Its observation is its number in the script, and its label half more."""
    steps, places, pending, index, sequence = {}, [[0, 0], [1, 0]], [], 0, 0
    for number, (slot, kind, lag, ends) in enumerate([*script, (0, "driven", 0, "round")]):
        (episode, step), row = places[slot], empty_steps(ECHO_SPACES, 1)
        row["episode"][0], row["step"][0], row["observations"][0] = episode, step, number
        row["driver"][0] = Driver.PERSON if kind in ("driven", "noisy") else Driver.LEARNER
        row["executed"][0], row["terminated"][0] = number + 0.5 * (kind in ("driven", "lucky")), ends == "episode"
        steps[episode, step] = {"number": number, "kind": kind, "lag": lag, "round": index}
        places[slot] = [episode + 2, 0] if ends == "episode" else [episode, step + 1]
        pending.append(row | {"kind": np.array([kind]), "lag": np.int32([lag])})
        if ends in ("block", "round"):
            block, pending, sequence = concatenate(pending), [], sequence + 1
            rows, lags = np.flatnonzero(block.pop("kind") != "unlabeled"), block.pop("lag")
            live = Labels("ada", rows, block["observations"][rows] + 0.5, details={"lag": lags[rows]})
            queue.add_steps(db, run, StepBlock(index, 0, 0, sequence, index - 1, block, (live,), rows[:0]), 100)
        if ends == "round":
            rounds.seal(db, run, index, 0)
            index += 1
    return steps


def expected(steps, index, history, horizon):
    for (episode, step), one in steps.items():
        if one["round"] == index and one["kind"] != "unlabeled":
            seen = [steps[episode, max(step - one["lag"] - back, 0)]["number"] for back in reversed(range(history))]
            chunk = []
            while len(chunk) < horizon and (later := steps.get((episode, step + len(chunk)))):
                if later["kind"] == "unlabeled" or later["round"] > index:
                    break
                chunk.append(later["number"] + 0.5)
                if later["kind"] != "driven":
                    break
            yield seen, chunk


def read(db, run, index, history=1, horizon=1, retracted=()):
    for block in dataset.samples(db, run, Layout(ECHO_SPACES, history, horizon), index, retracted):
        for row in range(len(block["valid"])):
            one = take(block, row)
            yield one["observations"][:, 0].tolist(), one["actions"][one["valid"], 0].tolist()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(st.lists(STEP, min_size=10, max_size=40), st.integers(1, 4), st.integers(1, 5))
def test_histories_and_driven_stretches_across_blocks_and_rounds(db, script, history, horizon):
    run = new_run(db)
    steps = store(db, run, script)
    for index in {one["round"] for one in steps.values()}:
        assert list(read(db, run, index, history, horizon)) == list(expected(steps, index, history, horizon))


def test_a_retracted_label_is_in_no_chunk(db, run):
    store(db, run, [(0, "driven", 0, "")] * 3)
    gone = retractions.retract(db, run, Scope(episode=0, step=2), "owner")
    assert [chunk for _, chunk in read(db, run, 0, horizon=4, retracted=[gone.id])] == [[0.5, 1.5], [1.5], [3.5]]


@pytest.mark.parametrize("calls", [[0, 0], [2, 1]])
def test_a_plan_is_its_labels_chunk_and_the_calls_for_it_count(db, run, calls):
    block = new_block(2, live=[0, 1])
    details = {"plan": np.float32([[[7], [8]], [[9], [0]]]), "planned": np.int32([2, 1]), "calls": np.int32(calls)}
    queue.add_steps(db, run, replace(block, live=(replace(block.live[0], details=details),)), 100)
    assert [chunk for _, chunk in read(db, run, 0, horizon=4)] == [[0, 7, 8], [1, 9]]
    assert reports.status(db, run).labels == 2 + sum(calls)
    assert retractions.retract(db, run, Scope(episode=0, step=0), "owner").labels == 1 + calls[0]
    assert reports.status(db, run).labels == 1 + calls[1]
