"""A value from the warehouse as text, or as JSON that loses nothing."""

from __future__ import annotations

from datetime import date, datetime
from decimal import Decimal
from typing import Any

import msgspec

_ENCODER = msgspec.json.Encoder(enc_hook=str, decimal_format="number")
_PLAIN = frozenset({str, int, date, datetime})
"""The types of most cells, which need none of the tests below."""


def cell_text(value: object) -> str:
    """Format a value as SQL tools print it, not as Python does. The caller decides how NULL looks."""
    if type(value) in _PLAIN:
        return str(value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, bytes | memoryview):
        return f"\\x{value.hex()}"
    if isinstance(value, list | tuple | dict):
        return msgspec.json.format(exact_json(value), indent=0).decode()
    return str(value)


def exact_json(value: object) -> bytes:
    """Encode a value as JSON. A decimal keeps all its digits, and never passes through a float."""
    return msgspec.json.format(_ENCODER.encode(_fit_for_json(value)))


def _fit_for_json(value: Any) -> Any:
    """Turn keys, NaN and infinity into text. JSON lacks the last two, and null would be another value."""
    if value is None or type(value) in _PLAIN:
        return value
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {cell_text(key): _fit_for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_fit_for_json(item) for item in value]
    return str(value) if isinstance(value, float | Decimal) and not Decimal(value).is_finite() else value
