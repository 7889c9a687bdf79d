"""Intervals and adopted rows outlive the source rows that they were made from."""

from datetime import date
from decimal import Decimal

import pytest

from tests.workbench import model, statuses, table

BETWEEN = "where ts >= '{{ start_time }}' and ts < '{{ end_time }}'"
BY_DAY = "incremental: {time_column: day, start: 2024-01-01}"
DAILY = f"select cast(ts as date) as day, page, sum(n) as n from events {BETWEEN} group by 1, 2"
NOW = ("--now", "2024-01-06")
PURGE = "delete from raw.events where ts < '2024-01-04'"


def five_days(project, sql=DAILY, settings=BY_DAY, staging="view"):
    project.sql("create schema raw; create table raw.events (ts timestamp, page varchar(50), n int)")
    project.sql("insert into raw.events values " + ", ".join(f"('2024-01-0{n} 09:00', 'p{n}', {n})" for n in range(1, 6)))  # fmt: skip
    project.write({"models/m/events.sql": model("select * from raw.events", f"materialized: {staging}")})
    project.write({"models/m/daily.sql": model(sql, settings)}).run(*NOW)
    return project


def days(project, name="m.daily"):
    return [day.day for (day,) in project.rows(name, "day")]


def test_a_wider_source_type_keeps_the_days_also_when_each_model_has_its_own_run(anywhere):
    five_days(anywhere, staging="table")
    anywhere.sql(f"{PURGE}; alter table raw.events alter n type decimal(10, 2)")
    anywhere.sql("insert into raw.events values ('2024-01-06 09:00', 'p6', 6.5)")
    for name in ("m.events", "daily"):
        anywhere.run(name, "--now", "2024-01-07")
    assert anywhere.rows("m.daily", "n") == [(1,), (2,), (3,), (4,), (5,), (Decimal("6.5"),)]


@pytest.mark.parametrize("more", ["", "\nparse: false\ndepends_on: [m.events]"])
def test_a_sources_new_column_is_added_to_a_model_that_reads_all(project, more):
    five_days(project, f"select cast(ts as date) as day, * from m.events {BETWEEN}", BY_DAY + more)
    project.sql(f"{PURGE}; alter table raw.events add column os text")
    project.sql("insert into raw.events values ('2024-01-06 09:00', 'p6', 6, 'bsd')")
    project.run("--now", "2024-01-07")
    assert project.rows("m.daily", "n, os") == [*((n, None) for n in range(1, 6)), (6, "bsd")]


def test_a_column_that_the_source_drops_keeps_its_values_or_is_refused(project):
    five_days(project, f"select cast(ts as date) as day, * from events {BETWEEN}", f"{BY_DAY}\non_schema_change: all")
    project.sql(f"{PURGE}; alter table raw.events drop column page")
    assert "drops the column `page`" in project.fails("run", *NOW)
    project.edit("models/m/daily.sql", "on_schema_change: all", "")
    project.apply("--forward-only", *NOW)
    assert project.rows("m.daily", "page") == [(f"p{n}",) for n in range(1, 6)]


def test_a_sources_new_type_does_not_repeat_an_append(project):
    project.configure("sources: {raw.log: {loaded_at: id}}").sql("create schema raw; create table raw.log as select 1 as id")  # fmt: skip
    project.write({"models/m/log.sql": model("select id from raw.log", "write: append")}).run()
    project.sql("alter table raw.log alter id type bigint")
    for _ in range(2):
        project.run()
    assert project.rows("m.log") == [(1,)]


@pytest.mark.slow
@pytest.mark.parametrize("runs", [["m.*"], ["m.events", "m.daily"]])
def test_a_type_that_is_declared_for_a_file_is_an_edit_and_one_that_the_file_brings_is_not(project, runs):
    def codes(columns):
        project.configure(f"sources: {{raw.events: {{path: events.csv, columns: {columns}}}}}")
        for selector in runs:
            project.run(selector, *NOW)
        return [code for (code,) in project.rows("m.daily", "code")]

    files = {
        "events.csv": "ts,code,n\n2024-01-01 09:00,1.25,1\n2024-01-02 09:00,1.5,2\n",
        "models/m/events.sql": table("select * from raw.events"),
        "models/m/daily.sql": model(f"select ts as day, cast(code as text) as code, n from m.events {BETWEEN}", BY_DAY),
    }
    project.write(files)
    as_text = "{code: {type: text}}"
    assert [codes(each) for each in ("{}", as_text, "{}", as_text)] == [["1.25", "1.50"], ["1.25", "1.5"]] * 2
    project.write({"events.csv": "ts,code,n\n2024-01-02 09:00,1.5,2\n2024-01-03 09:00,2,0.5\n"})
    assert codes(as_text) == ["1.25", "1.5", "2"]


EDITS = {
    "a column": ("models/m/daily.sql", "sum(n)", "sum(n * 2)"),
    "a filter": ("models/m/daily.sql", " group by", " and n > 0 group by"),
    "a parent": ("models/m/events.sql", "from raw.events", "from raw.events where n > 0"),
    "the start": ("models/m/daily.sql", "2024-01-01", "2024-01-04"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_backfill_over_purged_days_is_refused_and_the_ways_on_work(anywhere, edit):
    five_days(anywhere).sql(PURGE)
    anywhere.edit(*EDITS[edit])
    said = anywhere.fails("run", *NOW)
    assert "3 of its intervals, from 2024-01-01 00:00:00 to 2024-01-04 00:00:00" in said
    assert "--forward-only" in said
    assert days(anywhere) == [1, 2, 3, 4, 5]
    if edit == "a column":
        anywhere.apply("--forward-only", *NOW)
        assert days(anywhere) == [1, 2, 3, 4, 5]
    else:
        anywhere.run("--allow-destructive", *NOW)
        assert days(anywhere) == [4, 5]


@pytest.mark.slow
def test_purged_days_are_not_lost_by_promotion_a_full_refresh_a_range_or_another_kind(project):
    five_days(project).sql(PURGE)
    for flags in (["--full-refresh"], ["--start", "2024-01-02", "--end", "2024-01-05"]):
        assert "no longer have the rows" in project.fails("run", "daily", *flags, *NOW)
    project.edit(*EDITS["a column"])
    project.run("--env", "dev", *NOW)
    assert "no longer have the rows" in project.fails("plan", "--yes", *NOW)
    project.write({"models/m/daily.sql": table(DAILY.replace(BETWEEN, ""))})
    assert "no longer have the rows" in project.fails("run", *NOW)
    assert days(project) == [1, 2, 3, 4, 5]


def test_a_refused_range_does_not_stop_the_runs_after_it(project):
    five_days(project).sql(PURGE)
    project.fails("run", "daily", "--start", "2024-01-01", "--end", "2024-01-03", *NOW)
    project.sql("insert into raw.events values ('2024-01-06 09:00', 'p6', 6)")
    project.run("--now", "2024-01-07")
    assert days(project) == [1, 2, 3, 4, 5, 6]


def test_a_lookback_leaves_the_days_that_are_purged_in_whole_or_in_part(anywhere):
    five_days(anywhere, settings=BY_DAY.replace("}", ", lookback: 4}"))
    anywhere.sql("insert into raw.events values ('2024-01-04 20:00', 'late', 4), ('2024-01-06 09:00', 'p6', 6)")
    anywhere.run("--now", "2024-01-07")
    anywhere.sql("delete from raw.events where ts < '2024-01-04 12:00'; update raw.events set n = 50 where n = 5")
    assert "keeps them as they are" in anywhere.cli("run", "--now", "2024-01-08").stderr
    assert anywhere.rows("m.daily", "n") == [(1,), (2,), (3,), (4,), (4,), (6,), (50,)]


def test_a_purge_is_seen_where_a_calendar_still_gives_each_day_a_row(project):
    spine = "from range(date '{{ start_date }}', date '{{ end_date }}', interval 1 day) t(d)"
    five_days(project, f"select d::date as day, sum(n) as n {spine} left join events on ts::date = d group by 1")
    project.sql(PURGE)
    project.edit(*EDITS["a column"])
    assert "no longer have the rows" in project.fails("run", *NOW)
    assert project.rows("m.daily", "n") == [(n,) for n in range(1, 6)]


def test_an_edit_or_a_correction_may_empty_days_that_the_source_still_has(anywhere):
    five_days(anywhere).edit("models/m/events.sql", "from raw.events", "from raw.events where n > 1")
    anywhere.run(*NOW)
    assert days(anywhere) == [2, 3, 4, 5]
    anywhere.sql("delete from raw.events where n = 3")
    anywhere.run("daily", "--start", "2024-01-03", "--end", "2024-01-04", *NOW)
    assert days(anywhere) == [2, 4, 5]


def test_a_child_is_backfilled_from_a_parent_that_kept_the_purged_days(project):
    five_days(project)
    child = "select day, n from daily where day >= '{{ start_date }}' and day < '{{ end_date }}'"
    project.write({"models/m/child.sql": model(child, BY_DAY)}).run(*NOW)
    project.sql(PURGE)
    project.write({"models/m/child.sql": model(f"{child} and n <> 2", BY_DAY)}).run(*NOW)
    assert days(project, "m.child") == [1, 3, 4, 5]


def test_intervals_stay_when_the_file_goes_and_are_there_when_it_returns(project):
    five_days(project).sql(PURGE)
    text = (project.root / "models/m/daily.sql").read_text()
    project.write({"models/m/daily.sql": None}).run(*NOW)
    project.write({"models/m/other.sql": "select 1 as n"}).run(*NOW)
    project.write({"models/m/daily.sql": text}).run(*NOW)
    assert days(project) == [1, 2, 3, 4, 5]


def test_adopted_rows_are_not_replaced_by_a_backfill(anywhere):
    anywhere.sql("create schema raw; create schema m; create table raw.events as select timestamp '2024-01-01' as ts, 'p' as page, 1 as n")  # fmt: skip
    anywhere.sql("create table m.daily as select date '2024-01-01' + 0 as day, 'p' as page, 70 as n union all select date '2024-01-02', 'p', 5")  # fmt: skip
    anywhere.write({"models/m/daily.sql": model(DAILY.replace("events", "raw.events"), BY_DAY)})
    anywhere.json("adopt", "--now", "2024-01-02")
    anywhere.edit(*EDITS["a column"])
    assert "drops the rows that it adopted" in anywhere.fails("run", "--now", "2024-01-02")
    assert statuses(anywhere.apply("--forward-only", "--now", "2024-01-02")) == {"m.daily": "built"}
    assert (date(2024, 1, 1), 70) in anywhere.rows("m.daily", "day, n")


def test_a_source_column_that_becomes_text_is_followed(anywhere):
    five_days(anywhere, f"select cast(ts as date) as day, n from events {BETWEEN}", staging="table")
    anywhere.sql(f"{PURGE}; alter table raw.events alter n type text; insert into raw.events values ('2024-01-06', 'p', 'A6')")  # fmt: skip
    anywhere.run("--now", "2024-01-07")
    assert [n for (n,) in anywhere.rows("m.daily", "n")] == ["1", "2", "3", "4", "5", "A6"]


def test_a_source_change_is_followed_after_an_edit_upstream_that_spared_the_model(project):
    five_days(project, staging="table").edit("models/m/events.sql", "select *", "select *, 1 as one")
    project.run("m.events", *NOW)
    project.sql(f"{PURGE}; alter table raw.events alter page type int using 1")
    project.run(*NOW)
    assert days(project) == [1, 2, 3, 4, 5]


def test_a_purge_that_spares_some_rows_of_each_day_is_seen(anywhere):
    five_days(anywhere).sql("insert into raw.events select ts, page, 100 from raw.events")
    anywhere.run("--full-refresh", *NOW)
    anywhere.sql(f"{PURGE} and n = 100")
    anywhere.edit("models/m/daily.sql", "as n", "as n, 1 as one")
    assert "behind 3 of its intervals" in anywhere.fails("run", *NOW)


def test_a_stray_old_row_does_not_hide_a_purge_from_a_range(project):
    five_days(project).sql(f"{PURGE}; insert into raw.events values ('1970-01-01', 'p', 0)")
    assert "behind 3 of its intervals" in project.fails("run", "daily", "--start", "2024-01-01", *NOW)


def test_a_date_that_rows_may_lack_is_no_sign_of_a_purge(project):
    project.sql("create table main.pages as select 'p' as name, date '2024-01-02' as closed union all select 'q', null")
    five_days(project, DAILY.replace(" group by", " and not exists (from pages where name = page and closed < ts) group by"))  # fmt: skip
    project.sql("update main.pages set closed = null")
    project.edit(*EDITS["a column"])
    project.run(*NOW)
    assert project.rows("m.daily", "n") == [(2 * n,) for n in range(1, 6)]


def test_days_that_only_the_undone_release_built_outlive_a_rollback(anywhere):
    five_days(anywhere).edit(*EDITS["a column"])
    anywhere.run(*NOW)
    anywhere.sql("insert into raw.events values ('2024-01-06', 'p', 6), ('2024-01-07', 'p', 7)")
    anywhere.run("--now", "2024-01-08")
    anywhere.sql("delete from raw.events where n < 7")
    anywhere.json("rollback")
    anywhere.run("--now", "2024-01-08")
    assert anywhere.rows("m.daily", "day, n")[4:] == [(date(2024, 1, day), n) for day, n in ((5, 5), (6, 12), (7, 7))]


@pytest.mark.parametrize("selection", [[], ["m.daily"]])
def test_the_first_run_of_a_script_upstream_keeps_adopted_rows(anywhere, selection):
    anywhere.sql("create schema raw; create table raw.events as select date '2024-01-02' as day")
    anywhere.sql("create schema m; create table m.daily as select day - 1 as day from raw.events")
    anywhere.sql("insert into m.daily select day from raw.events")
    query = "select day from raw.events where day >= '{{ start_date }}' and day < '{{ end_date }}'"
    settings = "incremental: {time_column: day, start: 2024-01-01}\ndepends_on: [m.prepare]"
    anywhere.write(
        {
            "models/m/prepare.sql": model("select 1", "materialized: script"),
            "models/m/daily.sql": model(query, settings),
        }
    )
    anywhere.json("adopt", *selection, "--now", "2024-01-02")
    anywhere.apply("--now", "2024-01-02")

    assert statuses(anywhere.run("--now", "2024-01-04"))["m.prepare"] == "built"
    assert anywhere.rows("m.daily") == [(date(2024, 1, 1),), (date(2024, 1, 2),)]


def test_the_latest_adopted_interval_is_not_written_again_from_a_purged_source(anywhere):
    anywhere.sql("create schema raw; create table raw.events as select date '2024-01-03' as day")
    anywhere.sql("create schema m; create table m.daily as select date '2024-01-01' as day")
    query = "select day from raw.events where day >= '{{ start_date }}' and day < '{{ end_date }}'"
    anywhere.write({"models/m/daily.sql": model(query, BY_DAY)}).json("adopt", "--now", "2024-01-02")

    for now in ("2024-01-04", "2024-01-05"):
        anywhere.run("--now", now)
        assert anywhere.rows("m.daily") == [(date(2024, 1, 1),), (date(2024, 1, 3),)]


def test_a_lookback_keeps_a_purged_day_that_starts_within_an_hour(anywhere):
    anywhere.sql("create schema raw; create table raw.events (ts timestamp, n int)")
    rows = (f"('2024-01-0{n} {'00:45' if n < 4 else '09:00'}', {n})" for n in range(1, 6))
    anywhere.sql(f"insert into raw.events values {', '.join(rows)}")
    by_day = "incremental: {time_column: ts, start: '2024-01-01 00:30', lookback: 5}"
    anywhere.write({"models/m/daily.sql": model(f"select ts, n from raw.events {BETWEEN}", by_day)})
    anywhere.run("--now", "2024-01-06T01:00")
    anywhere.sql(PURGE)
    anywhere.run("--now", "2024-01-07T01:00")
    assert anywhere.rows("m.daily", "n") == [(n,) for n in range(1, 6)]
