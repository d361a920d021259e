"""A run's own record: what it is, which attempt is at work, and what has been decided."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select, update

from rondel_core.config import RunConfig
from rondel_core.errors import NotFoundError
from rondel_core.outline import Outline
from rondel_core.people import SCRIPTED_LABELER
from rondel_core.records import NO_POLICY
from rondel_core.status import Evaluation, Phase, State
from rondel_db.database import Database
from rondel_db.tables import checkpoints, queries, runs

_INCIDENTS_KEPT = 20
_LOCKED = (runs.c.attempt, runs.c.first_attempt, runs.c.dismissed, runs.c.open_round)
_LOCK = select(*_LOCKED).where(runs.c.id == bindparam("id")).with_for_update()


@dataclass(frozen=True)
class Run:
    id: str
    config: RunConfig
    outline: Outline
    open_round: int
    expert_returns: list[float] | None
    random_return: float | None


def no_such_run(run_id: str) -> NotFoundError:
    return NotFoundError(f"There is no run '{run_id[:80]}'.")


@contextmanager
def locked(db: Database, run_id: str) -> Iterator[tuple[Connection, Any]]:
    """A write transaction that holds the run's row, with the run's attempts and its `open_round`.

    Every write to a run's queue takes this lock first. That puts claims, labels and seals in one
    order on PostgreSQL, as SQLite's single writer does, and rules out deadlock.
    """
    with db.write() as connection:
        run = connection.execute(_LOCK, {"id": run_id}).one_or_none()
        if run is None:
            raise no_such_run(run_id)
        yield connection, run


def create(
    db: Database,
    run_id: str,
    name: str,
    config: RunConfig,
    outline: Outline,
    seed: Callable[[Connection], None] | None = None,
    start: bytes | None = None,
) -> None:
    """`seed` adds steps under attempt 0, and `start` is the policy before round 0. All is stored, or nothing."""
    with db.write() as connection:
        connection.execute(
            insert(runs).values(
                id=run_id,
                name=storable(name),
                created_at=db.now,
                heartbeat_at=db.now,
                state=State.RUNNING,
                phase=Phase.START,
                progress=0,
                attempt=0 if seed else -1,
                open_round=0,
                stopping=False,
                closing=False,
                target_reached=False,
                config=config.model_dump(mode="json"),
                **asdict(outline),
            )
        )
        if start:
            connection.execute(insert(checkpoints), {"run_id": run_id, "round": NO_POLICY, "data": start})
        if seed:
            seed(connection)


def get(db: Database, run_id: str) -> Run:
    with db.read() as connection:
        row = connection.execute(select(runs).where(runs.c.id == run_id)).one_or_none()
    if row is None:
        raise no_such_run(run_id)
    config, outline = RunConfig.model_validate(row.config), Outline(row.spaces, row.fingerprint, row.fps)
    return Run(row.id, config, outline, row.open_round, row.expert_returns, row.random_return)


def reopen(db: Database, run_id: str, config: RunConfig) -> None:
    """Make a stopped run a running one again, under a possibly revised config."""
    _set(
        db,
        run_id,
        config=config.model_dump(mode="json"),
        state=State.RUNNING,
        phase=Phase.START,
        progress=0,
        error=None,
        final=None,
        paused_at=None,
        stopping=False,
        target_reached=False,
    )


def begin_attempt(db: Database, run_id: str) -> int:
    """Fence off the workers of all earlier attempts, and free every lease. The first attempt is 0."""
    with locked(db, run_id) as (connection, run):
        attempt: int = run.attempt + 1
        connection.execute(update(runs).filter_by(id=run_id).values(attempt=attempt, first_attempt=attempt))
        connection.execute(update(queries).filter_by(run_id=run_id).values(expires_at=0))
    return attempt


def add_attempt(db: Database, run_id: str) -> int:
    """One more beside those at work, for workers that are new."""
    with locked(db, run_id) as (connection, run):
        connection.execute(update(runs).filter_by(id=run_id).values(attempt=run.attempt + 1))
    return int(run.attempt + 1)


def dismiss(db: Database, run_id: str, workers: Iterable[tuple[int, int]]) -> None:
    """Take no more steps in this round from these pairs of attempt and worker, whose work goes to others."""
    with locked(db, run_id) as (connection, run):
        connection.execute(update(runs).filter_by(id=run_id).values(dismissed=[*(run.dismissed or ()), *workers]))


def free_experts_leases(db: Database, run_id: str) -> None:
    """Those of the run's own expert workers. One that is still at work keeps its queries unless another takes them."""
    with locked(db, run_id) as (connection, _):
        connection.execute(update(queries).filter_by(run_id=run_id, labeler=SCRIPTED_LABELER).values(expires_at=0))


def note_incidents(db: Database, run_id: str, *causes: str) -> None:
    with locked(db, run_id) as (connection, run):
        known = connection.scalar(select(runs.c.incidents).filter_by(id=run_id)) or []
        incidents = [*known, *(f"Round {run.open_round}: {storable(cause)}" for cause in causes)][-_INCIDENTS_KEPT:]
        faults = runs.c.faults + len(causes)
        connection.execute(update(runs).filter_by(id=run_id).values(incidents=incidents, faults=faults))


def beat(db: Database, run_id: str, workers: int = 0, awaiting: str | None = None) -> None:
    """Show that the run's coordinator is alive."""
    _set(db, run_id, heartbeat_at=db.now, workers=workers, awaiting=awaiting)


def set_phase(db: Database, run_id: str, phase: Phase) -> None:
    _set(db, run_id, phase=phase, progress=0)


def set_progress(db: Database, run_id: str, progress: float) -> None:
    _set(db, run_id, progress=progress)


def set_yardstick(db: Database, run_id: str, expert_returns: list[float], random_return: float) -> None:
    _set(db, run_id, expert_returns=expert_returns, random_return=random_return)


def finish(db: Database, run_id: str, final: Evaluation, target_reached: bool) -> None:
    _set(
        db,
        run_id,
        state=State.FINISHED,
        phase=None,
        progress=1,
        final=final.model_dump(),
        target_reached=target_reached,
    )


def stop(db: Database, run_id: str, error: str | None = None) -> None:
    """Record that a running run failed with `error`, or else was interrupted. Any other is left as it is."""
    state, cause = (State.INTERRUPTED, None) if error is None else (State.FAILED, storable(error))
    with db.write() as connection:
        running = (runs.c.id == run_id) & (runs.c.state == State.RUNNING)
        connection.execute(update(runs).where(running).values(state=state, error=cause))


def storable(text: str) -> str:
    """Text from an exception or a file name, without what a database refuses: NUL and lone surrogates."""
    return text.replace("\0", "").encode(errors="replace").decode()


def _set(db: Database, run_id: str, **values: Any) -> None:
    with db.write() as connection:
        statement = update(runs).where(runs.c.id == run_id).values(values)
        if not connection.execute(statement).rowcount:
            raise no_such_run(run_id)
