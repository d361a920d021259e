"""The service's operations. gRPC and HTTP both call these, and add only their own encoding.

They run in the event loop and hand database work to threads, so a caller who waits holds no thread.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

from rondel_core.columns import Array, Columns
from rondel_core.config import LabelingConfig
from rondel_core.errors import BusyError, ConflictError, InputError
from rondel_core.records import Checkpoint, Claim, StepBlock
from rondel_core.spaces import Spaces
from rondel_core.status import RunStatus
from rondel_db import dataset, queue, reports, rounds, runs
from rondel_db.database import Database
from rondel_services import changes, validation

T = TypeVar("T")

MAX_WAIT_SECONDS = 30
_ROOM_SECONDS = 5
_POLL_SECONDS = 0.5
_WATCH_SECONDS = 0.1


class Service:
    def __init__(self, db: Database) -> None:
        self.db = db
        self.queued = changes.Changes()
        self.labeled = changes.Changes()
        self._runs: dict[str, tuple[Spaces, LabelingConfig]] = {}

    async def submit_steps(self, run_id: str, block: StepBlock) -> None:
        spaces, limits = await self._terms(run_id)
        block = validation.checked_block(spaces, block)

        async def add() -> bool | None:
            try:
                await asyncio.to_thread(queue.add_steps, self.db, run_id, block, limits.max_waiting)
            except BusyError:
                return None
            return True

        if not await _patiently(add, self.labeled, _ROOM_SECONDS):
            raise BusyError(f"The queue is at its limit of {limits.max_waiting:,} queries. Try again.")
        self.queued.announce()

    async def claim(self, run_id: str, labeler: str, lease: str, limit: int, wait: float) -> Claim | None:
        spaces, limits = await self._terms(run_id)
        validation.check_labeler(labeler)
        validation.check_lease(lease)
        if limit < 1 or not 0 <= wait <= MAX_WAIT_SECONDS:
            raise InputError(f"A claim needs a limit of 1 or more, and can wait 0 to {MAX_WAIT_SECONDS} seconds.")
        terms = (labeler, lease, limit, limits.lease_seconds)
        steps = await _patiently(lambda: asyncio.to_thread(queue.claim, self.db, run_id, *terms), self.queued, wait)
        if steps is None:
            return None
        return Claim(lease, limits.lease_seconds, _pick(spaces, steps, "episode", "step", "proposal"))

    async def renew(self, run_id: str, lease: str) -> None:
        _, limits = await self._terms(run_id)
        validation.check_lease(lease)
        await asyncio.to_thread(queue.renew, self.db, run_id, lease, limits.lease_seconds)

    async def submit_labels(self, run_id: str, lease: str, actions: Array) -> int:
        spaces, _ = await self._terms(run_id)
        validation.check_lease(lease)
        actions = validation.checked_actions(spaces, actions, len(actions))
        stored = await asyncio.to_thread(queue.submit, self.db, run_id, lease, actions)
        self.labeled.announce()
        return stored

    async def read_labels(self, run_id: str, round_index: int) -> AsyncIterator[Columns]:
        spaces, _ = await self._terms(run_id)
        if not 0 <= round_index < (await asyncio.to_thread(runs.get, self.db, run_id)).open_round:
            raise ConflictError(f"Round {round_index} is not sealed, so its labels may still change.")
        blocks = dataset.labeled_steps(self.db, run_id, round_index)
        while (block := await asyncio.to_thread(next, blocks, None)) is not None:
            yield _pick(spaces, block, "episode", "actions")

    async def report_progress(self, run_id: str, progress: float) -> None:
        await self._terms(run_id)
        if not 0 <= progress <= 1:
            raise InputError(f"Progress must be from 0 to 1, but is {progress}.")
        await asyncio.to_thread(runs.set_progress, self.db, run_id, progress)

    async def put_checkpoint(self, run_id: str, checkpoint: Checkpoint) -> None:
        await self._terms(run_id)
        if not (math.isfinite(checkpoint.loss) and 0 <= checkpoint.novel_fraction <= 1):
            raise InputError("A checkpoint needs a finite loss, and a novel fraction from 0 to 1.")
        await asyncio.to_thread(rounds.put_checkpoint, self.db, run_id, checkpoint)

    async def get_checkpoint(self, run_id: str, round_index: int) -> bytes:
        await self._terms(run_id)
        return await asyncio.to_thread(rounds.get_checkpoint, self.db, run_id, round_index)

    async def list_runs(self) -> list[RunStatus]:
        return await asyncio.to_thread(reports.all_statuses, self.db)

    async def status(self, run_id: str) -> RunStatus:
        await self._terms(run_id)
        return await asyncio.to_thread(reports.status, self.db, run_id)

    async def watch(self, run_id: str) -> AsyncIterator[RunStatus]:
        """The status now and whenever it differs, until the run stops."""
        shown = None
        while shown is None or shown.state.live:
            if shown is not None:
                await asyncio.sleep(_WATCH_SECONDS)
            if (status := await self.status(run_id)) != shown:
                yield (shown := status)

    async def _terms(self, run_id: str) -> tuple[Spaces, LabelingConfig]:
        """What a run's requests are checked against. Raises if there is no such run."""
        if run_id not in self._runs:
            if not run_id.isprintable():
                raise runs.no_such_run(ascii(run_id))
            run = await asyncio.to_thread(runs.get, self.db, run_id)
            self._runs[run_id] = Spaces.from_json(run.spaces), run.config.labeling
        return self._runs[run_id]


def _pick(spaces: Spaces, steps: Columns, *names: str) -> Columns:
    return spaces.observations_in(steps) | {name: steps[name] for name in names}


async def _patiently(attempt: Callable[[], Awaitable[T | None]], hint: changes.Changes, seconds: float) -> T | None:
    """The first result that is not None, trying again at each change for up to `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        with hint.listening_async() as changed:
            result = await attempt()
            left = deadline - time.monotonic()
            if result is not None or left <= 0:
                return result
            await changes.wait(changed, min(left, _POLL_SECONDS))
