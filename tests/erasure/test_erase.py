"""`erase` leaves nothing of a person in any table or file, and says so only when that is true."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from headwater import Project
from tests.workbench import DuckDBWorkbench, model, table

pytestmark = pytest.mark.slow

HER = "770077"
TRACES = re.compile(rf"\b{HER}\b|zelda|\b88008[12]\b|engraving", re.IGNORECASE)
TAGS = "sources:\n  raw.users: {columns: {email: {tags: [pii]}, name: {tags: [pii]}}}\n  raw.items: {columns: {note: {tags: [pii]}}}\n"
PARTIAL = "materialized: table\nrefresh: partial"
MODELS = {
    "users": "select id as user_id, name, email from raw.users",
    "people": model("select user_id, name, email from m.users", PARTIAL),
    "history": model("select user_id, email from m.users", "write: {strategy: scd2, key: user_id}\nprotected: true"),
    "orders": model("select o.id, u.user_id as buyer, o.total from raw.orders o join m.users u on u.user_id = o.user_id", PARTIAL),
    "lines": table(
        "with o as (select * from raw.orders), i as (select * from raw.items), p as (select * from raw.products) "
        "select i.id, i.order_id, i.note, p.title from i join o on o.id = i.order_id join p on p.id = i.product_id"
    ),
    "item_log": model("select order_id, note from raw.items", "write: append"),
    "products": table("select id, title from raw.products"),
    "revenue": table("select sum(total) as total, count(*) as n from m.orders"),
    "names": table("select string_agg(name, ',' order by name) as names from m.users"),
}  # fmt: skip


def shop(bench, models=MODELS):
    bench.sql(
        "create schema raw; create table raw.users (id int, name text, email text, country text);"
        "create table raw.orders (id int, user_id int, total int); create table raw.products (id int, title text);"
        "create table raw.items (id int, order_id int, product_id int, note text);"
        f"insert into raw.users values (1, 'Al', 'al@x', 'NZ'), ({HER}, 'Zelda', 'zelda@x', 'NZ'), (2, 'Bo', 'bo@x', 'PE');"
        f"insert into raw.orders values (10, 1, 5), (880081, {HER}, 7), (880082, {HER}, 9), (11, 2, 1);"
        "insert into raw.products values (1, 'pen'), (2, 'ink'), (3, 'nib');"
        "insert into raw.items values (1, 10, 1, 'plain'), (2, 880081, 1, 'engraving'), (3, 880082, 2, 'engraving'), (4, 11, 2, 'red')"
    )
    bench.configure(TAGS).write({f"models/m/{name}.sql": text for name, text in models.items()}).run()
    return bench


def lived_in(bench):
    """A shop with history, change logs, a version for rollback with other column names, a dev and a sample."""
    shop(bench).sql(
        f"update raw.users set email = 'zelda@y' where id = {HER}; update raw.users set email = 'al@y' where id = 1"
    )
    bench.run()
    bench.edit("models/m/people.sql", "select user_id,", "select user_id as person,")
    bench.edit("models/m/names.sql", "','", "';'")
    bench.apply()
    bench.edit("models/m/people.sql", "as person", "as who")
    bench.run("--env", "dev")
    bench.run("--env", "few", "--sample", "raw.users.id=100%")
    bench.edit("models/m/people.sql", "as who", "as person")
    return bench


def leaves_the_source(bench):
    bench.sql(
        f"delete from raw.users where id = {HER}; delete from raw.orders where user_id = {HER}; delete from raw.items where order_id > 99"
    )


def everything(bench):
    with bench.connect() as connection:
        names = connection.execute(
            "select table_schema, table_name from information_schema.tables where table_type = 'BASE TABLE' "
            "and table_schema not in ('raw', 'pg_catalog', 'information_schema')"
        ).fetchall()
        return {
            f"{s}.{t}": sorted(map(str, connection.execute(f'select * from "{s}"."{t}"').fetchall())) for s, t in names
        }


def found(bench):
    """The tables and Headwater's own files that have something of her."""
    files = (each for each in (bench.root / ".headwater").rglob("*") if each.is_file())
    texts = {name: str(rows) for name, rows in everything(bench).items()}
    texts |= {each.name: each.read_bytes().decode("latin1") for each in files}
    # A time's microseconds may be her number.
    return sorted(name for name, text in texts.items() if TRACES.search(re.sub(r"\.\d{6}", "", text)))


def erase(bench, status=0, key="raw.users.id", value=HER):
    answer = bench.json("erase", key, value, "--yes", status=status)
    assert not TRACES.search(str(answer))
    return answer


def named(answer, kind="table"):
    return sorted({each["name"] for each in answer["unreached"] if each["kind"] == kind})


def test_she_is_gone_from_everything_and_no_rollback_or_run_brings_her_back(anywhere):
    leaves_the_source(lived_in(anywhere))
    others = [row for row in anywhere.rows("m.history") if row[0] != int(HER)]
    logged = [row for row in anywhere.rows("m.item_log") if row[0] < 99]
    assert any(name.startswith("headwater.") for name in found(anywhere))
    answer = erase(anywhere)
    assert (found(anywhere), named(answer, "source"), len(named(answer, "engine"))) == ([], [], 1)
    assert named(answer, "total") == []
    assert (anywhere.rows("m.history"), anywhere.rows("m.item_log"), len(others)) == (others, logged, 3)
    assert (anywhere.rows("m.revenue"), anywhere.rows("m.names")) == ([(6, 2)], [("Al;Bo",)])
    assert (len(anywhere.rows("m.products")), anywhere.rows("m.lines", "id")) == (3, [(1,), (4,)])
    assert anywhere.json("history")["runs"][0]["command"] == "erase"
    anywhere.json("rollback")
    assert (found(anywhere), anywhere.rows("m.names"), anywhere.rows("m.people", "user_id")) == (
        [],
        [("Al,Bo",)],
        [(1,), (2,)],
    )
    anywhere.apply()
    anywhere.sql("insert into raw.orders values (12, 2, 100)")
    for flags in ([], ["--env", "dev"]):
        anywhere.run(*flags)
        assert {
            each["status"]
            for each in anywhere.json(
                "check", "m.people", "m.orders", "m.revenue", "m.lines", "--from-scratch", *flags
            )["models"]
        } == {"same"}
    assert (found(anywhere), anywhere.rows("m.revenue")) == ([], [(106, 3)])


def test_without_yes_it_shows_the_plan_and_changes_nothing(project):
    before = everything(shop(project))
    result = project.cli("erase", "raw.users.id", HER)
    assert re.search(r"m.item_log +prod +delete 2 rows by order_id", result.stdout)
    assert everything(project) == before
    assert not Project(project.root).erase("m.people.user_id", int(HER)).applied


def test_while_the_source_has_her_a_list_over_it_is_named_and_a_second_erase_finishes(anywhere):
    answer = erase(shop(anywhere), status=1)
    assert (named(answer), named(answer, "source")) == (["m.names"], ["raw.items", "raw.orders", "raw.users"])
    assert (found(anywhere), anywhere.rows("m.revenue")) == (anywhere.stored("m.names"), [(6, 2)])
    leaves_the_source(anywhere)
    erase(anywhere)
    assert found(anywhere) == []


def test_a_history_with_her_tagged_data_and_no_key_is_named_and_a_history_of_totals_fails_nothing(project):
    log, counts = (
        model("select email from raw.users", "write: append"),
        model("select country, count(*) as n from raw.users group by 1", "write: append"),
    )
    leaves_the_source(shop(project, {"log": log, "counts": counts, "copy": table("select * from m.log")}))
    answer = erase(project, status=1)
    assert (named(answer), named(answer, "total")) == (["m.copy", "m.log"], ["m.counts"])


@pytest.mark.parametrize(
    "query",
    [
        "select id, lag(name) over (order by id desc) as earlier from raw.users",
        "select a.id, b.name from raw.users a join raw.users b on a.country = b.country",
        "select id, (select max(name) from raw.users) as last from raw.users",
        "select u.id, c.names from raw.users u join (select country, string_agg(name, ',') as names from raw.users group by 1) c using (country)",
        "select id, name from raw.users union all select 0, name from raw.users",
        "select id + 0 as id, name from raw.users",
        "select id, max(name) as name from raw.users group by rollup (id)",
        "with recursive r as (select id, name from raw.users union select u.id, r.name from r, raw.users u) select * from r",
        "select id, max(max(name)) over () as name from raw.users group by id",
        "select o.user_id, u.name from raw.users u left join raw.orders o on o.user_id = u.id and o.total < 6",
        "select a.id, b.name from raw.users a join raw.users b on a.id = b.id or a.country = b.country",
        "select coalesce(a.id, b.id) as id, b.name from raw.users a full join raw.users b on a.country = b.country",
        "select * from (select id, id * 0 as n, name from raw.users) a union all select id * 0 as n, id, name from raw.users",
    ],
)
def test_her_values_in_other_rows_are_built_again_or_named(project, query):
    leaves_the_source(shop(project, {"plain": table(query), "kept": model(query, "write: append")}))
    assert named(erase(project, status=1)) == ["m.kept"]
    assert [name for name in found(project) if "kept" not in name] == []


@pytest.mark.parametrize(
    "query",
    [
        "select id, max(name) over (partition by id) as name from raw.users",
        "select id, country, max(name) as name from raw.users group by id, rollup (country)",
        "select user_id, name from (select user_id from raw.orders) o full join (select id as user_id, name from raw.users) u using (user_id)",
        "select user_id, (select max(name) from raw.users u where u.id = o.user_id) as name from raw.orders o",
        "select o.user_id, i.order_id, i.note from raw.items i left join raw.orders o on o.id = i.order_id",
    ],
)
def test_a_history_that_has_her_only_beside_her_key_just_loses_those_rows(project, query):
    leaves_the_source(
        shop(project, {"kept": model(query, "write: append"), "orders": MODELS["orders"], "users": MODELS["users"]})
    )
    erase(project)
    assert found(project) == []
    assert project.rows("m.kept") == project.rows(f"({query}) as now")


def test_what_she_sent_is_not_left_in_a_table_that_has_only_the_recipient(project):
    project.sql(
        f"create schema chat; create table chat.messages as select {HER} as sender_id, 1 as recipient_id, 'zelda' as body"
    )
    joins = "join raw.users s on s.id = m.sender_id join raw.users r on r.id = m.recipient_id"
    inbox = "select recipient_id, body from m.messages"
    models = {"messages": model(f"select m.* from chat.messages m {joins}", "write: append")}
    leaves_the_source(shop(project, models | {"inbox": table(inbox), "kept": model(inbox, "write: append")}))
    project.sql("delete from chat.messages")
    assert named(erase(project, status=1)) == ["m.kept"]
    assert [name for name in found(project) if "kept" not in name] == []


def test_a_union_of_users_and_products_that_is_joined_to_the_users_deletes_no_product(project):
    both = "select 'user' as kind, id from raw.users union all select 'product', id from raw.products"
    joined = f"select e.kind, u.name from ({both}) e left join raw.users u on e.kind = 'user' and u.id = e.id"
    erase(
        shop(project, {"joined": joined, "products": model("select * from raw.products", "write: append")}), value="1"
    )
    assert len(project.rows("m.products")) == 3


def test_a_python_model_is_named_until_a_run_has_built_it_again(project):
    code = 'from headwater import model\n@model(depends_on=["raw.users"])\ndef py(ctx):\n    return ctx.table("raw.users")\n'
    project.write({"models/m/py.py": code})
    leaves_the_source(shop(project, {}))
    assert named(erase(project, status=1)) == ["m.py"]
    project.run()
    erase(project)
    assert found(project) == []


def test_a_key_that_has_the_same_number_elsewhere_deletes_no_one_elses_rows(project):
    erase(shop(project), value="1", status=1)
    assert (project.rows("m.lines", "id"), len(project.rows("m.products"))) == ([(2,), (3,), (4,)], 3)


def test_items_whose_orders_no_table_knows_any_more_are_named(project):
    joined = "select o.id from raw.orders o join raw.users u on u.id = o.user_id join raw.items i on i.order_id = o.id"
    leaves_the_source(shop(project, {"joined": joined, "item_log": MODELS["item_log"]}))
    assert named(erase(project, status=1)) == ["m.item_log"]


def test_a_list_made_from_such_items_is_named_too(project):
    models = {name: MODELS[name] for name in ("users", "lines", "item_log")}
    models["buyers"] = "select o.id from raw.orders o join m.users u on u.user_id = o.user_id"
    leaves_the_source(shop(project, models | {"notes": table("select string_agg(note) as notes from m.item_log")}))
    assert named(erase(project, status=1)) == ["m.item_log", "m.notes"]


def test_a_plain_table_of_such_items_is_built_again(project):
    joined = "select o.id from raw.orders o join raw.users u on u.id = o.user_id join raw.items i on i.order_id = o.id"
    leaves_the_source(shop(project, {"joined": joined, "items": table("select * from raw.items")}))
    erase(project)
    assert (found(project), len(project.rows("m.items"))) == ([], 2)


def test_history_from_before_it_had_the_key_is_named(project):
    shop(project, {"log": model("select email from raw.users", "write: append")})
    project.edit("models/m/log.sql", "select email", "select id, email")
    project.run()
    leaves_the_source(project)
    assert named(erase(project, status=1)) == ["m.log"]


@pytest.mark.parametrize(("earlier", "status"), [("lag(name) over (order by id desc)", 1), ("name || ''", 0)])
def test_history_from_code_that_is_no_longer_stored_is_searched_for_her_values(anywhere, earlier, status):
    shop(anywhere, {"log": model(f"select id, {earlier} as name, email from raw.users", "write: append")})
    anywhere.sql("update raw.users set email = 'family@x'")
    for number in range(3):
        later = f"select id, name, email from raw.users where id > -{number}"
        anywhere.write({"models/m/log.sql": model(later, "write: append")}).run()
    assert named(erase(anywhere, status)) == named(erase(anywhere, status)) == ["m.log"] * status
    leaves_the_source(anywhere)
    assert named(erase(anywhere, status)) == ["m.log"] * status
    assert len(found(anywhere)) == status


def test_a_table_that_no_key_leads_to_is_named_if_it_has_her_tagged_value(project):
    joined = "select u.id from raw.users u join raw.letters l on l.address = u.email"
    project.write({"seeds/raw/letters.csv": "address\nzelda@x\n"})
    erase(shop(project, {"joined": joined}), value="2")
    first = named(erase(project, status=1))
    leaves_the_source(project)
    project.run()
    assert first == named(erase(project, status=1)) == ["raw.letters"]
    assert found(project) == project.stored("raw.letters")
    project.write({"seeds/raw/letters.csv": "address\nal@x\n"}).run()
    erase(project)
    assert found(project) == []


@pytest.mark.parametrize("kind", ["materialized: table", "write: append"])
def test_every_later_erasure_names_it_too_for_as_long_as_it_has_that_value(anywhere, kind):
    letters = "select 5 as letter_id, 'Zelda@X ' as address union all select 6, 'cy@x'"
    anywhere.sql(f"create schema mail; create table mail.letters as {letters}")
    models = {"people": table("select * from raw.users"), "letters": model("select * from mail.letters", kind)}
    shop(anywhere, models | {"joined": "select u.id from raw.users u join mail.letters l on l.address = u.email"})
    leaves_the_source(anywhere)
    assert named(erase(anywhere, status=1)) == ["m.letters"]
    assert "headwater.notes" not in found(anywhere)

    anywhere.sql("delete from mail.letters where letter_id = 6")
    erase(anywhere, key="mail.letters.letter_id", value="6")
    assert named(erase(anywhere, status=1)) == ["m.letters"], "someone else was erased from it"
    for _ in range(2):
        anywhere.run("m.letters", "--full-refresh", "--force", "--allow-destructive")
    assert named(erase(anywhere, status=1)) == ["m.letters"], "it was built anew from a source that has her"

    anywhere.sql("delete from mail.letters")
    erase(anywhere, key="mail.letters.letter_id", value="5")
    erase(anywhere)
    assert found(anywhere) == everything(anywhere)["headwater.notes"] == []


def test_a_history_that_refers_to_her_order_is_named_for_as_long_as_it_does(project):
    project.sql("create schema shop; create table shop.audit as select 1 as user_id, 880081 as entity_id")
    joined = (
        "select u.name from shop.audit a join m.users u on u.user_id = a.user_id "
        "left join m.orders o on o.id = a.entity_id left join raw.products p on p.id = a.entity_id"
    )
    models = {name: MODELS[name] for name in ("users", "orders")}
    shop(project, models | {"joined": joined, "audit": model("select * from shop.audit", "write: append")})
    leaves_the_source(project)
    assert named(erase(project, status=1)) == named(erase(project, status=1)) == ["m.audit"]
    [stored] = set(found(project)) - {"shop.audit"}
    project.sql(f"update {stored} set entity_id = null")
    erase(project)
    assert everything(project)["headwater.notes"] == []


def test_a_python_model_that_is_joined_to_her_loses_her_rows(project):
    code = f'import pyarrow\nfrom headwater import model\n@model()\ndef py(ctx):\n    return pyarrow.table({{"who": [1, {HER}]}})\n'
    project.write({"models/m/py.py": code})
    shop(project, {"joined": table("select u.name, p.who from raw.users u join m.py p on p.who = u.id")})
    leaves_the_source(project)
    erase(project)
    assert (project.rows("m.py"), project.rows("m.joined")) == ([(1,)], [("Al", 1)])


def test_an_old_version_that_cannot_be_built_again_is_dropped(anywhere):
    shop(
        anywhere,
        {"names": table("select string_agg(name, ',') as names from raw.users"), "shown": "select * from m.names"},
    )
    anywhere.edit("models/m/names.sql", "string_agg(name, ',') as names from raw.users", "'none' as names")
    anywhere.apply()
    assert [each["action"] for each in erase(anywhere)["tables"]] == ["drop"]
    assert "earlier version is gone" in anywhere.fails("rollback")
    anywhere.run()
    assert found(anywhere) == []


def test_the_retry_of_a_failed_run_does_not_append_again(anywhere):
    shop(anywhere, {"log": model("select id, email from raw.users", "write: append")})
    anywhere.write(
        {
            "models/m/bad.sql": model(
                "select id, id as n from m.log", "materialized: table\ncolumns: {n: {checks: [unique]}}"
            )
        }
    )
    assert HER in str(anywhere.run(status=1))
    leaves_the_source(anywhere)
    erase(anywhere)
    anywhere.write({"models/m/bad.sql": None}).run()
    assert (anywhere.rows("m.log", "id"), found(anywhere)) == ([(1,), (1,), (2,), (2,)], [])


def test_an_incremental_model_loses_her_oldest_day_and_goes_on(anywhere):
    anywhere.sql(
        f"create schema raw; create table raw.events as select * from (values ({HER}, date '2024-01-01'), (1, date '2024-01-02'), ({HER}, date '2024-01-02')) v(user_id, day)"
    )
    daily = "incremental: {time_column: day, start: 2024-01-01, lookback: 3}"
    anywhere.write(
        {
            "models/m/events.sql": model("select * from raw.events", daily),
            "models/m/days.sql": model("select day, count(*) as n from m.events group by 1", daily),
        }
    )
    anywhere.run("--now", "2024-01-03")
    anywhere.sql(f"delete from raw.events where user_id = {HER}; insert into raw.events values (2, '2024-01-03')")
    assert named(erase(anywhere, key="raw.events.user_id"), "total") == ["m.days"]
    anywhere.run("--now", "2024-01-04")
    assert (anywhere.rows("m.events", "user_id"), found(anywhere)) == ([(1,), (2,)], [])
    assert [n for _, n in anywhere.rows("m.days")][-2:] == [1, 1]


def test_a_seed_and_the_copies_of_a_file_lose_her_and_text_stays_text(project):
    people = "id,name\no'k,Al\nx') or ('1'='1,Zelda\n"
    project.configure("sources:\n  raw.visits: {path: visits.csv}\n").write(
        {
            "seeds/raw/users.csv": people,
            "visits.csv": people,
            "models/m/v.sql": table("select v.* from raw.visits v join raw.users u using (id)"),
        }
    ).run()
    project.configure("sources:\n  raw.visits: {path: visits.csv, null_values: [none]}\n").run()
    project.write({"visits.csv": "id,name\no'k,Al\n"})
    assert named(erase(project, value="x') or ('1'='1"), "source") == ["raw.users"]
    assert (found(project), project.rows("raw.users")) == ([], [("o'k", "Al")])
    copies = [each for each in project.root.glob("*.sources/**/*") if each.is_file()]
    assert [
        row for each in copies if each.suffix == ".rows" for row in project.sql(f"from read_parquet('{each}')")
    ] == [("o'k", "Al")]
    assert not any(b"Zelda" in each.read_bytes() for each in copies)


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("raw.users.country", "NZ", "is no key of anything"),
        ("raw.users", HER, "names no column"),
        ("raw.users.idd", HER, "idd"),
        ("raw.users.id", "zelda", "does not fit raw.users.id"),
        ("raw.users.id", "1.5", "does not fit raw.users.id"),
        ("raw.users.id", " ", "missing or empty"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(project, key, value, said):
    before = everything(shop(project, {"people": table("select * from raw.users")}))
    message = project.fails("erase", key, value, "--yes")
    assert said in message
    assert not TRACES.search(message)
    assert everything(project) == before


def test_an_erasure_that_is_killed_at_any_step_is_finished_by_the_next(project, tmp_path_factory):
    leaves_the_source(
        shop(project, {name: MODELS[name] for name in ("users", "orders", "lines", "item_log", "revenue")})
    )
    fused = Path(__file__).parents[1] / "runner/crashes/fused.py"
    for step in range(99):
        copy = DuckDBWorkbench(tmp_path_factory.mktemp("killed"))
        shutil.copytree(project.root, copy.root, dirs_exist_ok=True)
        command = [sys.executable, fused, str(step), "erase", "raw.users.id", HER, "--yes", "--project", copy.root]
        if subprocess.run(command, capture_output=True, check=False).returncode != -9:
            break
        erase(copy)
        assert (found(copy), copy.rows("m.revenue")) == ([], [(6, 2)]), step
    assert step > 5


def test_tables_of_every_other_kind_lose_her(anywhere):
    names = "select string_agg(name, ',' order by name) as names, 1 as one from raw.users"
    models = {
        "kept": model("select id, name from raw.users", "materialized: materialized_view"),
        "own": model("select cast(id as text) as id, name from raw.users", "materialized: table\nversioned: false"),
        "log": model("select id, name from m.own", "write: append\nversioned: false"),
        "keyed": model(names, "materialized: table\nprimary_key: one"),
        "shout": "create function m.shout(t text) returns text language sql as $$ select upper(t) $$" if anywhere.engine == "postgres" else "create macro m.shout(t) as upper(t)",
        "loud": table("select m.shout(max(name)) as name from raw.users"),
    }  # fmt: skip
    leaves_the_source(shop(anywhere, models))
    erase(anywhere)
    assert (found(anywhere), anywhere.rows("m.kept", "id"), anywhere.rows("m.loud")) == ([], [(1,), (2,)], [("BO",)])


def test_people_who_only_refer_to_her_keep_their_rows(project):
    project.write(
        {
            "seeds/raw/users.csv": "id,referrer_id\n1,\n2,1\n3,2\n",
            "models/m/users.sql": "select * from raw.users",
            "models/m/history.sql": model(
                "select u.id, r.id as referrer from m.users u left join raw.users r on r.id = u.referrer_id",
                "write: {strategy: scd2, key: id}",
            ),
        }
    ).run()
    assert named(erase(project, value="2", status=1)) == ["m.history", "raw.users"]
    assert project.rows("m.history", "id") == project.rows("raw.users", "id") == [(1,), (3,)]


def test_a_column_that_is_joined_to_two_kinds_of_key_deletes_nothing_and_is_named(project):
    project.write({"seeds/raw/audit.csv": "kind,entity_id\nuser,1\nproduct,1\n"})
    joined = (
        "select a.kind, u.name, p.title from raw.audit a left join raw.users u on a.kind = 'user' and u.id = a.entity_id "
        "left join raw.products p on a.kind = 'product' and p.id = a.entity_id"
    )
    shop(project, {"joined": joined, "products": model("select * from raw.products", "write: append")})
    assert named(erase(project, value="1", status=1)) == ["raw.audit"]
    assert (len(project.rows("m.products")), len(project.rows("raw.audit"))) == (3, 2)


def start_and_stall(bench, *arguments):
    """Start a run, and return it once it has read her rows and waits for the lock that `gate` holds."""
    process = bench.start("run", *arguments)
    while not bench.sql("select 1 from pg_locks where locktype = 'advisory' and objid = 26 and not granted"):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    return process


@pytest.fixture
def gate(postgres):
    """A shop whose last model cannot be built until this connection closes."""
    shop(postgres, {name: MODELS[name] for name in ("users", "people", "history")})
    postgres.run("--env", "dev")
    postgres.sql(f"update raw.users set email = 'zelda@y' where id = {HER}")
    postgres.sql(
        "create function raw.pass() returns int language sql as $$ select pg_advisory_xact_lock(26); select 1 $$"
    )
    postgres.write({"models/m/last.sql": table("select p.*, raw.pass() as one from m.people p")})
    with postgres.connect() as connection:
        connection.execute("select pg_advisory_lock(26)")
        yield connection


@pytest.mark.parametrize("arguments", [(), ("m.people", "m.last"), ("--env", "dev")])
def test_it_waits_for_a_run_that_has_read_her_and_erases_what_that_publishes(postgres, gate, arguments):
    run = start_and_stall(postgres, *arguments)
    leaves_the_source(postgres)
    erasure = postgres.start("erase", "raw.users.id", HER, "--yes")
    assert "waiting" in erasure.stderr.readline().lower()
    gate.close()
    said = run.communicate(), erasure.communicate()
    assert (run.returncode, erasure.returncode, found(postgres)) == (0, 0, []), said
    assert postgres.rows("m__dev.last" if "dev" in arguments else "m.last", "user_id") == [(1,), (2,)]


def test_it_refuses_while_the_first_run_of_an_environment_is_at_work(postgres, gate):
    run = start_and_stall(postgres, "--env", "new")
    leaves_the_source(postgres)
    assert "still at work" in postgres.fails("erase", "raw.users.id", HER, "--yes")
    gate.close()
    run.communicate()
    erase(postgres)
    assert (run.returncode, found(postgres)) == (0, [])
