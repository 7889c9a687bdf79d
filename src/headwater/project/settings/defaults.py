"""Lays a file's own settings over its folders' defaults, and checks the result as a whole."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from headwater.project.settings.fields import Faults, Reader, YamlNode, by_name, field
from headwater.project.settings.model import MODEL_KEYS, Materialized, Settings

_IMPLY_TABLE = [key for key, setting in MODEL_KEYS.items() if setting.table == "implies"]
_TABLE_ONLY = [key for key, setting in MODEL_KEYS.items() if setting.table != "any"]
_NEED_KEY = ("upsert_by_key", "upsert_by_key_and_timestamp", "delete_then_insert", "scd2")


class Given(Struct, frozen=True):
    """A valid setting, and where it was written."""

    value: Any
    node: YamlNode


Layer = dict[str, Given]


def read_layer(node: YamlNode, readers: Mapping[str, Reader]) -> Layer:
    """Read the settings of one file or one folder, each with the node that it was written in."""
    return by_name(node, lambda child: Given(field(child, readers), child))


def flatten(layers: Sequence[Layer]) -> Layer:
    """Merge layers key by key. Later ones win."""
    return {key: given for layer in layers for key, given in layer.items()}


def combine(layers: Sequence[Layer], *, materialized: Materialized, versioned: bool) -> Settings:
    """Return the settings that the layers add up to. The keyword arguments are the defaults."""
    faults = Faults()
    chosen: Layer = {}
    for layer in layers:
        if "materialized" in layer:
            materialized = layer["materialized"].value
        elif any(key in layer for key in _IMPLY_TABLE) or ("sink" in layer and materialized == "view"):
            materialized = "table"
        chosen |= layer
    if materialized not in ("table", "materialized_view"):
        # What a folder says about its tables does not bind the one view among them.
        chosen = {key: given for key, given in chosen.items() if key not in _TABLE_ONLY or key in layers[-1]}
    if not (chosen.get("partition_by") and chosen["partition_by"].value) and "partitions" not in (layers or [{}])[-1]:
        # Nor does what it says about partitions bind a table that has none.
        chosen.pop("partitions", None)
    values = {key: given.value for key, given in chosen.items() if key in Settings.__struct_fields__}
    settings = Settings(**{"versioned": versioned, **values, "materialized": materialized})
    if any(export.only for export in settings.export):
        # It has no published name to stand under.
        settings = replace(settings, versioned=True)
    if not settings.write.key and (settings.write.strategy in _NEED_KEY or settings.write.deduplicate == "key"):
        settings = replace(settings, write=replace(settings.write, key=settings.primary_key))
    for key, message, hint in _conflicts(settings, chosen):
        faults.add(message, chosen[key].node.key_position, hint)
    faults.raise_any()
    return settings


def _conflicts(settings: Settings, chosen: Layer) -> Iterator[tuple[str, str, str]]:
    """Yield the settings that do not go together: the key at fault, what is wrong, and the cure."""
    write, incremental, kind = settings.write, settings.incremental, settings.materialized
    if kind == "script" and settings.export:
        yield "export", "a script has no rows to export", "export a model that reads what it writes"
    if kind in ("script", "materialized_view") and settings.sink and settings.sink != settings.connection:
        yield (
            "sink",
            f"a {kind.replace('_', ' ')} stays where it runs",
            "use `connection`, or set `materialized: table`",
        )
    if kind == "materialized_view" and not settings.is_published:
        yield "export", "a materialized view is always published", "remove `only`, or set `materialized: table`"
    if settings.partitions and not settings.partition_by:
        yield "partitions", "`partitions` needs `partition_by`", "name the column beside it"
    if kind != "table":
        for key in _IMPLY_TABLE if kind == "materialized_view" else _TABLE_ONLY:
            if key in chosen and (key, kind) != ("indexes", "seed"):
                yield key, f"`{key}` is for tables, and this model is `{kind}`", "set `materialized: table`"
        return
    if write.strategy in _NEED_KEY and not write.key:
        yield "write", f"`{write.strategy}` needs a key", "set `key` under `write`, or `primary_key`"
    elif write.deduplicate == "key" and not write.key:
        yield "write", "`deduplicate: key` needs a key", "set `key` under `write`, or `primary_key`"
    if write.strategy == "upsert_by_key_and_timestamp" and not write.timestamp:
        yield "write", f"`{write.strategy}` needs `timestamp`", "name the column that says which row is newer"
    if write.strategy == "overwrite_by_partition" and not settings.partition_by:
        yield "write", f"`{write.strategy}` needs `partition_by`", "list the columns beside `write`"
    if write.timestamp and write.check:
        yield "write", "`timestamp` and `check` both say when a version starts", "keep one"
    if write.valid_from.casefold() == write.valid_to.casefold():
        yield "write", "`valid_from` and `valid_to` name the same column", "rename one"
    if not incremental:
        return
    if write.hard_deletes:
        message = "`hard_deletes` needs the whole source each time, and `incremental` reads a part"
        yield "write", message, "use `delete_when`, or remove `incremental`"
    for key in ("lookback", "include_current") if write.strategy in ("append", "scd2") else ():
        if getattr(incremental, key):
            yield "incremental", f"`{key}` does intervals again, which `{write.strategy}` never does", "remove it"
    if not incremental.time_column and write.strategy == "overwrite":
        yield "incremental", "`incremental` needs `time_column`", "name the column whose range a batch replaces"
