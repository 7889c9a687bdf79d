"""Plans the search for late rows: which tables an incremental model watches, and when it looks at them."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from headwater.digests import digest
from headwater.graph.column_needs import Needed, columns_needed
from headwater.graph.graph import Graph, Node, reachable
from headwater.planner.incremental.batches import Batches, frozen_until, may_redo
from headwater.planner.incremental.purges import is_made_from_seeds, traced_up
from headwater.planner.inputs import PlanInputs
from headwater.planner.intervals.calendar import LONG_AGO, without
from headwater.planner.intervals.write_log import next_write
from headwater.planner.model_inputs import ModelInputs
from headwater.planner.steps import Watch, Watched
from headwater.planner.upstream import combined, tokens
from headwater.project.model import Model
from headwater.records import Store
from headwater.sql.types import family


def watch_for(inputs: ModelInputs, store: Store, batches: Batches) -> Watch | None:
    """Return what a write of this store has to look at. None if it need not look, or cannot."""
    request, plan_inputs, name = inputs.request, inputs.plan_inputs, inputs.node.name
    if inputs.model.settings.incremental is None or name in request.adopt:
        return None
    stamps = digest(tokens(combined(parent.stamps for parent in inputs.parents.values())))
    compares = inputs.takes_data(store.written_at) and not request.restates
    compares = compares and not without(store.intervals, batches.ready)
    # Another environment's table is not copied only to note what it was made from.
    has_moved = store.sight.inputs != stamps if store.sight else store.environment == request.environment
    if not (batches.batches or (compares and has_moved and store.intervals)):
        return None
    node = plan_inputs.project.nodes[name]
    if not (_takes_late_rows(plan_inputs, node) and _is_scanned(plan_inputs, node)):
        return None
    frozen = frozen_until(inputs, store)
    return Watch(
        tables=_watched(inputs),
        stamps=stamps,
        intervals=tuple(without(store.intervals, [(LONG_AGO, frozen or LONG_AGO)])) if compares else None,
        frozen_until=frozen,
        logs_as=next_write(store.write_log, request.wall_time) + 2 if has_blind_readers(inputs) else None,
    )


def has_blind_readers(inputs: ModelInputs) -> bool:
    """Tell whether an incremental model downstream learns of changed intervals only from the write log."""
    plan_inputs, graph = inputs.plan_inputs, inputs.plan_inputs.project
    below = (graph.nodes[name] for name in graph.descendants([inputs.node.name]) - {inputs.node.name})
    return any(_takes_late_rows(plan_inputs, node) and not _is_scanned(plan_inputs, node) for node in below)


def is_snapshot(graph: Graph, node: Node) -> bool:
    """Tell whether a model's intervals each show its inputs as they were then, and are not cut from them by time."""
    model = node.model
    if model is None or model.settings.incremental is None or not _moving_parents(graph, node):
        return False
    return not _has_time(graph, node, model)


def dated_by(model: Model) -> str:
    """Return the column that says which interval a row of the model belongs to. Empty if there is none."""
    incremental = model.settings.incremental
    return (incremental and incremental.time_column) or model.settings.write.timestamp or ""


def _takes_late_rows(plan_inputs: PlanInputs, node: Node) -> bool:
    """Whether a model is built by interval, and its done intervals should follow its parents' rows."""
    model, graph = node.model, plan_inputs.project
    if model is None or model.settings.incremental is None or model.settings.forward_only or not may_redo(model):
        return False
    if model.reads_itself and model.settings.write.strategy != "overwrite":
        return False
    # A filter on the clock gives other rows for the same interval each day.
    if node.rows.reads_clock or node.name in plan_inputs.scope.recording:
        return False
    return _has_time(graph, node, model) and bool(_moving_parents(graph, node))


def _is_scanned(plan_inputs: PlanInputs, node: Node) -> bool:
    graph = plan_inputs.project
    read = (node.name, *_moving_parents(graph, node), *_purging_sources(graph, node))
    is_off = node.model is not None and node.model.settings.refresh == "full"
    return not is_off and all(graph.nodes[name].stored_at in plan_inputs.scanned for name in read)


def _has_time(graph: Graph, node: Node, model: Model) -> bool:
    if not dated_by(model):
        return False
    if model.language != "sql":
        return bool(_cut_from(graph, node))
    column = node.column(dated_by(model))
    return bool(column and column.origins) or bool(traced_up(graph, _filtered_by(node)))


def _watched(inputs: ModelInputs) -> tuple[Watched, ...]:
    graph = inputs.plan_inputs.project
    node = graph.nodes[inputs.node.name]
    cut_from, needed = _cut_from(graph, node), _needed(inputs.node)
    called = [name for name in node.parents if graph.nodes[name].materialized == "function"]
    # A function may read any column of any row, whatever the model itself reads of that table.
    for name in graph.ancestors(called):
        cut_from.pop(name, None)
        needed.pop(name, None)
    parents = {
        name: Watched(
            name=name,
            location=None,
            time_column=cut_from.get(name),
            needed=needed.get(name),
            may_purge=_forgets(graph, name),
        )
        for name in _moving_parents(graph, node)
    }
    traced = traced_up(graph, cut_from.items(), ("time", "text")) if cut_from else traced_up(graph, _filtered_by(node))
    dated = {table: column for (table, column), is_direct in reversed(traced.items()) if is_direct}
    sources = []
    for name in _purging_sources(graph, node):
        source, column = graph.nodes[name], dated.get(name)
        if column and name in parents and parents[name].time_column == column:
            parents[name] = replace(parents[name], may_purge=True)
        elif at := inputs.plan_inputs.file_sources.get(name) or inputs.warehouse.inventory.find(source.address):
            # Without a time, its first column stands for its key: while that stays the same, no row has gone.
            key = frozenset([(column or source.columns[0].name).lower()]) if source.columns else None
            sources.append(Watched(name=name, location=at, time_column=column, needed=key, may_purge=True))
    return (*parents.values(), *sources)


def _cut_from(graph: Graph, node: Node) -> dict[str, str]:
    """Return the column of each parent that the model's time comes from."""
    assert node.model is not None
    name = dated_by(node.model)
    if node.model.language == "sql":
        origins = column.origins if (column := node.column(name)) else ()
        tables = [table for table, _ in origins]
        return {table: column for table, column in origins if tables.count(table) == 1 and column != "*"}
    # Python has no lineage. A parent's column of the same name is taken for it, or else the parents' only time.
    parents = [graph.nodes[parent] for parent in node.parents]
    same = {parent.name: column.name for parent in parents if (column := parent.column(name))}
    times = [(each.name, c.name) for each in parents for c in each.columns if c.type and family(c.type) == "time"]
    return same or (dict(times) if len(times) == 1 else {})


def _filtered_by(node: Node) -> list[tuple[str, str]]:
    return [*node.rows.filters, *node.rows.joins, *(base for column in node.columns for base in column.filters)]


def _needed(node: Node) -> dict[str, Needed]:
    model = node.model
    assert model is not None
    has_one_form = not model.branches_on_time and model.incremental_sql in (None, model.sql)
    return columns_needed(replace(node, model=replace(model, run_values=())) if has_one_form else node)


def _moving_parents(graph: Graph, node: Node) -> list[str]:
    """Return the parents whose rows can change while no file does. A function stands for the tables that it reads."""
    nodes = graph.nodes
    called = reachable(node.parents, lambda name: nodes[name].parents if nodes[name].materialized == "function" else ())
    parents = (*node.parents, *sorted(called.difference(node.parents)))
    tables = (name for name in parents if nodes[name].materialized not in ("script", "function"))
    return [name for name in tables if not is_made_from_seeds(graph, graph.ancestors([name]))]


def _purging_sources(graph: Graph, node: Node) -> list[str]:
    """Return the sources upstream with no table between that keeps rows when they drop them."""
    return sorted(name for name in _up_to_stores(graph, node.parents) if graph.nodes[name].source)


def _forgets(graph: Graph, parent: str) -> bool:
    """Whether a parent may lose old rows that no source shows the loss of, as under a filter on the last 30 days."""

    def drops_rows(node: Node, model: Model) -> bool:
        if any(hook.writes_rows for hook in node.hooks):
            return True
        if model.is_written_in_place:
            write = model.settings.write
            is_replaced = write.strategy == "overwrite" and not model.settings.incremental
            return is_replaced or write.hard_deletes or bool(write.delete_when)
        return model.language == "python" or node.rows.reads_clock or node.reads_files or bool(node.unseen)

    upstream = (graph.nodes[name] for name in _up_to_stores(graph, [parent]))
    return any(node.model and drops_rows(node, node.model) for node in upstream)


def _up_to_stores(graph: Graph, names: Iterable[str]) -> set[str]:
    def passed_on(name: str) -> tuple[str, ...]:
        model = graph.nodes[name].model
        return graph.nodes[name].parents if model and not model.is_written_in_place else ()

    return reachable(names, passed_on)
