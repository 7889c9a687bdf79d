"""Finds where a setting is written. The file is parsed again when an error needs it, so models carry no positions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import overload

from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position
from headwater.project.model import Model
from headwater.project.model_files.locate import folder_defaults, own_settings, settings_path
from headwater.project.settings.config import CONFIG_FILE, Config, Source
from headwater.project.settings.config_file import private_lines
from headwater.project.settings.fields import YamlNode
from headwater.project.settings.yaml import parse_yaml


@overload
def setting_position(owner: Model | Config, *key_path: str | int, config: Config | None = None) -> Position: ...
@overload
def setting_position(owner: Source, *key_path: str | int, config: Config) -> Position | None: ...
def setting_position(
    owner: Model | Source | Config, *key_path: str | int, config: Config | None = None
) -> Position | None:
    """Return where a setting of a model, a source or the project is written, or else the nearest setting around it.

    In a list, a step is an index, an item's text or a check's name: `("columns", "id", "checks", "not_null")`.
    With `config`, a model's folder defaults and the file beside a seed are searched too. None for a source that no
    file declares.
    """
    if config and config.is_dbt_project and not isinstance(owner, Config):
        found: Position | None = config.dbt.position(owner.name, key_path, config)
        return found or (Position(owner.path) if isinstance(owner, Model) else owner.position)
    if isinstance(owner, Model):
        return _in_model(owner, key_path, config)
    if isinstance(owner, Config):
        return _in_project(owner, key_path)
    if owner.position is None or config is None:
        return None
    document = _parsed(owner.position.file, config.read_text(owner.position.file))
    return _nearest(document, ("sources", owner.name, *key_path)).key_position


def _in_model(model: Model, key_path: Sequence[str | int], config: Config | None) -> Position:
    roots = []
    with suppress(HeadwaterError):
        if model.language != "seed":
            roots.append(_own_settings(model.path, model.text))
        elif config and (path := settings_path(config.root, model.path)):
            roots.append(_own_settings(path, config.read_text(path)))
    for layer in reversed(folder_defaults(config, model.path)) if config else ():
        roots.append(YamlNode({key: given.node for key, given in layer.items()}, "", "", (0, 0)))
    for root in roots:
        if (node := _nearest(root, key_path)) is not root:
            return node.key_position
    return Position(model.path)


def _in_project(config: Config, key_path: Sequence[str | int]) -> Position:
    if config.manifest:
        return Position(config.manifest.name)
    if config.is_dbt_project:
        return Position(config.file)
    document = _parsed(CONFIG_FILE, config.read_text(CONFIG_FILE))
    position = _nearest(document, key_path).key_position
    return replace(position, text="") if position.line in private_lines(document.file_text) else position


def _nearest(node: YamlNode, key_path: Sequence[str | int]) -> YamlNode:
    """Follow the path from this node for as far as it exists."""
    for step in key_path:
        if (child := _child(node, step)) is None:
            break
        node = child
    return node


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
