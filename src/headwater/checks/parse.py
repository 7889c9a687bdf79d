"""Parses the SQL that users write in checks. The compiler remembers the answers, so a warm run skips this."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from sqlglot import exp

from headwater.errors import did_you_mean
from headwater.project.model import THIS
from headwater.sql.access.predicates import condition_as_query
from headwater.sql.columns import spellings
from headwater.sql.effects.writes import require_no_effects
from headwater.sql.parsing.parser import parse
from headwater.sql.splice import prepare
from headwater.sql.tables import table_names
from headwater.sql.text import SqlError, TableName, TypesNotKnownError
from headwater.sql.transpile.transpiler import transpile_expression

_WAY_OUT = "write it as a check of your own, in checks/NAME.sql"


def require_condition(sql: str, dialects: tuple[str, str], columns: Collection[str] | None) -> None:
    """Raise SqlError unless the SQL is one condition on a row with these columns."""
    query = condition_as_query(sql, dialects[0], example="total >= 0")
    require_no_effects(sql, dialects[0])
    [condition] = query.iter_expressions()
    if table_names(query, f"SELECT {sql}\n", dialects[0]):
        raise SqlError("it reads a table", hint=f"use `relationships`, or {_WAY_OUT}")
    if not condition.find(exp.Select, exp.Comprehension, exp.Lambda):
        if condition.find(exp.Window, exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max):
            raise SqlError("it looks at more than one row", hint=_WAY_OUT)
        known = spellings(columns or ())
        for column in condition.find_all(exp.Column) if columns else ():
            if not column.table and column.name not in known:
                raise SqlError(f"there is no column `{column.name}`", hint=did_you_mean(column.name, columns or ()))
    with suppress(TypesNotKnownError):  # A run knows the types.
        transpile_expression(sql, *dialects)


def tables_read(sql: str, dialects: tuple[str, str]) -> list[TableName]:
    """Return the tables that a user's own check names, but for `{{ this }}`. Raise SqlError unless it is one query."""
    trees = parse(sql, dialects[0])
    if len(trees) != 1 or not isinstance(trees[0], exp.Query) or trees[0].find(exp.DML, exp.Into):
        raise SqlError("a check is one SELECT", hint="select the failing rows from {{ this }}")
    require_no_effects(sql, dialects[0])
    tables = [each for each in table_names(trees[0], sql, dialects[0]) if each.parts[-1].lower() != THIS]
    with suppress(TypesNotKnownError):
        prepare(trees[0], sql, *dialects)
    return tables
