"""Corrections for Snowflake as the target."""

from __future__ import annotations

import re

from sqlglot import exp

from headwater.sql.dialects import SPARK_FAMILY, dialect_facts
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.corrected.date_parts import DATE_PARTS, MICROSECONDS, date_part, unit_of
from headwater.sql.transpile.corrected.shared_corrections import (
    ONLY_IN_DUCKDB,
    OTHER_INTEGERS,
    concatenated,
    cut_to_length,
    logarithm,
    now,
    skips_nulls,
    substring,
    widened_type,
    with_escape,
)
from headwater.sql.transpile.refusals import NoTranslationError
from headwater.sql.transpile.tree_edits import (
    Correction,
    as_text,
    call,
    cast_to,
    copy_of,
    divides_integers,
    first_of,
    is_cast_to,
    lacks,
    terms_of,
)
from headwater.sql.types import MAX_DIGITS, WIDE_DECIMAL

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_$]*")
_RESERVED = dialect_facts("snowflake").reserved


def _identifier(node: exp.Identifier, _source: str) -> None:
    """Quote a name where Snowflake needs it. A name in lower case becomes the one that needs no quotes there."""
    if not _PLAIN.fullmatch(node.name):
        node.set("quoted", True)
    elif (node.quoted and node.name.islower()) or (not node.quoted and node.name.lower() in _RESERVED):
        node.set("this", node.name.upper())
        node.set("quoted", True)


def _type(node: exp.DataType, source: str) -> exp.Expr | None:
    if node.this in (exp.DType.TIMESTAMP, exp.DType.DATETIME):
        return exp.DataType.build("TIMESTAMPNTZ")
    if node.this == exp.DType.BIGDECIMAL:
        raise NoTranslationError(f"it has no decimal of more than {MAX_DIGITS} digits")
    return exp.DataType.build("BIGINT") if node.this in OTHER_INTEGERS else widened_type(node, source)


def _cast(node: exp.Cast, source: str) -> exp.Expr | None:
    if source not in SPARK_FAMILY:
        return cut_to_length(_from_text(node), source)
    kind, value = exp.TryCast if node.args.get("safe") else exp.Cast, node.this
    if node.to.this in exp.DataType.INTEGER_TYPES and not value.is_int:
        # Spark cuts the fraction off.
        value = call("TRUNC", _from_text(kind(this=value, to=exp.DataType.build(WIDE_DECIMAL))))
    return _from_text(kind(this=value, to=node.to))


def _from_text(cast: exp.Cast) -> exp.Cast:
    """Cast the operand of a TRY_CAST to text, which is all that Snowflake's takes."""
    if isinstance(cast, exp.TryCast) and cast.to.this not in exp.DataType.TEXT_TYPES:
        cast.set("this", as_text(cast.this))
        cast.set("requires_string", True)
    return cast


def _division(node: exp.Div, source: str) -> exp.Expr | None:
    """Divide as doubles where a quotient of exact numbers would keep only six more places than its dividend."""
    if dialect_named(source).TYPED_DIVISION:
        node.set("typed", False)
        if divides_integers(node):
            return _quotient(node)
    is_exact = source != "duckdb" and any(is_cast_to(term, exp.DType.DECIMAL) for term in terms_of(node))
    if not is_exact and not is_cast_to(node.left, exp.DType.DOUBLE) and not isinstance(node.left, exp.Div):
        node.set("this", cast_to(node.left, "DOUBLE"))
    return None


def _integer_division(node: exp.IntDiv, source: str) -> exp.Expr | None:
    if source == "duckdb" and not divides_integers(node):
        return exp.Div(this=cast_to(node.left, "DOUBLE"), expression=node.right)
    return _quotient(node)


def _quotient(node: exp.Binary) -> exp.Expr:
    """Divide integers exactly. Truncating the quotient comes too late: 9999999 / 10000000 is rounded to 1 first."""
    rest = call("MOD", copy_of(node.left), copy_of(node.right))
    return cast_to(exp.paren(exp.paren(node.left) - rest) / exp.paren(node.right), "BIGINT")


def _extract(part: str, moment: exp.Expr) -> exp.Expr:
    """Extract a date part by way of the ISO parts, which the account's WEEK_START does not move."""
    if part == "DAYOFWEEK":
        return call("MOD", call("DAYOFWEEKISO", moment), 7)
    if part == "WEEK":
        day = call("DAYOFYEAR", copy_of(moment)) + 6 - _extract("DAYOFWEEK", moment)
        return call("FLOOR", day / 7)
    if part == "MICROSECOND":
        return call("FLOOR", call("DATE_PART", "NANOSECOND", moment) / 1000)
    if part == "EPOCH":
        return exp.paren(call("DATE_PART", "EPOCH_MICROSECOND", moment) / 1_000_000)
    if part == "DATE":
        return cast_to(moment, "DATE")
    names = {"ISOWEEK": "WEEKISO", "ISODOW": "DAYOFWEEKISO", "ISOYEAR": "YEAROFWEEKISO"}
    return call("DATE_PART", names.get(part, part), moment)


def _truncation(node: exp.DateTrunc | exp.TimestampTrunc | exp.DatetimeTrunc, source: str) -> exp.Expr | None:
    if node.args.get("zone"):
        raise NoTranslationError("its DATE_TRUNC takes no time zone")
    cut = _truncated(node.this, unit_of(node.args.get("unit"), source))
    return cast_to(cut, "DATE") if source in SPARK_FAMILY and isinstance(node, exp.DateTrunc) else cut


def _truncated(moment: exp.Expr, unit: str) -> exp.Expr:
    if unit in ("WEEK", "ISOWEEK"):
        days = _extract("DAYOFWEEK", copy_of(moment)) if unit == "WEEK" else _extract("ISODOW", copy_of(moment)) - 1
        return call("DATEADD", "DAY", -exp.paren(days), call("DATE_TRUNC", exp.Literal.string("DAY"), moment))
    if unit.startswith(("WEEK(", "ISO")):
        raise NoTranslationError(f"it cannot truncate to {unit}")
    return call("DATE_TRUNC", exp.Literal.string(unit), moment)


def _difference(node: exp.DateDiff | exp.TimestampDiff | exp.DatetimeDiff, source: str) -> exp.Expr | None:
    """Translate a difference of times. Snowflake's DATEDIFF counts the boundaries that are crossed."""
    unit = unit_of(node.args.get("unit"), source)
    is_elapsed = bool(node.args.get("unit")) if source in SPARK_FAMILY else isinstance(node, exp.TimestampDiff)
    start, end = (e.this if is_elapsed and isinstance(e, exp.TsOrDsToDate) else e for e in (node.expression, node.this))
    if is_elapsed:
        if not (length := (MICROSECONDS | {"DAY": 24 * MICROSECONDS["HOUR"]}).get(unit)):
            raise NoTranslationError(f"it does not count whole units of {unit}")
        return _quotient(exp.IntDiv(this=call("DATEDIFF", "MICROSECOND", start, end), expression=exp.convert(length)))
    if unit in ("WEEK", "ISOWEEK") and source == "bigquery":
        start, end = _truncated(start, unit), _truncated(end, unit)
    if unit in ("WEEK", "ISOWEEK"):
        return cast_to(call("TRUNC", call("DATEDIFF", "DAY", start, end) / 7), "BIGINT")
    return call("DATEDIFF", unit, start, end)


def _shifted(node: exp.Add | exp.Sub, source: str) -> exp.Expr | None:
    """Use DATEADD for an interval whose amount is no constant, which the generator would leave out."""
    interval = node.right
    if not isinstance(interval, exp.Interval) or interval.this.is_string:
        return None
    amount = exp.paren(interval.this)
    unit = unit_of(interval.args.get("unit"), "bigquery")
    return call("DATEADD", unit, amount if isinstance(node, exp.Add) else -amount, node.left)


def _like(node: exp.Like | exp.ILike, source: str) -> exp.Expr | None:
    return with_escape(node, "\\") if dialect_facts(source).like_escapes_with_backslash else None


def _search(node: exp.RegexpLike, _source: str) -> exp.Expr | None:
    """Search with REGEXP_INSTR, since REGEXP_LIKE wants the whole text to match."""
    if node.args.get("full_match"):
        return None
    flags = [1, 1, 0, node.args["flag"]] if node.args.get("flag") else []
    return exp.paren(call("REGEXP_INSTR", node.this, node.expression, *flags) > 0)


def _replacement(node: exp.RegexpReplace, source: str) -> exp.Expr | None:
    if source not in ("duckdb", "postgres"):
        return None
    flags = node.text("modifiers")
    rest = [exp.Literal.string(flags.replace("g", ""))] if flags.replace("g", "") else []
    which: list[exp.Expr | int] = [] if flags == "g" else [1, int("g" not in flags), *rest]
    return call("REGEXP_REPLACE", node.this, node.expression, node.args["replacement"], *which)


def _joined(node: exp.ConcatWs, _source: str) -> exp.Expr | None:
    if not skips_nulls(node):
        return None
    separator, *values = node.expressions
    return call("ARRAY_TO_STRING", call("ARRAY_CONSTRUCT_COMPACT", *map(as_text, values)), separator)


def _average(node: exp.Avg, source: str) -> None:
    """Average as doubles, since the average of integers would have six places."""
    if source in ("bigquery", "duckdb") and not isinstance(node.this, exp.Distinct):
        node.set("this", cast_to(node.this, "DOUBLE"))


def _to_date(node: exp.TsOrDsToDate, _source: str) -> None:
    """Cast the operand of TRY_TO_DATE to text, which is all that it takes."""
    if node.args.get("safe"):
        node.set("this", as_text(node.this))


_date_part = date_part(_extract)

TO_SNOWFLAKE: dict[type[exp.Expr], Correction] = {
    **ONLY_IN_DUCKDB,
    **dict.fromkeys([*DATE_PARTS, exp.Extract], _date_part),
    **dict.fromkeys((exp.DateDiff, exp.TimestampDiff, exp.DatetimeDiff), _difference),
    **dict.fromkeys((exp.DateTrunc, exp.TimestampTrunc, exp.DatetimeTrunc), _truncation),
    **dict.fromkeys((exp.Add, exp.Sub), _shifted),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.Like, exp.ILike), _like),
    exp.Anonymous: first_of(_date_part, now),
    exp.Avg: _average,
    exp.Concat: concatenated,
    exp.ConcatWs: _joined,
    exp.DataType: _type,
    exp.Div: _division,
    exp.GenerateSeries: lacks("series of rows", lambda node: isinstance(node.parent, exp.Table)),
    exp.Identifier: _identifier,
    exp.IntDiv: _integer_division,
    exp.Log: logarithm,
    exp.RegexpLike: _search,
    exp.RegexpReplace: _replacement,
    exp.SafeDivide: lambda node, _source: node.set("this", cast_to(node.this, "DOUBLE")),
    exp.TsOrDsToDate: _to_date,
    exp.Substring: substring,
}
