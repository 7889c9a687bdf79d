"""A query that the engine accepts is built, and lineage assumes the most, although the parser cannot read it."""

import pytest

from tests.workbench import built_tables, table

QUERY = """\
with kept as (select * from m.people where id > 0)
select id, trim(both from name, ' ') as name,
  (select max(n) from raw.outside) as n from kept join sizes using (id);"""


@pytest.fixture
def odd(anywhere):
    anywhere.sql("create schema raw; create table raw.outside as select 1 as n")
    people = "select 1 as id, ' Ada ' as name"
    anywhere.write(
        {
            "models/m/people.sql": f"/*---\nmaterialized: table\ncolumns: {{name: {{tags: [pii]}}}}\n---*/\n{people}",
            "models/m/sizes.sql": table("select 1 as id"),
            "models/m/kept.sql": table("select 2 as id"),
            "models/m/odd.sql": table(QUERY),
        }
    )
    return anywhere


def test_it_is_built_after_its_tables_and_again_when_any_of_them_changes(odd):
    odd.run()
    assert odd.rows("m.odd") == [(1, "Ada", 1)]
    assert not built_tables(odd.run())
    odd.edit("models/m/people.sql", "Ada", "Bo")
    odd.edit("models/m/kept.sql", "2", "3")
    odd.run()
    odd.sql("update raw.outside set n = 5")
    odd.run()
    assert odd.rows("m.odd") == [(1, "Bo", 5)]
    odd.edit("models/m/kept.sql", "3", "4")
    assert built_tables(odd.run()) == {"m.kept"}


def test_compile_warns_at_the_place_each_time_and_tags_reach_it(odd):
    for _ in range(2):
        answer = odd.cli("compile")
        assert answer.exit_code == 0
        assert "cannot trace it" in answer.output
        assert "models/m/odd.sql:5" in answer.output
    assert "m.odd" in odd.cli("tags", "pii").output


def test_a_mistake_is_still_refused_before_anything_is_built(odd):
    odd.edit("models/m/odd.sql", "using (id)", "using (id) where")
    assert "syntax error" in odd.fails("run")
    assert not odd.objects("m")
