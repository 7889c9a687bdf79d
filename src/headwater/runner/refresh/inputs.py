"""One stored table or source that a model reads, through any views: how it is now, and how it has changed."""

from __future__ import annotations

from functools import cached_property

from headwater.engines.protocol import Session
from headwater.engines.protocol.row_scanner import BUCKET, RowScanner
from headwater.graph.column_needs import Needed
from headwater.planner.publish.copies import changes_between
from headwater.planner.steps import Input
from headwater.records import ChangeLog, Mirror, Seen
from headwater.runner.job import Job
from headwater.runner.refresh.change_logs import create_counted
from headwater.runner.refresh.mirrors import current_mirror, has_same_collations
from headwater.runner.tracking.outside_tables import OutsideTable, selected
from headwater.runner.tracking.row_diffs import RowDiffs
from headwater.sql.names import Relation, site_of

_DIGESTS_AT_ONCE = 100
_SMALL = 20_000
"""Below this many rows, hashing a table costs no more than a statement does."""


class TableInput:
    """An input as one job sees it. Each answer is worked out once."""

    def __init__(self, job: Job, name: str, planned: Input, needed: Needed) -> None:
        self.name = name
        self.needed = needed
        self._job = job
        self._planned = planned
        self._tracker = job.context.tracker
        self._version = self._tracker.versions.get(planned.version)
        stored = self._version.relation if self._version else planned.location
        assert stored is not None
        self.location = job.context.locations.get(name) or stored
        self.is_here = job.sessions.are_joined(site_of(self.location), job.site)
        self.mirror: Mirror | None = None
        self._changes: dict[Seen, tuple[Relation, int]] = {}
        self._probed: dict[str, bool] = {}

    @cached_property
    def session(self) -> Session:
        return self._job.sessions.at(site_of(self.location))

    @cached_property
    def scanner(self) -> RowScanner | None:
        return self.session.row_scanner()

    @cached_property
    def outside(self) -> OutsideTable | None:
        """The table to look at, unless this is a version, whose record says what it holds."""
        planned = self._planned
        if planned.kind == "table":
            return None
        return OutsideTable(self.name, planned.location or self.location, planned.is_table)

    @cached_property
    def types(self) -> dict[str, str]:
        """Of all its columns, in order."""
        return self.session.types_at(self.location)

    @property
    def rows(self) -> int:
        if self.outside:
            return self._tracker.looks.at(self.session, self.outside).rows
        return (self._version and self._version.rows) or 0

    @property
    def may_move(self) -> bool:
        """Whether it can be written while the job reads it."""
        return self.outside is not None and not self._tracker.is_quiet(self.outside)

    @property
    def steady_name(self) -> str:
        """What to read so as to get the rows that `now` stands for. It has at least the needed columns."""
        return self.session.name_at(self.mirror.relation if self.mirror and self.may_move else self.location)

    @property
    def own_table(self) -> Relation | None:
        """The table that a refresh reads in its place, if that is Headwater's to index."""
        if self.outside:
            return self.mirror.relation if self.mirror and self.may_move else None
        return self.location if isinstance(self.location, Relation) else None

    def find_mirror(self, *, may_create: bool) -> None:
        """Bring its mirror up to date, if it has one or should get one."""
        if self.outside and self.is_here and self.scanner and not self.mirror:
            self.mirror = current_mirror(self._job, self.scanner, self._planned.id, self.outside, may_create=may_create)

    def token(self) -> str:
        """Return a name for its rows, as of the run's look at it."""
        if self.mirror:
            return self.mirror.state
        token = self._tracker.looks.token(self.session, self.outside) if self.outside else None
        return token or (self._version.state if self._version else "")

    def now(self) -> Seen:
        """Return what a table records that has read it, as of the run's look at it."""
        if self.outside and self._takes_digests:
            look = self._tracker.looks.at(self.session, self.outside)
            if not look.has_digest_of(self.needed):
                # Of a small table, one statement takes the digests for all its readers in the time of two.
                others = self._tracker.needed_of(self.name)[:_DIGESTS_AT_ONCE] if look.rows < _SMALL else []
                look = self._tracker.looks.at(self.session, self.outside, list(dict.fromkeys([self.needed, *others])))
            return Seen(look.token, look.digest_of(self.needed))
        return Seen(self.token(), series=self.mirror.series if self.mirror else "")

    def as_read(self, *, in_snapshot: bool) -> Seen | None:
        """Return the state that the open transaction has read from the table itself, or None if that is not known."""
        looks, before = self._tracker.looks, self.token()
        if not self.outside or not self.may_move:
            return self.now()
        if not self._takes_digests:
            return self.now() if looks.token_now(self.session, self.outside) == before else None
        look = looks.again(self.session, self.outside, [self.needed])
        is_exact = look.token == before or (in_snapshot and self.is_here and look.is_marked)
        return Seen(look.token, look.digest_of(self.needed)) if is_exact else None

    def kept(self, seen: Seen) -> Seen:
        """Return what a table records that has found the needed columns to be as it had seen them."""
        return seen if not self.mirror and seen.state == self.token() else self.now()

    def is_same_as(self, seen: Seen) -> bool:
        """Tell whether the needed columns hold the rows that they held in an earlier state."""
        if self.token() == seen.state:
            return True
        if seen.digest:
            return seen.digest == (self._diffs.digest_of(self._present) if self.mirror else self.now().digest)
        if self._logs_since(seen) is not None:
            changes = self.changes_since(seen)
            return changes is not None and not changes[1]
        old = self._table_in(seen)
        return old is not None and not self._is_mostly_new(old) and self._diffs.are_same(old, self._present)

    def changes_since(self, seen: Seen, *, however_many: bool = False) -> tuple[Relation, int] | None:
        """Return a temporary table of the needed columns of the rows that came and went, and its number of rows.

        None if the earlier rows are not known, or if most have changed.
        """
        if seen not in self._changes:
            if (logs := self._logs_since(seen)) is not None:
                names = [self.session.qualify(log.relation) for log in logs if log.relation]
                query = self._diffs.net_changes(names) if names else None
            elif (old := self._table_in(seen)) and (however_many or not self._is_mostly_new(old)):
                query = self._diffs.changes(old, self._present)
            else:
                return None
            table = self._job.sessions.scratch("changes", self._job.site) if query else Relation("", "")
            self._changes[seen] = table, create_counted(self._job, table, query) if query else 0
        return self._changes[seen]

    def with_all_columns(self, table: str) -> str:
        """Return a table of the needed columns as one of all columns. A query may name others, and not use them."""
        quote, needed = self.session.quote, selected(self.types, self.needed)
        items = (quote(n) if n in needed else f"CAST(NULL AS {type_}) AS {quote(n)}" for n, type_ in self.types.items())
        return f"(SELECT {', '.join(items)} FROM {table})"

    @cached_property
    def _diffs(self) -> RowDiffs:
        assert self.scanner is not None
        return RowDiffs(self.session, self.scanner, selected(self.types, self.needed))

    @property
    def _present(self) -> str:
        return self.session.name_at(self.mirror.relation if self.mirror else self.location)

    @property
    def _takes_digests(self) -> bool:
        """Whether the needed columns of an outside table are hashed. Where a scan is costly, a token has to do."""
        return not self.mirror and self.scanner is not None and self.scanner.is_cheap

    def _logs_since(self, seen: Seen) -> list[ChangeLog] | None:
        if not self.is_here or (self.outside and not self.mirror):
            return None
        series = self.mirror.series if self.mirror else self.name
        return changes_between(self._tracker.all_copies(), series, seen.state, self.token())

    def _table_in(self, seen: Seen) -> str | None:
        """Return a table that still holds an earlier state, if its needed columns can be compared with today's."""
        if self.outside:
            is_alike = self.mirror and has_same_collations(self.mirror.series, seen.series)
            mirrors = self._tracker.mirrors(seen.series) if is_alike else ()
            found = next((each.relation for each in mirrors if each.state == seen.state), None)
        else:
            found = self._tracker.table_in(seen.state)
        # Before a script, a table with `versioned: false` has already taken the place of the old one.
        if found is None or found == self.location:
            return None
        if not self._job.sessions.are_joined(found.site, site_of(self.location)):
            return None
        if not self.outside and self._has_other_collations(found):
            return None
        types = {name: type_ for name, type_ in self.session.types_at(found).items() if name != BUCKET}
        return self.session.qualify(found) if selected(types, self.needed) == self._diffs.types else None

    def _has_other_collations(self, old: Relation) -> bool:
        """Tell whether its texts compare otherwise than an earlier version's. A table inherits that from a source."""
        scanner, new = self.scanner, self.location
        if not (scanner and isinstance(new, Relation) and self._tracker.may_have_collations(scanner, new.site)):
            return False
        collations = scanner.collations()
        before, now = (collations.get((each.schema.lower(), each.name.lower())) for each in (old, new))
        return before != now

    def _is_mostly_new(self, old: str) -> bool:
        if old not in self._probed:
            self._probed[old] = self.rows >= _SMALL and self._diffs.mostly_differ(old, self._present)
        return self._probed[old]


def have_same_rows(session: Session, scanner: RowScanner, old: Relation, new: Relation, needed: Needed) -> bool:
    """Tell whether two tables or views have the same rows in the needed columns."""
    types = selected(session.types_at(new), needed)
    is_alike = types == selected(session.types_at(old), needed)
    return is_alike and RowDiffs(session, scanner, types).are_same(session.qualify(old), session.qualify(new))
