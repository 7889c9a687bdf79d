"""Postgres."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headwater.engine_types import EngineType
from headwater.engines.urls import server_namespace

DEFAULT_PORT = 5432
_URL_PARTS = ("host", "port", "user", "password", "database", "sslmode")


def _address(options: Mapping[str, Any], root: Path, table: str) -> tuple[str, str]:
    return server_namespace(
        "postgres", str(options.get("url") or ""), options, DEFAULT_PORT, has_properties=False
    ), table


ENGINE = EngineType(
    factory="headwater.engines.postgres.engine:Postgres",
    options=("url", *_URL_PARTS),
    dialect="postgres",
    address=_address,
    rank=2,
    imported_options=_URL_PARTS,
    dbt_options={key: key for key in _URL_PARTS} | {"dbname": "database", "pass": "password"},
)
