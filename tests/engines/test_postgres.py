"""What users of Postgres have put around a published view stays."""

import uuid

import pytest

from tests.workbench import model, table

pytestmark = pytest.mark.postgres


@pytest.fixture
def role(postgres):
    name = f"reader_{uuid.uuid4().hex}"
    postgres.sql(f"create role {name}")
    yield name
    postgres.sql(f"drop owned by {name}; drop role {name}")


def may_read(project, role, name):
    return project.sql(f"select has_table_privilege('{role}', '{name}', 'select')") == [(True,)]


@pytest.mark.parametrize("versioned", ["true", "false"])
def test_users_views_and_grants_survive_every_change_that_they_can(postgres, role, versioned):
    postgres.configure(f"versioned: {versioned}")
    postgres.write(
        {"models/m/a.sql": table("select 1 as id, 'x' as label"), "models/m/b.sql": "select id from a"}
    ).run()
    postgres.sql(
        f"create view mine with (security_barrier) as select id from m.a; create view on_mine as select * from mine; grant select on m.a, mine to {role}"
    )
    identity = postgres.sql("select oid, reloptions from pg_class where relname = 'mine'")
    for number, columns in enumerate(
        ("{} as id, 'y' as label", "{} as id, 'y' as label, 0 as more", "0 as first, {} as id"), 2
    ):
        postgres.write({"models/m/a.sql": table("select " + columns.format(number))}).run("a")
        assert postgres.rows("on_mine") == postgres.rows("m.b") == [(number,)]
        assert may_read(postgres, role, "m.a")
    assert postgres.sql("select oid, reloptions from pg_class where relname = 'mine'") == identity
    assert may_read(postgres, role, "mine")


@pytest.mark.parametrize(
    "files",
    [
        {"models/m/a.sql": table("select 2 as other")},
        {"models/m/a.sql": table("select 'x' as id")},
        {"models/m/a.sql": None},
    ],
)
def test_change_that_a_users_view_cannot_survive_stops_the_run_and_names_it(postgres, files):
    postgres.write({"models/m/a.sql": table("select 1 as id"), "models/m/z.sql": table("select 1 as id")}).run()
    postgres.sql("create view mine as select id from m.a")
    said = postgres.write({**files, "models/m/z.sql": table("select 2 as id")}).fails("run", "--allow-destructive")
    assert "the view public.mine depends on m.a and would not survive this change" in said
    assert postgres.rows("mine") == postgres.rows("m.z") == [(1,)]


def test_grants_survive_the_widening_of_a_history_table(postgres, role):
    postgres.write({"models/m/a.sql": model("select 1 as id", "write: append")}).run()
    postgres.sql(
        f"grant select on m.a to {role}; create view mine as select * from m.a; create view counted as select count(*) from m.a"
    )
    postgres.write({"models/m/a.sql": model("select 3000000000 as id", "write: append")})
    assert "the view public.mine depends on" in postgres.fails("run")
    postgres.sql("drop view mine")
    postgres.run()
    assert (postgres.rows("m.a"), postgres.rows("counted")) == ([(1,), (3000000000,)], [(2,)])
    assert may_read(postgres, role, "m.a")


def test_drop_that_fails_is_only_a_warning(postgres):
    postgres.write({"models/m/a.sql": table("select 1 as id")}).run()
    postgres.sql(f"create view mine as select * from {postgres.stored('m.a')[0]}")
    said = postgres.cli("run", "--force")
    assert (said.exit_code, "warning: could not drop" in said.stderr) == (0, True)
    postgres.sql("drop view mine")
    assert "warning" not in postgres.cli("run").stderr
    assert len(postgres.stored("m.a")) == 1


@pytest.mark.parametrize("password", ["hunter2-wrong", "hunter2@wrong", "hunter2%zzwrong", "hunter2/wrong"])
def test_wrong_password_is_never_shown(postgres, password):
    postgres.connection_settings = postgres.connection_settings.replace("postgres@", f"with_password:{password}@")
    postgres.configure("")
    said = postgres.write({"models/a.sql": "select 1 as x"}).fails("run")
    assert "`pg`" in said
    assert "hunter2" not in said
    assert "wrong" not in said


def test_duckdb_dialect_runs_on_postgres(postgres):
    postgres.configure("dialect: duckdb")
    postgres.write(
        {"seeds/raw/t.csv": "a,b\n7,2\n", "models/m/x.sql": table("select a / b as exact, a // b as whole from raw.t")}
    ).run()
    assert postgres.rows("m.x") == [(3.5, 3)]


def test_seed_values_arrive_unchanged(postgres):
    postgres.write(
        {
            "seeds/raw/t.csv": 'zip,big,text,day,flag\n01234,9007199254740993,"",2024-03-01,true\n90210,,"a\\b\n""c""",,\n1,3,NA,,false\n'
        }
    ).run()
    assert postgres.rows("raw.t", "zip, big, text, cast(day as text), flag") == [
        ("01234", 9007199254740993, "", "2024-03-01", True),
        ("1", 3, "NA", None, False),
        ("90210", None, 'a\\b\n"c"', None, None),
    ]


def test_dialect_that_ignores_case_reads_mixed_case_columns(postgres):
    postgres.configure("dialect: duckdb")
    postgres.write(
        {
            "seeds/raw/people.csv": "userId,Name\n1,a\n",
            "models/m/a.sql": "with named as (select USERID, upper(name) as name from raw.people) select p.* from named p join raw.people using (userid)",
            "models/m/b.sql": table("select userid, Name, '{{ SL_CURRENT_DATE }}' as today from a"),
        }
    ).run()
    assert postgres.rows("m.b", '"userId", "Name"') == [(1, "A")]
