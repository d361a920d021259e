"""A worker's life at the run's own service: it shows that it is alive, and carries out orders."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from rondel_core.errors import ConflictError, FinishedError, RondelError, UnavailableError
from rondel_core.orders import Badge, Job, Order, Outcome, Pulse
from rondel_core.watchdog import watched
from rondel_proto.client import Client
from rondel_workers.assignment import Assignment

_RETRY_SECONDS = 0.2
_FAREWELL_SECONDS = 2
_REFUSALS = (ConflictError, UnavailableError)


class Attendance:
    def __init__(self, assignment: Assignment, job: Job, name: str, slot: int | None = None, ticket: str = "") -> None:
        self._assignment, self._badge = assignment, Badge(ticket + secrets.token_hex(16), job, name, slot)
        self._order = self._hurry = 0
        self._unattended = False

    def note_waiting(self, for_an_expert: bool) -> None:
        self._unattended = for_an_expert

    def hurried(self) -> bool:
        """Whether the order in hand is to be cut short."""
        return 0 < self._hurry == self._order

    @contextmanager
    def present(self) -> Iterator[None]:
        with closing(Client(self._assignment.endpoint, patience=0)) as client, suppress(FinishedError):
            threading.Thread(target=self._keep_pulsing, args=(client,), name="rondel-pulse", daemon=True).start()
            yield

    def serve(self, carry_out: Callable[[Order], Outcome], survives: tuple[type[RondelError], ...] = _REFUSALS) -> None:
        """Until the run has finished."""
        outcome = Outcome()
        with self.present(), closing(self._assignment.client()) as client:
            while True:
                self._order, order = client.next_order(self._assignment.run_id, self._badge, self._order, outcome)
                try:
                    outcome = carry_out(order) if order else Outcome()
                except survives as error:
                    outcome = Outcome(refusal=str(error))

    def leave(self, cause: str) -> None:
        """Spare the coordinator the wait until this worker's silence shows."""
        with closing(Client(self._assignment.endpoint, _FAREWELL_SECONDS, 0)) as client, suppress(RondelError):
            client.pulse(self._assignment.run_id, self._badge, Pulse(farewell=cause))

    def _keep_pulsing(self, client: Client) -> None:
        """Until the client is closed."""
        with suppress(ValueError):
            while True:
                stuck = watched.seconds > self._assignment.config.cluster.silent_seconds
                try:
                    pulse = Pulse(self._hurry, self._unattended, stuck)
                    self._hurry = client.pulse(self._assignment.run_id, self._badge, pulse)
                except RondelError:
                    time.sleep(_RETRY_SECONDS)
