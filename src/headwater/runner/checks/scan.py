"""Runs checks. All that can share one scan of the table do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from headwater.checks.bound import BoundCheck
from headwater.checks.definition import EachRow, Measure, Search, Test, Verdict
from headwater.checks.target import Target
from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.errors import HeadwaterError
from headwater.runner.checks.sql import CheckSql
from headwater.sql.text import SqlError

# Postgres selects at most 1,664 values.
_WIDEST_SCAN = 1600
# DuckDB's cost for each DISTINCT grows with all the other aggregates of its query.
_MOST_DISTINCT = 16


class CheckFinding(Struct, frozen=True):
    """What one check found."""

    check: BoundCheck
    holds: bool
    failing_rows: int | None = None
    """None for a check of the table as a whole."""
    rows: int | None = None
    """How many it looked at, under `mostly`."""
    found: object = None


class CannotRunError(Exception):
    """One of these checks could not run. The engine may have given up the transaction."""

    def __init__(self, suspects: Sequence[BoundCheck], cause: EngineError | SqlError | HeadwaterError) -> None:
        super().__init__(cause)
        self.suspects = suspects
        self.cause = cause


def evaluate(sql: CheckSql, checks: Sequence[BoundCheck]) -> list[CheckFinding]:
    """Return what each check finds. Raises CannotRunError if the engine refuses one of them."""
    suspects: Sequence[BoundCheck] = ()
    try:
        prepared = []
        for check in checks:
            suspects, target = [check], sql.target(check)
            test = sql.test(check, target)
            prepared.append((check, target, test, _aggregates(check, target, test)))
        suspects = [check for check, _, _, aggregates in prepared if aggregates]
        scanned = dict(_scan(sql, [each for *_, aggregates in prepared for each in aggregates]))
        findings = []
        for check, target, test, aggregates in prepared:
            suspects = [check]
            findings.append(_finding(sql, check, target, test, [scanned[each] for each in aggregates]))
    except ConnectionLostError:
        raise
    except (EngineError, SqlError, HeadwaterError) as failure:
        raise CannotRunError(suspects, failure) from None
    return findings


def _aggregates(check: BoundCheck, target: Target, test: Test) -> list[str]:
    """Return what a check needs of the shared scan, and last the number of rows if a share of them may fail."""
    total = [] if check.mostly is None else [target.count()]
    match test:
        case EachRow(fails):
            return [target.count(fails), *total]
        case Measure(holds, found, None):
            return [holds, found]
        case Search(_, skip_if):
            return [skip_if, *total] if skip_if else total
    return []


def _scan(sql: CheckSql, wanted: list[str]) -> Iterator[tuple[str, Any]]:
    aggregates = list(dict.fromkeys(wanted))
    distinct = [each for each in aggregates if "DISTINCT" in each]
    apart = distinct if len(distinct) > _MOST_DISTINCT else []
    others = [each for each in aggregates if not (apart and "DISTINCT" in each)]
    parts = [others[start : start + _WIDEST_SCAN] for start in range(0, len(others), _WIDEST_SCAN)]
    parts += [apart[start : start + _MOST_DISTINCT] for start in range(0, len(apart), _MOST_DISTINCT)]
    for part in parts:
        yield from zip(part, sql.session.query(sql.scan(part)).rows[0], strict=True)


def _finding(sql: CheckSql, check: BoundCheck, target: Target, test: Test, scanned: list[Any]) -> CheckFinding:
    if isinstance(test, Verdict):
        return CheckFinding(check, test.holds, found=test.found)
    if isinstance(test, Measure):
        if test.source:
            query = sql.with_rows(target, f"SELECT {test.holds}, {test.found} FROM {test.source}")
            scanned = list(sql.session.query(query).rows[0])
        return CheckFinding(check, scanned[0] is not False, found=scanned[1])
    if (of_dbt := check.declared.check.dbt) and isinstance(test, Search):
        [(failures, warns, fails)] = sql.session.query(sql.dbt_verdict(target, test, of_dbt)).rows
        if not (fails and check.severity == "error"):
            check = replace(
                check, declared=replace(check.declared, check=replace(check.declared.check, severity="warn"))
            )
        return CheckFinding(check, check.severity == "warn" and not warns, int(failures or 0))
    if isinstance(test, EachRow):
        failing = scanned[0]
    elif test.skip_if and scanned[0] is not False:
        failing = 0
    else:
        failing = int(sql.session.scalar(sql.counting(target, test)))
    if check.mostly is None:
        return CheckFinding(check, failing == 0, failing)
    return CheckFinding(check, failing <= (1 - Fraction(str(check.mostly))) * scanned[-1], failing, scanned[-1])
