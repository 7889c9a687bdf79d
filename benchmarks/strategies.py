"""Each write strategy beside hand-written SQL that does the same, merging a batch into a large table.

    python benchmarks/strategies.py [--rows 10000000] [--batch 1000000] [--repeat 3] [STRATEGY...]
    scripts/with-postgres python benchmarks/strategies.py --postgres

Half of the batch has keys that the table holds. Headwater's time is a whole `Project.run()`. The hand-written side
also connects, commits and closes, and is the faster of the forms listed; it trusts its keys to be unique and not NULL.
On Postgres, where the fastest form gives up one of Headwater's promises, a second line has the fastest that keeps it.
"""

import argparse
import shutil
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import duckdb
from measuring import postgres_database, report, report_with_cpu, with_postgres_cpu

from headwater import Project
from headwater.engines.postgres.hashes import row_hash

INSERT = "insert into plain select * from incoming"
MERGE = (
    "merge into plain t using incoming i on t.id = i.id when matched {} then update set "
    "day = i.day, seen = i.seen, amount = i.amount, label = i.label "
    "when not matched then insert values (i.id, i.day, i.seen, i.amount, i.label)"
)
REPLACE = f"delete from plain t using incoming i where t.id = i.id; {INSERT}"
# The settings, and the ways to write it by hand.
STRATEGIES = {
    "overwrite": (
        "write: overwrite\nforward_only: true",
        [f"delete from plain; {INSERT}", f"truncate plain; {INSERT}"],
    ),
    "append": ("write: append", [INSERT]),
    "append_with_run_id": ("write: append", [INSERT]),
    "upsert_by_key": ("write: {strategy: upsert_by_key, key: [id]}", [MERGE.format(""), REPLACE]),
    "upsert_by_key_and_timestamp": (
        "write: {strategy: upsert_by_key_and_timestamp, key: [id], timestamp: seen}",
        [MERGE.format("and i.seen > t.seen")],
    ),
    "delete_then_insert": ("write: {strategy: delete_then_insert, key: [id]}", [REPLACE]),
    "overwrite_by_partition": (
        "write: overwrite_by_partition\npartition_by: [day]",
        [f"delete from plain where day in (select day from incoming); {INSERT}"],
    ),
    "scd2": (
        "write: {strategy: scd2, key: [id], timestamp: seen}",
        [
            "update plain t set valid_to = i.seen from incoming i "
            "where t.id = i.id and t.valid_to is null and i.seen > t.seen;"
            "insert into plain select i.*, i.seen, null from incoming i "
            "where not exists (select 1 from plain t where t.id = i.id and t.valid_to is null)"
        ],
    ),
}

HASH = row_hash(
    {"id": "integer", "day": "date", "seen": "timestamp without time zone", "amount": "numeric", "label": "text"}
)
WITH_THE_PROMISE = {
    # TRUNCATE locks readers out until the commit, and then shows an older snapshot no rows, as a swap of tables does.
    "overwrite": ("keeping its readers", [f"delete from plain; {INSERT}"]),
    # With no run id, only its rows can tell a retry from a new batch.
    "append": (
        "with a digest",
        [
            f"with new as ({INSERT} returning {HASH} as h) select count(*), sum(h) from new",
            f"with new as materialized (table incoming), done as (insert into plain table new) "
            f"select count(*), sum({HASH}) from new",
        ],
    ),
}


def rows(first, last, seen):
    return (
        f"select id, date '2020-01-01' + cast(id / 100000 as int) as day, timestamp '{seen}' as seen, "
        f"cast(id % 1000 as decimal(12, 2)) as amount, 'label ' || id % 5000 as label "
        f"from generate_series({first}, {last}) t(id)"
    )


class OnDuckDB:
    settings = ""

    def __init__(self, root):
        self.path, self.saved = root / "warehouse.duckdb", root / "saved"

    def execute(self, sql):
        with duckdb.connect(self.path) as connection:
            connection.execute(f"begin; {sql}; commit")

    def save(self):
        shutil.copy(self.path, self.saved)

    def restore(self):
        shutil.copy(self.saved, self.path)


class OnPostgres:
    def __init__(self, url, saved_url):
        self.url, self.names = url, [each.rpartition("/")[2] for each in (url, saved_url)]
        self.settings = f"connections:\n  pg: {{type: postgres, url: '{url}'}}"

    def execute(self, sql):
        import psycopg

        with psycopg.connect(self.url) as connection:
            connection.execute(sql)

    def save(self):
        self._admin("vacuum analyze", self.url)
        self._copy(*self.names)

    def restore(self):
        self._copy(*reversed(self.names))

    def _copy(self, original, copy):
        server = f"{self.url.rpartition('/')[0]}/postgres"
        for sql in (
            f"drop database {copy} with (force)",
            f"create database {copy} template {original} strategy file_copy",
        ):
            self._admin(sql, server)

    def _admin(self, sql, url):
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(sql)


@contextmanager
def warehouse_for(root, postgres):
    if not postgres:
        yield OnDuckDB(root)
        return
    with postgres_database() as url, postgres_database() as saved_url:
        yield OnPostgres(url, saved_url)


def seconds(warehouse, action, *arguments):
    warehouse.restore()
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def measure(name, options, root, warehouse):
    settings = STRATEGIES[name][0]
    (root / "models").mkdir()
    (root / "headwater.yml").write_text(f"name: bench\n{warehouse.settings}")
    Project(root).run()
    (root / "models/merged.sql").write_text(f"/*---\nmaterialized: table\n{settings}\n---*/\nselect * from incoming")

    def run():
        assert Project(root).run(run_id=uuid.uuid4().hex if name == "append_with_run_id" else None).ok

    dates = ", seen as valid_from, cast(null as timestamp) as valid_to" * (name == "scd2")
    warehouse.execute(f"create view incoming as {rows(1, options.rows, '2024-01-01')}")
    warehouse.execute(f"create table plain as select *{dates} from incoming")
    run()
    half = options.batch // 2
    warehouse.execute(
        f"drop view incoming; create table incoming as {rows(options.rows - half + 1, options.rows + half, '2024-01-02')}"
    )
    warehouse.save()
    (on_postgres if options.postgres else on_duckdb)(name, warehouse, run, options.repeat)


def on_duckdb(name, warehouse, run, repeat):
    by_hand = STRATEGIES[name][1]
    turns = [
        (seconds(warehouse, run), min(seconds(warehouse, warehouse.execute, sql) for sql in by_hand))
        for _ in range(repeat)
    ]
    ours, theirs = map(min, zip(*turns, strict=True))
    report(name, ours, "by hand", theirs)


def on_postgres(name, warehouse, run, repeat):
    peers = {"by hand": STRATEGIES[name][1]}
    if name in WITH_THE_PROMISE:
        promise, forms = WITH_THE_PROMISE[name]
        peers[f"by hand, {promise}"] = forms
    ours, by_form = [], {sql: [] for forms in peers.values() for sql in forms}
    for _ in range(repeat):
        warehouse.restore()
        ours.append(with_postgres_cpu(run))
        for sql, turns in by_form.items():
            warehouse.restore()
            turns.append(with_postgres_cpu(warehouse.execute, sql))
    for peer, forms in peers.items():
        report_with_cpu(name, ours, peer, [turn for sql in forms for turn in by_form[sql]])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="STRATEGY", default=list(STRATEGIES))
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--batch", type=int, default=1_000_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    for name in options.names:
        with tempfile.TemporaryDirectory() as folder, warehouse_for(Path(folder), options.postgres) as warehouse:
            measure(name, options, Path(folder), warehouse)


if __name__ == "__main__":
    main()
