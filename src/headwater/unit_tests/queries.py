"""Prepares a model's SQL for a session in which each table is a CTE, so that nothing is stored."""

from __future__ import annotations

import re
from collections.abc import Callable

from msgspec.structs import replace

from headwater.compiler.inline_functions import Inlined, inlined_function, with_bodies
from headwater.compiler.model_sql import declared_types, prepare_model, subquery, with_casts
from headwater.engines.protocol import Column, Session
from headwater.graph.graph import Node
from headwater.project.model import THIS
from headwater.project.settings.config import Config
from headwater.project.templates.render import RunValues
from headwater.sql.tokens.calls import is_function


def tables_read(node: Node, config: Config, values: RunValues) -> list[str]:
    """Return the tables that a model reads when it is rendered with these values."""
    assert node.model is not None
    bindings = dict(node.bindings)
    prepared = prepare_model(_for_dialect(node, node.model.dialect, {}), config, values, node.model.dialect)
    return list(dict.fromkeys(bindings[hole.table] for hole in prepared.statement.holes if hole.table in bindings))


def _for_dialect(node: Node, dialect: str, spellings: dict[str, str]) -> Node:
    """Drop the compiler's translation, which is for the project's engine and its real tables."""
    assert node.model is not None
    is_as_written = node.statement is not None and node.statement.verbatim and node.model.dialect == dialect
    return replace(node, statement=node.statement if is_as_written else None, spellings=spellings, inputs=())


class Tables:
    """Queries that stand for tables, by the names of their nodes. A later one may read the earlier ones."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._queries: dict[str, str] = {}
        self._columns: dict[str, list[Column]] = {}
        self._functions: dict[str, Inlined] = {}
        self.stored_functions: dict[str, str] = {}
        """The names to call functions by, whose bodies cannot be written out."""

    def add(self, name: str, query: str) -> None:
        self._queries[name] = query
        self._columns.clear()

    def add_model(
        self, node: Node, config: Config, values: RunValues | None, rewrite: Callable[[str], str] | None = None
    ) -> None:
        """Add a model's query, translated for the types of the tables here and cast to its declared types."""
        assert node.model is not None
        bindings, session = {**dict(node.bindings), (THIS,): THIS}, self.session
        tables = {parts: self._name(name) for parts, name in node.bindings if not is_function(parts)}
        tables |= {parts: self.stored_functions[name] for parts, name in node.bindings if name in self.stored_functions}
        if node.model.function:
            self._functions[node.name] = inlined_function(node, tables, self._functions)
            return

        def columns_of(parts: tuple[str, ...]) -> dict[str, str]:
            return (
                {each.name: each.type for each in self.columns(bindings[parts])}
                if bindings[parts] in self._queries
                else {}
            )

        spellings = node.spellings if session.dialect != "duckdb" else {}
        anew = _for_dialect(node, session.dialect, spellings)
        prepared = prepare_model(anew, config, values, session.dialect, rewrite, columns_of)
        query = with_bodies(prepared.sql(tables, self._name(THIS)), node, self._functions)
        if declared := declared_types(node.model, session.dialect):
            columns = [column.name for column in session.describe(self.around(query))]
            query = with_casts(query, columns, declared, session.quote)
        self.add(node.name, query)

    def columns(self, name: str) -> list[Column]:
        if name not in self._columns:
            self._columns[name] = self.session.describe(self.rows(name))
        return self._columns[name]

    def rows(self, name: str) -> str:
        return self.around(f"SELECT * FROM {self._name(name)}")

    def around(self, query: str) -> str:
        """Return a query with the tables before it."""
        ctes = ", ".join(f"{self._name(name)} AS ({each}\n)" for name, each in self._queries.items())
        return f"WITH {ctes} SELECT * FROM {subquery(query)}" if ctes else query

    def _name(self, name: str) -> str:
        place = [*self._queries, name].index(name)
        return f"headwater_{place}_{re.sub(r'[^a-z0-9]+', '_', name.lower())[:40]}"
