"""Fingerprints: digests of the code behind each column and behind a table's rows, through all its ancestors.

The fingerprint of the rows covers the settings that rebuild, the hooks, the query's shape, and the parents' columns
that filter, join, group or sort. A column's fingerprint adds its own expression and the parents' columns that it reads.
A field of a struct that SQL builds has a fingerprint too, which stands for the column where only that field is read.
So a change reaches only the columns downstream that depend on it. Where lineage is not exact, the whole text and all of
each parent count. Fingerprints are stored, so what goes into them must not change.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from hashlib import blake2b

import msgspec
from msgspec import Struct

from headwater.digests import digest
from headwater.graph.fields import is_copy, part_at
from headwater.graph.graph import Graph, Node
from headwater.lineage.paths import ANY_KEY, reads_of
from headwater.lineage.values import ROW_ROLES, BaseColumn, ColumnTrace, Path, RowsTrace
from headwater.project.model import Model
from headwater.project.settings.declare import declared_in
from headwater.project.settings.model import Incremental, Settings, Write
from headwater.records import Fingerprints, Version

ROWS = ""
"""Stands for the rows in a list of columns."""

_INPUT_ROLES = ("origins", "window", *ROW_ROLES)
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
    used_fields: dict[str, dict[str, str]] = {}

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

    def of_reads(trace: ColumnTrace | RowsTrace, roles: Iterable[str]) -> list[str]:
        found = []
        for role in roles:
            keys: dict[BaseColumn, set[str | None]] = {}
            for table, column, path in reads_of(trace, role):
                key = _field_key(parents[table], column, path) if table in used else None
                keys.setdefault((table, column), set()).add(key)
            for (table, column), some in keys.items():
                if None in some:
                    found += of_columns([(table, column)])
                else:
                    read = {key: parents[table].fields[key] for key in sorted(filter(None, some))}
                    used_fields.setdefault(table, {}).update(read)
                    found += read.values()
        return found

    def of_table(table: str) -> str:
        used[table] = dict(parents[table].columns)
        return digest((parents[table].rows, parents[table].columns))

    def of_rows(tables: Iterable[str]) -> list[str]:
        return [parents[table].rows for table in tables if table in used]

    shaping = (
        of_reads(rows, ROW_ROLES) if rows.paths else of_columns(rows.filters + rows.joins + rows.group_by + rows.sort)
    )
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
        if column_lineage.paths:
            parts += of_reads(column_lineage, _INPUT_ROLES)
        else:
            parts += of_columns(
                column_lineage.origins
                + column_lineage.window
                + column_lineage.filters
                + column_lineage.joins
                + column_lineage.group_by
                + column_lineage.sort
            )
        columns[column_lineage.name] = _joined(*parts)
    fields = {}
    inherits_fields = any(parents[parent].fields for parent in node.parents)
    for whole in node.columns:
        for path in _field_paths(node, whole, parents) if whole.members or inherits_fields else ():
            if "." not in whole.name and (part := part_at(node, whole, path)):
                inputs = (*of_rows(part.tables), *of_reads(part, _INPUT_ROLES))
                fields[".".join((whole.name, *path))] = _joined(rows_print, part.digest, *path, *inputs)
    volatile = tuple([column.name for column in node.columns if column.volatile])
    return Traced(
        Fingerprints(rows_print, columns, fields),
        {
            parent: Fingerprints(parents[parent].rows, read, used_fields.get(parent, {}))
            for parent, read in used.items()
        },
        digest(own, rows.digest, [(column.name, column.digest) for column in node.columns], types),
        (ROWS,) if rows.volatile or externals.volatile or node.unseen or (volatile and not is_exact) else volatile,
    )


def _field_key(prints: Fingerprints, column: str, path: Path) -> str | None:
    """Return the innermost field with a fingerprint that holds a path."""
    keys = (".".join((column, *map(str.lower, path[:length]))) for length in range(len(path), 0, -1))
    return next((key for key in keys if key in prints.fields), None) if "." not in column else None


def _field_paths(node: Node, column: ColumnTrace, parents: Mapping[str, Fingerprints]) -> Iterator[Path]:
    """Yield the paths of the fields that a column is built with, here or in the parents that it is copied from."""
    copied = list(reads_of(column, "origins")) if is_copy(node, column) else []
    for member in column.members:
        if member.name == ANY_KEY:
            copied += [(table, name, path[:-1]) for table, name, path in reads_of(member, "origins") if ANY_KEY in path]
        else:
            yield (member.name,)
            yield from ((member.name, *rest) for rest in _field_paths(node, member, parents))
    for table, name, path in copied:
        start = ".".join((name, *map(str.lower, path), ""))
        known = parents[table].fields if table in parents else ()
        yield from (tuple(key.removeprefix(start).split(".")) for key in known if key.startswith(start))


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

    def salted(column: str, value: str) -> str:
        return digest(value, version.salt) if everything or column in version.volatile else value

    return Fingerprints(
        salted(ROWS, prints.rows),
        {name: salted(name, value) for name, value in prints.columns.items()},
        {key: salted(key.partition(".")[0], value) for key, value in prints.fields.items()},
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
