"""Names and values as SQL text. Nothing here imports sqlglot, so a warm run never pays for it."""

from __future__ import annotations

import math
import re
from datetime import date, datetime, time
from decimal import Decimal

DIALECTS = (
    "ansi",
    "athena",
    "bigquery",
    "clickhouse",
    "databricks",
    "dax",
    "doris",
    "dremio",
    "drill",
    "druid",
    "duckdb",
    "dune",
    "exasol",
    "fabric",
    "hive",
    "materialize",
    "mysql",
    "oracle",
    "postgres",
    "presto",
    "prql",
    "redshift",
    "risingwave",
    "snowflake",
    "solr",
    "spark",
    "spark2",
    "sqlite",
    "starrocks",
    "tableau",
    "teradata",
    "trino",
    "tsql",
)

_SPARK_FAMILY = frozenset({"databricks", "hive", "spark", "spark2"})
_MYSQL_FAMILY = frozenset({"doris", "mysql", "starrocks"})
_TSQL_FAMILY = frozenset({"fabric", "tsql"})
_BACKTICKS = _SPARK_FAMILY | _MYSQL_FAMILY | {"drill", "solr"}
_BACKSLASHES = _SPARK_FAMILY | _MYSQL_FAMILY | {"bigquery", "clickhouse", "redshift", "snowflake"}
_BRACKET_LISTS = frozenset({"bigquery", "clickhouse", "duckdb", "snowflake"})
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_STRING_ESCAPES = str.maketrans({**_ESCAPES, "'": "\\'"})
_BIGQUERY_NAME_ESCAPES = str.maketrans({**_ESCAPES, "`": "\\`"})


def quote_identifier(name: str, dialect: str) -> str:
    """One part of a name, always in quotes."""
    if dialect == "bigquery":
        return f"`{name.translate(_BIGQUERY_NAME_ESCAPES)}`"
    if dialect in _BACKTICKS:
        return "`" + name.replace("`", "``") + "`"
    if dialect in _TSQL_FAMILY:
        return "[" + name.replace("]", "]]") + "]"
    if dialect == "clickhouse":
        name = name.replace("\\", "\\\\")
    return '"' + name.replace('"', '""') + '"'


def quote_literal(value: object, dialect: str) -> str:
    """A value as a literal: text, a boolean, None, a number, a date or time, or a list of those."""
    match value:
        case None:
            return "NULL"
        case bool():
            return str(int(value)) if dialect in _TSQL_FAMILY else str(value).upper()
        case str():
            return _string(value, dialect)
        case int() | float() | Decimal():
            return _number(value, dialect)
        case date() | time():
            return _moment(value, dialect)
        case list() | tuple():
            return _list(", ".join(quote_literal(item, dialect) for item in value), dialect)
    raise TypeError(f"a value of type {type(value).__name__} has no SQL literal")


def _string(text: str, dialect: str) -> str:
    if dialect in _BACKSLASHES:
        return f"'{text.translate(_STRING_ESCAPES)}'"
    return "'" + text.replace("'", "''") + "'"


def _number(number: int | float | Decimal, dialect: str) -> str:
    if not (isinstance(number, int) or (number.is_finite() if isinstance(number, Decimal) else math.isfinite(number))):
        word = "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
        double = {"bigquery": "FLOAT64", "postgres": "DOUBLE PRECISION"}.get(dialect, "DOUBLE")
        return f"CAST('{word}' AS {double})"
    text = format(number, "f") if isinstance(number, Decimal) else repr(number)
    # After a minus sign, a bare negative number would start a comment.
    return f"({text})" if text.startswith("-") else text


def _moment(moment: date | time, dialect: str) -> str:
    if isinstance(moment, datetime):
        text, kind = moment.isoformat(sep=" "), _timestamp_type(moment.tzinfo is not None, dialect)
    else:
        text, kind = moment.isoformat(), "DATE" if isinstance(moment, date) else "TIME"
    return f"'{text}'" if dialect == "sqlite" else f"CAST('{text}' AS {kind})"


def _timestamp_type(zoned: bool, dialect: str) -> str:
    if dialect in _TSQL_FAMILY:
        return "DATETIMEOFFSET" if zoned else "DATETIME2"
    if dialect == "bigquery" or dialect in _MYSQL_FAMILY:
        return "TIMESTAMP" if zoned and dialect == "bigquery" else "DATETIME"
    return "TIMESTAMP WITH TIME ZONE" if zoned and dialect not in _SPARK_FAMILY else "TIMESTAMP"


def _list(items: str, dialect: str) -> str:
    if dialect in _BRACKET_LISTS:
        return f"[{items}]"
    return f"ARRAY({items})" if dialect in _SPARK_FAMILY else f"ARRAY[{items}]"


def postgres_pattern(regex: str) -> str:
    r"""A regular expression for Postgres, where `\b` is a backspace and not the edge of a word."""
    return re.sub(r"\\.", lambda found: {r"\b": r"\y", r"\B": r"\Y"}.get(found[0], found[0]), regex)


def as_subquery(sql: str) -> str:
    """A query in parentheses. The closing one has its own line, out of reach of a last `-- comment`."""
    return f"({sql}\n)"
