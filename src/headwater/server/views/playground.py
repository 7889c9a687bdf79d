"""Traces pasted SQL against a pasted schema."""

from __future__ import annotations

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from headwater.errors import HeadwaterError
from headwater.project.text_files import with_line_feeds
from headwater.sql.dialects import DIALECTS
from headwater.sql_files.trace import Trace, trace

__all__ = ["DIALECTS", "trace_pasted"]

_CREATES = re.compile(r"(?im)^[ \t]*create\s+\w")
_OPENING_COMMENTS = re.compile(r"(?s)(?:\s*(?:(?:--(?!-\s)|#|//)[^\n]*|/\*.*?\*/))*")


def trace_pasted(sql: str, dialect: str, schema: str) -> Trace:
    """Trace SQL against a schema. `schema` is the text of a schema file of any kind, and never a path."""
    # Blanked, so that a comment of either language may open a schema in the other, and errors keep their lines.
    schema = _OPENING_COMMENTS.sub(lambda found: "\n" * found[0].count("\n"), with_line_feeds(schema), count=1)
    if not schema.strip():
        return trace(sql, dialect)
    with TemporaryDirectory() as folder:
        file = Path(folder, "schema.sql" if _CREATES.search(schema) else "schema.yml")
        file.write_text(schema, encoding="utf-8")
        try:
            return trace(sql, dialect, file)
        except HeadwaterError as failure:
            problems = (
                replace(problem, position=problem.position and replace(problem.position, file="schema"))
                for problem in failure.problems
            )
            raise HeadwaterError(*problems) from None
