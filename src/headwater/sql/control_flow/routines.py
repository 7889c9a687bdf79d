"""Finds the bodies of functions and procedures among the statements of a script, and has each read in its language."""

from __future__ import annotations

import re

from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.control_flow.blocks import BlockReader
from headwater.sql.control_flow.steps import Steps, split_at_semicolons, top_level
from headwater.sql.control_flow.triggers import with_row_variables
from headwater.sql.dialects import dialect_facts
from headwater.sql.parsing.parser import tokenize
from headwater.sql.parsing.parser_fixes import word_at
from headwater.sql.tokens.lexer import lex_loosely

_CREATE = r"create\s+(?:or\s+replace\s+)?(?:secure\s+|temp\w*\s+)?(?P<kind>function|procedure)\s+(?P<name>[^(]+)"
_HEADER = re.compile(_CREATE, re.IGNORECASE)
_ROUTINE = re.compile(
    rf"(?:{_CREATE}.*?\bas|do(?:\s+language\s+\w+)?|execute\s+immediate)\s*"
    r"(?P<body>(?P<dollars>\$\w*\$).*?(?P=dollars)|'(?:[^'\\]|'')*'(?!\s*\|\|))",
    re.IGNORECASE | re.DOTALL,
)
_PREPARE = re.compile(r"prepare\s+\w+\s*(?:\([^;]*?\)\s*)?as\b", re.IGNORECASE)
_LANGUAGE = re.compile(r"\blanguage\s+'?(\w+)", re.IGNORECASE)
_FIRST_WORDS = ("CREATE", "DO", "EXECUTE", "PREPARE")
_PLPGSQL_VARIABLES = ("found", "sqlstate", "sqlerrm", "tg_op", "tg_name", "tg_when", "tg_table_name", "tg_argv")


class RoutineReader:
    """Takes the pieces between semicolons in order, and adds their statements to `steps`."""

    def __init__(self, steps: Steps, sql: str, dialect: str) -> None:
        self._steps, self._sql, self._dialect = steps, sql, dialect
        self._scripting = dialect_facts(dialect).scripting
        self._is_postgres = self._scripting == "routine bodies"
        self._blocks = self._block_reader()

    def _block_reader(self) -> BlockReader:
        return BlockReader(self._steps, self._scripting != "blocks", sets_variables=not self._is_postgres)

    def read(self, tokens: list[Token]) -> None:
        steps, word = self._steps, word_at(tokens, 0)
        may_have_body = word in _FIRST_WORDS and self._scripting != "blocks" and not steps.blocks
        if may_have_body and (self._read_quoted_body(tokens) or self._read_bare_body(tokens)):
            return
        if not self._is_postgres:
            self._blocks.read(tokens)
        elif word == "END" and steps.flow.batch:
            steps.start_batch(0)
        else:
            steps.add(tokens)

    def _end_of(self, start: int) -> int:
        """Return where a DO or PREPARE ends. The tokenizer makes one string of it, and gives that no true place."""
        return next(
            (each.start for each in lex_loosely(self._sql, self._dialect, start) if each.text == ";"), len(self._sql)
        )

    def _read_quoted_body(self, tokens: list[Token]) -> bool:
        """Add the statements of a routine or a DO whose body is a string. Return whether it could be read."""
        steps, sql, start = self._steps, self._sql, tokens[0].start
        end = self._end_of(start) if word_at(tokens, 0) == "DO" else tokens[-1].end + 1
        if not (found := _ROUTINE.match(sql, start, end)):
            return False
        first, last = found.start("body"), found.end("body")
        around = sql[start:first] + sql[last:end]
        is_function = (found["kind"] or "").lower() == "function"
        language = (
            named[1].lower() if (named := _LANGUAGE.search(around)) else "plpgsql" if self._is_postgres else "sql"
        )
        quote = len(found["dollars"] or "'")
        text = sql[first + quote : last - quote]
        text = sql[: first + quote] + (text if found["dollars"] else text.replace("''", "' "))
        body, unreadable = tokenize(text, first + quote, self._dialect, commands=False)
        if language not in ("sql", "plpgsql") or unreadable or not body:
            return False
        is_plain = language == "sql" and (self._is_postgres or is_function)
        steps.start_batch(first, in_routine=bool(found["kind"]), columns_win=language == "sql")
        if re.search(r"returns\s+trigger", around, re.IGNORECASE):
            body = with_row_variables(body, found["name"], sql, steps)
        header = [token for token in tokens if token.start < first]
        if is_plain:
            header = header[: next(top_level(header, {"RETURNS"}), None)]
        elif self._is_postgres:
            steps.assign(_PLPGSQL_VARIABLES, [], tokens[:1])
        steps.declare_parameters(header)
        blocks = self._block_reader()
        for piece in filter(None, split_at_semicolons(body, sql)):
            if not is_plain:
                blocks.read(piece)
            elif self._is_postgres or piece[0].token_type in (T.SELECT, T.WITH):
                steps.add(piece)
            else:
                steps.assign(["result"], piece, piece)
        steps.start_batch(0)
        return bool(body)

    def _read_bare_body(self, tokens: list[Token]) -> bool:
        """Read Postgres's PREPARE, a function that is one RETURN, or the start of one with BEGIN ATOMIC."""
        steps, sql, start = self._steps, self._sql, tokens[0].start
        if not self._is_postgres:
            return False
        if prepare := _PREPARE.match(sql, start):
            steps.add(tokenize(sql[: self._end_of(start)], prepare.end(), self._dialect)[0])
            return True
        body = next(top_level(tokens, {"BEGIN", "RETURN"}), 0) if _HEADER.match(sql, start) else 0
        if body:
            steps.start_batch(tokens[body].start, in_routine=True)
            steps.declare_parameters(tokens[: next(top_level(tokens, {"RETURNS"}), body)])
            if word_at(tokens, body) == "BEGIN":
                steps.add(tokens[body + 2 :])
            else:
                steps.assign(["result"], tokens[body + 1 :], tokens)
                steps.start_batch(0)
        return bool(body)
