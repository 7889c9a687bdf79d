"""Which of a model's hooks may run in an environment."""

from __future__ import annotations

from headwater.compiler.graph import Node
from headwater.compiler.hooks import Hook
from headwater.planner.plan import Request
from headwater.sql.names import ObjectKind


def hooks_to_run(node: Node, kind: ObjectKind, request: Request) -> tuple[Hook, ...]:
    """Return the hooks to run on a build of that kind: all in prod, and elsewhere those that write nothing else."""
    return tuple(hook for hook in node.hooks if request.is_prod or not hook.writes_elsewhere)
