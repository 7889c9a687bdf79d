"""Resolves a query to the relation that it gives: SELECT, WITH, and the brackets and clauses around them."""

from __future__ import annotations

import functools
from collections.abc import Callable

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.clauses import resolve_clauses
from headwater.lineage.resolve.dml import write
from headwater.lineage.resolve.fields.parts import without_parts
from headwater.lineage.resolve.from_clause.items import add_aliased, add_from, add_source, distinctly_named, pivot_all
from headwater.lineage.resolve.from_clause.pivots import match_recognize, pivoted
from headwater.lineage.resolve.from_clause.table_functions import values_relation
from headwater.lineage.resolve.marks import defined, defined_field
from headwater.lineage.resolve.resolved import (
    STAR,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    combine,
    digest_of,
    row_sets,
    spread_of,
    with_warning,
)
from headwater.lineage.resolve.scope import Cte, Scope, with_new_digest
from headwater.lineage.resolve.select_list import declare_aliases, select_list
from headwater.lineage.resolve.set_operations import set_operation
from headwater.lineage.resolve.stars import star_of
from headwater.lineage.resolve.tables import with_column_names, with_star_warning
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning
from headwater.sql.parsing.parser_fixes import STAGE_PREFIX
from headwater.sql.text import SqlError

MAX_COLUMNS = 5000
_MAX_REPEATS = 20_000
_TRAILING_CLAUSES = ("order", "limit", "offset", "where", "sample", "sort", "cluster", "distribute", "settings", "for_")


def resolve(node: exp.Expr, outer: Scope, existence: bool = False) -> ResolvedRelation:
    """Return the relation that a query gives. With `existence`, all that counts is whether it has a row."""
    if type(node) is exp.Select:
        _check_width(len(node.expressions), node)
        relation = _select(node, outer, existence)
    else:
        relation = _compound(node, with_ctes(node, outer), existence)
    _check_width(len(relation.fields), node)
    return relation


def _check_width(columns: int, node: exp.Expr) -> None:
    if columns > MAX_COLUMNS:
        message = f"this query has {columns:,} columns, more than the limit of {MAX_COLUMNS:,}"
        raise SqlError(message, span_of(next(iter(node.expressions), node)), "split the table in two")


def _select(node: exp.Expr, outer: Scope, existence: bool, around: exp.Expr | None = None) -> ResolvedRelation:
    """Resolve one SELECT. `around` is a bracket whose ORDER BY can see this query's FROM."""
    args, context = node.args, outer.context
    scope = Scope(context, with_ctes(node, outer), windows=args.get("windows") or ())
    if context.dialect.aliases_are_global:
        declare_aliases(_scalar_ctes(node), scope)
    if context.dialect.aliases_in_on and args.get("joins") and args.get("from_"):
        # An ON may use a select alias, where no column has the name.
        declare_aliases(
            [(item.args["alias"], item.this) for item in node.expressions if type(item) is exp.Alias], scope
        )
        add_from(args["from_"].this, args["joins"], args.get("laterals") or (), scope)
        scope.aliases, scope.later_aliases = {}, None
    elif source := args.get("from_"):
        add_from(source.this, args.get("joins") or (), args.get("laterals") or (), scope)
    else:
        scope.joined = True
        for lateral in args.get("laterals") or ():
            add_source(lateral, scope)
    if args.get("pivots"):
        pivot_all(args["pivots"], scope)
    if match := args.get("match"):
        matched, scope = match_recognize(match, scope), Scope(context, scope.outer, windows=scope.windows)
        add_aliased(matched, match, scope)
    relation, ungrouped = select_list(node, scope)
    for star in filter(star_of, node.expressions) if any(s.relation.spread for s in scope.visible) else ():
        sources = scope.named.get(star.table.lower(), []) if type(star) is exp.Column else scope.visible
        relation.spread = spread_of([relation, *(source.relation for source in sources)])
    resolve_clauses(args, node, relation.fields, ungrouped, scope, existence)
    if around is not None:
        resolve_clauses(_trailing_clauses(around), around, relation.fields, [], scope, existence)
    if context.detailed and (text := context.select_spans().select(node)) and text.spelling:
        scope.note("spelling", text.spelling)
    scope.finish()
    if type(node.parent) is exp.CTE and node.parent.alias.startswith(STAGE_PREFIX):
        relation.carried = scope.named
    return relation


def _scalar_ctes(node: exp.Expr | None) -> list[tuple[exp.Expr, exp.Expr]]:
    """Return clickHouse's `WITH expression AS name`, here and in the queries around."""
    found: list[exp.Expr] = []
    while node is not None:
        found += node.args["with_"].expressions if node.args.get("with_") else []
        node = node.parent if not isinstance(node.parent, exp.CTE) or not node.parent.args.get("scalar") else None
    return [(cte.args["alias"].this, cte.this) for cte in reversed(found) if cte.args.get("scalar")]


def _compound(
    node: exp.Expr, scope: Scope, existence: bool, on_anchor: Callable[[ResolvedRelation], None] | None = None
) -> ResolvedRelation:
    """Resolve any query that is not a plain SELECT."""
    context = scope.context
    has_clauses = any(map(node.args.get, _TRAILING_CLAUSES))
    branches: list[ResolvedRelation] = []
    if isinstance(node, exp.SetOperation):
        relation, branches = set_operation(node, scope, existence, on_anchor)
        relation.spread = spread_of(branches)
    elif isinstance(node, exp.Subquery) and node.args.get("order") and type(node.this) is exp.Select:
        return _select(node.this, scope, False, node)
    elif isinstance(node, exp.Subquery | exp.Paren):
        relation = resolve(node.this, scope, existence and not has_clauses)
    elif isinstance(node, exp.Values):
        relation = values_relation(node, scope)
    elif isinstance(node, exp.Pivot | exp.Table | exp.Unnest):
        inner = Scope(context, scope)
        add_source(node.this if isinstance(node, exp.Pivot) else node, inner)
        fields = [with_star_warning(f, node) if f.name == STAR else f for s in inner.visible for f in s.relation.fields]
        if not isinstance(node, exp.Pivot):
            fields = [defined_field(field, "star", node, context) for field in fields]
        relation = pivoted(node, inner) if isinstance(node, exp.Pivot) else ResolvedRelation(fields, inner.finish())
        has_clauses = has_clauses and isinstance(node, exp.Pivot)
    elif isinstance(node, exp.Insert | exp.Update | exp.Delete | exp.Merge):
        return write(node, scope).returned
    else:
        return _not_understood(node, scope)
    return _with_clauses(node, relation, branches, scope) if has_clauses else relation


def _trailing_clauses(node: exp.Expr) -> dict[str, exp.Expr]:
    return {key: node.args[key] for key in _TRAILING_CLAUSES if node.args.get(key)}


def _with_clauses(
    node: exp.Expr, relation: ResolvedRelation, branches: list[ResolvedRelation], outer: Scope
) -> ResolvedRelation:
    """Resolve oRDER BY and LIMIT after a set operation or a bracket. They may use the names that any branch has."""
    known = relation.index()
    hidden = {
        theirs.name.lower(): replace(theirs, value=ours.value)
        for branch in branches[1:]
        for ours, theirs in zip(relation.fields, branch.fields, strict=False)
        if theirs.name.lower() not in known
    }
    scope = Scope(outer.context, outer)
    anything = combine(
        [field.value for field in relation.fields], digest=digest_of(*(f.value.digest for f in relation.fields))
    )
    source = scope.add(ResolvedRelation(relation.fields, relation.rows, hidden=list(hidden.values()), loose=anything))
    for key in ("order", "where"):
        for column in node.args[key].find_all(exp.Column) if node.args.get(key) else ():
            if column.table and column.find_ancestor(exp.Query) is node:
                scope.named[column.table.lower()] = [source]
    resolve_clauses(_trailing_clauses(node), node, relation.fields, [], scope, False)
    return ResolvedRelation(relation.fields, scope.finish(), loose=relation.loose, spread=relation.spread)


def _not_understood(node: exp.Expr, scope: Scope) -> ResolvedRelation:
    """Resolve an unknown construct where a query should be. It depends on all of every table that it names."""
    inner = Scope(scope.context, scope, joined=True)
    for table in node.find_all(exp.Table):
        add_source(table, inner)
    inner.note("unknown", node)
    fields = [field for source in inner.visible for field in source.relation.fields]
    warning = LineageWarning(
        "unknown_construct", f"the columns of this {node.key.upper()} are not known", span_of(node)
    )
    value = with_warning(combine([field.value for field in fields], digest="unknown"), warning)
    return ResolvedRelation([RelationField(STAR, STAR, value)], inner.finish())


def with_ctes(node: exp.Expr, outer: Scope, before: exp.Expr | None = None) -> Scope:
    """Return the scope that has the CTEs of `node`, or those `before` one of them.

    They are resolved in order, so that a chain needs no recursion.
    """
    clause = node.args.get("with_")
    if not clause:
        return outer
    ctes: dict[str, Cte] = {}
    scope, key = Scope(outer.context, outer, ctes=ctes), outer.context.dialect.key
    named = [(key(cte.args["alias"].this), cte) for cte in clause.expressions if not cte.args.get("scalar")]
    is_recursive = bool(clause.args.get("recursive"))
    if is_recursive and outer.context.dialect.recursive_ctes_see_later_ones:
        for name, definition in named:
            ctes[name] = Cte()
            ctes[name].define = functools.partial(_define, ctes[name], definition, scope, True)
        for cte in ctes.values():
            if cte.define:
                cte.define()
        return scope
    for name, definition in named:
        if definition is before:
            break
        ctes[name] = Cte()
        _define(ctes[name], definition, scope, is_recursive or not outer.context.dialect.recursion_needs_keyword)
    return scope


def _define(cte: Cte, definition: exp.Expr, scope: Scope, may_recurse: bool) -> None:
    """Resolve one CTE. A recursive one is resolved again until its lineage stops growing."""
    cte.define, cte.name = None, definition.args["alias"].this
    context, names, body = scope.context, definition.args["alias"].columns, definition.this
    while may_recurse and type(body) is exp.Subquery and not any(map(body.args.get, (*_TRAILING_CLAUSES, "with_"))):
        body = body.this

    def bind(relation: ResolvedRelation) -> None:
        cte.relation = distinctly_named(with_column_names(relation, names, context), scope)

    if not (may_recurse and isinstance(body, exp.SetOperation)):
        bind(resolve(body, scope))
        return
    bind(_compound(body, with_ctes(body, scope), False, lambda anchor: bind(_whole(_with_numbered_digests(anchor)))))
    if not cte.was_read or cte.relation is None:
        return
    cte.relation = _whole(cte.relation)
    known = None
    while (grown := _recursion_state(cte.relation)) != known:
        known = grown
        context.repeats += 1
        if context.repeats > _MAX_REPEATS:
            raise SqlError("recursive CTEs are nested too deeply to follow", span_of(definition.args["alias"]))
        bind(_whole(_compound(body, with_ctes(body, scope), False, None)))
    cte.relation = _finish_recursive_cte(cte.relation, definition, scope)


def _whole(relation: ResolvedRelation) -> ResolvedRelation:
    """Forget the parts of a recursion's columns. One field may feed another, and a path may grow without end."""
    return relation.with_fields([replace(field, value=without_parts(field.value)) for field in relation.fields])


def _with_numbered_digests(anchor: ResolvedRelation) -> ResolvedRelation:
    """Give each column of the anchor its own digest.

    Columns that start alike may part in later rounds, so the digests must tell which of them a step reads.
    """
    return anchor.with_fields([replace(f, value=with_new_digest(f.value, str(n))) for n, f in enumerate(anchor.fields)])


def _recursion_state(relation: ResolvedRelation) -> list[object]:
    """Return all that can grow from one round of a recursion to the next."""
    reach: list[object] = []
    for field in relation.fields:
        value = field.value
        own = row_sets(value.own or ResolvedRows())
        reach.append((value.origins, value.aggregates, value.window, value.flags, own.roles, own.tables, own.flags))
    return reach


def _finish_recursive_cte(relation: ResolvedRelation, definition: exp.Expr, scope: Scope) -> ResolvedRelation:
    """Return a recursive CTE, with what SEARCH, CYCLE and USING KEY add.

    A column may depend on any other after enough rounds, so the digest of the rows takes in all the columns.
    """
    inner = Scope(scope.context, scope)
    inner.add(relation)
    search = definition.parent.args.get("search") if definition.parent else None
    keys = [key.name.lower() for key in definition.args.get("key_expressions") or ()]
    inner.use("group_by", [field.value for key in keys for field in relation.index().get(key, ())], definition)
    inner.note("recursive", [field.value.digest for field in relation.fields], keys, search)
    fields = list(relation.fields)
    if search:
        tracked = combine([field.value for field in relation.index().get(search.this.name.lower(), fields)])
        if search.args.get("kind") == "CYCLE":
            inner.use("filters", [tracked], search)
        added = [name.name.lower() for name in (search.expression, search.args.get("using")) if name]
        fields += [
            RelationField(
                name,
                scope.context.dialect.key_of_text(name),
                defined(with_new_digest(tracked, name), name, "made", search, scope.context),
            )
            for name in added
        ]
    return ResolvedRelation(fields, inner.finish())
