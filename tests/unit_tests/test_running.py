import shutil
from pathlib import Path
from xml.etree import ElementTree

from tests.workbench import model

ORDERS = {
    "seeds/raw/orders.csv": "id,code,day,total\n1,007,2024-01-01,1.50\n",
    "models/staging/orders.sql": "select id, code, day, total, total / 3 as third from raw.orders",
}


def outcomes(project, *arguments, status=1):
    return {each["name"]: each for each in project.json("test", *arguments, status=status)["tests"]}


def assert_named_for_their_status(project):
    found = outcomes(project, status=int("fail_" in (project.root / "tests/t.yml").read_text()))
    assert found
    assert {name: each["status"] for name, each in found.items()} == {name: name.split("_")[0] for name in found}, found


def cases(model_name, **bodies):
    return {"tests/t.yml": "".join(f"{name}: {{model: {model_name}, {body}}}\n" for name, body in bodies.items())}


def test_the_example_passes_and_makes_no_warehouse(project):
    shutil.copytree(Path(__file__).parents[2] / "examples/shop", project.root, dirs_exist_ok=True)
    (project.root / "warehouse.duckdb").unlink(missing_ok=True)
    assert {each["status"] for each in outcomes(project, status=0).values()} == {"pass"}
    assert not (project.root / "warehouse.duckdb").exists()


def test_rows_compare_as_a_multiset_by_the_types_of_the_result(project):
    one = "given: {orders: [{id: 2, code: 010, day: 2024-02-03, total: 1.00}]}"
    two = "given: {raw.orders: [{id: 1}, {ID: 1}, {id: 2, total: 2.5}]}"
    tests = cases(
        "staging.orders",
        pass_types=f"{one}, expect: [{{id: 2.0, code: 010, day: '2024-02-03', total: 1, third: 0.3333333333333}}]",
        fail_rounded_integer=f"{one}, expect: [{{id: 1.6}}]",
        fail_rounded_decimal=f"{one}, expect: [{{total: 1.001}}]",
        fail_time_for_date=f"{one}, expect: [{{day: '2024-02-03 10:00:00'}}]",
        fail_float=f"{one}, expect: [{{third: 0.333}}]",
        fail_text=f"{one}, expect: [{{code: 10}}]",
        fail_word_for_null=f"{two}, expect: [{{total: x}}, {{}}, {{total: 2.5}}]",
        pass_any_order=f"{two}, expect: [{{id: 2, total: 2.50}}, {{id: 1}}, {{id: 1, total: null}}]",
        fail_duplicate=f"{two}, expect: [{{id: 1}}, {{id: 2}}]",
        fail_left_out_is_null=f"{two}, expect: [{{id: 1, total: null}}, {{id: 1}}, {{id: 2}}]",
        pass_count_only=f"{two}, expect: [{{}}, {{}}, {{}}]",
        pass_empty="given: {orders: []}, expect: []",
        fail_not_empty=f"{one}, expect: []",
    )
    assert_named_for_their_status(project.write(ORDERS | tests))


def test_another_dialect_runs_while_postgres_is_out_of_reach(project):
    sql = """select iff(n > 1, 'many', 'one') as size, dateadd(day, 1, seen) as next, e.note
             from raw.events e where country = '{{ country }}'"""
    given = "given: {raw.events: [{n: 2, seen: 2024-02-28, country: BE}, {n: 1, seen: 2024-01-01, country: NL}]}"
    connection = f"connections: {{pg: {{type: postgres, host: '{project.root}'}}}}"
    project.configure(f"dialect: snowflake\nvars: {{country: NL}}\n{connection}")
    tests = cases(
        "sized",
        pass_project_variable=f"{given}, expect: [{{size: one, next: 2024-01-02, note: null}}]",
        pass_own_variable=f"{given}, vars: {{country: BE}}, expect: [{{size: many, next: 2024-02-29}}]",
    )
    assert_named_for_their_status(project.write({"models/sized.sql": sql} | tests))


def test_columns_of_unknown_type_take_one_that_the_query_accepts(project):
    sql = "select upper(a) as a, year(b) as b, c + interval 1 day as c, d + 1 as d, left(e, 4) as e, f from raw.loose"
    tests = cases(
        "m",
        pass_nulls="given: {loose: [{}]}, expect: [{a: null}]",
        pass_empty="given: {loose: []}, expect: []",
        pass_date_as_text="given: {loose: [{e: 2024-01-02, b: 2023-01-02}]}, expect: [{e: 2024, b: 2023}]",
        pass_nested="given: {loose: [{f: {x: [1, 2], y: it's}}]}, expect: [{f: {y: it's, x: [1, 2]}}]",
        fail_nested="given: {loose: [{f: [1, 2]}]}, expect: [{f: [1.4, 2]}]",
    )
    project.configure("sources: {raw.loose: {}}")
    assert_named_for_their_status(project.write({"models/m.sql": sql} | tests))


def test_the_clock_the_interval_and_the_models_own_table_can_be_given(project):
    sql = """select id, day, '{{ end_date }}' as until, '{{ SL_CURRENT_DATE }}' as stamp, current_date as today
             from raw.orders {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"""
    settings = "write: append\nincremental: {time_column: day, start: 2024-01-01}\ncolumns: {id: {type: smallint}}"
    rows = "orders: [{id: 1, day: 2024-01-01}, {id: 2, day: 2024-01-02}]"
    tests = cases(
        "m",
        pass_first_run=f"given: {{{rows}}}, expect: [{{id: 1}}, {{id: 2}}]",
        pass_later_run=f"given: {{{rows}, this: [{{id: 1}}]}}, expect: [{{id: 2}}]",
        pass_interval=f"given: {{{rows}}}, vars: {{start_date: 2024-01-02}}, expect: [{{id: 2, until: 2024-01-03}}]",
        pass_clock=f"given: {{{rows}}}, vars: {{SL_CURRENT_DATE: 2024-01-02}}, "
        "expect: [{stamp: 2024-01-02, today: 2024-01-02}]",
    )
    project.write(ORDERS | tests | {"models/m.sql": model(sql, settings)})
    assert_named_for_their_status(project)


def test_an_ephemeral_parent_is_given_or_computed(project):
    tests = cases(
        "m",
        pass_given="given: {doubled: [{n: 5}]}, expect: [{n: 6}]",
        pass_computed="given: {raw.orders: [{id: 5}]}, expect: [{n: 11}]",
    )
    doubled = model("select id * 2 as n from raw.orders", "materialized: ephemeral")
    project.write(ORDERS | tests | {"models/doubled.sql": doubled, "models/m.sql": "select n + 1 as n from doubled"})
    assert_named_for_their_status(project)


def test_a_fault_in_a_test_points_at_its_line(project):
    faults = {
        "model: staging.order, expect: []": "did you mean `staging.orders`?",
        "model: staging.orders, given: {raw.order: []}, expect: []": "did you mean `raw.orders`?",
        "model: staging.orders, given: {orders: [{totl: 1}]}, expect: []": "did you mean `total`?",
        "model: staging.orders, given: {orders: []}, expect: [{thrid: 1}]": "did you mean `third`?",
        "model: staging.orders, given: {orders: [{id: 1.5}]}, expect: []": "is BIGINT, which cannot hold `1.5`",
        "model: staging.orders, given: {orders: [], raw.orders: []}, expect: []": "given twice",
        "model: staging.orders, given: {orders: [], this: []}, expect: []": "does not read its own table",
        "model: staging.orders, given: {orders: []}, vars: {x: 1}, expect: []": "does not use the variable `x`",
        "model: staging.orders, expect: []": "reads raw.orders, which is not given",
        "model: staging.orders, expects: []": "did you mean `expect`?",
        "model: staging.orders, expect: [1]": "a row must map columns to values",
        "model: raw.orders, expect: []": "is a seed",
        "model: snake, expect: []": "is a Python model",
        "model: failing, expect: []": "fails on the given rows",
    }
    snake = "from headwater import model\n@model()\ndef snake(ctx): ..."
    project.write(ORDERS | {"models/snake.py": snake, "models/failing.sql": "select cast('x' as int) as n"})
    project.write({"tests/t.yml": "".join(f"t{index}: {{{body}}}\n" for index, body in enumerate(faults))})
    answer = project.json("test", status=1)
    errors = [*answer["errors"], *(error for each in answer["tests"] for error in each["errors"])]
    said = {error["line"]: f"{error['file']} {error['message']} {error['hint']}" for error in errors}
    for line, expected in enumerate(faults.values(), 1):
        assert said[line].startswith("tests/t.yml")
        assert expected in said[line]


def test_a_failure_shows_the_rows_and_reaches_junit(project, tmp_path):
    given = "given: {orders: [{id: 1, code: 'a '}]}"
    project.write(
        ORDERS
        | cases("staging.orders", good=f"{given}, expect: [{{id: 1}}]", bad=f"{given}, expect: [{{id: 1, code: a}}]")
    )
    result = project.cli("test", "--junit", str(tmp_path / "out.xml"))
    assert result.exit_code == 1
    assert [line.split() for line in result.stdout.splitlines()[3:6]] == [
        ["id", "code"],
        ["-", "1", "a"],
        ["+", "1", "'a", "'"],
    ]
    written = ElementTree.parse(tmp_path / "out.xml").iter("testcase")
    assert {case.get("name"): case.find("failure") is not None for case in written} == {"good": False, "bad": True}
    assert list(outcomes(project, "good", status=0)) == ["good"]
    assert list(outcomes(project, "staging.*")) == ["good", "bad"]
    assert "did you mean `good`?" in project.fails("test", "goood")


def test_a_source_that_declares_only_some_columns_needs_no_warehouse(project):
    project.configure("sources: {raw.people: {columns: {code: {type: text, tags: [pii]}}}}")
    tests = cases("m", pass_more="given: {people: [{id: 1, code: 12}]}, expect: [{next: 2, first: 1}]")
    project.write({"models/m.sql": "select id + 1 as next, left(code, 1) as first from raw.people"} | tests)
    assert_named_for_their_status(project)


def test_rows_that_differ_show_no_secret(project, monkeypatch):
    monkeypatch.setenv("API_SECRET", "hunter2hunter2")
    project.write({"models/a.sql": "select 'key {{ env_var(\"API_SECRET\") }}' as k"})
    found = outcomes(project.write(cases("a", wrong="expect: [{k: other}]")))["wrong"]
    assert (found["missing"], found["unexpected"]) == ([{"k": "other"}], [{"k": "key ***"}])
