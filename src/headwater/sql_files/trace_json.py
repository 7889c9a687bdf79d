"""The JSON of `trace`, which the command line and the HTTP API both give."""

from __future__ import annotations

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from headwater.errors import Problem
from headwater.sql_files.trace import ColumnLineage, Trace


class StatementDocument(Struct, frozen=True):
    """One statement's lineage, or in `error` the reason why it has none."""

    file: str
    line: int
    target: str | None
    tables: tuple[str, ...]
    warnings: tuple[str, ...]
    error: str | None
    columns: tuple[ColumnLineage, ...]


class TraceDocument(Struct, frozen=True):
    statements: tuple[StatementDocument, ...]


def trace_document(result: Trace) -> TraceDocument:
    """Return a trace with each of its problems as one line of text."""
    statements = []
    for statement in result.statements:
        as_text: dict[str, Any] = {
            "warnings": tuple(map(_in_one_line, statement.warnings)),
            "error": statement.error and _in_one_line(statement.error),
        }
        statements.append(StatementDocument(**asdict(statement) | as_text))
    return TraceDocument(tuple(statements))


def _in_one_line(problem: Problem) -> str:
    return f"{problem.position}: {problem.message}" + (f" ({problem.hint})" if problem.hint else "")
