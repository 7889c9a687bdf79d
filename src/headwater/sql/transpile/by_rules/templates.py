"""Fills in the template of a rule, and finds the type of the result."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace
from sqlglot import exp

from headwater.sql.transpile.by_rules.binder import bound
from headwater.sql.transpile.by_rules.operands import Operand
from headwater.sql.transpile.by_rules.pair import Pair
from headwater.sql.transpile.by_rules.rules import SAME, Call, Modifiers, Rules
from headwater.sql.transpile.refusals import NeedsTypesError, NoTranslationError

_PLACEHOLDER = re.compile(r"\{(?:(\d+)|(\d*)\*)(?::(\w+))?\}|\{(name|type|over)\}|\[\[|\]\]")
_TO_CONVERT = re.compile(r"\{(?:\d*[*:]|type)")
_OPENS_A_PLACE = re.compile(r"(?:\A|[(\[]|, |\b(?:WHEN|THEN|ELSE|SELECT|BY) )\Z")
_CLOSES_A_PLACE = re.compile(r"\Z|[),\]]| (?:AS|WHEN|THEN|ELSE|END|FROM)\b")
_INNERMOST = re.compile(r"'[^']*'|\([^()']*\)|\[[^\[\]']*\]|\bCASE\b(?:(?!\bCASE\b)[^'])*?\bEND\b")
_COMPARISONS = frozenset({"=", "<>", "<", "<=", ">", ">=", "like", "ilike"})
"""These are not asked about, since a query may have thousands."""
_LONGEST = 200_000
_SAMPLE_TYPES = ("VARCHAR", "INTEGER", "DOUBLE", "DECIMAL(10, 2)", "DATE", "TIMESTAMPTZ", "INTERVAL", "INTEGER[]")
_SAME_NAMES = {"TIMESTAMP_S": "TIMESTAMP", "TIMESTAMP_MS": "TIMESTAMP"}


class Templates:
    """Applies the rules of one pair."""

    def __init__(self, pair: Pair) -> None:
        self._pair = pair

    def chosen(self, call: Call, rules: Rules) -> str:
        """Return the template for a call, whose operands are then as that needs them."""
        if self._pair.source == "duckdb" and rules is self._pair.rules and not call.name.startswith(":"):
            call.type = self.type_of_written(call)
        rule = rules.find(call)
        template = rule if isinstance(rule, str) else rule(call)
        self._pair.check(call)
        for place, conversion in call.conversions.items():
            call.operands[place] = self.through(conversion, call[place])
        return template

    def through(self, template: str, operand: Operand) -> Operand:
        return self.filled(Call(":", [operand], "{0}", self._pair.target), template)

    def filled(self, call: Call, template: str) -> Operand:
        """Return the translation of a call by a template."""
        template = self._converted(call, template.replace(SAME, call.written))
        if only := re.fullmatch(r"\{(\d+)\}", template):
            kept = call[int(only[1])]
            return (
                kept if call.name.startswith(":") else replace(kept, type=call.type or kept.type, text=None, fixed=None)
            )
        if call.modifiers != Modifiers() and "[[" not in template and "{over}" not in template:
            raise NoTranslationError(f"{call} is not known as an aggregate or a window function")
        sql = _text(call, template, lambda place: call[place], call.modifiers)
        if len(sql) > _LONGEST:
            raise NoTranslationError("the expression would grow too long; compute a part of it in a subquery")
        type_ = result_type(call, template) if self._pair.target == "duckdb" else call.type
        return Operand(sql, type_, _is_atom(template))

    def type_of_written(self, call: Call) -> str | None:
        return result_type(call, self._converted(call, call.written))

    def columns(self, call: Call, template: str) -> tuple[tuple[str, str], ...]:
        """Return the names and types of the columns of a function in FROM, as far as they are known."""
        template = self._converted(
            call, call.written if self._pair.source == "duckdb" else template.replace(SAME, call.written)
        )
        text, types = _for_binder(call, template, "")
        return () if "" in types else bound(f"SELECT rows.* FROM operands, {text} AS rows", types) or ()

    def _converted(self, call: Call, template: str) -> str:
        """Put operands through the conversions that a template asks for, and name the results in their place."""

        def converted(place: int, name: str) -> str:
            inner = Call(f":{name}", [call[place]], "{0}", self._pair.target)
            return call.add(self.filled(inner, self.chosen(inner, self._pair.rules)))

        def placeholder(found: re.Match[str]) -> str:
            if found[4] == "type":
                if call.type is None:
                    raise NeedsTypesError(f"what {call} gives depends on a type that is not known")
                return self._pair.type_named(exp.DataType.build(call.type, dialect="duckdb"))
            if found[1] is None and found[2] is None:
                return found[0]
            places = [int(found[1])] if found[1] else range(int(found[2] or 0), call.given)
            return ", ".join(converted(place, found[3]) if found[3] else f"{{{place}}}" for place in places)

        return _PLACEHOLDER.sub(placeholder, template) if _TO_CONVERT.search(template) else template


def result_type(call: Call, template: str) -> str | None:
    """Return the type that DuckDB gives a template. If an operand's is unknown, it must not depend on that."""
    if call.name in _COMPARISONS:
        return "BOOLEAN"
    operands = tuple((each.type, each.fixed) for each in call.operands)
    return _bound_type(call.name, template, operands, has_window=bool(call.modifiers.window))


@lru_cache(maxsize=4096)
def _bound_type(
    name: str, template: str, operands: tuple[tuple[str | None, str | None], ...], *, has_window: bool
) -> str | None:
    stand_ins = [Operand("", type_, fixed=fixed) for type_, fixed in operands]
    call = Call(name, stand_ins, template, "duckdb", Modifiers(window="OVER ()" * has_window))
    is_known = all(each.type or each.fixed for each in call.operands)
    found = set()
    for sample in ("",) if is_known else _SAMPLE_TYPES:
        text, types = _for_binder(call, template, sample)
        if columns := bound(f"SELECT {text} FROM operands", types):
            found.add(_SAME_NAMES.get(columns[0][1], columns[0][1]))
    return found.pop() if len(found) == 1 else None


def _for_binder(call: Call, template: str, unknown: str) -> tuple[str, tuple[str, ...]]:
    """Write a template over columns that have the types of its operands."""
    types: dict[str, int] = {}

    def stand_in(place: int) -> Operand:
        operand = call[place]
        if operand.fixed is not None:
            return Operand(operand.fixed, None, not operand.fixed.startswith("-"))
        return Operand(f"_{types.setdefault(operand.type or unknown, len(types))}", None)

    return _text(call, template, stand_in, Modifiers(window="OVER ()" * bool(call.modifiers.window))), tuple(types)


def _text(call: Call, template: str, operand: Callable[[int], Operand], modifiers: Modifiers) -> str:
    over = f" FILTER (WHERE {modifiers.filter})" * bool(modifiers.filter)
    over += " IGNORE NULLS" * (modifiers.ignores_nulls and call.target == "spark") + f" {modifiers.window}".rstrip()
    inside = f" {modifiers.order}".rstrip() + " IGNORE NULLS" * (modifiers.ignores_nulls and call.target != "spark")
    words = {
        "{name}": call.name,
        "{over}": over,
        "[[": "(" + "DISTINCT " * modifiers.distinct,
        "]]": f"{inside}){over}",
    }

    def placeholder(found: re.Match[str]) -> str:
        if found[0] in words:
            return words[found[0]]
        value = operand(int(found[1]))
        is_enclosed = _OPENS_A_PLACE.search(
            template, max(found.start() - 8, 0), found.start()
        ) and _CLOSES_A_PLACE.match(template, found.end())
        return value.sql if value.is_atom or is_enclosed else f"({value.sql})"

    return _PLACEHOLDER.sub(placeholder, template)


@lru_cache(maxsize=4096)
def _is_atom(template: str) -> bool:
    """Tell whether a template has no operator outside its brackets."""
    text, count = re.sub(r"'[^']*'", "", template.removeprefix("INTERVAL ")), 1
    while count:
        text, count = _INNERMOST.subn("", text)
    return bool(re.fullmatch(r"[\w{}]*", text))
