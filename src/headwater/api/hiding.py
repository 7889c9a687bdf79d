"""Takes secrets out of whole answers, so that no new field can be forgotten."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec

from headwater.api.atlas import Atlas
from headwater.project.config import Config
from headwater.project.config_file import CONFIG_FILE
from headwater.project.secrets import conceal, redact
from headwater.project.text_files import read_text

Hide = Callable[[str], str]

_BETWEEN = "\n\0\n"
_NAMING_KEYS = frozenset(
    {"table", "tables", "parents", "children", "start", "path", "model", "materialized", "role", "kind", "digest"}
)
"""Pages find their way by these, so a password that happens to be `orders` must not change them."""


def secrets_of(config: Config) -> Hide:
    return lambda text: redact(text, config)


def environment_of(atlas: Atlas) -> Hide:
    """For what is published: also every environment variable that the project reads, and its place on the disk."""
    config = atlas.config
    names = set(re.findall(r"\$\{(\w+)", read_text(config.root, CONFIG_FILE)))
    for node in atlas.graph.nodes.values():
        names.update(node.model.environment_variables if node.model else ())
    values = {name: config.process_environment[name] for name in names & config.process_environment.keys()}

    def hide(text: str) -> str:
        concealed = conceal(redact(text, config).replace(f"{config.root}/", ""), values)
        return re.sub(r"<<env:([^:<>]+):\w+>>", r"${\1}", concealed)

    return hide


def hidden(answer: object, hide: Hide) -> Any:
    """The answer as plain data, with its texts passed through `hide` in one go."""
    plain = msgspec.to_builtins(answer)
    texts: dict[str, None] = {}
    _collect(plain, texts)
    before = _BETWEEN.join(text.replace("\0", "\ufffd") for text in texts)
    after = hide(before)
    return plain if after == before else _replaced(plain, dict(zip(texts, after.split(_BETWEEN), strict=True)))


def _collect(value: object, texts: dict[str, None]) -> None:
    if isinstance(value, str):
        texts[value] = None
    elif isinstance(value, dict):
        for key, item in value.items():
            if item and key not in _NAMING_KEYS:
                _collect(item, texts)
    elif isinstance(value, list | tuple):
        for item in value:
            _collect(item, texts)


def _replaced(value: object, texts: dict[str, str]) -> object:
    if isinstance(value, dict):
        return {key: item if key in _NAMING_KEYS else _replaced(item, texts) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replaced(item, texts) for item in value]
    return texts.get(value, value) if isinstance(value, str) else value
