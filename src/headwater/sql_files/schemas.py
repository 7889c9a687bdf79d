"""Reads the tables and columns that `trace` is given, from a mapping or from a YAML, JSON or SQL file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

import msgspec

from headwater.errors import Position, error
from headwater.lineage.query import ShapeOf
from headwater.lineage.scripts.ddl_schema import SchemaNames, schema_from_ddl
from headwater.lineage.scripts.script import Script, ViewOf
from headwater.lineage.values import TableSchema
from headwater.sql.text import SqlError
from headwater.sql_files.paths import read_input

Schema = Mapping[str, Mapping[str, str | None] | Sequence[str]] | str | os.PathLike[str]
"""`{table: {column: type}}`, or the path of a YAML, JSON or SQL file."""

_SCHEMA_FORM = "write it as `table: {column: type}`, with a dotted key for a table in a schema"


def schema_lookups(schema: Schema, dialect: str) -> tuple[ShapeOf, ViewOf]:
    if isinstance(schema, Mapping):
        return _shapes(schema, dialect, None), lambda _parts: None
    file = os.fspath(schema)
    text = read_input(file, None)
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
