"""Writes a model and the views that it reads as one query, in which each mention of a stored table can be replaced."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from headwater.compiler.model_sql import declared_types, with_casts
from headwater.errors import Position
from headwater.graph.graph import Node
from headwater.planner.refresh.plans import is_repeatable
from headwater.sql.quote import quote_identifier
from headwater.sql.text import Statement
from headwater.sql.tokens.calls import is_function

_READ = re.compile(r"\bheadwater_read_\d+\b")
_MOST_READS = 200
_QUERY = "\0"


class NotKeyedError(Exception):
    """A model cannot be refreshed in part."""

    def __init__(self, reason: str, position: Position | None) -> None:
        self.reason = reason
        self.position = position


class FlatQuery:
    """A model's SQL for its engine, as the user wrote it, with its views written out in their places."""

    def __init__(self, node: Node, views: Mapping[str, Node], dialect: str, functions: Mapping[str, str]) -> None:
        self._functions = functions
        self.reads: dict[str, str] = {}
        """The table that each placeholder stands for. Every mention has its own."""
        self._views = views
        self._dialect = dialect
        self._pieces: list[tuple[str, Node, int | None]] = []
        self._write(node)
        self.text = "".join(text for text, _, _ in self._pieces)

    def over(self, table_for: Callable[[str], str]) -> str:
        """Return the query with each placeholder replaced."""
        return _READ.sub(lambda found: table_for(found[0]), self.text)

    def position(self, offset: int | None) -> Position | None:
        """Return the place in the user's files that an offset in `text` came from."""
        left = offset or 0
        for text, node, start in self._pieces:
            if left < len(text) and node.model:
                is_known = offset is not None and start is not None and node.statement and node.statement.verbatim
                at = (start or 0) + (0 if _READ.fullmatch(text) else left)
                return node.model.position((at, at)) if is_known else Position(node.model.path)
            left -= len(text)
        return None

    def _write(self, node: Node) -> None:
        statement, bound, done = _plain_statement(node), dict(node.bindings), 0
        before, _, after = self._typed(node).partition(_QUERY)
        self._pieces.append((before, node, None))
        for hole in statement.holes:
            self._pieces.append((statement.text[done : hole.span[0]], node, done))
            name, done = bound.get(hole.table or ()), hole.span[1]
            if hole.table and name is None:
                raise _refusal(node, "it reads a table that is not a model or a source")
            if name and hole.table and is_function(hole.table):
                self._pieces.append((self._functions.get(name) or statement.text[slice(*hole.span)], node, None))
            elif name and name in self._views:
                self._pieces.append(("(", node, None))
                self._write(self._views[name])
                self._pieces.append(("\n)", node, None))
            elif name:
                self._pieces.append((f"headwater_read_{len(self.reads)}", node, hole.span[0]))
                self.reads[self._pieces[-1][0]] = name
            self._pieces.append((hole.text, node, None))
            if len(self.reads) > _MOST_READS:
                raise _refusal(node, f"it names more than {_MOST_READS} tables, once its views are written out")
        self._pieces += [(statement.text[done:], node, done), (after, node, None)]

    def _typed(self, node: Node) -> str:
        assert node.model is not None
        if not (declared := declared_types(node.model, self._dialect)):
            return _QUERY
        names = (column.spelled or column.name for column in node.columns)
        return with_casts(_QUERY, names, declared, lambda name: quote_identifier(name, self._dialect))


def _plain_statement(node: Node) -> Statement:
    """Return a model's statement, if that alone makes its rows, and makes the same ones each time."""
    model = node.model
    assert model is not None
    volatile = next((column for column in node.columns if column.volatile), None)
    if model.language != "sql":
        raise _refusal(node, "it is not SQL")
    if node.statement is None or not model.settings.parse or not node.exact or _READ.search(model.sql):
        raise _refusal(node, "its SQL is not fully understood")
    if not is_repeatable(node) or model.run_values:
        raise _refusal(node, "it reads the clock, a file, or a table that its SQL does not name")
    if node.hooks or node.depends_on:
        raise _refusal(node, "it has hooks or `depends_on`")
    if node.externals.volatile or node.externals.changes_rows:
        raise _refusal(node, "it calls a function that aggregates, gives rows, or can give another answer each time")
    if volatile and not node.rows.volatile:
        reason = f"its column {volatile.name} can differ from one build to the next"
        raise NotKeyedError(reason, model.position(volatile.span) if volatile.span else Position(model.path))
    return node.statement


def _refusal(node: Node, reason: str) -> NotKeyedError:
    return NotKeyedError(reason, Position(node.model.path) if node.model else None)
