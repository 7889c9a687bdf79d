"""Renders the Jinja in YAML values."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from headwater.errors import Position
from headwater.project.dbt.files.memo import Memo
from headwater.project.dbt.files.scope import Scope
from headwater.project.source_yaml import Located
from headwater.project.templates.render import is_template

if TYPE_CHECKING:
    from headwater.project.dbt.jinja.context import Mode

HOOKS = ("pre_hook", "post_hook")
_RENDERED_LATER = frozenset({*HOOKS, "pre-hook", "post-hook", "description", "tests", "data_tests", "loaded_at_query"})
_ONE_DOC = re.compile(r"""\s*\{\{\s*doc\(\s*['"](\w+)['"]\s*\)\s*\}\}\s*""")


class Values:
    """Renders YAML values for one project, each text once."""

    def __init__(self, scope: Scope, memo: Memo) -> None:
        self.scope, self.memo = scope, memo
        self._known: dict[tuple[str, str, str], Any] = {}

    def rendered(self, value: Any, package: str, mode: Mode, position: Position, under: str = "") -> Any:
        """Return a value with each text in it rendered. Hooks, tests and descriptions stay as they are."""
        if isinstance(value, Located):
            return value.with_values(
                {
                    key: item
                    if (key.lstrip("+") in _RENDERED_LATER and under not in ("column_types", "meta"))
                    or not isinstance(item, str | dict | list)
                    else self.rendered(item, package, mode, value.position(key), key.lstrip("+"))
                    for key, item in value.items()
                }
            )
        if isinstance(value, list):
            return [self.rendered(item, package, mode, position) for item in value]
        if not (isinstance(value, str) and is_template(value)):
            return value
        if (key := (value, package, mode)) not in self._known:
            self._known[key] = self.memo.get(
                self.scope, package, key, lambda scope: _value(value, scope, package, mode, position)
            )
        return self._known[key]

    def description(self, entry: Located, package: str) -> str | None:
        """Return an entry's description, with its docs blocks filled in."""
        text = entry.text("description")
        if (call := _ONE_DOC.fullmatch(text)) and (found := self.scope.doc(call[1], package)) is not None:
            return found or None
        return str(self.rendered(text, package, "properties", entry.position("description")) or "").strip() or None


def _value(text: str, scope: Scope, package: str, mode: Mode, position: Position) -> tuple[Any, set[str]]:
    from headwater.project.dbt.jinja.context import Context
    from headwater.project.dbt.jinja.functions import plain

    context = Context(scope, package, mode)
    return context.evaluate(position.file, position.line, lambda: plain(context.native(text))), context.lookups
