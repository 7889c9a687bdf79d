"""Corrections for the functions that write a time as text by a pattern, or read one.

sqlglot maps the fields that it knows and passes on the rest as text, so `Mon DD` would print "Mon 31". Here the
pattern is read again from the SQL as it was written, and a field that has no translation is refused.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property, reduce

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from headwater.sql.dialects import SPARK_FAMILY
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.refusals import NoTranslationError
from headwater.sql.transpile.time_patterns import PATTERN_DIALECTS, Field, read_pattern, spellings
from headwater.sql.transpile.tree_edits import Correction, call, cast_to, copy_of

_OF_A_TIME = re.compile("YY|MM|MON|DD|DY|HH", re.I)
_PUNCTUATION = re.compile("[-/:., ]*")
"""What stands for itself in a pattern of any dialect."""
_FRACTION_DIGITS = {"millisecond": 3, "microsecond": 6}
_COMPUTED: dict[str, Callable[[Callable[[str], exp.Expr]], exp.Expr]] = {
    "weekday": lambda part: part("DOW"),
    "weekday from 1": lambda part: part("DOW") + 1,
    "week from New Year": lambda part: _weeks(part("DOY") + 6),
    "week from Sunday": lambda part: _weeks(part("DOY") + 6 - part("DOW")),
    "week from Monday": lambda part: _weeks(part("DOY") + 7 - part("ISODOW")),
}
"""The fields that only one of DuckDB and Postgres has, from the parts of a date."""


class TimeFormats:
    """Makes the corrections of time patterns for one tree, which was parsed from `sql`."""

    def __init__(self, sql: str, source: str, target: str) -> None:
        self._sql, self._source, self._target = sql, source, target
        self._family = "spark" if source in SPARK_FAMILY else source

    def corrections(self) -> dict[type[exp.Expr], Correction]:
        if self._family == self._target:
            return {}
        if self._family not in PATTERN_DIALECTS or self._target not in PATTERN_DIALECTS:
            return {exp.ToChar: _by_sqlglot} if self._target in PATTERN_DIALECTS else {}
        is_misread = self._target == "postgres" or (self._source, self._target) == ("postgres", "duckdb")
        return {
            **dict.fromkeys((exp.TimeToStr, exp.UnixToStr), self._writing),
            **dict.fromkeys((exp.StrToTime, exp.StrToDate, exp.TsOrDsToDate) if is_misread else (), self._reading),
            exp.ToChar: self._to_char,
        }

    def _writing(self, node: exp.TimeToStr | exp.UnixToStr, source: str) -> exp.Expr | None:
        pattern = node.args.get("format")
        if pattern and not pattern.is_string and {source, self._target} != {"duckdb", "bigquery"}:
            raise NoTranslationError("it spells the pattern of a time otherwise; give that as a constant")
        if zone := node.args.get("zone"):
            if self._target not in ("duckdb", "postgres"):
                raise NoTranslationError("it formats a time in the session's zone only; convert the time first")
            node.set("zone", None)
            node.set("this", exp.AtTimeZone(this=cast_to(node.this, "TIMESTAMPTZ"), zone=zone))
        return written_by_pattern(node, self._parts(node), self._target)

    def _to_char(self, node: exp.ToChar, source: str) -> exp.Expr | None:
        of_a_time = _by_sqlglot(node, source)
        if of_a_time is None:
            return None
        return written_by_pattern(of_a_time, read_pattern(node.text("format"), self._family), self._target) or of_a_time

    def _reading(self, node: exp.Expr, _source: str) -> None:
        """Translate the pattern by which a time is read.

        Postgres skips what it does not know in a pattern, where other engines fail.
        """
        if parts := self._parts(node):
            node.set("format", exp.Literal.string(pattern_for_reading(parts, self._target)))

    def _parts(self, node: exp.Expr) -> list[Field | str]:
        """Return the parts of the call's pattern as it was written. There are none if sqlglot supplied it."""
        for written in reversed(self._strings.get(node.meta.get("start", -1), [])):
            if dialect_named(self._source).format_time(exp.Literal.string(written)) == node.args.get("format"):
                return read_pattern(written, self._family)
        return []

    @cached_property
    def _strings(self) -> dict[int, list[str]]:
        return _string_arguments(dialect_named(self._source).tokenize(self._sql))


def _string_arguments(tokens: list[Token]) -> dict[int, list[str]]:
    """Return the strings between each call's own brackets, by where its name starts."""
    found: dict[int, list[str]] = {}
    open_calls: list[int] = []
    for index, token in enumerate(tokens):
        if token.token_type is TokenType.L_PAREN:
            open_calls.append(tokens[index - 1].start)
        elif token.token_type is TokenType.R_PAREN:
            del open_calls[-1:]
        elif token.token_type is TokenType.STRING and open_calls:
            found.setdefault(open_calls[-1], []).append(token.text)
    return found


def _by_sqlglot(node: exp.ToChar, source: str) -> exp.Expr | None:
    """Turn a TO_CHAR into the formatting of a time, if its pattern shows that the value is no number."""
    pattern = node.args.get("format")
    if not (pattern and pattern.is_string and _OF_A_TIME.search(pattern.name)):
        return None
    return exp.TimeToStr(this=node.this, format=dialect_named(source).format_time(pattern))


def written_by_pattern(node: exp.Expr, parts: list[Field | str], target: str) -> exp.Expr | None:
    """Format a time: with one call where the target's pattern can say it all, and else with pieces that are joined."""
    if not any(isinstance(part, Field) for part in parts):
        return None
    if target == "bigquery" and isinstance(node, exp.TimeToStr):
        node.set("this", _with_its_time(node.this, parts))
    pieces: list[exp.Expr] = []
    pattern = ""
    for part in parts:
        is_text = isinstance(part, str)
        spelling = _spelling(part, target)
        # `DD` before `Dy` would read as `DDD`.
        if pattern and (spelling is None or (not is_text and spelling[0].lower() == pattern[-1].lower())):
            pieces.append(_by_pattern(node, pattern))
            pattern = ""
        if spelling is not None:
            pattern += spelling
        elif isinstance(part, Field):
            pieces.append(_field(node, part, target))
        else:
            pieces.append(exp.Literal.string(part))
    pieces += [_by_pattern(node, pattern)] if pattern else []
    joined = reduce(lambda left, right: exp.DPipe(this=left, expression=right), pieces)
    return exp.Paren(this=joined) if len(pieces) > 1 else joined


def _with_its_time(moment: exp.Expr, parts: list[Field | str]) -> exp.Expr:
    """Cast a value to a timestamp. For a bare value the generator writes FORMAT_DATE, which is only for dates."""
    if any(isinstance(part, Field) and part.is_offset for part in parts):
        return exp.TsOrDsToTimestamp(this=cast_to(moment, "TIMESTAMPTZ"))
    return exp.TsOrDsToDatetime(this=cast_to(moment, "TIMESTAMP"))


def _spelling(part: Field | str, target: str) -> str | None:
    if isinstance(part, Field):
        return spellings(target).get(part)
    return part if _PUNCTUATION.fullmatch(part) else None


def _field(node: exp.Expr, field: Field, target: str) -> exp.Expr:
    """Return an expression for one field, made from a plainer one if the target lacks it."""
    if spelling := spellings(target).get(field):
        return _by_pattern(node, spelling)
    if field.width:
        narrow = _field(node, replace(field, width=0), target)
        return call("LPAD" if field.is_number else "RPAD", narrow, field.width, exp.Literal.string(" "))
    if field.case:
        return call(field.case.upper(), _field(node, replace(field, case=None), target))
    if not field.has_zeros:
        return cast_to(cast_to(_field(node, replace(field, has_zeros=True), target), "BIGINT"), "TEXT")
    if field.name == "quarter":
        return cast_to(exp.Extract(this=exp.var("QUARTER"), expression=copy_of(node.this)), "TEXT")
    if field.name in _COMPUTED and target in ("duckdb", "postgres"):
        return _computed(node.this, field.name)
    if digits := _FRACTION_DIGITS.get(field.name):  # BigQuery has them only with the seconds.
        return call("RIGHT", _by_pattern(node, f"%E{digits}S"), digits)
    raise NoTranslationError(f"its patterns of a time have no {field.name}")


def _computed(moment: exp.Expr, name: str) -> exp.Expr:
    def part(unit: str) -> exp.Expr:
        return exp.Extract(this=exp.var(unit), expression=copy_of(moment))

    digits = cast_to(cast_to(_COMPUTED[name](part), "INT"), "TEXT")
    return digits if name.startswith("weekday") else call("LPAD", digits, 2, exp.Literal.string("0"))


def _weeks(days: exp.Expr) -> exp.Expr:
    return call("FLOOR", exp.Div(this=exp.paren(days), expression=exp.Literal.number("7.0")))


def _by_pattern(node: exp.Expr, pattern: str) -> exp.Expr:
    """Copy the call with a pattern in the target's spelling, which the generator leaves as it is."""
    written = copy_of(node)
    written.set("format", exp.Literal.string(pattern))
    return written


def pattern_for_reading(parts: list[Field | str], target: str) -> str:
    return "".join(_for_reading(part, target) for part in _without_nanoseconds(parts))


def _without_nanoseconds(parts: list[Field | str]) -> list[Field | str]:
    """Drop the zeros that stand for nanoseconds, since a fraction that is read may have any length."""
    kept: list[Field | str] = []
    for part in parts:
        if part != "0" or kept[-1:] != [Field("microsecond")]:
            kept.append(part)
    return kept


def _for_reading(part: Field | str, target: str) -> str:
    """Spell one part of a pattern that reads a time, where neither case nor padding matters."""
    if isinstance(part, str):
        if target == "duckdb":
            return part.replace("%", "%%")
        return part if _PUNCTUATION.fullmatch(part) else '"' + re.sub(r'["\\]', r"\\\g<0>", part) + '"'
    if (spelling := spellings(target).get(Field(part.name))) and spelling != "OF":
        return spelling
    if target == "duckdb" and part.is_offset:
        return "%z"
    raise NoTranslationError(f"its patterns of a time have no {part.name}")
