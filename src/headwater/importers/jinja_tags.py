"""Finds the tags of a Jinja template by position, so that the text around them can stay as it is."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""

_OPENING = re.compile(r"\{#.*?(?:#\}|\Z)|\{%[-+]?\s*raw\s*[-+]?%\}.*?(?:endraw\s*[-+]?%\}|\Z)|(\{[{%])[-+]?", re.S)
_INSIDE = re.compile(rf"{STRING}|[-+]?%\}}|-?\}}\}}|[{{}}]", re.S)
_WORD = re.compile(rf"{STRING}|(\.\s*)?([^\W\d]\w*)", re.S)
_BLOCKS = ("if", "for", "macro", "call", "filter", "with", "set", "test", "snapshot", "docs", "materialization")


class Tag(Struct, frozen=True):
    start: int
    end: int
    opening: str
    """Such as `{{` or `{%-`."""
    code: str
    closing: str

    @property
    def keyword(self) -> str:
        """Empty for an expression."""
        found = re.match(r"\s*(\w+)", self.code) if self.opening.startswith("{%") else None
        return found[1] if found else ""

    @property
    def opens_block(self) -> bool:
        is_assignment = self.keyword == "set" and re.match(r"\s*set\s+[\w\s,.()]+=", self.code)
        return self.keyword in _BLOCKS and not is_assignment


class JinjaBlock(Struct, frozen=True):
    """A top-level block that has a name, such as a macro."""

    keyword: str
    name: str
    first: Tag
    last: Tag


def find_tags(text: str) -> list[Tag]:
    """Comments and raw blocks count as text. So does all from a tag that never ends."""
    tags, at = [], 0
    while opening := _OPENING.search(text, at):
        at = opening.end()
        if not opening[1]:
            continue
        depth, closing = 0, None
        while closing is None and (found := _INSIDE.search(text, at)):
            at = found.end()
            if depth == 0 and found[0].endswith(("%}", "}}")):
                closing = found
            elif found[0].endswith(("{", "}")):
                depth += 1 if found[0] == "{" else -1
                at = found.start() + found[0].index("{" if found[0] == "{" else "}") + 1
        if closing is None:
            break
        tags.append(Tag(opening.start(), at, opening[0], text[opening.end() : closing.start()], closing[0]))
    return tags


def block_ends(tags: list[Tag]) -> dict[int, int]:
    """For the index of each tag that opens a block, that of the one that closes it."""
    ends, opened = {}, []
    for index, tag in enumerate(tags):
        if tag.opens_block:
            opened.append(index)
        elif tag.keyword.startswith("end") and opened:
            ends[opened.pop()] = index
    return ends


def named_blocks(text: str) -> Iterator[JinjaBlock]:
    first = None
    for tag in find_tags(text):
        if first is None and tag.keyword in ("macro", "test", "snapshot", "materialization"):
            first = tag
        elif first and tag.keyword == f"end{first.keyword}":
            name = re.match(r"\s*\w+\s+(\w+)", first.code)
            yield JinjaBlock(first.keyword, name[1] if name else "", first, tag)
            first = None


def words(code: str, *, attributes: bool = False) -> set[str]:
    """The names in a tag's code, outside its strings."""
    return {found[2] for found in _WORD.finditer(code) if found[2] and (attributes or not found[1])}


def with_code(text: str, change: Callable[[str], str]) -> str:
    """The template with the code of each tag changed."""
    parts, at = [], 0
    for tag in find_tags(text):
        parts += [text[at : tag.start], tag.opening, change(tag.code), tag.closing]
        at = tag.end
    return "".join(parts) + text[at:]


def renamed(text: str, names: Mapping[str, str]) -> str:
    """The template with other code in place of these names."""
    pattern = r"\w+\b(?!\s*=(?!=))"
    return with_code(text, lambda code: substituted(code, pattern, lambda found: names.get(found[0], found[0])))


def verbatim(text: str) -> str:
    """Text that a template is to give as it is."""
    return re.sub(r"\{[{%#]", lambda found: f"{{{{ '{found[0]}' }}}}", text)


def substituted(code: str, pattern: str, replacement: Callable[[re.Match[str]], str]) -> str:
    """Like `re.sub`, for a pattern that starts at a name and not inside a string."""
    either = re.compile(rf"{STRING}|(?<![\w.])(?P<hit>{pattern})", re.S)
    return either.sub(lambda found: replacement(found) if found["hit"] else found[0], code)
