"""A run's own record: what it is, which attempt is at work, and what has been decided."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, insert, select, update

from rondel_core.config import RunConfig
from rondel_core.errors import NotFoundError
from rondel_core.status import Evaluation, Phase, State
from rondel_db.database import Database
from rondel_db.tables import queries, runs

_INCIDENTS_KEPT = 20
_LOCK = select(runs.c.attempt, runs.c.open_round).where(runs.c.id == bindparam("id")).with_for_update()


@dataclass(frozen=True)
class Run:
    id: str
    config: RunConfig
    spaces: Mapping[str, Any]
    """As `Spaces.to_json` gives them."""
    fingerprint: Mapping[str, str]
    fps: float
    open_round: int
    expert_returns: list[float] | None
    random_return: float | None


def no_such_run(run_id: str) -> NotFoundError:
    return NotFoundError(f"There is no run '{run_id[:80]}'.")


@contextmanager
def locked(db: Database, run_id: str) -> Iterator[tuple[Connection, Row[int, int]]]:
    """A write transaction that holds the run's row, with the run's `attempt` and `open_round`.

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
    spaces: Mapping[str, Any],
    fingerprint: Mapping[str, str],
    fps: float,
) -> None:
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
                attempt=-1,
                open_round=0,
                stopping=False,
                closing=False,
                fps=fps,
                target_reached=False,
                config=config.model_dump(mode="json"),
                spaces=spaces,
                fingerprint=fingerprint,
            )
        )


def get(db: Database, run_id: str) -> Run:
    with db.read() as connection:
        row = connection.execute(select(runs).where(runs.c.id == run_id)).one_or_none()
    if row is None:
        raise no_such_run(run_id)
    config = RunConfig.model_validate(row.config)
    return Run(
        row.id, config, row.spaces, row.fingerprint, row.fps, row.open_round, row.expert_returns, row.random_return
    )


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


def begin_attempt(db: Database, run_id: str, cause: str | None = None) -> int:
    """Fence off the workers of earlier attempts, and free what they had leased. The first attempt is 0."""
    with locked(db, run_id) as (connection, run):
        attempt: int = run.attempt + 1
        incidents = connection.scalar(select(runs.c.incidents).filter_by(id=run_id)) or []
        incidents = [*incidents, f"Round {run.open_round}: {cause}"][-_INCIDENTS_KEPT:] if cause else incidents
        connection.execute(update(runs).filter_by(id=run_id).values(attempt=attempt, incidents=incidents))
        connection.execute(update(queries).where(queries.c.run_id == run_id).values(expires_at=0))
    return attempt


def beat(db: Database, run_id: str) -> None:
    """Show that the run's coordinator is alive."""
    _set(db, run_id)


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
        statement = update(runs).where(runs.c.id == run_id).values(heartbeat_at=db.now, **values)
        if not connection.execute(statement).rowcount:
            raise no_such_run(run_id)
