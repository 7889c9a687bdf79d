"""Which text a spreadsheet would run when it opens a CSV file. The patterns suit both Python and DuckDB."""

from __future__ import annotations

import re

# A space before the parenthesis counts only after what is surely a function, since `@ann (sales)` is a handle.
_FUNCTION_CALL = r"[A-Za-z_][\w.]*\(|\b(?:[A-Z][A-Z0-9.]+|(?i:hyperlink|webservice|import\w+|image|dde|sum))\s+\("
_PROGRAM_CALL = r"\|.*!"

FORMULA = rf"(?s)^\s*(?:=|[-+@].*(?:{_FUNCTION_CALL}|{_PROGRAM_CALL}))"
"""Starts with `=`, or with `+`, `-` or `@` and holds a call. Phone numbers, handles and negative numbers do not."""
FORMULA_OR_SIGN = rf"{FORMULA}|^[-+@\t\r]"
"""Also all other text that starts as a formula can."""


def as_inert_text(text: str, pattern: str = FORMULA) -> str:
    """Return the text, with an apostrophe before it if it matches."""
    return f"'{text}" if re.match(pattern, text, re.ASCII) else text
