"""The routes, the page and the guard, put together."""

from __future__ import annotations

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from headwater.errors import HeadwaterError
from headwater.server import bundle, private, public
from headwater.server.answers import RefusalError, failure_response
from headwater.server.middleware import RequestGuard, ServerPolicy
from headwater.server.openapi import reference_page, specification
from headwater.server.routes import Endpoint, ServedProject, route
from headwater.workspace.live import LiveWorkspace

_PAGES = (
    Endpoint("GET", "/", lambda _: HTMLResponse(bundle.index_page(static=False))),
    Endpoint("GET", "/api/openapi.json", lambda _: specification(public.ENDPOINTS)),
    *(
        Endpoint("GET", path, lambda _: HTMLResponse(reference_page(specification(public.ENDPOINTS))))
        for path in ("/api", "/api/docs")
    ),
)


def application(project: LiveWorkspace | None, policy: ServerPolicy) -> ASGIApp:
    """Build the web application. Without a project it serves only the playground."""
    served = ServedProject(project) if project else None
    routes: list[BaseRoute] = [
        route(endpoint, served, policy) for endpoint in (*_PAGES, *public.ENDPOINTS, *private.ENDPOINTS)
    ]
    if bundle.is_built():
        routes.append(Mount("/assets", StaticFiles(directory=bundle.FOLDER)))

    def failed(request: Request, failure: Exception) -> Response:
        if isinstance(failure, HTTPException):
            failure = RefusalError(failure.status_code, f"{request.method}: {failure.detail.lower()}", "see /api/docs")
        return failure_response(failure)

    handlers = dict.fromkeys((HeadwaterError, HTTPException, Exception), failed)
    return RequestGuard(Starlette(routes=routes, exception_handlers=handlers), policy)
