"""BigQuery."""

from __future__ import annotations

from headwater.engine_types import EngineType

_LOGIN = ("project", "location", "keyfile")

ENGINE = EngineType(
    factory="headwater.engines.bigquery.engine:BigQuery",
    options=(*_LOGIN, "endpoint", "builders"),
    dialect="bigquery",
    address=lambda _options, _root, table: ("bigquery", table),
    rank=5,
    imported_options=_LOGIN,
    dbt_options={key: key for key in _LOGIN} | {"database": "project", "api_endpoint": "endpoint"},
    file_options=("keyfile",),
)
