"""Describes what a reader gets from a parent: fingerprints for its code, and stamps for its data.

A stamp names one state of some data. A source gets a new one when it may have changed, and a stored table passes on one
made from those that it was built from. A view has no data of its own, so it passes on its parents' present stamps. A
table is stale when the stamps that it recorded are no longer those that its parents give.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from msgspec import Struct

from headwater.digests import digest
from headwater.graph.fingerprints import Traced, as_read, fingerprint
from headwater.graph.graph import Node
from headwater.planner.intervals.calendar import FOREVER, merged, without
from headwater.planner.intervals.write_log import last_write
from headwater.planner.plan import Request
from headwater.records import SOURCE, Fingerprints, Interval, Stamp, Store, Version

Stamps = dict[str, Stamp]
ROWS_OF = "#rows"
"""Ends the name of a second stamp. `refresh/stamps.py` says which sources have one."""


class Upstream(Struct, frozen=True):
    """What a source or a version gives the models that read it."""

    id: str
    """A version's, or where a source is."""
    fingerprints: Fingerprints
    steady: Fingerprints
    """Without what sets one build of a random column apart from the next. A stored history rests on these."""
    stamps: Stamps = {}
    gaps: tuple[Interval, ...] = ()
    promotable: bool = True
    store: Store | None = None
    writes: dict[str, int] = {}
    """For each of the nearest incremental models, the number of the last write that this data holds."""
    sample: str = ""
    places: str = ""


class Upstreams:
    """Works out the `Upstream` of sources and of versions, stored or planned, and remembers it."""

    def __init__(
        self,
        request: Request,
        source_tokens: Mapping[str, str],
        versions: Mapping[str, Version],
        stores: Mapping[str, Store],
    ) -> None:
        self._request = request
        self._source_tokens = source_tokens
        self._versions = versions
        self._stores = stores
        self._known: dict[str, Upstream] = {}

    def new_stamp(self) -> Stamp:
        return Stamp(self._request.nonce, self._request.wall_time)

    def source_stamps(self, name: str) -> Stamps:
        """Return a source's stamp. One that cannot say whether it changed has a new one at every run."""
        origins = (name, *filter(self._source_tokens.__contains__, [name + ROWS_OF]))
        return {o: Stamp(self._source_tokens.get(o, self._request.nonce), self._request.wall_time) for o in origins}

    def of(self, version: Version, store: Store | None = None) -> Upstream:
        """Return what a version gives its readers. `store` is its store as this plan will leave it."""
        if store is not None:
            self._known[version.id] = _of_store(version, store)
        waiting = [version]
        while version.id not in self._known:
            each = waiting[-1]
            ids = each.parents.values() if each.holds_parents and each.kind == "view" else ()
            unknown = [self._versions[id_] for id_ in ids if id_ not in self._known and id_ in self._versions]
            if unknown:
                waiting += unknown
            else:
                self._known[waiting.pop().id] = self._upstream(each)
        return self._known[version.id]

    def _upstream(self, version: Version) -> Upstream:
        if version.store is not None:
            return _of_store(version, self._stores[version.store])
        gaps, writes = version.gaps, version.writes_seen
        if version.kind != "view":
            first = first_stamps(version.inputs)
            stamps = {version.model: Stamp(digest(tokens(first)))} if first else {}
            if len(first) < len(version.inputs):
                stamps[version.model + ROWS_OF] = Stamp(digest(tokens(version.inputs)))
        else:
            parents = [self._known[id_] for id_ in version.parents.values() if id_ in self._known]
            sources = [self.source_stamps(name) for name, id_ in version.parents.items() if id_.startswith(SOURCE)]
            own = {version.model: self.new_stamp()} if version.reads_clock else version.inputs
            stamps = combined([*(parent.stamps for parent in parents), *sources, own])
            gaps, writes = all_gaps(parents), oldest_writes(parents)
        prints = fingerprints_read(version, None)
        return Upstream(
            version.id, *prints, stamps, gaps, version.promotable, None, writes, version.sample, version.places
        )


def combined(given: Iterable[Stamps]) -> Stamps:
    """Merge the stamps of several parents."""
    result: Stamps = {}
    for stamps in given:
        for origin, stamp in stamps.items():
            other = result.setdefault(origin, stamp)
            if other.token != stamp.token:
                # Two versions of one table, one of them behind a view that a failed run left behind.
                result[origin] = Stamp(digest(sorted((other.token, stamp.token))), stamp.seen_at)
    return result


def first_stamps(stamps: Stamps) -> Stamps:
    """Leave out the second stamps, which tell of changes that must not make a model append."""
    return {origin: stamp for origin, stamp in stamps.items() if not origin.endswith(ROWS_OF)}


def all_gaps(upstreams: Iterable[Upstream]) -> tuple[Interval, ...]:
    return tuple(merged(gap for upstream in upstreams for gap in upstream.gaps))


def all_places(upstreams: Iterable[Upstream]) -> str:
    places = sorted({upstream.places for upstream in upstreams} - {""})
    return digest(places) if len(places) > 1 else "".join(places)


def oldest_writes(upstreams: Iterable[Upstream]) -> dict[str, int]:
    """Combine `Upstream.writes`. A model that comes by two paths has been taken in only as far as both have."""
    oldest: dict[str, int] = {}
    for upstream in upstreams:
        for model, number in upstream.writes.items():
            oldest[model] = min(number, oldest.get(model, number))
    return oldest


def tokens(stamps: Stamps) -> list[tuple[str, str]]:
    return sorted((origin, stamp.token) for origin, stamp in stamps.items())


def moved_on(before: Stamps, now: Stamps) -> list[str]:
    """Return the tables and sources whose data differs between two sets of stamps."""
    return sorted({origin for origin, _ in set(tokens(before)) ^ set(tokens(now))})


def is_fresh_enough(candidate: Stamps, present: Stamps, shown: Stamps) -> bool:
    """Whether a plan may publish a version: built from the tables that it would read, and no older than `shown`."""
    for origin in moved_on(candidate, present):
        had, floor = candidate.get(origin), shown.get(origin)
        if had is None or had.seen_at is None:
            return False
        if floor and floor.token != had.token and (floor.seen_at or 0) > had.seen_at:
            return False
    return True


def fingerprints_read(version: Version, store: Store | None) -> tuple[Fingerprints, Fingerprints]:
    """Return what a version's readers build their own fingerprints on, and the steady form of that."""
    if store is None:
        return as_read(version), version.steady or version.fingerprints
    rows, known = store.shown.rows, store.shown.columns
    shown = Fingerprints(rows, {name: known.get(name) or digest(rows, name) for name in version.fingerprints.columns})
    return shown, shown


def traced_over(
    node: Node, parents: Mapping[str, tuple[Fingerprints, Fingerprints]], timezone: str, *, in_place: bool
) -> tuple[Traced, Fingerprints | None]:
    """Compose a model's fingerprints from its parents', and their steady form if that differs.

    To a table that is written in place, another build of a random column is new data and not new logic.
    """
    steady = fingerprint(node, {name: both[1] for name, both in parents.items()}, timezone)
    if in_place or all(both[0] is both[1] for both in parents.values()):
        return steady, None
    traced = fingerprint(node, {name: both[0] for name, both in parents.items()}, timezone)
    return traced, None if traced.fingerprints == steady.fingerprints else steady.fingerprints


def _of_store(version: Version, store: Store) -> Upstream:
    gaps = tuple(without([(store.starts_at, FOREVER)], store.intervals)) if store.starts_at else version.gaps
    stamps = {version.model: Stamp(store.stamp)}
    if store.sight and store.sight.stamp:
        # Looking for late rows must not make a model downstream append.
        stamps[version.model + ROWS_OF] = Stamp(digest(store.stamp, store.sight.stamp))
    writes = {version.model: last_write(store.write_log)} if store.starts_at else store.writes_seen
    promotable = version.promotable and store.promotable
    prints = fingerprints_read(version, store)
    return Upstream(version.id, *prints, stamps, gaps, promotable, store, writes, store.sample, store.places)
