"""`lineage.db`: the graph as a SQLite file, for anyone to query."""

from __future__ import annotations

import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain
from operator import attrgetter
from pathlib import Path

from headwater.digests import digest
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import ROLES, ROW_ROLES

# The file is renamed into place only when it is whole, so it needs no journal.
_SETTINGS = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
_SCHEMA = """
CREATE TABLE digests (model TEXT NOT NULL, digest TEXT NOT NULL);
CREATE TABLE models (name TEXT PRIMARY KEY, materialized TEXT NOT NULL, path TEXT, description TEXT);
CREATE TABLE columns (
    model TEXT NOT NULL, name TEXT NOT NULL, position INTEGER NOT NULL, kind TEXT, description TEXT, type TEXT
);
CREATE TABLE dependencies (model TEXT NOT NULL, parent TEXT NOT NULL);
CREATE TABLE own_lineage (model TEXT, column_name TEXT, source_table TEXT, source_column TEXT, role TEXT);
CREATE TABLE shared_lineage (model TEXT, source_table TEXT, source_column TEXT, role TEXT);
CREATE VIEW column_lineage (model, column_name, source_table, source_column, role) AS
    SELECT model, column_name, source_table, source_column, role FROM own_lineage
    UNION ALL
    SELECT s.model, c.name, s.source_table, s.source_column, s.role
    FROM shared_lineage AS s JOIN columns AS c ON c.model = s.model;
"""
_INDEXES = """
CREATE INDEX columns_by_model ON columns (model, name);
CREATE INDEX own_lineage_by_model ON own_lineage (model, column_name);
CREATE INDEX own_lineage_by_source ON own_lineage (source_table, source_column);
CREATE INDEX shared_lineage_by_model ON shared_lineage (model);
CREATE INDEX shared_lineage_by_source ON shared_lineage (source_table, source_column);
"""

_KEYS = {"models": "name"}
_KEYS |= dict.fromkeys(("digests", "columns", "dependencies", "own_lineage", "shared_lineage"), "model")
"""By table, the column that says whose rows they are."""
_SCHEMA_DIGEST = digest(_SCHEMA, _INDEXES, ROLES)
_HEADER_BYTES = 100
_ROWS_PER_INSERT = 150
_sets_of = attrgetter(*ROLES)
_Row = tuple[str | int | None, ...]


def write_lineage_db(graph: Graph, path: Path) -> None:
    """Write the graph to a SQLite file. It is replaced in one step, so a reader sees the old graph or the new.

    If few nodes have changed, a copy of the old file gets just their rows.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f"{path.name}.{os.getpid()}-{threading.get_ident()}.tmp")
    digests = {name: _digest(node) for name, node in graph.nodes.items()}
    try:
        if not _updated_copy(path, aside, graph, digests):
            aside.unlink(missing_ok=True)
            with closing(sqlite3.connect(aside)) as database:
                database.executescript(_SETTINGS + _SCHEMA)
                _insert(database, list(graph.nodes.values()), digests)
                database.executescript(_INDEXES)
        with closing(sqlite3.connect(aside)) as database:
            database.executescript(f"{_SETTINGS} PRAGMA user_version = {_checksum(aside.read_bytes())}")
        aside.replace(path)
    except sqlite3.OperationalError as failure:
        raise OSError(0, f"cannot be written: {failure}", str(path)) from failure
    finally:
        aside.unlink(missing_ok=True)


def _digest(node: Node) -> str:
    """Return a digest of all that a node's rows are made from."""
    columns = node.columns, node.types, node.column_descriptions
    return digest(_SCHEMA_DIGEST, *_model(node), node.parents, node.rows, columns)


def _checksum(content: bytes) -> int:
    """Return a number for all but the file's header, where it is kept as the `user_version`."""
    return zlib.crc32(memoryview(content)[_HEADER_BYTES:]) >> 1


def _updated_copy(path: Path, aside: Path, graph: Graph, digests: Mapping[str, str]) -> bool:
    """Bring a copy of the file up to date. False if it is missing or was changed, or if a new one is quicker."""
    with suppress(OSError, sqlite3.DatabaseError):
        aside.write_bytes(content := path.read_bytes())
        with closing(sqlite3.connect(aside)) as database:
            if database.execute("PRAGMA user_version").fetchone() != (_checksum(content),):
                return False
            database.executescript(_SETTINGS)
            differing = {name for name, _ in digests.items() ^ set(database.execute("SELECT * FROM digests"))}
            if len(differing) * 4 > len(digests):
                return False
            database.execute("CREATE TEMPORARY TABLE differing (name TEXT)")
            database.executemany("INSERT INTO differing VALUES (?)", zip(differing))
            for table, key in _KEYS.items():
                database.execute(f"DELETE FROM {table} WHERE {key} IN differing")
            _insert(database, [node for name, node in graph.nodes.items() if name in differing], digests)
        return True
    return False


def _insert(database: sqlite3.Connection, nodes: list[Node], digests: Mapping[str, str]) -> None:
    for table, width, rows_of in (
        ("models", 4, _model),
        ("columns", 6, _columns),
        ("dependencies", 2, _dependencies),
        ("own_lineage", 5, _own_lineage),
        ("shared_lineage", 4, _shared_lineage),
    ):
        values = list(chain.from_iterable(chain.from_iterable(map(rows_of, nodes))))
        row, step = f"({', '.join('?' * width)})", width * _ROWS_PER_INSERT
        for some in (values[start : start + step] for start in range(0, len(values), step)):
            database.execute(f"INSERT INTO {table} VALUES {', '.join([row] * (len(some) // width))}", some)
    database.executemany("INSERT INTO digests VALUES (?, ?)", ((node.name, digests[node.name]) for node in nodes))
    database.commit()


def _model(node: Node) -> Iterator[_Row]:
    yield node.name, node.materialized, node.model.path if node.model else None, node.description


def _columns(node: Node) -> Iterator[_Row]:
    for position, column in enumerate(node.columns, 1):
        yield (
            node.name,
            column.name,
            position,
            column.kind,
            node.column_descriptions.get(column.name),
            node.type_of(column),
        )


def _dependencies(node: Node) -> Iterator[_Row]:
    for parent in node.parents:
        yield node.name, parent


def _own_lineage(node: Node) -> Iterator[_Row]:
    shared = {(role, source) for role in ROW_ROLES for source in getattr(node.rows, role)}
    for column in node.columns:
        for role, sources in zip(ROLES, _sets_of(column), strict=True):
            for source in sources:
                if (role, source) not in shared:
                    yield node.name, column.name, *source, role


def _shared_lineage(node: Node) -> Iterator[_Row]:
    for role in ROW_ROLES:
        for source in getattr(node.rows, role):
            yield node.name, *source, role
