"""Rewrites syntax that sqlglot refuses or misreads into tokens of the same meaning that it reads well."""

from __future__ import annotations

from collections.abc import Iterator

from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

STAGE_PREFIX = "__tmp"
"""Starts the names of the CTEs that stand for the stages of a pipe, both sqlglot's and ours."""

_OPENERS = (T.L_PAREN, T.L_BRACKET, T.L_BRACE)
_CLOSERS = (T.R_PAREN, T.R_BRACKET, T.R_BRACE)
_STAR_MODIFIERS = {"DROP": (T.EXCEPT, "EXCEPT"), "SET": (T.REPLACE, "REPLACE"), "RENAME": (T.RENAME, "RENAME")}
_BEFORE_A_NAME = (T.DOT, T.PARAMETER, T.HASH)
_QUOTED = (T.STRING, T.IDENTIFIER, T.NATIONAL_STRING, T.RAW_STRING, T.BYTE_STRING, T.HEREDOC_STRING, T.UNICODE_STRING)
_ENDS_A_QUERY = ("SELECT", "EXTEND", "AGGREGATE", "AS", "PIVOT", "UNPIVOT", "UNION", "EXCEPT", "INTERSECT")
_TEXTS = {T.SELECT: "SELECT", T.STAR: "*", T.FROM: "FROM", T.L_PAREN: "(", T.R_PAREN: ")", T.ALIAS: "AS"}


def with_plain_pipes(tokens: list[Token]) -> list[Token]:
    """Rewrite SET, DROP and RENAME in pipe syntax as the SELECT that they are short for. sqlglot also folds a stage
    into the query before it when that changes the meaning, as a WHERE after a LIMIT does.

    An `|> AS` between the two keeps them apart.
    """
    result: list[Token] = []
    folded: list[set[str]] = [set()]
    index = 0
    while index < len(tokens):
        token = tokens[index]
        index += 1
        if token.token_type in _OPENERS:
            folded.append(set())
        elif token.token_type in _CLOSERS and len(folded) > 1:
            folded.pop()
        elif token.token_type is T.SEMICOLON:
            folded = [set()]
        elif token.token_type is T.SELECT and (not result or result[-1].token_type is not T.PIPE_GT):
            folded[-1].add("QUERY")
        elif token.token_type is T.PIPE_GT and index < len(tokens):
            operator = tokens[index].text.upper()
            if _must_stay_apart(folded[-1], operator):
                result += [
                    token,
                    *_new_tokens(token, T.ALIAS),
                    new_token(token, T.VAR, f"{STAGE_PREFIX}_{token.start}"),
                ]
                folded[-1] = set()
            is_last = operator in _ENDS_A_QUERY or operator in _STAR_MODIFIERS
            folded[-1] = set() if is_last else folded[-1] | {operator}
            if operator in _STAR_MODIFIERS:
                end = next(_top_level(tokens, index, T.PIPE_GT))
                tokens = [*tokens[:index], *_as_select(tokens[index], tokens[index + 1 : end]), *tokens[end:]]
        result.append(token)
    return result


def _must_stay_apart(folded: set[str], operator: str) -> bool:
    if operator == "AS" or not folded:
        return False
    if folded & {"QUERY", "LIMIT", "DISTINCT", "TABLESAMPLE"} or operator in ("PIVOT", "UNPIVOT", "TABLESAMPLE"):
        return True
    if operator in ("RIGHT", "FULL"):
        return "WHERE" in folded
    return "ORDER BY" in folded and operator not in ("WHERE", "LIMIT")


def _as_select(operator: Token, body: list[Token]) -> list[Token]:
    if operator.text.upper() == "SET":
        pieces, start = [], 0
        while start < len(body):
            end = next(_top_level(body, start, T.COMMA))
            pieces += [*body[start + 2 : end], *_new_tokens(operator, T.ALIAS), body[start], *body[end : end + 1]]
            start = end + 1
        body = pieces
    modifier = new_token(operator, *_STAR_MODIFIERS[operator.text.upper()])
    return [
        *_new_tokens(operator, T.SELECT, T.STAR),
        modifier,
        *_new_tokens(operator, T.L_PAREN),
        *body,
        *_new_tokens(operator, T.R_PAREN),
    ]


def with_plain_pivots(tokens: list[Token]) -> list[Token]:
    """Rewrite DuckDB's `PIVOT t ON ... ORDER BY ...` as `SELECT * FROM (PIVOT t ON ...) ORDER BY ...`."""
    for index in range(len(tokens) - 2, -1, -1):
        token = tokens[index]
        if token.token_type not in (T.PIVOT, T.UNPIVOT):
            continue
        marks = _top_level(tokens, index, T.ORDER_BY, T.LIMIT, T.ON, T.SELECT, T.JOIN)
        first = next(marks)
        is_statement = first < len(tokens) and tokens[first].token_type is T.ON
        end = next(marks) if is_statement and _starts_query(tokens, index) else len(tokens)
        if end < len(tokens) and tokens[end].token_type in (T.ORDER_BY, T.LIMIT):
            opening, closing = (
                _new_tokens(token, T.SELECT, T.STAR, T.FROM, T.L_PAREN),
                _new_tokens(tokens[end], T.R_PAREN),
            )
            tokens = [*tokens[:index], *opening, *tokens[index:end], *closing, *tokens[end:]]
    return tokens


def _starts_query(tokens: list[Token], index: int) -> bool:
    """Tell a PIVOT statement from the clause `t PIVOT (sum(x) FOR ...)`."""
    after = next(_top_level(tokens, index + 2, T.FOR)) if tokens[index + 1].token_type is T.L_PAREN else len(tokens)
    return after == len(tokens) or tokens[after].token_type is not T.FOR


def with_window_as_a_name(tokens: list[Token]) -> list[Token]:
    """Make `window` a plain name, for Spark's function and its column. Only `WINDOW name AS` starts a clause."""
    return [
        new_token(token, T.VAR, token.text)
        if token.token_type is T.WINDOW and not any(t.token_type is T.ALIAS for t in tokens[index + 2 : index + 3])
        else token
        for index, token in enumerate(tokens)
    ]


def _top_level(tokens: list[Token], start: int, *types: T) -> Iterator[int]:
    """Yield where these types of token stand outside brackets, and lastly where the bracket or statement ends."""
    depth = 0
    for index in range(start, len(tokens)):
        kind = tokens[index].token_type
        depth += (kind in _OPENERS) - (kind in _CLOSERS)
        if depth < 0 or kind is T.SEMICOLON:
            yield index
            return
        if not depth and kind in types:
            yield index
    yield len(tokens)


def closing_bracket(tokens: list[Token], opening: int) -> int:
    """Return where a bracket closes, or else where its statement ends."""
    return next(_top_level(tokens, opening + 1))


def _new_tokens(at_token: Token, *types: T) -> list[Token]:
    return [new_token(at_token, kind, _TEXTS[kind]) for kind in types]


def new_token(at_token: Token, kind: T, text: str) -> Token:
    return Token(kind, text, at_token.line, at_token.col, at_token.start, at_token.end)


def word_at(tokens: list[Token], index: int) -> str:
    """Return a keyword or a sign in upper case. It is empty for a string, for what must be a name, and past the end."""
    if not 0 <= index < len(tokens):
        return ""
    token = tokens[index]
    is_name = index and tokens[index - 1].token_type in _BEFORE_A_NAME and token.text.isidentifier()
    return "" if is_name or token.token_type in _QUOTED else token.text.upper()
