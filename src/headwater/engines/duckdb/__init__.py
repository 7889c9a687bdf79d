"""DuckDB."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headwater.engine_types import EngineType


def _address(options: Mapping[str, Any], root: Path, table: str) -> tuple[str, str]:
    return f"duckdb://{(root / str(options.get('path') or ENGINE.default_path)).as_posix()}", table


def _with_a_file(connection: dict[str, Any]) -> dict[str, Any]:
    is_in_memory = connection.get("path") in (None, ":memory:")
    return connection | {"path": ENGINE.default_path} if is_in_memory else connection


_OPTIONS = ("path", "settings")

ENGINE: EngineType = EngineType(
    factory="headwater.engines.duckdb.engine:DuckDB",
    options=_OPTIONS,
    dialect="duckdb",
    default_path="warehouse.duckdb",
    unenforced_policies="warn",
    address=_address,
    rank=1,
    imported_options=_OPTIONS,
    dbt_options={key: key for key in _OPTIONS},
    complete_import=_with_a_file,
)
