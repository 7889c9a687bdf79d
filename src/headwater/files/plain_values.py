"""The values that cannot change a column's type, and so need not pass through Python."""

from __future__ import annotations

import re

from headwater.files.column_types import TEXT

_WHOLE = r"-?(?:0|[1-9][0-9]{0,17})"
_MOST_PLACES = 20
"""Beside 18 whole digits, in a decimal of 38."""
_DAY = r"[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
_TIME = r"[ T](?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]{1,6})?"
_PATTERNS = {
    "BOOLEAN": "(?i)true|false",
    "DATE": _DAY,
    "TIMESTAMP": f"{_DAY}(?:{_TIME})?",
    "TIMESTAMPTZ": f"{_DAY}{_TIME}(?:Z|[-+](?:[01][0-9]|2[0-3])(?::[0-5][0-9])?)",
    "DOUBLE": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?",
}
_ANYTHING = r"(?s).*"


def plain_pattern(type_name: str, *, declared: bool) -> str | None:
    """What a value of this type looks like when it needs no respelling and asks for no wider type."""
    if type_name == TEXT:
        return _ANYTHING
    if re.fullmatch(r"\w*INT(EGER)?", type_name):
        return _WHOLE
    if found := re.fullmatch(r"DECIMAL\(\d+, ?(\d+)\)", type_name):
        places = int(found[1])
        return None if places > _MOST_PLACES else _WHOLE + (rf"(?:\.[0-9]{{1,{places}}})?" if places else "")
    if type_name in ("DOUBLE", "FLOAT"):
        return _PATTERNS["DOUBLE"] if declared else None
    return _PATTERNS.get(type_name.replace(" WITH TIME ZONE", "TZ"))


def is_plain(field: str, type_name: str, pattern: str) -> str:
    if type_name == TEXT:
        return "true"
    matches = f"regexp_full_match({field}, '{pattern}')"
    always_fits = type_name in ("BIGINT", "BOOLEAN", "DOUBLE") or type_name.startswith("DECIMAL(38, ")
    return matches if always_fits else f"{matches} and try_cast({field} as {type_name}) is not null"
