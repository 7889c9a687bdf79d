"""Runs each case of `translations/` as written on its own engine, and translated on another, and compares the rows.

A line is a query, or an expression over `shop.sales`. After ` -- refused:` come the pairs that must refuse it.
"""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb

from headwater.lineage.values import TableSchema
from headwater.sql.known_tables import Known
from headwater.sql.parsing.parser import parse
from headwater.sql.quote import quote_literal
from headwater.sql.splice import prepare
from headwater.sql.text import SqlError
from headwater.sql.transpile.transpiler import transpile_type

FOLDER = Path(__file__).parent / "translations"
ROWS = (FOLDER / "rows.sql").read_text()
_ONE_VALUE = re.compile(r"select\s+id,\s+(.*) as v\s+from \W?shop\W+sales\W?(?: as sales)?", re.I | re.S)
_IS_JSON = re.compile(r"try_variant_get\(.*'\$[^']*'\)", re.I | re.S)
_NOT_ONE_ROW = re.compile(r"explode|\(\s*select|'\$[^']*'\) as v", re.I)


@dataclass(frozen=True)
class Case:
    written: str
    refused_by: tuple[str, ...]

    @property
    def sql(self):
        is_query = re.match(r"(select|with|from) |\(select .*\) union", self.written)
        return self.written if is_query else f"select id, {self.written} as v from shop.sales"


def cases(*names, folder=FOLDER):
    lines = (line for name in names for line in (folder / f"{name}.txt").read_text().splitlines())
    parts = (line.partition(" -- refused:") for line in lines if line and not line.startswith("#"))
    return [Case(written, tuple(pairs.split())) for written, _, pairs in parts]


class DuckDB:
    dialect = "duckdb"

    def __init__(self):
        self.connection = duckdb.connect()
        self.connection.execute("set TimeZone = 'UTC'; set threads = 1; " + ROWS.replace("jsonb", "json"))
        self.types = {row[0]: row[1] for row in self.connection.sql("describe shop.sales").fetchall()}

    def rows(self, sql):
        found = self.connection.sql(sql)
        types = [str(each) for each in found.types]
        # Reading a time with a zone would need pytz.
        items = (f"#{n}::timestamp" if each.endswith("ZONE") else f"#{n}" for n, each in enumerate(types, 1))
        readers = {"JSON": json.loads, "JSON[]": lambda texts: [json.loads(each) for each in texts]}
        return [
            [
                readers[type_](value) if value is not None and type_ in readers else value
                for value, type_ in zip(row, types, strict=True)
            ]
            for row in found.select(", ".join(items)).fetchall()
        ]


class Postgres:
    dialect = "postgres"

    def __init__(self, connection):
        self.connection = connection
        connection.execute("set timezone = 'UTC'; " + ROWS)
        listing = (
            "select attname, format_type(atttypid, atttypmod) from pg_attribute where attrelid = 'shop.sales'::regclass"
        )
        self.types = dict(connection.execute(f"{listing} and attnum > 0 order by attnum").fetchall())

    def rows(self, sql):
        with self.connection.transaction():
            return self.connection.cursor(binary=True).execute(sql).fetchall()


class Spark:
    dialect = "spark"

    def __init__(self, native):
        """`native` runs a statement, and returns the names of its columns and its rows."""
        self.native = native
        duck = DuckDB()
        self.types = {name: transpile_type(type_, "duckdb", "spark") for name, type_ in duck.types.items()}
        self.types |= {"doc": "variant", "raw": "variant"}
        as_json = (
            "select to_json(list(s)) from (select * replace (doc::text as doc, raw::text as raw) from shop.sales) as s"
        )
        fields = ", ".join(f"{name} {type_.replace('variant', 'string')}" for name, type_ in self.types.items())
        rows = f"inline(from_json({quote_literal(duck.connection.sql(as_json).fetchall()[0][0], 'spark')}, 'array<struct<{fields}>>'))"
        native("create schema if not exists shop")
        native("drop table if exists shop.stored")
        native(f"create table shop.stored using parquet as select * from {rows}")
        parsed = "parse_json(doc) as doc, parse_json(raw) as raw"
        native(f"create or replace view shop.sales as select * except (doc, raw), {parsed} from shop.stored")
        self._ahead = {}

    def rows(self, sql):
        if (found := _ONE_VALUE.fullmatch(sql)) and _IS_JSON.fullmatch(found[1]):
            # Arrow cannot carry a variant.
            rows = self.native(f"select id, to_json(v) from ({sql})")[1]
            return [(id_, text and json.loads(text)) for id_, text in rows]
        return self._ahead[sql] if sql in self._ahead else self.native(sql)[1]

    def run_ahead(self, queries):
        """Run many expressions in one query, since Spark takes long over each. If one fails, each half is tried."""
        values = {
            sql: found[1] for sql in queries if (found := _ONE_VALUE.fullmatch(sql)) and not _NOT_ONE_ROW.search(sql)
        }
        waiting = [list(values)[start : start + 32] for start in range(0, len(values), 32)]
        for batch in waiting:
            items = ", ".join(f"{values[sql]} as v{place}" for place, sql in enumerate(batch))
            try:
                rows = self.native(f"select id, {items} from shop.sales")[1]
            except Exception:
                waiting += [half for half in (batch[::2], batch[1::2]) if len(half) > 1]
            else:
                self._ahead |= {sql: [(row[0], row[place]) for row in rows] for place, sql in enumerate(batch, 1)}


def translated(sql, source, target):
    table = TableSchema("shop.sales", tuple(target.types), tuple(target.types.values()))
    [tree] = parse(sql, source)
    return prepare(tree, sql, source, target.dialect, known=Known({("shop", "sales"): table})).fill({})


def outcomes(listed, source, target):
    """Return the outcome of each case."""
    if isinstance(source, Spark):
        source.run_ahead(case.sql for case in listed)
    if isinstance(target, Spark):
        queries = []
        for case in listed:
            with suppress(SqlError):
                queries.append(translated(case.sql, source.dialect, target))
        target.run_ahead(queries)
    return {case: outcome(case, source, target) for case in listed}


def outcome(case, source, target):
    """Return `equal`, `refused`, `different`, `failed` or `invalid`, and what there is to say about it."""
    try:
        expected = ordered(source.rows(case.sql))
    except Exception as failure:
        return "invalid", str(failure)
    try:
        sql = translated(case.sql, source.dialect, target)
    except SqlError as failure:
        return "refused", failure.message
    try:
        found = ordered(target.rows(sql))
    except Exception as failure:
        return "failed", f"{failure}\n{sql}"
    if same(expected, found):
        return "equal", ""
    pairs = [pair for pair in zip(expected, found, strict=False) if not same(*pair)]
    return "different", f"{pairs[:2] or (expected, found)}\n{sql}"


def ordered(rows):
    return sorted(
        map(plain, rows), key=lambda row: [f"{each:030.6f}" if isinstance(each, float) else str(each) for each in row]
    )


def plain(value):
    if isinstance(value, bool | str | None):
        return value
    if isinstance(value, int | float | Decimal):
        return float(value) + 0.0
    if isinstance(value, datetime):
        return (value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value).isoformat(" ")
    if isinstance(value, date):
        return f"{value} 00:00:00"
    if isinstance(value, dict):
        return [[key, plain(value[key])] for key in sorted(value)]
    return [plain(each) for each in value] if isinstance(value, list | tuple) else str(value)


def same(one, other):
    if type(one) is not type(other):
        return False
    if isinstance(one, float):
        return (math.isnan(one) and math.isnan(other)) or math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
    return len(one) == len(other) and all(map(same, one, other)) if isinstance(one, list) else one == other
