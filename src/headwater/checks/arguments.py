"""The arguments of built-in checks. A name means the same in every check that takes it."""

from __future__ import annotations

import math
import re
import warnings
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from headwater.durations import seconds_in
from headwater.errors import did_you_mean
from headwater.project.settings.forms import is_sql_type

ArgumentReader = Callable[[Any], Any]

# What the engines' regular expressions have and Python's lack.
_ENGINES_OWN = re.compile(
    r"\\[pPx]\{[^}]*\}|\\Q.*?\\E|\\[pPzyYmM]|\\.|\[:\^?[a-z]+:\]|(?<=\()\?(?:<\w+>|[imsU-]+(?=\)))"
)


class ArgumentError(Exception):
    """A check's arguments are wrong. `key` is the one at fault, as it is written."""

    def __init__(self, message: str, hint: str | None = None, key: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.key = key


class Argument(Struct, frozen=True):
    read: ArgumentReader
    """Gives the value in its one form, or raises an error that goes on from "must be"."""
    spellings: str = ""
    """Other tools' names for it, separated by spaces."""
    names_columns: bool = False


def _checked(expected: str, fits: Callable[[Any], object], hint: str | None = None) -> ArgumentReader:
    def read(value: Any) -> Any:
        if not fits(value):
            raise ArgumentError(expected, hint)
        return value

    return read


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


_text = _checked("text", lambda value: isinstance(value, str) and value, "put it in quotes")
_flag = _checked("true or false", lambda value: isinstance(value, bool))
_number = _checked("a number", _is_number)
_whole = _checked("a whole number", lambda value: type(value) is int and value >= 0)
_bound = _checked("a number, a date or text", lambda value: _is_number(value) or isinstance(value, str))
_value = _checked(
    "plain values, with no NULL", lambda value: isinstance(value, str | int | float), "`not_null` is for NULLs"
)
_type = _checked("a SQL type", lambda value: isinstance(value, str) and is_sql_type(value))


def _several(read: ArgumentReader) -> ArgumentReader:
    def read_all(value: Any) -> list[Any]:
        if value == []:
            raise ArgumentError("a list with something in it")
        return [read(item) for item in (value if isinstance(value, list) else [value])]

    return read_all


def _one_of(*choices: str) -> ArgumentReader:
    def read(value: Any) -> str:
        if value not in choices:
            raise ArgumentError(f"one of {', '.join(choices)}", did_you_mean(str(value), choices))
        return str(value)

    return read


def _regex(value: Any) -> str:
    def plain(found: re.Match[str]) -> str:
        return found[0] if re.fullmatch(r"\\[^pPzyYmM]", found[0]) else "x"

    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(_ENGINES_OWN.sub(plain, _text(value)))
    except (re.error, RecursionError, OverflowError) as failure:
        raise ArgumentError("a regular expression", getattr(failure, "msg", "it is too large")) from None
    return str(value)


def _like(value: Any) -> str:
    if (len(_text(value)) - len(value.rstrip("\\"))) % 2:
        raise ArgumentError("a LIKE pattern", "a backslash at its end has nothing to escape")
    return str(value)


def _duration(value: Any) -> float:
    if seconds := seconds_in(str(value)):
        return seconds
    raise ArgumentError("a length of time", "such as 30m, 6h or 2d")


def _pair(value: Any) -> list[Any]:
    if not isinstance(value, list) or len(value) != 2:
        raise ArgumentError("a list of pairs", "such as [[NL, EUR], [GB, GBP]]")
    return [_value(item) for item in value]


def _distribution(value: Any) -> dict[str, float]:
    shares = list(value.values()) if isinstance(value, dict) else []
    if not all(_is_number(share) and share >= 0 for share in shares) or not math.isclose(sum(shares), 1, abs_tol=0.011):
        raise ArgumentError("values with shares that add up to 1", "such as {paid: 0.9, open: 0.1}")
    return dict(value)


def _names(value: Any) -> list[str]:
    """Read a list of names, or Starlake's list of (name, position) pairs."""
    if isinstance(value, list) and all(isinstance(i, list) and len(i) == 2 and _is_number(i[1]) for i in value):
        value = [name for name, _ in sorted(value, key=lambda pair: pair[1])]
    return list(_several(_text)(value))


ARGUMENTS = {
    "column": Argument(_text, "column_name col key field", names_columns=True),
    "columns": Argument(_several(_text), "column column_name col combination_of_columns", names_columns=True),
    "column_a": Argument(_text, "source_column", names_columns=True),
    "column_b": Argument(_text, "target_column", names_columns=True),
    "lower_column": Argument(_text, "lower_bound_column", names_columns=True),
    "upper_column": Argument(_text, "upper_bound_column", names_columns=True),
    "partition_by": Argument(_several(_text), "partition partition_clause group_by_columns", names_columns=True),
    "compare_columns": Argument(_several(_text), "columns", names_columns=True),
    "exclude_columns": Argument(_several(_text), names_columns=True),
    "name": Argument(_text, "column"),
    "names": Argument(_names, "columns"),
    "to": Argument(_text, "table2 compare_model"),
    "field": Argument(_text),
    "sql": Argument(_several(_text), "expression criteria"),
    "to_where": Argument(_text, "to_condition"),
    "values": Argument(_several(_value), "is_in"),
    "pairs": Argument(_several(_pair)),
    "min": Argument(_bound, "lower min_value min_v at_least"),
    "max": Argument(_bound, "upper max_value max_v at_most"),
    "equals": Argument(_whole, "count length v"),
    "more_than": Argument(_whole),
    "pattern": Argument(_several(_regex), "patterns regex"),
    "like": Argument(_several(_like), "pattern patterns"),
    "match_on": Argument(_one_of("any", "all")),
    "type": Argument(_several(_type), "types"),
    "quantiles": Argument(_several(_number)),
    "lowers": Argument(_several(_number)),
    "uppers": Argument(_several(_number)),
    "distribution": Argument(_distribution, "probabilities"),
    "within": Argument(_duration),
    "datepart": Argument(_one_of("second", "minute", "hour", "day", "week", "month", "year")),
    "gaps": Argument(_one_of("allowed", "not_allowed", "required")),
    "precision": Argument(_whole),
    **dict.fromkeys(("total", "threshold", "critical_value", "interval"), Argument(_number)),
    **dict.fromkeys(("inclusive", "allow_null", "nulls_equal", "or_equal", "ordered", "ties_okay"), Argument(_flag)),
    **dict.fromkeys(("dependent", "zero_length_range_allowed"), Argument(_flag)),
    "trim": Argument(_flag, "trim_whitespace"),
}
