"""Keeps every argument of a call. sqlglot builds a node of its own for a function that it knows, and leaves out the
arguments that it has no place for. Such a call becomes that of an unknown function, which depends on them all.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.parser import Parser

_LEAVES = (exp.Column, exp.Literal, exp.Boolean)
_MOST_REMEMBERED = 1000


def keep_all_arguments(dialect: Dialect, has_absolute_sign: bool) -> None:
    """Guard the dialect's builders. They are changed in place, since the compiled parser cannot be subclassed."""
    builders = dialect.parser_class.FUNCTIONS
    for name, builder in builders.items():
        # A node that is made straight from the list refuses what it has no place for.
        if not isinstance(builder, _GuardedBuilder) and getattr(builder, "__name__", "") != "from_arg_list":
            builders[name] = _GuardedBuilder(name, builder)
    if "PERCENTILE" in dialect.parser_class.FUNCTION_PARSERS:
        dialect.parser_class.FUNCTION_PARSERS["PERCENTILE"] = _percentile
    if has_absolute_sign:
        # Otherwise `@ a`, the absolute value, is taken for a parameter.
        dialect.parser_class.NO_PAREN_FUNCTION_PARSERS["@"] = lambda parser: exp.Abs(this=parser._parse_term())


def _percentile(parser: Parser) -> exp.Expr:
    """Parse Spark's `percentile`, whose third argument weighs the rows."""
    start = parser._index
    if len(arguments := parser._parse_function_args()) > 2:
        return exp.AnonymousAggFunc(this="PERCENTILE", expressions=arguments)
    parser._retreat(start)
    return parser._parse_distinct_arg_function(exp.Quantile)


class _GuardedBuilder:
    def __init__(self, name: str, build: Callable[..., exp.Expr]) -> None:
        self._name, self._build = name, build
        self._ignored: dict[tuple[object, ...], bool] = {}

    def __call__(self, args: list[Any], **options: Any) -> exp.Expr:
        given = [*args]
        built = self._build(args, **options)
        for index, argument in enumerate(given):
            if not _is_placed(argument) and argument is not built and self._drops(given, index, built, options):
                kind = exp.AnonymousAggFunc if isinstance(built, exp.AggFunc) else exp.Anonymous
                return kind(this=self._name, expressions=[each.copy() for each in given])
        return built

    def _drops(self, given: list[exp.Expr], index: int, built: exp.Expr, options: dict[str, Any]) -> bool:
        """Tell whether a part of an argument is lost, and not only moved or turned into a unit, a format or a path."""
        argument = given[index]
        if not isinstance(argument, _LEAVES):
            kept = {id(node) for node in built.walk()}
            lost = (number for number, leaf in enumerate(argument.find_all(*_LEAVES)) if id(leaf) not in kept)
            return any(self._ignores(given, index, number, options) for number in lost)
        key = (index, argument.name, *map(type, given))
        if (ignored := self._ignored.get(key)) is None:
            ignored = self._ignores(given, index, 0, options)
            if len(self._ignored) < _MOST_REMEMBERED:
                self._ignored[key] = ignored
        return ignored

    def _ignores(self, given: list[exp.Expr], index: int, number: int, options: dict[str, Any]) -> bool:
        """Tell whether the call comes out the same with another value for the argument's leaf of that number."""
        altered = [each.copy() for each in given]
        _alter(list(altered[index].find_all(*_LEAVES))[number])
        try:
            return self._build(altered, **options) == self._build([each.copy() for each in given], **options)
        # A builder that refuses the other value, with whatever error, has looked at it.
        except Exception:
            return False


def _is_placed(argument: exp.Expr) -> bool:
    """Tell whether a builder has put an argument somewhere, and not written over it since."""
    held = argument.parent.args.get(argument.arg_key or "") if argument.parent else None
    return held is argument or type(held) is list


def _alter(leaf: exp.Expr) -> None:
    if isinstance(leaf, exp.Boolean):
        leaf.set("this", not leaf.this)
    elif isinstance(leaf, exp.Literal):
        leaf.set("this", leaf.name + "x" if leaf.is_string else "1" + leaf.name)
    else:
        leaf.set("this", exp.to_identifier(leaf.name + "x"))
