"""The form of each setting, read alone. How settings go together is in `layers`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, cast, get_args

from headwater.errors import Position, did_you_mean, error
from headwater.project.settings import fields as nodes
from headwater.project.settings.exports import form_of
from headwater.project.settings.fields import (
    Reader,
    YamlNode,
    by_name,
    each,
    entries,
    fields,
    flag,
    one_of,
    prose,
    text,
    texts,
)
from headwater.project.settings.model import (
    Check,
    ColumnSettings,
    Every,
    Export,
    Freshness,
    Incremental,
    Materialized,
    RowPolicy,
    Strategy,
    Write,
)
from headwater.sql.dialects import DIALECTS

CRON_NAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_WRITE_OPTIONS = {
    "overwrite": set(),
    "append": {"key", "deduplicate"},
    "upsert_by_key": {"key", "filter", "deduplicate", "hard_deletes", "delete_when"},
    "upsert_by_key_and_timestamp": {"key", "timestamp", "filter", "deduplicate", "hard_deletes", "delete_when"},
    "delete_then_insert": {"key", "filter", "deduplicate"},
    "overwrite_by_partition": {"key", "filter", "deduplicate"},
    "scd2": set(Write.__struct_fields__),
}
_SQL_TYPE = re.compile(r"[A-Za-z][\w ,()<>\[\]:]{0,500}")
_LISTS_OF_VALUES = ("values", "is_in", "pairs")


def dialect(node: YamlNode) -> str:
    name = text(node).lower()
    if name not in DIALECTS:
        hint = did_you_mean(name[:60], DIALECTS) or f"the dialects are {', '.join(sorted(DIALECTS))}"
        raise node.must_be("a known dialect", hint)
    return name


def null_values(node: YamlNode) -> tuple[str, ...]:
    return (node.written,) if node.value is None and node.written else each(node, nodes.any_text)


def freshness(node: YamlNode) -> Freshness:
    ages = Freshness(**fields(node, {"warn": nodes.duration, "error": nodes.duration, "column": text}))
    if not (ages.warn or ages.error):
        raise error("`freshness` needs `warn` or `error`", node.key_position, "such as {warn: 6h, error: 1d}")
    if ages.warn and ages.error and ages.warn > ages.error:
        raise error("`freshness` would fail before it warns", node.key_position, "make `warn` the shorter age")
    return ages


def free_form(node: YamlNode) -> dict[str, Any]:
    return by_name(node, YamlNode.plain)


def checks(node: YamlNode) -> tuple[Check, ...]:
    return each(node, _check)


def source_columns(node: YamlNode) -> dict[str, ColumnSettings]:
    return _columns(node, {})


def _columns(node: YamlNode, readers: Mapping[str, Reader]) -> dict[str, ColumnSettings]:
    def column(child: YamlNode) -> ColumnSettings:
        if isinstance(child.value, str):
            raise child.must_be("a mapping", "write {description: ...} or {type: ...}")
        values = fields(child, _COLUMN | dict(readers))
        return ColumnSettings(origins=values.pop("from", None), **values)

    seen: dict[str, str] = {}
    for name, child in entries(node).items():
        if seen.setdefault(name.casefold(), name) != name:
            raise error(f"the column `{name}` is given twice", child.key_position, "case does not count in names")
    return by_name(node, column)


def _check(node: YamlNode) -> Check:
    if isinstance(node.value, str):
        return Check(text(node))
    if not isinstance(node.value, dict) or len(node.value) != 1:
        hint = "such as not_null, or {between: {min: 0, severity: warn}}"
        raise error("a check is a name, or one name with its arguments", node.position, hint)
    ((name, body),) = node.value.items()
    readers: dict[str, Reader] = {"severity": one_of("error", "warn"), "where": text, "mostly": _share}
    if name.removeprefix("expect_") == "column_values_to_match_regex":
        readers["mostly"] = _share_or_percent
    values = by_name(body, lambda child: readers.get(child.key, _argument)(child))
    common = {key: values.pop(key) for key in readers if key in values}
    return Check(name, values, **common)


def _argument(node: YamlNode, *, is_listed: bool = False) -> Any:
    """What would lose its spelling or its digits stays text, and the check reads that by the type of its column."""
    if isinstance(node.value, list):
        return [_argument(item, is_listed=is_listed or node.key in _LISTS_OF_VALUES) for item in node.value]
    is_code = re.fullmatch(r"0[0-9]+", node.written)
    is_respelled = is_listed and isinstance(node.value, bool | float) and str(node.value).lower() != node.written
    is_rounded = isinstance(node.value, float) and Decimal(node.written) != Decimal(repr(node.value))
    return node.written if is_code or is_respelled or is_rounded else node.plain()


def _share_or_percent(node: YamlNode) -> float:
    """Starlake gives this one check a percent."""
    return float(f"{node.value}e-2") if isinstance(node.value, int | float) and 1 < node.value <= 100 else _share(node)


def _share(node: YamlNode) -> float:
    if isinstance(node.value, bool) or not isinstance(node.value, int | float) or not 0 <= node.value <= 1:
        raise node.must_be("a share from 0 to 1")
    return float(node.value)


def _sql_type(node: YamlNode) -> str:
    written = text(node)
    if not is_sql_type(written):
        raise node.must_be("a SQL type", 'inside {...}, a type with a comma needs quotes: "decimal(10, 2)"')
    return written


def is_sql_type(written: str) -> bool:
    return bool(_SQL_TYPE.fullmatch(written)) and _is_one_bracketed_item(written)


def _is_one_bracketed_item(written: str) -> bool:
    depth = 0
    for character in written:
        depth += (character in "(<[") - (character in ")>]")
        if depth < 0 or (character == "," and depth == 0):
            return False
    return depth == 0


def _policy(node: YamlNode) -> str | tuple[str, ...]:
    if isinstance(node.value, dict):
        return tuple(fields(node, {"to": _roles}, required=["to"])["to"])
    return text(node)


def _materialized(node: YamlNode) -> str:
    return one_of(*(kind for kind in get_args(Materialized) if kind != "seed"))(node)


def _strategy(node: YamlNode) -> Strategy:
    return cast(Strategy, one_of(*get_args(Strategy))(node))


def _write(node: YamlNode) -> Write:
    if not isinstance(node.value, dict):
        return Write(_strategy(node))
    write = Write(**fields(node, _WRITE))
    for key, child in node.value.items():
        if key != "strategy" and key not in _WRITE_OPTIONS[write.strategy]:
            users = ", ".join(strategy for strategy, options in _WRITE_OPTIONS.items() if key in options)
            raise error(f"`{key}` does nothing under `{write.strategy}`", child.key_position, f"it is for {users}")
    return write


def _moment(node: YamlNode) -> str:
    try:
        moment = datetime.fromisoformat(text(node))
    except ValueError:
        raise node.must_be("a date such as 2024-01-31, or a time such as 2024-01-31 06:00") from None
    if moment.tzinfo:
        raise node.must_be("a time without a zone", "it is read in the project's `timezone`")
    if not 100 <= moment.year < 9000:
        raise node.must_be("in a year from 100 to 8999")
    return moment.isoformat(timespec="seconds")


def cron_named(written: str) -> str:
    """Five fields, or else a ValueError that says which is wrong, if one is."""
    from cronsim import CronSim, CronSimError

    cron = CRON_NAMES.get(written, written)
    if len(cron.split()) != 5:
        raise ValueError
    try:
        CronSim(cron, datetime(2000, 1, 1))
    except CronSimError as failure:
        raise ValueError(str(failure).lower()) from None
    return cron


def _schedule(node: YamlNode) -> str:
    try:
        return cron_named(text(node))
    except ValueError as failure:
        raise node.must_be("a cron of five fields, or a name such as @daily", str(failure) or None) from None


def _dag_name(node: YamlNode) -> str:
    if not re.fullmatch(r"[\w.-]{1,250}", text(node)):
        raise node.must_be("the name of a DAG", "that is at most 250 letters, digits, dots, dashes and underscores")
    return text(node)


def _database(node: YamlNode) -> str:
    if "." in text(node) or not text(node).isprintable():
        raise node.must_be("a name without a dot")
    return text(node)


def _roles(node: YamlNode) -> tuple[str, ...]:
    roles = texts(node)
    if not all(role.isprintable() for role in roles):
        raise node.must_be("names without invisible characters")
    return roles


def _row_policies(node: YamlNode) -> tuple[RowPolicy, ...]:
    policies = each(node, _row_policy)
    if len({policy.name.casefold() for policy in policies}) < len(policies):
        raise error("two row policies have one name", node.key_position, "rename one")
    return policies


def _row_policy(node: YamlNode) -> RowPolicy:
    readers: dict[str, Reader] = {"name": text, "predicate": text, "to": _roles}
    return RowPolicy(**fields(node, readers, required=readers))


def _export(node: YamlNode) -> Export:
    readers: dict[str, Reader] = {
        "path": text,
        "format": text,
        "single_file": flag,
        "partition_by": texts,
        "options": lambda options: by_name(options, YamlNode.plain),
        "only": flag,
    }
    export = Export(**fields(node, readers, required=["path"]))
    if re.match(r"\w+://(?:[^/@]*:[^/@]*@|.*\?.*=)", export.path):
        raise error("an export's path may not hold credentials", Position(node.position.file), "put them in .env")
    form_of(export, node.position)
    return export


def _separator(node: YamlNode) -> str:
    separator = {"tab": "\t", "\\t": "\t"}.get(node.written, node.written)
    if len(separator) != 1 or separator in '"\r\n\0':
        raise node.must_be('one character in quotes, such as ";", or the word tab')
    return separator


def _encoding(node: YamlNode) -> str:
    try:
        "a".encode(text(node))
    except (LookupError, ValueError):
        raise node.must_be("an encoding such as utf-8, utf-16 or windows-1252") from None
    return text(node)


def _date_format(node: YamlNode) -> str:
    written = text(node)
    try:
        if datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(written), written).year == 2001:
            return written
    except (ValueError, re.error):
        pass
    raise node.must_be('a pattern such as "%d/%m/%Y"')


_COLUMN: dict[str, Reader] = {
    "description": prose,
    "type": _sql_type,
    "tags": texts,
    "removes_tags": texts,
    "checks": checks,
    "meta": free_form,
}
_MODEL_COLUMN: dict[str, Reader] = {"policy": _policy, "renamed_from": text}
_WRITE: dict[str, Reader] = {
    "strategy": _strategy,
    "key": texts,
    "timestamp": text,
    "check": texts,
    "filter": text,
    "deduplicate": one_of("rows", "key"),
    "hard_deletes": flag,
    "delete_when": text,
    "valid_from": text,
    "valid_to": text,
}
_INCREMENTAL: dict[str, Reader] = {
    "start": _moment,
    "time_column": text,
    "every": one_of(*get_args(Every)),
    "lookback": nodes.whole_number(0),
    "batch_size": nodes.whole_number(1),
}
_SHARED: dict[str, Reader] = {
    "name": text,
    "schema": text,
    "database": _database,
    "connection": text,
    "sink": text,
    "enabled": flag,
    "versioned": flag,
    "description": prose,
    "owner": prose,
    "tags": texts,
    "meta": free_form,
    "checks": checks,
    "primary_key": texts,
    "grants": lambda node: fields(node, {"select": _roles}),
    "row_policies": _row_policies,
}
MODEL_KEYS: dict[str, Reader] = {
    **_SHARED,
    "materialized": _materialized,
    "dialect": dialect,
    "template": flag,
    "parse": flag,
    "depends_on": texts,
    "columns": lambda node: _columns(node, _MODEL_COLUMN),
    "bypasses_policies": texts,
    "write": _write,
    "incremental": lambda node: Incremental(**fields(node, _INCREMENTAL, required=["start"])),
    "on_schema_change": one_of("none", "add", "all"),
    "forward_only": flag,
    "protected": flag,
    "partition_by": texts,
    "cluster_by": texts,
    "pre_sql": texts,
    "post_sql": texts,
    "timeout": nodes.duration,
    "freshness": freshness,
    "schedule": _schedule,
    "triggers": lambda node: each(node, _dag_name),
    "renamed_from": text,
    "export": lambda node: each(node, _export),
}
PYTHON_KEYS = MODEL_KEYS | {"columns": lambda node: _columns(node, _MODEL_COLUMN | {"from": texts})}
SEED_KEYS: dict[str, Reader] = {
    **_SHARED,
    "columns": lambda node: _columns(node, {"policy": _policy}),
    "null_values": null_values,
    "separator": _separator,
    "encoding": _encoding,
    "date_format": _date_format,
    "decimal_mark": one_of(".", ","),
    "sheet": text,
}
DEFAULT_KEYS = {key: reader for key, reader in (SEED_KEYS | MODEL_KEYS).items() if key not in ("name", "renamed_from")}
SEED_DEFAULTS = SEED_KEYS.keys() - {"description", "columns", "checks", "primary_key", "row_policies", "connection"}
"""The folder defaults that reach seeds. The others describe the shape of models."""
