"""Tables that keep history: what is refused, what is never repeated, and what other environments may touch."""

from datetime import datetime
from decimal import Decimal

import pytest

from headwater import Project
from tests.workbench import built_tables, model, statuses, table

UPSERT = "write: {strategy: upsert_by_key, key: [id]}"


def feed(project, rows, columns="id, v"):
    """Replace the source `incoming` by these rows."""
    project.write({"seeds/raw/incoming.csv": "\n".join([columns.replace(" ", ""), *rows, ""])})
    return project


def history(project, settings, sql="select * from raw.incoming"):
    return project.write({"models/h/t.sql": model(sql, settings)})


def test_changes_of_the_worked_case(anywhere):
    history(anywhere, "write: {strategy: scd2, key: [id], hard_deletes: true}")
    feed(anywhere, ["A,trial", "B,trial", "C,paid", "D,paid"]).run("--now", "2024-01-01")
    assert {row["change"] for row in anywhere.json("changes", "t")} == {"inserted"}
    feed(anywhere, ["A,paid", "B,cancelled", "C,paid", "E,trial"]).run("--now", "2024-01-02")
    assert [(row["id"], row["v"], row["change"]) for row in anywhere.json("changes", "t")] == [
        ("A", "trial", "stale"),
        ("A", "paid", "updated"),
        ("B", "trial", "stale"),
        ("B", "cancelled", "updated"),
        ("C", "paid", "unchanged"),
        ("D", "paid", "deleted"),
        ("E", "trial", "inserted"),
    ]
    assert anywhere.columns("h.t") == ["id", "v", "valid_from", "valid_to"]
    anywhere.write({"models/h/reader.sql": "select * from t"}).run()
    assert anywhere.columns("h.reader") == ["id", "v", "valid_from", "valid_to"]


def test_deleted_key_that_returns_with_its_old_timestamp_starts_a_new_version(anywhere):
    history(
        anywhere,
        "write: {strategy: scd2, key: [id], timestamp: v, hard_deletes: true, valid_from: since, valid_to: until}",
    )
    for day, rows in enumerate(
        (["1,2024-01-01", "2,2024-01-01"], ["2,2024-01-01"], ["2,2024-01-02"], ["1,2024-01-01"]), 1
    ):
        feed(anywhere, rows).run("--now", f"2024-02-0{day}")
    assert anywhere.rows("h.t where id = 1", "since, until") == [
        (datetime(2024, 1, 1), datetime(2024, 2, 2)),
        (datetime(2024, 2, 4), None),
    ]


@pytest.mark.parametrize("strategy", ["upsert_by_key", "scd2"])
def test_key_twice_is_shown_and_nothing_is_written(anywhere, strategy):
    history(anywhere, f"write: {{strategy: {strategy}, key: [id]}}")
    assert "id = 1, times = 2" in feed(anywhere, ["1,a", "1,b", "2,c"]).fails("run")
    assert anywhere.objects("%h") == []
    feed(anywhere, ["1,a"]).run()
    feed(anywhere, ["1,x", "1,y"]).fails("run")
    assert anywhere.rows("h.t", "id, v") == [(1, "a")]


def test_bad_timestamps_and_empty_sources_are_refused(anywhere):
    history(anywhere, "write: {strategy: upsert_by_key_and_timestamp, key: [id], timestamp: v, hard_deletes: true}")
    feed(anywhere, ["1,2024-01-01"]).run()
    assert "its timestamp `v` is NULL for\n    id = 2" in feed(anywhere, ["1,2024-01-01", "2,"]).fails("run")
    assert "a key comes twice with one timestamp" in feed(anywhere, ["1,2024-01-02", "1,2024-01-02"]).fails("run")
    anywhere.edit("models/h/t.sql", "raw.incoming", "raw.incoming where false")
    assert "would delete every key" in anywhere.fails("run")
    assert anywhere.rows("h.t", "id") == [(1,)]
    anywhere.run("--allow-destructive")
    assert anywhere.rows("h.t") == []
    anywhere.edit("models/h/t.sql", "timestamp: v", "timestamp: w")
    assert "has no column `w`" in anywhere.fails("compile")


def test_awkward_columns_work_on_the_second_run_under_every_strategy(anywhere):
    writes = {
        "a": "append",
        "u": "{strategy: upsert_by_key, key: [order], filter: '\"Unit Price\" > 0'}",
        "t": "{strategy: upsert_by_key_and_timestamp, key: [order], timestamp: Unit Price}",
        "d": "{strategy: delete_then_insert, key: [order]}",
        "p": "overwrite_by_partition\npartition_by: [order]",
        "s": "{strategy: scd2, key: [order]}\nprimary_key: [order]",
    }
    anywhere.write(
        {f"models/h/{name}.sql": model("select * from raw.incoming", f"write: {w}") for name, w in writes.items()}
    )
    anywhere.write({"seeds/raw/incoming.csv": "order,Unit Price\n1,1\n"}).run()
    anywhere.write({"seeds/raw/incoming.csv": "userId,order,Unit Price\nu,1,2\n"}).run()
    for name in writes:
        kept = [(1, 1, None)] if name in "as" else []
        assert anywhere.rows(f"h.{name}", '"order", "Unit Price", "userId"') == [*kept, (1, 2, "u")]


def test_filter_limits_the_stored_rows_that_are_looked_at(anywhere):
    filters = {
        "plain": "day >= 2",
        "text": "day >= 2 and length(''a in last(1)'') = 12",
        "last": "day in last(2)",
        "bare": "in last(2)",
        "latest": "latest",
        "value": "day = latest",
    }
    anywhere.write(
        {
            f"models/h/{name}.sql": model(
                "select * from raw.incoming",
                f"write: {{strategy: upsert_by_key, key: [id], filter: '{text}'}}\npartition_by: [day]",
            )
            for name, text in filters.items()
        }
    )
    feed(anywhere, ["1,1", "2,2", "3,3"], "id, day").run()
    feed(anywhere, ["1,4", "2,4", "3,4"], "id, day").run()
    left = {name: [id_ for (id_,) in anywhere.rows(f"h.{name} where day < 4", "id")] for name in filters}
    assert left == {"plain": [1], "text": [1], "last": [1], "bare": [1], "latest": [1, 2], "value": [1, 2]}


def test_query_reads_its_own_table(anywhere):
    sql = "select * from raw.incoming {% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
    history(anywhere, "write: append", sql)
    feed(anywhere, ["1,a"]).run()
    feed(anywhere, ["1,changed", "2,b"]).run()
    assert anywhere.rows("h.t") == [(1, "a"), (2, "b")]
    assert "--allow-destructive" in anywhere.fails("run", "--full-refresh")
    anywhere.run("t", "--full-refresh", "--allow-destructive")
    assert anywhere.rows("h.t") == [(1, "changed"), (2, "b")]
    assert anywhere.json("lineage", "t")["models"][0]["columns"][1]["filters"] == ["raw.incoming.id"]


def test_append_is_not_repeated_after_a_failed_run_or_under_one_run_id(anywhere):
    anywhere.sql("create schema raw; create table raw.events as select 1 as id")
    anywhere.write({"models/h/stamped.sql": "select id, now() as seen from raw.events"})
    history(
        anywhere, "write: append", "select id, seen, random() as luck, '{{ SL_CURRENT_TIME }}' as clock from stamped"
    )
    anywhere.write({"models/h/after.sql": table("select cast(id || 'x' as int) as n from t")})
    for minute in "12":
        anywhere.run("--now", f"2024-01-01T00:0{minute}", status=1)
    anywhere.write({"models/h/after.sql": table("select count(*) as n from t")}).run("--now", "2024-01-01T00:03")
    assert anywhere.rows("h.after") == [(1,)]
    for run_id in ("a", "a", "b"):
        anywhere.run("--run-id", run_id)
    assert anywhere.rows("h.after") == [(3,)]


def test_append_is_not_repeated_when_an_older_run_is_tried_again(project, monkeypatch):
    monkeypatch.setattr("headwater.runner.incremental.write._RUN_IDS_KEPT", 2)
    project.sql("create schema raw; create table raw.incoming as select 1 as id")
    history(project, "write: append")
    counts = []
    for run_id in ("a", "b", None, "a", "c", "b", "a"):
        project.run(*(["--run-id", run_id] if run_id else []))
        counts.append(len(project.rows("h.t")))
    assert counts == [1, 2, 3, 3, 4, 4, 5]


@pytest.mark.slow
def test_run_that_could_not_publish_has_not_succeeded_so_its_append_is_not_repeated(postgres):
    postgres.sql("create schema raw; create table raw.incoming as select 1 as id")
    history(postgres, "write: append").write({"models/h/v.sql": table("select 1 as a")}).run()
    postgres.sql("update raw.incoming set id = 2; create view theirs as select a from h.v")
    assert "nothing was published" in postgres.write({"models/h/v.sql": table("select 1 as b")}).fails("run")
    assert [run["ok"] for run in postgres.json("history")["runs"]] == [False, True]
    postgres.sql("drop view theirs")
    postgres.run()
    assert postgres.rows("h.t") == [(1,), (2,)]


@pytest.mark.slow
def test_history_under_its_own_name_stays_when_an_edit_is_promoted(anywhere):
    feed(history(anywhere, "write: append\nversioned: false"), ["1,a"]).run()
    anywhere.edit("models/h/t.sql", "select *", "select id, upper(v) as v")
    anywhere.apply("--env", "dev")
    anywhere.apply()
    assert (anywhere.kinds()["h.t"], anywhere.rows("h.t")) == ("table", [(1, "a")])
    feed(anywhere, ["2,b"]).run()
    assert anywhere.rows("h.t") == [(1, "a"), (2, "B")]


def test_append_of_other_rows_after_a_failed_run_is_made(anywhere):
    history(anywhere, "write: append").write({"models/h/after.sql": table("select cast(v as int) as n from t")})
    anywhere.write({"models/h/ids.sql": model("select id as rowid from raw.incoming", "write: append")})
    for rows in (["1,a"], ["2,a"], ["2,a"]):
        feed(anywhere, rows).run("--force", status=1)
    assert anywhere.rows("h.t", "id") == anywhere.rows("h.ids") == [(1,), (2,)]


def test_append_after_a_failed_run_tells_rows_apart_by_a_sign_or_a_swap(anywhere):
    columns = "id int, n decimal(9, 2), big bigint, whole decimal(30, 0)"
    anywhere.sql(f"create schema raw; create table raw.incoming ({columns})")
    history(anywhere, "write: append").write({"models/h/after.sql": table("select cast(id || 'x' as int) as n from t")})
    batches = [
        "(1, 5, 1, 1), (2, 7, 2, 1e25)",
        "(1, -5, 1, 1), (2, 7, 2, 1e25)",
        "(1, 7, 1, 1), (2, -5, 2, 1e25)",
        "(1, 7, 4294967296, 1), (2, -5, 2, 1e25)",
        "(1, 7, 4294967296, -1), (2, -5, 2, 1e25)",
    ]
    counts = []
    for rows in (*batches, batches[-1]):
        anywhere.sql(f"delete from raw.incoming; insert into raw.incoming values {rows}")
        anywhere.run("--now", "2024-01-01", status=1)
        counts.append(len(anywhere.rows("h.t")))
    assert counts == [2, 4, 6, 8, 10, 10]


def test_columns_are_added_kept_and_widened_under_readers(anywhere):
    history(anywhere, "write: append\ndescription: Kept.", "select cast(id as int) as id, v from raw.incoming")
    feed(anywhere, ["1,a"]).write({"models/h/reader.sql": "select id from t"}).run()
    history(anywhere, "write: append\ndescription: Kept.", "select 'x' as extra, id from raw.incoming")
    feed(anywhere, ["3000000000,b"]).run()
    assert anywhere.rows("h.t", "id, v, extra") == [(1, "a", None), (3000000000, None, "x")]
    feed(anywhere, ["1.25,c"]).run()
    history(anywhere, "write: append\ndescription: Kept.", "select null as extra, cast(7 as smallint) as id").run()
    assert anywhere.rows("h.reader") == [(1,), (Decimal("1.25"),), (7,), (3000000000,)]
    assert anywhere.comments("h.t") == {None: "Kept."}
    history(anywhere, "write: append", "select 'seven' as id")
    assert "which cannot hold the new" in anywhere.fails("run")
    assert anywhere.rows("h.t", "count(*)") == [(4,)]


@pytest.mark.parametrize(
    ("settings", "sql", "loss"),
    [
        (f"{UPSERT}\non_schema_change: all", "select id from raw.incoming", "drops the column `v`"),
        (f"{UPSERT}\ncolumns: {{id: {{type: smallint}}}}", "select * from raw.incoming", "narrows the column `id`"),
        (
            "write: {strategy: upsert_by_key, key: [v]}",
            "select * from raw.incoming",
            "changes its key from (id) to (v)",
        ),
        ("write: {strategy: scd2, key: [id]}", "select * from raw.incoming", "changes its strategy"),
        ("materialized: view", "select * from raw.incoming", "would no longer keep history"),
    ],
)
def test_losing_stored_data_is_named_and_needs_permission(anywhere, settings, sql, loss):
    feed(history(anywhere, UPSERT), ["1,a"]).run()
    feed(history(anywhere, settings, sql), ["2,b"])
    assert f"destructive: it {loss}" in anywhere.cli("plan").stdout
    assert loss in anywhere.fails("run")
    assert anywhere.rows("h.t") == [(1, "a")]
    anywhere.apply("--allow-destructive")
    anywhere.run()
    assert (2,) in anywhere.rows("h.t", "id")
    assert ("v" in anywhere.columns("h.t")) == ("drops" not in loss)


def test_schema_change_none_refuses_any_difference(anywhere):
    feed(history(anywhere, f"{UPSERT}\non_schema_change: none"), ["1,a"]).run()
    assert "`id` is " in feed(anywhere, ["1.5,a"]).fails("run")
    assert "differ from the stored ones: w" in feed(anywhere, ["1,a,b"], "id, v, w").fails("run")
    assert anywhere.rows("h.t") == [(1, "a")]


def test_plan_writes_no_rows_and_the_next_run_uses_the_new_logic(anywhere):
    feed(history(anywhere, "write: append"), ["1,a"]).write({"models/h/all.sql": table("select * from t")}).run()
    answer = history(anywhere, "write: append", "select id + 1 as id, v, 9 as nine from raw.incoming").apply()
    assert answer["changes"][0]["category"] == "forward_only"
    assert anywhere.rows("h.t") == anywhere.rows("h.all") == [(1, "a", None)]
    for _ in range(2):
        anywhere.run()
        assert anywhere.rows("h.all") == [(1, "a", None), (2, "a", 9)]
    anywhere.json("rollback")
    assert anywhere.rows("h.t") == [(1, "a"), (2, "a")]


@pytest.mark.parametrize("versioned", ["true", "false"])
@pytest.mark.slow
def test_dev_copies_before_it_writes_and_is_never_promoted(anywhere, versioned):
    anywhere.configure(f"versioned: {versioned}")
    feed(history(anywhere, "write: append"), ["1,a"]).write(
        {"models/h/n.sql": table("select sum(id) as n from t")}
    ).run()
    before = anywhere.objects("headwater%")
    anywhere.run("--env", "dev")
    assert (anywhere.rows("h__dev.t"), anywhere.objects("headwater%")) == ([(1, "a")], before)
    feed(anywhere, ["2,b"]).run("--env", "dev")
    assert (anywhere.rows("h__dev.n"), anywhere.rows("h.t")) == ([(3,)], [(1, "a")])
    anywhere.apply()
    assert (anywhere.rows("h.n"), anywhere.rows("h.t")) == ([(1,)], [(1, "a")])
    feed(anywhere, ["5,c"]).run()
    anywhere.json("env", "drop", "dev")
    assert (anywhere.rows("h.n"), anywhere.objects("%dev")) == ([(6,)], [])


def test_history_survives_switching_versioned_off_and_on(anywhere):
    history(anywhere, "write: append").write({"models/h/reader.sql": "select id from t"})
    for number, versioned in enumerate(("true", "false", "false", "true"), 1):
        anywhere.configure(f"versioned: {versioned}")
        feed(anywhere, [f"{number},a"]).run()
        assert anywhere.rows("h.reader") == [(id_,) for id_ in range(1, number + 1)]


@pytest.mark.parametrize("versioned", ["true", "false"])
def test_history_outlives_its_file_until_that_is_allowed(anywhere, versioned):
    anywhere.configure(f"versioned: {versioned}")
    feed(history(anywhere, UPSERT), ["1,a"]).run()
    anywhere.write({"models/h/t.sql": None})
    assert "its history stays" in anywhere.cli("run").stderr
    for rows in (["2,b"], ["3,c"]):
        feed(anywhere, rows).run()
    history(anywhere, UPSERT).run()
    assert anywhere.rows("h.t") == [(1, "a"), (3, "c")]
    anywhere.write({"models/h/t.sql": None}).run()
    anywhere.run("--allow-destructive")
    assert anywhere.objects("%h") == []


@pytest.mark.parametrize("versioned", ["true", "false"])
def test_history_moves_with_renamed_from(anywhere, versioned):
    anywhere.configure(f"versioned: {versioned}")
    feed(history(anywhere, UPSERT), ["1,a"]).run()
    anywhere.write(
        {"models/h/t.sql": None, "models/g/u.sql": model("select * from raw.incoming", f"{UPSERT}\nrenamed_from: h.t")}
    )
    feed(anywhere, ["2,b"]).run("--allow-destructive")
    anywhere.edit("models/g/u.sql", "\nrenamed_from: h.t", "")
    feed(anywhere, ["3,c"]).run("--allow-destructive")
    assert (anywhere.rows("g.u", "id"), anywhere.objects("h")) == ([(1,), (2,), (3,)], [])


def test_adopt_takes_over_tables_with_their_rows(anywhere):
    anywhere.sql(
        "create schema h; create table h.t as select 7 as id, 'old' as v; create view h.v as select 1 as x;"
        "create table h.plain as select 0 as n; create table h.snapshot as select 1 as id, 'old' as v, "
        "timestamp '2020-01-01' as since, cast(null as timestamp) as until"
    )
    feed(history(anywhere, UPSERT), ["1,a"])
    anywhere.write(
        {
            "models/h/v.sql": "select id from t",
            "models/h/plain.sql": table("select count(*) as n from raw.incoming"),
            "models/h/s.sql": model(
                "select * from raw.incoming", "write: {strategy: scd2, key: [id], valid_from: since, valid_to: until}"
            ),
        }
    )
    assert "headwater adopt" in anywhere.fails("run")
    anywhere.json("adopt")
    anywhere.json("adopt", "s", "--from", "h.snapshot")
    assert (anywhere.rows("h.t"), anywhere.rows("h.v"), anywhere.rows("h.plain")) == ([(7, "old")], [(7,)], [(0,)])
    assert built_tables(anywhere.run("--now", "2024-01-01")) == {"h.t", "h.plain", "h.s"}
    assert (anywhere.rows("h.v"), anywhere.rows("h.plain")) == ([(1,), (7,)], [(1,)])
    assert anywhere.rows("h.s", "v, until") == [("a", None), ("old", datetime(2024, 1, 1))]
    assert anywhere.rows("h.snapshot", "count(*)") == [(1,)]
    assert "nothing to adopt" in anywhere.fails("adopt")


def test_primary_key_is_checked_before_anything_is_published(anywhere):
    history(anywhere, "write: append\nprimary_key: [id]")
    anywhere.write(
        {"models/h/plain.sql": model("select * from raw.incoming", "materialized: table\nprimary_key: [id]")}
    )
    feed(anywhere, ["1,a"]).run()
    assert statuses(feed(anywhere, ["1,b"]).run(status=1))["h.t"] == "failed"
    assert statuses(feed(anywhere, [",b", "2,c"]).run(status=1))["h.plain"] == "failed"
    assert (anywhere.rows("h.t"), anywhere.rows("h.plain")) == ([(1, "a")], [(1, "b")])
    declared = "select count(*) from information_schema.table_constraints where constraint_type = 'PRIMARY KEY' and table_name like 'plain%'"
    assert anywhere.sql(declared)[0][0] >= 1
    feed(history(anywhere, "write: append"), ["1,c"]).run()
    assert anywhere.rows("h.t", "count(*)") == [(2,)]


def test_history_is_not_dropped_by_becoming_a_script(project):
    feed(history(project, "write: append"), ["1,a"]).run()
    assert "would no longer keep history" in history(project, "materialized: script", "select 1").fails("run")


def test_rows_that_came_during_a_retry_are_appended_by_the_next_run(project):
    feed(history(project, "write: append"), ["1,a"]).run("--run-id", "a")
    feed(project, ["2,b"]).run("--run-id", "a")
    project.run("--run-id", "b")
    assert project.rows("h.t", "id") == [(1,), (2,)]


def test_renamed_from_must_name_a_model_that_is_gone(project):
    feed(history(project, UPSERT), ["1,a"]).run()
    feed(project, ["2,b"]).write({"models/h/u.sql": model("select * from raw.incoming", f"{UPSERT}\nrenamed_from: t")})
    assert "h.u cannot take over the history of h.t" in project.fails("compile")
    project.write({"models/h/t.sql": None}).edit("models/h/u.sql", "from: t", "from: h.tt")
    assert "did you mean `h.t`" in project.fails("run")
    project.edit("models/h/u.sql", "from: h.tt", "from: t")
    project.run()
    assert project.rows("h.u", "id") == [(1,), (2,)]


def test_columns_without_equality_or_with_our_own_words_as_names_work(anywhere):
    sql = "select id as ended, id as starts, cast('{\"v\": ' || v || '}' as json) as place from raw.incoming"
    history(anywhere, "write: {strategy: scd2, key: [ended], deduplicate: rows}", sql)
    for rows in (["1,1", "1,1"], ["1,1"], ["1,2"]):
        feed(anywhere, rows).run()
    assert anywhere.rows("h.t", "count(*)") == [(2,)]


def test_safeguard_added_to_an_append_does_not_append_again(project):
    feed(history(project, "write: append"), ["1,a"]).run()
    answer = history(project, "write: append\nprotected: true\non_schema_change: none\nprimary_key: [id]").run()
    assert (built_tables(answer), project.rows("h.t")) == (set(), [(1, "a")])


def test_placeholder_column_takes_the_type_of_its_first_values(anywhere):
    history(anywhere, UPSERT, "select 1 as id, null as v").run()
    history(anywhere, UPSERT, "select 2 as id, date '2024-01-01' as \"V\"").write(
        {"models/h/r.sql": 'select "V" from t'}
    ).run()
    assert anywhere.rows("h.r") == [(None,), (datetime(2024, 1, 1).date(),)]


def test_columns_that_lineage_does_not_know_are_dropped_when_allowed(anywhere):
    settings = "write: append\non_schema_change: all\nparse: false"
    history(anywhere, settings, "select 1 as id, 2 as v").run()
    assert "would drop the column `v`" in history(anywhere, settings, "select 3 as id").fails("run")
    anywhere.run("--allow-destructive")
    anywhere.run("--force")
    assert anywhere.rows("h.t") == [(1,), (3,), (3,)]


def test_history_that_a_rollback_undid_stays_and_blocks_nothing(project):
    feed(history(project, "materialized: table"), ["1,a"]).run()
    history(project, "write: append").run()
    project.json("rollback")
    feed(history(project, "materialized: table"), ["2,b"]).run()
    history(project, "write: append").run()
    assert project.rows("h.t", "id") == [(1,), (2,)]
    project.write({"models/h/t.sql": None}).run()
    assert "destructive: it drops its history" in project.cli("plan", "--allow-destructive").stdout


def test_rollback_of_a_rename_gives_the_history_back(project):
    feed(history(project, UPSERT), ["1,a"]).run()
    project.write(
        {"models/h/t.sql": None, "models/h/u.sql": model("select * from raw.incoming", f"{UPSERT}\nrenamed_from: t")}
    ).run()
    project.json("rollback")
    feed(history(project, UPSERT), ["2,b"]).write({"models/h/u.sql": None}).run("--allow-destructive")
    assert project.rows("h.t", "id") == [(1,), (2,)]


def test_rows_of_a_plan_that_failed_do_not_become_history_under_other_code(project):
    history(project, "write: append", "select 1 as id").write(
        {"models/h/z.sql": table("select error('no') as x")}
    ).apply(status=1)
    history(project, "write: append", "select 100 as id").write({"models/h/z.sql": None}).apply()
    assert (project.rows("h.t"), len(project.stored("h.t"))) == ([(100,)], 2)


def test_changes_prints_rows_of_many_parts_as_query_prints_them_at_once(anywhere):
    wide = ", ".join(f"{n} as c{n}" for n in range(250))
    sql = f"select i as id, repeat('=', i) as grows, {wide} from generate_series(1, 250) as t(i)"
    history(anywhere, "write: {strategy: scd2, key: [id]}", sql).run()
    assert [len(part.rows) > 0 for part in Project(anywhere.root).changes_in_parts("t")].count(True) > 1
    whole = "select *, 'inserted' as change from h.t order by id"
    assert Project(anywhere.root).changes("t") == Project(anywhere.root).query(whole)
    for output_format in ("table", "csv", "json"):
        parts, once = (
            anywhere.cli(*asked, "--format", output_format) for asked in (("changes", "t"), ("query", whole))
        )
        assert (parts.exit_code, parts.stdout, parts.stderr) == (0, once.stdout, once.stderr)
