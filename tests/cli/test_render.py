"""`render` prints SQL that the engine takes, and that gives what a run gives."""

from tests.workbench import model, table

NEW_EVENTS = """
select id from raw.events
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
"""


def test_it_shows_the_incremental_branch_once_the_table_exists(anywhere):
    anywhere.sql("create schema raw; create table raw.events as select 1 as id")
    anywhere.write({"models/m/log.sql": model(NEW_EVENTS, "write: append")})
    assert anywhere.sql(anywhere.cli("render", "m.log").stdout) == [(1,)]

    anywhere.run()
    anywhere.sql("insert into raw.events values (2)")
    assert anywhere.sql(anywhere.cli("render", "m.log").stdout) == [(2,)]


def test_it_spells_a_mixed_case_column_as_a_run_does(anywhere):
    anywhere.write(
        {
            "models/m/parent.sql": model('select 7 as "OrderId"', "dialect: duckdb\nmaterialized: table"),
            "models/m/child.sql": model("select orderid + 1 as next_id from m.parent", "dialect: duckdb"),
            "models/m/last.sql": table("select next_id from m.child"),
        }
    )
    anywhere.run()
    assert anywhere.sql(anywhere.cli("render", "m.child").stdout) == anywhere.rows("m.last") == [(8,)]
