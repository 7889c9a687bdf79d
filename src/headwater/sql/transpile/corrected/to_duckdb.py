"""Corrections for DuckDB as the target."""

from __future__ import annotations

import re

from sqlglot import exp

from headwater.sql.dialects import SPARK_FAMILY, dialect_facts
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.corrected.date_parts import spark_unit, spark_weekday, within_the_second
from headwater.sql.transpile.corrected.decimal_division import decimal_quotient
from headwater.sql.transpile.corrected.shared_corrections import (
    as_spark_casts,
    formatted,
    substring_from_one,
    widened_type,
    with_escape,
)
from headwater.sql.transpile.refusals import NoTranslationError
from headwater.sql.transpile.tree_edits import (
    Correction,
    call,
    cast_to,
    copy_of,
    first_of,
    is_cast_to,
    terms_of,
)

_IN_SIMILAR_TO = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|.", re.S)
_AS_REGEX = {"%": ".*", "_": ".", ".": r"\.", "^": r"\^", "$": r"\$"}


def _division(node: exp.Div, source: str) -> exp.Expr | None:
    """Translate a `/` that truncates integers to DuckDB's `//`, which divides all other numbers as `/` does."""
    if not dialect_named(source).TYPED_DIVISION:
        return None
    terms = list(terms_of(node))
    if any(isinstance(term, exp.Interval | exp.Div) or _is_interval(term) for term in terms):
        return None
    divisor = exp.Nullif(this=node.right, expression=exp.Literal.number(0)) if node.args.get("safe") else node.right
    return exp.IntDiv(this=node.left, expression=divisor)


def _integer_division(node: exp.IntDiv, source: str) -> exp.Expr | None:
    """Truncate the quotient, which DIV does for decimals too."""
    return cast_to(call("TRUNC", node), "BIGINT") if source in SPARK_FAMILY else call("TRUNC", node)


def _is_interval(term: exp.Expr) -> bool:
    return term.name.lower() == "age" if isinstance(term, exp.Anonymous) else is_cast_to(term, exp.DType.INTERVAL)


def _cast(node: exp.Cast, source: str) -> exp.Expr | None:
    return as_spark_casts(node) if source in SPARK_FAMILY else None


def _extract(node: exp.Extract, source: str) -> exp.Expr | None:
    part = node.name.upper()
    if part == "SECOND" and source in SPARK_FAMILY:
        microseconds = exp.Extract(this=exp.var("MICROSECONDS"), expression=node.expression)
        return exp.Paren(this=exp.Mul(this=microseconds, expression=exp.Literal.number("0.000001")))
    if part in ("DAYOFWEEK", "DOW"):
        return _day_of_week(node, source)
    if source == "bigquery" and part in ("WEEK", "ISOWEEK"):
        week = exp.Literal.string("%U" if part == "WEEK" else "%V")
        return cast_to(call("STRFTIME", node.expression, week), "BIGINT")
    return None


def _day_of_week(node: exp.Expr, source: str) -> exp.Expr | None:
    return (
        exp.Paren(this=exp.Add(this=node, expression=exp.Literal.number(1)))
        if dialect_facts(source).sunday_is_one
        else None
    )


def _elapsed(node: exp.TimestampDiff | exp.DateDiff, source: str) -> exp.Expr | None:
    """Count the whole units that have passed, where DuckDB's DATE_DIFF would count the boundaries crossed."""
    unit = node.text("unit").upper()
    counts_whole_units = source in SPARK_FAMILY or (source == "bigquery" and isinstance(node, exp.TimestampDiff))
    if not counts_whole_units or not unit:
        return None
    ends = [end.this if isinstance(end, exp.TsOrDsToDate) else end for end in (node.expression, node.this)]
    type_ = "TIMESTAMPTZ" if source == "bigquery" else "TIMESTAMP"
    first, last = (cast_to(end, type_) for end in ends)
    if months := {"MONTH": 1, "QUARTER": 3, "YEAR": 12}.get(unit):
        # DATE_SUB takes the last day of a shorter month for a whole month.
        age = call("AGE", last, first)
        whole = call("YEAR", age) * 12 + call("MONTH", copy_of(age))
        return exp.paren(call("DIVIDE", whole, months))
    return call("DATE_SUB", exp.Literal.string(unit), first, last)


def _like(node: exp.Like | exp.ILike, source: str) -> exp.Expr | None:
    return with_escape(node, "\\") if dialect_facts(source).like_escapes_with_backslash else None


def _similar_to(node: exp.SimilarTo, _source: str) -> exp.Expr:
    """Turn the standard's pattern, with the wildcards of LIKE, into the regular expression that DuckDB takes."""
    if not node.expression.is_string or isinstance(node.parent, exp.Escape):
        raise NoTranslationError("its SIMILAR TO takes a regular expression; use a function of regular expressions")
    pattern = _IN_SIMILAR_TO.sub(lambda found: _AS_REGEX.get(found[0], found[0]), node.expression.name)
    node.set("expression", exp.Literal.string(f"(?s){pattern}"))
    return node


def _date_arithmetic(node: exp.TsOrDsAdd | exp.AddMonths, source: str) -> exp.Expr | None:
    return cast_to(node, "DATE") if source in SPARK_FAMILY else None


def _unnest(node: exp.Unnest, source: str) -> exp.Expr | None:
    """Translate BigQuery's WITH OFFSET, which counts from 0 where WITH ORDINALITY counts from 1."""
    offset, alias = node.args.get("offset"), node.args.get("alias")
    if source != "bigquery" or not offset:
        return None
    if isinstance(node.parent, exp.Join) and node.parent.side and not node.parent.args.get("on"):
        node.parent.set("on", exp.true())
    value = alias.columns[0].name if alias and alias.columns else "f0_"
    return _elements(node.expressions[0], value, offset.name if isinstance(offset, exp.Expr) else "offset")


def _lateral(node: exp.Lateral | exp.TableFromRows, source: str) -> exp.Expr | None:
    explode = node.this
    if not isinstance(explode, exp.Explode):
        return None
    if source == "snowflake":
        return _flatten(explode, node.args.get("alias"))
    if node.args.get("outer"):
        if isinstance(explode, exp.Posexplode):
            raise NoTranslationError("it has no outer POSEXPLODE")
        explode.set("this", _never_empty(explode.this))
    return None


def _flatten(explode: exp.Explode, alias: exp.TableAlias | None) -> exp.Expr:
    given = [explode.this, *explode.expressions]
    arguments = {argument.name.lower(): argument.expression for argument in given if isinstance(argument, exp.Kwarg)}
    if not isinstance(explode.this, exp.Kwarg):
        arguments["input"] = explode.this
    outer = arguments.pop("outer", exp.false())
    if arguments.keys() != {"input"} or not isinstance(outer, exp.Boolean):
        raise NoTranslationError("of FLATTEN it has only `input` and `outer`, on an array")
    elements = _elements(arguments["input"], "value", "index", outer=outer.this)
    elements.set("alias", exp.TableAlias(this=alias.this) if alias and alias.this else None)
    return elements


def _elements(array: exp.Expr, value: str, position: str, *, outer: bool = False) -> exp.Expr:
    """Make a subquery with a row for each element and its position from 0. DuckDB lets it read tables to its left."""
    one = exp.Literal.number(1)
    positions = exp.Sub(this=call("GENERATE_SUBSCRIPTS", array.copy(), one.copy()), expression=one)
    values = call("UNNEST", _never_empty(array) if outer else array)
    return exp.select(values.as_(value, quoted=True), positions.as_(position, quoted=True)).subquery()


def _never_empty(array: exp.Expr) -> exp.Expr:
    filled = exp.GT(this=call("LEN", array.copy()), expression=exp.Literal.number(0))
    return exp.Case(ifs=[exp.If(this=filled, true=array)], default=exp.Array(expressions=[exp.null()]))


TO_DUCKDB: dict[type[exp.Expr], Correction] = {
    exp.Cast: _cast,
    exp.TryCast: _cast,
    exp.DataType: widened_type,
    exp.DateDiff: _elapsed,
    exp.TimestampDiff: _elapsed,
    exp.DayOfWeek: _day_of_week,
    exp.Div: first_of(decimal_quotient, _division),
    exp.IntDiv: _integer_division,
    exp.Anonymous: spark_weekday,
    **dict.fromkeys((exp.DateTrunc, exp.TimestampTrunc), spark_unit),
    exp.Extract: first_of(within_the_second, _extract),
    exp.SimilarTo: _similar_to,
    exp.Format: formatted,
    exp.Like: _like,
    exp.ILike: _like,
    exp.Substring: substring_from_one,
    exp.AddMonths: _date_arithmetic,
    exp.TsOrDsAdd: _date_arithmetic,
    exp.Unnest: _unnest,
    exp.Lateral: _lateral,
    exp.TableFromRows: _lateral,
}
