"""A loaded dbt project to its Graph. dbt has accepted the project, so whatever we cannot follow is only a warning."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from headwater.compiler.cache import Cache
from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.link import Linker
from headwater.compiler.sources import known_source_node
from headwater.compiler.workers.pool import Workers
from headwater.dbt.load import DbtProject, as_untraced
from headwater.errors import Problem
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import TableSchema
from headwater.project.model import Model
from headwater.project.settings.config import Source
from headwater.sql.names import HOME, Site

_UNREAD = "each of its columns is taken to depend on all that it reads"
_NO_CATALOG = "`dbt docs generate` writes a catalog.json with every table's columns"


class _Relations:
    """Resolves table names in a dbt project. dbt has resolved every name already.

    A table that it does not know is a source of unknown columns.
    """

    def __init__(self, project: DbtProject) -> None:
        self._tables = project.tables

    def resolve(self, parts: tuple[str, ...], reader: Model | None = None) -> str:
        written = ".".join(parts).lower()
        name = self._tables.get(written, written)
        # A model that names its own table by hand reads what it wrote before, and that is no cycle.
        return f"{name} (stored)" if reader and name == reader.name else name

    def sites(self, model: Model) -> tuple[Site, Site]:
        return HOME, HOME

    def connection_of(self, source: str) -> str:
        return HOME.connection

    def dialect(self, site: Site) -> str:
        """Return no dialect, since there is no engine."""
        return ""

    def read_as(self, name: str, reader: Model) -> str:
        return name

    def has_valid_syntax(self, model: Model) -> bool:
        return False


def compile_project(project: DbtProject, cache: Cache) -> Graph:
    """Compile a dbt project. It reads `cache`, and leaves in it what the next compile can use."""
    linker = _linked(project, project.models, cache)
    problems = list(project.problems)
    failed = {name: node for name, node in linker.nodes.items() if _is_unreadable(node, linker)}
    if failed:
        problems += [replace(node.errors[0], hint=_UNREAD) for node in failed.values()]
        stand_ins = {
            name: as_untraced(project.models[name], project.parents[name], project.schemas[name]) for name in failed
        }
        linker = _linked(project, project.models | stand_ins, cache)
    nodes = linker.in_order()
    for problem in problems:
        node = nodes[str(problem.model)]
        nodes[node.name] = replace(node, problems=(problem, *node.problems))
    exposures = tuple(project.config.exposures.values())
    return Graph(nodes={name: _only_warning(node) for name, node in nodes.items()}, exposures=exposures)


def _linked(project: DbtProject, models: Mapping[str, Model], cache: Cache) -> Linker:
    config = project.config

    def source(name: str, _scripts: object) -> Node:
        schema = project.schemas.get(name) or TableSchema(name, complete=False)
        return known_source_node(config.sources.get(name) or Source(name), schema)

    definitions = {name: ModelDefinition(model) for name, model in sorted(models.items())}
    linker = Linker(definitions, _Relations(project), source, cache.entries, lenient=True)
    with Workers() as workers:
        linker.link_in_parallel(workers)
    for name in (*definitions, *config.sources):
        linker.link(name)
    cache.entries = dict(linker.entries)
    return linker


def _is_unreadable(node: Node, linker: Linker) -> bool:
    return bool(node.errors) and node.name in linker.entries and linker.entries[node.name].translation.trace is None


def _only_warning(node: Node) -> Node:
    def softened(problem: Problem) -> Problem:
        hint = _NO_CATALOG if problem.code in ("unknown_table", "columns_not_known") else problem.hint
        return replace(problem, severity="warning", hint=hint)

    return replace(node, problems=tuple(map(softened, node.problems))) if node.problems else node
