"""A unit test as YAML text."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import yaml

from headwater.project.settings.yaml import scalar

Values = Mapping[str, Any]

_NEEDS_NO_QUOTES = re.compile(r"[A-Za-z_][\w.@-]*( [\w.@-]+)*|\d{4}-\d\d-\d\d", re.ASCII)
_FIRST_DAY = date(2000, 1, 1)


def as_yaml(
    name: str, model: str, variables: Values, given: Mapping[str, Sequence[Values]], expect: Sequence[Values]
) -> str:
    lines = [f"{_flow(name)}:", f"  model: {_flow(model)}"]
    lines += [f"  vars: {_flow(variables)}"] if variables else []
    lines += ["  given:"] if given else []
    for table, rows in given.items():
        lines += _rows(table, rows, "    ")
    return "\n".join([*lines, *_rows("expect", expect, "  "), ""])


class StandIns:
    """Made-up values for real ones. Equal values get equal stand-ins, so that rows still join."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def of(self, value: Any) -> Any:
        if value is None:
            return None
        number = self._numbers.setdefault(str(value), len(self._numbers) + 1)
        match value:
            case bool():
                return True
            case int() | float() | Decimal():
                return number
            case datetime() | date():
                return _FIRST_DAY + timedelta(days=number)
            case str() if value.isdecimal():
                return str(number).zfill(len(value))
            case str():
                return f"person{number}@example.com" if "@" in value else f"value {number}"
            case list() | tuple():
                return [self.of(item) for item in value]
            case dict():
                return {key: self.of(item) for key, item in value.items()}
        return f"00000000-0000-0000-0000-{number:012}" if type(value).__name__ == "UUID" else None


def _rows(key: str, rows: Sequence[Values], indent: str) -> list[str]:
    return [f"{indent}{_flow(key)}:{'' if rows else ' []'}", *(f"{indent}  - {_flow(row)}" for row in rows)]


def _flow(value: Any) -> str:
    match value:
        case None | bool() | int():
            return json.dumps(value)
        case float() | Decimal():
            return format(value, "f") if isinstance(value, Decimal) else repr(value)
        case Mapping():
            return "{" + ", ".join(f"{_flow(str(key))}: {_flow(item)}" for key, item in value.items()) + "}"
        case list() | tuple():
            return f"[{', '.join(map(_flow, value))}]"
        case timedelta():
            value = f"{value.days} days {value.seconds}.{value.microseconds:06} seconds"
        case bytes():
            value = "".join(f"\\x{byte:02X}" for byte in value)
    text = str(value)
    if _NEEDS_NO_QUOTES.fullmatch(text) and scalar(text) == text:
        return text
    return yaml.dump(text, default_style='"', allow_unicode=True, width=2**30).strip()
