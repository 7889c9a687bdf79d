"""Writes dbt's data tests as checks: ours where that is the same test, and else a call of the test's own macro."""

from __future__ import annotations

import re
from typing import Any

from headwater.checks.builtin.catalog import NAMES
from headwater.importers.converted import file_name
from headwater.importers.dbt.templates import needs_dbt, plain_template
from headwater.project.dbt.files.scope import DBT
from headwater.project.dbt.models.checks import JUDGING
from headwater.project.dbt.models.load import Loader
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.tests import DataTest
from headwater.project.settings.checks import Check
from headwater.project.source_yaml import without_empty
from headwater.project.templates.render import is_template
from headwater.sql.columns import spellings

KEPT_LIVE = (*JUDGING, "where")
"""The config of a generic test that is written as it stands in its YAML, where it may be a template."""


def _is_named_in(column: str, template: str) -> bool:
    return column.isidentifier() and bool(re.search(rf"\b{column}\b\s*(,|from\b)", template, re.I))


class CheckWriter:
    """Adds checks to tables' settings, and gathers the files that they need."""

    def __init__(self, loader: Loader) -> None:
        self._loader, self._reading = loader, loader.reading
        self.files: dict[str, str] = {}
        self.macros: dict[str, str] = {}
        """Those that singular tests become if they need dbt's Jinja."""
        self.needs_dbt = False

    def added(self, settings: dict[str, Any], node: DbtNode) -> dict[str, Any]:
        """Return a table's settings with its tests, each under its column if it has a plain one."""
        columns = {name: dict(each) for name, each in settings.get("columns", {}).items()}
        own = list(settings.get("checks", ()))
        for check, _ in self._loader.checks_of(node.table.name):
            name, arguments, column = self._written(check, node)
            # Under `columns`, a column has to exist. A test's macro may take an expression, or ask whether it does.
            if column and check.dbt and not _is_named_in(column, node.template):
                arguments, column = {"column_name": column, **arguments}, None
            arguments |= {"severity": "warn"} if check.severity == "warn" else {}
            listed = (
                columns.setdefault(spellings(columns).get(column, column), {}).setdefault("checks", [])
                if column
                else own
            )
            listed.append({name: arguments} if arguments else name)
        return without_empty(settings | {"columns": without_empty(columns), "checks": own})

    def _written(self, check: Check, node: DbtNode) -> tuple[str, dict[str, Any], str | None]:
        """Return a check's name, its arguments and its column."""
        if check.dbt is None:
            arguments = dict(check.arguments)
            return check.name, arguments, arguments.pop("column", None)
        test = self._loader.checks.test(check.dbt.id)
        written = test.generic.config if test.generic else {}
        given = test.node.config.values | {key: written[key] for key in KEPT_LIVE if is_template(str(written.get(key)))}
        config = without_empty({key: given.get(key) for key in JUDGING})
        if test.generic is None and not config and (name := self._as_query(test)):
            return name, {}, None
        self.needs_dbt = True
        config |= {"package": test.node.package} if test.node.package != node.package else {}
        shared = without_empty({"where": given.get("where"), "config": config})
        if (generic := test.generic) is None:
            return self._as_macro(test), shared, None
        is_dbts_own = "." not in generic.name and not self._reading.scope.macro(generic.macro, test.node.package)
        name = f"{DBT}.{generic.name}" if is_dbts_own else generic.name
        return name, {**generic.arguments, **shared}, generic.column and str(generic.column)

    def _as_query(self, test: DataTest) -> str | None:
        """Write a singular test to `checks/`, if it is plain SQL once its tables are named."""
        sql = plain_template(test.node, self._reading)
        if is_template(sql) or needs_dbt(sql):
            return None
        name = self._unused(test.node, "checks/{}.sql", self.files)
        self.files[f"checks/{name}.sql"] = f"{sql}\n"
        return name

    def _as_macro(self, test: DataTest) -> str:
        name = self._unused(test.node, "macros/tests/{}.sql", self.macros)
        self.macros[f"macros/tests/{name}.sql"] = (
            f"{{% test {name}(model) %}}\n{test.node.template.strip()}\n{{% endtest %}}\n"
        )
        return name

    def _unused(self, node: DbtNode, path: str, taken: dict[str, str]) -> str:
        """Return a name for a singular test that hides no other test or check."""
        name = re.sub(r"\W|^(?=\d)", "_", file_name(node.name))
        while path.format(name) in taken or name in NAMES or self._reading.scope.macro(f"test_{name}", node.package):
            name += "_"
        return name
