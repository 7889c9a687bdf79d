"""Follows the stored columns that a model's query no longer gives, since lineage knows nothing of them.

A table that is written in place keeps such a column, and a reader's `*` would copy it with no tag and no policy.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from headwater.compiler.stored_code import code_of, restored
from headwater.errors import Position, Problem
from headwater.graph.columns import UNKNOWN
from headwater.graph.graph import Graph, Node
from headwater.graph.tags import with_tag
from headwater.lineage.values import BaseColumn, ColumnTrace
from headwater.planner.plan import Plan
from headwater.planner.publish.personal import PersonalNotes
from headwater.planner.steps import ModelStep, ScriptStep, Step, work_in
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.secrets.hide import concealable
from headwater.workspace.workspace import Workspace

_STAR = re.compile(r"(?:\b(?:select|distinct)|[,.])\s*\*", re.IGNORECASE)
_CURE = (
    "the query of {parent} does not give that column's stored values; name the columns in the place of `*`, drop it "
    "with `on_schema_change: all`, or select `null as {column}` there and give that its `tags` or `removes_tags`"
)


def former_column_refusals(workspace: Workspace, plan: Plan, found: WarehouseState) -> Iterator[Problem]:
    """Refuse the first models that would copy such a column, if a tag or a policy has reached it, or may have."""
    former = _former_columns(workspace, found, plan.steps)
    held = {name: {column: {(name, column)} for column in columns} for name, columns in former.items()}
    for name, node in _linked_over(workspace, former).nodes.items() if former else ():
        if held.keys().isdisjoint(node.parents) or not (copied := _copied_by(node, held)):
            continue
        step = plan.steps.get(name)
        # A view that is left as it is goes on showing the column.
        is_due = step and (step.status in ("built", "reused") or (step.selected and plan.request.takes_data))
        if not (is_due and isinstance(step, ModelStep | ScriptStep) and node.model):
            held[name] = held.get(name, {}) | copied
            continue
        for parent, column in sorted(set().union(*copied.values())):
            how = " without its tags or policy" if former[parent][column] else ", which may have had a tag or a policy"
            hint = _CURE.format(parent=parent, column=column)
            yield Problem(f"{name} would copy {parent}.{column}{how}", Position(node.model.path), hint, model=name)


def with_former_as_pii(workspace: Workspace, found: WarehouseState, *, also_untagged: bool = False) -> Graph:
    """Return the graph in which the columns that may not be copied are there again, and are tagged `pii`.

    With `also_untagged`, the state's word that no tag had reached a column does not count.
    """
    former = _former_columns(workspace, found, {}, also_untagged=also_untagged)
    return with_tag(_linked_over(workspace, former), former, "pii") if former else workspace.graph


def _former_columns(
    workspace: Workspace, found: WarehouseState, steps: Mapping[str, Step], *, also_untagged: bool = False
) -> dict[str, dict[str, bool]]:
    """Return `PersonalNotes.unfollowed` of each table that has any, as it will be after these steps."""
    nodes, notes, former = workspace.graph.nodes, PersonalNotes(workspace.graph), {}
    planned = (name for name, step in steps.items() if work_in(step))
    for name in nodes.keys() & {*planned, *(store.model for store in found.records.stores.values())}:
        step, shown = steps.get(name), found.publication(name)
        work, version = work_in(step) if step else None, found.version_of(shown)
        if isinstance(step, ModelStep):
            shown, version = step.publication or shown, step.version
        store = work.target if work else found.records.stores.get((version and version.store) or "")
        if shown is None or store is None:
            continue
        stored: Iterable[str] = store.types.keys() - store.dropped
        if work and work.adopts:
            stored = workspace.engines.session(work.adopts.site).types_at(work.adopts)
        elif version and version.versioned and version.columns:
            # A view that is made already lacks those that a release added before it was rolled back.
            stored = version.columns
        if columns := notes.unfollowed(nodes[name], replace(shown, untagged={}) if also_untagged else shown, stored):
            former[name] = columns
    return former


def _linked_over(workspace: Workspace, former: Mapping[str, Iterable[str]]) -> Graph:
    """Return the graph with these columns added, and with the columns of all models below traced again."""
    environment, nodes, grown = concealable(workspace.config), dict(workspace.graph.nodes), set[str]()
    for name, node in workspace.graph.nodes.items():
        columns = node.columns
        if not grown.isdisjoint(node.parents) and node.model and not (node.model.broken or _is_opaque(node)):
            definition = restored(code_of(node, environment), environment)
            assert definition is not None
            parents = {parent: replace(nodes[parent], parents=()) for parent in node.parents}
            columns = workspace.compiler.relink({name: definition}, parents).nodes[name].columns
        listed = {column.name.lower() for column in columns}
        columns += tuple(ColumnTrace(column) for column in former.get(name, ()) if column not in listed)
        nodes[name] = replace(node, columns=columns)
        if len(columns) > len(node.columns):
            grown.add(name)
    return replace(workspace.graph, nodes=nodes)


def _copied_by(node: Node, held: Mapping[str, Mapping[str, set[BaseColumn]]]) -> dict[str, set[BaseColumn]]:
    """Return the former columns that reach each of a node's own. `held` says the same of its parents."""

    def behind(table: str, column: str) -> set[BaseColumn]:
        columns = held.get(table, {})
        names = columns if column == UNKNOWN else (column.lower(), UNKNOWN)
        return {each for name in names for each in columns.get(name, ())}

    if not _is_opaque(node):
        found = {c.name.lower(): set().union(*(behind(*origin) for origin in c.origins)) for c in node.columns}
        return {name: columns for name, columns in found.items() if columns}
    assert node.model is not None
    # What Python does with a table is not known at all.
    may_copy = node.model.language == "python" or _STAR.search(node.model.sql)
    tables = [table for _, table in node.bindings] if node.materialized == "script" else node.read_parents
    unseen = {each for table in tables if may_copy for each in behind(table, UNKNOWN)}
    return {UNKNOWN: unseen} if unseen else {}


def _is_opaque(node: Node) -> bool:
    """Tell whether lineage would not show a model to read a further column of a parent."""
    model = node.model
    return model is not None and (model.language != "sql" or not model.settings.parse or node.materialized == "script")
