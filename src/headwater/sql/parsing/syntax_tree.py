"""A parsed statement as plain values, to show or to hand on as JSON."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct
from sqlglot import exp

from headwater.sql.parsing.parser import parse
from headwater.sql.text import SqlError

MAX_DEPTH = 2500
"""A chain of operators or unions is as deep as it is long, and its indented text grows with the square of that."""


class SyntaxNode(Struct, frozen=True, omit_defaults=True):
    type: str
    role: str | None = None
    """What it is to its parent."""
    values: dict[str, str | bool | int] = {}
    children: list[SyntaxNode] = []

    def __str__(self) -> str:
        lines, pending = [], [(self, 0)]
        while pending:
            node, depth = pending.pop()
            values = "".join(f" {key}={value!r}" for key, value in node.values.items())
            lines.append(f"{'  ' * depth}{f'{node.role}: ' if node.role else ''}{node.type}{values}")
            pending += [(child, depth + 1) for child in reversed(node.children)]
        return "\n".join(lines)


def syntax_trees(sql: str, dialect: str) -> list[SyntaxNode]:
    """Parse the SQL, and return a tree for each statement."""
    return [_node(tree, None, 0) for tree in parse(sql, dialect)]


def _node(expression: exp.Expr, role: str | None, depth: int) -> SyntaxNode:
    if depth > MAX_DEPTH:
        raise SqlError(
            f"the tree is deeper than the {MAX_DEPTH:,} levels that can be printed", hint="parse a part of it"
        )
    node = SyntaxNode(type(expression).__name__, role)
    for key, held in expression.args.items():
        for value in held if isinstance(held, list) else [held]:
            if isinstance(value, exp.Expr):
                node.children.append(_node(value, key.rstrip("_"), depth + 1))
            elif isinstance(value, Enum):
                node.values[key] = value.name
            elif value or value == "":
                node.values[key] = value if isinstance(value, bool | int) else str(value)
    return node
