"""Selectors and names, as users write them, to the nodes of a graph."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from headwater.errors import HeadwaterError, Problem, did_you_mean, error
from headwater.graph.columns import downstream, opaque_parents, unlisted_column, upstream
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import ColumnTrace

_OPERATORS = re.compile(r"(?:(?P<up>\d{0,9})\+)?(?P<core>.*?)(?:\+(?P<down>\d{0,9}))?", re.S)


def select(
    graph: Graph,
    selectors: Sequence[str],
    exclude: Sequence[str] = (),
    *,
    changed: Callable[[], Collection[str]],
    root: Path,
) -> list[str]:
    """Return the nodes that any selector matches and no exclusion does, parents first. No selector means every node."""
    chosen, dropped = set() if selectors else set(graph.nodes), set[str]()
    problems: list[Problem] = []
    for texts, names in ((selectors, chosen), (exclude, dropped)):
        for text in texts:
            try:
                names |= _matching_all(graph, text, changed, root)
            except HeadwaterError as failure:
                problems += failure.problems
    if problems:
        raise HeadwaterError(*problems)
    return [name for name in graph.nodes if name in chosen and name not in dropped]


def find(graph: Graph, name: str) -> tuple[Node, ColumnTrace | None]:
    """Return the node and the column that `TABLE[.COLUMN]` means. The table may be bare, and wins over a column."""
    if node := _table(graph, name):
        return node, None
    dots = [index for index, character in enumerate(name) if character == "."]
    splits = [(node, name[dot + 1 :]) for dot in reversed(dots) if (node := _table(graph, name[:dot]))]
    for node, written in splits:
        column = node.column(written) or node.column(_unquoted(written)) or unlisted_column(node, _unquoted(written))
        if column and written:
            return node, column
    if not splits:
        raise error(f"there is no model, seed or source `{name}`", hint=_nearest_table(graph, name))
    node, written = splits[0]
    if node.errors:
        raise HeadwaterError(*node.errors)
    names = [column.name for column in node.columns]
    listing = f"its columns are {', '.join(names[:20])}{', ...' if names[20:] else ''}" if names else None
    raise error(f"{node.name} has no column `{written}`", hint=did_you_mean(written, names) or listing)


def _unquoted(name: str) -> str:
    return re.sub(r'"((?:[^"]|"")*)"', lambda quoted: quoted[1].replace('""', '"'), name)


def _bare(node: Node) -> str:
    return node.model.table if node.model else node.name.rpartition(".")[2]


def _file_name(node: Node) -> str:
    """Return the name of a model's file without its ending, by which dbt knows a model that has an alias."""
    path = node.model.path if node.model else ""
    return path.rpartition("/")[2].rpartition(".")[0] if path and not path.endswith((".yml", ".yaml")) else node.name


def _table(graph: Graph, name: str) -> Node | None:
    if name in graph.nodes:
        return graph.nodes[name]
    name = _unquoted(name)
    for spelling in (lambda node: node.name, _bare, _file_name):
        alike = [node for node in graph.nodes.values() if spelling(node).casefold() == name.casefold()]
        candidates = [node for node in alike if spelling(node) == name] or alike
        if len(candidates) > 1:
            names = " or ".join(f"`{node.name}`" for node in candidates)
            raise error(f"`{name}` could mean {len(candidates)} tables", hint=f"write {names}")
        if candidates:
            return candidates[0]
    return None


def _nearest_table(graph: Graph, name: str) -> str:
    if any(node.casefold().startswith(f"{name.casefold()}.") for node in graph.nodes):
        return f"did you mean `{name}.*`?"
    spellings = list(graph.nodes) if "." in name else [_bare(node) for node in graph.nodes.values()]
    return did_you_mean(name, spellings) or did_you_mean(name, graph.nodes) or "`headwater ls` lists the models"


def _matching_all(graph: Graph, selector: str, changed: Callable[[], Collection[str]], root: Path) -> set[str]:
    """Return what a selector matches. `a,b` is what both match, unless a name has that comma."""
    if selector in graph.nodes:
        return {selector}
    is_one_name = "," not in selector or _table(graph, _operators(selector)[0])
    terms = [selector] if is_one_name else [term.strip() for term in selector.split(",")]
    names = set.intersection(*(_matching(graph, term, changed, root) for term in terms))
    if not names:
        hint = "a comma keeps what all of its parts match; to select each of them, put a space between them"
        raise error(f"`{selector}` matches nothing", hint=hint)
    return names


def _operators(term: str) -> tuple[str, str | None, str | None]:
    """Return what a term names, and the digits beside its leading and its trailing `+`, where it has those."""
    operators = _OPERATORS.fullmatch(term)
    if not operators or not operators["core"]:
        raise error(f"`{term}` is not a selector", hint="write a name, such as `marts.orders`, `+orders` or `marts.*`")
    return operators["core"], operators["up"], operators["down"]


def _matching(graph: Graph, term: str, changed: Callable[[], Collection[str]], root: Path) -> set[str]:
    core, up, down = _operators(term)
    names = _group(graph, core, changed, root)
    above: Collection[str] = graph.nodes
    below: Collection[str] = graph.nodes
    if names is None:
        node, column = find(graph, core)
        names = {node.name}
        if column:
            above, below = _able_to_change(graph, node, column), downstream(graph, node, column).columns
    matched = set(names)
    if up is not None:
        matched |= _spread(names, {node.name: node.parents for node in graph.nodes.values()}, above, up)
    if down is not None:
        matched |= _spread(names, graph.children(), below, down)
    return matched


def _able_to_change(graph: Graph, node: Node, column: ColumnTrace) -> set[str]:
    """Return the tables in a column's lineage, and all above a parent of which any column may be used."""
    traced = upstream(graph, node, column).columns
    return {*traced, *graph.ancestors(parent for name in traced for parent in opaque_parents(graph.nodes[name]))}


def _spread(names: set[str], neighbours: Mapping[str, Sequence[str]], within: Collection[str], depth: str) -> set[str]:
    seen, frontier = set(names), names
    for _ in range(int(depth) if depth else len(neighbours)):
        frontier = {each for name in frontier for each in neighbours[name] if each in within} - seen
        if not frontier:
            break
        seen |= frontier
    return seen


def _group(graph: Graph, core: str, changed: Callable[[], Collection[str]], root: Path) -> set[str] | None:
    """Return what a selector matches, if it is not the name of one table or column."""
    if core == "changed":
        names, hint = set(changed()) & graph.nodes.keys(), "no model differs from the environment"
    elif core.startswith("tag:"):
        names = {node.name for node in graph.nodes.values() if core[4:] in _tags(node)}
        tags = sorted({f"tag:{tag}" for node in graph.nodes.values() for tag in _tags(node)})
        hint = did_you_mean(core, tags) or (f"the tags are {', '.join(tags)}" if tags else "no model has a tag")
    elif _table(graph, core):
        return None
    elif "*" in core and "/" not in core:
        names = {node.name for node in graph.nodes.values() if _fits(node.name if "." in core else _bare(node), core)}
        schemas = {f"{name.rpartition('.')[0]}.*" for name in graph.nodes}
        hint = did_you_mean(core, schemas) or "`headwater ls` lists the models"
    elif (names := _under_path(graph, core, root)) or core.endswith((".sql", "/")) or "/" in core.partition(".")[0]:
        paths = [node.model.path for node in graph.nodes.values() if node.model]
        hint = "" if names else did_you_mean(core, paths) or "no model or seed is at that path"
    else:
        return None
    if not names:
        raise error(f"`{core}` matches nothing", hint=hint)
    return names


def _tags(node: Node) -> tuple[str, ...]:
    return node.model.settings.tags if node.model else node.source.tags if node.source else ()


def _fits(name: str, pattern: str) -> bool:
    """Match a name against a pattern in which only `*` is special, since a name may hold brackets."""
    return fnmatchcase(name.casefold(), re.sub(r"[\[?]", r"[\g<0>]", pattern.casefold()))


def _under_path(graph: Graph, written: str, root: Path) -> set[str]:
    """Return the models in a file or folder, whose path starts at the current folder or at the project's."""
    for base in () if "\0" in written else (Path.cwd(), root):
        path = Path(os.path.normpath(base / written))
        inside = [(path, root), (Path(os.path.realpath(path.parent)) / path.name, root.resolve())]
        for relative in {each.relative_to(top).as_posix() for each, top in inside if each.is_relative_to(top)}:
            folder = "*" if relative == "." else f"{relative}/*"
            models = (node.model for node in graph.nodes.values() if node.model)
            if names := {model.name for model in models if _fits(model.path, relative) or _fits(model.path, folder)}:
                return names
    return set()
