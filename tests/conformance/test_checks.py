"""Checks, and what a failure leaves behind."""

import pytest

from tests.checks.cases import CASES, NOW, OTHERS, SAMPLE
from tests.checks.test_built_in import checked, uses
from tests.conformance.matrix import feature, scenario
from tests.workbench import model, statuses, table

FAILURES = {
    "checked": ("materialized: table\ncolumns: {id: {checks: [{between: {max: 1}}]}}", "select 2 as id"),
    "keyed": ("write: append\nprimary_key: [id]", "select 3 as id union all select 1"),
    "twice": ("write: {strategy: upsert_by_key, key: [id]}", "select 2 as id union all select 2"),
    "broken": ("materialized: table", "select no_such_function(1) as id"),
}
"""Each model's settings, and the query with which it fails."""


@scenario("apart")
def checks(project, seen):
    """Run every built-in check on good rows and on bad ones."""
    project.write({f"models/m/{name}.sql": table(sql) for name, sql in OTHERS.items()})
    for name, which in (("good", 0), ("bad", 1)):
        used = [use.replace("main.", "m.").replace("type: bigint", "type: date") for use in uses(which)]
        project.write({f"models/m/{name}.sql": checked(SAMPLE, used)})
    answer = project.run("--now", NOW, status=1)
    assert [error["message"] for error in answer["errors"] if "could not run" in error["message"]] == []
    found = {built["name"]: [(c["status"], c["failing_rows"]) for c in built["checks"]] for built in answer["models"]}
    seen.good, seen.bad = (dict(zip(CASES, found[name], strict=True)) for name in ("m.good", "m.bad"))


@feature("built-in checks")
def test_every_check_passes_on_good_rows(checks):
    assert checks.good == dict.fromkeys(CASES, ("pass", 0))


@feature("built-in checks")
def test_every_check_counts_the_bad_rows(checks):
    assert checks.bad == {check: ("fail", case[2]) for check, case in CASES.items()}


@scenario("apart")
def failures(project, seen):
    """Build five models, then make each fail in another way."""
    project.write(
        {f"models/m/{name}.sql": model("select 1 as id", settings) for name, (settings, _) in FAILURES.items()}
    )
    many = "n\n" + "".join(f"{number}\n" for number in range(2000))
    project.write({"seeds/raw/many.csv": many, "models/m/slow.sql": table("select 1 as n")}).run()
    project.write({f"models/m/{name}.sql": model(query, settings) for name, (settings, query) in FAILURES.items()})
    answer = project.write({"models/m/slow.sql": project.endless_model}).run(status=1)
    seen.outcomes = {name: (statuses(answer)[f"m.{name}"], project.rows(f"m.{name}")) for name in (*FAILURES, "slow")}
    seen.messages = "\n".join(error["message"] for error in answer["errors"]).lower()


@feature("a failed build keeps the old rows")
@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_check_key_or_query_leaves_the_old_rows(failures, name):
    assert failures.outcomes[name] == ("failed", [(1,)])


@feature("a failed build keeps the old rows")
@pytest.mark.parametrize("cause", ["id = 2, times = 2", "no_such_function"])
def test_the_error_names_the_repeated_key_or_the_function(failures, cause):
    assert cause in failures.messages


@feature("`timeout`")
def test_a_query_is_cancelled_at_its_timeout(failures):
    assert failures.outcomes["slow"] == ("failed", [(1,)])
    assert "longer than its `timeout`" in failures.messages
