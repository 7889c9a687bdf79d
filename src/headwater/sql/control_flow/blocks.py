"""Reads BigQuery's and Snowflake's scripts and PL/pgSQL, where a statement ends in a semicolon and a block in END."""

from __future__ import annotations

from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.control_flow.steps import ROWS_OF, Steps, top_level, variable_names
from headwater.sql.dialects import words
from headwater.sql.parsing.parser_fixes import closing_bracket, new_token, word_at

_LEAVE = words("RETURN BREAK LEAVE CONTINUE ITERATE EXIT")
_MOVE_NO_DATA = words("RAISE NULL GET CLOSE MOVE ASSERT")
_ASSIGNS = ("=", ":=")
_LABELLED = words("BEGIN LOOP WHILE REPEAT FOR")
_TRANSACTIONS = words("TRANSACTION WORK NAME")


class BlockReader:
    """Takes the pieces between semicolons in order, and adds their statements to `steps`."""

    def __init__(self, steps: Steps, is_plpgsql: bool, sets_variables: bool) -> None:
        """`is_plpgsql` holds for Snowflake too, which declares and assigns in the same way."""
        self._sets_variables = sets_variables
        self._steps, self._is_plpgsql, self._is_declaring = steps, is_plpgsql, False
        self._is_own_batch = False
        """Whether the variables end with the outermost block."""

    def read(self, tokens: list[Token]) -> None:
        while tokens and (count := self._read_control_flow(tokens)):
            tokens = tokens[count:]
        if tokens and self._is_declaring:
            self._declare(tokens)
        elif tokens and not (self._is_plpgsql and self._steps.blocks and self._read_plpgsql(tokens)):
            self._statement(tokens)

    def _read_control_flow(self, tokens: list[Token]) -> int:
        """Read the label, or the start or end of a block, that the tokens open with. Return how many it takes."""
        steps, word, after = self._steps, word_at(tokens, 0), word_at(tokens, 1)
        if (after == ":" and word_at(tokens, 2) in _LABELLED) or (word == "<" and after == "<"):
            return 2 if after == ":" else 5
        if word == "ELSE" or (word == "EXCEPTION" and after == "WHEN"):
            return 1
        is_begin = word == "BEGIN" and after not in _TRANSACTIONS and (after or steps.blocks or steps.flow.batch)
        if self._is_plpgsql and (is_begin or word == "DECLARE") and not steps.flow.batch:
            steps.start_batch(tokens[0].end)
            self._is_own_batch = True
        if word == "DECLARE" and self._is_plpgsql:
            self._is_declaring = True
            return 1
        if word in ("LOOP", "REPEAT") or is_begin:
            self._is_declaring = False
            steps.open(word, tokens[0], is_loop=word != "BEGIN")
            return 1
        if word in ("END", "UNTIL") and steps.blocks:
            if word == "UNTIL":
                steps.guard(tokens[1:-2])
                steps.leave()
            steps.blocks.pop()
            if self._is_own_batch and not steps.blocks:
                steps.start_batch(0)
                self._is_own_batch = False
            return len(tokens)
        if word == "CREATE" and {after, word_at(tokens, 3)} & {"PROCEDURE", "TASK"}:
            if body := next(top_level(tokens, {"BEGIN", "DECLARE"}), 0):
                steps.start_batch(tokens[0].end, in_routine=True)
                steps.declare_parameters(tokens[:body])
                self._is_own_batch = True
            return body
        is_loop = word in ("WHILE", "FOR", "FOREACH")
        if not is_loop and word not in ("IF", "CASE", "ELSIF", "ELSEIF", "WHEN"):
            return 0
        end = next(top_level(tokens, {"DO", "LOOP"} if is_loop else {"WHEN" if word == "CASE" else "THEN"}, 1), 0)
        if end and (is_loop or word in ("IF", "CASE")):
            steps.open(word, tokens[0], is_loop)
        if end and word.startswith("FOR"):
            self._loop_variables(tokens[:end])
        elif end and steps.blocks and steps.blocks[-1].kind != "BEGIN":  # There it names errors.
            steps.guard(tokens[1:end])
        return end and end + (word != "CASE")

    def _loop_variables(self, header: list[Token]) -> None:
        inside = next(top_level(header, {"IN"}), 0)
        names, source = variable_names(header[1:inside]), header[inside + 1 :]
        source = source[word_at(source, 0) in ("REVERSE", "ARRAY") :]
        if word_at(source, 0) == "(" and closing_bracket(source, 0) == len(source) - 1:
            source = source[1:-1]
        if source and (query := self._steps.cursors.get(source[0].text.lower())):
            source = query
        elif word_at(source, 0) not in ("SELECT", "WITH", "EXECUTE"):
            # The bounds of `1..n`. The tokenizer gives its dots to the numbers, or takes them for a qualifier's.
            source = _bounds(source)
        self._steps.assign(names, source, header)
        self._steps.blocks[-1].guards += [ROWS_OF + name for name in names[:1]]

    def _declare(self, tokens: list[Token]) -> None:
        value = next(top_level(tokens, {"DEFAULT", "FOR", *_ASSIGNS}), len(tokens))
        if next(top_level(tokens[:value], {"CURSOR"}), None):
            self._steps.declare_parameters(tokens[:value])
            self._steps.cursors[tokens[0].text.lower()] = tokens[value + 1 :]
            return
        count = 1
        while word_at(tokens, count) == ",":
            count += 2
        for name in variable_names(tokens[:count]):
            self._steps.assign([name], tokens[value + 1 :], tokens)

    def _statement(self, tokens: list[Token]) -> None:
        steps, word = self._steps, word_at(tokens, 0)
        equals = next(top_level(tokens, _ASSIGNS), 0) if word == "SET" and self._sets_variables else 0
        if word == "DECLARE" and len(tokens) > 1:
            self._declare(tokens[1:])
        elif equals and word_at(tokens, 1) != "@":
            names = tokens[2 : equals - 1] if word_at(tokens, 1) == "(" else tokens[1:equals]
            steps.assign(variable_names(names), tokens[equals + 1 :], tokens)
        elif word in _LEAVE:
            steps.open(word, tokens[0])
            if word == "RETURN" and len(tokens) > 1:
                steps.assign(["result"], tokens[1 + (word_at(tokens, 1) in ("QUERY", "NEXT", "TABLE")) :], tokens)
            elif when := next(top_level(tokens, {"WHEN"}), 0):
                steps.guard(tokens[when + 1 :])
            steps.leave()
            steps.blocks.pop()
        elif word not in _MOVE_NO_DATA or not (steps.blocks or word in ("RAISE", "ASSERT")):
            steps.add(tokens)

    def _read_plpgsql(self, tokens: list[Token]) -> bool:
        """Read a statement that only PL/pgSQL has. Return whether it is one."""
        steps, word = self._steps, word_at(tokens, 0)
        is_assignment = word != "SELECT" and word_at(tokens, 1) in (*_ASSIGNS, ".", "[")
        if is_assignment and (equals := next(top_level(tokens, _ASSIGNS), 0)):
            steps.assign([tokens[0].text.lower()], tokens[equals + 1 :], tokens)
        elif word == "LET":
            self._declare(tokens[1:])
        elif word == "PERFORM":
            steps.assign(["found"], tokens[1:], tokens)
        elif word == "FETCH":
            steps.fetch(tokens)
        elif word == "OPEN":
            if query := next(top_level(tokens, {"FOR"}), 0):
                steps.cursors[tokens[1].text.lower()] = tokens[query + 1 :]
                steps.assign([tokens[1].text.lower()], tokens[query + 1 :], tokens)
        elif word in ("SELECT", "WITH"):
            into = next(
                (n for n in top_level(tokens, {"INTO"}) if word_at(tokens, n - 1) not in ("INSERT", "MERGE")), 0
            )
            first = into + 1 + (word_at(tokens, into + 1) == "STRICT")
            end = first + 1 + (word_at(tokens, first) == ":")
            while word_at(tokens, end) in (",", "."):
                end += 2 + (word_at(tokens, end + 1) == ":")
            if not into or next(top_level(tokens, {"RETURNING"}), 0):
                return False
            steps.add([*tokens[:into], *tokens[end:]], [*variable_names(tokens[first:end]), "found"], tokens)
        else:
            return False
        return True


def _bounds(tokens: list[Token]) -> list[Token]:
    """Return `low..high BY step` as a list of expressions."""
    found: list[Token] = []
    for index, token in enumerate(tokens):
        follows_dot = index and tokens[index - 1].text.endswith(".") and tokens[index - 1].end + 1 == token.start
        if word_at(tokens, index) in ("BY", "TO") or (token.token_type is T.DOT and follows_dot):
            found[-1:] = [
                *(last for last in found[-1:] if last.token_type is not T.DOT),
                new_token(token, T.COMMA, ","),
            ]
        else:
            found.append(token)
    return found
