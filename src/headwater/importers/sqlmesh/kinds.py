"""A model's kind, cron and start, to how its table is written and when."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import Struct

from headwater.importers.converted import Report
from headwater.importers.crons import interval_of
from headwater.project.source_yaml import Located, as_list, without_empty

KEYS = frozenset({"kind", "cron", "cron_tz", "start", "interval_unit", "partitioned_by", "clustered_by"})

_PLAIN = {"view": "view", "full": "table", "embedded": "ephemeral", "managed": "materialized_view", "custom": "table"}
_SHARED = {"forward_only", "disable_restatement", "batch_size", "batch_concurrency", "lookback"}
_SHARED |= {"on_destructive_change", "on_additive_change", "partition_by_time_column", "dialect"}
_OF_VERSIONS = {"unique_key", "valid_from_name", "valid_to_name", "invalidate_hard_deletes"}
_BY_TIME = _OF_VERSIONS | {"updated_at_name", "updated_at_as_valid_from"}
_ARGUMENTS = {
    "view": {"materialized"},
    "incremental_by_time_range": {"time_column"},
    "incremental_by_unique_key": {"unique_key", "merge_filter"},
    "incremental_by_partition": set(),
    "incremental_unmanaged": {"insert_overwrite"},
    "scd_type_2": _BY_TIME,
    "scd_type_2_by_time": _BY_TIME,
    "scd_type_2_by_column": _OF_VERSIONS | {"columns", "execution_time_as_valid_from"},
}
_CURES = {
    "when_matched": "an upsert updates every column: select the stored value from {{ this }} where you need it",
    "auto_restatement_cron": "schedule `headwater run MODEL --start ...`, or set `lookback`",
    "auto_restatement_intervals": "schedule `headwater run MODEL --start ...`, or set `lookback`",
    "time_data_type": "cast the timestamp in the query: a version's times take its type",
    "updated_at_name": "a version starts at the run's clock, or set `timestamp` in place of `check`",
}
_ISO_FORMAT = re.compile(r"%Y-%m-%d( %H:%M:%S)?|yyyy-mm-dd", re.I)
_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_EPOCH = "'1970-01-01'"


class ModelKind(Struct, frozen=True):
    name: str
    arguments: Located


def kind_settings(
    kind: ModelKind, model: Located, dialect: str, reads_interval: bool, report: Report
) -> dict[str, Any]:
    """Return the settings for a model's kind. `model` has the values of the MODEL block, over the defaults."""
    arguments = kind.arguments
    if kind.name not in _ARGUMENTS and kind.name not in ("full", "embedded"):
        message = f"the kind {kind.name.upper()} has no equal, so this is a `{_PLAIN.get(kind.name, 'table')}`"
        report.unconverted(message, model.position("kind"), "check that this will do, or choose a `write` strategy")
    else:
        report.report_unread(arguments, _ARGUMENTS.get(kind.name, set()) | _SHARED, _CURES)
    if model.text("cron_tz") not in ("", "UTC"):
        hint = "write the cron in UTC; the project's `timezone` would move the intervals too"
        report.unconverted("a cron has no zone of its own", model.position("cron_tz"), hint)
    layout = {
        "partition_by": _columns(model, "partitioned_by", report),
        "cluster_by": _columns(model, "clustered_by", report),
    }
    if kind.name in _PLAIN or kind.name not in _ARGUMENTS:
        if reads_interval:
            hint = "move the filter to the models that read this one, or give it `incremental`"
            report.unconverted(
                "only a model that is built by interval has a start and an end", model.position("kind"), hint
            )
        materialized = "materialized_view" if arguments.get("materialized") else _PLAIN.get(kind.name, "table")
        return {} if materialized == "view" else {"materialized": materialized} | layout
    settings = layout | _write(kind, dialect, bool(layout["partition_by"]), report)
    if reads_interval or kind.name == "incremental_by_time_range":
        settings["incremental"] = _incremental(kind, model, report)
    keeps_history = kind.name.startswith(("scd", "incremental_unmanaged"))
    on_removal, on_addition = (arguments.text(f"on_{each}_change").lower() for each in ("destructive", "additive"))
    is_guarded = bool(arguments.get("disable_restatement", keeps_history))
    # SQLMesh still looks back in such a model, which `protected` would not.
    looks_back = "lookback" in settings.get("incremental", ())
    return settings | {
        "forward_only": True if arguments.get("forward_only") or (is_guarded and looks_back) else None,
        "protected": True if is_guarded and not looks_back else None,
        "on_schema_change": "none" if on_addition == "error" else "all" if on_removal in ("allow", "warn") else None,
    }


def _columns(holder: Located, key: str, report: Report) -> list[str]:
    if all(re.fullmatch(r"[\w ]+", name) for name in holder.names(key)):
        return holder.names(key)
    report.unconverted(
        f"`{key}` takes only columns", holder.position(key), "select the expression, and name that column"
    )
    return []


def _write(kind: ModelKind, dialect: str, is_partitioned: bool, report: Report) -> dict[str, Any]:
    arguments = kind.arguments
    if kind.name == "incremental_by_time_range":
        return {}
    if kind.name == "incremental_by_partition" or (arguments.get("insert_overwrite") and is_partitioned):
        return {"write": "overwrite_by_partition"}
    if kind.name == "incremental_unmanaged":
        return {"write": "overwrite" if arguments.get("insert_overwrite") else "append"}
    key = _columns(arguments, "unique_key", report)
    if kind.name == "incremental_by_unique_key":
        # SQLMesh matches keys with `=`. On DuckDB it joins several columns as text, which passes over a NULL.
        nulls = None if dialect == "duckdb" and key[1:] else "distinct"
        upsert = {"strategy": "upsert_by_key", "key": key, "filter": _filter(arguments, report), "null_keys": nulls}
        return {"write": without_empty(upsert)}
    is_by_column = kind.name == "scd_type_2_by_column"
    write = {
        "strategy": "scd2",
        "key": key,
        "timestamp": None if is_by_column else arguments.text("updated_at_name") or "updated_at",
        "check": [] if arguments.names("columns") == ["*"] else _columns(arguments, "columns", report),
        "hard_deletes": True if arguments.get("invalidate_hard_deletes") else None,
        "valid_from": arguments.text("valid_from_name"),
        "valid_to": arguments.text("valid_to_name"),
    }
    if arguments.get("updated_at_as_valid_from") or arguments.get("execution_time_as_valid_from"):
        return {"write": without_empty(write)}
    return {
        "write": without_empty(write),
        "post_sql": [_backdating(arguments.text("valid_from_name") or "valid_from", key, is_by_column)],
    }


def _backdating(start: str, key: list[str], is_by_column: bool) -> str:
    """Return a hook that backdates first versions.

    SQLMesh starts a key's first version in 1970: by time always, and by column in the first load.
    """
    update = f"update {{{{ this }}}} as v set {start} = {_EPOCH}\nwhere {start} > {_EPOCH}"
    if is_by_column:
        return f"-- The first load holds since 1970.\n{update} and {start} = (select min({start}) from {{{{ this }}}})"
    same_key = "".join(f"e.{name} = v.{name} and " for name in key)
    earlier = f"select 1 from {{{{ this }}}} as e where {same_key}e.{start} < v.{start}"
    return f"-- A key's first version holds since 1970.\n{update}\n  and not exists ({earlier})"


def _filter(arguments: Located, report: Report) -> str | None:
    condition = arguments.text("merge_filter")
    if re.search(r"(?i)\bsource\s*\.|\{\{", condition):
        hint = "filter incoming rows in the query, and stored ones with `filter` under `write`"
        report.unconverted(
            "this `merge_filter` reads more than the stored rows", arguments.position("merge_filter"), hint
        )
        return None
    return re.sub(r"(?i)\btarget\s*\.\s*", "", condition)


def _incremental(kind: ModelKind, model: Located, report: Report) -> dict[str, Any]:
    arguments = kind.arguments
    column, *form = as_list(arguments.get("time_column")) or [None]
    if column and not _ISO_FORMAT.fullmatch(str(form[0] if form else model.get("time_column_format") or "%Y-%m-%d")):
        hint = "select it as a date or a timestamp, and name that column"
        report.unconverted(
            "a time column in another format than ISO has no equal", arguments.position("time_column"), hint
        )
    every = model.text("interval_unit").lower() or interval_of(model.text("cron"))
    if every not in ("hour", "day", "month", "year"):
        report.unconverted("the shortest interval is an hour", model.position("cron"), "check that hours will do")
        every = "hour"
    timing = {"time_column": column, "start": _start(model, report), "every": None if every == "day" else every}
    return without_empty(timing | {key: arguments.get(key) or None for key in ("lookback", "batch_size")})


def _start(model: Located, report: Report) -> str:
    written = model.text("start")
    for form in (None, "%b %d %Y", "%B %d %Y", "%Y/%m/%d"):
        try:
            start = datetime.strptime(written.replace(",", ""), form) if form else datetime.fromisoformat(written)
            start = start.astimezone(UTC).replace(tzinfo=None) if start.tzinfo else start
        except (ValueError, OverflowError):
            continue
        return str(start).removesuffix(" 00:00:00")
    ago = re.fullmatch(r"(\d{1,3}) (day|week|month|year)s? ago", written)
    day = str(datetime.now(UTC).date() - timedelta(int(ago[1]) * _DAYS[ago[2]] if ago else 1))
    message = f"`start` is {f'`{written}`' if written else 'not given'}, and has to be a date: it is {day} now"
    report.unconverted(message, model.position("start"), "set `start` under `incremental` to the first day to build")
    return day
