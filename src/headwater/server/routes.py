"""A route as a value: a plain function, and who may call it."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Mapping
from typing import Any, Literal

from msgspec import Struct
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from headwater.server.answers import RefusalError, body_of, json_response
from headwater.server.applies import Applies
from headwater.server.middleware import ServerPolicy
from headwater.server.views.editor import Drafts
from headwater.workspace.live import LiveWorkspace


class ServedProject:
    """What the server keeps of its project between requests."""

    def __init__(self, live: LiveWorkspace) -> None:
        self.live = live
        self.applies = Applies(live)
        self.drafts = Drafts(live)


class Call(Struct, frozen=True):
    """A request that has been let in."""

    project: ServedProject | None
    policy: ServerPolicy
    has_token: bool
    parameters: Mapping[str, str]
    body: Any

    @property
    def served(self) -> ServedProject:
        if self.project is None:
            raise RefusalError(404, "this server has no project", "start it in a project's folder, or use --project")
        return self.project

    @property
    def live(self) -> LiveWorkspace:
        return self.served.live

    def parameter(self, name: str) -> str:
        if name not in self.parameters:
            raise RefusalError(400, f"the parameter `{name}` is missing")
        return self.parameters[name]


class Endpoint(Struct, frozen=True):
    """A route: the function that answers it, and what the caller needs."""

    method: Literal["GET", "POST", "PUT"]
    path: str
    answer: Callable[[Call], object]
    needs: Literal["nothing", "token", "writing"] = "nothing"
    """`writing` is the token, on a server that is not read-only."""
    takes: type[Struct] | None = None
    gives: type[Struct] | None = None
    """The type of the answer. Only the documented routes state it."""


def route(endpoint: Endpoint, project: ServedProject | None, policy: ServerPolicy) -> Route:
    """Make the Starlette route, which checks the token and decodes the body before it calls the endpoint."""

    def respond(call: Call) -> Response:
        answer = endpoint.answer(call)
        return answer if isinstance(answer, Response) else json_response(answer)

    async def handle(request: Request) -> Response:
        has_token = _has_token(request, policy.token)
        if endpoint.needs == "writing" and policy.read_only:
            raise RefusalError(403, "this server is read-only", "start it without --read-only")
        if endpoint.needs != "nothing" and not has_token:
            raise RefusalError(401, "this needs the token", "open the link that `headwater serve` printed")
        body = await body_of(request, endpoint.takes) if endpoint.takes else None
        parameters = {**request.query_params, **request.path_params}
        return await run_in_threadpool(respond, Call(project, policy, has_token, parameters, body))

    # A quoted name may hold a slash.
    return Route(endpoint.path.replace("{name}", "{name:path}"), handle, methods=[endpoint.method])


def _has_token(request: Request, token: str) -> bool:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    given = bearer.strip() if scheme.lower() == "bearer" else request.query_params.get("token", "")
    return secrets.compare_digest(given.encode(), token.encode())
