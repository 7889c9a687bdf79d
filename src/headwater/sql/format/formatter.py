"""Lays SQL out. Only white space and the case of keywords change, and that is checked before any text is returned.

The lexer's tokens become pieces that carry their comments (`pieces.py`), which are nested by brackets and cut into
clauses (`clauses.py`). `lines.py` then decides where lines end. Jinja tags are masked, and move as words.
"""

from __future__ import annotations

import re

from sqlglot import exp
from sqlglot.errors import TokenError

from headwater.sql.dialects import dialect_facts
from headwater.sql.format.clauses import has_alias, lower_keywords, query_clauses, split_after_commas
from headwater.sql.format.lines import LineWriter
from headwater.sql.format.pieces import Block, LayoutPiece, Part, flattened, nested, pieces_of
from headwater.sql.parsing.parser import allow_deep_recursion, dialect_named, parse
from headwater.sql.template_tags import MASK, masked
from headwater.sql.text import SqlError
from headwater.sql.tokens.lexer import lex

_LAID_OUT = frozenset({"", "select", "with", "from", "insert", "update", "delete", "merge", "create", "drop", "values"})
_PROCEDURAL = frozenset({"function", "procedure", "trigger", "begin", "declare", "go"})
_PASSES = 4


class LayoutError(SqlError):
    """The SQL may be good, but no layout of it is certain to mean the same."""


def format_sql(sql: str, dialect: str, *, template: bool = True, must_parse: bool = True) -> str:
    """Lay the SQL out, keeping the line ends that it came with. A template is not rendered, and so not parsed."""
    dialect_named(dialect)  # Raises for an unknown dialect, which the lexer would take for standard SQL.
    allow_deep_recursion()
    hidden = masked(sql) if template else sql
    trees = parse(sql, dialect) if must_parse and hidden == sql else None
    try:
        formatted = _format_until_stable(sql, dialect, template, trees)
    except SqlError as failure:
        raise LayoutError(failure.message, failure.span, failure.hint) from None
    if formatted != sql and _meaningful_tokens(formatted, dialect, template) != _meaningful_tokens(
        sql, dialect, template
    ):
        raise LayoutError("a new layout might change what it means")
    return formatted


def _format_until_stable(sql: str, dialect: str, template: bool, trees: list[exp.Expression] | None) -> str:
    """Lay the SQL out until that changes nothing.

    A line end beside a comment or a tag is kept, so one that the layout adds can move others in a second pass.
    """
    for _ in range(_PASSES):
        names = frozenset(name.meta.get("start", -1) for tree in trees or () for name in tree.find_all(exp.Identifier))
        formatted = _lay_out(sql, masked(sql) if template else sql, dialect, names)
        if formatted == sql:
            return sql
        sql = formatted
        if trees is not None and (trees := _same_trees(sql, dialect, trees)) is None:
            raise SqlError("a new layout might change what it means")
    raise SqlError("its layout does not settle")


def _same_trees(sql: str, dialect: str, expected: list[exp.Expression]) -> list[exp.Expression] | None:
    try:
        trees = parse(sql, dialect)
    except SqlError:
        return None
    return trees if trees == expected else None


def _lay_out(sql: str, hidden: str, dialect: str, names: frozenset[int]) -> str:
    *parts, end = nested(pieces_of(sql, hidden, dialect))
    page = LineWriter()
    for statement in _statements(parts):
        page.new_line(0, blank=True)
        body, semicolon = (statement[:-1], statement[-1:]) if statement[-1].word == ";" else (statement, [])
        if body and _is_left_alone(body):
            page.flat([_as_written(body, sql)], 0)
        else:
            lower_keywords(body, names, is_query=True)
            keeps_names = dialect_facts(dialect).layout_names_columns
            page.statement(_keep_column_names(body, sql) if keeps_names else body, 0)
        page.flat(semicolon, 0)
    page.new_line(0)
    page.flat([end], 0)
    line_end = re.search(r"\r\n|\r|\n", sql)
    return page.text(line_end[0] if line_end else "\n")


def _statements(parts: list[Part]) -> list[list[Part]]:
    statements: list[list[Part]] = [[]]
    for part in parts:
        statements[-1].append(part)
        if part.word == ";":
            statements.append([])
    return [statement for statement in statements if statement]


def _is_left_alone(parts: list[Part]) -> bool:
    """Tell whether a statement keeps its layout. Only queries, writes and tables are laid out."""
    return parts[0].word not in _LAID_OUT or any(part.word in _PROCEDURAL for part in parts)


def _as_written(parts: list[Part], sql: str) -> LayoutPiece:
    first, *others = flattened(parts)
    last = others[-1] if others else first
    text = sql[first.start : last.start + len(last.text)]
    return LayoutPiece(
        text,
        "",
        first.start,
        True,
        first.has_tag,
        first.spaced,
        first.starts_line,
        first.blank_line_before,
        first.above,
        last.after,
    )


def _keep_column_names(parts: list[Part], sql: str) -> list[Part]:
    """Freeze the text of select items with no alias, for engines that name the column by that text."""
    kept: list[Part] = []
    for clause in query_clauses(parts):
        kept += clause.head
        for item in split_after_commas(clause.body):
            expression, comma = (item[:-1], item[-1:]) if item[-1].word == "," else (item, [])
            if clause.name.startswith("select") and len(expression) > 1 and not has_alias(item):
                item = [_as_written(expression, sql), *comma]
            for part in item:
                if isinstance(part, Block) and part.is_query:
                    part.inside = _keep_column_names(part.inside, sql)
            kept += item
    return kept


def _meaningful_tokens(sql: str, dialect: str, template: bool) -> object:
    """Return all but white space and the case of words, as our lexer reads it and as the parser's tokenizer does."""
    hidden = masked(sql) if template else sql
    code, comments = [], []
    for token in lex(hidden, dialect):
        written = sql[token.start : token.end]
        if token.kind == "comment":
            comments.append(written)
        else:
            code.append(written if MASK in token.text else token.word or written)
    try:
        tokens = dialect_named(dialect).tokenize(hidden.replace(MASK, "_"))
    except TokenError:
        tokens = []
    return code, comments, [(token.token_type, "".join(token.text.lower().split())) for token in tokens]
