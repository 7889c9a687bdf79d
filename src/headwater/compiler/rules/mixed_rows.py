"""Tells whether a model computes a value from rows that a row policy upstream keeps apart, as a total or a rank does.

Lineage shows which columns an aggregate or a window uses, but not whose rows it runs over, nor what is in each
PARTITION BY. Only the query shows that.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec.structs import replace
from sqlglot import exp

from headwater.compiler.query_reads import QueryReads, Select
from headwater.graph.graph import Node
from headwater.lineage.values import BaseColumn


def query_mixes_rows(node: Node, nodes: Mapping[str, Node], keys: set[BaseColumn], *, is_suspect: bool) -> bool:
    """Tell whether a model that copies the keys also gives a value from rows that differ in them.

    `is_suspect` says that lineage finds an aggregate or a window without the keys, which may be over another table.
    """
    model = node.model
    assert model is not None
    texts = {model.sql, model.incremental_sql or model.sql}
    if is_suspect and (len(texts) > 1 or any(nodes[name].materialized == "function" for name in node.parents)):
        return True
    outputs, tables = {column.name.lower() for column in node.columns}, {table for table, _ in keys}
    for sql in texts:
        reads = QueryReads(replace(node, model=replace(model, sql=sql)), nodes)
        # With one reading of each table, an aggregate over its rows has to group by the keys to pass them on.
        if sum(table in tables for table in reads.routes.values()) != len(tables) or reads.is_recursive:
            return True
        harmless = set() if is_suspect else _only_filtered_by(reads) - outputs
        if any(name not in harmless for name in _windows_across(reads, keys)):
            return True
    return False


def _windows_across(reads: QueryReads, keys: set[BaseColumn]) -> Iterator[str]:
    """Yield the name of each select item with a window over the keys' rows that is not partitioned by them."""
    routes = [route for route, table in reads.routes.items() if any(table == key[0] for key in keys)]
    for select in (each for each in reads.selects if any(route[: len(each.route)] == each.route for route in routes)):
        query = select.scope.expression
        for item in query.expressions:
            for window in (each for each in item.find_all(exp.Window) if each.parent_select is query):
                terms = (reads.value(select.scope, select.route, term) for term in _partition(window, select))
                if not any(copied and {read[:2] for read in copied} <= keys for copied in terms):
                    yield item.alias.lower()


def _partition(window: exp.Window, select: Select) -> list[exp.Expr]:
    """Return the PARTITION BY of a window, or of the named window that it builds on."""
    named = {each.name.lower(): each for each in select.scope.expression.args.get("windows") or ()}
    while not window.args.get("partition_by") and window.alias.lower() in named:
        window = named.pop(window.alias.lower())
    return window.args.get("partition_by") or []


def _only_filtered_by(reads: QueryReads) -> set[str]:
    """Return the names that the query uses outside its select lists alone, as `n` in `where n = 1`."""
    queries = [select.scope.expression for select in reads.selects]
    items = (item for query in queries for item in query.expressions if not item.is_star)
    selected = {column.name.lower() for item in items for column in item.find_all(exp.Column)}
    return {column.name.lower() for query in queries for column in query.find_all(exp.Column)} - selected
