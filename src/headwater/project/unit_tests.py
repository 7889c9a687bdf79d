"""Reads the unit tests in `tests/*.yml`. Values keep their positions, since most faults show only against the model."""

from __future__ import annotations

import csv
import io
from pathlib import Path

from msgspec import Struct

from headwater.errors import Position, error
from headwater.project.settings.fields import Faults, Reader, YamlNode, by_name, each, entries, fields, prose, text
from headwater.project.settings.yaml import parse_yaml
from headwater.project.text_files import find_files, read_text

Row = dict[str, YamlNode]
"""By the column's name in lower case."""


class UnitTest(Struct, frozen=True):
    """A model, the rows of its parents, and the rows that it should then give."""

    written: YamlNode
    """The whole of it, under its name."""
    model: YamlNode
    given: tuple[tuple[YamlNode, tuple[Row, ...]], ...]
    """The rows of each parent, with the entry whose key names it."""
    expect: tuple[Row, ...]
    variables: dict[str, YamlNode]

    @property
    def name(self) -> str:
        return self.written.key


def read_unit_tests(root: Path, faults: Faults) -> list[UnitTest]:
    """Return the unit tests that are well formed, in the order of their files. The rest go to `faults`."""
    tests = []
    for path in find_files(root, "tests", (".yml", ".yaml")):
        with faults.gathered():
            for node in entries(parse_yaml(path, read_text(root, path))).values():
                with faults.gathered():
                    tests.append(unit_test(node))
    return tests


def unit_test(node: YamlNode) -> UnitTest:
    """Read one unit test, or raise its problems."""
    if not isinstance(node.value, dict):
        hint = "a file maps each test's name to its `model`, `given` and `expect`"
        raise error(f"`{node.key}` is not a unit test", node.key_position, hint)
    found = fields(node, _KEYS, required=("model", "expect"))
    given = tuple(found.get("given", {}).values())
    return UnitTest(node, node.value["model"], given, found["expect"], found.get("vars", {}))


def _rows(node: YamlNode) -> tuple[Row, ...]:
    if not isinstance(node.value, list):
        raise node.must_be("a list of rows", "such as [{id: 1}, {id: 2}], or [] for none")
    return each(node, _row)


def _row(node: YamlNode) -> Row:
    if not isinstance(node.value, dict):
        raise error("a row must map columns to values", node.position, "such as {id: 1, city: Ghent}")
    row: Row = {}
    for name, value in node.value.items():
        if row.setdefault(name.lower(), value) is not value:
            raise error(f"the column `{name}` is given twice", value.key_position, "case does not count in names")
    return row


_KEYS: dict[str, Reader] = {
    "model": text,
    "description": prose,
    "given": lambda node: by_name(node, lambda parent: (parent, _rows(parent))),
    "expect": _rows,
    "vars": entries,
}


def csv_rows(text: str, position: Position, separator: str = ",") -> list[dict[str, str | None]]:
    """Read the rows that another tool's test gives as CSV. An empty field is NULL."""
    try:
        rows = list(csv.DictReader(io.StringIO(text), delimiter=separator))
    except (csv.Error, TypeError, ValueError) as failure:
        raise error(f"these rows are no CSV: {failure}", position, "mend them") from None
    return [{name.strip(): value or None for name, value in row.items() if name} for row in rows]
