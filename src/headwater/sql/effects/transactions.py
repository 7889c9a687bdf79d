"""Keeps a user's statements inside the transaction that they are run in, but for those that no transaction allows."""

from __future__ import annotations

import re

from headwater.sql.text import SqlError
from headwater.sql.tokens.lexer import lex, split_statements

_MAY_CONTROL = re.compile(r"\b(?:begin|start|commit|rollback|abort)\b", re.I)
_OPENS = re.compile(r"begin( (transaction|work)\b.*| (isolation|read) .*)?|start transaction\b.*")
_COMMITS = re.compile(r"(commit|end)( (transaction|work))?")
_UNDOES = re.compile(r"(rollback|abort)( (transaction|work))?")
_NOT_IN_A_TRANSACTION = re.compile(
    r"(vacuum|(force )?checkpoint|alter system|(create|drop) (database|tablespace)|discard all)\b.*"
    r"|(create (unique )?|drop )index concurrently .*|reindex .*\bconcurrently\b.*"
    r"|reindex (\(.*\) )?(schema|database|system)\b.*|cluster( verbose)?"
    r"|alter table .* detach partition .* concurrently|alter database \S+ set tablespace .*"
)


def split_off_nontransactional(sql: str, dialect: str) -> tuple[str, list[str]]:
    """Return the text with statements such as VACUUM replaced by spaces, and those statements."""
    found = []
    for statement in split_statements(lex(sql, dialect)):
        if _NOT_IN_A_TRANSACTION.fullmatch(" ".join(token.pattern_word for token in statement)):
            start, end = statement[0].start, statement[-1].end
            found.append(sql[start:end])
            sql = _blanked(sql, start, end)
    return sql, found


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
            sql = _blanked(sql, start, end)
    return sql


def _blanked(sql: str, start: int, end: int) -> str:
    return sql[:start] + re.sub(r"[^\n]", " ", sql[start:end]) + sql[end:]
