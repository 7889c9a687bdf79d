"""The lineage of an expression. Any node that is not singled out here depends on all that is under it.

`values_in` walks an expression without recursion, and looks each node's type up in `_HANDLERS`. A handler gives the
node's value, or None to have its children walked. To support a construct, add a handler to `_SPECIAL_NODES`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve import functions, types
from headwater.lineage.resolve.digests import digest_tree
from headwater.lineage.resolve.fields import nested, structs
from headwater.lineage.resolve.fields.parts import struct_of, with_mark
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.marks import defined
from headwater.lineage.resolve.references import column_value, find, sources_named
from headwater.lineage.resolve.resolved import (
    COMPUTED,
    CONSTANT,
    STAR,
    VOLATILE,
    WINDOWED,
    ResolvedRows,
    Value,
    aggregated,
    as_key,
    combine,
    digest_of,
    made_of,
    same_parts,
    with_own_rows,
)
from headwater.lineage.resolve.rows import by_position, row_of
from headwater.lineage.resolve.scope import Scope, with_new_digest
from headwater.lineage.resolve.stars import is_column_set, matched_by, star_columns
from headwater.lineage.resolve.tables import with_star_warning

Handler = Callable[[Any, Scope], Value | None]
"""Gives a node's value, or None to have its children looked at."""

_WRAPPERS = frozenset({exp.Window, exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls})
_REFERENCES = frozenset(
    {exp.Subquery, exp.Select, exp.Union, exp.Intersect, exp.Except}
    | {exp.PositionalColumn, exp.Columns, exp.Parameter, exp.DynamicIdentifier, exp.Identifier}
)
"""These can be an unchanged copy of a column."""
_MAY_BE_NESTED = frozenset({exp.Struct, exp.Cast, exp.Array, exp.ArrayAgg, exp.Explode})
_HAVE_PARTS = frozenset({*nested.READERS, *nested.BUILDERS, exp.Anonymous, exp.Cast, exp.Lambda})
_HIGHER_ORDER = ("list_", "array_", "apply", "filter", "reduce", "transform", "map_", "columns")


def value_of(node: exp.Expr, scope: Scope) -> Value:
    """Return the lineage of an expression."""
    while type(node) is exp.Paren:
        node = node.this
    if type(node) is exp.Column and type(node.this) is not exp.Star:
        return column_value(node, scope)
    if type(node) in _REFERENCES and (handler := _HANDLERS[type(node)]) and (copy := handler(node, scope)):
        return copy
    kind = type(node)
    itself = _nested(node, scope) if kind in _HAVE_PARTS else None
    values = [itself] if itself else values_in(node, scope)
    value = combine(values) if values else CONSTANT
    if scope.context.detailed:
        digest, flags = digest_tree(node, scope.context.meanings)
        value = replace(value, digest=digest, flags=value.flags | flags)
    if kind in _MAY_BE_NESTED and (type_text := types.nested_type(node, values[0].type if values else None)):
        value = replace(value, type=type_text)
    if itself:
        value = replace(value, type=itself.type or value.type)
        return same_parts(value, itself) if itself.shape else value
    return structs.with_passed_parts(value, node, values, scope, value_of) if kind in nested.MAY_PASS else value


def _nested(node: exp.Expr, scope: Scope) -> Value | None:
    """Resolve the building of a struct or JSON object, or the reading of a part. None for any other node."""
    kind = type(node)
    if kind is exp.Cast:
        return structs.built(node, scope, value_of) if node.args["to"].args.get("nested") else None
    if isinstance(node, exp.Lambda):
        return _lambda(node, scope)
    if kind in nested.BUILDERS:
        return structs.built(node, scope, value_of)
    part = structs.read_part(node, scope, value_of)
    return part or (structs.built(node, scope, value_of) if kind is exp.Anonymous else None)


def values_in(root: object, scope: Scope) -> list[Value]:
    """Return the values that a node, or a list of nodes, is made of. A chain of operators may be any length."""
    found = []
    nodes: list[Any] = [root]
    for node in nodes:
        kind = type(node)
        if kind in _LEAVES:
            continue
        if kind is exp.Column and type(node.args["this"]) is not exp.Star:
            found.append(column_value(node, scope))
        elif kind is list:
            nodes += node
        elif (handler := _HANDLERS[kind]) is not None and (value := handler(node, scope)) is not None:
            found.append(value)
        else:
            nodes += node.args.values()
    return found


def arguments(call: exp.Expr, scope: Scope, *without: str) -> list[Value]:
    """Return the values of a call's arguments, apart from those named in `without`."""
    return values_in([child for key, child in call.args.items() if key not in without], scope)


def _bind(node: exp.Expr, value: Value, scope: Scope) -> Value:
    if scope.context.detailed:
        scope.context.meanings[id(node)] = value.digest
    return value


def _subquery(node: exp.Expr, scope: Scope) -> Value:
    relation = scope.context.resolve(node, scope)
    values = [(with_star_warning(field, node) if field.name == STAR else field).value for field in relation.fields]
    select = node.unnest()
    is_one_value = len(values) == 1 and not select.args.get("kind") and not select.args.get("for_")
    digest = ""
    if scope.context.detailed:
        names = [] if is_one_value else [field.as_data for field in relation.fields]
        digest = digest_of("subquery", relation.rows.digest, *(value.digest for value in values), *names)
    value = combine(values, 0 if is_one_value else COMPUTED, digest)
    if is_one_value:
        value = made_of(value, values, lambda parts: with_mark(parts[0], "subquery", relation.rows.digest))
    elif select.args.get("kind") == "STRUCT" and STAR not in relation.index():
        members = {field.written or field.name: field.value for field in relation.fields}
        value = struct_of(value, members, relation.rows.digest) if len(members) == len(values) else value
    if isinstance(node.parent, exp.Array) and not select.args.get("order"):
        value = replace(value, flags=value.flags | VOLATILE)
    return _bind(node, with_own_rows(value, relation.rows), scope)


def _exists(node: exp.Exists, scope: Scope) -> Value | None:
    if not isinstance(node.this, exp.Query):
        return None
    rows = scope.context.resolve(node.this, scope, existence=True).rows
    return _bind(node.this, Value(own=rows, flags=COMPUTED, digest=rows.digest), scope)


def _in(node: exp.In, scope: Scope) -> Value | None:
    """Resolve `x IN name`, which in ClickHouse and SQLite can read a table."""
    name = node.args.get("field")
    if type(name) is not exp.Column or not scope.context.dialect.in_reads_tables:
        return None
    value = find(name.parts, scope) if scope.context.dialect.aliases_are_global else None
    if value is None:
        table = scope.cte(scope.context.dialect.key(name.this))
        table = table or scope.context.table_of(tuple(map(display_name, name.parts)), name)
        value = with_own_rows(row_of(table.fields, name), table.rows)
        value = replace(value, digest=value.digest + table.rows.digest)
    return combine([_bind(name, value, scope), *values_in(node.this, scope)])


def _call(node: exp.Expr, scope: Scope) -> Value:
    """Resolve an aggregate or window function, with the OVER, FILTER and WITHIN GROUP around it."""
    wrappers: dict[type, exp.Expr] = {}
    keys: list[Value] = []
    ordered = windowed = False
    while type(node) in _WRAPPERS:
        wrappers[type(node)] = node
        if type(node) is exp.Window:
            windowed |= str(node.args.get("over")).upper() != "KEEP"
            ordered |= _window_keys(node, scope, keys)
        node = node.this
    within = wrappers.get(exp.WithinGroup)
    aggregates = (
        functions.is_aggregate(node, scope.context.dialect)
        or within is not None
        or (bool(wrappers) and not functions.navigates(node))
    )
    aliases_first, in_aggregate = scope.aliases_first, scope.in_aggregate
    if aggregates and not windowed:
        scope.in_aggregate = True
        scope.aggregate_count += 1
        if scope.outer and (around := _aggregated_query(node, scope)):
            around.aggregate_count += 1
        scope.aliases_first = aliases_first and scope.context.dialect.aliases_are_global
    values = arguments(node, scope) if isinstance(node, exp.Func) else values_in(node, scope)
    if within:
        (values if isinstance(node, functions.ORDERED_SET) else keys).extend(arguments(within.expression, scope))
    value = combine(values, COMPUTED | WINDOWED * windowed)
    if aggregates:
        value = aggregated(value)
    if keys:
        value = combine([value, as_key(keys)])
    if condition := wrappers.get(exp.Filter):
        value = with_own_rows(
            value, ResolvedRows(uses=[("filters", values_in(condition.expression, scope), condition.expression)])
        )
    scope.aliases_first, scope.in_aggregate = aliases_first, in_aggregate
    if scope.context.detailed and not ordered and not within and functions.needs_order(node, wrappers.get(exp.Window)):
        value = replace(value, flags=value.flags | VOLATILE)
    return value


def _aggregated_query(call: exp.Expr, scope: Scope) -> Scope | None:
    """Return the outer query that an aggregate in a subquery collapses, because it reads only that query's columns."""
    around = scope.outer
    while around is not None and not (around.visible or around.named):
        around = around.outer
    if around is None:
        return None
    around = scope
    nodes = call.walk(prune=lambda node: isinstance(node, exp.Query))
    columns = [node for node in nodes if type(node) is exp.Column]
    while columns and around is not None:
        if any(_has_column(around, column) for column in columns):
            return None if around is scope else around
        around = around.outer
    return None


def _has_column(scope: Scope, column: exp.Column) -> bool:
    first = column.parts[0].name.lower()
    if column.table and first in scope.named:
        return True
    return any(first in source.columns or (STAR in source.columns and not column.table) for source in scope.visible)


def _window_keys(window: exp.Expr, scope: Scope, keys: list[Value]) -> bool:
    """Add the keys of a window and of the named windows that it builds on. Return whether it is ordered."""
    chain = [window]
    while (base := chain[-1].args.get("alias")) and len(chain) <= len(scope.windows):
        alike = [named for named in scope.windows if named.name.lower() == base.name.lower()]
        if not alike:
            break
        chain.append(next((named for named in alike if display_name(named.this) == display_name(base)), alike[0]))
    for link in reversed(chain):
        parts = [link.args.get(key) for key in ("partition_by", "order", "spec")]
        found = values_in([parts[0], parts[1] and parts[1].expressions, parts[2]], scope)
        keys += found if link is window else [defined(key, link.name, "made", link, scope.context) for key in found]
    if len(chain) > 1 and scope.context.detailed:
        parts = [link.args.get(key) for link in chain[1:] for key in ("partition_by", "order", "spec")]
        digest, flags = digest_tree(parts, scope.context.meanings)
        keys.append(_bind(window.args["alias"], Value(flags=flags, digest=digest), scope))
    return any(link.args.get("order") for link in chain)


def _order(node: exp.Order, scope: Scope) -> Value:
    """Resolve the ORDER BY inside an aggregate's brackets."""
    values, keys = values_in(node.this, scope), values_in(node.expressions, scope)
    if isinstance(node.parent, functions.ORDERED_SET) and not values:
        return combine(keys)
    return combine([*values, as_key(keys)])


def _anonymous(node: exp.Anonymous, scope: Scope) -> Value | None:
    name, dialect = node.name.lower(), scope.context.dialect
    if name in functions.SET_RETURNING_NAMES or (name == "regexp_matches" and dialect.regexp_matches_gives_rows):
        return _set_returning(node, scope)
    if name == "values" and any(node.expressions) and dialect.values_function:
        inserted = exp.to_identifier("excluded"), node.expressions[0]
        return find(inserted, scope)
    return _call(node, scope) if functions.is_aggregate(node, scope.context.dialect) else _nested(node, scope)


def _set_returning(node: exp.Expr, scope: Scope) -> Value | None:
    if scope.clause not in ("select", "order") or isinstance(node.parent, exp.In):
        return None
    values = arguments(node, scope)
    is_struct = type(node.this) is exp.Struct or (type(node.this) is exp.Column and types.members(values[0].type))
    if not is_struct:
        scope.use("joins", values, node)
        scope.note("set-returning", node)
    return replace(combine(values), type=values[0].type if len(values) == 1 else None)


def _star(node: exp.Expr, scope: Scope) -> Value:
    """Resolve a `*` or `t.*` inside an expression."""
    if type(node) is exp.Star and not any(node.args.values()):
        call = node.parent
        if isinstance(call, exp.Count | exp.Bracket) or (call and functions.name_of(call).startswith("count")):
            return CONSTANT
    return _bind(node, row_of([field for _, field in star_columns(node, scope, value_of)], node), scope)


def _columns(node: exp.Expr, scope: Scope) -> Value:
    """Resolve a COLUMNS() outside a select item that repeats for each of its columns."""
    if scope.stand_ins and id(node) in scope.stand_ins:
        return _bind(node, scope.stand_ins[id(node)][0], scope)
    return _bind(node, row_of(matched_by(node, scope, value_of), node), scope)


def _pattern(node: exp.Expr, scope: Scope) -> Value | None:
    return _columns(node, scope) if is_column_set(node) else None


def _lambda(node: exp.Lambda, scope: Scope) -> Value:
    if _is_json_arrow(node, scope) and (column := find(node.expressions, scope)):
        _bind(node.expressions[0], column, scope)
        if access := nested.access_by_arrow(node):
            return structs.follow(node, access, column, scope, value_of)
        return combine([column, *values_in(node.this, scope)])
    return _with_parameters(node.expressions, [node.this], scope)


def _is_json_arrow(node: exp.Lambda, scope: Scope) -> bool:
    """Tell whether a lambda is really `payload -> 'key'`, which sqlglot misreads inside a call."""
    arrow, call = scope.context.dialect.arrow, node.parent
    if len(node.expressions) != 1 or node.args.get("colon") or call is None:
        return False
    if arrow != "either":
        return arrow == "json"
    is_first = node is next(call.iter_expressions(), None)
    return is_first or not functions.name_of(call).startswith(_HIGHER_ORDER)


def _comprehension(node: exp.Comprehension, scope: Scope) -> Value:
    names = [name for name in (node.expression, node.args.get("position")) if name]
    body = _with_parameters(names, [node.this, node.args.get("condition")], scope)
    return combine([body, *values_in(node.args.get("iterator"), scope)])


def _with_parameters(names: list[exp.Expr], body: list[exp.Expr | None], scope: Scope) -> Value:
    outside = scope.parameters
    scope.parameters = outside | {name.name.lower() for name in names}
    values = values_in(body, scope)
    scope.parameters = outside
    return combine(values)


def _dot(node: exp.Dot, scope: Scope) -> Value | None:
    if isinstance(node.expression, exp.Func):
        return _method_call(node, scope) if is_method_call(node, scope) else None
    if not (scope.context.in_receiver or scope.parameters):
        return _nested(node, scope)
    parts = []
    left: exp.Expr = node
    while type(left) is exp.Dot and type(left.expression) is exp.Identifier:
        parts.append(left.expression)
        left = left.this
    # sqlglot leaves a lambda's parameter as a bare identifier too.
    if not (scope.context.in_receiver or (type(left) is exp.Identifier and left.name.lower() in scope.parameters)):
        return _nested(node, scope)
    if type(left) is exp.Identifier:
        return _bind(node, value, scope) if (value := find([left, *reversed(parts)], scope)) else CONSTANT
    return combine(values_in(left, scope)) if parts else None


def is_method_call(node: exp.Dot, scope: Scope) -> bool:
    """Tell whether what comes before the function is a value, as in `x.lower()`, and not the function's schema."""
    method_calls, first = scope.context.dialect.method_calls, node.this
    if method_calls == "any function":
        return type(first) is not exp.Identifier or first.name.lower() not in ("main", "pg_catalog", "system")
    while type(first) is exp.Dot and type(first.expression) is exp.Identifier:
        first = first.this
    if type(first) is not exp.Identifier:
        return True
    if method_calls == "built-in types":
        return functions.name_of(node.expression) in functions.TSQL_METHODS
    return method_calls == "object types" and first is not node.this and bool(sources_named([first], scope))


def receiver_of(node: exp.Dot, scope: Scope) -> list[Value]:
    """Return the values before a method's dot. sqlglot takes those for a schema, and leaves them as identifiers."""
    scope.context.in_receiver += 1
    values = values_in(node.this, scope)
    scope.context.in_receiver -= 1
    return values


def _method_call(node: exp.Dot, scope: Scope) -> Value:
    name, values = functions.name_of(node.expression), receiver_of(node, scope)
    if name in functions.SET_RETURNING_NAMES:
        scope.use("joins", values, node)
        scope.note("set-returning", node.this)
    value = combine([*values, *values_in(node.expression, scope)])
    if name in functions.METHOD_AGGREGATES or functions.is_aggregate(node.expression, scope.context.dialect):
        scope.aggregate_count += 1
        return aggregated(value)
    return value


def _var(node: exp.Var | exp.Literal, scope: Scope) -> Value:
    """Resolve a unit of time that may be a column. sqlglot turns the column in `date_trunc(grain, x)` into a keyword,
    as it does with the string in `'day'`.
    """
    call, name = node.parent, node.name.lower()
    is_unit = node.arg_key == ("this" if type(call) is exp.Extract else "unit") and isinstance(call, exp.Func)
    if not is_unit or name in functions.DATE_PARTS or not name.isidentifier():
        return CONSTANT
    if any(name in source.columns for source in scope.visible) or (
        scope.context.dialect.date_units_are_values
        and not re.search(rf"'{name}'|\b{name}\s+from\b", scope.context.sql, re.IGNORECASE)
    ):
        return _bind(node, find([exp.to_identifier(name)], scope) or replace(CONSTANT, digest=name), scope)
    return CONSTANT


def _date_trunc(node: exp.DateTrunc, scope: Scope) -> Value | None:
    """Resolve the unit of a date's `date_trunc`, which sqlglot turns into a string even if it is a column."""
    unit = node.args.get("unit")
    value = _var(unit, scope) if type(unit) is exp.Literal else CONSTANT
    return None if value is CONSTANT else combine([value, *arguments(node, scope, "unit")])


def _identifier(node: exp.Identifier, scope: Scope) -> Value:
    """Resolve an identifier that may be a column. sqlglot leaves a column without its Column in the receiver of a
    method call, and in a pipe's AGGREGATE.
    """
    is_reference = scope.context.in_receiver or type(node.parent) in (exp.Group, exp.Ordered)
    value = find([node], scope) if is_reference else None
    return _bind(node, value, scope) if value else replace(CONSTANT, digest=node.name.lower())


def _positional(node: exp.Expr, scope: Scope) -> Value | None:
    if scope.context.variable and (value := scope.context.variable("@" + node.name.lower())):
        return value
    if not node.name.isdigit() or (type(node) is exp.Parameter and not scope.context.dialect.dollar_positions):
        return None
    return _bind(node, by_position(int(node.name), scope.visible, node, scope), scope)


def _dynamic_identifier(node: exp.Expr, scope: Scope) -> Value:
    """Resolve snowflake's IDENTIFIER('name'), or IDENTIFIER($variable), which may name any column."""
    if node.this.is_string:
        parts = [exp.to_identifier(part.strip('"'), quoted=part.startswith('"')) for part in node.name.split(".")]
        if value := find(parts, scope):
            return _bind(node, value, scope)
    row = row_of([field for source in scope.visible for field in source.relation.fields], node)
    return _bind(node, with_new_digest(row, node.sql()), scope)


def _named_argument(node: exp.Expr, scope: Scope) -> Value | None:
    is_name = type(node.this) is exp.Identifier or (
        type(node.this) is exp.Column and type(node.parent) is not exp.Struct
    )
    return combine(values_in(node.expression, scope)) if is_name else None


def _collate(node: exp.Collate, scope: Scope) -> Value:
    return combine(values_in(node.this, scope))


class _Handlers(dict[type, Handler | None]):
    """By exact type. A type that has not been met yet is sorted by what it inherits from."""

    def __missing__(self, kind: type) -> Handler | None:
        handler: Handler | None = None
        if not issubclass(kind, exp.Expr):
            handler = lambda _node, _scope: CONSTANT  # noqa: E731
        elif issubclass(kind, exp.Query):
            handler = _subquery
        elif issubclass(kind, exp.AggFunc):
            handler = _call
        elif issubclass(kind, functions.SET_RETURNING):
            handler = _set_returning
        self[kind] = handler
        return handler


_LEAVES = frozenset({type(None), str, bool, int, exp.Literal, exp.DataType, exp.Null, exp.Boolean})
_SPECIAL_NODES: dict[type, Handler | None] = {
    **dict.fromkeys([*nested.READERS, *nested.BUILDERS], _nested),
    **dict.fromkeys([*_WRAPPERS, exp.List], _call),
    **dict.fromkeys([exp.Star, exp.Column], _star),
    **dict.fromkeys([exp.PositionalColumn, exp.Parameter], _positional),
    **dict.fromkeys([exp.Kwarg, exp.PropertyEQ], _named_argument),
    **dict.fromkeys([exp.Like, exp.ILike, exp.SimilarTo, exp.Glob], _pattern),
    exp.Anonymous: _anonymous,
    exp.Collate: _collate,
    exp.Columns: _columns,
    exp.Comprehension: _comprehension,
    exp.DateTrunc: _date_trunc,
    exp.Dot: _dot,
    exp.DynamicIdentifier: _dynamic_identifier,
    exp.Exists: _exists,
    exp.Identifier: _identifier,
    exp.In: _in,
    exp.Lambda: _lambda,
    exp.NextValueFor: lambda _node, _scope: Value(flags=COMPUTED | VOLATILE),
    exp.Order: _order,
    exp.Var: _var,
}
_HANDLERS = _Handlers(_SPECIAL_NODES)
