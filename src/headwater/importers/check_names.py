"""The names of checks: ours for another tool's built-in one, and a free one for a query."""

from __future__ import annotations

import re
from typing import Any

from headwater.checks.arguments import ARGUMENTS, ArgumentError
from headwater.checks.bind import calls
from headwater.checks.bound import Declared
from headwater.checks.builtin.catalog import NAMES
from headwater.project.settings.checks import Check
from headwater.project.source_yaml import as_list


def as_our_check(name: str, arguments: dict[str, Any], table: str) -> tuple[str, dict[str, Any]]:
    """Return our name and arguments for another tool's check.

    Its name stays where it means more than ours. Raises ArgumentError.
    """
    [call, *more] = calls(Declared(Check(name, arguments), None), table)
    named = (each for key, value in call.arguments.items() if ARGUMENTS[key].names_columns for each in as_list(value))
    if not all(re.fullmatch(r"[\w ]+", str(argument)) for argument in named):
        raise ArgumentError("takes a column, not an expression")
    definition, alias = NAMES[name]
    if more or alias.each_column or alias.presets or alias.mostly is not None:
        return name, arguments
    written = arguments if "column" in arguments else arguments | {"column": call.arguments.get("column")}
    ours = {key: written[spelling] for key, spelling in call.keys.items()}
    if definition.name == "relationships" and "field" in ours:
        ours["to"] = f"{ours['to']}.{ours.pop('field')}"
    return definition.name, ours | {key: arguments[key] for key in ("condition", "from_condition") if key in arguments}


def add_check_file(files: dict[str, str], name: str, query: str) -> str:
    """Keep a check's query in `files` under a name that no other has, and give that."""
    text, name = query.strip() + "\n", re.sub(r"\W+", "_", name)[:100] or "check"
    names = (name if number == 1 else f"{name}_{number}" for number in range(1, len(files) + 3))
    free = next(name for name in names if name not in NAMES and files.get(f"checks/{name}.sql", text) == text)
    files[f"checks/{free}.sql"] = text
    return free
