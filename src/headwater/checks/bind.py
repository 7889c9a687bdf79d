"""Reads a built-in check's arguments as they are written, and gives those that its definition takes."""

from __future__ import annotations

from functools import cache
from typing import Any

from msgspec import Struct

from headwater.checks.arguments import ARGUMENTS, ArgumentError
from headwater.checks.bound import Declared
from headwater.checks.builtin.catalog import DEFINITIONS, NAMES
from headwater.checks.definition import CheckDefinition
from headwater.errors import did_you_mean

_OWN_TABLE = ("table", "table1", "table_name")
_FILTERS = ("condition", "from_condition")
_ODD_SPELLINGS = {"row_count": {"threshold": "more_than"}, "not_null_proportion": {"threshold": "min"}}
_COUNTED = ("row_count", "column_count", "distinct_count", "length", "not_null_proportion", "distinct_proportion")


class CheckCall(Struct, frozen=True):
    """One use of a built-in check."""

    definition: CheckDefinition
    arguments: dict[str, Any]
    keys: dict[str, str]
    """How each argument is written."""
    where: str | None
    mostly: float | None


def calls(declared: Declared, table: str) -> list[CheckCall]:
    """Return the uses of a check: one, or one for each of `columns` if it takes a single column.

    Raise ArgumentError.
    """
    check = declared.check
    definition, alias = NAMES[check.name]
    written = {key: value for key, value in check.arguments.items() if value is not None}
    for key in _OWN_TABLE:
        if str(written.pop(key, table)).lower() not in ("sl_this", table.lower(), table.partition(".")[2].lower()):
            raise ArgumentError(f"is written on {table}, but its `{key}` names another table", "leave it out", key)
    if "values" in definition.parameters:
        written.pop("quote", None)  # dbt needs to be told; here the column's type decides.
    filters = [_read("to_where", key, written.pop(key)) for key in _FILTERS if key in written]
    filters += [check.where] if check.where else []
    where = " AND ".join(f"({each}\n)" for each in filters) if filters[1:] else next(iter(filters), None)
    mostly = alias.mostly if check.mostly is None else check.mostly
    if mostly is not None and not definition.counts_rows:
        raise ArgumentError("is about the whole table, so it takes no `mostly`", "remove it", "mostly")
    variants = [written]
    if "columns" in written and (alias.each_column or "column" in definition.parameters):
        variants = [{**written, "column": name} for name in _read("columns", "columns", written.pop("columns"))]
    bound = (_bound(definition, variant, declared.column) for variant in variants)
    return [CheckCall(definition, alias.presets | arguments, keys, where, mostly) for arguments, keys in bound]


def _bound(
    definition: CheckDefinition, written: dict[str, Any], on: str | None
) -> tuple[dict[str, Any], dict[str, str]]:
    spellings = _spellings(definition.name)
    arguments: dict[str, Any] = {}
    keys: dict[str, str] = {}
    for key, value in written.items():
        if key not in spellings:
            known = [*definition.parameters, "severity", "where", "mostly"]
            hint = did_you_mean(key, [*spellings, *known]) or f"it takes {', '.join(known)}"
            raise ArgumentError(f"has no argument `{key}`", hint, key)
        name = spellings[key]
        if name in keys:
            raise ArgumentError(f"is given `{keys[name]}` and `{key}`, which mean the same", "remove one", key)
        arguments[name], keys[name] = _read(name, key, value), key
    first = definition.parameters[0]
    if on and first in ("column", "columns", "column_a", "lower_column", "name"):
        if first in keys:
            raise ArgumentError(f"is on a column, so it takes no `{keys[first]}`", "move it to `checks`", keys[first])
        arguments[first] = _read(first, first, on)
    for group in definition.needed:
        if arguments.keys().isdisjoint(group):
            cure = "or write the check under that column" if group == ["column"] else None
            raise ArgumentError(f"needs {' or '.join(f'`{name}`' for name in group)}", cure)
    _require_consistent(definition, arguments, keys)
    return arguments, keys


def _read(name: str, key: str, value: Any) -> Any:
    try:
        return ARGUMENTS[name].read(value)
    except ArgumentError as failure:
        raise ArgumentError(f"needs its `{key}` to be {failure.message}", failure.hint, key) from None


def _require_consistent(definition: CheckDefinition, arguments: dict[str, Any], keys: dict[str, str]) -> None:
    ends = {name: arguments[name] for name in ("min", "max") if name in arguments}
    texts = [name for name, end in ends.items() if isinstance(end, str)]
    if texts and definition.name in _COUNTED:
        raise ArgumentError(f"needs its `{keys[texts[0]]}` to be a number", None, keys[texts[0]])
    if len(ends) == 2 and not texts and ends["min"] > ends["max"]:
        raise ArgumentError(f"has a `{keys['min']}` above its `{keys['max']}`", "swap them", keys["min"])
    if definition.rule and (fault := definition.rule(arguments)):
        raise ArgumentError(fault)


@cache
def _spellings(check: str) -> dict[str, str]:
    parameters = DEFINITIONS[check].parameters
    others = {spelling: name for name in parameters for spelling in ARGUMENTS[name].spellings.split()}
    return others | _ODD_SPELLINGS.get(check, {}) | {name: name for name in parameters}
