"""Chooses which of a model's hooks may run in an environment."""

from __future__ import annotations

from headwater.graph.graph import Hook, Node
from headwater.planner.plan import Request
from headwater.sql.names import ObjectKind


def hooks_to_run(node: Node, kind: ObjectKind, request: Request) -> tuple[Hook, ...]:
    """Return the hooks to run on a build of that kind: all in prod, and elsewhere those that write only the build.

    Rows that are written to a view land in the tables that it reads, which may be prod's.
    """
    if request.is_prod:
        return node.hooks
    return tuple(hook for hook in node.hooks if not hook.writes_elsewhere and (kind == "table" or not hook.writes_rows))
