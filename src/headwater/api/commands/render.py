"""Shows a model's SQL as the engine would get it."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import UTC, datetime
from functools import partial

from msgspec.structs import replace

from headwater.compiler.model_sql import PreparedModel, prepare_model
from headwater.compiler.sources import schema_of
from headwater.errors import HeadwaterError, Problem, error, refuse_errors
from headwater.files.sources.read import read_source_sql
from headwater.graph.graph import Node
from headwater.planner.names import published_name
from headwater.project.secrets.hide import redact
from headwater.sql.names import Relation, Site
from headwater.sql.quote import quote_identifier
from headwater.sql.text import SqlError, Statement
from headwater.warehouse.events import Notice
from headwater.workspace.locations import model_named, warehouse_of
from headwater.workspace.renderings import published_asker, values_at, with_any_rendering
from headwater.workspace.workspace import Workspace


def render(workspace: Workspace, name: str, now: datetime | None, *, expand_stars: bool, may_ask: bool = False) -> str:
    """Return the SQL that the model's next run would send.

    Its parents stand under their published names, which outlast the stored ones that a run puts there. Unless
    it `may_ask`, no query of a template is run, and a model whose later writes ask shows its first build.
    """
    node = model_named(workspace, name)
    if may_ask and node.is_awaited and workspace.engine.exists():
        node = with_any_rendering(workspace, node, warehouse_of(workspace))
    refuse_errors(workspace.problems([node.name]))
    moment, is_incremental = now or datetime.now(UTC), _is_incremental(workspace, node)
    is_incremental &= may_ask or not (node.model and node.model.asking and node.model.asking.in_job)
    prepared = prepared_at(
        workspace, node, moment, is_incremental=is_incremental, expand_stars=expand_stars, may_ask=may_ask
    )
    places = {parts: _published(workspace, parent) for parts, parent in node.bindings}
    prepared = replace(prepared, statement=_with_own_names(prepared.statement, places))
    tables = {parts: _quoted(place, prepared.dialect) for parts, place in places.items()}
    this = _quoted(_published(workspace, node.name), prepared.dialect) if prepared.model.reads_itself else None
    return redact(textwrap.dedent(prepared.sql(tables, this)).strip(), workspace.config)


def prepared_at(
    workspace: Workspace,
    node: Node,
    now: datetime,
    *,
    is_incremental: bool = False,
    expand_stars: bool = False,
    may_ask: bool = False,
) -> PreparedModel:
    """Prepare a model as a run at this moment would, for the last whole interval.

    If it `may_ask`, the published tables answer what its job would ask.
    """
    model, config = node.model, workspace.config
    if model is None or not (node.statement or model.asking):
        raise error(f"{node.name} is not made of SQL", hint="`render` is for a .sql model")
    values = replace(values_at(model, config, now), is_incremental=is_incremental)
    rewrite = partial(_expanded, workspace, node) if expand_stars else None
    asks = may_ask and model.asking and model.is_rendered_in_job and workspace.engine.exists()
    with published_asker(workspace, node, warehouse_of(workspace)) if asks else nullcontext() as asker:
        return prepare_model(
            node, config, replace(values, asker=asker), workspace.catalog.dialect(node.runs_at), rewrite
        )


def _is_incremental(workspace: Workspace, node: Node) -> bool:
    """Whether `is_incremental()` is true: the model asks, is written in place, and its table has been written."""
    model = node.model
    if not (model and model.incremental_sql is not None and model.is_written_in_place and workspace.engine.exists()):
        return False
    try:
        found = warehouse_of(workspace)
    except HeadwaterError as failure:
        message = f"this is the SQL of a first build, as the warehouse cannot be read: {failure.problems[0].message}"
        workspace.emit(Notice(Problem(message, severity="warning")))
        return False
    version = found.readable(node.name)
    store = found.records.stores.get(version.store or "") if version else None
    return store is not None and store.writes > 0


def _expanded(workspace: Workspace, node: Node, sql: str) -> str:
    from headwater.lineage.expand_stars import expand_stars
    from headwater.sql.parsing.parser import parse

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


def _with_own_names(statement: Statement, places: Mapping[tuple[str, ...], Relation | str]) -> Statement:
    """Close the holes where the user's own name already says the table, so that it stays as it is written."""
    if not all(hole.table for hole in statement.holes):
        return statement
    as_written = {parts for parts, place in places.items() if ".".join(parts) == str(place)}
    return replace(statement, holes=tuple(hole for hole in statement.holes if hole.table not in as_written))


def _quoted(place: Relation | str, dialect: str) -> str:
    if isinstance(place, str):
        return place
    return ".".join(quote_identifier(part, dialect) for part in (place.database, place.schema, place.name) if part)
