"""Gives a variable that comes as text, as from `--var`, the type of the one that it overrides."""

from __future__ import annotations

from typing import Any

from headwater.errors import HeadwaterError, Position, error
from headwater.project.settings.fields import YamlNode
from headwater.project.settings.secret_names import looks_secret
from headwater.project.settings.yaml import parse_yaml, scalar


def typed_like(example: Any, name: str, text: str, position: Position | None = None) -> Any:
    """Return the text as a value of the example's type. A whole number may be overridden by any number."""
    value: Any
    if isinstance(example, bool):
        expected, value = "true or false", {"true": True, "false": False}.get(text.strip().lower())
    elif isinstance(example, int | float):
        expected, number = "a number", scalar(text.strip())
        value = number if type(number) in (int, float) else None
        value = float(value) if value is not None and isinstance(example, float) else value
    elif isinstance(example, list | tuple):
        expected, value = "a list, such as [a, b]", _collection(example, text, list)
    elif isinstance(example, dict):
        expected, value = "a mapping, such as {a: 1}", _collection(example, text, dict)
    else:
        return text
    if value is None:
        given = "what was given" if looks_secret(name) else f"`{text[:60]}`" if text.strip() else "empty"
        hint = "a --var takes the type of the value that it overrides; to allow any text, put that value in quotes"
        raise error(f"the variable `{name}` must be {expected}, not {given}", position, hint)
    return value


def _collection(example: Any, text: str, kind: type) -> Any:
    try:
        node = parse_yaml("--var", text)
    except HeadwaterError:
        return None
    return _with_text_kept(example, node) if isinstance(node.value, kind) else None


def _with_text_kept(example: Any, node: YamlNode) -> Any:
    """Return the node's value. Where the example has text, `007` stays text too."""
    if isinstance(node.value, list):
        alike = isinstance(example, list | tuple) and len(set(map(type, example))) == 1
        return [_with_text_kept(example[0] if alike else None, item) for item in node.value]
    if isinstance(node.value, dict):
        known = example if isinstance(example, dict) else {}
        return {key: _with_text_kept(known.get(key), child) for key, child in node.value.items()}
    return node.written if isinstance(example, str) and node.value is not None else node.value
