"""`rename` changes every use or none, and the rows stay the same."""

import json
import random
import re
from pathlib import Path

import pytest

from tests.planner.random_project import SOURCES, RandomProject
from tests.project.dbt.conftest import as_dbt
from tests.seeds import seeds
from tests.workbench import model, table

ORDERS = "models/staging/orders.sql"
SETTINGS = "exposures:\n  board: {reads: [staging.wide.amount, staging.orders]}  # amount\n"
FILES = {
    "seeds/raw/orders.csv": "id,amt,status\n1,10,amount\n2,20,open\n",
    ORDERS: model(
        "with priced as (\n  select id, status, amt * 2 as amount -- the amount\n  from raw.orders\n)\nselect * from priced where amount > 0",
        """
        materialized: table
        description: An amount for each order.
        columns:
          amount: {checks: [not_null]}
          status: {checks: [{accepted_values: {values: [amount, open]}}]}
        checks:
          - expression: {sql: "amount > 0 and status <> 'no amount'"}
        """,
    ),
    "models/staging/wide.sql": "select  orders.*\r\nfrom   staging.orders\r\nwhere orders.amount < 100\r\n",
    "models/marts/log.sql": model(
        "select id, amount from staging.wide",
        "materialized: table\nwrite: {strategy: scd2, key: [id], check: [amount]}",
    ),
    "models/marts/total.sql": model(
        "select sum(w.amount) as amount, max(o.amt) * 2 as most from staging.wide w join raw.orders o using (id)",
        "checks: [{relationships: {column: most, to: staging.orders, field: amount}}]",
    ),
    "tests/orders.yml": "doubles:\n  model: staging.orders\n  given: {raw.orders: [{id: 1, amt: 1}]}\n  expect: [{amount: 2}]\n"
    "passes:\n  model: staging.wide\n  given: {staging.orders: [{amount: 2}]}\n  expect: [{amount: 2}]\n",
}


def texts(project):
    files = (path for path in project.root.rglob("*.*") if path.suffix in (".sql", ".yml", ".csv"))
    return {path.relative_to(project.root).as_posix(): path.read_bytes().decode() for path in files}


def changed_lines(before, after):
    return {line for path in after for line in after[path].split("\n") if line not in before.get(path, "").split("\n")}


@pytest.fixture
def shop(project):
    return project.configure(SETTINGS).write(FILES)


@pytest.mark.slow
def test_a_column_is_renamed_in_sql_settings_tests_and_exposures_and_history_moves_with_it(shop):
    shop.run("--now", "2024-01-01")
    shop.edit("seeds/raw/orders.csv", "2,20", "2,10")
    shop.run("--now", "2024-01-02")
    before, history = texts(shop), shop.rows("marts.log", "id, amount")
    assert (
        "+  select id, status, amt * 2 as price -- the amount"
        in shop.cli("rename", "staging.orders.amount", "price", "--dry-run").stdout
    )
    assert texts(shop) == before
    assert shop.json("rename", "staging.orders.amount", "price")["renamed"] == [
        "staging.orders",
        "staging.wide",
        "marts.log",
    ]
    assert changed_lines(before, texts(shop)) == {
        "  board: {reads: [staging.wide.price, staging.orders]}  # amount",
        "  price: {checks: [not_null]}",
        "  - expression: {sql: \"price > 0 and status <> 'no amount'\"}",
        "  select id, status, amt * 2 as price -- the amount",
        "select * from priced where price > 0",
        "where orders.price < 100\r",
        "write: {strategy: scd2, key: [id], check: [price]}",
        "columns: {price: {renamed_from: amount}}",
        "select id, price from staging.wide",
        "checks: [{relationships: {column: most, to: staging.orders, field: price}}]",
        "select sum(w.price) as amount, max(o.amt) * 2 as most from staging.wide w join raw.orders o using (id)",
        "  expect: [{price: 2}]",
        "  given: {staging.orders: [{price: 2}]}",
    }
    shop.run("--now", "2024-01-03")
    assert shop.rows("marts.log", "id, price") == history == [(1, 20), (2, 20), (2, 40)]
    assert shop.json("test")["ok"]


@pytest.mark.slow
def test_a_model_is_renamed_with_its_file_and_keeps_its_history(shop):
    shop.run("--now", "2024-01-01")
    shop.edit("seeds/raw/orders.csv", "2,20", "2,10")
    shop.json("rename", "staging.orders", "sales")
    shop.json("rename", "log", "ledger")
    assert not re.search(r"staging\.orders|orders\.\*", str(texts(shop).values()))
    shop.run("--now", "2024-01-02")
    assert shop.rows("marts.ledger", "id, amount") == [(1, 20), (2, 20), (2, 40)]
    assert shop.columns("staging.sales") == ["id", "status", "amount"]
    assert shop.json("test")["ok"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "new", "path", "expected"),
    [
        (
            "staging.wide.status",
            "state",
            "models/staging/wide.sql",
            "select  orders.id, orders.status as state, orders.amount\r\n",
        ),
        ("staging.orders.status", "Order", ORDERS, 'select id, status as "Order", amt'),
        ("raw.orders.amt", "cents", "seeds/raw/orders.csv", "id,cents,status\n"),
        ("raw.orders", "sales", ORDERS, "from raw.sales\n"),
    ],
)
def test_a_name_that_comes_through_a_star_or_from_a_seed_or_needs_quotes(shop, name, new, path, expected):
    shop.json("rename", name, new)
    assert expected in texts(shop)[path]
    assert shop.json("test")["ok"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("select amount, 1 as price from staging.orders", "`price` is taken"),
        ("select {{ cents('amount') }} as c from staging.orders", "a macro"),
        ("select id from staging.orders {% if env == 'dev' %} where amount > 1 {% endif %}", "not rendered"),
        ("select id from staging.orders join marts.total using (amount)", "another table"),
        ("select id from staging.orders natural join marts.total", "NATURAL"),
        ("select to_json(o) as j from staging.orders o", "whole row"),
        ("from (unpivot staging.orders on id, amount into name k value v)", "UNPIVOT"),
        ("select id from staging.orders, (select 1 as price) where amount > 1", "Ambiguous"),
        ("select id, 1 as price from (select id, amount from staging.orders) where price > 0", "other columns"),
        ("select amount + 1 as price from (select amount from staging.orders) order by amount", "another column"),
        ("select columns('amo.*') from staging.orders", ""),
        ("select amount from staging.orders union all by name select 1 as amount", ""),
        ("/*---\nparse: false\n---*/ select amount from staging.orders", "cannot be followed"),
        ("select amount frm staging.orders s", "may hide a use"),
    ],
)
def test_nothing_is_changed_if_more_than_the_name_would_be(project, sql, said):
    files = {path: FILES[path] for path in ("seeds/raw/orders.csv", ORDERS)} | {
        "models/marts/total.sql": "select 1 as amount"
    }
    project.write(
        files | {"models/m/reader.sql": sql, "macros/m.sql": "{% macro cents(c) %}{{ c }} * 100{% endmacro %}"}
    )
    before, refusal = texts(project), project.fails("rename", "staging.orders.amount", "price")
    assert said in refusal
    assert "models/m/reader.sql" in refusal
    assert texts(project) == before


@pytest.mark.slow
def test_loops_hooks_and_the_incremental_branch_follow_and_the_stored_rows_stay(anywhere):
    kept = model(
        "select id, amount from staging.orders {% if is_incremental() %} where amount > (select max(amount) from {{ this }}) {% endif %}",
        "write:\n  strategy: append\ncolumns:\n  amount:\n    description: |\n      So much.\n  # The key.\n  id: {}\n"
        "post_sql:\n  - delete from {{ this }} where amount < 0",
    )
    looped = "select amount, {% for k in [1, 2] %} amount * {{ k }} as a{{ k }}, {% endfor %} id from staging.orders"
    files = {path: FILES[path] for path in ("seeds/raw/orders.csv", ORDERS)}
    anywhere.write(files | {"models/m/kept.sql": kept, "models/m/looped.sql": table(looped)}).run()
    anywhere.write({"seeds/raw/orders.csv": "id,amt,status\n3,30,open\n"}).json(
        "rename", "staging.orders.amount", "Price"
    )
    anywhere.run()
    assert anywhere.rows("m.kept") == [(1, 20), (2, 40), (3, 60)]
    assert (anywhere.columns("m.looped"), anywhere.rows("m.looped")) == (
        ["Price", "a1", "a2", "id"],
        [(60, 60, 120, 3)],
    )


def test_a_model_cannot_take_the_name_of_another(shop):
    assert "taken by staging.wide" in shop.fails("rename", "staging.orders", "WIDE")


@pytest.mark.slow
def test_a_file_that_cannot_be_written_leaves_all_as_they_were(shop, monkeypatch):
    before, replace = texts(shop), Path.replace

    def failing(path, target):
        if path.suffix == ".new" and "wide" in path.name:
            raise OSError(28, "No space left on device")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    assert "No space left" in shop.fails("rename", "staging.orders.amount", "price")
    assert texts(shop) == before
    assert list(shop.root.glob("models/*/.*")) == []


@pytest.mark.slow
def test_a_dbt_project_is_renamed_with_its_properties_and_tests(project):
    schema = """
models:
  - name: orders
    description: The amount of each order.
    columns:
      - name: amount
        tests: [not_null]
  - name: total
    columns:
      - name: most
        tests:
          - relationships: {to: ref('orders'), field: amount}
unit_tests:
  - name: takes_the_most
    model: total
    given: [{input: ref('orders'), rows: [{amount: 3}]}]
    expect: {rows: [{most: 3}]}
  - name: takes_a_file
    model: total
    given: [{input: ref('orders'), format: csv, fixture: some}]
    expect: {rows: [{most: 4}]}
exposures:
  - {name: board, type: dashboard, owner: {name: A}, depends_on: [ref('orders')]}
"""
    files = {
        "seeds/raw_orders.csv": "id,amt\n1,10\n",
        "models/orders.sql": "{{ config(unique_key=['id', 'amount']) }}\nselect id, amt as amount from {{ ref('raw_orders') }}",
        "models/total.sql": 'select max(amount) as most from {{ ref("orders") }}',
        "tests/positive.sql": "select * from {{ ref('orders') }} where amount < 0",
        "tests/fixtures/some.csv": "id,amount\n1,4\n",
        "models/schema.yml": schema,
    }
    as_dbt(project, "models: {shop: {orders: {+materialized: table}}}").write(files)
    project.json("rename", "orders.amount", "price")
    project.json("rename", "orders", "sales")
    left = [
        line.strip()
        for text in texts(project).values()
        for line in text.split("\n")
        if re.search(r"\b(amount|orders)\b", line)
    ]
    assert left == ["description: The amount of each order."]
    project.run()
    assert (project.rows("work.sales", "price"), project.rows("work.total")) == ([(10,)], [(10,)])
    assert project.json("test")["ok"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(4))
def test_renaming_random_columns_leaves_every_table_with_the_same_rows(project, seed):
    chance = random.Random(seed)
    generated = RandomProject(chance)
    expected = generated.from_scratch()
    for name in SOURCES:
        project.sql(
            f"create schema if not exists raw; create table {name} as from (values {str(generated.rows[name])[1:-1]}) t(id, x, y)"
        )
    project.configure(f"vars: {{ceiling: {generated.ceiling}}}").write(generated.files())
    names, done = {table_: columns for table_, (columns, _) in expected.items()}, 0
    for number in range(40):
        name = chance.choice(list(names))
        old, new = chance.choice(names[name]), chance.choice([f"n{number}", f"New {number}"])
        before, said = texts(project), project.cli("rename", f"{name}.{old}", new, "--format", "json")
        if said.exit_code:
            assert "a macro" in said.stderr
            assert texts(project) == before
            continue
        renamed = json.loads(said.stdout)["renamed"]
        assert name in renamed
        names |= {
            each: [new if column == old else column for column in names[each]] for each in renamed if each in names
        }
        if (done := done + 1) == 6:
            break
    project.run()
    assert done == 6
    for name, (_, rows) in expected.items():
        assert (project.columns(name), sorted(project.rows(name), key=repr)) == (names[name], sorted(rows, key=repr))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sql"),
    [
        ("staging.orders.amount", "select * replace (amount + 1 as amount) from staging.orders"),
        ("staging.orders.amount", "select * from staging.orders natural join (select amount from staging.orders) t"),
        ("staging.orders.amount", "select amount, b.id from staging.orders a join staging.orders b using (amount)"),
        ("staging.orders", "with orders as (select orders.id from staging.orders) select orders.id from orders"),
        ("staging.orders", "select (select max(id) from raw.s price where id < orders.id) as m from staging.orders"),
        ("staging.orders", "select to_json(orders)::text as j from staging.orders"),
    ],
)
def test_a_created_table_is_renamed_under_joins_replacements_and_names_that_shadow(project, name, sql):
    created = 'DROP TABLE IF EXISTS staging.orders;\nCREATE TABLE staging."orders" AS SELECT id, n AS amount FROM raw.s'
    project.write({"seeds/raw/s.csv": "id,n\n1,5\n2,6\n", ORDERS: created, "models/marts/r.sql": table(sql)}).run()
    before = project.rows("marts.r")
    project.json("rename", name, "price")
    project.run()
    assert project.rows("marts.r") == before


@pytest.mark.slow
def test_a_name_that_the_stored_history_still_has_for_another_column_is_refused(shop):
    shop.run()
    shop.json("rename", "staging.orders.amount", "price")
    assert "run the project first" in shop.fails("rename", "staging.orders.id", "amount")


@pytest.mark.slow
def test_own_checks_hooks_and_samples_follow_a_column_and_a_table(project):
    hook = "post_sql: ['delete from {{ this }} where id in (select sales.id from raw.sales where sales.amt > 10)']"
    project.configure("environments: {dev: {sample: raw.sales.id=100%}}").write(
        {
            "seeds/raw/sales.csv": "id,amt\n1,10\n2,20\n",
            "checks/positive.sql": "select * from {{ this }} where amt < 0",
            "checks/sound.sql": "select * from raw.sales where sales.amt < 0",
            ORDERS: model("select * from raw.sales", f"materialized: table\nchecks: [positive, sound]\n{hook}"),
        }
    )
    project.json("rename", "raw.sales.amt", "order")
    project.json("rename", "raw.sales", "deals")
    project.json("rename", "raw.deals.id", "deal_id")
    project.run("--env", "dev")
    assert project.rows("staging__dev.orders", '"order"') == [(10,)]


@pytest.mark.slow
def test_a_check_that_another_table_shares_is_refused_and_an_append_is_noted(shop):
    shop.write({"models/marts/added.sql": model("from staging.orders", "materialized: table\nwrite: append")})
    assert "marts.added may append" in shop.json("rename", "staging.orders.amount", "price", "--dry-run")["notes"][0]
    shop.write(
        {
            "checks/positive.sql": "select * from {{ this }} where amount < 0",
            "models/marts/a.sql": model("from staging.orders", "checks: [positive]"),
            "models/marts/b.sql": model("select 1 as amount", "checks: [positive]"),
        }
    )
    assert "marts.b has this check" in shop.fails("rename", "staging.orders.amount", "price")


def test_a_project_of_our_own_is_renamed_with_the_macros_and_tests_of_its_dbt_packages(project):
    project.configure("dbt: {}").write(
        {
            "dbt_packages/kit/dbt_project.yml": "name: kit",
            "dbt_packages/kit/macros/kit.sql": "{% macro two() %}2{% endmacro %}"
            "{% test is_even(model, column_name) %}select * from {{ model }} where {{ column_name }} % 2 = 1{% endtest %}",
            "models/m/a.sql": model("select {{ kit.two() }} as n", "columns: {n: {checks: [kit.is_even]}}"),
            "models/m/b.sql": "select n + 1 as more from m.a",
        }
    )
    project.json("rename", "m.a.n", "pair")
    project.run()
    assert (project.rows("m.a", "pair"), project.rows("m.b")) == ([(2,)], [(3,)])
