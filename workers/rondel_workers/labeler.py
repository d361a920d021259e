"""The expert worker: it answers queued states, through the same calls as any other labeler."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rondel_core.columns import concatenate, length, take
from rondel_core.errors import ConflictError, RondelError
from rondel_core.people import SCRIPTED_LABELER
from rondel_core.records import Claim
from rondel_proto.client import Client
from rondel_workers.assignment import Assignment

# A network is quickest on a batch whose layers fit the processor's cache.
_BATCH = 512
_WAIT_SECONDS = 10
_CLAIM_SECONDS = 2
_RENEWALS_PER_LEASE = 3


class ExpertWorker:
    def __init__(self, assignment: Assignment) -> None:
        self._run_id, self._limit = assignment.run_id, assignment.config.claim_size
        self._horizon = assignment.config.policy.horizon
        self._expert = assignment.problem.load_expert()
        # A function of one observation can be very slow, so its claims are sized by how long they take.
        self._size = 1 if self._expert.one_by_one else self._limit
        self._client = Client(assignment.endpoint)

    def serve(self) -> None:
        """Answer queries until the process is ended, or the expert fails."""
        while True:
            self.answer(_WAIT_SECONDS)

    def answer(self, wait: float = 0) -> bool:
        """Answer one claim. False if no query came within `wait` seconds."""
        claim = self._client.claim(self._run_id, SCRIPTED_LABELER, self._size, wait)
        if claim is None:
            return False
        began = time.perf_counter()
        with self._renewing(claim):
            starts = range(0, length(claim.queries), _BATCH)
            batches = (take(claim.queries, slice(start, start + _BATCH)) for start in starts)
            given = concatenate([self._expert.answer(one, one["step"], horizon=self._horizon) for one in batches])
        actions = given.pop("actions")
        if self._expert.one_by_one:
            self._size = min(math.ceil(len(actions) * _CLAIM_SECONDS / (time.perf_counter() - began)), self._limit)
        # If the queries have gone to another labeler, they are no longer this one's to answer.
        with suppress(ConflictError):
            self._client.submit_labels(self._run_id, claim.lease, actions, given)
        return True

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _renewing(self, claim: Claim) -> Iterator[None]:
        """Keep the lease for as long as a slow expert is at work."""
        done = threading.Event()

        def renew() -> None:
            while not done.wait(claim.seconds / _RENEWALS_PER_LEASE):
                with suppress(RondelError):
                    self._client.renew(self._run_id, claim.lease)

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            done.set()
