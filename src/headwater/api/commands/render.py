"""A model's SQL as the engine would get it."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from headwater.compiler.sources import schema_of
from headwater.errors import error, refuse_errors
from headwater.files.sources.read import read_source_sql
from headwater.graph.graph import Node
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.names import published_name
from headwater.project.model import THIS
from headwater.project.secrets import redact
from headwater.project.templates.render import RunValues, render_for_run
from headwater.sql.names import Relation, Site
from headwater.sql.quote import quote_identifier
from headwater.sql.text import SqlError, Statement
from headwater.workspace.locations import model_named, warehouse_of
from headwater.workspace.workspace import Workspace


def render(workspace: Workspace, name: str, now: datetime | None, *, expand_stars: bool) -> str:
    """Parents stand under their published names, which outlast the stored ones that a run splices in."""
    node, config = model_named(workspace, name), workspace.config
    dialect = workspace.catalog.dialect(node.runs_at)
    refuse_errors(workspace.problems([node.name]))
    statement = statement_at(workspace, node, now or datetime.now(UTC), expand_stars=expand_stars)
    places = {parts: _published(workspace, parent) for parts, parent in node.bindings}
    text = _filled(statement, places, dialect).replace(THIS, _quoted(_published(workspace, node.name), dialect))
    return redact(textwrap.dedent(text).strip(), config)


def statement_at(workspace: Workspace, node: Node, now: datetime, *, expand_stars: bool = False) -> Statement:
    """A model's SQL as a first build at this moment would render it, for the last whole interval."""
    model, statement = node.model, node.statement
    if model is None or statement is None:
        raise error(f"{node.name} is not made of SQL", hint="`render` is for a .sql model")
    sql, config, dialect = model.sql, workspace.config, workspace.catalog.dialect(node.runs_at)
    if model.run_values:
        calendar = model.settings.incremental and Calendar(model.settings.incremental, config.timezone)
        last = max(1, calendar.number(now)) if calendar else 0
        interval = (calendar.boundary(last - 1), calendar.boundary(last)) if calendar else (None, None)
        sql = render_for_run(model, config, RunValues(THIS, now, False, *interval))
    if expand_stars:
        sql = _expanded(workspace, node, sql)
    if sql != model.sql:
        from headwater.compiler.parse import rendered_statements

        bound = [parts for parts, _ in node.bindings]
        [statement] = rendered_statements(sql, (model.dialect, dialect), bound, parsed=model.settings.parse)
    return statement


def _expanded(workspace: Workspace, node: Node, sql: str) -> str:
    from headwater.lineage.expand_stars import expand_stars
    from headwater.sql.parser import parse

    assert node.model is not None
    shapes = {
        parts: schema_of(workspace.graph.nodes[name]) for parts, name in node.bindings if name in workspace.graph.nodes
    }
    try:
        return expand_stars(parse(sql, node.model.dialect)[0], sql, node.model.dialect, shapes.get)
    except SqlError as failure:
        raise error(failure.message, node.model.position(failure.span), failure.hint) from None


def _published(workspace: Workspace, name: str) -> Relation | str:
    node = workspace.graph.nodes.get(name)
    if node and node.source and node.source.path:
        return read_source_sql(workspace.config.root, node.source)
    if node is None or node.model is None:
        return workspace.catalog.address(name)[0].relation(*name.split(".")[-2:])
    is_hidden = not node.model.settings.is_published
    if is_hidden and workspace.engine.exists() and (version := warehouse_of(workspace).readable(name)):
        return version.relation
    limit = workspace.engines.at(Site(node.stored_at.connection)).traits.name_limit
    return published_name(node.model.schema, node.model.table, workspace.config.environment, limit, node.stored_at)


def _filled(statement: Statement, places: Mapping[tuple[str, ...], Relation | str], dialect: str) -> str:
    """A name that already says its table stays as the user wrote it."""
    if all(hole.table for hole in statement.holes):
        as_written = {parts for parts, place in places.items() if ".".join(parts) == str(place)}
        statement = replace(statement, holes=tuple(hole for hole in statement.holes if hole.table not in as_written))
    return statement.fill({parts: _quoted(place, dialect) for parts, place in places.items()})


def _quoted(place: Relation | str, dialect: str) -> str:
    if isinstance(place, str):
        return place
    return ".".join(quote_identifier(part, dialect) for part in (place.database, place.schema, place.name) if part)
