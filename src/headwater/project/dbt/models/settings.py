"""A node's config and properties, as the settings that our frontmatter would hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from headwater.durations import seconds_in
from headwater.errors import Position, Problem, did_you_mean, error
from headwater.project.dbt.models.writes import KEYS, refusal, write_settings
from headwater.project.dbt.reading.calls import call_in
from headwater.project.dbt.reading.configs import in_properties
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import Reading
from headwater.project.dbt.reading.values import HOOKS
from headwater.project.settings.forms import is_sql_type
from headwater.project.source_yaml import as_list, without_empty
from headwater.sql.columns import ColumnMap

_READ = frozenset(
    {"enabled", "alias", "schema", "database", "target_schema", "target_database", "tags", "meta", "grants", "contract"}
    | {"quoting", "column_types", "sql_header", *HOOKS, *KEYS}
)
_CHANGE_NO_ROWS = frozenset(
    {"group", "access", "persist_docs", "docs", "on_configuration_change", "concurrent_batches", "static_analysis"}
    | {"quote_columns", "fast", "freshness", "packages", "unlogged", "bind", "sort", "sort_type", "dist", "backup"}
    | {"query_tag", "snowflake_warehouse", "automatic_clustering", "tmp_relation_type", "labels", "labels_from_meta"}
    | {"file_format", "tblproperties", "liquid_clustered_by", "zorder", "python_version", "description"}
)
_CANNOT_RUN = {
    "merge_update_columns": "a merge updates every column: select the stored value from {{ this }} for the others",
    "merge_exclude_columns": "a merge updates every column: select the stored value from {{ this }} for these",
    "dbt_valid_to_current": "a current row's end is NULL: set it so before `adopt`, and mend its readers",
    **dict.fromkeys(
        ("merge_clauses", "merge_update_condition", "merge_insert_condition", "merge_on_using_columns", "plugin"),
        "do the same in the query, or in a hook",
    ),
    **dict.fromkeys(("merge_update_set_expressions", "merge_returning_columns"), "do the same in the query"),
}
_FULLY_KNOWN = ("duckdb", "postgres")
"""The adapters of which we know every config, so that dbt itself ignores any other."""
_MAY_READ = ("select", "roles/bigquery.dataViewer")
_UNITS = {"minute": "m", "hour": "h", "day": "d"}
_THIS = r"\{\{-?\s*this\s*-?\}\}"
_ROLE = r"""(?:(?:role|group)\s+)?(?:([^\W\d][\w$]*)|"([^"{}]+)"|'([^'{}]+)')"""
_GRANT = re.compile(
    rf"\s*grant\s+(?:select|`roles/bigquery\.dataViewer`)\s+on\s+(?:(?:table|view)\s+)?{_THIS}\s+to\s+"
    rf"(?P<roles>{_ROLE}(?:\s*,\s*{_ROLE})*)[\s;]*",
    re.IGNORECASE,
)
_ABOUT_ACCESS = re.compile(rf"(?is)\b(?:grant|revoke)\b[^;]*{_THIS}|{_THIS}[^;]*\bpolicy\b")


def model_settings(node: DbtNode, reading: Reading) -> dict[str, Any]:
    """Return the settings of a model, a seed or a snapshot, but for its tests. Raise if dbt's table cannot be had.

    `meta: {headwater: {...}}` adds any of our own settings.
    """
    config, scope = node.config, reading.scope
    if macro := reading.overriding_macro(node.materialized):
        what = f"the project's macro `{macro.name}` changes how its table is written, which cannot be run"
        raise error(
            f"{node.table.name}: {what}",
            Position(macro.path, macro.block.line),
            "do the same in hooks",
            code="unsupported",
        )
    for key in _CANNOT_RUN:
        if config.get(key) and (node.materialized in ("incremental", "snapshot", "external")):
            raise refusal(node, key, f"the config `{key}` cannot be run", _CANNOT_RUN[key])
    settings = documented(node, reading) | write_settings(node, scope) | _hooks_and_grants(node, scope.adapter)
    own = settings["meta"].pop("headwater", None)
    if str(node.table.database).lower() != str(scope.target["database"]).lower():
        settings["database"] = node.table.database
    settings["owner"] = owner if isinstance(owner := settings["meta"].get("owner"), str) else None
    if node.kind == "seed":
        settings |= {"read_as": "dbt", "separator": config.get("delimiter")}
        columns = ColumnMap[Any](settings["columns"])
        for name, type_ in config.mapping("column_types").items():
            settings["columns"].setdefault(columns.spelling(name) or name, {})["type"] = (
                str(type_).strip().lower() == "float" and scope.float_type
            ) or str(type_).strip()
    elif has_contract(node):
        _add_constraints(node, reading, settings)
    return without_empty(settings) | (own if isinstance(own, dict) else {})


def unknown_configs(node: DbtNode, reading: Reading) -> Iterator[Problem]:
    """Yield a problem for each config that neither we nor a template reads. It is an error where it might matter."""
    scope, known = reading.scope, _READ | _CHANGE_NO_ROWS | _CANNOT_RUN.keys()
    for key, hooks in zip(HOOKS, _hooks_and_grants(node, scope.adapter).values(), strict=False):
        if any(map(_ABOUT_ACCESS.search, hooks)):
            message = "this hook sets access on the stored table, and readers use the published view"
            yield Problem(message, node.position(key), "use `grants`, or policies under `meta.headwater`", "warning")
    for privilege in sorted(node.config.mapping("grants").keys() - {*_MAY_READ}) if scope.adapter != "duckdb" else ():
        message = f"`{privilege}` is not granted, as readers get a view that can only be read"
        yield Problem(message, node.position("grants"), "grant `select`", "warning")
    for key, value in node.config.values.items():
        if key in known or value in (None, [], {}) or reading.may_read_config(key, node):
            continue
        hint = did_you_mean(key, known) or "move it under `meta`"
        if scope.adapter in _FULLY_KNOWN or node.materialized == "ephemeral":
            yield Problem(f"the config `{key}` has no effect, in dbt or here", node.position(key), hint, "warning")
        else:
            yield refusal(node, key, f"the config `{key}` is not known, and could change its rows", hint).problems[0]


def documented(node: DbtNode, reading: Reading) -> dict[str, Any]:
    """Return a node's description, tags, `meta` and columns."""
    columns, spelled = dict[str, Any](), dict[str, str]()
    for entry in node.properties.mappings("columns"):
        name, config, type_ = entry.text("name").strip('"`'), in_properties(entry), entry.text("data_type")
        is_declared = has_contract(node) and is_sql_type(type_)
        columns.setdefault(spelled.setdefault(name.lower(), name), {}).update(
            without_empty(
                {
                    "description": reading.values.description(entry, node.package),
                    "type": type_ if is_declared else None,
                    "tags": config.names("tags"),
                    "meta": dict(config.mapping("meta")),
                }
            )
        )
    return {
        "description": reading.values.description(node.properties, node.package),
        "tags": node.config.names("tags"),
        "meta": node.config.mapping("meta") | without_empty({key: node.config.get(key) for key in ("group", "access")}),
        "columns": {name: column for name, column in columns.items() if name},
    }


def source_settings(node: DbtNode, reading: Reading) -> dict[str, Any]:
    """Return the settings of a source, but for its tests."""
    ages, column = node.config.mapping("freshness"), str(node.config.get("loaded_at_field") or "")
    limits = without_empty({level: _duration(ages.get(f"{level}_after")) for level in ("warn", "error")})
    plain = re.fullmatch(r"(\w+)(?:\s*::\s*timestamp\w*)?", column.strip(), re.IGNORECASE)
    if limits and (ages.get("filter") or not plain) and (column or node.config.get("loaded_at_query")):
        message = "this freshness is not checked, as that needs a plain column in `loaded_at_field` and no `filter`"
        reading.faults.problems.append(Problem(message, node.position("freshness"), severity="warning"))
    if len(limits) == 2 and (seconds_in(limits["warn"]) or 0) > (seconds_in(limits["error"]) or 0):
        del limits["warn"]
    # Not `loaded_at`: that would also promise that no row changes unless this column does.
    freshness = limits | {"column": plain[1]} if limits and plain and not ages.get("filter") else None
    return without_empty(documented(node, reading) | {"freshness": freshness})


def _duration(age: Any) -> str | None:
    is_set = isinstance(age, dict) and age.get("count") and str(age.get("period")) in _UNITS
    return f"{age['count']}{_UNITS[age['period']]}" if is_set else None


def _hooks_and_grants(node: DbtNode, adapter: str) -> dict[str, Any]:
    """Return the hooks. One that grants on `{{ this }}` becomes a grant, since readers get the published view."""
    if node.materialized == "ephemeral":
        return {}
    grants = node.config.mapping("grants")
    roles = [str(role) for key in _MAY_READ for role in as_list(grants.get(key))]
    hooks: dict[str, Any] = {"pre_sql": node.config.names("sql_header"), "post_sql": []}
    for kept, key in zip(hooks.values(), HOOKS, strict=True):
        for hook in filter(str.strip, node.config.names(key)):
            granted = [_GRANT.fullmatch(statement) for statement in hook.split(";") if statement.strip()]
            if all(granted):
                named = (each for grant in granted if grant for each in re.findall(_ROLE, grant["roles"], re.I))
                roles += [bare.lower() or quoted or text for bare, quoted, text in named]
            else:
                kept.append(hook)
    return hooks | {"grants": {"select": list(dict.fromkeys(roles))} if roles and adapter != "duckdb" else None}


def has_contract(node: DbtNode) -> bool:
    """Tell whether a node is a model whose contract is enforced."""
    return node.kind == "model" and bool(node.config.mapping("contract").get("enforced"))


def _add_constraints(node: DbtNode, reading: Reading, settings: dict[str, Any]) -> None:
    """Turn the constraints of a contract into checks, which hold on every engine."""
    checks = settings["checks"] = []
    for entry in (node.properties, *node.properties.mappings("columns")) if node.table.kind == "table" else ():
        for constraint in entry.mappings("constraints"):
            kind, on = constraint.get("type"), as_list(constraint.get("columns", entry.get("name")))
            to = reading.find(call_in(constraint.text("to")) or "source:", node.package)
            if kind == "primary_key":
                settings["primary_key"] = [*settings.get("primary_key", ()), *on]
            elif kind in ("not_null", "unique"):
                checks.append({kind: {"columns": on}})
            elif kind == "check":
                checks.append({"expression": {"sql": constraint.get("expression")}})
            elif kind == "foreign_key" and to and len(others := constraint.names("to_columns")) == 1:
                checks.append({"relationships": {"column": on[0], "to": to.name, "field": others[0]}})
