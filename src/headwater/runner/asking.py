"""Answers a template's questions from the warehouse, with a model's name meaning the table that this run reads."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from headwater.compiler.model_sql import fill, prepare_text
from headwater.engines.protocol import ConnectionLostError, EngineError, MissingError, Session
from headwater.errors import Problem
from headwater.graph.graph import Graph, Node
from headwater.project.asking import Table
from headwater.project.model import THIS
from headwater.project.templates.questions import ONLY_READS, Answer, AskError, Kind
from headwater.runner.privacy.answers import without_personal_values
from headwater.runner.privacy.errors import without_pii
from headwater.runner.sessions import Sessions
from headwater.sql.columns import ColumnMap
from headwater.sql.names import Relation, Site, may_mean, site_of
from headwater.sql.quote import quote_identifier
from headwater.sql.text import SqlError
from headwater.sql.tokens.lexer import blank_strings_and_comments

if TYPE_CHECKING:
    from headwater.warehouse.connections import Engines

Locate = Callable[[Table], tuple[str, Relation | str] | None]
"""Gives the node that a name means and where it is read. None leaves the name to the engine."""

MOST_ROWS = 100_000
_HAS_NO_ORDER = re.compile(r"\b(?:distinct|group\s+by|union|except|intersect)\b", re.IGNORECASE)
_ORDER_BY = re.compile(r"\border\s+by\b", re.IGNORECASE)
_TAKES_NO_LIMIT = re.compile(r"^\s*(?!select|with)\w|\b(?:limit|offset|fetch|top|for|sample)\b", re.IGNORECASE)


class WarehouseAsker:
    """One model's questions, on the connection where it runs."""

    def __init__(
        self,
        node: Node,
        project: Graph,
        engines: Engines,
        sessions: Sessions,
        locate: Locate,
        *,
        site: Site | None = None,
        this: Relation | None = None,
        guard: Callable[[str], None] | None = None,
        listing: Callable[[Table, str, Session], str | None] = lambda _table, _sql, _session: None,
    ) -> None:
        """`guard` raises for a query that may not run. It replaces the read-only transaction, where one is open.

        `listing` gives what a query reads in place of one of the engine's own lists of tables.
        """
        assert node.model is not None
        self._node = node
        self._dialect = node.model.dialect
        self._project = project
        self._engines = engines
        self._sessions = sessions
        self._locate = locate
        self._site = node.runs_at if site is None else site
        self._this = this
        self._guard = guard
        self._listing = listing
        self._types: dict[Table, Mapping[str, str] | None] = {}
        self._read: dict[Table, str] = {}

    def columns(self, table: Table) -> tuple[str, ...] | None:
        types = self._types_of(table)
        return None if types is None else tuple(types)

    def column_type(self, table: Table, column: str) -> str:
        if found := ColumnMap(self._types_of(table) or {}).get(column):
            return found
        raise AskError(f"`{'.'.join(table)}` has no column `{column}`")

    def kind(self, table: Table) -> Kind | None:
        written = ".".join(table[-2:])
        nodes = (node for name, node in self._project.nodes.items() if may_mean(written, name))
        if node := self._node if table[-1] == THIS else next((each for each in nodes if each.model), None):
            return "view" if node.materialized in ("view", "ephemeral") else "table"
        return None if self._types_of(table) is None else "table"

    def query(self, sql: str) -> Answer:
        from headwater.sql.effects.writes import require_only_reads

        try:
            require_only_reads(sql, self._dialect)
        except SqlError as failure:
            raise AskError(failure.message.replace("the query", "this template"), ONLY_READS) from None
        session, code = self._sessions.at(self._site), blank_strings_and_comments(sql, self._dialect)
        known = [tuple(name.split(".")) for name in self._project.nodes]
        with self._explained():
            if self._guard:
                self._guard(sql)
            limited = sql if _TAKES_NO_LIMIT.search(code) else f"{sql}\nLIMIT {MOST_ROWS + 1}"
            [statement] = prepare_text(limited, (self._dialect, self._dialect), known)
            named = dict.fromkeys(hole.table for hole in statement.holes if hole.table)
            if session.dialect != self._dialect:
                dialects = self._dialect, session.dialect
                [statement] = prepare_text(limited, dialects, named, columns_of=lambda at: self._types_of(at) or {})
            found = {table: place for table in named if (place := self._locate(table))}
            self._read = {table: name for table, (name, _) in found.items()}
            tables = {table: self._sessions.readable(at, self._site) for table, (_, at) in found.items()}
            tables |= {table: listed for table in named if (listed := self._listing(table, sql, session))}
            this = self._sessions.readable(self._this, self._site) if self._this and THIS in sql.lower() else None
            with nullcontext() if self._guard else session.read_only():
                answer = session.query(fill(statement, tables, this))
        if len(answer.rows) > MOST_ROWS:
            raise AskError(f"the query gives more than {MOST_ROWS:,} rows", "ask for fewer, with DISTINCT or a filter")
        rows = answer.rows
        if _HAS_NO_ORDER.search(code) and not _ORDER_BY.search(code):
            # Otherwise the same data could give other SQL at each run.
            rows = _sorted(rows)
        read = {**self._read, (THIS,): self._node.name}
        return without_personal_values(Answer(answer.columns, rows), sql, self._node, read, self._project)

    def _types_of(self, table: Table) -> Mapping[str, str] | None:
        if table not in self._types:
            with self._explained():
                self._types[table] = self._described(table)
        return self._types[table]

    def _described(self, table: Table) -> dict[str, str] | None:
        found = self._locate(table) if table[-1] != THIS else None
        if at := found[1] if found else self._this if table[-1] == THIS else None:
            return self._sessions.at(site_of(at)).types_at(at)
        # A table that is not there would end the job's transaction.
        with self._engines.borrowed(self._site) as session:
            name = ".".join(quote_identifier(part, session.dialect) for part in table)
            try:
                return session.types_at(name)
            except MissingError:
                return None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ConnectionLostError:
            raise
        except SqlError as failure:
            raise AskError(f"its query cannot be translated: {failure.message}", failure.hint) from None
        except EngineError as failure:
            problems: tuple[Problem, ...] = (Problem(f"its query failed: {failure.message}", hint=failure.hint),)
            for name in (self._node.name, *self._read.values()):
                problems = without_pii(problems, failure, self._project, name)
            raise AskError(problems[0].message, problems[0].hint) from None


def _sorted(rows: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
    try:
        return sorted(rows, key=lambda row: [(value is None, value) for value in row])
    except TypeError:
        return sorted(rows, key=repr)
