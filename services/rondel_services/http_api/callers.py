"""What endpoints depend on: the service, and a caller with a role."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from rondel_core.people import Person, Role
from rondel_services.auth import Access
from rondel_services.service import Service

_IN_HEADER = HTTPBearer(auto_error=False)


def _requiring(role: Role) -> Callable[..., Awaitable[Person]]:
    async def caller(
        request: Request, header: Annotated[HTTPAuthorizationCredentials | None, Depends(_IN_HEADER)]
    ) -> Person:
        access: Access = request.app.state.access
        return await access.admit(header.credentials if header else request.query_params.get("token", ""), role)

    return caller


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


viewer, labeler, admin = map(_requiring, Role)
TheService = Annotated[Service, Depends(_service)]
