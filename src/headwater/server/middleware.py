"""What every request passes through before a route sees it."""

from __future__ import annotations

from urllib.parse import urlsplit

from msgspec import Struct
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from headwater.server.answers import RefusalError, failure_response
from headwater.server.bundle import CONTENT_POLICY

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "content-security-policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-resource-policy": "same-origin",
}


class ServerPolicy(Struct, frozen=True):
    """Who may do what on this server."""

    token: str
    read_only: bool = False
    hosts: tuple[str, ...] = ()
    """Names besides loopback's under which a proxy or a tunnel passes requests on."""


class RequestGuard:
    """Refuses requests from other sites' pages, and adds the security headers to each response.

    It checks Host against a name that is rebound to loopback, and Origin against the rest.
    """

    def __init__(self, app: ASGIApp, policy: ServerPolicy) -> None:
        self._app = app
        self._proxies = {host.lower() for host in policy.hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # The browser may keep the app, compiled, but nothing of the project.
                headers["cache-control"] = "no-cache" if scope["path"].startswith("/assets/") else "no-store"
            await send(message)

        refusal = self._refusal(Headers(scope=scope)) if scope["type"] == "http" else None
        app = failure_response(refusal) if refusal else self._app
        await app(scope, receive, send_with_headers)

    def _refusal(self, headers: Headers) -> RefusalError | None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if _host_name(f"//{host}") not in (*_LOOPBACK, *self._proxies):
            return RefusalError(403, "this server does not answer to that host name", "name it with --allow-host")
        is_own = origin is None or origin.lower() in (f"http://{host.lower()}", f"https://{host.lower()}")
        if not is_own and _host_name(origin or "") not in self._proxies:
            return RefusalError(403, "requests from other sites are refused")
        return None


def _host_name(address: str) -> str | None:
    try:
        return None if "@" in address else urlsplit(address).hostname
    except ValueError:
        return None
