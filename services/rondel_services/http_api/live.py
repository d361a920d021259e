"""The socket on which a person drives: the token first, then one `LiveAnswer` for each `LiveFrame`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from rondel_core import frames
from rondel_core.errors import AuthError, BusyError, ForbiddenError, InputError, NotFoundError, UnavailableError
from rondel_core.people import LiveAnswer, LiveFrame, LiveWait, Refusal, Request, Role
from rondel_core.spaces import Spaces
from rondel_services import changes
from rondel_services.auth import Access
from rondel_services.service import Served, Service
from rondel_services.stations import Seat, Station
from rondel_services.validation import action_from_list

router = APIRouter()

_CLOSE_CODES = {AuthError: 4401, ForbiddenError: 4403, NotFoundError: 4404, BusyError: 4429, UnavailableError: 4503}
_GREETING_SECONDS = 10
_RECHECK_SECONDS = 1


class Greeting(Request):
    token: str


@router.websocket("/api/runs/{run_id}/live")
async def live(socket: WebSocket, run_id: str) -> None:
    service: Service = socket.app.state.service
    access: Access = socket.app.state.access
    await socket.accept()
    with suppress(WebSocketDisconnect):
        try:
            admit = partial(access.admit, await _token(socket), Role.LABELER)
            person = await admit()
            served, (_, *others) = await service.served(run_id), await service.list_replicas(run_id)
            for own in (replica for replica in others if replica.coordinates):
                told = f"Driving is only at the run's own service: {own.http}"
                await socket.send_text(Refusal(detail=told).model_dump_json())
            await _sit(socket, served, person.name, admit)
        except tuple(_CLOSE_CODES) as error:
            await socket.close(_CLOSE_CODES[type(error)])


async def _token(socket: WebSocket) -> str:
    try:
        return Greeting.model_validate_json(await asyncio.wait_for(_text(socket), _GREETING_SECONDS)).token
    except (TimeoutError, ValidationError):
        return ""


async def _text(socket: WebSocket) -> str:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    return message.get("text") or ""


async def _sit(socket: WebSocket, served: Served, labeler: str, admit: Callable[[], Awaitable[object]]) -> None:
    """`admit` is asked again and again, so that revoking a token also ends a connection that is open."""
    seat = served.stations.join(labeler)
    tasks = [asyncio.create_task(work(socket, served, seat, admit)) for work in (_show, _listen)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*done)
    finally:
        served.stations.leave(seat)
        for task in tasks:
            task.cancel()


async def _show(socket: WebSocket, served: Served, seat: Seat, admit: Callable[[], Awaitable[object]]) -> None:
    shown: object = object()
    while True:
        await admit()
        seat.changed.clear()
        if (station := served.stations.shown_to(seat)) is not shown:
            shown = station
            await socket.send_text((_frame(served.spaces, station) if station else LiveWait()).model_dump_json())
        await changes.wait(seat.changed, _RECHECK_SECONDS)


async def _listen(socket: WebSocket, served: Served, seat: Seat, admit: Callable[[], Awaitable[object]]) -> None:
    while True:
        text = await _text(socket)
        await admit()
        try:
            answer = LiveAnswer.model_validate_json(text)
            action = None if answer.action is None else action_from_list(served.spaces, answer.action)
            served.stations.answer(seat, answer.frame, action)
        except (InputError, ValidationError) as error:
            await socket.send_text(Refusal(detail=str(error)[:1000]).model_dump_json())


def _frame(spaces: Spaces, station: Station) -> LiveFrame:
    row = station.frame
    return LiveFrame(
        **dict(frames.moment(spaces, row, 0)),
        **{name: row[name].item() for name in ("id", "station", "episode", "episode_return", "called")},
        proposal=frames.flat(row["proposal"]) if station.may_pass else None,
    )
