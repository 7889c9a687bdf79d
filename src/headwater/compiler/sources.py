"""The nodes that no query computes: sources and seeds."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import replace

from headwater.compiler.descriptions import with_descriptions
from headwater.compiler.names import Catalog
from headwater.compiler.parsing.adjust_lineage import merge_traces, only_from
from headwater.errors import HeadwaterError, Problem, did_you_mean
from headwater.graph.graph import Node
from headwater.lineage.values import ROLES, ColumnTrace, QueryTrace, RowsTrace, TableSchema
from headwater.project.model import Model
from headwater.project.settings.config import Source
from headwater.sql.columns import ColumnMap, by_name, spellings
from headwater.sql.names import HOME


def source_node(
    source: Source, catalog: Catalog, scripts: Mapping[str, QueryTrace | None], linked: Container[str] = ()
) -> Node:
    """Make a source's node, with the warehouse's columns or else the declared ones.

    `scripts` are those that write it.
    """
    problems: Sequence[Problem] = ()
    try:
        schema = catalog.file_schema(source) if source.path else catalog.table_schema(source.name)
    except HeadwaterError as failure:
        schema, problems = (
            None,
            [_source_problem(source, problem.message, problem.hint) for problem in failure.problems],
        )
    if schema and schema.complete and source.loaded_at and source.loaded_at not in spellings(schema.columns):
        message = f"{source.name} has no column `{source.loaded_at}`, which its `loaded_at` names"
        problems = [_source_problem(source, message, did_you_mean(source.loaded_at, schema.columns))]
    if schema is None:
        schema = _declared_schema(source, may_be_whole=not scripts)
    site, address = (HOME, source.name) if source.path else catalog.address(source.name)
    node = Node(
        name=source.name,
        source=source,
        parents=tuple(scripts),
        columns=_columns(schema),
        problems=tuple(problems),
        runs_at=site,
        stored_at=site,
        address=address,
    )
    if traces := [trace for trace in scripts.values() if trace]:
        trace = merge_traces(traces)
        read = dict.fromkeys(
            table
            for tables in (_tables(trace.rows), *map(_tables, trace.columns))
            for table in tables
            if table in linked
        )
        node = _with_writes(replace(node, parents=(*scripts, *read)), trace)
    return with_descriptions(node, {})


def _declared_schema(source: Source, *, may_be_whole: bool) -> TableSchema:
    """Return the columns that a source declares. A dotted name with tags and no type may be a path in a column."""
    paths = [name for name, column in source.columns.items() if "." in name and column.tags and not column.type]
    columns = {name: column.type for name, column in source.columns.items() if name not in paths}
    has_all = all(name.partition(".")[0] in spellings(columns) for name in paths)
    is_whole = bool(columns) and may_be_whole and has_all and not source.has_more_columns
    return TableSchema(source.name, tuple(columns), tuple(columns.values()), complete=is_whole)


def known_source_node(source: Source, schema: TableSchema) -> Node:
    """Make a source's node from a given schema, for a project with no warehouse to ask."""
    return with_descriptions(Node(name=source.name, source=source, columns=_columns(schema)), {})


def seed_node(model: Model) -> Node:
    declared = ColumnMap({name: column.type for name, column in model.settings.columns.items()})
    types = tuple(declared.get(name) for name in model.seed_columns)
    return with_descriptions(
        Node(name=model.name, model=model, columns=_columns(TableSchema(model.name, model.seed_columns, types))), {}
    )


def schema_of(node: Node) -> TableSchema:
    """Return a node's columns as lineage takes them."""
    known = [column for column in node.columns if column.name != "*"]
    names, types = tuple([column.name for column in known]), tuple([column.type for column in known])
    is_complete = len(known) == len(node.columns) and node.former_columns != "readable"
    return TableSchema(node.name, names, types, complete=is_complete)


def _columns(schema: TableSchema) -> tuple[ColumnTrace, ...]:
    types = schema.types or (None,) * len(schema.columns)
    known = tuple(ColumnTrace(name, type=type_) for name, type_ in zip(schema.columns, types, strict=True))
    return known if schema.complete else (*known, ColumnTrace("*"))


def _with_writes(node: Node, trace: QueryTrace) -> Node:
    """Give a source the lineage of what scripts write to it. Its own earlier values are no hop."""
    trace = only_from(trace, node.parents)
    written, known = by_name(trace.columns), by_name(node.columns)
    added = dict.fromkeys(name.lower() for name in written if "*" in known and name not in known)
    columns = [*node.columns, *(written[name] for name in added)]
    traced = (
        replace(written[column.name], name=column.name, type=column.type, span=None)
        if column.name in written
        else column
        for column in sorted(columns, key=lambda column: column.name == "*")
    )
    return replace(node, columns=tuple(traced), rows=trace.rows)


def _tables(part: ColumnTrace | RowsTrace) -> list[str]:
    return [*part.tables, *(table for role in ROLES for table, _ in getattr(part, role, ()))]


def _source_problem(source: Source, message: str, hint: str | None) -> Problem:
    return Problem(message, source.position, hint, model=source.name)
