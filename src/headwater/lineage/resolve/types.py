"""The little that lineage needs of types, which it keeps as text: a struct's fields and an array's element."""

from __future__ import annotations

import re
from collections.abc import Iterable

from sqlglot import exp

from headwater.lineage.dialects import printed

_STRUCT = re.compile(r"\s*(?:struct|row|record|object|tuple)\s*[<(](.*)[>)]\s*", re.IGNORECASE | re.DOTALL)
_ARRAY = re.compile(r"\s*(?:array|list)\s*[<(](.*)[>)]\s*|(.*)\[\d*\]\s*", re.IGNORECASE | re.DOTALL)
_MEMBER = re.compile(r"""\s*(?:"((?:[^"]|"")*)"|`([^`]*)`|([^\s:]+))[\s:]*(.*)""", re.DOTALL)
_MARK = re.compile(r'"[^"]*"|`[^`]*`|[<>(),]')


def members(type_text: str | None) -> dict[str, str] | None:
    """A struct's fields and their types. None for any other type."""
    if not (struct := _STRUCT.fullmatch(type_text or "")):
        return None
    body, pieces, depth, start = struct[1], [], 0, 0
    for mark in _MARK.finditer(body):
        depth += (mark[0] in ("<", "(")) - (mark[0] in (">", ")"))
        if mark[0] == "," and not depth:
            pieces.append(body[start : mark.start()])
            start = mark.end()
    found = filter(None, map(_MEMBER.fullmatch, [*pieces, body[start:]]))
    return {(m[1] or m[2] or (m[3] or "").lower()).replace('""', '"'): m[4].strip() for m in found}


def member(type_text: str | None, name: str) -> str | None:
    fields = members(type_text) or {}
    return next((found or None for field, found in fields.items() if field.lower() == name.lower()), None)


def element(type_text: str | None) -> str | None:
    array = _ARRAY.fullmatch(type_text or "")
    return (array[1] or array[2]) if array else None


def struct_of(names: Iterable[str]) -> str:
    """The text of a struct whose fields have these names and unknown types."""
    return "struct<" + ", ".join('"' + name.replace('"', '""') + '"' for name in names) + ">"


def nested_type(node: exp.Expr, first_input: str | None) -> str | None:
    """Enough of the type for `.*` and UNNEST to know the fields."""
    if type(node) is exp.Struct:
        names = [part.this if isinstance(part, exp.PropertyEQ | exp.Column) else None for part in node.expressions]
        return struct_of(printed(name) for name in names if name) if all(names) else None
    if type(node) is exp.Cast and node.to.args.get("nested"):
        return node.to.sql()
    if type(node) in (exp.Array, exp.ArrayAgg):
        first = next(node.iter_expressions(), None)
        while isinstance(first, exp.Order | exp.Limit):
            first = first.this
        inner = nested_type(first, None) if first else None
        return inner and f"array<{inner}>"
    if type(node) in (exp.Explode, exp.Bracket) and type(node.this) is exp.Column:
        return element(first_input)
    return None
