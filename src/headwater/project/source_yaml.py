"""Another tool's YAML, read as that tool reads it (YAML 1.1, the last of two equal keys wins), with its places."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from headwater.errors import Position, error
from headwater.project.text_files import read_text

_MAX_DEPTH = 50
_MAX_VALUES = 2_000_000
_LOADER: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Located(dict[str, Any]):
    """A mapping that knows where it is written. Its readers take a missing or misshapen value as empty."""

    file = ""
    line = 0
    lines: dict[str, int] = {}

    def position(self, key: str = "") -> Position:
        """Return where a key is written, without the line's text, which may hold a secret."""
        return Position(self.file, self.lines.get(key, self.line))

    def mapping(self, key: str) -> Located:
        found = self.get(key)
        return found if isinstance(found, Located) else self.with_values(found if isinstance(found, dict) else {}, key)

    def mappings(self, key: str) -> list[Located]:
        return [each for each in as_list(self.get(key)) if isinstance(each, Located)]

    def text(self, key: str) -> str:
        found = self.get(key)
        return "" if found is None or isinstance(found, dict | list) else str(found)

    def names(self, key: str) -> list[str]:
        return [str(each) for each in as_list(self.get(key))]

    def with_values(self, values: dict[str, Any], key: str | None = None) -> Located:
        """Return other values at this mapping's position, or at that of one of its keys."""
        other = Located(values)
        other.file = self.file
        other.line, other.lines = (self.line, self.lines) if key is None else (self.position(key).line, {})
        return other


def located(values: dict[str, Any], position: Position) -> Located:
    mapping = Located(values)
    mapping.file, mapping.line = position.file, position.line
    return mapping


def as_list(value: Any) -> list[Any]:
    """Return a list as it is, None as an empty list, and any other value as a list of one."""
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def without_empty(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings without those that are None or empty."""
    return {key: value for key, value in settings.items() if value not in (None, "", [], {}, ())}


def with_texts(value: Any, change: Callable[[str, str], Any], key: str = "") -> Any:
    """Return the value with every text in it changed. `change` also gets the key that the text stands under."""
    if isinstance(value, Located):
        return value.with_values({inner: with_texts(item, change, inner) for inner, item in value.items()})
    if isinstance(value, list):
        return [with_texts(item, change, key) for item in value]
    return change(value, key) if isinstance(value, str) else value


def read_yaml(root: Path, path: str) -> Located:
    return yaml_mapping(read_text(root, path), path)


def yaml_mapping(text: str, path: str) -> Located:
    document = yaml_value(text, path)
    if document is not None and not isinstance(document, Located):
        raise error("this file must be a mapping of keys to values", Position(path), "mend the file")
    return document or located({}, Position(path))


def yaml_value(text: str, path: str) -> Any:
    def construct(loader: Any, node: yaml.MappingNode) -> Iterator[Located]:
        mapping = located({}, Position(path, node.start_mark.line + 1))
        yield mapping
        mapping.update({str(key): value for key, value in loader.construct_mapping(node).items()})
        mapping.lines = {str(key.value): key.start_mark.line + 1 for key, _ in node.value}

    loader = _LOADER(text)
    loader.yaml_constructors = loader.yaml_constructors | {"tag:yaml.org,2002:map": construct}
    try:
        _refuse_huge(text, path)
        return loader.get_single_data()
    except (yaml.YAMLError, ValueError) as failure:
        mark = getattr(failure, "problem_mark", None)
        position = Position(path, mark.line + 1 if mark else 0)
        raise error(f"invalid YAML: {getattr(failure, 'problem', failure)}", position, "mend the file") from None


def _refuse_huge(text: str, path: str) -> None:
    """Refuse YAML that is too deep or whose aliases expand to too much, without expanding them."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _LOADER):
        total += sizes.get(event.anchor, _MAX_VALUES) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        if total > _MAX_VALUES or len(opened) > _MAX_DEPTH:
            raise error("this YAML is too deep, or its aliases expand to too much", Position(path), "write it out")
