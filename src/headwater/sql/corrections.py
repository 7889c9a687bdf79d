"""Where sqlglot's translation would run and give other values, or drop a construct: a rewrite, or a refusal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from sqlglot import exp

from headwater.sql.parsing import dialect_named
from headwater.sql.text import SqlError

Correction = Callable[[Any, str], exp.Expr | None]
"""Takes a node and the source dialect. Gives the node's replacement, or None to keep it."""

_SPARK = frozenset({"databricks", "hive", "spark", "spark2"})
_LIKE_ESCAPES_WITH_BACKSLASH = _SPARK | {"bigquery", "clickhouse", "mysql", "postgres", "redshift"}
_SUNDAY_IS_ONE = _SPARK | {"bigquery", "mysql"}
_BARE_DECIMAL = {
    "bigquery": "DECIMAL(38, 9)",
    "postgres": "DECIMAL(38, 9)",
    "redshift": "DECIMAL(18, 0)",
    "tsql": "DECIMAL(18, 0)",
    **dict.fromkeys(_SPARK | {"mysql"}, "DECIMAL(10, 0)"),
}
_SMALL_INTEGERS = (exp.DType.TINYINT, exp.DType.SMALLINT, exp.DType.INT)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Paren, exp.Abs)
_PASSES_TYPE_ON = (*_ARITHMETIC, exp.Coalesce, exp.Nullif, exp.Window, exp.Filter)
_NEVER_INTEGER_IN_POSTGRES = (exp.Extract, exp.Round, exp.Trunc, exp.Sign, exp.Interval)
_DATE_PARTS: dict[type[exp.Expr], str] = {
    exp.Year: "YEAR",
    exp.Quarter: "QUARTER",
    exp.Month: "MONTH",
    exp.Week: "WEEK",
    exp.Day: "DAY",
    exp.DayOfMonth: "DAY",
    exp.DayOfYear: "DOY",
    exp.DayOfWeek: "DOW",
    exp.DayOfWeekIso: "ISODOW",
    exp.Hour: "HOUR",
    exp.Minute: "MINUTE",
    exp.Second: "SECOND",
}
_PART_NAMES = {"DAYOFWEEK": "DOW", "DAYOFWEEKISO": "ISODOW", "DAYOFYEAR": "DOY"}


class _NoTranslationError(Exception):
    """Says why, in words that follow `cannot be translated to <dialect>:`."""


def correct(tree: exp.Expr, source: str, target: str) -> exp.Expr:
    """Rewrite the tree, children before their parents, so that the target's generator keeps its meaning."""
    corrections = _CORRECTIONS.get(target, {})
    holder = exp.Paren(this=tree)
    for node in reversed([node for node in tree.walk() if type(node) in corrections]):
        # A replacement may adopt the node, so its place is noted first.
        parent, key, index = node.parent or holder, node.arg_key or "this", node.index
        try:
            replacement = corrections[type(node)](node, source)
        except _NoTranslationError as failure:
            raise refusal(node, target, str(failure)) from None
        if replacement is not None:
            parent.set(key, replacement, index)
    corrected: exp.Expr = holder.this.pop()
    return corrected


def refusal(node: exp.Expr, target: str, reason: str) -> SqlError:
    placed = next((each.meta for each in node.dfs() if "start" in each.meta), None)
    span = (placed["start"], placed["end"] + 1) if placed else (0, 0)
    return SqlError(f"this cannot be translated to {target}: {reason}", span, f"write it in a way that {target} has")


def _wrapped(node: exp.Expr) -> exp.Expr:
    return exp.Paren(this=node) if isinstance(node, exp.Binary) else node


def _cast(node: exp.Expr, type_: str) -> exp.Expr:
    return exp.Cast(this=node, to=exp.DataType.build(type_))


def _call(name: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _terms(node: exp.Expr) -> Iterator[exp.Expr]:
    """The operands that decide the type of an arithmetic expression."""
    pending = [node]
    while pending:
        term = pending.pop()
        if isinstance(term, exp.Window | exp.Filter):
            pending.append(term.this)
        elif isinstance(term, _PASSES_TYPE_ON):
            pending += term.iter_expressions()
        else:
            yield term


def _integer(node: exp.Expr | None) -> int | None:
    return int(node.to_py()) if node is not None and node.is_int else None


def _type(node: exp.DataType, source: str) -> exp.Expr | None:
    if node.this == exp.DType.DECIMAL and not node.expressions and source in _BARE_DECIMAL:
        return exp.DataType.build(_BARE_DECIMAL[source])
    if source in ("bigquery", "snowflake") and node.this in _SMALL_INTEGERS:
        return exp.DataType.build("BIGINT")
    if source == "bigquery" and node.this == exp.DType.FLOAT:
        return exp.DataType.build("DOUBLE")
    return None


def _like(node: exp.Like | exp.ILike, escape: str) -> exp.Expr | None:
    pattern = node.expression
    plain = pattern.is_string and "\\" not in pattern.name
    if plain or isinstance(node.parent, exp.Escape) or isinstance(pattern, exp.Any | exp.All):
        return None
    return exp.Escape(this=node, expression=exp.Literal.string(escape))


def _substring(node: exp.Substring, source: str) -> None:
    start = _integer(node.args.get("start"))
    if start == 0 and source in _SPARK | {"bigquery"}:
        node.set("start", exp.Literal.number(1))


def _duckdb_division(node: exp.Div, source: str) -> exp.Expr | None:
    """DuckDB's `//` divides integers as integers and all other numbers as `/` does, which is Postgres's `/`."""
    if not dialect_named(source).TYPED_DIVISION:
        return None
    terms = list(_terms(node))
    if any(isinstance(term, exp.Interval) or _is_interval(term) for term in terms):
        return None
    if source == "postgres" and any(isinstance(term, _NEVER_INTEGER_IN_POSTGRES) for term in terms):
        return None
    if any(term.meta.get("divides_a_sum") for term in terms):
        raise _NoTranslationError("whether a sum is divided as an integer depends on its column; cast the sum")
    divisor = exp.Nullif(this=node.right, expression=exp.Literal.number(0)) if node.args.get("safe") else node.right
    whole = exp.IntDiv(this=node.left, expression=divisor)
    sums = [term for term in terms if isinstance(term, exp.Sum)] if source == "postgres" else []
    if not sums or any(_is_fractional(term) for term in terms):
        return whole
    # In Postgres a sum of integers is an integer, but a sum of bigints is a numeric.
    of_bigints = exp.or_(*(_summand_type(each).eq(exp.Literal.string("BIGINT")) for each in sums))
    exact = exp.Div(this=whole.left.copy(), expression=whole.right.copy())
    either = exp.Case(ifs=[exp.If(this=of_bigints, true=exact)], default=whole)
    either.meta["divides_a_sum"] = True
    return either


def _is_interval(term: exp.Expr) -> bool:
    return term.name.lower() == "age" if isinstance(term, exp.Anonymous) else _is_cast_to(term, exp.DType.INTERVAL)


def _is_fractional(term: exp.Expr) -> bool:
    return (term.is_number and not term.is_int) or _is_cast_to(term, *exp.DataType.REAL_TYPES)


def _is_cast_to(term: exp.Expr, *types: exp.DType) -> bool:
    return isinstance(term, exp.Cast) and term.to.this in types


def _summand_type(total: exp.Sum) -> exp.Expr:
    summand = (total.this.expressions[0] if isinstance(total.this, exp.Distinct) else total.this).copy()
    call = total.parent if isinstance(total.parent, exp.Filter) else total
    return _call("TYPEOF", summand if isinstance(call.parent, exp.Window) else exp.Max(this=summand))


def _duckdb_cast(node: exp.Cast, source: str) -> exp.Expr | None:
    if source in _SPARK and node.to.this in exp.DataType.INTEGER_TYPES and not node.this.is_int:
        # Spark cuts the fraction off, where DuckDB rounds.
        node.set("this", _call("TRUNC", exp.TryCast(this=node.this, to=exp.DataType.build("DECIMAL(38, 18)"))))
    if source == "postgres" and node.to.this in (exp.DType.VARCHAR, exp.DType.CHAR) and node.to.expressions:
        return exp.Left(this=_cast(node.this, "TEXT"), expression=node.to.expressions[0].this)
    return None


def _duckdb_extract(node: exp.Extract, source: str) -> exp.Expr | None:
    part = node.name.upper()
    if part in ("DAYOFWEEK", "DOW"):
        return _duckdb_day_of_week(node, source)
    if part == "SECOND" and source in _SPARK | {"postgres"}:
        microseconds = exp.Extract(this=exp.var("MICROSECONDS"), expression=node.expression)
        return exp.Paren(this=exp.Mul(this=microseconds, expression=exp.Literal.number("0.000001")))
    if source == "bigquery" and part in ("WEEK", "ISOWEEK"):
        week = exp.Literal.string("%U" if part == "WEEK" else "%V")
        return _cast(_call("STRFTIME", node.expression, week), "BIGINT")
    return None


def _duckdb_day_of_week(node: exp.Expr, source: str) -> exp.Expr | None:
    return exp.Paren(this=exp.Add(this=node, expression=exp.Literal.number(1))) if source in _SUNDAY_IS_ONE else None


def _duckdb_elapsed(node: exp.TimestampDiff | exp.DateDiff, source: str) -> exp.Expr | None:
    """These count whole units that have passed, where DuckDB's DATE_DIFF counts the boundaries crossed."""
    unit = node.text("unit").upper()
    counts_whole_units = source in _SPARK or (source == "bigquery" and isinstance(node, exp.TimestampDiff))
    if not counts_whole_units or not unit:
        return None
    ends = [end.this if isinstance(end, exp.TsOrDsToDate) else end for end in (node.expression, node.this)]
    type_ = "TIMESTAMPTZ" if source == "bigquery" else "TIMESTAMP"
    return _call("DATE_SUB", exp.Literal.string(unit), *(_cast(end, type_) for end in ends))


def _duckdb_like(node: exp.Like | exp.ILike, source: str) -> exp.Expr | None:
    return _like(node, "\\") if source in _LIKE_ESCAPES_WITH_BACKSLASH else None


def _duckdb_substring(node: exp.Substring, source: str) -> None:
    if source == "postgres" and (_integer(node.args.get("start")) or 0) < 0:
        raise _NoTranslationError("a negative start counts from the end there")
    _substring(node, source)


def _postgres_integer_division(node: exp.IntDiv, source: str) -> exp.Expr | None:
    """DIV cuts every quotient, but DuckDB's `//` only that of integers. A sum of bigints is a numeric, so needs DIV."""
    if source != "duckdb" or any(isinstance(term, exp.Sum) for term in _terms(node)):
        return None
    return exp.Div(this=node.left, expression=node.right, typed=True)


def _postgres_try_cast(_node: exp.TryCast, source: str) -> None:
    if source not in _SPARK:
        raise _NoTranslationError("it has no cast that gives NULL for a bad value")


def _postgres_date_part(node: exp.Expr, source: str) -> exp.Expr | None:
    """EXTRACT gives a numeric there, with the fraction of a second."""
    if isinstance(node, exp.Extract):
        part, moment = _PART_NAMES.get(node.name.upper(), node.name.upper()), node.expression
    else:
        part, moment = _DATE_PARTS[type(node)], node.this
    if part not in _DATE_PARTS.values():
        return None
    value: exp.Expr = exp.Extract(this=exp.var(part), expression=moment)
    if part == "DOW" and source in _SUNDAY_IS_ONE:
        value = exp.Add(this=value, expression=exp.Literal.number(1))
    return _cast(exp.Floor(this=value) if part == "SECOND" else value, "BIGINT")


def _postgres_date_diff(node: exp.DateDiff, source: str) -> exp.Expr | None:
    if source != "duckdb" or node.text("unit").upper() not in ("DAY", "WEEK"):
        return None
    days = _cast(exp.Sub(this=_cast(node.this, "DATE"), expression=_cast(node.expression, "DATE")), "BIGINT")
    if node.text("unit").upper() == "DAY":
        return days
    return exp.Paren(this=exp.Div(this=days, expression=exp.Literal.number(7), typed=True))


def _postgres_round(node: exp.Round, _source: str) -> None:
    """It rounds only a numeric to a number of places, and a double's halves to even."""
    node.set("this", _cast(node.this, "DECIMAL"))


def _postgres_full_match(node: exp.RegexpFullMatch, _source: str) -> exp.Expr:
    opened = exp.DPipe(this=exp.Literal.string("^(?:"), expression=_wrapped(node.expression))
    anchored = exp.DPipe(this=opened, expression=exp.Literal.string(")$"))
    return exp.RegexpLike(this=node.this, expression=exp.Paren(this=anchored))


def _postgres_like(node: exp.Like | exp.ILike, source: str) -> exp.Expr | None:
    return None if source in _LIKE_ESCAPES_WITH_BACKSLASH else _like(node, "")


def _postgres_substring(node: exp.Substring, source: str) -> None:
    start = _integer(node.args.get("start")) or 0
    if start < 0:
        node.set("this", exp.Right(this=node.this, expression=exp.Literal.number(-start)))
        node.set("start", exp.Literal.number(1))
    _substring(node, source)


def _postgres_group(node: exp.Group, _source: str) -> exp.Expr | None:
    if not node.args.get("all") or node.expressions or not isinstance(node.parent, exp.Select):
        return None
    items = node.parent.expressions
    if any(item.is_star for item in items):
        raise _NoTranslationError("it has no GROUP BY ALL; list the columns")
    keys = [
        exp.Literal.number(place)
        for place, item in enumerate(items, 1)
        if item.find(exp.Column) and not item.find(exp.AggFunc, exp.Window)
    ]
    return exp.Group(expressions=keys or [exp.Tuple()])


def _postgres_subquery(node: exp.Subquery, _source: str) -> None:
    """Before version 16, a subquery in FROM needs a name."""
    in_from = isinstance(node.parent, exp.From | exp.Join) and node.arg_key == "this"
    if in_from and not node.alias and isinstance(node.this, exp.Select | exp.SetOperation):
        place = node.parent.index + 1 if node.parent and node.parent.index is not None else 0
        node.set("alias", exp.TableAlias(this=exp.to_identifier(f"_subquery_{place}")))


def _lacks(construct: str, applies: Callable[[exp.Expr], object] = lambda _node: True) -> Correction:
    def refuse(node: exp.Expr, _source: str) -> None:
        if applies(node):
            raise _NoTranslationError(f"it has no {construct}")

    return refuse


_CORRECTIONS: dict[str, dict[type[exp.Expr], Correction]] = {
    "duckdb": {
        exp.Cast: _duckdb_cast,
        exp.TryCast: _duckdb_cast,
        exp.DataType: _type,
        exp.DateDiff: _duckdb_elapsed,
        exp.TimestampDiff: _duckdb_elapsed,
        exp.DayOfWeek: _duckdb_day_of_week,
        exp.Div: _duckdb_division,
        exp.Extract: _duckdb_extract,
        exp.Like: _duckdb_like,
        exp.ILike: _duckdb_like,
        exp.Substring: _duckdb_substring,
    },
    "postgres": {
        **dict.fromkeys([*_DATE_PARTS, exp.Extract], _postgres_date_part),
        exp.DataType: _type,
        exp.DateDiff: _postgres_date_diff,
        exp.Group: _postgres_group,
        exp.IntDiv: _postgres_integer_division,
        exp.Like: _postgres_like,
        exp.ILike: _postgres_like,
        exp.RegexpFullMatch: _postgres_full_match,
        exp.Round: _postgres_round,
        exp.Subquery: _postgres_subquery,
        exp.Substring: _postgres_substring,
        exp.TryCast: _postgres_try_cast,
        exp.Columns: _lacks("COLUMNS()"),
        exp.Join: _lacks("ASOF or POSITIONAL join", lambda node: node.text("method").upper() in ("ASOF", "POSITIONAL")),
        exp.Order: _lacks("ORDER BY ALL", lambda node: any(key.this == exp.var("ALL") for key in node.expressions)),
        exp.Pivot: _lacks("PIVOT or UNPIVOT"),
        exp.Star: _lacks("EXCLUDE, REPLACE or RENAME after `*`", lambda node: any(node.args.values())),
        exp.Struct: _lacks("struct values"),
        exp.Union: _lacks("UNION BY NAME", lambda node: node.args.get("by_name")),
    },
}
