"""The steps of a plan: one for each model, of the kind that says what happens to it."""

from __future__ import annotations

from datetime import datetime
from typing import Literal

from msgspec import Struct

from headwater.checks.bound import BoundCheck
from headwater.errors import Problem
from headwater.graph.graph import Hook, Node
from headwater.planner.intervals.calendar import LONG_AGO
from headwater.project.model import Model
from headwater.records import Interval, Publication, Store, Version
from headwater.sql.names import Relation

Status = Literal["built", "reused", "unchanged", "skipped"]


class Watched(Struct, frozen=True, kw_only=True):
    """A parent of an incremental model, or a source further up that may purge the rows behind it."""

    name: str
    location: Relation | str | None
    """None for a parent, which is read where the run has it."""
    time_column: str | None
    """The one that the model's intervals are cut from."""
    needed: frozenset[str] | None = None
    """The columns of a parent that the model reads, in lower case. None stands for all."""
    may_purge: bool = False


class Watch(Struct, frozen=True, kw_only=True):
    """Asks a write to note what it reads, and to do those intervals again whose rows upstream have changed."""

    tables: tuple[Watched, ...]
    stamps: str
    """A digest of the parents' present stamps."""
    intervals: tuple[Interval, ...] | None
    """Those that may be done again. None if this write only notes what it reads."""
    frozen_until: datetime | None = None
    """`Store.frozen_until` for as long as the batches are not all written."""
    logs_as: int | None = None
    """The number under which to log them, if a model downstream cannot find them by itself."""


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
    is_translated: bool = False
    """Whether the rows that come in went through a translation, which chooses the type of a quotient."""
    may_repeat: bool = False
    """Whether an append of the same rows as the last one is that one again, and has to be left out."""
    watch: Watch | None = None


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


class Input(Struct, frozen=True, kw_only=True):
    """A stored table or a source that a model reads, itself or through views."""

    kind: Literal["table", "store", "source"]
    id: str
    """The one under which runs lease it."""
    version: str = ""
    location: Relation | str | None = None
    """A source's. For a store, its own table behind the view that readers see."""
    is_table: bool = False
    """For a source or a store: whether it is stored, and not a view or files."""


class Refresh(Struct, frozen=True, kw_only=True):
    """What the build of a table needs to find out that it has less to do, and to record what it has read."""

    inputs: dict[str, Input]
    views: dict[str, Node]
    """Those between the inputs and the model, parents first."""
    functions: dict[str, str] = {}
    """The version of each function that the model or those views call. None of them reads a table."""
    recipe: str
    views_recipe: str
    previous: Version | None
    """The version whose table it may keep or change."""
    has_same_code: bool
    """Whether that has the same fingerprints."""
    has_passed_checks: bool
    """Whether that has passed the model's checks, and they depend on nothing else."""
    rewrites: tuple[Version, ...]
    """All versions of that table, if it may be written in place."""


class _Step(Struct, frozen=True, kw_only=True):
    """What steps of every kind have."""

    name: str
    reason: str
    status: Status
    """What the run reports if the step succeeds."""
    selected: bool = True
    """False for a step that the user did not ask for. If such a view fails, nothing is published."""
    parents: tuple[str, ...] = ()
    checks: tuple[BoundCheck, ...] = ()
    """The checks that run in this step."""
    waits_for: tuple[str, ...] = ()
    """Further steps to wait for: the tables that its checks read, and checks upstream that were put off."""
    published_after: tuple[str, ...] = ()
    """The steps of checks that were put off, and that have to pass before it is published."""

    @property
    def after(self) -> tuple[str, ...]:
        """All the steps that it has to wait for."""
        return (*self.parents, *self.waits_for)

    @property
    def has_work(self) -> bool:
        """Whether it sends anything to the warehouse before publishing."""
        return self.status == "built" or bool(self.checks)


class ModelStep(_Step, frozen=True, kw_only=True):
    """What the three kinds of step have that give a model a version."""

    node: Node
    model: Model
    version: Version
    """What readers will get. For a build, its columns and rows are still to fill in."""
    publication: Publication | None = None
    """None when the environment shows just that already."""
    retires: tuple[str, ...] = ()
    """The stores whose place it takes once it is published."""
    time_columns: tuple[TimeColumn, ...] = ()
    purge_check: PurgeCheck | None = None
    """None where it may lose intervals, or has none."""
    updates_indexes: bool = False
    """Whether a table that is there already, or is written in place, has to be given the model's `indexes`."""

    @property
    def has_work(self) -> bool:
        return super().has_work or self.updates_indexes or bool(self.purge_check and self.purge_check.replaced)


class BuildStep(ModelStep, frozen=True, kw_only=True):
    """Build a new version aside: a view, a seed or a table that can be computed again."""

    status: Status = "built"
    hooks: tuple[Hook, ...] = ()
    only_repoints: bool = False
    """Whether it is a view with the same code that only has to read new versions of its parents."""
    same_view: Version | None = None
    """For such a view, the version that it can stay if those turn out to have the same objects."""
    refresh: Refresh | None = None
    keeps_types_of: Relation | None = None
    """For a seed that is read as dbt does, the table whose columns it may not give other kinds of type."""


class WriteStep(ModelStep, frozen=True, kw_only=True):
    """Write a table in place, or give it new columns."""

    status: Status = "built"
    hooks: tuple[Hook, ...] = ()
    work: StoreWork


class KeepStep(ModelStep, frozen=True, kw_only=True):
    """Keep the published version, or publish one that was built before."""

    work: StoreWork | None = None
    """For a table that is written in place, how its record changes. It has no batches."""


class LendStep(_Step, frozen=True, kw_only=True):
    """Show prod's version of a model outside the selection in a new environment."""

    status: Status = "reused"
    selected: bool = False
    version: Version
    publication: Publication


class ScriptStep(_Step, frozen=True, kw_only=True):
    """Run a script if the status is `built`. Otherwise only record its text."""

    node: Node
    publication: Publication | None = None
    retires: tuple[str, ...] = ()
    """The stores of the table that the model was before."""


class CheckStep(_Step, frozen=True, kw_only=True):
    """Only run checks: on a source, on published data, or those of a model that had to be put off."""

    status: Status = "unchanged"
    node: Node
    version: Version | None = None
    """What to check, if the plan gives the model a version. Otherwise the table is among the plan's locations."""
    obstacle: Problem | None = None
    """Why the checks cannot run, which makes them fail."""

    @property
    def is_put_off(self) -> bool:
        """Whether it runs those checks of a model that read a table further down."""
        return self.node.name != self.name


class SkipStep(_Step, frozen=True, kw_only=True):
    """Leave a model alone that a rollback holds."""

    status: Status = "skipped"
    node: Node


NodeStep = BuildStep | WriteStep | KeepStep | ScriptStep | CheckStep | SkipStep
Step = NodeStep | LendStep


def publication_in(step: Step) -> Publication | None:
    """Return what the step makes the environment show, if that changes."""
    return None if isinstance(step, CheckStep | SkipStep) else step.publication


def version_in(step: Step) -> Version | None:
    return None if isinstance(step, ScriptStep | SkipStep) else step.version


def work_in(step: Step) -> StoreWork | None:
    """Return what the step does to a table that is written in place."""
    return step.work if isinstance(step, WriteStep | KeepStep) else None


def runs_other_writes(step: Step, *, scripts: bool = True) -> bool:
    """Tell whether a step runs statements of the user's that may write any table."""
    if isinstance(step, ScriptStep):
        return scripts and step.has_work
    return isinstance(step, BuildStep | WriteStep) and any(hook.writes_elsewhere for hook in step.hooks)
