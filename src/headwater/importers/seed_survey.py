"""What a CSV file holds, to tell where another tool would load other values from it than we do."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from headwater.sql.dialects import dialect_facts
from headwater.sql.types import text_type

UNREADABLE = (OSError, ValueError, TypeError, LookupError, csv.Error)

_FORMS = re.compile(
    r"(?P<integer>0|-?[1-9]\d*)|\s*(?:(?P<whole>[-+]?\d+(?:\.0*)?)|(?P<fraction>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
    r"|(?P<time>\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d.*)?)|(?P<boolean>true|false)|(?P<word>[^\W\d_]+))\s*",
    re.I,
)
_QUOTED_EMPTY = r'(?:^|{0})""(?:{0}|\r?$)'


class SeedSurvey(Struct):
    forms: dict[str, set[str]]
    """For each column, the names of the groups of `_FORMS` that its values match, or `other`."""
    nulls: set[str]
    empty_line: int = 0
    """Of the first row with no value at all."""


def type_to_declare(forms: set[str], dialect: str, whole: str = "integer") -> str | None:
    """Return the type that a tool which reads `1.5` as a float and `007` as 7 would choose. None if ours will do."""
    if len(forms) < 2 and forms <= {"integer", "time", "boolean", "word"}:
        return None
    if forms <= {"integer", "whole", "fraction"}:
        return dialect_facts(dialect).double_type.lower() if "fraction" in forms else whole
    return None if "word" in forms else text_type(dialect)


def survey_csv(path: Path, separator: str, is_null: Callable[[str], bool]) -> SeedSurvey:
    """Note which forms of value each column of a CSV file has. Raises one of UNREADABLE."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.reader(file, delimiter=separator)
        survey = SeedSurvey({name.strip(): set() for name in next(rows, [])}, set())
        for row in rows:
            if row and not any(row):
                survey.empty_line = survey.empty_line or rows.line_num
            for forms, value in zip(survey.forms.values(), row, strict=False):
                if value and is_null(value):
                    survey.nulls.add(value)
                elif value and "word" not in forms:
                    forms.add(_form(value))
        file.seek(0)
        if any(map(re.compile(_QUOTED_EMPTY.format(re.escape(separator))).search, file)):
            survey.nulls.add("")
    return survey


def _form(value: str) -> str:
    found = _FORMS.fullmatch(value)
    # Nobody takes text with no digit for a number or a time.
    return str(found.lastgroup) if found else "other" if re.search(r"\d", value) else "word"
