"""The rows of one write: staged in the warehouse, looked over, and offered to a strategy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

from headwater.errors import did_you_mean
from headwater.project.templates import RunValues
from headwater.runner.job import Job
from headwater.runner.results import result_of, subquery
from headwater.runner.samples import sample_text
from headwater.sql.names import Relation
from headwater.sql.types import family

_STAGE = "headwater_incoming"
DELETED = "headwater_deleted"


@contextmanager
def staged(job: Job, this: Relation, values: RunValues) -> Iterator[str]:
    """A temporary table of the model's rows, without those outside the batch."""
    session, incremental = job.session, job.model.settings.incremental
    with result_of(job, this, values) as query:
        if incremental and incremental.time_column:
            types = {column.name: column.type for column in session.describe(query)}
            name = spelled(job, incremental.time_column, list(types), "incremental", "time_column")
            query = f"SELECT * FROM {subquery(query)} WHERE {in_batch(job, name, types[name], values)}"
        session.execute(f"CREATE TEMP TABLE {_STAGE} AS {query}")
    yield _STAGE
    session.execute(f"DROP TABLE {_STAGE}")


def in_batch(job: Job, column: str, type_: str, values: RunValues) -> str:
    """The bounds are on the project's clock, as those in the query are, and so is the connection."""
    assert values.start is not None
    assert values.end is not None
    value = job.session.quote(column)
    value = value if family(type_) == "time" else f"CAST({value} AS TIMESTAMP)"
    return f"{value} >= {local_time(job, values.start)} AND {value} < {local_time(job, values.end)}"


def local_time(job: Job, instant: datetime) -> str:
    return job.session.literal(instant.astimezone(ZoneInfo(job.setting.request.timezone)).replace(tzinfo=None))


def spelled(job: Job, name: str, columns: Sequence[str], *key_path: str) -> str:
    """A column that a setting names, as the engine spells it."""
    found = name if name in columns else next((each for each in columns if each.lower() == name.lower()), None)
    if found is None:
        hint = did_you_mean(name, columns) or f"its columns are {', '.join(columns)}"
        raise job.fault(f"its result has no column `{name}`", *key_path, hint=hint)
    return found


class Incoming:
    """The staged rows under the stored table's names and types.

    In `source`, columns are named by their position, so that a name in a user's `filter` means the stored one.
    """

    def __init__(self, job: Job, stage: str, values: dict[str, str], run_values: RunValues) -> None:
        self._job = job
        self.stage = stage
        self._values = values
        self.run_values = run_values
        self.columns = list(values)
        settings = job.model.settings
        write = settings.write
        by_partition = write.strategy == "overwrite_by_partition"
        key, key_path = (settings.partition_by, ("partition_by",)) if by_partition else (write.key, ("write", "key"))
        self.key = [spelled(job, name, self.columns, *key_path) for name in key]
        self.timestamp = write.timestamp and spelled(job, write.timestamp, self.columns, "write", "timestamp")
        watched = [*self.key, *filter(None, [self.timestamp])]
        counts = "".join(f", count({values[name]})" for name in watched)
        self.rows, *filled = job.session.query(f"SELECT count(*){counts} FROM {stage}").rows[0]
        self._has_nulls = {name: count < self.rows for name, count in zip(watched, filled, strict=True)}
        self.source = self._deduplicated()
        """A subquery, to be given an alias."""

    def at(self, column: str) -> str:
        return f"headwater_{self.columns.index(column)}"

    def same_key(self, stored: str, incoming: str = "i") -> str:
        """The condition that a stored row and an incoming one have one key."""
        session = self._job.session
        return " AND ".join(
            session.same_key(
                f"{stored}.{session.quote(name)}", f"{incoming}.{self.at(name)}", nullable=self._has_nulls[name]
            )
            for name in self.key
        )

    def key_list(self) -> str:
        return ", ".join(map(self.at, self.key))

    def digest(self) -> str:
        """Of the rows in any order, without the columns that differ between two attempts."""
        volatile = self._job.setting.volatile.get(self._job.node.name, frozenset())
        steady = [self._values[name] for name in sorted(self.columns) if name.lower() not in volatile]
        total = (
            self._job.session.scalar(f"SELECT sum({self._job.session.row_hash(steady)}) FROM {self.stage}")
            if steady
            else 0
        )
        return f"{self.rows}:{total}"

    def require_timestamps(self) -> None:
        if self.timestamp and self._has_nulls[self.timestamp]:
            sample = sample_text(
                self._job, f"{self._named(self.key)} FROM {self.source} AS i WHERE {self.at(self.timestamp)} IS NULL"
            )
            message = f"its timestamp `{self.timestamp}` is NULL for\n{sample}"
            raise self._job.fault(message, "write", "timestamp", hint="give every row a timestamp; nothing was written")

    def repeats_keys(self) -> bool:
        repeated = f"SELECT 1 FROM {self.source} AS i GROUP BY {self.key_list()} HAVING count(*) > 1 LIMIT 1"
        return bool(self._job.session.query(repeated).rows)

    def require_unique(self, source: str, *, with_timestamp: bool = False) -> None:
        columns = [*self.key, *([self.timestamp] if with_timestamp and self.timestamp else [])]
        groups = ", ".join(map(self.at, columns))
        repeated = f"{self._named(columns)}, count(*) AS times FROM {source} AS i GROUP BY {groups} HAVING count(*) > 1"
        if sample := sample_text(self._job, repeated):
            what = "a key comes twice with one timestamp" if with_timestamp else "a key comes more than once"
            hint = "mend the source, or set `deduplicate: rows` or `deduplicate: key`; nothing was written"
            raise self._job.fault(f"{what}\n{sample}", "write", hint=hint)

    def newest(self, source: str, *, ties: bool) -> str:
        """The rows with each key's latest timestamp. Without `ties`, one row of each key, the same one every time."""
        order = [f"{self.at(self.timestamp)} DESC NULLS LAST"] if self.timestamp else []
        order += [] if ties else [self._job.session.row_hash([self.at(name) for name in self.columns])]
        place = (
            f"{'rank' if ties else 'row_number'}() OVER (PARTITION BY {self.key_list()} ORDER BY {', '.join(order)})"
        )
        kept = ", ".join([*map(self.at, self.columns), DELETED])
        return f"(SELECT {kept} FROM (SELECT *, {place} AS place FROM {source} AS i) AS ranked WHERE place = 1)"

    def _named(self, columns: list[str]) -> str:
        return "SELECT " + ", ".join(f"{self.at(name)} AS {self._job.session.quote(name)}" for name in columns)

    def _deduplicated(self) -> str:
        write = self._job.model.settings.write
        deleted = (
            f"coalesce(({self._job.predicate(write.delete_when, self.run_values)}\n), false)"
            if write.delete_when
            else "false"
        )
        items = ", ".join(f"{value} AS {self.at(name)}" for name, value in self._values.items())
        source = (
            f"(SELECT {'DISTINCT ' * (write.deduplicate == 'rows')}{items}, {deleted} AS {DELETED} FROM {self.stage})"
        )
        return self.newest(source, ties=False) if write.deduplicate == "key" else source
