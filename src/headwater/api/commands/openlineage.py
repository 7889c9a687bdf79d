"""Wraps a run so that it is reported to an OpenLineage collector. A failure to report is only a warning."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from headwater.api.results import RunResult
from headwater.errors import HeadwaterError, Problem
from headwater.openlineage.report import LineageReport
from headwater.planner.plan import Request
from headwater.project.extras import require_extra
from headwater.warehouse.events import Notice
from headwater.workspace.workspace import Workspace


def reported(build: Callable[[], RunResult], workspace: Workspace, request: Request) -> RunResult:
    """Call `build`, and report it. If the client cannot be used, build all the same and add a warning."""
    try:
        require_extra("openlineage", "openlineage", "reporting lineage")
        report = LineageReport(workspace, request)
    except HeadwaterError as failure:
        warning = replace(failure.problems[0], severity="warning")
    except ImportError as failure:
        hint = "install a newer one: pip install --upgrade openlineage-python"
        warning = Problem(f"the OpenLineage client cannot be used: {failure}", hint=hint, severity="warning")
    else:
        return _followed(build, workspace, report)
    return _with_warning(build(), warning)


def _followed(build: Callable[[], RunResult], workspace: Workspace, report: LineageReport) -> RunResult:
    workspace.listeners.append(report.on_event)
    try:
        result = build()
    except BaseException as failure:
        if warning := report.end(failure):
            workspace.emit(Notice(warning))
        raise
    return _with_warning(result, report.end(result))


def _with_warning(result: RunResult, warning: Problem | None) -> RunResult:
    return replace(result, problems=(*result.problems, warning)) if warning else result
