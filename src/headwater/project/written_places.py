"""Finds the place in a template that a stretch of its output came from.

A rendering notes only the line that each of its lines came from. Within the line, the words of the output are aligned
with those outside the template's tags. What matches none of them was written by a tag.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from msgspec import Struct

from headwater.errors import Position
from headwater.sql.template_tags import Tag, scan_tags
from headwater.sql.text import Span

_WORD_OR_SIGN = re.compile(r"\w+|\S")
_REST_OF_NAME = re.compile(r"\w+|\{\{.*?\}\}")
_LOOP = re.compile(r"\{%[-+]?\s*(end)?for\b")
_MOST_ALIGNED = 400
"""Aligning is quadratic, so of a long line only this many words on each side of the place count."""


class _Piece(Struct, frozen=True):
    text: str
    span: Span
    is_tag: bool = False


class WrittenText:
    """Maps spans of a template's output back to the template."""

    def __init__(self, text: str, output: str, lines: Sequence[int]) -> None:
        self.text = text
        self.output = output
        self._lines = lines
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self._tags = [] if text == output else [(tag.start, tag.end) for tag in _tags(text) if not tag.is_raw]
        self._spans: dict[Span, tuple[Span, bool]] = {}

    def span(self, span: Span) -> tuple[Span, bool]:
        """Return where a span of the output was written, and whether it stands there just so, outside any tag."""
        wanted = self.output[slice(*span)]
        if not self._tags and not self._lines and self.text[slice(*span)] == wanted:
            return span, True
        if span not in self._spans:
            start, end = self._on_one_line(span)
            if self.text.startswith(wanted, start):
                found = start, start + len(wanted)
                self._spans[span] = found, self._is_in_same_text(found, span[0] - start)
            else:
                last = self._on_one_line((max(span[1] - 1, span[0]), span[1]))
                # Text that a `{% set %}` above has captured ends before it starts.
                line_end = start + len(self.text[start:].partition("\n")[0].rstrip())
                self._spans[span] = (start, max(end, last[1] if last[1] > start else line_end)), False
        return self._spans[span]

    def line_and_column(self, offset: int) -> tuple[int, int]:
        """Return those of an offset in the template, from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def with_whole_tags(self, span: Span) -> Span:
        """Widen a span of the template so that it cuts no tag, and no name that a tag is part of."""
        if not self._tags:
            return span
        touched = [span, *(tag for tag in self._tags if tag[0] < span[1] and tag[1] > span[0])]
        start, end = min(touched)[0], max(end for _, end in touched)
        while len(touched) > 1 and (rest := _REST_OF_NAME.match(self.text, end)):
            end = rest.end()
        return start, end

    def _on_one_line(self, span: Span) -> Span:
        position = written_position("", self.text, self.output, self._lines, span)
        start = self._line_starts[position.line - 1] + position.column - 1
        return start, start + position.length

    def _is_in_same_text(self, span: Span, shift: int) -> bool:
        """Tell whether all that the template has around a span, as far as a tag or a line's end, is in the output too.

        A macro may write the same word as stands beside its call.
        """
        if self.with_whole_tags(span) != span or span in self._tags:
            return False
        line_end = self.text.find("\n", span[1])
        start = max([self.text.rfind("\n", 0, span[0]) + 1, *(end for _, end in self._tags if end <= span[0])])
        end = min([len(self.text) if line_end < 0 else line_end, *(at for at, _ in self._tags if at >= span[1])])
        before, after = self.text[start : span[0]].lstrip(), self.text[span[1] : end].rstrip().rstrip(";")
        blanked = self.output[max(span[0] + shift - len(before), 0) : span[1] + shift + len(after)]
        around = before + self.text[slice(*span)] + after
        # Frontmatter and a leading CREATE are blank in the output.
        return len(blanked) == len(around) and around.endswith(blanked.lstrip())


def written_position(path: str, text: str, output: str, lines: Sequence[int], span: Span) -> Position:
    """Return where in `text` a span of `output` was written. `lines` is as in `Model.lines`."""
    rendered = Position.at(path, output, *span)
    line = lines[min(rendered.line, len(lines)) - 1] if lines else rendered.line
    written, start = text.split("\n"), rendered.column - 1
    line = min(line, len(written))
    end = start + rendered.length
    if written[line - 1][:end] == rendered.text[:end]:
        return Position(path, line, rendered.column, rendered.length, written[line - 1])
    # One line of output goes on through a tag that spans lines, or that strips the line's end.
    last = next((later - 1 for later in lines[rendered.line :] if later > line), len(written)) if lines else line
    first_offset, end_offset = (sum(len(each) + 1 for each in written[:count]) for count in (line - 1, last))
    pieces = _pieces(text, first_offset, end_offset)
    loops = [found.start() for found in _LOOP.finditer(text, first_offset, end_offset)]
    found = _aligned(_words(rendered.text, 0, len(rendered.text)), pieces, (start, end), loops)
    indent = len(written[line - 1]) - len(written[line - 1].lstrip())
    return Position.at(path, text, *(found or (first_offset + indent, first_offset + len(written[line - 1].rstrip()))))


@lru_cache(maxsize=4)
def _tags(text: str) -> list[Tag]:
    return list(scan_tags(text))


@lru_cache(maxsize=16)
def _alignment(output: tuple[str, ...], written: tuple[str, ...]) -> Sequence[tuple[str, int, int, int, int]]:
    return SequenceMatcher(None, output, written, autojunk=False).get_opcodes()


def _words(text: str, start: int, end: int) -> list[_Piece]:
    return [_Piece(found[0], found.span()) for found in _WORD_OR_SIGN.finditer(text, start, end)]


def _pieces(text: str, start: int, end: int) -> list[_Piece]:
    """Return the words of a stretch of a template, with each tag that can write something as one."""
    pieces: list[_Piece] = []
    for tag in _tags(text):
        if tag.end > start and tag.start < end and not tag.is_raw:
            pieces += _words(text, start, tag.start)
            if tag.opening.startswith("{{") or tag.keyword == "call":
                pieces.append(_Piece(text[tag.start : tag.end], (tag.start, tag.end), is_tag=True))
            start = tag.end
    return [*pieces, *_words(text, start, end)]


def _aligned(output: list[_Piece], written: list[_Piece], span: Span, loops: list[int]) -> Span | None:
    """Return what a span of the output was written as. `loops` are where the tags of any loops on the line start."""
    marked = [index for index, word in enumerate(output) if word.span[1] > span[0] and word.span[0] < span[1]]
    if not marked or not written:
        return None
    skipped = max(0, marked[0] - _MOST_ALIGNED)
    output, at = output[skipped : marked[0] + _MOST_ALIGNED], marked[0] - skipped
    written = written[: skipped + 4 * _MOST_ALIGNED]
    alignment = _alignment(tuple(each.text for each in output), tuple(each.text for each in written))
    kind, first, past, start, end = next(each for each in alignment if each[1] <= at < each[2])
    if kind == "equal":
        last = min(at + len(marked), past) - 1
        return written[start + at - first].span[0], written[start + last - first].span[1]
    word = re.compile(rf"(?<!\w){re.escape(output[at].text)}(?!\w)")
    near = [piece for piece in written[start:end] if piece.is_tag]
    # What no tag nearby names may be from another turn of a loop.
    if len(loops) > 1:
        written = sorted(written, key=lambda piece: not loops[0] < piece.span[0] < loops[-1])
    for piece in (*near, *(each for each in written if loops and not each.is_tag)) if near else written:
        if found := word.search(piece.text):
            return piece.span[0] + found.start(), piece.span[0] + found.end()
    tags = near or sorted((piece for piece in written if piece.is_tag), key=lambda piece: piece.span)
    return (tags[0].span[0], tags[-1].span[1]) if tags else None
