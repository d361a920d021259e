"""Endpoints that steer a run, retract labels, and manage who may take part."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi import Request as HttpRequest

from rondel_core.people import Command, Invitation, Person, Request, Retraction, Role, Scope
from rondel_core.status import RunStatus
from rondel_db import labelers, retractions
from rondel_services.auth import Access
from rondel_services.http_api.callers import TheService, admin

router = APIRouter(prefix="/api", dependencies=[Depends(admin)])


class ControlRequest(Request):
    command: Command


class Name(Request):
    name: str


class InviteRequest(Name):
    role: Role = Role.LABELER


@router.post("/runs/{run_id}/control")
async def control(service: TheService, run_id: str, body: ControlRequest) -> RunStatus:
    """`close_round` trains on the labels so far. `stop` does that, and then finishes the run."""
    return await service.control(run_id, body.command)


@router.post("/runs/{run_id}/retractions")
async def retract(
    service: TheService, person: Annotated[Person, Depends(admin)], run_id: str, body: Scope
) -> Retraction:
    """If a policy has learned from any of the labels, the next one is trained from scratch."""
    await service.served(run_id)
    return await asyncio.to_thread(retractions.retract, service.db_of(run_id), run_id, body, person.name)


@router.post("/runs/{run_id}/retractions/{retraction_id}/restore")
async def restore(service: TheService, run_id: str, retraction_id: int) -> Retraction:
    await service.served(run_id)
    return await asyncio.to_thread(retractions.restore, service.db_of(run_id), run_id, retraction_id)


@router.get("/labelers")
async def list_labelers(service: TheService) -> list[Person]:
    return await asyncio.to_thread(labelers.listed, service.db)


@router.post("/labelers")
async def invite(service: TheService, body: InviteRequest) -> Invitation:
    return await asyncio.to_thread(labelers.invite, service.db, body.name, body.role)


@router.post("/labelers/revoke")
async def revoke(request: HttpRequest, body: Name) -> Person:
    access: Access = request.app.state.access
    return await access.revoke(body.name)
