"""Writes the message of a check that fails: how many rows, some of them, how to see all, and where they come from."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence

from headwater.checks.bound import PRIMARY_KEY, BoundCheck
from headwater.checks.builtin.catalog import DEFINITIONS
from headwater.checks.definition import TIMES, EachRow, Search, Test, Verdict
from headwater.compiler.rules.bind_checks import check_position
from headwater.compiler.sources import schema_of
from headwater.engines.protocol import EngineError
from headwater.errors import HeadwaterError, Problem
from headwater.graph.graph import Graph
from headwater.lineage.values import TableSchema
from headwater.planner.names import published_name
from headwater.project.model import THIS
from headwater.runner.checks.scan import CannotRunError, CheckFinding
from headwater.runner.checks.sql import CheckSql
from headwater.runner.job import Job
from headwater.runner.privacy.errors import HIDDEN
from headwater.runner.privacy.samples import sample_text, value_text
from headwater.sql.text import SqlError
from headwater.wording import counted

_ASIDE = "failed"
"""The environment to build in, for rows that are gone after the run and that no SQL can stand in for."""
_LIMITS = ("min", "max", "equals", "more_than", "lowers", "uppers", "threshold", "critical_value", "type", "names")
_MOST_PATHS = 5
_LONGEST_PATH = 20


class Messages:
    """The messages of one table's checks."""

    def __init__(self, job: Job, sql: CheckSql) -> None:
        self._job = job
        self._sql = sql
        self._name = job.node.name

    def failure(self, finding: CheckFinding, *, waived: bool, afterwards: CheckSql | Sequence[BoundCheck]) -> Problem:
        """Return the problem for a check that does not hold.

        `afterwards` is SQL that still reads the rows once the job is over. Where none can, it is the checks that stop
        the build, and the message says how to build the table aside without them.
        """
        check, target = finding.check, self._sql.target(finding.check)
        test = self._sql.test(check, target)
        stops = check.severity == "error" and not waived
        lines = [f"{self._name}: {self._headline(finding, test)}{' (waived)' * waived}"]
        if isinstance(test, EachRow | Search) and (query := self._sql.failing(target, test)):
            first = [*check.columns, *self._sql.author.settings.primary_key]
            lines.append(sample_text(self._job.session, query, self._hides(check), first))
        if not isinstance(test, Verdict):
            lines += self._way_to_see(check, afterwards, "all" if isinstance(test, EachRow | Search) else "it")
        lines += [f"  lineage: {path}" for path in _paths(self._job.context.project, self._name, check.columns)]
        hint = None
        if stops and self._job.context.request.takes_data:
            hint = "mend the query or its source"
            hint += "" if check.name == PRIMARY_KEY else f"; in an emergency, --waive {shlex.quote(self._full(check))}"
        return self._problem(check, "\n".join(filter(None, lines)), hint, stops=stops)

    def cannot_run(self, failure: CannotRunError, *, may_quote_rows: bool) -> Problem:
        """Return the problem for a check that the engine refused."""
        cause, suspects = failure.cause, failure.suspects
        said = cause.problems[0] if isinstance(cause, HeadwaterError) else Problem(cause.message, hint=cause.hint)
        tables = [self._name, *(table for check in suspects for table in check.reads)]
        if (
            may_quote_rows
            and isinstance(cause, EngineError)
            and self._job.errors.privacy.touches(tables)
            and self._is_from_data(cause)
        ):
            said = Problem("some value makes it fail; the engine's message is left out, as it may quote `pii` data")
        labels = ", ".join(check.label for check in suspects)
        subject = f"one of the checks {labels}" if suspects[1:] else f"the check {labels}"
        message = f"{self._name}: {subject} could not run: {said.message}"
        return self._problem(suspects[0], message, said.hint or "mend the check, or remove it", stops=True)

    def _is_from_data(self, failure: EngineError) -> bool:
        """Whether an error came from the rows. One that the engine also gives without running the query did not."""
        try:
            self._job.session.describe(failure.sql)
        except EngineError as again:
            return again.message != failure.message
        return True

    def _problem(self, check: BoundCheck, message: str, hint: str | None, *, stops: bool) -> Problem:
        position = check_position(self._job.node, self._job.context.config, check.declared)
        return Problem(message, position, hint, "error" if stops else "warning", self._name)

    def _full(self, check: BoundCheck) -> str:
        return f"{self._name}:{check.label}"

    def _headline(self, finding: CheckFinding, test: Test) -> str:
        check = finding.check
        if finding.failing_rows is None:
            is_private = not isinstance(test, Verdict) and any(map(self._hides(check), check.columns))
            found = finding.found if isinstance(test, Verdict) else HIDDEN if is_private else value_text(finding.found)
            limits = [f"{key}: {check.arguments[key]}" for key in _LIMITS if key in check.arguments]
            wanted = f" ({', '.join(limits)})" if limits else ""
            return f"the check {check.label} fails: found {found}; wanted: {DEFINITIONS[check.name].asserts}{wanted}"
        rows = counted(finding.failing_rows, "row")
        if check.declared.index is None:
            return f"its primary key is NULL or repeated in {rows}"
        of_dbt = check.declared.check.dbt
        if of_dbt and (limit := of_dbt.error_if if check.severity == "error" else of_dbt.warn_if) != "!= 0":
            return f"the check {check.label} fails: it counts {finding.failing_rows:,}, which is {limit}"
        share = f" of {finding.rows:,}, and {check.mostly * 100:g}% must pass" if check.mostly is not None else ""
        return f"the check {check.label} fails for {rows}{share}"

    def _way_to_see(self, check: BoundCheck, afterwards: CheckSql | Sequence[BoundCheck], what: str) -> list[str]:
        if isinstance(afterwards, CheckSql):
            return [f"  to see {what}: {_failing(afterwards, check)}"]
        if any(each.name == PRIMARY_KEY for each in afterwards):
            return []
        job, nodes = self._job, self._job.context.project.nodes
        aside = {
            name: published_name(model.schema, model.table, _ASIDE, job.traits.name_limit, job.site)
            for name in dict.fromkeys([self._name, *check.reads])
            if name in nodes and (model := nodes[name].model)
        }
        source = job.session.qualify(aside[self._name]) if self._name in aside else self._sql.source
        arguments = [*(f"+{name}" for name in aside), "--env", _ASIDE]
        arguments += [word for each in afterwards for word in ("--waive", self._full(each))]
        return [
            f"  build it aside: headwater run {shlex.join(arguments)}",
            f"  to see {what}: {_failing(self._sql.over(source, {**job.context.locations, **aside}), check)}",
        ]

    def _hides(self, check: BoundCheck) -> Callable[[str], bool]:
        privacy, node = self._job.errors.privacy, self._job.node
        if not privacy.touches([self._name, *check.reads]):
            return lambda _: False
        if check.template is not None:
            return self._traced_secrets(check)
        # These show the other table's values under this table's names.
        others = check.reads if check.name in ("equality", "cardinality_equality") else []

        def hides(column: str) -> bool:
            if node.column(column) is None and column in (TIMES, "only in"):
                return False
            theirs = check.arguments.get("field", column)
            return privacy.hides(self._name, column) or any(privacy.hides(table, theirs) for table in others)

        return hides

    def _traced_secrets(self, check: BoundCheck) -> Callable[[str], bool]:
        """Return the test for which columns of a user's own check to hide: all that lineage does not clear."""
        from headwater.lineage.query import trace_query
        from headwater.sql.parsing.parser import parse

        nodes, dialect, text = self._job.context.project.nodes, self._sql.author.dialect, self._sql.own_text(check)
        if any(nodes[name].materialized == "function" for name in check.reads if name in nodes):
            return lambda _: True  # A check's lineage does not go through the function's body.
        shapes = {parts: schema_of(nodes[name]) for parts, name in check.bindings if name in nodes}
        shapes[THIS,] = TableSchema(self._name, tuple(column.name for column in self._sql.columns))
        try:
            tree = parse(text, dialect)[0]
        except SqlError:
            return lambda _: True
        trace = trace_query(
            tree, text, dialect, lambda parts: shapes.get(parts) or shapes.get(parts[-2:]), detailed=False
        )
        private = {
            column.name.lower()
            for column in trace.columns
            if any(self._job.errors.privacy.hides(*source) for source in (*column.origins, *column.aggregates))
        }
        cleared = set() if trace.findings else {column.name.lower() for column in trace.columns} - private
        return lambda column: column.lower() not in cleared


def _failing(sql: CheckSql, check: BoundCheck) -> str | None:
    target = sql.target(check)
    query = sql.failing(target, sql.test(check, target))
    return query and sql.session.as_sent(query)


def _paths(project: Graph, table: str, columns: Sequence[str]) -> list[str]:
    """Return the lineage from each column back to the columns of seeds and sources that its value is made of."""
    paths: list[str] = []
    waiting = [[(table, name)] for name in reversed(columns)]
    seen = set()
    while waiting and len(paths) < _MOST_PATHS:
        path = waiting.pop()
        owner, name = path[-1]
        column = project.nodes[owner].column(name) if owner in project.nodes else None
        sources = list(dict.fromkeys((*column.origins, *column.aggregates))) if column else []
        waiting += [[*path, source] for source in reversed(sources) if source not in seen]
        seen.update(sources)
        if not sources and path[1:]:
            hops = [".".join(hop) for hop in path]
            paths.append(" <- ".join(hops if len(hops) <= _LONGEST_PATH else [*hops[:10], "...", *hops[-9:]]))
    return [*paths, "..."] if waiting else paths
