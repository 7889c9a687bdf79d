"""Fingerprints: digests of the code behind each column and behind a table's rows, through all its ancestors.

The fingerprint of the rows covers the settings that rebuild, the hooks, the query's shape, and the parents' columns
that filter, join, group or sort. A column's fingerprint adds its own expression and the parents' columns that it reads.
So a change reaches only the columns downstream that depend on it. Where lineage is not exact, the whole text and all of
each parent count. Fingerprints are stored, so what goes into them must not change.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from hashlib import blake2b

import msgspec
from msgspec import Struct

from headwater.digests import digest
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import BaseColumn
from headwater.project.model import Model
from headwater.project.settings.declare import declared_in
from headwater.project.settings.model import Incremental, Settings, Write
from headwater.records import Fingerprints, Version

ROWS = ""
"""Stands for the rows in a list of columns."""

_EFFECTS = {key: setting.effect for key, setting in declared_in(Settings).items()}
_NESTED_EFFECTS = {
    (outer, key): setting.effect
    for outer, struct in (("write", Write), ("incremental", Incremental))
    for key, setting in declared_in(struct).items()
    if setting.effect != "rebuild"
}


class Traced(Struct, frozen=True):
    """A model's fingerprints, with what went into them."""

    fingerprints: Fingerprints
    reads: dict[str, Fingerprints]
    """The part of each parent's that went into them."""
    logic: str
    volatile: tuple[str, ...]


def fingerprint(node: Node, parents: Mapping[str, Fingerprints], timezone: str) -> Traced:
    """Compute a model's fingerprints, given those that its parents show."""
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
    for column_lineage in node.columns:
        parts = [
            rows_print,
            column_lineage.digest or column_lineage.name,
            types.get(column_lineage.name.lower(), "") if types else "",
        ]
        if column_lineage.spelled:
            parts.append(column_lineage.spelled)
        if column_lineage.tables:
            parts += of_rows(column_lineage.tables)
        parts += of_columns(
            column_lineage.origins
            + column_lineage.window
            + column_lineage.filters
            + column_lineage.joins
            + column_lineage.group_by
            + column_lineage.sort
        )
        columns[column_lineage.name] = _joined(*parts)
    volatile = tuple([column.name for column in node.columns if column.volatile])
    return Traced(
        Fingerprints(rows_print, columns),
        {parent: Fingerprints(parents[parent].rows, read) for parent, read in used.items()},
        digest(own, rows.digest, [(column.name, column.digest) for column in node.columns], types),
        (ROWS,) if rows.volatile or externals.volatile or node.unseen or (volatile and not is_exact) else volatile,
    )


def source_fingerprints(node: Node) -> Fingerprints:
    """Compute a source's fingerprints from where it is, how its files are read, and the types of its columns."""
    assert node.source is not None
    rows = digest(node.name, node.source.path, node.source.null_values, *node.source.reading_settings)
    # What a script makes has declared types before its first run, and the engine's spelling of them after.
    types = {column.name: None if node.parents else column.type for column in node.columns}
    return Fingerprints(rows, {name: digest(rows, name, type_) for name, type_ in types.items()})


def as_read(version: Version) -> Fingerprints:
    """Return the fingerprints that a version's readers build on. A volatile column's differ for each version."""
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
    """Return each model's columns, in lower case, that hold a clock or random value, its own or an ancestor's."""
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
    """Return a digest of all that a model says itself and that needs no rebuild."""
    assert node.model is not None
    settings = msgspec.to_builtins(node.model.settings)
    metadata = {key: value for key, value in settings.items() if _EFFECTS[key] in ("metadata", "safeguard")}
    columns = {name: {**column, "type": None} for name, column in metadata.pop("columns", {}).items()}
    for (outer, key), effect in _NESTED_EFFECTS.items():
        if effect != "none" and key in settings.get(outer, ()):
            metadata[f"{outer}.{key}"] = settings[outer][key]
    # Stored digests have these two in a list of their own.
    pacing = [metadata.pop("incremental.lookback", None), metadata.pop("incremental.batch_size", None)]
    comments = {column.name: column.comment for column in node.columns if column.comment}
    own_checks = [check.template for check in node.checks if check.template]
    return digest(
        msgspec.json.encode([metadata, columns, pacing, comments, *own_checks, *node.guard.rows], order="sorted")
    )


def _logic_settings(model: Model) -> dict[str, object]:
    """Return the settings whose change rebuilds this model, by the `effect` that each is declared with."""
    in_place = model.is_written_in_place
    rebuilding = ("rebuild",) if in_place else ("rebuild", "safeguard")
    logic = {key: value for key, value in msgspec.to_builtins(model.settings).items() if _EFFECTS[key] in rebuilding}
    for (outer, key), effect in _NESTED_EFFECTS.items():
        if outer in logic and effect not in rebuilding:
            logic[outer].pop(key, None)
            if not logic[outer]:
                del logic[outer]
    return logic | {"in_place": True} if in_place else logic


def _joined(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=8).hexdigest()
