"""What a policy hides stays hidden in the models that read past it."""

import pytest

from tests.runner.publish.test_access import PEOPLE, SEED, by_default, roles  # noqa: F401
from tests.workbench import model, table

ROWS = "row_policies: [{name: e, predicate: \"region = 'EU'\", to: [eu]}, {name: a, predicate: 'true', to: [hr]}]"
MASK = "columns: {email: {policy: {to: [hr, audit]}}}"


def policy(predicate, role="eu"):
    return f'row_policies: [{{name: own, predicate: "{predicate}", to: [{role}]}}]'


EUROPE = policy("region = 'EU'")
BARE, QUALIFIED = "{} in (select {} from main.allowed)", "{} in (select a.{} from main.allowed a)"
NUMBERED = "(select *, row_number() over () as n from m.filtered)"
FINE = [
    ("select id, region from m.masked", ""),
    ("select count(*) as n from m.masked group by email", ""),
    ("select * from m.masked", MASK),
    ("select upper(address) as a from m.renamed", "columns: {a: {policy: {to: [hr]}}}"),
    ("select * from m.masked", "bypasses_policies: [m.masked]"),
    ("select * from m.filtered", ROWS),
    ("select id, region as area from m.filtered", policy("id > 1 and (area = 'EU')")),
    ("select region, count(*) as n from m.filtered group by region", EUROPE),
    ("select f.region, p.email from m.filtered f join raw.people p using (id)", EUROPE),
    ("select region from m.passed union all select region from m.filtered", EUROPE),
    ("select region, n from m.filtered join (select id, count(*) as n from raw.people group by id) using (id)", EUROPE),
    (
        "select region, n from m.filtered join (select id, rank() over (order by id) n from raw.people) using (id)",
        EUROPE,
    ),
    ("select region, sum(id) over (w order by id) as n from m.filtered window w as (partition by region)", EUROPE),
    (f"select * exclude (n) from {NUMBERED} where n = 1", EUROPE),
    ("select count(*) as n from m.filtered", "bypasses_policies: [m.filtered]"),
    ("select region from m.bare", policy(BARE.format("region", "region"))),
    ("select region as area from m.qualified", policy(QUALIFIED.format("area", "region"))),
]
REFUSED = [
    ("select * from m.masked", ""),
    ("select left(address, 3) as a from m.renamed", ""),
    ("select max(email) as a from m.masked", ""),
    ("select id from m.masked where email like 'a%'", ""),
    ("select p.email from m.masked m join raw.people p on p.email = m.email", ""),
    ("select * from m.masked", "columns: {id: {policy: {to: [hr]}}}"),
    ("select * from m.masked", "columns: {email: {policy: {to: [hr, eu]}}}"),
    ("select id from m.masked", "parse: false\ndepends_on: [m.masked]"),
    ("select * from m.masked", "bypasses_policies: [m.filtered]"),
    ("select 1 as id", "bypasses_policies: [m.nothing]"),
    ("select id from m.filtered", ""),
    ("select * from m.filtered", policy("true")),
    ("select * from m.filtered", policy("region = 'US'")),
    ("select * from m.filtered", policy("region = 'EU' or id = 2 and true")),
    ("select * from m.filtered", policy("region = 'EU'", "guest")),
    ("select id, 'EU' as region from m.filtered", EUROPE),
    ("select a.region, b.email from m.filtered a, m.filtered b", EUROPE),
    ("with f as (select * from m.filtered) select a.region, b.email from f a, f b", EUROPE),
    ("select region, sum(id) over () as total from m.filtered", EUROPE),
    ("select region, lag(email) over (order by id) as other from m.filtered", EUROPE),
    ("select region, lag(email) over (order by region, id) as other from m.filtered", EUROPE),
    ("select region, first_value(email) over () as other from m.filtered", EUROPE),
    ("select region, sum(id) / sum(sum(id)) over () as share from m.filtered group by region", EUROPE),
    ("select region, sum(id) over (partition by region) / sum(id) over () as share from m.filtered", EUROPE),
    ("select region, max(email) over (partition by region is null) as other from m.filtered", EUROPE),
    ("select f.region, sum(p.id) over () as total from m.filtered f join raw.people p using (id)", EUROPE),
    (f"select * from {NUMBERED} where n > 1", EUROPE),
    (f"select region, n + 1 as place from {NUMBERED} where n > 1", EUROPE),
    ("with f(r, e) as (select region, email from m.filtered) select a.r as region, b.e from f a, f b", EUROPE),
    ("with f as (from m.filtered) select region, n from f cross join (select count(*) as n from /**/ f)", EUROPE),
    ("select region, (select max(email) from m.filtered) as top from m.filtered", EUROPE),
    # If `allowed` has no `area`, this compares the column with itself.
    ("select region as area from m.bare", policy(BARE.format("area", "area"))),
    ("select region as area from m.qualified", policy(QUALIFIED.format("area", "area"))),
]


def test_a_granted_model_compiles_only_if_it_hides_as_much_as_the_policies_upstream(project):
    project.configure("rules: {unprotected_grant: 'off'}")
    project.write(
        SEED
        | {
            "models/m/masked.sql": model("select * from raw.people", MASK),
            "models/m/filtered.sql": model("select * from raw.people", ROWS),
            "models/m/bare.sql": model("select * from raw.people", policy(BARE.format("region", "region"))),
            "models/m/qualified.sql": model("select * from raw.people", policy(QUALIFIED.format("region", "region"))),
            "models/m/passed.sql": "with f as (select * from m.filtered), g as (select f.* from f) select * from g",
            "models/m/renamed.sql": "select email as address from m.masked",
            "models/yes/for_hr.sql": model("select * from m.masked natural join m.filtered", "grants: {select: [hr]}"),
        }
    )
    for schema, cases in (("yes", FINE), ("no", REFUSED)):
        for at, (sql, settings) in enumerate(cases):
            project.write({f"models/{schema}/m{at}.sql": model(sql, f"grants: {{select: [eu]}}\n{settings}")})
    errors = {each["model"]: each["message"] for each in project.json("compile", status=1)["errors"]}
    assert errors.keys() == {f"no.m{at}" for at in range(len(REFUSED))}
    assert errors["no.m1"] == "no.m1 is granted, and would show in `a` what the policy of m.masked.email hides"


@pytest.mark.postgres
def test_default_privileges_open_nothing_downstream_of_a_policy_even_if_it_was_built_before(postgres, roles):  # noqa: F811
    by_default(postgres, roles.quoted("stranger"))
    granted = roles.settings("grants: {{select: [{hr}]}}")
    postgres.write(
        SEED
        | {
            "models/m/people.sql": table("select * from raw.people"),
            "models/d/inner.sql": model("select * from m.people", "materialized: ephemeral"),
            "models/d/copy.sql": table('select * from d."inner"'),
            "models/d/kept.sql": model("select * from m.people", f"materialized: table\nwrite: append\n{granted}"),
            "models/d/plain.sql": model("select * from m.people", "materialized: table\nversioned: false"),
            "models/ids/only.sql": table("select id from m.people"),
        }
    ).run()

    def open_objects():
        names = [*postgres.objects("d"), *postgres.objects("headwater__d")]
        return [name for name in names if roles.sees("stranger", '"{}"."{}"'.format(*name.split("."))) is not None]

    assert len(open_objects()) >= 7
    postgres.write(
        {
            "models/m/people.sql": model(
                "select * from raw.people",
                roles.settings("materialized: table\ncolumns: {{email: {{policy: {{to: [{hr}]}}}}}}"),
            )
        }
    )
    postgres.apply()
    assert open_objects() == []
    assert set(roles.sees("hr", "d.kept")) == set(PEOPLE)
    postgres.write({"models/d/new.sql": "select * from m.people"}).run("--force")
    assert open_objects() == []
    assert set(roles.sees("hr", "d.kept")) == set(PEOPLE)
    assert roles.sees("stranger", "ids.only") == [(1,), (2,), (3,)]


def test_a_policy_is_followed_through_the_warehouses_views_and_through_what_hooks_copy(project):
    project.sql("create schema old; create table old.copied (email text); create table old.log (line text)")
    project.configure("rules: {unprotected_grant: 'off'}")
    people = {name: f"models/m/{name}.sql" for name in ("masked", "filtered")}
    project.write(SEED | dict.fromkeys(people.values(), "select * from raw.people")).run()
    project.sql("create view old.masked as from m.masked; create view old.nested as select email from old.masked")
    project.sql("create view old.filtered as from m.filtered; create view old.open as from raw.people")
    copies = "post_sql: ['insert into old.copied select email from {{ this }}']"
    logs = "post_sql: [\"insert into old.log values ('built')\"]"
    project.write(
        {
            people["masked"]: model("select * from raw.people", f"{MASK}\n{copies}"),
            people["filtered"]: model("select * from raw.people", f"{ROWS}\n{logs}"),
        }
    )
    cases = {
        "no/nested": ("nested", "eu", ""),
        "no/filtered": ("filtered", "eu", ""),
        "no/copied": ("copied", "eu", ""),
        "yes/open": ("open", "eu", ""),
        "yes/log": ("log", "eu", ""),
        "yes/allowed": ("filtered", "hr", ""),
        "yes/bypass": ("nested", "eu", "bypasses_policies: [m.masked]"),
    }
    for path, (source, role, more) in cases.items():
        text = model(f"select * from old.{source}", f"grants: {{select: [{role}]}}\n{more}")
        project.write({f"models/{path}.sql": text})
    refused = {each["model"] for each in project.json("compile", status=1)["errors"]}
    assert refused == {"no.nested", "no.filtered", "no.copied"}


@pytest.mark.postgres
def test_view_or_function_whose_sql_cannot_be_read_counts_as_reading_what_policies_hide(postgres):
    postgres.sql(
        "create function peek(t text) returns text language plpgsql as "
        "$$ declare v text; begin execute 'select max(email) from ' || t into v; return v; end $$; "
        "create view peeked as select peek(current_user) as v; create view plain as select 1 as v"
    )
    postgres.configure("rules: {unprotected_grant: 'off'}")
    granted = "grants: {select: [eu]}"
    postgres.write(SEED).write(
        {
            "models/m/masked.sql": model("select * from raw.people", MASK),
            "models/no/called.sql": model("select peek(current_user) as v", granted),
            "models/no/viewed.sql": model("select v from public.peeked", granted),
            "models/yes/plain.sql": model("select v from public.plain", granted),
            "models/yes/ungranted.sql": "select v from public.peeked",
            "models/yes/bypass.sql": model("select v from public.peeked", f"{granted}\nbypasses_policies: [m.masked]"),
        }
    )
    errors = postgres.json("compile", status=1)["errors"]
    assert {each["model"] for each in errors} == {"no.called", "no.viewed"}
    assert all("SQL that cannot be read" in each["message"] for each in errors)


@pytest.mark.postgres
def test_a_new_reader_is_refused_while_its_published_parent_hides_more_than_its_file(postgres, roles):  # noqa: F811
    granted = roles.settings("materialized: table\ngrants: {{select: [{eu}]}}")
    masked = model("select email from raw.people", roles.settings("columns: {{email: {{policy: {{to: [{hr}]}}}}}}"))
    hashed = {"models/m/people.sql": "select md5(email) as email from raw.people"}
    reader = {"models/m/reader.sql": model("select * from m.people", granted)}
    postgres.write(SEED | {"models/m/people.sql": masked}).run()
    refusal = "m.reader would read m.people as it is published, which hides more than its file"
    assert refusal in postgres.write(hashed | reader).fails("run", "m.reader")
    postgres.apply()
    postgres.json("rollback")
    postgres.write({"models/m/other.sql": reader["models/m/reader.sql"]})
    assert refusal.replace("m.reader", "m.other") in postgres.fails("run")
    postgres.apply()
    assert "@" not in str(roles.sees("eu", "m.other") + roles.sees("eu", "m.reader"))
