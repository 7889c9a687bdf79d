"""Keeps a user's statements inside the transaction that they are run in."""

from __future__ import annotations

import re

from headwater.sql.lexer import lex, split_statements
from headwater.sql.text import SqlError

_MAY_CONTROL = re.compile(r"\b(?:begin|start|commit|rollback|abort)\b", re.I)
_OPENS = re.compile(r"begin( (transaction|work)\b.*| (isolation|read) .*)?|start transaction\b.*")
_COMMITS = re.compile(r"(commit|end)( (transaction|work))?")
_UNDOES = re.compile(r"(rollback|abort)( (transaction|work))?")


def without_transaction_control(sql: str, dialect: str) -> str:
    """Replace BEGIN and COMMIT by spaces, so that all else keeps its offset. Raise SqlError for ROLLBACK."""
    if not _MAY_CONTROL.search(sql):
        return sql
    is_open = False
    for statement in split_statements(lex(sql, dialect)):
        words, start, end = " ".join(token.word for token in statement), statement[0].start, statement[-1].end
        if _UNDOES.fullmatch(words):
            raise SqlError("ROLLBACK would end the transaction that it runs in", hint="remove it: an error undoes all")
        # A lone END may also close the body of a function.
        if _OPENS.fullmatch(words) or (_COMMITS.fullmatch(words) and (is_open or words != "end")):
            is_open = bool(_OPENS.fullmatch(words))
            sql = sql[:start] + re.sub(r"[^\n]", " ", sql[start:end]) + sql[end:]
    return sql
