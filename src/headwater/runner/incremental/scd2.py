"""Writes a snapshot (`scd2`): every version of a key, each valid for a stretch of time that no other overlaps.

The incoming rows that are news are staged as events. Each event closes its key's current row, and unless it is a
deletion, opens the next. With `hard_deletes`, the current rows whose key no longer comes are closed too.
"""

from __future__ import annotations

from headwater.compiler.types.declared import validity_type
from headwater.engines.edits import Insert, Update
from headwater.engines.protocol import Column, Match, Session
from headwater.project.settings.model import Write
from headwater.records import BOOKKEEPING, CLOSED, OPENED, Store
from headwater.runner.draft import Draft
from headwater.runner.incremental.incoming import DELETED, Incoming
from headwater.runner.incremental.target import WriteTarget
from headwater.runner.incremental.times import run_clock
from headwater.sql.columns import ColumnMap
from headwater.sql.names import Relation


def add_columns(session: Session, write: Write, table: Relation, *, adopted: bool) -> None:
    """Add the columns that `scd2` keeps to a new table. An adopted one has its dates already."""
    types = ColumnMap((column.name, column.type) for column in session.columns(table))
    dates = validity_type(types.get(write.timestamp or "")) or session.type_named("TIMESTAMP")
    added = dict.fromkeys(BOOKKEEPING, session.type_named("BIGINT"))
    for name, type_ in (added if adopted else {write.valid_from: dates, write.valid_to: dates, **added}).items():
        if name not in types:
            session.add_column(table, Column(name, type_))


def write_versions(target: WriteTarget, draft: Draft, store: Store, incoming: Incoming, looked_at: str) -> None:
    """Close the versions that are over and insert the new ones.

    `looked_at` limits only which keys `hard_deletes` closes, since a current row that was overlooked would overlap.
    """
    session, write = target.session, target.settings.write
    types = {column.name: column.type for column in draft.columns()}
    valid_from, valid_to = (
        target.errors.column(name, list(types), "write") for name in (write.valid_from, write.valid_to)
    )
    starts, ends, number = session.quote(valid_from), session.quote(valid_to), store.writes + 1
    table, now = draft.rows(), run_clock(target.session, target.request, types[valid_from])
    incoming.require_timestamps()
    incoming.require_keys_that_match()
    repeats = incoming.repeats_keys()
    if repeats:
        incoming.require_unique(incoming.source, with_timestamp=incoming.timestamp is not None)
    incoming.analyze()
    staged = target.stage(
        "events", _events(target, incoming, table, (starts, ends), types[valid_from], repeats=repeats)
    )
    events, is_open = session.qualify(staged), f"t.{ends} IS NULL"
    session.analyze_columns(events, [*map(incoming.at, incoming.key), "closes"])
    closing, absent = (
        Match(f"(SELECT * FROM {events} WHERE closes)", incoming.same_key("t")),
        incoming.match(absent=True),
    )
    closes = is_open
    if write.hard_deletes and draft.is_put_off:
        # With one source for both updates, an engine can make them in one MERGE.
        keys = incoming.key_list()
        others = f"SELECT {keys}, NULL FROM {incoming.source} AS i"
        both = f"SELECT {keys}, starts FROM {events} WHERE closes UNION ALL {others}"
        closing = Match(f"(SELECT {keys}, max(starts) AS starts FROM ({both}) AS i GROUP BY {keys})", closing.on)
        closes, absent = f"{is_open} AND i.starts IS NOT NULL", Match(closing.source, closing.on, absent=True)
    elif draft.is_put_off:
        closes = incoming.within_partitions(is_open)
    draft.edit(Update({valid_to: "i.starts", CLOSED: str(number)}, closes, closing))
    if write.hard_deletes:
        closed = {valid_to: session.greatest(now, f"t.{starts}"), CLOSED: str(number)}
        draft.edit(Update(closed, f"{is_open} AND {looked_at}", absent))
    opened = (
        f"SELECT {', '.join(map(incoming.at, incoming.columns))}, starts, ends, {number} AS {OPENED}, "
        f"CASE WHEN ends IS NOT NULL THEN {number} END AS {CLOSED} FROM {events} WHERE NOT {DELETED}"
    )
    draft.edit(Insert([*incoming.columns, valid_from, valid_to, *BOOKKEEPING], opened))
    target.discard(staged)


def changes_query(session: Session, store: Store, columns: tuple[str, ...]) -> str:
    """Return a query for the table's rows, each with what the last write did to it."""
    spelling = ColumnMap((name, session.quote(name)) for name in store.types)
    key = ", ".join(spelling[name] for name in store.write.key)
    starts, ends = spelling[store.write.valid_from], spelling[store.write.valid_to]
    last = store.writes
    is_older = f"coalesce({OPENED}, 0) < {last}"
    replaced = f"max(CASE WHEN {CLOSED} = {last} AND {is_older} THEN 1 ELSE 0 END) OVER (PARTITION BY {key})"
    age = f"row_number() OVER (PARTITION BY {key} ORDER BY {ends} DESC NULLS FIRST, {starts} DESC)"
    change = (
        f"CASE WHEN {ends} IS NOT NULL THEN CASE WHEN {CLOSED} = {last} AND {age} = 1 THEN 'deleted' ELSE 'stale' END "
        f"WHEN {is_older} THEN 'unchanged' WHEN {replaced} = 1 THEN 'updated' ELSE 'inserted' END"
    )
    shown = ", ".join(map(session.quote, columns))
    order = f"{key}, {starts}, {ends} NULLS LAST"
    stored = f"{session.qualify(store.relation)} AS headwater_stored"
    return f"SELECT {shown}, {change} AS change FROM {stored} ORDER BY {order}"


def _events(
    target: WriteTarget, incoming: Incoming, table: str, dates: tuple[str, str], type_: str, *, repeats: bool
) -> str:
    """Return a query for the incoming rows that are news.

    Each has when it `starts` and `ends`, and whether it `closes` the current row. In the SQL, `t` is the key's current
    row, and `past` tells when its earlier ones ended.
    """
    quote, write, (starts, ends) = target.session.quote, target.settings.write, dates
    now, greatest = run_clock(target.session, target.request, type_), target.session.greatest
    key = ", ".join(f"t.{quote(name)}" for name in incoming.key)
    is_open, source = "t.headwater_open IS NOT NULL", incoming.source
    if incoming.timestamp:
        raw, stored = f"i.{incoming.at(incoming.timestamp)}", f"t.{quote(incoming.timestamp)}"
        time = f"CAST({raw} AS {type_})"
        is_newest = f"{raw} = max({raw}) OVER (PARTITION BY {incoming.key_list()})" if repeats else "true"
        source = f"(SELECT *, {is_newest} AS is_newest FROM {source} AS i)"
        changed = f"({stored} IS NULL OR {raw} > {stored} OR ({DELETED} AND {raw} = {stored}))"
        # A key that `hard_deletes` closed may return with its old timestamp; otherwise an old row is only late.
        returns = "true" if write.hard_deletes else f"{time} = past.headwater_ended"
        reopens = f"past.headwater_ended IS NULL OR {time} > past.headwater_ended OR (is_newest AND {returns})"
        is_news = f"CASE WHEN {is_open} THEN {changed} ELSE {reopens} END"
        start = f"CASE WHEN {is_open} THEN {greatest(time, f't.{starts}')} "
        start += (
            f"WHEN {time} < past.headwater_ended THEN {greatest(now, 'past.headwater_ended')} "
            if write.hard_deletes
            else ""
        )
        start += f"ELSE {time} END"
    else:
        names = [target.errors.column(name, incoming.columns, "write", "check") for name in write.check]
        ignored = [target.errors.column(name, incoming.columns, "write", "ignore") for name in write.ignore]
        compared = names or [name for name in incoming.columns if name not in (*incoming.key, *ignored)]
        comparable, types = target.session.comparable, incoming.types()
        pairs = [
            [comparable(each, types[name]) for each in (f"t.{quote(name)}", f"i.{incoming.at(name)}")]
            for name in compared
        ]
        differs = "".join(f" OR {old} IS DISTINCT FROM {new}" for old, new in pairs)
        is_news, start = f"(NOT {is_open} OR {DELETED}{differs})", greatest(now, f"t.{starts}", "past.headwater_ended")
    past = (
        f"SELECT {key}, max(t.{ends}) AS headwater_ended FROM {table} AS t WHERE t.{ends} IS NOT NULL "
        f"AND EXISTS (SELECT 1 FROM {incoming.source} AS i WHERE {incoming.same_key('t')}) GROUP BY {key}"
    )
    current = f"SELECT *, 1 AS headwater_open FROM {table} AS t WHERE t.{ends} IS NULL"
    news = (
        f"SELECT i.*, CAST({start} AS {type_}) AS starts, {is_open} AS was_open FROM {source} AS i "
        f"LEFT JOIN ({current}) AS t ON {incoming.same_key('t')} "
        f"LEFT JOIN ({past}) AS past ON {incoming.same_key('past')} WHERE {is_news}"
    )
    if not repeats or not incoming.timestamp:
        return f"SELECT *, CAST(NULL AS {type_}) AS ends, was_open AS closes FROM ({news}) AS i"
    in_time = f"OVER (PARTITION BY {incoming.key_list()} ORDER BY {incoming.at(incoming.timestamp)})"
    closes = f"was_open AND row_number() {in_time} = 1"
    return f"SELECT *, lead(starts) {in_time} AS ends, {closes} AS closes FROM ({news}) AS i"
