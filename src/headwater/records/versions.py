"""A model's builds, with the code and the data that each was made from."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headwater.digests import Canonical
from headwater.project.asking import Asking
from headwater.project.settings.model import Index, Settings
from headwater.sql.access.rules import OPEN, Guard
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.tokens.function_text import Function

SOURCE = "source:"
"""Starts the entry for a source in `Version.parents`."""
Interval = tuple[datetime, datetime]
"""Half-open."""


class Externals(Canonical, frozen=True, kw_only=True):
    """What decides a model's rows besides its file and the tables that it names."""

    connection: str = ""
    """A digest of the connection's settings that can change a result."""
    translation: str = ""
    """A digest of what the engine is sent, if that is translated from another dialect."""
    functions: str = ""
    """A digest of the definitions of the user-defined functions that it calls, however indirectly."""
    reads: tuple[str, ...] = ()
    """The tables that those functions read, the scripts that make them, and the models behind a source's view."""
    changes_rows: bool = False
    """Whether one of them aggregates or returns a set."""
    volatile: bool = False
    """Whether one of them can give another answer each time."""
    reads_any_table: bool = False
    """Whether one of them may read tables that are not known."""
    reads_files: bool = False
    """Whether one of them reads files."""
    environment: str = ""
    """The environment's name, for a Python model whose modules can read it."""
    unseen: str = ""
    """Why it has to be built at every run, as in `calls rate, which cannot be followed`."""


class Code(Canonical, frozen=True, kw_only=True):
    """A model as it was written, enough to compile it again. Values of environment variables are concealed."""

    schema: str
    table: str
    path: str
    language: Literal["sql", "python", "seed"] = "sql"
    dialect: str
    settings: Settings
    text: str = ""
    sql: str = ""
    incremental_sql: str | None = None
    hooks: tuple[str, ...] = ()
    run_values: tuple[Literal["this", "is_incremental", "interval", "clock"], ...] = ()
    file_digest: str = ""
    branches_on_time: bool = False
    seed_columns: tuple[str, ...] = ()
    bindings: tuple[tuple[tuple[str, ...], str], ...] = ()
    externals: Externals = Externals()
    asking: Asking | None = None
    function: Function | None = None


def is_same_file(first: str, second: str) -> bool:
    """Tell whether two ids of code differ at most in what is outside the model's file."""
    return first.partition("-")[0] == second.partition("-")[0]


class Fingerprints(Struct, frozen=True, array_like=True):
    """Digests of the code behind a table's rows and behind each of its columns, through all its ancestors."""

    rows: str = ""
    columns: dict[str, str] = {}
    """In the table's order."""
    fields: dict[str, str] = {}
    """Of the fields of the structs that SQL builds, each as `column.field`. Any other counts as its column."""

    def same_as(self, other: Fingerprints) -> bool:
        return self is other or (self == other and list(self.columns) == list(other.columns))

    def provides(self, read: Fingerprints) -> bool:
        """Whether these still hold the part that a reader was built from."""
        has_columns = read.columns.items() <= self.columns.items() and read.fields.items() <= self.fields.items()
        return self.rows == read.rows and has_columns


class Stamp(Struct, frozen=True, array_like=True):
    """Names one state of some data."""

    token: str
    seen_at: float | None = None
    """When it was read, for data that moves on by itself. None for what a stored table passes on."""


class Seen(Struct, frozen=True, array_like=True):
    """An input's rows as a table read them."""

    state: str
    """A `Version.state`, or the token of a look at a source."""
    digest: str = ""
    """Of the columns that were read, for a source without a mirror."""
    series: str = ""
    """That of the source's mirror."""


class Basis(Struct, frozen=True, array_like=True):
    """What a table's rows were computed from. The same code over the same rows need not run again."""

    recipe: str
    """A digest of its own code."""
    views: str
    """A digest of the code of the views between it and its inputs."""
    seen: dict[str, Seen]
    """For each of the nearest tables and sources upstream."""
    types: str = ""
    """A digest of the warehouse's own types, whose labels and fields can be renamed under stored values."""


class Version(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One build of a model. Versions with the same rows may share an object.

    The object is written again only by a partial refresh, and only while one environment alone can see it.
    """

    id: str
    model: str
    kind: ObjectKind
    relation: Relation
    environment: str
    """Where it was built."""
    built_at: datetime
    code: str
    compiler: str
    """The release of Headwater and sqlglot that worked out its fingerprints."""
    timezone: str = "UTC"
    logic: str
    """A digest of its own SQL and settings, without its parents'."""
    fingerprints: Fingerprints
    steady: Fingerprints | None = None
    """The same as if no column upstream differed between builds. None when none does."""
    reads: dict[str, Fingerprints] = {}
    """The part of each parent's fingerprints that went into them."""
    volatile: tuple[str, ...] = ()
    """The columns that another build could fill differently. The empty name stands for the rows."""
    salt: str = ""
    """Sets those columns of this build apart from those of any other."""
    parents: dict[str, str] = {}
    """The version of each parent that it was built from; for a source, where that is."""
    inputs: dict[str, Stamp] = {}
    """The stamps of the nearest tables and sources upstream, and under its own name one of its own."""
    reads_clock: bool = False
    gaps: tuple[Interval, ...] = ()
    """The time that tables by interval upstream had not yet covered."""
    writes_seen: dict[str, int] = {}
    """For each incremental model upstream, the number of the last write that it was built from."""
    as_of: datetime | None = None
    """When the oldest of its data was read from a source, if that was before it was built."""
    store: str | None = None
    """For a table that is written in place: the store that this version is a view of."""
    promotable: bool = True
    versioned: bool = True
    columns: tuple[str, ...] = ()
    """Those of its store that it shows."""
    rows: int | None = None
    misread: bool = False
    """Whether its rows come from files that an earlier release read by other rules, so that it is built again."""
    comments: str = ""
    """A digest of the comments on its object; empty if it has none."""
    guard: Guard = OPEN
    """The policies on its object, on an engine that puts them there."""
    indexes: tuple[Index, ...] = ()
    """Those that its object was given. A store has its own."""
    basis: Basis | None = None
    """None where it is not known for sure."""
    same_rows_as: str = ""
    """The id of the version that first had these rows, if that is another."""
    key: tuple[str, ...] = ()
    """The columns by which it was last refreshed in part."""
    sample: str = ""
    """The sample that it was built from, however far upstream."""
    places: str = ""
    """A digest of where the sources upstream were read that are files or on other connections. Empty if none is."""
    erased: bool = False
    """Whether an erasure changed its rows, or those that it was built from."""
    definition: str = ""
    """The statement that made a function, to publish it by. Values of environment variables are concealed."""

    @property
    def state(self) -> str:
        """A name for its rows."""
        return self.same_rows_as or self.id

    @property
    def has_own_object(self) -> bool:
        """Whether it has an object of its own, and is not only a name for a store's table."""
        return self.versioned or self.store is None

    @property
    def holds_parents(self) -> bool:
        """Whether its object stops working when a parent's is dropped."""
        return self.kind != "table" and self.store is None
