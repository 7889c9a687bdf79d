"""Moves rows from Postgres to DuckDB and back, beside a plain COPY through a CSV file.

scripts/with-postgres python benchmarks/transfers.py [--rows 10000000]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import duckdb
import psycopg
from measuring import headwater, measured, postgres_database, report

COLUMNS = "id bigint, customer integer, amount decimal(12, 2), status text, placed timestamp"
ROWS = (
    "select n, n % 100000, (n % 99999) / 100.0, 'status ' || n % 7, timestamp '2024-01-01' + n * interval '1 second' "
    "from generate_series(1, {}) n"
)
DUCKDB = "import duckdb, sys; duckdb.connect(sys.argv[1]).execute(sys.argv[2])"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with (
        postgres_database() as url,
        tempfile.TemporaryDirectory() as folder,
        psycopg.connect(url, autocommit=True) as server,
    ):
        root = Path(folder)
        server.execute(f"create table orders ({COLUMNS}); insert into orders {ROWS.format(rows)}")
        server.execute("vacuum analyze orders")
        (root / "models").mkdir()
        (root / "headwater.yml").write_text(
            f"name: moving\nconnections:\n  local: {{type: duckdb}}\n  pg: {{type: postgres, url: '{url}'}}\n"
        )
        (root / "models/here.sql").write_text("/*---\nconnection: pg\nsink: local\n---*/\nselect * from orders")
        (root / "models/back.sql").write_text("/*---\nsink: pg\n---*/\nselect * from here")
        file, plain, psql = (
            root / "rows.csv",
            [sys.executable, "-c", DUCKDB, root / "plain.duckdb"],
            ["psql", "-q", url, "-c"],
        )
        peers = {
            "here": (
                [*psql, rf"\copy orders to '{file}' csv"],
                [*plain, f"create table t ({COLUMNS}); copy t from '{file}'"],
            ),
            "back": (
                [*plain, f"copy t to '{file}' (header false)"],
                [*psql, f"create table plain ({COLUMNS})", "-c", rf"\copy plain from '{file}' csv"],
            ),
        }
        for name, what in (("here", "Postgres to DuckDB"), ("back", "DuckDB to Postgres")):
            peer = measured(*peers[name]).seconds
            seconds, _, megabytes = measured(headwater("run", name, "--project", root))
            report(f"{what}, {rows:,} rows, {megabytes} MB", seconds, "COPY", peer)
        summary = "select count(*), sum(id), sum(customer), sum(amount), max(status), max(placed) from {}"
        with duckdb.connect(root / "warehouse.duckdb") as local:
            found = [
                local.execute(summary.format("here")).fetchone(),
                server.execute(summary.format("main.back")).fetchone(),
            ]
        if found != [server.execute(summary.format("orders")).fetchone()] * 2:
            sys.exit("the rows differ")


if __name__ == "__main__":
    main()
