"""Tables by interval: each stretch of time is there once."""

import random
from datetime import date, datetime, timedelta

import pytest

from tests.workbench import built_tables, model, statuses, table

BETWEEN = "where ts >= '{{ start_time }}' and ts < '{{ end_time }}'"
DAILY = f"select cast(ts as date) as day, sum(n) as n from raw.events {BETWEEN} group by 1"


def events(project, *rows, type_="timestamp"):
    project.sql(f"create schema if not exists raw; create table if not exists raw.events (ts {type_}, n int)")
    project.sql("insert into raw.events values " + ", ".join(f"('{ts}', {n})" for ts, n in rows))
    return project


def by_day(sql=DAILY, options="", more=""):
    return model(sql, f"incremental: {{time_column: day, start: 2024-01-01{options}}}\n{more}")


def totals(project, name="m.daily"):
    return {day.day: n for day, n in project.rows(name, "day, n")}


def intervals(answer, name="m.daily"):
    return [
        (start[5:10], end[5:10])
        for each in answer["models"]
        if each["name"] == name
        for start, end in each["intervals"]
    ]


def test_run_builds_missing_complete_intervals_and_the_lookback(anywhere):
    events(anywhere, *((f"2024-01-0{day} 15:00", day) for day in range(1, 8)))
    anywhere.write(
        {
            "models/m/daily.sql": by_day(options=", lookback: 1", more="refresh: full"),
            "models/m/all.sql": table("select sum(n) as n from daily"),
        }
    )
    assert intervals(anywhere.run("--now", "2024-01-04T23:59:59")) == [("01-01", "01-04")]
    assert built_tables(anywhere.run("--now", "2024-01-04T23:59:59")) == set()
    events(anywhere, ("2024-01-02", 100), ("2024-01-03", 100))
    assert intervals(anywhere.run("--now", "2024-01-06")) == [("01-03", "01-06")]
    assert (totals(anywhere), anywhere.rows("m.all")) == ({1: 1, 2: 2, 3: 103, 4: 4, 5: 5}, [(115,)])


@pytest.mark.parametrize("type_", ["timestamp", "timestamptz"])
@pytest.mark.parametrize("zone", ["UTC", "America/Chicago"])
@pytest.mark.slow
def test_any_batches_equal_one_query_across_a_change_of_the_clocks(anywhere, type_, zone):
    rng = random.Random(zone + type_)
    start = datetime(2024, 11, 2)
    offset = "+00" * (type_ == "timestamptz")
    times = [start + timedelta(minutes=30 * number) for number in range(12, 96)] + [
        start + timedelta(days=1, microseconds=-1)
    ]
    events(anywhere, *((f"{time}{offset}", number) for number, time in enumerate(times)), type_=type_)
    anywhere.configure(f"timezone: {zone}")
    shapes = {"hourly": "every: hour, batch_size: 1", "sevens": "every: hour, batch_size: 7", "daily": "batch_size: 1"}
    anywhere.write(
        {
            f"models/m/{name}.sql": model(
                f"select * from raw.events {BETWEEN}", f"incremental: {{time_column: ts, start: '2024-11-02', {shape}}}"
            )
            for name, shape in shapes.items()
        }
    )
    anywhere.write(
        {
            "models/m/unfiltered.sql": model(
                "select * from raw.events", "incremental: {time_column: ts, start: '2024-11-02', batch_size: 1}"
            )
        }
    )
    for hours in (*sorted(rng.sample(range(60), 2)), 30.5, 31, 55):
        anywhere.run("--now", (start + timedelta(hours=hours)).isoformat())
    for name in (*shapes, "unfiltered"):
        assert anywhere.rows(f"m.{name}", "n") == anywhere.rows("raw.events", "n"), name


def test_months_are_cut_on_the_calendar(project):
    events(project, ("2024-02-29 23:59:59", 1), ("2024-03-01", 2))
    project.write({"models/m/daily.sql": by_day(options=", every: month, batch_size: 1")})
    assert intervals(project.run("--now", "2024-03-31")) == [("01-01", "03-01")]
    assert project.rows("m.daily") == [(date(2024, 2, 29), 1)]


def test_failed_batch_keeps_old_rows_and_is_resumed(anywhere):
    events(anywhere, *((f"2024-01-0{day}", day) for day in range(1, 6)), ("2024-01-03", -99))
    fragile = DAILY.replace("sum(n)", "sum(case when n < 0 then cast(n || 'x' as int) else n end)")
    anywhere.write({"models/m/daily.sql": by_day(fragile, ", batch_size: 1, lookback: 1")})
    assert intervals(anywhere.run("--now", "2024-01-05", status=1)) == [("01-01", "01-03")]
    anywhere.sql("delete from raw.events where n < 0")
    assert intervals(anywhere.run("--now", "2024-01-05")) == [("01-02", "01-05")]
    events(anywhere, ("2024-01-04", -99)).run("--now", "2024-01-06", status=1)
    assert totals(anywhere) == {1: 1, 2: 2, 3: 3, 4: 4}


@pytest.mark.slow
def test_late_data_is_taken_in_here_and_downstream(anywhere):
    events(anywhere, *((f"2024-01-0{day}", day) for day in range(1, 4)))
    reading = "select * from daily where day >= '{{ start_date }}' and day < '{{ end_date }}'"
    anywhere.write(
        {
            "models/m/daily.sql": by_day(),
            "models/m/next.sql": by_day(reading),
            "models/m/appended.sql": by_day(reading, more="write: append"),
            "models/m/guarded.sql": by_day(reading, more="protected: true"),
            "models/m/all.sql": table("select sum(n) as n from m.next"),
        }
    ).run("--now", "2024-01-04")
    events(anywhere, ("2024-01-02", 100), ("2024-01-03", 100))
    again = ("--start", "2024-01-02", "--end", "2024-01-03", "--now", "2024-01-09")
    anywhere.run("--env", "dev", *again)
    assert (totals(anywhere, "m__dev.next")[2], totals(anywhere)[2]) == (102, 2)
    assert len(anywhere.run("daily", *again)["warnings"]) == 2
    assert (totals(anywhere, "m.next"), anywhere.rows("m.all")) == ({1: 1, 2: 102, 3: 3}, [(106,)])
    assert totals(anywhere, "m.appended") == totals(anywhere, "m.guarded") == {1: 1, 2: 2, 3: 3}
    assert "is protected" in anywhere.fails("run", "guarded", *again)
    assert "is protected" in anywhere.fails("run", "guarded", "--full-refresh", "--allow-destructive")
    assert "--start is not before --end" in anywhere.fails("run", "--start", "2024-01-03", "--end", "2024-01-02")


def test_reader_waits_for_its_parents_intervals(project):
    events(project, *((f"2024-01-0{day}", day) for day in range(1, 6)))
    project.write(
        {
            "models/m/daily.sql": by_day(),
            "models/m/view.sql": "select * from daily",
            "models/m/next.sql": by_day("select * from m.view"),
        }
    )
    project.run("--now", "2024-01-03")
    [waiting] = project.run("next", "--now", "2024-01-06")["models"]
    assert (waiting["status"], waiting["reason"]) == ("unchanged", "waits for its parents")
    project.run("--now", "2024-01-06")
    assert totals(project, "m.next") == {day: day for day in range(1, 6)}


@pytest.mark.slow
def test_new_logic_is_backfilled_in_dev_and_promoted_or_applied_forward_only(anywhere):
    events(anywhere, *((f"2024-01-0{day}", day) for day in range(1, 5)))
    anywhere.write({"models/m/daily.sql": by_day(), "models/m/days.sql": table("select day from daily")}).run(
        "--now", "2024-01-03"
    )
    anywhere.edit("models/m/daily.sql", "sum(n)", "sum(n) * 10")
    assert "backfill 2024-01-01 to 2024-01-03" in anywhere.cli("plan", "--now", "2024-01-03").stdout
    assert built_tables(anywhere.apply("--env", "dev", "--now", "2024-01-03")) == {"m.daily"}
    assert statuses(anywhere.apply("--now", "2024-01-03")) == {"m.daily": "reused", "m.days": "unchanged"}
    anywhere.run("--env", "dev", "--now", "2024-01-05")
    assert totals(anywhere) == {1: 10, 2: 20}
    anywhere.edit("models/m/daily.sql", "* 10", "* 100")
    assert anywhere.apply("--forward-only", "--now", "2024-01-05")["changes"][0]["category"] == "forward_only"
    assert totals(anywhere) == {1: 10, 2: 20}
    anywhere.run("--now", "2024-01-04")
    assert totals(anywhere) == {1: 10, 2: 20, 3: 300}
    anywhere.run("--full-refresh", "--now", "2024-01-04")
    assert totals(anywhere) == {1: 100, 2: 200, 3: 300}


def test_rollback_returns_to_the_old_table_and_its_ledger(project):
    events(project, *((f"2024-01-0{day}", day) for day in range(1, 5)))
    project.write({"models/m/daily.sql": by_day()}).run("--now", "2024-01-03")
    project.write({"models/m/daily.sql": by_day(DAILY.replace("sum(n)", "0"))}).run("--now", "2024-01-04")
    project.json("rollback")
    assert intervals(project.write({"models/m/daily.sql": by_day()}).run("--now", "2024-01-05")) == [("01-03", "01-05")]
    assert (totals(project), len(project.stored("m.daily"))) == ({1: 1, 2: 2, 3: 3, 4: 4}, 2)


def test_model_whose_first_interval_is_not_over_is_published_empty(anywhere):
    events(anywhere, ("2024-01-01", 1)).write({"models/m/daily.sql": by_day()}).run("--now", "2024-01-01T12:00")
    assert (anywhere.columns("m.daily"), totals(anywhere)) == (["day", "n"], {})
    anywhere.run("--now", "2024-01-02")
    assert totals(anywhere) == {1: 1}


def test_adopted_table_goes_on_from_its_latest_interval(anywhere):
    events(anywhere, *((f"2024-01-0{day}", day) for day in range(1, 5)))
    anywhere.sql(
        "create schema m; create table m.daily as select cast(ts as date) as day, 0 as n from raw.events where n < 3"
    )
    anywhere.write({"models/m/daily.sql": by_day()}).json("adopt", "--now", "2024-01-05")
    anywhere.run("--now", "2024-01-05")
    assert totals(anywhere) == {1: 0, 2: 2, 3: 3, 4: 4}


@pytest.mark.parametrize("stray", ["2042-01-01", "9999-12-31"])
def test_adopted_row_of_a_day_to_come_does_not_count_the_days_before_it_as_done(anywhere, stray):
    events(anywhere, *((f"2024-01-0{day}", day) for day in range(1, 5)))
    anywhere.sql("create schema m; create table m.daily (day date, n int)")
    anywhere.sql(f"insert into m.daily values ('2024-01-01', 1), ('{stray}', 9)")
    anywhere.write({"models/m/daily.sql": by_day(more="write: append")})
    assert f"has rows up to {stray}" in anywhere.fails("adopt", "--now", "2024-01-05")
    anywhere.write({"models/m/daily.sql": by_day()}).json("adopt", "--now", "2024-01-05")
    anywhere.run("--now", "2024-01-05")
    assert anywhere.rows("m.daily", "n") == [(1,), (2,), (3,), (4,), (9,)]


def test_another_build_of_a_clock_column_upstream_is_new_data_not_new_logic(project):
    events(project, ("2024-01-01", 1), ("2024-01-02", 2))
    project.write(
        {
            "models/m/audited.sql": table("select cast(ts as date) as day, n, now() as seen from raw.events"),
            "models/m/v.sql": "select * from audited",
            "models/m/daily.sql": by_day("select * from v"),
        }
    )
    project.run("--now", "2024-01-02")
    project.sql("delete from raw.events where n = 1")
    answer = project.run("--now", "2024-01-03")
    assert (intervals(answer), answer["changes"], totals(project)) == ([("01-02", "01-03")], [], {1: 1, 2: 2})


def test_table_keeps_its_rows_when_it_is_renamed_or_no_longer_protected(project):
    events(project, ("2024-01-01", 1), ("2024-01-02", 2)).write(
        {"models/m/old.sql": by_day(more="protected: true")}
    ).run("--now", "2024-01-03")
    events(project, ("2024-01-01", 10), ("2024-01-02", 10)).write({"models/m/old.sql": by_day()})
    project.run("old", "--start", "2024-01-02", "--now", "2024-01-03")
    project.write({"models/m/old.sql": None, "models/m/daily.sql": by_day(more="renamed_from: m.old")}).run(
        "--now", "2024-01-03"
    )
    assert totals(project) == {1: 1, 2: 12}


def test_range_that_failed_downstream_is_done_by_the_next_run(project):
    fragile = (
        "select day, case when (select count(*) from gate) = 0 then n else cast(n || 'x' as int) end as n from daily"
    )
    project.sql("create table gate (x int)")
    events(project, ("2024-01-01", 1)).write(
        {"models/m/daily.sql": by_day(), "models/m/next.sql": by_day(fragile)}
    ).run("--now", "2024-01-03")
    events(project, ("2024-01-01", 10)).sql("insert into gate values (1)")
    project.run("--start", "2024-01-01", "--end", "2024-01-02", "--now", "2024-01-03", status=1)
    project.sql("delete from gate")
    assert intervals(project.run("--now", "2024-01-03"), "m.next") == [("01-01", "01-02")]
    assert totals(project, "m.next") == {1: 11}


def test_no_interval_is_done_from_a_table_that_has_not_read_it_yet(project):
    project.configure("sources: {raw.events: {loaded_at: ts}}")
    events(project, ("2024-01-01", 1)).write(
        {
            "models/m/copy.sql": table("select * from raw.events"),
            "models/m/next.sql": table("select * from copy"),
            "models/m/daily.sql": by_day(DAILY.replace("raw.events", "m.next")),
        }
    )
    project.run("--now", "2024-01-02T06:00")
    assert intervals(project.run("daily", "--now", "2024-01-03")) == [("01-02", "01-03")]
    events(project, ("2024-01-03", 3)).edit("models/m/daily.sql", "sum(n)", "sum(n) * 10")
    assert intervals(project.apply("--now", "2024-01-04")) == [("01-01", "01-02")]
    assert intervals(project.run("next", "daily", "--force", "--now", "2024-01-04")) == []
    project.run("--now", "2024-01-04")
    assert totals(project) == {1: 10, 3: 30}


def test_backfill_is_not_promoted_over_newer_data(project):
    old, new = by_day(options=", lookback: 2"), by_day(DAILY.replace("sum(n)", "sum(n) * 10"), ", lookback: 2")
    events(project, ("2024-01-01", 1)).write({"models/m/daily.sql": old}).run("--now", "2024-01-02")
    project.write({"models/m/daily.sql": new}).apply("--env", "dev", "--now", "2024-01-03")
    events(project, ("2024-01-01", 1)).write({"models/m/daily.sql": old}).run("--now", "2024-01-03")
    project.write({"models/m/daily.sql": new}).apply("--now", "2024-01-03")
    assert totals(project) == {1: 20}


def test_history_by_interval_does_not_change_its_clock_or_its_kind_in_passing(project):
    events(project, ("2024-01-01", 1)).write({"models/m/daily.sql": by_day(more="write: append")}).run(
        "--now", "2024-01-03"
    )
    project.configure("timezone: America/Chicago")
    assert "--allow-destructive" in project.fails("run", "--now", "2024-01-04")
    project.configure("")
    assert "--allow-destructive" in project.write(
        {"models/m/daily.sql": model("select 1 as n", "write: append")}
    ).fails("run")


def test_the_current_interval_follows_its_source_through_promotions(project):
    def edit(value):
        settings = "incremental: {time_column: seen, start: 2024-01-01, include_current: true}"
        return project.write({"models/m/a.sql": model(f"select seen, {value} as v from raw.e", settings)})

    project.sql("create schema raw; create table raw.e (seen timestamp)")
    project.sql("insert into raw.e values ('2024-01-01 05:00'), ('2024-01-02 05:00')")
    edit(1).run("--now", "2024-01-02T06:00")
    edit(2).apply("--env", "dev", "--now", "2024-01-02T07:00")
    project.sql("insert into raw.e values ('2024-01-02 08:00')")
    project.run("--now", "2024-01-02T09:00")
    assert (project.rows("m.a", "v"), project.rows("m__dev.a", "v")) == ([(2,)] * 3, [(2,)] * 2)
    project.sql("delete from raw.e where seen > '2024-01-02'")
    project.run("--now", "2024-01-02T10:00")
    assert project.rows("m.a", "v") == [(2,)]
