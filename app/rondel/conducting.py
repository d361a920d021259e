"""A run under way: where its service, its coordinator and its workers are wired together."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from rondel.folder import RunFolder
from rondel.pictures import pictures_of
from rondel.preparing import Ready
from rondel.reporting import OnRound, reporting
from rondel.storage import copy_policies
from rondel.view import View
from rondel_core.config import REMOTE
from rondel_core.outline import Outline
from rondel_core.status import RunStatus
from rondel_db import queue, reports, runs
from rondel_db.database import Database
from rondel_services.coordinator import Coordinator
from rondel_services.crew import Crew
from rondel_services.owning import owning
from rondel_services.pool import Pool
from rondel_services.reception import Reception
from rondel_services.roster import Roster
from rondel_services.server import Addresses, serving
from rondel_services.service import Service
from rondel_workers.assignment import Assignment

_LINGER_SECONDS = 2


@dataclass
class Conductor:
    """The caller holds the folder's lock."""

    database: Database
    folder: RunFolder
    roster: Roster
    view: View
    stack: ExitStack
    """Holds the service."""
    on_round: OnRound | None
    _served: tuple[Service, Addresses] | None = None

    def __post_init__(self) -> None:
        self._run_id, self._config, self._reception = self.roster.run_id, self.roster.config, Reception(self.roster)

    def await_environment(self, ready: Ready) -> Outline:
        link = self._link(self._serve(ready)[1])
        self.view.note(
            f"Waiting for the environment. On its machine: rondel worker '{link}' --env FILE.py:NAME", "cyan"
        )
        for note in self._token_notes():
            self.view.note(note)
        return self._reception.offered.result()

    def carry_out(self, ready: Ready) -> RunStatus:
        problem = ready.problem
        assert problem
        status = partial(reports.status, self.database, self._run_id)
        with owning(self.database, self.folder.place(), self.roster) as owned:
            runs.reopen(owned, self._run_id, self._config)
            if problem.labels_live:
                # The expert has been rewritten since any were queued, and can no longer answer afterwards.
                queue.withdraw(owned, self._run_id)
            service, addresses = self._serve(ready)
            service.pictures = self.stack.enter_context(pictures_of({self._run_id: lambda: problem}))
            self._reception.open(problem.outline(), problem.labels_live)
            # Workers never see the database, so they do not get its password.
            told = self._config.model_copy(update={"db": None})
            assignment = Assignment(self._run_id, addresses.grpc, told, problem, str(self.folder.path))
            try:
                with (
                    self.view.following(status, *self._notes(ready, addresses)),
                    self._pool(ready, assignment, owned) as pool,
                    reporting(status, self.on_round, self.folder.logs if self._config.tensorboard else None) as report,
                ):

                    def on_verdict() -> None:
                        copy_policies(owned, self._run_id, self.folder)
                        report()

                    Coordinator(owned, self._run_id, pool, service.labeled, on_verdict).run(self._tell_of_outage)
            except BaseException:
                self.view.note(f"Every acknowledged label is stored. Continue with: rondel resume {self.folder}")
                raise
        if self._config.mode != "scripted" or service.has_had_guests or self.roster.has_had_guests:
            # So that whoever takes part by the link has time to see the run finish.
            self.stack.callback(time.sleep, _LINGER_SECONDS)
        return status()

    def _serve(self, ready: Ready) -> tuple[Service, Addresses]:
        if self._served is None:
            service = Service(self.database)
            service.reception = self._reception if self._config.workers else None
            addresses = self.stack.enter_context(serving(service, ready.service, self._run_id))
            grpc = addresses.grpc
            self.stack.enter_context(self.folder.announcing(addresses.link, grpc.address, grpc.certificate))
            self._served = service, addresses
        return self._served

    @contextmanager
    def _pool(self, ready: Ready, assignment: Assignment, owned: Database) -> Iterator[Pool]:
        if self._config.workers:
            from rondel_workers.ray_pool import ray_workers

            with ray_workers(assignment, ready.files, self.roster):
                yield Crew(owned, self.roster, assignment.problem.expert_workers(self._config))
        else:
            from rondel_workers.local_pool import local_pool

            with local_pool(assignment, self.roster.note_waiting) as pool:
                yield pool

    def _notes(self, ready: Ready, addresses: Addresses) -> Iterator[str]:
        problem = ready.problem
        assert problem
        yield f"Folder {self.folder}"
        yield f"{'Watch' if self._config.mode == 'scripted' else 'Teach'}  {(link := self._link(addresses))}"
        yield from self._token_notes()
        if self._config.expert == REMOTE:
            yield f"Label  rondel label '{link}' --expert FILE.py:NAME"
        if ready.files:
            size = sum(file.stat().st_size for file in ready.files)
            yield f"Files  {len(ready.files):,} for the other nodes, {size / 1e6:.1f} MB"
        if problem.no_camera:
            yield f"People will see values and no picture. {problem.no_camera}"
        if problem.no_foresight:
            source = "stretches that the expert drives"
            source += ", and noise breaks those, so only a chunk's first action will be used" * bool(self._config.noise)
            yield f"Chunks learn only from {source}. {problem.no_foresight}"

    def _link(self, addresses: Addresses) -> str:
        return str(replace(addresses.link, token="") if self._hides_token else addresses.link)

    @property
    def _hides_token(self) -> bool:
        """One that works from other machines, or that lasts, must not end up in a log."""
        assert self._served
        return bool(self._served[1].exposed or self._config.service.credentials) and not self.view.is_terminal

    def _token_notes(self) -> list[str]:
        return [f"Token  in {self.folder.given / self.folder.endpoints.name}, for RONDEL_TOKEN"] * self._hides_token

    def _tell_of_outage(self, error: Exception) -> None:
        self.view.note(f"{error}\nWaiting up to {self._config.cluster.patience_seconds:g} seconds for it.", "yellow")
