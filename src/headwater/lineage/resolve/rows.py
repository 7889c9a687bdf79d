"""The values that name no single column: a table's whole row, and a column by its position."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve import types
from headwater.lineage.resolve.fields.parts import struct_of
from headwater.lineage.resolve.marks import referred
from headwater.lineage.resolve.resolved import (
    CONSTANT,
    STAR,
    FromItem,
    RelationField,
    Value,
    WholeRow,
    combine,
    digest_of,
    marked,
)
from headwater.lineage.resolve.scope import Scope, with_new_digest
from headwater.lineage.resolve.tables import any_of_fields, with_star_warning


def whole_row(sources: Sequence[FromItem], node: exp.Expr) -> Value:
    """Return the value of a table's name or alias."""
    return row_of([field for source in sources for field in source.relation.fields], node)


def row_of(fields: Sequence[RelationField], node: exp.Expr) -> Value:
    """Return some columns as one value, whose digest includes their names."""
    values = [(with_star_warning(field, node) if field.name == STAR else field).value for field in fields]
    digest = digest_of("row", *(field.as_data + field.value.digest for field in fields))
    names = [field.name for field in fields]
    row = replace(combine(values, digest=digest), type=None if STAR in names else types.struct_of(names))
    members = {field.written or field.name: field.value for field in fields}
    if STAR not in names and len(members) == len(fields):
        row = struct_of(row, members, "row")
    return marked(row, WholeRow) if row.marks else row


def by_position(position: int, sources: Sequence[FromItem], node: exp.Expr, scope: Scope) -> Value:
    """Return the column that `#2` or `$2` means."""
    fields = [field for source in sources for field in source.relation.fields]
    if 0 < position <= len(fields) and all(field.name != STAR for field in fields[:position]):
        value = fields[position - 1].value
    else:
        value = with_new_digest(any_of_fields(fields, node, scope.context) if fields else CONSTANT, str(position))
    return referred(value, node, scope, "position")
