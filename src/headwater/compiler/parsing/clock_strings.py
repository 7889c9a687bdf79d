"""Finds a string such as `'now'` where the engine may read it as a time, and so take it from the clock."""

from __future__ import annotations

from collections.abc import Iterable

from sqlglot import exp

from headwater.lineage.resolve.functions import is_about_time
from headwater.lineage.values import TableSchema
from headwater.sql.effects.volatile_functions import is_clock_string
from headwater.sql.types import family

_EQUALITIES = (exp.EQ, exp.NEQ, exp.In, exp.NullSafeEQ, exp.NullSafeNEQ)
_UNIFY_TYPES = (
    *(*_EQUALITIES, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.Add, exp.Sub),
    *(exp.Coalesce, exp.Greatest, exp.Least, exp.Nullif, exp.Array, exp.Lag, exp.Lead),
)
_MAY_TAKE_TIMES = (exp.Anonymous, exp.GenerateSeries, exp.AtTimeZone, exp.Tuple, exp.Kwarg, exp.Overlaps)
_GIVE_TEXT = (exp.DPipe, exp.Concat, exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.JSONExtractScalar)


def has_clock_string(tree: exp.Expr, schemas: Iterable[TableSchema]) -> bool:
    """Tell whether the query has such a string that is not sure to be text. `schemas` are the tables that it reads."""
    literals = [
        literal for literal in tree.find_all(exp.Literal) if literal.is_string and is_clock_string(literal.name)
    ]
    types: dict[str, set[str]] = {}
    for schema in schemas if literals else ():
        for name, type_ in zip(schema.columns, schema.types, strict=False):
            types.setdefault(name.lower(), set()).add(family(type_) if type_ else "")
    return any(_may_be_a_time(literal, types) for literal in literals)


def _may_be_a_time(literal: exp.Expr, types: dict[str, set[str]]) -> bool:
    """Tell whether a string may be read as a time.

    A string takes the type of the values beside it, and is text if they are all strings.
    """
    node = literal
    while isinstance(node.parent, exp.Paren | exp.Alias):
        node = node.parent
    peers = _peers(node)
    if peers is None:
        return is_about_time(node.parent) or isinstance(node.parent, _MAY_TAKE_TIMES)
    typed = [peer for peer in peers if not peer.is_string and not isinstance(peer, exp.Null)]
    is_label = any(peer.is_string and peer.name.isalpha() and not is_clock_string(peer.name) for peer in peers)
    # No stored time equals this very moment, so whoever compares with 'now' means the word.
    is_word = isinstance(node.parent, _EQUALITIES) and literal.name.lower() == "now"
    return bool(typed) and not (is_label or is_word or any(_is_text(peer, types) for peer in typed))


def _peers(node: exp.Expr) -> list[exp.Expr] | None:
    """Return the values that must have one type with this one. None where it is an argument of its own."""
    parent, index = node.parent, node.index or 0
    case = parent.parent if isinstance(parent, exp.If) else parent
    if isinstance(case, exp.Case):
        if node.arg_key == "this":
            return [case.this] if case.this else []
        found = [case.args.get("default"), *(branch.args["true"] for branch in case.args["ifs"])]
    elif isinstance(parent, exp.Select):
        top: exp.Expr = parent
        while isinstance(top.parent, exp.SetOperation) or (
            isinstance(top.parent, exp.Subquery) and isinstance(top.parent.parent, exp.SetOperation)
        ):
            top = top.parent
        branches = top.walk(prune=lambda each: isinstance(each, exp.Select))
        selects = [branch.expressions for branch in branches if isinstance(branch, exp.Select)]
        found = [items[min(index, len(items) - 1)].unalias() for items in selects if items]
    elif isinstance(parent, exp.Tuple) and isinstance(parent.parent, exp.Values):
        found = [row.expressions[index] for row in parent.parent.expressions if index < len(row.expressions)]
    elif isinstance(parent, _UNIFY_TYPES):
        found = list(parent.iter_expressions())
    else:
        return None
    return [each for each in found if each is not None]


def _is_text(value: exp.Expr, types: dict[str, set[str]]) -> bool:
    if isinstance(value, exp.Column):
        return types.get(value.name.lower()) == {"text"}
    return isinstance(value, _GIVE_TEXT) or (isinstance(value, exp.Cast) and value.to.is_type(*exp.DataType.TEXT_TYPES))
