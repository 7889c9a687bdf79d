"""What is asked of the warehouse itself: keys, grants, clones, other databases and the codes of its errors."""

import hashlib
from contextlib import contextmanager

import pytest

from headwater.engines.protocol import EngineError
from headwater.engines.registry import engine_for
from headwater.project.settings.config_file import load_config
from headwater.sql.names import Relation
from tests.conformance.matrix import feature, gap, scenario
from tests.workbench import model, table

NOT_ON_EMULATOR = "The emulator does not keep keys or grants."


@contextmanager
def session_on(project):
    connection = load_config(project.root).connection
    engine = engine_for("tests", connection.type, connection.options, root=project.root, timezone="UTC", position=None)
    with engine.open(write=True, wait=None, notify=print), engine.session() as session:
        session.create_schema("m")
        yield session


@scenario("everywhere")
def codes(project, seen):
    """Send three queries that fail, and note the code of each error."""

    def code(sql):
        with pytest.raises(EngineError) as raised:
            session.query(sql)
        return raised.value.code

    with session_on(project) as session:
        seen.table, seen.schema = (
            code(f"SELECT * FROM {session.qualify(Relation(schema, 'absent'))}") for schema in ("m", "other")
        )
        seen.column = code("SELECT absent FROM (SELECT 1 AS x) AS t")


@feature("telling a missing table from other errors")
def test_a_missing_table_has_a_code_of_its_own(codes):
    assert codes.table == "missing_table"


@feature("telling a missing table from other errors")
@gap("bigquery", cell="partly", reason="The emulator does not report a missing dataset as `notFound`.")
def test_a_missing_schema_has_the_same_code(codes):
    assert codes.schema == "missing_table"


@feature("telling a missing table from other errors")
@gap("snowflake", cell="partly", reason="The emulator gives a missing column the error number of a missing table.")
def test_a_missing_column_has_not(codes):
    assert codes.column == "general"


@feature("zero-copy clones")
@gap("duckdb", "postgres", "jdbc_postgres", reason="None is needed: a table is changed in a transaction.")
@gap("spark", "delta", "h2", reason="The rows are copied.")
def test_a_table_is_cloned_without_reading_its_rows(everywhere, monkeypatch):
    original, copy, sent = Relation("m", "original"), Relation("m", "copied"), []
    with session_on(everywhere) as session:
        session.create(original, "table", "SELECT 7 AS x")
        execute = session.execute
        monkeypatch.setattr(session, "execute", lambda sql: (sent.append(sql), execute(sql))[1])
        session.clone(original, copy)
    assert everywhere.rows("m.copied") == [(7,)]
    assert not [sql for sql in sent if "SELECT" in sql]


@feature("`primary_key` declared")
@gap("spark", "delta", reason="Spark's tables have no keys. Headwater still checks the key.", raises=Exception)
@gap("snowflake", "bigquery", cell="text", reason=NOT_ON_EMULATOR, raises=Exception)
def test_a_primary_key_is_declared(everywhere):
    everywhere.write({"models/m/a.sql": model("select 1 as id", "materialized: table\nprimary_key: [id]")}).run()
    keys = "select count(*) from information_schema.table_constraints where constraint_type = 'PRIMARY KEY'"
    assert everywhere.sql(f"{keys} and lower(table_schema) = 'headwater__m'") == [(1,)]


@feature("[grants](access.md)")
@gap("duckdb", reason="DuckDB has no roles. The model is published with a warning.", raises=Exception)
@gap("spark", "delta", "h2", reason="A model with grants or policies is refused.")
@gap("snowflake", "bigquery", cell="text", reason=NOT_ON_EMULATOR)
def test_a_grant_reaches_the_published_view(everywhere):
    everywhere.write({"models/m/a.sql": model("select 1 as id", "grants: {select: [public]}")}).run()
    readers = "select upper(grantee) from information_schema.table_privileges where lower(table_schema) = 'm'"
    assert ("PUBLIC",) in everywhere.sql(readers)


@feature("`database`")
@gap("spark", "delta", cell="untested", reason="It names another catalog, and the test server has only one.")
@gap("h2", reason="The connection has one database.")
def test_a_model_is_stored_in_another_database_and_read_from_there(everywhere):
    far = model("select 7 as x", f"materialized: table\ndatabase: {everywhere.other_database()}")
    everywhere.write({"models/far/a.sql": far, "models/m/near.sql": table("select x from far.a")}).run()
    assert everywhere.rows("m.near") == [(7,)]
    assert "far.a" not in everywhere.kinds()


@feature("`surrogate_key`")
@gap("h2", reason="H2 has no `md5`. Define it with `CREATE ALIAS`, as the test of the shop does.")
def test_a_surrogate_key_is_the_md5_of_its_values(everywhere):
    everywhere.write(
        {"models/m/a.sql": "select {{ surrogate_key('x', 'y') }} as k from (select 1 as x, 'b' as y) as t"}
    ).run()
    assert everywhere.rows("m.a") == [(hashlib.md5(b"1-b").hexdigest(),)]
