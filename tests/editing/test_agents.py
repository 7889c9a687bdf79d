"""`headwater mcp`, through the official client."""

import asyncio
import json
import re
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.project.dbt.conftest import as_dbt
from tests.workbench import model, table

pytestmark = pytest.mark.slow

PERSONAL = re.compile(r"quux|xuuq|zorba", re.IGNORECASE)
PEOPLE = "id,email,city\n1,quux@example.org,Oslo\n2,zorba@example.org,Rome\n"
FILES = {
    "seeds/raw/people.csv": PEOPLE,
    "models/staging/people.sql": model(
        "with base as (select *, upper(email) as loud from raw.people) select id, email as mail, city from base",
        "materialized: table\ncolumns: {mail: {tags: [pii], description: Where to write.}}",
    ),
    "models/marts/cities.sql": table("select city, count(*) as people from staging.people group by city order by 1"),
}


def asked(project, *calls):
    """The tools' names, and then each answer: a dict, or the text of an error."""

    async def talk():
        command = ["-m", "headwater", "mcp", "--project", str(project.root)]
        async with Client(StdioServerParameters(command=sys.executable, args=command)) as client:
            tools = {tool.name for tool in (await client.list_tools()).tools}
            results = [await client.call_tool(name, arguments) for name, arguments in calls]
        return [
            tools,
            *(each.content[0].text if each.is_error else json.loads(each.content[0].text) for each in results),
        ]

    return asyncio.run(talk())


def test_a_personal_column_that_has_left_a_parents_query_is_hidden(project):
    project.write(FILES | {"models/m/log.sql": model("select id, mail from staging.people", "write: append")}).run()
    project.edit("models/m/log.sql", "id, mail", "id")
    project.run()
    _, shown = asked(project.write({"models/m/all.sql": "select * from m.log"}), ("show", {"model": "m.all"}))
    assert len(shown["rows"][0]) == 2
    assert not PERSONAL.search(str(shown))


@pytest.mark.parametrize("has_other_tags", [True, False])
def test_it_is_hidden_in_a_whole_row_too(project, has_other_tags):
    log = model("select id, email from raw.people", "write: append\ncolumns: {email: {tags: [pii]}}")
    project.write((FILES if has_other_tags else {"seeds/raw/people.csv": PEOPLE}) | {"models/m/log.sql": log}).run()
    project.write({"models/m/log.sql": model("select id from raw.people", "write: append")}).run()
    readers = {
        "models/m/whole.sql": "with c as (select id, to_json(t) as j, t from m.log t) select * from c",
        "models/m/below.sql": "select id, upper(j) as j from m.whole",
        "models/m/every.sql": "select * from m.log",
        "models/m/failing.sql": "select cast(cast(t as text) as int) as n from m.log t",
    }
    calls = [{"model": "m.whole"}, {"model": "m.whole", "cte": "c"}, {"model": "m.below"}, {"model": "m.every"}]
    _, *shown, failed = asked(project.write(readers), *(("show", each) for each in (*calls, {"model": "m.failing"})))
    assert not PERSONAL.search(str([shown, failed]))
    assert [{row[0] for row in each["rows"]} for each in shown] == [{1, 2}] * 4


def test_an_agent_can_list_describe_trace_compile_plan_and_show(project):
    project.write(FILES).run()
    project.edit("models/marts/cities.sql", "count(*)", "count(*) + 1")
    tools, listed, described, traced, compiled, planned, shown, unknown = asked(
        project,
        ("list", {"select": ["marts.*"]}),
        ("describe", {"model": "staging.people"}),
        ("trace", {"name": "raw.people.city", "direction": "downstream"}),
        ("compile", {}),
        ("plan", {}),
        ("show", {"model": "cities"}),
        ("show", {"model": "citys"}),
    )
    assert tools == {"list", "describe", "trace", "compile", "plan", "show"}
    assert (
        [each["name"] for each in listed["models"]]
        == [each["model"] for each in planned["changes"]]
        == ["marts.cities"]
    )
    mail = {
        "name": "mail",
        "type": "VARCHAR",
        "description": "Where to write.",
        "tags": ["pii"],
        "from": ["raw.people.email"],
    }
    assert described["columns"][1] == mail
    assert "marts.cities" in traced["trace"]
    assert compiled["ok"]
    assert shown["rows"] == [["Oslo", 2], ["Rome", 2]]
    assert project.rows("marts.cities") == [("Oslo", 1), ("Rome", 1)]
    assert "did you mean" in unknown


LEAKS = {
    "star": "select * from staging.people",
    "reversed": "select id, reverse(mail), max(mail) over () as top from staging.people",
    "gathered": "select string_agg(mail, ',') as mails, min(mail) as least from staging.people",
    "whole_row": "select id, cast(p as text) as all_of_it from staging.people p",
    "upstream": "select id, email || '' as text from raw.people",
    "in_subquery": "select (select max(mail) from staging.people) as one",
    "second_branch": "select city from staging.people union all select mail from staging.people",
    "inner_only": "with inside as (select id, lower(mail) as m from staging.people) select id from inside",
    "fails": "select cast(mail as integer) as n from staging.people",
    "fails_in_filter": "select id from staging.people where cast(reverse(mail) as integer) > 0",
    "asks": "select '{{ run_query('select max(mail) from staging.people')[0][0] }}' as said",
    "asks_upstream": "select '{{ run_query('select max(email) from raw.people')[0][0] }}' as said",
}
ON_DUCKDB = {
    "pivoted": "from (pivot staging.people on mail using count(*))",
    "raises": "select error(mail) as e from staging.people",
    "by_name": "select * from query_table('staging.people')",
    "from_file": "select * from read_csv('seeds/raw/people.csv')",
    "unpivoted": "from (unpivot (select id, mail, city from staging.people) on mail, city into name k value v)",
}


@pytest.mark.parametrize("is_built", [False, True])
def test_personal_values_come_out_by_no_route(anywhere, is_built):
    anywhere.write(FILES)
    if is_built:
        anywhere.run()
    queries = LEAKS | (ON_DUCKDB if anywhere.engine == "duckdb" else {})
    if is_built:
        [stored] = anywhere.stored("staging.people") or anywhere.objects("headwater__staging")
        queries |= {"past_the_view": f"select * from {stored}"}
    anywhere.write({f"models/m/{name}.sql": table(sql) for name, sql in queries.items()})
    anywhere.write({"models/m/unparsed.sql": model("select mail as x from staging.people", "parse: false")})
    names = ["raw.people", "staging.people", *(f"m.{name}" for name in (*queries, "unparsed"))]
    ctes = [("staging.people", "base"), ("m.inner_only", "inside")]
    calls = [("show", {"model": name}) for name in names] + [
        ("show", {"model": name, "cte": cte}) for name, cte in ctes
    ]
    calls += [
        ("plan", {}),
        ("compile", {}),
        ("trace", {"name": "m.asks_upstream"}),
        ("describe", {"model": "m.pivoted"}),
    ]
    _, *answers = asked(anywhere, *calls)
    assert [(call, said) for call, said in zip(calls, answers, strict=True) if PERSONAL.search(str(said))] == []
    assert [name for name, said in zip(names, answers, strict=False) if "<pii>" in str(said)][:9] == names[:9]
    assert answers[1]["rows"] == [[1, "<pii>", "Oslo"], [2, "<pii>", "Rome"]]
    assert answers[len(names)]["masked"] == ["email", "loud"]


def test_a_fault_in_a_personal_file_or_in_the_model_that_tags_it_shows_no_value(project):
    project.write(FILES | {"seeds/raw/people.yml": "columns: {email: {type: integer}}"})
    answers = asked(project, ("compile", {}), ("show", {"model": "raw.people"}), ("plan", {}), ("list", {}))
    assert not answers[1]["ok"]
    project.write({"seeds/raw/people.yml": None}).edit("models/staging/people.sql", "materialized", "materialised")
    answers += asked(project, ("show", {"model": "raw.people"}))
    assert not PERSONAL.search(str(answers))


def test_no_template_hook_or_query_can_write(anywhere, tmp_path):
    anywhere.sql("create table kept as select 1 as n; create sequence counter")
    file = tmp_path / "written.csv"
    anywhere.write(
        {"models/m/hooked.sql": model("select 1 as one", "materialized: table\npost_sql: [delete from kept]")}
    )
    before = anywhere.kinds()
    for number, statement in enumerate(["delete from kept", f"copy kept to '{file}'", "select nextval('counter')"]):
        anywhere.write(
            {
                f"models/m/asks{number}.sql": f'{{% do run_query("{statement}") %}} select 1 as one',
                f"models/m/raw{number}.sql": model(
                    f"select 1) as t; commit; {statement}; select * from (select 1", "parse: false"
                ),
                f"models/m/script{number}.sql": model(statement, "materialized: script"),
            }
        )
    names = ["hooked", *(f"{kind}{number}" for kind in ("asks", "raw", "script") for number in range(3))]
    calls = [call for name in names for call in (("show", {"model": name}), ("plan", {"select": [name]}))]
    _, shown, *_ = asked(anywhere, *calls, ("compile", {}), ("plan", {"apply": True}))
    assert shown["rows"] == [[1]]
    assert (anywhere.kinds(), anywhere.rows("kept"), file.exists()) == (before, [(1,)], False)
    assert anywhere.sql("select nextval('counter')") == [(1,)]


def test_a_dbt_project_is_masked_by_its_own_tags_and_shows_no_secret(project):
    files = {
        ".env": "API_SECRET=Qx7Zk9Wv3Jm5",
        "seeds/people.csv": PEOPLE,
        "models/mails.sql": "select id, email, '{{ env_var('API_SECRET') }}' as salt from {{ ref('people') }}",
        "models/schema.yml": "models:\n  - name: mails\n    columns:\n      - {name: email, tags: [pii]}\n",
    }
    _, shown, traced = asked(
        as_dbt(project).write(files), ("show", {"model": "mails", "limit": 1}), ("trace", {"name": "mails"})
    )
    assert shown["rows"] == [[1, "<pii>", "***"]]
    assert "Qx7Zk9" not in str(traced)


def test_a_tagged_field_is_masked_upstream_too_and_keeps_its_tag_through_a_rename(project):
    nested = "select id, {'mail': email, 'city': city} as person from raw.people"
    files = {"models/m/nested.sql": nested, "models/m/cities.sql": "select id, person.mail as to_whom from m.tagged"}
    files["models/m/tagged.sql"] = model("select * from m.nested", "columns: {person.mail: {tags: [pii]}}")
    project.write(files | {"seeds/raw/people.csv": PEOPLE}).json("rename", "m.nested.person", "who")
    assert "who.mail: {tags" in (project.root / "models/m/tagged.sql").read_text()
    _, *answers = asked(project, *(("show", {"model": name}) for name in ("people", "nested", "tagged", "cities")))
    assert [each["rows"][0][:2] for each in answers] == [[1, "<pii>"]] * 4


def test_a_seed_that_is_tagged_as_a_whole_is_masked_in_any_letter_case(project):
    project.write({"seeds/raw/people.csv": PEOPLE, "seeds/raw/people.yml": "tags: [PII]"})
    _, shown = asked(project, ("show", {"model": "raw.people"}))
    assert shown["rows"] == [["<pii>"] * 3] * 2
