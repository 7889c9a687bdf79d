"""Follows tagged data through the graph: along origins, and wherever lineage cannot rule it out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.graph.columns import UNKNOWN, ColumnFinder, opaque_parents, unlisted_column
from headwater.graph.fields import column_and_path, missing_field, part_at
from headwater.graph.graph import Graph, Node
from headwater.graph.selectors import select
from headwater.lineage.paths import ANY_KEY, Read, overlap, reads_of
from headwater.lineage.values import BaseColumn, ColumnTrace, Path
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config, Source
from headwater.project.settings.model import ColumnSettings, Settings
from headwater.sql.columns import ColumnMap, by_name, spellings


class TagArrival(Struct, frozen=True):
    """How a tag comes to a column."""

    previous: BaseColumn | None = None
    """None where the tag is declared."""
    assumed: bool = False
    """Whether, at some step of the way, lineage does not show the data arrive but cannot rule it out."""


class TagFlow:
    """One tag followed through a graph. A column named `*` stands for all of a node's columns that are not listed.

    A column carries the tag if any field in it does. Only a reader of other fields is free of it.
    """

    def __init__(self, graph: Graph, tag: str, *, through_masks: bool = False) -> None:
        self.carried: dict[str, dict[str, TagArrival]] = {}
        self.masked: dict[str, dict[str, TagArrival]] = {}
        """The columns that the tag would reach, but for their `removes_tags`."""
        self._spellings: dict[str, ColumnMap[str]] = {}
        self._tag = tag.casefold()
        self._through_masks = through_masks
        self._graph = graph
        self._lookup = ColumnFinder(graph)
        self._paths: dict[BaseColumn, list[Path]] = {}
        """Where in a column the tag is declared or assumed. An empty path is all of it."""
        self._inherited: set[BaseColumn] = set()
        """The columns that have it from their origins."""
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

    def carrying(self, source: BaseColumn, path: Path = ()) -> list[BaseColumn]:
        """Return the columns that carry the tag, of those that an entry of a lineage set stands for.

        With a path, only if that part of the column does.
        """
        table, name = source
        carried = self.carried.get(table)
        if carried is None:
            return []
        if name == UNKNOWN:
            return [(table, each) for each in carried]
        spelled = self._spellings[table].get(name, UNKNOWN)
        if spelled not in carried or (path and not self._lookup.reaches((table, name, path), ["origins"], self._holds)):
            return []
        return [(table, spelled)]

    def _holds(self, read: Read, part: ColumnTrace | None) -> bool | None:
        columns = self.carrying(read[:2])
        if not columns or not read[2]:
            return bool(columns)
        if any(overlap(read[2], path) for path in self._paths.get(columns[0], ())):
            return True
        return None if part and columns[0] in self._inherited else columns[0] in self._inherited

    def path(self, column: BaseColumn) -> list[str]:
        """Return the columns from the one that declares the tag to this one, which carries or masks it."""
        steps = []
        step: BaseColumn | None = column
        while step:
            table, name = step
            paths = self._paths.get(step, [])
            step = (self.carried.get(table, {}).get(name) or self.masked[table][name]).previous
            steps.append(".".join((table, name, *(paths[0] if step is None and len(set(paths)) == 1 else ()))))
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
        declared = self._declared_paths(node)
        tagged = [
            part_at(node, column, path) or column for column, _ in columns for path in declared.get(column.name, ())
        ]
        for column, settings in columns:
            key, paths = (node.name, column.name), list(declared.get(column.name, ()))
            if paths and column.members:
                paths += _fields_like(node, column, tagged)
            inherited, assumed = self._through_origins(node, column, settings), None
            if unseen and settings.origins is None:
                assumed = TagArrival(unseen, assumed=True)
            elif sibling := next((t for t in tagged if t.name != column.name and _may_hold(node, column, t)), None):
                assumed = TagArrival((node.name, sibling.name), assumed=True)
            arrival = inherited or assumed
            is_masked = self._is_among(settings.removes_tags) and not self._through_masks
            if paths:
                self.carried.setdefault(node.name, {})[column.name] = TagArrival()
            elif arrival:
                found = self.masked if is_masked else self.carried
                found.setdefault(node.name, {}).setdefault(column.name, arrival)
            if inherited and not is_masked:
                self._inherited.add(key)
            if paths or assumed:
                self._paths[key] = [*paths, ()] if assumed and not is_masked else paths
        self._spellings[node.name] = spellings(column.name for column, _ in columns)

    def _declared_paths(self, node: Node) -> ColumnMap[list[Path]]:
        """Return the paths that have the tag in each of a node's columns. An empty one is the whole column."""
        found: dict[str, list[Path]] = {}
        for name, settings in declared_columns(node).items():
            for column, path in [(name, ()), *column_and_path(node, name)] if self._is_among(settings.tags) else ():
                found.setdefault(column.lower(), []).append(path)
        return ColumnMap(found)

    def _through_origins(self, node: Node, column: ColumnTrace, settings: ColumnSettings) -> TagArrival | None:
        is_unread = node.model is not None and (node.model.language == "python" or not node.model.settings.parse)
        is_guess = is_unread and settings.origins is None
        arrivals = (
            TagArrival((table, name), is_guess or self.carried[table][name].assumed)
            for parent, read, path in reads_of(column, "origins")
            for table, name in self.carrying((parent, read), path)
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


def has_tags_or_policies(tables: Iterable[Settings | Source]) -> bool:
    """Tell whether any of these declares a column's tag, or a policy."""
    return any(
        (isinstance(table, Settings) and table.row_policies)
        or any(column.tags or column.policy is not None for column in table.columns.values())
        for table in tables
    )


def with_tag(graph: Graph, columns: Mapping[str, Iterable[str]], tag: str) -> Graph:
    """Return the graph as if these columns, by table, declared a tag."""

    def tagged(node: Node) -> Node:
        declared = ColumnMap(declared_columns(node))
        own = dict(declared.items())
        for name in columns[node.name]:
            settings = declared.get(name, ColumnSettings())
            own[declared.spelling(name) or name] = replace(settings, tags=(*settings.tags, tag))
        if node.model:
            return replace(node, model=replace(node.model, settings=replace(node.model.settings, columns=own)))
        return replace(node, source=node.source and replace(node.source, columns=own))

    return replace(graph, nodes=graph.nodes | {name: tagged(graph.nodes[name]) for name in columns})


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
        reads = list(reads_of(column, "origins"))
        return all(
            any(read[:2] == wanted[:2] and overlap(read[2], wanted[2]) for read in reads)
            for wanted in reads_of(tagged, "origins")
        )
    if node.model is None or column.span is None:
        return False
    if column.digest == tagged.digest:
        return True
    return re.search(rf"\b{re.escape(tagged.name)}\b", node.model.sql[slice(*column.span)], re.I) is not None


def _fields_like(node: Node, column: ColumnTrace, tagged: list[ColumnTrace], path: Path = ()) -> Iterator[Path]:
    """Yield the innermost fields of a column that may hold the data of something that the same model tags."""
    for member in column.members:
        if any(inner.name != ANY_KEY for inner in member.members):
            yield from _fields_like(node, member, tagged, (*path, member.name))
        elif any(each.origins and _may_hold(node, member, each) for each in tagged):
            yield (*path, member.name)


def _with_settings(node: Node) -> Iterator[tuple[ColumnTrace, ColumnSettings]]:
    """Yield a node's columns, and those that only its settings name. A script has none, and passes tags on as `*`."""
    declared, nothing = ColumnMap(declared_columns(node)), ColumnSettings()
    for column in node.columns or (ColumnTrace(UNKNOWN),):
        yield column, declared.get(column.name, nothing)
    listed = by_name(node.columns)
    holders = [column for name, each in declared.items() if each.tags for column, _ in column_and_path(node, name)]
    for name in spellings([*declared, *(column for column in holders if column not in declared)]):
        if name not in listed and (unlisted := unlisted_column(node, name)):
            yield unlisted, declared.get(name, nothing)


def _stray_tags(node: Node, config: Config) -> Iterator[Problem]:
    for name, settings in declared_columns(node).items():
        is_reported = node.model is not None and bool(settings.type or settings.checks)
        if not settings.tags or is_reported or node.column(name):
            continue
        paths = list(column_and_path(node, name))
        faults = [_missing_field(node, column, path) for column, path in paths]
        if faults and (fault := all(faults) and faults[0]):
            message, hint = (
                f"{node.name}.{paths[0][0]} has no field `{fault[0]}`, so `{name}` cannot be tagged",
                fault[1],
            )
        elif not (paths or node.column(UNKNOWN)):
            message = f"{node.name} has no column `{name}` to tag `{settings.tags[0]}`"
            hint = did_you_mean(name.partition(".")[0], [column.name for column in node.columns])
        else:
            continue
        position = declaration_position(node, config, "columns", name)
        yield Problem(message, position, hint or "remove it from `columns`", model=node.name)


def _missing_field(node: Node, name: str, path: Path) -> tuple[str, str | None] | None:
    column, declared = node.column(name), ColumnMap(declared_columns(node)).get(name)
    type_text = declared.type if declared else None
    return missing_field(column, type_text or node.type_of(column), path) if column else None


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
