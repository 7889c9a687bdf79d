"""Where a described query can differ from the one that a run sends. There, a refusal is no error."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.types.judge import Types, Typing
from headwater.graph.columns import columns_read
from headwater.graph.graph import Node
from headwater.project.model import THIS
from headwater.sql.columns import ColumnMap
from headwater.sql.text import Statement

Parents = Mapping[str, tuple[Node, Typing]]

_PIVOT_ON_DATA = re.compile(r"\bpivot\b.*\bin\s*\(\s*(any|select)\b", re.I | re.S)
_NEEDS_A_REAL_TABLE = re.compile(
    r"\b(tablesample|sample|ctid|xmin|xmax|tableoid|_partition(time|date)|_metadata|system_time|as\s+of)\b"
    r"|\bfor\s+(update|share)\b|\b(at|before|changes)\s*\(|\bmetadata\$",
    re.I,
)
_TAKES_A_NAME = re.compile(r"\b(only|table|identifier)\s*\(?\s*'?$", re.I)
_CREATES = re.compile(r"\b(?:create|alter|declare)\s[^(;]{0,200}", re.I)
_SETS_UP = re.compile(
    r"(?:^|;|\*/)\s*(?:load|install|attach|use|set|call|pragma|do|add\s+jar|create\s+extension)\b", re.I | re.M
)
_NOT_FOUND = re.compile(r"not exist|not found|not in the catalog|unknown|unrecognized|unresolved|cannot resolve", re.I)
_RETYPES = re.compile(r"\balter\s+table\b.*\b(type|modify|change|rename)\b", re.I | re.S)
_ALL_COLUMNS = re.compile(r"\*\s*(?:[,)]|(?:from|exclude|except|replace|rename)\b)|\b(?:columns|natural)\b", re.I)
_COUNT_OF_ROWS = re.compile(r"\bcount\s*\(\s*\*\s*\)", re.I)
_WORD = re.compile(r"\w+")
_KEYWORDS = frozenset(
    "create alter declare or replace temp temporary if not exists table view function macro type as select from "  # noqa: SIM905
    "index on add column schema".split()
)


class Doubts:
    """Knows what the project's scripts and hooks will have set up by the time that a model runs."""

    def __init__(self, definitions: Iterable[ModelDefinition]) -> None:
        self._definitions = definitions

    def why_not_ask(self, node: Node, parents: Parents) -> str:
        """Return why the engine cannot describe a SQL model as it will run, or nothing."""
        assert node.model is not None
        if node.is_awaited or (node.model.asking and node.statement is None):
            return "its template has yet to ask the warehouse"
        if node.statement is None:
            return "its translation waits for types that are not known"
        if any(parent.materialized == "function" and not typing.inlined for parent, typing in parents.values()):
            return "it calls a function whose type only the engine knows"
        if THIS in node.model.sql:
            return "it reads its own table from the start"
        if any(parents[name][0].materialized == "script" for name in node.externals.reads if name in parents):
            return "it calls a function that a script creates"
        return ""

    def of_refusal(self, node: Node, parents: Parents, sql: str, message: str, marked: str, this: Types | None) -> str:
        """Return why a run might not be refused as the description was, or nothing. `marked` is the word at fault."""
        assert node.model is not None
        if unknown := _unknown_parent(node, parents, sql, message):
            return f"the types of {unknown} are not all known"
        if node.model.branches_on_time or node.asks_warehouse or (node.model.asking and node.model.asking.in_job):
            return "its template may give other SQL in a run"
        if shape_follows_data(node):
            return "its columns follow from the data"
        if node.model.dialect != "duckdb" and any(typing.inlined for _, typing in parents.values()):
            return "the functions that it calls have to be created first"
        if any(hook.before and _prepares(hook.sql) for hook in node.hooks):
            return "its `pre_sql` has to run first"
        if any(parent.source and parent.parents for parent, _ in parents.values()) or self._is_set_up_later(message):
            return "a script or a hook may have to run first"
        if _leans_on_stored_tables(node, parents, sql):
            return "it needs more of its parents than their columns"
        if this is not None and THIS in sql and _may_be_stored_column(marked, sql, this, parents):
            return "its table may hold columns that its query no longer gives"
        return ""

    def _is_set_up_later(self, message: str) -> bool:
        if any(map(_SETS_UP.search, self._statements)) and _NOT_FOUND.search(message):
            return True
        return bool(_NOT_FOUND.search(message)) and not self._created.isdisjoint(_WORD.findall(message.lower()))

    @cached_property
    def _statements(self) -> list[str]:
        scripts = [each.model.sql for each in self._definitions if each.model.settings.materialized == "script"]
        return [*scripts, *(hook for each in self._definitions for hook in each.hooks)]

    @cached_property
    def _created(self) -> set[str]:
        """The names of the functions, types and the like that they create, among other words."""
        heads = (head for sql in self._statements for head in _CREATES.findall(sql))
        return {word for head in heads for word in _WORD.findall(head.lower())} - _KEYWORDS


def shape_follows_data(node: Node) -> bool:
    """Tell whether a model's columns cannot be known without its parents' rows."""
    return bool(node.model and _PIVOT_ON_DATA.search(node.model.sql))


def _prepares(hook: str) -> bool:
    return bool(_SETS_UP.search(hook) or _CREATES.search(hook))


def retyped_by_hooks(node: Node, columns: Iterable[str]) -> list[str]:
    """Return the columns to which a `post_sql` may give another type."""
    altering = " ".join(hook.sql for hook in node.hooks if not hook.before and _RETYPES.search(hook.sql)).lower()
    return [name for name in columns if altering and re.search(rf"(?<!\w){re.escape(name.lower())}(?!\w)", altering)]


def _unknown_parent(node: Node, parents: Parents, sql: str, message: str) -> str | None:
    """Return a parent whose stand-in may differ from its table in a way that matters to this query."""
    words, read = set(_WORD.findall(sql.lower())), columns_read(node)
    for name, (parent, typing) in parents.items():
        if typing.is_approximate and not parent.errors and not typing.problems:
            return name
        used = words | {column.lower() for column in read[name]}
        untyped = typing.untyped
        if node.exact and _reads_only(typing.types, read[name], sql, message):
            untyped = tuple(column for column in untyped if column != "*")
        if any(not node.exact or not column.isidentifier() or column.lower() in used for column in untyped):
            return name
    return None


def _reads_only(types: Types, read: set[str], sql: str, message: str) -> bool:
    """Tell whether a refusal rests on these columns of a table alone, whatever others it has."""
    known = ColumnMap(types)
    is_about_a_name = bool(_NOT_FOUND.search(message)) and not re.search(r"function|operator", message, re.I)
    takes_all = _ALL_COLUMNS.search(_COUNT_OF_ROWS.sub("", sql))
    return bool(read) and all(name in known for name in read) and not (is_about_a_name or takes_all)


def _leans_on_stored_tables(node: Node, parents: Parents, sql: str) -> bool:
    """A subquery stands in for a parent on most engines. It has no hidden columns, no history and no key."""
    models = {name: parent.model for name, (parent, _) in parents.items() if parent.model}
    if not models or (node.model and node.model.dialect == "duckdb" and node.statement and node.statement.verbatim):
        return False
    keys = [model.settings.primary_key for model in models.values()]
    # Grouping by a table's primary key lets Postgres select its other columns.
    groups_by_key = any(
        key and all(re.search(rf"\b{re.escape(column)}\b", sql, re.I) for column in key) for key in keys
    ) and bool(re.search(r"\bgroup\s+by\b", sql, re.I))
    sent = node.statement or Statement(sql)
    takes_a_name = any(_TAKES_A_NAME.search(sent.text[: hole.span[0]][-20:]) for hole in sent.holes if hole.table)
    return groups_by_key or takes_a_name or bool(_NEEDS_A_REAL_TABLE.search(sql))


def _may_be_stored_column(marked: str, sql: str, this: Types, parents: Parents) -> bool:
    name = marked.rpartition(".")[2].strip('"`')
    is_column = any(name in ColumnMap(types) for types in (this, *(typing.types for _, typing in parents.values())))
    return name.isidentifier() and not is_column and not re.search(rf"\b{name}\s*\(", sql)
