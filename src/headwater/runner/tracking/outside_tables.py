"""Looks at the tables whose changes Headwater is not told of: sources, and the tables of incremental models.

A look gives a token for the table's present rows, by the cheapest exact means that the engine has: its own record of
the last change, marks that each write leaves on a row, or hashes of the columns that the project uses.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Any

from msgspec import Struct

from headwater.digests import digest
from headwater.engines.protocol import Session
from headwater.engines.protocol.row_scanner import RowScanner, Storage, Types
from headwater.graph.column_needs import Needed, ProjectNeeds
from headwater.runner.tracking.row_diffs import RowDiffs
from headwater.sql.names import Relation, Site
from headwater.warehouse.state.format import SCHEMA


class OutsideTable(Struct, frozen=True):
    name: str
    """In the project."""
    location: Relation | str
    is_table: bool
    """Whether it is stored, and not a view or files."""


class Look(Struct, frozen=True, kw_only=True):
    """What was found in a table at one moment."""

    token: str
    types: dict[str, str]
    """Of all its columns."""
    used: dict[str, str]
    """The types of the columns that the project uses."""
    collations: str
    """A digest of those that it may have; empty if there are none. The same bytes compare otherwise under others."""
    rows: int
    storage: Storage | None
    buckets: dict[int, str]
    digests: dict[tuple[str, ...], str]
    """Of some sets of columns."""

    @property
    def epoch(self) -> str:
        return self.storage.epoch if self.storage else ""

    @property
    def is_marked(self) -> bool:
        """Whether the buckets' digests are of marks, and not of values."""
        return bool(self.storage and self.storage.mark)

    def has_digest_of(self, needed: Needed) -> bool:
        return tuple(self.types_of(needed)) in self.digests

    def digest_of(self, needed: Needed) -> str:
        return self.digests[tuple(self.types_of(needed))]

    def types_of(self, needed: Needed) -> dict[str, str]:
        return selected(self.types, needed)


def selected(types: Types, needed: Needed) -> dict[str, str]:
    return {name: type_ for name, type_ in types.items() if needed is None or name.lower() in needed}


def bucket_digests(rows: Iterable[Sequence[Any]]) -> dict[int, str]:
    """Return a digest for each row of a bucket's number, its count and its sum."""
    return {bucket: digest(count, str(total))[:12] for bucket, count, total, *_ in rows if count}


class Looks:
    """The looks of one run. Each is taken once, until something that the run does may have changed the table."""

    def __init__(self, needs: ProjectNeeds) -> None:
        self._needs = needs
        self._tokens: dict[OutsideTable, str | None] = {}
        self._taken: dict[OutsideTable, Look] = {}
        self._collations: dict[Site, dict[tuple[str, str], str]] = {}
        self._types: dict[Site, str] = {}
        self._turns: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)

    def forget(self) -> None:
        self._tokens, self._taken, self._collations, self._types = {}, {}, {}, {}

    def start_over(self, needs: ProjectNeeds, keeping: Container[str]) -> None:
        """Look for other columns from now on, and forget all tables but those named."""
        tokens, taken = self._tokens, self._taken
        self.forget()
        self._needs = needs
        self._tokens = {table: token for table, token in tokens.items() if table.name in keeping}
        self._taken = {table: look for table, look in taken.items() if table.name in keeping}

    def remember(self, table: OutsideTable, look: Look) -> None:
        self._tokens[table], self._taken[table] = look.token, look

    def token(self, session: Session, table: OutsideTable, *, may_scan: bool = True) -> str | None:
        """Return a token that changes with the table's rows, or None if the engine has no way to one."""
        with self._turns[table.name]:
            if not (token := (tokens := self._tokens).get(table) or _engine_token(session, table)):
                return self.at(session, table).token if may_scan and session.row_scanner() else None
            tokens[table] = token
            return token

    def token_now(self, session: Session, table: OutsideTable) -> str:
        return _engine_token(session, table) or self.again(session, table, ()).token

    def at(self, session: Session, table: OutsideTable, digested: Sequence[Needed] = ()) -> Look:
        """Return the run's look at a table, with a digest of each of these sets of columns."""
        with self._turns[table.name]:
            tokens, taken, known = self._tokens, self._taken, self._taken.get(table)
            if known is None or not all(map(known.has_digest_of, digested)):
                known = taken[table] = self.again(session, table, digested)
                tokens[table] = known.token
            return known

    def again(self, session: Session, table: OutsideTable, digested: Sequence[Needed]) -> Look:
        """Read a table now, in one statement. If it is as in the run's look, that one's digests hold too."""
        scanner, location, earlier = session.row_scanner(), table.location, self._taken.get(table)
        assert scanner is not None
        name, of_engine = session.name_at(location), _engine_token(session, table)
        types = earlier.types if earlier else session.types_at(location)
        storage = scanner.storage(location, types) if table.is_table and isinstance(location, Relation) else None
        used = RowDiffs(session, scanner, selected(types, self._needs.of(table.name)))
        parts = [RowDiffs(session, scanner, selected(types, needed)) for needed in digested]
        mark = storage and storage.mark
        summed = (mark or used.hashed, *(part.hashed for part in parts))
        aggregates = ", ".join(["count(*)", *map(session.sum_of, summed)])
        query = scanner.by_bucket(name, aggregates) if storage else f"SELECT 0, {aggregates} FROM {name} AS t"
        found = [row for row in session.query(query).rows if row[1]]
        rows, total, *totals = (sum(int(row[place]) for row in found) for place in range(1, len(summed) + 2))
        collations = self._collations_of(scanner, table)
        digests = {
            tuple(part.types): part.digest_from(rows, each) + collations
            for part, each in zip(parts, totals, strict=True)
        }
        buckets, token = bucket_digests(found), used.digest_from(rows, total) + collations
        if storage and mark:
            token = digest(token, storage.epoch, sorted(buckets.items()))
        else:
            digests[tuple(used.types)] = token
        # The engine's own token is from before the scan, so it stands for these rows only if it is still the same.
        token = of_engine if of_engine and of_engine == _engine_token(session, table) else token
        return Look(
            token=token,
            types=types,
            used=dict(used.types),
            collations=collations,
            rows=rows,
            storage=storage,
            buckets=buckets,
            digests=(earlier.digests if earlier and earlier.token == token else {}) | digests,
        )

    def type_definitions(self, scanner: RowScanner, site: Site) -> str:
        if site not in (known := self._types):
            known[site] = scanner.type_definitions()
        return known[site]

    def collations(self, scanner: RowScanner, site: Site) -> dict[tuple[str, str], str]:
        """Return those of a site's tables and views, as they were when the run first asked."""
        with self._turns[""]:
            if site not in (known := self._collations):
                known[site] = scanner.collations()
            return known[site]

    def _collations_of(self, scanner: RowScanner, table: OutsideTable) -> str:
        """Return a digest of a table's collations. A view's may come from any other of the user's objects."""
        if not isinstance(location := table.location, Relation):
            return ""
        own = location.schema.lower(), location.name.lower()
        found = [
            text
            for name, text in sorted(self.collations(scanner, location.site).items())
            if name == own or not (table.is_table or name[0].startswith(SCHEMA))
        ]
        return digest(found) if found else ""


def is_still(look: Look, session: Session, table: OutsideTable, buckets: Sequence[int]) -> bool:
    """Tell whether some buckets of a table with marks are still as a look found them."""
    scanner, location = session.row_scanner(), table.location
    if not (scanner and isinstance(location, Relation) and look.storage and look.storage.mark):
        return False
    aggregates = f"count(*), {session.sum_of(look.storage.mark)}"
    found = bucket_digests(session.query(scanner.by_bucket(session.qualify(location), aggregates, buckets)).rows)
    is_alike = all(found.get(bucket) == look.buckets.get(bucket) for bucket in buckets)
    return is_alike and scanner.storage(location, look.types) == look.storage


def _engine_token(session: Session, table: OutsideTable) -> str | None:
    return session.change_token(table.location) if isinstance(table.location, Relation) else None
