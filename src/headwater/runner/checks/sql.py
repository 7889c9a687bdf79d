"""Writes a table's checks as SQL for the engine."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from headwater.checks.bound import PRIMARY_KEY, BoundCheck
from headwater.checks.builtin.catalog import DEFINITIONS
from headwater.checks.custom_sql import author_of, render
from headwater.checks.definition import TIMES, EachRow, Measure, Search, Test
from headwater.checks.target import ROWS, Target
from headwater.compiler.model_sql import fill, prepare_text
from headwater.engines.protocol import Column
from headwater.errors import HeadwaterError, error
from headwater.project.asking import Table
from headwater.project.model import THIS
from headwater.project.settings.checks import DbtTest
from headwater.project.templates.questions import Answer, Asker, Kind, Questions, likely_tables
from headwater.project.templates.render import is_template, run_names
from headwater.project.templates.scope import scope_of
from headwater.runner.context import Locations
from headwater.runner.job import Job
from headwater.runner.privacy.answers import without_personal_values
from headwater.sql.columns import ColumnMap
from headwater.sql.quote import quote_identifier
from headwater.sql.tokens.calls import calls_of, is_function, with_qualified_calls


class CheckSql:
    """The SQL of checks over `source`, which is a table's name or a subquery."""

    def __init__(self, job: Job, source: str, columns: Sequence[Column], *, has_more_columns: bool = False) -> None:
        self._job = job
        self.session = job.session
        self._types = ColumnMap((column.name, column.type) for column in columns)
        self._selected = ", ".join(map(job.session.quote, self._types)) if has_more_columns else "*"
        self.columns = columns
        self.source, self.table = source, job.node.name
        self.author = author_of(job.node.name, job.node.model, job.context.config.dialect or job.session.dialect)
        self._locations = job.context.locations
        bindings = (binding for check in job.node.checks for binding in check.bindings)
        self._functions = {parts: name for parts, name in bindings if parts and is_function(parts)}
        self._dbt_tests: dict[str, str] = {}
        self._asked: dict[str, str | HeadwaterError] = {}

    def over(self, source: str, others: Locations | None = None) -> CheckSql:
        """Return the same for other rows with just these columns."""
        sql = CheckSql(self._job, source, self.columns)
        sql._dbt_tests, sql._asked = self._dbt_tests, self._asked
        sql._locations = others or self._locations
        return sql

    def target(self, check: BoundCheck) -> Target:
        """Return the pieces that a check's definition builds its SQL from."""
        return Target(
            arguments=check.arguments,
            sql=self.session,
            types=self._types,
            where=self._where(check),
            now=self._job.context.request.now,
            other=self._table(check.reads[0]) if check.reads else "",
            condition=self._condition,
            engine_type=self._engine_type,
        )

    def test(self, check: BoundCheck, target: Target) -> Test:
        return DEFINITIONS[check.name].test(target) if check.template is None else Search(self._own_query(check))

    def scan(self, aggregates: Sequence[str]) -> str:
        return f"SELECT {', '.join(aggregates)} FROM {self.source} AS headwater_checked"

    def failing(self, target: Target, test: Test) -> str | None:
        """Return the query for all rows that fail, or for a measure its value."""
        match test:
            case EachRow(fails):
                kept = f"CASE WHEN {target.where} THEN {fails} END" if target.where else fails
                return f"SELECT {self._selected} FROM {self.source} AS headwater_checked WHERE {kept}"
            case Search(query):
                return self.with_rows(target, query)
            case Measure(_, found, None):
                return self.scan([found])
            case Measure(_, found, source):
                return self.with_rows(target, f"SELECT {found} FROM {source}")
        return None

    def counting(self, target: Target, search: Search) -> str:
        count = f"coalesce(sum({self.session.quote(TIMES)}), 0)" if search.grouped else "count(*)"
        return self.with_rows(target, f"SELECT {count} FROM ({search.query}) AS headwater_failing")

    def with_rows(self, target: Target, query: str) -> str:
        where = f" WHERE {target.where}" if target.where else ""
        return f"WITH {ROWS} AS (SELECT {self._selected} FROM {self.source} AS headwater_checked{where}) {query}"

    def own_text(self, check: BoundCheck) -> str:
        """Render a user's own check, in the model's dialect."""
        from headwater.project.model_files.bare_query import bare_query

        assert check.template is not None
        if test := check.declared.check.dbt:
            rendered = self._dbt_sql(test)
        elif check.asks:
            rendered = self._with_answers(check, check.template)
        else:
            rendered = self._rendered(f"checks/{check.name}.sql", check.template, check.arguments)
        return bare_query(rendered, self.author.dialect)[0].strip()

    def _with_answers(self, check: BoundCheck, template: str) -> str:
        """Render a check that asks, just once, since other rows would give other answers."""
        if check.label not in self._asked:
            path, asker = f"checks/{check.name}.sql", _TestAsker(self, check.reads)
            try:
                self._asked[check.label] = self._rendered(path, template, check.arguments, asker)
            except HeadwaterError as failure:
                self._asked[check.label] = failure
        if isinstance(found := self._asked[check.label], HeadwaterError):
            raise found
        return found

    def dbt_verdict(self, target: Target, search: Search, test: DbtTest) -> str:
        """Return a query for a dbt test's number of failures, and whether that is a warning and an error."""
        from headwater.sql.effects.writes import require_no_effects

        rows = search.query + f" LIMIT {test.limit}" * bool(test.limit)
        failures = f"SELECT {test.fail_calc} AS failures FROM ({rows}) AS headwater_failing"
        verdicts = (f"CASE WHEN failures {limit} THEN 1 ELSE 0 END" for limit in (test.warn_if, test.error_if))
        sql = f"SELECT failures, {', '.join(verdicts)} FROM ({failures}) AS headwater_counted"
        require_no_effects(sql, self.session.dialect)
        return self.with_rows(target, sql)

    def _dbt_sql(self, test: DbtTest) -> str:
        if test.id not in self._dbt_tests:
            config, questions = self._job.context.config, Questions(_TestAsker(self, test.tables), self.author.dialect)
            values = run_names(self.author, config, self._job.values())
            self._dbt_tests[test.id] = config.dbt.test_sql(test.id, config, values, questions)
        return self._dbt_tests[test.id]

    def with_tables(self, sql: str, names: Iterable[str], this: str | None = None) -> str:
        """Return SQL that the compiler never saw, with the stored tables in place of those of these names."""
        return self.prepared(sql, names, this)[0]

    def prepared(self, sql: str, names: Iterable[str], this: str | None) -> tuple[str, dict[Table, str]]:
        """Do as `with_tables` does, and return the node that each name in the SQL means too."""
        from headwater.sql.effects.writes import require_no_effects

        require_no_effects(sql, self.author.dialect)
        known = {_folded(name.split("."))[start:]: name for name in (self.table, *names) for start in (-1, -2)}
        spelled = {parts for parts in likely_tables(sql, self.author.dialect) if _folded(parts) in known}
        [statement] = prepare_text(sql, (self.author.dialect, self.session.dialect), {*spelled, *self._functions})
        named = [hole.table for hole in statement.holes if hole.table]
        read = {parts: known[_folded(parts)] for parts in named if _folded(parts) in known}
        read |= {parts: self._functions[parts] for parts in named if parts in self._functions}
        for name in (".".join(_folded(parts)) for parts in named if parts not in read):
            # In dev its name would be prod's.
            if (node := self._job.context.project.nodes.get(name)) and node.model:
                raise error(f"it reads {name}, whose name it computes", hint=f"name it in the check, as ref('{name}')")
        return fill(statement, {parts: self._table(name) for parts, name in read.items()}, this), read

    def answer(self, sql: str, names: Iterable[str]) -> Answer:
        """Run the query of a check's template."""
        prepared, read = self.prepared(sql, names, self.source)
        result, job = self.session.query(prepared), self._job
        answer = Answer(result.columns, result.rows)
        return without_personal_values(answer, sql, job.node, read | {(THIS,): self.table}, job.context.project)

    def _own_query(self, check: BoundCheck) -> str:
        if check.declared.check.dbt or check.asks:
            return f"SELECT * FROM ({self.with_tables(self.own_text(check), check.reads, ROWS)}\n) AS own"
        tables = {parts: self._table(name) for parts, name in check.bindings}
        dialects = self.author.dialect, self.session.dialect
        [statement] = prepare_text(self.own_text(check), dialects, tables)
        return f"SELECT * FROM ({fill(statement, tables, ROWS)}\n) AS own"

    def _table(self, name: str) -> str:
        if name == self._job.node.name:
            return self.source
        location = self._locations.get(name)
        if location is None:
            raise error(f"it reads {name}, which is not built", hint=f"build it with `headwater run {name}`")
        return self._job.sessions.readable(location, self._job.site)

    def _where(self, check: BoundCheck) -> str | None:
        write = self.author.settings.write
        conditions = [self._condition(check.where)] if check.where else []
        if check.name == PRIMARY_KEY and write.strategy == "scd2":
            valid_to = self._types.spelling(write.valid_to) or write.valid_to
            conditions.append(f"{self.session.quote(valid_to)} IS NULL")
        return " AND ".join(conditions) or None

    def _condition(self, text: str) -> str:
        sql = self._rendered(self.author.path, text, {}) if self.author.template else text
        if self.author.dialect != self.session.dialect:
            from headwater.sql.transpile.transpiler import transpile_expression

            sql = with_qualified_calls(sql, self.author.dialect, self._functions)
            sql = transpile_expression(sql, self.author.dialect, self.session.dialect, self._types)
        for call in reversed(calls_of(sql, self.session.dialect, self._functions)):
            sql = f"{sql[: call.span[0]]}{self._table(self._functions[call.parts])}{sql[call.span[1] :]}"
        return f"({sql}\n)" if re.search("--|#|//", sql) else f"({sql})"

    def _engine_type(self, type_: str) -> str:
        if self.author.dialect != self.session.dialect:
            from headwater.sql.transpile.transpiler import transpile_type

            type_ = transpile_type(type_, self.author.dialect, self.session.dialect)
        return self.session.describe(f"SELECT CAST(NULL AS {type_}) AS wanted")[0].type

    def _rendered(self, path: str, text: str, arguments: Mapping[str, Any], asker: Asker | None = None) -> str:
        if not is_template(text):
            return text
        return render(
            path, text, self.author, scope_of(self._job.context.config), arguments, self._job.values(), asker
        ).sql


class _TestAsker:
    """Answers the questions of a check's template from the rows that are being checked."""

    def __init__(self, sql: CheckSql, tables: Sequence[str]) -> None:
        self._sql, self._tables = sql, tables

    def columns(self, table: Table) -> tuple[str, ...] | None:
        return tuple(column.name for column in self._described(table)) or None

    def column_type(self, table: Table, column: str) -> str:
        return next(each.type for each in self._described(table) if each.name == column)

    def kind(self, table: Table) -> Kind | None:
        return "table" if self._described(table) else None

    def query(self, sql: str) -> Answer:
        return self._sql.answer(sql, self._tables)

    def _described(self, table: Table) -> Sequence[Column]:
        sql = self._sql
        if _folded(table) in ((THIS,), _folded(sql.table.split("."))):
            return sql.columns
        name = ".".join(quote_identifier(part, sql.author.dialect) for part in table)
        return sql.session.describe(sql.with_tables(f"SELECT * FROM {name}", self._tables))


def _folded(parts: Sequence[str]) -> tuple[str, ...]:
    return tuple(part.lower() for part in parts[-2:])
