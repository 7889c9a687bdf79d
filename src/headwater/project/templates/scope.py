"""What a template can ask of the project: variables, environment variables and macros. No Jinja is needed here."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from headwater.digests import digest_of_text
from headwater.errors import Position
from headwater.project.settings.config import Config
from headwater.project.settings.fields import Faults

# Not `scan_tags`: a tag that never ends must not hide the macros after it, or its syntax error would not be shown.
_DEFINITION = re.compile(r"\{#.*?(?:#\}|\Z)|\{%[-+]?\s*macro\s+(\w+)", re.DOTALL)


class MacroFile(Struct, frozen=True):
    """A file that defines macros."""

    path: str
    text: str
    digest: str


class TemplateScope(Struct, frozen=True):
    """All that templates can look up."""

    config: Config
    macros: dict[str, MacroFile]
    """By the macro's name."""

    def answers(self, lookups: Iterable[str]) -> list[object]:
        """Return what each lookup gives now. A template renders the same while these stay the same.

        A lookup is `macro:NAME`, `var:NAME`, `env_var:NAME` or `env:`. One that found nothing counts too.
        """
        return [self._answer(*lookup.split(":", 1)) for lookup in lookups]

    def found(self, lookups: Sequence[str]) -> list[tuple[str, object]]:
        """Return the lookups that find something, with their answers. An empty environment variable is found."""
        answers = zip(lookups, self.answers(lookups), strict=True)
        return [(each, answer) for each, answer in answers if answer or (answer == "" and each.startswith("env_var:"))]

    def digest_of(self, lookups: Sequence[str]) -> str:
        """Return a digest of what the lookups find."""
        return digest_of_text(str(self.found(lookups)))

    def _answer(self, kind: str, name: str) -> object:
        config = self.config
        if kind == "dbt":
            return config.dbt and config.dbt.answer(name, config)
        if kind == "macro":
            return name in self.macros and self.macros[name].digest
        if kind == "var":
            is_untyped = name in config.untyped_variables
            return name in config.variables and (config.variables[name], config.variable_origins.get(name), is_untyped)
        return config.process_environment.get(name) if kind == "env_var" else config.environment


def read_scope(config: Config, faults: Faults) -> TemplateScope:
    """Find the macros. The project's own win over those of `macro_paths`, and an earlier path over a later one."""
    macros: dict[str, MacroFile] = {}
    for folder in () if config.is_dbt_project else ("macros", *config.macro_paths):
        with faults.gathered():
            macros = _folder_macros(config, folder, faults) | macros
    return TemplateScope(config, macros)


@lru_cache(maxsize=1)
def scope_of(config: Config) -> TemplateScope:
    """Return the scope for rendering again, after `read_scope` has reported any faults. It is cached by Config."""
    return read_scope(config, Faults())


def _folder_macros(config: Config, folder: str, faults: Faults) -> dict[str, MacroFile]:
    macros: dict[str, MacroFile] = {}
    for path in config.find_files(folder, (".sql", ".jinja", ".j2")):
        with faults.gathered():
            text = config.read_text(path)
            file = MacroFile(path, text, digest_of_text(text))
            for definition in _DEFINITION.finditer(text):
                if (name := definition[1]) in macros:
                    message = f"the macro `{name}` is also defined in {macros[name].path}"
                    faults.add(message, Position.at(path, text, *definition.span(1)), "rename one")
                elif name:
                    macros[name] = file
    return macros
