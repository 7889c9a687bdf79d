"""Carries rows from one engine to another as Arrow. A value arrives unchanged, or its column is refused by name."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress

from arro3.core import DataType, RecordBatchReader
from msgspec import Struct
from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.engines.protocol import Column, EngineError, Session
from headwater.sql.names import Relation
from headwater.sql.parser import dialect_named
from headwater.sql.text import SqlError
from headwater.sql.transpile.transpiler import transpile_type

_Type = exp.DataType.Type
_MOST_DIGITS = 38
_ALL = frozenset({"duckdb", "postgres", "spark", "snowflake", "bigquery", "JDBC"})
_AS_THEY_ARE = {
    *exp.DataType.TEXT_TYPES,
    *(_Type.BOOLEAN, _Type.TINYINT, _Type.SMALLINT, _Type.INT, _Type.BIGINT, _Type.FLOAT, _Type.DOUBLE, _Type.BPCHAR),
    *(_Type.DATE, _Type.DATETIME, _Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.TIMESTAMPTZ, _Type.TIMESTAMPLTZ),
    *(_Type.BINARY, _Type.VARBINARY, _Type.BLOB),
}
_TIMES = {_Type.DATE, _Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.TIMESTAMPTZ}
_WITH_INFINITY = ("duckdb", "postgres")
_WIDENED = {
    _Type.UTINYINT: "SMALLINT",
    _Type.USMALLINT: "INTEGER",
    _Type.UINT: "BIGINT",
    _Type.UBIGINT: "DECIMAL(20, 0)",
    _Type.INT128: "DECIMAL(38, 0)",
    _Type.UINT128: "DECIMAL(38, 0)",
    _Type.TIMESTAMP_S: "TIMESTAMP",
    _Type.TIMESTAMP_MS: "TIMESTAMP",
    _Type.ENUM: "VARCHAR",
    _Type.NULL: "VARCHAR",
}
"""DuckDB's own types, and what every engine can take them as."""
_TRANSPILED = {*_AS_THEY_ARE, *_WIDENED, _Type.DECIMAL, _Type.ARRAY, _Type.STRUCT}
_HELD_BY = {_Type.TIME: _ALL - {"spark"}, _Type.STRUCT: {"duckdb", "spark", "bigquery"}, _Type.MAP: {"duckdb", "spark"}}
_AS_TEXT = {
    _Type.UUID: {"duckdb": "UUID", "postgres": "uuid"},
    _Type.JSON: {"duckdb": "JSON", "postgres": "json"},
    _Type.JSONB: {"duckdb": "JSON", "postgres": "jsonb"},
    _Type.VARIANT: {"duckdb": "JSON", "postgres": "json"},
    _Type.OBJECT: {"duckdb": "JSON", "postgres": "json"},
    _Type.INTERVAL: {"duckdb": "INTERVAL", "postgres": "interval"},
}
"""What travels as text, and what it becomes again. Elsewhere it stays that text, but for an interval."""
_NOT_EVEN_AS_TEXT = re.compile(r"\b(VARIANT\b(?! )|UNION\()|(STRUCT|MAP)\(.*\bU?HUGEINT\b(?! )")
_TO_JSON = {
    "snowflake": "TO_JSON({0})",
    "bigquery": "IF({0} IS NULL, NULL, TO_JSON_STRING({0}))",
    "spark": "to_json({0})",
}


class _Carried(Struct, frozen=True):
    value: str
    """What the source selects."""
    type: str | None = None
    """What the target makes of it, where Arrow's own type does not say."""
    is_typed: bool = False
    """Whether it is a fault if Arrow has it as text."""


def carry(source: Session, query: str, columns: Sequence[Column], target: Session, table: Relation) -> int:
    """Create a table of these columns of a query."""
    carried = {column: _carried(column, source, target) for column in columns}
    items = [f"{each.value} AS {source.quote(column.name)}" for column, each in carried.items()]
    types = {column.name: each.type for column, each in carried.items() if each.type}
    with source.read_alone(f"SELECT {', '.join(items) or '1 AS one'} FROM ({query}\n) AS carried") as rows:
        reader = RecordBatchReader.from_stream(rows)
        for (column, each), arrow in zip(carried.items(), reader.schema.types, strict=False):
            if each.is_typed and _came_as_text(column, arrow):
                message = f"the column `{column.name}` ({column.type}) has values that {_engine(target)} cannot hold"
                hint = "a decimal has 38 digits and no NaN, and a list one dimension: round or cast it in the query"
                raise EngineError(message, hint=hint)
        return target.load_as(table, reader, types)


def stand_in(column: Column, source: Session, target: Session) -> str:
    """A NULL of the nearest type, for a column that does not travel."""
    with suppress(EngineError, SqlError):
        type_ = _carried(column, source, target).type
        if type_ or _parsed(column.type, source).this in _TRANSPILED:
            return f"CAST(NULL AS {type_ or transpile_type(column.type, source.dialect, target.dialect)})"
    return f"CAST(NULL AS {target.type_named('TEXT')})"


def _carried(column: Column, source: Session, target: Session) -> _Carried:
    value, type_ = source.quote(column.name), _parsed(column.type, source)
    if _engine(source) == "duckdb" and _NOT_EVEN_AS_TEXT.search(column.type):
        raise EngineError(f"the column `{column.name}` is a {column.type}, which cannot travel", hint="cast it to JSON")
    if type_.this == _Type.ARRAY and type_.expressions:
        carried = _listed(value, type_.expressions[0], column, source, target)
    elif type_.this == _Type.ARRAY:
        carried = _single(value, exp.DataType(this=_Type.VARIANT), column, source, target)
    elif type_.this in _TIMES and _engine(source) in _WITH_INFINITY and _engine(target) not in _WITH_INFINITY:
        carried = _Carried(_within_the_calendar(value, column))
    else:
        carried = _single(value, type_, column, source, target)
    if carried is None and _engine(source) == _engine(target) and _engine(source) in ("duckdb", "postgres"):
        carried = _Carried(f"CAST({value} AS TEXT)", column.type)
    if carried is None:
        message = f"the column `{column.name}` is a {column.type}, which has no equal on {_engine(target)}"
        raise EngineError(message, hint="cast it in the query, for example to text or JSON")
    return carried


def _single(value: str, type_: exp.DataType, column: Column, source: Session, target: Session) -> _Carried | None:
    """For a column that is no list. None if the target has no equal."""
    kind = _Type.INTERVAL if isinstance(type_.this, exp.Interval) else type_.this
    origin, destination = _engine(source), _engine(target)
    if kind in _AS_THEY_ARE or destination in _HELD_BY.get(kind, ()):
        return _Carried(value, column.type if origin == destination else None)
    if kind in (_Type.DECIMAL, _Type.BIGDECIMAL):
        return _Carried(value, is_typed=True) if _travels_as_a_decimal(type_, origin, destination) else None
    if kind in _AS_TEXT and (kind != _Type.INTERVAL or {origin, destination} <= _AS_TEXT[kind].keys()):
        return _Carried(_as_text(value, kind, source, destination), _AS_TEXT[kind].get(destination))
    if origin == "postgres" and _is_enum(source, column.type.removesuffix("[]")):
        return _Carried(f"CAST({value} AS text)")
    if kind in _WIDENED and origin != destination:
        return _Carried(f"CAST({value} AS {_WIDENED[kind]})")
    if kind == _Type.TIMESTAMP_NS and origin == "duckdb" != destination:
        refusal = source.literal(f"the column `{column.name}` has nanoseconds, which {destination} would lose")
        is_whole = f"{value} IS NULL OR epoch_ns({value}) % 1000 = 0"
        return _Carried(f"CASE WHEN {is_whole} THEN CAST({value} AS TIMESTAMP) ELSE error({refusal}) END")
    return None


def _travels_as_a_decimal(type_: exp.DataType, origin: str, destination: str) -> bool:
    """Postgres and BigQuery fit a wide decimal to its values as they read it. Within Postgres, text loses nothing."""
    if origin == "postgres":
        return destination != "postgres"
    if type_.this == _Type.BIGDECIMAL:
        return origin == destination
    return not type_.expressions or int(type_.expressions[0].name) <= _MOST_DIGITS


def _as_text(value: str, kind: exp.DType, source: Session, destination: str) -> str:
    if kind != _Type.UUID and _engine(source) in _TO_JSON:
        return _TO_JSON[_engine(source)].format(value)
    text = f"CAST({value} AS {source.type_named('TEXT')})"
    # DuckDB does not read the plus in `-1 days +02:00:00`.
    is_signed = (kind, _engine(source), destination) == (_Type.INTERVAL, "postgres", "duckdb")
    return f"replace({text}, '+', '')" if is_signed else text


def _listed(value: str, item: exp.DataType, column: Column, source: Session, target: Session) -> _Carried | None:
    if item.this == _Type.ARRAY:
        holds = {_engine(source), _engine(target)} <= {"duckdb", "spark"}
        return _Carried(value) if holds and _listed(value, item.expressions[0], column, source, target) else None
    of_item = Column(column.name, item.sql(dialect_named(source.dialect)))
    single = _single(value, item, of_item, source, target)
    if single is None:
        return None
    if single.value != value:
        cast = single.value.removeprefix(f"CAST({value} AS ")
        if cast == single.value or _engine(source) not in ("duckdb", "postgres"):
            return None
        value = f"CAST({value} AS {cast.removesuffix(')')}[])"
    return _Carried(value, single.type and f"{single.type}[]", is_typed=True)


def _engine(session: Session) -> str:
    return session.dialect if session.is_native else "JDBC"


def _within_the_calendar(value: str, column: Column) -> str:
    """Only DuckDB and Postgres have infinity and years outside these. A cast that fails is what names the column."""
    refusal = f"the column `{column.name}` has a time outside the years 1 to 9999: ".replace("'", "''")
    is_outside = f"{value} < DATE '0001-01-01' OR {value} >= DATE '10000-01-01'"
    return f"CASE WHEN {is_outside} THEN CAST('{refusal}' || CAST({value} AS TEXT) AS {column.type}) ELSE {value} END"


def _parsed(type_: str, source: Session) -> exp.DataType:
    try:
        return exp.DataType.build(type_.replace('"NULL"', "NULL"), dialect=dialect_named(source.dialect), udt=True)
    except SqlglotError:
        return exp.DataType(this=_Type.UNKNOWN)


def _is_enum(source: Session, type_: str) -> bool:
    return bool(source.query(f"SELECT 1 FROM pg_enum WHERE enumtypid = to_regtype({source.literal(type_)})").rows)


def _came_as_text(column: Column, arrow: DataType) -> bool:
    """The column itself, or the items of a list of numerics."""
    if column.type.lower().startswith("numeric") and (DataType.is_list(arrow) or DataType.is_large_list(arrow)):
        arrow = arrow.value_type or arrow
    return DataType.is_string(arrow) or DataType.is_large_string(arrow) or DataType.is_string_view(arrow)
