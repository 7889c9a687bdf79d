import duckdb
import pytest

from headwater.sql.parsing.parser import parse
from headwater.sql.quote import as_subquery
from headwater.sql.splice import prepare, prepare_unparsed

ROWS = {
    "marts.orders": "select * from (values (1, 'a'), (2, 'b')) v(id, kind)",
    "raw.orders": "select * from (values (2, 'c'), (3, 'd')) v(id, kind)",
    'marts."order"': "select 7 as id",
    "items": "select 1 as id, {'x': 5} as nested",
}
STORED = {
    ("marts", "orders"): "stored.t0",
    ("raw", "orders"): "stored.t1",
    ("marts", "order"): "stored.t2",
    ("items",): "stored.t3",
}
PLAIN = [
    "select orders.id from marts.orders order by 1",
    "select MARTS.Orders.id, orders.* from marts.orders order by 1",
    "select o.id from marts.orders o join raw.orders as r on o.id = r.id",
    "select marts.orders.kind, raw.orders.kind from marts.orders join raw.orders on marts.orders.id = raw.orders.id",
    "select orders.id from marts.orders union all select orders.id from raw.orders order by 1",
    "select id, 'marts.orders' /* from items */ from marts.order -- marts.orders",
    "with items as (select id + 1 as id from items) select items.id from items",
    "select items.id from (marts.orders join items using (id))",
    "select count(*) from marts.orders, items where items.id is distinct from orders.id",
]
PARSED = [
    "select orders.id from marts.orders where exists (select 1 from raw.orders where raw.orders.id = marts.orders.id)",
    "select marts.orders.kind from marts.orders join (select 1 as n) orders on marts.orders.id = n",
]
DUCKDB_ONLY = [
    "select items.nested.x, items from items",
    "select main.items.nested.x, memory.main.items.id from items",
    "select orders.kind.upper() from marts.orders order by 1",
    "table marts.orders",
    "from marts.orders select orders.id order by 1",
    "select o.id from o: marts.orders order by 1",
    "pivot marts.orders on kind using sum(id)",
    "select * from marts.orders pivot (sum(id) for kind in ('a', 'b'))",
    "describe marts.orders",
    "select o.items.x from (select {'x': 1} as items) o, items",
    "select orders.id from marts.orders tablesample 100% order by 1",
]
WRITES = [
    "insert into marts.orders select * from raw.orders",
    "insert into marts.orders (id) table marts.order",
    "update marts.orders set kind = 'z' from items where orders.id = items.id",
    "delete from marts.orders using raw.orders where marts.orders.id = raw.orders.id",
    "merge into marts.orders using items on orders.id = items.id when matched then delete",
]


@pytest.fixture(scope="module")
def warehouses():
    """One with the tables under their own names, and one that has them only under stored names."""
    plain, stored = duckdb.connect(), duckdb.connect()
    plain.execute("create schema marts; create schema raw")
    stored.execute("create schema stored")
    for number, (name, rows) in enumerate(ROWS.items()):
        plain.execute(f"create table {name} as {rows}")
        stored.execute(f"create table stored.t{number} as {rows}")
    return plain, stored


def prepared(sql, dialect="duckdb", engine="duckdb"):
    return prepare(parse(sql, dialect)[0], sql, dialect, engine)


@pytest.mark.parametrize("sql", PLAIN + PARSED + DUCKDB_ONLY)
def test_a_query_gives_the_same_rows_on_stored_names(warehouses, sql):
    plain, stored = warehouses
    expected = plain.execute(sql).fetchall()
    assert stored.execute(prepared(sql).fill(STORED)).fetchall() == expected
    assert plain.execute(prepared(sql).fill({})).fetchall() == expected


@pytest.mark.parametrize("dialect", ["postgres", "snowflake", "spark"])
@pytest.mark.parametrize("sql", PLAIN + PARSED)
def test_a_transpiled_query_has_holes_for_its_original_names(warehouses, sql, dialect):
    plain, stored = warehouses
    statement, expected = prepared(sql, dialect), plain.execute(sql).fetchall()
    assert not statement.verbatim
    assert stored.execute(statement.fill(STORED)).fetchall() == expected
    assert plain.execute(statement.fill({})).fetchall() == expected


@pytest.mark.parametrize("sql", [*PLAIN, "table marts.orders", "pivot marts.orders on kind using sum(id)"])
def test_an_unparsed_query_gives_the_same_rows_on_stored_names(warehouses, sql):
    plain, stored = warehouses
    statement = prepare_unparsed(sql, "duckdb", STORED)
    assert stored.execute(statement.fill(STORED)).fetchall() == plain.execute(sql).fetchall()


@pytest.mark.parametrize("sql", WRITES)
def test_a_write_has_the_same_effect_on_stored_names(warehouses, sql):
    plain, stored = (warehouse.cursor() for warehouse in warehouses)
    rows = plain.execute(f"begin; {sql}; from marts.orders order by all").fetchall()
    stored_rows = stored.execute(f"begin; {prepared(sql).fill(STORED)}; from stored.t0 order by all").fetchall()
    plain.rollback()
    stored.rollback()
    assert stored_rows == rows


def test_a_star_loses_the_schema_of_its_qualifier(warehouses):
    assert warehouses[1].execute(prepared("select marts.order.* from marts.order").fill(STORED)).fetchall() == [(7,)]


def test_all_but_the_names_is_the_users_own_text():
    sql = "SeLeCt  id::int -- 50%\r\nfrom marts.orders o"
    assert prepared(sql).fill(STORED) == sql.replace("marts.orders", "stored.t0")


def test_an_alias_is_quoted_in_the_case_that_the_dialect_folds_to():
    assert prepared("select 1 from a.Bb", "snowflake", "snowflake").fill({}) == 'select 1 from a.Bb AS "BB"'
    assert prepared("select 1 from a.Bb", "postgres", "postgres").fill({}) == 'select 1 from a.Bb AS "bb"'


def test_a_bare_name_in_unparsed_sql_is_a_table_only_where_one_can_stand():
    sql = "select a, orders, extract(day from orders) from x, orders %% order by a, orders"
    filled = prepare_unparsed(sql, "duckdb", [("marts", "orders")]).fill(STORED)
    assert filled == sql.replace("x, orders", "x, stored.t0")


def test_a_last_comment_does_not_swallow_the_parenthesis():
    assert duckdb.sql(f"select * from {as_subquery('select 1 -- one')}").fetchall() == [(1,)]
