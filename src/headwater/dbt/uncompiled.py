"""What shapes a table and need not be in its compiled SQL: hooks, an incremental branch, and a contract."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from headwater.dbt.manifest import Manifest, ManifestResource
from headwater.digests import digest
from headwater.graph.graph import Graph, Node, reachable
from headwater.sql.template_tags import find_tags, replace_tags
from headwater.sql.tokens.lexer import lex_loosely

_HOOKS = ("pre-hook", "post-hook", "pre_hook", "post_hook")


def with_uncompiled(graph: Graph, manifest: Manifest, names: Mapping[str, str]) -> Graph:
    """Add such code to each model's digest, and the parents' columns that it names to its filters, for comparing."""
    macros, nodes = _Macros(manifest), dict(graph.nodes)
    for id_, resource in manifest.nodes.items():
        node = nodes.get(names.get(id_, ""))
        if node is None or node.model is None:
            continue
        texts = [*_hooks(resource), *_incremental_branches(resource.written), *macros.branching(resource)]
        code = _tokens([*texts, *macros.called_by(re.findall(r"\w+", " ".join(_tokens(texts))))])
        if (contract := (resource.contract or {}).get("checksum")) or code:
            model = replace(node.model, file_digest=digest(node.model.file_digest, code, contract))
            rows = replace(node.rows, filters=(*node.rows.filters, *_columns_named(code, node, graph)))
            nodes[node.name] = replace(node, model=model, rows=rows)
    return Graph(nodes=nodes, exposures=graph.exposures)


class _Macros:
    """A manifest's macros, without dbt's own, which change with its version."""

    def __init__(self, manifest: Manifest) -> None:
        of_dbt = ("macro.dbt.", f"macro.dbt_{manifest.metadata.adapter_type}.")
        self._macros = {id_: macro for id_, macro in manifest.macros.items() if not id_.startswith(of_dbt)}
        self._ids: dict[str, list[str]] = {}
        for id_ in self._macros:
            self._ids.setdefault(id_.rpartition(".")[2], []).append(id_)

    def called_by(self, words: Iterable[str]) -> list[str]:
        return self._texts(id_ for word in words for id_ in self._ids.get(word, ()))

    def branching(self, resource: ManifestResource) -> list[str]:
        return [branch for text in self._texts(resource.depends_on.macros) for branch in _incremental_branches(text)]

    def _texts(self, ids: Iterable[str]) -> list[str]:
        known = self._macros
        found = reachable(ids, lambda id_: known[id_].depends_on.macros if id_ in known else ())
        return [known[id_].macro_sql for id_ in sorted(found) if id_ in known]


def _hooks(resource: ManifestResource) -> Iterator[str]:
    for hooks in filter(None, map(resource.config.get, _HOOKS)):
        for hook in hooks if isinstance(hooks, list) else [hooks]:
            yield str(hook.get("sql") if isinstance(hook, dict) else hook)


def _incremental_branches(template: str) -> Iterator[str]:
    """Yield each outermost `if` that asks `is_incremental()`.

    Where the answer is kept in a variable, all that follows.
    """
    depth = start = end = 0
    if "is_incremental" not in template:
        return
    template = _without_comments(template)
    for tag in find_tags(template):
        if tag.keyword == "if":
            start, depth = start if depth else tag.start, depth + 1
        elif tag.keyword == "endif" and depth and not (depth := depth - 1):
            if "is_incremental" in template[end:start]:
                break
            end = tag.end
            if "is_incremental" in template[start:end]:
                yield template[start:end]
    if (asked := template.find("is_incremental", end)) >= 0:
        yield template[asked:]


def _tokens(texts: Iterable[str]) -> list[str]:
    """Return the tokens of templates, without layout and comments."""
    return [token.text for text in texts for token in lex_loosely(_without_comments(text)) if token.is_code]


def _without_comments(template: str) -> str:
    return replace_tags(template, lambda tag: " " if tag.is_comment else None)


def _columns_named(code: list[str], node: Node, graph: Graph) -> list[tuple[str, str]]:
    words = {word.lower() for token in code for word in re.findall(r"\w+", token)}
    return [
        (name, column.name)
        for name in node.parents
        for column in graph.nodes[name].columns
        if column.name.lower() in words
    ]
