"""Reads a CSV seed with the types and values that dbt gives it.

dbt takes the first type that fits all of a column: a number, a date, a time, true and false, or else text. So `007` is
7, `1.50` is a float, and a column with no value at all is an integer.
"""

from __future__ import annotations

import glob
from collections.abc import Mapping
from pathlib import Path

import duckdb

from headwater.project.model import Model
from headwater.project.seeds.columns import seed_columns
from headwater.sql.quote import quote_identifier, quote_literal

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


def dbt_query(cursor: duckdb.DuckDBPyConnection, root: Path, model: Model, declared: Mapping[str, str]) -> str:
    """Return a query for the seed's rows. `declared` has DuckDB's types, by the column's folded name."""
    names = seed_columns(root, model)

    def rows(types: list[str]) -> str:
        options = {"delim": model.settings.separator or ",", "types": types}
        # dbt-duckdb lets DuckDB find the quote.
        options |= {} if model.dialect == "duckdb" else {"quote": '"', "escape": '"'}
        options |= {"names": [f"c{index}" for index in range(len(names))], "nullstr": ["", "null", "NULL", "Null"]}
        given = ", ".join(f"{key} = {quote_literal(value, 'duckdb')}" for key, value in options.items())
        path = quote_literal(glob.escape(str((root / model.path).absolute())), "duckdb")
        return f"read_csv({path}, header = true, skip = 0, comment = '', hive_partitioning = false, {given})"

    types = [declared.get(name.casefold(), "") for name in names]
    values = [f"c{index}" for index in range(len(names))]
    if unknown := [index for index, type_ in enumerate(types) if not type_]:
        cells = ", ".join(f"c{index}" for index in unknown)
        text = rows(["VARCHAR"] * len(names))
        found = {name: facts for name, *facts in cursor.execute(_survey(cells, text)).fetchall()}
        for index in unknown:
            types[index], values[index] = _reading(f"c{index}", found.get(f"c{index}"))
    items = (f"{value} as {quote_identifier(name, 'duckdb')}" for value, name in zip(values, names, strict=True))
    cursor.execute(f"create temporary table typed as select {', '.join(items)} from {rows(types)}")
    return "from typed"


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
    """Return the type to read a column as, and the expression for its value."""
    if facts is None:
        return "VARCHAR", "cast(null as integer)"
    *fits, has_fraction, largest = facts
    forms = [name for name, does_fit in zip(_FORMS, fits, strict=True) if does_fit]
    if not forms:
        return "VARCHAR", column
    value = f"nullif(nullif(lower(trim({column})), ''), 'null')"
    if "number" not in forms:
        return "VARCHAR", f"cast(upper({value}) as {'TIMESTAMP' if forms[0] == 'iso' else forms[0]})"
    assert isinstance(largest, float)
    # dbt fails on a whole number that an integer cannot hold.
    whole = next(name for name, limit in _WHOLE.items() if not largest >= limit)
    plain = value if "plain" in forms else f"regexp_replace({value}, {quote_literal(_DECORATION, 'duckdb')}, '', 'g')"
    return "VARCHAR", f"cast({plain} as {'DOUBLE' if has_fraction else whole})"
