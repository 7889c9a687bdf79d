"""Finds which columns of sources and seeds the project joins to each other, and which of them are keys."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cache
from itertools import permutations

from headwater.compiler.query_reads import QueryReads
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import BaseColumn, ColumnTrace

_ONLY_A_CAST = re.compile(
    r"""(?:(?:try_|safe_)?cast\s*\(\s*[\w."`]+\s+as\s|[\w."`]+\s*::)[\w\s(),"`]+""", re.IGNORECASE
)
_SINGULARS = ((r"ies$", "y"), (r"es$", ""), (r"s$", ""))
_PLAIN_KEYS = ("id", "uuid")
_ENDINGS_OF_A_KEY = r"_?(?:id|key|no|number|code|sk|uuid)"


def is_base(node: Node) -> bool:
    return node.materialized in ("source", "seed")


def is_named_as_key(base: BaseColumn) -> bool:
    """Tell whether a column is named as its table's own key: `id`, or `order_id` in `orders`."""
    table, name = base[0].rpartition(".")[2].lower(), base[1].lower()
    last = table.rpartition("_")[2]
    stems = {re.sub(ending, new, word) for word in (table, last) for ending, new in _SINGULARS}
    own_name = rf"(\w{{1,3}}_)?({'|'.join(map(re.escape, stems))}){_ENDINGS_OF_A_KEY}"
    return name in _PLAIN_KEYS or re.fullmatch(own_name, name) is not None


class BaseJoins:
    """The equalities in all of a project's queries, followed up through copies and casts."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = graph.nodes
        self._copied = cache(self._bases_of)
        self.equal: dict[BaseColumn, set[BaseColumn]] = defaultdict(set)
        self._keys: set[BaseColumn] = set()
        for node in graph.nodes.values():
            for check in (each for each in node.checks if each.name in ("unique", "primary_key")):
                if len(check.columns) == 1 and self._has_rows_of_one_table(node):
                    self._keys.update(self._copied((node.name, check.columns[0])))
            if node.model and node.model.language == "sql" and node.statement and node.materialized != "script":
                self._note_joined(node)
        for node in graph.nodes.values():
            for column in (each for each in node.columns if len(each.origins) > 1):
                self._note_united(self._copied((node.name, column.name)))

    def _note_joined(self, node: Node) -> None:
        equalities = QueryReads(node, self._nodes).equalities if len(node.parents) > 1 and not node.errors else ()
        pairs = (pair for each in equalities for pair in each.pairs)
        for left, right in (each for pair in pairs for each in permutations(pair) if pair[0].table != pair[1].table):
            for base in self._copied((left.table, left.column)):
                self.equal[base].update(self._copied((right.table, right.column)))

    def _note_united(self, bases: frozenset[BaseColumn]) -> None:
        """Take the columns that a UNION puts together as equal, if they have one name and are no table's own key."""
        for first, second in permutations((base for base in bases if not self.is_key(base)), 2):
            if first[1].lower() == second[1].lower():
                self.equal[first].add(second)

    def is_key(self, base: BaseColumn) -> bool:
        """Tell whether a column names its table's rows: by a test that says so, or by a name such as `order_id`."""
        return base in self._keys or (is_named_as_key(base) and not self._is_link(base))

    def _is_link(self, base: BaseColumn) -> bool:
        """Tell whether it only looks like a key, as `tag_id` does in `user_tags` when that is joined to `tags`."""
        words = _words(base)
        keys = (_words(each) for each in self.equal.get(base, ()) if each in self._keys or is_named_as_key(each))
        return base[1].lower() not in _PLAIN_KEYS and any(
            key[-1] == words[-1] and len(key) < len(words) for key in keys
        )

    def _has_rows_of_one_table(self, node: Node) -> bool:
        """Tell whether a table's rows are some of a source's, so that what is unique in it says something of that."""
        while not is_base(node):
            if len(node.parents) != 1 or node.rows.group_by or node.rows.filters:
                return False
            node = self._nodes[node.parents[0]]
        return True

    def _bases_of(self, base: BaseColumn) -> frozenset[BaseColumn]:
        node = self._nodes.get(base[0])
        column = node.column(base[1]) if node else None
        if node and is_base(node):
            return frozenset([(node.name, column.name if column else base[1])])
        if not (node and column and (column.kind == "direct" or _is_cast(node, column))):
            return frozenset()
        return frozenset().union(*map(self._copied, column.origins))


def _words(base: BaseColumn) -> list[str]:
    """Return the words in the name of a column's table."""
    return base[0].rpartition(".")[2].lower().split("_")


def _is_cast(node: Node, column: ColumnTrace) -> bool:
    written = node.model.sql[slice(*column.span)] if node.model and column.span else ""
    return column.kind == "transformed" and len(column.origins) == 1 and bool(_ONLY_A_CAST.fullmatch(written))
