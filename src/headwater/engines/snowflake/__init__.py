"""Snowflake."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headwater.engine_types import EngineType

_LOGIN = ("account", "user", "password", "private_key_passphrase", "authenticator", "role", "warehouse", "database")


def _address(options: Mapping[str, Any], root: Path, table: str) -> tuple[str, str]:
    return f"snowflake://{options.get('account') or 'default'}", table.upper()


ENGINE = EngineType(
    factory="headwater.engines.snowflake.engine:Snowflake",
    options=(*_LOGIN, "private_key_file", "host", "port", "protocol"),
    dialect="snowflake",
    address=_address,
    rank=4,
    imported_options=(*_LOGIN, "private_key_file"),
    dbt_options={key: key for key in (*_LOGIN, "host", "port")} | {"private_key_path": "private_key_file"},
    file_options=("private_key_file",),
)
