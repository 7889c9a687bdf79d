"""The files under `metadata/`, with their variables."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path
from typing import Any

from headwater.errors import Position, error
from headwater.importers.connections import chosen_name, holds_secret
from headwater.importers.converted import FromEnvironment, Report
from headwater.importers.jinja_code import with_names_replaced
from headwater.project.settings.secret_names import looks_secret
from headwater.project.source_yaml import Located, with_texts, yaml_mapping
from headwater.project.text_files import find_files, read_text
from headwater.sql.tokens.lexer import replace_in_code

YAML = ".sl.yml"

_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}|\$\{(\w+)\}")
_MARKED = re.compile("\ue000(\\w+)\ue001")
_TEMPLATES = ("presql", "postsql", "sql", "predicate", "path")
_CLOCK = {
    "sl_date": "(SL_CURRENT_DATE | replace('-', ''))",
    "sl_datetime": "(SL_CURRENT_DATE ~ SL_CURRENT_TIME) | replace('-', '') | replace(':', '')",
    "sl_year": "SL_CURRENT_DATE[:4]",
    "sl_month": "SL_CURRENT_DATE[5:7]",
    "sl_day": "SL_CURRENT_DATE[8:]",
    "sl_hour": "SL_CURRENT_TIME[:2]",
    "sl_minute": "SL_CURRENT_TIME[3:5]",
    "sl_second": "SL_CURRENT_TIME[6:8]",
}


def in_our_jinja(text: str) -> str:
    text = replace_in_code(r"\{\{\s*sl_this\s*\}\}|\bsl_this\b", "{{ this }}", text)
    return with_names_replaced(re.sub(r"\$\{(\w+)\}", r"{{ \1 }}", text), _CLOCK)


class Metadata:
    def __init__(self, folder: Path, environment: str | None, report: Report) -> None:
        self.root, self._report = folder, report
        self._top = "metadata" if (folder / "metadata").is_dir() else "."
        if not any((folder / self._top / each).exists() for each in (f"application{YAML}", "transform")):
            raise error(f"{folder} has no metadata/ with transforms", hint="name the folder of a Starlake project")
        names = (re.fullmatch(r"env\.(.+)\.sl\.yml", each.name) for each in sorted((folder / self._top).iterdir()))
        self.environments = {found[1]: self._variables(f"env.{found[1]}{YAML}") for found in names if found}
        if environment:
            chosen_name(environment, self.environments, "environment", Position(self.path(f"env{YAML}")))
        self._shared = self._variables(f"env{YAML}")
        self.variables = self.variables_in(environment)

    def path(self, inner: str) -> str:
        return posixpath.normpath(f"{self._top}/{inner}")

    def files(self, folder: str, *extensions: str) -> list[str]:
        return find_files(self.root, self.path(folder), extensions)

    def variables_in(self, environment: str | None) -> dict[str, Any]:
        """Return an environment's variables, with those that they name filled in."""
        variables = {"SL_ROOT": ".", **self._shared, **self.environments.get(environment or "", {})}
        for _ in range(3):
            variables = {name: _filled(value, variables) for name, value in variables.items()}
        return variables

    def read(self, path: str, key: str, variables: dict[str, Any] | None = None) -> Located:
        """Return what is under a file's root key."""
        document = self._document(path, variables or self.variables)
        if key not in document and document.keys() - {"version"}:
            raise error(
                f"this file has no `{key}`", document.position(), f"put its settings under `{key}`, and import again"
            )
        return document.mapping(key)

    def entries(self, path: str, key: str) -> list[Located]:
        """Return the one mapping or the several under a file's root key."""
        return self._document(path, self.variables).mappings(key)

    def _document(self, path: str, variables: dict[str, Any]) -> Located:
        """Read a file, and fill its variables in. Those in SQL stay."""

        def restored(text: str, key: str) -> Any:
            return in_our_jinja(_MARKED.sub(r"{{ \1 }}", text)) if key in _TEMPLATES else _filled(text, variables)

        document: Located = with_texts(self._marked(path), restored)
        return document

    def _marked(self, path: str) -> Located:
        """Read YAML with a marker for each `{{x}}`, which may stand where it is not valid YAML."""
        text = read_text(self.root, path) if (self.root / path).is_file() else ""
        return yaml_mapping(_VARIABLE.sub(lambda found: f"\ue000{found[1] or found[2]}\ue001", text), path)

    def _variables(self, name: str) -> dict[str, Any]:
        """Read an env file. A secret is left to the environment, where a template finds it under the same name."""
        written, kept = self._marked(self.path(name)).mapping("env"), {}
        for key, value in written.items():
            if looks_secret(key) or holds_secret(str(value)):
                self._report.note(
                    f"`{key}` is read from ${{{key}}} now", written.position(key), "set that, or put it in .env"
                )
            elif value != f"\ue000{key}\ue001":
                kept[key] = value
        return kept


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    """Fill the variables in. One that no file defines becomes an environment variable."""
    if not isinstance(value, str) or len(value) > 10_000:
        return value
    text = _MARKED.sub(lambda found: str(variables.get(found[1], f"${{{found[1]}}}")), value)
    return FromEnvironment(text) if "${" in text else text
