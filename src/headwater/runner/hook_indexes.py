"""Makes a hook's CREATE INDEX on `{{ this }}` leave just one such index on every stored table.

Each build is a new table, while an index's name is one of its schema: `IF NOT EXISTS` would find the last build's and
do nothing. And an index without a name would be added to an incremental table at every write.
"""

from __future__ import annotations

import re
from secrets import token_hex

from headwater.digests import digest
from headwater.engines.protocol import Session
from headwater.sql.names import Relation
from headwater.sql.text import spliced
from headwater.sql.tokens.lexer import Token, code_tokens, lex, split_statements

_CREATES = re.compile(r"(create (?:unique )?index )(?:concurrently )?(if not exists )?(\S+ )??on (?:only )?")
_LONGEST_STEM = 45
"""In bytes. It leaves room for an ending within Postgres' 63."""


class HookIndexes:
    """Names the indexes that one job's hooks create."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        """The name that each index got, by the hook's name for it."""

    def fitted(self, session: Session, sql: str, this: Relation) -> str:
        """Return a hook's text with the names that its indexes have on this table."""
        statements = split_statements(lex(sql, session.dialect))
        edits = (((each[0].start, each[-1].end), self._statement(session, each, sql, this)) for each in statements)
        return spliced(sql, edits)

    def _statement(self, session: Session, statement: list[Token], sql: str, this: Relation) -> str:
        words = [token.pattern_word for token in statement]
        start, end = statement[0].start, statement[-1].end
        if words[0] == "cluster" and words[-2:-1] == ["using"] and (name := self._given.get(_name(statement[-1]))):
            return sql[start : statement[-1].start] + session.quote(name)
        if not (found := _CREATES.match(" ".join(words))):
            return sql[start:end]
        rest = statement[found[0].count(" ") :]
        table = [token.text for token in code_tokens(session.qualify(this), session.dialect)]
        if [token.text for token in rest[: len(table)]] != table:
            return sql[start:end]
        if found[3]:
            asked = _name(statement[found.string[: found.start(3)].count(" ")])
        else:
            asked = f"index_{digest(found[1], [token.text for token in rest[len(table) :]])}"
        name = self._given[asked] = _name_on(session, this, asked)
        # CONCURRENTLY is left out: only this job writes the table, and the index has to commit with it.
        condition = "if not exists " if found[2] or not found[3] else ""
        return f"{found[1]}{condition}{session.quote(name)} on {sql[rest[0].start : end]}"


def _name(token: Token) -> str:
    return token.word or token.unquoted


def _name_on(session: Session, table: Relation, asked: str) -> str:
    """Return the name that this table has for an index, or else a free one, which is `asked` if that is free."""
    stem = asked.encode()[:_LONGEST_STEM].decode(errors="ignore")
    variant = f"{stem}__{digest(asked)[:6]}"
    # In any schema, since a table that is not versioned takes its indexes along to the published one.
    alike = [(at, name) for at, name in session.indexes(stem) if _is_same(name, asked) or name.startswith(variant)]
    for at, name in alike:
        if (at.schema.lower(), at.name.lower()) == (table.schema.lower(), table.name.lower()):
            return name
    return variant + token_hex(4) if any(_is_same(name, asked) for _, name in alike) else asked


def _is_same(stored: str, asked: str) -> bool:
    return stored.lower() in (asked.lower(), asked.encode()[:63].decode(errors="ignore").lower())
