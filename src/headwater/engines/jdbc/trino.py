"""Where Trino differs from standard SQL."""

from __future__ import annotations

from collections.abc import Mapping

from headwater.engines.jdbc.session import JdbcSession
from headwater.engines.protocol import Match
from headwater.sql.names import Relation
from headwater.sql.tokens.lexer import code_tokens


class TrinoSession(JdbcSession):
    """A session on Trino, whose DELETE and UPDATE take no alias."""

    def delete(self, table: Relation, where: str, match: Match | None = None) -> None:
        self.execute(f"DELETE FROM {self.qualify(table)} WHERE {self._condition(table, where, match)}")

    def update(self, table: Relation, values: Mapping[str, str], where: str, match: Match | None = None) -> None:
        if match and not match.absent:
            super().update(table, values, where, match)
            return
        assigned = self.assignments({name: self._without_alias(value, table) for name, value in values.items()})
        self.execute(f"UPDATE {self.qualify(table)} SET {assigned} WHERE {self._condition(table, where, match)}")

    def epoch(self, instant: str) -> str:
        return f"to_unixtime({instant})"

    def _condition(self, table: Relation, where: str, match: Match | None) -> str:
        condition = self._without_alias(where, table)
        if match is None:
            return condition
        return f"{condition} AND {Match(match.source, self._without_alias(match.on, table), match.absent).condition}"

    def _without_alias(self, sql: str, table: Relation) -> str:
        """Put the table's own name wherever `t` qualifies a column."""
        tokens = code_tokens(sql, self.dialect)
        for place in reversed(range(len(tokens) - 1)):
            token, is_field = tokens[place], place > 0 and tokens[place - 1].text == "."
            if token.word == "t" and tokens[place + 1].text == "." and not is_field:
                sql = sql[: token.start] + self.quote(table.name) + sql[token.end :]
        return sql
