"""Every column that tagged data reaches: in its value, or only by shaping its rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec import Struct

from headwater.errors import did_you_mean, error
from headwater.graph.columns import UNKNOWN, ColumnFinder
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import TagArrival, TagFlow, declared_tags
from headwater.lineage.paths import reads_of
from headwater.lineage.values import ROLES, ROW_ROLES, BaseColumn, ColumnTrace, RowsTrace
from headwater.wording import counted


class TaggedColumn(Struct, frozen=True):
    column: str
    model: str
    path: tuple[str, ...]
    """From the column that declares the tag to this one."""
    assumed: bool
    """Whether lineage, at some step, does not show the data arrive but cannot rule it out."""


class ShapedColumn(Struct, frozen=True):
    """A column whose value is free of the tag, but whose rows tagged data picks or orders."""

    column: str
    model: str
    roles: tuple[str, ...]
    path: tuple[str, ...]
    """The path for the first role. A step is a model where it concerns all of that model's columns."""


class TagReach(Struct, frozen=True):
    tag: str
    columns: tuple[TaggedColumn, ...]
    """Those that carry it in their value, parents first."""
    masked: tuple[TaggedColumn, ...]
    """Those where `removes_tags` stops it."""
    shaped: tuple[ShapedColumn, ...]


class Tags(Struct, frozen=True):
    tags: tuple[TagReach, ...]

    def text(self) -> str:
        """Format the answer for a terminal."""
        blocks = ["\n".join(_lines(reach)) for reach in self.tags]
        return "\n\n".join(blocks) or "No column has a tag."


def tags(graph: Graph, tag: str | None = None) -> Tags:
    """Follow one tag through the graph, or each of them."""
    known = declared_tags(graph)
    if tag is not None and tag.casefold() not in known:
        listing = f"the tags are {', '.join(known)}" if known else "tag one with `columns: {NAME: {tags: [pii]}}`"
        raise error(f"no column has the tag `{tag}`", hint=did_you_mean(tag, known) or listing)
    return Tags(tuple(_reach(graph, other) for other in known if tag is None or other == tag.casefold()))


def _reach(graph: Graph, tag: str) -> TagReach:
    flow = TagFlow(graph, tag)

    def listed(found: dict[str, dict[str, TagArrival]]) -> tuple[TaggedColumn, ...]:
        return tuple(
            TaggedColumn(f"{model}.{name}", model, tuple(flow.path((model, name))), arrival.assumed)
            for model, columns in found.items()
            for name, arrival in columns.items()
        )

    shaping = _Shaping(graph, flow)
    shaped = tuple(column for node in graph.nodes.values() for column in shaping.enter(node))
    return TagReach(tag, listed(flow.carried), listed(flow.masked), shaped)


_Paths = dict[str, tuple[str, ...]]
"""For each role in which tagged data has a say, one path by which it does."""


class _Shaping:
    """Finds the columns whose rows tagged data filters, joins, groups or orders. Enter nodes parents first."""

    def __init__(self, graph: Graph, flow: TagFlow) -> None:
        self._flow = flow
        self._lookup = ColumnFinder(graph)
        self._rows: dict[str, _Paths] = {}
        self._own: dict[BaseColumn, _Paths] = {}

    def enter(self, node: Node) -> Iterator[ShapedColumn]:
        rows = self._rows[node.name] = _ending_at(node.name, self._uses(node.rows, ROW_ROLES))
        carried, masked = self._flow.carried.get(node.name, {}), self._flow.masked.get(node.name, {})
        for column in node.columns:
            if column.name in masked:
                continue
            name = f"{node.name}.{column.name}"
            own = _ending_at(name, self._uses(column, ("origins", "window", *ROW_ROLES)))
            self._own[node.name, column.name] = own
            if (own or rows) and column.name not in carried:
                paths = own | rows
                roles = tuple(role for role in ROLES if role in paths)
                yield ShapedColumn(name, node.name, roles, paths[roles[0]])

    def _uses(self, trace: ColumnTrace | RowsTrace, roles: Iterable[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
        for role in roles:
            for table, name, inside in reads_of(trace, role):
                source = table, name
                if role != "origins":
                    carriers = self._flow.carrying(source, inside)[:1]
                    yield from ((role, tuple(self._flow.path(carrier))) for carrier in carriers)
                for column in self._lookup.meant_by(source):
                    own = self._own.get((source[0], column.name), self._own.get((source[0], UNKNOWN), {}))
                    for inherited, path in own.items():
                        yield (role if inherited == "window" and role != "origins" else inherited), path
        for table in trace.tables:
            yield from self._rows.get(table, {}).items()


def _ending_at(name: str, uses: Iterable[tuple[str, tuple[str, ...]]]) -> _Paths:
    paths: _Paths = {}
    for role, path in uses:
        if role not in paths:
            paths[role] = (*path, name)
    return paths


def _lines(reach: TagReach) -> Iterator[str]:
    models = counted(len({column.model for column in reach.columns}), "table")
    yield f"{reach.tag} is in the value of {counted(len(reach.columns), 'column')} in {models}:"
    yield from _path_lines(reach.columns)
    if reach.masked:
        yield "\nIt is masked at:"
        yield from _path_lines(reach.masked)
    if reach.shaped:
        yield "\nIt only filters, joins, groups or orders:"
    for (model, roles, path), columns in groupby(reach.shaped, lambda each: (each.model, each.roles, each.path)):
        yield f"  {model}: {', '.join(column.column.removeprefix(f'{model}.') for column in columns)}"
        yield f"    {', '.join(roles)}: {' -> '.join(path)}"


def _path_lines(columns: tuple[TaggedColumn, ...]) -> Iterator[str]:
    width = max((len(column.column) for column in columns), default=0)
    for column in columns:
        way = f"from {' -> '.join(column.path[:-1])}" if column.path[1:] else "tagged here"
        yield f"  {column.column:<{width}}  {way}{' (assumed: lineage cannot rule it out)' * column.assumed}"
