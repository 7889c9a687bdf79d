"""Runs a query that reads no table, whatever its dialect."""

from __future__ import annotations

from headwater.sql.parsing.parser import parse
from headwater.sql.scratch import rows_as_text
from headwater.sql.splice import prepare


def constant_rows(sql: str, dialect: str) -> list[dict[str, str | None]]:
    """Return the query's rows as text. Raise SqlError if it fails."""
    return rows_as_text("".join(prepare(tree, sql, dialect, "duckdb").text for tree in parse(sql, dialect)[:1]))
