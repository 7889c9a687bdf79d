"""Exports against DuckDB's own COPY, `changes` against its fetchall, and a large seed against its read_csv, with their memory.

python benchmarks/files.py [--scale 0.1] [exports] [changes] [seed]
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import headwater, measured

ROWS = """
select i as id, (hash(i) % 100000)::bigint as customer_id, (hash(i, 1) % 1000000 / 100)::decimal(10, 2) as total,
  date '2020-01-01' + cast(hash(i, 2) % 1500 as integer) as ordered_on, i % 3 = 0 as paid, md5(i::text) as reference,
  'store number ' || hash(i, 3) % 50 as store, timestamp '2020-01-01' + to_seconds(hash(i, 4) % 100000000) as seen_at
from range({}) as t(i)
"""
BYTES_A_ROW = 104
STREAMED = {"csv": 10**7, "json": 10**7, "parquet": 10**7, "orc": 10**7, "avro": 10**6, "xlsx": 10**6, "xls": 65_535}


def duckdb(sql, database="warehouse.duckdb"):
    return [sys.executable, "-c", "import sys, duckdb; duckdb.connect(sys.argv[1]).execute(sys.argv[2])", database, sql]


def shown(figures):
    return "{:.1f} s, {:.1f} s of CPU, {:.0f} MB".format(*figures)


def compare(what, ours, peer):
    print(f"  {what}: {shown(peer)}; ratio {ours[0] / peer[0]:.2f}, of CPU {ours[1] / peer[1]:.2f}", flush=True)


def exports(folder, scale):
    sizes = {ending: int(rows * scale) for ending, rows in STREAMED.items()}
    (folder / "models").mkdir()
    (folder / "models/orders.sql").write_text(f"/*---\nmaterialized: table\n---*/{ROWS.format(sizes['csv'])}")
    for ending, rows in sizes.items():
        (folder / f"models/to_{ending}.sql").write_text(f"select * from orders where id < {rows}")
    measured(headwater("run"), folder=folder)
    for ending, rows in sizes.items():
        ours = measured(headwater("export", f"to_{ending}", f"a.{ending}"), folder=folder)
        (folder / f"a.{ending}").unlink()
        print(f"{rows:,} rows to {ending}: {shown(ours)}", flush=True)
        peer = folder / f"peer.{ending if ending in ('csv', 'json', 'parquet') else 'csv'}"
        compare(
            f"COPY to {peer.suffix}", ours, measured(duckdb(f"copy (from to_{ending}) to '{peer.name}'"), folder=folder)
        )
        peer.unlink()


def changes(folder, scale):
    (folder / "models").mkdir()
    rows = int(10**6 * scale)
    (folder / "models/orders.sql").write_text(f"/*---\nwrite: {{strategy: scd2, key: id}}\n---*/{ROWS.format(rows)}")
    measured(headwater("run"), folder=folder)
    ours = measured(headwater("changes", "orders"), folder=folder)
    print(f"the changes of {rows:,} rows: {shown(ours)}", flush=True)
    fetch = "import duckdb; duckdb.connect('warehouse.duckdb').execute('from orders order by id').fetchall()"
    compare("fetchall", ours, measured([sys.executable, "-c", fetch], folder=folder))


def seed(folder, scale):
    (folder / "seeds").mkdir()
    rows = ROWS.format(int(10**9 * scale / BYTES_A_ROW))
    measured(duckdb(f"copy ({rows}) to 'seeds/orders.csv'", ":memory:"), folder=folder)
    ours = measured(headwater("run"), folder=folder)
    print(f"a seed of {(folder / 'seeds/orders.csv').stat().st_size / 1e6:,.0f} MB: {shown(ours)}", flush=True)
    load = "create table plain as from read_csv('seeds/orders.csv')"
    compare("read_csv into the same warehouse", ours, measured(duckdb(load), folder=folder))
    compare("read_csv into a file with DuckDB's defaults", ours, measured(duckdb(load, "peer.duckdb"), folder=folder))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (exports, changes, seed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    for name in arguments.parts:
        project = Path(tempfile.mkdtemp(prefix="headwater-"))
        try:
            (project / "headwater.yml").write_text("name: files")
            parts[name](project, arguments.scale)
        finally:
            shutil.rmtree(project)
