"""Any database that has a JDBC driver."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from headwater.engine_types import EngineType
from headwater.engines.postgres import DEFAULT_PORT as POSTGRES_PORT
from headwater.engines.urls import server_namespace

SYSTEM_SCHEMAS = ("information_schema", "pg_catalog")
BUILT_IN_FUNCTION_SCHEMAS = frozenset({*SYSTEM_SCHEMAS, "sys", "sysibm", "sysfun", "dbms_random"})
_LOGIN = ("url", "user", "password", "dialect", "driver")


def _address(options: Mapping[str, Any], root: Path, table: str) -> tuple[str, str]:
    url = str(options.get("url") or "")
    scheme = re.sub(r"(?s)^(?:jdbc:)?(\w*).*", r"\1", url).replace("postgresql", "postgres")
    return server_namespace(scheme, url, options, POSTGRES_PORT if scheme == "postgres" else None), table


ENGINE = EngineType(
    factory="headwater.engines.jdbc.engine:jdbc_engine",
    options=(*_LOGIN, "jars", "schema", "properties"),
    address=_address,
    rank=6,
    imported_options=_LOGIN,
)
