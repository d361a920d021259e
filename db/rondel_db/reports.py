"""The status of runs, as the database has it."""

import json
from functools import lru_cache
from statistics import fmean
from typing import Any

from sqlalchemy import Connection, Text, bindparam, cast, func, select

from rondel_core.config import REMOTE, RunConfig
from rondel_core.status import AN_EXPERT, ROUNDS_KEPT, Phase, RoundStatus, RunStatus, Seconds, State
from rondel_db.control import is_paused, waiting
from rondel_db.database import Database
from rondel_db.labels import tainted
from rondel_db.runs import no_such_run
from rondel_db.tables import blocks, labels, queries, rounds, runs

_NO_EFFORT = (0, None)
_SHOWN = [column for column in runs.c if column.name not in ("spaces", "fingerprint")]
_ADDED = select(labels.c.round, func.sum(labels.c.used)).filter_by(run_id=bindparam("id")).group_by(labels.c.round)
_FIGURES = ("round", "beta", "loss", "held_out_loss", "novel_fraction", *(f"{x}_seconds" for x in Seconds.model_fields))
_ROUNDS = (
    select(*rounds.c[_FIGURES], cast(rounds.c.evaluation, Text))
    .filter_by(run_id=bindparam("id"))
    .order_by(rounds.c.round)
)


def status(db: Database, run_id: str) -> RunStatus:
    with db.read() as connection:
        run = connection.execute(select(*_SHOWN, db.now.label("now")).where(runs.c.id == run_id)).first()
        if run is None:
            raise no_such_run(run_id)
        return _status(connection, run)


def all_statuses(db: Database) -> list[RunStatus]:
    """Newest first."""
    with db.read() as connection:
        found = connection.execute(select(*_SHOWN, db.now.label("now")).order_by(runs.c.created_at.desc()))
        return [_status(connection, run) for run in found.all()]


def _status(connection: Connection, run: Any) -> RunStatus:
    config = RunConfig.model_validate(run.config)
    added: dict[int, int] = dict(connection.execute(_ADDED, {"id": run.id}).all())
    efforts = {} if config.mode == "scripted" else _efforts(connection, run.id, config)

    shown, total = [], 0
    for row in connection.execute(_ROUNDS, {"id": run.id}).all():
        total += (new := added.get(row[0], 0))
        shown.append(_round(tuple(row), new, total, efforts.get(row[0], _NO_EFFORT)))

    awaiting = run.awaiting or (AN_EXPERT if config.expert == REMOTE and _unattended(connection, run) else None)
    state, quota = _state(run, config, awaiting), config.quota(max(len(shown) - 1, 0))
    stations = state == State.WAITING and not awaiting and config.is_live(run.open_round)
    # A query that someone held at the end can still be answered, but nothing waits for it.
    queued = 0 if state == State.FINISHED else waiting(connection, run.id)
    incidents = tuple(run.incidents or ())
    if not state.live and run.best_round is not None and tainted(connection, run.id, run.best_round):
        incidents += ("The best policy learned from labels that are now retracted. `rondel resume` trains a new one.",)
    return RunStatus(
        id=run.id,
        name=run.name,
        env=config.env,
        expert=config.expert,
        state=state,
        phase=run.phase,
        progress=min(added.get(run.open_round, 0) / quota, 1) if run.phase == Phase.COLLECT else run.progress,
        error=run.error,
        labels=sum(added.values()),
        waiting=queued + stations * config.rollout_workers * config.envs_per_worker,
        mode=config.mode,
        labels_per_round=max(quota, added.get(0, 0)) if config.demos and len(shown) < 2 else quota,
        closes_in=max(round(run.closes_at - (run.paused_at or run.now)), 0) if run.closes_at and state.live else None,
        stopping=run.stopping and state.live,
        human_seconds=sum(seconds for seconds, _ in efforts.values()),
        budget_labels=config.budget.labels,
        budget_minutes=config.budget.minutes,
        incidents=incidents,
        faults=run.faults,
        workers=run.workers if state.live else 0,
        awaiting=awaiting if state.live else None,
        max_rounds=config.max_rounds,
        target_score=config.stop_score,
        target_reached=run.target_reached,
        expert_return=fmean(run.expert_returns) if run.expert_returns else None,
        random_return=run.random_return,
        best_round=run.best_round,
        final=run.final,
        rounds=tuple(shown),
    )


@lru_cache(ROUNDS_KEPT)
def _round(row: tuple[Any, ...], added: int, total: int, effort: tuple[float, float | None]) -> RoundStatus:
    index, beta, loss, held_out_loss, novel_fraction, collect, train, evaluate, evaluation = row
    return RoundStatus(
        **json.loads(evaluation or "{}"),
        index=index,
        beta=beta,
        labels=added,
        total_labels=total,
        loss=loss,
        held_out_loss=held_out_loss,
        novel_fraction=novel_fraction,
        seconds=Seconds(collect=collect, train=train, evaluate=evaluate),
        human_seconds=effort[0],
        return_on_effort=effort[1],
    )


def _state(run: Any, config: RunConfig, awaiting: str | None) -> State:
    if run.state != State.RUNNING:
        return State(run.state)
    if run.now - run.heartbeat_at > config.cluster.silent_seconds:
        return State.INTERRUPTED
    if is_paused(run):
        return State.PAUSED
    for_people = run.phase == Phase.COLLECT and config.mode != "scripted"
    return State.WAITING if for_people or awaiting else State.RUNNING


def _unattended(connection: Connection, run: Any) -> bool:
    """Whether queries wait, and nobody holds any."""
    last_lease = connection.scalar(select(func.max(queries.c.expires_at)).filter_by(run_id=run.id))
    return run.phase == Phase.COLLECT and last_lease is not None and last_lease <= run.now


def _efforts(connection: Connection, run_id: str, config: RunConfig) -> dict[int, tuple[float, float]]:
    """By round: people's time, and Fleet-DAgger's return on it, with that time in minutes."""
    rewards = select(blocks.c.round, func.sum(blocks.c.reward)).filter_by(run_id=run_id).group_by(blocks.c.round)
    reward: dict[int, float] = dict(connection.execute(rewards).all())
    people = select(labels.c.round, func.sum(labels.c.seconds), func.count(labels.c.labeler.distinct()))
    envs = config.rollout_workers * config.envs_per_worker
    return {
        index: (seconds, count / envs * reward.get(index, 0) / (1 + seconds / 60))
        for index, seconds, count in connection.execute(people.filter_by(run_id=run_id).group_by(labels.c.round))
    }
