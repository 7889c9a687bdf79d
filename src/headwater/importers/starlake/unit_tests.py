"""Starlake's tests of transforms, a folder each, to our unit tests."""

from __future__ import annotations

import json
import posixpath
from collections import defaultdict
from typing import Any

from headwater.errors import Position, error
from headwater.importers.converted import Report, file_name
from headwater.importers.starlake.metadata import Metadata
from headwater.project.text_files import read_text
from headwater.project.unit_tests import csv_rows

_REWRITE = "write the test in tests/, with rows in YAML"


def unit_test_files(metadata: Metadata, models: dict[str, str], report: Report) -> dict[str, dict[str, Any]]:
    """Convert the tests to files of unit tests. `models` has our name for each `domain/task`."""
    folders: dict[str, list[str]] = defaultdict(list)
    for path in metadata.files("tests/transform", ".csv", ".json", ".sql"):
        folders[posixpath.dirname(path)].append(path)
    files: dict[str, dict[str, Any]] = {}
    for folder, paths in folders.items():
        with report.catching(Position(folder)):
            task, _, name = folder.removeprefix(metadata.path("tests/transform") + "/").rpartition("/")
            if task not in models:
                raise error("this test is left out: it is for no transform that is there", hint=_REWRITE)
            tables = {}
            for path in paths:
                stem = posixpath.basename(path).rpartition(".")[0]
                if path.endswith(".sql") or (stem.startswith("_") and stem != "_expected"):
                    report.unconverted(
                        "a test expects only the rows of the model's query", Position(path), "write a check"
                    )
                else:
                    tables[stem] = _rows(read_text(metadata.root, path), path)
            if (expected := tables.pop("_expected", None)) is None:
                raise error("this test is left out: it has no _expected.csv or _expected.json", hint=_REWRITE)
            label = file_name(task)
            test = {"model": models[task], "given": tables, "expect": expected}
            files.setdefault(f"tests/{label}.yml", {})[f"{label}_{name}"] = test
    return files


def _rows(text: str, path: str) -> list[Any]:
    if not path.lower().endswith(".json"):
        return csv_rows(text, Position(path), max(",;|\t", key=text.partition("\n")[0].count))
    try:
        if text.lstrip().startswith("["):
            return list(json.loads(text))
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    except ValueError as failure:
        position = Position(path, getattr(failure, "lineno", 0))
        raise error(f"this test is left out: {failure}", position, _REWRITE) from None
