"""Endpoints for labeling afterwards, one query at a time."""

from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi import Request as HttpRequest
from pydantic import Field

from rondel_core import frames
from rondel_core.columns import length
from rondel_core.people import Person, Query, Request
from rondel_core.records import Claim
from rondel_core.spaces import Spaces
from rondel_services.http_api.callers import TheService, labeler
from rondel_services.validation import action_from_list

router = APIRouter(prefix="/api/runs/{run_id}", dependencies=[Depends(labeler)])

Labeler = Annotated[Person, Depends(labeler)]


class NewLease(Request):
    lease: str = Field(description="A new random text of 16 to 64 characters: the lease's token and this call's key.")


class ClaimRequest(NewLease):
    wait: float = Field(0, description="How long to wait for a query, up to 30 seconds.")


class Effort(Request):
    seconds: float = Field(0, ge=0, description="How long the person looked at the query.")


class LabelRequest(Effort):
    action: list[float]


@router.post("/claim")
async def claim(
    request: HttpRequest, service: TheService, person: Labeler, run_id: str, body: ClaimRequest
) -> Query | None:
    """The oldest waiting query, or null."""
    claimed = await service.claim(run_id, person.name, body.lease, 1, body.wait)
    # A tab that was closed while it waited would otherwise keep the query from everyone for a whole lease.
    if claimed and await request.is_disconnected():
        await service.release(run_id, body.lease)
    return _query((await service.served(run_id)).spaces, claimed) if claimed else None


@router.post("/leases/{lease}/label")
async def label(service: TheService, run_id: str, lease: str, body: LabelRequest) -> dict[str, int]:
    """A reply means that the label is committed. Sending it again adds nothing."""
    action = action_from_list((await service.served(run_id)).spaces, body.action)
    return {"labels": await service.submit_labels(run_id, lease, action, body.seconds)}


@router.post("/leases/{lease}/undo")
async def undo(service: TheService, person: Labeler, run_id: str, lease: str, body: NewLease) -> Query:
    """Retract your label, and get its query again."""
    return _query((await service.served(run_id)).spaces, await service.undo(run_id, person.name, lease, body.lease))


@router.post("/leases/{lease}/skip")
async def skip(service: TheService, run_id: str, lease: str, body: Effort | None = None) -> None:
    """Leave the step unlabeled. The round asks about another."""
    await service.skip(run_id, lease, body.seconds if body else 0)


@router.post("/leases/{lease}/renew")
async def renew(service: TheService, run_id: str, lease: str) -> None:
    await service.renew(run_id, lease)


@router.post("/leases/{lease}/release")
async def release(service: TheService, run_id: str, lease: str) -> None:
    """Give the query back for someone else."""
    await service.release(run_id, lease)


def _query(spaces: Spaces, claimed: Claim) -> Query:
    step = claimed.queries
    clip = claimed.clip or frames.moments(spaces.observations_in(step), step["step"], [b""])
    return Query(
        lease=claimed.lease,
        lease_seconds=claimed.seconds,
        episode=step["episode"].item(),
        proposal=frames.flat(step["proposal"]),
        moments=[frames.moment(spaces, clip, row) for row in range(length(clip))],
    )
