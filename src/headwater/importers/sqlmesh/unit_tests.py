"""SQLMesh's tests to our unit tests."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from headwater.errors import error
from headwater.importers.converted import Report
from headwater.project.source_yaml import Located, as_list, without_empty, yaml_value
from headwater.project.text_files import read_text
from headwater.project.unit_tests import csv_rows

_REWRITE = "write the test in tests/, with rows in YAML"


def unit_test(
    entry: Located, root: Path, named: Callable[[str], str], models: dict[str, dict[str, Any]], report: Report
) -> dict[str, Any]:
    """Convert one test. `named` gives our name for a table, and `models` has the settings of each."""
    model, inputs, outputs = named(entry.text("model")), entry.mapping("inputs"), entry.mapping("outputs")
    if model not in models:
        raise error(f"this test is left out, as its model {model} is", hint="write it again when the model is there")
    report.report_unread(entry, ("model", "description", "inputs", "outputs", "vars", "schema", "gateway"))
    if outputs.get("ctes"):
        report.unconverted(
            "the rows of a CTE are not tested", outputs.position("ctes"), "make the CTE an ephemeral model"
        )
    if "query" not in outputs:
        raise error("this test is left out: it expects no rows of the query", hint=_REWRITE)
    variables = {name.lower(): value for name, value in entry.mapping("vars").items()}
    start, end = variables.pop("start", None), variables.pop("end", None)
    if clock := variables.pop("execution_time", variables.pop("latest", None)):
        variables["SL_CURRENT_TIMESTAMP"] = str(_moment(clock))
    if models[model].get("incremental"):
        # SQLMesh tests 1970-01-01 unless it is told otherwise.
        variables |= {"start_time": str(_moment(start or "1970-01-01")), "end_time": str(_end(end or "1970-01-01"))}
    given = {named(name): _rows(inputs, name, root) for name in inputs}
    head = {"description": entry.text("description"), "model": model, "vars": variables, "given": given}
    return without_empty(head) | {"expect": _rows(outputs, "query", root)}


def _moment(written: Any) -> datetime:
    try:
        moment = datetime.fromisoformat(str(written))
        return moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
    except (ValueError, OverflowError):
        raise error(f"this test is left out: `{written}` is no date or time", hint=_REWRITE) from None


def _end(written: Any) -> datetime:
    """Return the exclusive end of a range. A date is its last day, and a time is the first moment after it."""
    moment = min(_moment(written), datetime(9999, 1, 1))
    if len(str(written)) <= len("2024-01-31"):
        return moment + timedelta(days=1)
    return moment + timedelta(seconds=1, microseconds=-moment.microsecond) if moment.second == 59 else moment


def _rows(holder: Located, key: str, root: Path) -> list[Any]:
    table = holder[key]
    if not isinstance(table, Located):
        return as_list(table)
    if "query" in table:
        raise error("this test is left out: its rows are given as SQL", table.position("query"), _REWRITE)
    rows, path = table.get("rows"), table.text("path")
    if path:
        if "\0" in path or not (root / path).resolve().is_relative_to(root.resolve()):
            raise error("this test is left out: its rows are outside the project", table.position("path"), _REWRITE)
        rows = read_text(root, path)
    if table.get("format") != "csv":
        return as_list(yaml_value(str(rows), path) if path else rows)
    separator = table.mapping("csv_settings").text("sep") or table.mapping("csv_settings").text("delimiter") or ","
    return csv_rows(str(rows or "").strip(), table.position("rows"), separator)
