"""Changes to a table's rows as values, which can be made, or written as a query for the rows that they would leave."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec import Struct

from headwater.engines.protocol import Column, Match, Merge, Session
from headwater.engines.protocol.syntax import SqlSyntax
from headwater.sql.dialects import dialect_facts
from headwater.sql.names import Relation
from headwater.sql.tokens.lexer import blank_strings_and_comments, code_tokens

_FOUND = "headwater_found"


class Delete(Struct, frozen=True):
    """The arguments of `Session.delete`."""

    where: str
    match: Match | None = None


class Update(Struct, frozen=True):
    """The arguments of `Session.update`."""

    values: Mapping[str, str]
    where: str
    match: Match | None = None


class Insert(Struct, frozen=True):
    """The arguments of `Session.insert`."""

    columns: Sequence[str]
    query: str


Edit = Delete | Update | Insert | Merge


def make_edit(session: Session, table: Relation, edit: Edit) -> int | None:
    """Make an edit now. Returns the number of rows of an insert, if the engine says."""
    match edit:
        case Insert(columns, query):
            return session.insert(table, columns, query)
        case Delete(where, match):
            session.delete(table, where, match)
        case Update(values, where, match):
            session.update(table, values, where, match)
        case Merge():
            session.merge(table, edit)
    return None


def has_subquery(condition: str) -> bool:
    return bool(re.search(r"\bselect\b", blank_strings_and_comments(condition), re.IGNORECASE))


def of_stored_row(sql: SqlSyntax, condition: str, columns: Sequence[Column]) -> str:
    """Qualify the columns named `t` or `i` in a condition on the stored rows, which has no aliases of its own.

    BigQuery would take such a name for the whole row with that alias. A subquery's names are left to its own tables.
    """
    hidden = {column.name.lower() for column in columns} & {"t", "i"}
    if not hidden or not dialect_facts(sql.dialect).value_tables:
        return condition
    starts, in_subquery, earlier = [], [False], ""
    for token in code_tokens(condition, sql.dialect):
        if token.word == "(":
            in_subquery.append(in_subquery[-1])
        elif token.word == ")" and in_subquery[1:]:
            in_subquery.pop()
        elif token.word in ("select", "with"):
            in_subquery[-1] = True
        elif token.kind in ("word", "quoted") and token.unquoted.lower() in hidden:
            starts += [token.start] * (not in_subquery[-1] and earlier not in (".", "as"))
        earlier = token.word
    return "t.".join(condition[start:end] for start, end in pairwise([0, *starts, len(condition)]))


def rows_after(sql: SqlSyntax, rows: str, columns: Sequence[Column], edit: Edit) -> str:
    """Return a query for what an edit would leave of `rows`, which is a table's name or a subquery.

    An EXISTS is only ever joined to other conditions by AND, as not every engine can evaluate it elsewhere.
    """
    stored = f"{rows} AS t"

    def select(values: Mapping[str, str] = {}, when: str = "true") -> str:
        def item(column: Column) -> str:
            name = sql.quote(column.name)
            if column.name not in values:
                return f"t.{name}"
            return f"CASE WHEN {when} THEN CAST({values[column.name]} AS {column.type}) ELSE t.{name} END AS {name}"

        return f"SELECT {', '.join(map(item, columns))}"

    def spared(where: str, match: Match | None) -> list[str]:
        parts = [f"{select()} FROM {stored} WHERE NOT coalesce({where}, false)"] * (where != "true" or not match)
        if match:
            opposite = Match(match.source, match.on, not match.absent)
            parts.append(f"{select()} FROM {stored} WHERE {where} AND {opposite.condition}")
        return parts

    match edit:
        case Insert():
            return _with_inserted(sql, stored, columns, edit)
        case Delete(where, match):
            parts = spared(where, match)
        case Update(values, where, None):
            parts = [f"{select(values, where)} FROM {stored}"]
        case Update(values, where, Match(absent=True) as match):
            parts = [*spared(where, match), f"{select(values)} FROM {stored} WHERE {where} AND {match.condition}"]
        case Update(values, where, Match(source, on)):
            parts = [f"{select(values, f'{where} AND i.{_FOUND}')} FROM {stored} {_joined(source, on)}"]
        case Merge():
            stays = f"NOT coalesce(i.{_FOUND} AND {edit.deletes_when or 'false'}, false)"
            updated = select(edit.updated, f"i.{_FOUND} AND {edit.updates_when}")
            inserted = ", ".join(f"CAST({edit.inserted.get(each.name, 'NULL')} AS {each.type})" for each in columns)
            is_new = f"{edit.inserts_when} AND NOT EXISTS (SELECT 1 FROM {stored} WHERE {edit.on})"
            parts = [
                f"{updated} FROM {stored} {_joined(edit.source, edit.on)} WHERE {stays}",
                f"SELECT {inserted} FROM {edit.source} AS i WHERE {is_new}",
            ]
    return " UNION ALL ".join(parts)


def _with_inserted(sql: SqlSyntax, stored: str, columns: Sequence[Column], insert: Insert) -> str:
    """Return a query for the stored rows and the inserted ones, whose columns are known only by their place."""
    others = [column for column in columns if column.name not in insert.columns]
    old = ", ".join(f"t.{sql.quote(name)}" for name in (*insert.columns, *(column.name for column in others)))
    new = ", ".join(["i.*", *(f"CAST(NULL AS {column.type})" for column in others)])
    both = f"SELECT {old} FROM {stored} UNION ALL SELECT {new} FROM ({insert.query}\n) AS i"
    return f"SELECT {', '.join(f't.{sql.quote(column.name)}' for column in columns)} FROM ({both}) AS t"


def _joined(source: str, on: str) -> str:
    """Return an outer join with a column that tells a matched row from none."""
    return f"LEFT JOIN (SELECT i.*, true AS {_FOUND} FROM {source} AS i) AS i ON {on}"
