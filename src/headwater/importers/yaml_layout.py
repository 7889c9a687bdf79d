"""YAML laid out as a person would: short things on one line, and prose as a block."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from headwater.importers.converted import FromEnvironment
from headwater.project.settings.yaml import scalar

_WIDTH = 100
_PLAIN = re.compile(r"[\w(/][\w ./()+*<>=';%-]*(?<! )")
_PLAIN_IN_BLOCK = re.compile(r"[\w(/](?:[^:#]|:(?=\S)|(?<=\S)#)*(?<! )")
_OLD_BOOLEANS = ("yes", "no", "on", "off")


def yaml_text(document: Mapping[str, Any], *, is_config: bool = False) -> str:
    """Write a document as YAML. With `is_config`, sections stand apart and `${` is escaped."""
    if not is_config:
        return "".join(f"{line}\n" for line in _entries(document, ""))
    return "\n".join(yaml_text({key: _escaped(value)}) for key, value in document.items())


def _escaped(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    is_text = isinstance(value, str) and not isinstance(value, FromEnvironment)
    return value.replace("${", "$${") if is_text else value


def _entries(mapping: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in mapping.items():
        yield from _lines(f"{indent}{_scalar(str(key), _PLAIN)}:", value, f"{indent}  ")


def _lines(head: str, value: Any, indent: str) -> Iterator[str]:
    if not isinstance(value, Mapping | list | tuple):
        if isinstance(value, str) and _suits_a_block(value):
            yield f"{head} |-"
            yield from (f"{indent}{line}" if line else "" for line in value.split("\n"))
        else:
            yield f"{head} {_scalar(value, _PLAIN_IN_BLOCK)}"
        return
    flow = _flow(value)
    is_section = len(indent) == 2 and _depth(value) > 1
    if head.endswith("-") and isinstance(value, Mapping) and len(value) == 1 and _depth(value) > 1:
        [(key, item)] = value.items()
        yield from _lines(f"{head} {_scalar(str(key), _PLAIN)}:", item, f"{indent}  ")
    elif not value or (len(head) + len(flow) < _WIDTH and not is_section and "\\n" not in flow):
        yield f"{head} {flow}"
    elif isinstance(value, Mapping) and head.endswith("-"):
        first, *rest = _entries(value, indent)
        yield from (f"{head} {first.lstrip()}", *rest)
    else:
        yield head
        if isinstance(value, Mapping):
            yield from _entries(value, indent)
        else:
            yield from (line for item in value for line in _lines(f"{indent}-", item, f"{indent}  "))


def _depth(value: Any) -> int:
    """Return how deeply a value is nested. A list of plain values counts as a plain value."""
    if isinstance(value, Mapping):
        return 1 + max(map(_depth, value.values()), default=0)
    return 2 * max(map(_depth, value), default=0) if isinstance(value, list | tuple) else 0


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_scalar(str(key), _PLAIN)}: {_flow(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_flow, value))}]" if isinstance(value, list | tuple) else _scalar(value, _PLAIN)


def _suits_a_block(text: str) -> bool:
    return "\n" in text and text == text.strip() and text.replace("\n", "").isprintable() and not _has_comment(text)


def _has_comment(text: str) -> bool:
    """Tell whether text has comment marks, which would end or nest the SQL comment that frontmatter is."""
    return "*/" in text or "/*" in text


def _scalar(value: Any, plain: re.Pattern[str]) -> str:
    if value is None or isinstance(value, bool | int | float):
        return json.dumps(value)
    text = str(value)
    is_word = isinstance(scalar(text), str) and text.lower() not in _OLD_BOOLEANS
    if is_word and plain.fullmatch(text) and text.isprintable() and not _has_comment(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    quoted = "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in quoted)
    return quoted.replace("*/", "*\\/").replace("/*", "/\\x2a")
