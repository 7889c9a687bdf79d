"""Writes a list of edits as one MERGE, which is all that Delta Lake commits at once.

The MERGE's source is the rows that pick stored ones, and under them the rows to insert. Only the former carry the
write's key, which the join condition asks for. Delta keeps that condition in the table's history, as the receipt.
"""

from __future__ import annotations

from collections.abc import Sequence

from headwater.engines.edits import Delete, Edit, Insert, Update, has_subquery
from headwater.engines.protocol import Column, Match, Merge, Session
from headwater.sql.names import Relation

_KEY, _NEW = "headwater_write", "headwater_new"
_BUCKETS = 1024
_HASHED_COLUMNS = 3


def as_one_merge(session: Session, table: Relation, edits: Sequence[Edit], key: str) -> str | None:
    """Return the statement, or None unless the edits are, in this order and each at most once:

    - one that picks stored rows;
    - one for the stored rows that the same source and condition do not pick;
    - an insert.
    """
    rest = list(edits)
    insert = rest.pop() if rest and isinstance(rest[-1], Insert) else None
    absent = [each for each in rest if isinstance(each, Delete | Update) and each.match and each.match.absent]
    picking = [each for each in rest if each not in absent]
    if len(picking) > 1 or len(absent) > 1 or any(isinstance(e, Insert) for e in rest):
        return None
    assert insert is None or isinstance(insert, Insert)
    source, on, clauses = "(SELECT 1 AS nothing WHERE false)", "false", []
    if absent and not picking and absent[0].match:
        source, on = absent[0].match.source, absent[0].match.on
    for pick in picking:
        assert not isinstance(pick, Insert)
        if isinstance(pick, Merge):
            source, on, clauses = pick.source, pick.on, session.merge_clauses(pick)
        else:
            match = pick.match or _every_row(session, session.columns(table))
            source, on = match.source, f"{match.on} AND {pick.where}"
            # Several rows may match one that is deleted only if the clause has no condition of its own.
            clauses = [f"WHEN MATCHED THEN {_action(session, pick)}"]
            if absent and isinstance(pick, Update):
                on, clauses = match.on, [f"WHEN MATCHED AND {pick.where} THEN {_action(session, pick)}"]
    if insert and picking and isinstance(picking[0], Merge):
        return None
    is_picking = f"i.{_KEY} = {session.literal(key)}"
    if insert:
        names = [f"c{place}" for place in range(len(insert.columns))]
        new = f"SELECT NULL, struct(*), '' FROM ({insert.query}\n) AS i ({', '.join(names)})"
        both = f"SELECT struct(*) AS picked, NULL AS {_NEW}, {session.literal(key)} AS {_KEY} FROM {source} AS i"
        source = f"(SELECT picked.*, {_NEW}, {_KEY} FROM ({both} UNION ALL {new}) AS i)"
        listed, values = ", ".join(map(session.quote, insert.columns)), ", ".join(f"i.{_NEW}.{n}" for n in names)
        clauses.append(f"WHEN NOT MATCHED AND NOT {is_picking} THEN INSERT ({listed}) VALUES ({values})")
    else:
        source = f"(SELECT *, {session.literal(key)} AS {_KEY} FROM {source} AS i)"
    for other in absent:
        if picking and not _is_opposite(picking[0], on, other):
            return None
        clauses.append(f"WHEN NOT MATCHED BY SOURCE AND {other.where} THEN {_action(session, other)}")
    if has_subquery(" ".join([on, *clauses])):
        return None
    return f"MERGE INTO {session.qualify(table)} AS t USING {source} AS i ON {is_picking} AND {on} {' '.join(clauses)}"


def _every_row(session: Session, columns: Sequence[Column]) -> Match:
    """Return a match that joins every stored row once, by an equality and spread over many tasks.

    NOT MATCHED BY SOURCE would be plainer, but with it Delta skips no files.
    """
    hashed = session.row_hash({f"t.{session.quote(each.name)}": each.type for each in columns[:_HASHED_COLUMNS]})
    buckets = f"(SELECT id AS headwater_bucket FROM range({_BUCKETS}))"
    return Match(buckets, f"i.headwater_bucket = CAST(pmod({hashed}, {_BUCKETS}) AS bigint)")


def _is_opposite(pick: Edit, on: str, other: Delete | Update) -> bool:
    """Whether, of the rows that `other` looks at, the join leaves unmatched exactly those that it wants."""
    assert other.match is not None
    picked = pick if isinstance(pick, Merge) else None if isinstance(pick, Insert) else pick.match
    is_same_join = on in (other.match.on, f"{other.match.on} AND {other.where}")
    return picked is not None and picked.source == other.match.source and is_same_join


def _action(session: Session, edit: Delete | Update) -> str:
    return "DELETE" if isinstance(edit, Delete) else f"UPDATE SET {session.assignments(edit.values)}"
