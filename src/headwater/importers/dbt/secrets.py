"""Keeps a secret that a config has read, and all that was made of it, out of the new files."""

from __future__ import annotations

import re
from typing import Any

from headwater.errors import Position
from headwater.importers.converted import Report
from headwater.project.dbt.files.secrets import value_of
from headwater.project.dbt.reading.project import Reading
from headwater.project.secrets.hide import without_secret
from headwater.sql.template_tags import scan_tags

_TEMPLATES = ("pre_sql", "post_sql")


class Secrets:
    """The secrets that have been read for a project's settings so far."""

    def __init__(self, reading: Reading, report: Report) -> None:
        self._scope, self._read, self._report = reading.scope, reading.values.memo.secrets, report

    def out_of_template(self, template: str, position: Position) -> tuple[str, bool]:
        """Return the template with a call in place of each secret, and whether it then still does the same.

        No call can stand for one inside a tag, or for what was made of one. Those become `***`.
        """
        pieces, done = [], 0
        for tag in scan_tags(template):
            pieces += [self._as_calls(template[done : tag.start]), template[tag.start : tag.end]]
            done = tag.end
        with_calls = "".join([*pieces, self._as_calls(template[done:])])
        hidden = self.hidden(with_calls, position)
        return hidden, hidden == with_calls

    def out_of_settings(self, settings: dict[str, Any], position: Position) -> dict[str, Any]:
        """Return a model's settings without secrets. It is disabled if a hook would no longer do the same."""
        kept: dict[str, Any] = {}
        for key, value in settings.items():
            if key in _TEMPLATES and isinstance(value, list):
                hooks = [self.out_of_template(hook, position) for hook in value]
                kept[key] = [hook for hook, _ in hooks]
                kept |= {} if all(is_same for _, is_same in hooks) else {"enabled": False}
            else:
                kept[key] = self.hidden(value, position)
        return kept

    def hidden(self, value: Any, position: Position) -> Any:
        """Return a value with `***` for each secret in it, and list that as not converted."""
        for secret, (function, name) in self._read.items():
            if (without := without_secret(value, secret)) != value:
                message = f"a config holds the secret {function}('{name}'), which is written as `***`"
                self._report.unconverted(message, position, "read it in the model's SQL or in a hook")
                value = without
        return value

    def _as_calls(self, text: str) -> str:
        calls = {
            value: f"{{{{ {function}({name!r}) }}}}"
            for function, name in self._read.values()
            if isinstance(value := value_of((function, name), self._scope, self._scope.root.name), str)
        }
        values = "|".join(map(re.escape, sorted(calls, key=len, reverse=True)))
        return re.sub(values, lambda found: calls[found[0]], text) if values else text
