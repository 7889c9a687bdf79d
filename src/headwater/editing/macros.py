"""The macros that a model can call, and where each is defined."""

from __future__ import annotations

import re
from functools import lru_cache

from msgspec import Struct

from headwater.errors import Position
from headwater.project.settings.config import Config
from headwater.project.templates.scope import scope_of


class MacroPlace(Struct, frozen=True):
    signature: str
    position: Position


@lru_cache(maxsize=1)
def macros_of(config: Config) -> dict[str, MacroPlace]:
    """Return the macros by the names that call them: those of an installed package after its name and a dot."""
    if config.is_dbt_project:
        scope = config.dbt.loader(config).reading.scope
        return {
            name if package == scope.root.name else f"{package}.{name}": MacroPlace(
                _signature(name, macro.block.opening), Position(macro.path, macro.block.line)
            )
            for package, macros in scope.macros.items()
            for name, macro in macros.items()
            if macro.block.keyword == "macro" and "__" not in name
        }
    found = {}
    for name, file in scope_of(config).macros.items():
        if at := re.search(rf"\bmacro\s+({name})\b", file.text):
            found[name] = MacroPlace(
                _signature(name, file.text[at.start() :]), Position.at(file.path, file.text, *at.span(1))
            )
    return found


def _signature(name: str, text: str) -> str:
    arguments = re.search(r"\(.*?(?=\s*[-+]?%\})", text, re.DOTALL)
    return name + " ".join(arguments[0].split()) if arguments else name
