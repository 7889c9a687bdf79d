"""Follows what policies hide to the models downstream, which read their parents past those policies.

A granted model that would show it is an error, unless its own policies hide as much, or `bypasses_policies` names
the table.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import Problem, did_you_mean
from headwater.graph.columns import UNKNOWN, opaque_parents
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import BaseColumn, ColumnTrace
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config
from headwater.project.settings.model import Settings
from headwater.sql.access.implication import implies
from headwater.sql.access.rules import RowRule

_EVERYONE = "public"
_CTE = re.compile(r"(\w+)\W?(?:\s*\([^()]*\))?\s+as\s*(?:(?:not\s+)?materialized\s*)?\(", re.IGNORECASE)
_WINDOW = re.compile(r"\bover\b", re.IGNORECASE)
_Mask = str | tuple[str, ...]


class _Hidden(Struct):
    """What one node holds that a policy hides."""

    rows: dict[str, dict[str, str]]
    """By table with row policies: those of its columns that each row still has unchanged, with their names here."""
    columns: dict[str, set[BaseColumn]]
    """By column in lower case: the masked columns that it is made from or filtered by."""


def has_policy(settings: Settings) -> bool:
    return bool(settings.row_policies) or any(column.policy is not None for column in settings.columns.values())


def has_policies(graph: Graph) -> bool:
    return any(node.model and has_policy(node.model.settings) for node in graph.nodes.values())


class PolicyFlow:
    """What each node holds that a policy hides. `rules` has the row policies of each model that has some."""

    def __init__(self, graph: Graph, rules: Mapping[str, Sequence[RowRule]]) -> None:
        self._blind = [name for name, node in graph.nodes.items() if node.externals.reads_any_table]
        self._graph = graph = _with_blind_reads(graph, self._blind)
        self._nodes, self._rules = graph.nodes, rules
        self._inherited: dict[str, _Hidden] = {}
        self._passed_on: dict[str, _Hidden] = {}
        # Through a warehouse's view or a hook, data can reach a node from one that comes later.
        has_hidden_flows = any(node.fed_by for node in graph.nodes.values())
        while True:
            before = dict(self._passed_on)
            for node in graph.nodes.values():
                self._enter(node)
            if not has_hidden_flows or before == self._passed_on:
                break

    def _enter(self, node: Node) -> None:
        if any(table in self._passed_on for table in (*node.parents, *node.fed_by)):
            self._inherited[node.name] = _Hidden(self._rows_into(node), self._columns_into(node))
        if node.name in self._inherited or (node.model and has_policy(node.model.settings)):
            self._passed_on[node.name] = self._with_own_policies(node)

    def is_behind_policy(self, node: Node) -> bool:
        """Tell whether it holds what a policy upstream hides, and does not say that it may show that."""
        hidden = self._inherited.get(node.name)
        if hidden is None or node.model is None:
            return False
        tables = {*hidden.rows, *(table for masked in hidden.columns.values() for table, _ in masked)}
        return any(not _bypasses(node.model.settings, table) for table in tables)

    def problems(self, node: Node, config: Config) -> Iterator[Problem]:
        """Yield an error for each policy upstream that the node's grants would get around."""
        if (model := node.model) is None:
            return
        yield from self._misnamed_bypasses(node, config)
        settings, hidden = model.settings, self._inherited.get(node.name)
        readers = settings.grants.get("select", ())
        if not (hidden and readers and settings.is_published) or node.materialized == "script":
            return
        shown = {**dict(self._shown_columns(node, hidden, readers)), **dict(self._shown_rows(node, hidden, readers))}
        for table, (what, cure) in shown.items():
            if not _bypasses(settings, table):
                hint = f"{cure}; or if its readers may see that, add `bypasses_policies: [{table}]`"
                if blind := self._blind_way(table, node):
                    what = f"{what}, if {blind} reads that: a view or function there has SQL that cannot be read"
                    hint = f"if it does not, or the readers may see that, add `bypasses_policies: [{table}]`"
                position = setting_position(model, "grants", config=config)
                yield Problem(f"{node.name} is granted, and would show {what}", position, hint, model=node.name)

    def _blind_way(self, table: str, node: Node) -> str | None:
        """Return a node upstream that is only assumed to read the table, unless the table is known to be read."""
        upstream = self._graph.ancestors([node.name])
        assumed = (name for name in self._blind if name in upstream and table in self._nodes[name].fed_by)
        return None if table in upstream else next(assumed, None)

    def _misnamed_bypasses(self, node: Node, config: Config) -> Iterator[Problem]:
        assert node.model is not None
        for name in node.model.settings.bypasses_policies:
            guarded = [node.name for node in self._nodes.values() if node.model and has_policy(node.model.settings)]
            if name.lower() not in map(str.lower, guarded):
                is_known = name.lower() in map(str.lower, self._nodes)
                yield Problem(
                    f"`bypasses_policies` names {name}, which {'has no policy' if is_known else 'is not a model'}",
                    setting_position(node.model, "bypasses_policies", config=config),
                    did_you_mean(name, guarded) or "name the model that has the policy, as schema.table",
                    "warning" if is_known else "error",
                    node.name,
                )

    def _shown_rows(self, node: Node, hidden: _Hidden, readers: Sequence[str]) -> Iterator[tuple[str, tuple[str, str]]]:
        own = self._rules.get(node.name) or [RowRule("", "true", tuple(readers))]
        for table, kept in hidden.rows.items():
            theirs = self._rules[table]
            sees_all = all(_is_allowed(role, "true", theirs, kept) for role in readers)
            if not sees_all and not all(_is_allowed(role, r.predicate, theirs, kept) for r in own for role in r.to):
                can_repeat = all(set(rule.columns) <= kept.keys() for rule in theirs)
                cure = "give it the same `row_policies`" if can_repeat else "grant it only to roles that see all rows"
                yield table, (f"rows that the row policies of {table} hide", cure)

    def _shown_columns(
        self, node: Node, hidden: _Hidden, readers: Sequence[str]
    ) -> Iterator[tuple[str, tuple[str, str]]]:
        own = _masks(node)
        for name, masked in hidden.columns.items():
            for table, column in sorted(masked):
                theirs = _masks(self._nodes[table])[column]
                mine = own.get(column if name == UNKNOWN and _is_plain_star(node) else name)
                if not _is_as_strict(tuple(readers), theirs) and (mine is None or not _is_as_strict(mine, theirs)):
                    what = f"in `{name}` what the policy of {table}.{column} hides"
                    yield table, (what, f"do not use {table}.{column}, or give `{name}` the same `policy`")

    def _with_own_policies(self, node: Node) -> _Hidden:
        inherited = self._inherited.get(node.name) or _Hidden({}, {})
        rows, columns = dict(inherited.rows), dict(inherited.columns)
        if rules := self._rules.get(node.name):
            rows[node.name] = {name: name for rule in rules for name in rule.columns}
        for name in _masks(node):
            columns[name] = {*columns.get(name, ()), (node.name, name)}
        return _Hidden(rows, columns)

    def _rows_into(self, node: Node) -> dict[str, dict[str, str]]:
        ways: dict[str, dict[str, dict[str, str]]] = {}
        for parent in filter(self._passed_on.__contains__, (*node.parents, *node.fed_by)):
            for table, kept in self._passed_on[parent].rows.items():
                ways.setdefault(table, {})[parent] = kept
        return {table: _kept_columns(node, by_parent, self._nodes) for table, by_parent in ways.items()}

    def _columns_into(self, node: Node) -> dict[str, set[BaseColumn]]:
        """Return the masked columns behind each column.

        Grouping and sorting by a masked column show nothing of it. A filter or a join does, in every column.
        """
        everywhere = [*node.rows.filters, *node.rows.joins, *((table, UNKNOWN) for table in _read_unseen(node))]
        found: dict[str, set[BaseColumn]] = {}
        for column in node.columns or (ColumnTrace(UNKNOWN),):
            used = (*column.origins, *column.aggregates, *column.window, *column.filters, *column.joins, *everywhere)
            if masked := {each for source in used for each in self._masked_in(source)}:
                found[column.name.lower()] = found.get(column.name.lower(), set()) | masked
        return found

    def _masked_in(self, source: BaseColumn) -> set[BaseColumn]:
        table, name = source
        columns = self._passed_on[table].columns if table in self._passed_on else {}
        if name == UNKNOWN:
            return set().union(*columns.values())
        is_listed = not columns or self._nodes[table].column(name)
        return columns.get(name.lower(), set()) | (set() if is_listed else columns.get(UNKNOWN, set()))


def _with_blind_reads(graph: Graph, blind: Collection[str]) -> Graph:
    """Let each node that may read any table read all those with policies on its connection, but for its own readers."""
    nodes = dict(graph.nodes)
    guarded = [node for node in nodes.values() if node.model and has_policy(node.model.settings)] if blind else []
    for name in blind:
        node, later = nodes[name], graph.descendants([name])
        connection = (node.runs_at if node.model else node.stored_at).connection
        read = (each.name for each in guarded if each.name not in later and each.stored_at.connection == connection)
        nodes[name] = replace(node, fed_by=tuple(sorted({*node.fed_by, *read})))
    return replace(graph, nodes=nodes)


def _read_unseen(node: Node) -> tuple[str, ...]:
    """Return the nodes of which any column may reach any of this one's."""
    return (*opaque_parents(node), *node.fed_by)


def _kept_columns(node: Node, by_parent: Mapping[str, Mapping[str, str]], nodes: Mapping[str, Node]) -> dict[str, str]:
    """Return the columns of a table with row policies that say, of each of the node's rows, which rows it is made of.

    `by_parent` has the same for each parent that holds the table's rows.
    """
    if not by_parent.keys().isdisjoint(_read_unseen(node)) or _joins_rows_to_others(node, by_parent.keys()):
        return {}
    kept = {}
    for original in set.intersection(*(set(each) for each in by_parent.values())):
        sources = {(parent, each[original]) for parent, each in by_parent.items()}
        copies = [
            column.name.lower()
            for column in node.columns
            if column.kind == "direct" and _folded(column.origins) == sources
        ]
        if not copies and _is_plain_star(node) and len(sources) == 1:
            copies = [name for _, name in sources]
        if copies and not _mixes_rows(node, sources, nodes):
            kept[original] = original if original in copies else copies[0]
    return kept


def _joins_rows_to_others(node: Node, parents: Collection[str]) -> bool:
    """Tell whether a row may be made of two of the table's rows, of which a policy sees only one."""
    joined = {table for table, _ in node.rows.joins}
    named = [parts for parts, name in node.bindings if name in parents]
    reads = sum(hole.table in named for hole in node.statement.holes) if node.statement else 0
    # Lineage names columns and not aliases, so only the text shows that one is read twice.
    sql = node.model.sql if node.model else ""
    repeats_cte = any(
        len(re.findall(rf"(?:\bfrom|\bjoin|,)\s+\W?{name}\b(?!\W?\s+as\s*\(|\W?\s*[.(])", sql, re.IGNORECASE)) > 1
        for name in _CTE.findall(sql)
    )
    return reads > len(parents) or repeats_cte or (bool(joined) and joined <= set(parents))


def _mixes_rows(node: Node, keys: set[BaseColumn], nodes: Mapping[str, Node]) -> bool:
    """Tell whether a value is computed from rows that differ in the keys."""
    if any(table in column.tables for column in node.columns for table, _ in keys):
        return True
    is_suspect = any(_summarizes_without(node, column, keys) for column in node.columns)
    if not (node.model and (is_suspect or _WINDOW.search(f"{node.model.sql} {node.model.incremental_sql}"))):
        return is_suspect
    from headwater.compiler.rules.mixed_rows import query_mixes_rows

    return query_mixes_rows(node, nodes, keys, is_suspect=is_suspect)


def _summarizes_without(node: Node, column: ColumnTrace, keys: set[BaseColumn]) -> bool:
    """Tell whether a column is an aggregate or a window, of any table, that does not go by the keys."""
    if column.window:
        return not keys <= _folded(column.window)
    is_aggregate = bool(column.aggregates) or column.kind == "aggregated"
    return is_aggregate and not keys <= _folded((*node.rows.group_by, *column.group_by))


def _is_plain_star(node: Node) -> bool:
    """Tell whether it passes on, under their own names, the columns of a table whose columns are not known."""
    star = node.column(UNKNOWN)
    return star is not None and star.kind == "direct" and len(node.parents) == len(node.columns) == 1


def _is_allowed(role: str, predicate: str, rules: Sequence[RowRule], kept: Mapping[str, str]) -> bool:
    """Tell whether the rules let the role see each row that the predicate does."""
    return implies(predicate, "false") or any(
        _includes(rule.to, [role]) and set(rule.columns) <= kept.keys() and implies(predicate, rule.predicate, kept)
        for rule in rules
    )


def _is_as_strict(mine: _Mask, theirs: _Mask) -> bool:
    if isinstance(theirs, str) or isinstance(mine, str):
        return mine in (theirs, ())
    return _includes(theirs, mine)


def _includes(allowed: Collection[str], roles: Collection[str]) -> bool:
    return _EVERYONE in map(str.lower, allowed) or set(roles) <= set(allowed)


def _masks(node: Node) -> dict[str, _Mask]:
    columns = node.model.settings.columns if node.model else {}
    return {name.lower(): column.policy for name, column in columns.items() if column.policy is not None}


def _bypasses(settings: Settings, table: str) -> bool:
    return table.lower() in map(str.lower, settings.bypasses_policies)


def _folded(columns: Collection[BaseColumn]) -> set[BaseColumn]:
    return {(table, name.lower()) for table, name in columns}
