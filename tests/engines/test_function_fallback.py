"""Where a function's body is not read, its callers are built at each run. Those of a built-in function are not."""

import pytest

from tests.workbench import built_tables, model

pytestmark = pytest.mark.slow
SPARK = [pytest.mark.spark, pytest.mark.xdist_group("spark")]


@pytest.mark.parametrize(
    ("engine_name", "definition", "own", "built_in"),
    [
        pytest.param(
            "spark",
            "create or replace function default.triple(x int) returns int return x * 3",
            "triple(1)",
            "pmod(7, 4)",
            marks=SPARK,
        ),
        pytest.param(
            "h2",
            "create alias turned for 'java.lang.Integer.reverse(int)'",
            "turned(1)",
            "ora_hash(1)",
            marks=pytest.mark.jdbc,
        ),
    ],
)
def test_only_the_callers_of_a_users_function_are_built_again(new_project, engine_name, definition, own, built_in):
    project = new_project(engine_name)
    project.sql(definition)
    unparsed = "materialized: table\nparse: false"
    files = {
        "models/m/own.sql": model(f"select {own} as v", unparsed),
        "models/m/built_in.sql": model(f"select {built_in} as v", unparsed),
    }
    project.write(files).run()
    assert built_tables(project.run()) == {"m.own"}


@pytest.mark.snowflake
def test_a_snowflake_function_in_sql_is_followed(new_project):
    project = new_project("snowflake")
    project.sql("CREATE SCHEMA LIB")
    project.write(
        {
            "models/m/own.sql": model("select lib.scaled(1) as v"),
            "models/m/built_in.sql": model("select zeroifnull(1) as v"),
        }
    )
    for factor, built in ((2, {"m.own", "m.built_in"}), (2, set()), (3, {"m.own"})):
        project.sql(f"CREATE OR REPLACE FUNCTION LIB.SCALED(X INT) RETURNS INT AS 'X * {factor}'")
        assert built_tables(project.run()) == built
    assert project.rows("m.own") == [(3,)]


@pytest.mark.bigquery
def test_on_bigquery_a_call_with_a_dataset_is_a_users_function(new_project):
    """The emulator runs no such function, so this looks at the tag that is assumed for it."""
    files = {
        "seeds/raw/people.csv": "email\na@x\n",
        "seeds/raw/people.yml": "columns: {email: {tags: [pii]}}",
        "models/m/own.sql": "select `shop.lib.triple`(1) as v",
        "models/m/built_in.sql": "select safe.substr('ab', 2) as v, net.host('a') as w, farm_fingerprint('a') as x",
    }
    [found] = new_project("bigquery").write(files).json("tags", "pii")["tags"]
    assert {each["column"] for each in found["columns"]} == {"raw.people.email", "m.own.v"}
