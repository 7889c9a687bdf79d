"""The write strategies, each written once in SQL that every engine runs. `t` is the stored table, `i` what comes in."""

from __future__ import annotations

import re

from headwater.records import Store
from headwater.runner import scd2
from headwater.runner.incoming import DELETED, Incoming, in_batch, spelled
from headwater.runner.job import Job

_RECENT = "headwater_recent"
_LAST = re.compile(r"""(?:(?P<column>"[^"]+"|\w+)\s+)?in\s+last\s*\(\s*(?P<count>\d+)\s*\)""", re.I)
_LATEST = re.compile(r"""'[^']*'|"[^"]*"|(?P<word>\blatest\b)""", re.I)


def apply_strategy(job: Job, store: Store, incoming: Incoming) -> None:
    write = _Write(job, store, incoming)
    settings = job.model.settings.write
    if settings.hard_deletes:
        write.refuse_emptying()
    if settings.strategy == "scd2":
        scd2.write_versions(job, store, incoming, write.looked_at)
    else:
        getattr(write, settings.strategy)()
    write.tidy_up()


class _Write:
    def __init__(self, job: Job, store: Store, incoming: Incoming) -> None:
        self._job = job
        self._store = store
        self._incoming = incoming
        self._settings = job.model.settings.write
        self._execute = job.session.execute
        self._table = job.session.qualify(store.relation)
        self._types = {column.name: column.type for column in job.session.columns(store.relation)}
        self._temporary: list[str] = []
        self.looked_at = self._filter()
        """The condition on stored rows that `filter` sets."""

    def overwrite(self) -> None:
        incremental, condition = self._job.model.settings.incremental, self.looked_at
        if incremental and incremental.time_column:
            name = spelled(self._job, incremental.time_column, list(self._types), "incremental", "time_column")
            condition += f" AND {in_batch(self._job, name, self._types[name], self._incoming.run_values)}"
        self._execute(f"DELETE FROM {self._table} AS t WHERE {condition}")
        self._incoming.insert_into(self._table)

    def append(self) -> None:
        """Intervals have their ledger. Any other append is known again by its digest."""
        last = self._store.append
        if self._job.model.settings.incremental:
            self._incoming.insert_into(self._table)
        else:
            self._incoming.append_to(self._table, last.digest if last and not last.settled else None)

    def delete_then_insert(self) -> None:
        if self._store.writes:
            self._job.session.analyze(self._incoming.stage)
            comes_again = f"EXISTS (SELECT 1 FROM {self._incoming.source} AS i WHERE {self._incoming.same_key('t')})"
            self._execute(f"DELETE FROM {self._table} AS t WHERE {self.looked_at} AND {comes_again}")
        self._delete_absent()
        self._incoming.insert_into(self._table)

    overwrite_by_partition = delete_then_insert

    def upsert_by_key(self) -> None:
        if self._incoming.repeats_keys():
            self._incoming.require_unique(self._incoming.source)
        # With each key there once, this is the same as updating every column, and quicker.
        self.delete_then_insert()

    def upsert_by_key_and_timestamp(self) -> None:
        incoming, source = self._incoming, self._incoming.source
        assert incoming.timestamp is not None
        incoming.require_timestamps()
        if incoming.repeats_keys():
            source = incoming.newest(source, ties=True)
            incoming.require_unique(source, with_timestamp=True)
        self._merge_newer(source, incoming.timestamp)

    def refuse_emptying(self) -> None:
        is_harmless = self._incoming.rows or not self._job.session.query(f"SELECT 1 FROM {self._table} LIMIT 1").rows
        if not is_harmless and not (self._job.step.work and self._job.step.work.may_lose_data):
            message = "its query gave no rows, so `hard_deletes` would delete every key"
            hint = "mend the source; if it really is empty, select the model and add --allow-destructive"
            raise self._job.fault(message, "write", "hard_deletes", hint=hint)

    def tidy_up(self) -> None:
        for table in self._temporary:
            self._execute(f"DROP TABLE {table}")

    def _merge_newer(self, source: str, timestamp: str) -> None:
        incoming, quote = self._incoming, self._job.session.quote
        self._job.session.analyze(incoming.stage)
        self._delete_absent()
        stored, new = f"t.{quote(timestamp)}", f"i.{incoming.at(timestamp)}"
        # A source may flag a row as deleted without moving its timestamp.
        updates_when, deletes_when = (f"({stored} IS NULL OR {new} {sign} {stored})" for sign in (">", ">="))
        kept = set(self._store.dropped)
        names = ", ".join(map(quote, incoming.columns))
        values = ", ".join(f"i.{incoming.at(name)}" for name in incoming.columns)
        assignments = ", ".join(
            f"{quote(name)} = {f'i.{incoming.at(name)}' if name in incoming.columns else 'NULL'}"
            for name in self._types
            if name not in incoming.key and (name in incoming.columns or name not in kept)
        )
        deletes = f"WHEN MATCHED AND i.{DELETED} AND {deletes_when} THEN DELETE " if self._settings.delete_when else ""
        updates = (
            f"WHEN MATCHED AND NOT i.{DELETED} AND {updates_when} THEN UPDATE SET {assignments} " if assignments else ""
        )
        self._execute(
            f"MERGE INTO {self._table} AS t USING {source} AS i ON {incoming.same_key('t')} AND {self.looked_at} "
            f"{deletes}{updates}"
            f"WHEN NOT MATCHED AND NOT i.{DELETED} THEN INSERT ({names}) VALUES ({values})"
        )

    def _delete_absent(self) -> None:
        if self._settings.hard_deletes:
            comes = f"EXISTS (SELECT 1 FROM {self._incoming.source} AS i WHERE {self._incoming.same_key('t')})"
            self._execute(f"DELETE FROM {self._table} AS t WHERE {self.looked_at} AND NOT {comes}")

    def _filter(self) -> str:
        text = self._settings.filter
        if text is None:
            return "true"
        if text.strip().lower() == "latest":
            text = "in last(1)"
        subqueries: dict[str, str] = {}

        def partitions(column: str | None, count: int) -> tuple[str, str]:
            """A partition column, and a word that stands for its newest values until the filter is translated."""
            written = column or next(iter(self._job.model.settings.partition_by), None)
            if written is None:
                raise self._job.fault("its `filter` speaks of partitions", "write", "filter", hint="set `partition_by`")
            name = self._job.session.quote(spelled(self._job, written.strip('"'), list(self._types), "write", "filter"))
            # Taken now, as the write itself changes which partitions are the newest.
            table = f"{_RECENT}_{len(self._temporary)}"
            values = f"SELECT DISTINCT {name} AS value FROM {self._table} WHERE {name} IS NOT NULL"
            self._execute(f"CREATE TEMP TABLE {table} AS {values} ORDER BY 1 DESC LIMIT {count}")
            self._temporary.append(table)
            return name, table

        def last(found: re.Match[str]) -> str:
            is_keyword = (found["column"] or "").lower() in ("and", "or", "not")
            name, table = partitions(None if is_keyword else found["column"], int(found["count"]))
            subqueries[table] = f"({name} >= (SELECT min(value) FROM {table}))"
            return f"{found['column']} {table}" if is_keyword else table

        def latest(found: re.Match[str]) -> str:
            if not found["word"] or "latest" in map(str.lower, self._types):
                return found[0]
            _, table = partitions(None, 1)
            subqueries[table] = f"(SELECT max(value) FROM {table})"
            return table

        condition = self._job.predicate(_LATEST.sub(latest, _LAST.sub(last, text)), self._incoming.run_values)
        return f"({re.sub(rf'{_RECENT}_[0-9]+', lambda word: subqueries[word[0].lower()], condition, flags=re.I)}\n)"
