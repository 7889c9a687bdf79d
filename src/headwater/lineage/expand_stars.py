"""Writes out each `*` in the select lists of a query."""

from __future__ import annotations

import functools
import re
from collections import Counter

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from headwater.lineage.query import SchemaOf, query_context
from headwater.lineage.resolve.functions import KEYWORD_VALUES
from headwater.lineage.resolve.query import resolve
from headwater.lineage.resolve.resolved import STAR, RelationField
from headwater.lineage.resolve.scope import Expansion, Scope, StatementContext
from headwater.lineage.resolve.stars import star_of
from headwater.lineage.spans import Item, span_of
from headwater.sql.dialects import RESERVED_BEYOND_SQLGLOT, words
from headwater.sql.parsing.parser import dialect_named
from headwater.sql.quote import quote_identifier
from headwater.sql.text import Span

_Edit = tuple[Span, list[str | Span]]
"""A stretch of the text, and what takes its place: new text, and stretches of the old."""


def expand_stars(tree: exp.Expr, sql: str, dialect: str, schema_of: SchemaOf) -> str:
    """Return the SQL with its stars written out, and all else in place. A `*` whose columns are not all known stays."""
    return _applied(sql, (0, len(sql)), _edits(tree, sql, dialect, schema_of))


def star_lists(tree: exp.Expr, sql: str, dialect: str, schema_of: SchemaOf) -> dict[Span, str]:
    """Return the list that can take the place of each select item that is a `*` of known columns."""
    return {edit[0]: _applied(sql, edit[0], [edit]) for edit in _edits(tree, sql, dialect, schema_of)}


def _edits(tree: exp.Expr, sql: str, dialect: str, schema_of: SchemaOf) -> list[_Edit]:
    context = query_context(sql, dialect, schema_of, detailed=True)
    resolve(tree, Scope(context))
    return sorted(filter(None, (_edit(expansion, context) for expansion in context.expansions.values())), key=_start)


def _start(edit: _Edit) -> int:
    return edit[0][0]


def _applied(sql: str, span: Span, edits: list[_Edit]) -> str:
    """Apply the edits within a span. It recurses, since the expression of a REPLACE may hold stars of its own."""
    pieces, done = [], span[0]
    for index, ((start, end), new) in enumerate(edits):
        if done <= start and end <= span[1]:
            pieces.append(sql[done:start])
            pieces += [part if isinstance(part, str) else _applied(sql, part, edits[index + 1 :]) for part in new]
            done = end
    return "".join([*pieces, sql[done : span[1]]])


def _edit(expansion: Expansion, context: StatementContext) -> _Edit | None:
    node, select_spans = expansion.item, context.select_spans()
    items = select_spans.items(node.parent) if isinstance(node.parent, exp.Select) else None
    if not items or node.index is None or not expansion.columns:
        return None
    item = items[node.index]
    star = next((n for n in range(item.first, item.last + 1) if _is_the_star(n, node, context)), None)
    if star is None or any(before.name == STAR or before.unnamed for before, _ in expansion.columns):
        return None
    prefix = context.sql[select_spans.tokens[item.first].start : select_spans.tokens[star].start]
    qualifiers = {} if prefix else _qualifiers(expansion.scope, context)
    replacements = _replacements(node, Item(star, item.last), context)
    references = [(prefix or qualifiers.get(before, "")) + _name(before, context) for before, _ in expansion.columns]
    namesakes = Counter(before.name.lower() for before, _ in expansion.columns)
    # A column that USING has merged has no qualifier, so another table's of that name would rival it.
    is_bare = (before for before, _ in expansion.columns if not prefix and before not in qualifiers)
    has_rival = not context.dialect.using_columns_win and any(namesakes[each.name.lower()] > 1 for each in is_bare)
    if has_rival or max(Counter(references).values()) > 1:
        return None
    new: list[str | Span] = []
    for reference, (before, after) in zip(references, expansion.columns, strict=True):
        expression = replacements.get(before.name.lower())
        if expression is None and after.value is not before.value:
            return None
        alias = f" AS {_name(after, context)}" if expression or after.name != before.name else ""
        new += [", ", expression or reference, alias]
    return select_spans.span(item), new[1:]


def _is_the_star(index: int, node: exp.Expr, context: StatementContext) -> bool:
    star = star_of(node)
    return star is not None and context.select_spans().tokens[index].start == star.meta_get("start")


def _qualifiers(scope: Scope, context: StatementContext) -> dict[RelationField, str]:
    """Return what goes before each column's name.

    A column that USING has merged belongs to no table, and gets nothing.
    """
    if not scope.joined:
        return {}
    qualifiers = {}
    for sources in scope.named.values():
        for source in sources:
            names = [source.alias] if source.alias else source.path if len(sources) > 1 else source.path[-1:]
            if all(name.meta_get("start") is not None for name in names):
                text = "".join(name.sql(dialect_named(context.dialect.name)) + "." for name in names)
                qualifiers.update(dict.fromkeys(source.relation.fields, text))
    return qualifiers


def _replacements(node: exp.Expr, modifiers: Item, context: StatementContext) -> dict[str, Span]:
    """Return where the expression of each `REPLACE (expression AS name)` stands."""
    star, select_spans = star_of(node), context.select_spans()
    replaced = (star and star.args.get("replace")) or []
    tokens = select_spans.tokens
    keyword = next((n for n in range(modifiers.first, modifiers.last) if tokens[n].token_type is TokenType.REPLACE), 0)
    if not replaced or not keyword:
        return {}
    is_bracketed = tokens[keyword + 1].token_type is TokenType.L_PAREN
    pieces = select_spans.bracketed(keyword + 1) if is_bracketed else [Item(keyword + 1, modifiers.last)]
    spans = {}
    for item, piece in zip(replaced, pieces, strict=False):
        name_start = span_of(item.args.get("alias") or item)[0]
        last = max(n for n in range(piece.first, piece.last + 1) if n == piece.first or tokens[n].start < name_start)
        last -= tokens[last].token_type is TokenType.ALIAS
        spans[item.alias_or_name.lower()] = select_spans.span(Item(piece.first, last))
    return spans


def _name(field: RelationField, context: StatementContext) -> str:
    dialect = context.dialect
    is_plain = re.fullmatch(r"[a-z_][a-z0-9_]*", field.name) and field.key == dialect.key_of_text(field.name)
    if is_plain and field.name.upper() not in _keywords(dialect.name):
        return field.name
    return quote_identifier(field.name if dialect.column_case == "ignored" else field.key, dialect.name)


@functools.cache
def _keywords(dialect: str) -> frozenset[str]:
    """Return the words that may need quotes. Quoting one that does not is harmless."""
    grammar = dialect_named(dialect)
    phrases = [*grammar.tokenizer_class.KEYWORDS, *grammar.generator_class.RESERVED_KEYWORDS, *KEYWORD_VALUES]
    return words(" ".join([*phrases, *RESERVED_BEYOND_SQLGLOT]).upper())
