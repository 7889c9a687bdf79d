"""The forms of `headwater.yml`, a model's frontmatter and a seed's settings, as JSON Schema for editors.

They say which keys there are and what each holds. What only the whole project can tell is left to `compile`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, get_args

from headwater.project.settings.config_file import LINT_RULES
from headwater.project.settings.model import Every, Materialized, Strategy
from headwater.sql.dialects import DIALECTS

Schema = dict[str, Any]


def _said(description: str, schema: Schema) -> Schema:
    return {"description": description, **schema}


def _object(properties: dict[str, Schema], required: Collection[str] = ()) -> Schema:
    needed = {"required": list(required)} if required else {}
    return {"type": ["object", "null"], "properties": properties, "additionalProperties": False, **needed}


def _by_name(value: Schema) -> Schema:
    return {"type": ["object", "null"], "additionalProperties": value}


def _some(item: Schema) -> Schema:
    """Where a list is expected, one value will do."""
    return {"anyOf": [{"type": ["array", "null"], "items": item}, item]}


def _one_of(choices: Iterable[str]) -> Schema:
    return {"enum": list(choices)}


_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_PROSE: Schema = {"type": ["string", "number", "boolean", "null"]}
_TEXTS = _some(_TEXT)
_FLAG: Schema = {"type": "boolean"}
_FREE: Schema = {"type": ["object", "null"]}
_DURATION: Schema = {"type": "string", "pattern": r"^([0-9.]+ ?(ms|[smhdw]) ?)+$|\$\{"}
_DIALECT = _one_of(sorted(DIALECTS))
_STRATEGY = _one_of(get_args(Strategy))
_CHECKS = _some({"anyOf": [{"type": "string"}, {"type": "object", "minProperties": 1, "maxProperties": 1}]})

_DOCUMENTED = {
    "description": _said("What it is. It becomes a comment in the database.", _PROSE),
    "tags": _said("Words to select it by, or that flow downstream with its data.", _TEXTS),
    "meta": _said("Anything else, for your own tools.", _FREE),
    "checks": _said("Each a name, or a name with its arguments.", _CHECKS),
}
_COLUMN = {
    **_DOCUMENTED,
    "type": _said("A SQL type, which the values are cast to.", _TEXT),
    "removes_tags": _said("Tags that stop here, as when a value is hashed.", _TEXTS),
}
_POLICY = _said(
    "The roles that see its values, or the name of the engine's own policy.",
    {"anyOf": [{"type": "string"}, _object({"to": _TEXTS}, ["to"])]},
)
_FORMER_COLUMN = _said("Its former name, so that its stored values move with it.", _TEXT)
_FRESHNESS = _said(
    "How old its data may be.",
    _object(
        {
            "warn": _said("An age, such as 6h.", _DURATION),
            "error": _said("An age, such as 1d.", _DURATION),
            "column": _said("The column whose latest value counts. Default: `loaded_at`, or the last build.", _TEXT),
        }
    ),
)
_WRITE = {
    "strategy": _said("How new rows meet stored ones.", _STRATEGY),
    "key": _said("The columns that tell one row from another. Default: `primary_key`.", _TEXTS),
    "timestamp": _said("The column that says which row is newer.", _TEXT),
    "check": _said("For `scd2`: the columns whose change starts a version. Default: all.", _TEXTS),
    "filter": _said("A condition that limits which stored rows are looked at.", _TEXT),
    "deduplicate": _said("Keep one of identical incoming rows, or one row of each key.", _one_of(["rows", "key"])),
    "hard_deletes": _said("Delete or close the keys that no longer come.", _FLAG),
    "delete_when": _said("Delete or close the keys whose incoming row meets this condition.", _TEXT),
    "valid_from": _said("For `scd2`: another name for that column.", _TEXT),
    "valid_to": _said("For `scd2`: another name for that column.", _TEXT),
}
_INCREMENTAL = {
    "start": _said("Where the first interval begins, on the project's clock.", _TEXT),
    "time_column": _said("The column whose range a batch replaces.", _TEXT),
    "every": _said("The length of an interval. Default: day.", _one_of(get_args(Every))),
    "lookback": _said("How many intervals before the missing ones are built again.", {"type": "integer", "minimum": 0}),
    "batch_size": _said("The most intervals in one transaction.", {"type": "integer", "minimum": 1}),
}
_EXPORT = {
    "path": _said("A file or folder, here or on an object store. It may be a template.", _TEXT),
    "format": _said("Default: by the path's ending.", _TEXT),
    "single_file": _said("One file rather than a folder of parts.", _FLAG),
    "partition_by": _said("A folder for each value of these columns.", _TEXTS),
    "options": _said("Those of the format.", _FREE),
    "only": _said("Write the file and publish no table.", _FLAG),
}
_ROW_POLICY = {
    "name": _said("Its name in plans.", _TEXT),
    "predicate": _said("The condition on a row.", _TEXT),
    "to": _said("The roles that see those rows.", _TEXTS),
}
_STORED = {
    "name": _said("In place of the file's name.", _TEXT),
    "schema": _said("In place of its first folder.", _TEXT),
    "database": _said("In place of the connection's.", _TEXT),
    "connection": _said("Where its query runs.", _TEXT),
    "sink": _said("Where its result is stored, if elsewhere.", _TEXT),
    "enabled": _said("False leaves it out.", _FLAG),
    "versioned": _said("False stores it under its own name, and gives up rollback.", _FLAG),
    "owner": _said("Who answers for it.", _PROSE),
    **_DOCUMENTED,
    "columns": _said("By name.", _by_name(_object({**_COLUMN, "policy": _POLICY}))),
    "primary_key": _said("Checked before publishing, and declared where the engine can.", _TEXTS),
    "grants": _said("Who may read it.", _object({"select": _said("Roles.", _TEXTS)})),
    "row_policies": _said("Which roles see which rows.", _some(_object(_ROW_POLICY, _ROW_POLICY))),
}
_MODEL = {
    "materialized": _said("Default: view.", _one_of(kind for kind in get_args(Materialized) if kind != "seed")),
    **_STORED,
    "columns": _said("By name.", _by_name(_object({**_COLUMN, "policy": _POLICY, "renamed_from": _FORMER_COLUMN}))),
    "bypasses_policies": _said("Tables upstream whose policies it is meant not to repeat for its readers.", _TEXTS),
    "dialect": _said("In place of the project's.", _DIALECT),
    "template": _said("False leaves `{{`, `{%` and `{#` as they are.", _FLAG),
    "parse": _said("False for SQL that the engine accepts and Headwater cannot read.", _FLAG),
    "depends_on": _said("Parents that the SQL does not show.", _TEXTS),
    "write": _said("A strategy, alone or with its settings.", {"anyOf": [_STRATEGY, _object(_WRITE)]}),
    "incremental": _said("Build it by intervals of time.", _object(_INCREMENTAL, ["start"])),
    "on_schema_change": _said(
        "What a kept table does with other columns. Default: add.", _one_of(["none", "add", "all"])
    ),
    "forward_only": _said("New logic applies from now on, and the stored rows stay.", _FLAG),
    "protected": _said("Refuse a full refresh, and doing an interval again.", _FLAG),
    "partition_by": _said("Columns.", _TEXTS),
    "cluster_by": _said("Columns.", _TEXTS),
    "pre_sql": _said("Statements to run before the write.", _TEXTS),
    "post_sql": _said("Statements to run after the write.", _TEXTS),
    "timeout": _said("How long it may run, such as 10m.", _DURATION),
    "freshness": _FRESHNESS,
    "schedule": _said("A cron, or a name such as @daily: when it takes in new data.", _TEXT),
    "triggers": _said("Other DAGs to start afterwards.", _TEXTS),
    "renamed_from": _said("Its former name, so that its history moves with it.", _TEXT),
    "export": _said("Files to write from its rows.", _some(_object(_EXPORT, ["path"]))),
}
_NULL_VALUES = _said("Text that means NULL.", _some(_PROSE))
_READING = {
    "null_values": _NULL_VALUES,
    "separator": _said("One character, or the word tab. Default: detected.", _TEXT),
    "encoding": _said("Such as windows-1252.", _TEXT),
    "date_format": _said("Such as %d/%m/%Y.", _TEXT),
    "decimal_mark": _said("Default: detected.", _one_of([".", ","])),
}
_SEED = {**_STORED, **_READING, "sheet": _said("Which sheet of a workbook.", _TEXT)}
_SOURCE = {
    **_DOCUMENTED,
    "columns": _said(
        "Their types hold for text files, or stand in for an unreadable warehouse's.", _by_name(_object(_COLUMN))
    ),
    "connection": _said("Where it is, if not on its readers' connection.", _TEXT),
    "loaded_at": _said("The column that says when a row arrived.", _TEXT),
    "path": _said("Its files: a path or a pattern.", _TEXT),
    **_READING,
    "freshness": _FRESHNESS,
}
_EXPOSURE = {
    "reads": _said("Tables or columns.", _TEXTS),
    "description": _said("What it is.", _PROSE),
    "url": _said("Where it is.", _TEXT),
    "owner": _said("Who answers for it.", _PROSE),
}
_CONNECTION = {
    "type": _said("duckdb, postgres, spark, snowflake, bigquery or jdbc. Each has keys of its own.", _TEXT),
    "unenforced_policies": _said(
        "What to do with a policy that the engine cannot enforce.", _one_of(["warn", "error"])
    ),
}
_RULES = {
    "unknown_column": _said("Default: error.", _one_of(["warn", "error"])),
    "no_tags": _said("For a tag, the models that it may not reach.", _by_name(_TEXTS)),
    **{name: _said("A rule of `lint`.", {"enum": ["off", False, "warn", "error"]}) for name in LINT_RULES},
}
_ENVIRONMENT = {"connection": _said("In place of the first.", _TEXT), "vars": _said("Over the project's.", _FREE)}
_DEFAULTS = {key: form for key, form in (_SEED | _MODEL).items() if key not in ("name", "renamed_from")}
_PROJECT = {
    "name": _said("The project's name in the state.", _TEXT),
    "dialect": _said("What the models are written in. Default: the connection's own.", _DIALECT),
    "connections": _said(
        "By name. The first is the default.", _by_name({**_object(_CONNECTION, ["type"]), "additionalProperties": True})
    ),
    "state": _said("The connection that keeps the state. Default: the warehouse.", _TEXT),
    "vars": _said("Variables for templates.", _FREE),
    "default_env": _said("The environment when there is no --env. Default: prod.", _TEXT),
    "environments": _said("By name or pattern.", _by_name(_object(_ENVIRONMENT))),
    "environment_ttl": _said("How long an unused environment lasts. Default: 7d.", _DURATION),
    "versioned": _said("The default for each model.", _FLAG),
    "timezone": _said("The project's clock. Default: UTC.", _TEXT),
    "macro_paths": _said("More folders of macros.", _TEXTS),
    "defaults": _said("The settings of models and seeds, by folder.", _by_name(_object(_DEFAULTS))),
    "sources": _said("Tables that the project reads and does not build.", _by_name(_object(_SOURCE))),
    "exposures": _said("Readers outside the project.", _by_name(_object(_EXPOSURE, ["reads"]))),
    "rules": _said("How strict `compile` and `lint` are.", _object(_RULES)),
}
_DOCUMENTS = {
    "project": ("headwater.yml", _object(_PROJECT, ["name"])),
    "model": ("A model's frontmatter", _object(_MODEL)),
    "seed": ("A seed's settings", _object(_SEED)),
}


def json_schema(kind: str) -> Schema:
    """`project`, `model` or `seed`."""
    title, schema = _DOCUMENTS[kind]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **schema}
