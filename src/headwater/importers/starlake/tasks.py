"""A task's settings to a model's."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import Any

from headwater.importers.converted import Report
from headwater.importers.crons import interval_of
from headwater.project.source_yaml import Located, as_list, without_empty
from headwater.sql.dialects import dialect_facts
from headwater.sql.types import text_type

KEYS = frozenset(
    {"name", "domain", "table", "database", "sql", "writeStrategy", "write", "sink", "partition", "connectionRef"}
    | {"presql", "postsql", "parseSQL", "expectations", "attributes", "attributesDesc", "comment", "tags", "primaryKey"}
    | {"acl", "rls", "freshness", "schedule", "dagRef", "taskTimeoutMs", "syncStrategy"}
)
CURES = {
    "python": "write it with `@model`; see the page on custom code",
    "streams": "create the stream in a model with `materialized: script`",
    "dataset_triggering_strategy": "a model is built when any parent has new data: give it a `schedule` to wait",
    "assetTriggeringStrategy": "a model is built when any parent has new data: give it a `schedule` to wait",
    "types": "choose one `strategy` under `write`",
    "sharding": "use `partition_by`",
    "days": "delete old rows in `post_sql`",
}
_PRIMITIVES = {
    "string": "text",
    "long": "bigint",
    "int": "integer",
    "integer": "integer",
    "short": "smallint",
    "double": "double",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
}

_ADDED_UP = ("presql", "postsql", "expectations", "acl", "rls", "tags")
_NOT_INHERITED = ("name", "comment", "attributes", "sql")
_FILE_FORMATS = ("csv", "tsv", "json", "parquet", "avro", "orc", "xls", "xlsx")
_FILE_OPTIONS = {"header": "header", "delimiter": "separator", "sep": "separator", "compression": "compression"}
_OF_SINK = ("connectionRef", "partition", "clustering", "materializedView")
_OF_FILES = ("format", "path", "extension", "coalesce", "options")
_UNITS = ("s", "sec", "second", "m", "min", "minute", "h", "hour", "d", "day")


def over_default(task: Located, default: Located) -> Located:
    merged = task.with_values(
        {**{key: value for key, value in default.items() if key not in _NOT_INHERITED}, **without_empty(task)}
    )
    merged |= {key: [*as_list(default.get(key)), *as_list(task.get(key))] for key in _ADDED_UP}
    sink = task.mapping("sink") or default.mapping("sink")
    merged["sink"] = sink.with_values({**default.mapping("sink"), **task.mapping("sink")})
    return merged


def sql_type(primitive: str, dialect: str) -> str | None:
    type_ = _PRIMITIVES.get(primitive.lower())
    spelled = {"text": text_type(dialect), "double": dialect_facts(dialect).double_type.lower()}
    return spelled.get(type_ or "", type_)


def table_settings(task: Located, report: Report) -> dict[str, Any]:
    sink = task.mapping("sink")
    kind = {"view": "view", "materialized_view": "materialized_view", "true": "materialized_view"}.get(
        sink.text("materializedView").lower(), "table"
    )
    if kind != "table":
        for holder, key in ((task, "primaryKey"), (sink, "partition"), (sink, "clustering")):
            if holder.get(key):
                report.unconverted(f"`{key}` of a view is left out", holder.position(key), "set it in the frontmatter")
        return {"materialized": None if kind == "view" else kind}
    write = _write(task, report)
    return {
        "materialized": None if write else "table",
        "write": write,
        "primary_key": task.names("primaryKey"),
        "partition_by": sink.names("partition") or task.names("partition"),
        "cluster_by": sink.names("clustering"),
        "on_schema_change": {"none": "none", "all": "all"}.get(task.text("syncStrategy").lower()),
    }


def _write(task: Located, report: Report) -> Any:
    theirs = task.mapping("writeStrategy")
    # YAML 1.1 reads the key `on` as True.
    report.report_unread(theirs, ("type", "key", "timestamp", "queryFilter", "on", "True", "startTs", "endTs"), CURES)
    strategy = (theirs.text("type") or task.text("write") or "append").lower()
    if strategy in ("overwrite", "append"):
        return None if strategy == "overwrite" else strategy
    has_key = strategy != "overwrite_by_partition"
    keeps_one = "SOURCE" in (theirs.text("on") or theirs.text("True")).upper() and strategy != "delete_then_insert"
    write = {
        "strategy": strategy,
        "key": theirs.names("key") if has_key else None,
        "timestamp": theirs.text("timestamp") if strategy in ("scd2", "upsert_by_key_and_timestamp") else None,
        "deduplicate": "key" if keeps_one and has_key else None,
        "filter": theirs.text("queryFilter"),
        # Starlake matches keys with `=`.
        "null_keys": "distinct" if has_key else None,
    }
    if write["filter"]:
        message = "`queryFilter` limits the stored rows that are looked at; in Starlake 1.8 it has no effect"
        report.note(message, theirs.position("queryFilter"), "remove `filter` to look at all")
    if strategy == "scd2":
        write |= {
            "valid_from": theirs.text("startTs") or "sl_start_ts",
            "valid_to": theirs.text("endTs") or "sl_end_ts",
        }
        report.note(
            "a version starts at its `timestamp`, where Starlake notes the time of the run", theirs.position("type")
        )
    return write if len(write := without_empty(write)) > 1 else strategy


def interval_settings(task: Located, settings: dict[str, Any], report: Report) -> dict[str, Any]:
    """Return the settings for a query that reads `sl_start_date` or `sl_end_date`, which an orchestrator sets."""
    if not settings.get("write"):
        hint = "give the model `incremental` with a `time_column` and a `start`, or pass them with --var"
        report.unconverted("this query reads the dates of an orchestrator's interval", task.position(), hint)
        return {}
    every, start = interval_of(str(settings.get("schedule"))), datetime.now(UTC).date() - timedelta(days=1)
    hint = "set `start` under `incremental` to the first day to build"
    report.unconverted(f"Starlake has no first interval, so this model starts on {start}", task.position(), hint)
    return {
        "incremental": without_empty({"start": str(start), "every": {"day": None, "minute": "hour"}.get(every, every)})
    }


def export_settings(task: Located, name: str, is_on_files: bool, report: Report) -> dict[str, Any] | None:
    sink = task.mapping("sink")
    form = sink.text("format").lower() or sink.text("extension").lstrip(".").lower()
    if not (sink.get("path") or (is_on_files and form in _FILE_FORMATS)) or form not in ("", *_FILE_FORMATS):
        report.report_unread(sink, _OF_SINK, CURES | {"format": "set `format` on a Spark connection"})
        return None
    report.report_unread(sink, (*_OF_SINK, *_OF_FILES), CURES)
    options, is_single, form = sink.mapping("options"), sink.text("coalesce").lower() == "true", form or "parquet"
    report.report_unread(options, _FILE_OPTIONS, dict.fromkeys(options, "see the options in the page on exports"))
    path = sink.text("path") or f"datasets/business/{name.replace('.', '/')}"
    ending = f".{sink.text('extension').lstrip('.') or form}"
    if "." not in path.rpartition("/")[2]:
        path = path.rstrip("/") + (ending if is_single else "/")
    flags = {"true": True, "false": False}
    ours = {
        _FILE_OPTIONS[key]: flags.get(str(option), option) for key, option in options.items() if key in _FILE_OPTIONS
    }
    partitions = [] if is_single else sink.names("partition")
    return without_empty({"path": path, "format": form, "partition_by": partitions, "options": ours})


def access_settings(holder: Located, engine: str, report: Report) -> dict[str, Any]:
    def roles(entry: Located) -> list[str]:
        written = [each.strip() for names in entry.names("grants") for each in names.split(",")]
        if engine == "bigquery":
            return [re.sub("^sa:", "serviceAccount:", value) for value in written]
        return [re.sub(r"^(user|group|sa|serviceAccount|domain|role):", "", value) for value in written]

    readers = []
    for entry in holder.mappings("acl"):
        if re.fullmatch(r"(?i)select|(roles/(bigquery\.data)?)?viewer", entry.text("role")):
            readers += roles(entry)
        else:
            report.unconverted(
                f"`{entry.text('role')}` is not granted", entry.position(), "only `select` is: grant it by hand"
            )
    policies = [
        {"name": entry.text("name"), "predicate": entry.text("predicate") or "true", "to": roles(entry)}
        for entry in holder.mappings("rls")
    ]
    notes = {entry.text("name"): entry.text("description") for entry in holder.mappings("rls")}
    grants = without_empty({"select": list(dict.fromkeys(readers))})
    return {"grants": grants, "row_policies": policies, "meta": without_empty({"row_policies": without_empty(notes)})}


def columns(holder: Located, dialect: str, types: dict[str, str], report: Report, *, of_source: bool) -> dict[str, Any]:
    """Convert a table's attributes. `types` has the primitive type behind each of the project's own."""
    found = {}
    for entry in (*holder.mappings("attributes"), *holder.mappings("attributesDesc")):
        written = entry.text("type")
        type_ = None if entry.get("array") else sql_type(types.get(written, written), dialect)
        about = {"type": None if type_ else written, "foreign_key": entry.text("foreignKey")}
        column = {
            "description": entry.text("comment"),
            "type": type_,
            "tags": entry.names("tags"),
            "meta": without_empty(about),
        }
        if not of_source:
            report.report_unread(
                entry, ("name", "type", "array", "comment", "tags", "foreignKey", "accessPolicy", "required")
            )
            column |= {"policy": entry.text("accessPolicy"), "checks": ["not_null"] if entry.get("required") else []}
        if not entry.get("ignore"):
            found[entry.text("rename") or entry.text("name")] = without_empty(column)
    return found if of_source else without_empty(found)


def freshness(holder: Located, report: Report) -> dict[str, str]:
    ages, ours = holder.mapping("freshness"), {}
    for level in filter(ages.get, ("warn", "error")):
        found = re.fullmatch(r"(\d{1,9})\s*([a-z]+?)s?", ages.text(level).strip().lower())
        if found and found[2] in _UNITS:
            ours[level] = found[1] + found[2][0]
        else:
            report.unconverted(
                f"`{ages.text(level)}` is no length of time", ages.position(level), "write it as 6h or 2d"
            )
    return ours


def timeout(task: Located) -> str | None:
    written = task.text("taskTimeoutMs")
    return f"{-(-int(written) // 1000)}s" if re.fullmatch(r"[1-9]\d{0,15}", written) else written
