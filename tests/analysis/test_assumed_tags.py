"""A tag is assumed wherever lineage is blind, and nowhere else."""

import pytest

from tests.workbench import model, table

TAGGED = "sources:\n  raw.users: {columns: {email: {tags: [pii]}}}\n"
TABLES = "create schema raw; create table raw.users as select 1 as id, 'a@x' as email; create table raw.shops (id int);"


def carriers(project):
    [found] = project.json("tags", "pii")["tags"]
    return {each["column"] for each in found["columns"] if not each["column"].startswith("raw.")}


def test_a_tag_passes_through_macros_and_tables_that_are_named_in_text(project):
    project.sql(
        f"{TABLES} create macro users() as table from raw.users; create macro shops() as table from raw.shops;"
        "create macro mail(i) as (select email from users() where id = i); create macro twice(x) as x * 2;"
        "create macro any_table(name) as table from query_table(name)"
    )
    blind = {
        "macro": "select email as v from users()",
        "scalar": "select mail(1) as v",
        "named": "select email as v from query_table('raw.users')",
        "text": "select email as v from query('from raw.users')",
        "computed": "select email as v from query('from raw.' || 'us' || 'ers')",
        "passed": "select email as v from any_table('raw.users')",
    }
    clear = {
        "shops": "select id as v from shops()",
        "doubled": "select twice(id) as v from raw.users",
        "other": "select id as v from query_table('raw.shops')",
    }
    project.configure(TAGGED)
    project.write({f"models/m/{name}.sql": sql for name, sql in (blind | clear).items()})
    assert carriers(project) == {f"m.{name}.v" for name in blind}


def test_no_tags_stops_a_tag_that_comes_through_the_warehouses_own_views(anywhere):
    anywhere.sql(
        f"{TABLES} create view raw.inner_view as select email as address from raw.users;"
        "create view raw.outer_view as select address from raw.inner_view; create view raw.harmless as select id from raw.shops"
    )
    anywhere.configure(f"rules: {{no_tags: {{pii: [pub.*]}}}}\n{TAGGED}")
    anywhere.write(
        {"models/pub/a.sql": "select address from raw.outer_view", "models/pub/b.sql": "select id from raw.harmless"}
    )
    said = anywhere.fails("run")
    assert "raw.users.email -> raw.outer_view.address -> pub.a.address" in said
    assert "pub.b" not in said


def test_a_tag_follows_a_hook_into_another_table(project):
    project.sql(f"{TABLES} create table raw.log (line text)")
    project.configure(TAGGED)
    hook = "materialized: table\npost_sql: insert into raw.log select email from raw.users"
    project.write(
        {"models/z/writer.sql": model("select 1 as n", hook), "models/a/reader.sql": "select line from raw.log"}
    )
    assert "a.reader.line" in carriers(project)


@pytest.mark.parametrize("source", ["raw.users", "read_csv('users.csv')"])
def test_a_models_own_tag_reaches_its_columns_that_are_made_of_the_same_data(project, source):
    project.sql(TABLES)
    query = f"select id, email, lower(email) as folded from {source}"
    project.write({"models/m/a.sql": model(query, "columns: {email: {tags: [pii]}}")})
    assert carriers(project) == {"m.a.email", "m.a.folded"}


def test_a_tag_of_a_file_source_reaches_a_model_that_reads_its_files_by_path(project):
    project.configure("sources:\n  raw.users: {path: data/*.csv, columns: {email: {tags: [pii]}}}")
    files = {
        "data/1.csv": "email\na@x\n",
        "models/m/a.sql": table("select email from read_csv('data/1.csv')"),
        "models/m/b.sql": table("select email from read_csv('other/1.csv')"),
    }
    assert carriers(project.write(files)) == {"m.a.email"}
