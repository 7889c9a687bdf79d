"""Reads and edits the code inside Jinja tags: its names and its calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from headwater.sql.template_tags import STRING, replace_tags

_WORD = re.compile(rf"{STRING}|(\.\s*)?([^\W\d]\w*)", re.S)


def names_in(code: str) -> set[str]:
    """Return the names in a tag's code, without attributes and what is in strings."""
    return {found[2] for found in _WORD.finditer(code) if found[2] and not found[1]}


def with_code(text: str, change: Callable[[str], str]) -> str:
    """Return the template with the code of each tag changed."""
    return replace_tags(text, lambda tag: tag.opening + change(tag.code) + tag.closing if tag.is_code else None)


def with_names_replaced(text: str, names: Mapping[str, str]) -> str:
    """Return the template with other code in place of these names."""
    pattern = r"\w+\b(?!\s*=(?!=))"
    return with_code(text, lambda code: replace_in_tag(code, pattern, lambda found: names.get(found[0], found[0])))


def verbatim(text: str) -> str:
    """Escape text so that a template gives it as it is."""
    return re.sub(r"\{[{%#]", lambda found: f"{{{{ '{found[0]}' }}}}", text)


def replace_in_tag(code: str, pattern: str, replacement: Callable[[re.Match[str]], str]) -> str:
    """Do as `re.sub` does in a tag's code, for a pattern that starts at a name and not inside a string."""
    either = re.compile(rf"{STRING}|(?<![\w.])(?P<hit>{pattern})", re.S)
    return either.sub(lambda found: replacement(found) if found["hit"] else found[0], code)
