"""In a random project, `erase` names every table that keeps her, and takes no row that would be there without her."""

import random

import duckdb
import pytest

from tests.erasure.test_erase import everything
from tests.seeds import seeds
from tests.workbench import model

pytestmark = pytest.mark.slow

# Her key, 3, is also someone else's order, a product and an amount.
SOURCES = """
create schema raw;
create table raw.users as select * from (values
    (1, 'al', 'NZ', 3), (2, 'bo', 'PE', 1), (3, 'zelda', 'NZ', 2), (4, 'zz', 'NZ', null), (5, 'cy', 'PE', 3)
) t(id, name, country, referrer_id);
create table raw.orders as select * from (values
    (1, 3, 2, 'zelda street'), (2, 3, 3, 'zelda lane'), (3, 1, 3, 'al street'), (4, 2, 1, 'bo street'), (5, 4, 2, 'zz way')
) t(id, user_id, total, address);
create table raw.items as select * from (values
    (1, 1, 3, 'for zelda'), (2, 2, 1, 'to zelda'), (3, 3, 3, 'for al'), (4, 4, 2, 'for bo')
) t(id, order_id, product_id, note);
create table raw.messages as select * from (values
    (1, 3, 1, 'from zelda'), (2, 2, 3, 'dear zelda'), (3, 1, 2, 'dear bo')
) t(id, sender_id, recipient_id, body);
create table raw.products as select * from (values (1, 'pen'), (2, 'ink'), (3, 'nib')) t(id, title)
"""
SHE_LEAVES = """
delete from raw.users where id = 3; delete from raw.orders where user_id = 3; delete from raw.items where order_id < 3;
delete from raw.messages where 3 in (sender_id, recipient_id)
"""
TAGS = """
sources:
  raw.users: {columns: {name: {tags: [pii]}}}
  raw.orders: {columns: {address: {tags: [pii]}}}
  raw.items: {columns: {note: {tags: [pii]}}}
  raw.messages: {columns: {body: {tags: [pii]}}}
"""
# Every query has the columns `who`, `txt` and `n`, so that any can read any other.
LINKS = "select u.id as who, i.note as txt, i.product_id as n from raw.users u join raw.orders o on o.user_id = u.id join raw.items i on i.order_id = o.id"
MESSAGES = "select s.id as who, m.body as txt, r.id as n from raw.messages m join raw.users s on s.id = m.sender_id join raw.users r on r.id = m.recipient_id"
FIRSTS = [
    LINKS,
    "select id as who, name as txt, length(country) as n from raw.users",
    "select user_id as who, address as txt, total as n from raw.orders",
    "select o.user_id as who, u.name as txt, o.id as n from raw.orders o left join raw.users u on u.id = o.user_id",
    "select u.id as who, r.name as txt, 1 as n from raw.users u left join raw.users r on r.id = u.referrer_id",
    "select o.user_id as who, concat(i.note, p.title) as txt, p.id as n from raw.items i, raw.orders o, raw.products p where i.order_id = o.id and p.id = i.product_id",
    "select recipient_id as who, body as txt, 1 as n from raw.messages",
    "select sender_id as who, body as txt, id as n from raw.messages",
]
SHAPES = [
    "select * from {a} x",
    "select * from {a} x where n < 3 or txt like 'z%'",
    "select distinct who, upper(txt) as txt, n from {a} x",
    "select who + 10 as who, txt, n from {a} x",
    "select cast(cast(who as text) as int) as who, txt, n from {a} x",
    "select case when n > 1 then who end as who, txt, n from {a} x",
    "select nullif(who, 3) as who, txt, n from {a} x",
    "select who, min(txt) as txt, cast(count(*) as int) as n from {a} x group by who",
    "select min(who) as who, max(txt) as txt, n from {a} x group by n",
    "select min(who) as who, txt, 1 as n from {a} x group by txt",
    "select who, max(txt) as txt, 1 as n from {a} x group by rollup (who)",
    "select who, txt, max(n) as n from {a} x group by grouping sets ((who, txt), (txt))",
    "select 0 as who, string_agg(txt, ',' order by txt) as txt, 1 as n from {a} x",
    "select who, lag(txt) over (order by txt, who, n) as txt, n from {a} x",
    "select who, max(txt) over (partition by who) as txt, n from {a} x",
    "select who, string_agg(txt, '') over (partition by n order by txt) as txt, n from {a} x",
    "select who, concat(max(txt) over (partition by who), lag(txt) over (order by txt, who, n)) as txt, n from {a} x",
    "select who, max(max(txt)) over () as txt, 1 as n from {a} x group by who",
    "select who, max(txt) over w as txt, n from {a} x window w as (partition by who)",
    "select who, txt, 1 as n from (select who, lag(txt) over (partition by n order by txt, who) as txt from {a} x) z",
    "select x.who, max(x.txt) over (partition by y.who) as txt, x.n from {a} x left join {b} y on x.who = y.who and y.n > 5",
    "select who, max(txt) as txt, n from {a} x group by who, rollup (n)",
    "select who, lead(txt) over w as txt, n from {a} x window w as (order by txt, who, n)",
    "select * from {a} x union all select * from {b} y",
    "select * from {a} x union select y.* from {b} y",
    "select * from {a} x union all select null, txt, n from {b} y",
    "select * from {a} x except select * from {b} y",
    "select x.who, y.txt, x.n from {a} x join {b} y on x.who = y.who",
    "select who, concat(x.txt, y.txt) as txt, x.n from {a} x full join {b} y using (who)",
    "select x.who, y.txt, y.n from {a} x full join {b} y on x.who = y.who and x.n + 0 = y.n",
    "select x.who, y.txt, y.n from {a} x right join {b} y on x.who = y.who and x.n > 2",
    "select y.who, x.txt, x.n from {a} x left join {b} y on x.who = y.who and y.n > 2",
    "select coalesce(x.who, y.who) as who, coalesce(y.txt, x.txt) as txt, x.n from {a} x full join {b} y on x.who = y.who",
    "select coalesce(x.who, y.who) as who, y.txt, x.n from {a} x full join {b} y on x.n + 0 = y.n",
    "select who, y.txt, x.n from {a} x right join {b} y using (who)",
    "select distinct x.who, y.txt, x.n from {a} x cross join {b} y left join m.links z on x.who = y.who and z.n = 1",
    "select distinct x.who, y.txt, x.n from {a} x join {b} y on x.who = y.who or x.n + 0 = y.n",
    "select distinct x.who, y.txt, x.n from {a} x join {b} y on x.who < y.who",
    "select distinct x.who, y.txt, x.n from {a} x join {b} y on x.n + 0 = y.n",
    "select who, (select max(txt) from {b} y where y.who = x.who) as txt, n from {a} x",
    "select who, (select min(txt) from {b} y where y.txt > x.txt) as txt, n from {a} x",
    "select x.who, z.txt, x.n from {a} x, lateral (select min(txt) as txt from {b} y where y.txt > 'z') z",
    "select * replace (who % 2 as who) from {a} x",
    "select * exclude (who), who from {a} x",
    "select x.* exclude (txt), y.txt from {a} x asof join {b} y on x.who >= y.who",
    "select x.who, y.txt, x.n from (from {a} x order by all) x positional join (from {b} y order by txt desc) y",
    "select who, txt, n from {a} x union all by name select n, who, txt from {b} y",
    "select who, cast(to_json(x) as text) as txt, n from {a} x",
    "select who, (select cast(list(y order by y) as text) from {b} y) as txt, n from {a} x",
    "select who, unnest(string_split(txt, ' ')) as txt, n from {a} x",
    "select x.who, w.txt, x.n from {a} x, unnest((select list(distinct txt) from {b} y)) w(txt)",
    "select who, txt, n from {a} x qualify txt = max(txt) over (partition by n)",
    "select who, lag(t) over (order by t, who) as txt, n from (select who, n, lower(txt) as t from {a} x) z",
    "select who, txt, n from (select who, n, max(txt) over () as top, concat(top, '') as txt from {a} x) z",
    "select who, txt, 1 as n from (select x.who, y.txt from {a} x, {b} y) z(who, txt)",
    "select who, coalesce(a, b) as txt, 1 as n from {a} x pivot (max(txt) for n in (1 as a, 2 as b))",
    "select 1 as who, coalesce(a, b) as txt, n from {a} x pivot (max(txt) for who in (3 as a, 1 as b))",
    "select who, txt, n from (select who, n, txt as a, upper(txt) as b from {a} x) z unpivot (txt for k in (a, b))",
    "select * from (with recursive r as (select who, txt, 1 as n from {a} x union select y.who, r.txt, 2 from r, {b} y) from r) z",
    "select * from (with recursive r as (select who, txt, 1 as n from {a} x union select who + 10, txt, 2 from r where n = 1) from r) z",
    "select * from {a} x where who in (select who from {b} y)",
    "select * from {a} x where not exists (select 1 from {b} y where y.who = x.who and y.n > x.n)",
]
# No model reads one of these, since a join on its `who` would make no sense.
LAST_SHAPES = [
    "select n as who, txt, who as n from {a} x",
    "select n as who, lag(txt) over (partition by who order by txt, n) as txt, who as n from {a} x",
    "select * from {a} x union select n, txt, who from {b} y",
    "select e.who, concat(e.txt, u.name) as txt, 1 as n from (select id as who, name as txt from raw.users union all select id, title from raw.products) e left join raw.users u on u.id = e.who and e.txt = u.name",
]
WRITES = ["materialized: view", "materialized: ephemeral", "materialized: table", "write: append", "write: append"]


def random_queries(chance):
    queries = {"m.links": LINKS, "m.messages": MESSAGES}

    def relation(depth):
        if depth and chance.random() < 0.3:
            return f"({query(depth - 1)})"
        return chance.choice(list(queries)) if chance.random() < 0.5 else f"({chance.choice(FIRSTS)})"

    def query(depth, shapes=SHAPES):
        shape, a, b = chance.choice(shapes), relation(depth), relation(depth)
        if chance.random() < 0.3:
            return f"with a as (select * from {a} t), b as (select * from {b} t) {shape.format(a='a', b='b')}"
        return shape.format(a=a, b=b)

    for number in range(10):
        queries[f"m.t{number}"] = query(1)
    return queries | {"m.last": query(1, LAST_SHAPES)}


def rows_without_her(queries):
    with duckdb.connect() as connection:
        connection.execute(f"{SOURCES}; {SHE_LEAVES}; create schema m")
        for name, query in queries.items():
            connection.execute(f"create table {name} as {query}")
        return {name: set(connection.execute(f"from {name}").fetchall()) for name in queries}


@pytest.mark.parametrize("seed", seeds(4))
def test_a_table_that_keeps_her_is_named_and_no_one_else_loses_a_row(project, seed):
    chance = random.Random(seed)
    queries = random_queries(chance)
    writes = {name: chance.choice(WRITES) for name in queries} | dict.fromkeys(
        ("m.links", "m.messages"), "materialized: table"
    )
    project.sql(SOURCES)
    files = {f"models/{name.replace('.', '/')}.sql": model(query, writes[name]) for name, query in queries.items()}
    project.configure(TAGS).write(files).run()
    stored = [name for name, write in writes.items() if "view" not in write and "ephemeral" not in write]
    before = {name: set(project.rows(name, "who, txt, n")) for name in stored}
    project.sql(SHE_LEAVES)

    result = project.cli("erase", "raw.users.id", "3", "--yes")

    keeping = [name for name, rows in everything(project).items() if "zelda" in str(rows).lower()]
    unreached = result.output.partition("cannot be reached:")[2].partition("Left as it is:")[0]
    assert [name for name in keeping if name not in unreached] == [], result.output
    assert result.exit_code == bool(unreached), result.output
    without_her, below_history = rows_without_her(queries), set()
    for name, query in queries.items():
        # A history is not computed again, so its readers have other rows than in a project without her.
        if any(each in query for each in queries if each in below_history or "append" in writes[each]):
            below_history.add(name)
        elif name in stored:
            assert before[name] & without_her[name] <= set(project.rows(name, "who, txt, n")), name
