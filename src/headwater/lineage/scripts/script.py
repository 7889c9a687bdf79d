"""The lineage of every statement in some scripts, through the views and tables that they create.

Statements are first registered by the tables that they change. Each is resolved when it is first needed: reading a
created table replays the statements that wrote it up to that point, and reading a view resolves its query again, over
what has been written since. Files have no order among them, so a file sees all that the others write.
"""

from __future__ import annotations

import bisect
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from headwater.errors import HeadwaterError
from headwater.lineage.query import TOO_DEEP, SchemaOf, to_query_trace
from headwater.lineage.resolve.query import resolve
from headwater.lineage.resolve.resolved import ResolvedRelation, ResolvedRows, Value, one_of
from headwater.lineage.resolve.scope import StatementContext
from headwater.lineage.resolve.tables import base_table
from headwater.lineage.scripts.created_tables import CreatedTable, as_read_later, table_after
from headwater.lineage.scripts.statements import Parts, StatementEffect, Verb, effects, targets
from headwater.lineage.scripts.variables import assigned_values, guarded
from headwater.lineage.spans import span_of
from headwater.lineage.values import BaseColumn, LineageWarning, QueryTrace, TableSchema
from headwater.sql.control_flow.parse import ParsedStatement, parse_each
from headwater.sql.control_flow.steps import ROWS_OF
from headwater.sql.dialects import dialect_facts
from headwater.sql.text import Span, SqlError

ViewOf = Callable[[Parts], ResolvedRelation | None]
_CREATES = ("create table", "create view")
_DEEPEST = 16


class Script(Struct, frozen=True):
    file: str
    sql: str


class StatementTrace(Struct, frozen=True):
    """One statement, down to base columns. It has no digests, spans or comments."""

    script: Script
    span: Span
    verb: Verb = "read"
    target: Parts | None = None
    trace: QueryTrace = QueryTrace()
    """For a write, the columns that it writes. Its tables are those that the statement itself names."""
    error: SqlError | None = None
    spellings: Mapping[BaseColumn, str] = {}
    """How the statement spells a base column, where its shape spells it otherwise."""


def trace_scripts(
    scripts: Sequence[Script], dialect: str, schema_of: SchemaOf, view_of: ViewOf = lambda _parts: None
) -> list[StatementTrace]:
    """Trace each statement, in order. `schema_of` and `view_of` know the tables that the scripts do not create."""
    library = ScriptLibrary(
        [(script, parse_each(script.sql, dialect)) for script in scripts], dialect, schema_of, view_of
    )
    return library.traces()


class _Statement(Struct, eq=False):
    script: Script
    file: int
    position: int
    parsed: ParsedStatement
    verbs: dict[Parts, Verb]
    """What it does to each table that it changes."""


class _Outcome(Struct, frozen=True):
    context: StatementContext
    effects: list[StatementEffect]
    error: SqlError | None = None
    assigned: Mapping[str, Value] = {}
    variables_read: Iterable[str] = ()


class _History(Struct):
    """The statements that change a table, and its state before each of them as far as that has been asked for."""

    statements: list[_Statement]
    states: list[tuple[CreatedTable | None, _Statement | None]]
    """Each with the CREATE VIEW that it comes from, if it is a view."""


class _ResolveFirstError(Exception):
    """Unwinds a long chain of views in different files, so that its far end can be resolved from the top."""


class ScriptLibrary:
    """Scripts that see each other's views and tables. A statement is resolved when it is first needed."""

    def __init__(
        self,
        scripts: Sequence[tuple[Script, Iterable[ParsedStatement]]],
        dialect: str,
        schema_of: SchemaOf,
        view_of: ViewOf,
    ) -> None:
        self._dialect, self._shape_of, self._view_of = dialect_facts(dialect), schema_of, view_of
        self._statements: list[_Statement] = []
        self._changes: dict[Parts, dict[int, list[_Statement]]] = {}
        self._definers: dict[Parts, dict[int, _Statement]] = {}
        self._revisions: dict[int, list[int]] = {}
        self._histories: dict[tuple[Parts, int | None, bool], _History] = {}
        self._outcomes: dict[tuple[_Statement, int], _Outcome | None] = {}
        self._base_tables: dict[Parts, ResolvedRelation] = {}
        self._setters: dict[tuple[int, int], dict[str, list[_Statement]]] = {}
        self._depth = 0
        for file, (script, statements) in enumerate(scripts):
            for position, parsed in enumerate(statements):
                try:
                    verbs = {self._key(parts): verb for verb, parts in targets(parsed.tree)} if parsed.tree else {}
                except Exception:
                    verbs = {}  # Resolving it fails in the same way, and reports that.
                self._register(_Statement(script, file, position, parsed, verbs))

    def _key(self, parts: Parts) -> Parts:
        return tuple(map(self._dialect.key_of_text, parts))

    def _register(self, statement: _Statement) -> None:
        self._statements.append(statement)
        flow = statement.parsed.flow
        for name in flow.sets:
            self._setters.setdefault((statement.file, flow.batch), {}).setdefault(name, []).append(statement)
        for key, verb in statement.verbs.items():
            self._changes.setdefault(key, {}).setdefault(statement.file, []).append(statement)
            if verb != "drop" and statement.file in self._definers.get(key, ()):
                self._revisions.setdefault(statement.file, []).append(statement.position)
            if verb in _CREATES:
                self._definers.setdefault(key, {}).setdefault(statement.file, statement)

    def traces(self) -> list[StatementTrace]:
        """Trace every statement, in order."""
        found = []
        for statement in self._statements:
            script, span = statement.script, statement.parsed.span
            outcome = self._from_the_top(statement)
            if outcome.error:
                found.append(StatementTrace(script, span, error=outcome.error))
            for effect in [e for e in outcome.effects if e.verb != "drop"] or outcome.effects[:1]:
                trace, spellings = to_query_trace(effect.relation, outcome.context), outcome.context.spellings
                reads_tables = trace.rows.tables or any(column.tables for column in trace.columns)
                if reads_tables or trace.findings or not statement.parsed.flow.sets:
                    found.append(StatementTrace(script, span, effect.verb, effect.target, trace, None, spellings))
        return found

    def final_table(self, parts: Parts) -> CreatedTable | None:
        """Return a table as the scripts leave it, once `traces` has run."""
        return self._created(self._key(parts), None, 0)

    def _from_the_top(self, statement: _Statement) -> _Outcome:
        waiting = [(statement, statement.position)]
        while True:
            try:
                outcome = self._outcome(*waiting[-1])
            except _ResolveFirstError as needed:
                self._outcomes[waiting[-1]] = None
                waiting.append(needed.args)
                continue
            waiting.pop()
            if not waiting and outcome:
                return outcome
            del self._outcomes[waiting[-1]]

    def _outcome(self, statement: _Statement, at: int) -> _Outcome | None:
        """Return a statement resolved as if it stood at position `at` of its file. None while it is being resolved."""
        if (statement, at) in self._outcomes:
            return self._outcomes[statement, at]
        if self._depth >= _DEEPEST:
            raise _ResolveFirstError(statement, at)
        self._outcomes[statement, at] = None
        self._depth += 1
        try:
            outcome = self._resolve(statement, at)
        finally:
            self._depth -= 1
            del self._outcomes[statement, at]
        self._outcomes[statement, at] = outcome
        return outcome

    def _resolve(self, statement: _Statement, at: int) -> _Outcome:
        def table_of(parts: Parts, node: exp.Expr) -> ResolvedRelation:
            return self._table(parts, node, statement, at, context)

        parsed = statement.parsed
        context = StatementContext(
            statement.script.sql, self._dialect, table_of, resolve, detailed=False, statement=parsed.span
        )
        if parsed.tree is None:
            return _Outcome(context, [], parsed.error)
        flow, read = parsed.flow, set[str]()

        def variable(name: str) -> Value | None:
            # Snowflake puts a mark before a variable where it is used, and none where it is set.
            name = name.removeprefix("@") if self._dialect.scripting == "blocks and bodies" else name
            read.add(name)
            return self._variable(name, statement)

        if self._setters_for(statement):
            context.variable, context.columns_hide_variables = variable, flow.columns_win
        try:
            found = effects(parsed.tree, parsed.span, context)
            if conditions := [value for name in flow.guards if (value := self._variable(name, statement))]:
                found = [guarded(effect, conditions) for effect in found]
        except SqlError as fault:
            return _Outcome(context, [], fault)
        except RecursionError:
            return _Outcome(context, [], SqlError(TOO_DEEP, parsed.span))
        except (_ResolveFirstError, HeadwaterError):
            raise
        # sqlglot gives trees of more shapes than are known here, and one of them must not cost the other statements.
        except Exception as failure:
            message = f"this statement has a form that cannot be traced ({type(failure).__name__}: {failure})"
            return _Outcome(context, [], SqlError(message, parsed.span, "this is a bug in Headwater; please report it"))
        return _Outcome(context, found, None, assigned_values(flow.sets, found[-1].relation) if flow.sets else {}, read)

    def _setters_for(self, reader: _Statement) -> Mapping[str, list[_Statement]]:
        """Return the statements that set each variable which a statement can see."""
        own = self._setters.get((reader.file, reader.parsed.flow.batch), {})
        sees_session = self._dialect.scripting == "blocks and bodies" and (reader.file, 0) in self._setters
        return ChainMap(own, self._setters[reader.file, 0]) if sees_session else own

    def _variable(self, name: str, reader: _Statement) -> Value | None:
        """Return all that a variable may hold when a statement runs. None if nothing sets it."""
        flow, plain = reader.parsed.flow, name.removeprefix(ROWS_OF)
        setters = self._setters_for(reader)
        names, values = [plain], []
        for each in names:
            for setter in setters.get(each, ()):
                loop = setter.parsed.flow.loop
                may_have_run = setter.position < reader.position or (loop is not None and loop == flow.loop)
                outcome = self._outcome(setter, setter.position) if may_have_run else None
                if outcome and each in outcome.assigned:
                    values.append(outcome.assigned[each])
                    if loop is not None:
                        # Variables that feed each other in a loop were resolved with that circle cut.
                        names += [other for other in outcome.variables_read if other not in names]
                elif may_have_run:
                    values.append(Value())  # It is being resolved, or it has failed and says so.
        if not values:
            return None
        value = one_of(values, False)
        return value if name == plain else Value(own=value.own)

    def _table(
        self, parts: Parts, node: exp.Expr, reader: _Statement, at: int, reader_context: StatementContext
    ) -> ResolvedRelation:
        if parts in self._base_tables:
            return self._base_tables[parts]
        name, key = ".".join(parts), self._key(parts) if self._definers else ()
        created = self._created(key, reader.file, at) if key in self._definers else None
        contents = created.contents if created else self._view_of(parts)
        if created and self._is_written_later_in_loop(key, reader):
            message = f"what a later statement of this loop writes to {name} is not traced here"
            reader_context.errors[LineageWarning("unknown_construct", message, span_of(node))] = None
        if contents is not None:
            return as_read_later(contents, name, node)
        schema = created.table_schema(name) if created else self._shape_of(parts) or TableSchema(name, complete=False)
        relation = base_table(schema, self._dialect, False)
        definers = self._definers.get(key, {})
        if not definers:
            self._base_tables[parts] = relation
        if len(definers) > 1 and reader.file not in definers and not _is_variable(key):
            files = ", ".join(sorted(statement.script.file for statement in definers.values())[:5])
            message = f"several files define {name} ({files}), so it is taken as a base table"
            warning = LineageWarning("unknown_construct", message, span_of(node))
            return replace(relation, rows=ResolvedRows([relation.rows], warning=warning))
        return relation

    def _is_written_later_in_loop(self, key: Parts, reader: _Statement) -> bool:
        loop = reader.parsed.flow.loop
        return (
            loop is not None
            and key not in reader.verbs
            and any(
                other.position > reader.position and other.parsed.flow.loop == loop and other.verbs[key] != "drop"
                for other in self._changes[key].get(reader.file, ())
            )
        )

    def _history(self, key: Parts, file: int | None, at: int) -> _History | None:
        definers, changes = self._definers.get(key, {}), self._changes.get(key, {})
        own = changes.get(file, []) if file is not None else []
        is_own = file is not None and file in definers and definers[file].position < at
        others = [] if is_own or _is_variable(key) else [other for other in definers if other != file]
        if not is_own and len(others) != 1:
            return None
        identity = (key, file if own else None, is_own)
        if identity not in self._histories:
            # A file that writes the table does not see what other files write: their order is anyone's guess.
            writers = [] if own else [statements for other, statements in changes.items() if other not in definers]
            writers.sort(key=lambda statements: statements[0].script.file)
            foreign = [s for statements in writers for s in statements if s.verbs[key] != "drop"]
            statements = [*(changes[others[0]] if others else ()), *foreign, *own]
            self._histories[identity] = _History(statements, [(None, None)])
        return self._histories[identity]

    def _created(self, key: Parts, file: int | None, at: int) -> CreatedTable | None:
        history = self._history(key, file, at)
        if history is None:
            return None
        count = bisect.bisect_left(history.statements, True, key=lambda s: s.file == file and s.position >= at)
        while (done := len(history.states) - 1) < count:
            statement = history.statements[done]
            outcome = self._outcome(statement, statement.position)
            if outcome is None:
                count = done
            elif len(history.states) - 1 == done:
                is_view = statement.verbs[key] == "create view"
                history.states.append(
                    (
                        self._after(history.states[done][0], key, outcome, bool(statement.parsed.flow.guards)),
                        statement if is_view else None,
                    )
                )
        table, view = history.states[count]
        return self._view_now(view, key, at if view.file == file else None) or table if view else table

    def _after(
        self, table: CreatedTable | None, key: Parts, outcome: _Outcome, is_optional: bool = False
    ) -> CreatedTable | None:
        for effect in outcome.effects:
            if effect.target and self._key(effect.target) == key:
                if is_optional and table and table.contents and effect.verb in (*_CREATES, "drop"):
                    effect = replace(effect, verb="insert")  # If it does not run, the table keeps what it had.
                rows = ResolvedRows(
                    [effect.relation.rows, *(ResolvedRows(warning=error) for error in outcome.context.errors)]
                )
                table = table_after(table, replace(effect, relation=replace(effect.relation, rows=rows)), self._dialect)
        return table

    def _view_now(self, view: _Statement, key: Parts, at: int | None) -> CreatedTable | None:
        """Resolve a view again as of a later statement.

        A view holds no rows, so it shows what has been written under it since it was created.
        """
        revisions = self._revisions.get(view.file, [])
        count = len(revisions) if at is None else bisect.bisect_left(revisions, at)
        if not count or revisions[count - 1] <= view.position:
            return None
        outcome = self._outcome(view, revisions[count - 1] + 1)
        return self._after(None, key, outcome) if outcome else None


def _is_variable(table: Parts) -> bool:
    """Tell whether a table is a variable of T-SQL, which no other file can see."""
    return table[-1].startswith("@")
