"""Builds models into temporary objects, each by its whole query over its freshly built parents.

Nothing here knows of stamps, digests or keys, so a fault in those cannot hide in both sides of the comparison.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from headwater.compiler.model_sql import subquery
from headwater.engines.protocol import EngineError
from headwater.errors import HeadwaterError
from headwater.graph.graph import Graph, Node
from headwater.planner.incremental.batches import reads_range
from headwater.planner.incremental.watch import is_snapshot
from headwater.planner.intervals.calendar import LONG_AGO, Calendar, common, without
from headwater.planner.steps import CheckStep
from headwater.records import Interval, Store, Version
from headwater.runner.confinement import Confinement
from headwater.runner.context import RunContext
from headwater.runner.incremental.times import in_range
from headwater.runner.job import Job
from headwater.runner.model_errors import ModelErrors
from headwater.runner.model_rows import result_of
from headwater.runner.sessions import Sessions
from headwater.runner.working_tables import working_name
from headwater.sql.columns import by_name
from headwater.sql.names import ObjectKind, Relation, site_of
from headwater.warehouse.state.format import SCHEMA

_UNITED_AT_ONCE = 50


def read_by_python(graph: Graph) -> set[str]:
    """Return the parents of Python models. Those stream from another session, which sees no temporary table."""
    return {
        name for node in graph.nodes.values() if node.model and node.model.language == "python" for name in node.parents
    }


def kept_intervals(store: Store | None) -> list[Interval]:
    """Return the intervals that the query cannot give again: purged, written by earlier logic, or taken over."""
    if store is None:
        return []
    sight = store.sight
    ends = (store.frozen_until, sight.purged_until if sight else store.adopted_until)
    return common([*((LONG_AGO, end) for end in ends if end), *(sight.inherited if sight else ())], store.intervals)


class FreshBuild:
    """The temporary objects of one check. They are on one session for each connection, and go with it."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.sessions = Sessions(context.warehouse.engines, context.request.nonce, "check", context.emit)
        self._lasting: list[Relation] = []
        self._read_by_python = read_by_python(context.project)

    def obstacle(self, node: Node) -> str | None:
        """Say why a model cannot be built again without effects, if so."""
        model, context = node.model, self._context
        assert model is not None
        if model.function:
            return "it is a function"
        if model.keeps_history or (model.language == "sql" and is_snapshot(context.project, node)):
            return "it keeps history"
        if any(
            hook.writes_rows or (hook.before and not (hook.writes_elsewhere or hook.writes_this)) for hook in node.hooks
        ):
            return "its rows depend on its hooks, which are not run"
        outside_prod = replace(context, request=replace(context.request, environment=""))
        confinement = Confinement(outside_prod, node, ModelErrors(node, context.config, context.project))
        try:
            confinement.require_harmless_query(
                model.sql if model.language == "sql" else "", node.runs_at, is_compiled=True
            )
        except HeadwaterError:
            return "it calls a function that writes"
        return None

    def build(self, node: Node, published: Version | None, store: Store | None) -> Relation:
        """Build a model. One by interval gets those that its `store` has done."""
        context, built_at = self._context, (store and store.written_at) or (published and published.built_at)
        job = Job(
            replace(context, request=replace(context.request, now=built_at or context.request.now)),
            CheckStep(name=node.name, node=node, reason="built from scratch"),
        )
        job.sessions, self.sessions.is_sealed = self.sessions, node.guard.is_sealed
        # A model that reads its own table keeps history, so no query here names it.
        this = job.site.relation(SCHEMA, "")
        if job.model.settings.incremental:
            built = self._by_interval(job, this, store)
        else:
            with result_of(job, this, job.values()) as query:
                built = self.sessions.stage("fresh", job.site, query, self._kind(job))
        return self._visible(job, built) if node.name in self._read_by_python else built

    def close(self) -> None:
        for table in self._lasting:
            with suppress(EngineError):
                self.sessions.at(table.site).drop(table, "table")
        self.sessions.tidy_up()
        self.sessions.release(reusable=False)

    def _kind(self, job: Job) -> ObjectKind:
        is_view = job.node.materialized in ("view", "ephemeral") and job.model.language == "sql"
        return "view" if is_view and not job.sql.crosses_connections else "table"

    def _by_interval(self, job: Job, this: Relation, store: Store | None) -> Relation:
        incremental, request, session = job.model.settings.incremental, job.context.request, job.session
        assert incremental is not None
        calendar, kept = Calendar(incremental, request.timezone), kept_intervals(store)
        done = without(store.intervals if store and store.starts_at else calendar.complete(request.now), kept)
        done += without(calendar.current(request.now), done)
        batches = list(calendar.batches(done, incremental.batch_size, are_ranges=reads_range(job.model)))
        parts: list[Relation] = []
        for batch in batches or [(calendar.start, calendar.boundary(1))]:
            with result_of(job, this, job.values(is_incremental=bool(parts), batch=batch)) as query:
                columns = by_name(session.describe(query))
                dated = columns[job.errors.column(incremental.time_column or "", columns, "incremental", "time_column")]
                within = in_range(session, calendar, dated.name, dated.type, batch) if batches else "1 = 0"
                parts.append(self.sessions.stage("fresh", job.site, f"SELECT * FROM {subquery(query)} WHERE {within}"))
            parts = [self._united(job, parts)] if len(parts) == _UNITED_AT_ONCE else parts
        if store and kept:
            stored = by_name(self.sessions.at(store.relation.site).columns(store.relation))
            items = (
                session.quote(stored[n].name) if n in stored else f"CAST(NULL AS {c.type})" for n, c in columns.items()
            )
            dated = stored.get(dated.name, dated)
            within = " OR ".join(f"({in_range(session, calendar, dated.name, dated.type, span)})" for span in kept)
            table = self.sessions.readable(store.relation, job.site)
            return self._united(job, parts, f"SELECT {', '.join(items)} FROM {table} AS headwater_kept WHERE {within}")
        return self._united(job, parts) if parts[1:] else parts[0]

    def _united(self, job: Job, parts: Sequence[Relation], *more: str) -> Relation:
        queries = (*(f"SELECT * FROM {job.session.qualify(part)}" for part in parts), *more)
        united = self.sessions.stage("fresh", job.site, " UNION ALL ".join(queries))
        for part in parts:
            self.sessions.discard(part)
        return united

    def _visible(self, job: Job, built: Relation) -> Relation:
        """Return the same rows in a table that other sessions see. The lease has it dropped after a kill."""
        if built.schema:
            return built
        table = site_of(built).relation(SCHEMA, working_name("headwater_fresh", self._context.request.nonce))
        self._lasting.append(table)
        rows = f"SELECT * FROM {job.session.qualify(built)}"
        job.session.create(table, "table", f"{rows} LIMIT 0")
        job.seal(table)
        job.session.insert(table, [column.name for column in job.session.columns(built)], rows)
        return table
