"""Reads a CSV seed with the types and values that dbt gives it.

dbt takes the first type that fits all of a column: a number, a date, a time, true and false, or else text. So `007` is
7, `1.50` is a float, and a column with no value at all is an integer.
"""

from __future__ import annotations

import glob
from collections.abc import Mapping
from pathlib import Path

import duckdb

from headwater.errors import HeadwaterError
from headwater.project.model import Model
from headwater.project.seeds.columns import seed_columns
from headwater.sql.columns import ColumnMap
from headwater.sql.quote import quote_identifier, quote_literal
from headwater.sql.scratch import scratch_cursor
from headwater.sql.types import SqlType, sql_type

_DECORATION = r"[$€£¥,%\s]"
_PLAIN_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)"
_DAY = r"\d{4}-\d\d?-\d\d?"
_FORMS = {
    "number": rf"{_PLAIN_NUMBER}|-?[$€£¥]?(\d[\d,]*\.?\d*|\.\d+)[$€£¥]?%?",
    "plain": _PLAIN_NUMBER,
    "DATE": _DAY,
    "TIMESTAMP": rf"{_DAY} \d\d?:\d\d?:\d\d?",
    "iso": r"\d{4}-\d\d-\d\dt\d\d:\d\d(:\d\d(\.\d+)?)?(z|[-+]\d\d(:?\d\d)?)?",
    "BOOLEAN": "true|false",
}
_WHOLE = {"INTEGER": 2**31, "BIGINT": 2**63, "DECIMAL(38, 0)": 1e38, "DOUBLE": float("nan")}
"""The types for whole numbers, each with the least number that is too large for it."""
_FITS = {
    "float": "abs(try_cast({0} as double)) < 2 ** 53",
    "boolean": "try_cast({0} as boolean) is not null",
    "date": "try_cast({0} as date) = try_cast({0} as timestamp)",
    "time": "try_cast({0} as timestamp) is not null",
    "text": "true",
}
"""For a kind of stored type, whether a cell goes into it whole. Into any other kind, only an empty cell is sure to."""


def dbt_query(cursor: duckdb.DuckDBPyConnection, root: Path, model: Model, declared: Mapping[str, str]) -> str:
    """Return a query for the seed's rows. `declared` has DuckDB's types, by the column's folded name."""
    names = seed_columns(root, model)
    types = [declared.get(name.casefold(), "") for name in names]
    values = [f"c{index}" for index in range(len(names))]
    unknown = [index for index, type_ in enumerate(types) if not type_]
    for index, (type_, value) in _readings(cursor, _rows(root, model, ["VARCHAR"] * len(names)), unknown).items():
        types[index], values[index] = "VARCHAR", f"cast({value} as {type_})"
    items = (f"{value} as {quote_identifier(name, 'duckdb')}" for value, name in zip(values, names, strict=True))
    cursor.execute(f"create temporary table typed as select {', '.join(items)} from {_rows(root, model, types)}")
    return "from typed"


def types_to_keep(root: Path, model: Model, stored: ColumnMap[str]) -> dict[str, str]:
    """Return each stored type that holds all of its column's values, though those read as another kind."""
    try:
        return _types_to_keep(root, model, stored)
    except (duckdb.Error, HeadwaterError):
        # The load will say what is wrong with the file.
        return {}


def _types_to_keep(root: Path, model: Model, stored: ColumnMap[str]) -> dict[str, str]:
    names = seed_columns(root, model)
    old = {index: sql_type(stored[name]) for index, name in enumerate(names) if name in stored}
    rows = _rows(root, model, ["VARCHAR"] * len(names))
    with scratch_cursor() as cursor:
        readings = _readings(cursor, rows, list(old))
        changed = [index for index, (type_, _) in readings.items() if sql_type(type_).kind != old[index].kind]
        if not changed:
            return {}
        tests = (f"bool_and(c{index} is null or ({_fit(old[index], f'c{index}')}) is true)" for index in changed)
        (fits,) = cursor.execute(f"select {', '.join(tests)} from {rows}").fetchall()
    # A file with no rows gives NULL.
    return {names[index]: old[index].text for index, fit in zip(changed, fits, strict=True) if fit is not False}


def _fit(stored: SqlType, cell: str) -> str:
    """Return the condition that a cell goes into a type whole."""
    if stored.kind == "text" and stored.precision:
        return f"length({cell}) <= {stored.precision}"
    usual = {"float": "double", "time": "timestamp"}.get(stored.kind)
    return "false" if usual and not stored.holds(sql_type(usual)) else _FITS.get(stored.kind, "false").format(cell)


def _rows(root: Path, model: Model, types: list[str]) -> str:
    """Return the table function that reads the file, with the columns `c0`, `c1`..."""
    options = {"delim": model.settings.separator or ",", "types": types}
    # dbt-duckdb lets DuckDB find the quote.
    options |= {} if model.dialect == "duckdb" else {"quote": '"', "escape": '"'}
    options |= {"names": [f"c{index}" for index in range(len(types))], "nullstr": ["", "null", "NULL", "Null"]}
    given = ", ".join(f"{key} = {quote_literal(value, 'duckdb')}" for key, value in options.items())
    path = quote_literal(glob.escape(str((root / model.path).absolute())), "duckdb")
    return f"read_csv({path}, header = true, skip = 0, comment = '', hive_partitioning = false, {given})"


def _readings(cursor: duckdb.DuckDBPyConnection, rows: str, columns: list[int]) -> dict[int, tuple[str, str]]:
    if not columns:
        return {}
    cells = ", ".join(f"c{index}" for index in columns)
    found = {name: facts for name, *facts in cursor.execute(_survey(cells, rows)).fetchall()}
    return {index: _reading(f"c{index}", found.get(f"c{index}")) for index in columns}


def _survey(cells: str, rows: str) -> str:
    """Return a query for which of `_FORMS` all values of each column have, and then how large and fine they are."""
    fits = ", ".join(
        f"bool_and(regexp_full_match(v, {quote_literal(form, 'duckdb')})"
        + (" and try_cast(upper(v) as timestamp) is not null)" if name in ("DATE", "TIMESTAMP", "iso") else ")")
        for name, form in _FORMS.items()
    )
    number = f"try_cast(regexp_replace(v, {quote_literal(_DECORATION, 'duckdb')}, '', 'g') as double)"
    return f"""
        with cells as (
            select distinct name, lower(trim(value)) as v
            from (unpivot (select {cells} from {rows}) on {cells} into name name value value)
        )
        select name, {fits}, bool_or({number} <> trunc({number}) or not isfinite({number})), max(abs({number}))
        from cells where v not in ('', 'null') group by name"""


def _reading(column: str, facts: list[object] | None) -> tuple[str, str]:
    """Return a column's type, and the expression over its text that is cast to that."""
    if facts is None:
        return "INTEGER", "null"
    *fits, has_fraction, largest = facts
    forms = [name for name, does_fit in zip(_FORMS, fits, strict=True) if does_fit]
    if not forms:
        return "VARCHAR", column
    value = f"nullif(nullif(lower(trim({column})), ''), 'null')"
    if "number" not in forms:
        return "TIMESTAMP" if forms[0] == "iso" else forms[0], f"upper({value})"
    assert isinstance(largest, float)
    # dbt fails on a whole number that an integer cannot hold.
    whole = next(name for name, limit in _WHOLE.items() if not largest >= limit)
    plain = value if "plain" in forms else f"regexp_replace({value}, {quote_literal(_DECORATION, 'duckdb')}, '', 'g')"
    return "DOUBLE" if has_fraction else whole, plain
