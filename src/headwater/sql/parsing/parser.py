"""Parses SQL with sqlglot, within limits that keep the parser from crashing or hanging.

Size, nesting and the number of CTEs and branches are checked on the tokens first. A budget of nodes then stops the
parser's backtracking, and a long statement is parsed on a larger stack. `parser_fixes.py` rewrites what sqlglot
misreads.
"""

from __future__ import annotations

import functools
import logging
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import cast

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from headwater.errors import did_you_mean
from headwater.sql.dialects import DIALECTS, dialect_facts
from headwater.sql.parsing.mends import mark, mended
from headwater.sql.parsing.parser_fixes import (
    with_plain_pipes,
    with_plain_pivots,
    with_window_as_a_name,
)
from headwater.sql.parsing.whole_calls import keep_all_arguments
from headwater.sql.text import Span, SqlError, SqlSyntaxError
from headwater.sql.tokens.lexer import lex_loosely

MAX_BYTES = 5_000_000
MAX_NESTING = 200
MAX_CTES = 2000
MAX_BRANCHES = 2000

# A level of nesting costs the parser some thirty frames.
_RECURSION_LIMIT = 12_000
# The parser backtracks, and some nestings double its work with each level. Counting the nodes it makes stops that.
_SPARE_NODES = 200_000
_NODES_PER_TOKEN = 16
_TOKENS_FOR_ANY_STACK = 4000
_STACK_PER_THOUSAND_TOKENS = 4 << 20
_LARGEST_STACK = 1 << 30

_OPENS, _CLOSES, _CASE, _END, _PREFIX, _BRANCH, _STOPS = range(1, 8)
_TOKEN_ROLES = {
    **dict.fromkeys((TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE), _OPENS),
    **dict.fromkeys((TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE), _CLOSES),
    **dict.fromkeys((TokenType.NOT, TokenType.DASH, TokenType.PLUS, TokenType.TILDE, TokenType.INTERVAL), _PREFIX),
    **dict.fromkeys((TokenType.UNION, TokenType.EXCEPT, TokenType.INTERSECT), _BRANCH),
    TokenType.CASE: _CASE,
    TokenType.END: _END,
    TokenType.SEMICOLON: _STOPS,
}

# sqlglot logs what it does not understand. Callers see that in the tree, and say it in their own words.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


@functools.cache
def dialect_named(name: str) -> Dialect:
    """Return sqlglot's dialect of that name, or raise SqlError. `ansi` is its plain SQL."""
    if name.lower() not in DIALECTS:
        hint = did_you_mean(name, DIALECTS) or f"the dialects are {', '.join(DIALECTS)}"
        raise SqlError(f"there is no dialect `{name}`", hint=hint)
    dialect = Dialect.get_or_raise("" if name.lower() == "ansi" else name.lower())
    keep_all_arguments(dialect, dialect_facts(name).absolute_sign)
    return dialect


def is_built_in(function: str, dialect: str) -> bool:
    """Tell whether the parser knows a function of this name."""
    parser = dialect_named(dialect).parser_class
    return function.upper() in parser.FUNCTIONS or function.upper() in parser.FUNCTION_PARSERS


def parse(sql: str, dialect: str) -> list[exp.Expression]:
    """Return the trees of the statements in `sql`, without the empty ones.

    The first fault is raised as a `SqlError`.
    """
    return parse_with_tokens(sql, dialect)[0]


def parse_with_tokens(
    sql: str, dialect: str, edit: Callable[[list[Token]], list[Token]] | None = None
) -> tuple[list[exp.Expression], list[Token]]:
    """Do as `parse` does, and return the tokens too. `edit` may change them before they are parsed."""
    check_size(sql)
    tokens, fault = tokenize(sql, 0, dialect)
    if fault:
        raise fault
    return (_parse_unmended(edit(tokens), sql, dialect) if edit else parse_tokens(tokens, sql, dialect)), tokens


def allow_deep_recursion() -> None:
    """Make room to walk a tree that is nested as deeply as the limits allow."""
    if sys.getrecursionlimit() < _RECURSION_LIMIT:
        sys.setrecursionlimit(_RECURSION_LIMIT)


def check_size(sql: str) -> None:
    """Raise SqlError if the SQL is too large."""
    if len(sql) > MAX_BYTES // 4 and len(sql.encode(errors="replace")) > MAX_BYTES:
        raise SqlError("the SQL is larger than the limit of 5 MB", hint="split it, or load its data from a file")


def tokenize(sql: str, start: int, dialect: str, commands: bool = True) -> tuple[list[Token], SqlError | None]:
    """Return the tokens from `start` on, as far as there are any.

    With `commands`, all between a word such as PRINT and the next semicolon is one string.
    """
    tokenizer, failed = dialect_named(dialect).tokenizer(), False
    if not commands:
        tokenizer._core.commands = set()
    try:
        tokens = tokenizer.tokenize(sql[start:])
    except TokenError:
        tokens, failed = tokenizer.tokens, True
    if start:
        for token in tokens:
            token.start += start
            token.end += start
    return tokens, _unreadable(sql, tokens[-1].end + 1 if tokens else start) if failed else None


def _unreadable(sql: str, start: int) -> SqlError:
    start += next((token.start for token in lex_loosely(sql[start:]) if token.is_code), len(sql) - start)
    if sql.startswith("/*", start):
        return SqlError("this comment is never closed", (start, start + 2), "end it with */")
    if quote := re.compile(r"""[A-Za-z&]{0,2}(['"`\[]|\$\w*\$)""").match(sql, start):
        return SqlError(f"this {quote[1]} is never closed, or what it quotes is not valid", quote.span())
    return SqlError("this is not SQL that can be read", (start, start + 1))


def parse_tokens(tokens: list[Token], sql: str, dialect: str, only_to_trace: bool = False) -> list[exp.Expression]:
    """Return the trees of some of the tokens of `sql`."""
    try:
        return _parse_unmended(tokens, sql, dialect)
    except SqlSyntaxError:
        others = mended(tokens, dialect, only_to_trace)
        if others is None:
            raise
    trees = _parse_unmended(others, sql, dialect)
    for tree in trees:
        mark(tree, tokens)
    return trees


def _parse_unmended(tokens: list[Token], sql: str, dialect: str) -> list[exp.Expression]:
    if not tokens:
        return []
    if len(tokens) > MAX_NESTING and _may_pass_a_limit(tokens, sql):
        _check_limits(tokens)
    return (_parse_on_large_stack if len(tokens) > _TOKENS_FOR_ANY_STACK else _parse_checked)(tokens, sql, dialect)


def _parse_checked(tokens: list[Token], sql: str, dialect: str) -> list[exp.Expression]:
    written = sql[tokens[0].start : tokens[-1].end + 1].lower()
    if "|>" in written:
        tokens = with_plain_pipes(tokens)
    if "pivot" in written and dialect_facts(dialect).pivot_statement:
        tokens = with_plain_pivots(tokens)
    if "window" in written and dialect_facts(dialect).window_function:
        tokens = with_window_as_a_name(tokens)
    allow_deep_recursion()
    budget = _SPARE_NODES + _NODES_PER_TOKEN * len(tokens)
    parser = dialect_named(dialect).parser(max_nodes=budget)
    try:
        trees = parser.parse(tokens, sql)
    # On malformed calls sqlglot's builders fail with whatever Python raises, not only with ParseError.
    except Exception as failure:
        token = parser._curr or tokens[-1]
        if isinstance(failure, RecursionError):
            raise _too_deep(token) from None
        if parser._node_count <= budget:
            raise _syntax_error(failure, tokens, sql, token) from None
    if parser._node_count > budget:
        hint = "move inner expressions into CTEs, and give every JOIN an ON or write CROSS JOIN"
        raise SqlError("this statement is nested in a way that takes too long to parse", _span(tokens[0]), hint)
    return [cast(exp.Expression, tree) for tree in trees if tree is not None and type(tree) is not exp.Semicolon]


def _parse_on_large_stack(tokens: list[Token], sql: str, dialect: str) -> list[exp.Expression]:
    """Parse in a thread with a large stack.

    The compiled parser recurses on the C stack unchecked, and `IF IF IF ...` nests with no bracket to count.
    """
    usual = threading.stack_size(min(len(tokens) // 1000 * _STACK_PER_THOUSAND_TOKENS, _LARGEST_STACK))
    try:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(_parse_checked, tokens, sql, dialect).result()
    finally:
        threading.stack_size(usual)


def _may_pass_a_limit(tokens: list[Token], sql: str) -> bool:
    """Tell quickly whether the limits need checking.

    Counting in the text is much quicker than looking at each token.
    """
    if len(tokens) >= 2 * min(MAX_CTES, MAX_BRANCHES):
        return True
    text = sql[tokens[0].start : tokens[-1].end + 1].lower()
    return sum(map(text.count, ("(", "[", "{", "case", "not", "-", "+", "~", "!", "interval"))) > MAX_NESTING


def _check_limits(tokens: list[Token]) -> None:
    """Raise SqlError if the statement is nested too deeply, or has too many CTEs or union branches."""
    open_roles: list[int] = []
    ctes = branches = prefixes = 0
    last_prefix = -1
    role_of = _token_roles_by_id().get
    for index, role in enumerate([role_of(id(token.token_type)) for token in tokens]):
        if not role:
            continue
        if role in (_OPENS, _CASE):
            open_roles.append(role)
            if len(open_roles) > MAX_NESTING:
                raise _too_deep(tokens[index])
            if index and tokens[index - 1].token_type is TokenType.ALIAS:
                ctes += 1
                if ctes > MAX_CTES and _opens_query(tokens, index):
                    raise _too_many("CTEs", MAX_CTES, tokens[index])
        elif role == _CLOSES:
            while open_roles and open_roles.pop() == _CASE:
                pass
        elif role == _END and open_roles[-1:] == [_CASE]:
            open_roles.pop()
        elif role == _PREFIX:
            prefixes = prefixes + 1 if last_prefix == index - 1 else 1
            last_prefix = index
            if prefixes > MAX_NESTING:
                raise _too_deep(tokens[index])
        elif role == _BRANCH and tokens[index - 1].token_type is not TokenType.STAR:
            branches += 1
            if branches >= MAX_BRANCHES:
                raise _too_many("union branches", MAX_BRANCHES, tokens[index])
        elif role == _STOPS:
            ctes = branches = 0
            open_roles.clear()


@functools.cache
def _token_roles_by_id() -> dict[int, int]:
    """Return the roles by the `id` of each token type.

    Hashing a member of an enum is slow, and this is done for every token.
    """
    return {id(token_type): role for token_type, role in _TOKEN_ROLES.items()}


def _opens_query(tokens: list[Token], index: int) -> bool:
    starts = (TokenType.SELECT, TokenType.FROM, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN)
    return any(token.token_type in starts for token in tokens[index + 1 : index + 2])


def _span(token: Token) -> Span:
    return token.start, token.end + 1


def _too_deep(token: Token) -> SqlError:
    message = f"the SQL is nested deeper than the limit of {MAX_NESTING} levels"
    return SqlError(message, _span(token), "move inner parts into CTEs")


def _too_many(things: str, limit: int, token: Token) -> SqlError:
    return SqlError(f"the statement has more {things} than the limit of {limit:,}", _span(token), "split it in two")


def _syntax_error(failure: Exception, tokens: list[Token], sql: str, token: Token) -> SqlError:
    detail = failure.errors[0] if isinstance(failure, ParseError) and failure.errors else {}
    line_and_column = (detail.get("line"), detail.get("col"))
    token = next((candidate for candidate in tokens if (candidate.line, candidate.col) == line_and_column), token)
    found = sql[token.start : token.end + 1][:40].partition("\n")[0]
    return SqlSyntaxError(f"syntax error at `{found}`{_explanation(detail.get('description') or '')}", _span(token))


def _explanation(description: str) -> str:
    """Return sqlglot's reason, without its names for tokens and classes."""
    if missing := re.match(r"Required keyword: '\w+' missing for <class '[\w.]*?(\w+)'>", description):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", missing[1]).lower()
        return f": something is missing from the `{words}` expression"
    description = re.sub(r",? (but )?got:? (<Token.*|None|SENTINEL.*)", "", description, flags=re.DOTALL)
    if not description or description.startswith("Invalid expression") or "<" in description:
        return ""
    return ": " + re.sub(r"^Expect(ing|ed)", "expected", description).rstrip(".")
