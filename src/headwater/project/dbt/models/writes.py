"""dbt's materializations, incremental strategies and snapshots, as `materialized`, `write` and `incremental`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from headwater.errors import HeadwaterError, error
from headwater.project.dbt.files.scope import Scope
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.source_yaml import as_list, without_empty
from headwater.sql.dialects import dialect_facts
from headwater.sql.tokens.lexer import blank_strings_and_comments
from headwater.sql.types import text_type

KEYS = frozenset(
    {"materialized", "incremental_strategy", "unique_key", "on_schema_change", "full_refresh", "partition_by"}
    | {"cluster_by", "incremental_predicates", "predicates", "event_time", "batch_size", "begin", "lookback"}
    | {"indexes", "transient", "partition_expiration_days", "require_partition_filter", "copy_grants"}
    | {"strategy", "updated_at", "check_cols", "hard_deletes", "invalidate_hard_deletes", "snapshot_meta_column_names"}
    | {"location", "format", "delimiter", "options"}
)
"""The config that is read here."""

_MERGING_ADAPTERS = ("snowflake", "bigquery", "databricks")
_STRATEGIES = {"merge": "upsert_by_key", "delete+insert": "delete_then_insert"}
_SCHEMA_CHANGES = {"fail": "none", "append_new_columns": None, "sync_all_columns": "all"}
"""Any other value is `ignore` to dbt, which then leaves a new column out and fails for a missing one."""
_NAME = r'(?:[^\W\d]\w*|"[^"]+"|`[^`]+`)'


def refusal(node: DbtNode, key: str, what: str, hint: str | None = None) -> HeadwaterError:
    """Return the error for a config that Headwater has no setting for, at the place where it is written."""
    return error(f"{node.table.name}: {what}", node.position(key), hint, code="unsupported")


def write_settings(node: DbtNode, scope: Scope) -> dict[str, Any]:
    """Return the settings that write the table as dbt does. Raise if none do."""
    config, kind, adapter = node.config, node.materialized, scope.adapter
    if kind in ("view", "ephemeral"):
        return {"materialized": kind}
    if kind == "seed":
        return without_empty({"indexes": _indexes(node, adapter)})
    is_cloud = adapter not in ("duckdb", "postgres")
    settings: dict[str, Any] = {
        "materialized": kind if kind == "materialized_view" else "table",
        "partition_by": _partition_columns(node, adapter) if is_cloud else None,
        "partitions": _partitions(node) if adapter == "bigquery" else None,
        "transient": config.get("transient") if adapter == "snowflake" else None,
        "cluster_by": [name for name in config.names("cluster_by") if re.fullmatch(r"\w+", name)] if is_cloud else None,
        "indexes": _indexes(node, adapter),
    }
    if node.kind == "snapshot":
        settings["write"] = _scd2(node, scope)
    elif kind == "incremental" and not config.get("full_refresh"):
        settings |= _incremental(node, scope, bool(settings["partition_by"]))
    elif (kind, adapter) == ("external", "duckdb"):
        settings["export"] = [_export(node, scope.target.get("external_root") or ".")]
    elif kind not in ("table", "incremental", "materialized_view"):
        hint = "use view, table, incremental or ephemeral, with hooks for the rest"
        raise refusal(node, "materialized", f"the materialization `{kind}` cannot be run", hint)
    return without_empty(settings)


def _indexes(node: DbtNode, adapter: str) -> list[dict[str, Any]]:
    """Return the indexes on plain columns. One on an expression changes no row, unless it is unique."""
    converted = []
    for index in as_list(node.config.get("indexes")) if adapter in ("duckdb", "postgres") else ():
        given = index if isinstance(index, dict) else {}
        columns = [str(column).strip() for column in as_list(given.get("columns"))]
        if not (columns and all(re.fullmatch(_NAME, column) for column in columns)):
            raise refusal(node, "indexes", "an index on an expression cannot be made", "create it in a `post_hook`")
        converted.append({"columns": [column.strip('"`') for column in columns], "unique": bool(given.get("unique"))})
    return converted


def _export(node: DbtNode, folder: str) -> dict[str, Any]:
    """Return the file of dbt-duckdb's `external`. Its readers get a table with the same rows."""
    config, options = node.config, dict(node.config.mapping("options"))
    format_ = options.pop("format", config.get("format"))
    path = config.get("location") or f"{folder}/{node.table.identifier}.{format_ or 'parquet'}".removeprefix("./")
    by = [name.strip() for name in str(options.pop("partition_by", "")).strip("()").split(",") if name.strip()]
    names = {"delimiter": "separator", "codec": "compression"}
    given = {names.get(key, key): value for key, value in options.items() if key != "overwrite_or_ignore"}
    given |= without_empty({"separator": config.get("delimiter")})
    format_ = format_ or (None if re.search(r"\.(csv|json|parquet)(\.\w+)?$", path) else "parquet")
    if format_ == "json" or path.endswith(".json"):
        given.setdefault("array", False)
    return without_empty({"path": path, "format": format_, "partition_by": by, "options": given})


def _incremental(node: DbtNode, scope: Scope, is_partitioned: bool) -> dict[str, Any]:
    config, adapter = node.config, scope.adapter
    settings: dict[str, Any] = {"on_schema_change": _SCHEMA_CHANGES.get(str(config.get("on_schema_change")), "widen")}
    is_never_refreshed = config.get("full_refresh") is False or None
    usual = "merge" if adapter in _MERGING_ADAPTERS else "append" if adapter == "spark" else "delete+insert"
    strategy = usual if config.get("incremental_strategy") in (None, "default") else config.get("incremental_strategy")
    if strategy == "microbatch":
        intervals = {"time_column": config.get("event_time"), "start": str(config.get("begin"))}
        lookback = 1 if config.get("lookback") is None else config.get("lookback")
        # dbt runs the query once for each batch, and a query may count on that.
        intervals |= {"every": config.get("batch_size"), "lookback": lookback, "batch_size": 1}
        # Not `protected`, which would do away with the lookback.
        return settings | {"incremental": intervals | {"include_current": True}, "forward_only": is_never_refreshed}
    settings["protected"] = is_never_refreshed
    if strategy == "insert_overwrite" and is_partitioned and adapter != "snowflake":
        return settings | {"write": "overwrite_by_partition"}
    if strategy not in ("append", *_STRATEGIES):
        hint = "use append, merge, delete+insert or microbatch, or insert_overwrite with `partition_by`"
        raise refusal(node, "incremental_strategy", f"the strategy `{strategy}` cannot be run", hint)
    if strategy == "append" or not (key := _columns(node, "unique_key")):
        return settings | {"write": "append"}
    calls_equals = strategy == "merge" and adapter != "duckdb" and isinstance(config.get("unique_key"), str)
    write = {"strategy": _STRATEGIES[strategy], "key": key, "filter": _filter(node)}
    return settings | {"write": without_empty(write | _null_keys(node, scope, calls_equals=calls_equals))}


def _null_keys(node: DbtNode, scope: Scope, *, calls_equals: bool) -> dict[str, str]:
    """Return whether a NULL in a key matches. `calls_equals` says that dbt compares this key by its macro `equals`."""
    skips_nulls = scope.adapter in ("duckdb", "postgres") and all(
        re.match(r"(?i)\s*concat", key) for key in node.config.names("unique_key")
    )
    return {} if skips_nulls or (calls_equals and scope.are_nulls_equal) else {"null_keys": "distinct"}


def _filter(node: DbtNode) -> str:
    key = "incremental_predicates" if node.config.get("incremental_predicates") else "predicates"
    conditions = [re.sub(r"(?i)\bDBT_INTERNAL_DEST\.", "", name) for name in node.config.names(key)]
    if any(re.search(r"(?i)DBT_IN\w+\.", condition) for condition in conditions):
        raise refusal(node, key, "a predicate on the incoming rows cannot be run", "filter them in the query")
    return " and ".join(f"({condition})" if conditions[1:] else condition for condition in conditions)


def _columns(node: DbtNode, key: str) -> list[str]:
    """Return the columns that a key names. An expression that joins columns as text counts as the list of them."""
    columns = []
    for written in node.config.names(key):
        code = re.sub(
            r"(?i)\bconcat(_ws)?\b|::\s*(text|varchar|string)\b|[()']", " ", blank_strings_and_comments(written)
        )
        parts = [part.strip() for part in code.replace("||", ",").split(",") if part.strip()]
        if not all(re.fullmatch(_NAME, part) for part in parts) or re.search(r"\b(?!concat)\w+\s*\(", written, re.I):
            hint = f"select `{written}` as a column, and name that"
            raise refusal(node, key, f"`{key}` is an expression, and only columns can be", hint)
        columns += [part.strip('"`') for part in parts]
    return columns


def _partition_columns(node: DbtNode, adapter: str) -> list[str]:
    if not (by := node.config.mapping("partition_by")):
        return _columns(node, "partition_by")
    is_range = str(by.get("data_type", "date")).lower() != "date" or str(by.get("granularity", "day")).lower() != "day"
    replaces = (node.materialized, node.config.get("incremental_strategy")) == ("incremental", "insert_overwrite")
    if by.get("time_ingestion_partitioning") or (is_range and (replaces or adapter != "bigquery")):
        hint = "select the day, month or range as a column of its own, and partition by that"
        raise refusal(node, "partition_by", "a partition is one value of a column, not a range", hint)
    return [str(each) for each in as_list(by.get("field"))]


def _partitions(node: DbtNode) -> dict[str, Any]:
    by, days = node.config.mapping("partition_by"), node.config.get("partition_expiration_days")
    every, bounds = str(by.get("granularity", "day")).lower(), by.get("range")
    options: dict[str, Any] = {"every": every != "day" and every, "expire_after": days and f"{days}d"}
    if isinstance(bounds, Mapping):
        options = {"range": {"start": bounds.get("start"), "end": bounds.get("end"), "step": bounds.get("interval")}}
    options["require_filter"] = node.config.get("require_partition_filter")
    return {key: value for key, value in options.items() if value and by}


def _meta_column(node: DbtNode, name: str) -> str:
    return str(node.config.mapping("snapshot_meta_column_names").get(name) or name)


def _scd2(node: DbtNode, scope: Scope) -> dict[str, Any]:
    config = node.config
    by_time, deletes = config.get("strategy") == "timestamp", config.get("hard_deletes")
    if config.get("strategy") not in ("timestamp", "check"):
        raise refusal(node, "strategy", "this snapshot strategy cannot be run", "use `timestamp` or `check`")
    if missing := [key for key in ("unique_key", "updated_at" if by_time else "check_cols") if not config.get(key)]:
        raise refusal(node, "strategy", f"this snapshot needs `{missing[0]}`")
    if deletes == "new_record":
        hint = "use `invalidate`: `headwater changes` then shows the deletions"
        raise refusal(node, "hard_deletes", "`hard_deletes: new_record` cannot be run", hint)
    if config.get("updated_at") and not by_time:
        hint = "remove it to start a version at the run's clock, or use the strategy `timestamp`"
        raise refusal(node, "updated_at", "`updated_at` beside `check_cols` cannot be run", hint)
    added, checks_all = (
        [_meta_column(node, name) for name in ("dbt_scd_id", "dbt_updated_at")],
        config.get("check_cols") == "all",
    )
    return without_empty(
        {
            "strategy": "scd2",
            "key": _columns(node, "unique_key"),
            "timestamp": added[1] if by_time else None,
            "check": [] if by_time or checks_all else _columns(node, "check_cols"),
            "ignore": added if checks_all and not by_time else [],
            "hard_deletes": deletes == "invalidate" or config.get("invalidate_hard_deletes") or None,
            "valid_from": _meta_column(node, "dbt_valid_from"),
            "valid_to": _meta_column(node, "dbt_valid_to"),
            **_null_keys(node, scope, calls_equals=isinstance(config.get("unique_key"), list)),
        }
    )


def with_snapshot_columns(node: DbtNode, dialect: str) -> str:
    """Return a snapshot's template with the two columns that dbt adds beside the dates. Its lines stay in place."""
    by_time = node.config.get("strategy") == "timestamp"
    clock = "cast('{{ run_started_at.strftime(\"%Y-%m-%d %H:%M:%S\") }}' as timestamp)"
    time, text = str(node.config.get("updated_at")) if by_time else clock, text_type(dialect, "varchar")
    parts = (f"coalesce(cast({each} as {text}), '')" for each in (*node.config.names("unique_key"), time))
    hashed = dialect_facts(dialect).md5_hex.format(" || '|' || ".join(parts))
    added = f"{hashed} as {_meta_column(node, 'dbt_scd_id')}, {time} as {_meta_column(node, 'dbt_updated_at')}"
    return f"with current_rows as ({node.template}\n) select *, {added} from current_rows"
