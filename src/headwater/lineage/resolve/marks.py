"""Marks each value with the references and definitions that it passes, when a caller asks for places.

Otherwise every function here returns what it is given. `lineage/trails/` reads the marks.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.places import DefinitionKind, ReferenceKind
from headwater.lineage.resolve.resolved import Defined, Referred, RelationField, Value, WholeRow, marked
from headwater.lineage.resolve.scope import Scope, StatementContext


def referred(value: Value, node: exp.Expr, scope: Scope, kind: ReferenceKind = "name") -> Value:
    """Return the value as `node` refers to it."""
    mentions, clause = scope.context.mentions, scope.clause
    if mentions is None:
        return value
    if kind == "name" and any(isinstance(mark, WholeRow) for mark in value.marks):
        kind = "row"
    mentions.references.append(Referred(value, node, kind, clause))
    return marked(value, lambda inner: Referred(inner, node, kind, clause))


def defined(
    value: Value,
    name: str,
    kind: DefinitionKind,
    item: exp.Expr,
    context: StatementContext,
    identifier: exp.Expr | None = None,
) -> Value:
    """Return the value as the column that `item` defines."""
    if context.mentions is None:
        return value
    context.mentions.definitions.append(Defined(value, item, kind, name, identifier))
    return marked(value, lambda inner: Defined(inner, item, kind, name, identifier))


def defined_field(
    field: RelationField,
    kind: DefinitionKind,
    item: exp.Expr,
    context: StatementContext,
    identifier: exp.Expr | None = None,
) -> RelationField:
    if context.mentions is None:
        return field
    return replace(field, value=defined(field.value, field.name, kind, item, context, identifier))


def is_defined_in(value: Value, item: exp.Expr) -> bool:
    """Tell whether a part of the item, such as a REPLACE, has defined the value already."""
    last = value.marks[0] if len(value.marks) == 1 else None
    if not isinstance(last, Defined) or last.kind != "alias":
        return False
    star = last.item.parent
    return last.item is item or (type(star) is exp.Star and (star is item or star.parent is item))


def is_among(value: Value, others: Sequence[Value]) -> bool:
    """Tell whether the value is one of `others`, whatever marks, places or names they have gained since."""
    if value.digest:
        return any(other.digest == value.digest for other in others)
    if not value.marks:
        return value in others
    return any(other.origins is value.origins and other.flags == value.flags for other in others)
