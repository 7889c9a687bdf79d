"""Grants and policies, proved on Postgres by logging in as other roles."""

import uuid

import pytest

from tests.workbench import built_tables, model, table

PEOPLE = [(1, "EU", "a@example.com"), (2, "US", "b@example.com"), (3, "EU", "c@example.com")]
SEED = {
    "seeds/raw/people.csv": "id,region,email\n" + "".join(f"{id_},{region},{email}\n" for id_, region, email in PEOPLE)
}


class Roles:
    """Roles belong to the server, so each test has its own. One has a name that would be code if it were not quoted."""

    def __init__(self, project):
        suffix = uuid.uuid4().hex[:8]
        self.project = project
        self.names = {
            "eu": f"eu_{suffix}",
            "hr": f"H'r\"; --%{suffix}",
            "guest": f"guest_{suffix}",
            "stranger": f"x_{suffix}",
        }
        for role in self.names:
            project.sql(f"create role {self.quoted(role)} login")

    def quoted(self, role):
        return '"' + self.names[role].replace('"', '""') + '"'

    def settings(self, text):
        return text.format(**{role: "'" + name.replace("'", "''") + "'" for role, name in self.names.items()})

    def sees(self, role, query):
        """The rows, or None if the role is refused."""
        import psycopg

        with self.project.connect(user=self.names[role]) as connection:
            try:
                return sorted(connection.execute(query if " " in query else f"select * from {query}").fetchall())
            except psycopg.errors.InsufficientPrivilege:
                return None


@pytest.fixture
def roles(postgres):
    made = Roles(postgres)
    yield made
    everyone = ", ".join(map(made.quoted, made.names))
    postgres.sql(f"drop owned by {everyone}; drop role {everyone}")


PROTECTED = """
grants: {{select: [{eu}, {hr}, {guest}]}}
row_policies:
  - {{name: europe, predicate: "region = 'EU'", to: [{eu}]}}
  - {{name: all, predicate: "true", to: [{hr}]}}
columns:
  email: {{policy: {{to: [{hr}]}}}}
"""


def assert_protected(roles, name):
    read = f"select id, region, email from {name}"
    assert roles.sees("eu", read) == [(1, "EU", None), (3, "EU", None)]
    assert roles.sees("hr", read) == PEOPLE
    assert roles.sees("guest", read) == []
    assert roles.sees("stranger", read) is None


@pytest.mark.postgres
@pytest.mark.parametrize(
    "kind", ["materialized: table", "materialized: view", "write: {strategy: upsert_by_key, key: [id]}"]
)
def test_each_role_sees_its_own_through_rebuilds_rollbacks_and_environments(postgres, roles, kind):
    people = model("select id, region, email from raw.people", kind + roles.settings(PROTECTED))
    postgres.write({**SEED, "models/m/people.sql": people, "models/m/all.sql": table("select * from m.people")})
    [change] = [each for each in postgres.json("plan")["changes"] if each["model"] == "m.people"]
    assert f"row policy europe: {roles.names['eu']} see region = 'EU'" in change["access"]
    postgres.run()
    assert_protected(roles, "m.people")
    assert postgres.rows("m.all") == PEOPLE
    postgres.edit("models/m/people.sql", "select id,", "select 0 as first, id,")
    postgres.run("--env", "dev")
    assert_protected(roles, "m__dev.people")
    postgres.run()
    assert_protected(roles, "m.people")
    postgres.json("rollback")
    assert "first" not in postgres.columns("m.people")
    assert_protected(roles, "m.people")


@pytest.mark.postgres
def test_nothing_stored_is_a_way_round(postgres, roles):
    eu = roles.quoted("eu")
    postgres.sql(
        f"alter default privileges grant select on tables to {eu}; alter default privileges grant usage on schemas to {eu}"
    )
    rows = "select n as id, 'US' as region, 'secret' || n % 3 as email from generate_series(1, 2000) n"
    files = {"models/m/a.sql": table(rows), "models/m/b.sql": model(rows, "write: append")}
    postgres.write(files).run()
    postgres.run("--env", "dev")
    postgres.write({name: text.replace("\n---*/", roles.settings(PROTECTED) + "---*/") for name, text in files.items()})
    assert built_tables(postgres.apply()) == set()
    postgres.edit("models/m/a.sql", "---*/", "checks: [{expression: {sql: id < 0}}]\n---*/")
    assert "secret" in postgres.fails("run", "--force")
    postgres.sql("analyze")
    everything = postgres.sql(
        "select table_schema || '.' || table_name from information_schema.tables where table_schema ~ '^(m|headwater)'"
    )
    assert len(everything) > 12
    for (name,) in everything:
        if name != "headwater.code":
            assert "secret" not in str(roles.sees("eu", name)), name
    assert "secret" not in str(
        roles.sees("eu", "select most_common_vals::text from pg_stats where most_common_vals is not null")
    )
    # Divides by zero only if it is given a hidden row.
    assert roles.sees("eu", "select id from m.a where 1 / (id - 7) is null") == []


@pytest.mark.postgres
def test_grants_come_and_go_without_a_rebuild_and_dev_never_touches_prod(postgres, roles):
    def write(readers):
        for name, kind in (("t", "materialized: table"), ("own", "materialized: table\nversioned: false")):
            postgres.write(
                {
                    f"models/m/{name}.sql": model(
                        "select {{ n }} as n", roles.settings(f"{kind}\ngrants: {{{{select: [{readers}]}}}}")
                    )
                }
            )

    def readers(schema):
        return [{role for role in roles.names if roles.sees(role, f"{schema}.{name}")} for name in ("t", "own")]

    write("{eu}")
    postgres.run("--var", "n=1")
    write("{hr}")
    postgres.run("--env", "dev", "--var", "n=1")
    assert (readers("m"), readers("m__dev")) == ([{"eu"}] * 2, [{"hr"}] * 2)
    assert f"revoke select from {roles.names['eu']}" in postgres.cli("plan", "--var", "n=1").stdout
    answer = postgres.apply("--var", "n=1")
    assert (built_tables(answer), {each["category"] for each in answer["changes"]}) == (set(), {"metadata"})
    assert readers("m") == [{"hr"}] * 2
    write("{guest}")
    postgres.apply("--var", "n=2")
    assert (readers("m"), readers("m__dev")) == ([{"guest"}] * 2, [set()] * 2)
    postgres.json("rollback")
    assert (postgres.rows("m.t"), readers("m")) == ([(1,)], [{"guest"}] * 2)
    write("")
    postgres.apply("--var", "n=2")
    assert readers("m") == [set()] * 2


@pytest.mark.postgres
def test_a_policy_that_is_removed_shows_everything_again(postgres, roles):
    postgres.write({**SEED, "seeds/raw/people.yml": roles.settings(PROTECTED)}).run()
    assert_protected(roles, "raw.people")
    postgres.write({"seeds/raw/people.yml": roles.settings("grants: {{select: [{eu}]}}")}).apply()
    assert (roles.sees("eu", "raw.people"), roles.sees("hr", "raw.people")) == (PEOPLE, None)


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("grants: {select: [nobody_at_all]}", "the role `nobody_at_all`, which the connection `pg` does not know"),
        ("grants: {insert: [public]}", "unknown key `insert`"),
        ("row_policies: [{name: p, predicate: 'id >', to: [public]}]", "the row policy `p` of m.t is not valid"),
        (
            "row_policies: [{name: p, predicate: 'true) or (true', to: [public]}]",
            "the row policy `p` of m.t is not valid",
        ),
        ("row_policies: [{name: p, predicate: 'idd = 1', to: [public]}]", "there is no column `idd`"),
        ("row_policies: [{name: p, predicate: 'id + 1', to: [public]}]", "the row policy `p` does not fit m.t"),
        ("columns: {idd: {policy: {to: [public]}}}", "m.t has no column `idd`"),
        ("parse: false\ncolumns: {idd: {policy: {to: [public]}}}", "m.t has no column `idd`"),
        ("columns: {id: {policy: masked}}", "`pg` cannot enforce the named policies of m.t"),
        ("versioned: false\ncolumns: {id: {policy: {to: [public]}}}", "set `versioned: true`"),
    ],
)
def test_what_cannot_hold_publishes_nothing(postgres, settings, said):
    postgres.write({"models/m/t.sql": model("select 1 as id", f"materialized: table\n{settings}")})
    assert said in postgres.fails("run")
    assert postgres.objects("m") == []


def test_duckdb_warns_unless_it_is_told_to_refuse(project):
    project.write({"models/m/t.sql": model("select 1 as id", "row_policies: [{name: p, predicate: id = 2, to: [a]}]")})
    assert "does not enforce the grants or policies of m.t" in project.cli("run").stderr
    assert project.rows("m.t") == [(1,)]
    project.configure("connections: {local: {type: duckdb, unenforced_policies: error}}")
    assert "`local` cannot enforce the row policies of m.t" in project.fails("run")


def by_default(project, role):
    project.sql(
        f"alter default privileges grant select on tables to {role}; alter default privileges grant usage on schemas to {role}"
    )


@pytest.mark.postgres
@pytest.mark.parametrize("in_dev", ["id, email", "id, 7 as region, email"])
def test_an_environment_that_prods_new_policy_does_not_fit_is_closed(postgres, roles, in_dev):
    by_default(postgres, roles.quoted("eu"))
    postgres.write({**SEED, "models/m/p.sql": table("select id, region, email from raw.people")}).run()
    postgres.write({"models/m/p.sql": table(f"select {in_dev} from raw.people")}).run("--env", "dev")
    postgres.write(
        {
            "models/m/p.sql": model(
                "select id, region, email from raw.people", "materialized: table" + roles.settings(PROTECTED)
            )
        }
    ).apply()
    assert_protected(roles, "m.p")
    assert roles.sees("eu", "m__dev.p") == []


@pytest.mark.postgres
def test_history_stays_protected_when_it_is_renamed_widened_or_loses_a_column(postgres, roles):
    by_default(postgres, roles.quoted("eu"))
    query, upsert = "select id::int as id, region, email from raw.people", "write: {strategy: upsert_by_key, key: [id]}"
    postgres.write({**SEED, "models/m/old.sql": model(query, upsert)}).run()
    postgres.run("--env", "dev")
    postgres.write(
        {
            "models/m/old.sql": None,
            "models/m/p.sql": model(query, f"{upsert}\nrenamed_from: old{roles.settings(PROTECTED)}"),
        }
    ).apply()
    assert roles.sees("eu", "m__dev.old") == [(1, "EU", None), (3, "EU", None)]
    postgres.json("rollback")
    assert_protected(roles, "m.old")
    postgres.apply()
    postgres.edit("models/m/p.sql", "::int", "::bigint")
    postgres.run()
    assert_protected(roles, "m.p")
    assert [name for name in postgres.objects("headwater__m") if roles.sees("eu", name) is not None] == []
    postgres.edit("models/m/p.sql", ", email from", ", email as mail from")
    postgres.edit("models/m/p.sql", "  email:", "  mail:")
    postgres.apply("m.p", "--allow-destructive")
    assert postgres.rows("m.p", "id, region, email") == PEOPLE
    assert_protected(roles, "m.p")


@pytest.mark.postgres
def test_a_policy_may_look_its_readers_up_in_a_model(postgres, roles):
    settings = """
        depends_on: [sec.members]
        grants: {{select: [{eu}]}}
        row_policies: [{{name: own, predicate: "region in (select region from sec.members where who = current_user)", to: [public]}}]
    """
    members = f"who,region\n{roles.names['eu']},US\n"
    postgres.write(
        {
            **SEED,
            "seeds/sec/members.csv": members,
            "models/m/p.sql": model("select id, region from raw.people", roles.settings(settings)),
        }
    ).run()
    assert roles.sees("eu", "m.p") == [(2, "US")]
    postgres.write(
        {"seeds/sec/members.csv": members.replace("who", "since,who").replace("\neu", "\n1,eu").replace("US", "EU")}
    ).run()
    assert roles.sees("eu", "m.p") == [(1, "EU"), (3, "EU")]


@pytest.mark.postgres
def test_history_that_outlives_its_model_is_no_longer_granted(postgres, roles):
    postgres.write(
        {
            "models/m/p.sql": model(
                "select 1 as n", roles.settings("write: append\nversioned: false\ngrants: {{select: [{eu}]}}")
            )
        }
    ).run()
    assert roles.sees("eu", "m.p") == [(1,)]
    postgres.write({"models/m/p.sql": None, "models/m/other.sql": "select 1 as n"}).run()
    assert (postgres.rows("m.p"), roles.sees("eu", "m.p")) == ([(1,)], None)


@pytest.mark.postgres
def test_what_prod_opens_stays_closed_where_an_older_version_is_shown(postgres, roles):
    postgres.write(
        {
            **SEED,
            "models/m/p.sql": model(
                "select id, region, email from raw.people", "materialized: table" + roles.settings(PROTECTED)
            ),
        }
    ).run()
    postgres.run("--env", "dev")
    opened = roles.settings("materialized: table\ngrants: {{select: [{eu}, {hr}, {guest}, {stranger}]}}")
    postgres.write({"models/m/p.sql": model("select id from raw.people where region = 'EU'", opened)}).apply()
    assert roles.sees("stranger", "m.p") == [(1,), (3,)]
    assert_protected(roles, "m__dev.p")


@pytest.mark.postgres
def test_run_does_not_unmask_a_column_that_is_renamed(postgres, roles):
    settings = roles.settings("write: {{strategy: upsert_by_key, key: [id]}}\ngrants: {{select: [{eu}]}}\n")
    masked = model("select id, email from raw.people", settings + "columns: {email: {policy: {to: []}}}")
    postgres.write({**SEED, "models/m/p.sql": masked}).run()
    renamed = model("select id, email as mail from raw.people", settings + "columns: {mail: {renamed_from: email}}")
    postgres.write({"models/m/p.sql": renamed}).cli("run")
    assert roles.sees("eu", "m.p") == [(1, None), (2, None), (3, None)]


@pytest.mark.postgres
def test_rollback_does_not_show_old_rows_under_the_looser_policies_of_the_code_that_it_undoes(postgres, roles):
    everyone, europeans = "select * from raw.people", "select * from raw.people where region = 'EU'"

    def granted(sql, settings=""):
        return model(sql, roles.settings("materialized: table\ngrants: {{select: [{eu}]}}\n" + settings))

    def rule(predicate):
        return 'row_policies: [{{name: e, predicate: "' + predicate + '", to: [{eu}]}}]'

    before = {
        "masked": granted(everyone, "columns: {{email: {{policy: {{to: [{hr}]}}}}}}"),
        "filtered": granted(everyone, rule("region = 'EU'")),
        "widened": granted(everyone, rule("region = 'EU'")),
        "sealed": table("select * from m.source"),
        "source": model(everyone, roles.settings(PROTECTED)),
    }
    after = {
        "masked": granted("select id, region, md5(email) as email from raw.people"),
        "filtered": granted(europeans),
        "widened": granted(europeans, rule("id > 1")),
        "sealed": granted(europeans),
    }
    for models in (before, after):
        postgres.write(SEED | {f"models/m/{name}.sql": text for name, text in models.items()}).apply()
    for command in ("rollback", "run"):
        postgres.json(command)
        assert {name: roles.sees("eu", f"m.{name}") for name in after} == {
            "masked": [(id_, region, None) for id_, region, _ in PEOPLE],
            "filtered": [PEOPLE[0], PEOPLE[2]],
            "widened": [PEOPLE[2]],
            "sealed": None,
        }
    postgres.apply()
    assert roles.sees("eu", "m.sealed") == roles.sees("eu", "m.filtered") == [PEOPLE[0], PEOPLE[2]]


@pytest.mark.postgres
def test_rollback_does_not_show_a_restored_column_to_a_role_that_came_after_it_had_gone(postgres, roles):
    granted = roles.settings("materialized: table\ngrants: {{select: [{eu}]}}\n")
    before = {
        "dropped": table("select id, region from raw.people"),
        "hashed": model("select id, email from raw.people", "materialized: table\ncolumns: {email: {tags: [pii]}}"),
        "grown": table("select id from raw.people"),
    }
    after = {
        "dropped": model("select id from raw.people", granted),
        "hashed": model("select id, md5(email) as email from raw.people", granted),
        "grown": model("select id, region from raw.people", granted),
    }
    for models in (before, after):
        postgres.write(SEED | {f"models/m/{name}.sql": text for name, text in models.items()}).apply()
    for command in ("rollback", "run"):
        postgres.json(command)
        seen = {name: roles.sees("eu", f"m.{name}") for name in after}
        assert seen == {"dropped": None, "hashed": None, "grown": [(1,), (2,), (3,)]}
    postgres.apply()
    assert roles.sees("eu", "m.dropped") == [(1,), (2,), (3,)]
