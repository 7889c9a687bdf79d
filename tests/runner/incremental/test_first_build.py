"""An incremental model that is built run by run holds what one first build would."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.workbench import model, table

BETWEEN = "where ts >= '{{ start_time }}' and ts < '{{ end_time }}'"
BY_DATE = "where day >= '{{ start_date }}' and day < '{{ end_date }}'"


def by_day(sql, options=""):
    return model(sql, f"incremental: {{time_column: day, start: 2024-01-01{options}}}")


def payments(project, count=4):
    project.sql("create schema raw; create table raw.pay (day date, n int)")
    project.sql("insert into raw.pay values " + ", ".join(f"('2024-01-0{day}', 10)" for day in range(1, count + 1)))
    return project


def amounts(project, name):
    return [n for _, n in project.rows(name, "day, n")]


@pytest.mark.parametrize(
    ("zone", "first", "every", "step"),
    [
        ("Europe/Amsterdam", "2024-10-26T22:00", "hour", 1),
        ("Europe/Amsterdam", "2024-03-30T23:00", "hour", 1),
        ("America/Havana", "2024-11-02T04:00", "day", 18),
        ("America/Santiago", "2024-09-07T04:00", "day", 18),
    ],
)
def test_no_row_is_lost_or_doubled_when_the_clock_changes(anywhere, zone, first, every, step):
    start = datetime.fromisoformat(first).replace(tzinfo=UTC)
    moments = [start + timedelta(minutes=20 * number) for number in range(9 * step + 3)]
    anywhere.configure(f"timezone: {zone}").sql("create schema raw; create table raw.e (ts timestamptz)")
    anywhere.sql("insert into raw.e values " + ", ".join(f"('{each}')" for each in moments))
    period = "date_trunc('hour', ts)" if every == "hour" else "cast(ts as date)"
    local_start = first[:10] if every == "day" else (start + timedelta(days=1)).date()
    settings = f"incremental: {{time_column: t, start: {local_start}, every: {every}, batch_size: 1}}"
    anywhere.write({"models/m/n.sql": model(f"select {period} as t, count(*) as n from raw.e {BETWEEN} group by 1", settings)})  # fmt: skip
    for number in range(1, 6):
        anywhere.run("--now", (start + timedelta(hours=number * step, minutes=5)).isoformat())
    assert anywhere.sql("select sum(n) from m.n") == [(len(moments),)]


def test_scd2_versions_keep_their_order_through_the_hour_that_comes_twice(anywhere):
    anywhere.configure("timezone: Europe/Amsterdam")
    anywhere.write({"models/m/h.sql": model("select id, v from raw.k", "write: {strategy: scd2, key: [id]}")})
    for value, time in zip("abcd", ("00:45", "01:15", "01:30", "02:00"), strict=True):
        anywhere.write({"seeds/raw/k.csv": f"id,v\n1,{value}\n"}).run("--now", f"2024-10-27T{time}:00Z")
    _, starts, ends = zip(*anywhere.rows("m.h", "v, valid_from, valid_to"), strict=True)
    assert list(starts) == sorted(set(starts))
    assert ends == (*starts[1:], None)
    assert (starts[0], starts[-1]) == (datetime(2024, 10, 27, 2, 45), datetime(2024, 10, 27, 3))


def test_days_that_a_lookback_redid_reach_all_below_even_after_partial_runs(anywhere):
    payments(anywhere).write(
        {
            "models/m/a.sql": by_day(f"select day, sum(n) as n from raw.pay {BY_DATE} group by 1", ", lookback: 2"),
            "models/m/middle.sql": table("select day, n from a"),
            "models/m/b.sql": by_day(f"select day, n from middle {BY_DATE}"),
            "models/m/c.sql": by_day(f"select day, n from b {BY_DATE}"),
        }
    ).run("--now", "2024-01-03")
    anywhere.sql("insert into raw.pay values ('2024-01-01', 5)")
    anywhere.run("a", "--now", "2024-01-04")
    anywhere.run("b", "--now", "2024-01-04")
    anywhere.run("--now", "2024-01-05")
    assert amounts(anywhere, "m.c") == [15, 10, 10, 10]
    assert not [each for each in anywhere.run("--now", "2024-01-05")["models"] if each["intervals"]]


def test_a_full_refresh_of_a_parent_reaches_its_child(project):
    payments(project, 2).write({"models/m/a.sql": by_day(f"select day, n from raw.pay {BY_DATE}")})
    project.write({"models/m/b.sql": by_day(f"select day, n from a {BY_DATE}")}).run("--now", "2024-01-03")
    project.sql("update raw.pay set n = 7")
    project.run("a", "--full-refresh", "--now", "2024-01-03")
    project.run("--now", "2024-01-03")
    assert amounts(project, "m.b") == [7, 7]


@pytest.mark.parametrize(
    "earlier", ["b.day = date '{{ start_date }}' - 1", "b.day = (select max(day) from {{ this }})"]
)
def test_a_running_total_is_right_from_the_day_that_is_done_again(anywhere, earlier):
    before = f"{{% if is_incremental() %}} + (select b.n from {{{{ this }}}} b where {earlier}) {{% endif %}}"
    sql = f"select day, n {before} as n from raw.pay where day = '{{{{ start_date }}}}'"
    payments(anywhere).write({"models/m/balance.sql": by_day(sql, ", batch_size: 1")}).run("--now", "2024-01-05")
    for day, expected in ((2, [10, 110, 120, 130]), (1, [100, 200, 210, 220])):
        anywhere.sql(f"update raw.pay set n = 100 where day = '2024-01-0{day}'")
        anywhere.run("balance", "--start", f"2024-01-0{day}", "--end", f"2024-01-0{day + 1}", "--now", "2024-01-05")
        assert amounts(anywhere, "m.balance") == expected


PAID = "where pay.day >= '{{ start_date }}' and pay.day < '{{ end_date }}'"
LOSING = {
    "cut to months": f"select cast(date_trunc('month', day) as date) as day, sum(n) as n from raw.pay {PAID} group by 1",
    "a later date": f"select day + 1 as day, n from raw.pay {PAID}",
    "an earlier date": f"select day - 1 as day, n from raw.pay {PAID}",
    "beside the clock": f"select day + 1 as day, n from raw.pay {PAID} and pay.day <= current_date",
    "no date": "select nullif(day, '2024-01-02') as day, n from raw.pay",
}


@pytest.mark.parametrize("kind", LOSING)
def test_a_time_column_that_would_lose_rows_is_refused(anywhere, kind):
    payments(anywhere).write({"models/m/t.sql": by_day(LOSING[kind])})
    assert "its `time_column` `day`" in anywhere.fails("run", "--now", "2024-01-09" if kind == "cut to months" else "2024-01-04")  # fmt: skip
    assert anywhere.objects("m") == []


def test_a_rolling_window_may_read_rows_before_its_batch(anywhere):
    rolling = "sum(n * 1.5::double precision) over (order by day rows 1 preceding)"
    sql = f"select day, {rolling} as n, now() as seen from raw.pay where day >= date '{{{{ start_date }}}}' - 1 and day < '{{{{ end_date }}}}'"
    payments(anywhere).write({"models/m/t.sql": by_day(sql)})
    for day in (3, 4, 5):
        anywhere.run("--now", f"2024-01-0{day}")
    assert amounts(anywhere, "m.t") == [15, 30, 30, 30]


def test_a_range_holds_in_dev_when_the_code_changed_and_is_never_promoted(anywhere):
    now = ("--now", "2024-01-05")
    payments(anywhere).write({"models/m/t.sql": by_day(f"select day, n as n from raw.pay {BY_DATE}")})
    anywhere.write({"models/m/total.sql": table("select sum(n) as n from t")}).run(*now)
    anywhere.edit("models/m/t.sql", "n as n", "n * 2 as n")
    anywhere.run("t", "--env", "dev", "--start", "2024-01-03", "--end", "2024-01-04", *now)
    assert amounts(anywhere, "m__dev.t") == [20]
    anywhere.apply(*now)
    assert amounts(anywhere, "m.t") == [20] * 4
    assert anywhere.rows("m.total") == [(80,)]


@pytest.mark.parametrize(
    ("child", "expected"),
    [
        ("select day, sum(n) over (order by day rows 1 preceding) as n from a where day >= date '{{ start_date }}' - 1 and day < '{{ end_date }}'", [17, 27, 20, 20]),
        ("select shipped as day, n from a where shipped >= '{{ start_date }}' and shipped < '{{ end_date }}'", [17, 10]),
    ],
    ids=["a rolling window", "another date"],
)  # fmt: skip
def test_a_day_that_is_done_again_reaches_the_later_days_that_read_it(project, child, expected):
    payments(project).write({"models/m/a.sql": by_day(f"select day, day + 2 as shipped, n from raw.pay {BY_DATE}")})
    project.write({"models/m/b.sql": by_day(child)}).run("--now", "2024-01-05")
    project.sql("update raw.pay set n = 17 where day = '2024-01-01'")
    project.run("a", "--start", "2024-01-01", "--end", "2024-01-02", "--now", "2024-01-05")
    assert amounts(project, "m.b") == expected


def test_a_model_that_reads_yesterday_is_built_day_by_day_unasked(project):
    before = "{% if is_incremental() %} + (select b.n from {{ this }} b where b.day = pay.day - 1) {% endif %}"
    payments(project).write({"models/m/t.sql": by_day(f"select day, n {before} as n from raw.pay {PAID}")})
    project.run("--now", "2024-01-05")
    assert amounts(project, "m.t") == [10, 20, 30, 40]


def test_a_python_model_may_give_all_its_rows_with_the_clock_each_time(project):
    rows = "{'day': [date(2024, 1, n) for n in (1, 2, 3)], 'n': [1, 2, 3], 'seen': [time.time()] * 3}"
    text = "import time, pyarrow\nfrom datetime import date\nfrom headwater import model\n"
    text += f"@model(incremental={{'time_column': 'day', 'start': '2024-01-01'}})\ndef t(ctx):\n    return pyarrow.table({rows})"
    for day in (2, 4):
        project.write({"models/m/t.py": text}).run("--now", f"2024-01-0{day}")
    assert amounts(project, "m.t") == [1, 2, 3]
