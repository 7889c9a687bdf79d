"""Lets a statement read the whole of a table that requires a filter on its partitions.

BigQuery takes `c IS NULL OR c IS NOT NULL` for such a filter, and still prunes by any other that the statement has.
Only names that `qualify` wrote are found.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from headwater.sql.names import Relation
from headwater.sql.quote import quote_identifier
from headwater.sql.tokens.lexer import Token, lex, split_statements

_REFUSAL = re.compile(r"Cannot query over table '(.+)[.:](\w+)\.([^.]+)' without a filter over column\(s\) '([^']+)'")
_AFTER_A_TABLE = re.compile(
    "where|group|having|qualify|window|order|limit|union|intersect|except|join|inner|left|right|full|cross|on|using"
    "|when|select|set"
)
_READS_WITH_MORE = ("for", "tablesample")


def refused_table(message: str) -> tuple[Relation, str] | None:
    """Return the table and the column that BigQuery's refusal names, if it is one for want of a filter."""
    found = _REFUSAL.search(message)
    return found and (Relation(found[2], found[3], found[1]), found[4])


def tables_named(sql: str) -> list[Relation]:
    """Return the tables that a statement names in full, each once."""
    names = (tokens[at : at + 5 : 2] for tokens in split_statements(lex(sql, "bigquery")) for at in _names(tokens))
    return list(dict.fromkeys(Relation(schema.unquoted, name.unquoted, home.unquoted) for home, schema, name in names))


def with_filters(sql: str, columns: Mapping[str, str]) -> str:
    """Give each read of these tables a filter that keeps every row. `columns` are by the table's quoted name."""
    edits = [edit for tokens in split_statements(lex(sql, "bigquery")) for edit in _edits(tokens, columns)]
    for position, text in sorted(edits, key=lambda edit: edit[0])[::-1]:
        sql = f"{sql[:position]}{text}{sql[position:]}"
    return sql


def _edits(tokens: Sequence[Token], columns: Mapping[str, str]) -> Iterator[tuple[int, str]]:
    """Yield what to insert where, in one statement."""
    for at in _names(tokens):
        if not (column := columns.get("".join(token.text for token in tokens[at : at + 5]))):
            continue
        name, rest = tokens[at + 4], tokens[at + 5 :]
        before, alias = [token.word for token in tokens[:at]], _alias(rest)
        if before in (["delete"], ["delete", "from"], ["update"], ["merge"], ["merge", "into"]):
            yield from _in_condition(rest, before[0] == "merge", f"{alias or name.text}.{_quoted(column)}")
        elif before[-1:] in (["from"], ["join"], ["using"], [","]) and not (rest and rest[0].word in _READS_WITH_MORE):
            yield tokens[at].start, "(SELECT * FROM "
            kept = _always(f"{name.text}.{_quoted(column)}")
            yield name.end, f" WHERE {kept}){'' if alias else f' AS {name.text}'}"


def _in_condition(rest: Sequence[Token], is_merge: bool, column: str) -> Iterator[tuple[int, str]]:
    """Add the filter to the WHERE or the ON of a statement that changes the table."""
    depth, outer = 0, []
    for token in rest:
        depth -= token.word in (")", "end")
        outer += [token] if depth == 0 else []
        depth += token.word in ("(", "case")
    if opening := next((token for token in outer if token.word == ("on" if is_merge else "where")), None):
        closing = next((token.start for token in outer if is_merge and token.word == "when"), rest[-1].end)
        yield opening.end, f" {_always(column)} AND ("
        yield closing, ") " if is_merge else ")"


def _names(tokens: Sequence[Token]) -> Iterator[int]:
    """Yield where each name of three quoted parts starts."""
    shapes = [token.pattern_word for token in tokens]
    return (at for at in range(len(tokens)) if shapes[at : at + 5] == ['"', ".", '"', ".", '"'])


def _alias(rest: Sequence[Token]) -> str | None:
    if len(rest) > 1 and rest[0].word == "as":
        return rest[1].text
    is_name = rest and rest[0].kind in ("word", "quoted") and not _AFTER_A_TABLE.fullmatch(rest[0].word)
    return rest[0].text if is_name else None


def _always(column: str) -> str:
    return f"({column} IS NULL OR {column} IS NOT NULL)"


def _quoted(name: str) -> str:
    return quote_identifier(name, "bigquery")
