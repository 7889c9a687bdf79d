"""Plans for models whose file is gone."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import Problem
from headwater.graph.graph import Graph
from headwater.planner.plan import Change, ColumnChanges, Request
from headwater.planner.scope import RunScope
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Code


class Removals(Struct, frozen=True):
    """The models to unpublish and the stores to drop, with what to tell the user."""

    models: tuple[str, ...] = ()
    stores: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    notices: tuple[Problem, ...] = ()
    protected: tuple[str, ...] = ()
    """The stores that only their model's last code calls protected. That has to be recorded before the code goes."""


def removals(
    request: Request, warehouse: WarehouseState, scope: RunScope, graph: Graph, shown_code: Mapping[str, Code]
) -> Removals:
    """Find the models that are gone. Only a run of everything can tell that from being left out."""
    if not scope.whole:
        return Removals()
    present = {name for name, node in graph.nodes.items() if node.model} | scope.held.keys()
    models = sorted(warehouse.baseline.keys() - present)
    changes = []
    for name in models:
        version = warehouse.version_of(warehouse.baseline[name])
        columns = ColumnChanges(removed=tuple(version.fingerprints.columns) if version else ())
        changes.append(Change(model=name, change="removed", category="breaking", columns=columns))
    claimed = present | {node.model.former_name for node in graph.nodes.values() if node.model}
    orphans = [
        store
        for store in warehouse.records.stores.values()
        if store.environment == request.environment and not store.retired and store.model not in claimed
    ]
    last_code = {name: shown_code.get(warehouse.baseline[name].code) for name in models}
    protected = [s for s in orphans if s.protected or ((code := last_code.get(s.model)) and code.settings.protected)]
    kept = [s for s in orphans if s in protected or (s.is_irreplaceable and not request.allow_destructive)]
    notices = (
        Problem(
            f"{store.model} is gone, and its history stays in {store.relation}",
            hint="it is protected: to drop it, bring the model back and release it without `protected` first"
            if store in protected
            else "bring the model back, name it in another's `renamed_from`, or drop it with --allow-destructive",
            severity="warning",
        )
        for store in kept
        if store.model in models or request.allow_destructive
    )
    dropped = [store for store in orphans if store not in kept]
    losses = {store.model: f"drops its history in {store.relation}" for store in dropped if store.is_irreplaceable}
    changes += [Change(model=name, change="removed", category="breaking") for name in losses if name not in models]
    changes = [replace(each, destructive=(losses[each.model],)) if each.model in losses else each for each in changes]
    warnings = [
        Problem(f"{name} is gone, and --allow-destructive {loss}", severity="warning") for name, loss in losses.items()
    ]
    unmarked = tuple(store.id for store in protected if not store.protected)
    return Removals(tuple(models), tuple(s.id for s in dropped), tuple(changes), (*notices, *warnings), unmarked)
