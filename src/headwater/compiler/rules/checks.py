"""Binds every node's checks, and carries them over to the graph of a partial run."""

from __future__ import annotations

from collections.abc import Collection

from msgspec.structs import replace

from headwater.checks.bound import Declared, declared_checks
from headwater.compiler.cache import Cache
from headwater.compiler.names import TableNames
from headwater.errors import Problem, did_you_mean
from headwater.graph.graph import Graph, Node
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config


def with_checks_resolved(graph: Graph, config: Config, names: TableNames, cache: Cache, only: Collection[str]) -> Graph:
    """Return the graph with the checks of the nodes in `only` bound, and a problem for each that cannot be."""
    nodes = dict(graph.nodes)
    for name in config.sources:
        if problems := _unknown_freshness_column(nodes[name], config):
            nodes[name] = replace(nodes[name], problems=(*nodes[name].problems, *problems))
    declared = {name: checks for name in only if (checks := _declared(nodes[name]))}
    if declared:
        from headwater.compiler.rules.bind_checks import CheckBinder

        binder = CheckBinder(graph, config, names, cache.check_sql)
        nodes |= {name: binder.bound(nodes[name], checks) for name, checks in declared.items()}
        cache.check_sql = binder.parsed
    return replace(graph, nodes=nodes)


def with_checks_from(project: Graph, partial: Graph) -> Graph:
    """Return a partial run's graph with the project's checks, and with the tables that only those read.

    A view that keeps its published SQL keeps the checks that it was published with and that its file still has.
    """
    nodes = dict(partial.nodes)
    for name, node in partial.nodes.items():
        if node.model and (own := project.nodes.get(name)) and own.checks:
            kept = own.checks
            if node.model != own.model:
                published = [(each.column, each.check) for each in _declared(node)]
                kept = tuple(each for each in kept if (each.declared.column, each.declared.check) in published)
            nodes[name] = replace(node, checks=kept)
    read = {table for node in nodes.values() for table in node.checked_against} - nodes.keys()
    added = {name: replace(project.nodes[name], parents=(), checks=()) for name in sorted(read & project.nodes.keys())}
    return replace(partial, nodes=added | nodes)


def _declared(node: Node) -> list[Declared]:
    owner = node.model.settings if node.model else node.source
    return list(declared_checks(owner)) if owner and not (node.model and node.model.broken) else []


def _unknown_freshness_column(node: Node, config: Config) -> list[Problem]:
    column = node.source.freshness.column if node.source and node.source.freshness else None
    if not node.source or column is None or node.column(column) or node.column("*"):
        return []
    message = f"{node.name} has no column `{column}`, which its `freshness.column` names"
    position = setting_position(node.source, "freshness", "column", config=config)
    hint = did_you_mean(column, (each.name for each in node.columns))
    # dbt builds from such a source, and only its `source freshness` fails.
    return [Problem(message, position, hint, "warning" if node.source.has_more_columns else "error", node.name)]
