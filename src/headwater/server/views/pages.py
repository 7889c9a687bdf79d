"""What the catalog says of a project and of each table, from the files alone."""

from __future__ import annotations

from datetime import datetime
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from headwater.api.commands.render import render
from headwater.api.results import model_info
from headwater.errors import HeadwaterError, error
from headwater.graph.graph import Node
from headwater.graph.selectors import select
from headwater.server.views.cards import Remark, carried_tags, errors_first, is_shown, remark
from headwater.server.views.fields import reads_fields
from headwater.workspace.index import ProjectIndex
from headwater.workspace.workspace import Workspace

_WHOLE_GRAPH = 60
"""A project of up to so many tables opens with all of them in view."""
_MOST_PROBLEMS = 100


class Overview(Struct, frozen=True, kw_only=True):
    name: str
    dialect: str
    tables: int
    start: tuple[str, ...]
    """What to draw before anything is chosen: every table, or one."""
    tags: tuple[str, ...]
    reads_fields: bool
    problems: tuple[Remark, ...]


class ColumnNote(Struct, frozen=True):
    column: str
    description: str | None
    tags: tuple[str, ...]


class Entry(Struct, frozen=True):
    """A table, as far as lists, search and completion need it."""

    table: str
    materialized: str
    path: str | None
    description: str | None
    columns: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    parents: tuple[str, ...] = ()
    notes: tuple[ColumnNote, ...] = ()
    """Of the columns that have a description or a tag."""
    has_errors: bool = False


class DeclaredCheck(Struct, frozen=True):
    name: str
    severity: str


class Page(Struct, frozen=True, kw_only=True):
    """What a table's page shows besides its card."""

    facts: tuple[tuple[str, str], ...]
    checks: tuple[DeclaredCheck, ...] = ()
    rendered: str | None = None


# Each page load asks, and `reads_fields` looks at every column.
@lru_cache(maxsize=1)
def overview(index: ProjectIndex) -> Overview:
    """Describe the project for the app's first screen."""
    nodes = index.graph.nodes
    return Overview(
        name=index.config.name,
        dialect=index.dialect,
        tables=len(nodes),
        start=(*nodes, *index.exposures) if len(nodes) <= _WHOLE_GRAPH else (next(reversed(nodes)),),
        tags=tuple(index.flows),
        reads_fields=reads_fields(index.graph),
        problems=tuple(map(remark, errors_first(index.problems)[:_MOST_PROBLEMS])),
    )


def entries(index: ProjectIndex) -> list[Entry]:
    """List every table and exposure, for search and completion."""
    return [
        *(_entry(index, node) for _, node in sorted(index.graph.nodes.items())),
        *(Entry(name, "exposure", None, exposure.description) for name, exposure in index.exposures.items()),
    ]


def _entry(index: ProjectIndex, node: Node) -> Entry:
    info = model_info(node)
    notes = (
        ColumnNote(column, node.column_descriptions.get(column), carried_tags(index.flows, node.name, column))
        for column in info.columns
    )
    return Entry(
        node.name,
        node.materialized,
        info.path,
        node.description,
        info.columns,
        info.tags,
        node.parents,
        tuple(note for note in notes if note.description or note.tags),
        has_errors=bool(node.errors),
    )


def selected(index: ProjectIndex, selectors: str) -> list[str]:
    """List the tables that selectors match, as on the command line. Spaces stand between the selectors."""

    def changed() -> list[str]:
        raise error("`changed` is about an environment", hint="the Plan page draws what has changed")

    return select(index.graph, selectors.split(), changed=changed, root=index.config.root)


def page(index: ProjectIndex, workspace: Workspace | None, name: str, now: datetime, *, public: bool = False) -> Page:
    """Describe one table. A `public` page leaves out rendered SQL that would hold an environment variable."""
    if exposure := index.exposures.get(name):
        return Page(facts=_stated({"Owner": exposure.owner, "Address": exposure.url}))
    node = index.node(name)
    is_withheld = public and node.model is not None and bool(node.model.environment_variables)
    return Page(
        facts=_facts(node),
        checks=tuple(DeclaredCheck(check.label, check.severity) for check in node.checks),
        rendered=None if is_withheld or workspace is None else _rendered(index, workspace, node, now),
    )


def _rendered(index: ProjectIndex, workspace: Workspace, node: Node, now: datetime) -> str | None:
    # The statement of a function is its body alone, in a form that is fit only for tracing.
    if node.model is None or node.model.function or node.statement is None or not is_shown(index, node.model):
        return None
    tables = {name: _as_published(index.graph.nodes[name]) for name in node.parents}
    try:
        return render(workspace.narrowed_to(node, tables), node.name, now, expand_stars=False)
    except HeadwaterError:
        # The card lists the model's errors.
        return None


def _as_published(node: Node) -> Node:
    """Return the node as one that is read by its name: a page does not tell where an ephemeral model or a file is."""
    if node.source:
        return replace(node, source=replace(node.source, path=None))
    if node.model is None or node.materialized != "ephemeral":
        return node
    return replace(node, model=replace(node.model, settings=replace(node.model.settings, materialized="view")))


def _facts(node: Node) -> tuple[tuple[str, str], ...]:
    if node.source:
        return _stated(
            {"Tags": ", ".join(node.source.tags), "Loaded at": node.source.loaded_at} | _meta(node.source.meta)
        )
    assert node.model is not None
    settings = node.model.settings
    incremental = settings.incremental
    return _stated(
        {
            "Owner": settings.owner,
            "Tags": ", ".join(settings.tags),
            "Primary key": ", ".join(settings.primary_key),
            "Write": settings.write.strategy if settings.materialized == "table" else None,
            "Intervals": f"each {incremental.every} from {incremental.start}" if incremental else None,
            "Schedule": settings.schedule,
        }
        | _meta(settings.meta)
    )


def _meta(meta: dict[str, object]) -> dict[str, str | None]:
    return {f"meta.{key}": str(value) for key, value in meta.items()}


def _stated(facts: dict[str, str | None]) -> tuple[tuple[str, str], ...]:
    return tuple((label, value) for label, value in facts.items() if value)
