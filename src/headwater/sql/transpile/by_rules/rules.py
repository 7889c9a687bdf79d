"""Rules, which say how one dialect's calls, operators and casts are written in another.

A table of rules maps signatures to templates. The first signature that fits is used:

    "ends_with suffix(text, text)": "right({0}, length({1})) = {1}"

A signature has one or more names, and for each operand the kinds that it may have (`operands.py`), joined by `|`. `?`
marks an operand that may be left out, and `...` one that may be repeated. In a template:

    {0}           the first operand, in brackets if it needs them
    {0:text}      that operand through the rule named `:text`
    {*}, {1*}     all operands, or those from the second on, with commas
    {name}        the name that was called
    {type}        the type of the result, where DuckDB is the source
    sum[[{0}]]    an aggregate, with the call's DISTINCT, ORDER BY, FILTER and OVER
    {over}        its FILTER and OVER alone

In place of a template there may be a function of the `Call` that returns one, or that raises `NoTranslationError`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache

from msgspec import Struct

from headwater.sql.quote import quote_literal
from headwater.sql.transpile.by_rules.operands import Operand
from headwater.sql.transpile.refusals import NeedsTypesError, NoTranslationError

SAME = "{same}"
"""The template of what is written alike in both dialects, and means the same."""

_SIGNATURE = re.compile(r"(.+?)\((.*)\)")
_CONSTANTS = re.compile(r"constant|positive|natural|negative|nonzero|unknown|null|'.*|-?\d+")


class Modifiers(Struct, frozen=True):
    """The clauses of an aggregate or a window function, already translated."""

    distinct: bool = False
    order: str = ""
    ignores_nulls: bool = False
    filter: str = ""
    """The condition alone."""
    window: str = ""
    descends: bool = False
    """Whether WITHIN GROUP sorts downwards. Its key is the last operand."""


class Call(Struct):
    """A function, an operator or a cast, with its operands. A rule may change those."""

    name: str
    operands: list[Operand]
    written: str
    """A template of how it is written in the source."""
    target: str
    modifiers: Modifiers = Modifiers()
    type: str | None = None
    """The type of the result, if DuckDB is the source."""
    conversions: dict[int, str] = {}
    """By the place of an operand, a template to put it through first."""
    is_shown: bool = False
    """Whether the value goes into a column or into `concat` as it is, and not into a function of text."""
    given: int = 0
    """How many operands were written. A rule may add more."""

    def __post_init__(self) -> None:
        self.given = self.given or len(self.operands)

    def __getitem__(self, place: int) -> Operand:
        return self.operands[place]

    def string(self, text: str) -> str:
        """Return the placeholder for a new operand that is a string. No text of the user's goes into a template."""
        return self.add(string_operand(text, self.target))

    def add(self, operand: Operand) -> str:
        self.operands.append(operand)
        return f"{{{len(self.operands) - 1}}}"

    def constant(self, place: int, what: str) -> str:
        """Return the value of an operand that must be a string that is written out."""
        if (text := self[place].source_text or self[place].text) is None:
            raise NoTranslationError(f"{what} of `{self.name}` must be written out as a string")
        return text

    def __str__(self) -> str:
        if self.name.endswith("cast"):
            return f"a cast from {self[0].kind} to {self[1].kind}"
        kinds = [each.kind for each in self.operands[: self.given]]
        if self.name.startswith(":"):
            return f"a conversion from {kinds[0]} to {self.name[1:]}"
        if not self.name[0].isalpha() and len(kinds) == 2:
            return f"`{kinds[0]} {self.name} {kinds[1]}`"
        shown = (
            f"'{each.text}'" if each.text and len(each.text) < 16 else each.kind for each in self.operands[: self.given]
        )
        return f"`{self.name.removesuffix(':within')}({', '.join(shown)})`"


Rule = str | Callable[[Call], str]
Table = Mapping[str, Rule]
_Kinds = tuple[frozenset[str], ...]


def string_operand(text: str, dialect: str) -> Operand:
    return Operand(quote_literal(text, dialect), "VARCHAR", text=text, fixed=quote_literal(text, "duckdb"))


def refused(reason: str) -> Rule:
    """Make a rule that refuses a call, for a reason that helps more than that it has no rule."""

    def refuse(call: Call) -> str:
        raise NoTranslationError(f"{call}: {reason}")

    return refuse


def each_as(conversion: str) -> Rule:
    """Make a rule that keeps a call as it is written, with each operand through a conversion."""

    def convert(call: Call) -> str:
        call.conversions = dict.fromkeys(range(len(call.operands)), f"{{0:{conversion}}}")
        return SAME

    return convert


class _Parameter(Struct, frozen=True):
    kinds: frozenset[str]
    is_optional: bool
    repeats: bool

    @property
    def takes_values(self) -> bool:
        return not all(map(_CONSTANTS.fullmatch, self.kinds))


class Rules:
    """Finds the rule for a call."""

    def __init__(self, *tables: Table) -> None:
        self._by_name: dict[str, list[tuple[list[_Parameter], Rule]]] = {}
        for signature, rule in (entry for table in tables for entry in table.items()):
            found = _SIGNATURE.fullmatch(signature)
            assert found, signature
            parameters = [
                _Parameter(frozenset(each.rstrip("?.").split("|")), each.endswith(("?", "...")), each.endswith("..."))
                for each in filter(None, found[2].split(", "))
            ]
            for name in found[1].split():
                self._by_name.setdefault(name, []).append((parameters, rule))
        self._first_fitting = lru_cache(maxsize=4096)(lambda *asked: next(self._fitting(*asked), None))

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def find(self, call: Call) -> Rule:
        """Return the first rule that fits. A string or a NULL may stand for any type, if none fits otherwise."""
        if (
            call.name != "make_interval"
            and not call.name.startswith(":")
            and any(each.keyword for each in call.operands)
        ):
            raise NoTranslationError(f"{call} is not known with named arguments")
        kinds = tuple(each.kinds for each in call.operands)
        for loose in ((), ("null",), ("null", "constant")):
            if any("unknown" in each for each in kinds):
                rule = self._whatever_the_type(call, kinds, loose)
            else:
                rule = self._first_fitting(call.name, kinds, loose)
            if rule is not None:
                return rule
        raise NoTranslationError(f"{call} has no translation that is known to give the same values")

    def _whatever_the_type(self, call: Call, kinds: _Kinds, loose: tuple[str, ...]) -> Rule | None:
        """Return the rule that is meant for operands of unknown type, or else the only one that they can have."""
        for parameters, rule in self._by_name.get(call.name, ()):
            if any("unknown" in each.kinds for each in parameters) and _fits(parameters, kinds, loose):
                return rule
        sure = self._first_fitting(call.name, kinds, loose)
        if sure and call.name.startswith(":"):
            return sure
        possible: list[Rule] = []
        for rule in self._fitting(call.name, kinds, (*loose, "unknown")):
            possible += [rule] * (rule not in possible)
            if rule is sure:
                break
        if len(possible) > 1:
            raise NeedsTypesError(f"what {call} gives depends on a type that is not known")
        return next(iter(possible), None)

    def _fitting(self, name: str, kinds: _Kinds, loose: Iterable[str]) -> Iterator[Rule]:
        return (rule for parameters, rule in self._by_name.get(name, ()) if _fits(parameters, kinds, loose))


def _fits(parameters: list[_Parameter], operands: _Kinds, loose: Iterable[str]) -> bool:
    if parameters and parameters[-1].repeats:
        parameters = parameters + parameters[-1:] * (len(operands) - len(parameters))
    if len(operands) > len(parameters) or not all(each.is_optional for each in parameters[len(operands) :]):
        return False
    return all(
        kinds & parameter.kinds or (not kinds.isdisjoint(loose) and parameter.takes_values)
        for parameter, kinds in zip(parameters, operands, strict=False)
    )
