"""Finds changed rows in Postgres, by the transactions that wrote them in ranges of pages.

A write leaves a row with its own transaction's id in `xmin`. So a range of pages that has the same ids as before has
the same rows, and no value has to be read to know that.
"""

from __future__ import annotations

from collections.abc import Sequence

from headwater.digests import digest
from headwater.engines.protocol.row_scanner import BUCKET, RowScanner, Storage, Types
from headwater.sql.names import Relation
from headwater.sql.types import sql_type

_PAGES = 64
# `age` is the one cheap way from an id to a number. Taken against a fixed id, it does not grow with time.
_WRITER = "hashint8extended((CAST(age(xmin) AS bigint) - (SELECT age(CAST('3' AS xid)))) & 4294967295, 0)"
_HASHED_AS_IT_IS = frozenset({"smallint", "integer", "boolean", "date", "uuid"})
# Their own hashes drop a number's sign and scale, and fold 64 bits into 32.
_AS_BYTES = {
    "bigint": "int8send",
    "numeric": "numeric_send",
    "double precision": "float8send",
    "timestamp without time zone": "timestamp_send",
    "timestamp with time zone": "timestamptz_send",
}
_TYPES = """concat((SELECT sum(hashtext(concat(e.oid, enumlabel))) FROM pg_enum e),
    (SELECT sum(hashtext(concat(attrelid, attnum, attname))) FROM pg_attribute JOIN pg_class k ON k.oid = attrelid
    WHERE k.relkind = 'c'))"""
_STORAGE = f"""
SELECT concat_ws(' ', c.oid, relfilenode,
    (SELECT string_agg(concat(attnum, ':', a.xmin), ' ' ORDER BY attnum) FROM pg_attribute a WHERE attrelid = c.oid),
    {_TYPES})
FROM pg_class c JOIN pg_am m ON m.oid = relam
WHERE c.oid = to_regclass({{name}}) AND amname = 'heap' AND NOT relhassubclass AND NOT relrowsecurity
    AND has_table_privilege(c.oid, 'SELECT') AND CAST(current_setting('server_version_num') AS integer) >= 140000
"""
_COLLATIONS = """
SELECT lower(nspname), lower(relname), string_agg(concat(attname, ':', attcollation), ' ' ORDER BY attnum)
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid JOIN pg_class c ON c.oid = attrelid
    JOIN pg_namespace n ON n.oid = relnamespace
WHERE attcollation <> typcollation AND NOT attisdropped AND relkind IN ('r', 'p', 'f', 'v', 'm')
    AND nspname <> 'information_schema' AND nspname !~ '^pg_'
GROUP BY 1, 2
"""
_INDEXED = """
SELECT 1 FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
WHERE indrelid = to_regclass({name}) AND attname = {column} AND indisvalid AND indpred IS NULL
"""


class PostgresScanner(RowScanner):
    address = "ctid"
    is_cheap = True
    needs_indexes = True

    def hash_of(self, types: Types) -> str:
        # A record's hash is linear in its fields, so a sum would miss two rows that swap a value. A seed is mixed.
        fields = (_hashable(self._session.quote(name), type_) for name, type_ in types.items())
        return f"hashint8extended(1, hash_record_extended(ROW({', '.join(fields) or 1}), 0))"

    def storage(self, table: Relation, types: Types) -> Storage | None:
        """Describe a table that has all its rows in its own pages, and shows them all."""
        name = self._session.literal(self._session.qualify(table))
        found = self._session.query(_STORAGE.format(name=name)).rows
        return Storage(_WRITER, found[0][0]) if found else None

    def by_bucket(self, table: str, aggregates: str, buckets: Sequence[int] | None = None) -> str:
        return self._in_pages(table, aggregates, buckets, f"{BUCKET}, found.*")

    def in_buckets(self, table: str, items: str, buckets: Sequence[int] | None) -> str:
        return self._in_pages(table, items, buckets, f"found.*, {BUCKET}")

    def _in_pages(self, table: str, items: str, buckets: Sequence[int] | None, shown: str) -> str:
        size = f"pg_relation_size({self._session.literal(table)}) / CAST(current_setting('block_size') AS integer)"
        every = f"generate_series(0, CAST({size} / {_PAGES} AS integer))"
        numbers = every if buckets is None else f"unnest(CAST({self._session.literal(list(buckets))} AS integer[]))"
        start, end = (f"CAST(concat('(', ({BUCKET} + {n}) * {_PAGES}, ',0)') AS tid)" for n in (0, 1))
        pages = f"SELECT {items} FROM {table} WHERE ctid >= {start} AND ctid < {end} OFFSET 0"
        return f"SELECT {shown} FROM {numbers} AS {BUCKET}, LATERAL ({pages}) AS found"

    def at_addresses(self, addresses: str) -> str:
        return f"ctid = ANY(ARRAY({addresses}))"

    def index(self, table: Relation, columns: Sequence[str]) -> None:
        session, name = self._session, self._session.qualify(table)
        if not session.query(_INDEXED.format(name=session.literal(name), column=session.literal(columns[0]))).rows:
            index = session.quote(f"headwater_key_{digest(table, columns)}")
            session.execute(f"CREATE INDEX {index} ON {name} ({', '.join(map(session.quote, columns))})")

    def index_buckets(self, mirror: Relation) -> None:
        self._session.execute(f"CREATE INDEX ON {self._session.qualify(mirror)} USING brin ({BUCKET})")

    def prefer_indexes(self) -> None:
        # The defaults are for a spinning disk, and for queries that are worth compiling and sampling well for.
        settings = ("random_page_cost = 0.5", "jit = off", "default_statistics_target = 5")
        self._session.execute("; ".join(f"SET LOCAL {setting}" for setting in settings))

    def hold_snapshot(self) -> bool:
        self._session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        return True

    def distinct_counts(self, table: Relation, columns: Sequence[str]) -> list[float]:
        literal = self._session.literal
        found = self._session.query(
            "SELECT attname, CASE WHEN n_distinct < 0 THEN -n_distinct * reltuples ELSE n_distinct END "
            f"FROM pg_stats, pg_class c WHERE c.oid = to_regclass({literal(self._session.qualify(table))}) "
            f"AND schemaname = {literal(table.schema)} AND tablename = {literal(table.name)}"
        )
        known = dict(found.rows)
        return [known.get(name, 1) for name in columns]

    def type_definitions(self) -> str:
        return str(self._session.query(f"SELECT {_TYPES}").rows[0][0])

    def collations(self) -> dict[tuple[str, str], str]:
        return {(schema, name): columns for schema, name, columns in self._session.query(_COLLATIONS).rows}

    def has_loose_texts(self) -> bool:
        return bool(self._session.query("SELECT 1 FROM pg_collation WHERE NOT collisdeterministic LIMIT 1").rows)


def _hashable(column: str, type_: str) -> str:
    name = "" if (known := sql_type(type_)).element else known.name
    if name in _HASHED_AS_IT_IS:
        return column
    return f"{_AS_BYTES[name]}({column})" if name in _AS_BYTES else f'CAST({column} AS text) COLLATE "C"'
