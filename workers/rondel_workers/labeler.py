"""The expert worker: it answers queued and live states, through the same calls as any other labeler."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from rondel_core.columns import concatenate, length, take
from rondel_core.errors import ConflictError, RondelError
from rondel_core.experts.base import Expert
from rondel_core.people import SCRIPTED_LABELER
from rondel_core.threads import repeating
from rondel_proto.client import Client
from rondel_workers.assignment import Assignment

# A network is quickest on a batch whose layers fit the processor's cache.
_BATCH = 512
_CLAIM_SECONDS = 2
_RENEWALS_PER_LEASE = 3


@dataclass
class ExpertWorker:
    client: Client
    run_id: str
    name: str
    expert: Expert
    limit: int
    """Of a claim."""
    horizon: int

    def __post_init__(self) -> None:
        # A function of one observation can be very slow, so its claims are sized by how long they take.
        self._size = 1 if self.expert.one_by_one else self.limit
        self.stored = 0
        """Queued labels that have been acknowledged."""
        self.answered = 0

    @classmethod
    def of(cls, assignment: Assignment, slot: int = 0) -> Self:
        config = assignment.config
        expert, terms = (
            assignment.problem.load_expert(config.labeling.gpus > 0),
            (config.claim_size, config.policy.horizon),
        )
        return cls(assignment.client(slot), assignment.run_id, SCRIPTED_LABELER, expert, *terms)

    def answer(self, wait: float = 0) -> bool:
        """Answer one claim. False if no query came within `wait` seconds."""
        claim = self.client.claim(self.run_id, self.name, self._size, wait)
        if claim is None:
            return False

        def renew() -> None:
            with suppress(RondelError, ValueError):
                self.client.renew(self.run_id, claim.lease)

        began = time.perf_counter()
        with repeating(renew, claim.seconds / _RENEWALS_PER_LEASE):
            starts = range(0, length(claim.queries), _BATCH)
            batches = (take(claim.queries, slice(start, start + _BATCH)) for start in starts)
            given = concatenate([self.expert.answer(one, one["step"], horizon=self.horizon) for one in batches])
        actions = given.pop("actions")
        if self.expert.one_by_one:
            self._size = min(math.ceil(len(actions) * _CLAIM_SECONDS / (time.perf_counter() - began)), self.limit)
        # If the queries have gone to another labeler, they are no longer this one's to answer.
        with suppress(ConflictError):
            self.stored += self.client.submit_labels(self.run_id, claim.lease, actions, given)
            self.answered += len(actions)
        return True

    def close(self) -> None:
        self.client.close()
