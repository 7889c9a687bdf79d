"""The example shop and files in and out, with the state in the warehouse."""

import csv
import re
import shutil
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet

from tests.conformance.matrix import feature, gap, scenario
from tests.workbench import model, statuses

SHOP = Path(__file__).parents[2] / "examples/shop"


def seed(name):
    with (SHOP / f"seeds/raw/{name}.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def paid_orders():
    return {order["id"]: order for order in seed("orders") if order["status"] == "paid"}


def revenue_by_day():
    prices = {product["sku"]: Decimal(product["price_cents"]) / 100 for product in seed("products")}
    days = {number: date.fromisoformat(order["ordered_at"][:10]) for number, order in paid_orders().items()}
    revenue = Counter()
    for item in seed("items"):
        if item["order_id"] in days:
            revenue[days[item["order_id"]]] += int(item["quantity"]) * prices[item["sku"]]
    return sorted(revenue.items())


@scenario("everywhere")
def shop(project, seen):
    """Plan the example shop under its rules, then run it twice without them."""
    project.define_md5()
    for folder in ("checks", "macros", "models", "seeds"):
        shutil.copytree(SHOP / folder, project.root / folder)
    settings = (SHOP / "headwater.yml").read_text().removeprefix("name: shop\n")
    seen.dry_run = project.configure(settings).cli("run", "--dry-run", "--now", "2024-03-01")
    project.configure(re.sub(r"(?m)^rules:.*\n(?: .*\n)*", "", settings))
    seen.first_run = statuses(project.run("--now", "2024-03-01"))
    seen.revenue = project.rows("marts.revenue", f"{project.named('day')}, revenue")
    seen.counts = project.rows("marts.store_days", "sum(order_count)"), project.rows("history.prices", "count(*)")
    seen.second_run = statuses(project.run("--now", "2024-03-01"))
    [seen.queried] = project.json("query", "select count(*) as n from marts.customers")


own_md5 = gap(
    "h2",
    cell="partly",
    reason="`md5` is a user's function there, so its callers are built at each run, and `no_tags` takes it to read any column.",
)


@feature("the example shop")
@own_md5
def test_the_shop_keeps_its_own_rules(shop):
    assert shop.dry_run.exit_code == 0, shop.dry_run.output


@feature("the example shop")
def test_the_shop_gives_the_revenue_of_its_files(shop):
    assert set(shop.first_run.values()) == {"built"}
    assert shop.revenue == revenue_by_day()
    assert shop.counts == ([(len(paid_orders()),)], [(len(seed("products")),)])


@feature("the example shop")
@own_md5
def test_a_second_run_builds_nothing_but_the_snapshot(shop):
    assert {name for name, status in shop.second_run.items() if status != "unchanged"} <= {"history.prices"}


@feature("the example shop")
def test_query_reads_a_published_model(shop):
    assert list(shop.queried.values()) == [len(seed("customers"))]


TEXT = 'it\'s \\ "50%" $$ ${x} {y} ? :z é 🙂'
THINGS = [
    (1, "007", 9223372036854775807, Decimal("1.50"), date(2024, 2, 29), datetime(2024, 3, 10, 2, 30, 0, 12345), True, TEXT),
    (2, "", -1, Decimal("-12345678901234567.25"), date(1999, 12, 31), datetime(1999, 12, 31, 23, 59, 59), False, "a\nb"),
    (3, None, None, None, None, None, None, None),
]  # fmt: skip


@scenario("everywhere")
def awkward(project, seen):
    """Load and export awkward values, and upsert into a table whose names are keywords."""
    quoted = TEXT.replace('"', '""')
    project.write(
        {
            "seeds/raw/things.csv": "id,code,big,amount,born,seen,ok,note\n"
            f'1,007,9223372036854775807,1.50,2024-02-29,2024-03-10 02:30:00.012345,true,"{quoted}"\n'
            '2,"",-1,-12345678901234567.25,1999-12-31,1999-12-31 23:59:59,false,"a\nb"\n3,,,,,,,\n',
            "seeds/raw/lines.csv": "\ufefforder,Unit Price,größe\r\n1,2.50,L\r\n",
            "models/m/things.sql": model("select * from raw.things", "materialized: table\nexport: [{path: out/things.parquet}, {path: out/things.csv}]"),
            "models/m/same.sql": model(f"select id from raw.things where note = '{TEXT.replace(chr(39), chr(39) * 2)}'", "template: false"),
            "models/select/group.sql": model('select "order", "Unit Price", "Unit Price" as "userId", "größe" from raw.lines -- last', "write: {strategy: upsert_by_key, key: [order]}"),
            "models/select/table.sql": 'select "userId" as price from "select"."group"',
        }
    ).run()  # fmt: skip
    seen.rows = {name: project.rows(name) for name in ("raw.things", "m.things", "m.same")}
    seen.parquet = pyarrow.parquet.read_table(project.root / "out/things.parquet").to_pylist()
    with (project.root / "out/things.csv").open(newline="", encoding="utf-8") as file:
        seen.csv = list(csv.reader(file))[1:]
    project.write({"seeds/raw/lines.csv": "order,Unit Price,größe\n1,3.50,M\n2,1.00,S\n"}).run()
    schema, group, table = map(project.named, ("select", "group", "table"))
    seen.prices, seen.columns = project.rows(f"{schema}.{table}"), project.columns(f"{schema}.{group}")


@feature("seeds and exports")
def test_a_seeds_values_arrive_unchanged(awkward):
    assert awkward.rows["raw.things"] == awkward.rows["m.things"] == THINGS


@feature("seeds and exports")
def test_exported_values_leave_unchanged(awkward):
    assert sorted(tuple(row.values()) for row in awkward.parquet) == THINGS
    assert sorted(row[7] for row in awkward.csv) == ["", "a\nb", TEXT]


@feature("awkward names and text")
def test_a_string_in_a_model_equals_the_same_in_a_seed(awkward):
    assert awkward.rows["m.same"] == [(1,)]


@feature("awkward names and text")
def test_keywords_spaces_and_mixed_case_can_be_names(awkward):
    assert awkward.prices == [(Decimal("1.00"),), (Decimal("3.50"),)]
    assert awkward.columns[1:3] == ["Unit Price", "userId"]
