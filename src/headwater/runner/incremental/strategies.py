"""The write strategies, each written once in SQL that every engine runs. `t` is the stored table, `i` what comes in."""

from __future__ import annotations

import re
from collections.abc import Callable

from headwater.engines.edits import Delete, has_subquery, of_stored_row
from headwater.engines.protocol import Match, Merge
from headwater.planner.intervals.calendar import Calendar
from headwater.records import Interval, Store
from headwater.runner.draft import Draft
from headwater.runner.incremental import scd2
from headwater.runner.incremental.incoming import DELETED, Incoming
from headwater.runner.incremental.target import WriteTarget
from headwater.runner.incremental.times import in_range
from headwater.sql.columns import spellings
from headwater.sql.tokens.lexer import replace_in_code

_RECENT = "headwater_recent"
_LAST = r"""(?:(?P<column>"[^"]+"|\b\w++)\s++)?in\s+last\s*\(\s*(?P<count>\d+)\s*\)"""
_LATEST = r'"[^"]*"|(?P<word>\blatest\b)'


def apply_strategy(
    target: WriteTarget,
    draft: Draft,
    store: Store,
    incoming: Incoming,
    condition: Callable[[str], str],
    batch: Interval | None,
) -> None:
    """Write the incoming rows into the store. `condition` turns a condition of the settings into the engine's SQL."""
    write = _Write(target, draft, store, incoming, condition, batch)
    settings = target.settings.write
    if settings.hard_deletes:
        write.refuse_emptying()
    if settings.strategy == "scd2":
        scd2.write_versions(target, draft, store, incoming, write.looked_at)
    else:
        getattr(write, settings.strategy)()


class _Write:
    def __init__(
        self,
        target: WriteTarget,
        draft: Draft,
        store: Store,
        incoming: Incoming,
        condition: Callable[[str], str],
        batch: Interval | None,
    ) -> None:
        self._condition = condition
        self._batch = batch
        self._target = target
        self._draft = draft
        self._store = store
        self._incoming = incoming
        self._settings = target.settings.write
        self._session = target.session
        self._table = draft.rows()
        self._columns = draft.columns()
        self._types = {column.name: column.type for column in self._columns}
        self.looked_at = of_stored_row(self._session, self._filter(), self._columns)
        """The condition on stored rows that `filter` sets."""

    def overwrite(self) -> None:
        """Replace all rows, or for an incremental model those of the batch."""
        incremental, condition = self._target.settings.incremental, self.looked_at
        if incremental and incremental.time_column and self._batch:
            name = self._target.errors.column(incremental.time_column, list(self._types), "incremental", "time_column")
            calendar = Calendar(incremental, self._target.request.timezone)
            during = in_range(self._session, calendar, name, self._types[name], self._batch)
            condition += f" AND {of_stored_row(self._session, during, self._columns)}"
        self._draft.edit(Delete(condition))
        self._incoming.insert()

    def append(self) -> None:
        """Add the rows. Without intervals or a run id, which prevent a repeat, one is known by the rows' digest."""
        last, work, request = self._store.append, self._target.work, self._target.request
        if self._target.settings.incremental or request.run_id != request.nonce:
            self._incoming.insert()
        else:
            self._incoming.append(last.digest if last and work.may_repeat else None)

    def delete_then_insert(self) -> None:
        """Delete the stored rows whose key comes again, and insert all incoming ones."""
        if self._store.writes:
            self._incoming.analyze()
            match = None if self._incoming.is_whole_partitions else self._incoming.match()
            self._draft.edit(Delete(self._incoming.within_partitions(self.looked_at), match))
        self._delete_absent(self._incoming.match(absent=True))
        self._incoming.insert()

    overwrite_by_partition = delete_then_insert

    def upsert_by_key(self) -> None:
        """Update the rows whose key comes again, and insert the others."""
        if self._incoming.repeats_keys():
            self._incoming.require_unique(self._incoming.source)
        # An engine that writes in place takes no subquery in a MERGE's condition.
        is_one_statement = self._draft.is_put_off and not has_subquery(self.looked_at)
        if is_one_statement or self._types.keys() - self._incoming.columns:
            self._merge(self._incoming.source, updates_when="true", deletes_when="true")
        else:
            # With each key there once, this is the same as updating every column, and quicker.
            self.delete_then_insert()

    def upsert_by_key_and_timestamp(self) -> None:
        """Upsert, but update a row only where the incoming timestamp is newer."""
        incoming, source = self._incoming, self._incoming.source
        assert incoming.timestamp is not None
        incoming.require_timestamps()
        if incoming.repeats_keys():
            source = incoming.newest(source, ties=True)
            incoming.require_unique(source, with_timestamp=True)
        stored, new = f"t.{self._session.quote(incoming.timestamp)}", f"i.{incoming.at(incoming.timestamp)}"
        # A source may flag a row as deleted without moving its timestamp.
        updates_when, deletes_when = (f"({stored} IS NULL OR {new} {sign} {stored})" for sign in (">", ">="))
        self._merge(source, updates_when=updates_when, deletes_when=deletes_when)

    def refuse_emptying(self) -> None:
        """Raise if no rows came, so that `hard_deletes` would delete every key."""
        is_harmless = (
            self._incoming.rows or not self._target.session.query(f"SELECT 1 FROM {self._table} AS t LIMIT 1").rows
        )
        if not is_harmless and not self._target.work.may_lose_data:
            message = "its query gave no rows, so `hard_deletes` would delete every key"
            hint = "mend the source; if it really is empty, select the model and add --allow-destructive"
            raise self._target.errors.at(message, "write", "hard_deletes", hint=hint)

    def _merge(self, source: str, *, updates_when: str, deletes_when: str) -> None:
        """Update the stored rows whose key comes again. A column that the query leaves out keeps its values."""
        incoming = self._incoming
        incoming.analyze()
        self._delete_absent(Match(source, incoming.same_key("t"), absent=True))
        values = {name: f"i.{incoming.at(name)}" for name in incoming.columns}
        updated = {name: value for name, value in values.items() if name not in incoming.key}
        merge = Merge(
            source=source,
            on=f"{incoming.same_key('t')} AND {incoming.within_partitions(self.looked_at)}",
            deletes_when=f"i.{DELETED} AND {deletes_when}" if self._settings.delete_when else None,
            updates_when=f"NOT i.{DELETED} AND {updates_when}",
            updated=updated,
            inserts_when=f"NOT i.{DELETED}",
            inserted=values,
        )
        self._draft.edit(merge)

    def _delete_absent(self, absent: Match) -> None:
        if self._settings.hard_deletes:
            self._draft.edit(Delete(self.looked_at, absent))

    def _filter(self) -> str:
        """Return `filter` as a condition on the stored rows, with `latest` and `in last(n)` worked out."""
        text = self._settings.filter
        if text is None:
            return "true"
        if text.strip().lower() == "latest":
            text = "in last(1)"
        newest: dict[str, str] = {}

        def partitions(column: str | None, count: int) -> tuple[str, str, str]:
            """Return a partition column, the oldest of its newest values, and a placeholder for the filter."""
            written = column or next(iter(self._target.settings.partition_by), None)
            if written is None:
                raise self._target.errors.at(
                    "its `filter` speaks of partitions", "write", "filter", hint="set `partition_by`"
                )
            stored = self._target.errors.column(written.strip('"'), list(self._types), "write", "filter")
            name, type_ = self._session.quote(stored), self._types[stored]
            # Taken now, as the write itself changes which partitions are the newest.
            values = f"SELECT DISTINCT t.{name} AS newest FROM {self._table} AS t WHERE t.{name} IS NOT NULL"
            as_text = f"CAST(min(newest) AS {self._session.type_named('TEXT')})"
            oldest = self._session.scalar(f"SELECT {as_text} FROM ({values} ORDER BY 1 DESC LIMIT {count}) AS recent")
            return name, f"CAST({self._session.literal(oldest)} AS {type_})", f"{_RECENT}_{len(newest)}"

        def last(found: re.Match[str]) -> str:
            is_keyword = (found["column"] or "").lower() in ("and", "or", "not")
            name, oldest, word = partitions(None if is_keyword else found["column"], int(found["count"]))
            newest[word] = f"({name} >= {oldest})"
            return f"{found['column']} {word}" if is_keyword else word

        def latest(found: re.Match[str]) -> str:
            if not found["word"] or "latest" in spellings(self._types):
                return found[0]
            _, value, word = partitions(None, 1)
            newest[word] = value
            return word

        condition = self._condition(replace_in_code(_LATEST, latest, replace_in_code(_LAST, last, text)))
        return f"({re.sub(rf'{_RECENT}_[0-9]+', lambda word: newest[word[0].lower()], condition, flags=re.I)}\n)"
