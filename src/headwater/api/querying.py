"""SQL with the project's names in it, as an environment shows them."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from headwater.api.access import Access
from headwater.api.compilation import Compilation, refuse_errors
from headwater.compiler.graph import Node
from headwater.compiler.names import UnknownTableError
from headwater.compiler.selection import find
from headwater.compiler.sources import shape_of
from headwater.engines.protocol import ConnectionLostError, EngineError, Rows
from headwater.errors import Position, error
from headwater.files.sources import read_source_sql
from headwater.planner.intervals import Calendar
from headwater.planner.naming import published_name
from headwater.planner.warehouse import Warehouse
from headwater.project.model import THIS
from headwater.project.secrets import redact
from headwater.project.templates import RunValues, render_for_run
from headwater.records import Version
from headwater.runner.scd2 import changes_query
from headwater.sql.names import Relation
from headwater.sql.quoting import quote_identifier
from headwater.sql.text import SqlError, Statement


def warehouse_of(access: Access, environment: str | None = None) -> Warehouse:
    place = access.place()
    with place.locks.project():
        return Warehouse(*place.read(), environment or access.config.environment)


def model_named(compilation: Compilation, name: str) -> Node:
    node, column = find(compilation.graph, name)
    if column or node.model is None:
        raise error(
            f"`{name}` is a {'column' if column else 'source'}, not a model", hint="`headwater ls` shows the models"
        )
    return node


def built(warehouse: Warehouse, name: str) -> Version:
    if version := warehouse.readable(name):
        return version
    raise error(f"{name} is not built in {warehouse.environment}", hint=f"build it with `headwater run {name}`")


def shown_at(warehouse: Warehouse, name: str) -> Relation:
    version, publication = built(warehouse, name), warehouse.publication(name)
    published = publication.relation if publication else None
    return published if published and warehouse.inventory.kind_of(published) else version.relation


def location_of(compilation: Compilation, warehouse: Warehouse, name: str) -> Relation | str | None:
    """Where a model or a source is read, if it is there: an object, or the SQL that reads files."""
    node = compilation.graph.nodes.get(name)
    if node and node.model:
        return version.relation if (version := warehouse.readable(name)) else None
    if node and node.source and node.source.path:
        return read_source_sql(compilation.config.root, node.source)
    return warehouse.inventory.find(name)


def query(access: Access, compilation: Compilation, sql: str) -> Rows:
    """A name that the project does not know is left to the engine."""
    session, config, nodes = access.place().session, access.config, compilation.graph.nodes
    statement, names = _prepared_query(sql, config.dialect or session.dialect, session.dialect, nodes)
    warehouse, tables, unknown = warehouse_of(access), {}, None
    for parts in names:
        try:
            name = compilation.compiler.names.resolve(parts)
        except UnknownTableError as failure:
            unknown = unknown or error(failure.message, hint=failure.hint)
            if warehouse.publication(".".join(parts)):
                tables[parts] = session.qualify(shown_at(warehouse, ".".join(parts)))
            continue
        if name in nodes and nodes[name].model:
            tables[parts] = session.qualify(shown_at(warehouse, name))
        elif name in nodes and (source := nodes[name].source) and source.path:
            tables[parts] = read_source_sql(config.root, source)
        elif relation := warehouse.inventory.find(name):
            tables[parts] = session.qualify(relation)
    try:
        return session.query(statement.fill(tables))
    except ConnectionLostError:
        raise
    except EngineError as failure:
        if unknown and "does not exist" in failure.message:
            raise unknown from None
        offset = failure.offset if statement.verbatim else None
        position = None if offset is None else Position.at("<query>", sql, statement.original_offset(offset, tables))
        raise error(failure.message, position, failure.hint) from None


def changes(access: Access, compilation: Compilation, model: str) -> Rows:
    name, warehouse = model_named(compilation, model).name, warehouse_of(access)
    version = built(warehouse, name)
    store = warehouse.records.stores.get(version.store or "")
    if store is None or store.write.strategy != "scd2":
        raise error(f"{name} keeps no versions of its rows", hint="`changes` is for a model with `write: scd2`")
    session = access.place().session
    return session.query(changes_query(session, store, version.columns))


def render(access: Access, compilation: Compilation, name: str, now: datetime | None, *, expand_stars: bool) -> str:
    """Parents stand under their published names, which outlast the stored ones that a run splices in."""
    node, config, dialect = model_named(compilation, name), access.config, access.engine.traits.dialect
    refuse_errors(compilation.problems([node.name]))
    statement = statement_at(access, compilation, node, now or datetime.now(UTC), expand_stars=expand_stars)
    places = {parts: _published(access, compilation, parent) for parts, parent in node.bindings}
    text = _filled(statement, places, dialect).replace(
        THIS, _quoted(_published(access, compilation, node.name), dialect)
    )
    return redact(textwrap.dedent(text).strip(), config)


def statement_at(
    access: Access, compilation: Compilation, node: Node, now: datetime, *, expand_stars: bool = False
) -> Statement:
    """A model's SQL as a first build at this moment would render it, for the last whole interval."""
    model, statement = node.model, node.statement
    if model is None or statement is None:
        raise error(f"{node.name} is not made of SQL", hint="`render` is for a .sql model")
    sql, config, dialect = model.sql, access.config, access.engine.traits.dialect
    if model.run_values:
        calendar = model.settings.incremental and Calendar(model.settings.incremental, config.timezone)
        last = max(1, calendar.number(now)) if calendar else 0
        interval = (calendar.boundary(last - 1), calendar.boundary(last)) if calendar else (None, None)
        sql = render_for_run(model, config, RunValues(THIS, now, False, *interval))
    if expand_stars:
        sql = _expanded(compilation, node, sql)
    if sql != model.sql:
        from headwater.compiler.reading import rendered_statements

        bound = [parts for parts, _ in node.bindings]
        [statement] = rendered_statements(sql, (model.dialect, dialect), bound, parsed=model.settings.parse)
    return statement


def _prepared_query(
    sql: str, dialect: str, engine_dialect: str, nodes: Mapping[str, Node]
) -> tuple[Statement, list[tuple[str, ...]]]:
    from headwater.sql.parsing import parse
    from headwater.sql.splicing import prepare, prepare_unparsed

    try:
        trees = parse(sql, dialect)
    except SqlError:
        statement = prepare_unparsed(sql, dialect, [tuple(name.split(".")) for name in nodes])
    else:
        if len(trees) != 1:
            raise error(f"`query` takes one statement, and got {len(trees)}", hint="write one SELECT")
        try:
            statement = prepare(trees[0], sql, dialect, engine_dialect)
        except SqlError as failure:
            raise error(failure.message, Position.at("<query>", sql, *failure.span), failure.hint) from None
    return statement, list(dict.fromkeys(hole.table for hole in statement.holes if hole.table))


def _expanded(compilation: Compilation, node: Node, sql: str) -> str:
    from headwater.lineage.stars import expand_stars
    from headwater.sql.parsing import parse

    assert node.model is not None
    shapes = {
        parts: shape_of(compilation.graph.nodes[name])
        for parts, name in node.bindings
        if name in compilation.graph.nodes
    }
    try:
        return expand_stars(parse(sql, node.model.dialect)[0], sql, node.model.dialect, shapes.get)
    except SqlError as failure:
        raise error(failure.message, node.model.position(failure.span), failure.hint) from None


def _published(access: Access, compilation: Compilation, name: str) -> Relation | str:
    node = compilation.graph.nodes.get(name)
    if node and node.source and node.source.path:
        return read_source_sql(access.config.root, node.source)
    if node is None or node.model is None:
        return Relation(*name.split(".", 1))
    is_hidden = not node.model.settings.is_published
    if is_hidden and access.engine.exists() and (version := warehouse_of(access).readable(name)):
        return version.relation
    return published_name(
        node.model.schema, node.model.table, access.config.environment, access.engine.traits.name_limit
    )


def _filled(statement: Statement, places: Mapping[tuple[str, ...], Relation | str], dialect: str) -> str:
    """A name that already says its table stays as the user wrote it."""
    if all(hole.table for hole in statement.holes):
        as_written = {parts for parts, place in places.items() if ".".join(parts) == str(place)}
        statement = replace(statement, holes=tuple(hole for hole in statement.holes if hole.table not in as_written))
    return statement.fill({parts: _quoted(place, dialect) for parts, place in places.items()})


def _quoted(place: Relation | str, dialect: str) -> str:
    return (
        place
        if isinstance(place, str)
        else f"{quote_identifier(place.schema, dialect)}.{quote_identifier(place.name, dialect)}"
    )
