"""Column lineage of any SQL, with no project."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from msgspec import Struct

from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.lineage.scripts.script import Script, StatementTrace, trace_scripts
from headwater.lineage.values import ROW_ROLES as ROW_ROLES
from headwater.lineage.values import BaseColumn, ColumnTrace
from headwater.lineage.values import ColumnLineage as ColumnLineage
from headwater.project.text_files import MAX_FILE_BYTES
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.text import Span, SqlError
from headwater.sql_files.paths import read_input, sql_files_at
from headwater.sql_files.schemas import Schema, schema_lookups


class TracedStatement(Struct, frozen=True):
    """One statement's lineage, or in `error` the reason why it has none."""

    file: str
    line: int
    target: str | None = None
    tables: tuple[str, ...] = ()
    warnings: tuple[Problem, ...] = ()
    error: Problem | None = None
    columns: tuple[ColumnLineage, ...] = ()


class Trace(Struct, frozen=True):
    statements: tuple[TracedStatement, ...]

    @property
    def ok(self) -> bool:
        """Whether every statement could be traced."""
        return not any(statement.error for statement in self.statements)


def trace(sql: str, dialect: str = "ansi", schema: Schema | None = None) -> Trace:
    """Trace each statement in `sql`. Only an unknown dialect or a bad schema raises a `HeadwaterError`."""
    return Trace(tuple(_trace_all([Script("<sql>", sql.removeprefix("\ufeff"))], dialect, schema)))


def trace_files(paths: Sequence[str], dialect: str = "ansi", schema: Schema | None = None) -> Trace:
    """Trace files, folders of `.sql` files, and `-` for standard input. They see each other's views."""
    scripts, statements = [], []
    order = {name: position for position, name in enumerate(sql_files_at(paths))}
    for name in order:
        try:
            scripts.append(Script(name, read_input(name, MAX_FILE_BYTES)))
        except HeadwaterError as failure:
            statements.append(TracedStatement(name, 1, error=failure.problems[0]))
    statements += _trace_all(scripts, dialect, schema)
    return Trace(tuple(sorted(statements, key=lambda statement: order[statement.file])))


@contextmanager
def _without_collections() -> Iterator[None]:
    """Turn the garbage collector off. Every tree lives until the tracing ends, so it would find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collections()
def _trace_all(scripts: Sequence[Script], dialect: str, schema: Schema | None) -> list[TracedStatement]:
    try:
        dialect_named(dialect)
    except SqlError as fault:
        raise error(fault.message, hint=fault.hint) from None
    statements, script, line, offset = [], None, 1, 0
    for traced in trace_scripts(scripts, dialect, *schema_lookups({} if schema is None else schema, dialect)):
        if traced.script is not script:
            script, line, offset = traced.script, 1, 0
        line += script.sql.count("\n", offset, traced.span[0])
        offset = traced.span[0]
        statements.append(_statement(traced, line))
    return statements


def _statement(traced: StatementTrace, line: int) -> TracedStatement:
    script, rows, spellings = traced.script, traced.trace.rows, traced.spellings

    def position_of(span: Span) -> Position:
        """Return a span's position. Lines are counted from the statement, which keeps a long file linear."""
        start = script.sql.rfind("\n", 0, traced.span[0]) + 1
        end = script.sql.find("\n", max(span[1], start))
        found = Position.at(
            script.file, script.sql[start : None if end < 0 else end], max(span[0] - start, 0), span[1] - start
        )
        return msgspec.structs.replace(found, line=found.line + line - 1)

    def dotted(columns: Sequence[BaseColumn]) -> tuple[str, ...]:
        if not columns:
            return ()
        if spellings:
            columns = [(column[0], spellings.get(column, column[1])) for column in columns]
        return tuple(sorted(set(map(".".join, columns)))) if len(columns) > 1 else tuple(map(".".join, columns))

    def fields(column: ColumnTrace) -> tuple[str, ...]:
        reads = [each for each in column.paths if each.role == "origins" and each.path]
        return tuple(sorted({".".join(dotted([(each.table, each.column)]) + each.path) for each in reads}))

    if traced.error:
        problem = Problem(traced.error.message, position_of(traced.error.span), traced.error.hint)
        return TracedStatement(script.file, line, error=problem)
    shared = [dotted(getattr(rows, role)) for role in ROW_ROLES]
    tables, columns = set(rows.tables), []
    for column in traced.trace.columns:
        roles = shared
        if column.filters or column.joins or column.group_by or column.sort:
            roles = [dotted(getattr(rows, role) + getattr(column, role)) for role in ROW_ROLES]
        tables.update(column.tables)
        aggregates, window = dotted(column.aggregates), dotted(column.window)
        lineage = ColumnLineage(column.name, column.kind, dotted(column.origins), aggregates, window, *roles)
        columns.append(msgspec.structs.replace(lineage, fields=fields(column)) if column.paths else lineage)
    is_write = traced.verb not in ("read", "delete", "alter", "drop")
    return TracedStatement(
        script.file,
        line,
        ".".join(traced.target) if traced.target and is_write else None,
        tuple(sorted(tables)),
        tuple(
            Problem(found.message, position_of(found.span), found.hint, "warning") for found in traced.trace.findings
        ),
        None,
        tuple(columns),
    )
