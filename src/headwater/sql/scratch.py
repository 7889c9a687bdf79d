"""An empty DuckDB in memory, which reads files and converts rows on their way to any engine."""

from __future__ import annotations

from functools import cache

import duckdb


def scratch_cursor(*, is_serial: bool = False) -> duckdb.DuckDBPyConnection:
    """Open a cursor with temporary tables of its own. With `is_serial`, it runs a query on one thread."""
    return _database(is_serial).cursor()


@cache
def _database(is_serial: bool) -> duckdb.DuckDBPyConnection:
    """Return the shared database. Opening one costs more than converting a small table."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL enable_external_file_cache = false")
    if is_serial:
        database.execute("SET threads = 1")
    return database
