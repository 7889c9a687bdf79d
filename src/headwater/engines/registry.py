"""From a connection's `type` to its engine."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from headwater.engines.protocol import Engine, Session
from headwater.errors import Position, did_you_mean, error

_ENGINES = {
    "duckdb": ("headwater.engines.duckdb.engine", "DuckDB", {"path", "settings"}),
    "postgres": (
        "headwater.engines.postgres.engine",
        "Postgres",
        {"url", "host", "port", "user", "password", "database", "sslmode"},
    ),
    "spark": ("headwater.engines.spark.engine", "Spark", {"remote", "master", "path", "catalog", "format", "settings"}),
    "jdbc": (
        "headwater.engines.jdbc.engine",
        "jdbc_engine",
        {"url", "driver", "jars", "user", "password", "dialect", "schema", "properties"},
    ),
    "snowflake": (
        "headwater.engines.snowflake.engine",
        "Snowflake",
        {"account", "user", "password", "private_key_file", "private_key_passphrase", "authenticator"}
        | {"role", "warehouse", "database", "host", "port", "protocol"},
    ),
    "bigquery": (
        "headwater.engines.bigquery.engine",
        "BigQuery",
        {"project", "location", "keyfile", "endpoint", "builders"},
    ),
}


def engine_for(
    name: str, kind: str, options: Mapping[str, Any], *, root: Path, timezone: str, position: Position | None
) -> Engine:
    if kind not in _ENGINES:
        hint = did_you_mean(kind, _ENGINES) or f"the types are {', '.join(_ENGINES)}"
        raise error(f"the connection `{name}` has the type `{kind}`, which is not supported", position, hint)
    module, class_name, keys = _ENGINES[kind]
    for key in options:
        if key not in keys:
            hint = did_you_mean(key, keys) or f"it takes {', '.join(sorted(keys))}"
            raise error(f"unknown key `{key}` in the connection `{name}`", position, hint)
    given = {key: value for key, value in options.items() if value is not None}
    engine: Engine = getattr(import_module(module), class_name)(name, given, root, timezone)
    return engine


@contextmanager
def in_memory_session(root: Path, timezone: str) -> Iterator[Session]:
    """An empty database that lasts as long as the block, whatever the project's connection is."""
    with engine_for("memory", "duckdb", {}, root=root, timezone=timezone, position=None).scratch_session() as session:
        session.execute(f"SET TimeZone = {session.literal(timezone)}")
        session.execute(f"SET file_search_path = {session.literal(str(root))}")
        yield session
