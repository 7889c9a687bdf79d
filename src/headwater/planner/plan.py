"""A plan: all that a run will do, as plain values."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headwater.checks.bound import BoundCheck
from headwater.errors import Problem
from headwater.graph.graph import Graph, Hook, Node
from headwater.planner.intervals.calendar import LONG_AGO
from headwater.records import PROD, Checkout, Code, Interval, Publication, Store, Version
from headwater.sql.names import Relation

Category = Literal["metadata", "non_breaking", "breaking", "forward_only"]


class Request(Struct, frozen=True, kw_only=True):
    """What the user asked for, and when."""

    command: Literal["run", "plan", "adopt", "rollback", "check"]
    environment: str
    nonce: str
    """New for each run. Ids and stamps are made from it."""
    run_id: str
    """`--run-id`, else the nonce."""
    now: datetime
    """The run's one clock, which `--now` may set."""
    wall_time: float
    """The real time, which orders stamps."""
    timezone: str = "UTC"
    force: bool = False
    full_refresh: bool = False
    allow_destructive: bool = False
    forward_only: bool = False
    start: datetime | None = None
    end: datetime | None = None
    waive: tuple[str, ...] = ()
    adopt: dict[str, Relation] = {}
    """The existing table that each of these models takes over."""

    @property
    def takes_data(self) -> bool:
        return self.command == "run"

    @property
    def is_prod(self) -> bool:
        return self.environment == PROD

    @property
    def restates(self) -> bool:
        return self.start is not None or self.end is not None


class ColumnChanges(Struct, frozen=True):
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()


class Change(Struct, frozen=True, kw_only=True):
    """How a model's code differs from what the environment shows."""

    model: str
    change: Literal["added", "removed", "modified", "indirect"]
    category: Category
    columns: ColumnChanges = ColumnChanges()
    through: tuple[str, ...] = ()
    """The changed columns that it reads; a table's own name stands for that table's rows."""
    diff: str = ""
    destructive: tuple[str, ...] = ()
    """The stored data that it would lose."""
    access: tuple[str, ...] = ()
    """How its grants and policies change."""


class StoreWork(Struct, frozen=True, kw_only=True):
    """What happens to a table that is written in place."""

    store: Store
    """As it is now. A new one has no table yet."""
    reopens: bool = False
    """`store` lacks the intervals that are asked for again. That is recorded first, so no failure forgets them."""
    is_new: bool = False
    copy_of: Store | None = None
    adopts: Relation | None = None
    batches: tuple[Interval | None, ...] = ()
    """One transaction each. None is the one write of a model that has no intervals."""
    target: Store
    """Its record once all is done, but for what only the writing can tell."""
    has_new_version: bool = False
    may_lose_data: bool = False
    shown_columns: tuple[str, ...] = ()
    """Those of the store that readers see now."""
    filled_until: datetime = LONG_AGO
    """The end of the last interval that the store had rows for. Earlier batches replace rows."""
    follows_sources: bool = False
    """Whether a source's columns have changed, and no file has."""
    may_repeat: bool = False
    """Whether an append of the same rows as the last one is that one again, and has to be left out."""


class TimeColumn(Struct, frozen=True, kw_only=True):
    """A column upstream that an incremental model's intervals may be cut from, if it holds times."""

    name: str
    """With its table's."""
    location: Relation | str
    column: str
    is_origin: bool
    """Whether the model's `time_column` is made from it. If not, it only filters or joins."""
    is_direct: bool
    """Whether it is a source's, with no table between that keeps rows when the source drops them."""


class StoredIntervals(Struct, frozen=True, kw_only=True):
    """A table of intervals that other code wrote, and what that code has in common with the step's."""

    store: Store
    """With its `incremental` filled in."""
    same_rows: bool
    same_columns: tuple[str, ...]


class PurgeCheck(Struct, frozen=True, kw_only=True):
    """Asks a step to make sure that it drops no stored interval whose rows a source has purged."""

    replaced: StoredIntervals | None = None
    """The table whose place the step's takes."""
    rolled_back: StoredIntervals | None = None
    """The table of a release that was rolled back, which has intervals that the step's still lacks."""


class Step(Struct, frozen=True, kw_only=True):
    """What happens to one model."""

    name: str
    node: Node | None = None
    """None for one outside the selection that is only published in a new environment."""
    action: Literal["keep", "reuse", "build", "script", "skip"]
    reason: str
    version: Version | None = None
    """What readers will get. For a build, its columns and rows are still to fill in."""
    publication: Publication | None = None
    """None when the environment shows just that already."""
    work: StoreWork | None = None
    retires: tuple[str, ...] = ()
    """The stores whose place it takes once it is published."""
    hooks: tuple[Hook, ...] = ()
    time_columns: tuple[TimeColumn, ...] = ()
    purge_check: PurgeCheck | None = None
    """None where it may lose intervals, or has none."""
    verifies: bool = False
    """Whether its checks have to run."""
    checks: tuple[BoundCheck, ...] = ()
    """Those that run in this step."""
    waits_for: tuple[str, ...] = ()
    """Steps beside its parents': the tables that its checks read, and checks upstream that were put off."""
    published_after: tuple[str, ...] = ()
    """The steps of checks that were put off, and that have to pass before it is published."""
    selected: bool = True
    """False for a view outside the selection that follows a parent. If that fails, nothing is published."""

    @property
    def after(self) -> tuple[str, ...]:
        """The steps that it has to wait for."""
        return (*(self.node.parents if self.node else ()), *self.waits_for)

    @property
    def is_put_off(self) -> bool:
        """Whether it only runs those checks of its node that read a table further down."""
        return self.node is not None and self.node.name != self.name


class Plan(Struct, frozen=True, kw_only=True):
    request: Request
    steps: dict[str, Step]
    """Each after those that it waits for."""
    project: Graph = Graph(nodes={})
    """As the files say, also outside the selection."""
    is_whole: bool = False
    """Whether the user gave no selection."""
    removed: tuple[str, ...] = ()
    """The models to unpublish."""
    retired: tuple[str, ...] = ()
    """The stores of models that are gone, to drop."""
    protected: tuple[str, ...] = ()
    """The stores of models that are gone, to mark as protected."""
    changes: tuple[Change, ...] = ()
    spared: tuple[str, ...] = ()
    """Tables downstream of a change that are not rebuilt."""
    exposures: dict[str, tuple[str, ...]] = {}
    """For each exposure that a change reaches, what it reads that changes."""
    released: frozenset[str] = frozenset()
    """The changed models and their readers: what a rollback of this plan restores."""
    locations: dict[str, Relation | str] = {}
    """Where each parent that no step builds is read: an object, or the SQL that reads a file source."""
    source_tokens: dict[str, str] = {}
    """For the sources that can say whether they changed."""
    code: dict[str, Code] = {}
    """By id."""
    needs: frozenset[str] = frozenset()
    """The ids of all versions, stores and code that must outlive the run."""
    unheld: frozenset[str] = frozenset()
    """The models that a rollback held and that go on now."""
    volatile: dict[str, frozenset[str]] = {}
    """For each model that appends, the columns that differ between two attempts, in lower case."""
    checkout: Checkout | None = None
    """To record with the environment. None leaves what it has."""
    refusals: tuple[Problem, ...] = ()
    """Reasons why it may not be applied."""
    notices: tuple[Problem, ...] = ()
