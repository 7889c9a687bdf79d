"""Plans the check that a backfill, or an interval that is done again, drops no rows that a source has purged."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from headwater.graph.graph import Graph
from headwater.lineage.values import BaseColumn, ColumnTrace, RowsTrace
from headwater.planner.inputs import PlanInputs
from headwater.planner.model_inputs import ModelInputs
from headwater.planner.plan import PurgeCheck, Step, TimeColumn
from headwater.records import Store
from headwater.sql.names import Relation
from headwater.sql.types import family


def with_purge_check(step: Step, inputs: ModelInputs, replaced: Store | None, plan_inputs: PlanInputs) -> Step:
    """Return the step with what it needs to notice a purge, if it writes intervals or replaces a table of them."""
    incremental = inputs.model.settings.incremental
    if replaced and not replaced.history and replaced.is_irreplaceable and inputs.request.is_prod:
        # A store from a release that did not record this has it only in its code.
        shown = inputs.warehouse.publication(replaced.model)
        published = plan_inputs.shown_code.get(shown.code) if shown else None
        replaced = replace(
            replaced, incremental=replaced.incremental or (published or inputs.model).settings.incremental
        )
        incremental = incremental or replaced.incremental
    else:
        replaced = None
    if not incremental or not (replaced or (step.work and step.work.batches)):
        return step

    graph = plan_inputs.project if inputs.node.name not in plan_inputs.scope.recording else plan_inputs.graph
    origins = column.origins if (column := inputs.node.column(incremental.time_column or "")) else ()
    parts: list[RowsTrace | ColumnTrace] = [inputs.node.rows, *inputs.node.columns]
    cut_from = _traced_up(graph, origins)
    read = _traced_up(graph, [base for part in parts for base in (*part.filters, *part.joins)])
    if _is_made_from_seeds(graph, graph.ancestors([inputs.node.name])):
        return step
    columns = tuple(
        TimeColumn(
            name=f"{table}.{name}",
            location=location,
            column=name,
            is_origin=(table, name) in cut_from,
            is_direct=is_direct,
        )
        for (table, name), is_direct in (read | cut_from).items()
        if (location := plan_inputs.file_sources.get(table) or _stored_at(inputs, graph, table))
    )
    same_rows = replaced is not None and replaced.written_with.rows == inputs.traced.fingerprints.rows
    is_checked = inputs.request.is_prod and not inputs.may_lose_data
    check = PurgeCheck(replaced=replaced, same_rows=same_rows) if is_checked else None
    return replace(step, time_columns=columns, purge_check=check)


def _traced_up(graph: Graph, columns: Iterable[BaseColumn]) -> dict[BaseColumn, bool]:
    """Follow columns up to the sources and stores that they come from. True marks a source with no store between."""
    waiting = [(column, True) for column in columns]
    seen, found = set(waiting), dict[BaseColumn, bool]()
    while waiting:
        (table, name), is_direct = waiting.pop()
        if (node := graph.nodes.get(table)) is None or (column := node.column(name)) is None:
            continue
        is_stored = node.model is not None and node.model.is_written_in_place
        if is_stored or (node.source and (column.type is None or family(column.type) == "time")):
            found[table, name] = found.get((table, name), False) or (is_direct and not is_stored)
        if node.model and not node.model.keeps_history:
            further = {(origin, is_direct and not is_stored) for origin in column.origins} - seen
            waiting += sorted(further)
            seen |= further
    return found


def _is_made_from_seeds(graph: Graph, names: Iterable[str]) -> bool:
    """Seeds are files of the project: rows that leave one were edited out, and not purged."""
    return all(
        node.model and node.model.language != "python" and not node.moves_by_itself and not node.model.keeps_history
        for node in (graph.nodes[name] for name in names)
    )


def _stored_at(inputs: ModelInputs, graph: Graph, table: str) -> Relation | None:
    node = graph.nodes[table]
    if node.source:
        return inputs.warehouse.inventory.find(node.address)
    version = inputs.warehouse.readable(table)
    return version.relation if version and version.store else None
