"""Finds the variables that decide a dbt project's settings. Our settings are no templates, so these are frozen."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from headwater.errors import HeadwaterError, Position
from headwater.importers.dbt.checks import KEPT_LIVE
from headwater.project.dbt.files.scope import Scope
from headwater.project.dbt.files.secrets import Variable, variables_in
from headwater.project.dbt.reading.graph import as_seen
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import Reading
from headwater.project.dbt.reading.resources import CONFIG_CALL, only_config

_VARIABLE = re.compile(r"""\b((?:env_)?var)\(\s*['"]([^'"]+)""")
NAMES_TABLES = re.compile(r"generate_(schema|alias|database)_name$")
"""The macros whose work is done once the tables' names are written down."""
_QUOTED_WORD = re.compile(r"""['"]([\w.+-]+)['"]""")
_CONDITION = re.compile(r"(?:[=!]=|\bin\b)[^%}]*")
_OTHER_VALUES = (True, False, "other", "", 10**9, -1)


def variables_in_config(reading: Reading) -> dict[Variable, Position]:
    """Return the first place where each variable decides a setting."""
    scope, found = reading.scope, dict[Variable, Position]()
    setters = _macros_that_configure(scope)
    for node in (node for node in reading.nodes if not node.is_python):
        call = CONFIG_CALL.search(node.template)
        position = Position(node.path, node.template.count("\n", 0, call.start() if call else 0) + 1)
        for variable in _deciding(node, scope, setters, found):
            found.setdefault(variable, position)
    texts = list(_other_texts(reading))
    texts += ((_value_of(variable, scope), position) for variable, position in found.items())
    for text, position in texts:
        for variable in (each for each in _VARIABLE.findall(text) if each not in found):
            found[variable] = position
            texts.append((_value_of(variable, scope), position))
    return found


def _value_of(variable: Variable, scope: Scope) -> str:
    """Return what a variable is set to, which may read others."""
    value = scope.variable(variable[1], scope.root.name) if variable[0] == "var" else None
    return value if isinstance(value, str) else ""


def _macros_that_configure(scope: Scope) -> dict[str, str]:
    """Return the body of each macro that calls `config`, itself or through others."""
    macros = [macro for each in scope.macros.values() for macro in each.values() if macro.block.keyword == "macro"]
    found, more = dict[str, str](), [macro for macro in macros if CONFIG_CALL.search(macro.block.body)]
    while more:
        for macro in more:
            name = macro.name.rpartition("__")[2]
            found[name] = found.get(name, "") + macro.block.body
        macros = [macro for macro in macros if macro not in more]
        more = [macro for macro in macros if _called(macro.block.body, found)]
    return found


def _called(template: str, macros: Iterable[str]) -> bool:
    return any(re.search(rf"""\b{name}['"]?\s*[(,)]""", template) for name in macros)


def _deciding(node: DbtNode, scope: Scope, setters: dict[str, str], known: Iterable[Variable]) -> Iterator[Variable]:
    """Yield the variables on which a template's calls of `config` depend.

    Unless its one call comes first, that is found by rendering it with other values.
    """
    through_macros = _called(node.template, setters)
    if not through_macros and (head := only_config(node.template)):
        yield from _parsed(node, f"{{{{{head.code}}}}}", scope)[1]
    elif through_macros or CONFIG_CALL.search(node.template):
        calls, read, _ = _parsed(node, node.template, scope)
        conditions = _CONDITION.findall(node.template + "".join(setters.values()) * through_macros)
        values = (*_OTHER_VALUES, *dict.fromkeys(_QUOTED_WORD.findall(" ".join(conditions))))
        for variable in (each for each in read if each not in known):
            trials = (_parsed(node, node.template, _with_value(scope, variable, value)) for value in values)
            if any(other != (calls if is_whole else calls[: len(other)]) for other, _, is_whole in trials):
                yield variable


def _with_value(scope: Scope, variable: Variable, value: Any) -> Scope:
    function, name = variable
    if function == "var":
        return scope.with_values({**scope.variables, name: value}, scope.environment)
    return scope.with_values(scope.variables, {**scope.environment, name: str(value).lower()})


def _parsed(node: DbtNode, template: str, scope: Scope) -> tuple[list[dict[str, Any]], list[Variable], bool]:
    """Return a template's calls of `config`, the variables that it read, and whether it rendered to its end."""
    from headwater.project.dbt.jinja.context import Context

    context, is_whole = Context(scope, node.package, "parse", node=as_seen(node), table=node.table), False
    with suppress(HeadwaterError):
        context.render(node.path, template)
        is_whole = True
    return context.config.calls, variables_in(context.lookups), is_whole


def _other_texts(reading: Reading) -> Iterator[tuple[str, Position]]:
    """Yield the YAML that gives settings, and the macros that give names."""
    scope = reading.scope
    for package in scope.packages.values():
        for key in ("models", "seeds", "snapshots", "sources", "tests", "data_tests"):
            yield _without_hooks(package.settings.get(key)), package.settings.position(key)
        namers = (macro for name, macro in scope.macros[package.name].items() if NAMES_TABLES.search(name))
        yield from ((macro.block.body, Position(macro.path, macro.block.line)) for macro in namers)
    for section in ("sources", "models", "seeds", "snapshots"):
        yield from ((_without_hooks(entry), entry.position()) for _, entry in reading.entries(section))
    for test in reading.tests:
        written = test.generic.config if test.generic else {}
        yield _without_hooks({key: value for key, value in written.items() if key not in KEPT_LIVE}), test.position


def _without_hooks(value: object) -> str:
    """Return the texts in a YAML value, but for those that stay templates or change no table."""
    if isinstance(value, dict):
        live = ("hook", "tests", "description")
        return " ".join(_without_hooks(item) for key, item in value.items() if not str(key).endswith(live))
    return " ".join(map(_without_hooks, value)) if isinstance(value, list) else str(value)
