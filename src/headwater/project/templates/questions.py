"""The questions that a template asks about tables, and who answers them.

A model is first rendered with nobody to ask, which ends at its first question. The compiler renders it again once its
parents are linked, and answers for their columns. If a query is left, a run renders it once its parents are built.
What only its job can know is asked there: its own table, the interval, the clock, and anything in a hook or a script.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from typing import Any, Literal, Protocol

from msgspec import Struct

from headwater.project.asking import Known, Question, Table
from headwater.project.model import THIS, RunValue
from headwater.sql.dialects import dialect_facts
from headwater.sql.effects.side_effects import writing_function
from headwater.sql.tokens.lexer import code_tokens, lex, split_statements

Kind = Literal["table", "view"]

ONLY_READS = "a template may only read: put the statement in a hook, or in a model with `materialized: script`"
_READING = frozenset(
    {"select", "with", "values", "from", "table", "(", "pivot", "unpivot", "show", "describe", "desc", "summarize"}
)
_PLACEHOLDER_TIME = re.compile(r"1971\D?0[12]")
_PART = r"""(?:[^\W\d]\w*|"[^"\n]+"|`[^`\n]+`)"""
_AFTER_FROM = re.compile(rf"\b(?:from|join)\s+({_PART}(?:\.{_PART}){{0,2}})", re.IGNORECASE)
_CALL = re.compile(r"""\b(?:ref|source)\(\s*['"]([^'"]+)['"]\s*(?:,\s*['"]([^'"]+)['"]\s*)?\)""")


class NotYetError(BaseException):
    """Nobody can answer yet. It is no `Exception`, so that nothing takes it for a fault of the template."""


class AskError(Exception):
    """A question is refused, or has failed."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


class Answer(Struct, frozen=True):
    """The result of a query."""

    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]


class Asker(Protocol):
    """Answers questions, or raises `NotYetError`."""

    def columns(self, table: Table) -> tuple[str, ...] | None:
        """Return a table's columns in order, or None if there is no such table."""

    def column_type(self, table: Table, column: str) -> str:
        """Return a column's type, as the engine spells it."""

    def kind(self, table: Table) -> Kind | None:
        """Return what a table is, or None if there is none. A model counts before it is built."""

    def query(self, sql: str) -> Answer:
        """Run a query, in which a model's name means that model in this environment."""


class Questions:
    """Puts one rendering's questions to an asker, each once, and keeps a record of them."""

    def __init__(
        self,
        asker: Asker | None,
        dialect: str,
        *,
        warehouse: Asker | None = None,
        answers: Mapping[Question, Any] = {},
        has_own_table: bool = True,
        has_placeholders: bool = False,
    ) -> None:
        """`warehouse` gets what `asker` cannot answer. `answers` are those of an earlier rendering."""
        self._asker, self._warehouse, self._dialect = asker, warehouse, dialect
        self._has_own_table, self._has_placeholders = has_own_table, has_placeholders
        self._is_replay = False
        self.answers: dict[Question, Any] = dict(answers)
        self.known: list[Known] = []
        """What `asker` said of tables."""
        self.mentions: dict[Table, None] = {}
        self.lookups: set[str] = set()
        self.run_values: set[RunValue] = set()
        self.environment_variables: set[str] = set()
        self.needs_warehouse = False
        self.is_timed = False
        """Whether it stopped at a question that holds the clock or the interval."""

    def columns(self, table: Table) -> list[str] | None:
        found = self._answer(Question("columns", tuple(table)))
        return None if found is None else list(found)

    def column_type(self, table: Table, column: str) -> str:
        return str(self._answer(Question("column_type", tuple(table), column)))

    def kind(self, table: Table) -> Kind | None:
        found: Kind | None = self._answer(Question("kind", tuple(table)))
        return found

    def query(self, sql: str) -> Answer:
        found: Answer = self._answer(Question("query", text=_one_reading_statement(sql, self._dialect)))
        return found

    def mention(self, table: Table) -> None:
        """Note a table that the template names."""
        self.mentions[tuple(table)] = None

    def note(
        self,
        lookups: Iterable[str] = (),
        run_values: Iterable[RunValue] = (),
        environment_variables: Iterable[str] = (),
    ) -> None:
        """Note what the rendering has used, which counts even if it ends at a question."""
        self.lookups.update(lookups)
        self.run_values.update(run_values)
        self.environment_variables.update(environment_variables)

    def for_later_writes(self) -> Questions:
        """Return the questions for the rendering with `is_incremental()` true, which adds to this one's records."""
        later = copy(self)
        later._warehouse, later._has_own_table = None, True
        return later

    def replayed(self) -> Questions:
        """Return questions that get the same answers as these did, and fail otherwise."""
        again = Questions(None, self._dialect, answers=self.answers, has_own_table=self._has_own_table)
        again._is_replay = True
        return again

    def _answer(self, question: Question) -> Any:
        is_query = question.method == "query"
        is_own = THIS in question.text.lower() if is_query else question.table[-1:] == (THIS,)
        if is_own:
            self.run_values.update(("this", "is_incremental"))
        if is_own and not self._has_own_table:
            if question.method in ("columns", "kind"):
                return None
            raise AskError("there is no {{ this }} on a first build", "ask inside {% if is_incremental() %}")
        if question not in self.answers:
            self.mentions.update(dict.fromkeys(likely_tables(question.text, self._dialect) if is_query else ()))
            self.mentions.update(dict.fromkeys([question.table] if "columns" in question.method else ()))
            if is_own and self._has_placeholders and question.method == "kind":
                return "table"
            if self._has_placeholders and (is_own or _PLACEHOLDER_TIME.search(f"{question.table}{question.text}")):
                self.is_timed = not is_own
                raise NotYetError
            self.answers[question] = self._new_answer(question)
        return self.answers[question]

    def _new_answer(self, question: Question) -> Any:
        if self._is_replay:
            raise AskError("it asks something else")
        try:
            found = answer_of(self._asker, question)
        except NotYetError:
            self.needs_warehouse = True
            self.known += [] if question.method == "query" else [(question, False)]
            return answer_of(self._warehouse, question)
        self.known += [] if question.method == "query" else [(question, found)]
        return found


def answer_of(asker: Asker | None, question: Question) -> Any:
    """Put a question to an asker, if there is one."""
    if asker is None:
        raise NotYetError
    return getattr(asker, question.method)(*filter(None, (question.table, question.text)))


def table_parts(text: str, dialect: str) -> Table:
    """Return the parts of a table's name as SQL writes it."""
    tokens = code_tokens(text, dialect)
    names = tokens[::2]
    if not names or any(token.text != "." for token in tokens[1::2]) or any(token.kind == "symbol" for token in names):
        raise AskError(f"`{text}` is not the name of a table", "write it as schema.table, or as ref('table')")
    parts = [token.unquoted if token.kind == "quoted" else token.text.lower() for token in names]
    return tuple(".".join(parts).split(".") if dialect_facts(dialect).table_paths else parts)


def likely_tables(text: str, dialect: str) -> Iterator[Table]:
    """Yield what looks like a table in SQL or in a template: a name after FROM or JOIN, or in `ref` or `source`."""
    for name in _AFTER_FROM.findall(text):
        try:
            yield table_parts(name, dialect)
        except AskError:
            continue
    for names in _CALL.findall(text):
        yield tuple(part for name in names if name for part in name.split("."))


def _one_reading_statement(sql: str, dialect: str) -> str:
    """Return the statement without what stands around it, or raise unless it only reads, as far as its words show."""
    statements = split_statements(lex(sql, dialect))
    if not statements:
        raise AskError("the query is empty")
    for first in (statement[0] for statement in statements if statement[0].word not in _READING):
        raise AskError(f"this template writes, with {first.text.upper()[:20]}", ONLY_READS)
    if len(statements) > 1:
        raise AskError("a template asks one query at a time", "make a call of each statement")
    if function := writing_function(sql, dialect):
        raise AskError(f"this template writes, with `{function}`", ONLY_READS)
    return sql[statements[0][0].start : statements[0][-1].end]
