"""What a project may say, in a valid form, that nothing acts on yet. It is refused, never ignored."""

from __future__ import annotations

from headwater.errors import Position, error

NOT_YET = {
    # A setting, as `key` or as `key: value`.
    "`write: append`",
    "`write: upsert_by_key`",
    "`write: upsert_by_key_and_timestamp`",
    "`write: delete_then_insert`",
    "`write: overwrite_by_partition`",
    "`write: scd2`",
    "`materialized: script`",
    "`materialized: materialized_view`",
    "`incremental`",
    "`on_schema_change`",
    "`forward_only`",
    "`protected`",
    "`primary_key`",
    "`pre_sql`",
    "`post_sql`",
    "`timeout`",
    "`schedule`",
    "`renamed_from`",
    "`checks`",
    "`removes_tags`",
    "`freshness`",
    "`no_tags`",
    "`partition_by`",
    "`cluster_by`",
    "`grants`",
    "`row_policies`",
    "`policy`",
    "`export`",
    "`sink`",
    "`connection`",
    "`database`",
    "`triggers`",
    "`state`",
    "`type` on a model's column",
    # A kind of file.
    "a Python model",
    "a .parquet seed",
    "a .json seed",
    "a .jsonl seed",
    "a .xlsx seed",
}


def require_support(feature: str, position: Position) -> None:
    if feature in NOT_YET:
        raise error(f"{feature} is not supported yet", position)
