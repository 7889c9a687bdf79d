"""Finds the Jinja tags in a text by position, so that the text around them can stay as it is.

This is the one scanner of templates that are not rendered: the formatter, the importers and dbt's manifest use it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from msgspec import Struct

from headwater.sql.text import SqlError, spliced

MASK = "\ue000"
"""A private-use character, which the lexer takes for a letter."""
STRING = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
"""The pattern of a string inside a tag."""

_OPENING = re.compile(r"\{#|(?P<raw>\{%[-+]?\s*raw\s*[-+]?%\})|\{[{%][-+]?")
_END_OF_COMMENT = re.compile(r"#\}")
_END_OF_RAW = re.compile(r"\{%[-+]?\s*endraw\s*[-+]?%\}")
_INSIDE = re.compile(rf"{STRING}|[-+]?%\}}|-?\}}\}}|[{{}}]", re.DOTALL)
_BLOCKS = ("if", "for", "macro", "call", "filter", "with", "set", "test", "snapshot", "docs", "materialization")
_CAPTURING_BLOCKS = ("macro", "call", "filter", "set")
"""The text inside these is a value, so its white space counts."""


class Tag(Struct, frozen=True):
    """An expression, a statement, a comment, or a whole raw block."""

    start: int
    end: int
    opening: str
    """Such as `{{`, `{%-` or `{% raw %}`."""
    code: str
    closing: str
    """Empty if the tag never ends."""

    @property
    def is_comment(self) -> bool:
        return self.opening == "{#"

    @property
    def is_raw(self) -> bool:
        return self.opening.endswith("%}")

    @property
    def is_code(self) -> bool:
        """Whether it is a complete expression or statement."""
        return bool(self.closing) and not self.is_comment and not self.is_raw

    @property
    def keyword(self) -> str:
        """The first word of a statement. Empty for any other tag."""
        found = re.match(r"\s*(\w+)", self.code) if self.opening.startswith("{%") and self.is_code else None
        return found[1] if found else ""

    @property
    def opens_block(self) -> bool:
        is_assignment = self.keyword == "set" and re.match(r"\s*set\s+[\w\s,.()]+=", self.code)
        return self.keyword in _BLOCKS and not is_assignment


def scan_tags(text: str) -> Iterator[Tag]:
    """Yield every tag, comments and raw blocks too. One that never ends takes the rest of the text."""
    position = 0
    while opening := _OPENING.search(text, position):
        if opening["raw"] or opening[0] == "{#":
            closing = (_END_OF_RAW if opening["raw"] else _END_OF_COMMENT).search(text, opening.end())
        else:
            closing = _closing_braces(text, opening.end())
        code_end, position = closing.span() if closing else (len(text), len(text))
        yield Tag(opening.start(), position, opening[0], text[opening.end() : code_end], text[code_end:position])


def find_tags(text: str) -> list[Tag]:
    """Return the expressions and statements. Comments, raw blocks and a tag that never ends count as text."""
    return [tag for tag in scan_tags(text) if tag.is_code]


def block_ends(tags: list[Tag]) -> dict[int, int]:
    """Map the index of each tag that opens a block to the index of the tag that closes it."""
    ends, opened = {}, []
    for index, tag in enumerate(tags):
        if tag.opens_block:
            opened.append(index)
        elif tag.keyword.startswith("end") and opened:
            ends[opened.pop()] = index
    return ends


def replace_tags(text: str, replacement: Callable[[Tag], str | None]) -> str:
    """Return the text with each tag replaced. A tag for which `replacement` gives None stays."""
    return spliced(
        text, [((tag.start, tag.end), new) for tag in scan_tags(text) if (new := replacement(tag)) is not None]
    )


def masked(text: str) -> str:
    """Return the text with each character of each tag replaced by `MASK`. A block that captures text is one tag."""
    pieces, done, tags = [], 0, scan_tags(text)
    for tag in tags:
        last = _end_of_block(tag, tags) if tag.opens_block and tag.keyword in _CAPTURING_BLOCKS else tag
        if last is None or not last.closing:
            span = (tag.start, tag.start + 2)
            raise SqlError("this template tag is never closed", span, "close it, or set `template: false`")
        pieces += [text[done : tag.start], MASK * (last.end - tag.start)]
        done = last.end
    return "".join([*pieces, text[done:]])


def has_whole_blocks(text: str) -> bool:
    """Tell whether each `if` and `for` that starts or goes on in the text also ends there."""
    depth = 0
    for keyword in (tag.keyword for tag in scan_tags(text)):
        if not depth and keyword in ("elif", "else", "endif", "endfor"):
            return False
        depth += (keyword in ("if", "for")) - (keyword in ("endif", "endfor"))
    return not depth


def _closing_braces(text: str, position: int) -> re.Match[str] | None:
    """Find the `}}` or `%}` that is outside the tag's strings and dictionaries."""
    depth = 0
    while found := _INSIDE.search(text, position):
        position = found.end()
        if depth == 0 and found[0].endswith(("%}", "}}")):
            return found
        if found[0] == "{":
            depth += 1
        elif found[0].endswith("}"):
            depth, position = depth - 1, found.start() + found[0].index("}") + 1
    return None


def _end_of_block(first: Tag, following: Iterator[Tag]) -> Tag | None:
    depth, keyword = 1, first.keyword
    for tag in following:
        depth += (tag.keyword == keyword and tag.opens_block) - (tag.keyword == f"end{keyword}")
        if not depth:
            return tag
    return None
