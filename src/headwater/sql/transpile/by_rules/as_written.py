"""Parses SQL so that calls and operators stay as they were written.

sqlglot reads `array_length(a)` and `len(a)` as one thing, reorders arguments and renumbers subscripts. Here each call
is an `Anonymous` with its own name and arguments, each operator such as `->>` is an `Operator`, and a subscript keeps
its number.
"""

from __future__ import annotations

import re

from sqlglot import exp
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.parsing.parser import dialect_named, parse_with_tokens

_MARK = "headwater$"
_STAYS_ANONYMOUS = "sqlglot.anonymous"
"""sqlglot leaves a call alone if this comment follows it."""
_HAVE_KEYWORDS = frozenset({"CAST", "TRY_CAST", "CHAR", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "TRIM"})
_OPERATOR = re.compile(r"->>?|#>>?|#-|@[>?@]|<@|&&|\|\||\?[|&]?|\^@|!?~~?\*?|<<|>>|[&|#]")
_ENDS_AN_OPERAND = (T.R_PAREN, T.R_BRACKET, T.R_BRACE, T.STRING, T.NUMBER, T.IDENTIFIER, T.VAR, T.END, T.NULL)
_BRACKETED = (exp.Bracket, exp.Array, exp.In)
_TEXT_TOKENS = (T.STRING, T.IDENTIFIER, T.BYTE_STRING, T.HEREDOC_STRING, T.RAW_STRING)


def parse_as_written(sql: str, dialect: str) -> list[exp.Expression]:
    trees = parse_with_tokens(sql, dialect, lambda tokens: _marked(tokens, sql, dialect))[0]
    for tree in trees:
        _unmark(tree)
    return trees


def _marked(tokens: list[Token], sql: str, dialect: str) -> list[Token]:
    """Return tokens that the parser reads without interpreting them."""
    parser = dialect_named(dialect).parser_class
    own_syntax = (parser.FUNCTION_PARSERS.keys() | {"IF"}) - _HAVE_KEYWORDS
    result: list[Token] = []
    done = 0
    kinds = [None, *(token.token_type for token in tokens), None]
    # Looking up a member of an enum is slow, and this loop sees every token.
    opens, closes, opens_subscript = T.L_PAREN, T.R_PAREN, T.L_BRACKET
    for token, before, following in zip(tokens, kinds, kinds[2:], strict=False):
        if token.start < done:
            continue
        kind = token.token_type
        operator = _OPERATOR.match(sql, token.start)
        if (
            operator
            and kind not in _TEXT_TOKENS
            and (before in _ENDS_AN_OPERAND or before in _TEXT_TOKENS or before in parser.ID_VAR_TOKENS)
        ):
            # All these have the precedence of `||`, so `a -> b` can be read as `a || mark || b`.
            mark = Token(T.IDENTIFIER, _MARK + operator[0], token.line, token.col, token.start, operator.end() - 1)
            result += [_token(token, T.DPIPE, "||"), mark, _token(token, T.DPIPE, "||")]
            done = operator.end()
        elif kind is closes:
            result.append(_token(token, kind, ")", [*token.comments, _STAYS_ANONYMOUS]))
        elif following is opens and kind not in _TEXT_TOKENS and token.text.upper() in own_syntax:
            result.append(_token(token, T.VAR, _MARK + token.text, token.comments))
        elif kind is opens_subscript and following is not T.R_BRACKET:
            # A subscript with several parts is not renumbered.
            result += [token, _token(token, T.STRING, _MARK), _token(token, T.COMMA, ",")]
        else:
            result.append(token)
    return result


def _unmark(tree: exp.Expr) -> None:
    """Take the marks out of a tree that was parsed from marked tokens."""
    for node in reversed(list(tree.walk())):
        if node.comments:
            node.comments = [comment for comment in node.comments if comment != _STAYS_ANONYMOUS]
        if isinstance(node, _BRACKETED) and node.expressions and node.expressions[0].name == _MARK:
            node.set("expressions", node.expressions[1:])
        elif isinstance(node, exp.Anonymous) and isinstance(node.this, str):
            node.set("this", node.this.removeprefix(_MARK))
        elif isinstance(node, exp.DPipe) and isinstance(node.left, exp.DPipe):
            mark = node.left.right
            if isinstance(mark, exp.Column) and mark.name.startswith(_MARK):
                operator = exp.Operator(this=node.left.left, operator=mark.name[len(_MARK) :], expression=node.right)
                operator.meta.update(mark.this.meta)
                node.replace(operator)


def _token(at: Token, kind: T, text: str, comments: list[str] | None = None) -> Token:
    return Token(kind, text, at.line, at.col, at.start, at.end, comments or [])
