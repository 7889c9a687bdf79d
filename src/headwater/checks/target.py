"""One check on one table: the pieces that its SQL is put together from. Every name and value is quoted here."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any, Protocol

from msgspec import Struct

from headwater.sql.columns import ColumnMap
from headwater.sql.types import MAX_DIGITS, family, sql_type

ROWS = "headwater_rows"
"""What a test calls the rows that it looks at, when it has a query of its own."""

EXACT_NUMBER = f"DECIMAL({MAX_DIGITS}, 15)"
"""The type in which a check adds or rounds numbers."""
_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]{1,2})?")
_PREFIXED_INTEGER = re.compile("0o[0-7]+|0x[0-9a-fA-F]+")
_NANOSECONDS = "timestamp_ns"
"""A type that compares with no time that has a zone."""


class CheckSyntax(Protocol):
    """How the engine writes things."""

    quantile_is_window: bool

    def quote(self, name: str) -> str: ...

    def literal(self, value: Any) -> str: ...

    def regex_search(self, text: str, pattern: str) -> str: ...

    def like(self, text: str, pattern: str) -> str: ...

    def type_named(self, standard: str) -> str: ...

    def as_one(self, values: Sequence[str]) -> str: ...

    def interval(self, count: float, unit: str) -> str: ...

    def quantile(self, number: str, share: float) -> str: ...


class Target(Struct, frozen=True, kw_only=True):
    """What a check's function is given: its arguments, the table's columns, and helpers that write SQL."""

    arguments: Mapping[str, Any]
    sql: CheckSyntax
    types: ColumnMap[str]
    """The table's columns in order, as the engine spells them and their types."""
    where: str | None
    now: datetime
    other: str
    """The other table that the check reads, ready for a FROM."""
    condition: Callable[[str], str]
    """From the model's dialect to the engine's."""
    engine_type: Callable[[str], str]

    def __getitem__(self, argument: str) -> Any:
        return self.arguments[argument]

    def get(self, argument: str, default: Any = None) -> Any:
        return self.arguments.get(argument, default)

    def stored_name(self, name: str) -> str:
        """Return a column's name as the table spells it."""
        return self.types.spelling(name) or name

    def type_of(self, name: str) -> str:
        return self.types.get(name, "")

    def quoted(self, name: str) -> str:
        return self.sql.quote(self.stored_name(name))

    def column_named(self, argument: str) -> str:
        """Return the column that an argument names."""
        return self.quoted(self[argument])

    @property
    def column(self) -> str:
        return self.column_named("column")

    @property
    def columns(self) -> list[str]:
        return [self.quoted(name) for name in self["columns"]]

    @property
    def text(self) -> str:
        return self.cast(self.column, "TEXT")

    @property
    def value(self) -> str:
        """The column, for an aggregate."""
        return self.filtered(self.column)

    @property
    def number(self) -> str:
        return self.as_float(self.value)

    def cast(self, expression: str, standard: str) -> str:
        return f"CAST({expression} AS {self.sql.type_named(standard)})"

    def as_float(self, expression: str) -> str:
        return self.cast(expression, "DOUBLE PRECISION")

    def as_text(self, *parts: str) -> str:
        """Join expressions as text, for a message."""
        return f"({' || '.join(self.cast(part, 'TEXT') for part in parts)})"

    def filtered(self, expression: str) -> str:
        """Make an expression NULL in the rows that `where` leaves out, since the scan is shared with other checks."""
        return f"CASE WHEN {self.where} THEN {expression} END" if self.where else expression

    def count(self, condition: str | None = None) -> str:
        """Return an aggregate that counts the checked rows, or those of them that meet a condition."""
        if condition:
            return f"count({self.filtered(f'CASE WHEN {condition} THEN 1 END')})"
        return f"count({self.filtered('1')})" if self.where else "count(*)"

    def literal(self, value: Any, argument: str = "column") -> str:
        """Write a value as a literal of the column's type. YAML cannot know whether `1` or `true` is meant as text."""
        kind = family(self.type_of(self[argument]))
        if kind == "text" and not isinstance(value, str):
            value = str(value).lower()
        elif kind == "boolean" and isinstance(value, str):
            value = {"true": True, "false": False}.get(value.lower(), value)
        return self._exactly(value, self.type_of(self[argument]))

    def _exactly(self, value: Any, type_: str) -> str:
        """Write a literal that compares exactly with a column of this type.

        An engine may round text to the column's type, or widen a `real` until it equals no short decimal.
        """
        value = _read_as(value, type_) if isinstance(value, str) else value
        written = self.sql.literal(value)
        if isinstance(value, datetime) and family(type_) == _NANOSECONDS:
            return f"CAST({written} AS TIMESTAMP)"
        return f"CAST({written} AS {type_})" if type_.lower() == "real" else written

    def is_listed(self, expression: str) -> str:
        """Return the condition that an expression is among the check's `values`."""
        return f"{expression} IN ({', '.join(map(self.literal, self['values']))})"

    def in_range(self, expression: str, type_: str = "") -> str:
        """Return the condition that an expression is within the check's `min`, `max`, `equals` and `more_than`.

        `type_` is that of the column whose value or statistic it is. A count or a share has none.
        """
        strict = not self.get("inclusive", True)
        signs = {"min": ">" if strict else ">=", "max": "<" if strict else "<=", "equals": "=", "more_than": ">"}
        given = ((sign, self[name]) for name, sign in signs.items() if name in self.arguments)
        conditions = [f"{expression} {sign} {self._exactly(bound, type_)}" for sign, bound in given]
        if may_be_nan(type_) and "max" not in self.arguments:
            conditions.append(f"NOT {is_nan(expression)}")
        return all_of(conditions)

    def value_in_range(self, expression: str) -> str:
        """Do as `in_range` does, for the column or a statistic of it."""
        return self.in_range(expression, self.type_of(self["column"]))


def _read_as(text: str, type_: str) -> Any:
    """Return the number or the time that a text means, where a cast to the type could lose some of it."""
    kind = family(type_)
    if kind in ("integer", "decimal", "float"):
        if _PREFIXED_INTEGER.fullmatch(text):
            return int(text, 0)
        return Decimal(text) if _NUMBER.fullmatch(text) else text
    if kind in ("time", _NANOSECONDS):
        with suppress(ValueError):
            instant = datetime.fromisoformat(text)
            if instant.tzinfo or (sql_type(type_).kind == "date" and instant.time() != time()):
                return instant
    return text


def may_be_nan(type_: str) -> bool:
    return family(type_) in ("float", "decimal")


def is_nan(number: str) -> str:
    """Return the condition that a number is NaN, which most engines put above all others, also once it is negated.

    It names no NaN or infinity, since some engines have neither.
    """
    return f"(NOT ({number} <= 0 OR -({number}) <= 0))"


def all_of(conditions: Iterable[str]) -> str:
    return f"({' AND '.join(conditions)})"


def any_of(conditions: Iterable[str]) -> str:
    return f"({' OR '.join(conditions)})"
