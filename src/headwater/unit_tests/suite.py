"""Runs a project's unit tests."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.errors import HeadwaterError, Problem, did_you_mean, error
from headwater.graph.graph import Graph, Node
from headwater.graph.selectors import find
from headwater.project.secrets.hide import redacted, redactor
from headwater.project.settings.config import Config
from headwater.project.settings.fields import Faults
from headwater.project.unit_tests import UnitTest, read_unit_tests
from headwater.unit_tests.benches import Benches, benches
from headwater.unit_tests.compare import Texts, expected_texts, unmatched
from headwater.unit_tests.given import require_columns
from headwater.unit_tests.run import Bench, Trial
from headwater.workspace.workspace import Workspace

ModelsOf = Callable[[str], list[str]]
"""Gives the names of the models that a selector matches."""


class TestResult(Struct, frozen=True, kw_only=True):
    name: str
    model: str
    file: str
    line: int
    status: Literal["pass", "fail", "error"]
    seconds: float = 0.0
    engine: str = ""
    """The dialect of the engine that ran the model."""
    columns: tuple[str, ...] = ()
    """Those that were compared."""
    missing: tuple[tuple[str | None, ...], ...] = ()
    """The expected rows that the model did not give, with their values as text."""
    unexpected: tuple[tuple[str | None, ...], ...] = ()
    problems: tuple[Problem, ...] = ()
    """Why it could not run."""


class TestReport(Struct, frozen=True):
    tests: tuple[TestResult, ...]
    problems: tuple[Problem, ...] = ()
    """What could not be read as a test at all."""
    warnings: tuple[Problem, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems and all(test.status == "pass" for test in self.tests)


def run_tests(workspace: Workspace, select: Sequence[str], models_of: ModelsOf, now: datetime | None) -> TestReport:
    """Run the tests that `select` names by test, file or model; with no selection, all."""
    faults = Faults()
    config = workspace.config
    tests = config.dbt.unit_tests(config, faults) if config.is_dbt_project else read_unit_tests(config.root, faults)
    try:
        chosen = _chosen(workspace, tests, select, models_of) if select else tests
    except HeadwaterError as failure:
        raise HeadwaterError(*faults.problems, *failure.problems) from None
    with benches(workspace) as compiles:
        results = tuple(_result(compiles, test, now or datetime.now(UTC)) for test in chosen)
    return TestReport(results, tuple(faults.problems), tuple(redacted(each, config) for each in compiles.warnings))


def _chosen(workspace: Workspace, tests: list[UnitTest], select: Sequence[str], models_of: ModelsOf) -> list[UnitTest]:
    names = {test.name for test in tests}
    names_and_files = {name_or_file for test in tests for name_or_file in (test.name, test.written.file)}
    models: set[str] = set()
    for selector in (given for given in select if given not in names_and_files):
        try:
            models.update(models_of(selector))
        except HeadwaterError:
            if hint := did_you_mean(selector, names):
                raise error(f"there is no unit test or model `{selector}`", hint=hint) from None
            raise

    def is_chosen(test: UnitTest) -> bool:
        try:
            return test.name in select or test.written.file in select or _node(workspace.graph, test).name in models
        except HeadwaterError:
            return False

    if chosen := list(filter(is_chosen, tests)):
        return chosen
    raise error(f"no unit test is about {' or '.join(select)}", hint="draft one with `headwater test --generate MODEL`")


def _node(graph: Graph, test: UnitTest) -> Node:
    try:
        node, column = find(graph, test.model.written.strip())
    except HeadwaterError as failure:
        raise HeadwaterError(
            *(replace(problem, position=test.model.position) for problem in failure.problems)
        ) from None
    if column:
        raise test.model.must_be("a model", f"did you mean `{node.name}`?")
    return node


def _result(compiles: Benches, test: UnitTest, now: datetime) -> TestResult:
    """Run one test. If it cannot run, the result says why."""
    started, config, position = time.perf_counter(), compiles.config, test.written.key_position
    result = TestResult(
        name=test.name, model=test.model.written, file=position.file, line=position.line, status="error"
    )
    try:
        bench = compiles.for_test(test)
        node = _node(bench.graph, test)
        result = replace(result, model=node.name)
        result = _compared(bench, node, test, now, result)
    except HeadwaterError as failure:
        result = replace(result, problems=tuple(redacted(problem, config) for problem in failure.problems))
    return replace(result, seconds=round(time.perf_counter() - started, 3))


def _compared(bench: Bench, node: Node, test: UnitTest, now: datetime, result: TestResult) -> TestResult:
    """Run the model on the given rows, and compare the columns that the test expects."""
    actual = Trial(bench, node, test, now).result()
    require_columns(node.name, test.expect, [column.name for column in actual.columns])
    named = {name for row in test.expect for name in row}
    indexes = [index for index, column in enumerate(actual.columns) if column.name.lower() in named or not test.expect]
    columns = [actual.columns[index] for index in indexes]
    expected = expected_texts(bench.session, test.expect, columns)
    missing, unexpected = unmatched(expected, [tuple(row[index] for index in indexes) for row in actual.rows], columns)
    return replace(
        result,
        engine=actual.engine,
        status="fail" if missing or unexpected else "pass",
        columns=tuple(column.name for column in columns),
        missing=_shown(missing, bench.config),
        unexpected=_shown(unexpected, bench.config),
    )


def _shown(rows: Sequence[Texts], config: Config) -> tuple[Texts, ...]:
    """Return rows without secrets, which a template may have put into them."""
    hide = redactor(config)
    return tuple(tuple(text and hide(text) for text in row) for row in rows)
