"""Runs a table's checks, and turns what they find into results, warnings and errors.

`sql` writes each check's SQL, `scan` runs it, and `messages` words a failure. A build runs its checks inside its own
transaction, so an error check that fails undoes the write. If the engine refuses a check there, the transaction is
lost, and the check at fault is found by trying each one again on SQL that stands in for the rows.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from headwater.checks.bound import PRIMARY_KEY, BoundCheck
from headwater.checks.builtin.catalog import DEFINITIONS
from headwater.checks.definition import EachRow
from headwater.compiler.model_sql import no_rows
from headwater.engines.protocol import EngineError
from headwater.errors import HeadwaterError, Problem
from headwater.planner.checks import is_waived
from headwater.planner.steps import CheckStep, work_in
from headwater.project.secrets.hide import redacted
from headwater.project.templates.render import RunValues
from headwater.records import BOOKKEEPING, CheckResult
from headwater.runner.checks.messages import Messages
from headwater.runner.checks.rejected_rows import as_if_written
from headwater.runner.checks.scan import CannotRunError, CheckFinding, evaluate
from headwater.runner.checks.sql import CheckSql
from headwater.runner.draft import Draft
from headwater.runner.job import Job
from headwater.runner.model_rows import result_of
from headwater.sql.columns import ColumnMap
from headwater.sql.names import Relation

_Judged = tuple[CheckResult, Problem | None]


def run_checks(
    job: Job, table: Relation | str | Draft, written: RunValues | None = None, *, partial: bool = False
) -> None:
    """Run the step's checks on a table, and raise if an error check fails. In a write's transaction that undoes it.

    `written` is what the query was rendered with, if the open transaction wrote the rows. A table that is `partial` is
    not published yet and has more rows to come, so only the checks that those cannot mend are run.
    """
    if not job.step.checks:
        return
    if written:
        # Now, since a check that cannot run has the query run again outside the transaction.
        job.require_own_writes()
    sql = _check_sql(job, table)
    checking = _CheckRun(job, sql, table.table if isinstance(table, Draft) else table, written)
    checks = [check for check in job.step.checks if not partial or _is_final(sql, check)]
    try:
        judged = checking.verdicts(evaluate(sql, checks))
    except CannotRunError as failure:
        job.raise_if_cancelled()
        judged = checking.after_roll_back(failure) if written else checking.one_by_one(checks)
    said = {result.name: redacted(problem, job.context.config) for result, problem in judged if problem}
    job.outcome.checks = tuple(result for result, _ in judged)
    job.outcome.check_problems = said
    if errors := [problem for problem in said.values() if problem.severity == "error"]:
        raise HeadwaterError(*dict.fromkeys(errors))


def _check_sql(job: Job, table: Relation | str | Draft) -> CheckSql:
    if isinstance(table, Draft):
        source, stored = table.rows(), table.columns()
    else:
        source = job.session.name_at(table)
        stored = job.session.describe(f"SELECT * FROM {source}")
    work = work_in(job.step)
    hidden = {*(work.target.dropped if work else ())}
    if job.node.model and job.model.settings.write.strategy == "scd2":
        hidden.update(BOOKKEEPING)
    columns = [column for column in stored if column.name not in hidden]
    if work and not job.node.column("*"):
        # A column that is added comes last in the stored table, but readers see it where the query has it.
        order = ColumnMap((column.name, number) for number, column in enumerate(job.node.columns))
        columns.sort(key=lambda column: order.get(column.name, len(order)))
    return CheckSql(job, source, columns, has_more_columns=len(columns) < len(stored))


def _is_final(sql: CheckSql, check: BoundCheck) -> bool:
    """Whether a failure would stand whatever rows are still to come."""
    if check.template is not None or check.mostly is not None or check.reads:
        return False
    if check.name in (PRIMARY_KEY, "unique"):
        return True
    return DEFINITIONS[check.name].counts_rows and isinstance(sql.test(check, sql.target(check)), EachRow)


class _CheckRun:
    """Turns the findings on one table into results, and finds the check at fault when the engine refuses one."""

    def __init__(self, job: Job, sql: CheckSql, relation: Relation | str, written: RunValues | None) -> None:
        self._job = job
        self._sql = sql
        self._relation = relation
        self._written = written
        self._messages = Messages(job, sql)

    def verdicts(self, findings: Sequence[CheckFinding]) -> list[_Judged]:
        """Turn findings into results, each with its problem if the check does not hold."""
        job, request = self._job, self._job.context.request
        failed = [finding.check for finding in findings if not finding.holds]
        waived = {check.label for check in failed if is_waived(check, job.node.name, request)}
        stopping = [check for check in failed if check.severity == "error" and check.label not in waived]
        afterwards = (self._once_undone() or stopping) if stopping else self._sql
        judged: list[_Judged] = []
        for finding in findings:
            label = finding.check.label
            if finding.holds:
                judged.append((CheckResult(label, "pass", finding.failing_rows or 0), None))
                continue
            try:
                problem = self._messages.failure(finding, waived=label in waived, afterwards=afterwards)
            except EngineError as failure:
                # Counting a user's query does not compute its columns, and showing them does.
                job.raise_if_cancelled()
                return [*judged, *self._broken(CannotRunError([finding.check], failure), may_quote_rows=True)]
            result = CheckResult(label, "fail" if problem.severity == "error" else "warn", finding.failing_rows)
            judged.append((result, problem))
        return judged

    def one_by_one(self, checks: Sequence[BoundCheck]) -> list[_Judged]:
        """Run each check alone on a table that stays, so that those which can run still give their answers."""
        judged: list[_Judged] = []
        for check in checks:
            try:
                judged += self.verdicts(evaluate(self._sql, [check]))
            except CannotRunError as failure:
                self._job.raise_if_cancelled()
                judged += self._at_fault([check]) or self._broken(failure, may_quote_rows=True)
        return judged

    def after_roll_back(self, failure: CannotRunError) -> list[_Judged]:
        """Find the check that the engine refused, after its error has ended the transaction."""
        self._job.roll_back()
        if judged := self._at_fault(failure.suspects):
            return judged
        if failure.suspects[1:]:
            with self._rows_again() as source:
                judged = self._at_fault(failure.suspects, source) if source else []
        return judged or self._broken(failure, may_quote_rows=True)

    def _at_fault(self, suspects: Sequence[BoundCheck], source: str | None = None) -> list[_Judged]:
        """Try each check on `source`, or by default on no rows, and return those that cannot run."""
        sql = self._sql.over(
            source or f"({no_rows({each.name: each.type for each in self._sql.columns}, self._job.session.quote)})"
        )
        judged: list[_Judged] = []
        for check in suspects:
            try:
                evaluate(sql, [check])
            except CannotRunError as failure:
                self._job.raise_if_cancelled()
                judged += self._broken(failure, may_quote_rows=bool(source or check.reads))
        return judged

    def _broken(self, failure: CannotRunError, *, may_quote_rows: bool) -> list[_Judged]:
        problem = self._messages.cannot_run(failure, may_quote_rows=may_quote_rows)
        return [(CheckResult(check.label, "fail", None), problem) for check in failure.suspects]

    def _once_undone(self) -> CheckSql | None:
        """Return SQL that reads the same rows after a failure. None if there is none, or it could hold a secret."""
        if self._written:
            return None if self._job.model.environment_variables else self._stand_in()
        return None if isinstance(step := self._job.step, CheckStep) and step.is_put_off else self._sql

    def _stand_in(self) -> CheckSql | None:
        assert isinstance(self._relation, Relation)
        assert self._written is not None
        store = self._job.outcome.store
        source = as_if_written(self._job, store.relation if store else self._relation, self._written, self._sql.columns)
        return self._sql.over(source) if source else None

    @contextmanager
    def _rows_again(self) -> Iterator[str | None]:
        """Give a query for the rejected rows. None for a Python model, which would have to run again."""
        assert isinstance(self._relation, Relation)
        assert self._written is not None
        if self._job.model.language == "seed":
            with result_of(self._job, self._relation, self._written) as query:
                yield f"({query})"
            return
        try:
            stand_in = self._stand_in()
        except EngineError:
            # The query needs what a hook made, and that is undone too.
            stand_in = None
        yield stand_in.source if stand_in else None
