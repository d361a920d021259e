"""The queue against a model of it, under any order of claims, expiries, repeats, late answers and seals."""

from dataclasses import dataclass

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from rondel_core.errors import ConflictError
from rondel_db import queue, rounds, runs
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
    def steps(self):
        return set(self.queries["step"].tolist())


def seconds(live):
    """A lease of negative length has expired without any waiting."""
    return 3600 if live else -1


class Queue(RuleBasedStateMachine):
    def __init__(self, db):
        super().__init__()
        self.db, self.run = db, new_run(db)
        self.attempt, self.blocks, self.leases = 0, [], []
        self.waiting, self.labeled = set(), [set()]

    @property
    def round(self):
        return len(self.labeled) - 1

    @rule(count=st.integers(2, 6), live=st.sets(st.integers(0, 1)))
    def add(self, count, live):
        first = 10 * len(self.blocks)
        self.blocks.append(new_block(count, first=first, live=sorted(live), round=self.round, attempt=self.attempt))
        queue.add_steps(self.db, self.run, self.blocks[-1], ROOMY)
        self.labeled[-1] |= {first + row for row in live}
        self.waiting |= {first + row for row in range(count) if row not in live}

    @precondition(lambda self: self.blocks)
    @rule(data=st.data())
    def add_again(self, data):
        queue.add_steps(self.db, self.run, data.draw(st.sampled_from(self.blocks)), ROOMY)

    @precondition(lambda self: self.blocks)
    @rule(limit=st.integers(1, 4), live=st.booleans())
    def claim(self, limit, live):
        free = self.waiting.difference(*(lease.steps for lease in self.leases if lease.live and not lease.lost))
        token = new_lease()
        claim = queue.claim(self.db, self.run, "ada", token, limit, seconds(live))
        assert (claim is None) == (not free)
        if claim is not None:
            new = Lease(token, claim.queries, live)
            assert 0 < len(new.steps) <= limit
            assert new.steps <= free
            for lease in self.leases:
                lease.lost |= bool(lease.steps & new.steps)
            self.leases.append(new)

    @precondition(lambda self: self.leases)
    @rule(data=st.data(), live=st.booleans())
    def renew_or_expire(self, data, live):
        lease = data.draw(st.sampled_from(self.leases))
        if lease.lost or lease.answered:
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
            self.labeled[-1] |= lease.steps

    @precondition(lambda self: self.labeled[-1])
    @rule()
    def seal(self):
        rounds.seal(self.db, self.run, self.round, seconds=0)
        self.labeled.append(set())
        for lease in self.leases:
            lease.lost |= not (lease.live or lease.answered)
        self.waiting &= set().union(*(lease.steps for lease in self.leases if not lease.lost))

    @precondition(lambda self: any(lease.live for lease in self.leases))
    @rule()
    def resume(self):
        self.attempt = runs.begin_attempt(self.db, self.run)
        for lease in self.leases:
            lease.live = False

    @invariant()
    def counts_agree(self):
        assert counts(self.db, self.run) == (len(self.labeled[-1]), len(self.waiting))

    def teardown(self):
        for index, steps in enumerate(self.labeled):
            assert stored_steps(self.db, self.run, index) == sorted(steps)


def test_no_label_is_lost_or_doubled_and_no_query_has_two_live_leases(db):
    run_state_machine_as_test(lambda: Queue(db), settings=settings(max_examples=20, stateful_step_count=30))
