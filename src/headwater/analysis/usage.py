"""What uses each table and column, inside the project and out."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from headwater.analysis.exposures import readings
from headwater.errors import HeadwaterError
from headwater.graph.columns import UNKNOWN, columns_read, opaque_parents
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import declared_columns
from headwater.project.settings.checks import Check
from headwater.project.settings.config import Config

_INNER_SCHEMAS = frozenset({"raw", "base", "staging", "stg", "intermediate", "int"})
_OUTER_SCHEMAS = frozenset({"mart", "marts"})
_NAME = re.compile(r'"([^"]+)"|`([^`]+)`|(\w+)')


def marts(graph: Graph) -> list[Node]:
    """Return the models that are there for people to read: those published in a schema that feeds no other."""
    schemas = {name: node.model.schema.lower() for name, node in graph.nodes.items() if node.model}
    feeding = {
        schemas[parent]
        for name in schemas
        for parent in graph.nodes[name].parents
        if schemas.get(parent, schemas[name]) != schemas[name]
    }
    inner = (feeding - _OUTER_SCHEMAS) | _INNER_SCHEMAS
    return [
        graph.nodes[name]
        for name, schema in schemas.items()
        if schema not in inner and graph.nodes[name].materialized not in ("seed", "ephemeral", "script")
    ]


def checks_of(node: Node) -> list[Check]:
    """Return a node's checks, with those of its columns."""
    own = node.model.settings.checks if node.model else node.source.checks if node.source else ()
    return [*own, *(check for column in declared_columns(node).values() for check in column.checks)]


def uses(graph: Graph, config: Config) -> dict[str, set[str]]:
    """Return the used columns of each table that something uses, in lower case. `*` is all of them."""
    used: dict[str, set[str]] = {}
    spellings: dict[str, list[str]] = {}
    for name in graph.nodes:
        for spelling in (name, name.rpartition(".")[2]):
            spellings.setdefault(spelling.lower(), []).append(name)
    for node in graph.nodes.values():
        for parent, columns in columns_read(node).items():
            used.setdefault(parent, set()).update(map(str.lower, columns))
        for parent in opaque_parents(node):
            used[parent].add(UNKNOWN)
        texts = [text for check in checks_of(node) for text in _texts(check, config)]
        names = {name for text in texts for name in _names_in(text)}
        # A check may name another table, as `relationships` does, and then its columns.
        others = (
            table for text in texts for key in (text, text.rpartition(".")[0]) for table in spellings.get(key, ())
        )
        for table in (*others, *([node.name] if checks_of(node) else ())):
            used.setdefault(table, set()).update(names)
    for exposure in graph.exposures:
        for table, column in readings(graph, exposure):
            used.setdefault(table, set()).add((column or UNKNOWN).lower())
    for name, columns in used.items():
        columns.update(map(str.lower, _named_by_settings(graph.nodes[name])))
    return used


def _named_by_settings(node: Node) -> Iterator[str]:
    if node.model is None:
        return
    settings, write = node.model.settings, node.model.settings.write
    yield from (*settings.primary_key, *settings.partition_by, *settings.cluster_by, *write.key, *write.check)
    yield from write.ignore
    yield from (name for policy in settings.row_policies for name in _names_in(policy.predicate))
    yield from (name for index in settings.indexes for name in index.columns)
    yield from (name for name, column in settings.columns.items() if column.checks)
    timed = (
        settings.incremental and settings.incremental.time_column,
        settings.freshness and settings.freshness.column,
    )
    yield from (name for name in (write.timestamp, write.valid_from, write.valid_to, *timed) if isinstance(name, str))
    for sql in (*settings.pre_sql, *settings.post_sql, write.filter, write.delete_when, node.model.incremental_sql):
        # The query names all of its own columns, so only what its incremental form adds can read them back.
        yield from _names_in(_added_lines(sql or "", node.model.sql))


def _added_lines(text: str, to: str) -> str:
    return "\n".join(set(text.splitlines()) - set(to.splitlines()))


def _texts(check: Check, config: Config) -> Iterator[str]:
    """List each piece of a check that may name a column, in lower case."""
    for value in (*check.arguments.values(), check.where or ""):
        yield from (str(item).lower() for item in (value if isinstance(value, list | tuple) else [value]))
    with suppress(HeadwaterError):
        yield config.read_text(f"checks/{check.name}.sql").lower()


def _names_in(text: str) -> set[str]:
    return {text, *("".join(parts) for parts in _NAME.findall(text))} - {UNKNOWN}
