"""What a command is asked to do: its request, and the nodes that it selects."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from headwater.graph.selectors import select
from headwater.planner.plan import Request
from headwater.project.settings.config import Config
from headwater.workspace.workspace import Workspace


class Selection(Struct, frozen=True):
    selectors: Sequence[str] = ()
    exclude: Sequence[str] = ()
    recursive: bool = False


def new_request(config: Config, now: datetime | None, *, run_id: str | None = None, **asked: Any) -> Request:
    """Return a request with a new id, at `now` or else at the present time."""
    wall_time = time.time()
    started = datetime.fromtimestamp(wall_time, UTC)
    # Runs are listed in the order of these.
    nonce = f"{started:%Y%m%dT%H%M%S.%f}-{secrets.token_hex(3)}"
    return Request(
        environment=config.environment,
        nonce=nonce,
        run_id=run_id or nonce,
        now=now or started,
        wall_time=wall_time,
        timezone=config.timezone,
        **asked,
    )


def selected_nodes(workspace: Workspace, selection: Selection) -> list[str]:
    """Return the names of the nodes that a selection matches, parents first."""

    def changed() -> list[str]:
        from headwater.workspace.planning.inputs import Planning

        if not workspace.engine.exists():
            return [name for name, node in workspace.graph.nodes.items() if node.model]
        warehouse = workspace.warehouse()
        planning = Planning(workspace, warehouse, new_request(workspace.config, None, command="plan"))
        with warehouse.locks.project():
            found = planning.read_state()
            changes = planning.plan(found, planning.scope(found, None)).changes
        return [change.model for change in changes if change.change in ("added", "modified")]

    return select(workspace.graph, selection.selectors, selection.exclude, changed=changed, root=workspace.config.root)
