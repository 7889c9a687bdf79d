"""INSERT, UPDATE, DELETE and MERGE: which columns they write, and with what."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from headwater.errors import did_you_mean
from headwater.lineage.resolve.clauses import resolve_clauses
from headwater.lineage.resolve.expressions import value_of, values_in
from headwater.lineage.resolve.fields.parts import is_built, without_parts
from headwater.lineage.resolve.from_clause.items import add_from, add_source, table_parts, table_path
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.references import fields_named, find, in_sources, no_column_message
from headwater.lineage.resolve.resolved import (
    STAR,
    FromItem,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    combine,
    one_of,
    with_own_rows,
    with_warning,
)
from headwater.lineage.resolve.scope import Scope
from headwater.lineage.resolve.select_list import select_list
from headwater.lineage.resolve.tables import with_column_names, with_star_warning
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning
from headwater.sql.columns import ColumnMap


class ColumnWrite(Struct, frozen=True):
    """What a statement does to a table."""

    target: tuple[str, ...]
    written: ResolvedRelation
    """The columns that get values, in order of first mention, and what picks the rows."""
    changes_rows: bool
    """Whether it can add or remove rows."""
    returned: ResolvedRelation


def write(node: exp.Expr, outer: Scope) -> ColumnWrite:
    """Resolve a statement that writes a table."""
    scope = Scope(outer.context, outer, joined=True)
    table = target_of(node)
    if isinstance(node, exp.Insert):
        fields = _insert(node, table, scope)
    elif isinstance(node, exp.Merge):
        fields = _merge(node, scope)
    else:
        fields = _update_or_delete(node, table, scope)
    if (returning := node.args.get("returning")) and returning.args.get("into"):
        message = "what this statement returns INTO another place is not traced"
        scope.own_rows.warning = LineageWarning("unknown_construct", message, span_of(returning))
    written = ResolvedRelation(_merge_repeated(fields, scope), scope.finish())
    actions = [when.args["then"] for when in node.args["whens"].expressions] if isinstance(node, exp.Merge) else [node]
    changes_rows = not all(isinstance(action, exp.Update) for action in actions)
    return ColumnWrite(table_parts(table_path(table)), written, changes_rows, _returned(node, table, written, scope))


def target_of(node: exp.Expr) -> exp.Expr:
    """Return the table that a statement writes.

    In T-SQL and MySQL the statement may call it by an alias from its FROM.
    """
    table: exp.Expr = next(iter(node.args.get("tables") or ()), None) or node.this
    if isinstance(table, exp.Schema):
        table = table.this
    if isinstance(node, exp.Update | exp.Delete):
        first = node.args["from_"].this if node.args.get("from_") else node.this
        others = [first, *(join.this for join in first.args.get("joins") or ())] if first else []
        assigned = next((item.this for item in node.expressions if isinstance(item.this, exp.Column)), None)
        is_joined_update = assigned is not None and assigned.table and table.args.get("joins")
        name = (assigned.table if assigned and is_joined_update else table.name).lower()
        if is_joined_update or not (table.args.get("alias") or table.args.get("db")):
            return next((t for t in others if isinstance(t, exp.Table) and t.alias_or_name.lower() == name), table)
    return table


def _merge_repeated(fields: Sequence[RelationField], scope: Scope) -> list[RelationField]:
    by_name: dict[str, list[RelationField]] = {}
    for field in fields:
        by_name.setdefault(field.key, []).append(field)
    return [
        replace(same[0], value=one_of([f.value for f in same], scope.context.detailed)) for same in by_name.values()
    ]


def _named(name: exp.Expr, value: Value, target: FromItem, scope: Scope) -> RelationField:
    if not fields_named(name, [target], scope) and STAR not in target.columns:
        hint = did_you_mean(name.name, [field.name for field in target.relation.fields])
        scope.context.report("unknown_column", no_column_message([target], name), name, hint)
    return RelationField(display_name(name), scope.context.dialect.key(name), value)


def _insert(node: exp.Expr, table: exp.Expr, scope: Scope) -> list[RelationField]:
    context, args = scope.context, node.args
    existing = context.table_of(table_parts(table_path(table)), table)
    alias = table.args.get("alias")
    target = FromItem(existing, existing.index(), alias and alias.this, table_path(table))
    query = args.get("expression") or args.get("source")
    if not query:
        return []
    source = context.resolve(query, scope)
    scope.own_rows.parents.append(source.rows)
    partition = table.args.get("partition") or args.get("partition")
    parts = partition.expressions if isinstance(partition, exp.Partition) else []
    fixed = [_named(p.this.this, value_of(p.expression, scope), target, scope) for p in parts if isinstance(p, exp.EQ)]
    names = node.this.expressions if isinstance(node.this, exp.Schema) else alias.columns if alias else []
    if args.get("by_name"):
        fields = list(source.fields)
    else:
        fields = match_by_position(source, names, target, [field.name.lower() for field in fixed], table, scope)
    if fixed:
        fields = [*fixed, *fields] if names else sorted([*fields, *fixed], key=_position_in(existing))
    conflict = args.get("conflict")
    if conflict and (conflict.expressions or conflict.args.get("conflict_keys")):
        scope.add(existing, target.alias, target.path)
        incoming = ResolvedRelation(fields, source.rows, loose=combine([]))
        for name in ("excluded", query.alias.lower()):
            scope.named[name] = [FromItem(incoming, incoming.index())]
        keys = [key.this if isinstance(key, exp.Ordered) else key for key in conflict.args.get("conflict_keys") or ()]
        matched = [in_sources(key.this, scope.named["excluded"], scope) for key in keys if type(key) is exp.Column]
        scope.use("joins", [*values_in(keys, scope), *filter(None, matched)], conflict)
        scope.use("filters", values_in(conflict.args.get("where"), scope), conflict)
        fields += _assignments(conflict.expressions, target, scope)
    return fields


def _position_in(table: ResolvedRelation) -> Callable[[RelationField], int]:
    order = ColumnMap({field.name: position for position, field in enumerate(table.fields)})
    return lambda field: order.get(field.name, len(order))


def match_by_position(
    source: ResolvedRelation,
    names: Sequence[exp.Expr],
    target: FromItem,
    skipped: Sequence[str],
    node: exp.Expr,
    scope: Scope,
) -> list[RelationField]:
    """Return the source's columns under the names of the target's, by position."""
    if not names and STAR in target.columns:
        message = f"the columns of {target.relation.table} are not known, so the query's own names are used"
        warning = LineageWarning("unknown_star", message, span_of(node), "list the columns after the table's name")
        return [replace(field, value=with_warning(field.value, warning)) for field in source.fields]
    if names:
        for name in names:
            _named(name.this if isinstance(name, exp.Column | exp.ColumnDef) else name, combine([]), target, scope)
    else:
        columns = [field.name for field in target.relation.fields if field.name.lower() not in skipped]
        columns = columns if STAR in source.index() else columns[: len(source.fields)]
        names = [exp.to_identifier(name, quoted=True) for name in columns]
    if len(source.fields) > len(names) and STAR not in source.index():
        scope.context.report("invalid", f"{len(source.fields)} values are written to {len(names)} columns", node)
    names = [name.this if isinstance(name, exp.Column) else name for name in names]
    fields = with_column_names(source, names, scope.context).fields
    return [replace(f, key=scope.context.dialect.key_of_text(f.name), value=_as_written(f.value)) for f in fields]


def _as_written(value: Value) -> Value:
    """Forget a struct's members, since the column that it is written to may have other names for them."""
    return without_parts(value) if is_built(value) else value


def _assignments(items: Sequence[exp.Expr], target: FromItem, scope: Scope) -> list[RelationField]:
    fields = []
    for item in items:
        if not isinstance(item, exp.EQ):
            continue
        left, right = item.this, item.expression
        columns = left.expressions if isinstance(left, exp.Tuple) else [left.unnest()]
        if len(columns) > 1 and isinstance(right, exp.Query):
            relation = scope.context.resolve(right, scope)
            names = [column.this for column in columns]
            values = [
                with_own_rows(field.value, relation.rows)
                for field in with_column_names(relation, names, scope.context).fields
            ]
        elif len(columns) > 1 and len(right.expressions) == len(columns):
            values = [value_of(part, scope) for part in right.expressions]
        else:
            values = [value_of(right, scope)] * len(columns)
        fields += [
            _assigned(column, _as_written(value), target, scope) for column, value in zip(columns, values, strict=False)
        ]
    return fields


def _assigned(left: exp.Expr, value: Value, target: FromItem, scope: Scope) -> RelationField:
    """Return the column that an assignment writes. Setting one element or field keeps the rest of the old value."""
    column = left if isinstance(left, exp.Column) else left.find(exp.Column, bfs=False)
    if type(left) is exp.Parameter:
        message = f"what @{left.name} is given here is not traced to where it is used"
        value = with_warning(value, LineageWarning("unknown_construct", message, span_of(left)))
    if column is None:
        return RelationField(display_name(left), scope.context.dialect.key(left), value)
    parts = column.parts
    while len(parts) > 1 and (parts[0].name.lower() in scope.named or parts[0].name.lower() not in target.columns):
        parts = parts[1:]
    if column is not left or len(parts) > 1:
        value = combine([value, *values_in(left, scope)])
    if any(source is not target for source in scope.named.get(column.table.lower(), ())) and find(column.parts, scope):
        return RelationField(display_name(parts[0]), scope.context.dialect.key(parts[0]), value)
    return _named(parts[0], value, target, scope)


def _source_for(table: exp.Expr, scope: Scope) -> FromItem:
    sources = scope.named.get(table.alias_or_name.lower()) or scope.visible
    return sources[0]


def _update_or_delete(node: exp.Expr, table: exp.Expr, scope: Scope) -> list[RelationField]:
    args = node.args
    others = [args["from_"].this] if args.get("from_") else list(args.get("using") or ())
    is_restated = table is not node.this and args.get("from_")
    for source in (others or [table]) if is_restated or not node.this else [node.this, *others]:
        add_source(source, scope)
    for join in args.get("joins") or ():
        add_source(join.this, scope)
        scope.use("joins", values_in(join.args.get("on"), scope), join)
    scope.clause = "set"
    fields = _assignments(node.expressions, _source_for(table, scope), scope)
    resolve_clauses({key: args.get(key) for key in ("where", "order", "limit")}, node, [], [], scope, False)
    return fields


def _merge(node: exp.Expr, scope: Scope) -> list[RelationField]:
    args = node.args
    add_from(node.this.this if isinstance(node.this, exp.Schema) else node.this, (), (), scope)
    add_source(args["using"], scope)
    target, incoming = scope.visible[0], scope.visible[1:]
    scope.clause = "set"
    scope.use("joins", values_in(args.get("on"), scope), args.get("on") or node)
    for name in args.get("using_cond") or ():
        keys = [in_sources(name, side, scope) for side in ([target], incoming)]
        scope.use("joins", [key for key in keys if key], name)
    arriving = ResolvedRelation(
        [with_star_warning(f, node) if f.name == STAR else f for s in incoming for f in s.relation.fields],
        ResolvedRows(),
    )
    fields: list[RelationField] = []
    for when in args["whens"].expressions:
        # A row that did not match has only one side, and that settles whose a bare name is.
        scope.visible = (
            [target, *incoming] if when.args.get("matched") else [target] if when.args.get("source") else incoming
        )
        action = when.args["then"]
        conditions = [when.args.get("condition"), action.args.get("where")]
        scope.use("filters", values_in(conditions, scope), when)
        if isinstance(action, exp.Update | exp.Insert):
            fields += _merge_action(action, target, arriving, scope)
    scope.visible = [target, *incoming]
    return fields


def _merge_action(action: exp.Expr, target: FromItem, arriving: ResolvedRelation, scope: Scope) -> list[RelationField]:
    columns = action.this.expressions if isinstance(action.this, exp.Tuple) else []
    by_name = any(type(part) is exp.Star for part in (action.this, *action.expressions)) or any(
        column.alias.lower() == "name" for column in columns
    )
    if by_name and (STAR in target.columns or scope.context.dialect.merge_star_takes_source):
        return list(arriving.fields)
    if by_name:
        source = [FromItem(arriving, arriving.index())]
        found = [(f, in_sources(exp.to_identifier(f.name, quoted=True), source, scope)) for f in target.relation.fields]
        return [RelationField(field.name, field.key, value) for field, value in found if value]
    if action.expressions:
        return _assignments(action.expressions, target, scope)
    if isinstance(row := action.args.get("expression"), exp.Expr):
        cells = row.expressions if isinstance(row, exp.Tuple) else [row]
        arriving = ResolvedRelation(
            [RelationField(cell.name, cell.name, value_of(cell, scope)) for cell in cells], ResolvedRows()
        )
    return match_by_position(arriving, columns, target, (), action, scope)


def _returned(node: exp.Expr, table: exp.Expr, written: ResolvedRelation, scope: Scope) -> ResolvedRelation:
    """Return what RETURNING gives, which sees the values as they are after the write."""
    returning = node.args.get("returning")
    if not returning or not isinstance(node.parent, exp.CTE):
        return ResolvedRelation([], written.rows)
    path, alias = table_path(table), table.args.get("alias")
    existing, new = scope.context.table_of(table_parts(path), table), written.index()
    fields = [*(new.get(f.name.lower(), [f])[0] for f in existing.fields)]
    if (conflict := node.args.get("conflict")) and conflict.expressions:
        # A row that is updated instead keeps its stored values where none is assigned.
        fields = _merge_repeated([*fields, *existing.fields], scope)
    fields += [field for field in written.fields if field.name.lower() not in existing.index()]
    inner = Scope(scope.context, scope)
    inner.add(ResolvedRelation(fields, written.rows), alias and alias.this, path)
    relation, _ = select_list(returning, inner)
    inner.note("write", node)
    inner.finish()
    return relation


def conditional_inserts(node: exp.Expr, outer: Scope) -> list[ColumnWrite]:
    """Return a write for each target of INSERT ALL, INSERT FIRST or Hive's FROM ... INSERT ... INSERT."""
    context, writes = outer.context, []
    query = node.args["source"]
    earlier: list[Value] = []
    condition: list[Value] = []
    for branch in node.expressions:
        insert = branch.this if isinstance(branch, exp.ConditionalInsert) else branch
        scope, table = Scope(context, outer), target_of(insert)
        add_source(query, scope)
        if branch.args.get("else_") or branch.args.get("expression"):
            condition = values_in(branch.args.get("expression"), scope)
            is_exclusive = branch.args.get("else_") or str(node.args.get("kind")).upper() == "FIRST"
            earlier, condition = [*earlier, *condition], [*condition, *(earlier if is_exclusive else ())]
        scope.use("filters", condition, branch)
        parts = table_parts(table_path(table))
        existing = context.table_of(parts, table)
        source = context.resolve(insert.expression, scope) if insert.expression else scope.visible[0].relation
        scope.own_rows.parents.append(source.rows)
        names = insert.this.expressions if isinstance(insert.this, exp.Schema) else []
        fields = match_by_position(source, names, FromItem(existing, existing.index()), (), table, scope)
        writes.append(
            ColumnWrite(parts, ResolvedRelation(fields, scope.finish()), True, ResolvedRelation([], ResolvedRows()))
        )
    return writes
