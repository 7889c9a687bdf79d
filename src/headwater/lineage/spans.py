"""Where each select item stands in the text, which sqlglot's tree does not say, and how it is spelled.

One pass over the tokens keeps a stack of brackets, and notes for each token which SELECT owns it and where each select
item starts. A node of the tree then finds its SELECT by the position of any of its own tokens.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from msgspec import Struct
from sqlglot import exp
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.parsing.parser import dialect_named
from headwater.sql.text import Span

OPENERS = frozenset({T.L_PAREN, T.L_BRACKET, T.L_BRACE})
CLOSERS = frozenset({T.R_PAREN, T.R_BRACKET, T.R_BRACE})
_QUERY_STARTS = frozenset({T.SELECT, T.WITH, T.FROM, T.VALUES})
_QUERY_ENDS = frozenset({T.UNION, T.EXCEPT, T.INTERSECT, T.SEMICOLON, T.PIPE_GT})
_CLAUSES = frozenset(
    {T.FROM, T.INTO, T.WHERE, T.GROUP_BY, T.HAVING, T.QUALIFY, T.WINDOW, T.ORDER_BY, T.LIMIT, T.OFFSET, T.FETCH}
)
_STEERING = _CLAUSES | _QUERY_ENDS | {T.SELECT}
# Looking a member up in its enum takes longer than all else that the scan does with a token.
_BRACKET, _CAST, _COMMA, _AS, _STRING, _SELECT = T.L_PAREN, T.DCOLON, T.COMMA, T.ALIAS, T.STRING, T.SELECT
_PLAIN = frozenset({T.VAR, T.DOT, T.ALIAS})
_PUNCTUATION = frozenset({T.COMMA, T.LT, T.GT})
_AFTER_THE_LIST = frozenset({T.FROM, T.R_PAREN, T.SEMICOLON, T.UNION, T.WHERE, T.ORDER_BY})
_GENERIC_TYPES = frozenset({T.STRUCT, T.ARRAY, T.MAP})
_NOT_CALLS = frozenset({T.OVER, T.ON, T.USING, T.AND, T.OR, T.NOT, T.IN, T.ALIAS, T.WHERE, T.SELECT, T.FROM, T.JOIN})
_BEFORE_AN_ALIAS = frozenset({T.ALIAS, T.R_PAREN, T.VAR, T.IDENTIFIER})
_ARGUMENTS = frozenset({T.NUMBER, T.COMMA, T.TRUE, T.FALSE, T.NULL})
_TAKE_BRACKETS, _TAKE_A_WORD, _STAND_ALONE = (T.ON, T.TOP), (T.TOP, T.ALIAS, T.WITH), (T.HINT, T.PERCENT)
_QUOTED = (T.STRING, T.IDENTIFIER)
_QUERIES = (exp.Select, exp.SetOperation)
_MODIFIERS = re.compile(r"all|distinct|distinctrow|straight_join|high_priority|sql_\w+", re.IGNORECASE)
_TRAILING_COMMENT = re.compile(r"[ \t]*+[,;]?[ \t]*+--+(.*)")


class Item(Struct):
    """A select item: its first and last token, and its `spelling`."""

    first: int
    last: int
    spelling: list[str] = []


class SelectText(Struct, eq=False):
    """One SELECT, without the queries inside it.

    A spelling is the function names, types and literals as they are written. sqlglot reads several spellings as
    one tree and drops arguments that it does not expect, so a digest of the tree alone could miss a change.
    """

    items: list[Item] = []
    spelling: list[str] = []


class _Nesting(Struct):
    """The state of the scan within one pair of brackets."""

    select: SelectText | None = None
    spelling: list[str] | None = None
    owns_select: bool = False
    in_list: bool = False
    in_call: bool = False
    angles: int = 0


class SelectSpans:
    """The tokens of a text, sorted into the SELECTs that they belong to."""

    def __init__(self, sql: str, dialect: str, statement: Span, tokens: list[Token] | None = None) -> None:
        """Scan a statement. `tokens` are those of the whole text, if the caller has them."""
        self.sql = sql
        self.tokens: list[Token] = tokens or dialect_named(dialect).tokenize(sql[slice(*statement)])
        for token in self.tokens if statement[0] else ():
            token.start += statement[0]
            token.end += statement[0]
        self._selects: dict[int, SelectText | None] = {}
        self._types = [token.token_type for token in self.tokens] + [T.SEMICOLON, T.SEMICOLON]
        self._has_comments = "--" in sql
        self._owners: dict[int, SelectText | None] = {}
        self._spelled: list[tuple[int, str]] = []
        self._scan()

    def select(self, node: exp.Expr) -> SelectText | None:
        """Return the text of a SELECT, found by any token that is its own."""
        if id(node) not in self._selects:
            parts = [*node.expressions, *(node.args.get(key) for key in ("from_", "joins", "where"))]
            owners = (self._owners.get(start) for start, _ in _leaves(parts, nested=False))
            self._selects[id(node)] = next(filter(None, owners), None)
        return self._selects[id(node)]

    def items(self, node: exp.Expr) -> list[Item] | None:
        """Return one for each of a SELECT's expressions. None where sqlglot made the list up."""
        text = self.select(node)
        return text.items if text and len(text.items) == len(node.expressions) else None

    def span(self, item: Item) -> Span:
        return self.tokens[item.first].start, self.tokens[item.last].end + 1

    def comment(self, item: Item) -> str | None:
        """Return the text of the `--` comment that follows an item on its line."""
        found = _TRAILING_COMMENT.match(self.sql, self.span(item)[1]) if self._has_comments else None
        return (found[1].strip() or None) if found else None

    def bracketed(self, opening: int) -> list[Item]:
        """Return the comma-separated pieces between the bracket at token `opening` and its partner."""
        pieces, depth, first = [], 0, opening + 1
        for index in range(opening, len(self.tokens)):
            kind = self._types[index]
            depth += (kind in OPENERS) - (kind in CLOSERS)
            if not depth or (depth == 1 and kind is T.COMMA):
                pieces.append(Item(first, index - 1))
                first = index + 1
            if not depth:
                break
        return pieces

    def spelled_in(self, span: Span) -> list[tuple[int, str]]:
        """Return the start and the text of each token in a span that is part of a spelling."""
        return self._spelled[bisect_left(self._spelled, (span[0],)) : bisect_left(self._spelled, (span[1],))]

    def pieces_around(self, spans: list[Span]) -> list[Span]:
        """Return the comma-separated pieces of the innermost brackets that hold all these spans."""
        at, depth = bisect_left(self.tokens, min(spans)[0], key=lambda token: token.start), 0
        while (at := at - 1) >= 0:
            depth += (self._types[at] in CLOSERS) - (self._types[at] in OPENERS)
            if depth < 0:
                pieces, depth = [self.span(piece) for piece in self.bracketed(at)], 0
                if pieces and pieces[-1][1] >= max(spans)[1]:
                    return pieces
        return []

    def _scan(self) -> None:
        level, outer = _Nesting(), list[_Nesting]()
        types, owners = self._types, self._owners
        neighbours = zip(self.tokens, [T.SEMICOLON, *types], types, types[1:], strict=False)
        for index, (token, before, kind, after) in enumerate(neighbours):
            # Most tokens are parts of plain names, which only extend an item.
            if (
                kind in _PLAIN
                and after is not _BRACKET
                and before is not _CAST
                and not (level.in_call and before is _AS)
            ):
                owners[token.start] = level.select
                if level.in_list and level.select:
                    level.select.items[-1].last = index
                continue
            if kind in CLOSERS and outer:
                level = outer.pop()
            elif kind in _STEERING and self._steers(index, level):
                continue
            owners[token.start] = level.select
            if level.in_list and level.select:
                if kind in _PUNCTUATION:
                    self._punctuate(index, level, level.select.items)
                else:
                    level.select.items[-1].last = index
            if level.spelling is not None and (
                before is _CAST
                or (level.in_call and (before is _AS or kind in _ARGUMENTS))
                or (kind is _STRING and before is not _AS)
                or (after is _BRACKET and self._is_call(index))
            ):
                text = self.sql[token.start : token.end + 1]
                level.spelling.append(text if text[-1:] in "'\"`$" else text.lower())
                self._spelled.append((token.start, level.spelling[-1]))
            if kind in OPENERS:
                outer.append(level)
                if after in _QUERY_STARTS:
                    level = _Nesting()
                else:
                    level = _Nesting(level.select, level.spelling, in_call=level.in_call or self._is_call(index - 1))

    def _steers(self, index: int, level: _Nesting) -> bool:
        """Follow a token that may start or end a query or a clause. False if it does not."""
        kind, before = self._types[index], self._types[index - 1]
        if kind is _SELECT:
            if not (level.owns_select and level.select and not level.select.items):
                level.select = SelectText()
            first = self._first_item(index + 1)
            level.select.items = [Item(first, first - 1)]
            level.owns_select, level.in_list, level.spelling = True, True, level.select.items[0].spelling
            return True
        if before in (T.ALIAS, T.DOT):
            return False
        if kind is T.FROM and level.select is None:
            level.select, level.owns_select = SelectText(), True
        if not level.owns_select or not level.select or (kind is T.FROM and before is T.DISTINCT):
            return False
        if kind is T.EXCEPT and before is T.STAR:
            return False
        if kind in (T.OFFSET, T.WINDOW) and self._types[index + 1] in (T.COMMA, T.FROM, T.ALIAS, T.L_PAREN, T.DOT):
            return False
        level.in_list = False
        # A named window is part of the columns that use it, not of the rows.
        level.spelling = None if kind is T.WINDOW else level.select.spelling
        if kind in _QUERY_ENDS:
            level.select, level.spelling, level.owns_select = None, None, False
        return True

    def _punctuate(self, index: int, level: _Nesting, items: list[Item]) -> None:
        """Start the next item at a comma, unless it stands between the angle brackets of a type."""
        kind = self._types[index]
        if kind is _COMMA and not level.angles:
            if self._types[index + 1] not in _AFTER_THE_LIST:
                items.append(Item(index + 1, index + 1))
                level.spelling = items[-1].spelling
            return
        if kind is T.LT and self._types[index - 1] in _GENERIC_TYPES:
            level.angles += 1
        elif kind is T.GT and level.angles:
            level.angles -= 1
        items[-1].last = index

    def _first_item(self, index: int) -> int:
        """Skip DISTINCT, TOP and the like."""
        while index < len(self.tokens):
            kind, text = self._types[index], self.tokens[index].text
            if kind in _TAKE_BRACKETS and self._types[index + 1] is _BRACKET:
                index = self.bracketed(index + 1)[-1].last + 2
            elif kind in _TAKE_A_WORD:
                index += 2
            elif kind in _STAND_ALONE or (kind not in _QUOTED and _MODIFIERS.fullmatch(text)):
                index += 1
            else:
                break
        return index

    def _is_call(self, index: int) -> bool:
        types = self._types
        return (
            types[index + 1] is _BRACKET
            and types[index] not in _NOT_CALLS
            and types[index - 1] not in _BEFORE_AN_ALIAS
            and types[index + 2] not in _QUERY_STARTS
            and self.tokens[index].text.isidentifier()
        )


def span_of(node: exp.Expr) -> Span:
    """Return the span of the tokens under `node` that have a position, or failing that of those around it."""
    if type(node) is exp.Identifier and (start := node.meta_get("start")) is not None:
        return start, node.meta_get("end") + 1
    around: exp.Expr | None = node
    while around is not None:
        if spans := list(_leaves([around], nested=True)):
            return min(spans)[0], max(end for _, end in spans)
        around = around.parent
    return 0, 0


def _leaves(nodes: Iterable[object], nested: bool) -> Iterator[Span]:
    waiting = list(nodes)[::-1]
    while waiting:
        node = waiting.pop()
        if isinstance(node, list):
            waiting += node
        elif isinstance(node, exp.Expr) and (nested or not isinstance(node, _QUERIES)):
            start = node.meta_get("start")
            if start is not None:
                yield start, node.meta_get("end") + 1
            waiting += node.args.values()
