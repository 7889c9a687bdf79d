"""Rolls an environment back, drops it, or gives up work in it that cannot be finished."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from headwater.engines.protocol import EngineError
from headwater.errors import HeadwaterError, did_you_mean, error
from headwater.planner.intervals.calendar import without
from headwater.planner.plan import Request
from headwater.planner.publish.rollback import Rollback, plan_rollback
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import PROD, Inventory, ModelResult, Records, Run
from headwater.runner.past_runs import add_run, new_run
from headwater.runner.publish.authorized_views import authorizing
from headwater.runner.publish.cleanup import clean_up
from headwater.runner.publish.publish import by_connection, switch
from headwater.runner.publish.switch import Switch
from headwater.runner.publish.unfinished import refuse_if_stuck
from headwater.sql.names import Site
from headwater.warehouse.state.ledger import Transaction
from headwater.warehouse.state.tables import State
from headwater.warehouse.unfinished import is_a_write, moves_of
from headwater.warehouse.warehouse import Warehouse


def roll_back(warehouse: Warehouse, request: Request) -> Rollback:
    """Publish what the environment showed before its last release, and hold the models that had changed.

    If that leaves readers `behind`, the rollback counts as unfinished until `end_rollback`.
    """
    name = request.environment
    with warehouse.locks.models(name, None), warehouse.locks.project():
        records, inventory = warehouse.read()
        _require_reachable(inventory, records, name)
        refuse_if_stuck(warehouse, name)
        rollback = plan_rollback(WarehouseState(records, inventory, name))
        warehouse.prepare(each.relation for each in rollback.restored if each.relation)
        stores = {each.model: records.versions[each.version].store for each in rollback.restored if each.version}
        stores.update(dict.fromkeys(rollback.removed))
        code = warehouse.state.code.read([each.code for each in rollback.restored])
        models = tuple(
            ModelResult(
                name=each.model,
                materialized=code[each.code].settings.materialized,
                status="reused",
                reason="rolled back",
            )
            for each in rollback.restored
        )

        def end(state: State) -> None:
            owners = {id_: model for model, id_ in stores.items()}
            for store in records.stores.values():
                if store.environment == name and store.model in stores:
                    restored = records.stores.get(stores[store.model] or "")
                    # Its newer intervals may be purged at the source before the restored table gets to them.
                    is_ahead = restored is not None and bool(without(store.intervals, restored.intervals))
                    retired = store.id not in owners and (store.retired or not (store.history or is_ahead))
                    state.revise_store(store, retired=retired, model=owners.get(store.id, store.model))
            undone = replace(
                records.environments[name],
                release=None,
                held=rollback.held,
                checkout=rollback.checkout,
                behind=rollback.behind,
            )
            state.environments.put({name: undone})
            run = replace(new_run(request, "rollback"), models=models)
            add_run(state, request.nonce, run if rollback.behind else _ended(run, request))

        to = Switch(environment=name, publications=rollback.restored, removed=rollback.removed)
        _switch_everywhere(warehouse, records, inventory, to, end)
    return rollback


def end_rollback(warehouse: Warehouse, request: Request) -> None:
    """Record that a rollback has done what it could for the readers that were behind."""
    with warehouse.locks.project(), warehouse.ledger.state_transaction() as state:
        for name, environment in state.environments.read([request.environment]).items():
            state.environments.put({name: replace(environment, behind=())})
        for key, run in state.runs.read([request.nonce]).items():
            state.runs.update(key, _ended(run, request))


def _ended(run: Run, request: Request) -> Run:
    return replace(run, seconds=round(time.time() - request.wall_time, 3), ok=True)


def drop_environment(warehouse: Warehouse, name: str) -> None:
    """Unpublish all of an environment, and drop what only it needed."""
    if name == PROD:
        raise error("prod cannot be dropped", hint="name another environment; `headwater env list` shows them")
    with warehouse.locks.models(name, None), warehouse.locks.project():
        records, inventory = warehouse.read()
        # A drop that was cut short may have left only its stores.
        if name not in {*records.environments, *(store.environment for store in records.stores.values())}:
            hint = did_you_mean(name, records.environments) or "`headwater env list` shows them"
            raise error(f"there is no environment named `{name}`", hint=hint)
        shown = records.publications.get(name, {})
        _require_reachable(inventory, records, name)
        refuse_if_stuck(warehouse, name)
        to = Switch(environment=name, removed=list(shown))
        _switch_everywhere(warehouse, records, inventory, to, lambda state: state.environments.remove([name]))
        clean_up(warehouse, warehouse.state.records(), own_run="")
        schemas = {(each.relation.site, each.relation.schema) for each in shown.values() if each.relation}
        with warehouse.locks.schemas():
            for site, schema in schemas:
                # It stays if anything else is in it.
                with suppress(EngineError):
                    warehouse.engines.session(site).drop_schema(schema, site.database)


def abandon(warehouse: Warehouse, environment: str, model: str) -> list[str]:
    """Give up a model's stuck work, after one more try. Returns its working copies, which are left to the user."""
    with warehouse.locks.models(environment, None), warehouse.locks.project():
        records, _ = warehouse.read()
        stuck = {key: each for key, each in warehouse.stuck.items() if (environment, model) in each.models}
        if not stuck:
            others = ", ".join(
                sorted(f"{name} in {at}" for each in warehouse.stuck.values() for at, name in each.models)
            )
            hint = f"there is some of {others}" if others else "all is finished: go on with `headwater run`"
            raise error(f"{model} has no unfinished work in {environment}", hint=hint)
        copies = [move.staged for each in stuck.values() if is_a_write(each.intent) for move in moves_of(each.intent)]
        marks = {copy.name.rpartition("__")[2] for copy in copies}
        with warehouse.ledger.state_transaction() as state:
            state.leases.remove(stuck)
            # Clean-up drops only what a lease names.
            for key, lease in records.leases.items():
                if not marks.isdisjoint(lease.needs):
                    state.leases.put({key: replace(lease, needs=tuple(set(lease.needs) - marks))})
    return [str(copy) for copy in copies]


def _switch_everywhere(
    warehouse: Warehouse, records: Records, inventory: Inventory, to: Switch, end: Callable[[State], None]
) -> None:
    """Make a switch on each connection. `end` goes with the last, so the command can be repeated until then."""

    def make(site: Site, part: Switch, records: Records, is_final: bool, change: Transaction) -> None:
        if is_final:
            end(change.state)
        switch(warehouse, site, change, records, inventory, part)

    parts = by_connection(warehouse, records, inventory, to)
    with authorizing(warehouse.engines, records, to.environment, to.publications, to.removed):
        for number, (site, part) in enumerate(parts, 1):
            warehouse.retry_if_busy(site, partial(make, site, part, records, number == len(parts)))
            records = warehouse.state.records() if number < len(parts) else records


def _require_reachable(inventory: Inventory, records: Records, environment: str) -> None:
    for publication in records.publications.get(environment, {}).values():
        version = records.versions.get(publication.version or "")
        if version and (problem := inventory.unreachable.get(version.relation.site)):
            raise HeadwaterError(problem)
