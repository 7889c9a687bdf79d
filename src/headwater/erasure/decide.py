"""Decides what becomes of each stored table once a person's rows are deleted: kept, built again, dropped or named."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from headwater.erasure.place import Place
from headwater.erasure.rebuild import can_rebuild
from headwater.erasure.remains import Trace
from headwater.erasure.report import Erased, Unreached
from headwater.erasure.search import Search
from headwater.erasure.stored import Traced
from headwater.graph.graph import reachable
from headwater.planner.plan import Request
from headwater.planner.publish.retention import garbage
from headwater.planner.refresh.stamps import feeding_appends, source_tokens
from headwater.planner.upstream import Upstreams, combined, moved_on
from headwater.records import PROD
from headwater.workspace.planning.source_stamps import SourceStamps

_HOLDS = {
    Trace.COUNTED: "still counts the person",
    Trace.VALUES: "may hold the person's values in rows that no key finds",
    Trace.PERSONAL: "may hold the person's tagged data or key in rows that no key finds",
}


class Decisions:
    """Goes through the tables, parents first, since one is built again only from parents that are free of her."""

    def __init__(self, search: Search, request: Request) -> None:
        self._search = search
        self._request = request
        records = search.records
        shown = {name: {each.version for each in one.values()} for name, one in records.publications.items()}

        def held(id_: str) -> list[str]:
            version = records.versions.get(id_)
            return list(version.parents.values()) if version and version.holds_parents else []

        self._shown = {name: reachable(filter(None, ids), held) for name, ids in shown.items()}
        self._unneeded = {store.id for store in garbage(records, ()).stores}
        self._unowned = set(filter(search.has_unowned_rows, search.stored))
        self.changes: dict[Place, Erased] = {}
        self.unreached: list[Unreached] = []
        self.outdated: set[Traced] = set()
        """What has her rows, is changed, or rests on something that is."""
        self._holders: dict[Traced, set[str]] = {}

    def make(self, rebuild: Callable[[Place, Traced], bool] = lambda *_: True) -> None:
        """Decide for every table afresh. `rebuild` is called for each in its turn, and tells whether it was built."""
        self.changes, self.unreached, self.outdated, self._holders = {}, [], set(), {}
        done: dict[Place, tuple[set[str], bool]] = {}
        for traced in self._search.holdings:
            place = self._search.place_of.get(traced)
            is_moved = not self.outdated.isdisjoint(traced.parents.values())
            if place is None:
                holders = self._holders_above(traced)
            elif traced.node.source:
                holders, is_moved = {place.name} if place.rows else set(), bool(place.rows)
            elif place in done:
                holders, is_moved = done[place]
            else:
                holders, is_moved = done[place] = self._decide(place, traced, rebuild, is_moved=is_moved)
            self._holders[traced] = holders
            self.outdated.update([traced] if is_moved else [])
        for place in (each for each in self._search.stored if not each.traced):
            self._decide(place, None, rebuild, is_moved=True)
        for place, columns in self._search.namesakes.items():
            self._decide_unlinked(place, columns)

    def _decide_unlinked(self, place: Place, columns: list[str]) -> None:
        """Drop or name a table that no key leads to. Its parents may have her too, so it is not built again."""
        if not (self._environments(place) or self._is_precious(place)):
            self.changes[place] = Erased(table=place.name, stored_as=str(place.relation), action="drop")
            return
        reason = f"has a tagged value of this person, or of one erased earlier, in {', '.join(columns)}"
        cure = (
            "erase those rows by that table's own key, or remove them from what it reads and "
            f"`headwater run {place.name} --full-refresh`; then erase again"
        )
        self._name(place, "table", f"{reason}, and no key leads there", cure)

    def _environments(self, place: Place) -> tuple[str, ...]:
        """Return those that show a table, prod first."""
        ids = {version.id for version in place.versions}
        return tuple(sorted((n for n, shown in self._shown.items() if ids & shown), key=lambda n: (n != PROD, n)))

    def _is_precious(self, place: Place) -> bool:
        return place.store is not None and place.store.is_irreplaceable and place.store.id not in self._unneeded

    def _holders_above(self, traced: Traced) -> set[str]:
        return {name for parent in traced.parents.values() for name in self._holders.get(parent, ())}

    def _decide(
        self, place: Place, traced: Traced | None, rebuild: Callable[[Place, Traced], bool], *, is_moved: bool
    ) -> tuple[set[str], bool]:
        """Return the tables by which a reader of this one would still get her, and whether it is out of date."""
        environments = self._environments(place)
        is_view = self._search.inventory.kind_of(place.relation) != "table"
        remains = Trace.PERSONAL if is_view and place.rows else place.remains
        change = Erased(
            table=place.name,
            stored_as=str(place.relation),
            environments=environments,
            action="delete",
            rows=place.rows if place.keys else None,
            by=tuple(sorted(place.keys)),
        )
        if place.rows and not is_view:
            self.changes[place] = change
        is_moved |= bool(place.rows) or place.is_referred_to
        may_have_her = place in self._unowned and place.store is not None and self._has_personal_data(place)
        if place in self._unowned and place.store:
            reason = "has rows whose owner no table knows any more, so they may be the person's"
            cure = "look there for the rows whose key matches nothing, and delete them"
            self._name(place, "table" if may_have_her else "unlinked", reason, cure)
        elif place in self._unowned:
            remains = max(remains, Trace.VALUES)
        if not remains or (not is_moved and self._is_current(place)):
            return ({place.name}, True) if may_have_her else (set(), is_moved)
        # Versions that share a table had the same rows, so the parents of any will do.
        holders = self._holders_above(traced) if traced else set()
        if traced and not holders and can_rebuild(self._search, place, traced) and rebuild(place, traced):
            self.changes[place] = replace(change, action="rebuild")
            return set(), True
        is_a_total = remains == Trace.COUNTED and bool(place.store or place.keys)
        if not (environments or self._is_precious(place) or is_a_total):
            self.changes[place] = replace(change, action="drop")
            return {place.name}, True
        self._name(place, "total" if is_a_total else "table", _HOLDS[remains], self._cure(place, holders, environments))
        return set() if is_a_total and not may_have_her else {place.name}, True

    def _name(self, place: Place, kind: Literal["table", "total", "unlinked"], reason: str, cure: str) -> None:
        self.unreached.append(Unreached(name=place.name, kind=kind, reason=f"{place.relation} {reason}", cure=cure))

    def _cure(self, place: Place, holders: set[str], environments: tuple[str, ...]) -> str:
        store = place.store
        if store and (store.history or not environments):
            return "its rows cannot be computed again: correct them in that table yourself, or drop it"
        if (model := place.traced[0].node.model) and model.language == "seed":
            holders = {model.path}
        run = f"headwater run {place.name} --full-refresh" if store else "headwater run"
        runs = " and ".join(f"`{run}{f' --env {name}' * (name != PROD)}`" for name in environments[:2] or [PROD])
        first = f"remove the person from {', '.join(sorted(holders))}, then " if holders else ""
        if holders and can_rebuild(self._search, place, place.traced[0]):
            return f"{first}erase again"
        return f"{first}{runs}, and erase again"

    def _has_personal_data(self, place: Place) -> bool:
        held = (self._search.holdings[each].columns.values() for each in place.traced)
        return any(Trace.PERSONAL in traces for traces in held)

    def _is_current(self, place: Place) -> bool:
        """Tell whether all of a table was computed from its parents as they are now, which are free of her."""
        store = place.store
        if store and (store.erased or store.adopted or not store.promotable or store.last_write != store.created_at):
            return False
        for traced in place.traced:
            assert traced.version is not None
            given = []
            for parent in traced.parents.values():
                if not (parent.version or parent.node.source):
                    return False
                stamps = self._upstreams.of(parent.version).stamps if parent.version else None
                given.append(self._upstreams.source_stamps(parent.name) if stamps is None else stamps)
            moved = moved_on(store.inputs if store else traced.version.inputs, combined(given))
            has_same_code = not store or store.written_with.same_as(traced.version.fingerprints)
            if has_same_code and not traced.version.erased and set(moved) <= {traced.name}:
                return True
        return False

    @cached_property
    def _upstreams(self) -> Upstreams:
        workspace, records = self._search.workspace, self._search.records
        stamps = SourceStamps(workspace, workspace.warehouse(), self._request)
        stamps.look_at({each.name for each in self._search.holdings} & workspace.graph.nodes.keys())
        feeding = feeding_appends(workspace.graph.without_asked(), records)
        tokens = source_tokens(stamps.arrivals(records), stamps.row_tokens(are_doubted=False), feeding)
        return Upstreams(self._request, tokens, records.versions, records.stores)
