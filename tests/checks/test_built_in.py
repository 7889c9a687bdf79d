"""Every built-in check, on each engine."""

import json

import pytest
from click.testing import CliRunner

from headwater.api.commands.check_list import built_in_checks
from headwater.cli import main
from tests.checks.cases import CASES, COLUMNS, NOW, OTHER_TOOLS, OTHERS, SAMPLE, STARLAKE
from tests.workbench import model, table

LISTED = {each.name: each for each in built_in_checks()}


def checked(sql, checks):
    return model(sql, "materialized: table\nchecks:\n" + "".join(f"  - {check}\n" for check in checks))


def results(project, files):
    project.write({f"models/{name}.sql": table(sql) for name, sql in OTHERS.items()}).write(files)
    answer = project.run("--now", NOW, status=1)
    assert not [each for each in answer["errors"] if "could not run" in each["message"]]
    return {each["name"]: [(c["status"], c["failing_rows"]) for c in each["checks"]] for each in answer["models"]}


def uses(which, extra=""):
    return [f"{name}: {{{extra}{case[which]}}}" for name, case in CASES.items()]


def test_many_tests_of_distinct_values_each_get_their_own_answer(anywhere):
    columns = "\n".join(f"  c{n}: {{checks: [not_null, unique]}}" for n in range(40))
    items = ", ".join(f"{'1' if n in (3, 33) else 'i'} as c{n}" for n in range(40))
    sql = f"/*---\nmaterialized: table\ncolumns:\n{columns}\n---*/\nselect {items} from generate_series(1, 3) g(i)"
    (result,) = anywhere.write({"models/m/wide.sql": sql}).run(status=1)["models"]
    assert [check["name"] for check in result["checks"] if check["status"] != "pass"] == ["unique(c3)", "unique(c33)"]


def test_every_check_has_cases():
    assert CASES.keys() == LISTED.keys()


def test_every_check_passes_on_good_rows_and_fails_on_bad_ones_with_or_without_a_filter(anywhere):
    noise = f"select * from ({SAMPLE}) as s union all select {COLUMNS.replace('seven', '8')} from ({SAMPLE}) as s"
    found = results(
        anywhere,
        {
            "models/good.sql": checked(SAMPLE, uses(0)),
            "models/bad.sql": checked(SAMPLE, uses(1)),
            "models/good_part.sql": checked(noise, uses(0, "where: seven = 7, ")),
            "models/bad_part.sql": checked(noise, uses(1, "where: seven = 7, ")),
        },
    )
    for name in ("main.good", "main.good_part"):
        assert dict(zip(CASES, found[name], strict=True)) == dict.fromkeys(CASES, ("pass", 0))
    for name in ("main.bad", "main.bad_part"):
        assert dict(zip(CASES, found[name], strict=True)) == {check: ("fail", case[2]) for check, case in CASES.items()}


def test_every_check_answers_as_listed_on_an_empty_table_and_on_nulls(anywhere):
    empty = f"select * from ({SAMPLE}) as s where false"
    nulls = f"select e.* from (values (1), (2)) as two (n) left join ({empty}) as e on true"
    found = results(
        anywhere, {"models/empty.sql": checked(empty, uses(0)), "models/nulls.sql": checked(nulls, uses(0))}
    )
    failing = {
        name: {check for check, (status, _) in zip(CASES, found[f"main.{name}"], strict=True) if status == "fail"}
        for name in ("empty", "nulls")
    }
    need_values = {name for name, each in LISTED.items() if each.on_empty == "fails"}
    need_as_many = {name for name, each in LISTED.items() if each.on_empty == "counts as 0 rows"} - {"fewer_rows_than"}
    refuse_nulls = {name for name, each in LISTED.items() if each.on_null == "fails"}
    assert failing["empty"] == need_values | need_as_many
    assert failing["nulls"] == need_values | need_as_many | refuse_nulls | {"not_null_proportion"}


@pytest.mark.slow
def test_values_are_compared_in_full_whatever_their_type_size_and_number(anywhere):
    sql = """select n, 2 as two, 2000000000 as big, cast(0.1 as real) as tenth, true as yes
        from generate_series(1, 2000) as numbers (n)"""
    expected = {
        "accepted_values: {column: two, values: ['1.5']}": "fail",
        "between: {column: two, min: '2.4'}": "fail",
        "accepted_values: {column: yes, values: ['True']}": "pass",
        "accepted_values: {column: tenth, values: [0.1]}": "pass",
        "between: {column: tenth, max: 0.1}": "pass",
        "exact_values: {column: two, values: ['2.0', 2]}": "pass",
        "columns_sum: {columns: [big, big], total: 4000000000}": "pass",
        f"exact_values: {{column: n, values: {[*range(1, 2001), 1, 1.0, '1']}}}": "pass",
        f"contains_values: {{column: n, values: {[*range(2001)]}}}": "fail",
        "equality: {to: copy, exclude_columns: [n, two, big, tenth, yes]}": "fail",
    }
    found = results(anywhere, {"models/sample.sql": checked(sql, expected)})["main.sample"]
    assert [status for status, _ in found] == list(expected.values())


def test_no_value_or_bound_is_respelled_or_rounded(anywhere):
    sql = """select '+44' as prefix, '0x1F' as hex, '1.50' as price, '1' as one, 31 as n, date '2024-01-01' as day,
        timestamp '2024-01-01 00:00:00' as at, cast(0.1 as double precision) as tenth,
        cast(case when i <= 100 then 1 end as real) as rare from generate_series(1, 1000) as numbers (i)"""
    expected = {
        "not_accepted_values: {column: prefix, values: [+44]}": "fail",
        "not_accepted_values: {column: hex, values: [0x1F]}": "fail",
        "not_accepted_values: {column: price, values: 1.50}": "fail",
        "accepted_values: {column: n, values: [0x1F]}": "pass",
        "accepted_values: {column: n, values: [+31]}": "pass",
        "contains_values: {column: one, values: [1, true]}": "fail",
        "between: {column: day, min: '2024-01-01 12:00:00'}": "fail",
        "between: {column: at, min: '2024-01-01T00:00:00-05:00'}": "fail",
        "accepted_values: {column: at, values: ['2024-01-01T01:00:00+01:00']}": "pass",
        "not_null_proportion: {column: rare, min: 0.1}": "pass",
        "distinct_proportion: {column: rare, max: 0.01}": "pass",
        "z_score: {column: tenth, threshold: 1.5}": "pass",
    }
    found = results(anywhere, {"models/sample.sql": checked(sql, expected)})["main.sample"]
    assert dict(zip(expected, (status for status, _ in found), strict=True)) == expected


def test_a_bound_with_an_offset_is_an_instant_for_every_type_of_time(project):
    types = ("date", "timestamp", "timestamp_ms", "timestamp_ns", "timestamptz")
    sql = "select " + ", ".join(f"cast('2024-01-01' as {type_}) as a_{type_}" for type_ in types)
    checks = [f"between: {{column: a_{type_}, min: '2024-01-01T0{hour}:00:00Z'}}" for type_ in types for hour in (5, 6)]
    project.configure("timezone: America/New_York")
    assert (
        results(project, {"models/sample.sql": checked(sql, checks)})["main.sample"] == [("pass", 0), ("fail", 1)] * 5
    )


def test_nan_is_in_no_range_and_greater_than_nothing(anywhere):
    type_ = "numeric" if anywhere.engine == "postgres" else "double"
    sql = f"select cast(x as {type_}) as x, 0 as zero from (values ('NaN'), ('NaN'), ('1'), (null)) as v (x)"
    by_row = ["between: {column: x, min: 0}", "greater_than: {column_a: x, column_b: zero}"]
    whole = [f"{name}_between: {{column: x, min: 0}}" for name in ("max", "sum", "mean", "median", "stddev")]
    found = results(anywhere, {"models/sample.sql": checked(sql, by_row + whole)})["main.sample"]
    assert found == [("fail", 2)] * 2 + [("fail", None)] * 5


def test_the_names_and_arguments_of_other_tools_work(project):
    assert len({line.split()[1] for line in STARLAKE.strip().splitlines()}) == 48
    statuses, checks = zip(*(line.split(" ", 1) for line in (STARLAKE + OTHER_TOOLS).splitlines() if line), strict=True)
    found = results(project, {"models/sample.sql": checked(SAMPLE, checks)})["main.sample"]
    assert dict(zip(checks, (status for status, _ in found), strict=True)) == dict(zip(checks, statuses, strict=True))


def test_the_list_needs_no_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "also expect_column_values_to_not_be_null" in CliRunner().invoke(main, ["check", "--list"]).stdout
    listed = json.loads(CliRunner().invoke(main, ["check", "--list", "--format", "json"]).stdout)["checks"]
    assert [each["name"] for each in listed] == list(LISTED)
