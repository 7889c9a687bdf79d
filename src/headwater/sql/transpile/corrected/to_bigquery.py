"""Corrections for BigQuery as the target."""

from __future__ import annotations

import re

from sqlglot import exp

from headwater.sql.dialects import SPARK_FAMILY, dialect_facts
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.corrected.date_parts import DATE_PARTS, MICROSECONDS, date_part, unit_of
from headwater.sql.transpile.corrected.shared_corrections import (
    ONLY_IN_DUCKDB,
    OTHER_INTEGERS,
    as_spark_casts,
    concatenated,
    cut_to_length,
    logarithm,
    now,
    skips_nulls,
    substring,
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
    integer_of,
    is_cast_to,
    is_date,
    lacks,
)

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_DECIMAL_LITERAL = re.compile(r"\d{0,29}\.\d{1,9}")
_NUMERIC_DIGITS, _NUMERIC_SCALE = 29, 9
_FROM_MONDAY = {"ISOWEEK": "WEEK(MONDAY)"}
_SOURCES = (exp.Table, exp.Subquery)
_ALL_ROWS = 2**63 - 1
_BARE_SCALES = {"duckdb": 3, **dict.fromkeys(SPARK_FAMILY | {"snowflake"}, 0)}


def _identifier(node: exp.Identifier, _source: str) -> None:
    if not _PLAIN.fullmatch(node.name):
        node.set("quoted", True)


def _literal(node: exp.Literal, _source: str) -> exp.Expr | None:
    """Cast a number such as 1.5 to a decimal. It is a float in BigQuery, and a decimal in every other dialect."""
    is_constant = isinstance(node.parent, exp.TableSample | exp.PercentileCont | exp.PercentileDisc | exp.Interval)
    if node.is_string or is_constant or not _DECIMAL_LITERAL.fullmatch(node.name):
        return None
    return cast_to(exp.Literal.string(node.name), "DECIMAL")


def _type(node: exp.DataType, _source: str) -> exp.Expr | None:
    if node.this in OTHER_INTEGERS:
        return exp.DataType.build("BIGINT")
    if node.this in (exp.DType.DECIMAL, exp.DType.BIGDECIMAL) and node.expressions:
        # Kept for the cast around it, which takes no precision and has to round by itself.
        precision, scale = [*(integer_of(expression.this) or 0 for expression in node.expressions), 0][:2]
        fits = scale <= _NUMERIC_SCALE and precision - scale <= _NUMERIC_DIGITS
        bare = exp.DataType.build("DECIMAL" if fits else "BIGDECIMAL")
        bare.meta["scale"] = scale
        return bare
    return None


def _cast(node: exp.Cast, source: str) -> exp.Expr | None:
    scale = node.to.meta.get("scale", _BARE_SCALES.get(source))
    rounds = node.to.this in (exp.DType.DECIMAL, exp.DType.BIGDECIMAL) and not isinstance(node.this, exp.Null)
    cast = as_spark_casts(node) if source in SPARK_FAMILY else node
    if rounds and scale is not None:
        return exp.Round(this=cast, decimals=exp.convert(scale))
    return cast if source in SPARK_FAMILY else cut_to_length(node, source)


def _division(node: exp.Div, source: str) -> exp.Expr | None:
    if dialect_named(source).TYPED_DIVISION:
        node.set("typed", False)
        if divides_integers(node):
            return exp.IntDiv(this=node.left, expression=node.right)
    # A quotient of NUMERICs has nine places.
    if source == "duckdb" and not is_cast_to(node.left, exp.DType.DOUBLE) and not isinstance(node.left, exp.Div):
        node.set("this", cast_to(node.left, "DOUBLE"))
    return None


def _integer_division(node: exp.IntDiv, source: str) -> exp.Expr | None:
    is_plain = source == "duckdb" and not divides_integers(node)
    return exp.Div(this=cast_to(node.left, "DOUBLE"), expression=node.right) if is_plain else None


def _extract(part: str, moment: exp.Expr) -> exp.Expr:
    if part == "DAYOFWEEK":
        return exp.paren(exp.Extract(this=exp.var(part), expression=moment) - 1)
    if part == "ISODOW":
        return exp.paren(call("MOD", _extract("DAYOFWEEK", moment) + 6, 7) + 1)
    if part == "EPOCH":
        return exp.paren(call("UNIX_MICROS", cast_to(moment, "TIMESTAMPTZ")) / 1_000_000)
    return exp.Extract(this=exp.var(part), expression=moment)


def _truncation(node: exp.DateTrunc | exp.TimestampTrunc, source: str) -> exp.Expr:
    unit = unit_of(node.args.get("unit"), source)
    cut = call("DATETIME_TRUNC" if unit in MICROSECONDS else "DATE_TRUNC", node.this, _FROM_MONDAY.get(unit, unit))
    return cast_to(cut, "DATE") if source in SPARK_FAMILY and isinstance(node, exp.DateTrunc) else cut


def _difference(node: exp.DateDiff | exp.TimestampDiff, source: str) -> exp.Expr | None:
    """Translate a difference of times. BigQuery counts crossed boundaries for dates, and whole units for times."""
    unit = unit_of(node.args.get("unit"), source)
    is_elapsed = source in SPARK_FAMILY and bool(node.args.get("unit"))
    ends = [e.this if isinstance(e, exp.TsOrDsToDate) else e for e in (node.this, node.expression)]
    if is_elapsed:
        if unit not in (*MICROSECONDS, "DAY"):
            raise NoTranslationError(f"it does not count whole units of {unit}")
        return call("TIMESTAMP_DIFF", *(cast_to(end, "TIMESTAMPTZ") for end in ends), unit)
    if unit in MICROSECONDS:
        return call("DATETIME_DIFF", *(call("DATETIME_TRUNC", cast_to(end, "TIMESTAMP"), unit) for end in ends), unit)
    dates = [cast_to(end, "DATE") for end in ends]
    if unit == "ISOWEEK" and source == "duckdb":
        return exp.IntDiv(this=call("DATE_DIFF", *dates, "DAY"), expression=exp.convert(7))
    return call("DATE_DIFF", *dates, _FROM_MONDAY.get(unit, unit))


def _days_between(node: exp.Sub, source: str) -> exp.Expr | None:
    """Count the days between two dates, whose difference is an interval in BigQuery."""
    are_dates = is_date(node.left) and is_date(node.right)
    return call("DATE_DIFF", node.left, node.right, "DAY") if are_dates and source not in SPARK_FAMILY else None


def _interval(node: exp.Interval, _source: str) -> None:
    """Write the amount of an interval as a number, not as text."""
    if node.args.get("unit") and node.this.is_string and re.fullmatch(r"-?\d+", node.name):
        node.set("this", exp.Literal.number(node.name))


def _months_later(node: exp.AddMonths, source: str) -> exp.Expr:
    if source not in SPARK_FAMILY:
        raise NoTranslationError("it does not keep to the last day of a month; add an interval")
    return exp.DateAdd(this=cast_to(node.this, "DATE"), expression=node.expression, unit=exp.var("MONTH"))


def _extreme(node: exp.Greatest | exp.Least, _source: str) -> None:
    """Make GREATEST and LEAST skip NULLs, by letting each value fall back on the others."""
    values = [node.this, *node.expressions]
    if skips_nulls(node) and len(values) > 1:
        whole = exp.Tuple(expressions=[value.copy() for value in values])
        turns = [copy_of(whole).expressions for _ in values]
        first, *others = (call("COALESCE", *turn[index:], *turn[:index]) for index, turn in enumerate(turns))
        node.set("this", first)
        node.set("expressions", others)


def _order(node: exp.Order, _source: str) -> None:
    """Add a sort key that places NULLs, which in an aggregate always sort as the least values."""
    if any(key.this == exp.var("ALL") for key in node.expressions):
        raise NoTranslationError("it has no ORDER BY ALL")
    owner = node.parent
    if isinstance(owner, exp.Window):
        frame = owner.args.get("spec")
        if frame and frame.text("kind").upper() == "RANGE" and frame.find(exp.Literal):
            return
    elif isinstance(owner, exp.Query) or isinstance(node.this, exp.Distinct):
        return
    keys = []
    for key in node.expressions:
        descends = bool(key.args.get("desc"))
        if bool(key.args.get("nulls_first")) == descends:
            keys.append(exp.Ordered(this=copy_of(key.this).is_(exp.null()), desc=descends, nulls_first=not descends))
            key.set("nulls_first", not descends)
        keys.append(key)
    node.set("expressions", keys)


def _select(node: exp.Select, _source: str) -> None:
    _keep_columns_from_tables(node)
    if node.args.get("offset") and not node.args.get("limit"):
        node.set("limit", exp.Limit(expression=exp.convert(_ALL_ROWS)))


def _named_columns(node: exp.Subquery, _source: str) -> None:
    """Move an alias's list of columns into the query, since BigQuery has no such list."""
    alias, items = node.args.get("alias"), node.this.selects if isinstance(node.this, exp.Query) else []
    if (
        alias
        and len(alias.columns) == len(items)
        and isinstance(node.this, exp.Select)
        and not node.this.is_star
        and not any(item.alias for item in items)
    ):
        node.this.set("expressions", [item.as_(name) for item, name in zip(items, alias.columns, strict=True)])
        alias.set("columns", None)


def _keep_columns_from_tables(select: exp.Select) -> None:
    """Give a table another alias if a column has its name: `select revenue from revenue` would give the whole row."""
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    names = {clause.this.alias_or_name.lower() for clause in clauses if clause and isinstance(clause.this, _SOURCES)}
    if not names:
        return
    columns = list(select.find_all(exp.Column))
    for name in names & {column.name.lower() for column in columns if not column.table}:
        alias = exp.to_identifier(f"{name}_rows")
        for source in [each for each in select.find_all(*_SOURCES) if each.alias_or_name.lower() == name]:
            source.set("alias", source.args.get("alias") or exp.TableAlias())
            source.args["alias"].set("this", alias.copy())
        for column in (column for column in columns if column.table.lower() == name):
            column.set("table", alias.copy())


def _like(node: exp.Like | exp.ILike, source: str) -> None:
    """Double each backslash in a pattern, since it always escapes in BigQuery."""
    pattern = node.expression
    if (
        not dialect_facts(source).like_escapes_with_backslash
        and pattern.is_string
        and not isinstance(node.parent, exp.Escape)
    ):
        pattern.set("this", pattern.name.replace("\\", "\\\\"))


def _escape(node: exp.Escape, _source: str) -> exp.Expr:
    like, mark = node.this, node.expression.name
    if not (like.expression.is_string and node.expression.is_string and mark):
        raise NoTranslationError("it has no ESCAPE")
    escaped = re.sub(rf"(?s){re.escape(mark)}(.)|\\", lambda found: "\\" + (found[1] or "\\"), like.expression.name)
    like.set("expression", exp.Literal.string(escaped))
    found: exp.Expr = like
    return found


def _match(node: exp.RegexpLike | exp.RegexpFullMatch, _source: str) -> exp.Expr | None:
    if isinstance(node, exp.RegexpLike) and not node.args.get("full_match"):
        return None
    anchored = call("CONCAT", exp.Literal.string("^(?:"), node.expression, exp.Literal.string(")$"))
    return exp.RegexpLike(this=node.this, expression=anchored, flag=node.args.get("flag") or node.args.get("options"))


def _replacement(node: exp.RegexpReplace, source: str) -> None:
    if source in ("duckdb", "postgres"):
        if node.text("modifiers") != "g":
            raise NoTranslationError("its REGEXP_REPLACE replaces every match, and has no flags but `g`")
        node.set("modifiers", None)


def _joined(node: exp.ConcatWs, _source: str) -> exp.Expr:
    separator, *values = node.expressions
    texts = [as_text(value) for value in values]
    if skips_nulls(node):
        return call("ARRAY_TO_STRING", exp.Array(expressions=texts), separator)
    return call("CONCAT", *[part for text in texts for part in (copy_of(separator), text)][1:])


def _split_part(node: exp.SplitPart, _source: str) -> exp.Expr:
    index = integer_of(node.args.get("part_index")) or 0
    if index < 1:
        raise NoTranslationError("it has no SPLIT_PART but for a constant, positive place")
    part = exp.Bracket(
        this=call("SPLIT", copy_of(node.this), node.args["delimiter"]),
        expressions=[exp.convert(index)],
        offset=1,
        safe=True,
    )
    return call("COALESCE", part, call("LEFT", node.this, 0))


_date_part = date_part(_extract)

TO_BIGQUERY: dict[type[exp.Expr], Correction] = {
    **ONLY_IN_DUCKDB,
    **dict.fromkeys([*DATE_PARTS, exp.Extract], _date_part),
    **dict.fromkeys((exp.Cast, exp.TryCast), _cast),
    **dict.fromkeys((exp.DateDiff, exp.TimestampDiff), _difference),
    **dict.fromkeys((exp.DateTrunc, exp.TimestampTrunc), _truncation),
    **dict.fromkeys((exp.Greatest, exp.Least), _extreme),
    **dict.fromkeys((exp.Like, exp.ILike), _like),
    **dict.fromkeys((exp.RegexpLike, exp.RegexpFullMatch), _match),
    exp.AddMonths: _months_later,
    exp.Anonymous: first_of(_date_part, now),
    exp.Concat: concatenated,
    exp.ConcatWs: _joined,
    exp.DataType: _type,
    exp.Div: _division,
    exp.Escape: _escape,
    exp.Identifier: _identifier,
    exp.IntDiv: _integer_division,
    exp.Interval: _interval,
    exp.Literal: _literal,
    exp.Log: logarithm,
    exp.Median: lacks("MEDIAN"),
    exp.Order: _order,
    exp.RegexpReplace: _replacement,
    exp.Select: _select,
    exp.SplitPart: _split_part,
    exp.Sub: _days_between,
    exp.Subquery: _named_columns,
    exp.Substring: substring,
    exp.TimeToUnix: lambda node, _source: _extract("EPOCH", node.this),
}
