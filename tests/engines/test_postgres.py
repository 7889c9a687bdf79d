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
    postgres.sql(f"drop owned by {name} cascade; drop role {name}")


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
    postgres.run()
    assert (postgres.rows("mine"), postgres.rows("counted")) == ([(1,), (3000000000,)], [(2,)])
    assert may_read(postgres, role, "m.a")


@pytest.mark.parametrize("versioned", ["true", "false"])
@pytest.mark.parametrize("kind", ["materialized: table", "write: {strategy: upsert_by_key, key: [id]}"])
def test_users_views_widen_with_a_column_and_keep_all_that_they_had(postgres, role, kind, versioned):
    postgres.sql("create table src as select 1 as id, 'abc'::varchar(3) as code")
    postgres.write({"models/m/a.sql": model("select * from public.src", f"{kind}\nversioned: {versioned}")}).run()
    postgres.sql(
        f"""create view mine with (security_barrier) as select code from m.a; comment on column mine.code is 'kept';
        create view both_ as select mine.code, a.id from mine join m.a as a using (code);
        create rule quiet as on insert to both_ do instead nothing; grant select on both_ to {role};
        grant select on m.a to {role}; alter view mine owner to {role};
        alter table src alter code type varchar(9); insert into src values (2, 'abcdefghi')"""
    )
    postgres.run()
    postgres.sql("insert into both_ values ('x', 3)")
    assert postgres.rows("both_") == [("abc", 1), ("abcdefghi", 2)]
    assert (postgres.comments("mine"), may_read(postgres, role, "both_")) == ({"code": "kept"}, True)
    kept = "select pg_get_userbyid(relowner), reloptions from pg_class where relname = 'mine'"
    assert postgres.sql(kept) == [(role, ["security_barrier=true"])]
    assert not [name for name in postgres.objects() if "replaced_" in name]


def test_users_materialized_view_widens_and_is_filled_with_what_its_owner_may_see(postgres, role):
    settings = (
        f"write: append\ngrants: {{select: [{role}]}}\nrow_policies: [{{name: p, predicate: id > 1, to: [{role}]}}]"
    )
    postgres.write({"models/m/a.sql": model("select 1 as id union all select 2", settings)}).apply()
    postgres.run()
    postgres.sql(
        f"create materialized view mine as select id from m.a; create index on mine (id); alter table mine owner to {role}"
    )
    postgres.write({"models/m/a.sql": model("select 3000000000 as id", settings)}).run()
    assert (1,) not in postgres.rows("mine")
    assert postgres.sql("select distinct pg_typeof(id)::text from mine") == [("bigint",)]
    assert postgres.sql("select count(*) from pg_indexes where tablename = 'mine'") == [(1,)]


@pytest.mark.parametrize(
    "settings",
    [
        "materialized: table",
        "materialized: table\nrow_policies: [{name: p, predicate: id > 0, to: [public]}]",
        "write: {strategy: upsert_by_key, key: [id]}",
    ],
)
def test_reader_with_an_older_snapshot_gets_an_error_and_not_an_empty_table(postgres, settings):
    import psycopg

    postgres.write({"models/m/a.sql": model("select 1 as id", settings), "models/m/b.sql": "select * from a"}).run()
    with postgres.connect() as first, postgres.connect() as second:
        for reader in (first, second):
            reader.execute("begin isolation level repeatable read; select 1")
        # A wider type makes Postgres write an incremental table again, which empties it for older snapshots too.
        postgres.edit("models/m/a.sql", "select 1 as", "select 3000000000 as")
        postgres.run()
        for reader, name in ((first, "m.a"), (second, "m.b")):
            with pytest.raises(psycopg.Error, match="start a new transaction"):
                reader.execute(f"select count(*) from {name}")
    assert (3000000000,) in postgres.rows("m.a")


@pytest.mark.parametrize("settings", ["materialized: table\nversioned: false", "materialized: materialized_view"])
def test_table_under_its_own_name_is_not_swapped_while_an_older_snapshot_would_find_it_empty(postgres, settings):
    postgres.write({"models/m/a.sql": model("select 1 as id", settings)}).run()
    with postgres.connect() as reader:
        reader.execute("begin isolation level serializable; select 1")
        postgres.edit("models/m/a.sql", "select 1 as", "select 2 as")
        assert "nothing was published" in postgres.fails("run", "--wait", "0s")
        assert reader.execute("select id from m.a").fetchall() == [(1,)]
    postgres.run()
    assert postgres.rows("m.a") == [(2,)]


def test_table_under_its_own_name_is_not_rewritten_under_an_older_snapshot(postgres, monkeypatch):
    monkeypatch.setattr("headwater.engines.postgres.snapshots._PATIENCE", 0.2)
    postgres.write({"models/m/a.sql": model("select 1 as id", "write: append\nversioned: false")}).run()
    postgres.edit("models/m/a.sql", "select 1 as", "select 3000000000 as")
    with postgres.connect() as reader:
        reader.execute("begin isolation level repeatable read; select 1")
        assert "would find it empty" in postgres.fails("run")
        assert reader.execute("select id from m.a").fetchall() == [(1,)]
    postgres.run()
    assert postgres.rows("m.a") == [(1,), (3000000000,)]


def test_overwrite_of_history_neither_stops_a_reader_nor_shows_her_less(postgres):
    """This is why it is a DELETE. After a TRUNCATE, or a swap of tables, the older snapshot would have no rows."""
    postgres.sql("create table src as select 1 as id; create table seen (n bigint)")
    locks = "select count(*) from pg_locks where pid = pg_backend_pid() and mode = 'AccessExclusiveLock'"
    settings = f'write: overwrite\nforward_only: true\npost_sql: ["insert into public.seen {locks}"]'
    postgres.write({"models/m/a.sql": model("select id from public.src", settings)}).run()
    postgres.sql("update src set id = 2; delete from seen")
    with postgres.connect() as reader:
        reader.execute("begin isolation level repeatable read; select 1")
        postgres.run()
        assert reader.execute("select id from m.a").fetchall() == [(1,)]
    assert (postgres.rows("m.a"), postgres.rows("seen")) == ([(2,)], [(0,)])


def test_statements_that_travel_together_keep_their_transaction_results_and_positions(postgres):
    from headwater.engines.postgres.session import connect
    from headwater.engines.protocol import EngineError

    postgres.sql("create table t (id int)")
    session = connect("pg", postgres.url, {}, timezone="UTC", write=True)

    def fail_twice():
        with session.transaction():
            with pytest.raises(EngineError) as failure:
                session.execute("select 'é' from from")
            assert failure.value.offset == len("select 'é' from ")
            # The server read no statement of that trip, not even its BEGIN.
            session.send("insert into t values (1)")
            assert session.execute("insert into t values (2), (3)") == 2
            session.send("insert into t values (4)")
            assert session.query("select count(*) from t").rows == [(4,)]
            session.send("insert into t values ('x')")

    with pytest.raises(EngineError, match="invalid input"):
        fail_twice()
    assert postgres.rows("t") == []
    with session.transaction():
        session.send("insert into t values (5)")
    session.send("insert into t values (6)")
    session.close()
    assert postgres.rows("t") == [(5,), (6,)]


def test_views_published_in_one_trip_keep_their_own_options_though_one_changes_its_columns(postgres, monkeypatch):
    monkeypatch.setattr("headwater.engines.postgres.views._VIEWS_PER_TRIP", 2)
    postgres.write({f"models/m/{name}.sql": table(f"select '{name}1' as v") for name in "abcde"}).run()
    postgres.sql("alter view m.b set (security_barrier); alter view m.c set (security_invoker)")
    postgres.write({f"models/m/{name}.sql": table(f"select '{name}2' as v") for name in "abce"})
    postgres.write({"models/m/d.sql": table("select 'd2' as w")}).run()
    assert [postgres.rows(f"m.{name}") for name in "abcde"] == [[(f"{name}2",)] for name in "abcde"]
    options = (
        "select relname, reloptions[1] from pg_class where relnamespace = 'm'::regnamespace and reloptions is not null"
    )
    assert sorted(postgres.sql(options)) == [("b", "security_barrier=true"), ("c", "security_invoker=true")]


def test_row_hash_tells_apart_the_values_of_each_type(postgres):
    from headwater.engines.postgres.hashes import row_hash

    values = {
        "numeric": ["5", "-5", "50000", "0", "NaN", "Infinity", "-Infinity"],
        "bigint": ["0", "1", "-1", "4294967295", "4294967296"],
        "double precision": ["0", "1", "-1", "NaN"],
        "date": ["2024-01-01", "infinity", "5000000-01-01"],
        "timestamp(3) without time zone": ["2024-01-01", "infinity"],
        "timestamp with time zone": ["2024-01-01 00:00+00", "2024-01-01 00:00+01"],
        "jsonb": ['{"a": 1}', '{"a": -1}', "null"],
        "numeric[]": ["{1}", "{-1}", "{}"],
        "date[]": ["{}", "{NULL}"],
        "character(3)": ["", "a"],
        "boolean": ["true", "false"],
    }
    for type_, texts in values.items():
        listed = ", ".join(f"(cast({each} as {type_}))" for each in ("null", *(f"'{text}'" for text in texts)))
        pairs = f"(values {listed}) as a(a), (values {listed}) as b(b)"
        found = postgres.sql(f"select count(distinct {row_hash({'a': type_, 'b': type_})}) from {pairs}")
        assert found == [((len(texts) + 1) ** 2,)], type_


def test_retry_of_an_append_whose_digest_is_of_another_hash_appends_only_other_rows(postgres, monkeypatch):
    postgres.sql("create table src as select 1 as id")
    failing = table("select cast(id || 'x' as int) as n from a")
    postgres.write({"models/m/a.sql": model("select id from public.src", "write: append"), "models/m/b.sql": failing})
    with monkeypatch.context() as patch:
        patch.setattr("headwater.engines.postgres.statements.PostgresSql.hash_name", "")
        patch.setattr("headwater.engines.postgres.hashes.row_hash", lambda values: f"hashint4({next(iter(values))})")
        postgres.run("--now", "2024-01-01", status=1)
    postgres.run("--now", "2024-01-01", "--force", status=1)
    postgres.sql("update src set id = 2")
    postgres.run("--now", "2024-01-01", status=1)
    assert postgres.rows("m.a") == [(1,), (2,)]


def test_key_that_comes_twice_in_two_spellings_is_refused(postgres):
    rows = "select 1 as id, cast(span as interval) as span from (values ('1 day'), ('24 hours')) as t(span)"
    postgres.write({"models/m/a.sql": model(rows, "write: {strategy: upsert_by_key, key: [id, span]}")})
    assert "a key comes more than once" in postgres.fails("run")


def test_key_of_a_type_that_is_off_the_search_path_is_compared_by_that_type(postgres):
    postgres.sql("create schema ext; create extension citext schema ext; create extension ltree schema ext")
    postgres.sql("create table src as select 'a.b'::ext.ltree as path, 'x'::ext.citext as tag, 1 as n")
    for name, strategy in (("u", "upsert_by_key"), ("s", "scd2")):
        settings = f"write: {{strategy: {strategy}, key: [path, tag]}}"
        postgres.write({f"models/m/{name}.sql": model("select * from public.src", settings)})
    postgres.run("--now", "2024-01-01")
    postgres.sql("update src set n = 2, tag = 'X'")
    postgres.run("--now", "2024-01-02")
    assert (postgres.rows("m.u", "n"), postgres.rows("m.s", "n, valid_to is null")) == ([(2,)], [(1, False), (2, True)])


def test_statement_that_no_transaction_allows_runs_after_it(postgres):
    postgres.sql("create table src as select 1 as id")
    hooks = 'post_sql: ["vacuum (analyze) {{ this }}; create index concurrently on {{ this }} (id)"]'
    script = "insert into public.src values (2); create index concurrently later on public.src (id)"
    postgres.write({"models/m/a.sql": model("select 1 as id", f"write: append\n{hooks}")}).run("--env", "dev")
    postgres.write({"models/m/tidy.sql": model(script, "materialized: script")}).run()
    indexed = postgres.sql("select tablename from pg_indexes where schemaname in ('public', 'headwater__m')")
    assert sorted(name.partition("__")[0] for (name,) in indexed) == ["a", "a", "src"]
    # Only a vacuum marks pages as visible to all.
    assert postgres.sql("select relallvisible from pg_class where relname ~ '^a__' and relkind = 'r'") == [(1,), (1,)]
    assert postgres.rows("src") == [(1,), (2,)]
    assert "failed, after all else was committed" in postgres.fails("run", "tidy")


def test_locks_connection_is_kept_busy_and_a_run_that_loses_it_commits_nothing(postgres, monkeypatch):
    monkeypatch.setattr("headwater.engines.postgres.engine.HEARTBEAT", 0.02)
    holders = "from pg_stat_activity where datname = current_database() and pid in (select pid from pg_locks where locktype = 'advisory')"
    waits = "select pg_sleep(0.3)"
    postgres.sql(f"create view public.holders as select pid, query, state_change {holders}")
    idle = "select count(*) as n from public.holders where state_change > now() + interval '0.1s'"
    postgres.write({"models/m/a.sql": model(idle, f'write: append\npre_sql: ["{waits}"]')}).run()
    postgres.sql("create table ended (done boolean)")
    assert postgres.rows("m.a") == [(1,)]
    ends = "insert into public.ended select pg_terminate_backend(pid, 5000) from public.holders"
    postgres.write({"models/m/a.sql": model("select 7 as n", f'write: append\npost_sql: ["{ends}"]')})
    assert "lost the connection" in postgres.fails("run")
    assert (len(postgres.rows("m.a")), postgres.rows("ended")) == (1, [])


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
