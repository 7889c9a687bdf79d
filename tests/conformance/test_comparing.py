"""What rests on comparing rows: late rows in an incremental model, and `check --from-scratch`."""

from datetime import date

from tests.conformance.matrix import feature, gap, scenario
from tests.conformance.test_writing import source
from tests.workbench import model, table

COLUMNS = {"day": "date", "n": "bigint"}
ROWS = [(date(2024, 1, number), number) for number in (1, 2, 3)]
DAILY = "select day, sum(n) / 7 as share from m.events where day >= '{{ start_date }}' and day < '{{ end_date }}' group by 1"


@scenario("apart")
def late(apart, seen):
    """Build three days, add a row to the second, and compare with a fresh build before and after the next run."""
    source(apart, "events", COLUMNS, ROWS)
    apart.write(
        {
            "models/m/events.sql": "select * from raw.events",
            "models/m/daily.sql": model(DAILY, "incremental: {time_column: day, start: 2024-01-01}"),
            "models/m/total.sql": table("select count(*) as n from m.events"),
        }
    ).run("--now", "2024-01-04")
    before = apart.kinds()
    seen.same = apart.json("check", "--from-scratch")["models"]
    apart.sql("insert into raw.events select cast('2024-01-02' as date), 12")
    seen.behind = apart.json("check", "--from-scratch", status=1)["models"]
    seen.left = apart.kinds().keys() - before.keys()
    apart.run("--now", "2024-01-04")
    seen.shares = [round(share * 7) for _, share in apart.rows("m.daily")]


@feature("`check --from-scratch`")
def test_a_fresh_build_shows_the_rows_that_a_table_lacks(late):
    assert [each["status"] for each in late.same] == ["same", "same"]
    assert [(each["status"], each["missing_rows"], each["extra_rows"]) for each in late.behind] == [("stale", 1, 1)] * 2
    assert not late.left


@feature("late rows reach their intervals")
@gap("bigquery", "h2", reason="Headwater looks for late rows only where it can hash a table, and a scan is not billed.")
def test_a_late_row_has_its_interval_done_again(late):
    assert late.shares == [1, 14, 3]


@scenario("everywhere")
def reviewed(project, seen):
    """Try a change on a sample, on no rows and on all, and compare that with prod."""
    project.define_md5()
    project.write(
        {
            "seeds/raw/users.csv": "id,score\n1,5\n2,6\n3,7\n4,8\n",
            "seeds/raw/orders.csv": "id,user_id\n10,1\n11,2\n12,4\n13,4\n",
            "models/m/orders.sql": model(
                "select o.id, u.score + 0 as score from raw.orders o left join raw.users u on u.id = o.user_id",
                "materialized: table\ncolumns: {id: {checks: [unique]}}",
            ),
        }
    ).run()
    project.edit("models/m/orders.sql", "+ 0", "+ 1")
    seen.rows = []
    for flags in (["--sample", "raw.users.id=70%"], ["--empty"], []):
        project.run("--env", "dev", *flags)
        seen.rows.append(project.rows("m__dev.orders"))
    seen.diff = project.json("diff", "--env", "dev")


@feature("samples")
def test_a_sample_keeps_its_joins_and_empty_has_no_rows(reviewed):
    assert reviewed.rows == [[(12, 9), (13, 9)], [], [(10, 6), (11, 7), (12, 9), (13, 9)]]


@feature("`diff`")
@gap("h2", reason="H2 refuses the query that pairs the rows.", raises=ValueError)
def test_a_whole_environment_is_compared_with_prod(reviewed):
    (orders,) = reviewed.diff["models"]
    assert (orders["model"], orders["rows"]["changed"], reviewed.diff["shared"]) == ("m.orders", 4, 2)
