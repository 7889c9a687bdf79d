"""The columns that a `*` with its modifiers, or a COLUMNS(), stands for."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from sqlglot import exp

from headwater.errors import did_you_mean
from headwater.lineage.places import ReferenceKind
from headwater.lineage.resolve import types
from headwater.lineage.resolve.fields.parts import field_of, is_built
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.marks import defined, defined_field, referred
from headwater.lineage.resolve.references import fields_named, find, in_sources, no_column_message, sources_named
from headwater.lineage.resolve.resolved import (
    CONSTANT,
    STAR,
    FromItem,
    RelationField,
    Value,
    combine,
    digest_of,
    with_warning,
)
from headwater.lineage.resolve.scope import Scope, with_new_digest
from headwater.lineage.resolve.tables import any_of_fields, with_star_warning
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning

Evaluate = Callable[[exp.Expr, Scope], Value]
_PATTERNS = (exp.Like, exp.ILike, exp.SimilarTo, exp.Glob)


def star_of(node: exp.Expr) -> exp.Star | None:
    """Return the star of `*`, `t.*` or `(expression).*`."""
    star = node.this if type(node) is exp.Column else node.expression if type(node) is exp.Dot else node
    return star if type(star) is exp.Star else None


def is_column_set(node: exp.Expr) -> bool:
    """Tell whether the node is COLUMNS(...), or DuckDB's `* LIKE '...'`."""
    return type(node) is exp.Columns or (type(node) in _PATTERNS and star_of(node.this) is not None)


def star_columns(node: exp.Expr, scope: Scope, evaluate: Evaluate) -> list[tuple[RelationField, RelationField]]:
    """Return each column of a star, before and after REPLACE and RENAME."""
    sources: Sequence[FromItem] = scope.visible
    if type(node) is exp.Column:
        # The alias of BigQuery's UNNEST is also its column, and then the star spreads that column's fields.
        sources = sources_named(node.parts[:-1], scope)
        if sources and sources[0].relation.loose and scope.context.dialect.value_tables:
            sources = [] if node.table.lower() in sources[0].columns else sources
    if type(node) is exp.Dot or (type(node) is exp.Column and not sources):
        fields = _struct_fields(node, scope, evaluate)
        sources = []
    else:
        fields = [field for source in sources for field in source.relation.fields]
    pairs = [(field, with_star_warning(field, node) if field.name == STAR else field) for field in fields]
    star = star_of(node)
    return _modified(pairs, star, sources, scope, evaluate) if star and any(star.args.values()) else pairs


def _struct_fields(node: exp.Expr, scope: Scope, evaluate: Evaluate) -> list[RelationField]:
    if isinstance(node, exp.Column):
        struct = find(node.parts[:-1], scope)
        if struct is None:
            name = node.parts[-2]
            hint = did_you_mean(name.name, scope.named)
            scope.context.report("unknown_column", f"there is no table or alias `{name.name}` here", name, hint)
            return [field for source in scope.visible for field in source.relation.fields]
    else:
        inner = node.this.unnest()
        is_bare = type(inner) is exp.Column and not inner.table and not fields_named(inner.this, scope.visible, scope)
        if is_bare and (sources := sources_named(inner.parts, scope)):
            return [field for source in sources for field in source.relation.fields]
        struct = evaluate(node.this, scope)
    return fields_of_struct(struct, scope)


def fields_of_struct(struct: Value, scope: Scope) -> list[RelationField]:
    """Return a column for each field of the struct, or a `*` if its type is not known."""
    fields, dialect = [], scope.context.dialect
    for name, type_text in (types.members(struct.type) or {STAR: ""}).items():
        part = None if name == STAR else field_of(struct, name, dialect.fields_go_by_position)
        if not (part and is_built(struct)):
            digest = digest_of(struct.digest, "field", name)
            part = replace(part or combine([struct]), digest=digest, type=type_text or None)
        fields.append(RelationField(name, dialect.key_of_text(name), part))
    return fields


def _modified(
    pairs: list[tuple[RelationField, RelationField]],
    star: exp.Star,
    sources: Sequence[FromItem],
    scope: Scope,
    evaluate: Evaluate,
) -> list[tuple[RelationField, RelationField]]:
    """Apply a star's EXCLUDE, REPLACE, RENAME and ILIKE."""
    key = scope.context.dialect.key
    changed: dict[RelationField, RelationField | None] = {}
    added: list[RelationField] = []
    taken: set[str] = set()

    def targets(name: exp.Expr, kind: ReferenceKind) -> list[RelationField]:
        among = sources
        if isinstance(name, exp.Column):
            among = (name.table and sources_named(name.parts[:-1], scope)) or sources
            name = name.this
        taken.add(name.name.lower())
        if not sources:
            return [before for before, _ in pairs if before.name.lower() == name.name.lower()]
        found = fields_named(name, among, scope)
        if not found and not any(STAR in source.columns or source.relation.loose for source in among):
            hint = did_you_mean(name.name, [before.name for before, _ in pairs])
            scope.context.report("unknown_column", no_column_message(among, name), name, hint)
        if scope.context.mentions:
            for value in [field.value for field in found] or filter(None, [in_sources(name, among, scope)]):
                referred(value, name, scope, kind)
        return found

    for name in star.args.get("except_") or ():
        # Spark can leave out one field of a struct, which keeps the column.
        if isinstance(name, exp.Column) and name.table and not sources_named(name.parts[:-1], scope):
            path = [part.name for part in name.parts[1:]]
            for field in targets(name.parts[0], "name"):
                changed[field] = replace(
                    field, value=with_new_digest(combine([field.value], digest=field.value.digest), *path)
                )
        else:
            changed.update(dict.fromkeys(targets(name, "exclude")))
    for item in star.args.get("replace") or ():
        name = item.args.get("alias") or item
        value, found = evaluate(item.unalias(), scope), targets(name, "replace")
        value = defined(value, display_name(name), "alias", item, scope.context, name)
        if scope.context.detailed:
            value = replace(value, span=span_of(item))
        changed.update(dict.fromkeys(found[1:]))
        if found:
            changed[found[0]] = replace(found[0], value=value)
        else:
            added.append(RelationField(display_name(name), key(name), value))
    for item in star.args.get("rename") or ():
        name, found = item.args.get("alias") or item, targets(item.unalias(), "rename")
        for field in found:
            changed[field] = _renamed((changed.get(field) or field).value, item, name, scope)
        if not found and (assumed := in_sources(item.unalias().this, sources, scope)):
            added.append(_renamed(assumed, item, name, scope))
    pattern = star.args.get("ilike")
    result = []
    for before, after in pairs:
        if before.name == STAR:
            value = with_new_digest(after.value, *sorted(taken), pattern.name if pattern else "")
            result.append((before, replace(after, value=value, excluded=after.excluded | taken)))
        elif (kept := changed.get(before, after)) and (not pattern or _like(pattern.name.lower(), kept.name.lower())):
            result.append((before, kept))
    return [*result, *((field, field) for field in added)]


def _renamed(value: Value, item: exp.Expr, name: exp.Expr, scope: Scope) -> RelationField:
    old = item.unalias()
    value = referred(value, old.this if isinstance(old, exp.Column) else old, scope, "rename")
    field = RelationField(display_name(name), scope.context.dialect.key(name), value)
    return defined_field(field, "alias", item, scope.context, name)


def matched_by(node: exp.Expr, scope: Scope, evaluate: Evaluate) -> list[RelationField]:
    """Return the columns of a COLUMNS(). If they cannot be worked out here, a `*` that stands for all of them."""
    chooser = node.this if type(node) is exp.Columns else node
    if star_of(chooser):
        return [field for _, field in star_columns(chooser, scope, evaluate)]
    if type(chooser) in _PATTERNS and star_of(chooser.this):
        fields = [field for _, field in star_columns(chooser.this, scope, evaluate)]
    else:
        fields = [field for source in scope.visible for field in source.relation.fields]
    if type(chooser) is exp.Column or (type(chooser) is exp.Array and all(e.is_string for e in chooser.expressions)):
        names = chooser.expressions or [chooser.this]
        if all(values := [in_sources(name, scope.visible, scope) for name in names]):
            order = {field.name.lower(): index for index, field in enumerate(fields)}
            chosen = [
                RelationField(
                    name.name, name.name.lower(), referred(value, name, scope, "text" if name.is_string else "name")
                )
                for name, value in zip(names, values, strict=True)
                if value
            ]
            return sorted(chosen, key=lambda field: order.get(field.key, len(order)))
    try:
        test = chooser.this if type(chooser) is exp.Lambda else chooser
        return [
            with_star_warning(replace(f, value=with_new_digest(f.value, chooser.sql())), node) if f.name == STAR else f
            for f in fields
            if f.name == STAR or _name_matches(test, f.name)
        ]
    except (NotImplementedError, re.error):
        warning = LineageWarning(
            "unknown_star", "the columns that this picks are not known until it runs", span_of(node)
        )
        value = any_of_fields(fields, node, scope.context) if fields else CONSTANT
        return [
            RelationField(
                STAR, STAR, with_warning(with_new_digest(value, chooser.sql(), *(f.name for f in fields)), warning)
            )
        ]


def _name_matches(test: exp.Expr, name: str) -> bool:
    """Tell whether a column's name passes a pattern, or the body of a lambda. NotImplementedError if we cannot tell."""
    if test.is_string:
        return re.search(test.name, name) is not None
    if isinstance(test, exp.Paren | exp.Not):
        return _name_matches(test.this, name) != isinstance(test, exp.Not)
    if isinstance(test, exp.And | exp.Or):
        return (all if isinstance(test, exp.And) else any)(
            _name_matches(side, name) for side in (test.this, test.expression)
        )
    if isinstance(test, exp.In) and test.expressions:
        return _text(test.this, name) in [_text(option, name) for option in test.expressions]
    compare = _COMPARISONS.get(type(test))
    if compare is None:
        raise NotImplementedError
    return compare(_text(test.this, name), _text(test.expression, name)) != bool(test.args.get("negate"))


def _text(node: exp.Expr, name: str) -> str:
    if node.is_string:
        return node.name
    if type(node) is exp.Identifier or star_of(node):
        return name
    if isinstance(node, exp.Lower | exp.Upper):
        return _text(node.this, name).lower() if isinstance(node, exp.Lower) else _text(node.this, name).upper()
    raise NotImplementedError


def _like(pattern: str, text: str) -> bool:
    wildcards = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
    return fnmatch.fnmatchcase(text, "".join(wildcards.get(char, char) for char in pattern))


_COMPARISONS: dict[type, Callable[[str, str], bool]] = {
    exp.EQ: str.__eq__,
    exp.NEQ: str.__ne__,
    exp.Like: lambda text, pattern: _like(pattern, text),
    exp.ILike: lambda text, pattern: _like(pattern.lower(), text.lower()),
    exp.Glob: fnmatch.fnmatchcase,
    exp.SimilarTo: lambda text, pattern: re.fullmatch(pattern, text) is not None,
    exp.RegexpLike: lambda text, pattern: re.search(pattern, text) is not None,
    exp.StartsWith: str.startswith,
    exp.EndsWith: str.endswith,
    exp.Contains: str.__contains__,
}
