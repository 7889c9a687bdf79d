"""A seed's settings, such that it loads with the values that dbt gave it."""

from __future__ import annotations

from typing import Any

from headwater.errors import Position
from headwater.importers.converted import Report, without_empty
from headwater.importers.dbt.resources import Resource
from headwater.importers.seed_survey import UNREADABLE, survey_csv, type_to_declare
from headwater.sql.columns import ColumnMap

KEYS = frozenset({"column_types", "delimiter", "quote_columns", "fast"})


def seed_settings(seed: Resource, documented: dict[str, Any], dialect: str, report: Report) -> dict[str, Any]:
    """Return settings with which a seed loads as in dbt. dbt reads `1.50` as a float, `007` as 7, and `null` and `""`
    as NULL, where we would keep them as they are.
    """
    separator = str(seed.config.get("delimiter") or ",")
    try:
        survey = survey_csv(seed.package.root / seed.file.path, separator, lambda value: value.lower() == "null")
    except UNREADABLE as failure:
        hint = "check the types of its columns, and set `encoding` or `separator` if need be"
        report.unconverted(f"this seed cannot be read as dbt reads it: {failure}", Position(seed.file.path), hint)
        return {}
    if survey.empty_line:
        hint = "if it is meant, write `null` in its fields and list that under `null_values`"
        message = "dbt loads a row with no value at all, and here it is skipped"
        report.unconverted(message, Position(seed.file.path, survey.empty_line), hint)
    declared = ColumnMap({name: str(type_) for name, type_ in seed.config.mapping("column_types").items()})
    columns, unplaced = {}, {name.lower(): column for name, column in documented.items()}
    for name, forms in survey.forms.items():
        type_ = declared.get(name) or type_to_declare(forms, dialect)
        columns[name] = without_empty({"type": type_}) | unplaced.pop(name.lower(), {})
    for name in unplaced:
        report.note(
            f"{seed.file.path} has no column `{name}`, so that is left out", seed.properties.position("columns")
        )
    separator_setting = None if separator == "," else separator
    return {"separator": separator_setting, "null_values": sorted(survey.nulls), "columns": without_empty(columns)}
