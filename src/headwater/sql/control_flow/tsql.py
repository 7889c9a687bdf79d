"""Reads T-SQL, where a statement needs no semicolon and ends at the first word that can only start another."""

from __future__ import annotations

import re

from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.control_flow.steps import Step, Steps, split_at_commas, top_level, variable_names
from headwater.sql.dialects import words
from headwater.sql.parsing.parser_fixes import closing_bracket, new_token, word_at

_DML = words("SELECT INSERT UPDATE DELETE MERGE")
_LEAVE = words("RETURN BREAK CONTINUE GOTO")
_MOVE_NO_DATA = words("PRINT OPEN CLOSE DEALLOCATE THROW RAISERROR COMMIT ROLLBACK SAVE WAITFOR REVERT RECONFIGURE")
_PERMISSIONS = words("GRANT DENY REVOKE")
OTHER_STATEMENTS = _PERMISSIONS | words("CREATE ALTER DROP TRUNCATE EXEC EXECUTE FETCH USE DBCC BULK BACKUP RESTORE")
"""The first words of statements that have more forms than sqlglot reads."""
_ENDS = _DML | _LEAVE | _MOVE_NO_DATA | OTHER_STATEMENTS | words("; : GO WITH SET DECLARE IF ELSE WHILE BEGIN END")
_ENDS |= {"UPDATE STATISTICS"}
_BEFORE_A_COLUMN = words("SELECT DISTINCT WHERE AND SET = < > + - /") | {"ORDER BY", "GROUP BY"}
_ROUTINES = words("PROC PROCEDURE FUNCTION TRIGGER")
_OBJECTS = _ROUTINES | words("TABLE VIEW INDEX SCHEMA DATABASE SEQUENCE TYPE ROLE USER SYNONYM")
_BATCH_SEPARATOR = re.compile(r"^[ \t]*(GO)[ \t]*\d*[ \t]*;?[ \t]*(--.*)?\r?$", re.IGNORECASE | re.MULTILINE)


def tsql_steps(tokens: list[Token], sql: str) -> list[Step]:
    """Return the plain statements of a script."""
    reader = _Reader(tokens, sql)
    while reader.index < len(tokens):
        reader.read_next()
    return reader.steps.found


class _Reader:
    def __init__(self, tokens: list[Token], sql: str) -> None:
        self.tokens, self.index, self.steps = tokens, 0, Steps()
        self._separators = {found.start(1) for found in _BATCH_SEPARATOR.finditer(sql)}

    def _word(self, index: int) -> str:
        return word_at(self.tokens, index)

    def read_next(self) -> None:
        """Read one word of control flow, or one statement."""
        start, steps = self.index, self.steps
        token, word, after = self.tokens[start], self._word(start), self._word(start + 1)
        self.index += 1
        if token.start in self._separators:
            self.index += after.isdigit()
            steps.start_batch(token.start)
        elif after == ":":
            self.index += 1
        elif word in ("IF", "WHILE"):
            steps.open(word, token, is_loop=word == "WHILE")
            condition = self._up_to_next_statement(start)[1:]
            # A trigger's `UPDATE(column)` asks about the statement that fired it.
            is_trigger_test = any(word_at(condition, index) == "UPDATE" for index in range(len(condition)))
            steps.guard([] if is_trigger_test else condition)
        elif word == "BEGIN" and after not in ("TRAN", "TRANSACTION", "DISTRIBUTED", "DIALOG", "CONVERSATION"):
            self.index += after in ("TRY", "CATCH", "ATOMIC")
            if after == "ATOMIC":
                self.index = closing_bracket(self.tokens, start + 3) + 1
            steps.open(word, token)
        elif word == "END" and after != "CONVERSATION":
            self.index += after in ("TRY", "CATCH")
            del steps.blocks[-1:]
            if after != "TRY":
                self._close_finished_blocks()
        elif word not in (";", "ELSE") and not self._read_routine_header(start):
            self._statement(self._up_to_next_statement(start))
            self._close_finished_blocks()

    def _close_finished_blocks(self) -> None:
        """Close each IF and WHILE whose one statement has just ended."""
        blocks = self.steps.blocks
        while self._word(self.index) == ";":
            self.index += 1
        while blocks and blocks[-1].kind != "BEGIN":
            if blocks[-1].kind == "IF" and self._word(self.index) == "ELSE":
                blocks[-1].kind = "ELSE"
                return
            blocks.pop()

    def _read_routine_header(self, start: int) -> bool:
        kind = start + (3 if self._word(start + 1) == "OR" else 1)
        if self._word(start) not in ("CREATE", "ALTER") or self._word(kind) not in _ROUTINES:
            return False
        for index in top_level(self.tokens, {"AS", "BEGIN", "RETURN"}, kind):
            is_as = self._word(index) == "AS"
            if not is_as or not (self._word(index - 1) in ("EXEC", "EXECUTE") or self._word(index - 2) == "@"):
                self.index = index + is_as
                self.steps.start_batch(self.tokens[start].start, in_routine=True)
                return self._word(self.index) != "EXTERNAL"
        return False

    def _up_to_next_statement(self, start: int) -> list[Token]:
        first, self.index = self._word(start), len(self.tokens)
        seen = {"CTE" if first == "WITH" else first}
        for index in top_level(self.tokens, _ENDS | {"VALUES", "TO", "FROM"}, start + (first != "(")):
            word = self._word(index)
            if word in _ENDS and not self._continues(index, first, seen):
                self.index = max(index - (word == ":"), start + 1)
                break
            seen.add("CTE" if word == "WITH" and self._starts_cte(index) else word)
        return self.tokens[start : self.index]

    def _starts_cte(self, index: int) -> bool:
        end = closing_bracket(self.tokens, index + 2) + 1 if self._word(index + 2) == "(" else index + 2
        return self._word(end) == "AS" and self._word(end + 1) == "("

    def _continues(self, index: int, first: str, seen: set[str]) -> bool:
        """Tell whether a word that may start a statement is a part of the one in hand."""
        before, word, after = self._word(index - 1), self._word(index), self._word(index + 1)
        if word == ":":  # A label ends in one, and a parameter starts with one.
            return self.tokens[index - 1].end + 1 != self.tokens[index].start or not before.isidentifier()
        if word in _MOVE_NO_DATA and (before in _BEFORE_A_COLUMN or after in (",", "FROM", "AS", "=")):
            return True
        if word in (";", "GO"):
            return word == "GO" and self.tokens[index].start not in self._separators
        if first in _PERMISSIONS and (not seen & {"TO", "FROM"} or before == "WITH"):
            return True
        if before in ("UNION", "ALL", "EXCEPT", "INTERSECT", "AS", "THEN", "OR", "FOR", ","):
            return True
        awaits_rows = "INSERT" in seen and not seen & {"SELECT", "VALUES", "EXEC", "EXECUTE", "MERGE"}
        is_definition = first in ("CREATE", "ALTER", "DROP")
        if word in _DML:
            return (
                ("CTE" in seen and not seen & _DML)
                or (word == "SELECT" and awaits_rows)
                or (word == "MERGE" and after in ("JOIN", "RANGE"))
                or (word == "UPDATE" and after == "(")
                or (word == "INSERT" and before == "BULK")
                or (is_definition and before in ("AFTER", "BEFORE"))
                or (is_definition and before == "ON" and after in ("CASCADE", "NO", "SET"))
            )
        if word == "SET":
            is_option = first == "ALTER" and after != "@" and self._word(index + 2) != "ON"
            return is_option or before in ("UPDATE", "DELETE") or ("UPDATE" in seen and "SET" not in seen)
        return {
            "WITH": word == "WITH" and not self._starts_cte(index),
            "IF": is_definition and after in ("EXISTS", "NOT") and before in _OBJECTS | {"COLUMN", "CONSTRAINT"},
            "FETCH": before in ("ROW", "ROWS"),
            "EXEC": awaits_rows,
            "EXECUTE": awaits_rows,
            "ALTER": first == "ALTER" and after not in _OBJECTS,
            "DROP": first == "ALTER" and after not in _OBJECTS,
            "ROLLBACK": before == "WITH",
        }.get(word, False)

    def _statement(self, tokens: list[Token]) -> None:
        word, steps = word_at(tokens, 0), self.steps
        cursor = next(top_level(tokens, {"CURSOR"}), None) if word in ("DECLARE", "SET") else None
        if cursor is not None:
            if opening := next(top_level(tokens, {"FOR"}), None):
                end = next(top_level(tokens, {"FOR"}, opening + 1), len(tokens))
                steps.cursors[tokens[1 + (word_at(tokens, 1) == "@")].text.lower()] = tokens[opening + 1 : end]
        elif word == "DECLARE":
            for item in split_at_commas(tokens[1:]):
                self._declare(item)
        elif word == "SET" and word_at(tokens, 1) == "@":
            equals = next(top_level(tokens, {"="}), 0)
            # `SET @x += 1` and `SET @xml.modify(...)` keep the old value, which an earlier step has given.
            steps.assign(variable_names(tokens[1:3]), tokens[equals + 1 :], tokens)
        elif word == "FETCH":
            steps.fetch(tokens)
        elif word == "DELETE" and (parts := _archive_and_delete(tokens)):
            for part in parts:
                steps.add(part, at=tokens)
        elif word in _LEAVE:
            if word == "RETURN" and len(tokens) > 1:
                steps.assign(["result"], tokens[1:], tokens)
            if word == "GOTO":
                steps.add(tokens)
            steps.leave()
        elif word not in _MOVE_NO_DATA and word not in ("SET", "BEGIN", "END"):
            steps.add(tokens)

    def _declare(self, item: list[Token]) -> None:
        kind = 2 + (word_at(item, 2) == "AS")
        if word_at(item, kind) == "TABLE":
            create = [new_token(item[0], T.CREATE, "CREATE"), new_token(item[0], T.TABLE, "TABLE")]
            self.steps.add([*create, *item[:2], *item[kind + 1 :]])
        elif equals := next(top_level(item, {"="}), None):
            self.steps.assign(variable_names(item), item[equals + 1 :], item)


def _archive_and_delete(tokens: list[Token]) -> list[list[Token]]:
    """Return `DELETE t OUTPUT deleted.a INTO u WHERE ...` as an INSERT and a DELETE. Any other form gives nothing."""
    marks = [index for index in top_level(tokens, {"OUTPUT", "INTO", "FROM", "WHERE"}) if index > 1]
    if [word_at(tokens, index) for index in marks] not in (["OUTPUT", "INTO"], ["OUTPUT", "INTO", "WHERE"]):
        return []
    output, into, where = [*marks, len(tokens)][:3]
    start = 1 + (word_at(tokens, 1) == "FROM")
    if word_at(tokens, 1) == "TOP":
        return []
    table = tokens[start : next(top_level(tokens[:output], {"WITH"}), output)]
    insert, select, from_ = (new_token(tokens[0], kind, kind.name) for kind in (T.INSERT, T.SELECT, T.FROM))
    items = [
        tokens[index]
        for index in range(output + 1, into)
        if "DELETED" not in (word_at(tokens, index), word_at(tokens, index - 1))
    ]
    source = [from_, *table, *tokens[where:]]
    return [[insert, *tokens[into:where], select, *items, *source], [tokens[0], *source]]
