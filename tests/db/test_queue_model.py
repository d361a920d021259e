"""The queue against a model of it, under any order of claims, expiries, repeats, late answers, skips, undos,
retractions and seals.
"""

from dataclasses import dataclass, field

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from rondel_core.errors import ConflictError, NotFoundError
from rondel_core.people import Scope
from rondel_db import queue, retractions, rounds, runs
from tests.builders import counts, echo, new_block, new_lease, new_run, stored_steps

ROOMY = 10_000


@dataclass
class Lease:
    token: str
    queries: dict
    live: bool
    lost: bool = False
    answered: bool = False

    @property
    def held(self):
        return not (self.lost or self.answered)

    @property
    def steps(self):
        return set(self.queries["step"].tolist())


@dataclass
class Label:
    step: int
    round: int
    labeler: str
    retractions: set = field(default_factory=set)


def seconds(live):
    """A lease of negative length has expired without any waiting."""
    return 3600 if live else -1


class Queue(RuleBasedStateMachine):
    def __init__(self, db):
        super().__init__()
        self.db, self.run = db, new_run(db)
        self.attempt, self.blocks, self.leases = 0, [], []
        self.round, self.waiting, self.labels, self.retractions = 0, set(), [], []

    def labeled(self, index):
        """The steps whose first label that is not retracted belongs to the round."""
        first = {label.step: label.round for label in reversed(self.labels) if not label.retractions}
        return {step for step, its_round in first.items() if its_round == index}

    def note_retraction(self, hit):
        newest = retractions.listed(self.db, self.run)[0]
        assert newest.labels == len(hit)
        self.retractions.append(newest.id)
        for label in hit:
            label.retractions.add(newest.id)

    @property
    def undoable(self):
        return [lease for lease in self.leases if lease.answered and len(lease.steps) == 1]

    @rule(count=st.integers(2, 6), live=st.sets(st.integers(0, 1)))
    def add(self, count, live):
        first = 10 * len(self.blocks)
        self.blocks.append(new_block(count, first=first, live=sorted(live), round=self.round, attempt=self.attempt))
        queue.add_steps(self.db, self.run, self.blocks[-1], ROOMY)
        self.labels += [Label(first + row, self.round, "live") for row in live]
        self.waiting |= {first + row for row in range(count) if row not in live}

    @precondition(lambda self: self.blocks)
    @rule(data=st.data())
    def add_again(self, data):
        queue.add_steps(self.db, self.run, data.draw(st.sampled_from(self.blocks)), ROOMY)

    @precondition(lambda self: self.blocks)
    @rule(limit=st.sampled_from([1, 1, 2, 4]), live=st.booleans())
    def claim(self, limit, live):
        free = self.waiting.difference(*(lease.steps for lease in self.leases if lease.live and lease.held))
        token = new_lease()
        claim = queue.claim(self.db, self.run, "ada", token, limit, seconds(live))
        assert (claim is None) == (not free)
        if claim is not None:
            new = Lease(token, claim.queries, live)
            assert 0 < len(new.steps) <= limit
            assert new.steps <= free
            for lease in self.leases:
                lease.lost |= not lease.answered and bool(lease.steps & new.steps)
            self.leases.append(new)

    @precondition(lambda self: self.leases)
    @rule(data=st.data(), live=st.booleans())
    def renew_or_expire(self, data, live):
        lease = data.draw(st.sampled_from(self.leases))
        if not lease.held:
            with pytest.raises(ConflictError):
                queue.renew(self.db, self.run, lease.token, seconds(live))
        else:
            queue.renew(self.db, self.run, lease.token, seconds(live))
            lease.live = live

    @precondition(lambda self: self.leases)
    @rule(data=st.data())
    def answer(self, data):
        lease = data.draw(st.sampled_from(self.leases))
        if lease.lost:
            with pytest.raises(ConflictError):
                queue.submit(self.db, self.run, lease.token, echo(lease.queries))
            return
        assert queue.submit(self.db, self.run, lease.token, echo(lease.queries)) == len(lease.steps)
        if not lease.answered:
            lease.answered = True
            self.waiting -= lease.steps
            self.labels += [Label(step, self.round, "ada") for step in lease.steps]

    @precondition(lambda self: self.leases)
    @rule(data=st.data())
    def skip(self, data):
        lease = data.draw(st.sampled_from(self.leases))
        queue.skip(self.db, self.run, lease.token)
        if lease.held:
            lease.lost = True
            self.waiting -= lease.steps

    @precondition(lambda self: self.undoable)
    @rule(data=st.data(), live=st.booleans())
    def undo(self, data, live):
        old = data.draw(st.sampled_from(self.undoable))
        claim = queue.undo(self.db, self.run, "ada", old.token, new_lease(), seconds(live))
        new = Lease(claim.lease, claim.queries, live)
        assert new.steps == old.steps
        self.note_retraction([label for label in self.labels if label.step in old.steps])
        for lease in self.leases:
            lease.lost |= lease.held and lease.steps == old.steps
        self.leases.append(new)
        self.waiting |= new.steps

    @precondition(lambda self: self.labels)
    @rule(data=st.data(), labeler=st.sampled_from([None, "ada", "live"]))
    def retract(self, data, labeler):
        step = None if labeler else data.draw(st.sampled_from(self.labels)).step
        scope = Scope(labeler=labeler, episode=0, step=step)
        if hit := [label for label in self.labels if labeler == label.labeler or step == label.step]:
            retractions.retract(self.db, self.run, scope, "owner")
            self.note_retraction(hit)
        else:
            with pytest.raises(NotFoundError):
                retractions.retract(self.db, self.run, scope, "owner")

    @precondition(lambda self: self.retractions)
    @rule(data=st.data())
    def restore(self, data):
        restored = retractions.restore(self.db, self.run, data.draw(st.sampled_from(self.retractions)))
        for label in self.labels:
            label.retractions.discard(restored.id)

    @precondition(lambda self: self.labeled(self.round))
    @rule()
    def seal(self):
        rounds.seal(self.db, self.run, self.round, seconds=0)
        self.round += 1
        for lease in self.leases:
            lease.lost |= not (lease.live or lease.answered)
        self.waiting &= set().union(*(lease.steps for lease in self.leases if lease.held))

    @precondition(lambda self: any(lease.live for lease in self.leases))
    @rule()
    def resume(self):
        self.attempt = runs.begin_attempt(self.db, self.run)
        for lease in self.leases:
            lease.live = False

    @invariant()
    def counts_agree(self):
        assert counts(self.db, self.run) == (len(self.labeled(self.round)), len(self.waiting))

    def teardown(self):
        for index in range(self.round + 1):
            assert stored_steps(self.db, self.run, index) == sorted(self.labeled(index))


def test_no_label_is_lost_or_doubled_and_no_query_has_two_live_leases(db):
    run_state_machine_as_test(lambda: Queue(db), settings=settings(max_examples=20, stateful_step_count=50))
