"""Finds the template tags in SQL, so that they can be carried along untouched."""

from __future__ import annotations

import re

from headwater.sql.text import SqlError

MASK = "\ue000"
"""A private-use character, which the lexer takes for a letter."""

_OPENING = re.compile(r"\{[{%#]")
_IN_TAG = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|%\}|[{}]""", re.S)
# The text inside these is a value, so its white space counts.
_CAPTURING = re.compile(r"\{%[-+]?\s*(raw|macro|call|filter|set(?![^%]*=))\b")
_BRANCHING = re.compile(r"\{%[-+]?\s*(if|for|elif|else|endif|endfor)\b")


def masked(text: str) -> str:
    """The text with each character of each tag replaced by `MASK`."""
    pieces, done = [], 0
    while opening := _OPENING.search(text, done):
        end = _end_of_tag(text, opening.start())
        pieces += [text[done : opening.start()], MASK * (end - opening.start())]
        done = end
    return "".join([*pieces, text[done:]])


def has_whole_blocks(text: str) -> bool:
    """Whether each `if` and `for` that starts or goes on in the text also ends there."""
    depth = 0
    for word in _BRANCHING.findall(text):
        if not depth and word not in ("if", "for"):
            return False
        depth += (word in ("if", "for")) - word.startswith("end")
    return not depth


def _end_of_tag(text: str, start: int) -> int:
    if text.startswith("{#", start):
        end = text.find("#}", start + 2) + 2
    elif capturing := _CAPTURING.match(text, start):
        end = _end_of_block(text, capturing[1], capturing.end())
    else:
        end = _end_of_braces(text, start)
    if end < start + 2:
        raise SqlError("this template tag is never closed", (start, start + 2), "close it, or set `template: false`")
    return end


def _end_of_block(text: str, word: str, start: int) -> int:
    depth = 1
    for tag in re.compile(rf"\{{%[-+]?\s*(?:(end{word}\s*[-+]?%\}})|{word}\b)").finditer(text, start):
        depth += -1 if tag[1] else word != "raw" and bool(_CAPTURING.match(text, tag.start()))
        if not depth:
            return tag.end()
    return -1


def _end_of_braces(text: str, start: int) -> int:
    depth = 0
    for mark in _IN_TAG.finditer(text, start):
        depth += (mark[0] == "{") - (mark[0] in ("}", "%}"))
        if not depth:
            return mark.end()
    return -1
