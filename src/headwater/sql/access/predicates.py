"""A condition on a table's rows, as a policy or a check gives it."""

from __future__ import annotations

from collections.abc import Collection

from sqlglot import exp

from headwater.errors import did_you_mean
from headwater.sql.columns import spellings
from headwater.sql.parsing.parser import parse
from headwater.sql.text import SqlError
from headwater.sql.transpile.transpiler import transpile_expression

_WITHOUT_BRACKETS = frozenset({"current_role", "current_user", "session_user", "user"})


def condition_as_query(sql: str, dialect: str, *, example: str) -> exp.Select:
    """Parse `SELECT sql`. Raise SqlError unless that selects one expression and has no other part."""
    query, *others = parse(f"SELECT {sql}\n", dialect)
    parts = list(query.iter_expressions())
    if others or len(parts) != 1 or not isinstance(query, exp.Select) or isinstance(parts[0], exp.Alias):
        raise SqlError("it is not one condition", hint=f"such as {example}")
    return query


def read_predicate(sql: str, dialects: tuple[str, str], columns: Collection[str] | None) -> tuple[str, tuple[str, ...]]:
    """Return the condition in the second dialect, and those of the columns that it names, in lower case.

    Only the engine can tell what a name in a subquery means, so one that is unknown there is left to it.
    """
    query = condition_as_query(sql, dialects[0], example="region = 'EU'")
    known, named = spellings(columns or ()), set()
    for column in query.find_all(exp.Column):
        name = column.name.lower()
        if name in known or columns is None:
            named.add(name)
        elif column.parent_select is query and not column.table and name not in _WITHOUT_BRACKETS:
            hint = did_you_mean(column.name, columns) or f"its columns are {', '.join(columns)}"
            raise SqlError(f"there is no column `{column.name}`", hint=hint)
    return transpile_expression(sql, *dialects), tuple(sorted(named))
