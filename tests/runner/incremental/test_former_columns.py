"""A column that has left an incremental model's query is still stored, and must not get out without its tag."""

import pytest

from tests.workbench import model, table

pytestmark = pytest.mark.slow

TAGS = "sources: {raw.users: {columns: {email: {tags: [pii]}}}}"


def history(columns, more=""):
    return {"models/m/history.sql": model(f"select {columns} from raw.users", f"write: append\n{more}")}


@pytest.fixture
def shop(project):
    project.sql("create schema raw; create table raw.users as select 1 as id, 'al@x' as email, 'NZ' as country")
    project.configure(TAGS).write(history("id, email as contact, country")).run()
    return project


@pytest.mark.parametrize(
    "reader",
    ["select * from m.history", "select * exclude (id) from m.history", "select to_json(h) as j from m.history h"],
)
def test_a_reader_that_would_copy_it_is_refused_then_and_later(shop, reader):
    refusal = "m.reader would copy m.history.contact without its tags or policy"
    assert refusal in shop.write(history("id, country") | {"models/m/reader.sql": table(reader)}).fails("run")
    shop.write({"models/m/reader.sql": None}).run()
    shop.run()
    assert refusal in shop.write({"models/m/reader.sql": reader}).fails("run", "m.reader", "--env", "dev")
    shop.write(history("id, country", "on_schema_change: all")).run("m.history+", "--allow-destructive")
    assert "al@x" not in str(shop.rows("m.reader"))


def test_a_reader_may_copy_one_with_no_tag_or_pass_over_a_tagged_one(shop):
    shop.write(history("id, email as contact") | {"models/m/reader.sql": table("select * from m.history")}).run()
    assert shop.columns("m.reader") == ["id", "contact", "country"]
    named = table("with h as (select * from m.history) select distinct id from h")
    shop.write(history("id") | {"models/m/reader.sql": named}).run()
    assert shop.rows("m.reader") == [(1,)]


def test_diff_hides_its_values(shop):
    shop.write(history("id, country")).run()
    shop.run("m.history", "--env", "dev", "--full-refresh", "--allow-destructive")
    shop.write(history("id, country, 'x' as contact")).run("--env", "dev")
    assert "al@x" not in (said := shop.cli("diff", "m.history", "--env", "dev").output)
    assert "contact" in said
