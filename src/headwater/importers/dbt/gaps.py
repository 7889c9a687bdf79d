"""Fills the gaps in a template, where only dbt can render it, from the SQL that dbt compiled."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from headwater.importers.jinja_code import names_in
from headwater.sql.lexer import lex_loosely
from headwater.sql.template_tags import Tag, block_ends

_MARK = re.compile("\x01(\\d+)\x02")
_TRIES = 10_000

Gap = tuple[int, int]
"""The indexes of its first and last tag."""


def mark(gap: Gap) -> str:
    return f"\x01{gap[0]}\x02"


def find_gaps(tags: list[Tag], foreign: set[int]) -> list[Gap]:
    """Return the stretches of tags that only dbt can render.

    An expression goes alone, a statement with its block, anything in a loop with the loop, and with those whatever
    shares a variable with them.
    """
    ends = block_ends(tags)
    foreign, tainted = set(foreign), set[str]()
    while True:
        grown = set(foreign)
        for first, last in ends.items():
            inside = [tags[index] for index in range(first, last + 1) if index in foreign]
            nested = {index for start, end in ends.items() if first < start < last for index in range(start, end + 1)}
            steers = any(
                index in foreign and tags[index].keyword in ("if", "elif", "else", "endif") and index not in nested
                for index in range(first, last + 1)
            )
            if inside and (tags[first].keyword != "if" or steers):
                grown.update(range(first, last + 1))
        tainted.update(*(_assigned(tags[index]) for index in grown))
        grown.update(index for index, tag in enumerate(tags) if not tainted.isdisjoint(names_in(tag.code)))
        if grown == foreign:
            return list(_outermost(sorted(foreign), ends))
        foreign = grown


def _assigned(tag: Tag) -> set[str]:
    if tag.keyword in ("set", "macro"):
        return names_in(re.split(r"[=(|]", tag.code)[0]) - {tag.keyword}
    return set(re.findall(r"(\w+)\.(?:append|extend|update|insert|pop|remove)\(", tag.code))


def _outermost(indexes: list[int], ends: dict[int, int]) -> Iterator[Gap]:
    done = -1
    for index in indexes:
        if index > done:
            done = ends.get(index, index)
            yield index, done


def contents(rendered: str, compiled: str) -> dict[int, str] | None:
    """Return what stands in `compiled` where `rendered` has its marks, or None if the two differ elsewhere."""
    pieces = _MARK.split(rendered.strip())
    texts, numbers, compiled = pieces[::2], pieces[1::2], compiled.strip()
    found = {int(number): "" for number in numbers}
    if not numbers:
        return found if _tokens(rendered) == _tokens(compiled) else None
    patterns = [_pattern(text) for text in texts]
    patterns[-1] = re.compile(patterns[-1].pattern + r"\Z")
    if not (first := patterns[0].match(compiled)):
        return None
    at = first.end()
    for number, pattern in zip(numbers, patterns[1:], strict=True):
        if not (following := _after_whole_gap(pattern, compiled, at)):
            return None
        found[int(number)], at = compiled[at : following.start()], following.end()
    return found


def _tokens(text: str) -> list[str]:
    return re.findall(r"\w+|\S", text)


def _pattern(text: str) -> re.Pattern[str]:
    """Make a pattern for text in which space between tokens does not count. Space at the ends is left to the gaps."""
    before = r"(?<!\S)" if text[:1].isspace() and text.strip() else ""
    after = r"(?!\S)" if text[-1:].isspace() and text.strip() else ""
    return re.compile(before + r"\s*".join(map(re.escape, _tokens(text))) + after)


def _after_whole_gap(pattern: re.Pattern[str], compiled: str, start: int) -> re.Match[str] | None:
    """Return the first match that splits no bracket or string of the gap before it."""
    at = start
    for _ in range(_TRIES):
        if at > len(compiled) or not (found := pattern.search(compiled, at)):
            break
        if _is_whole(compiled[start : found.start()]):
            return found
        at = found.start() + 1
    return None


def _is_whole(sql: str) -> bool:
    """Tell whether the text closes each bracket, string and line comment that it opens."""
    tokens = list(lex_loosely(sql))
    symbols = Counter(token.text for token in tokens if token.kind == "symbol")
    ends_in_comment = any(token.text.startswith("--") and token.end == len(sql) for token in tokens[-1:])
    return symbols["("] == symbols[")"] and not symbols["'"] and not ends_in_comment
