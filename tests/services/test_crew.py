"""Sharing out work among scripted workers, which fetch their orders through real gRPC."""

import itertools
import threading
import time
from contextlib import ExitStack, closing, suppress

import pytest

from rondel_core.errors import ConflictError, InputError, RondelError, WorkerLostError
from rondel_core.orders import Badge, CollectOrder, Job, Outcome, PlayOrder, Pulse, TrainOrder
from rondel_core.outline import Outline
from rondel_core.sections import ServiceConfig
from rondel_core.watchdog import watched
from rondel_db import reports, runs
from rondel_proto.client import Client
from rondel_services.crew import Crew
from rondel_services.reception import Reception
from rondel_services.roster import Roster
from rondel_services.server import serving
from rondel_services.service import Service
from rondel_workers import attendance
from rondel_workers.assignment import Assignment
from tests.builders import ECHO_SPACES, counts, new_block, new_lease, new_run

CLUSTER = {"ray_address": "auto", "cluster": {"silent_seconds": 1}}


class Site:
    def __init__(self, db, stack, **settings):
        self.db, self.run = db, new_run(db, **{"workers": 2} | settings)
        self.roster = Roster(self.run, runs.get(db, self.run).config)
        service = Service(db)
        service.reception = self.reception = Reception(self.roster)
        self.endpoint = stack.enter_context(serving(service, ServiceConfig(), self.run)).grpc
        self.client = stack.enter_context(closing(Client(self.endpoint)))
        self.crew, self.orders, self._firsts = Crew(db, self.roster, 0), [], itertools.count(0, 1000)
        self.threads = []
        stack.callback(lambda: [thread.join(60) for thread in self.threads])
        stack.callback(self.roster.release)

    def hire(self, slot, before=lambda order, worker: None, job=Job.ROLLOUT):
        """`before` can hold the worker up, and give an outcome in place of doing the work."""
        worker = attendance.Attendance(
            Assignment(self.run, self.endpoint, self.roster.config, None), job, "w", slot, self.roster.ticket
        )

        def carry_out(order):
            self.orders.append((slot, order))
            return before(order, worker) or self.work(order)

        def serve():
            with suppress(SystemExit, ConflictError):
                worker.serve(carry_out)

        count = len(self.roster.present(job))
        self.threads.append(threading.Thread(target=serve, daemon=True))
        self.threads[-1].start()
        assert self.roster.wait(lambda: sum(one.takes_orders for one in self.roster.present(job)) > count, 60)

    def work(self, order):
        if isinstance(order, CollectOrder):
            key = {"first": next(self._firsts), "attempt": order.attempt, "worker": order.worker}
            self.client.submit_steps(self.run, new_block(order.labels, **key))
            return Outcome(order.labels)
        return Outcome(returns=tuple(map(float, order.seeds)) if isinstance(order, PlayOrder) else ())

    def fill(self, quota):
        """As the coordinator does."""
        while lacking := quota - counts(self.db, self.run)[1]:
            with suppress(WorkerLostError):
                self.crew.collect(CollectOrder(0, 0, 0, lacking))

    def dying(self, slot, job=Job.ROLLOUT):
        def die(order, worker):
            self.roster.lose(job, slot, "It died.")
            raise SystemExit

        return die


@pytest.fixture
def site(db):
    with ExitStack() as stack:
        yield lambda **settings: Site(db, stack, **settings)


def until_hurried(order, worker):
    while not worker.hurried():
        time.sleep(0.01)
    return Outcome()


def test_on_one_machine_shares_are_equal_however_slow_a_worker_is(site):
    at, returns = site(), {}
    at.hire(0)
    at.hire(1, lambda *_: time.sleep(0.3))
    at.fill(5)
    at.fill(10)
    at.crew.play("expert", [7, 8, 9], returns)
    by_slot = [[order for slot, order in at.orders if slot == wanted] for wanted in (0, 1)]
    assert [[one.labels for one in orders[:2]] for orders in by_slot] == [[3, 3], [2, 2]]
    assert [orders[2].seeds for orders in by_slot] == [(7, 9), (8,)]
    assert returns == {7: 7, 8: 8, 9: 9}


def test_on_a_cluster_a_slow_workers_share_goes_to_the_others_and_then_shrinks(site):
    at, returns = site(**CLUSTER), {}
    at.hire(0)
    at.hire(1, until_hurried)
    at.crew.play(0, range(6), returns)
    assert returns == {seed: seed for seed in range(6)}
    at.roster.wait(lambda: len(at.roster.idle(Job.ROLLOUT)) == 2, 60)
    at.fill(200)
    first, second, *_ = (order.labels for slot, order in at.orders if slot == 1 and isinstance(order, CollectOrder))
    assert (first, second < 20) == (100, True)
    assert reports.status(at.db, at.run).faults == 0


def test_a_worker_that_wakes_after_its_order_has_gone_to_others_is_refused_and_starts_afresh(site):
    at, wake = site(**CLUSTER), threading.Event()
    at.hire(0)

    def hang(*_):
        with watched:
            wake.wait(60)

    at.hire(1, hang)
    at.fill(20)
    wake.set()
    at.roster.wait(lambda: len(at.roster.idle(Job.ROLLOUT)) == 2, 60)
    assert counts(at.db, at.run)[1] == 20
    at.fill(40)
    assert [[order.attempt for slot, order in at.orders if slot == one][-1] for one in (0, 1)] == [0, 1]


def test_a_loss_costs_only_the_lost_workers_share_and_is_recorded(site):
    at, returns = site(), {}
    at.hire(0)
    at.hire(1, at.dying(1))
    with pytest.raises(WorkerLostError, match="It died"):
        at.crew.play("random", range(4), returns)
    assert returns == {0: 0, 2: 2}
    assert reports.status(at.db, at.run).incidents == ("Round 0: It died.",)


def test_a_worker_that_joins_in_the_middle_of_an_order_gets_a_share(site):
    at = site(**CLUSTER)
    at.hire(0, lambda order, worker: until_hurried(order, worker) if order.labels == 10 else None)
    (filling := threading.Thread(target=at.fill, args=[10])).start()
    while not at.orders:
        time.sleep(0.01)
    at.hire(None)
    filling.join(60)
    (guests,) = (order for slot, order in at.orders if slot is None)
    assert (guests.worker, guests.attempt, guests.crew, counts(at.db, at.run)[1]) == (2, 1, 3, 10)


def test_every_trainer_gets_the_order_and_the_loss_of_one_ends_it(site):
    at = site(train={"workers": 2})
    at.hire(0, job=Job.TRAINER)
    at.hire(1, lambda order, worker: at.dying(None, Job.TRAINER)(order, worker) if order.round else None, Job.TRAINER)
    at.crew.train(order := TrainOrder(0, (4,), True))
    assert sorted(at.orders) == [(0, order), (1, order)]
    with pytest.raises(WorkerLostError):
        at.crew.train(TrainOrder(1))


def test_the_silent_are_dropped_unless_it_was_the_coordinator_that_stood_still(site, monkeypatch):
    at, badge = site(**CLUSTER), Badge(new_lease(), Job.ROLLOUT, "quiet", 0)
    at.client.pulse(at.run, badge, Pulse())
    clock = itertools.chain([start := time.monotonic() + 100], itertools.count(start, 0.4))
    with monkeypatch.context() as patch:
        patch.setattr("rondel_services.roster.time", type("Clock", (), {"monotonic": clock.__next__}))
        assert [at.roster.drop_silent() for _ in range(5)] == [[], [], [], [], [badge]]
    with pytest.raises(ConflictError, match="taken the place"):
        at.client.pulse(at.run, badge, Pulse())
    with pytest.raises(RondelError, match="has not joined"):
        at.client.pulse(at.run, Badge(new_lease(), Job.ROLLOUT, "from before a resume"), Pulse())


def test_a_cluster_that_never_places_a_worker_is_not_waited_for_for_ever(site):
    with pytest.raises(InputError, match="ray status"):
        site(ray_address="auto", cluster={"patience_seconds": 0}).crew.muster()


def test_a_worker_from_outside_must_have_the_runs_environment_and_version(site, monkeypatch):
    at, ours = site(), Outline(ECHO_SPACES.to_json(), {"the time limit": "10"}, 10)
    at.reception.open(ours, labels_live=True)
    assert at.client.join(at.run, ours) == (at.roster.config, True, at.roster.ticket)
    with pytest.raises(ConflictError, match="the time limit was 10 and is now 20"):
        at.client.join(at.run, Outline(ours.spaces, {"the time limit": "20"}, 10))
    with pytest.raises(InputError, match="spaces cannot be read"):
        at.client.join(at.run, Outline({"observation": 1}, {}, 10))
    with pytest.raises(RondelError, match="gives no orders"):
        at.client.join("another")
    monkeypatch.setattr("rondel_proto.client.version", lambda _: "0.0")
    with pytest.raises(ConflictError, match=r"this worker has 0\.0"):
        at.client.join(at.run)


def test_the_loss_of_all_experts_with_their_node_is_one_failed_try(site):
    at = site(**CLUSTER)
    crew = Crew(at.db, at.roster, expert_workers=3)
    for slot in range(2):
        at.roster.lose(Job.EXPERT, slot, "Its node is gone.")
        crew.check_labelers()
    at.roster.lose(Job.EXPERT, 2, "Its node is gone.")
    with pytest.raises(WorkerLostError):
        crew.check_labelers()
    crew.check_labelers()
    assert at.roster.awaiting() == "a new expert worker"


def test_a_round_runs_out_of_states_even_if_a_slow_worker_never_finds_that_out(site):
    at = site(**CLUSTER)
    at.hire(0, lambda *_: Outcome(exhausted=True))
    at.hire(1, until_hurried)
    assert not at.crew.collect(CollectOrder(0, 0, 0, 10))
