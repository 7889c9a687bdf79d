"""A macro's condition or sum: worked out where it is constant, and as Jinja where it reads a variable."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

from sqlglot import exp

from headwater.errors import HeadwaterError, error
from headwater.importers.sqlmesh.pieces import tree_of

_VARIABLE = re.compile(r"\{\{ ([^{}]*?) \| literal \}\}|'\{\{ ([^{}]*?) \}\}'|\{\{ ([^{}]*?) \}\}")
_OPERATORS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    exp.EQ: ("==", operator.eq),
    exp.Is: ("==", operator.eq),
    exp.NEQ: ("!=", operator.ne),
    exp.GT: (">", operator.gt),
    exp.GTE: (">=", operator.ge),
    exp.LT: ("<", operator.lt),
    exp.LTE: ("<=", operator.le),
    exp.And: ("and", lambda a, b: a and b),
    exp.Or: ("or", lambda a, b: a or b),
    exp.Add: ("+", operator.add),
    exp.Sub: ("-", operator.sub),
    exp.Mul: ("*", lambda a, b: (a + 0) * (b + 0)),
    exp.Div: ("/", operator.truediv),
    exp.Mod: ("%", lambda a, b: (a + 0) % b),
}


class Jinja(str):
    """An expression that only a run can work out."""

    __slots__ = ()


def evaluate_formula(sql: str, dialect: str) -> Any:
    """Return the value of a condition or sum, or `Jinja` if it reads a variable."""
    variables: dict[str, Jinja] = {}

    def stand_in(found: re.Match[str]) -> str:
        variables[name := f"headwater_{len(variables)}"] = Jinja(found[found.lastindex or 0])
        return name

    tree = tree_of(f"select {_VARIABLE.sub(stand_in, sql)}", dialect)
    try:
        return _value(tree.expressions[0] if tree and tree.expressions else None, variables)
    except (TypeError, ValueError, ArithmeticError):
        raise _unknown() from None


def _unknown() -> HeadwaterError:
    return error("its condition or sum cannot be worked out")


def _value(node: Any, variables: dict[str, Jinja]) -> Any:
    def of(key: str) -> Any:
        return _value(node.args.get(key), variables)

    if isinstance(node, exp.Literal | exp.Boolean | exp.Null):
        return float(node.name) if node.is_number and not node.is_int else node.to_py()
    if isinstance(node, exp.Column):
        return variables.get(node.name, node.name)
    if isinstance(node, exp.Paren):
        return Jinja(f"({inner})") if isinstance(inner := of("this"), Jinja) else inner
    if isinstance(node, exp.Not):
        return Jinja(f"not ({inner})") if isinstance(inner := of("this"), Jinja) else not inner
    if isinstance(node, exp.Neg):
        return Jinja(f"-{inner}") if isinstance(inner := of("this"), Jinja) else -inner
    if isinstance(node, exp.In) and node.expressions:
        left, listed = of("this"), [_value(expression, variables) for expression in node.expressions]
        if not any(isinstance(each, Jinja) for each in (left, *listed)):
            return left in listed
        return Jinja(f"{_code(left)} in [{', '.join(map(_code, listed))}]")
    if type(node) not in _OPERATORS:
        raise _unknown()
    (sign, apply), left, right = _OPERATORS[type(node)], of("this"), of("expression")
    is_open, is_negated = isinstance(left, Jinja) or isinstance(right, Jinja), bool(node.args.get("negate"))
    if is_open:
        return Jinja(f"{_code(left)} {'!=' if is_negated else sign} {_code(right)}")
    return not apply(left, right) if is_negated else apply(left, right)


def _code(value: Any) -> str:
    return value if isinstance(value, Jinja) else repr(value)
