"""Makes `run` and `plan` build from a sample."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from headwater.errors import Problem, error, refuse_errors
from headwater.project.settings.samples import Sample, read_sample
from headwater.records import PROD
from headwater.workspace.workspace import Workspace


def take_sample(workspace: Workspace, written: str | Sequence[str], *, empty: bool) -> bool:
    """Compile the workspace for the sample that the flags or the environment ask for. Return whether there is one."""
    written = [written] if isinstance(written, str) else written
    if written and empty:
        raise error("--sample and --empty do not go together", hint="keep one")
    sample = Sample() if empty else read_sample(written) if written else workspace.config.sample
    if sample is None:
        return False
    if workspace.config.environment == PROD:
        raise error("prod is never built from a sample", hint="name another environment, as in --env dev")
    # A model that does not compile hides its joins.
    refuse_errors(workspace.graph.problems if sample.shares and workspace.config.dbt is None else ())
    workspace.graph = graph = workspace.compiler.with_sample(sample)
    cut = workspace.compiler.names.instead
    read = {parent for node in graph.nodes.values() for parent in node.parents} - cut.keys()
    if whole := [
        name for name, node in graph.nodes.items() if name in read and node.materialized in ("source", "seed")
    ]:
        notice = Problem(f"sampled {', '.join(cut)}; read whole: {', '.join(whole)}", severity="warning")
        workspace.graph = replace(graph, project_problems=(*graph.project_problems, notice))
    return True
