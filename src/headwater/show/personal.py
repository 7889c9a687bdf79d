"""Says which columns an agent may not see the values of."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from headwater.compiler.sources import schema_of
from headwater.graph.columns import UNKNOWN, opaque_parents
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import TagFlow, declared_columns, with_tag
from headwater.lineage.values import BaseColumn, ColumnTrace
from headwater.project.model_files.locate import folder_defaults
from headwater.project.settings.config import Config
from headwater.sql.text import SqlError
from headwater.sql.tokens.calls import calls_of

_PII = "pii"
_BEHIND_THE_TABLES = re.compile(
    r"\b(?:headwater(?:__|\W*\.)|pragma_storage|pg_stat|pg_read_|table_storage)", re.IGNORECASE
)
"""Stored versions and the state, and an engine's statistics, which hold samples of the values."""


class PersonalData:
    """The columns that `pii` reaches, taken widely.

    A tag flows only downstream, but the values are upstream of it too. So the columns that a tagged one is made from
    count as tagged, and so do a column with a `policy` and all of a seed that is tagged as a whole.
    """

    def __init__(self, graph: Graph) -> None:
        self._marked = _with_origins(graph, [each for node in graph.nodes.values() for each in _declared(node)])
        self.graph = with_tag(graph, self._marked, _PII)
        """With all of those tagged."""
        self._flow = TagFlow(self.graph, _PII)
        self._blind: set[str] = set()
        if self._flow.carried:
            blind = [*filter(_reads_past_lineage, graph.nodes.values()), *self._may_have_been_told(graph)]
            self._blind = {node.name for node in blind}
            self._marked |= {node.name: {UNKNOWN, *(column.name for column in node.columns)} for node in blind}
            self.graph = with_tag(graph, self._marked, _PII)
            self._flow = TagFlow(self.graph, _PII)

    def _may_have_been_told(self, graph: Graph) -> list[Node]:
        """Return the models whose templates a run may have given values that count as personal only here."""
        askers = [node for node in graph.nodes.values() if node.asks_warehouse]
        withheld = TagFlow(graph, _PII).carried if askers else {}

        def may_read(node: Node, table: str) -> bool:
            assert node.model is not None
            given = self._flow.carried.get(table, {}).keys() - withheld.get(table, {}).keys()
            text = node.model.text.lower()
            return any(name.lower() in text or name == UNKNOWN or "*" in text for name in given)

        return [node for node in askers if any(may_read(node, table) for table in node.parents)]

    def is_near(self, name: str) -> bool:
        """Tell whether a table or any of its ancestors holds personal data."""
        nodes = self.graph.nodes
        upstream = self.graph.ancestors([name])
        return bool(self._flow.carried) and any(
            each in self._flow.carried or nodes[each].fed_by or nodes[each].externals.reads_any_table
            for each in upstream
        )

    def is_anywhere(self) -> bool:
        return bool(self._flow.carried)

    def in_table(self, node: Node, columns: Sequence[str]) -> list[bool]:
        """Tell for each of a table's columns, as its engine names them, whether it may hold personal data."""
        carried = self._flow.carried.get(node.name, {})
        listed = [column.name for column in node.columns]
        is_aligned = len(listed) == len(columns) and UNKNOWN not in listed
        if node.name in self._blind:
            return [True] * len(columns)
        if is_aligned and any(not node.column(name) for name in columns):
            # An engine has names of its own for what the query does not name, or names twice.
            return [own in carried or name in carried for own, name in zip(listed, columns, strict=True)]
        # Such as one that has left an incremental parent's query, and comes through a `*`.
        hides_unlisted = node.column(UNKNOWN) is None and self.is_near(node.name)
        return [
            bool(self._flow.carrying((node.name, name)) or (hides_unlisted and not node.column(name)))
            for name in columns
        ]

    def in_query(self, node: Node, sql: str, count: int) -> list[bool]:
        """Tell for each column of a query that was cut out of a model's own whether it may hold personal data."""
        if not self.is_near(node.name):
            return [False] * count
        traced = self._traced(node, sql)
        unseen = (*opaque_parents(node), *node.fed_by)
        is_sure = len(traced) == count and all(column.name != UNKNOWN for column in traced)
        if not is_sure or any(each in self._flow.carried for each in unseen):
            return [True] * count
        if node.name in self._blind or node.externals.reads_any_table or node.model is None or node.model.reads_itself:
            return [True] * count
        own = [node.column(name) for name in self._marked.get(node.name, ())]
        # What the model makes from no column at all, as from a file or a list of values, may be in any such column.
        has_own_data = any(column is None or not column.origins or node.reads_files for column in own)
        return [
            any(self._flow.carrying(origin) or origin[0] not in self.graph.nodes for origin in column.origins)
            or (has_own_data or (bool(own) and not column.origins))
            for column in traced
        ]

    def _traced(self, node: Node, sql: str) -> tuple[ColumnTrace, ...]:
        from headwater.compiler.parsing.function_lineage import tree_with_calls
        from headwater.lineage.query import trace_query
        from headwater.sql.parsing.parser import parse

        assert node.model is not None
        nodes, dialect = self.graph.nodes, node.model.dialect
        schemas = {parts: schema_of(nodes[table]) for parts, table in node.bindings if table in nodes}
        try:
            calls = calls_of(sql, dialect, schemas)
            tree = tree_with_calls(sql, dialect, calls, schemas) if calls else parse(sql, dialect)[0]
            traced = trace_query(tree, sql, dialect, schemas.get)
        except SqlError:
            return ()
        return () if traced.findings else traced.columns


def widened(graph: Graph) -> Graph:
    """Return the graph with `pii` on every column that an agent may not see."""
    return PersonalData(graph).graph


def hidden_tags(graph: Graph, config: Config) -> list[Node]:
    """Return the models whose errors keep a `pii` tag from being read, or from being followed upstream."""

    def is_tagged(node: Node) -> bool:
        assert node.model is not None
        if not node.model.broken:
            return not node.exact and any(_declared(node))
        own = config.dbt.node(node.model, config) if config.is_dbt_project else node.model.text
        return _PII in f"{own}{folder_defaults(config, node.model.path)}".lower()

    return [node for node in graph.nodes.values() if node.model and node.errors and is_tagged(node)]


def _reads_past_lineage(node: Node) -> bool:
    """Tell whether a model may get at any table's values, without that table being among its parents."""
    model = node.model
    if model is None or model.language != "sql":
        return False
    return not model.settings.parse or node.reads_files or bool(_BEHIND_THE_TABLES.search(model.sql + model.text))


def _declared(node: Node) -> Iterator[BaseColumn]:
    for name, settings in declared_columns(node).items():
        if settings.policy is not None or _PII in map(str.casefold, settings.tags):
            yield node.name, name
    if node.model and node.model.language == "seed" and _PII in map(str.casefold, node.model.settings.tags):
        yield node.name, UNKNOWN


def _with_origins(graph: Graph, columns: list[BaseColumn]) -> dict[str, set[str]]:
    """Return these columns and all that they are made from, by table."""
    found: dict[str, set[str]] = {}
    for table, name in columns:
        if table not in graph.nodes or name in found.setdefault(table, set()):
            continue
        found[table].add(name)
        node = graph.nodes[table]
        if name == UNKNOWN:
            columns += [(table, each.name) for each in node.columns]
        # A tagged field may come from anywhere in its column's origins.
        first = name if node.column(name) else name.partition(".")[0]
        if column := node.column(first) or node.column(UNKNOWN):
            is_copied = column.name == UNKNOWN and column.kind == "direct"
            columns += [(at, name if is_copied and own == UNKNOWN else own) for at, own in column.origins]
    return found
