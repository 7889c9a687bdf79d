"""Follows tagged data through the graph: along origins, and wherever lineage cannot rule it out."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.graph.columns import UNKNOWN, opaque_parents, unlisted_column
from headwater.graph.graph import Graph, Node
from headwater.graph.selectors import select
from headwater.lineage.values import BaseColumn, ColumnTrace
from headwater.project.positions import setting_position
from headwater.project.settings.config import Config
from headwater.project.settings.model import ColumnSettings
from headwater.sql.columns import ColumnMap, by_name, spellings


class TagArrival(Struct, frozen=True):
    """How a tag comes to a column."""

    previous: BaseColumn | None = None
    """None where the tag is declared."""
    assumed: bool = False
    """Whether, at some step of the way, lineage does not show the data arrive but cannot rule it out."""


class TagFlow:
    """One tag followed through a graph. A column named `*` stands for all of a node's columns that are not listed."""

    def __init__(self, graph: Graph, tag: str, *, through_masks: bool = False) -> None:
        self.carried: dict[str, dict[str, TagArrival]] = {}
        self.masked: dict[str, dict[str, TagArrival]] = {}
        """The columns that the tag would reach, but for their `removes_tags`."""
        self._spellings: dict[str, ColumnMap[str]] = {}
        self._tag = tag.casefold()
        self._through_masks = through_masks
        self._graph = graph
        # Data can reach these from a node that comes later.
        has_hidden_flows = any(node.fed_by or node.externals.reads_any_table for node in graph.nodes.values())
        while True:
            before = sum(map(len, self.carried.values()))
            for node in graph.nodes.values():
                is_reached = any(parent in self.carried for parent in (*node.parents, *node.fed_by))
                if is_reached or node.externals.reads_any_table or self._is_declared_in(node):
                    self._enter(node)
            if not has_hidden_flows or before == sum(map(len, self.carried.values())):
                break

    def carrying(self, source: BaseColumn) -> list[BaseColumn]:
        """Return the columns that carry the tag, of those that an entry of a lineage set stands for."""
        table, name = source
        carried = self.carried.get(table)
        if carried is None:
            return []
        if name == UNKNOWN:
            return [(table, each) for each in carried]
        spelled = self._spellings[table].get(name, UNKNOWN)
        return [(table, spelled)] if spelled in carried else []

    def path(self, column: BaseColumn) -> list[str]:
        """Return the columns from the one that declares the tag to this one, which carries or masks it."""
        steps = []
        step: BaseColumn | None = column
        while step:
            table, name = step
            steps.append(f"{table}.{name}")
            step = (self.carried.get(table, {}).get(name) or self.masked[table][name]).previous
        return steps[::-1]

    def _is_declared_in(self, node: Node) -> bool:
        return any(self._is_among(settings.tags) for settings in declared_columns(node).values())

    def _is_among(self, tags: tuple[str, ...]) -> bool:
        return any(tag.casefold() == self._tag for tag in tags)

    def _read_unseen(self, node: Node) -> list[str]:
        """Return the nodes of which any column may reach any of this one's."""
        if node.source and self._is_declared_in(node):
            # Its own tags say where the data is.
            return list(opaque_parents(node))
        found = [*opaque_parents(node), *node.fed_by]
        if node.externals.reads_any_table:
            later = self._graph.descendants([node.name])
            found += [name for name in self.carried if name not in later]
        return found

    def _enter(self, node: Node) -> None:
        unseen = next((each for table in self._read_unseen(node) for each in self.carrying((table, UNKNOWN))), None)
        columns = list(_with_settings(node))
        tagged = [column for column, settings in columns if self._is_among(settings.tags)]
        for column, settings in columns:
            arrival = self._through_origins(node, column, settings)
            if arrival is None and unseen and settings.origins is None:
                arrival = TagArrival(unseen, assumed=True)
            if arrival is None and (sibling := next((each for each in tagged if _may_hold(node, column, each)), None)):
                arrival = TagArrival((node.name, sibling.name), assumed=True)
            if self._is_among(settings.tags):
                self.carried.setdefault(node.name, {})[column.name] = TagArrival()
            elif arrival:
                is_masked = self._is_among(settings.removes_tags) and not self._through_masks
                found = self.masked if is_masked else self.carried
                found.setdefault(node.name, {}).setdefault(column.name, arrival)
        self._spellings[node.name] = spellings(column.name for column, _ in columns)

    def _through_origins(self, node: Node, column: ColumnTrace, settings: ColumnSettings) -> TagArrival | None:
        is_unread = node.model is not None and (node.model.language == "python" or not node.model.settings.parse)
        is_guess = is_unread and settings.origins is None
        arrivals = (
            TagArrival((table, name), is_guess or self.carried[table][name].assumed)
            for origin in column.origins
            for table, name in self.carrying(origin)
        )
        return min(arrivals, key=lambda arrival: arrival.assumed, default=None)


def carriers(graph: Graph, tag: str) -> dict[str, frozenset[str]]:
    """Return, for each node that has any, the columns that carry the tag. `*` is all that the node does not list."""
    return {name: frozenset(columns) for name, columns in TagFlow(graph, tag).carried.items()}


def declared_columns(node: Node) -> Mapping[str, ColumnSettings]:
    return node.model.settings.columns if node.model else node.source.columns if node.source else {}


def declared_tags(graph: Graph) -> list[str]:
    """Return the tags that columns have, in lower case."""
    columns = (settings for node in graph.nodes.values() for settings in declared_columns(node).values())
    return sorted({tag.casefold() for settings in columns for tag in settings.tags})


def declaration_position(node: Node, config: Config, *key_path: str) -> Position:
    """Return where a setting of a model, a seed or a source is written."""
    if node.model:
        return setting_position(node.model, *key_path, config=config)
    return setting_position(config, "sources", node.name, *key_path)


def column_position(node: Node, name: str, config: Config) -> Position:
    """Return the select item that gives a column, or else its declaration."""
    column = node.column(name) or node.column(UNKNOWN)
    if node.model and column and column.span:
        return node.model.position(column.span)
    return declaration_position(node, config, "columns", name)


def with_forbidden_tags(graph: Graph, config: Config) -> Graph:
    """Return the graph with an error for each tag that reaches where `no_tags` forbids it, or whose column is not
    there.
    """
    problems = [problem for node in graph.nodes.values() for problem in _stray_tags(node, config)]
    for tag, selectors in config.rules.get("no_tags", {}).items():
        problems += _violations(graph, config, tag, selectors)
    if not problems:
        return graph
    nodes = dict(graph.nodes)
    for problem in problems:
        if problem.model:
            nodes[problem.model] = replace(nodes[problem.model], problems=(*nodes[problem.model].problems, problem))
    unowned = (problem for problem in problems if not problem.model)
    return replace(graph, nodes=nodes, project_problems=(*graph.project_problems, *unowned))


def _may_hold(node: Node, column: ColumnTrace, tagged: ColumnTrace) -> bool:
    """Tell whether a column may hold the data of one that the same model tags: it is made from all that that one is."""
    if tagged.origins:
        return set(tagged.origins) <= set(column.origins)
    if node.model is None or column.span is None:
        return False
    if column.digest == tagged.digest:
        return True
    return re.search(rf"\b{re.escape(tagged.name)}\b", node.model.sql[slice(*column.span)], re.I) is not None


def _with_settings(node: Node) -> Iterator[tuple[ColumnTrace, ColumnSettings]]:
    """Yield a node's columns, and those that only its settings name. A script has none, and passes tags on as `*`."""
    declared, nothing = ColumnMap(declared_columns(node)), ColumnSettings()
    for column in node.columns or (ColumnTrace(UNKNOWN),):
        yield column, declared.get(column.name, nothing)
    listed = by_name(node.columns)
    for name, settings in declared.items():
        if name not in listed and (unlisted := unlisted_column(node, name)):
            yield unlisted, settings


def _stray_tags(node: Node, config: Config) -> Iterator[Problem]:
    for name, settings in declared_columns(node).items():
        is_reported = node.model is not None and bool(settings.type or settings.checks)
        if settings.tags and not is_reported and not (node.column(name) or node.column(UNKNOWN)):
            names = [column.name for column in node.columns]
            yield Problem(
                f"{node.name} has no column `{name}` to tag `{settings.tags[0]}`",
                declaration_position(node, config, "columns", name),
                did_you_mean(name, names) or "remove it from `columns`",
                model=node.name,
            )


def _violations(graph: Graph, config: Config, tag: str, selectors: tuple[str, ...]) -> Iterator[Problem]:
    def changed() -> list[str]:
        raise error("`changed` is about an environment, and a rule holds in all of them", hint="name the models")

    forbidden: set[str] = set()
    for selector in selectors:
        try:
            forbidden.update(select(graph, [selector], changed=changed, root=config.root))
        except HeadwaterError as failure:
            position = setting_position(config, "rules", "no_tags", tag, selector)
            yield from (Problem(f"in `no_tags`: {each.message}", position, each.hint) for each in failure.problems)
    flow = TagFlow(graph, tag)
    if not flow.carried:
        hint = did_you_mean(tag, declared_tags(graph)) or f"tag one with `columns: {{NAME: {{tags: [{tag}]}}}}`"
        position = setting_position(config, "rules", "no_tags", tag)
        yield Problem(f"`no_tags` forbids `{tag}`, but no column has that tag", position, hint, "warning")
    # Below an error lineage is all guesses, and the error stops the build as it is.
    unsure = graph.descendants(name for name, node in graph.nodes.items() if node.errors)
    for name, columns in flow.carried.items():
        node = graph.nodes[name]
        if name not in forbidden or node.materialized == "script":
            continue
        for column, arrival in columns.items():
            if arrival.assumed and name in unsure:
                continue
            verb, path = "may carry" if arrival.assumed else "carries", " -> ".join(flow.path((name, column)))
            yield Problem(
                f"{name}.{column} {verb} `{tag}`, which `no_tags` forbids there: {path}",
                column_position(node, column, config),
                f"leave it out, or mask it and give it `removes_tags: [{tag}]`",
                model=name,
            )
