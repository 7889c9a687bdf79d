"""Going back a release, and dropping environments."""

from __future__ import annotations

import time
from contextlib import suppress

from msgspec.structs import replace

from headwater.engines.protocol import EngineError
from headwater.errors import did_you_mean, error
from headwater.planner.plan import Request
from headwater.planner.rollback import Rollback, plan_rollback
from headwater.planner.warehouse import Warehouse
from headwater.records import PROD, ModelResult, Run
from headwater.runner.cleanup import clean_up
from headwater.runner.events import Notice
from headwater.runner.publishing import Switch, switch
from headwater.runner.workplace import Workplace


def roll_back(place: Workplace, request: Request) -> Rollback:
    name, state, started = request.environment, place.state, time.monotonic()
    with place.locks.models(name, None), place.locks.project():
        records, inventory = place.read()
        rollback = plan_rollback(Warehouse(records, inventory, name))
        place.prepare(each.relation.schema for each in rollback.restored if each.relation)
        stores = {each.model: records.versions[each.version].store for each in rollback.restored if each.version}
        stores.update(dict.fromkeys(rollback.removed))
        code = state.code.read([each.code for each in rollback.restored])
        models = tuple(
            ModelResult(
                name=each.model,
                materialized=code[each.code].settings.materialized,
                status="reused",
                reason="rolled back",
            )
            for each in rollback.restored
        )

        def change() -> None:
            owners = {id_: model for model, id_ in stores.items()}
            for store in records.stores.values():
                if store.environment == name and store.model in stores:
                    retired = store.id not in owners and (store.retired or not store.history)
                    state.revise_store(store, retired=retired, model=owners.get(store.id, store.model))
            switch(
                place.session,
                state,
                records,
                inventory,
                Switch(environment=name, publications=rollback.restored, removed=rollback.removed),
            )
            state.environments.put({name: replace(records.environments[name], release=None, held=rollback.held)})
            seconds = round(time.monotonic() - started, 3)
            run = Run(
                id=request.run_id,
                command="rollback",
                environment=name,
                started_at=request.now,
                seconds=seconds,
                ok=True,
                models=models,
            )
            state.runs.add({request.nonce: run})

        place.between_readers(change)
    return rollback


def drop_environment(place: Workplace, name: str) -> None:
    """Unpublish all of it, and drop what only it needed."""
    if name == PROD:
        raise error("prod cannot be dropped", hint="name another environment; `headwater env list` shows them")
    state = place.state
    with place.locks.models(name, None), place.locks.project():
        records, inventory = place.read()
        if name not in records.environments:
            hint = did_you_mean(name, records.environments) or "`headwater env list` shows them"
            raise error(f"there is no environment named `{name}`", hint=hint)
        shown = records.publications.get(name, {})

        def change() -> None:
            switch(place.session, state, records, inventory, Switch(environment=name, removed=list(shown)))
            state.environments.remove([name])

        place.between_readers(change)
        for warning in clean_up(place.session, state, place.locks, state.records(), own_run=""):
            place.emit(Notice(warning))
        with place.locks.schemas():
            for schema in {each.relation.schema for each in shown.values() if each.relation}:
                # It stays if anything else is in it.
                with suppress(EngineError):
                    place.session.drop_schema(schema)
