"""Gives a selected cast the name that SQLMesh gives it. DuckDB names `id::int` after the whole expression."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from sqlglot import exp

from headwater.importers.sqlmesh.pieces import tree_of
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.template_tags import find_tags
from headwater.sql.tokens.lexer import Token, code_tokens

_ENDS_THE_LIST = frozenset(
    {"from", "where", "group", "having", "qualify", "window", "order", "limit", "union", "except", "intersect", ";"}
)
_FILLER = "z"
_LOOP = re.compile(r"\{%-?\s*for\s+(\w+)")


def with_casts_named(template: str, dialect: str) -> str:
    """Add `AS name` to each item of a SELECT that only casts a column."""
    sql = template
    for tag in find_tags(template):
        filler = _FILLER if tag.opening.startswith("{{") else " "
        sql = sql[: tag.start] + filler * (tag.end - tag.start) + sql[tag.end :]
    aliases, looped = {}, _LOOP.findall(template)
    for item in _select_items(code_tokens(sql, dialect)):
        start, end = item[0].start, item[-1].end
        if "::" in sql[start:end] or any(token.word.endswith("cast") for token in item):
            name = _implied_name(sql[start:end], dialect)
            written = next((template[token.start : token.end] for token in item if token.text == name), "")
            # Only a loop's variable is sure to print a name.
            if written and all(tag.code.strip() in looped for tag in find_tags(written)):
                aliases[end] = written
    for end, name in sorted(aliases.items(), reverse=True):
        template = f"{template[:end]} AS {name}{template[end:]}"
    return template


def _select_items(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    starts: list[int | None] = [None]
    """For each open bracket, where the present item of its select list began."""
    for at, word in enumerate([*(token.word for token in tokens), ";"]):
        is_closing, start = word in (")", "]", "}") and len(starts) > 1, starts[-1]
        is_comparison = word == "from" and tokens[at - 1].word == "distinct"
        if start is not None and (is_closing or word == "," or (word in _ENDS_THE_LIST and not is_comparison)):
            yield from [tokens[start:at]] if start < at else ()
            starts[-1] = at + 1 if word == "," else None
        if is_closing:
            starts.pop()
        elif word in ("(", "[", "{"):
            starts.append(None)
        elif word == "select":
            starts[-1] = at + 1


def _implied_name(item: str, dialect: str) -> str | None:
    tree = tree_of(f"SELECT {item}", dialect)
    inner = outer = tree.expressions[0] if isinstance(tree, exp.Select) and tree.expressions else None
    while isinstance(inner, exp.Cast | exp.Paren):
        inner = inner.this
    name = inner.this if isinstance(inner, exp.Column) else inner.expression if isinstance(inner, exp.Dot) else None
    return name.sql(dialect_named(dialect)) if inner is not outer and isinstance(name, exp.Identifier) else None
