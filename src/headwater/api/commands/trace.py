"""Column lineage of any SQL, with no project."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from headwater.api.paths import STANDARD_INPUT, sql_files_at
from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.lineage.query import ShapeOf
from headwater.lineage.scripts.ddl_schema import SchemaNames, schema_from_ddl
from headwater.lineage.scripts.script import Script, StatementTrace, ViewOf, trace_scripts
from headwater.lineage.values import ROW_ROLES as ROW_ROLES
from headwater.lineage.values import BaseColumn, TableSchema
from headwater.lineage.values import ColumnLineage as ColumnLineage
from headwater.project.text_files import MAX_FILE_BYTES, marked_encoding, read_bytes, with_line_feeds
from headwater.sql.parser import dialect_named
from headwater.sql.text import Span, SqlError

Schema = Mapping[str, Mapping[str, str | None] | Sequence[str]] | str | os.PathLike[str]
"""`{table: {column: type}}`, or the path of a YAML, JSON or SQL file."""

_SCHEMA_FORM = "write it as `table: {column: type}`, with a dotted key for a table in a schema"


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
    """The lineage of each statement in `sql`. Only an unknown dialect or a bad schema raises a `HeadwaterError`."""
    return Trace(tuple(_traced([Script("<sql>", sql.removeprefix("\ufeff"))], dialect, schema)))


def trace_files(paths: Sequence[str], dialect: str = "ansi", schema: Schema | None = None) -> Trace:
    """The same for files, folders of `.sql` files, and `-` for standard input. They see each other's views."""
    scripts, statements = [], []
    order = {name: position for position, name in enumerate(sql_files_at(paths))}
    for name in order:
        try:
            scripts.append(Script(name, _read(name, MAX_FILE_BYTES)))
        except HeadwaterError as failure:
            statements.append(TracedStatement(name, 1, error=failure.problems[0]))
    statements += _traced(scripts, dialect, schema)
    return Trace(tuple(sorted(statements, key=lambda statement: order[statement.file])))


def _read(name: str, limit: int | None) -> str:
    data = sys.stdin.buffer.read() if name == STANDARD_INPUT else read_bytes(Path(), name or ".", limit)
    try:
        text = data.decode(marked_encoding(data) or "utf-8")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise error("this file is not text, or not in UTF-8", Position(name), "save it as UTF-8")
    return with_line_feeds(text)


@contextmanager
def _without_collections() -> Iterator[None]:
    """Every tree lives until the tracing ends, so looking for garbage among its nodes is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collections()
def _traced(scripts: Sequence[Script], dialect: str, schema: Schema | None) -> list[TracedStatement]:
    try:
        dialect_named(dialect)
    except SqlError as fault:
        raise error(fault.message, hint=fault.hint) from None
    statements, script, line, offset = [], None, 1, 0
    for traced in trace_scripts(scripts, dialect, *_lookups({} if schema is None else schema, dialect)):
        if traced.script is not script:
            script, line, offset = traced.script, 1, 0
        line += script.sql.count("\n", offset, traced.span[0])
        offset = traced.span[0]
        statements.append(_statement(traced, line))
    return statements


def _statement(traced: StatementTrace, line: int) -> TracedStatement:
    script, rows, spellings = traced.script, traced.trace.rows, traced.spellings

    def place(span: Span) -> Position:
        """Counting lines from the statement, not from the top, keeps a long file linear."""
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

    if traced.error:
        problem = Problem(traced.error.message, place(traced.error.span), traced.error.hint)
        return TracedStatement(script.file, line, error=problem)
    shared = [dotted(getattr(rows, role)) for role in ROW_ROLES]
    tables, columns = set(rows.tables), []
    for column in traced.trace.columns:
        roles = shared
        if column.filters or column.joins or column.group_by or column.sort:
            roles = [dotted(getattr(rows, role) + getattr(column, role)) for role in ROW_ROLES]
        tables.update(column.tables)
        aggregates, window = dotted(column.aggregates), dotted(column.window)
        columns.append(ColumnLineage(column.name, column.kind, dotted(column.origins), aggregates, window, *roles))
    is_write = traced.verb not in ("read", "delete", "alter", "drop")
    return TracedStatement(
        script.file,
        line,
        ".".join(traced.target) if traced.target and is_write else None,
        tuple(sorted(tables)),
        tuple(Problem(found.message, place(found.span), found.hint, "warning") for found in traced.trace.findings),
        None,
        tuple(columns),
    )


def _lookups(schema: Schema, dialect: str) -> tuple[ShapeOf, ViewOf]:
    if isinstance(schema, Mapping):
        return _shapes(schema, dialect, None), lambda _parts: None
    file = os.fspath(schema)
    text = _read(file, None)
    if not file.lower().endswith(".sql"):
        tables = _decoded(file, text)
        for name, columns in tables.items():
            _shape(name, columns, Position(file))
        return _shapes(tables, dialect, Position(file)), lambda _parts: None
    try:
        return schema_from_ddl(Script(file, text), dialect)
    except SqlError as fault:
        raise error(fault.message, Position.at(file, text, *fault.span), fault.hint) from None


def _decoded(file: str, text: str) -> Mapping[str, object]:
    from headwater.project.settings.yaml import parse_yaml

    try:
        tables = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        tables = parse_yaml(file, text).plain()
    if not isinstance(tables, dict | None):
        raise error("a schema must map tables to their columns", Position(file), _SCHEMA_FORM)
    return tables or {}


def _shapes(tables: Mapping[str, object], dialect: str, place: Position | None) -> ShapeOf:
    names = SchemaNames(tables, dialect)

    def shape_of(parts: tuple[str, ...]) -> TableSchema | None:
        return _shape(".".join(parts), names.get(parts), place)

    return shape_of


def _shape(name: str, columns: object, place: Position | None) -> TableSchema | None:
    """None for a table that is listed with no columns."""
    if isinstance(columns, (list, tuple)) and all(isinstance(column, str) for column in columns):
        columns = dict.fromkeys(columns)
    if not columns:
        return None
    if not isinstance(columns, Mapping) or not set(map(type, columns.values())) <= {str, type(None)}:
        raise error(f"the schema's `{name}` does not map columns to types", place, _SCHEMA_FORM)
    return TableSchema(name, tuple(columns), tuple(columns.values()))
