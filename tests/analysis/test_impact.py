import pytest

from tests.analysis.shop import SHOP


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("raw.customers.country", "marts.countries.country staging.customers.country"),
        ("raw.orders.amount", "marts.spend.total staging.orders.euros"),
        ("staging.customers.email", "marts.spend.email marts.spend.total"),
        (
            "raw.orders.state",
            "marts.countries.n marts.counts.n marts.spend.email marts.spend.total"
            " staging.orders.customer_id staging.orders.euros",
        ),
        ("staging.orders", "marts.countries.n marts.counts.n marts.spend.email marts.spend.total"),
        ("raw.orders.id", ""),
    ],
)
def test_a_change_reaches_the_columns_that_it_can_alter_and_no_others(project, name, columns):
    project.write(SHOP)
    answer = project.json("impact", name)
    assert sorted(answer["columns"]) == columns.split()
    assert set(answer["models"]) == {column.rpartition(".")[0] for column in columns.split()}


def test_an_exposure_is_reached_through_what_it_reads_with_the_roles(project):
    project.write(SHOP)
    exposures = project.json("impact", "raw.orders.amount")["exposures"]
    assert [(each["name"], each["roles"]) for each in exposures] == [("board", ["aggregates", "origins"])]
    assert [each["name"] for each in project.json("impact", "raw.orders.state")["exposures"]] == [
        "board",
        "mailer",
        "monitor",
    ]


@pytest.mark.parametrize("settings", ["", "parse: false\n"])
def test_any_column_of_a_parent_that_the_sql_does_not_show_reaches_the_model(project, settings):
    hidden = f"/*---\n{settings}depends_on: [staging.customers]\n---*/\nselect 1 as one"
    project.write({**SHOP, "models/marts/hidden.sql": hidden})
    assert "marts.hidden" in project.json("impact", "raw.customers.country")["models"]


def test_dead_code_is_reached_by_its_table_but_not_by_a_column(project):
    project.write({**SHOP, "models/marts/dead.sql": "with unread as (select * from staging.orders) select 1 as one"})
    assert "marts.dead" not in project.json("impact", "raw.orders.state")["models"]
    assert "marts.dead" in project.json("impact", "staging.orders")["models"]
