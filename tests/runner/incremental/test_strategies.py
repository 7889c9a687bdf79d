"""Each write strategy, with random batches, against a few lines of Python over lists."""

import random
from collections import Counter
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from tests.seeds import seeds
from tests.workbench import model, statuses

COLUMNS = ["shop", "sku", "at", "qty", "gone"]
DAY = datetime(2024, 1, 1)


def key(row):
    return row[:2]


def newest(rows):
    return list({key(row): row for row in sorted(rows, key=lambda row: row[2])}.values())


def replaced(stored, batch, group=key):
    return [row for row in stored if group(row) not in set(map(group, batch))] + batch


def upserted(stored, batch, *, by_time=False, hard=False, flagged=False):
    table = {key(row): row for row in stored if not hard or key(row) in set(map(key, batch))}
    for row in newest(batch):
        old = table.get(key(row))
        if flagged and row[4]:
            if old and (not by_time or row[2] >= old[2]):
                del table[key(row)]
        elif old is None or not by_time or row[2] > old[2]:
            table[key(row)] = row
    return list(table.values())


def versioned_by_time(stored, batch, _now):
    """Rows are the five columns, then valid_from and valid_to."""
    stored = list(stored)
    for row in sorted(batch, key=lambda row: row[2]):
        current = next((old for old in stored if key(old) == key(row) and old[6] is None), None)
        if current is None or row[2] > current[2]:
            stored = [(*old[:6], row[2]) if old is current else old for old in stored] + [(*row, row[2], None)]
    return stored


def versioned_by_check(stored, batch, now, *, hard=False, flagged=False):
    coming = {key(row): row for row in batch}

    def ends(old):
        new = coming.get(key(old))
        return old[6] is None and (hard if new is None else new[3] != old[3] or (flagged and bool(new[4])))

    stored = [(*old[:6], now) if ends(old) else old for old in stored]
    still_open = {key(old) for old in stored if old[6] is None}
    return stored + [(*row, now, None) for row in batch if key(row) not in still_open and not (flagged and row[4])]


KEY = "key: [shop, sku]"
# The settings, the table that they read, and the model in Python. `once` has each key once; `many` repeats keys.
STRATEGIES = {
    "overwrite": ("overwrite\nforward_only: true", "many", lambda stored, batch, now: batch),
    "append": ("append", "many", lambda stored, batch, now: stored + batch),
    "append_distinct": ("{strategy: append, deduplicate: rows}", "many", lambda stored, batch, now: stored + list(set(batch))),
    "delete_insert": (f"{{strategy: delete_then_insert, {KEY}}}", "many", lambda stored, batch, now: replaced(stored, batch)),
    "partitions": ("overwrite_by_partition\npartition_by: [shop]", "many", lambda stored, batch, now: replaced(stored, batch, lambda row: row[0])),
    "upsert": (f"{{strategy: upsert_by_key, {KEY}}}", "once", lambda stored, batch, now: upserted(stored, batch)),
    "upsert_deletes": (f"{{strategy: upsert_by_key, {KEY}, hard_deletes: true, delete_when: gone}}", "once", lambda stored, batch, now: upserted(stored, batch, hard=True, flagged=True)),
    "upsert_time": (f"{{strategy: upsert_by_key_and_timestamp, {KEY}, timestamp: at, deduplicate: rows}}", "many", lambda stored, batch, now: upserted(stored, batch, by_time=True)),
    "upsert_time_flag": (f"{{strategy: upsert_by_key_and_timestamp, {KEY}, timestamp: at, deduplicate: key, delete_when: gone}}", "many", lambda stored, batch, now: upserted(stored, batch, by_time=True, flagged=True)),
    "scd2_time": (f"{{strategy: scd2, {KEY}, timestamp: at, deduplicate: rows}}", "many", versioned_by_time),
    "scd2_check": (f"{{strategy: scd2, {KEY}, check: [qty]}}", "once", versioned_by_check),
    "scd2_check_deletes": (f"{{strategy: scd2, {KEY}, check: [qty], hard_deletes: true, delete_when: gone}}", "once", lambda *both: versioned_by_check(*both, hard=True, flagged=True)),
    "scd2_time_hard": (f"{{strategy: scd2, {KEY}, timestamp: at, hard_deletes: true, deduplicate: rows}}", "many", None),
    "scd2_time_flag": (f"{{strategy: scd2, {KEY}, timestamp: at, delete_when: gone, deduplicate: rows}}", "many", None),
}  # fmt: skip


def random_batch(rng):
    """NULL keys, repeated keys, identical rows and late rows, but never two different rows of one key and time."""
    rows = {}
    for _ in range(rng.randint(1, 9)):
        head = (rng.choice([1, 2, None]), rng.choice(["a", "b", None]), DAY + timedelta(days=rng.randrange(8)))
        rows[head] = (*head, rng.choice([1, 2, None]), rng.choice([True, False, False, None]))
    return [*rows.values(), *rng.sample(list(rows.values()), rng.randint(0, 1))]


def load(project, batches):
    with project.connect() as connection:
        for name, rows in batches.items():
            values = ", ".join(f"({', '.join('null' if v is None else repr(str(v)) for v in row)})" for row in rows)
            connection.execute(
                f'create table if not exists {name} (shop int, sku text, "at" timestamp, qty int, gone boolean)'
            )
            connection.execute(f"delete from {name}; insert into {name} values {values}")


def assert_versions_are_orderly(rows):
    for each in set(map(key, rows)):
        spans = sorted((row[5], row[6] or datetime.max) for row in rows if key(row) == each)
        assert all(start <= end for start, end in spans)
        assert all(end <= start for (_, end), (start, _) in pairwise(spans))


@pytest.mark.parametrize("seed", seeds(1))
def test_every_strategy_equals_its_model_in_python(anywhere, seed):
    rng = random.Random(seed)
    expected = {name: [] for name in STRATEGIES}
    for number in range(8):
        many, now = random_batch(rng), DAY + timedelta(days=2 * number, hours=12)
        batches = {"many": many, "once": newest(many)}
        load(anywhere, batches)
        columns = ", ".join(f'"{name}"' for name in rng.sample(COLUMNS, len(COLUMNS)))
        anywhere.write(
            {
                f"models/h/{name}.sql": model(f"select {columns} from {source}", f"materialized: table\nwrite: {write}")
                for name, (write, source, _) in STRATEGIES.items()
            }
        )
        assert set(statuses(anywhere.run("--now", now.isoformat())).values()) == {"built"}
        with anywhere.connect() as connection:
            for name, (_, source, oracle) in STRATEGIES.items():
                dates = ", valid_from, valid_to" if name.startswith("scd2") else ""
                found = connection.execute(f'select shop, sku, "at", qty, gone{dates} from h.{name}').fetchall()
                if dates:
                    assert_versions_are_orderly(found)
                if oracle:
                    expected[name] = oracle(expected[name], batches[source], now)
                    assert Counter(found) == Counter(expected[name]), (name, number)
                elif name == "scd2_time_hard":
                    assert {key(row) for row in found if row[6] is None} == set(map(key, many))
                else:
                    assert not any(row[4] for row in found)


def test_distinct_null_keys_are_all_added_whatever_their_timestamps(anywhere):
    write = "write: {strategy: upsert_by_key_and_timestamp, key: [id], timestamp: n, null_keys: distinct}"
    rows = "select id, n + {{ var('more') | int }} as n from (values (1, 1), (1, 2), (null, 1), (null, 2)) as t (id, n)"
    anywhere.write({"models/m/log.sql": model(rows, write)}).run("--var", "more=0")
    anywhere.run("--var", "more=10")
    assert anywhere.rows("m.log") == [(None, 1), (None, 2), (None, 11), (None, 12), (1, 12)]
