import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from tests.analysis.shop import SHOP

MANUAL = Path(__file__).parents[2] / "docs" / "lineage.md"


@pytest.fixture
def query(project):
    project.write({**SHOP, ".headwater/lineage.db": "not a database"})
    assert project.cli("compile").exit_code == 0
    with closing(sqlite3.connect(project.root / ".headwater" / "lineage.db")) as database:
        yield lambda sql: database.execute(sql).fetchall()


def test_what_shapes_the_rows_belongs_to_every_column(query):
    rows = query("select column_name, source_column, role from column_lineage where model = 'staging.orders'")
    assert sorted(rows) == [
        ("customer_id", "customer_id", "origins"),
        ("customer_id", "state", "filters"),
        ("euros", "amount", "origins"),
        ("euros", "state", "filters"),
    ]


def test_models_columns_and_dependencies_are_listed(query):
    assert query("select * from models where name = 'marts.counts'") == [
        ("marts.counts", "view", "models/marts/counts.sql", None)
    ]
    assert query("select * from columns where model = 'marts.counts'") == [
        ("marts.counts", "n", 1, "aggregated", None, "BIGINT")
    ]
    assert query("select parent from dependencies where model = 'marts.counts'") == [("staging.orders",)]


def test_the_manuals_queries_give_what_it_says(query):
    section = MANUAL.read_text().partition("## lineage.db")[2]
    readers, reached, unread = map(query, re.findall(r"```sql\n(.*?)```", section, re.S))
    assert readers == [("staging.customers", "email", "origins")]
    assert reached == [("marts.spend", "email"), ("staging.customers", "email")]
    assert unread == [("raw.orders", "id")]


def test_a_file_that_was_kept_up_to_date_has_the_rows_of_a_new_one(project):
    path = project.root / ".headwater/lineage.db"

    def compiled_rows():
        assert project.cli("compile").exit_code == 0
        with closing(sqlite3.connect(path)) as database:
            tables = [name for (name,) in database.execute("select name from sqlite_master where type = 'table'")]
            return {table: Counter(database.execute(f"select * from {table}")) for table in tables}

    project.write({f"models/m/n{n}.sql": f"select {n} as x" for n in range(20)})
    project.write({"models/m/reader.sql": "select x from n1", "models/m/last.sql": "select * from reader"})
    compiled_rows()
    (project.root / "models/m/n9.sql").unlink()
    project.write({"models/m/n2.sql": "select 'a' as x -- Text.", "models/m/new.sql": "select x from n3"})
    project.write({"models/m/reader.sql": "select x, 1 as y from n2 where x > ''"})
    updated = compiled_rows()
    with closing(sqlite3.connect(path)) as database:
        written_last = database.execute("select name from models order by rowid desc limit 4").fetchall()
    assert sorted(written_last) == [("m.last",), ("m.n2",), ("m.new",), ("m.reader",)]
    path.unlink()
    assert updated == compiled_rows()
