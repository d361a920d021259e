"""The service over HTTP: JSON, its OpenAPI description, and Prometheus metrics."""

from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import APIKeyQuery, HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

from rondel_core import errors
from rondel_core.status import RoundStatus, RunStatus
from rondel_services import metrics
from rondel_services.auth import require_token
from rondel_services.service import Service

_STATUS_CODES: dict[type[Exception], int] = {
    errors.InputError: 400,
    errors.AuthError: 401,
    errors.NotFoundError: 404,
    errors.ConflictError: 409,
    errors.BusyError: 429,
    errors.UnavailableError: 503,
}
_IN_LINK = APIKeyQuery(name="token", auto_error=False)


def create_app(service: Service, token: str) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet, so they stay off.
    app = FastAPI(title="Rondel", version=version("rondel"), docs_url=None, redoc_url=None, openapi_url=None)
    app.add_exception_handler(errors.RondelError, _explain)

    async def authorised(request: Request, from_link: Annotated[str | None, Depends(_IN_LINK)]) -> None:
        require_token(token, request.headers.get("authorization"), from_link)

    guarded = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(authorised)])

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Whether the service is up. It needs no token."""
        return {"status": "ok"}

    @guarded.get("/", include_in_schema=False)
    @guarded.get("/api/runs")
    async def list_runs() -> list[RunStatus]:
        """Every run in the database, newest first."""
        return await service.list_runs()

    @guarded.get("/api/runs/{run_id}")
    async def get_run(run_id: str) -> RunStatus:
        return await service.status(run_id)

    @guarded.get("/api/runs/{run_id}/rounds")
    async def list_rounds(run_id: str) -> tuple[RoundStatus, ...]:
        return (await service.status(run_id)).rounds

    @guarded.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        """Every run's figures, for Prometheus."""
        return Response(metrics.exposition(await service.list_runs()), media_type=CONTENT_TYPE_LATEST)

    @guarded.get("/openapi.json", include_in_schema=False)
    async def describe() -> dict[str, Any]:
        return app.openapi()

    app.include_router(guarded)
    return app


async def _explain(_: Request, error: Exception) -> Response:
    code = next((code for kind, code in _STATUS_CODES.items() if isinstance(error, kind)), 500)
    return JSONResponse({"detail": str(error)}, code, {"WWW-Authenticate": "Bearer"} if code == 401 else None)
