"""How long tracing takes against parsing alone, on TPC-H, TPC-DS and four large shapes, and beside other tools.

    python benchmarks/lineage.py shapes
    python benchmarks/lineage.py tools [--cases CASES.yml]

`tools` needs `uv`. It installs the other tools and the TPC queries into an environment of their own, and runs each
tool there in a process with capped memory. Times are CPU time, the best of several runs.
"""

import argparse
import gc
import os
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = [
    *("duckdb==1.5.5", "duckdb-extension-tpcds==1.5.5", "duckdb-extension-tpch==1.5.5", "sqlglot[c]==30.30.0"),
    *("msgspec", "pyyaml", "webencodings", "sqllineage", "openlineage-sql", "polyglot-sql"),
]
TOOLS = ["headwater", "sqlglot", "openlineage-sql", "polyglot-sql", "sqllineage"]


def chain(size):
    columns = ", ".join(f"c{n} + 1 as c{n}" if n % 5 == 0 else f"c{n}" for n in range(50))
    ctes = [f"q{n} as (select {columns} from {f'q{n - 1}' if n else 't'})" for n in range(size)]
    return f"with {', '.join(ctes)} select * from q{size - 1}"


def diamond(size):
    ctes = ["q0 as (select c0, c1 from t)"]
    ctes += [
        f"q{n + 1} as (select a.c0, a.c1 + b.c1 as c1 from q{n} a join q{n} b on a.c0 = b.c0)" for n in range(size)
    ]
    return f"with {', '.join(ctes)} select * from q{size}"


def union(size):
    return " union all ".join(f"select c0, c1, c{n % 50} + {n} as x from t where c2 = {n}" for n in range(size))


def wide(size):
    return f"select {', '.join(f'c{n} + 1 as x{n}' for n in range(size))} from wide"


SHAPES = {chain: 200, diamond: 25, union: 2000, wide: 5000}


def best_times(jobs, runs):
    """The jobs take turns, so that a noisy moment does not fall on one of them alone."""
    times = [[] for _ in jobs]
    for _ in range(runs):
        for job, taken in zip(jobs, times, strict=True):
            gc.collect()
            start = time.process_time()
            job()
            taken.append(time.process_time() - start)
    return [min(taken) for taken in times]


def time_shape(sql, width):
    import sqlglot

    from headwater.sql_files.trace import trace

    schema = {"t": {f"c{n}": "int" for n in range(50)}, "wide": {f"c{n}": "int" for n in range(width)}}
    (statement,) = trace(sql, "duckdb", schema).statements
    if statement.error or statement.warnings:
        raise SystemExit(str(statement.error or statement.warnings[0]))
    return best_times([lambda: sqlglot.parse_one(sql, "duckdb"), lambda: trace(sql, "duckdb", schema)], 7)


def shapes():
    print("| shape | size | parse ms | trace ms | trace / parse | against a tenth of the size |")
    for make, size in SHAPES.items():
        (parsing, tracing), (_, tenth) = (time_shape(make(n), n) for n in (size, round(size / 10 + 0.01)))
        figures = f"{parsing * 1000:.1f} | {tracing * 1000:.1f} | {tracing / parsing:.2f} | {tracing / tenth:.1f}"
        print(f"| {make.__name__} | {size} | {figures} |")


def tools(environment, cases):
    python = environment / "bin" / "python"
    if not python.exists():
        subprocess.run(["uv", "venv", "-q", environment], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, *PACKAGES], check=True)
    print("| tool | queries answered | seconds | times parse_one | peak MB | cases with exact origins |", flush=True)
    for tool in TOOLS:
        command = [python, ROOT / "benchmarks" / "lineage_tools.py", tool, *([cases] if cases else [])]
        if subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT / "src")}, check=False).returncode:
            print(f"| {tool} | did not finish within the caps on memory and time |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["shapes", "tools"])
    parser.add_argument("--cases", type=Path, help="labelled cases: YAML with `schema` and `cases`")
    parser.add_argument("--environment", type=Path, default=Path(tempfile.gettempdir(), "headwater-lineage-tools"))
    arguments = parser.parse_args()
    if arguments.what == "shapes":
        shapes()
    else:
        tools(arguments.environment, arguments.cases)
