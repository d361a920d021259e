"""The service over HTTP: the console, JSON with its OpenAPI description, and Prometheus metrics."""

import asyncio
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from rondel_core import errors
from rondel_services.auth import Access
from rondel_services.http_api import admin, live, teaching, watching
from rondel_services.http_api.callers import viewer
from rondel_services.http_api.fence import MAX_BODY_BYTES, Fence
from rondel_services.service import Service

__all__ = ["MAX_BODY_BYTES", "create_app"]

_CONSOLE = Path(__file__).parents[1] / "console"


def create_app(service: Service, access: Access) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet, so they stay off.
    app = FastAPI(title="Rondel", version=version("rondel"), docs_url=None, redoc_url=None, openapi_url=None)
    app.state.service, app.state.access = service, access
    app.add_exception_handler(errors.RondelError, _explain)
    app.add_exception_handler(RequestValidationError, _explain_fields)
    app.add_middleware(Fence)
    for part in (watching, teaching, live, admin):
        app.include_router(part.router)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """Whether the service is up. It needs no token."""
        return {"status": "ok"}

    @app.get("/readyz")
    async def readiness() -> dict[str, str]:
        """Whether its database answers too. It needs no token."""
        try:
            await asyncio.to_thread(service.db.ping)
        except errors.UnavailableError:
            # The cause names the database, which is not for callers with no token.
            raise errors.UnavailableError("The database does not answer.") from None
        return {"status": "ok"}

    @app.get("/openapi.json", include_in_schema=False, dependencies=[Depends(viewer)])
    async def describe() -> dict[str, Any]:
        return app.openapi()

    # The console's files hold no data, so they need no token.
    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_CONSOLE / "index.html")

    @app.get("/vendor/plotly.min.js", include_in_schema=False)
    async def charts() -> Response:
        plotly = find_spec("plotly")
        assert plotly and plotly.origin  # noqa: PT018
        return FileResponse(Path(plotly.origin).with_name("package_data") / "plotly.min.js")

    app.mount("/console", StaticFiles(directory=_CONSOLE))
    return app


async def _explain(_: Request, error: Exception) -> Response:
    code = next((code for kind, code in errors.HTTP_STATUS.items() if isinstance(error, kind)), 500)
    detail = str(error).encode(errors="replace").decode()
    return JSONResponse({"detail": detail}, code, {"WWW-Authenticate": "Bearer"} if code == 401 else None)


async def _explain_fields(request: Request, error: Exception) -> Response:
    """One line of text, like every other error. FastAPI's own reply fails on a request that holds NaN."""
    assert isinstance(error, RequestValidationError)
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors())
    return await _explain(request, errors.InputError(" ".join(faults)[:1000]))
