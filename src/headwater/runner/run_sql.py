"""A model's query, conditions and hooks as one run sends them, with the stored names of its parents in place.

A parent on another connection is brought over first. The text that was last sent is remembered, so that an engine's
error can be shown at the user's own line.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from headwater.compiler.model_sql import PreparedModel, Tables, fill, prepare_model, prepare_text
from headwater.compiler.parsing.unparsed import row_types_in_head
from headwater.compiler.types.places import refusal_position
from headwater.engines.protocol import ConnectionLostError, EngineError, InvalidQueryError
from headwater.errors import HeadwaterError, Position, Problem
from headwater.graph.graph import Hook, Node
from headwater.project.asking import NOT_RENDERED, Table
from headwater.project.model import THIS, Model
from headwater.project.templates.questions import Asker, AskError
from headwater.project.templates.render import RunValues, render_hook
from headwater.runner.asking import WarehouseAsker
from headwater.runner.confinement import Confinement
from headwater.runner.context import Locations, RunContext
from headwater.runner.hook_indexes import HookIndexes
from headwater.runner.model_errors import ModelErrors
from headwater.runner.sessions import Sessions
from headwater.sql.effects.transactions import split_off_nontransactional, without_transaction_control
from headwater.sql.names import Relation, Site, may_mean, site_of
from headwater.sql.text import SqlError, Statement
from headwater.sql.tokens.lexer import code_tokens, has_statement


class RunSql:
    def __init__(self, context: RunContext, node: Node, sessions: Sessions, errors: ModelErrors, site: Site) -> None:
        """`site` is where the model's result is stored."""
        assert node.model is not None
        self._context = context
        self._node = node
        self._model: Model = node.model
        self._sessions = sessions
        self._errors = errors
        self._site = site
        self._confinement = Confinement(context, node, errors)
        self._traits = context.warehouse.engines.at(site).traits
        self._indexes = HookIndexes()
        self._deferred: dict[str, tuple[str | int, ...]] = {}
        """Statements to run after the transaction, each with the setting that holds it."""
        self._sent: tuple[PreparedModel, Tables, str] | None = None

    @property
    def runs_elsewhere(self) -> bool:
        """Whether the query runs on another connection than its result is stored on."""
        return not self._sessions.are_joined(self._node.runs_at, self._site)

    @property
    def crosses_connections(self) -> bool:
        """Whether any rows travel between connections on their way into the model."""
        read = (self._context.locations.get(name) for _, name in self._node.bindings)
        return self.runs_elsewhere or not all(self._sessions.are_joined(site_of(at), self._site) for at in read if at)

    def query(self, this: Relation | None, values: RunValues, moved: Locations | None = None) -> str:
        """Return the model's SQL for the engine where it runs. `moved` are parents to read under other names."""
        site, is_script = self._node.runs_at, self._node.materialized == "script"
        values = self._asking(values, this, site, moved)
        prepared = prepare_model(
            self._node,
            self._context.config,
            values,
            self._sessions.at(site).dialect,
            columns_of=partial(self._types_of, this if values.is_incremental else None, site),
        )
        rendered = prepared.model.sql
        if rendered != self._model.sql and self._model.settings.parse and (self._model.asking or not is_script):
            self._refuse_unforeseen_models(prepared.statement)
        if not is_script:
            self._confinement.require_harmless_query(rendered, site, is_compiled=rendered == self._model.sql)
        tables = self._tables(prepared.statement, site, partial(self._columns_needed, rendered), moved)
        sql = prepared.sql(tables, self._own_name(prepared.statement, this, site))
        self._sent = prepared, tables, sql
        return sql

    def function_statement(self, moved: Locations | None = None) -> str:
        """Return the statement that creates the model's function, with the stored names of what its body reads."""
        function = self._model.function
        assert function is not None
        if self.crosses_connections:
            raise self._errors.at("it reads a table on another connection", hint="read that through a model")
        head = Statement(function.before, tuple(row_types_in_head(self._node)))
        for hole in (each for each in head.holes if head.text[each.span[1] :][:1] != "."):
            name = dict(self._node.bindings)[hole.table or ()]
            model = (parent := self._context.project.nodes.get(name)) and parent.model
            if model and (not model.settings.versioned or model.settings.materialized == "materialized_view"):
                message = f"the type of {name} would keep that table from being replaced, as it has no versions"
                raise self._errors.at(message, hint="list the columns, as in RETURNS TABLE (...)")
        function = replace(function, before=head.fill(self._tables(head, self._site, lambda _name: None, moved)))
        return function.statement(self.query(None, RunValues(THIS, self._context.request.now), moved), self._model.sql)

    def asker(self, this: Relation | None, site: Site | None = None, moved: Locations | None = None) -> Asker:
        """Return what answers a template in this job, on the job's own sessions."""
        context, at = self._context, self._site if site is None else site
        instead = context.script_locations if self._node.materialized == "script" else moved or {}

        def locate(table: Table) -> tuple[str, Relation | str] | None:
            try:
                name = self._node_named(table, self._node.checked_against)
            except HeadwaterError as failure:
                raise AskError(failure.problems[0].message, failure.problems[0].hint) from None
            location = name and (instead.get(name) or context.locations.get(name))
            return (name, location) if name and location else None

        def require_harmless(sql: str) -> None:
            try:
                self._confinement.require_harmless_query(sql, at)
            except HeadwaterError as failure:
                raise AskError(failure.problems[0].message, failure.problems[0].hint) from None

        engines = context.warehouse.engines
        return WarehouseAsker(
            self._node, context.project, engines, self._sessions, locate, site=at, this=this, guard=require_harmless
        )

    def _asking(
        self, values: RunValues, this: Relation | None, site: Site, moved: Locations | None = None
    ) -> RunValues:
        answers = self._context.answers.get(self._node.name, {})
        return replace(values, asker=self.asker(this, site, moved), answers=answers)

    def condition(self, text: str, values: RunValues, types: Mapping[str, str] | None = None) -> str:
        """Return a condition from the model's settings, on columns of these types, in the engine's dialect."""
        sql, dialect = (
            render_hook(text, self._model, self._context.config, self._asking(values, None, self._site)),
            self._sessions.at(self._site).dialect,
        )
        self._confinement.require_harmless_query(sql, self._site)
        if self._model.dialect == dialect:
            return sql
        from headwater.sql.transpile.transpiler import transpile_expression

        return transpile_expression(sql, self._model.dialect, dialect, types or {})

    def run_hooks(
        self, hooks: Sequence[Hook], this: Relation, values: RunValues, *, before: bool, is_table: bool
    ) -> None:
        """Run those of the hooks that come before the write, or those that come after it."""
        model, key = self._model, "pre_sql" if before else "post_sql"
        templates = (*model.settings.pre_sql, *model.settings.post_sql)
        for hook in (hook for hook in hooks if hook.before == before):
            session = self._sessions.at(self._site)
            dialects, bound = (model.dialect, session.dialect), [parts for parts, _ in self._node.bindings]
            sql = render_hook(
                templates[hook.place], model, self._context.config, self._asking(values, this, self._site)
            )
            sql = without_transaction_control(sql, model.dialect)
            self._confinement.require_harmless_hook(sql, key, session.dialect, is_table=is_table)
            if not has_statement(sql, model.dialect):
                continue
            index = hook.place if before else hook.place - len(model.settings.pre_sql)
            try:
                columns_of = partial(self._types_of, this if values.is_incremental or not before else None, self._site)
                for statement in prepare_text(
                    sql, dialects, bound, spellings=self._node.spellings, columns_of=columns_of
                ):
                    if NOT_RENDERED in hook.sql:
                        self._refuse_unforeseen_models(statement)
                    tables = self._tables(statement, self._site, lambda _: None)
                    text = fill(statement, tables, self._own_name(statement, this, self._site))
                    if self._traits.has_indexes:
                        text = self._indexes.fitted(session, text, this)
                    self._execute_or_defer(text, (key, index))
            except ConnectionLostError:
                raise
            except EngineError as failure:
                raise self._errors.at(f"its `{key}` failed: {failure.message}", key, index, hint=failure.hint) from None

    def run_script(self, values: RunValues) -> None:
        self._execute_or_defer(self.query(None, values), ())

    def run_deferred(self) -> None:
        """Run the statements that the engine refuses inside a transaction. Call it after the last commit."""
        for sql, setting in self._deferred.items():
            try:
                self._sessions.at(self._site).execute(sql)
            except ConnectionLostError:
                raise
            except EngineError as failure:
                what = f"{sql.split()[0].upper()} failed, after all else was committed"
                raise self._errors.at(f"its {what}: {failure.message}", *setting, hint=failure.hint) from None

    def _execute_or_defer(self, sql: str, setting: tuple[str | int, ...]) -> None:
        session, deferred = self._sessions.at(self._site), list[str]()
        if self._traits.has_transactions:
            sql, deferred = split_off_nontransactional(sql, session.dialect)
        self._deferred.update(dict.fromkeys(deferred, setting))
        if not deferred or has_statement(sql, session.dialect):
            session.execute(sql)

    def explained(self, failure: EngineError | SqlError, *, has_table: bool) -> Problem:
        """Return an engine's error as a problem, at the user's own line if the engine points into the user's text."""
        position, hint = Position(self._model.path), failure.hint
        if self._sent and isinstance(failure, EngineError):
            prepared, tables, sql = self._sent
            start = failure.sql.find(sql)
            offset = -1 if failure.offset is None or start < 0 else failure.offset - start
            if start >= 0 and (0 <= offset <= len(sql) or isinstance(failure, InvalidQueryError)):
                position = refusal_position(prepared, tables, offset if offset >= 0 else None, failure.message)
            if not has_table and THIS in prepared.model.sql and failure.code == "missing_table":
                hint = "there is no table yet: read {{ this }} inside {% if is_incremental() %}"
        return Problem(f"{self._node.name}: {failure.message}", position, hint)

    def _tables(
        self,
        statement: Statement,
        site: Site,
        columns: Callable[[str], Collection[str] | None],
        moved: Locations | None = None,
    ) -> Tables:
        """Return what to write at a site for each table of a statement. Of one elsewhere, `columns` come over."""
        instead = self._context.script_locations if self._node.materialized == "script" else moved or {}
        named, sessions = {hole.table for hole in statement.holes if hole.table}, self._sessions
        return {
            parts: sessions.readable(at, site, None if sessions.are_joined(site_of(at), site) else columns(name))
            for parts, name in self._bindings(named)
            if (at := instead.get(name) or self._context.locations.get(name))
        }

    def _types_of(self, this: Relation | None, site: Site, parts: tuple[str, ...]) -> dict[str, str]:
        """Ask for the types of a table that a translation reads. `this` is None while it may not be there."""
        name = dict(self._node.bindings).get(parts)
        location = this if parts == (THIS,) else self._context.locations.get(name) if name else None
        if not isinstance(location, Relation) or not self._sessions.are_joined(location.site, site):
            return {}
        return {column.name: column.type for column in self._sessions.at(site).columns(location)}

    def _own_name(self, statement: Statement, this: Relation | None, site: Site) -> str | None:
        if this is None or THIS not in statement.text.lower():
            return None
        # Each batch changes the table, so what was brought over for the last is of no use.
        self._sessions.forget_copies(of=this)
        return self._sessions.readable(this, site)

    def _bindings(self, named: Collection[Table]) -> list[tuple[Table, str]]:
        """Return the node that each name means. SQL that the compiler never saw may spell a parent in a new way."""
        known = [(parts, name) for parts, name in self._node.bindings if parts in named]
        if self._model.asking or any(NOT_RENDERED in hook.sql for hook in self._node.hooks):
            unbound = set(named).difference(parts for parts, _ in known)
            known += [(parts, name) for parts in unbound for name in _called(parts, self._node.parents)[:1]]
        return known

    def _refuse_unforeseen_models(self, statement: Statement) -> None:
        for table in (hole.table for hole in statement.holes if hole.table):
            self._node_named(table)

    def _node_named(self, table: Table, others: Collection[str] = ()) -> str | None:
        """Return the parent that a name means, or one of the `others`.

        A model that the compiler never saw is refused: it may not be built yet, and in dev its name would be prod's.
        """
        nodes = self._context.project.nodes
        if found := [name for _, name in self._bindings([table])] or _called(table, others):
            return found[0]
        named = _called(table, nodes)
        for name in (name for name in named if nodes[name].model and name != self._node.name):
            message = f"with this run's values it reads {name}, which it did not with the compiler's"
            raise self._errors.at(message, hint=f"write it as {name}, and list it in `depends_on`")
        return next((name for name in named if nodes[name].source), None)

    def _columns_needed(self, rendered: str, parent: str) -> set[str] | None:
        """Return the columns of a parent that the query uses, in lower case. None where lineage cannot vouch for it."""
        from headwater.graph.columns import UNKNOWN, columns_read

        node, model = self._node, self._model
        read = {name.lower() for name in columns_read(node).get(parent, [UNKNOWN])}
        if not node.exact or UNKNOWN in read or parent in node.depends_on or node.materialized == "script":
            return None
        compiled = [sql for sql in (model.sql, model.incremental_sql) if sql]
        # A template may take another branch with real values than it did with the compiler's.
        if _without_values(rendered, model.dialect) not in (_without_values(sql, model.dialect) for sql in compiled):
            return None
        return read


def _called(table: Table, names: Iterable[str]) -> list[str]:
    """Return those of the nodes' names that a table's name may mean."""
    written = ".".join(table[-2:])
    return [name for name in names if may_mean(written, name)]


def _without_values(sql: str, dialect: str) -> list[str]:
    return [token.text for token in code_tokens(sql, dialect) if token.kind not in ("string", "number")]
