"""Corrections for Spark as the target, from the dialects that have no rules."""

from __future__ import annotations

import re

from sqlglot import exp

from headwater.sql.dialects import SPARK_FAMILY, dialect_facts
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.corrected.date_parts import DATE_PARTS, date_part, unit_of
from headwater.sql.transpile.corrected.shared_corrections import (
    substring,
    widened_type,
)
from headwater.sql.transpile.refusals import NoTranslationError
from headwater.sql.transpile.tree_edits import (
    Correction,
    call,
    cast_to,
    copy_of,
    divides_integers,
    is_date,
    is_integer,
    lacks,
    terms_of,
)
from headwater.sql.types import WIDE_DECIMAL, WIDEST_INTEGER

_WIDER = {
    exp.DType.UTINYINT: "SMALLINT",
    exp.DType.USMALLINT: "INT",
    exp.DType.UINT: "BIGINT",
    exp.DType.UBIGINT: "DECIMAL(20, 0)",
    exp.DType.INT128: WIDEST_INTEGER,
}
_PARTS = ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE")
_INTERVAL_UNITS = ("YEAR", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND")
_BACK_REFERENCE = re.compile(r"\\(\d)|\\?([\\$])")


def _text(text: str) -> exp.Expr:
    return exp.Literal.string(text)


def _is_whole_number(node: exp.Expr) -> bool:
    def is_whole(term: exp.Expr) -> bool:
        is_digits = term.is_string and term.name.removeprefix("-").isdigit()
        return is_digits or is_integer(term) or isinstance(term, exp.Null)

    return all(map(is_whole, terms_of(exp.Paren(this=copy_of(node)))))


def _type(node: exp.DataType, source: str) -> exp.Expr | None:
    if node.this == exp.DType.TIMESTAMP and source != "bigquery":
        return exp.DataType.build("TIMESTAMPNTZ")
    if node.this == exp.DType.DATETIME:
        return exp.DataType.build("TIMESTAMPNTZ")
    if node.this in (exp.DType.TIME, exp.DType.TIMETZ):
        raise NoTranslationError("it has no type for a time of day")
    return exp.DataType.build(_WIDER[node.this]) if node.this in _WIDER else widened_type(node, source)


def _rounded_cast(node: exp.Cast, source: str) -> None:
    """Round before a cast to an integer.

    Spark cuts the fraction off. The others round it.
    """
    if node.to.this not in exp.DataType.INTEGER_TYPES or _is_whole_number(node.this):
        return
    exact = type(node)(this=node.this, to=exp.DataType.build(WIDE_DECIMAL), safe=node.args.get("safe"))
    node.set("this", call("ROUND", exact))


def _division(node: exp.Div, source: str) -> exp.Expr | None:
    if not dialect_named(source).TYPED_DIVISION or not divides_integers(node):
        return None
    return exp.paren(exp.IntDiv(this=node.left, expression=node.right))


def _subtraction(node: exp.Sub, _source: str) -> exp.Expr | None:
    """Count the days between two dates, whose difference is an interval in Spark."""
    return call("DATEDIFF", node.left, node.right) if is_date(node.left) and is_date(node.right) else None


def _part(part: str, moment: exp.Expr) -> exp.Expr:
    match part:
        case "DAYOFWEEK":
            return exp.paren(call("DAYOFWEEK", moment) - 1)
        case "ISODOW":
            return exp.paren(call("WEEKDAY", moment) + 1)
        case "ISOWEEK":
            return call("WEEKOFYEAR", moment)
        case "WEEK":
            days = call("DAYOFYEAR", copy_of(moment)) + 7 - call("DAYOFWEEK", moment)
            return exp.paren(exp.IntDiv(this=exp.paren(days), expression=exp.Literal.number(7)))
        case "MICROSECOND":
            return call("PMOD", call("UNIX_MICROS", _instant(moment)), 10**6)
        case "EPOCH":
            wall = call("TIMESTAMPDIFF", "MICROSECOND", cast_to(_text("1970-01-01"), "TIMESTAMPNTZ"), copy_of(moment))
            is_zoned = call("TYPEOF", copy_of(moment)).eq(_text("timestamp"))
            return exp.paren(
                call("IF", is_zoned, call("UNIX_MICROS", _instant(moment)), wall) * exp.Literal.number("0.000001")
            )
    if part not in (*_PARTS, "SECOND", "DAYOFYEAR"):
        raise NoTranslationError(f"it has no date part {part}")
    return call(part, moment)


def _instant(moment: exp.Expr) -> exp.Expr:
    return cast_to(moment, "TIMESTAMPTZ")


def _boundaries_crossed(node: exp.DateDiff, source: str) -> exp.Expr | None:
    """Count the boundaries crossed, where Spark counts whole units that have passed."""
    unit, ends = unit_of(node.args.get("unit"), source), (node.expression, node.this)
    if unit == "DAY":
        return call("DATEDIFF", node.this, node.expression)
    if unit == "WEEK":
        # Its weeks start on Monday.
        unit, ends = "ISOWEEK", (call("DATE_ADD", ends[0], 1), call("DATE_ADD", ends[1], 1))
    unit = unit.removeprefix("ISO") if unit == "ISOWEEK" else unit
    if unit not in (*_PARTS, "WEEK", "SECOND", "MILLISECOND", "MICROSECOND"):
        raise NoTranslationError(f"it counts no {unit}")
    return call("TIMESTAMPDIFF", unit, *(call("DATE_TRUNC", _text(unit), end) for end in ends))


def _interval(node: exp.Interval, _source: str) -> exp.Expr | None:
    """Multiply one unit by the amount, since only a literal may follow INTERVAL."""
    unit = node.text("unit").upper().removesuffix("S")
    if isinstance(node.this, exp.Literal) or unit not in _INTERVAL_UNITS:
        return None
    return exp.paren(exp.paren(node.this) * exp.Interval(this=_text("1"), unit=exp.var(unit)))


def _date_arithmetic(node: exp.DateAdd | exp.DateSub, source: str) -> exp.Expr | None:
    """Add an interval, since Spark's DATE_ADD and ADD_MONTHS would drop the time of day."""
    unit, amount = unit_of(node.args.get("unit"), source).removeprefix("ISO"), node.expression
    if isinstance(amount, exp.Interval) or unit not in (*_INTERVAL_UNITS, "QUARTER"):
        return None
    one = exp.Interval(this=_text("3" if unit == "QUARTER" else "1"), unit=exp.var(unit.replace("QUARTER", "MONTH")))
    step = exp.paren(exp.Literal.number(amount.name) if amount.is_string else amount) * one
    moment = cast_to(node.this, "TIMESTAMPNTZ") if node.this.is_string else exp.paren(node.this)
    return exp.paren(moment + step if isinstance(node, exp.DateAdd) else moment - step)


def _series(node: exp.Table, _source: str) -> exp.Expr | None:
    """Turn a series in FROM into a subquery. sqlglot's own rewrite loses the name of the column."""
    alias = node.args.get("alias")
    if not isinstance(node.this, exp.GenerateSeries) or not alias or not alias.columns:
        return None
    rows = exp.select(exp.Explode(this=node.this).as_(alias.columns[0])).subquery(alias.this)
    rows.set("joins", node.args.get("joins"))
    return rows


def _name_of(pattern: str) -> Correction:
    return lambda node, _source: (
        None if node.args.get("abbreviated") else call("DATE_FORMAT", node.this, _text(pattern))
    )


def _extreme(node: exp.Greatest | exp.Least, source: str) -> exp.Expr | None:
    if source not in ("bigquery", "snowflake") or node.args.get("ignore_nulls"):
        return None
    has_null = exp.or_(*(exp.paren(copy_of(each)).is_(exp.null()) for each in (node.this, *node.expressions)))
    return call("IF", has_null, exp.null(), node)


def _like(node: exp.Like | exp.ILike, source: str) -> None:
    """Double each backslash that does not escape in the source, since it always does in Spark."""
    pattern = node.expression
    if (
        dialect_facts(source).like_escapes_with_backslash
        or isinstance(node.parent, exp.Escape)
        or isinstance(pattern, exp.Any | exp.All)
    ):
        return
    doubled = (
        _text(pattern.name.replace("\\", "\\\\"))
        if pattern.is_string
        else call("REPLACE", pattern, _text("\\"), _text("\\\\"))
    )
    node.set("expression", doubled)


def _regexp_like(node: exp.RegexpLike | exp.RegexpFullMatch, source: str) -> exp.Expr | None:
    if source != "snowflake" and not isinstance(node, exp.RegexpFullMatch):
        return None
    return exp.RegexpLike(this=node.this, expression=call("CONCAT", _text("^(?:"), node.expression, _text(")\\z")))


def _regexp_replace(node: exp.RegexpReplace, source: str) -> exp.Expr | None:
    """Translate REGEXP_REPLACE. Spark's writes a group as `$1`."""
    pattern, replacement = node.expression, node.args.get("replacement") or _text("")
    if source not in ("bigquery", "snowflake") or node.args.get("position") or node.args.get("occurrence"):
        return None
    if not replacement.is_string or node.text("modifiers"):
        raise NoTranslationError("its REGEXP_REPLACE differs; give it a constant to put in, and no flags")
    written = _BACK_REFERENCE.sub(lambda found: f"${found[1]}" if found[1] else f"\\{found[2]}", replacement.name)
    return call("REGEXP_REPLACE", node.this, pattern, _text(written))


def _quantile(node: exp.PercentileCont, _source: str) -> exp.Expr | None:
    return call("PERCENTILE", node.this, node.expression) if node.expression else None


def _unless_from_spark(correction: Correction) -> Correction:
    return lambda node, source: None if source in SPARK_FAMILY else correction(node, source)


_CORRECTIONS: dict[type[exp.Expr], Correction] = {
    **dict.fromkeys([*DATE_PARTS, exp.Extract, exp.Anonymous], date_part(_part)),
    **dict.fromkeys((exp.Cast, exp.TryCast), _rounded_cast),
    **dict.fromkeys((exp.Greatest, exp.Least), _extreme),
    **dict.fromkeys((exp.Like, exp.ILike), _like),
    **dict.fromkeys((exp.RegexpLike, exp.RegexpFullMatch), _regexp_like),
    **dict.fromkeys((exp.DateAdd, exp.DateSub), _date_arithmetic),
    exp.Table: _series,
    exp.DataType: _type,
    exp.DateDiff: _boundaries_crossed,
    exp.Dayname: _name_of("EEEE"),
    exp.Div: _division,
    exp.Interval: _interval,
    exp.Monthname: _name_of("MMMM"),
    exp.PercentileCont: _quantile,
    exp.RegexpReplace: _regexp_replace,
    exp.Sub: _subtraction,
    exp.Substring: substring,
    exp.ArrayAgg: lacks("ORDER BY in ARRAY_AGG", lambda node: isinstance(node.this, exp.Order)),
    exp.Order: lacks(
        "ordered ARRAY_AGG",
        lambda node: isinstance(node.parent, exp.WithinGroup) and isinstance(node.parent.this, exp.ArrayAgg),
    ),
    exp.Star: lacks("REPLACE or RENAME after `*`", lambda node: node.args.get("replace") or node.args.get("rename")),
    exp.Union: lacks("UNION BY NAME", lambda node: node.args.get("by_name")),
}
TO_SPARK = {kind: _unless_from_spark(correction) for kind, correction in _CORRECTIONS.items()}
