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


COPYING = {"models/m/reader.sql": "select * from m.history"}
IN_DOUBT = "m.reader would copy m.history.contact, which may have had a tag or a policy"


@pytest.fixture
def untagged(anywhere):
    """Its state has no word of tags, like that of an earlier release."""
    anywhere.sql("create schema raw; create table raw.users as select 1 as id, 'al@x' as email, 'NZ' as country")
    return anywhere


def test_one_that_left_before_tags_were_noted_is_copied_only_in_a_project_without_any(untagged):
    untagged.write(history("id, email as contact") | COPYING).run()
    untagged.write(history("id")).run()
    assert ("al@x",) in untagged.rows("m.reader", "contact")

    untagged.configure(TAGS)
    assert IN_DOUBT in untagged.fails("run")
    untagged.write({"models/m/below.sql": table("select * from m.reader")})
    assert "m.below would copy m.history.contact" in untagged.fails("run", "m.below")
    untagged.write(history("id, cast(null as text) as contact", "columns: {contact: {tags: [pii]}}")).run()
    assert "m.below.contact" in untagged.cli("tags", "pii").output


@pytest.mark.parametrize("is_tagged", [True, False])
def test_one_of_an_adopted_table_is_copied_only_in_a_project_without_tags(untagged, is_tagged):
    untagged.sql("create schema m; create table m.history as select id, email as contact from raw.users")
    untagged.configure(TAGS if is_tagged else "").write(history("id") | COPYING).json("adopt")
    if is_tagged:
        assert IN_DOUBT in untagged.fails("run")
        untagged.write(history("id", "on_schema_change: all")).run("--allow-destructive")
        assert untagged.columns("m.reader") == ["id"]
    else:
        untagged.run()
        assert untagged.columns("m.reader") == ["id", "contact"]


def test_a_view_is_not_pointed_at_one_of_an_adopted_table(shop):
    shop.sql("create table raw.old as select id, email as contact, email as spare, country from raw.users")
    shop.write(COPYING).run()
    assert "m.history.spare" in shop.fails("adopt", "m.history", "--from", "raw.old", "--allow-destructive")


def test_a_tag_that_is_given_upstream_after_it_left_counts(shop):
    shop.write(history("id, email as contact") | COPYING).run()
    shop.configure("sources: {raw.users: {columns: {email: {tags: [pii]}, country: {tags: [place]}}}}")
    assert "m.reader would copy m.history.country" in shop.fails("run")


def test_a_null_in_its_place_does_not_free_the_stored_values(shop):
    emptied = "id, cast(null as text) as contact, country"
    assert "m.reader would copy m.history.contact" in shop.write(history(emptied) | COPYING).fails("run")
    shop.write(history(emptied, "columns: {contact: {removes_tags: [pii]}}")).run()


def test_python_and_scripts_do_not_copy_it(shop):
    python = 'from headwater import model\n@model(depends_on=["m.history"])\ndef py(ctx): return ctx.table("m.history")'
    script = model("create or replace table raw.copy as select * from m.history", "materialized: script")
    said = shop.write(history("id, country") | {"models/m/py.py": python, "models/m/job.sql": script}).fails("run")
    assert "m.py would copy m.history.contact" in said
    assert "m.job would copy m.history.contact" in said


@pytest.mark.parametrize("versioned", ["true", "false"])
def test_a_renamed_column_and_a_snapshots_own_are_in_no_doubt(shop, versioned):
    scd2 = f"write: {{strategy: scd2, key: id}}\nversioned: {versioned}\n"
    shop.write({"models/m/past.sql": model("select id, email, 1 as one from raw.users", scd2)})
    shop.write({"models/m/reader.sql": table("select * from m.past")}).run()
    renamed = model(
        "select id, email as mail, 1 as one from raw.users", scd2 + "columns: {mail: {renamed_from: email}}"
    )
    shop.write({"models/m/past.sql": renamed}).run()
    shop.run()
    assert shop.rows("m.reader", "mail") == [("al@x",)]


def test_a_template_is_not_given_its_values(shop):
    shop.write(history("id, country")).run()
    asking = "select '{{ run_query(\"select max(contact) from m.history\").rows[0][0] }}' as v"
    said = shop.write({"models/m/reader.sql": table(asking)}).fails("run")
    assert "m.history.contact, which is `pii`" in said


def test_one_that_a_rollback_has_taken_out_of_view_stops_no_reader(shop):
    shop.write(COPYING).run()
    shop.write(history("id, email as contact, country, upper(email) as loud")).run()
    shop.json("rollback")
    shop.write(history("id, email as contact, country")).run()
    assert shop.columns("m.reader") == ["id", "contact", "country"]
