"""The compiled project."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from headwater.checks.bound import BoundCheck
from headwater.errors import Problem
from headwater.lineage.values import ColumnTrace, RowsTrace, TableSchema
from headwater.project.model import Model
from headwater.project.settings.config import Exposure, Source
from headwater.records import Externals
from headwater.sql.access.rules import OPEN, Guard
from headwater.sql.names import HOME, Site
from headwater.sql.text import Statement

_Item = TypeVar("_Item")

Bindings = tuple[tuple[tuple[str, ...], str], ...]
"""Each table name in a model's SQL, as its parts, with the node that it means."""


class Hook(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """One entry of `pre_sql` or `post_sql`."""

    before: bool
    place: int
    """In `pre_sql` followed by `post_sql`."""
    sql: str
    """Rendered with placeholders, in each way that it can be."""
    writes_this: bool = False
    """Whether it may change the model's table in any way."""
    writes_rows: bool = False
    """Whether it inserts, updates or deletes rows of `{{ this }}`."""
    reads_clock: bool = False
    writes_elsewhere: bool = False
    """True unless it is proven to change nothing but `{{ this }}` and its own session."""
    moves_by_itself: bool = False
    """Whether it can give the model other rows though no parent has changed: by the clock, a file or unread SQL."""


class Node(Struct, frozen=True, kw_only=True):
    """A model, a seed or a source, with its lineage one hop back. The tables in that lineage are nodes' names."""

    name: str
    model: Model | None = None
    source: Source | None = None
    parents: tuple[str, ...] = ()
    columns: tuple[ColumnTrace, ...] = ()
    """In order. One named `*` stands for columns that are not known. Those of a seed or a source have no origins."""
    former_columns: Literal["none", "readable", "guarded"] = "none"
    """Whether its table still has columns that have left its query. Known only in a project with dbt's Jinja."""
    types: dict[str, str] = {}
    """As its engine spells them, by `ColumnTrace.name`. Only some commands ask for them, so no plan rests on them."""
    unchecked: str = ""
    """Why its engine, when asked, neither passed nor refused it."""
    rows: RowsTrace = RowsTrace()
    description: str | None = None
    column_descriptions: dict[str, str] = {}
    """Written or inherited, by `ColumnTrace.name`."""
    bindings: Bindings = ()
    statement: Statement | None = None
    """The model's SQL in the engine's dialect."""
    inputs: tuple[tuple[tuple[str, ...], TableSchema], ...] = ()
    """If it is translated, the typed columns of each table that it names."""
    spellings: dict[str, str] = {}
    """The mixed-case columns that transpiling has to quote, by their names in lower case."""
    hooks: tuple[Hook, ...] = ()
    text_digest: str = ""
    """Of its SQL as tokens, for what lineage cannot vouch for."""
    reads_files: bool = False
    """Whether its SQL reads data that no source stands for, such as `read_csv(...)`."""
    externals: Externals = Externals()
    unseen: str = ""
    """Why it is built at every run, if it may read something that cannot be followed."""
    fixes_clock: bool = False
    """Whether a view of it would keep the time at which it was made."""
    hooks_write: tuple[str, ...] = ()
    """The other tables that its hooks write."""
    fed_by: tuple[str, ...] = ()
    """Other nodes than its parents whose data may reach it. Known only in a project with tags or policies."""
    depends_on: tuple[str, ...] = ()
    """The parents that it uses in ways that lineage does not show."""
    asked: tuple[str, ...] = ()
    """The parents that only its template asks about. Until it is rendered, those that it is likely to need."""
    problems: tuple[Problem, ...] = ()
    exact: bool = True
    """False when lineage had to guess, so that any column may depend on anything that the model reads."""
    checks: tuple[BoundCheck, ...] = ()
    """Its primary key too."""
    guard: Guard = OPEN
    """As much of its grants and policies as its engine enforces."""
    runs_at: Site = HOME
    stored_at: Site = HOME
    """Where a source is, too."""
    address: str = ""
    """A source's name in the inventory, which starts with its connection's if that is another."""

    @property
    def checked_against(self) -> list[str]:
        """The other tables that its checks read."""
        return list(dict.fromkeys(table for check in self.checks for table in check.reads if table != self.name))

    @property
    def read_parents(self) -> tuple[str, ...]:
        """The parents that its rows may come from."""
        return tuple(name for name in self.parents if name not in self.asked) if self.asked else self.parents

    @property
    def asks_warehouse(self) -> bool:
        """Whether a run has to render it once its parents are built."""
        model = self.model
        return model is not None and model.asking is not None and model.asking.needs_warehouse and not model.broken

    @property
    def is_awaited(self) -> bool:
        """Whether it asks the warehouse and has no rendering yet."""
        model = self.model
        return model is not None and model.asking is not None and model.asking.is_awaited and not model.broken

    @property
    def materialized(self) -> str:
        return self.model.settings.materialized if self.model else "source"

    @property
    def moves_by_itself(self) -> bool:
        """Whether it can give other rows though no parent has changed."""
        return bool(self.unseen) or self.surely_moves

    @property
    def surely_moves(self) -> bool:
        """Whether it is known to read the clock or files, and not only may."""
        by_hook = any(hook.moves_by_itself for hook in self.hooks)
        return self.reads_files or by_hook or any(map(attrgetter("reads_clock"), (self.rows, *self.columns)))

    @property
    def doubted_inputs(self) -> set[str]:
        """The origins whose new stamp need not mean new rows: what only its functions read, and what it may read."""
        named = {name for parts, name in self.bindings if parts[0]}
        return {*self.externals.reads, *([self.name] if self.unseen and not self.surely_moves else [])} - named

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def type_of(self, column: ColumnTrace) -> str | None:
        """Return a column's type as the engine gave it, or else as lineage knows it."""
        return self.types.get(column.name) or column.type

    def column(self, name: str) -> ColumnTrace | None:
        """Return the column of that name, in whatever letter case if none is spelled just so."""
        exact = next((column for column in self.columns if column.name == name), None)
        return exact or next((column for column in self.columns if column.name.lower() == name.lower()), None)


class Graph(Struct, frozen=True, kw_only=True):
    """Every node of a project, with its lineage, checks and problems."""

    nodes: dict[str, Node]
    """By name, parents first."""
    exposures: tuple[Exposure, ...] = ()
    """What each reads is spelled as the graph spells it: a node's name, or that, a dot and a column's."""
    project_problems: tuple[Problem, ...] = ()
    """Those that belong to no node."""

    @property
    def problems(self) -> list[Problem]:
        return [*self.project_problems, *(problem for node in self.nodes.values() for problem in node.problems)]

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """Return these nodes and all that they read, however far up."""
        return reachable(names, lambda name: self.nodes[name].parents)

    def descendants(self, names: Iterable[str]) -> set[str]:
        """Return these nodes and all that read them, however far down."""
        return reachable(names, self.children().__getitem__)

    def without_asked(self) -> Graph:
        """Return the graph of the data alone, in which a table that is only asked about is no parent."""
        changed = {name: replace(node, parents=node.read_parents) for name, node in self.nodes.items() if node.asked}
        return replace(self, nodes=self.nodes | changed) if changed else self

    def children(self) -> dict[str, list[str]]:
        children: dict[str, list[str]] = {name: [] for name in self.nodes}
        for node in self.nodes.values():
            for parent in node.parents:
                children[parent].append(node.name)
        return children


def reachable(start: Iterable[_Item], step: Callable[[_Item], Iterable[_Item]]) -> set[_Item]:
    """Return what is in `start`, and all that repeated steps lead to."""
    found = set(start)
    waiting = list(found)
    while waiting:
        for name in step(waiting.pop()):
            if name not in found:
                found.add(name)
                waiting.append(name)
    return found
