"""Turns values as YAML writes them into SQL of a type."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from datetime import datetime, time
from decimal import Decimal, InvalidOperation

from headwater.engines.protocol import Session
from headwater.project.settings.fields import YamlNode
from headwater.sql.types import MAX_DIGITS, family

TEXT = "VARCHAR"
_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"[ T]\d\d:\d\d(:\d\d(\.\d+)?)?"
_TIME_TYPES = {
    "DATE": re.compile(_DAY),
    "TIMESTAMP": re.compile(f"{_DAY}({_CLOCK})?"),
    "TIMESTAMPTZ": re.compile(rf"{_DAY}({_CLOCK}(Z|[-+]\d\d(:?\d\d)?)?)?"),
}
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
_PLAIN_NUMBER = re.compile(r"[-+]?(?!0\d)(?P<whole>\d*)\.?(?P<fraction>\d*)")


def guessed_type(cells: Sequence[YamlNode]) -> str | None:
    """Return the type that these values suggest. NULLs suggest none."""
    cells = [cell for cell in cells if cell.value is not None]
    kinds = {type(cell.value) for cell in cells}
    if not cells:
        return None
    if kinds == {bool}:
        return "BOOLEAN"
    if kinds <= {int, float}:
        return _number_type([cell.written for cell in cells])
    if kinds == {list}:
        items = [item for cell in cells if isinstance(cell.value, list) for item in cell.value]
        return f"{guessed_type(items) or TEXT}[]"
    if kinds & {list, dict}:
        return _struct_type(cells) or "JSON"
    fitting = (name for name, form in _TIME_TYPES.items() if all(form.fullmatch(cell.written) for cell in cells))
    return next(fitting, TEXT)


def cell_sql(session: Session, cell: YamlNode | None, type_: str) -> str:
    """Return a value as SQL. It goes in as text, so that `007` and `1.10` reach a text column as they are written."""
    if cell is None or cell.value is None:
        return f"CAST(NULL AS {type_})"
    return _cast(session.literal(as_written(cell)), type_, is_nested=_is_nested(cell))


def as_shown(session: Session, cells: Sequence[tuple[YamlNode, str]]) -> list[str | None]:
    """Return each value as the database prints it in the type beside it, or None if that cannot hold it as it is.

    All values of a type go in as one list, since an expression for each would cost fifty times as much.
    """
    places: dict[tuple[str, bool], list[int]] = {}
    for place, (cell, type_) in enumerate(cells):
        places.setdefault((type_, _is_nested(cell)), []).append(place)
    selects = []
    for (type_, is_nested), own in places.items():
        texts = session.literal(json.dumps([as_written(cells[place][0]) for place in own], ensure_ascii=False))
        listed = f"unnest(CAST('{own}' AS INTEGER[])) AS place, unnest(from_json({texts}, '[\"TEXT\"]')) AS written"
        shown = f"CAST(TRY({_cast('written', type_, is_nested=is_nested)}) AS TEXT)"
        selects.append(f"SELECT place, {shown} FROM (SELECT {listed})")
    found = sorted(session.query(" UNION ALL ".join(selects)).rows) if selects else []
    return [
        None if shown is None or _is_rounded(cell, shown, type_) else shown
        for (cell, type_), (_, shown) in zip(cells, found, strict=True)
    ]


def as_written(cell: YamlNode) -> str:
    return json.dumps(cell.plain(), ensure_ascii=False) if _is_nested(cell) else cell.written


def _is_nested(cell: YamlNode) -> bool:
    return isinstance(cell.value, dict | list)


def _cast(text: str, type_: str, *, is_nested: bool) -> str:
    return f"CAST({f'CAST({text} AS JSON)' if is_nested and family(type_) != 'text' else text} AS {type_})"


def _is_rounded(cell: YamlNode, shown: str, type_: str) -> bool:
    """Whether a cast changed a value in silence, as it does 1.5 to the integer 2, or noon to a date."""
    try:
        if _is_nested(cell):
            kept = {Decimal(number) for number in _NUMBER.findall(shown)}
            return "FLOAT" not in type_ and not kept.issuperset(_fractions(cell))
        if family(type_) in ("integer", "decimal"):
            return Decimal(cell.written) != Decimal(shown)
        return type_.upper() == "DATE" and datetime.fromisoformat(cell.written).time() != time()
    except (InvalidOperation, ValueError):
        return False


def _fractions(cell: YamlNode) -> list[Decimal]:
    if isinstance(cell.value, dict | list):
        members = cell.value.values() if isinstance(cell.value, dict) else cell.value
        return [number for member in members for number in _fractions(member)]
    return [Decimal(repr(cell.value))] if isinstance(cell.value, float) else []


def _number_type(texts: list[str]) -> str:
    if any(re.match(r"[-+]?0[\dxo]", text) for text in texts):
        return TEXT
    forms = [form for text in texts if (form := _PLAIN_NUMBER.fullmatch(text))]
    if len(forms) < len(texts):
        return "DOUBLE"
    whole, scale = (max(len(form[part]) for form in forms) for part in ("whole", "fraction"))
    if whole + scale <= 18:
        return f"DECIMAL(18, {scale})" if scale else "BIGINT"
    return f"DECIMAL({MAX_DIGITS}, {scale})" if whole + scale <= MAX_DIGITS else "DOUBLE"


def _struct_type(cells: list[YamlNode]) -> str | None:
    members: dict[str, list[YamlNode]] = {}
    for cell in cells:
        if not isinstance(cell.value, dict):
            return None
        for name, member in cell.value.items():
            members.setdefault(name, []).append(member)
    if not members or any(len(each) < len(cells) or not name.isidentifier() for name, each in members.items()):
        return None
    fields = (f'"{name}" {guessed_type(each) or TEXT}' for name, each in members.items())
    return f"STRUCT({', '.join(fields)})"
