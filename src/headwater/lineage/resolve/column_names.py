"""The name that an engine gives to a select item that has no alias."""

from __future__ import annotations

import bisect
import re

from sqlglot import exp

from headwater.lineage.resolve.functions import cast_type_name, name_of
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.scope import StatementContext

_OPERATORS: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
    exp.DPipe: "||",
    exp.EQ: "=",
    exp.NEQ: "!=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.And: "AND",
    exp.Or: "OR",
    exp.Like: "~~",
    exp.ILike: "~~*",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_DUCKDB_TYPES = {"INT": "INTEGER", "TEXT": "VARCHAR", "TIMESTAMPNTZ": "TIMESTAMP", "REAL": "FLOAT"}
_DUCKDB_QUOTES = frozenset(
    {"day", "hour", "minute", "month", "second", "year", "left", "right", "replace", "first", "last"}
)
_POSTGRES_TYPES = {
    "INT": "int4",
    "BIGINT": "int8",
    "SMALLINT": "int2",
    "DOUBLE": "float8",
    "FLOAT": "float4",
    "DECIMAL": "numeric",
    "BOOLEAN": "bool",
    "CHAR": "bpchar",
}
_POSTGRES_WORDS: dict[type, str] = {exp.Case: "case", exp.Array: "array", exp.Tuple: "row", exp.Interval: "interval"}
_TRANSPARENT = (exp.Paren, exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.Collate, exp.Bracket)
_NAMED = (exp.Alias, exp.Column, exp.Star, exp.Dot)
_DEEPEST = 40


def engine_name(node: exp.Expr, position: int, context: StatementContext) -> str:
    """Return the name that the engine gives to a select item at this position."""
    style = context.dialect.default_names
    if type(node) is exp.Dot and type(node.expression) is exp.Identifier:
        return display_name(node.expression)
    if style == "duckdb":
        return _duckdb(node, context, 0) or _text(node, position, context)
    if style == "postgres":
        return _postgres(node, context) or "?column?"
    if style == "counter":
        if id(node.parent) not in context.unaliased:
            items = enumerate(node.parent.expressions if node.parent else ())
            context.unaliased[id(node.parent)] = [n for n, item in items if type(item) not in _NAMED]
        return f"f{bisect.bisect_left(context.unaliased[id(node.parent)], position)}_"
    if style in ("text", "text or string"):
        return node.name if node.is_string and style == "text or string" else _text(node, position, context)
    return _text(node, position, context).lower() if style == "lower text" else f"_col{position}"


def _text(node: exp.Expr, position: int, context: StatementContext) -> str:
    items = context.select_spans().items(node.parent) if isinstance(node.parent, exp.Select) else None
    return context.sql[slice(*context.select_spans().span(items[position]))] if items else f"_col{position}"


def _written_name(call: exp.Expr, context: StatementContext) -> str:
    start, end = call.meta_get("start"), call.meta_get("end")
    return name_of(call) if start is None else context.sql[start : end + 1].strip('"').lower()


def _postgres(node: exp.Expr, context: StatementContext) -> str | None:
    cast = None
    while isinstance(node, (*_TRANSPARENT, exp.Cast)):
        cast = cast or (node if isinstance(node, exp.Cast) else None)
        node = node.this
    if isinstance(node, exp.Subquery) and (selects := node.selects):
        return display_name(selects[0].args["alias"]) if selects[0].alias else _postgres(selects[0], context)
    if isinstance(node, exp.Column | exp.Dot):
        last = node.this if isinstance(node, exp.Column) else node.expression
        return _written_name(last, context) if isinstance(last, exp.Func) else display_name(last)
    if isinstance(node, exp.Case) and (default := node.args.get("default")) and (name := _postgres(default, context)):
        return name
    is_operator = isinstance(node, exp.Binary | exp.JSONExtract | exp.JSONExtractScalar) and not node.meta_get("start")
    if isinstance(node, exp.Func) and not is_operator and not isinstance(node, exp.Case):
        name = _written_name(node, context)
        return {"group_concat": "string_agg", "trim": "btrim", "str_position": "position"}.get(name, name)
    if cast:
        name = cast_type_name(cast)
        return _POSTGRES_TYPES.get(name, name.lower())
    return _POSTGRES_WORDS.get(type(node))


def _duckdb(node: exp.Expr, context: StatementContext, depth: int) -> str | None:
    """Print an expression as DuckDB does when it names a column. None if its form is not known."""
    if depth > _DEEPEST:
        return None
    form, children = _duckdb_form(node, context)
    texts = [_duckdb(child, context, depth + 1) for child in children]
    return None if form is None or None in texts else form.format(*texts)


def _duckdb_form(node: exp.Expr, context: StatementContext) -> tuple[str | None, list[exp.Expr]]:
    """Return a format string, and the nodes whose names fill it."""
    kind = type(node)
    if isinstance(node, exp.Column):
        return _verbatim(".".join(_quoted(part.name) for part in node.parts)), []
    if kind is exp.Literal:
        return _verbatim("'" + node.name.replace("'", "''") + "'" if node.is_string else node.name), []
    if isinstance(node, exp.And | exp.Or):
        terms = list[exp.Expr](node.flatten())
        return "(" + f" {_OPERATORS[kind]} ".join(["{}"] * len(terms)) + ")", terms
    if kind in _OPERATORS and not node.args.get("negate"):
        return f"({{}} {_OPERATORS[kind]} {{}})", [node.this, node.expression]
    if kind in (exp.Paren, exp.Neg):
        return "{}" if kind is exp.Paren else "-{}" if node.this.is_number else "(-({}))", [node.this]
    if kind is exp.Null:
        return "NULL", []
    if kind is exp.Is and type(node.expression) is exp.Null:
        return "({} IS NOT NULL)" if node.args.get("negate") else "({} IS NULL)", [node.this]
    if kind is exp.Not and type(node.this) is exp.Is and type(node.this.expression) is exp.Null:
        return "({} IS NOT NULL)", [node.this.this]
    if kind is exp.Between:
        return "({} BETWEEN {} AND {})", [node.this, node.args["low"], node.args["high"]]
    if kind is exp.In and node.expressions:
        return f"({{}} IN ({_slots(node.expressions)}))", [node.this, *node.expressions]
    if isinstance(node, exp.Cast) and not node.to.args.get("nested"):
        sizes = ", ".join(size.name for size in node.to.expressions)
        name = _duckdb_type(cast_type_name(node), context) + (sizes and f"({sizes})")
        return f"{'TRY_' * (kind is exp.TryCast)}CAST({{}} AS {_verbatim(name)})", [node.this]
    if kind is exp.Case and not node.this:
        branches = [part for branch in node.args["ifs"] for part in (branch.this, branch.args["true"])]
        form = "CASE " + " WHEN ({}) THEN ({})" * len(node.args["ifs"]) + " ELSE {} END"
        return form, [*branches, node.args.get("default") or exp.Null()]
    if kind is exp.Count and (node.this is None or type(node.this) is exp.Star):
        return "count_star()", []
    if kind is exp.Distinct:
        return f"DISTINCT {_slots(node.expressions)}", node.expressions
    if isinstance(node, exp.Func) and node.meta_get("start") is not None:
        name = _written_name(node, context)
        name = "COALESCE" if kind is exp.Coalesce else f'"{name}"' if name in _DUCKDB_QUOTES else name
        children = list[exp.Expr](node.iter_expressions())
        return f"{_verbatim(name)}({_slots(children)})", children
    return None, []


def _duckdb_type(name: str, context: StatementContext) -> str:
    """Return a type as DuckDB prints it.

    One that is no keyword prints as it is written, which the tree does not keep.
    """
    spellings = {"TEXT": "text|string", "DOUBLE": "double", "DATE": "date", "BOOLEAN": "bool"}.get(name)
    written = spellings and re.search(rf"(?:::|\bas\s)\s*({spellings})\b", context.sql, re.IGNORECASE)
    return written[1] if written else _DUCKDB_TYPES.get(name, name)


def _slots(children: list[exp.Expr]) -> str:
    return ", ".join(["{}"] * len(children))


def _verbatim(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _quoted(name: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name) and name.lower() not in _DUCKDB_QUOTES
    return name if is_plain else '"' + name.replace('"', '""') + '"'
