"""A first build of the synthetic project beside one plain SQL script of the same models, and start-up time.

    python benchmarks/build.py [--models 1000] [--repeat 3]
    scripts/with-postgres python benchmarks/build.py --postgres

Times are wall time of whole commands, the best of the repeats, taken in turns. Every table is compared with the
script's.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import duckdb
from measuring import headwater, make_project, postgres_database, report, report_with_cpu, timed, with_postgres_cpu

from headwater.sql.transpile.transpiler import transpile

RUN_SCRIPT = "import duckdb; duckdb.connect('warehouse.duckdb').execute(open('build.sql').read())"


def start_up():
    turns = [(timed(headwater("--help")), timed([sys.executable, "-c", "import click"])) for _ in range(15)]
    ours, peer = map(min, zip(*turns, strict=True))
    report("headwater --help", ours, "import click", peer)


def afresh(folder):
    shutil.rmtree(folder / ".headwater", ignore_errors=True)
    (folder / "warehouse.duckdb").unlink(missing_ok=True)
    return folder


def models_of(ours):
    return [f"{path.parent.name}.{path.stem}" for path in ours.glob("models/*/*.sql")]


def on_duckdb(ours, plain, repeat):
    turns = [
        (timed(headwater("run"), afresh(ours)), timed([sys.executable, "-c", RUN_SCRIPT], afresh(plain)))
        for _ in range(repeat)
    ]
    first_build, script = map(min, zip(*turns, strict=True))
    report("first build", first_build, "plain script", script)
    with duckdb.connect() as both:
        both.execute(
            f"attach '{ours}/warehouse.duckdb' as a (read_only); attach '{plain}/warehouse.duckdb' as b (read_only)"
        )
        compare(
            models_of(ours), lambda name: both.execute(f"from a.{name}"), lambda name: both.execute(f"from b.{name}")
        )
    report("run with nothing changed", min(timed(headwater("run"), ours) for _ in range(5)), "first build", first_build)
    edited, times = min(ours.glob("models/staging/*.sql")), []
    for number in range(5):
        edited.write_text(edited.read_text().replace("lower(trim(", f"lower(trim('{number}' || ", 1))
        times.append(timed(headwater("plan"), ours))
    report("plan after one edit", min(times), "first build", first_build)


def on_postgres(ours, plain, repeat):
    """Build the project as written in Postgres's own SQL, and as written in DuckDB's, which is translated on the way."""
    script = ["psql", "-q", "-v", "ON_ERROR_STOP=1", "-f", postgres_script(plain)]
    projects = {"postgres": in_postgres_sql(ours), "duckdb": ours}
    by_script, builds = [], {dialect: [] for dialect in projects}
    for turn in range(repeat):
        with postgres_database() as plain_url:
            by_script.append(with_postgres_cpu(timed, [*script, plain_url], plain))
            for dialect, project in projects.items():
                with postgres_database() as url:
                    (project / "headwater.yml").write_text(
                        f"name: bench\ndialect: {dialect}\nconnections:\n  pg: {{type: postgres, url: '{url}'}}"
                    )
                    builds[dialect].append(with_postgres_cpu(timed, headwater("run"), afresh(project)))
                    if turn == 0:
                        compare_on_postgres(models_of(project), url, plain_url)
    for dialect, turns in builds.items():
        report_with_cpu(f"first build on Postgres, `dialect: {dialect}`", turns, "plain script", by_script)


def compare_on_postgres(names, our_url, plain_url):
    import psycopg

    with psycopg.connect(our_url, autocommit=True) as a, psycopg.connect(plain_url, autocommit=True) as b:
        compare(names, lambda name: a.execute(f"table {name}"), lambda name: b.execute(f"table {name}"))


def in_postgres_sql(project):
    """A copy of the project whose models are the very queries of the Postgres script."""
    copy = shutil.copytree(project, project.with_name("native"))
    for path in copy.glob("models/*/*.sql"):
        settings, end, query = path.read_text().rpartition("---*/\n")
        path.write_text(settings + end + transpile(query, "duckdb", "postgres"))
    return copy


def postgres_script(plain):
    """The plain script, transpiled, with COPY in place of read_csv."""
    statements = []
    for statement in (plain / "build.sql").read_text().split(";")[:-1]:
        if "read_csv" not in statement:
            statements.append(transpile(statement, "duckdb", "postgres").rstrip().rstrip(";") + ";")
            continue
        table, path = statement.split()[2], statement.split("'")[1]
        described = duckdb.sql(f"describe from '{plain / path}'").fetchall()
        columns = ", ".join(f"{name} {type_.replace('DOUBLE', 'numeric')}" for name, type_, *_ in described)
        statements += [f"create table {table} ({columns});", f"\\copy {table} from '{path}' (format csv, header)"]
    (plain / "postgres.sql").write_text("\n".join(statements))
    return plain / "postgres.sql"


def compare(names, ours, theirs):
    differing = [
        name for name in names if sorted(map(repr, ours(name).fetchall())) != sorted(map(repr, theirs(name).fetchall()))
    ]
    print(f"{len(names) - len(differing)} of {len(names)} models equal the script's")
    if differing:
        sys.exit(f"these differ: {differing[:10]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    if not options.postgres:
        start_up()
    with tempfile.TemporaryDirectory() as folder:
        ours, plain = (
            make_project(Path(folder, flavour), options.models, flavour) for flavour in ("headwater", "plain")
        )
        (on_postgres if options.postgres else on_duckdb)(ours, plain, options.repeat)


if __name__ == "__main__":
    main()
