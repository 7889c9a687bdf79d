"""Compares the published tables with a fresh build."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.api.commands.request import Selection, selected_nodes
from headwater.errors import Problem, refuse_errors
from headwater.planner.plan import Plan, Request
from headwater.planner.sites import sites_of
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.secrets.hide import redacted, redactor
from headwater.queries.staleness import Cause, causes
from headwater.runner.context import RunContext
from headwater.runner.from_scratch.build import read_by_python
from headwater.runner.from_scratch.compare import Unmatched
from headwater.runner.from_scratch.findings import Finding, FromScratchCheck
from headwater.runner.privacy.errors import HIDDEN, Privacy
from headwater.runner.privacy.samples import value_text
from headwater.runner.publish.cleanup import lease_of
from headwater.runner.tracking.tracker import Tracker
from headwater.warehouse.state.format import SCHEMA
from headwater.workspace.locations import location_of, warn_if_only_prod
from headwater.workspace.workspace import Workspace

_NOT_JUDGED = ("source", "script", "view", "ephemeral", "function")


class ComparedTable(Struct, frozen=True, kw_only=True):
    """How one published table compares with a fresh build."""

    name: str
    status: Literal["same", "differs", "stale", "edited", "skipped", "error"]
    """`stale` and `edited` differ too, but their sources or their files have changed since they were built."""
    reason: str | None = None
    missing_rows: int = 0
    """Those that only the fresh build has."""
    extra_rows: int = 0
    missing_columns: tuple[str, ...] = ()
    extra_columns: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """The columns that differ between any two builds."""
    missing_samples: tuple[dict[str, str], ...] = ()
    """A few rows, with their values as text. There are none behind a policy, or after an edit."""
    extra_samples: tuple[dict[str, str], ...] = ()


class FromScratchReport(Struct, frozen=True, kw_only=True):
    """The results of `check --from-scratch`, by table."""

    environment: str
    ok: bool
    models: tuple[ComparedTable, ...]
    problems: tuple[Problem, ...] = ()


def check_from_scratch(workspace: Workspace, request: Request, selection: Selection) -> FromScratchReport:
    """Build the selected tables and all their ancestors aside, and compare."""
    graph, config = workspace.graph, workspace.config
    names = selected_nodes(workspace, selection)
    judged = [name for name in names if graph.nodes[name].materialized not in _NOT_JUDGED]
    upstream = graph.ancestors(judged)
    refuse_errors(workspace.problems(upstream))
    warehouse = workspace.warehouse()
    with _leased(workspace, request, upstream) as found:
        warn_if_only_prod(workspace, found)
        sources = (name for name in upstream if graph.nodes[name].source)
        locations = {name: at for name in sources if (at := location_of(workspace, found, name))}
        context = RunContext(
            config=config,
            warehouse=warehouse,
            request=request,
            locations=locations,
            project=graph,
            tracker=Tracker(Plan(request=request, steps={}), found, warehouse.engines),
            emit=lambda _event: None,
        )
        findings = FromScratchCheck(context, locations, found).findings(set(judged))
        differing = [name for name, each in findings.items() if each.status == "differs"]
        explained = causes(workspace, request, found, differing) if differing else {}
    shown = _Shown(workspace, found)
    return FromScratchReport(
        environment=request.environment,
        ok=all(each.status in ("same", "skipped") for each in findings.values()),
        models=tuple(shown.table(name, each, explained.get(name)) for name, each in findings.items()),
        problems=tuple(redacted(problem, config) for each in findings.values() for problem in each.problems),
    )


@contextmanager
def _leased(workspace: Workspace, request: Request, models: set[str]) -> Iterator[WarehouseState]:
    """Give the state, and keep other runs from dropping or rewriting the versions of these models meanwhile."""
    graph, warehouse, key = workspace.graph, workspace.warehouse(), request.nonce
    sites = sites_of(graph, models)
    lasting = {graph.nodes[name].stored_at for name in models & read_by_python(graph) if graph.nodes[name].model}
    with warehouse.locks.alive(key):
        with warehouse.locks.project():
            found = WarehouseState(*warehouse.read(sites), request.environment)
            needs = [id_ for name in models if (v := found.readable(name)) for id_ in (v.id, v.store) if id_]
            warehouse.prepare([site.relation(SCHEMA, "") for site in lasting], sites)
            lease = lease_of(warehouse, key, needs, sites)
            lease = replace(lease, sites=tuple(sorted({*lease.sites, *lasting})))
            is_needed = bool(lease.sites) or not warehouse.is_alone
            with warehouse.ledger.state_transaction() as state:
                state.leases.add({key: lease} if is_needed else {})
        warehouse.engines.name_run(key)
        yield found
        with warehouse.ledger.state_transaction() as state:
            state.leases.remove([key] if is_needed else [])


class _Shown:
    """Turns findings into what may be shown."""

    def __init__(self, workspace: Workspace, found: WarehouseState) -> None:
        graph = workspace.graph
        guarded = (
            name
            for name, node in graph.nodes.items()
            if node.guard.is_sealed or ((shown := found.publication(name)) and shown.guard.is_sealed)
        )
        self._behind_policy = graph.descendants(guarded)
        self._privacy = Privacy(graph)
        self._redact: Callable[[str], str] = redactor(workspace.config)

    def table(self, name: str, finding: Finding, cause: Cause | None) -> ComparedTable:
        difference = finding.difference
        status, why = cause if cause and difference else (finding.status, None)
        # Other code may have put personal data in a column that has none now.
        has_samples = name not in self._behind_policy and status != "edited"
        return ComparedTable(
            name=name,
            status=status,
            reason="; ".join(filter(None, (why, finding.note))) or None,
            missing_rows=difference.missing.rows,
            extra_rows=difference.extra.rows,
            missing_columns=difference.missing_columns,
            extra_columns=difference.extra_columns,
            left_out=finding.left_out,
            missing_samples=self._samples(name, difference.missing) if has_samples else (),
            extra_samples=self._samples(name, difference.extra) if has_samples else (),
        )

    def _samples(self, table: str, rows: Unmatched) -> tuple[dict[str, str], ...]:
        def text(column: str, value: object) -> str:
            if self._privacy.hides(table, column):
                return HIDDEN
            # Before it is cut short, which could leave a piece of a secret.
            whole = str(value)
            return value_text(value if (safe := self._redact(whole)) == whole else safe)

        return tuple({column: text(column, value) for column, value in row.items()} for row in rows.samples)
