"""Looks up what a name in an expression means.

Scopes are searched from the inside out. A qualified name is tried as a table's column, and then as a field of a struct.
A bare name is a known column, an alias, a keyword, a whole row, or a column assumed of a table whose columns are
unknown, in the order that the dialect gives. A name that could mean several things means all of them.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace
from sqlglot import exp

from headwater.errors import did_you_mean
from headwater.lineage.resolve import types
from headwater.lineage.resolve.fields.parts import field_of, is_built, with_mark
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.keywords import keyword_value
from headwater.lineage.resolve.marks import is_among, referred
from headwater.lineage.resolve.resolved import (
    AGGREGATED,
    COMPUTED,
    CONSTANT,
    STAR,
    VOLATILE,
    WINDOWED,
    FromItem,
    FromTable,
    RelationField,
    Value,
    combine,
    digest_of,
    marked,
    one_of,
    spread_of,
    with_warning,
)
from headwater.lineage.resolve.rows import by_position, whole_row
from headwater.lineage.resolve.scope import Scope, with_new_digest
from headwater.lineage.resolve.tables import base_value, pick_from_star
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning

_MOST_HINTS = 20
_TABLE_OR_STRUCT = "a table or from the fields of a value that is unnested"


def column_value(node: exp.Column, scope: Scope) -> Value:
    """Return what a column reference means. One that means nothing is reported, and then taken to mean all it could."""
    # The usual case comes first: one table of this query has the name, and nothing competes for it.
    args = node.args
    found: Sequence[RelationField] | None = None
    identifier, table = args["this"], args.get("table")
    if type(identifier) is exp.Identifier and not scope.parameters:
        spelling = identifier.args
        name = spelling["this"] if spelling.get("quoted") else spelling["this"].lower()
        if table is None:
            sources: Sequence[FromItem] = () if scope.aliases_first else scope.visible
        else:
            sources = scope.named.get(table.name.lower(), ()) if args.get("db") is None else ()
        for source in sources:
            if name in source.columns:
                found = source.columns[name] if found is None else ()
    if found and len(found) == 1 and found[0].name == name and (table is not None or name not in scope.named):
        value = found[0].value
        if scope.context.mentions:
            value = referred(value, identifier, scope)
    else:
        parts = node.parts
        value = find(parts, scope) or _unknown(parts, scope)
    if scope.context.detailed:
        scope.context.meanings[id(node)] = value.digest
    return value


def find(parts: Sequence[exp.Expr], scope: Scope) -> Value | None:
    """Return the value of a dotted name, which may be a table's column, a struct's field, an alias or a whole row."""
    first = parts[0].name.lower()
    if first in scope.parameters:
        return _parameter(parts, scope)
    if isinstance(parts[-1], exp.Literal | exp.Parameter) and len(parts) == 2:
        sources = sources_named(parts[:1], scope)
        if sources and isinstance(parts[1], exp.Parameter) and parts[1].name.isdigit():
            return by_position(int(parts[1].name), sources, parts[0], scope)
    if len(parts) > 1:
        if value := _qualified(parts, scope):
            return value
        if first == "local" and scope.context.dialect.local_qualifier:
            return find(parts[1:], scope)
        if first == "alias" and scope.context.dialect.alias_qualifier and (value := alias_named(parts[1], scope)):
            return _field_of(referred(value, parts[1], scope), parts[2:], scope)
        if parts[-1].name.lower() in ("nextval", "currval"):
            return Value(flags=COMPUTED | VOLATILE, digest=digest_of(*map(display_name, parts)))
    value = _bare(parts[0], scope, as_row=len(parts) == 1)
    return value and _field_of(referred(value, parts[0], scope), parts[1:], scope)


def _parameter(parts: Sequence[exp.Expr], scope: Scope) -> Value:
    """Return a lambda's parameter. In DuckDB, a dotted name means a column of the query if it can."""
    value = replace(CONSTANT, digest=digest_of("parameter", parts[0].name.lower(), *(part.name for part in parts[1:])))
    if len(parts) == 1 or not scope.context.dialect.columns_beat_dotted_parameters:
        return value
    fields = fields_named(parts[0], list(_all_sources(scope)), scope)
    fields += fields_named(parts[1], sources_named(parts[:1], scope), scope)
    rivals = [field.value for field in fields]
    return (
        combine([value, *rivals], digest=digest_of(value.digest, *(each.digest for each in rivals)))
        if rivals
        else value
    )


def _field_of(value: Value, path: Sequence[exp.Expr], scope: Scope) -> Value:
    for name in path:
        # A key of JSON minds its case, and a struct's field does not.
        shown = display_name(name)
        part = field_of(value, shown, scope.context.dialect.fields_go_by_position)
        if part and not value.digest:
            value = part
            continue
        key = shown if types.members(value.type) else name.name
        if part and is_built(value):
            value = with_mark(part, "field", key)
        else:
            digest = value.digest and digest_of(value.digest, "field", key)
            value = replace(part or combine([value]), digest=digest, type=types.member(value.type, name.name))
    return value


def _scopes(scope: Scope) -> Iterator[tuple[int, Scope]]:
    """Yield the scopes that have names, from the inside out, and how far out each is."""
    yield 0, scope
    distance, outer = 0, scope.outer
    while outer is not None:
        if outer.visible or outer.aliases or outer.later_aliases:
            distance += 1
            yield distance, outer
        outer = outer.outer


def _from_outer_scope(value: Value, distance: int) -> Value:
    return with_new_digest(value, "outer", str(distance)) if distance and value.digest else value


def _matching(qualifier: Sequence[exp.Expr], scope: Scope) -> list[FromItem]:
    sources = scope.named.get(qualifier[-1].name.lower(), [])
    if len(qualifier) > 1:
        sources = [
            source
            for source in sources
            if source.path
            and all(
                a.name.lower() == b.name.lower() for a, b in zip(qualifier[-2::-1], source.path[-2::-1], strict=False)
            )
        ]
    if len(sources) > 1:
        key = scope.context.dialect.key
        return [s for s in sources if key(s.alias or s.path[-1]) == key(qualifier[-1])] or sources
    return sources


def sources_named(qualifier: Sequence[exp.Expr], scope: Scope) -> list[FromItem]:
    """Return the innermost sources that a qualifier names, as they look from `scope`."""
    for distance, around in _scopes(scope):
        if sources := _matching(qualifier, around):
            return [_source_from_outer_scope(source, distance) for source in sources] if distance else sources
    return []


def _source_from_outer_scope(source: FromItem, distance: int) -> FromItem:
    fields = [replace(field, value=_from_outer_scope(field.value, distance)) for field in source.relation.fields]
    return replace(source, relation=source.relation.with_fields(fields))


def _qualified(parts: Sequence[exp.Expr], scope: Scope) -> Value | None:
    for distance, around in _scopes(scope):
        for length in range(len(parts) - 1, 0, -1):
            if sources := _matching(parts[:length], around):
                name = parts[length]
                value = (
                    in_sources(name, sources, around) or _pseudo(name, sources, scope) or _loose(name, sources, scope)
                )
                if value:
                    return _field_of(
                        referred(_from_outer_scope(value, distance), name, scope), parts[length + 1 :], scope
                    )
        if distance == 0 and scope.outer and (struct := _known(parts[0], around.visible, around)):
            return (
                _field_of(referred(struct, parts[0], scope), parts[1:], scope)
                if types.member(struct.type, parts[1].name)
                else _qualified_further_out(parts, scope)
            )
    return None


def _qualified_further_out(parts: Sequence[exp.Expr], scope: Scope) -> Value | None:
    """Look a qualified name up in the outer scopes.

    A qualifier that is also a column's name here most likely means a table further out.
    """
    return _qualified(parts, Scope(scope.context, scope.outer))


def in_sources(name: exp.Expr, sources: Sequence[FromItem], scope: Scope) -> Value | None:
    """Return the column of that name in any of `sources`, known or assumed."""
    return _known(name, sources, scope) or _assumed(name, sources, scope)


def fields_named(name: exp.Expr, sources: Sequence[FromItem], scope: Scope) -> list[RelationField]:
    """Return the fields that have the name. An exact match wins over one that ignores case."""
    folded = name.name.lower()
    fields = [field for source in sources for field in source.columns.get(folded, ()) if field.name != STAR]
    if len(fields) > 1:
        fields = [field for field in dict.fromkeys(fields) if field in scope.join_keys] or fields
        key = scope.context.dialect.key(name)
        fields = [field for field in fields if field.key == key] or fields
    if len(fields) > 1 and len({field.name for field in fields}) > 1:
        fields = [field for field in fields if field.name == name.name] or fields
    return fields


def _known(name: exp.Expr, sources: Sequence[FromItem], scope: Scope) -> Value | None:
    fields = fields_named(name, sources, scope)
    for field in fields:
        if field.name != display_name(name) and not field.value.flags:
            for base in field.value.origins:
                if base[1] == field.name:
                    scope.context.spellings.setdefault(base, display_name(name))
    if len(fields) < 2:
        return fields[0].value if fields else None
    values = [field.value for field in fields]
    return values[0] if len(sources) == 1 and len(set(values)) == 1 else _ambiguous(values, name, scope)


def _assumed(name: exp.Expr, sources: Sequence[FromItem], scope: Scope) -> Value | None:
    """Take the name for a column of those sources whose columns are not known."""
    folded = name.name.lower()
    stars = [f.value for source in sources for f in source.columns.get(STAR, ()) if folded not in f.excluded]
    if not stars:
        return None
    if scope.assumed is None:
        scope.assumed = set()
    scope.assumed.add(folded)
    tables = [star for star in stars if any(column == STAR for _, column in star.origins)] or stars
    values = [pick_from_star(star, display_name(name)) for star in tables]
    structs = [pick_from_star(star, display_name(name)) for star in stars if star.origins and star not in tables]
    owners = {table for star in tables for table, column in star.origins if column == STAR}
    if len(owners) > 1:
        value = _ambiguous(values, name, scope)
    else:
        value = values[0] if len(values) == 1 else one_of(values, scope.context.detailed)
    if structs:
        either = _ambiguous([value, *structs], name, scope, _TABLE_OR_STRUCT)
        # The arguments of a function in this FROM are in the digest of the rows already.
        of_functions = [f.value for s in sources if s.relation.loose for f in s.columns.get(STAR, ())]
        is_in_rows = all(star in tables or star in of_functions for star in stars)
        value = replace(either, digest=value.digest) if is_in_rows else either
    return _or_field_of_element(value, name, sources, scope)


def _or_field_of_element(value: Value, name: exp.Expr, sources: Sequence[FromItem], scope: Scope) -> Value:
    """Add that the name may be a field of what one of `sources` unnests.

    The digest stays, since that of the rows has the array.
    """
    element = spread_of(source.relation for source in sources)
    if element is None or not element.origins:
        return value
    either = _ambiguous([value, _field_of(element, [name], scope)], name, scope, _TABLE_OR_STRUCT)
    return replace(either, digest=value.digest)


def _ambiguous(values: Sequence[Value], name: exp.Expr, scope: Scope, rival: str = "") -> Value:
    """Return a value that may be any of `values`, with a warning."""
    tables = sorted({table for value in values for table, _ in value.origins})
    places = rival or " or ".join(tables[:5]) * (len(tables) > 1) or "more than one place"
    message = f"`{name.name}` could come from {places}"
    warning = LineageWarning(
        "ambiguous_column", message, span_of(name), "qualify it, or declare the tables' columns", lacks_columns=True
    )
    return with_warning(one_of(values, scope.context.detailed), warning)


def _loose(name: exp.Expr, sources: Sequence[FromItem], scope: Scope) -> Value | None:
    values = [source.relation.loose for source in sources if source.relation.loose]
    values = values or [source.relation.spread for source in sources if source.relation.spread]
    return _field_of(one_of(values, bool(values[0].digest)), [name], scope) if values else None


def _pseudo(name: exp.Expr, sources: Sequence[FromItem], scope: Scope) -> Value | None:
    if name.name.lower() not in scope.context.dialect.pseudo_columns:
        return None
    tables = [source.relation.table for source in sources if source.relation.table]
    if not tables:
        return None
    values = [base_value(table, name.name.lower(), scope.context.detailed) for table in tables]
    if scope.context.mentions:
        values = [marked(value, FromTable) for value in values]
    place = "".join(field.value.digest for source in sources for field in source.relation.fields[:1])
    return with_new_digest(one_of(values, scope.context.detailed), place)


def alias_named(name: exp.Expr, scope: Scope) -> Value | None:
    """Return the value of the select alias of that name, if there is one."""
    folded = name.name.lower()
    field = scope.aliases.get(folded)
    if field is None and scope.later_aliases and folded in scope.later_aliases:
        field = scope.later_aliases.pop(folded)()
    if field is None or field.key != scope.context.dialect.key(name):
        return None
    if scope.aggregated_aliases and folded in scope.aggregated_aliases:
        scope.aggregate_count += 1
    return field.value


def _bare(name: exp.Expr, scope: Scope, as_row: bool) -> Value | None:
    context = scope.context
    variable = context.variable and context.variable(name.name.lower())
    if not variable or any(fields_named(name, around.visible, around) for _, around in _scopes(scope)):
        return _bare_in_query(name, scope, as_row)
    rival = _bare_in_query(name, scope, as_row) if context.columns_hide_variables else alias_named(name, scope)
    return _ambiguous([variable, rival], name, scope, "the variable or from a column") if rival else variable


def _bare_in_query(name: exp.Expr, scope: Scope, as_row: bool) -> Value | None:
    passed: list[FromItem] = []
    for distance, around in _scopes(scope):
        if value := _bare_here(name, around, as_row):
            value = _from_outer_scope(_with_outer_rival(value, name, around), distance)
            return _or_field_of_element(value, name, passed, scope) if passed else value
        passed += around.visible
    if value := keyword_value(name, sure=False):
        return value
    for distance, around in _scopes(scope):
        value = _pseudo(name, list(_all_sources(around)), scope) or _loose(name, around.visible, scope)
        if value := value or alias_named(name, around):
            return _from_outer_scope(value, distance)
    return None


def _with_outer_rival(value: Value, name: exp.Expr, scope: Scope) -> Value:
    """Add what an outer query may mean by the name.

    In DuckDB's QUALIFY, and inside an aggregate of its HAVING, a name from a query around beats a select alias.
    """
    if not scope.context.dialect.outer_names_beat_aliases or scope.clause not in ("qualify", "having"):
        return value
    folded = name.name.lower()
    is_alias = folded in scope.aliases and not fields_named(name, scope.visible, scope)
    for distance, around in islice(_scopes(scope), 1, None) if is_alias else ():
        alias = around.aliases.get(folded)
        # Two columns of the name are no mistake here, so they give no warning.
        columns = [field.value for field in fields_named(name, around.visible, around)]
        known = one_of(columns, scope.context.detailed) if len(columns) > 1 else _known(name, around.visible, around)
        if rival := known or (alias and alias.value):
            return one_of([value, _from_outer_scope(rival, distance)], scope.context.detailed)
    return value


def _bare_here(name: exp.Expr, scope: Scope, as_row: bool) -> Value | None:
    """Look a bare name up in one scope: as a column, an alias, a keyword or a whole row, in the dialect's order."""
    dialect, folded = scope.context.dialect, name.name.lower()
    if dialect.value_tables and as_row and not (scope.aliases_first and folded in scope.aliases):
        # There a table's alias beats a column. That of an UNNEST is a column itself.
        tables = [source for source in _matching([name], scope) if source.alias and source.path]
        if tables:
            return whole_row(tables, name)
    column = _known(name, scope.visible, scope)
    if column and (not scope.aliases_first or (scope.clause == "having" and is_among(column, scope.group_keys))):
        return column
    alias = alias_named(name, scope) if scope.clause in dialect.sees_aliases else None
    if alias and scope.aliases_first:
        return alias
    if column := column or keyword_value(name, sure=True):
        return column
    rows = _matching([name], scope)
    if rows and (rows[0].element or (as_row and dialect.has_row_values and rows[0].alias and not alias)):
        return rows[0].element or whole_row(rows, name)
    was_assumed = scope.assumed is not None and folded in scope.assumed
    # An alias that aggregates cannot stand in GROUP BY, or inside an aggregate.
    was_assumed |= (scope.in_aggregate or scope.clause == "group") and folded in (scope.aggregated_aliases or ())
    if alias and not was_assumed and not _may_hide_a_column(alias, scope):
        return alias
    column = _assumed(name, scope.visible, scope) if as_row or not rows else None
    if column is None:
        return alias or (whole_row(rows, name) if rows and as_row else None)
    if alias and was_assumed:
        return column
    if alias:
        scope.assumed = (scope.assumed or set()) - {folded}
        return _ambiguous([column, alias], name, scope, "the alias or from a table whose columns are not known")
    if rows and dialect.has_row_values:
        return _ambiguous([column, whole_row(rows, name)], name, scope, "the table's whole row or from a column")
    for distance, around in _scopes(scope):
        if distance and (outer := _known(name, around.visible, around)):
            return _ambiguous([column, _from_outer_scope(outer, distance)], name, scope)
    return column


def _may_hide_a_column(alias: Value, scope: Scope) -> bool:
    """Tell whether a query would be as valid if a name were a column, and not the alias that it looks like.

    In GROUP BY and HAVING it would not. Nor is QUALIFY likely to mean anything else by the alias of a window function.
    """
    if scope.clause == "qualify":
        return not alias.flags & (WINDOWED | AGGREGATED)
    return scope.in_aggregate or scope.clause in ("select", "where")


def _all_sources(scope: Scope) -> Iterator[FromItem]:
    yield from dict.fromkeys([*(source for sources in scope.named.values() for source in sources), *scope.visible])


def _unknown(parts: Sequence[exp.Expr], scope: Scope) -> Value:
    """Report a name that means nothing, and return all that it could mean."""
    context = scope.context
    may_be_string = context.dialect.unknown_quoted_names_are_strings and len(parts) == 1
    if may_be_string and context.sql.startswith('"', span_of(parts[0])[0]):
        return replace(CONSTANT, digest=digest_of("string", parts[0].name))
    named = next(((n, s) for n in range(len(parts) - 1, 0, -1) if (s := sources_named(parts[:n], scope))), None)
    name = parts[named[0]] if named else parts[-1]
    sources = named[1] if named else next((s.visible for _, s in _scopes(scope) if s.visible), [])
    fields = [field for source in sources for field in source.relation.fields]
    candidates = [
        base_value(source.relation.table, display_name(name), context.detailed)
        if source.relation.table
        else whole_row([source], name)
        for source in sources
    ]
    value = with_new_digest(one_of(candidates or [CONSTANT], context.detailed), *map(display_name, parts))
    if context.mentions:
        value = referred(replace(value, marks=()), name, scope)
    if any(field.unnamed for field in fields) and (not name.name.isidentifier() or name.name.startswith(("_c", "f"))):
        return _ambiguous([value], name, scope, "any column that has no alias")
    wants_hint = len(context.errors) < _MOST_HINTS
    if len(parts) > 1 and not named:
        tables = [alias for _, around in _scopes(scope) for alias in around.named]
        hint = did_you_mean(parts[-2].name, tables) if wants_hint else None
        context.report("unknown_column", f"there is no table or alias `{parts[-2].name}` here", parts[-2], hint)
    else:
        hint = did_you_mean(name.name, [*(field.name for field in fields), *scope.aliases]) if wants_hint else None
        context.report(
            "unknown_column", no_column_message(sources if named else list(_all_sources(scope)), name), name, hint
        )
    return value


def no_column_message(sources: Sequence[FromItem], name: exp.Expr) -> str:
    """Return the message for a column that none of `sources` has."""
    labels = [
        source.relation.table or display_name(source.path[-1] if source.path else source.alias or name)
        for source in sources
        if source.relation.table or source.path or source.alias
    ]
    labels = list(dict.fromkeys(labels))
    if len(labels) == 1:
        return f"{labels[0]} has no column `{name.name}`"
    return f"there is no column `{name.name}`" + (f" in {' or '.join(labels)}" if 1 < len(labels) < 6 else " here")
