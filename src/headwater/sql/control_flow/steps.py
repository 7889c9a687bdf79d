"""A plain statement of a script, and the record of the blocks that are open around it.

Whatever gives a variable its value becomes a SELECT that `sets` it. A condition is a variable too, with a made-up name.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlglot.tokenizer_core import Token
from sqlglot.tokenizer_core import TokenType as T

from headwater.sql.parsing.parser_fixes import closing_bracket, new_token, word_at
from headwater.sql.text import Span

ROWS_OF = "rows of "
"""Before a variable's name, stands for what picks the rows that it takes its values from."""


class Flow(Struct, frozen=True):
    """Where a statement stands in its script's control flow."""

    batch: int = 0
    """Statements of one batch or routine share their variables."""
    in_routine: bool = False
    sets: tuple[str, ...] = ()
    """The variables that its columns go to."""
    guards: tuple[str, ...] = ()
    """The variables that decide whether it runs."""
    loop: int | None = None
    """Tells its outermost loop from others."""
    columns_win: bool = True
    """Whether a column may have a variable's name, and hide it."""


class Step(Struct, frozen=True):
    tokens: list[Token]
    span: Span
    flow: Flow


class Block(Struct):
    kind: str
    guards: list[str] = []
    loop: int | None = None


class Steps:
    """Collects the steps of a script while a reader opens and closes its blocks."""

    def __init__(self) -> None:
        self.found: list[Step] = []
        self.cursors: dict[str, list[Token]] = {}
        self.start_batch(0)

    def start_batch(self, batch: int, in_routine: bool = False, columns_win: bool = True) -> None:
        self.flow = Flow(batch, in_routine, columns_win=columns_win)
        self._exits: list[str] = []
        self.blocks: list[Block] = []

    def add(self, tokens: list[Token], sets: Sequence[str] = (), at: Sequence[Token] = ()) -> None:
        """Add a statement. `at` is where it is written, if that is not at its tokens."""
        guards = dict.fromkeys([*self._exits, *(guard for block in self.blocks for guard in block.guards)])
        loop = next((block.loop for block in self.blocks if block.loop is not None), None)
        base, place = self.flow, at or tokens
        flow = Flow(base.batch, base.in_routine, tuple(sets), tuple(guards), loop, base.columns_win)
        if tokens:
            self.found.append(Step(tokens, (place[0].start, place[-1].end + 1), flow))

    def assign(self, names: Sequence[str], value: list[Token], at: Sequence[Token]) -> None:
        """Give variables the value of a query or an expression, or NULL if there is none."""
        if word_at(value, 0) not in ("SELECT", "WITH", "EXECUTE"):
            value = [new_token(at[0], T.SELECT, "SELECT"), *(value or [new_token(at[0], T.NULL, "NULL")])]
        self.add(value, names, at)

    def declare_parameters(self, header: list[Token]) -> None:
        """Declare the names in a routine's list of parameters."""
        for opening in list(top_level(header, {"("})):
            if word_at(header, opening - 1) != "OPTIONS":
                for item in split_at_commas(header[opening + 1 : closing_bracket(header, opening)]):
                    item = item[word_at(item, 0) in ("IN", "OUT", "INOUT", "VARIADIC") :]
                    if len(item) > 1:
                        self.assign([item[0].text.lower()], [], item)

    def open(self, kind: str, at: Token, is_loop: bool = False) -> None:
        self.blocks.append(Block(kind, loop=at.start if is_loop else None))

    def guard(self, condition: list[Token]) -> None:
        """Make the rest of the innermost block depend on a condition."""
        if condition and self.blocks:
            name = f"condition {condition[0].start}"
            self.assign([name], condition, condition)
            self.blocks[-1].guards.append(name)

    def leave(self) -> None:
        """Note a RETURN or BREAK: all that follows, and all of a loop around it, depends on what led here."""
        guards = [guard for block in self.blocks for guard in block.guards]
        self._exits += guards
        loop = next((block.loop for block in self.blocks if block.loop is not None), None)
        for index, step in enumerate(self.found if loop is not None else ()):
            if step.flow.loop == loop:
                flow = replace(step.flow, guards=tuple(dict.fromkeys([*step.flow.guards, *guards])))
                self.found[index] = replace(step, flow=flow)

    def fetch(self, tokens: list[Token]) -> None:
        """Read `FETCH ... cursor INTO variables` as the cursor's query."""
        into = next(top_level(tokens, {"INTO"}), None)
        query = self.cursors.get(tokens[(into or 0) - 1].text.lower())
        if into and query:
            self.assign(variable_names(tokens[into + 1 :]), query, tokens)
        elif into:
            self.add(tokens)


def top_level(tokens: list[Token], words: Container[str], start: int = 0) -> Iterator[int]:
    """Yield where these words stand outside brackets and CASE expressions."""
    depth = cases = 0
    for index in range(start, len(tokens)):
        word = word_at(tokens, index)
        if word == "END" and cases:
            cases -= 1
            continue
        if word in words and ((depth <= 0 and not cases) or word == ";"):
            yield index
        depth += (word in ("(", "[")) - (word in (")", "]"))
        cases += word == "CASE"


def split_at_semicolons(tokens: list[Token], sql: str) -> list[list[Token]]:
    """Return the tokens before each semicolon, and lastly those after all."""
    semicolon = T.SEMICOLON
    has_several = bool(tokens) and sql.find(";", tokens[0].start, tokens[-1].start) >= 0
    ends = [index for index in range(len(tokens))[0 if has_several else -1 :] if tokens[index].token_type is semicolon]
    return [tokens[first + 1 : end] for first, end in zip([-1, *ends], [*ends, len(tokens)], strict=True)]


def split_at_commas(tokens: list[Token]) -> list[list[Token]]:
    commas = list(top_level(tokens, {","}))
    pieces = (tokens[start + 1 : end] for start, end in zip([-1, *commas], [*commas, len(tokens)], strict=True))
    return [piece for piece in pieces if piece]


def variable_names(tokens: list[Token]) -> list[str]:
    """Return the first name of each item of a list, with its `@` if it has one."""
    return [
        "".join(token.text for token in item[: 1 + (item[0].token_type is T.PARAMETER)]).lower()
        for item in split_at_commas([token for token in tokens if token.token_type is not T.COLON])
    ]
