"""NEW and OLD in a Postgres trigger function, which are rows of the tables whose triggers call it."""

from __future__ import annotations

import re

from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.control_flow.steps import Steps
from headwater.sql.parsing.parser import tokenize
from headwater.sql.parsing.parser_fixes import new_token, word_at

_TRIGGER = r"create\s+(?:or\s+replace\s+|constraint\s+)*trigger\s[^;]*?\son\s+(\S+)[^;]*?\s(?:function|procedure)\s+"


def with_row_variables(body: list[Token], function: str, sql: str, steps: Steps) -> list[Token]:
    """Set a variable for each column of NEW and OLD that the body reads, and return the body with those in it.

    The result is empty if the script has no trigger that calls the function.
    """
    called = rf"{_TRIGGER}(?:\S+\.)?{re.escape(function.strip().rpartition('.')[2])}\s*\("
    triggers = re.finditer(called, sql, re.IGNORECASE)
    tables = [tokenize(sql[: found.end(1)], found.start(1), "postgres")[0] for found in triggers]
    result: list[Token] = []
    columns: dict[str, Token] = {}
    skipped = 0
    for index, token in enumerate(body if tables else ()):
        word = word_at(body, index)
        if skipped:
            skipped -= 1
        elif word not in ("NEW", "OLD"):
            result.append(token)
        elif word_at(body, index - 1) == "RETURN" and word_at(body, index + 1) == ";":
            result.append(new_token(token, T.NULL, "NULL"))
        else:
            skipped = 2 * (word_at(body, index + 1) == "." and index + 2 < len(body))
            column = body[index + 2] if skipped else new_token(token, T.STAR, "*")
            name = f"{word}.{column.text}".lower()
            columns[name] = column
            result.append(new_token(token, T.VAR, name))
    for table in tables:
        for name, column in columns.items():
            select, from_ = new_token(column, T.SELECT, "SELECT"), new_token(column, T.FROM, "FROM")
            steps.assign([name], [select, column, from_, *table], body[:1])
    return result
