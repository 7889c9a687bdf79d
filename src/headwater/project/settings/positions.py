"""Where a model's setting is written. Found again when an error needs it, so that models carry no places."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from headwater.errors import HeadwaterError, Position
from headwater.project.model import Model
from headwater.project.model_files import folder_defaults, own_settings, settings_path
from headwater.project.settings.config import Config, Source
from headwater.project.settings.fields import YamlNode
from headwater.project.settings.yaml import parse_yaml


def setting_position(model: Model, *key_path: str | int, config: Config | None = None) -> Position:
    """The place of a setting, or of the nearest one around it, or else the file.

    In a list, a step is an index, an item's text or a check's name: `("columns", "id", "checks", "not_null")`.
    With `config`, folder defaults and the file beside a seed are searched too.
    """
    roots = []
    with suppress(HeadwaterError):
        if model.language != "seed":
            roots.append(_own_settings(model.path, model.text))
        elif config and (path := settings_path(config.root, model.path)):
            roots.append(_own_settings(path, config.read_text(path)))
    for layer in reversed(folder_defaults(config, model.path)) if config else ():
        roots.append(YamlNode({key: given.node for key, given in layer.items()}, "", "", (0, 0)))
    for root in roots:
        node = root
        for step in key_path:
            if (child := _child(node, step)) is None:
                break
            node = child
        if node is not root:
            return node.key_position
    return Position(model.path)


def source_position(source: Source, config: Config, *key_path: str | int) -> Position | None:
    """The same for a setting of a source."""
    if source.position is None:
        return None
    node = _parsed(source.position.file, config.read_text(source.position.file))
    for step in ("sources", source.name, *key_path):
        if (child := _child(node, step)) is None:
            break
        node = child
    return node.key_position


# One file may have thousands of faults.
_own_settings = lru_cache(maxsize=1)(own_settings)
_parsed = lru_cache(maxsize=1)(parse_yaml)


def _child(node: YamlNode, step: str | int) -> YamlNode | None:
    if isinstance(node.value, dict):
        alike = (child for key, child in node.value.items() if key.casefold() == str(step).casefold())
        return node.value.get(str(step)) or next(alike, None)
    for index, item in enumerate(node.value) if isinstance(node.value, list) else ():
        if step in (index, item.written):
            return item
        if isinstance(step, str) and isinstance(item.value, dict) and step in item.value:
            return item.value[step]
    return None
