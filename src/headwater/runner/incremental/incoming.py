"""Presents the staged rows of one write to a strategy: under the stored names, deduplicated, and with keys checked."""

from __future__ import annotations

from collections.abc import Callable

from headwater.engines.edits import Insert
from headwater.engines.protocol import Match
from headwater.records import ERASED
from headwater.runner.draft import Draft
from headwater.runner.incremental.partitions import TouchedPartitions, can_prune_by
from headwater.runner.incremental.target import WriteTarget
from headwater.sql.columns import spellings
from headwater.sql.types import family, is_off_the_path

_UNIQUE_KEYS = ("upsert_by_key", "upsert_by_key_and_timestamp", "scd2")
_HASHED_ALIKE = ("integer", "decimal", "text", "time", "boolean", "uuid")
"""Equal values of these families have one hash. One day and 24 hours may have two."""
DELETED = "headwater_deleted"


class AlreadyAppendedError(Exception):
    """Undoes the transaction, and with it what the hooks did."""


class Incoming:
    """The staged rows under the stored table's names and types.

    In `source`, columns are named by their position, so that a name in a user's `filter` means the stored one.
    """

    def __init__(
        self, target: WriteTarget, draft: Draft, stage: str, values: dict[str, str], condition: Callable[[str], str]
    ) -> None:
        self._target = target
        self._draft = draft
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
        self.digest = ""
        """Of the rows in any order, without the columns that differ between two attempts. Only `append` sets it."""
        self._has_nulls: dict[str, bool] = {}
        self._may_repeat = False
        self._types: dict[str, str] = {}
        self._partitions: TouchedPartitions | None = None
        if write.strategy not in ("append", "overwrite"):
            self._look_over(unique=write.strategy in _UNIQUE_KEYS)
        self.source = self._deduplicated()
        """A subquery, to be given an alias."""

    def at(self, column: str) -> str:
        return f"headwater_{self.columns.index(column)}"

    def same_key(self, stored: str, incoming: str = "i") -> str:
        """Return the condition that a stored row and an incoming one have one key."""
        session = self._target.session
        same = (
            session.same_key(
                f"{stored}.{session.quote(name)}", f"{incoming}.{self.at(name)}", nullable=self._may_be_null(name)
            )
            for name in self.key
        )
        return " AND ".join([*same, *self._can_match(incoming)])

    def _can_match(self, alias: str) -> list[str]:
        """Return the conditions that leave out the rows whose key has a NULL, if such keys are `distinct`."""
        is_distinct = self._target.settings.write.null_keys == "distinct"
        return [f"{alias}.{self.at(name)} IS NOT NULL" for name in self.key if is_distinct and self._has_nulls[name]]

    def _may_be_null(self, name: str) -> bool:
        # Postgres finds no `=` for an extension's type that is off the search path, and the nullable form needs none.
        return self._has_nulls[name] or (not self._draft.is_put_off and is_off_the_path(self.types()[name]))

    def match(self, *, absent: bool = False) -> Match:
        """Match the stored rows whose key comes again, or with `absent` those whose key does not."""
        # Made as one MERGE, each stored row would otherwise be joined to every incoming row of its key.
        is_distinct = self._draft.is_put_off and self._target.settings.write.strategy not in _UNIQUE_KEYS
        source = f"(SELECT DISTINCT {self.key_list()} FROM {self.source} AS i)" if is_distinct else self.source
        return Match(source, self.same_key("t"), absent)

    def within_partitions(self, condition: str) -> str:
        """Narrow a condition on the stored rows to the partitions that can hold an incoming key, given as constants."""
        return f"{condition} AND {self._partitions.condition()}" if self._partitions else condition

    @property
    def is_whole_partitions(self) -> bool:
        """Whether `within_partitions` picks exactly the stored rows whose key comes again."""
        write = self._target.settings.write
        is_by_one = write.strategy == "overwrite_by_partition" and len(self.key) == 1
        return is_by_one and self._partitions is not None and self._partitions.is_exact

    def key_list(self) -> str:
        return ", ".join(map(self.at, self.key))

    def insert(self) -> None:
        """Add the rows that are not flagged as deleted."""
        inserted = self._draft.edit(Insert(self.columns, self._kept_rows()))
        # A stage in parentheses is the query itself, which is not run again for a count.
        if inserted is None and not self.rows and not self.stage.startswith("("):
            inserted = self._target.session.scalar(f"SELECT count(*) FROM ({self._kept_rows()}) AS kept")
        self.rows = self.rows or inserted or 0

    def append(self, unless_digest: str | None) -> None:
        """Add the rows and note their digest. Rows with the digest `unless_digest` raise AlreadyAppendedError."""
        target, session, table = self._target, self._target.session, self._draft.table
        if unless_digest is not None and self._is_repeat_of(unless_digest):
            raise AlreadyAppendedError
        if self._draft.is_put_off:
            self._draft.edit(Insert(self.columns, self._kept_rows()))
            found: tuple[int, int | None] | None = self._summed(f"({self._kept_rows()})")
        else:
            found = session.insert_summing(table, self.columns, self._kept_rows(), self._hash(session.quote))
        if found is None:
            kept = target.stage("appended", self._kept_rows())
            session.insert(table, self.columns, f"SELECT * FROM {session.qualify(kept)}")
            found = self._summed(session.qualify(kept))
            target.discard(kept)
        self.rows, self.digest = found[0], self._digest(*found)

    def _is_repeat_of(self, digest: str) -> bool:
        session = self._target.session
        if digest != ERASED:
            rows, total = self._summed(self.source)
            if digest.partition(" ")[2] == session.hash_name or not digest.startswith(f"{rows}:"):
                return digest == self._digest(rows, total)
        # The digest covered rows that are gone, or is of another hash. It is a repeat if all that comes is stored.
        stored = f"{session.qualify(self._draft.table)} AS headwater_stored"
        both = f"SELECT {self._hash(self.at)} AS h, 0 AS is_stored FROM {self.source} AS i"
        both += f" UNION ALL SELECT {self._hash(session.quote)}, 1 FROM {stored}"
        return not session.query(f"SELECT h FROM ({both}) AS u GROUP BY h HAVING max(is_stored) = 0 LIMIT 1").rows

    def _hash(self, named: Callable[[str], str]) -> str:
        """Return the hash of a row, without the columns that differ between two attempts."""
        types, volatile = sorted(self.types().items()), self._target.volatile
        return self._target.session.row_hash({named(name): of for name, of in types if name.lower() not in volatile})

    def _summed(self, source: str) -> tuple[int, int | None]:
        session = self._target.session
        [(rows, total)] = session.query(
            f"SELECT count(*), {session.sum_of(self._hash(self.at))} FROM {source} AS i"
        ).rows
        return rows, total

    def _digest(self, rows: int, total: int | None) -> str:
        return f"{rows}:{total} {self._target.session.hash_name}".rstrip()

    def analyze(self) -> None:
        """Gather the statistics for a join by the key."""
        session = self._target.session
        if all(self._values[name] == session.quote(name) for name in self.key):
            session.analyze_columns(self.stage, self.key)
        else:
            session.analyze(self.stage)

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

    def require_keys_that_match(self) -> None:
        """Raise if a key could never be found again, so that a snapshot cannot follow its row."""
        if conditions := self._can_match("i"):
            rows = f"{self._named(self.key)} FROM {self.source} AS i WHERE NOT ({' AND '.join(conditions)})"
            message = f"its key is NULL for\n{self._target.errors.sample(self._target.session, rows)}"
            hint = "leave those rows out, or give them a key with `coalesce`; nothing was written"
            raise self._target.errors.at(message, "write", hint=hint)

    def repeats_keys(self) -> bool:
        repeated = f"SELECT 1 FROM {self.source} AS i GROUP BY {self.key_list()} HAVING count(*) > 1 LIMIT 1"
        return self._may_repeat and bool(self._target.session.query(repeated).rows)

    def require_unique(self, source: str, *, with_timestamp: bool = False) -> None:
        """Raise if a key comes twice, or `with_timestamp` twice with one timestamp."""
        columns = [*self.key, *([self.timestamp] if with_timestamp and self.timestamp else [])]
        groups = ", ".join(map(self.at, columns))
        rows = f"{source} AS i WHERE {' AND '.join(self._can_match('i')) or 'true'}"
        repeated = f"{self._named(columns)}, count(*) AS times FROM {rows} GROUP BY {groups} HAVING count(*) > 1"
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
        if ties and (conditions := self._can_match("i")):
            place = f"CASE WHEN {' AND '.join(conditions)} THEN {place} ELSE 1 END"
        return self._first_of_each(source, place)

    def _look_over(self, *, unique: bool) -> None:
        """Find in one scan the touched partitions, the key's NULLs, and for most batches that no key comes twice."""
        session, watched = self._target.session, [*self.key, *filter(None, [self.timestamp])]
        key = self._values[self.key[0]]
        if len(self.key) > 1:
            # A column that is left out only makes more batches seem to repeat a key.
            types = {self._values[name]: self.types()[name] for name in self.key}
            key = session.row_hash({value: of for value, of in types.items() if family(of) in _HASHED_ALIKE})
        counts = [f"count(DISTINCT {key})" if unique else "0", *(f"count({self._values[name]})" for name in watched)]
        counts.insert(0, "count(*)")
        if column := self._partitioned_by():
            is_listed = self._target.settings.write.strategy == "overwrite_by_partition"
            self._partitions = TouchedPartitions(session, column, self.types()[column], is_listed=is_listed)
            # The column is part of the key, so distinct keys add up over its groups.
            totals = self._partitions.find(self._values[column], self.stage, counts)
        else:
            totals = list(session.query(f"SELECT {', '.join(counts)} FROM {self.stage}").rows[0])
        self.rows, keys, *filled = totals
        self._has_nulls = {name: count < self.rows for name, count in zip(watched, filled, strict=True)}
        self._may_repeat = keys < self.rows

    def _partitioned_by(self) -> str | None:
        """Return the key's column by which an engine that writes in place can skip partitions, a time if it has one."""
        settings = self._target.settings
        if not self._draft.is_put_off or settings.write.hard_deletes:
            return None
        in_key = filter(None, map(spellings(self.key).get, settings.partition_by))
        usable = [name for name in in_key if can_prune_by(self.types()[name])]
        return min(usable, key=lambda name: family(self.types()[name]) != "time", default=None)

    def types(self) -> dict[str, str]:
        if not self._types:
            described = self._target.session.describe(f"SELECT {', '.join(self._values.values())} FROM {self.stage}")
            self._types = {name: column.type for name, column in zip(self.columns, described, strict=True)}
        return self._types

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
        ranked = f"(SELECT i.*, {place} AS place FROM {source} AS i) AS headwater_ranked"
        return f"(SELECT {kept} FROM {ranked} WHERE place = 1)"
