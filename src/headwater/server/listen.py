"""Serves the application on loopback."""

from __future__ import annotations

import secrets
import socket
from collections.abc import Sequence
from contextlib import nullcontext

import uvicorn

from headwater.api.project import Project
from headwater.errors import error
from headwater.server.app import application
from headwater.server.middleware import ServerPolicy
from headwater.workspace.live import LiveWorkspace

_LOOPBACK = "127.0.0.1"


class Server:
    """The web server. It binds its port when it is made, so its link works at once."""

    def __init__(
        self, project: Project | None, port: int, *, read_only: bool = False, hosts: Sequence[str] = ()
    ) -> None:
        try:
            self._socket = socket.create_server((_LOOPBACK, port))
        except OSError as failure:
            reason = (failure.strerror or str(failure)).partition(" (")[0].lower()
            raise error(f"cannot listen on port {port}: {reason}", hint="--port 0 picks a free one") from None
        # Accepted sockets inherit this. Without it, each answer's body waits 40 ms behind its headers.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._live = LiveWorkspace(project.options) if project else None
        self.token = secrets.token_urlsafe(24)
        self.address = f"http://{_LOOPBACK}:{self._socket.getsockname()[1]}"
        # A dbt project is only read.
        read_only = read_only or bool(project and project.manifest)
        app = application(self._live, ServerPolicy(self.token, read_only, tuple(hosts)))
        # A log of requests would hold the token.
        config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none", lifespan="off")
        self._server = uvicorn.Server(config)

    @property
    def link(self) -> str:
        """The address to open, with the token."""
        return f"{self.address}/?token={self.token}"

    def run(self) -> None:
        """Serve until `stop` or Ctrl-C."""
        with self._socket, self._live.watched() if self._live else nullcontext():
            self._server.run([self._socket])

    def stop(self) -> None:
        """Make `run` return. Call it from another thread."""
        self._server.should_exit = True
