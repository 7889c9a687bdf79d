"""Settles the types, the decimal mark and the order of dates once for all the files of a source."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from msgspec import Struct

from headwater.digests import digest
from headwater.files.seeds import column_types, dates
from headwater.files.seeds.column_types import TEXT, Conventions, UnreadableError, ValueReading
from headwater.files.seeds.examples import examples, is_text
from headwater.files.seeds.load import OtherFiles
from headwater.project.settings.model import Settings
from headwater.sql.types import WIDEST_INTEGER

_NUMBERS = ("BIGINT", "UBIGINT", "HUGEINT", "DOUBLE")
_STRINGS = ("DATE", "TIMESTAMP", "TIMESTAMPTZ", TEXT)
"""What JSON's strings are read as. Each holds the values of those before it."""
_MOST_KEYS = 200
"""An object with more has data for keys, and stays JSON."""


class Survey(Struct, frozen=True, omit_defaults=True):
    """What one file says about the source's types. Names are case-folded."""

    examples: dict[str, list[str]] = {}
    """For each of its columns. An empty file has none."""
    separator: str = ","
    quoted: frozenset[str] = frozenset()
    structures: dict[str, Any] = {}
    """For each column of JSON arrays or objects, as DuckDB's `json_structure` gives it."""


class ColumnError(Exception):
    """A value in one of the files that keeps a column from getting a type."""

    def __init__(self, file: str, column: str, failure: UnreadableError) -> None:
        super().__init__(failure.reason)
        self.file, self.column, self.failure = file, column, failure


class SourceTypes:
    """The reading of each column, from the surveys of all files. Raises ColumnError if one has none."""

    def __init__(self, surveys: Mapping[str, Survey], settings: Settings, declared: Mapping[str, str]) -> None:
        self._declared = declared
        self._by_column: dict[str, dict[str, list[str]]] = {}
        for file, survey in surveys.items():
            for column, values in survey.examples.items():
                self._by_column.setdefault(column, {})[file] = values
        pooled = {
            column: examples((value for values in by_file.values() for value in values), settings.date_format)
            for column, by_file in self._by_column.items()
        }
        separators = {survey.separator for survey in surveys.values() if survey.examples}
        # Of several, the one that leaves most in doubt.
        separator = next((each for each in ";," if each in separators), min(separators))
        conventions = column_types.file_conventions(settings, separator, pooled.values(), in_source=True)
        self.shared = OtherFiles(
            conventions, pooled, frozenset().union(*(survey.quoted for survey in surveys.values()))
        )
        self._types = {column: self._reading(column).type for column in pooled}
        self.structures: dict[str, str] = {}
        """For the columns of JSON arrays or objects, what `from_json` takes."""
        for column, by_file in self._by_column.items():
            if self._types[column] == TEXT and column not in declared:
                self._refuse_two_conventions(column)
            found = [surveys[file].structures.get(column) for file, values in by_file.items() if values]
            if found and all(found) and column not in declared:
                self.structures[column] = json.dumps(_storable(reduce(_merged, found)))

    def type_of(self, column: str) -> str:
        return self._types[column]

    def digest_for(self, survey: Survey) -> str:
        """Return a digest that changes when the file has to be read in another way than before."""
        return digest(
            [
                (self.type_of(column), self.structures.get(column), self._respelled(column, values))
                for column, values in survey.examples.items()
            ]
        )

    def _respelled(self, column: str, values: list[str]) -> list[str | None]:
        if self.type_of(column) == TEXT:
            return []
        respelled = self._reading(column, values).respelled
        return [respelled.get(value, value) for value in values]

    def _reading(self, column: str, more: Sequence[str] = ()) -> ValueReading:
        values, quoted = [*more, *self.shared.examples[column]], column in self.shared.quoted
        try:
            return column_types.reading_of(values, self._declared.get(column), self.shared.conventions, quoted=quoted)
        except UnreadableError as failure:
            file = next(file for file, values in self._by_column[column].items() if failure.value in values)
            raise ColumnError(file, column, failure) from None

    def _refuse_two_conventions(self, column: str) -> None:
        """Refuse a column that would be text only because two files write numbers or dates in opposite ways."""
        if column in self.shared.quoted or any(map(is_text, self.shared.examples[column])):
            return
        first: dict[str, tuple[str, object]] = {}
        for file, values in self._by_column[column].items():
            own = _conventions_of(values)
            for what, convention in (("decimal mark", own.decimal_mark), ("order of day and month", own.day_first)):
                if convention is not None and first.setdefault(what, (file, convention))[1] != convention:
                    value = next((value for value in values if _conventions_of([value]) == own), values[0])
                    hint = "make the files alike, make two sources, or set the column's `type` to text"
                    failure = UnreadableError(value, f"has another {what} than {first[what][0]} has", hint)
                    raise ColumnError(file, column, failure)


def _conventions_of(values: list[str]) -> Conventions:
    return column_types.file_conventions(Settings(), "", [values])


def with_dates(structure: Any, batches: Iterable[list[Any]]) -> Any:
    """Return a JSON structure with a date or time type wherever all the strings of these values are ISO moments."""
    return reduce(_merged, (_dated(structure, values) for values in batches))


def _dated(structure: Any, values: list[Any]) -> Any:
    if isinstance(structure, dict) and len(structure) <= _MOST_KEYS:
        objects = [value for value in values if isinstance(value, dict)]
        return {key: _dated(inner, [each.get(key) for each in objects]) for key, inner in structure.items()}
    if isinstance(structure, list):
        return [_dated(structure[0], [item for value in values if isinstance(value, list) for item in value])]
    if structure != TEXT:
        return structure
    if not (strings := {dates.to_microseconds(value) for value in values if isinstance(value, str)}):
        return "NULL"
    return (dates.moment_type(strings) or "TIMESTAMPTZ") if dates.are_iso(strings) else TEXT


def _merged(first: Any, second: Any) -> Any:
    """Return the JSON structure that holds the values of both."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {key: _merged(first.get(key, "NULL"), second.get(key, "NULL")) for key in first | second}
    if isinstance(first, list) and isinstance(second, list):
        return [_merged(first[0], second[0])]
    if first == second or "NULL" in (first, second):
        return second if first == "NULL" else first
    if first in _STRINGS and second in _STRINGS:
        return max(first, second, key=_STRINGS.index)
    if first in _NUMBERS and second in _NUMBERS:
        return "DOUBLE" if "DOUBLE" in (first, second) else "HUGEINT"
    return "JSON"


def _storable(structure: Any) -> Any:
    """Return the structure with types that Parquet holds exactly."""
    if isinstance(structure, dict):
        return "JSON" if len(structure) > _MOST_KEYS else {key: _storable(each) for key, each in structure.items()}
    if isinstance(structure, list):
        return [_storable(structure[0])]
    return {"NULL": "JSON", "HUGEINT": WIDEST_INTEGER}.get(structure, structure)
