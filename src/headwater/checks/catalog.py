"""Every built-in check, by each of its names."""

from __future__ import annotations

from headwater.checks.definition import Alias, Definition
from headwater.checks.of_columns import COLUMN_CHECKS
from headwater.checks.of_pairs import PAIR_CHECKS
from headwater.checks.of_rows import ROW_CHECKS
from headwater.checks.of_tables import TABLE_CHECKS

DEFINITIONS = {each.name: each for each in (*ROW_CHECKS, *TABLE_CHECKS, *PAIR_CHECKS, *COLUMN_CHECKS)}

NAMES: dict[str, tuple[Definition, Alias]] = {
    spelling: (definition, alias)
    for definition in DEFINITIONS.values()
    for alias in (Alias(definition.name), *definition.other_names)
    for spelling in (alias.name, alias.name.removeprefix("expect_"))
}
