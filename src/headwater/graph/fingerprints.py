"""Fingerprints: digests of the code behind each column and behind a table's rows, through all its ancestors."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from hashlib import blake2b

import msgspec
from msgspec import Struct

from headwater.digests import digest
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import BaseColumn
from headwater.project.model import Model
from headwater.records import Fingerprints, Version

ROWS = ""
"""Stands for the rows in a list of columns."""

_METADATA = frozenset(
    {"description", "owner", "tags", "meta", "columns", "checks", "freshness", "schedule", "timeout", "export"}
    | {"grants", "row_policies", "bypasses_policies", "triggers"}
)
# These decide how rows get there, not which rows. Changing them must not cost a backfill.
_PACING = ("lookback", "batch_size")
# Nor must these cost a table that is written in place a backfill, or a second append of the same rows.
_SAFEGUARDS = frozenset({"protected", "forward_only", "on_schema_change", "versioned", "primary_key"})


class Traced(Struct, frozen=True):
    fingerprints: Fingerprints
    reads: dict[str, Fingerprints]
    """The part of each parent's that went into them."""
    logic: str
    volatile: tuple[str, ...]


def fingerprint(node: Node, parents: Mapping[str, Fingerprints], timezone: str) -> Traced:
    """A model's fingerprints, given those that its parents show."""
    assert node.model is not None
    settings, rows = node.model.settings, node.rows
    types = {name.lower(): column.type for name, column in settings.columns.items() if column.type}
    own = digest(
        _logic_settings(node.model), [h.sql for h in node.hooks], node.model.file_digest, node.model.dialect, timezone
    )
    externals = node.externals
    if externals.connection or externals.functions or externals.environment:
        own = digest(own, externals.connection, externals.functions, externals.environment)
    # Lineage takes a user's function for one of a single row, so it misses what a set or an aggregate does to the rows.
    is_exact = node.exact and not externals.changes_rows
    if not is_exact:
        own = digest(own, node.text_digest, types)
    used: dict[str, dict[str, str]] = {parent: {} for parent in node.parents}

    def of_columns(bases: Iterable[BaseColumn]) -> list[str]:
        found = []
        for table, column in bases:
            if table in used:
                known = parents[table].columns
                if column in known and column != "*":
                    found.append(used[table].setdefault(column, known[column]))
                else:
                    found.append(of_table(table))
        return found

    def of_table(table: str) -> str:
        used[table] = dict(parents[table].columns)
        return digest(parents[table])

    def of_rows(tables: Iterable[str]) -> list[str]:
        return [parents[table].rows for table in tables if table in used]

    shaping = of_columns(rows.filters + rows.joins + rows.group_by + rows.sort)
    used_whole = map(of_table, node.depends_on if is_exact else node.parents)
    rows_print = _joined(own, rows.digest, *of_rows(rows.tables), *shaping, *used_whole)
    columns = {}
    for c in node.columns:
        parts = [rows_print, c.digest or c.name, types.get(c.name.lower(), "") if types else ""]
        if c.spelled:
            parts.append(c.spelled)
        if c.tables:
            parts += of_rows(c.tables)
        parts += of_columns(c.origins + c.window + c.filters + c.joins + c.group_by + c.sort)
        columns[c.name] = _joined(*parts)
    volatile = tuple([column.name for column in node.columns if column.volatile])
    return Traced(
        Fingerprints(rows_print, columns),
        {parent: Fingerprints(parents[parent].rows, read) for parent, read in used.items()},
        digest(own, rows.digest, [(column.name, column.digest) for column in node.columns], types),
        (ROWS,) if rows.volatile or externals.volatile or node.unseen or (volatile and not is_exact) else volatile,
    )


def source_fingerprints(node: Node) -> Fingerprints:
    """A source has no code. Only where it is and the types of its columns can change what its readers compute."""
    assert node.source is not None
    rows = digest(node.name, node.source.path, node.source.null_values, *node.source.reading_settings)
    # What a script makes has declared types before its first run, and the engine's spelling of them after.
    types = {column.name: None if node.parents else column.type for column in node.columns}
    return Fingerprints(rows, {name: digest(rows, name, type_) for name, type_ in types.items()})


def as_read(version: Version) -> Fingerprints:
    """What a version's readers build on: a column that differs between builds differs between versions."""
    prints = version.fingerprints
    if not version.volatile:
        return prints
    everything = ROWS in version.volatile
    return Fingerprints(
        digest(prints.rows, version.salt) if everything else prints.rows,
        {
            name: digest(value, version.salt) if everything or name in version.volatile else value
            for name, value in prints.columns.items()
        },
    )


def volatile_columns(graph: Graph, models: Collection[str]) -> dict[str, frozenset[str]]:
    """For each model, in lower case, the columns that hold a clock or random value of its own or of an ancestor."""
    found: set[BaseColumn] = set()
    upstream = graph.ancestors(models)
    for name, node in graph.nodes.items():
        if name in upstream and node.model and node.model.language == "sql":
            found.update([(name, c.name) for c in node.columns if c.volatile or not found.isdisjoint(c.origins)])
    return {
        name: frozenset(column.name.lower() for column in graph.nodes[name].columns if (name, column.name) in found)
        for name in models
    }


def metadata_digest(node: Node) -> str:
    """Of all that a model says itself and that needs no rebuild."""
    assert node.model is not None
    settings = msgspec.to_builtins(node.model.settings)
    metadata = {key: value for key, value in settings.items() if key in _METADATA or key in _SAFEGUARDS}
    columns = {name: {**column, "type": None} for name, column in metadata.pop("columns", {}).items()}
    pacing = [settings.get("incremental", {}).get(key) for key in _PACING]
    comments = {column.name: column.comment for column in node.columns if column.comment}
    own_checks = [check.template for check in node.checks if check.template]
    return digest(
        msgspec.json.encode([metadata, columns, pacing, comments, *own_checks, *node.guard.rows], order="sorted")
    )


def _logic_settings(model: Model) -> dict[str, object]:
    logic = {key: value for key, value in msgspec.to_builtins(model.settings).items() if key not in _METADATA}
    if model.is_written_in_place:
        logic = {key: value for key, value in logic.items() if key not in _SAFEGUARDS} | {"in_place": True}
    logic.pop("renamed_from", None)
    for key in _PACING:
        logic.get("incremental", {}).pop(key, None)
    return logic


def _joined(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=8).hexdigest()
