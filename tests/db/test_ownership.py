from concurrent.futures import ThreadPoolExecutor

import pytest

from rondel_core.errors import ConflictError
from rondel_db import ownership, queue, reports, rounds, runs
from tests.builders import counts, new_block, new_run


def test_a_deposed_owner_can_change_nothing(db, run):
    first, second = ownership.take(db, run, "here"), ownership.take(db, run, "here")
    for write in runs.beat, runs.begin_attempt, runs.stop, lambda *at: rounds.begin(*at, 0, 1):
        with pytest.raises(ConflictError, match="taken over"):
            write(first, run)
    assert (reports.status(db, run).state, reports.status(db, run).rounds) == ("running", ())
    assert runs.begin_attempt(second, run) == 1


def test_an_owner_elsewhere_keeps_the_run_while_it_shows_life(db, run, monkeypatch):
    owned = ownership.take(db, run, "one place")
    monkeypatch.setattr(ownership.time, "sleep", lambda _: runs.beat(owned, run))
    with pytest.raises(ConflictError, match="already, at one place"):
        ownership.take(db, run, "another")
    assert ownership.was_last_at(db, run, "one place")


def test_of_several_that_take_a_silent_owners_run_only_one_can_write(db):
    run = new_run(db, cluster={"silent_seconds": 1})
    ownership.take(db, run, "gone")

    def try_to(work, *arguments):
        try:
            return work(*arguments) or True
        except ConflictError:
            return None

    with ThreadPoolExecutor(4) as threads:
        taken = list(threads.map(lambda place: try_to(ownership.take, db, run, place), "abcd"))
    assert [try_to(runs.beat, owned, run) for owned in taken if owned].count(True) == 1


def test_a_dismissed_worker_adds_nothing_and_the_others_go_on(db, run):
    queue.add_steps(db, run, sent := new_block(worker=1), 100)
    runs.dismiss(db, run, [(0, 1)])
    with pytest.raises(ConflictError, match="too late"):
        queue.add_steps(db, run, new_block(first=4, worker=1), 100)
    # What it had had acknowledged stays so.
    queue.add_steps(db, run, sent, 100)
    queue.add_steps(db, run, new_block(worker=0, episode=1), 100)
    queue.add_steps(db, run, new_block(worker=1, attempt=runs.add_attempt(db, run), episode=2), 100)
    assert counts(db, run) == (0, 12)
