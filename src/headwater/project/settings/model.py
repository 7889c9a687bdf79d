"""A model's settings, with folder defaults applied and short forms written out.

They are stored in the warehouse's state, so a field's name, meaning and default never change.
"""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct

from headwater.digests import Canonical

Materialized = Literal["view", "table", "ephemeral", "materialized_view", "script", "seed"]
Strategy = Literal[
    "overwrite",
    "append",
    "upsert_by_key",
    "upsert_by_key_and_timestamp",
    "delete_then_insert",
    "overwrite_by_partition",
    "scd2",
]
Every = Literal["hour", "day", "week", "month", "year"]


class Check(Canonical, frozen=True):
    name: str
    arguments: dict[str, Any] = {}
    severity: Literal["error", "warn"] = "error"
    where: str | None = None
    mostly: float | None = None


class ColumnSettings(Canonical, frozen=True):
    description: str | None = None
    type: str | None = None
    tags: tuple[str, ...] = ()
    removes_tags: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    origins: tuple[str, ...] | None = None
    """A Python model's `from`."""
    policy: str | tuple[str, ...] | None = None
    """The name of the engine's own policy, or the roles that see the values."""
    meta: dict[str, Any] = {}
    renamed_from: str | None = None


class Write(Canonical, frozen=True):
    strategy: Strategy = "overwrite"
    key: tuple[str, ...] = ()
    timestamp: str | None = None
    check: tuple[str, ...] = ()
    filter: str | None = None
    deduplicate: Literal["rows", "key"] | None = None
    hard_deletes: bool = False
    delete_when: str | None = None
    valid_from: str = "valid_from"
    valid_to: str = "valid_to"


class Incremental(Canonical, frozen=True):
    start: str
    """`2024-01-31T00:00:00`, on the project's clock."""
    time_column: str | None = None
    every: Every = "day"
    lookback: int = 0
    batch_size: int | None = None


class Freshness(Canonical, frozen=True):
    """Ages in seconds."""

    warn: float | None = None
    error: float | None = None
    column: str | None = None


class RowPolicy(Struct, frozen=True):
    name: str
    predicate: str
    to: tuple[str, ...]


class Export(Canonical, frozen=True):
    path: str
    format: str | None = None
    single_file: bool | None = None
    partition_by: tuple[str, ...] = ()
    options: dict[str, Any] = {}
    only: bool = False


class Settings(Canonical, frozen=True):
    materialized: Materialized = "view"
    versioned: bool = True
    parse: bool = True
    depends_on: tuple[str, ...] = ()

    description: str | None = None
    owner: str | None = None
    tags: tuple[str, ...] = ()
    meta: dict[str, Any] = {}
    columns: dict[str, ColumnSettings] = {}
    checks: tuple[Check, ...] = ()
    freshness: Freshness | None = None
    schedule: str | None = None
    """A cron of five fields."""
    timeout: float | None = None
    """Seconds."""

    write: Write = Write()
    incremental: Incremental | None = None
    on_schema_change: Literal["none", "add", "all"] = "add"
    forward_only: bool = False
    protected: bool = False
    primary_key: tuple[str, ...] = ()
    partition_by: tuple[str, ...] = ()
    pre_sql: tuple[str, ...] = ()
    post_sql: tuple[str, ...] = ()
    renamed_from: str | None = None

    database: str | None = None
    connection: str | None = None
    sink: str | None = None
    cluster_by: tuple[str, ...] = ()
    grants: dict[str, tuple[str, ...]] = {}
    row_policies: tuple[RowPolicy, ...] = ()
    bypasses_policies: tuple[str, ...] = ()
    """The tables upstream whose policies this model is meant not to repeat."""
    export: tuple[Export, ...] = ()
    triggers: tuple[str, ...] = ()

    null_values: tuple[str, ...] = ()
    separator: str | None = None
    encoding: str | None = None
    date_format: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    sheet: str | None = None

    @property
    def is_published(self) -> bool:
        """Whether readers get it under its own name."""
        return self.materialized != "ephemeral" and not any(each.only for each in self.export)
