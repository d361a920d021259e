"""Who sits at which live environment, and which answers count."""

from types import SimpleNamespace

import numpy as np
import pytest

from rondel_core.errors import ConflictError, InputError
from rondel_services.stations import Stations
from tests.builders import new_offer

ACTION = np.ones((1, 1), np.float32)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("rondel_services.stations.time", clock)
    return clock


@pytest.fixture
def stations(clock):
    return Stations()


def screens(stations, *seats):
    return [station and station.frame_id for station in map(stations.shown_to, seats)]


def answered(stations, *ids):
    return [(answer.frame, answer.labeler) for answer in stations.answers(new_offer(waiting=ids))]


def test_a_frame_takes_one_answer_and_only_from_the_person_who_sees_it(stations):
    ada, bob = map(stations.join, ["ada", "bob"])
    stations.offer(new_offer({0: 10}))
    stations.answer(bob, 10, ACTION)
    stations.answer(ada, 9, ACTION)
    assert answered(stations, 10) == []
    stations.answer(ada, 10, ACTION)
    stations.answer(ada, 10, None)
    stations.offer(repeat := new_offer({0: 10}))
    assert [answer.action for answer in stations.answers(repeat)] == [ACTION]
    stations.offer(new_offer({0: 11}))
    stations.answer(ada, 10, ACTION)
    assert (screens(stations, ada, bob), answered(stations, 10, 11)) == ([11, None], [])


def test_people_keep_their_own_environments_and_a_spare_person_takes_over_from_one_who_leaves(stations):
    ada, bob, cy = seats = [stations.join(name) for name in ("ada", "bob", "cy")]
    stations.offer(new_offer({0: 10, 1: 20}))
    stations.answer(bob, 20, ACTION)
    stations.offer(new_offer({1: 21}))
    assert screens(stations, *seats) == [10, 21, None]
    stations.leave(ada)
    assert (screens(stations, bob, cy), answered(stations, 10, 21)) == ([21, 10], [])


def test_the_most_urgent_call_goes_to_whoever_is_free(stations, clock):
    calls = {"called": True, "continues": False}
    ada = stations.join("ada")
    stations.offer(new_offer({0: 10, 1: 20, 2: 30, 3: 40}, priority=[1, 4, 2, 3], **calls))
    bob = stations.join("bob")
    assert screens(stations, ada, bob) == [20, 40]
    stations.answer(ada, 20, None)
    stations.offer(new_offer({1: 21}, priority=0, **calls))
    assert screens(stations, ada, bob) == [30, 40]

    # The learner has this one back and does not call again, so no next frame comes.
    stations.answer(ada, 30, ACTION)
    stations.offer(new_offer())
    assert screens(stations, ada, bob) == [30, 40]
    stations.offer(new_offer(running=[2]))
    assert screens(stations, ada, bob) == [10, 40]


def test_a_person_stays_with_a_slow_environment_but_not_with_one_that_a_new_order_leaves_out(stations, clock):
    ada = stations.join("ada")
    stations.offer(new_offer({0: 10, 1: 20}))
    stations.answer(ada, 10, ACTION)
    clock.now += 9
    stations.offer(new_offer())
    assert screens(stations, ada) == [10]
    stations.offer(new_offer({1: 21}, number=1, running=[0]))
    assert screens(stations, ada) == [21]
    with pytest.raises(ConflictError, match="replaced"):
        stations.offer(new_offer({0: 11}))


@pytest.mark.parametrize("allowance", [{"labels": 2}, {"seconds": 7}], ids=["labels", "seconds"])
def test_all_workers_share_one_allowance_and_answers_given_before_its_end_are_kept(stations, clock, allowance):
    seats = [stations.join(name) for name in "abcd"]
    for worker in range(4):
        stations.offer(new_offer({worker: worker}, **allowance))
    for frame, seat in enumerate(seats):
        clock.now = frame * 2 + 1
        stations.answer(seat, frame, ACTION if frame else None)
    assert (stations.open, answered(stations, 0, 1, 2, 3)) == (False, [(0, "a"), (1, "b"), (2, "c")])
    assert screens(stations, *seats) == [None] * 4


def test_a_break_is_not_a_persons_time(stations, clock):
    ada = stations.join("ada")
    stations.offer(offer := new_offer({0: 10}))
    clock.now += 3600
    stations.answer(ada, 10, ACTION)
    assert stations.answers(offer)[0].seconds == 5


def test_a_demonstration_cannot_be_left_to_the_learner(stations):
    ada = stations.join("ada")
    stations.offer(new_offer({0: 10}, beta=1))
    with pytest.raises(InputError, match="needs an action"):
        stations.answer(ada, 10, None)
    assert answered(stations, 10) == []
