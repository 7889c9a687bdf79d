"""Writes names and values as SQL text. Nothing here imports sqlglot, so a warm run never pays for it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal

from headwater.sql.dialects import dialect_facts

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
_STRING_ESCAPES = str.maketrans({**_ESCAPES, "'": "\\'"})


def quote_identifier(name: str, dialect: str) -> str:
    """Return one part of a name in quotes, whether it needs them or not."""
    facts = dialect_facts(dialect)
    opening, closing = facts.written_name_quotes[0], facts.written_name_quotes[1]
    if not facts.doubles_name_quotes:
        name = name.translate(str.maketrans({**_ESCAPES, closing: f"\\{closing}"}))
        return f"{opening}{name}{closing}"
    if facts.backslash_escapes_in_names:
        name = name.replace("\\", "\\\\")
    return opening + name.replace(closing, closing * 2) + closing


def quote_literal(value: object, dialect: str) -> str:
    """Return a value as a literal: text, a boolean, None, a number, a date or time, or a list of those."""
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper() if dialect_facts(dialect).boolean_literals else str(int(value))
        case str():
            return _string(value, dialect)
        case int() | float() | Decimal():
            return _number(value, dialect)
        case date() | time():
            return _date_or_time(value, dialect)
        case list() | tuple():
            return dialect_facts(dialect).list_literal.format(", ".join(quote_literal(item, dialect) for item in value))
    raise TypeError(f"a value of type {type(value).__name__} has no SQL literal")


def _string(text: str, dialect: str) -> str:
    if dialect_facts(dialect).backslash_escapes:
        return f"'{text.translate(_STRING_ESCAPES)}'"
    return "'" + text.replace("'", "''") + "'"


def _number(number: int | float | Decimal, dialect: str) -> str:
    if not (isinstance(number, int) or (number.is_finite() if isinstance(number, Decimal) else math.isfinite(number))):
        word = "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
        return f"CAST('{word}' AS {dialect_facts(dialect).double_type})"
    text = format(number, "f") if isinstance(number, Decimal) else repr(number)
    # After a minus sign, a bare negative number would start a comment.
    return f"({text})" if text.startswith("-") else text


def _date_or_time(value: date | time, dialect: str) -> str:
    facts = dialect_facts(dialect)
    if isinstance(value, datetime):
        text = value.isoformat(sep=" ")
        type_ = facts.timestamp_type if value.tzinfo is None else facts.zoned_timestamp_type
    else:
        text, type_ = value.isoformat(), "DATE" if isinstance(value, date) else "TIME"
    return f"CAST('{text}' AS {type_})" if facts.casts_time_literals else f"'{text}'"


def postgres_pattern(regex: str) -> str:
    r"""Return a regular expression for Postgres, where `\b` is a backspace and not the edge of a word."""
    return re.sub(r"\\.", lambda found: {r"\b": r"\y", r"\B": r"\Y"}.get(found[0], found[0]), regex)


def as_subquery(sql: str) -> str:
    """Put a query in parentheses. The closing one has its own line, so that a last `-- comment` cannot hide it."""
    return f"({sql}\n)"


def null_columns(types: Mapping[str, str | None], quote: Callable[[str], str]) -> str:
    """Return a select list with a NULL of each type. One of unknown type is a bare NULL, which most functions take."""
    values = {name: f"CAST(NULL AS {type_})" if type_ else "NULL" for name, type_ in types.items()}
    return ", ".join(f"{value} AS {quote(name)}" for name, value in values.items())
