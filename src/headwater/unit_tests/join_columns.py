"""Finds the columns of its parents that a model joins on, so that rows can be picked to match."""

from __future__ import annotations

from itertools import permutations

from sqlglot import exp

from headwater.graph.graph import Node
from headwater.lineage.values import BaseColumn
from headwater.project.model import Model
from headwater.sql.parsing.parser import parse

Link = tuple[BaseColumn, BaseColumn]


def links(node: Node, model: Model) -> list[Link]:
    """Return each pair of joined columns, both ways round. Lineage says which join, and equalities with which."""
    if not model.settings.parse:
        return []
    [tree] = parse(model.sql, model.dialect)
    own = (each for column in node.columns for each in (*column.joins, *column.filters))
    candidates = sorted({*node.rows.joins, *node.rows.filters, *own})
    tables = {parts[-1].lower(): name for parts, name in node.bindings}
    tables |= {each.alias.lower(): tables.get(each.name.lower(), "") for each in tree.find_all(exp.Table) if each.alias}
    renamed: dict[str, set[str]] = {}
    for alias in tree.find_all(exp.Alias):
        renamed.setdefault(alias.alias.lower(), set()).update(each.name.lower() for each in alias.find_all(exp.Column))

    def meant(side: exp.Expr) -> list[BaseColumn]:
        column = side.find(exp.Column)
        name = (column or side).name.lower()
        if table := tables.get(column.table.lower() if column else ""):
            return [each for each in candidates if each[0] == table and each[1].lower() == name]
        return [each for each in candidates if each[1].lower() in (name, *renamed.get(name, ()))]

    pairs = [(each.this, each.expression) for each in tree.find_all(exp.EQ, exp.NullSafeEQ)]
    pairs = [pair for pair in pairs if all(side.find(exp.Column) for side in pair)]
    pairs += [(each.this, each.args["query"]) for each in tree.find_all(exp.In) if each.args.get("query")]
    pairs += [(name, name) for join in tree.find_all(exp.Join) for name in join.args.get("using") or ()]
    found = [(left, right) for pair in pairs for a, b in permutations(pair) for left in meant(a) for right in meant(b)]
    if any(join.method == "NATURAL" for join in tree.find_all(exp.Join)):
        found += [(left, right) for left, right in permutations(node.rows.joins, 2) if left[1] == right[1]]
    return [(left, right) for left, right in dict.fromkeys(found) if left[0] != right[0]]
