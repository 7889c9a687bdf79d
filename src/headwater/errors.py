"""Problems, the places that they point at, and the exception that carries them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

ProblemCode = Literal[
    "general",
    "unknown_table",
    "columns_not_known",
    "undefined_name",
    "undefined_variable",
    "cycle",
    "missing_table",
    "out_of_memory",
    "unsupported",
    "unchecked",
]
"""What kind of problem it is. Code decides by this, and never by a message's text, which may be reworded.

- `general`: any problem that has no code of its own.
- `unknown_table`: a query names a table that is no model, seed or source.
- `columns_not_known`: lineage is incomplete, because a table's columns are not known.
- `undefined_name`: a template uses a name that nothing defines. `subject` is the name.
- `undefined_variable`: `var()` or `env_var()` finds no value and has no default. `subject` is the variable.
- `cycle`: models read each other in a cycle.
- `missing_table`: the warehouse says that a table, or its schema or database, does not exist.
- `out_of_memory`: the warehouse ran out of memory.
- `unsupported`: the warehouse lacks the feature that a statement needs.
- `unchecked`: the engine could not be asked about a model, or its answer would not be sure.
"""


class Position(Struct, frozen=True):
    """A place in a user's file. Lines and columns count from 1; line 0 means the file as a whole."""

    file: str
    line: int = 0
    column: int = 1
    length: int = 1
    text: str = ""
    """The line itself, to show under the message."""

    @classmethod
    def at(cls, file: str, text: str, start: int, end: int | None = None) -> Position:
        """Return the position of `text[start:end]`."""
        start = min(start, len(text))
        line_start = text.rfind("\n", 0, start) + 1
        line_end = text.find("\n", start)
        line = text[line_start : line_end if line_end >= 0 else None].rstrip("\r")
        column = start - line_start
        length = max(1, min((end or start) - start, len(line) - column))
        return cls(file, text.count("\n", 0, start) + 1, column + 1, length, line)

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Problem(Struct, frozen=True):
    """What is wrong, where, and what to do about it."""

    message: str
    position: Position | None = None
    hint: str | None = None
    severity: Literal["error", "warning"] = "error"
    model: str | None = None
    """The model at fault. Without one, an error stops every command."""
    code: ProblemCode = "general"
    subject: str | None = None
    """The name that the problem is about, for the codes that have one."""

    def __str__(self) -> str:
        lines = [f"{self.severity}: {self.message}"]
        if self.position:
            lines.append(f"  {self.position}")
        if self.position and self.position.text:
            lines += _excerpt(self.position, self.hint)
            if self.severity == "error" and (column := self.position.text.find("\N{NO-BREAK SPACE}") + 1):
                lines.append(f"  column {column} holds a non-breaking space: type an ordinary one if that was meant")
        elif self.hint:
            lines.append(f"  {self.hint}")
        return "\n".join(lines)


class HeadwaterError(Exception):
    """The project or its data is at fault. `problems` holds every fault that was found."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def error(
    message: str,
    position: Position | None = None,
    hint: str | None = None,
    *,
    code: ProblemCode = "general",
    subject: str | None = None,
) -> HeadwaterError:
    """Return an exception that holds one problem."""
    return HeadwaterError(Problem(message, position, hint, code=code, subject=subject))


def refuse_errors(problems: Iterable[Problem]) -> None:
    """Raise the problems that are errors, if there are any."""
    if errors := [problem for problem in problems if problem.severity == "error"]:
        raise HeadwaterError(*errors)


def did_you_mean(name: str, candidates: Iterable[str]) -> str | None:
    """Return a hint that names the most similar candidate, or None if none is similar."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in candidates}
    nearest = get_close_matches(name.casefold(), by_folded, n=1)
    return f"did you mean `{by_folded[nearest[0]]}`?" if nearest else None


def how_to_install(extra: str) -> str:
    """Return the hint that says how to install a missing extra."""
    return f"install the extra: pip install 'headwater[{extra}]' (from a checkout: pip install '.[{extra}]')"


_EXCERPT_WIDTH = 160


def _excerpt(position: Position, hint: str | None) -> list[str]:
    text, offset = position.text.replace("\t", " "), position.column - 1
    if len(text) > _EXCERPT_WIDTH:
        skipped = max(0, offset - _EXCERPT_WIDTH // 2)
        text, offset = text[skipped : skipped + _EXCERPT_WIDTH], offset - skipped
    number = str(position.line)
    marks = " " * offset + "^" * max(1, min(position.length, len(text) - offset))
    return [f"  {number} | {text}", f"  {' ' * len(number)} | {marks} {hint or ''}".rstrip()]
