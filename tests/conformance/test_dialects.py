"""The shop's customers, written in each of five dialects, against the same worked out from its files in Python."""

import shutil
from collections import defaultdict
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from pathlib import Path

import pytest

from tests.conformance.matrix import feature, scenario
from tests.conformance.test_shop import SHOP, paid_orders, revenue_by_day, seed

NULLS_FIRST = {"duckdb": False, "postgres": False, "snowflake": False, "spark": True, "bigquery": True}


def customers(*, nulls_first):
    prices = {product["sku"]: Decimal(product["price_cents"]) / 100 for product in seed("products")}
    orders, spent, visits = paid_orders(), defaultdict(Decimal), defaultdict(dict)
    for item in seed("items"):
        if order := orders.get(item["order_id"]):
            spent[order["customer_id"]] += int(item["quantity"]) * prices[item["sku"]]
            visits[order["customer_id"]][order["id"]] = date.fromisoformat(order["ordered_at"][:10])
    people = sorted(
        seed("customers"), key=lambda each: (bool(each["email"]) == nulls_first, len(each["email"]), int(each["id"]))
    )
    assert not all(each["email"] for each in people)
    for place, person in enumerate(people, 1):
        joined, days, total = (
            date.fromisoformat(person["joined_on"]),
            visits[person["id"]].values(),
            spent.get(person["id"]),
        )
        first = min(days, default=None)
        yield (
            int(person["id"]),
            len(days) // 2,
            len(days) / 2,
            total,
            total and total.quantize(1, ROUND_HALF_UP),
            place,
            first and (first - joined).days,
            first and (first.year - joined.year) * 12 + first.month - joined.month,
            joined.isoweekday() % 7,
            joined.replace(day=1),
        )


@scenario("apart")
def translated(project, seen):
    """Build the customers from models in each dialect."""
    shutil.copytree(Path(__file__).with_name("dialects"), project.root / "models")
    for name in ("customers", "items", "orders", "products"):
        project.write({f"seeds/raw/{name}.csv": (SHOP / f"seeds/raw/{name}.csv").read_text()})
    project.configure("defaults:\n" + "".join(f"  in_{name}: {{dialect: {name}}}\n" for name in NULLS_FIRST))
    project.run()
    seen.rows = {name: project.rows(f"in_{name}.customers") for name in NULLS_FIRST}


@feature("models in five dialects")
@pytest.mark.parametrize("dialect", NULLS_FIRST)
def test_a_model_gives_the_rows_of_the_dialect_that_it_is_written_in(translated, dialect):
    assert translated.rows[dialect] == sorted(customers(nulls_first=NULLS_FIRST[dialect]))


@pytest.mark.slow
@pytest.mark.parametrize("dialect", NULLS_FIRST)
def test_the_whole_shop_is_the_same_when_it_is_read_as_any_dialect(new_project, engine, dialect):
    def marts(project, settings):
        for folder in ("checks", "macros", "models", "seeds"):
            shutil.copytree(SHOP / folder, project.root / folder)
        project.configure((SHOP / "headwater.yml").read_text().replace("name: shop\n", settings))
        project.run("--now", "2024-03-01")
        return {name: project.rows(name) for name in (*project.objects("marts"), "history.prices", "staging.supplies")}

    found = marts(new_project(engine), f"dialect: {dialect}\n")
    assert [(day, revenue) for day, _, revenue, _ in found["marts.revenue"]] == revenue_by_day()
    assert found == marts(new_project(), "")
