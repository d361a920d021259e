"""The service's operations. gRPC and HTTP both call these, and add only their own encoding.

They run in the event loop and hand database work to threads, so a caller who waits holds no thread.
"""

import asyncio
import math
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from rondel_core.columns import Array, Columns, length
from rondel_core.errors import BusyError, ConflictError, FinishedError, InputError, NotFoundError
from rondel_core.people import SCRIPTED_LABELER, Command, check_name
from rondel_core.records import Answer, Checkpoint, Claim, Offer, StepBlock
from rondel_core.samples import Layout
from rondel_core.spaces import Spaces
from rondel_core.status import Replica, RunStatus
from rondel_db import control, dataset, episodes, queue, replicas, reports, rounds, runs
from rondel_db.control import Standing
from rondel_db.database import Database
from rondel_services import changes, validation
from rondel_services.consulting import Consultations
from rondel_services.line import Free, Line
from rondel_services.reception import Reception
from rondel_services.stations import Stations

T = TypeVar("T")
Pictures: TypeAlias = Callable[[str, int, Columns], Awaitable[bytes]]
"""From a run's id, its seed and an episode's steps so far, to a JPEG of the last one's state, or no bytes."""

MAX_WAIT_SECONDS = 30
_ROOM_SECONDS = 5
_POLL_SECONDS = 0.5
_WATCH_SECONDS = 0.1
_OFFER_SECONDS = 0.25
_STANDING_SECONDS = 0.2
_LABELING_THREADS = 2


@dataclass
class Served:
    """What a run's requests are checked against, and what the service keeps of it in memory."""

    run: runs.Run
    spaces: Spaces
    line: Line
    stations: Stations = field(default_factory=Stations)
    consultations: Consultations = field(default_factory=Consultations)
    replayed: Columns | None = None
    standing: Standing | None = None
    looked_at: float = -math.inf
    """When the read of `standing` began."""
    looking: asyncio.Lock = field(default_factory=asyncio.Lock)


class Service:
    def __init__(
        self, db: Database, pictures: Pictures | None = None, elsewhere: Mapping[str, Database] | None = None
    ) -> None:
        """`elsewhere` has runs, by id, that are served from databases of their own."""
        self.db = db
        self._elsewhere = elsewhere or {}
        self.pictures = pictures
        self.reception: Reception | None = None
        """Set if this is a run's own service, and workers fetch their orders here."""
        self.replica: Replica | None = None
        self.machine: str | None = None
        """Set if it listens on loopback."""
        self.has_had_guests = False
        """Whether any labeler has come besides the run's own."""
        self.queued = changes.Changes()
        self.labeled = changes.Changes()
        self._runs: dict[str, Served] = {}
        self._labeling_turn = asyncio.Semaphore(_LABELING_THREADS)

    def db_of(self, run_id: str) -> Database:
        return self._elsewhere.get(run_id, self.db)

    def reception_of(self, run_id: str) -> Reception:
        if self.reception is None or self.reception.roster.run_id != run_id:
            raise NotFoundError(
                f"This service gives no orders for the run {run_id[:80]!a}. Only its own does, unless --workers is 0."
            )
        return self.reception

    async def list_replicas(self, run_id: str) -> list[Replica]:
        """This one first. None has less protection than this one, so a token is never sent on in the clear."""
        assert self.replica
        own = self.replica.model_copy(update={"coordinates": False})
        found = await asyncio.to_thread(replicas.listed, self.db, runs.storable(run_id), self.machine)
        first = next((one for one in found if one.grpc == own.grpc), own)
        return [first, *(one for one in found if one.grpc != own.grpc and (one.certificate or not own.certificate))]

    async def submit_steps(self, run_id: str, block: StepBlock) -> bool:
        """Returns whether the worker should go on collecting."""
        served = await self.served(run_id)
        block, limit = validation.checked_block(served.spaces, block), served.run.config.labeling.max_waiting

        async def add() -> bool | None:
            # Nobody empties the queue of a round that has stopped, so the last blocks are let in over its limit.
            proceed = (await self._standing(served)).collecting
            try:
                await asyncio.to_thread(
                    queue.add_steps, self.db_of(run_id), run_id, block, limit if proceed else math.inf
                )
            except BusyError:
                return None
            return proceed

        proceed = await _polling(add, self.labeled, _ROOM_SECONDS)
        if proceed is None:
            raise BusyError(f"The queue is at its limit of {limit:,} queries. Try again.")
        if len(block.ask):
            self.queued.announce()
        return proceed

    async def offer_frames(self, run_id: str, offer: Offer) -> tuple[list[Answer], bool]:
        """People's answers to a worker's waiting frames, and whether more can come."""
        served = await self.served(run_id)
        validation.check_offer(served.spaces, offer)
        stations = served.stations
        stations.offer(offer)
        if not (await self._standing(served)).collecting:
            stations.shut()
        with stations.answered.listening_async() as answered:
            deadline = time.monotonic() + _OFFER_SECONDS
            while not offer.running and stations.open and not stations.answers(offer) and time.monotonic() < deadline:
                await changes.wait(answered, deadline - time.monotonic())
                answered.clear()
        return stations.answers(offer), stations.open

    async def consult(self, run_id: str, queries: Columns) -> tuple[str, Columns] | None:
        """A labeler's name and answer, unless nobody here gives one."""
        served = await self.served(run_id)
        validation.check_live_queries(served.spaces, queries)
        asked = served.consultations.open(queries)
        served.line.call_for_live()
        if not (found := await served.consultations.outcome(asked)) and (await self._standing(served)).finished:
            raise FinishedError
        return found

    async def claim(
        self, run_id: str, labeler: str, lease: str, limit: int, wait: float, program: bool = False, live: bool = False
    ) -> Claim | None:
        """A `program` gets `FinishedError` at the end of the run, and can take `live` queries too."""
        served = await self._leased(run_id, lease)
        check_name(labeler)
        if limit < 1 or not 0 <= wait <= MAX_WAIT_SECONDS:
            raise InputError(f"A claim needs a limit of 1 or more, and can wait 0 to {MAX_WAIT_SECONDS} seconds.")
        self.has_had_guests |= labeler != SCRIPTED_LABELER
        deadline = time.monotonic() + wait
        while True:
            seconds = served.run.config.labeling.lease_seconds
            if live and (claim := served.consultations.claim(labeler, lease, seconds)):
                return claim
            if (standing := await self._standing(served)).finished and program:
                raise FinishedError
            if standing.collecting:
                most = int(min(limit, standing.labels_left))
                if claim := await self._in_turn(queue.claim, run_id, labeler, lease, most, seconds):
                    shown = (*served.spaces.leaves, "episode", "step", "proposal")
                    return replace(claim, queries={name: claim.queries[name] for name in shown})
            if live and served.consultations.unclaimed:
                continue
            if (left := deadline - time.monotonic()) <= 0 or not await served.line.wait(labeler, left, live):
                return None

    async def renew(self, run_id: str, lease: str) -> None:
        served = await self._leased(run_id, lease)
        if not served.consultations.renew(lease, seconds := served.run.config.labeling.lease_seconds):
            await self._in_turn(queue.renew, run_id, lease, seconds)

    async def release(self, run_id: str, lease: str) -> None:
        await self._leased(run_id, lease)
        await self._in_turn(queue.renew, run_id, lease, 0)
        self.queued.announce()

    async def skip(self, run_id: str, lease: str, seconds: float = 0) -> None:
        longest = (await self._leased(run_id, lease)).run.config.labeling.lease_seconds
        await self._in_turn(queue.skip, run_id, lease, min(seconds, longest))
        self.labeled.announce()

    async def submit_labels(
        self, run_id: str, lease: str, actions: Array, seconds: float = 0, details: Columns | None = None
    ) -> int:
        """`seconds` is a person's time on the query. More than a lease's length is taken to include a break."""
        served = await self._leased(run_id, lease)
        config, actions = served.run.config, validation.checked_actions(served.spaces, actions, len(actions))
        ask_again = config.mode != "scripted" and secrets.SystemRandom().random() < config.people.overlap
        seconds = min(seconds, config.labeling.lease_seconds)
        details = validation.checked_details(served.spaces, details or {}, len(actions), ("plan", "planned"))
        if served.consultations.answer(lease, {"actions": actions} | details):
            return 0
        terms = queue.Terms(seconds, config.budget.labels, ask_again, served.spaces.agreement, details)
        stored = await self._in_turn(queue.submit, run_id, lease, actions, terms)
        if ask_again:
            self.queued.announce()
        self.labeled.announce()
        return stored

    async def undo(self, run_id: str, labeler: str, answered: str, lease: str) -> Claim:
        validation.check_lease(answered)
        config = (await self._leased(run_id, lease)).run.config
        terms = (lease, config.labeling.lease_seconds, config.budget.labels)
        return await self._in_turn(queue.undo, run_id, labeler, answered, *terms)

    async def read_labels(
        self, run_id: str, round_index: int, retractions: Sequence[int] = ()
    ) -> AsyncIterator[Columns]:
        served = await self.served(run_id)
        if not 0 <= round_index < (await asyncio.to_thread(runs.get, self.db_of(run_id), run_id)).open_round:
            raise ConflictError(f"Round {round_index} is not sealed, so its labels may still change.")
        layout = Layout.of(served.spaces, served.run.config.policy)
        blocks = dataset.samples(self.db_of(run_id), run_id, layout, round_index, retractions)
        while (block := await asyncio.to_thread(next, blocks, None)) is not None:
            yield block

    async def report_progress(self, run_id: str, progress: float) -> None:
        await self.served(run_id)
        if not 0 <= progress <= 1:
            raise InputError(f"Progress must be from 0 to 1, but is {progress}.")
        await asyncio.to_thread(runs.set_progress, self.db_of(run_id), run_id, progress)

    async def put_checkpoint(self, run_id: str, checkpoint: Checkpoint) -> None:
        await self.served(run_id)
        if not (
            math.isfinite(checkpoint.loss + (checkpoint.held_out_loss or 0)) and 0 <= checkpoint.novel_fraction <= 1
        ):
            raise InputError("A checkpoint needs a finite loss, and a novel fraction from 0 to 1.")
        await asyncio.to_thread(rounds.put_checkpoint, self.db_of(run_id), run_id, checkpoint)

    async def get_checkpoint(self, run_id: str, round_index: int) -> bytes:
        await self.served(run_id)
        return await asyncio.to_thread(rounds.get_checkpoint, self.db_of(run_id), run_id, round_index)

    async def list_runs(self) -> list[RunStatus]:
        own = await asyncio.to_thread(reports.all_statuses, self.db)
        return own + [await self.status(run_id) for run_id in self._elsewhere if run_id not in {run.id for run in own}]

    async def status(self, run_id: str) -> RunStatus:
        await self.served(run_id)
        return await asyncio.to_thread(reports.status, self.db_of(run_id), run_id)

    async def watch(self, run_id: str) -> AsyncIterator[RunStatus]:
        """The status now and whenever it differs, until the run stops."""
        shown = None
        while shown is None or shown.state.live:
            if shown is not None:
                await asyncio.sleep(_WATCH_SECONDS)
            if (status := await self.status(run_id)) != shown:
                yield (shown := status)

    async def control(self, run_id: str, command: Command) -> RunStatus:
        if not (status := await self.status(run_id)).state.live:
            raise ConflictError(f"The run is {status.state}. `rondel resume` starts it again.")
        await asyncio.to_thread(control.command, self.db_of(run_id), run_id, command)
        served = await self.served(run_id)
        if not (await self._standing(served, fresh=True)).collecting:
            served.stations.shut()
        self.queued.announce()
        self.labeled.announce()
        return await self.status(run_id)

    async def episode(self, run_id: str, episode: int, up_to: int | None = None) -> Columns:
        """An episode's steps. With `up_to`, a copy read earlier will do if it has that step: steps never change."""
        served = await self.served(run_id)
        steps = served.replayed
        if up_to is None or steps is None or steps["episode"][0] != episode or length(steps) <= up_to:
            steps = served.replayed = await asyncio.to_thread(episodes.read, self.db_of(run_id), run_id, episode)
        return steps

    async def served(self, run_id: str) -> Served:
        """Raises if there is no such run."""
        if run_id not in self._runs:
            if not run_id.isprintable():
                raise runs.no_such_run(ascii(run_id))
            run = await asyncio.to_thread(runs.get, self.db_of(run_id), run_id)
            line = Line(partial(self._claimable, run_id), self.queued)
            self._runs.setdefault(run_id, Served(run, Spaces.from_json(run.outline.spaces), line))
        return self._runs[run_id]

    async def _leased(self, run_id: str, lease: str) -> Served:
        validation.check_lease(lease)
        return await self.served(run_id)

    async def _in_turn(self, operation: Callable[..., T], run_id: str, *arguments: Any) -> T:
        """Labelers' writes go one by one anyway. Queueing them here leaves threads free for status and workers."""
        async with self._labeling_turn:
            return await asyncio.to_thread(operation, self.db_of(run_id), run_id, *arguments)

    async def _claimable(self, run_id: str) -> Free:
        if not (await self._standing(self._runs[run_id])).collecting:
            return {}
        return await asyncio.to_thread(queue.unheld, self.db_of(run_id), run_id)

    async def _standing(self, served: Served, fresh: bool = False) -> Standing:
        """A crowd of callers shares one read. A yes may be a moment old, but a no would end a worker's new order."""
        asked_at = time.monotonic()
        async with served.looking:
            allowed_age = _STANDING_SECONDS if served.standing and served.standing.collecting and not fresh else 0
            if served.standing is None or served.looked_at <= asked_at - allowed_age:
                began = time.monotonic()
                served.run, served.standing = await asyncio.to_thread(self._look, served.run, served.standing)
                served.looked_at = began
            return served.standing

    def _look(self, run: runs.Run, before: Standing | None) -> tuple[runs.Run, Standing]:
        """A replica outlives a resume, which can change the settings."""
        db = self.db_of(run.id)
        standing = control.standing(db, run.id, run.config.budget)
        if before and before.first_attempt == standing.first_attempt:
            return run, standing
        run = runs.get(db, run.id)
        return run, control.standing(db, run.id, run.config.budget)


async def _polling(attempt: Callable[[], Awaitable[T | None]], hint: changes.Changes, seconds: float) -> T | None:
    """The first result that is not None, trying again at each change for up to `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        with hint.listening_async() as changed:
            result = await attempt()
            left = deadline - time.monotonic()
            if result is not None or left <= 0:
                return result
            await changes.wait(changed, min(left, _POLL_SECONDS))
