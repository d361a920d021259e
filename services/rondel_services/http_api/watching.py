"""Endpoints that only read: runs, metrics, activity and episodes."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from rondel_core import frames
from rondel_core.columns import Array, Columns, length, take
from rondel_core.controls import controls_for
from rondel_core.errors import NotFoundError
from rondel_core.people import Activity, Controls, Episode, EpisodeSummary, Moment, Person, Retraction
from rondel_core.records import Driver
from rondel_core.status import Replica, RoundStatus, RunStatus
from rondel_db import activity, episodes, retractions
from rondel_services import metrics
from rondel_services.http_api.callers import TheService, viewer

router = APIRouter(dependencies=[Depends(viewer)])

Index = Annotated[int, Path(ge=0, lt=2**63)]

_DRIVERS = [driver.name.lower() for driver in Driver]


@router.get("/api/me")
async def get_caller(person: Annotated[Person, Depends(viewer)]) -> Person:
    return person


@router.get("/api/runs")
async def list_runs(service: TheService) -> list[RunStatus]:
    """Every run in the database, newest first."""
    return await service.list_runs()


@router.get("/api/runs/{run_id}")
async def get_run(service: TheService, run_id: str) -> RunStatus:
    return await service.status(run_id)


@router.get("/api/runs/{run_id}/rounds")
async def list_rounds(service: TheService, run_id: str) -> tuple[RoundStatus, ...]:
    return (await service.status(run_id)).rounds


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(service: TheService) -> Response:
    """Every run's figures, for Prometheus."""
    return Response(metrics.exposition(await service.list_runs()), media_type=CONTENT_TYPE_LATEST)


@router.get("/api/runs/{run_id}/replicas")
async def list_replicas(service: TheService, run_id: str) -> list[Replica]:
    """Where the run is served, this replica first. A token that is valid here is valid there."""
    return await service.list_replicas(run_id)


@router.get("/api/runs/{run_id}/activity")
async def get_activity(service: TheService, run_id: str) -> Activity:
    """What each rollout worker and each labeler has done."""
    await service.served(run_id)
    return await asyncio.to_thread(activity.of_run, service.db_of(run_id), run_id)


@router.get("/api/runs/{run_id}/controls")
async def get_controls(service: TheService, run_id: str) -> Controls:
    served = await service.served(run_id)
    return controls_for(served.spaces.action, served.run.config.people.controls, served.run.outline.fps)


@router.get("/api/runs/{run_id}/retractions")
async def list_retractions(service: TheService, run_id: str) -> list[Retraction]:
    await service.served(run_id)
    return await asyncio.to_thread(retractions.listed, service.db_of(run_id), run_id)


@router.get("/api/runs/{run_id}/episodes")
async def list_episodes(
    service: TheService, run_id: str, round: Annotated[int, Query(ge=0, lt=2**31)]
) -> list[EpisodeSummary]:
    """The first 500 episodes that have steps in a round."""
    await service.served(run_id)
    return await asyncio.to_thread(episodes.in_round, service.db_of(run_id), run_id, round)


@router.get("/api/runs/{run_id}/episodes/{episode}")
async def get_episode(service: TheService, run_id: str, episode: Index) -> Episode:
    steps = await service.episode(run_id, episode)
    return Episode.model_validate(
        {
            "episode": episode,
            "driver": [_DRIVERS[driver] for driver in steps["driver"].tolist()],
            "proposal": _where(steps["proposal"], steps["has_proposal"]),
            "executed": _listed(steps["executed"]),
            "label": _where(steps["label"], steps["labeler"]),
            "labeler": steps["labeler"].tolist(),
            "reward": steps["reward"].tolist(),
        }
    )


@router.get("/api/runs/{run_id}/episodes/{episode}/steps/{step}")
async def get_step(service: TheService, run_id: str, episode: Index, step: Index) -> Moment:
    """The picture is rendered now, by playing the episode again. That is quickest in increasing order."""
    served, steps = await service.served(run_id), await service.episode(run_id, episode, up_to=step)
    if step >= length(steps):
        raise NotFoundError(f"Episode {episode} has {length(steps)} steps, so there is no step {step}.")
    spaces, seed = served.spaces, served.run.config.seed
    image = await service.pictures(run_id, seed, take(steps, slice(step + 1))) if service.pictures else b""
    row: Columns = take(steps, slice(step, step + 1))
    return frames.moment(spaces, frames.moments(spaces.observations_in(row), row["step"], [image]), 0)


def _listed(actions: Array) -> list[list[float]]:
    rows: list[list[float]] = actions.reshape(len(actions), -1).astype(float).tolist()
    return rows


def _where(actions: Array, present: Array) -> list[list[float] | None]:
    return [action if there else None for action, there in zip(_listed(actions), present.tolist(), strict=True)]
