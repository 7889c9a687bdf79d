"""A plan: all that a run will do, as plain values."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from headwater.errors import Problem
from headwater.graph.graph import Graph
from headwater.planner.steps import Step
from headwater.records import PROD, Checkout, Code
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
    def publishes(self) -> bool:
        return self.command != "check"

    @property
    def is_prod(self) -> bool:
        return self.environment == PROD

    @property
    def has_set_clock(self) -> bool:
        """Whether `--now` gave the clock."""
        return self.now != datetime.fromtimestamp(self.wall_time, UTC)

    @property
    def restates(self) -> bool:
        return self.start is not None or self.end is not None


class ColumnChanges(Struct, frozen=True):
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()


class TypeChange(Struct, frozen=True):
    column: str
    old: str
    new: str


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
    types: tuple[TypeChange, ...] = ()
    """Filled in for a plan that is shown, once the engine has described it."""


class Plan(Struct, frozen=True, kw_only=True):
    """The steps of a run, with the changes that they make and any reasons to refuse them."""

    request: Request
    steps: dict[str, Step]
    """Each after those that it waits for."""
    project: Graph = Graph(nodes={})
    """As the files say, also outside the selection."""
    written: frozenset[str] = frozenset()
    """The models whose locks the run has to hold."""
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
    row_tokens: dict[str, str] = {}
    """For the sources whose rows were looked at before the plan was made."""
    mirrored: frozenset[str] = frozenset()
    """The ids of the inputs whose mirrors this run alone may use."""
    comparable: dict[str, str] = {}
    """For earlier states of tables, a version that still holds it and that no other run writes."""
    rewrites: tuple[str, ...] = ()
    """The versions whose table it may write in place."""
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
    waiting: frozenset[str] = frozenset()
    """The models that ask the warehouse and are not rendered yet, and all below them. Their steps are only a guess."""
    failures: dict[str, tuple[Problem, ...]] = {}
    """Why steps cannot be carried out, if that came to light after the run had begun."""
    notices: tuple[Problem, ...] = ()
