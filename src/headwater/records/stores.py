"""The tables that are written in place."""

from __future__ import annotations

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from headwater.digests import digest
from headwater.project.settings.model import Incremental, Index, Write
from headwater.records.versions import Fingerprints, Interval, Stamp
from headwater.sql.access.rules import OPEN, Guard
from headwater.sql.names import Relation
from headwater.sql.partitions import Partitions

PROD = "prod"
OPENED, CLOSED = BOOKKEEPING = ("headwater_opened_by", "headwater_closed_by")
"""The columns of an `scd2` store that hold the numbers of the writes that began and ended each row."""
ERASED = "erased"
"""Stands for the digest of an append from which rows may have been erased."""


class Append(Struct, frozen=True):
    """The last append to a store, kept so that it is not made twice."""

    run_id: str
    digest: str
    """Of its rows. Empty under a run id that a user gave, by which a retry is known."""
    settled: bool = False
    """Whether a run has succeeded since."""
    given_ids: tuple[str, ...] = ()
    """The latest of the run ids that users gave to its appends, this one's too."""
    at: datetime | None = None
    """The clock of the run that wrote the rows."""
    has_clock: bool = False
    """Whether they have columns that `digest` leaves out."""
    failed: bool = False
    """Whether a run came to its end since, with a failure. A killed one does not."""


class Slice(Struct, frozen=True, array_like=True):
    """The rows of a table whose time lies in one interval."""

    rows: int
    digest: str
    first: float = 0
    """Their earliest time, in seconds from 1970."""


class Sliced(Struct, frozen=True, array_like=True):
    """A table upstream, as an incremental model read it."""

    shape: str
    """A digest of the columns that were hashed. Digests of different shapes cannot be compared."""
    whole: str
    slices: dict[int, Slice] = {}
    """By the number of the interval, if it has a time to cut by. -1 is all that lies before the first."""


class Sight(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What the done intervals of a store were computed from, so that rows which change later can be found."""

    stamp: str = ""
    """Its second stamp for readers. It is new whenever late rows may have been taken in."""
    inputs: str = ""
    """A digest of the stamps of its parents, when all intervals were last compared."""
    tables: dict[str, Sliced] = {}
    purged_until: datetime | None = None
    """The end of the oldest intervals, whose rows the sources no longer have."""
    inherited: tuple[Interval, ...] = ()
    """The intervals that already differed from the query when they were first compared, as adopted ones may."""


class Store(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A table that is written in place. Readers see it through a version."""

    id: str
    model: str
    relation: Relation
    environment: str
    """The only one that may write it."""
    history: bool
    """Whether it holds rows that could not be computed again."""
    write: Write
    sample: str = ""
    """The sample that all of its rows come from."""
    places: str = ""
    """As a version's, when it was made."""
    starts_at: datetime | None = None
    """Where its first interval begins, if it is built by interval."""
    versioned: bool = True
    types: dict[str, str] = {}
    """Its columns, with the engine's types."""
    primary_key: tuple[str, ...] = ()
    """As declared to the engine."""
    indexes: tuple[Index, ...] = ()
    partition_by: tuple[str, ...] = ()
    cluster_by: tuple[str, ...] = ()
    """These two are as the table was made."""
    partitions: Partitions | None = None
    """As last given to the engine."""
    dropped: tuple[str, ...] = ()
    """Columns that the user let go. They leave the table when no version shows them any more."""
    shown: Fingerprints
    """What its readers' fingerprints rest on. New logic leaves them alone, as it leaves the stored rows."""
    created_at: float
    promotable: bool = True
    retired: bool = False
    """Another table has taken its place, so it lives only as long as a version needs it."""
    revision: int = 0
    """Counts the changes to this record, so that two writers notice each other."""
    writes: int = 0
    stamp: str = ""
    written_at: datetime | None = None
    as_of: datetime | None = None
    written_with: Fingerprints = Fingerprints()
    inputs: dict[str, Stamp] = {}
    intervals: tuple[Interval, ...] = ()
    timezone: str = "UTC"
    last_write: float = 0
    """In real time, as `created_at` is."""
    released: bool = False
    """Whether it was ever published."""
    append: Append | None = None
    guard: Guard = OPEN
    """As a version's."""
    protected: bool = False
    adopted: bool = False
    """Whether it began with rows that another tool wrote."""
    incremental: Incremental | None = None
    renamed: dict[str, str] = {}
    """The present name of each stored column that has had its values moved, by its former name."""
    write_log: tuple[tuple[int, Interval], ...] = ()
    """The number of the write that last filled each interval, oldest first. Numbers only grow."""
    writes_seen: dict[str, int] = {}
    """For each incremental model upstream, the number of the last write that it has taken in."""
    earliest: dict[str, datetime] = {}
    """How far back each time column of its sources went when it was first read."""
    written_columns: tuple[str, ...] = ()
    """Those that its last write filled."""
    adopted_until: datetime | None = None
    """The end of the latest interval that it had rows for when it was adopted."""
    frozen_until: datetime | None = None
    """The end of the intervals that earlier logic wrote, and that were kept on purpose."""
    sight: Sight | None = None
    """None until its parents have been looked at."""
    erased: bool = False
    """Whether an erasure changed its rows, or those that it was built from."""

    def as_outdated(self) -> Store:
        """Return the record with fingerprints that no code gives, so that its readers are built again with it."""
        return replace(self, shown=Fingerprints(digest("outdated", self.id)))

    @property
    def is_outdated(self) -> bool:
        """Whether an upgrade found that its rows come from a translation that has been corrected since."""
        return self == self.as_outdated()

    @property
    def is_irreplaceable(self) -> bool:
        """Whether it stays when its model goes: it keeps history, or prod's intervals, which sources may forget."""
        return self.history or (self.starts_at is not None and self.released and self.environment == PROD)
