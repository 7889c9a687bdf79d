"""dbt's variables, which each package sees apart, in our one scope."""

from __future__ import annotations

import re
from typing import Any

from headwater.errors import Position
from headwater.importers.converted import Report
from headwater.importers.dbt.evaluate import EvaluationError, Evaluator, with_references
from headwater.importers.dbt.packages import Macro, Package
from headwater.importers.dbt.relations import Relations
from headwater.importers.dbt.rewrite import CALL
from headwater.sql.template_tags import find_tags

_READ = re.compile(r"""\bvar\s*\(\s*['"]([^'"]+)['"]""")


def read_variables(packages: list[Package], macros: list[Macro], report: Report) -> dict[str, Any]:
    """Merge all variables into one scope.

    A package's variables hold only in its models, so those of a package of macros hold nowhere.
    """
    root, names = packages[0], {package.name for package in packages}
    users = [root, *(package for package in packages[1:] if any(package.files("models", ".sql", ".yml", ".yaml")))]
    scopes = [_seen_by(package, root, names) for package in users]
    variables = {name: given for scope in reversed(scopes) for name, given in scope.items()}
    for package, scope in zip(users, scopes, strict=True) if users[1:] else ():
        texts = [text for kind in ("models", "snapshots") for _, text in package.texts(kind, report, ".sql")]
        texts += [macro.body for macro in macros if macro.package == package.name]
        for name in variables.keys() & set(_READ.findall("".join(texts))):
            if name not in scope or scope[name][0] != variables[name][0]:
                message = f"the variable `{name}` has another value in {package.name}, and just one here"
                report.unconverted(message, variables[name][1], "rename it in one of the two")
    return {name: value for name, (value, _) in variables.items()}


def _seen_by(package: Package, root: Package, packages: set[str]) -> dict[str, tuple[Any, Position]]:
    """Return the variables that a package sees.

    The root project's win over a package's own, and those for one package over those for all.
    """
    written = [each.settings.mapping("vars") for each in (package, root)]
    return {
        name: (value, layer.position(name))
        for each in written
        for layer in (each, each.mapping(package.name))
        for name, value in layer.items()
        if name not in packages or not isinstance(value, dict)
    }


def converted_variable(value: Any, root: Package, evaluator: Evaluator, relations: Relations, report: Report) -> Any:
    """Render a variable's value now. dbt renders it when it is read, and we do not."""
    if not isinstance(value, str) or not find_tags(value):
        return value
    if call := re.fullmatch(rf"\s*\{{\{{\s*({CALL})\s*\}}\}}\s*", value):
        relation = relations.meant_by(call[1], root.name)
        return relation.full_name if relation else None
    if not find_tags(text := with_references(value)):
        return text
    try:
        return evaluator.rendered(value)
    except EvaluationError as failure:
        hint = "give it a plain value in headwater.yml"
        report.unconverted(f"a variable cannot be worked out: {failure}", root.settings.position("vars"), hint)
        return value
