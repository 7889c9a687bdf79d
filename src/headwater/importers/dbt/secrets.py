"""Keeps a secret that a config has read out of the new files."""

from __future__ import annotations

import re
from typing import Any

from headwater.errors import Position
from headwater.importers.connections import is_secret_variable
from headwater.importers.converted import Report
from headwater.project.dbt.reading.project import Reading
from headwater.project.secrets.hide import SHORTEST_SECRET
from headwater.project.secrets.pieces import without_any_form
from headwater.project.settings.secret_names import looks_secret
from headwater.sql.template_tags import scan_tags

_TEMPLATES = ("pre_sql", "post_sql")


class Secrets:
    """The secrets that were read for a project's settings."""

    def __init__(self, reading: Reading, report: Report) -> None:
        scope, self._report = reading.scope, report
        self._calls: dict[str, tuple[str, str]] = {}
        """The function and the name that give each value."""
        for function, _, name in (lookup.partition(":") for lookup in sorted(reading.values.memo.lookups())):
            if function in ("var", "env_var") and looks_secret(name):
                value = scope.variable(name, scope.root.name) if function == "var" else scope.environment.get(name)
                if isinstance(value, str) and len(value) >= SHORTEST_SECRET and "{{" not in value:
                    self._calls[value] = function, name

    def out_of_template(self, template: str, position: Position) -> str:
        """Return the template with a call in place of each secret. Inside a tag, no call can stand for one."""
        pieces, done = [], 0
        for tag in scan_tags(template):
            pieces += [
                self._hidden(self._as_calls(template[done : tag.start]), position),
                self._hidden(template[tag.start : tag.end], position),
            ]
            done = tag.end
        return "".join([*pieces, self._hidden(self._as_calls(template[done:]), position)])

    def out_of_settings(self, settings: dict[str, Any], position: Position) -> dict[str, Any]:
        """Return the settings with calls for the secrets in their hooks, and without those that are elsewhere."""
        return {
            key: [self.out_of_template(hook, position) for hook in value]
            if key in _TEMPLATES and isinstance(value, list)
            else self._hidden(value, position)
            for key, value in settings.items()
        }

    def _as_calls(self, text: str) -> str:
        values = "|".join(map(re.escape, sorted(self._calls, key=len, reverse=True)))
        return (
            re.sub(values, lambda found: "{{{{ {}({!r}) }}}}".format(*self._calls[found[0]]), text) if values else text
        )

    def _hidden(self, value: Any, position: Position) -> Any:
        if isinstance(value, dict):
            return {key: self._hidden(item, position) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._hidden(item, position) for item in value]
        for secret, (function, name) in self._calls.items():
            if isinstance(value, str) and is_secret_variable(name) and without_any_form(value, secret) != value:
                message = f"a config holds the secret {function}('{name}'), which is written as `***`"
                self._report.unconverted(message, position, "read it in the model's SQL or in a hook")
                value = without_any_form(value, secret)
        return value
