"""The little that lineage needs of types, which it keeps as text: a struct's fields and an array's element."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from sqlglot import exp

from headwater.lineage.paths import JSON_TYPES
from headwater.lineage.resolve.identifiers import display_name
from headwater.sql.columns import ColumnMap
from headwater.sql.types import sql_type


@functools.lru_cache(maxsize=4096)
def members(type_text: str | None) -> ColumnMap[str] | None:
    """Return a struct's fields and their types. None for any other type."""
    fields = sql_type(type_text).fields if type_text else None
    return None if fields is None else ColumnMap({name: type_.text for name, type_ in fields.items()})


@functools.lru_cache(maxsize=4096)
def member_names(type_text: str | None) -> tuple[str, ...] | None:
    """Return the names of a struct's fields, in order and in lower case."""
    fields = members(type_text)
    return None if fields is None else tuple(map(str.lower, fields))


def member(type_text: str | None, name: str) -> str | None:
    """Return the type of one field of a struct, if it is known."""
    fields = members(type_text)
    return (fields.get(name) or None) if fields else None


@functools.lru_cache(maxsize=4096)
def element(type_text: str | None) -> str | None:
    """Return the type of an array's items. None for any other type."""
    item = sql_type(type_text).element if type_text else None
    return item.text if item else None


def is_json(type_text: str) -> bool:
    return type_text.lower().startswith(JSON_TYPES)


def holds_struct(type_text: str) -> bool:
    """Tell whether a type is a struct, or a list of structs however deep."""
    item = element(type_text)
    return holds_struct(item) if item else members(type_text) is not None


def struct_of(names: Iterable[str]) -> str:
    """Return the text of a struct whose fields have these names and unknown types."""
    return "struct<" + ", ".join('"' + name.replace('"', '""') + '"' for name in names) + ">"


def nested_type(node: exp.Expr, first_input: str | None) -> str | None:
    """Return enough of an expression's type for `.*` and UNNEST to know its fields."""
    if type(node) is exp.Struct:
        names = [part.this if isinstance(part, exp.PropertyEQ | exp.Column) else None for part in node.expressions]
        return struct_of(display_name(name) for name in names if name) if all(names) else None
    if type(node) is exp.Cast and node.to.args.get("nested"):
        return node.to.sql()
    if type(node) in (exp.Array, exp.ArrayAgg):
        first = next(node.iter_expressions(), None)
        while isinstance(first, exp.Order | exp.Limit):
            first = first.this
        inner = nested_type(first, None) if first else None
        return inner and f"array<{inner}>"
    if type(node) is exp.Explode and type(node.this) is exp.Column:
        return element(first_input)
    return None
