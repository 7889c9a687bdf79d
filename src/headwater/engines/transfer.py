"""Moves rows from one engine to another as Arrow. A value arrives unchanged, or its column is refused by name.

For each column, the `TransferRules` of the two engines decide what the source selects and which type the target gives
it. Most types go as they are. Some are widened first, and documents, UUIDs and intervals go as text. Nothing here knows
a particular engine.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

from arro3.core import DataType, RecordBatchReader
from msgspec import Struct
from sqlglot import exp
from sqlglot.errors import SqlglotError

from headwater.engines.protocol import Column, EngineError, Session
from headwater.engines.protocol.transfer_rules import TransferRules
from headwater.sql.names import Relation
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.text import SqlError
from headwater.sql.transpile.transpiler import transpile_type
from headwater.sql.types import MAX_DIGITS, WIDEST_INTEGER

_Type = exp.DataType.Type
_AS_THEY_ARE = {
    *exp.DataType.TEXT_TYPES,
    *(_Type.BOOLEAN, _Type.TINYINT, _Type.SMALLINT, _Type.INT, _Type.BIGINT, _Type.FLOAT, _Type.DOUBLE, _Type.BPCHAR),
    *(_Type.DATE, _Type.DATETIME, _Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.TIMESTAMPTZ, _Type.TIMESTAMPLTZ),
    *(_Type.BINARY, _Type.VARBINARY, _Type.BLOB),
}
_TIMES = {_Type.DATE, _Type.TIMESTAMP, _Type.TIMESTAMPNTZ, _Type.TIMESTAMPTZ}
_WIDENED = {
    _Type.UTINYINT: "SMALLINT",
    _Type.USMALLINT: "INTEGER",
    _Type.UINT: "BIGINT",
    _Type.UBIGINT: "DECIMAL(20, 0)",
    _Type.INT128: WIDEST_INTEGER,
    _Type.UINT128: WIDEST_INTEGER,
    _Type.TIMESTAMP_S: "TIMESTAMP",
    _Type.TIMESTAMP_MS: "TIMESTAMP",
    _Type.ENUM: "VARCHAR",
    _Type.NULL: "VARCHAR",
}
"""Types that few engines have, and a type of every engine that holds their values."""
_TRANSPILED = {*_AS_THEY_ARE, *_WIDENED, _Type.DECIMAL, _Type.ARRAY, _Type.STRUCT}
_AS_TEXT = {_Type.UUID, _Type.JSON, _Type.JSONB, _Type.VARIANT, _Type.OBJECT, _Type.INTERVAL}


class _Carried(Struct, frozen=True):
    """How one column travels."""

    value: str
    """What the source selects."""
    type: str | None = None
    """What the target makes of it, where Arrow's own type does not say."""
    is_typed: bool = False
    """Whether it is a fault if Arrow has it as text."""


def carry(source: Session, query: str, columns: Sequence[Column], target: Session, table: Relation) -> int:
    """Create a table on the target from these columns of a query on the source. Returns the number of rows."""
    carried = {column: _carried(column, source, target) for column in columns}
    items = [f"{plan.value} AS {source.quote(column.name)}" for column, plan in carried.items()]
    types = {column.name: plan.type for column, plan in carried.items() if plan.type}
    with source.read_alone(f"SELECT {', '.join(items) or '1 AS one'} FROM ({query}\n) AS carried") as rows:
        reader = RecordBatchReader.from_stream(rows)
        for (column, plan), arrow in zip(carried.items(), reader.schema.types, strict=False):
            if plan.is_typed and _came_as_text(column, arrow):
                engine = target.transfer_rules.name
                message = f"the column `{column.name}` ({column.type}) has values that {engine} cannot hold"
                hint = "a decimal has 38 digits and no NaN, and a list one dimension: round or cast it in the query"
                raise EngineError(message, hint=hint)
        return target.load_as(table, reader, types)


def stand_in(column: Column, source: Session, target: Session) -> str:
    """Return a NULL of the nearest type, to take the place of a column that does not travel."""
    with suppress(EngineError, SqlError):
        type_ = _carried(column, source, target).type
        if type_ or _parsed(column.type, source.dialect).this in _TRANSPILED:
            return f"CAST(NULL AS {type_ or transpile_type(column.type, source.dialect, target.dialect)})"
    return f"CAST(NULL AS {target.type_named('TEXT')})"


def _carried(column: Column, source: Session, target: Session) -> _Carried:
    """Decide how a column travels, or raise an error that names it."""
    value, type_ = source.quote(column.name), _parsed(column.type, source.dialect)
    origin, destination = source.transfer_rules, target.transfer_rules
    if origin.unreadable and re.search(origin.unreadable, column.type):
        raise EngineError(f"the column `{column.name}` is a {column.type}, which cannot travel", hint="cast it to JSON")
    if type_.this == _Type.ARRAY and type_.expressions:
        carried = _carried_list(value, type_.expressions[0], column, source, target)
    elif type_.this == _Type.ARRAY:
        carried = _carried_value(value, exp.DataType(this=_Type.VARIANT), column, source, target)
    elif type_.this in _TIMES and origin.has_infinite_times and not destination.has_infinite_times:
        carried = _Carried(_within_the_calendar(value, column))
    else:
        carried = _carried_value(value, type_, column, source, target)
    if carried is None and origin == destination and origin.reads_own_text:
        carried = _Carried(f"CAST({value} AS TEXT)", column.type)
    if carried is None:
        message = f"the column `{column.name}` is a {column.type}, which has no equal on {destination.name}"
        raise EngineError(message, hint="cast it in the query, for example to text or JSON")
    return carried


def _carried_value(
    value: str, type_: exp.DataType, column: Column, source: Session, target: Session
) -> _Carried | None:
    """Decide how a value that is no list travels. None if the target has no type for it."""
    kind = _Type.INTERVAL if isinstance(type_.this, exp.Interval) else type_.this
    origin, destination = source.transfer_rules, target.transfer_rules
    if kind in _AS_THEY_ARE or kind.name in destination.holds:
        return _Carried(value, column.type if origin == destination else None)
    if kind in (_Type.DECIMAL, _Type.BIGDECIMAL):
        return _Carried(value, is_typed=True) if _travels_as_a_decimal(type_, origin, destination) else None
    both_have_intervals = "INTERVAL" in origin.from_text and "INTERVAL" in destination.from_text
    if kind in _AS_TEXT and (kind != _Type.INTERVAL or both_have_intervals):
        return _Carried(_as_text(value, kind, source, destination), destination.from_text.get(kind.name))
    if portable := source.as_portable(value, column, destination):
        return _Carried(portable)
    if kind in _WIDENED and origin != destination:
        return _Carried(f"CAST({value} AS {_WIDENED[kind]})")
    return None


def _travels_as_a_decimal(type_: exp.DataType, origin: TransferRules, destination: TransferRules) -> bool:
    """Tell whether Arrow's decimal can carry it. Between two engines with unbounded decimals, text loses less."""
    if origin.has_unbounded_decimals:
        return origin != destination
    if type_.this == _Type.BIGDECIMAL:
        return origin == destination
    return not type_.expressions or int(type_.expressions[0].name) <= MAX_DIGITS


def _as_text(value: str, kind: exp.DType, source: Session, destination: TransferRules) -> str:
    origin = source.transfer_rules
    if kind != _Type.UUID and origin.to_json:
        return origin.to_json.format(value)
    text = f"CAST({value} AS {source.type_named('TEXT')})"
    if kind == _Type.INTERVAL and origin.reads_plus_in_intervals and not destination.reads_plus_in_intervals:
        return f"replace({text}, '+', '')"
    return text


def _carried_list(value: str, item: exp.DataType, column: Column, source: Session, target: Session) -> _Carried | None:
    """Decide how a list travels, from how its items would. None if the target has no type for it."""
    if item.this == _Type.ARRAY:
        nests = source.transfer_rules.has_nested_lists and target.transfer_rules.has_nested_lists
        return _Carried(value) if nests and _carried_list(value, item.expressions[0], column, source, target) else None
    item_column = Column(column.name, item.sql(dialect_named(source.dialect)))
    single = _carried_value(value, item, item_column, source, target)
    if single is None:
        return None
    if single.value != value:
        cast = single.value.removeprefix(f"CAST({value} AS ")
        if cast == single.value or not source.transfer_rules.casts_lists:
            return None
        value = f"CAST({value} AS {cast.removesuffix(')')}[])"
    return _Carried(value, single.type and f"{single.type}[]", is_typed=True)


def _within_the_calendar(value: str, column: Column) -> str:
    """Return the value, in an expression that fails outside the years 1 to 9999. The failing cast names the column."""
    refusal = f"the column `{column.name}` has a time outside the years 1 to 9999: ".replace("'", "''")
    is_outside = f"{value} < DATE '0001-01-01' OR {value} >= DATE '10000-01-01'"
    return f"CASE WHEN {is_outside} THEN CAST('{refusal}' || CAST({value} AS TEXT) AS {column.type}) ELSE {value} END"


@lru_cache(maxsize=1024)
def _parsed(type_: str, dialect: str) -> exp.DataType:
    """Parse a type. The tree is shared, so it must not be changed."""
    try:
        return exp.DataType.build(type_.replace('"NULL"', "NULL"), dialect=dialect_named(dialect), udt=True)
    except SqlglotError:
        return exp.DataType(this=_Type.UNKNOWN)


def _came_as_text(column: Column, arrow: DataType) -> bool:
    """Tell whether Arrow has a column, or the items of a list of numerics, as text."""
    if column.type.lower().startswith("numeric") and (DataType.is_list(arrow) or DataType.is_large_list(arrow)):
        arrow = arrow.value_type or arrow
    return DataType.is_string(arrow) or DataType.is_large_string(arrow) or DataType.is_string_view(arrow)
