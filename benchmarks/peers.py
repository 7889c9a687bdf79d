"""Headwater beside dbt 2, SQLBuild, dbt 1.11, SQLMesh, a bare parse and a plain script, on the same synthetic project.

    python benchmarks/peers.py --libduckdb PATH [--models 1000] [--realistic] [--without dbt sqlmesh] [--and-at 10000]

It installs the other tools in environments of their own. SQLBuild needs PYTHON to name Python 3.12 or later, and dbt 2
needs DuckDB's shared library, such as conda-forge's `libduckdb`. Each figure is that of a whole command. The quick tools
take turns, and their best run counts. Headwater has its default threads, and dbt one for each core.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

from build import RUN_SCRIPT, afresh
from measuring import ENVIRONMENT, headwater, make_project, measured, memory_in_all

ROOT = Path(__file__).parents[1]
PARSE = "import sqlglot; sqlglot.parse(open('build.sql').read(), read='duckdb')"
OPEN = "import duckdb; duckdb.connect('warehouse.duckdb').sql('from duckdb_tables() select table_name').fetchall()"
QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_VERSION_CHECK": "false",
    "DBT_DISABLE_VERSION_CHECK": "true",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}
COLD, BUILD, IDLE, EDITED = "compile with no cache", "first build", "run with nothing changed", "compile after one edit"
WORKS = (COLD, BUILD, IDLE, "plan after one edit", EDITED)
"""In the order in which they are timed, since each starts from what the one before has left."""


def nothing():
    pass


def remover(folder, *names):
    def remove():
        for name in names:
            shutil.rmtree(folder / name, ignore_errors=True)

    return remove


def from_nothing(folder, *caches):
    return lambda: remover(afresh(folder), *caches)()


def editor(folder):
    """A function that gives one column of a staging view another value at each call."""
    path = min(folder.glob("models/staging/*.sql"))
    written, days = path.read_text(), count(1)
    return lambda: path.write_text(re.sub(r"as date\)", f"as date) + {next(days)}", written, count=1))


# Each of these gives, by work, a command and what to do before it.


def of_headwater(folder):
    edit = editor(folder)
    return {
        COLD: (headwater("compile"), from_nothing(folder)),
        BUILD: (headwater("run"), from_nothing(folder)),
        IDLE: (headwater("run"), nothing),
        "plan after one edit": (headwater("plan"), edit),
        EDITED: (headwater("compile"), edit),
    }


def of_dbt(folder, dbt):
    def keep_state():
        if not (folder / "before").exists():
            shutil.copytree(folder / "target", folder / "before")

    build = [dbt, "build", "--threads", str(os.cpu_count())]
    return {
        COLD: ([dbt, "compile"], from_nothing(folder, "target")),
        BUILD: (build, from_nothing(folder, "target")),
        IDLE: ([*build, "--select", "state:modified+", "--state", "before"], keep_state),
    }


def of_sqlbuild(folder, sqb):
    return {COLD: ([sqb, "compile", "--no-cache"], nothing), EDITED: ([sqb, "compile"], editor(folder))}


def of_sqlmesh(folder, sqlmesh):
    plan = [sqlmesh, "plan", "--auto-apply", "--no-prompts"]
    return {
        COLD: ([sqlmesh, "info", "--skip-connection"], from_nothing(folder, ".cache")),
        BUILD: (plan, from_nothing(folder, ".cache")),
        IDLE: (plan, nothing),
    }


def of_plain_sql(folder):
    return {
        COLD: ([sys.executable, "-c", PARSE], nothing),
        BUILD: ([sys.executable, "-c", RUN_SCRIPT], lambda: afresh(folder)),
        IDLE: ([sys.executable, "-c", OPEN], nothing),
    }


PEERS = {
    # The flavour of its project, its command, its works, and whether it is quick enough to be run again.
    "dbt2": ("dbt", "dbt", of_dbt, True),
    "sqlbuild": ("sqlbuild", "sqb", of_sqlbuild, True),
    "dbt": ("dbt", "dbt", of_dbt, False),
    "sqlmesh": ("sqlmesh", "sqlmesh", of_sqlmesh, False),
}


def installed(tool, command):
    printed = subprocess.run([ROOT / "scripts/install-tool", tool], check=True, capture_output=True, text=True).stdout
    return Path(printed.strip()).with_name(command)


def in_turns(work, tools, rounds):
    """By tool, the best run of one work. Taking turns spreads the noise."""
    found = {}
    for turn in range(rounds):
        for name, (folder, works, is_quick) in tools.items():
            if work in works and (is_quick or not turn):
                command, before = works[work]
                before()
                taken = measured(command, folder=folder)
                found[name] = min(found.get(name, taken), taken)
    return found


def show(work, name, usage, ours, beside):
    print(
        f"{work}: {name}: {usage.seconds:.2f} s, {usage.cpu_seconds:.2f} s of CPU, {usage.megabytes} MB; {beside} "
        f"{ours.seconds / usage.seconds:.2f}, and {ours.cpu_seconds / usage.cpu_seconds:.2f} in CPU time",
        flush=True,
    )


def let_dbt2_find(library, scratch):
    driver = f'[Driver]\nentrypoint = "duckdb_adbc_init"\nshared = "{library.resolve()}"'
    (scratch / "duckdb.toml").write_text(f"manifest_version = 1\n{driver}\n")
    ENVIRONMENT["ADBC_DRIVER_PATH"] = os.fspath(scratch)


def compare(options, scratch):
    def project(name, flavour, models=options.models):
        return make_project(scratch / name, models, flavour, *["--realistic"] * options.realistic)

    ours, plain = project("headwater", "headwater"), project("plain", "plain")
    tools = {"Headwater": (ours, of_headwater(ours), True), "plain SQL": (plain, of_plain_sql(plain), True)}
    for name, (flavour, command, works, is_quick) in PEERS.items():
        if name not in options.without:
            folder = project(name, flavour)
            tools[name] = folder, works(folder, installed(name, command)), is_quick
    smaller = {}
    for work in WORKS:
        found = in_turns(work, tools, rounds=2 if work == BUILD else 7)
        smaller[work] = found["Headwater"]
        for name, usage in found.items():
            show(work, name, usage, smaller[work], "Headwater's share of that is")
    if options.and_at:
        folder = project("larger", "headwater", options.and_at)
        print(f"{COLD}, in all processes together: {memory_in_all(headwater('compile'), folder)} MB")
        tools = {"Headwater": (folder, of_headwater(folder), True)}
        for work in WORKS:
            usage = in_turns(work, tools, rounds=1 if work in (COLD, BUILD) else 3)["Headwater"]
            growth = usage.seconds / smaller[work].seconds
            print(f"{work}: {options.and_at:,} models: {usage.seconds:.1f} s, {usage.megabytes} MB; {growth:.1f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--realistic", action="store_true", help="With templates and data tests, and no SQLMesh.")
    parser.add_argument("--without", nargs="*", default=[], choices=PEERS)
    parser.add_argument("--libduckdb", type=Path, metavar="PATH")
    parser.add_argument("--and-at", type=int, metavar="MODELS", help="Also run Headwater alone at this size.")
    options = parser.parse_args()
    options.without += ["sqlmesh"] * options.realistic
    if not options.libduckdb and "dbt2" not in options.without:
        parser.error("dbt 2 needs --libduckdb; or leave it out with --without dbt2")
    with tempfile.TemporaryDirectory() as scratch:
        ENVIRONMENT.update(QUIET, SQLMESH_HOME=os.fspath(Path(scratch, "home")))
        if options.libduckdb:
            let_dbt2_find(options.libduckdb, Path(scratch))
        compare(options, Path(scratch))


if __name__ == "__main__":
    main()
