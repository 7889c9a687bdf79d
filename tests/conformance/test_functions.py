"""A function as a model."""

from tests.conformance.matrix import feature, gap
from tests.workbench import built_tables, table

FUNCTIONS = {
    "duckdb": "create macro util.gross(amount) as amount + 21",
    "postgres": "create function util.gross(amount bigint) returns bigint language sql as $$ select amount + 21 $$",
    "spark": "create function util.gross(amount bigint) returns bigint return amount + 21",
    "snowflake": "create function util.gross(amount int) returns int as $$ amount + 21 $$",
    "bigquery": "create function util.gross(amount int64) returns int64 as (amount + 21)",
}
DIALECTS = {"delta": "spark", "jdbc_postgres": "postgres", "h2": "postgres"}


@feature("functions as models")
@gap("snowflake", "bigquery", cell="untried", reason="The emulator cannot create or call a function in a schema.")
@gap("h2", reason="H2 has no functions in SQL.")
def test_a_function_is_tried_in_dev_promoted_and_rolled_back(everywhere, warehouse):
    project, dialect = everywhere, DIALECTS.get(warehouse, warehouse)

    def shown(suffix=""):
        return project.rows(f"m{suffix}.stored"), project.rows(f"m{suffix}.live")

    project.write(
        {
            "seeds/raw/items.csv": "id,net\n1,100\n",
            "models/util/gross.sql": f"/*---\ndialect: {dialect}\n---*/\n{FUNCTIONS[dialect]}",
            "models/m/stored.sql": f"/*---\ndialect: {dialect}\nmaterialized: table\n---*/\nselect id, util.gross(net) as g from raw.items",
            "models/m/live.sql": f"/*---\ndialect: {dialect}\n---*/\nselect util.gross(net) as g from raw.items",
            "models/m/ids.sql": table("select id from m.stored"),
        }
    ).apply()
    project.edit("models/util/gross.sql", "21", "9")
    assert built_tables(project.apply("--env", "dev")) == {"m.stored"}
    assert (shown(), shown("__dev")) == (([(1, 121)], [(121,)]), ([(1, 109)], [(109,)]))
    assert not built_tables(project.apply())
    assert project.sql("select util.gross(1)") == [(10,)]
    project.json("rollback")
    assert (shown(), project.sql("select util.gross(1)")) == (([(1, 121)], [(121,)]), [(22,)])


@feature("functions as models")
@gap("snowflake", "bigquery", cell="untried", reason="The emulator cannot create or call a function in a schema.")
@gap("h2", reason="H2 has no functions in SQL.")
def test_a_check_calls_the_function_of_its_own_environment(everywhere, warehouse):
    project, dialect = everywhere, DIALECTS.get(warehouse, warehouse)
    checks = 'checks:\n  - expression: {sql: "util.gross(net) = 121", where: "gross(0) > 0"}\n  - priced\n'
    project.write(
        {
            "seeds/raw/items.csv": "id,net\n1,100\n",
            "models/util/gross.sql": f"/*---\ndialect: {dialect}\n---*/\n{FUNCTIONS[dialect]}",
            "models/m/items.sql": f"/*---\ndialect: {dialect}\nmaterialized: table\n{checks}---*/\nselect id, net from raw.items",
            "checks/priced.sql": "select id from {{ this }} where gross(net) <> 121",
        }
    ).apply()
    project.edit("models/util/gross.sql", "21", "9")
    failed = project.cli("run", "--env", "dev")
    assert failed.exit_code == 1
    assert "expression(util.gross(net) = 121)" in failed.output
    assert "priced" in failed.output
