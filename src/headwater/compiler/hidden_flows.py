"""Finds the ways by which data reaches a table outside the graph's edges, for tags and policies to follow."""

from __future__ import annotations

import re
from fnmatch import fnmatch
from posixpath import basename

from msgspec.structs import replace

from headwater.compiler.function_calls import FunctionCalls
from headwater.compiler.rules.policy_flow import has_policies
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import declared_tags
from headwater.project.model import Model
from headwater.sql.tokens.word_scan import scan

_READS_ROWS = re.compile(r"\b(?:select|from|using|table|call|execute)\b", re.IGNORECASE)


def with_hidden_flows(graph: Graph, calls: FunctionCalls) -> Graph:
    """Return the graph with each node's `fed_by` filled in. A project without tags or policies is left as it is."""
    if not (declared_tags(graph) or has_policies(graph)):
        return graph
    fed_by: dict[str, set[str]] = {name: set() for name in graph.nodes}
    for node in graph.nodes.values():
        for target in node.hooks_write if _hooks_read_rows(node) else ():
            fed_by.setdefault(target, set()).update((node.name, *node.parents))
        if node.model and node.reads_files:
            fed_by[node.name].update(_file_sources_named(node.model, graph))
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        found, is_blind = set(fed_by[name]), False
        waiting = [name] if node.source and not node.source.path else []
        for table in waiting:
            found |= fed_by.get(table, set())
            read, reads_others = calls.read_by_view(table)
            waiting += [each for each in sorted(read - found - {name}) if each not in graph.nodes]
            found |= read
            is_blind |= reads_others
        if found or is_blind:
            externals = replace(node.externals, reads_any_table=is_blind or node.externals.reads_any_table)
            nodes[name] = replace(node, fed_by=tuple(sorted(found & nodes.keys() - {name})), externals=externals)
    return replace(graph, nodes=nodes)


def _hooks_read_rows(node: Node) -> bool:
    """Tell whether its hooks may write more than constants, which is all that a line in an audit log is made of."""
    return bool(node.externals.functions) or any(_READS_ROWS.search(hook.sql) for hook in node.hooks)


def _file_sources_named(model: Model, graph: Graph) -> list[str]:
    """Return the sources whose files a query may read by their paths."""
    paths = [
        path.removeprefix("./") for path in scan(model.sql, model.dialect, into_strings=True).strings if "." in path
    ]
    return [node.name for node in graph.nodes.values() if any(_is_file_of(node, path) for path in paths)]


def _is_file_of(node: Node, path: str) -> bool:
    pattern = node.source.path.removeprefix("./") if node.source and node.source.path else None
    if pattern is None or not basename(path):
        return False
    return fnmatch(path, pattern) or fnmatch(path, f"*/{pattern}") or fnmatch(pattern, path)
