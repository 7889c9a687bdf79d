"""A table with its columns and its lineage one hop each way: the unit in which a page walks the graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from headwater.analysis.exposures import readings
from headwater.errors import Problem
from headwater.graph.columns import UNKNOWN, ColumnFinder, Hop, hops_into, opaque_parents, shared_hops
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import TagFlow, declared_columns
from headwater.lineage.values import ColumnKind, ColumnTrace
from headwater.project.model import Model
from headwater.sql.columns import ColumnMap
from headwater.workspace.index import ProjectIndex
from headwater.workspace.model_files import is_model_file


class Remark(Struct, frozen=True):
    """A problem as the web app gets it: without the text of its line, which may be in a file that is not shown."""

    message: str
    hint: str | None
    severity: str
    model: str | None
    path: str | None = None
    line: int = 0
    column: int = 1
    length: int = 1


class CardColumn(Struct, frozen=True, kw_only=True):
    name: str
    kind: ColumnKind
    type: str | None
    description: str | None
    inherited: bool
    """Whether the description is that of the column that it copies."""
    tags: tuple[str, ...]
    masks: tuple[str, ...]
    """The tags that stop here."""


class Inflow(Struct, frozen=True):
    """One hop into a table. An end with no column is the table's rows."""

    table: str
    column: str | None
    into: str | None
    role: str
    fields: tuple[str, ...]
    """The dotted paths that it reads inside the column. Empty if it reads all of it."""


class Outflow(Struct, frozen=True):
    """The tables that use one column, or the rows, in one role."""

    column: str | None
    role: str
    tables: tuple[str, ...]


class TableCard(Struct, frozen=True, kw_only=True):
    table: str
    materialized: str
    description: str | None
    path: str | None = None
    text: str = ""
    columns: tuple[CardColumn, ...] = ()
    parents: tuple[str, ...]
    children: tuple[str, ...] = ()
    inflows: tuple[Inflow, ...]
    outflows: tuple[Outflow, ...] = ()
    problems: tuple[Remark, ...] = ()


def remark(problem: Problem) -> Remark:
    """Convert a problem for the web app."""
    position = problem.position
    location = (position.file, position.line, position.column, position.length) if position else ()
    return Remark(problem.message, problem.hint, problem.severity, problem.model, *location)


def errors_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda problem: problem.severity != "error")


def carried_tags(flows: Mapping[str, TagFlow], table: str, column: str) -> tuple[str, ...]:
    return tuple(tag for tag, flow in flows.items() if column in flow.carried.get(table, ()))


def card(index: ProjectIndex, name: str) -> TableCard:
    """Make the card of a table or an exposure."""
    if exposure := index.exposures.get(name):
        inflows = tuple(Inflow(hop.table, hop.column, None, hop.role, ()) for hop in _exposure_hops(index, name))
        parents = tuple(dict.fromkeys(inflow.table for inflow in inflows))
        return TableCard(
            table=name, materialized="exposure", description=exposure.description, parents=parents, inflows=inflows
        )
    own = card_of(index, index.graph, index.node(name), index.flows)
    return replace(own, children=tuple(index.readers[name]), outflows=_outflows(index, name))


def card_of(index: ProjectIndex, graph: Graph, node: Node, flows: Mapping[str, TagFlow]) -> TableCard:
    """Make the card of a node of `graph`, which may be an edited one, without its readers."""
    model = node.model
    hops, fields = dict.fromkeys(card_hops(graph, node, ColumnFinder(graph))), _fields(node)
    return TableCard(
        table=node.name,
        materialized=node.materialized,
        description=node.description,
        path=model.path if model else None,
        text=model.text if model and is_shown(index, model) else "",
        columns=tuple(_columns(node, flows)),
        parents=node.parents,
        inflows=tuple(Inflow(hop.table, hop.column, hop.model_column, hop.role, fields.get(hop, ())) for hop in hops),
        problems=tuple(map(remark, node.problems)),
    )


def is_shown(index: ProjectIndex, model: Model) -> bool:
    """Return whether a model's code may be shown. A link in its folders may lead anywhere."""
    root = index.config.root
    if model.language == "seed" or index.config.manifest:
        return model.language != "seed"
    if model.path.startswith("models/"):
        return is_model_file(root, model.path)
    # A dbt project has models in other folders too, and in its packages.
    real = (root / model.path).resolve()
    return real.is_relative_to(root.resolve()) and real.suffix in (".sql", ".py")


def _columns(node: Node, flows: Mapping[str, TagFlow]) -> Iterator[CardColumn]:
    declared = ColumnMap(declared_columns(node))
    for column in node.columns:
        settings, description = declared.get(column.name), node.column_descriptions.get(column.name)
        yield CardColumn(
            name=column.name,
            kind=column.kind,
            type=node.types.get(column.name) or (settings and settings.type) or column.type,
            description=description,
            inherited=bool(description and not column.comment and not (settings and settings.description)),
            tags=carried_tags(flows, node.name, column.name),
            masks=tuple(tag for tag, flow in flows.items() if column.name in flow.masked.get(node.name, ())),
        )


def card_hops(graph: Graph, node: Node, lookup: ColumnFinder, parent: str | None = None) -> Iterator[Hop]:
    """List the hops into a node, from one parent or all. Each starts at a column that the parent lists."""
    named = (hop for column in node.columns for hop in hops_into(node, column) if hop.role != "aggregates")
    for hop in (*named, *shared_hops(node)):
        if parent not in (None, hop.table) or hop.table not in graph.nodes:
            continue
        if hop.column is not None:
            meant = lookup.meant_by((hop.table, hop.column), copied=hop.model_column == UNKNOWN)
            yield from (replace(hop, column=_listed(graph.nodes[hop.table], column)) for column in meant)
        elif hop.table in node.rows.tables:
            yield hop
    own = [Hop(table, None, node.name, column.name, "rows") for column in node.columns for table in column.tables]
    opaque = [Hop(table, None, node.name, None, "depends_on") for table in opaque_parents(node)]
    yield from (hop for hop in (*own, *opaque) if parent in (None, hop.table))


def _fields(node: Node) -> dict[Hop, tuple[str, ...]]:
    """Return the dotted paths of the hops that read only a part of a column."""
    found: dict[Hop, tuple[str, ...]] = {}
    for into, paths in [(None, node.rows.paths), *((column.name, column.paths) for column in node.columns)]:
        for read in paths:
            hop = Hop(read.table, read.column, node.name, into, read.role)
            found[hop] = (*found.get(hop, ()), ".".join(read.path))
    return {hop: paths for hop, paths in found.items() if all(paths)}


def _listed(node: Node, column: ColumnTrace) -> str:
    return column.name if any(listed is column for listed in node.columns) else UNKNOWN


def _exposure_hops(index: ProjectIndex, name: str) -> Iterator[Hop]:
    for table, column in readings(index.graph, index.exposures[name]):
        yield Hop(table, column, name, None, "origins" if column else "depends_on")


def _outflows(index: ProjectIndex, table: str) -> tuple[Outflow, ...]:
    """Group the readers of a table by the column and the role in which they use it."""
    graph, lookup = index.graph, ColumnFinder(index.graph)
    users: dict[tuple[str | None, str], dict[str, None]] = {}
    for reader in index.readers.get(table, ()):
        node = graph.nodes.get(reader)
        for hop in card_hops(graph, node, lookup, table) if node else _exposure_hops(index, reader):
            if hop.table == table:
                users.setdefault((hop.column, hop.role), {})[reader] = None
    return tuple(Outflow(column, role, tuple(readers)) for (column, role), readers in users.items())
