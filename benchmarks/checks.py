"""Twenty row checks on a large table, beside one hand-written scan that counts the same failures.

python benchmarks/checks.py [ROWS]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from headwater import Project

REPEATS = 7
TABLE = """
select n as id, n % 100000 as customer_id, n % 50 + 1 as quantity, (n % 9973) / 10.0 as price,
    ['open', 'paid', 'sent'][n % 3 + 1] as status, 'SKU-' || (n % 5000 + 1000) as sku,
    'user' || n % 100000 || '@example.com' as email, date '2020-01-01' + cast(n % 1500 as integer) as ordered_on,
    date '2020-01-03' + cast(n % 1500 as integer) as shipped_on
from range({rows}) as numbers (n)
"""
NOT_NULL = ("id", "customer_id", "quantity", "price", "status", "sku", "email", "ordered_on")
# Each check, with the condition that someone would write for its failing rows.
CHECKS = {
    **{f"not_null: {{column: {name}}}": f"{name} is null" for name in NOT_NULL},
    "between: {column: quantity, min: 1, max: 50}": "quantity not between 1 and 50",
    "between: {column: price, min: 0}": "price < 0",
    "between: {column: ordered_on, min: 2020-01-01}": "ordered_on < '2020-01-01'",
    "accepted_values: {column: status, values: [open, paid, sent]}": "status not in ('open', 'paid', 'sent')",
    "not_accepted_values: {column: customer_id, values: [-1, -2]}": "customer_id in (-1, -2)",
    "matches: {column: sku, pattern: '^SKU-[0-9]+$'}": "not regexp_matches(sku, '^SKU-[0-9]+$')",
    "like: {column: email, like: '%@%'}": "email not like '%@%'",
    "not_like: {column: email, like: 'test%'}": "email like 'test%'",
    "length: {column: sku, equals: 8}": "length(sku) <> 8",
    "not_empty_string: {column: status}": "trim(status) = ''",
    "greater_than: {column_a: shipped_on, column_b: ordered_on}": "shipped_on <= ordered_on",
    "expression: {sql: price * quantity < 100000}": "price * quantity >= 100000",
}
SCAN = f"select {', '.join(f'count(case when {fails} then 1 end)' for fails in CHECKS.values())} from main.orders"


def by_hand(root):
    with duckdb.connect(root / "warehouse.duckdb") as connection:
        assert not any(connection.execute(SCAN).fetchone())


def by_headwater(root):
    [table] = Project(root).check().models
    assert [check.status for check in table.checks] == ["pass"] * 20


def seconds(way, root):
    started = time.perf_counter()
    way(root)
    return time.perf_counter() - started


def main(rows):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "models").mkdir()
        (root / "headwater.yml").write_text("name: benchmark\n")
        checks = "".join(f"  - {check}\n" for check in CHECKS)
        (root / "models/orders.sql").write_text(
            f"/*---\nmaterialized: table\nchecks:\n{checks}---*/{TABLE.format(rows=rows)}"
        )
        assert Project(root).run().ok
        # In turns, so that a busy machine slows both alike.
        pairs = [(seconds(by_hand, root), seconds(by_headwater, root)) for _ in range(REPEATS)]
    hand, ours = (statistics.median(each) for each in zip(*pairs, strict=True))
    print(f"{rows:,} rows, {len(CHECKS)} checks, median of {REPEATS}")
    print(f"by hand {hand:.2f} s, headwater {ours:.2f} s: {ours / hand:.2f}x")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000)
