"""Says how a run brings new data into a model: in part and by which key, or whole and why."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from headwater.errors import Position, refuse_errors
from headwater.graph.column_needs import needed_through
from headwater.graph.graph import Node, reachable
from headwater.runner.refresh.flat_query import NotKeyedError
from headwater.runner.refresh.key_choice import in_order_of_merit
from headwater.runner.refresh.keyed_query import KeyedQuery
from headwater.runner.refresh.table import LARGE, modes_in_part
from headwater.workspace.locations import model_named, warehouse_of
from headwater.workspace.workspace import Workspace

if TYPE_CHECKING:
    from headwater.lineage.keys.find import Key

_VIEWS = ("view", "ephemeral")


class WatchedInput(Struct, frozen=True, kw_only=True):
    """A table or source whose changes reach the model, itself or through views."""

    name: str
    columns: tuple[str, ...]
    """Those in which a change matters."""
    refresh: Literal["full", "partial"]
    """What a change in it leads to."""
    position: Position | None = None
    """Where it is read without a way from the key to its rows."""


class Explanation(Struct, frozen=True, kw_only=True):
    """How a model is refreshed."""

    model: str
    refresh: Literal["full", "partial"] | None
    """None for a view, a script or an incremental model."""
    reason: str
    position: Position | None = None
    """Of what prevents a partial refresh."""
    key: tuple[str, ...] = ()
    other_keys: tuple[tuple[str, ...], ...] = ()
    """A run may take one of these, by the sizes of the tables and by which of them changed."""
    inputs: tuple[WatchedInput, ...] = ()


def explain(workspace: Workspace, name: str) -> Explanation:
    node, nodes = model_named(workspace, name), workspace.graph.nodes
    refuse_errors(workspace.problems([node.name]))
    if reason := _why_never_refreshed(node):
        return Explanation(model=node.name, refresh=None, reason=reason)
    upstream = reachable(node.parents, lambda each: nodes[each].parents if nodes[each].materialized in _VIEWS else ())
    functions = {name for name in upstream if nodes[name].materialized == "function"}
    upstream -= functions
    views = {name: each for name, each in nodes.items() if name in upstream and each.materialized in _VIEWS}
    tables = {name: [column.name for column in nodes[name].columns] for name in sorted(upstream - views.keys())}
    needed = needed_through(node, views)

    def watched(whole: Mapping[str, Position | None]) -> tuple[WatchedInput, ...]:
        return tuple(
            WatchedInput(
                name=table,
                columns=tuple(c for c in columns if (used := needed.get(table)) is None or c.lower() in used),
                refresh="full" if table in whole else "partial",
                position=whole.get(table),
            )
            for table, columns in tables.items()
        )

    try:
        if any(nodes[name].materialized != "function" for name in workspace.graph.ancestors(functions)):
            raise NotKeyedError(
                "it calls a function that reads a table", Position(node.model.path) if node.model else None
            )
        _require_possible(workspace, node, [nodes[name] for name in upstream])
        query = KeyedQuery(node, views, workspace.engine.traits.dialect, tables)
    except NotKeyedError as refusal:
        inputs = watched(dict.fromkeys(tables))
        return Explanation(
            model=node.name, refresh="full", reason=refusal.reason, position=refusal.position, inputs=inputs
        )
    best, *others = _ranked(workspace, node, query)
    is_forced = node.model is not None and node.model.settings.refresh == "partial"
    whole = {query.flat.reads[read.name]: query.flat.position(read.offset) for read in best.routes.whole}
    return Explanation(
        model=node.name,
        refresh="partial",
        reason="whatever the size" if is_forced else f"once its inputs have {LARGE:,} rows, and few of them change",
        key=query.names_of(best),
        other_keys=tuple(map(query.names_of, others)),
        inputs=watched(whole),
    )


def _why_never_refreshed(node: Node) -> str | None:
    if node.materialized in _VIEWS:
        return "it is a view, and holds no rows"
    if node.materialized == "function":
        return "it is a function, and holds no rows"
    if node.materialized == "script":
        return "it is a script, and runs at every run"
    if node.model and node.model.is_written_in_place:
        return "it is an incremental model, and is written as its settings say"
    return None


def _require_possible(workspace: Workspace, node: Node, upstream: list[Node]) -> None:
    """Raise NotKeyedError for what rules a partial refresh out, apart from the SQL."""
    assert node.model is not None
    mode, place = node.model.settings.refresh, Position(node.model.path)
    if mode == "full":
        raise NotKeyedError("it has `refresh: full`", place)
    if node.materialized != "table" or not upstream:
        raise NotKeyedError("it reads no table" if not upstream else "it is a materialized view", place)
    if any(site.connection != node.stored_at.connection for site in (node.runs_at, *(n.stored_at for n in upstream))):
        raise NotKeyedError("it reads across connections", place)
    if workspace.engine.exists():
        engines = workspace.warehouse().engines
        modes = modes_in_part(engines.at(node.stored_at).traits, engines.session(node.stored_at).row_scanner())
        if mode not in modes:
            raise NotKeyedError(
                "on this engine it needs `refresh: partial`" if modes else "this engine has no other way", None
            )


def _ranked(workspace: Workspace, node: Node, query: KeyedQuery) -> list[Key]:
    """Return the keys, with the one first that a run would take: by the stored table's statistics, if it is built."""
    keys = sorted(query.keys_for(()), key=lambda key: (key.routes.lookups, len(key.places)))
    version = warehouse_of(workspace).readable(node.name) if workspace.engine.exists() else None
    if version and version.kind == "table":
        session = workspace.warehouse().engines.session(version.relation.site)
        types, scanner = session.types_at(version.relation), session.row_scanner()
        if scanner and query.has_columns(types):
            keys = in_order_of_merit(keys, scanner, version, types) or keys
    return keys
