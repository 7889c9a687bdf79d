"""Presents the staged rows of one write to a strategy: under the stored names, deduplicated, and with keys checked."""

from __future__ import annotations

from collections.abc import Callable

from headwater.engines.protocol import Match
from headwater.runner.incremental.target import WriteTarget
from headwater.sql.names import Relation

_UNIQUE_KEYS = ("upsert_by_key", "upsert_by_key_and_timestamp", "scd2")
DELETED = "headwater_deleted"


class AlreadyAppendedError(Exception):
    """Undoes the transaction, and with it what the hooks did."""


class Incoming:
    """The staged rows under the stored table's names and types.

    In `source`, columns are named by their position, so that a name in a user's `filter` means the stored one.
    """

    def __init__(
        self, target: WriteTarget, stage: str, values: dict[str, str], condition: Callable[[str], str]
    ) -> None:
        self._target = target
        self.stage = stage
        self._values = values
        self._condition = condition
        self.columns = list(values)
        settings = target.settings
        write = settings.write
        by_partition = write.strategy == "overwrite_by_partition"
        key, key_path = (settings.partition_by, ("partition_by",)) if by_partition else (write.key, ("write", "key"))
        self.key = [target.errors.column(name, self.columns, *key_path) for name in key]
        self.timestamp = write.timestamp and target.errors.column(write.timestamp, self.columns, "write", "timestamp")
        self.rows = 0
        self.digest: str | None = None
        """Of the rows in any order, without the columns that differ between two attempts. Only `append` sets it."""
        self._has_nulls: dict[str, bool] = {}
        self._may_repeat = False
        if write.strategy not in ("append", "overwrite"):
            self._look_over(unique=write.strategy in _UNIQUE_KEYS)
        self.source = self._deduplicated()
        """A subquery, to be given an alias."""

    def at(self, column: str) -> str:
        return f"headwater_{self.columns.index(column)}"

    def same_key(self, stored: str, incoming: str = "i") -> str:
        """Return the condition that a stored row and an incoming one have one key."""
        session = self._target.session
        return " AND ".join(
            session.same_key(
                f"{stored}.{session.quote(name)}", f"{incoming}.{self.at(name)}", nullable=self._has_nulls[name]
            )
            for name in self.key
        )

    def match(self, *, absent: bool = False) -> Match:
        """Match the stored rows whose key comes again, or with `absent` those whose key does not."""
        return Match(self.source, self.same_key("t"), absent)

    def key_list(self) -> str:
        return ", ".join(map(self.at, self.key))

    def insert_into(self, table: Relation) -> None:
        """Add the rows that are not flagged as deleted."""
        inserted = self._target.session.insert(table, self.columns, self._kept_rows())
        self.rows = self.rows or inserted or 0

    def append_to(self, table: Relation, unless_digest: str | None) -> None:
        """Add the rows and note their digest. Rows with the digest `unless_digest` raise AlreadyAppendedError."""
        target, session = self._target, self._target.session
        volatile = target.volatile
        steady = {name: type_ for name, type_ in sorted(self.types().items()) if name.lower() not in volatile}

        def summed(source: str) -> tuple[int, int | None]:
            hashed = session.row_hash({self.at(name): type_ for name, type_ in steady.items()})
            [(rows, total)] = session.query(f"SELECT count(*), {session.sum_of(hashed)} FROM {source} AS i").rows
            return rows, total

        if unless_digest is not None and "{}:{}".format(*summed(self.source)) == unless_digest:
            raise AlreadyAppendedError
        hashed = session.row_hash({session.quote(name): type_ for name, type_ in steady.items()})
        found = session.insert_summing(table, self.columns, self._kept_rows(), hashed)
        if found is None:
            kept = target.stage("appended", self._kept_rows())
            session.insert(table, self.columns, f"SELECT * FROM {session.qualify(kept)}")
            found = summed(session.qualify(kept))
            target.discard(kept)
        self.rows, self.digest = found[0], f"{found[0]}:{found[1]}"

    def require_timestamps(self) -> None:
        """Raise if a row has no timestamp."""
        if self.timestamp and self._has_nulls[self.timestamp]:
            sample = self._target.errors.sample(
                self._target.session,
                f"{self._named(self.key)} FROM {self.source} AS i WHERE {self.at(self.timestamp)} IS NULL",
            )
            message = f"its timestamp `{self.timestamp}` is NULL for\n{sample}"
            raise self._target.errors.at(
                message, "write", "timestamp", hint="give every row a timestamp; nothing was written"
            )

    def repeats_keys(self) -> bool:
        repeated = f"SELECT 1 FROM {self.source} AS i GROUP BY {self.key_list()} HAVING count(*) > 1 LIMIT 1"
        return self._may_repeat and bool(self._target.session.query(repeated).rows)

    def require_unique(self, source: str, *, with_timestamp: bool = False) -> None:
        """Raise if a key comes twice, or `with_timestamp` twice with one timestamp."""
        columns = [*self.key, *([self.timestamp] if with_timestamp and self.timestamp else [])]
        groups = ", ".join(map(self.at, columns))
        repeated = f"{self._named(columns)}, count(*) AS times FROM {source} AS i GROUP BY {groups} HAVING count(*) > 1"
        if sample := self._target.errors.sample(self._target.session, repeated):
            what = "a key comes twice with one timestamp" if with_timestamp else "a key comes more than once"
            hint = "mend the source, or set `deduplicate: rows` or `deduplicate: key`; nothing was written"
            raise self._target.errors.at(f"{what}\n{sample}", "write", hint=hint)

    def newest(self, source: str, *, ties: bool) -> str:
        """Keep the rows with each key's latest timestamp. Without `ties`, one of each key, the same one every time."""
        order = [f"{self.at(self.timestamp)} DESC NULLS LAST"] if self.timestamp else []
        order += (
            [] if ties else [self._target.session.row_hash({self.at(n): type_ for n, type_ in self.types().items()})]
        )
        place = (
            f"{'rank' if ties else 'row_number'}() OVER (PARTITION BY {self.key_list()} ORDER BY {', '.join(order)})"
        )
        return self._first_of_each(source, place)

    def _look_over(self, *, unique: bool) -> None:
        """Find in one scan which key columns have NULLs, and for most batches that no key comes twice."""
        session, watched = self._target.session, [*self.key, *filter(None, [self.timestamp])]
        key = self._values[self.key[0]]
        if len(self.key) > 1:
            key = session.row_hash({self._values[name]: self.types()[name] for name in self.key})
        counts = [f"count(DISTINCT {key})" if unique else "0", *(f"count({self._values[name]})" for name in watched)]
        self.rows, keys, *filled = session.query(f"SELECT count(*), {', '.join(counts)} FROM {self.stage}").rows[0]
        self._has_nulls = {name: count < self.rows for name, count in zip(watched, filled, strict=True)}
        self._may_repeat = keys < self.rows

    def types(self) -> dict[str, str]:
        described = self._target.session.describe(f"SELECT {', '.join(self._values.values())} FROM {self.stage}")
        return {name: column.type for name, column in zip(self.columns, described, strict=True)}

    def _kept_rows(self) -> str:
        return f"SELECT {', '.join(map(self.at, self.columns))} FROM {self.source} AS i WHERE NOT {DELETED}"

    def _named(self, columns: list[str]) -> str:
        return "SELECT " + ", ".join(f"{self.at(name)} AS {self._target.session.quote(name)}" for name in columns)

    def _deduplicated(self) -> str:
        write = self._target.settings.write
        deleted = f"coalesce(({self._condition(write.delete_when)}\n), false)" if write.delete_when else "false"
        items = ", ".join(f"{value} AS {self.at(name)}" for name, value in self._values.items())
        source = f"(SELECT {items}, {deleted} AS {DELETED} FROM {self.stage})"
        if write.deduplicate == "rows":
            alike = (self._target.session.comparable(self.at(name), type_) for name, type_ in self.types().items())
            return self._first_of_each(
                source, f"row_number() OVER (PARTITION BY {', '.join(alike)} ORDER BY {DELETED})"
            )
        return self.newest(source, ties=False) if write.deduplicate == "key" else source

    def _first_of_each(self, source: str, place: str) -> str:
        kept = ", ".join([*map(self.at, self.columns), DELETED])
        return f"(SELECT {kept} FROM (SELECT i.*, {place} AS place FROM {source} AS i) AS ranked WHERE place = 1)"
