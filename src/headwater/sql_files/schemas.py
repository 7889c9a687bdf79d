"""Reads the tables and columns that `trace` is given, from a mapping or from a YAML, JSON or SQL file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

import msgspec

from headwater.errors import Position, error
from headwater.lineage.query import SchemaOf
from headwater.lineage.scripts.ddl_schema import SchemaNames, schema_from_ddl
from headwater.lineage.scripts.script import Script, ViewOf
from headwater.lineage.values import TableSchema
from headwater.sql.text import SqlError
from headwater.sql_files.paths import read_input

Schema = Mapping[str, Mapping[str, str | None] | Sequence[str]] | str | os.PathLike[str]
"""`{table: {column: type}}`, or the path of a YAML, JSON or SQL file."""

_SCHEMA_FORM = "write it as `table: {column: type}`, with a dotted key for a table in a schema"


def schema_lookups(schema: Schema, dialect: str) -> tuple[SchemaOf, ViewOf]:
    """Return the functions by which lineage looks up a table's columns, and a view's query."""
    if isinstance(schema, Mapping):
        return _lookup_in(schema, dialect, None), lambda _parts: None
    file = os.fspath(schema)
    text = read_input(file, None)
    if not file.lower().endswith(".sql"):
        tables = _decoded(file, text)
        for name, columns in tables.items():
            _table_schema(name, columns, Position(file))
        return _lookup_in(tables, dialect, Position(file)), lambda _parts: None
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


def _lookup_in(tables: Mapping[str, object], dialect: str, position: Position | None) -> SchemaOf:
    names = SchemaNames(tables, dialect)

    def schema_of(parts: tuple[str, ...]) -> TableSchema | None:
        return _table_schema(".".join(parts), names.get(parts), position)

    return schema_of


def _table_schema(name: str, columns: object, position: Position | None) -> TableSchema | None:
    """Validate one table's entry, and return its columns. None if it lists none."""
    if isinstance(columns, (list, tuple)) and all(isinstance(column, str) for column in columns):
        columns = dict.fromkeys(columns)
    if not columns:
        return None
    if not isinstance(columns, Mapping) or not set(map(type, columns.values())) <= {str, type(None)}:
        raise error(f"the schema's `{name}` does not map columns to types", position, _SCHEMA_FORM)
    return TableSchema(name, tuple(columns), tuple(columns.values()))
