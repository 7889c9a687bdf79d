"""Erases a person: plans under the locks, marks what is about to change, and then deletes, rebuilds and drops.

The given values are not kept, so an erasure that was killed is finished by working it all out again. That is why rows
go from the furthest key to the nearest: the orders that say which items were hers are deleted after those items.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.erasure.decide import Decisions
from headwater.erasure.elsewhere import elsewhere
from headwater.erasure.place import Place
from headwater.erasure.rebuild import rebuild
from headwater.erasure.report import Erasure, Unreached
from headwater.erasure.search import Search
from headwater.erasure.stored import Traced
from headwater.errors import HeadwaterError, error, refuse_errors
from headwater.files.sources.read import drop_other_copies
from headwater.planner.plan import Request
from headwater.planner.sites import sites_of
from headwater.planner.upstream import ROWS_OF
from headwater.records import ERASED, PROD, SOURCE, ModelResult, Stamp
from headwater.runner.past_runs import add_run, new_run
from headwater.runner.publish.cleanup import clean_up, lease_of
from headwater.runner.publish.unfinished import refuse_if_stuck
from headwater.sql.names import HOME
from headwater.warehouse.state.tables import State
from headwater.workspace.planning.upgrade import upgraded
from headwater.workspace.workspace import Workspace

_STAMP = f"what was erased{ROWS_OF}"
"""A second stamp, so that the next run builds a table again and no reader of it appends for that."""


def erase(
    workspace: Workspace,
    request: Request,
    key: str,
    values: Sequence[str],
    *,
    apply: bool,
    review: Callable[[Erasure], None] | None = None,
) -> Erasure:
    """Plan the erasure of the people with these values of `TABLE.COLUMN`, and with `apply` carry it out."""
    if not values or not all(value.strip() and "\0" not in value for value in values):
        raise error("a value to erase is missing or empty", hint="write `headwater erase TABLE.COLUMN VALUE`")
    if not workspace.engine.exists():
        raise error("there is nothing to erase: the warehouse does not exist yet", hint="check the connection")
    secret = set(values)
    with _concealing(secret), _alone(workspace, request, apply=apply):
        search = _search(workspace, key)
        try:
            search.look_for(values)
        finally:
            secret.update(*(each.values for each in (*search.keys.all, search.tagged.hers)))
        decisions = Decisions(search, request)
        decisions.make()
        planned = _report(search, decisions, [], applied=False)
        if not apply:
            return planned
        if review:
            review(planned)
        return (
            _Eraser(search, decisions, request).carry_out() if search.records.environments or search.stored else planned
        )


def _search(workspace: Workspace, key: str) -> Search:
    warehouse = workspace.warehouse()
    warehouse.listings.lists_functions = True
    records, inventory = warehouse.read(sites_of(workspace.graph, workspace.graph.nodes))
    refuse_errors(inventory.unreachable.values())
    for environment in {name for each in warehouse.stuck.values() for name, _ in each.models}:
        refuse_if_stuck(warehouse, environment)
    if workspace.engines.write and any(
        not each.claim and warehouse.is_running(each) for each in records.leases.values()
    ):
        raise error("a run or a check is still at work, and may copy the rows", hint="erase when it has ended")
    return Search(workspace, upgraded(records, workspace, warehouse, save=workspace.engines.write), inventory, key)


@contextmanager
def _alone(workspace: Workspace, request: Request, *, apply: bool) -> Iterator[None]:
    """Wait for the runs of every environment, and keep new ones out."""
    warehouse = workspace.warehouse()
    with ExitStack() as held:
        if apply:
            with warehouse.locks.project():
                names = {PROD, *warehouse.read()[0].environments}
            held.enter_context(warehouse.locks.alive(request.nonce))
            for name in sorted(names):
                held.enter_context(warehouse.locks.models(name, None))
        held.enter_context(warehouse.locks.project())
        yield


@contextmanager
def _concealing(values: set[str]) -> Iterator[None]:
    """Keep the values out of an engine's error, which may quote the statement."""
    try:
        yield
    except EngineError as failure:
        message = failure.message.partition("\n")[0]
        for value in sorted(values, key=len, reverse=True):
            message = _as_a_word(value).sub("<value>", message)
        raise error(message, hint="the erasure is not complete: run it again") from None


def _as_a_word(value: str) -> re.Pattern[str]:
    forms = (value, value.replace("'", "''"), value.replace("'", "\\'"))
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, forms))})(?![^\W_])", re.IGNORECASE)


def _report(search: Search, decisions: Decisions, more: list[Unreached], *, applied: bool) -> Erasure:
    unreached = (*decisions.unreached, *more, *elsewhere(search))
    used = {key for place in search.stored for key in place.keys.values()}
    followed = {f"{table}.{name}" for key in used for table, name in key.members}
    return Erasure(
        ok=all(each.kind != "table" for each in unreached),
        applied=applied,
        key=search.key,
        followed=tuple(sorted(followed - {search.key.lower(), search.key})),
        tables=tuple(
            sorted(decisions.changes.values(), key=lambda each: (each.table, not each.environments, each.environments))
        ),
        unreached=unreached,
    )


class _Eraser:
    def __init__(self, search: Search, decisions: Decisions, request: Request) -> None:
        self._search = search
        self._decisions = decisions
        self._request = request
        self._records = search.records
        self._warehouse = search.workspace.warehouse()

    def carry_out(self) -> Erasure:
        search, warehouse, run, started = self._search, self._warehouse, self._request.nonce, time.monotonic()
        warehouse.prepare(sites={each.relation.site for each in search.stored})
        record = new_run(self._request, "erase")
        with warehouse.ledger.state_transaction() as state:
            state.leases.add({run: lease_of(warehouse, run, (), {each.relation.site for each in search.stored})})
            self._mark(state)
            search.notes.keep(state, search.left())
            self._forget_errors(state)
            add_run(state, run, record)
        tables = [each for each in search.stored if each.rows and search.inventory.kind_of(each.relation) == "table"]
        for depth in sorted({key.depth for key in search.keys.all}, reverse=True):
            for place in tables:
                if place.table.count(keys := place.deleting(depth)):
                    place.table.delete(keys, run)
        self._drop_copies()
        self._decisions.make(self._rebuild)
        dropped = [place for place, change in self._decisions.changes.items() if change.action == "drop"]
        rebuilt = [place for place, change in self._decisions.changes.items() if change.action == "rebuild"]
        self._drop(dropped)
        left = [*self._still_there([each for each in search.stored if each not in dropped]), *self._copies_of_files()]
        result = _report(search, self._decisions, left, applied=True)
        models = tuple(
            ModelResult(name=name, materialized="table", status="built", reason=f"erased by {search.key}")
            for name in dict.fromkeys(each.table for each in result.tables)
        )
        ended = replace(record, seconds=round(time.monotonic() - started, 3), ok=result.ok, models=models)
        clean_up(warehouse, warehouse.state.records(), own_run=run)
        with warehouse.ledger.state_transaction() as state:
            search.notes.keep(state, search.left(without={*dropped, *rebuilt}))
            state.leases.remove([run])
            state.runs.put({run: ended})
        return result

    def _mark(self, state: State) -> None:
        """Take from the records all that vouches for the rows that are about to change, or for what rests on them."""
        search, outdated = self._search, self._decisions.outdated
        stamp = {_STAMP: Stamp(self._request.nonce)}
        for place in (each for each in search.stored if each in self._decisions.changes or outdated & set(each.traced)):
            if store := place.store and state.stores.claim(place.store.id):
                append = replace(store.append, digest=ERASED) if store.append and place.rows else store.append
                sight = store.sight and replace(store.sight, inputs="")
                state.revise_store(store, erased=True, append=append, sight=sight)
            for traced in () if place.store else place.traced:
                assert traced.version is not None
                # A seed is not loaded again until its file changes.
                inputs = traced.version.inputs | (stamp if traced.parents else {})
                marked = replace(traced.version, erased=True, basis=None, inputs=inputs, rows=None)
                state.versions.put({marked.id: marked})

    def _forget_errors(self, state: State) -> None:
        """Remove the errors of past runs that may quote her rows, as a failed test's does."""
        words = [_as_a_word(value) for key in self._search.keys.all for value in key.values]
        for key, run in state.runs.read().items():
            models = tuple(
                replace(each, error="its error was removed by an erasure")
                if each.error
                and each.name not in self._search.others
                and any(word.search(each.error) for word in words)
                else each
                for each in run.models
            )
            if models != run.models:
                state.runs.put({key: replace(run, models=models)})

    def _drop_copies(self) -> None:
        """Drop the mirrors and change logs of her tables. They only save work, and the next run makes them again."""
        for copy in self._search.copies():
            site = copy.relation.site if copy.relation else HOME
            session = self._warehouse.engines.session(site)
            with self._warehouse.transaction(site, session) as change:
                if copy.relation:
                    session.drop(copy.relation, "table")
                change.state.copies.remove([copy.id])

    def _rebuild(self, place: Place, traced: Traced) -> bool:
        try:
            rebuild(self._search, place, traced, self._request.nonce)
        except ConnectionLostError:
            raise
        except (EngineError, HeadwaterError):
            # It is then dropped, or named with the run that will show what is wrong.
            return False
        return True

    def _drop(self, places: list[Place]) -> None:
        """Drop tables that nothing shows, after the views that read them. Their records then count as never built."""
        search = self._search
        gone = {traced for place in places for traced in place.traced}
        objects = {place.relation: search.inventory.kind_of(place.relation) for place in places}
        for traced in search.tables:
            if (version := traced.version) and (
                traced in gone or (version.holds_parents and gone & {*traced.parents.values()})
            ):
                gone.add(traced)
                if version.kind != "table":
                    objects.pop(version.relation, None)
                    objects[version.relation] = version.kind
        for relation, kind in reversed(objects.items()):
            session = self._warehouse.engines.session(relation.site)
            with self._warehouse.transaction(relation.site, session):
                session.drop(relation, kind or "table")

    def _still_there(self, places: list[Place]) -> Iterator[Unreached]:
        """Look again in all that was changed, since a policy or a rule may have kept rows from the delete."""
        for place in (each for each in places if each in self._decisions.changes):
            if place.table.count(place.keys):
                reason, cure = f"{place.relation} still has the person's rows", "delete them there yourself"
                yield Unreached(name=place.name, kind="table", reason=reason, cure=cure)

    def _copies_of_files(self) -> Iterator[Unreached]:
        """Remove the typed copies that other settings made of her sources, and name those that a view still reads."""
        views = (each for each in self._records.versions.values() if each.holds_parents)
        read = {id_.removeprefix(SOURCE) for each in views for id_ in each.parents.values()}
        for place in self._search.sources:
            source = place.traced[0].node.source
            for folder in (
                drop_other_copies(self._search.workspace.config.root, source, read) if source and source.path else ()
            ):
                reason = f"has a copy in {folder}, made with other settings, which a view still reads"
                cure = "drop or run the environment that has those settings, or delete that folder"
                yield Unreached(name=place.name, kind="table", reason=reason, cure=cure)
