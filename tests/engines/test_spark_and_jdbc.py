"""What is particular to Spark and to JDBC: rows in and out, bad connections, and a Spark without a server."""

import os
import socket
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import yaml

from headwater.engines.protocol import ConnectionLostError, EngineError, Rows, TableLayout
from headwater.engines.registry import engine_for
from headwater.sql.names import Relation
from tests.benches.foreign import service
from tests.benches.h2 import H2Workbench, jar
from tests.workbench import model, table

pytestmark = pytest.mark.slow
SPARK = [pytest.mark.spark, pytest.mark.xdist_group("spark")]
VALUES = pa.table(
    {
        "id": pa.array([1, 2, 3], pa.int32()),
        "big": [2**63 - 1, -(2**63), None],
        "huge": pa.array([2**64 - 1, 0, None], pa.uint64()),
        "exact": pa.array([Decimal("1234567890123456789012345678.0123456789"), Decimal("-0.0000000001"), None], pa.decimal128(38, 10)),
        "float": [0.1 + 0.2, -1e300, None],
        "text": ["", "é\n'\\\"🙂", None],
        "bytes": [b"", bytes(range(256)), None],
        "yes": [True, False, None],
        "day": [date(1, 1, 1), date(9999, 12, 31), None],
        "wall": [datetime(2024, 3, 10, 2, 30, 0, 12345), datetime(1582, 10, 10), None],
        "instant": [datetime(2024, 11, 3, 6, 30, 0, 1, UTC), datetime(1969, 12, 31, 23, 59, 59, 999999, UTC), None],
        "texts": [["", None, "a,b"], [], None],
        "amounts": pa.array([[Decimal("1.50"), None], [], None], pa.list_(pa.decimal128(10, 2))),
    }
)  # fmt: skip


@contextmanager
def session_on(project, timezone="UTC", **changes):
    [options] = yaml.safe_load(project.connection_settings)["connections"].values()
    engine = engine_for(
        "it", options.pop("type"), options | changes, root=project.root, timezone=timezone, position=None
    )
    with engine.open(write=True, wait=None, notify=print), engine.session() as session:
        yield session


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.mark.parametrize(
    "engine",
    [
        pytest.param("spark", marks=SPARK),
        *(pytest.param(name, marks=pytest.mark.jdbc) for name in ("h2", "jdbc_postgres")),
    ],
)
def test_rows_are_loaded_and_read_unchanged_and_an_error_in_them_stays_an_error(new_project, engine, monkeypatch):
    # So that the rows go in several requests.
    monkeypatch.setattr("headwater.engines.spark.types._CHUNK_BYTES", 600)
    with session_on(new_project(engine), "America/Chicago") as session:
        session.create_schema("s")
        for name, rows in (("whole", VALUES), ("none", VALUES[:0])):
            assert session.load_as(Relation("s", name), rows, {}) == len(rows)
            with session.read(f"SELECT * FROM s.{session.quote(name)} ORDER BY id") as stream:
                assert pa.table(stream).to_pylist() == rows.to_pylist()
        assert session.query("SELECT * FROM s.whole ORDER BY id").to_dicts() == VALUES.to_pylist()
        with (
            pytest.raises(EngineError, match=r"(?i)by zero"),
            session.read("SELECT 1 / (id - 3) AS x FROM s.whole") as stream,
        ):
            pa.table(stream)
        if engine != "jdbc_postgres":
            with pytest.raises(EngineError, match="the column `span`"):
                session.load(
                    Relation("s", "odd"), pa.table({"span": pa.array([(1, 1, 1)], pa.month_day_nano_interval())})
                )


@pytest.mark.parametrize(
    ("connection", "said"),
    [
        ("type: spark", "needs one of `remote` and `master`"),
        ("type: spark, remote: 'sc://127.0.0.1:PORT', format: orc", "it takes parquet or delta"),
        ("type: spark, remote: 'http://127.0.0.1/;token=hunter-2'", "`remote` of the connection `it` is not valid"),
        ("type: spark, remote: 'sc://localhost:PORT/;token=hunter-2'", "cannot connect to `it`: no server answers"),
        ("type: jdbc, url: 'postgres://a:hunter-2@127.0.0.1'", "starts with jdbc:"),
        ("type: jdbc, url: 'jdbc:h2:mem:', dialect: postgress", "did you mean `postgres`?"),
        ("type: jdbc, url: 'jdbc:h2:mem:', dialect: ansi, jars: [gone.jar]", "gone.jar, which is not there"),
        ("type: jdbc, url: 'jdbc:h2:mem:', dialect: ansi, jars: [JAR], driver: org.Nothing", "is not in its jars"),
        ("type: jdbc, url: 'jdbc:other:x;password=hunter-2', dialect: ansi, jars: [JAR]", "no driver takes"),
        ("type: jdbc, url: 'jdbc:postgresql://127.0.0.1:PORT/x?password=hunter-2', dialect: postgres, jars: [JAR]", "cannot connect to `it`"),
    ],
)  # fmt: skip
def test_bad_connection_is_named_without_its_secret(project, connection, said):
    if "JAR" in connection:
        connection = connection.replace("JAR", f"'{jar('postgresql')}'")
    project.configure(f"connections:\n  it: {{{connection.replace('PORT', str(closed_port()))}}}")
    error = project.write({"models/m/a.sql": "select 1 as x"}).fails("run")
    assert (said in error, "hunter-2" in error, len(error.splitlines()) <= 6) == (True, False, True), error


@pytest.mark.parametrize(
    ("extra", "connection"), [("spark", "remote: 'sc://127.0.0.1:1'"), ("jdbc", "url: 'jdbc:h2:mem:', dialect: ansi")]
)
def test_missing_extra_is_named(project, monkeypatch, extra, connection):
    monkeypatch.setattr(f"headwater.engines.{extra}.engine.find_spec", lambda name: None)
    project.configure(f"connections:\n  it: {{type: {extra}, {connection}}}")
    assert f"pip install 'headwater[{extra}]'" in project.write({"models/m/a.sql": "select 1 as x"}).fails("run")


@pytest.mark.jdbc
def test_plain_h2_builds_and_tells_of_a_wrong_password_and_a_lost_server(tmp_path):
    project = H2Workbench(tmp_path, "ansi", "")
    try:
        project.write(
            {
                "seeds/raw/items.csv": "id,qty\n1,2\n",
                "models/m/kept.sql": model('select id, qty * 2 as twice from raw.items', "write: {strategy: scd2, key: [id]}"),
            }
        ).run()  # fmt: skip
        project.write({"seeds/raw/items.csv": "id,qty\n1,3\n"}).run()
        assert project.rows("m.kept", "twice") == [(4,), (6,)]
        with session_on(project) as session:
            assert session.all_columns()[Relation("raw", "items")] == session.columns(Relation("raw", "items"))
            project.edit("headwater.yml", "hunter-2", "hunter-3")
            error = project.fails("run")
            assert ("cannot connect to `db`: Wrong user name or password" in error, "hunter" in error) == (True, False)
            project.server.kill()
            with pytest.raises(ConnectionLostError, match="lost the connection `it`"):
                session.query("SELECT 1")
    finally:
        project.close()


@pytest.mark.jdbc
def test_standard_sql_alone_hashes_rows_and_swaps_tables(new_project):
    """Postgres stands in for a database of which nothing is known."""
    with session_on(new_project("jdbc_postgres"), dialect="materialize") as session:
        session.create_schema("s")
        session.load(Relation("s", "new"), pa.table({"a": [1, None, 1, None], "b": [None, 1, None, None]}))
        session.put_in_place(Relation("s", "new"), Relation("s", "t"))
        hashed = session.row_hash({"a": "bigint", "b": "bigint"})
        assert session.scalar(f"SELECT count(DISTINCT {hashed}) FROM s.t") == 3
        assert (session.objects(), "s" in session.schemas()) == ({Relation("s", "t"): "table"}, True)


@contextmanager
def relayed(port):
    """A port of its own that leads to this one, and a function that cuts it."""
    listener, sockets = socket.create_server(("127.0.0.1", 0)), []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                pair = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                sockets.extend(pair)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    def cut():
        for each in (listener, *sockets):
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield listener.getsockname()[1], cut
    finally:
        cut()


@pytest.mark.spark
@pytest.mark.xdist_group("spark")
def test_spark_points_at_the_users_line_and_tells_of_a_lost_server(new_project):
    project = new_project("spark")
    error = project.write({"models/m/a.sql": table("select 1 as x,\n  no_such_function(1) as y")}).fails("run")
    assert ("models/m/a.sql:5:3" in error, "org.apache" in error) == (True, False), error
    with (
        relayed(int(project.remote.rpartition(":")[2])) as (port, cut),
        session_on(project, remote=f"sc://127.0.0.1:{port}") as session,
    ):
        assert session.scalar("SELECT 1") == 1
        cut()
        with pytest.raises(ConnectionLostError, match="lost the connection `it`"):
            session.scalar("SELECT 1")


@pytest.mark.spark
@pytest.mark.xdist_group("spark")
def test_partitioned_parquet_table_keeps_its_order_of_columns_and_its_rows_under_a_new_name(new_project):
    with session_on(new_project("spark")) as session:
        for key in "ab":
            staged, final = Relation("default", f"staged_{key}"), Relation("default", key)
            session.create(staged, "table", "SELECT 1 AS a, 2 AS b", TableLayout(partition_by=(key,)))
            session.put_in_place(staged, final)
            assert session.query(f"SELECT * FROM {session.qualify(final)}") == Rows(("a", "b"), [(1, 2)])


@pytest.mark.spark
def test_spark_without_a_server_keeps_its_tables_from_one_command_to_the_next(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", service("HEADWATER_TEST_PYSPARK", "scripts/with-spark"), prepend=os.pathsep)
    settings = (
        "{spark.sql.shuffle.partitions: 1, spark.driver.extraJavaOptions: '-XX:TieredStopAtLevel=1 -XX:+UseSerialGC'}"
    )
    project.configure(f"connections:\n  here: {{type: spark, master: 'local[1]', settings: {settings}}}")
    project.write({"models/m/t.sql": model("select 7 as n, 1 as part", "write: append\npartition_by: [part]")}).run()
    assert project.json("query", "select n, part from m.t") == [{"n": 7, "part": 1}]
