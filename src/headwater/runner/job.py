"""One step at work, on a session of its own."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError, Session
from headwater.errors import HeadwaterError, Position, Problem, error
from headwater.graph.graph import Graph
from headwater.planner.intervals.calendar import Calendar
from headwater.planner.plan import Request, Step
from headwater.project.model import THIS, Model
from headwater.project.positions import setting_position
from headwater.project.settings.config import Config
from headwater.project.templates.render import RunValues, render_for_run, render_hook
from headwater.records import CheckResult, Interval, Store, Version
from headwater.runner.confinement import require_harmless_hook, require_harmless_query, require_own_writes
from headwater.runner.sessions import Sessions
from headwater.sql.effects.transactions import without_transaction_control
from headwater.sql.names import ObjectKind, Relation, Site, site_of
from headwater.sql.text import SqlError, Statement
from headwater.warehouse.events import Listener
from headwater.warehouse.state.ledger import Transaction
from headwater.warehouse.warehouse import Warehouse

Locations = Mapping[str, Relation | str]

_VALUES = re.compile(r"'[^']*'|\b\d+\b")
THIS_AS_WRITTEN = re.compile(rf'["`]?{THIS}["`]?', re.I)


class RunContext(Struct, frozen=True, kw_only=True):
    """What all jobs of a run share."""

    config: Config
    place: Warehouse
    request: Request
    locations: Locations
    """Where each finished model and each source is read."""
    script_locations: dict[str, Relation] = {}
    """Where a script reads models instead."""
    volatile: Mapping[str, frozenset[str]] = {}
    """For the models that append, the columns that differ from one run to the next."""
    ours: frozenset[Relation] = frozenset()
    """Every object that the project made."""
    project: Graph = Graph(nodes={})
    """Also outside the selection, so that an error can tell where a column comes from and whether it is personal."""
    emit: Listener


class Outcome(Struct, kw_only=True):
    """What a job has done so far. It tells the truth also when the job fails."""

    version: Version | None = None
    store: Store | None = None
    dropped: tuple[str, ...] = ()
    """The columns of the store that readers are no longer to see."""
    rows: int | None = None
    intervals: tuple[Interval, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    said_by_check: dict[str, Problem] = {}
    """For each check that did not pass."""
    reason: str | None = None
    """Set when the job found out that the planned reason does not hold."""
    seconds: float = 0.0
    problems: tuple[Problem, ...] = ()

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self.said_by_check.values() if problem.severity == "warning"]


def unstarted(step: Step) -> Outcome:
    work = step.work
    return Outcome(
        version=step.version, store=work.store if work else None, dropped=work.target.dropped if work else ()
    )


class StoppedError(Exception):
    """The job was told to stop."""


class Job:
    def __init__(self, context: RunContext, step: Step) -> None:
        assert step.node is not None
        self.context = context
        self.step = step
        self.node = step.node
        self.site = step.version.relation.site if step.version else step.node.stored_at
        """Where its result is stored and checked."""
        self.traits = context.place.engines.at(self.site).traits
        self.outcome = unstarted(step)
        self.stop_reason: Problem | None = None
        self.sessions = self.new_sessions()
        self._sent: tuple[Model, Statement, dict[tuple[str, ...], str], str] | None = None

    @cached_property
    def session(self) -> Session:
        return self.sessions.at(self.site)

    @property
    def sinks(self) -> bool:
        """Whether its query runs on another connection than its result is stored on."""
        return not self.sessions.are_joined(self.node.runs_at, self.site)

    @property
    def crosses(self) -> bool:
        """Whether any rows travel between connections on their way into it."""
        read = (self.context.locations.get(name) for _, name in self.node.bindings)
        return self.sinks or not all(self.sessions.are_joined(site_of(at), self.site) for at in read if at)

    def new_sessions(self) -> Sessions:
        return Sessions(self.context.place.engines, self.context.request.nonce, self.node.name, self.context.emit)

    @cached_property
    def calendar(self) -> Calendar:
        assert self.model.settings.incremental is not None
        return Calendar(self.model.settings.incremental, self.context.request.timezone)

    def stage(self, purpose: str, query: str, kind: ObjectKind = "table") -> Relation:
        table = self.sessions.scratch(purpose, self.site, kind)
        self.session.create(table, kind, query)
        return table

    @property
    def model(self) -> Model:
        assert self.node.model is not None
        return self.node.model

    def values(self, *, is_incremental: bool = False, batch: Interval | None = None) -> RunValues:
        start, end = batch or (None, None)
        if batch and self.model.language == "sql":
            start, end = map(self.calendar.wall_clock, batch)
        return RunValues(THIS, self.context.request.now, is_incremental, start, end)

    def query(self, this: Relation | None, values: RunValues | None = None) -> str:
        """The model's SQL as the engine where it runs gets it."""
        model, statement, site = self.model, self.node.statement, self.node.runs_at
        engine_dialect = self.sessions.at(site).dialect
        if set(model.run_values) - {"this"}:
            model = replace(model, sql=self._rendered(values or self.values()))
            if model.sql != self.model.sql:
                dialect = engine_dialect if model.settings.materialized == "script" else model.dialect
                [statement] = self._prepared(model.sql, (dialect, engine_dialect), parsed=model.settings.parse)
                if model.settings.parse and model.settings.materialized != "script":
                    self._refuse_unforeseen_models(statement)
                model = replace(
                    model, lines=model.incremental_lines if values and values.is_incremental else model.lines
                )
        if model.settings.materialized != "script":
            require_harmless_query(self, model.sql, is_compiled=model.sql == self.model.sql)
        assert statement is not None
        tables = self._tables(statement, site, partial(self._columns_needed, model.sql))
        sql = self._with_this(statement.fill(tables), this, site)
        if model.settings.materialized == "script":
            sql = without_transaction_control(sql, engine_dialect)
        self._sent = model, statement, tables, sql
        return sql

    def _rendered(self, values: RunValues) -> str:
        """Without a clock or an interval, the compiler's text is the one to run, whatever the macros say by now."""
        if {"clock", "interval"}.intersection(self.model.run_values):
            return render_for_run(self.model, self.context.config, values)
        return (values.is_incremental and self.model.incremental_sql) or self.model.sql

    def predicate(self, text: str, values: RunValues) -> str:
        """A condition from the model's settings, in the engine's dialect."""
        sql = render_hook(text, self.model, self.context.config, values)
        require_harmless_query(self, sql)
        if self.model.dialect == self.session.dialect:
            return sql
        from headwater.sql.transpile.transpiler import transpile_expression

        return transpile_expression(sql, self.model.dialect, self.session.dialect)

    def engine_type(self, type_: str) -> str:
        from headwater.sql.transpile.transpiler import transpile_type

        return transpile_type(type_, self.model.dialect, self.session.dialect)

    def run_hooks(self, this: Relation, values: RunValues, *, before: bool) -> None:
        settings = self.model.settings
        for hook in (hook for hook in self.step.hooks if hook.before == before):
            from headwater.sql.lexer import has_statement

            key = "pre_sql" if before else "post_sql"
            sql = render_hook(
                (*settings.pre_sql, *settings.post_sql)[hook.place], self.model, self.context.config, values
            )
            sql = without_transaction_control(sql, self.model.dialect)
            require_harmless_hook(self, sql, key)
            try:
                dialects = self.model.dialect, self.session.dialect
                for statement in self._prepared(sql, dialects, parsed=True) if has_statement(sql, dialects[0]) else ():
                    filled = statement.fill(self._tables(statement, self.site, lambda _: None))
                    self.session.execute(self._with_this(filled, this, self.site))
            except ConnectionLostError:
                raise
            except EngineError as failure:
                place = hook.place if before else hook.place - len(settings.pre_sql)
                raise self.fault(f"its `{key}` failed: {failure.message}", key, place, hint=failure.hint) from None

    def needs_table_first(self) -> bool:
        return any(hook.before and THIS in hook.sql for hook in self.step.hooks)

    @contextmanager
    def transaction(self, *, can_wait: bool = False) -> Iterator[Transaction]:
        """One that does not begin or commit once the job is told to stop."""
        self.raise_if_cancelled()
        with self.context.place.changing(self.site, self.session, can_wait=can_wait) as change:
            yield change
            require_own_writes(self)
            self.raise_if_cancelled()

    def roll_back(self) -> None:
        self.session.roll_back()
        self.sessions.forget_copies(at=self.site)

    def seal(self, stored: Relation) -> None:
        """Called as soon as a stored object is made, since its policies come only when it is published."""
        if self.node.guard.is_sealed:
            self.session.access_control().seal(stored)

    def raise_if_cancelled(self) -> None:
        if self.stop_reason:
            raise StoppedError

    def fault(self, message: str, *key_path: str | int, hint: str | None = None) -> HeadwaterError:
        """An error that points at a setting."""
        position = setting_position(self.model, *key_path, config=self.context.config)
        return error(f"{self.node.name}: {message}", position, hint)

    def explained(self, failure: EngineError | SqlError) -> Problem:
        """An engine's error, at the user's own line if the engine points into the user's text."""
        position = Position(self.node.model.path) if self.node.model else None
        if self._sent and isinstance(failure, EngineError) and failure.offset is not None:
            model, statement, tables, sql = self._sent
            start = failure.sql.find(sql)
            if statement.verbatim and start >= 0 and 0 <= failure.offset - start <= len(sql):
                offset = statement.original_offset(failure.offset - start, tables)
                word = re.compile(r'[\w."]*').match(model.sql, offset)
                position = model.position((offset, word.end() if word else offset))
        hint = failure.hint
        if self.outcome.store and not self.outcome.store.writes and self.outcome.store.relation.name in failure.message:
            hint = "there is no table yet: read {{ this }} inside {% if is_incremental() %}"
        return Problem(f"{self.node.name}: {failure.message}", position, hint)

    def _tables(
        self, statement: Statement, site: Site, columns: Callable[[str], Collection[str] | None]
    ) -> dict[tuple[str, ...], str]:
        published = self.context.script_locations if self.step.action == "script" else {}
        named = {hole.table for hole in statement.holes}
        return {
            parts: self.sessions.readable(
                at, site, None if self.sessions.are_joined(site_of(at), site) else columns(name)
            )
            for parts, name in self.node.bindings
            if parts in named and (at := published.get(name) or self.context.locations.get(name))
        }

    def _refuse_unforeseen_models(self, statement: Statement) -> None:
        """One that the compiler never saw may not be built yet, and outside prod its name would read prod's rows."""
        bound = {parts for parts, _ in self.node.bindings}
        for parts in (hole.table for hole in statement.holes if hole.table and hole.table not in bound):
            ending = f".{'.'.join(parts)}".lower()
            for name, node in self.context.project.nodes.items():
                if node.model and name != self.node.name and f".{name}".lower().endswith(ending):
                    message = f"with this run's values it reads {name}, which it did not with the compiler's"
                    raise self.fault(message, hint=f"write it as {name}, and list it in `depends_on`")

    def _columns_needed(self, rendered: str, parent: str) -> set[str] | None:
        """In lower case. None where lineage cannot vouch for it."""
        from headwater.graph.columns import UNKNOWN, columns_read
        from headwater.sql.parser import words_left_out

        model, read = self.model, {name.lower() for name in columns_read(self.node).get(parent, [UNKNOWN])}
        if not self.node.exact or UNKNOWN in read or parent in self.node.depends_on or self.step.action == "script":
            return None
        # A template may take another branch with real values than it did with the compiler's.
        if _VALUES.sub("", rendered) not in (_VALUES.sub("", sql or "") for sql in (model.sql, model.incremental_sql)):
            return None
        return read.union(*(words_left_out(sql, model.dialect) for sql in (model.sql, model.incremental_sql) if sql))

    def _with_this(self, sql: str, this: Relation | None, site: Site) -> str:
        if not this or THIS not in sql.lower():
            return sql
        # Each batch changes it, so what was brought over for the last is of no use.
        self.sessions.forget_copies(of=this)
        name = self.sessions.readable(this, site)
        if f" AS {THIS}" in sql:
            # Transpiling quotes the table, and gives it its bare name as an alias.
            sql = re.sub(rf'(?<!["`]){THIS}', "headwater_this", sql)
        return THIS_AS_WRITTEN.sub(lambda _: name, sql)

    def _prepared(self, sql: str, dialects: tuple[str, str], *, parsed: bool) -> list[Statement]:
        from headwater.compiler.parse import rendered_statements

        bound = [parts for parts, _ in self.node.bindings]
        return rendered_statements(sql, dialects, bound, parsed=parsed, spellings=self.node.spellings)
