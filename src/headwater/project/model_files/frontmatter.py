"""Reads the YAML in a leading `/*--- ... ---*/` comment."""

from __future__ import annotations

import re

from headwater.errors import Position, error
from headwater.project.settings.fields import YamlNode
from headwater.project.settings.model import MODEL_KEYS
from headwater.project.settings.yaml import parse_yaml

_OPENING = re.compile(r"\s*(/\* ?---+)(?:\s*(\w+):)?")
_CLOSING = "---*/"
_LATE = re.compile(r"(?:\s|--[^\n]*+|/\*(?!---).*?\*/)*+(/\*---)[ \t]*\n\s*\w+:", re.DOTALL)


def blank(text: str) -> str:
    """Replace everything but line ends with spaces."""
    return "\n".join(" " * len(line) for line in text.split("\n"))


def read_frontmatter(path: str, text: str) -> YamlNode:
    """Parse a file's frontmatter. The node is empty if there is none."""
    start, end = _bounds(path, text)
    if not end:
        return YamlNode(None, path, text, (0, 0))
    return parse_yaml(path, text, start, start + len(text[start : end - len("*/")].rstrip("-")))


def without_frontmatter(path: str, text: str) -> str:
    """Return the text with its frontmatter blanked, so that the SQL keeps its lines and columns."""
    _, end = _bounds(path, text)
    return blank(text[:end]) + text[end:]


def _bounds(path: str, text: str) -> tuple[int, int]:
    """Return where the YAML starts and where the comment ends, or zeros if there is none."""
    opening = _OPENING.match(text)
    if not opening:
        if "/*---" in text and (late := _LATE.match(text)):
            hint = "move it above the other comments"
            raise error("frontmatter must be the first thing in the file", Position.at(path, text, *late.span(1)), hint)
        return 0, 0
    if opening[1] != "/*---":
        if opening[2] in MODEL_KEYS:
            raise error("frontmatter opens with exactly /*---", Position.at(path, text, *opening.span(1)))
        return 0, 0  # A longer rule of dashes is a banner, as old scripts often have.
    closing = text.find(_CLOSING, opening.end(1))
    if closing < 0:
        position = Position.at(path, text, *opening.span(1))
        raise error("this frontmatter is never closed", position, f"end it with {_CLOSING}")
    return opening.end(1), closing + len(_CLOSING)
