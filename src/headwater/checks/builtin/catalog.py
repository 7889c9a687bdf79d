"""Every built-in check, by each of its names."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.checks.builtin.columns import COLUMN_CHECKS
from headwater.checks.builtin.pairs import PAIR_CHECKS
from headwater.checks.builtin.rows import ROW_CHECKS
from headwater.checks.builtin.tables import TABLE_CHECKS
from headwater.checks.definition import Alias, CheckDefinition
from headwater.project.settings.checks import Check

DEFINITIONS = {each.name: each for each in (*ROW_CHECKS, *TABLE_CHECKS, *PAIR_CHECKS, *COLUMN_CHECKS)}

NAMES: dict[str, tuple[CheckDefinition, Alias]] = {
    spelling: (definition, alias)
    for definition in DEFINITIONS.values()
    for alias in (Alias(definition.name), *definition.other_names)
    for spelling in (alias.name, alias.name.removeprefix("expect_"))
}


def as_listed(check: Check) -> Check:
    """Take dbt's package off a check's name, and turn SQLMesh's `_non_blocking` into a severity."""
    name = check.name.removeprefix("dbt_utils.")
    blocking = name.removesuffix("_non_blocking")
    return replace(check, name=blocking, severity=check.severity if blocking == name else "warn")
