"""One step at work: its sessions, its transaction, and what it has done so far.

The functions that carry out a kind of step take the job. What they call takes only the parts that it needs, such as the
session, `errors` or `sql`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from headwater.engines.protocol import Session
from headwater.errors import Problem
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.steps import NodeStep, version_in
from headwater.project.model import THIS, Model
from headwater.project.secrets.hide import conceal
from headwater.project.templates.render import RunValues
from headwater.records import Interval, Store
from headwater.runner.confinement import require_own_writes
from headwater.runner.context import RunContext
from headwater.runner.model_errors import ModelErrors
from headwater.runner.outcomes import unstarted
from headwater.runner.run_sql import RunSql
from headwater.runner.sessions import Sessions
from headwater.sql.access.rules import OPEN, Guard, sealed_for
from headwater.sql.names import Relation
from headwater.warehouse.state.ledger import Transaction


class StoppedError(Exception):
    """The job was told to stop."""


class Job:
    def __init__(self, context: RunContext, step: NodeStep) -> None:
        self.context = context
        self.step = step
        self.node = step.node
        self.site = version.relation.site if (version := version_in(step)) else step.node.stored_at
        """Where its result is stored and checked."""
        self.traits = context.warehouse.engines.at(self.site).traits
        self.sessions = self.new_sessions()
        self.sessions.is_sealed = step.node.guard.is_sealed
        self.first_guard = (
            Guard(rows=sealed_for()) if self.sessions.is_sealed and self.traits.restricts_tables else OPEN
        )
        """The policies that its tables are created with. They are recorded, so that publishing replaces them."""
        self.errors = ModelErrors(step.node, context.config, context.project)
        self.outcome = unstarted(step)
        self.stop_reason: Problem | None = None

    @cached_property
    def session(self) -> Session:
        return self.sessions.at(self.site)

    @cached_property
    def sql(self) -> RunSql:
        return RunSql(self.context, self.node, self.sessions, self.errors, self.site)

    @property
    def model(self) -> Model:
        """The step's model. The job that checks a source has none, and must not ask."""
        assert self.node.model is not None
        return self.node.model

    def concealed(self, sql: str) -> str:
        """Return the model's SQL without the values of environment variables, fit to be stored."""
        known = self.context.warehouse.environment
        return conceal(sql, {each: known[each] for each in self.model.environment_variables if each in known})

    def new_sessions(self) -> Sessions:
        return Sessions(self.context.warehouse.engines, self.context.request.nonce, self.node.name, self.context.emit)

    def values(self, *, is_incremental: bool = False, batch: Interval | None = None) -> RunValues:
        """Return what the model's templates get. SQL has its bounds on the wall clock, and Python in UTC."""
        request, (start, end) = self.context.request, batch or (None, None)
        if batch and self.model.language == "sql" and self.model.settings.incremental:
            start, end = map(Calendar(self.model.settings.incremental, request.timezone).wall_clock, batch)
        return RunValues(THIS, request.now, is_incremental, start, end)

    @contextmanager
    def transaction(self, *, can_wait: bool = False) -> Iterator[Transaction]:
        """Change objects and their records as one. It neither begins nor commits once the job is told to stop."""
        self.raise_if_cancelled()
        with self.context.warehouse.transaction(self.site, self.session, can_wait=can_wait) as transaction:
            yield transaction
            self.require_own_writes()
            self.raise_if_cancelled()

    def require_own_writes(self) -> None:
        """Outside prod, raise if the open transaction has written a table that is not the model's."""
        if not self.context.request.is_prod and "grants" in self.traits.enforces:
            own = {each.relation.schema for each in (version_in(self.step), self.outcome.store) if each}
            require_own_writes(self.session, own, self.errors)

    def roll_back(self) -> None:
        self.session.roll_back()
        self.sessions.forget_copies(at=self.site)

    def seal(self, stored: Relation) -> None:
        """Close a stored object to other roles as soon as it is made, since policies come only when it is published."""
        if self.node.guard.is_sealed:
            self.session.access_control().seal(stored)

    def seal_clone(self, clone: Relation, inherited: Guard) -> Guard:
        """Close a new clone that got no row policies from its original. Returns the policies that it then has."""
        if inherited.rows or not self.first_guard.rows:
            return inherited
        self.session.access_control().restrict(clone, self.first_guard, OPEN)
        return Guard(rows=self.first_guard.rows, columns=inherited.columns)

    def guard_new_columns(self, table: Relation, store: Store, columns: Iterable[str]) -> None:
        """Give the columns that a table has just gained their policies, before they get any values."""
        new = {name.lower() for name in columns} - {name.lower() for name in store.types}
        policies = {name: policy for name, policy in self.node.guard.columns.items() if name in new}
        if policies and self.traits.restricts_tables and not store.guard.rows:
            self.session.access_control().restrict(table, Guard(columns=store.guard.columns | policies), store.guard)

    def raise_if_cancelled(self) -> None:
        if self.stop_reason:
            raise StoppedError
