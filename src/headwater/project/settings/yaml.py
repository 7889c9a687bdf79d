"""Parses YAML 1.2 into nodes. PyYAML gives the events, but its own tree is YAML 1.1 and has no limits on size."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position, error
from headwater.project.settings.fields import Faults, YamlNode, entries, items

_MAX_DEPTH = 50
_MAX_ALIASED_VALUES = 100_000
_MAX_ALIASED_CHARACTERS = 20_000_000
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_PREFIXED_INTEGER = re.compile(r"0o[0-7]{1,100}|0x[0-9a-fA-F]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]{1,100}(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")


def scalar(written: str) -> str | int | float | bool | None:
    """Return what an unquoted scalar means in YAML 1.2: `NO` and `1:30` are text, and `010` is ten."""
    if written in _WORDS:
        return _WORDS[written]
    if _INTEGER.fullmatch(written):
        return int(written)
    if _PREFIXED_INTEGER.fullmatch(written):
        return int(written, 0)
    return float(written) if _FLOAT.fullmatch(written) else written


def parse_yaml(file: str, text: str, start: int = 0, end: int | None = None) -> YamlNode:
    """Parse the YAML in `text[start:end]`, with positions in the whole of `text`."""
    written = text[start:end]
    if found := _UNPRINTABLE.search(written):
        position = Position.at(file, text, start + found.start())
        raise error(f"invalid YAML: it holds the invisible character U+{ord(found[0]):04X}", position, "remove it")
    try:
        return _TreeBuilder(file, text, start, yaml.parse(written, _LOADER)).document()
    except yaml.MarkedYAMLError as failure:
        raise _syntax_error(failure, file, text, start, len(written.rstrip())) from None


def _syntax_error(failure: yaml.MarkedYAMLError, file: str, text: str, start: int, length: int) -> HeadwaterError:
    mark = failure.problem_mark
    never_ended = mark is None or mark.index >= length or "simple key" in (failure.context or "")
    mark = failure.context_mark or mark if never_ended else mark
    position = Position.at(file, text, start + min(mark.index if mark else 0, length))
    hint = None
    if position.text.lstrip(" ").startswith("\t"):
        hint = "indent with spaces, not tabs"
    elif "flow" in (failure.context or "") and "${" not in position.text:
        hint = "is a bracket or a comma missing?"
    elif re.search(r"\$\{|\{\{|: [@*%`]|: .*: ", position.text):
        hint = "put the value in quotes"
    return error(f"invalid YAML: {failure.problem}", position, hint)


class _TreeBuilder:
    """Builds nodes from the parser's events, within the limits on depth and aliases."""

    def __init__(self, file: str, text: str, offset: int, events: Iterator[Any]) -> None:
        self._file, self._text, self._offset, self._events = file, text, offset, events
        self._anchors: dict[str, YamlNode] = {}
        self._aliased_values = self._aliased_characters = 0
        self._faults = Faults()

    def document(self) -> YamlNode:
        root = None
        for event in self._events:
            if not isinstance(event, yaml.DocumentStartEvent):
                continue
            node = self._node(next(self._events), "", 0)
            if root and node.value is not None:
                raise error("invalid YAML: a second document starts here", node.position, "remove the `---` above")
            root = root or node
        self._faults.raise_any()
        return root or YamlNode(None, self._file, self._text, (self._offset, self._offset))

    def _node(self, event: Any, key: str, depth: int) -> YamlNode:
        span = (self._offset + event.start_mark.index, self._offset + event.end_mark.index)
        node = YamlNode(None, self._file, self._text, span, key=key)
        if depth > _MAX_DEPTH:
            raise error(f"this YAML is nested more than {_MAX_DEPTH} deep", node.position)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), node, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise error("invalid YAML: tags are not read", node.position, "put a value that starts with ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else scalar(event.value)
            node = replace(node, value=value, written=event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = replace(node, value=[self._node(item, key, depth + 1) for item in self._children()])
        else:
            node = replace(node, value=self._mapping(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _children(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, YamlNode]:
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        for event in self._children():
            key = self._node(event, "", depth)
            if isinstance(key.value, dict | list):
                raise error("invalid YAML: a key must be text", key.position, "put the value in quotes")
            child = replace(self._node(next(self._events), key.written, depth), key_span=key.span)
            if child.key == "<<":
                for other in items(child):
                    merged = entries(other) | merged
            elif child.key in own:
                self._faults.add(f"the key `{child.key}` is given twice", key.position, "remove one")
            else:
                own[child.key] = child
        return merged | own

    def _alias(self, anchor: str, alias: YamlNode, depth: int) -> YamlNode:
        if anchor not in self._anchors:
            hint = "put a value that starts with * in quotes"
            raise error("invalid YAML: this alias has no anchor before it", alias.position, hint)
        pending = [(self._anchors[anchor], depth)]
        while pending:
            node, depth = pending.pop()
            self._aliased_values += 1
            self._aliased_characters += len(node.written)
            too_much = self._aliased_values > _MAX_ALIASED_VALUES or self._aliased_characters > _MAX_ALIASED_CHARACTERS
            if too_much or depth > _MAX_DEPTH:
                raise error("the aliases in this YAML expand to too much", alias.position, "write the values out")
            if isinstance(node.value, dict | list):
                children = node.value.values() if isinstance(node.value, dict) else node.value
                pending += [(child, depth + 1) for child in children]
        return replace(self._anchors[anchor], key=alias.key)
