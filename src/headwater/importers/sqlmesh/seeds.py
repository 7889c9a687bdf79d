"""A seed's file, and the settings with which it loads the values that pandas gave it."""

from __future__ import annotations

import os
import posixpath
from pathlib import Path
from typing import Any

from headwater.errors import error
from headwater.importers.converted import Report
from headwater.importers.seed_survey import UNREADABLE, SeedSurvey, survey_csv, type_to_declare
from headwater.project.source_yaml import Located, without_empty
from headwater.sql.columns import ColumnMap
from headwater.sql.types import text_type

_MISSING = {"#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A"}
_MISSING |= {"NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
_USUAL = {"quotechar": '"', "doublequote": True, "lineterminator": "\\n"}


def seed_file(root: Path, model_path: str, kind: Located) -> Path:
    written = kind.text("path")
    is_from_root = written.lower().startswith("$root/")
    path = written[len("$root/") :] if is_from_root else posixpath.join(posixpath.dirname(model_path), written)
    file = Path(os.path.normpath(root.absolute() / path))
    if not file.is_relative_to(os.path.normpath(root.absolute())) or not os.path.isfile(file):  # noqa: PTH113
        raise error(f"the seed's file `{written}` is not in the project", kind.position("path"), "copy it to seeds/")
    return file


def seed_settings(file: Path, csv: Located, types: dict[str, str], dialect: str, report: Report) -> dict[str, Any]:
    """Return settings with which a seed loads as in SQLMesh.

    `types` are the declared ones. Without them a fraction is a float, `007` is 7 and a date is text.
    """
    unusual = csv.with_values({key: value for key, value in csv.items() if _USUAL.get(key) != value})
    cures = dict.fromkeys(unusual, "save the file as plain CSV")
    report.report_unread(unusual, ("delimiter", "encoding", "na_values", "keep_default_na"), cures)
    if any("=" in name for name in csv.names("na_values")):
        report.unconverted("`na_values` by column have no equal", csv.position("na_values"), "use `nullif` in a model")
    missing = {*csv.names("na_values"), *(() if csv.get("keep_default_na") is False else _MISSING)}
    separator = csv.text("delimiter").replace("\\t", "\t") or ","
    try:
        survey = survey_csv(file, separator, missing.__contains__)
    except UNREADABLE as failure:
        hint = "check the types of its columns, and set `encoding` or `separator` if need be"
        report.unconverted(f"this seed cannot be read as SQLMesh reads it: {failure}", csv.position(), hint)
        survey = SeedSurvey({name: set() for name in types}, set())
    if survey.empty_line:
        hint = "if it is meant, write `null` in its fields and list that under `null_values`"
        report.unconverted(f"line {survey.empty_line} of the seed has no value, and is skipped", csv.position(), hint)
    declared = ColumnMap(types)
    if declared and (extra := [name for name in survey.forms if name not in declared]):
        report.note(f"the seed also has the columns that are not declared: {', '.join(extra)}", csv.position())
    columns = {
        name: without_empty({"type": declared.get(name) or _guessed(forms, dialect)})
        for name, forms in survey.forms.items()
    }
    return {
        "separator": None if separator == "," else separator,
        "null_values": sorted(survey.nulls),
        "columns": columns,
    }


def _guessed(forms: set[str], dialect: str) -> str | None:
    return text_type(dialect) if forms == {"time"} else type_to_declare(forms, dialect, "bigint")
