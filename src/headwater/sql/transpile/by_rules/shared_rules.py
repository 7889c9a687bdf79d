"""The rules that hold between DuckDB and Postgres in both directions, and parts to make rules from."""

from __future__ import annotations

from sqlglot import exp

from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.by_rules import regexes
from headwater.sql.transpile.by_rules.operands import Operand
from headwater.sql.transpile.by_rules.rules import SAME, Call, Rule, Table
from headwater.sql.transpile.refusals import NoTranslationError
from headwater.sql.transpile.time_formats import pattern_for_reading, written_by_pattern
from headwater.sql.transpile.time_patterns import read_pattern

ALIKE: Table = {
    "count(any?)": SAME,
    "row_number rank dense_rank percent_rank cume_dist()": SAME,
    "first_value last_value(any)": SAME,
    "bool_and bool_or(boolean)": SAME,
    "bit_and bit_or bit_xor(int)": SAME,
    "grouping(any...)": SAME,
    "current_date current_timestamp localtimestamp current_user session_user pi random()": SAME,
    "abs(number)": SAME,
    "& |(int, int)": SAME,
    "~(int)": SAME,
    "-(number|interval)": SAME,
    "lower upper reverse ascii(text)": SAME,
    "md5(text|blob)": SAME,
    "replace translate(text, text, text)": SAME,
    "ltrim rtrim trim(text, text)": SAME,
    "strpos starts_with(text, text)": SAME,
    "in_query quantified_query(any, any)": SAME,
}


def in_zone(template: str, zones: dict[str, str], place: int = 0) -> Rule:
    """Make a rule for a call whose operand at `place` names a time zone. In the template that is `{zone}`.

    Engines agree on the names of regions, and not on abbreviations or offsets. `zones` translates some of those.
    """

    def rule(call: Call) -> str:
        name = call[place].text
        if name is None:
            zone = f"{{{place}}}"
            # A name that is no region is made one that no engine knows, so the run fails and says which it was.
            checked = (
                f"CASE WHEN {zone} LIKE '%/%' OR {zone} = 'UTC' THEN {zone} ELSE 'not a region: ' || {zone} || '!' END"
            )
            return template.replace("{zone}", checked)
        if "/" not in name and name.upper() not in zones:
            raise NoTranslationError(
                f"engines read the time zone `{name}` differently; name a region, such as Europe/Paris"
            )
        return template.replace("{zone}", call.string(zones.get(name.upper(), name)))

    return rule


def formatted_time(call: Call, moment: int, pattern: int, source: str) -> str:
    """Return a template that writes one operand as text, by the pattern that another one is."""
    parts = read_pattern(call.constant(pattern, "the pattern"), source)
    value = call[moment]
    node = exp.TimeToStr(this=exp.var(value.sql if value.is_atom else f"({value.sql})"))
    written = written_by_pattern(node, parts, call.target)
    if written is None:
        raise NoTranslationError("this pattern has no field of a time")
    return call.add(Operand(dialect_named(call.target).generate(written), "VARCHAR"))


def reading_pattern(call: Call, place: int, source: str) -> str:
    """Return the placeholder of a pattern by which a time is read, in the target's spelling."""
    return call.string(pattern_for_reading(read_pattern(call.constant(place, "the pattern"), source), call.target))


def regex(
    call: Call, source: str, flags_at: int, *, is_test: bool = False, flags: str = ""
) -> tuple[regexes.Regex, str]:
    """Return the pattern that is a call's second operand, translated, and the call's flags."""
    if flags_at < call.given:
        flags += call.constant(flags_at, "the flags")
    found = regexes.translated(call.constant(1, "the pattern"), flags, source, call.target, is_test=is_test)
    return found, flags


def repeated(found: regexes.Regex) -> str:
    """Return a pattern that is searched for again after each match."""
    if found.may_be_empty:
        raise NoTranslationError("this pattern can match no characters, and engines go on from there differently")
    return found.text


def regex_replacement(source: str) -> Rule:
    def rule(call: Call) -> str:
        found, flags = regex(call, source, 3)
        written = call[2].text
        if written is None and found.groups:
            raise NoTranslationError("a replacement that may name groups must be written out as a string")
        text = "{2}" if written is None else call.string(regexes.replacement(written, source, call.target))
        pattern = call.string(repeated(found) if "g" in flags else found.text)
        return f"regexp_replace({{0}}, {pattern}, {text}" + (", 'g')" if "g" in flags else ")")

    return rule
