"""Works out what a table would still hold of a person once the rows with her keys are deleted."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import IntEnum

from headwater.erasure.keys import Key, Keys
from headwater.erasure.stored import Origin, Traced
from headwater.erasure.ties import Roles, Ties
from headwater.graph.graph import Graph, reachable
from headwater.graph.tags import declared_columns

_GATHERS = re.compile(
    r"(agg|list|array|collect|concat|first|last|value|arg_?m|min|max|mode|histogram|_by)\w*\s*\(", re.IGNORECASE
)
_TOTALS = re.compile(r"\b(sum|count|avg)\s*\(", re.IGNORECASE)


class Trace(IntEnum):
    """How much of her a column holds."""

    NONE = 0
    COUNTED = 1
    """Her rows went into it, as into a total."""
    VALUES = 2
    """Values of her rows."""
    PERSONAL = 3
    """Tagged values, or her key. Unlike other values, these say something even as the name of a group."""


@dataclass
class Holding:
    """What one table holds of her."""

    keys: dict[str, Key] = field(default_factory=dict)
    """The columns by which her rows are deleted."""
    roles: Roles = field(default_factory=dict)
    columns: dict[str, Trace] = field(default_factory=dict)
    strays: dict[str, Trace] = field(default_factory=dict)
    """The columns that may have her in other rows than those. The empty name stands for the rows themselves."""
    needs_further_keys: bool = False
    """Whether some of her rows may have only the key of something of hers, such as an order, and not her own."""

    @property
    def remains(self) -> Trace:
        return max(self.strays.values(), default=Trace.NONE)


def holdings(tables: list[Traced], keys: Keys, graph: Graph) -> dict[Traced, Holding]:
    """Return what each table that her rows can reach holds of her. `tables` come parents first."""
    found: dict[Traced, Holding] = {}
    for table in tables:
        parents = {name: found[parent] for name, parent in table.parents.items() if parent in found}
        names = [column.name.lower() for column in table.node.columns]
        holding = Holding(keys.columns_of(table))
        is_lost = not (table.is_known or table.parents or table.version)
        if is_lost or (parents and not table.is_known):
            most = max((each for one in parents.values() for each in one.columns.values()), default=Trace.PERSONAL)
            holding.columns = dict.fromkeys(names, most)
            holding.strays = dict.fromkeys((*names, ""), most)
        elif parents:
            _follow(table, parents, holding)
        elif not holding.keys:
            if not keys.referring(table):
                continue
            holding.columns = dict.fromkeys(names, Trace.VALUES)
        if table.name in keys.tables and holding.keys:
            holding.columns |= {name: max(holding.columns.get(name, Trace.NONE), Trace.VALUES) for name in names}
        personal = {*tagged(table, graph), *(name for name, key in holding.keys.items() if not key.owner)}
        for columns in (holding.columns, holding.strays):
            columns |= {name: Trace.PERSONAL for name in personal if columns.get(name, Trace.NONE) >= Trace.VALUES}
        holding.roles = _roles(table, holding.keys)
        found[table] = holding
    return found


def tagged(table: Traced, graph: Graph) -> set[str]:
    """Return the columns that a table's stored code, or its file, gives a tag."""
    nodes = filter(None, (table.node, graph.nodes.get(table.name)))
    declared = (pair for node in nodes for pair in declared_columns(node).items())
    return {part for name, settings in declared if settings.tags for part in (name.lower(), name.lower().split(".")[0])}


def _roles(table: Traced, keys: dict[str, Key]) -> Roles:
    """Group the columns of each key into those that are copies of one value, or joined to each other."""
    joined: dict[Origin, set[Origin]] = {}
    for pair in table.equal if len(set(keys.values())) < len(keys) else ():
        for origin in pair:
            joined.setdefault(origin, set()).update(pair)
    same = {name: reachable(table.origins[name], lambda each: joined.get(each, ())) for name in keys}
    groups = {name: frozenset(other for other in keys if same[other] == same[name]) for name in keys}
    return {name: list({groups[other] for other in keys if keys[other] is key}) for name, key in keys.items()}


def _follow(table: Traced, parents: dict[str, Holding], holding: Holding) -> None:
    node = table.node
    sql = node.model.sql if node.model else ""
    write = node.model.settings.write if node.model else None
    own = {name.lower() for name in write.key} if write else set()
    # Lineage gives these two a window, which never leaves the rows of one key.
    validity = (write.valid_from, write.valid_to) if write and write.strategy == "scd2" else ()
    if own and all(name in holding.keys and not holding.keys[name].owner for name in own):
        # It has a row for each person, so one that only refers to her is someone else's.
        holding.keys = {name: key for name, key in holding.keys.items() if name in own}
    ties = Ties(table.reads, {name: each.roles for name, each in parents.items()})
    copies = [(key, read) for name, key in holding.keys.items() for read in table.copied.get(name, ())]
    tied, by_her_own = ties.tied_to([read for _, read in copies]), [read for key, read in copies if not key.owner]
    holding.needs_further_keys = tied != ties.tied_to(by_her_own) or any(
        parents[read.table].needs_further_keys for read in by_her_own if read.table in parents
    )
    for column in node.columns:
        name, written = column.name.lower(), sql[slice(*column.span)] if column.span else ""
        read = [(parent, each.lower()) for parent, each in column.origins if parent in parents]
        trace = max((parents[parent].columns.get(each, Trace.NONE) for parent, each in read), default=Trace.NONE)
        groups = {(parent, each.lower()) for parent, each in (*column.group_by, *node.rows.group_by)}
        is_by_key = any(each in parents[parent].keys for parent, each in groups if parent in parents)
        is_mixed = column.name not in validity and name not in table.copied and ties.crosses_people(column)
        if column.kind == "aggregated" or column.window:
            is_total = not _GATHERS.search(written if _TOTALS.match(written) else sql)
            trace = min(trace, Trace.COUNTED) if is_total and column.kind == "aggregated" else trace
        elif groups and not is_by_key and trace == Trace.VALUES:
            trace = Trace.COUNTED
        used = {parent for parent, _ in (*column.origins, *column.aggregates, *column.window)}.union(column.tables)
        if used & parents.keys():
            holding.columns[name] = trace = max(trace, Trace.COUNTED) if trace or not read else trace
        routes = [each.route for each in table.copied.get(name, ()) if each.table in parents]
        routes = routes or [route for route, parent in table.reads.routes.items() if parent in used & parents.keys()]
        is_loose = not tied.issuperset(routes) or (bool(used & parents.keys()) and not routes)
        inherited = max((parents[parent].strays.get(each, Trace.NONE) for parent, each in read), default=Trace.NONE)
        if stray := trace if is_mixed or is_loose else min(trace, inherited):
            holding.strays[name] = stray
    for parent in parents.keys() & set(node.depends_on):
        # A function or a hook reads it in ways that lineage does not show.
        most = max(parents[parent].columns.values(), default=Trace.COUNTED)
        for column in (each for each in node.columns if each.name.lower() not in table.copied):
            holding.columns[column.name.lower()] = holding.strays[column.name.lower()] = most
    is_loose = any(route not in tied for route, parent in table.reads.routes.items() if parent in parents)
    if is_loose or not holding.keys or any(each.strays for each in parents.values()):
        holding.strays[""] = Trace.COUNTED
