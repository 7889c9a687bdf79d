"""The output columns of a SELECT."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.places import DefinitionKind
from headwater.lineage.resolve import functions, types
from headwater.lineage.resolve.column_names import engine_name
from headwater.lineage.resolve.expressions import value_of
from headwater.lineage.resolve.fields.parts import is_built, without_parts
from headwater.lineage.resolve.fields.structs import with_spelling
from headwater.lineage.resolve.from_clause.table_functions import default_columns
from headwater.lineage.resolve.identifiers import display_name, named_field
from headwater.lineage.resolve.marks import defined_field, is_defined_in, referred
from headwater.lineage.resolve.references import column_value
from headwater.lineage.resolve.resolved import (
    STAR,
    RelationField,
    ResolvedRelation,
    Value,
    aggregated,
    combine,
    digest_of,
    same_parts,
)
from headwater.lineage.resolve.scope import Expansion, Scope, StatementContext, with_new_digest
from headwater.lineage.resolve.stars import fields_of_struct, is_column_set, matched_by, star_columns, star_of
from headwater.lineage.resolve.tables import with_star_warning
from headwater.lineage.spans import Item, span_of
from headwater.sql.columns import by_name

_TYPED = (exp.Column, exp.Struct, exp.Array, exp.Cast, exp.Coalesce, exp.Case, exp.Dot, exp.Bracket)


def select_list(select: exp.Expr, scope: Scope) -> tuple[ResolvedRelation, list[Value]]:
    """Return the columns, whose rows are still to be shaped, and the values of those that hold no aggregate."""
    context, items = scope.context, select.expressions
    scope.clause = "select"
    scope.aliases_first = "select" in context.dialect.alias_beats_column
    if context.dialect.aliases_are_global:
        declare_aliases(_inline_aliases(select), scope)
    elif context.dialect.window_function and (windows := _time_windows(select)):
        declare_aliases(windows, scope)
    if len(items) == 1 and not (context.detailed or context.mentions) and (whole := _whole_source(items[0], scope)):
        return ResolvedRelation(whole.fields, scope.own_rows, loose=whole.loose, by_name=whole.by_name), []
    select_spans = context.select_spans() if context.detailed else None
    texts = select_spans.items(select) if select_spans else None
    result = ResolvedRelation([], scope.own_rows)
    fields: list[RelationField] = []
    plain: list[Value] = []
    wants_plain = select.args.get("group") is not None
    for position, item in enumerate(items):
        aggregates_before = scope.aggregate_count
        made = _item(item, position, scope, result)
        if select_spans:
            made = _with_text_details(made, item, texts[position] if texts else None, context)
        elif context.mentions:
            made = _with_definitions(made, item, scope)
        fields += made
        if scope.aggregate_count > aggregates_before:
            if scope.aggregated_aliases is None:
                scope.aggregated_aliases = set()
            scope.aggregated_aliases.update([field.name.lower() for field in made])
        elif wants_plain:
            plain += [field.value for field in made]
        if type(item) is exp.Alias and made:
            scope.aliases[made[0].name.lower()] = made[0]
    if wants_plain and context.dialect.groups_by_default_names:
        # GROUP BY may use the name that Postgres gives to a column with no alias.
        scope.aliases = {field.name.lower(): field for field in fields if field.unnamed} | scope.aliases
    if excluded := select.args.get("exclude"):
        names = by_name(excluded)
        for field in fields:
            if field.name in names:
                referred(field.value, names[field.name], scope, "exclude")
        fields = [field for field in fields if field.name not in names]
    if select.args.get("kind") == "VALUE" and len(fields) == 1 and not isinstance(select.parent, exp.Array):
        # BigQuery's value table: the fields of the one struct are its columns.
        result.loose = fields[0].value
        fields = fields_of_struct(result.loose, scope) if types.members(result.loose.type) else fields
    result.fields = fields
    return result, plain


def _whole_source(item: exp.Expr, scope: Scope) -> ResolvedRelation | None:
    """Return the one table under a bare `*`. Its fields are shared, so a chain of `SELECT *` costs nothing."""
    if type(item) is not exp.Star or any(item.args.values()) or len(scope.visible) != 1:
        return None
    source, group = scope.visible[0], item.parent and item.parent.args.get("group")
    return None if STAR in source.columns or source.relation.hidden or group else source.relation


def declare_aliases(aliases: Sequence[tuple[exp.Expr, exp.Expr]], scope: Scope) -> None:
    """Let ClickHouse's names for expressions be used anywhere in the query, even before they are given."""

    def resolve(name: exp.Expr, expression: exp.Expr) -> RelationField:
        field = RelationField(display_name(name), scope.context.dialect.key(name), value_of(expression, scope))
        field = defined_field(field, "alias", expression.parent or expression, scope.context, name)
        scope.aliases[name.name.lower()] = field
        return field

    declared = {name.name.lower(): functools.partial(resolve, name, expression) for name, expression in aliases}
    scope.later_aliases = {**(scope.later_aliases or {}), **declared}


def _inline_aliases(select: exp.Expr) -> list[tuple[exp.Expr, exp.Expr]]:
    parts = [*select.expressions, *filter(None, map(select.args.get, ("where", "group", "having", "order")))]
    nodes = [node for part in parts for node in part.walk(prune=lambda node: isinstance(node, exp.Query | exp.Star))]
    return [(node.args["alias"], node.this) for node in nodes if type(node) is exp.Alias]


def _time_windows(select: exp.Expr) -> list[tuple[exp.Expr, exp.Expr]]:
    """Return the columns that Spark's `GROUP BY window(...)` makes."""
    keys = select.args["group"].expressions if select.args.get("group") else ()
    return [
        (exp.to_identifier(key.name), key)
        for key in keys
        if type(key) is exp.Anonymous and functions.name_of(key) in ("window", "session_window")
    ]


def _item(item: exp.Expr, position: int, scope: Scope, result: ResolvedRelation) -> list[RelationField]:
    kind, dialect = type(item), scope.context.dialect
    name = item.args.get("alias") if kind is exp.Alias or kind is exp.Subquery else None
    node = item.this if kind is exp.Alias else item
    if kind is exp.Subquery and type(name) is exp.TableAlias:
        name = name.this
    if type(node) is exp.Column and type(node.this) is exp.Identifier and not scope.later_aliases:
        return [named_field(name or node.this, column_value(node, scope), dialect, is_alias=bool(name))]
    if type(node) in (exp.Star, exp.Column, exp.Dot) and star_of(node):
        return _star(node, scope, result)
    if dialect.column_sets and (sets := _column_sets(node, scope)):
        return _repeat_for_columns(node, name, sets, scope)
    if name is not None and scope.later_aliases is not None:
        was_used_early = scope.later_aliases.pop(name.name.lower(), None) is None
        if was_used_early and name.name.lower() in scope.aliases:
            return [scope.aliases[name.name.lower()]]
    if kind in (exp.Aliases, exp.QueryTransform) or (name is None and _may_give_several(node)):
        return _several_columns(item, position, scope, result)
    value = value_of(node, scope)
    if (
        dialect.select_unnest_spreads_structs
        and type(node) is exp.Explode
        and (fields := _unnested_struct(node, value, scope))
    ):
        return fields
    if name is not None:
        return [named_field(name, value, dialect)]
    return [_unaliased(node, position, value, scope)]


def _may_give_several(node: exp.Expr) -> bool:
    return isinstance(node, functions.SET_RETURNING) or (
        type(node) is exp.Anonymous and functions.name_of(node) == "json_tuple"
    )


def _unaliased(node: exp.Expr, position: int, value: Value, scope: Scope) -> RelationField:
    inner = node.unnest() if type(node) is exp.Paren else node
    if type(inner) is exp.Column:
        return RelationField(display_name(inner.this), scope.context.dialect.key(inner.this), value)
    name = engine_name(node, position, scope.context)
    if scope.context.dialect.cast_keeps_name and isinstance(inner, exp.Cast):
        while isinstance(inner, exp.Cast | exp.Paren):
            inner = inner.this
        name = display_name(inner.this) if type(inner) is exp.Column else name
    return RelationField(name, scope.context.dialect.key_of_text(name), value, unnamed=True)


def _star(node: exp.Expr, scope: Scope, result: ResolvedRelation) -> list[RelationField]:
    if type(node) is exp.Star and not scope.visible:
        scope.context.report("invalid", "`*` needs a FROM", node)
    columns = star_columns(node, scope, value_of)
    scope.context.expansions[id(node)] = Expansion(node, scope, columns)
    for source in scope.visible:
        result.loose = result.loose or source.relation.loose
    for before, after in columns:
        if after is not before and after.name != STAR:
            scope.aliases[after.name.lower()] = after
    return [after for _, after in columns]


def _column_sets(node: exp.Expr, scope: Scope) -> list[exp.Expr]:
    """Return the COLUMNS() that make an item repeat: those that are not unpacked into a function's arguments."""
    if is_column_set(node) or type(node) is exp.Apply:
        inner = node
        while type(inner) is exp.Apply:
            inner = inner.this
        return [inner]
    if not _mentions_columns(scope.context.sql):
        return []

    def stops(inner: exp.Expr) -> bool:
        return isinstance(inner, exp.Query | exp.Columns) or functions.name_of(inner) == "unpack"

    return [inner for inner in node.walk(prune=stops) if type(inner) is exp.Columns and not inner.args.get("unpack")]


@functools.lru_cache(maxsize=1)
def _mentions_columns(sql: str) -> bool:
    return "columns" in sql.lower()


def _repeat_for_columns(
    node: exp.Expr, alias: exp.Expr | None, sets: list[exp.Expr], scope: Scope
) -> list[RelationField]:
    """Return one copy of the item for each column that its COLUMNS() stands for."""
    chooser = sets[0]
    matched = matched_by(chooser, scope, value_of)
    fields = []
    for field in matched:
        scope.stand_ins = {id(one): [field.value] for one in sets}
        name, value = field.name, field.value
        if type(node) is exp.Apply:
            value, name = _applied(node, field, scope)
        elif node is not chooser:
            value = value_of(node, scope)
        if alias is not None and name != STAR:
            name = _from_template(display_name(alias), name, chooser.this)
        fields.append(RelationField(name, scope.context.dialect.key_of_text(name), value, excluded=field.excluded))
    scope.stand_ins = None
    return fields


def _applied(node: exp.Expr, field: RelationField, scope: Scope) -> tuple[Value, str]:
    """Resolve clickHouse's `* APPLY(f)`."""
    if type(node) is not exp.Apply:
        return field.value, field.name
    value, name = _applied(node.this, field, scope)
    function = node.expression.name
    value = combine([value, value_of(node.expression, scope)], digest=digest_of(value.digest, node.expression.sql()))
    if function.lower() in functions.METHOD_AGGREGATES | functions.AGGREGATE_NAMES:
        scope.aggregate_count += 1
        value = aggregated(value)
    return value, name if name == STAR else f"{function}({name})"


def _from_template(template: str, name: str, pattern: exp.Expr) -> str:
    r"""Fill in an alias in which `\1` is a group of the pattern, and `\0` the column's name."""
    match = re.search(pattern.name, name) if pattern.is_string else None
    groups = [name, *(match.groups("") if match else ())]
    return re.sub(r"\\(\d)", lambda found: "".join(groups[int(found[1]) : int(found[1]) + 1]), template)


def _several_columns(item: exp.Expr, position: int, scope: Scope, result: ResolvedRelation) -> list[RelationField]:
    """Resolve a function that gives several columns, or may."""
    dialect = scope.context.dialect
    node = item.this if type(item) is exp.Aliases else item
    value = value_of(node, scope)
    if type(item) is exp.Aliases:
        names = [display_name(name) for name in item.expressions]
    elif type(item) is exp.QueryTransform:
        scope.use("joins", [value], item)
        scope.note("transform", item)
        schema = item.args.get("schema")
        names = [name.name.lower() for name in schema.expressions] if schema else ["key", "value"]
    elif dialect.select_unnest_spreads_structs and (fields := _unnested_struct(node, value, scope)):
        return fields
    else:
        result.loose = without_parts(value)
        if not dialect.generators_in_select:
            return [_unaliased(node, position, value, scope)]
        argument = _argument(node, scope)
        names = list(default_columns(node, argument.type if argument else None, dialect) or [STAR])
    value = value if len(names) == 1 else without_parts(value)
    fields = [
        RelationField(name, dialect.key_of_text(name), with_new_digest(value, str(n))) for n, name in enumerate(names)
    ]
    return [with_star_warning(field, node) if field.name == STAR else field for field in fields]


def _argument(call: exp.Expr, scope: Scope) -> Value | None:
    """Return a call's argument, if it may have a type. Not a subquery, which each level would resolve twice."""
    is_typed = type(call.this) in _TYPED and not call.this.find(exp.Query)
    return value_of(call.this, Scope(scope.context, scope)) if is_typed else None


def _unnested_struct(node: exp.Expr, value: Value, scope: Scope) -> list[RelationField]:
    """Return a column for each field of a struct that DuckDB's UNNEST spreads."""
    if not isinstance(node.this, exp.Expr):
        return []
    inner = _argument(node, scope)
    argument = inner and inner.type
    options = [option.this.name.lower() for option in node.expressions if isinstance(option, exp.Binary | exp.Kwarg)]
    recursive = "recursive" in options or "max_depth" in options
    while recursive and types.element(argument):
        argument = types.element(argument)
    may_be_struct = argument is None and node.arg_key == "expressions"
    may_be_struct = may_be_struct and (recursive or (type(node.this) is exp.Column and _shows_its_names(node)))
    if types.members(argument) is None and not may_be_struct:
        return []
    struct = replace(without_parts(value), type=argument)
    fields = fields_of_struct(same_parts(struct, inner) if inner and inner.type == argument else struct, scope)
    while recursive and any(types.members(field.value.type) for field in fields):
        fields = [
            inner
            for field in fields
            for inner in (fields_of_struct(field.value, scope) if types.members(field.value.type) else [field])
        ]
    return [with_star_warning(field, node) if field.name == STAR else field for field in fields]


def _shows_its_names(item: exp.Expr) -> bool:
    """Tell whether a select item's own name is seen outside its query. There a list's UNNEST would have an alias."""
    holder = item.parent.parent if item.parent else None
    if holder is None:
        return True
    is_relation = type(holder) is exp.CTE or (
        type(holder) is exp.Subquery and isinstance(holder.parent, exp.From | exp.Join)
    )
    return is_relation and not holder.alias_column_names


def _with_definitions(fields: list[RelationField], item: exp.Expr, scope: Scope) -> list[RelationField]:
    """Mark the columns of an item as defined by it."""
    context, node, alias = scope.context, item.unalias().unnest(), item.args.get("alias")
    is_star = bool(star_of(node) or (context.dialect.column_sets and _column_sets(item.unalias(), scope)))
    kind: DefinitionKind = "unnamed"
    identifier = None
    if alias and not is_star:
        kind, identifier = "alias", alias.this if isinstance(alias, exp.TableAlias) else alias
    elif is_star:
        kind = "star"
    elif type(node) is exp.Column:
        kind, identifier = "name", node.this
    fields = [f if is_defined_in(f.value, item) else defined_field(f, kind, item, context, identifier) for f in fields]
    if is_star and context.mentions:
        context.mentions.starred += [(item, field.value) for field in fields]
    return fields


def _with_text_details(
    fields: list[RelationField], item: exp.Expr, text: Item | None, context: StatementContext
) -> list[RelationField]:
    """Add what the item's text says: its place, its comment and its spelling."""
    node, select_spans = item.unalias().unnest(), context.select_spans()
    is_star, is_set = star_of(node) is not None, is_column_set(node)
    is_copy = type(node) is exp.Column or is_star or is_set
    passes_on = is_copy and (type(item) is not exp.Alias or item.alias.lower() == node.name.lower())
    comment = select_spans.comment(text) if text and not is_star else None
    spelling = text.spelling if text and not is_set and type(node) is not exp.Column else None
    adds_only_a_place = passes_on and not comment and not spelling
    described = []
    for field in fields:
        value = field.value
        if adds_only_a_place and value.span:
            described.append(field)
            continue
        span = value.span if passes_on and value.span else select_spans.span(text) if text else span_of(item)
        is_spelled = not is_star or any(field.name.lower() == new.alias.lower() for new in _replacements(node))
        digest = value.digest
        if spelling and text and is_built(value) and is_spelled:
            value = with_spelling(value, select_spans.span(text), context, spelling)
            digest = value.digest
        elif spelling and is_spelled:
            digest = digest_of(digest, *spelling)
        described.append(
            replace(field, value=replace(value, span=span, comment=comment or value.comment, digest=digest))
        )
    return described


def _replacements(node: exp.Expr) -> list[exp.Expr]:
    star = star_of(node)
    return (star and star.args.get("replace")) or []
