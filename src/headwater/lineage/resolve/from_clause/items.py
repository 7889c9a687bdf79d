"""The FROM clause: tables, subqueries and the joins between them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from headwater.errors import did_you_mean
from headwater.lineage.resolve.expressions import arguments, value_of, values_in
from headwater.lineage.resolve.from_clause.pivots import pivoted
from headwater.lineage.resolve.from_clause.table_functions import (
    add_array_path,
    add_table_function,
    semantic_view,
    values_relation,
)
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.marks import defined, referred
from headwater.lineage.resolve.references import fields_named, find, in_sources, no_column_message
from headwater.lineage.resolve.resolved import (
    STAR,
    FromItem,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    combine,
    digest_of,
    spread_of,
    with_warning,
)
from headwater.lineage.resolve.rows import row_of
from headwater.lineage.resolve.scope import NamedTable, Scope, with_new_digest
from headwater.lineage.resolve.tables import with_column_names, with_star_warning
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning
from headwater.sql.parsing.mends import USING_ALIAS

_STRUCTURE = frozenset({"this", "db", "catalog", "alias", "joins", "laterals", "pivots"})
_JOIN_WORDS = ("on", "using", "kind", "side", "method", "match_condition", "nearest", "pivots")
"""A join that has none of these is a comma."""
_FILTERING = ("SEMI", "ANTI")
_JOIN_STRUCTURE = frozenset({"this", "using", "kind", "side", "method", "pivots", "hint"})


def add_from(first: exp.Expr, joins: Sequence[exp.Expr], laterals: Sequence[exp.Expr], scope: Scope) -> None:
    """Add the tables of a FROM clause to the scope, with its joins and laterals."""
    scope.joined = scope.joined or bool(joins or laterals)
    start = len(scope.visible)
    add_source(first, scope)
    for lateral in laterals:
        add_source(lateral, scope)
    _add_joins(joins, start, scope)


def add_source(node: exp.Expr, scope: Scope) -> None:
    """Add one FROM item to the scope, with what is attached to it."""
    args, start = node.args, len(scope.visible)
    joins, laterals, pivots = args.get("joins"), args.get("laterals"), args.get("pivots")
    if joins or laterals:
        scope.joined = True
    if pivots:
        inner = Scope(scope.context, scope)
        _add_plain(node, inner)
        _add_pivots(pivots, inner, scope)
    else:
        _add_plain(node, scope)
    for lateral in laterals or ():
        add_source(lateral, scope)
    if joins:
        _add_joins(joins, start, scope)


def _add_pivots(pivots: Sequence[exp.Expr], inner: Scope, scope: Scope) -> None:
    names = [source.alias or source.path[-1] for source in inner.visible if source.alias or source.path]
    for pivot in pivots:
        relation, name = pivoted(pivot, inner), names[0] if names else None
        inner = scope if pivot is pivots[-1] else Scope(scope.context, scope)
        add_aliased(relation, pivot, inner, name)


def pivot_all(pivots: Sequence[exp.Expr], scope: Scope) -> None:
    """Put a PIVOT over everything that the FROM has so far."""
    inner = replace(scope)
    scope.visible, scope.named, scope.rows, scope.notes = [], {}, None, []
    _add_pivots(pivots, inner, scope)


def add_aliased(relation: ResolvedRelation, node: exp.Expr, scope: Scope, name: exp.Expr | None = None) -> FromItem:
    """Add a relation to the scope under the alias that `node` has, if any."""
    alias = node.args.get("alias")
    if alias is None:
        return scope.add(relation, name)
    return scope.add(_as_aliased(relation, alias, scope), alias.this or name)


def _as_aliased(relation: ResolvedRelation, alias: exp.TableAlias, scope: Scope) -> ResolvedRelation:
    return (
        distinctly_named(with_column_names(relation, alias.columns, scope.context), scope)
        if alias.columns
        else relation
    )


def _add_plain(node: exp.Expr, scope: Scope) -> None:
    kind, inner = type(node), node.args.get("this")
    if kind is exp.Table:
        _add_table(node, scope)
    elif kind is exp.Subquery and not _is_query(inner):
        _add_bracketed(node, scope)
    elif kind is exp.Subquery or isinstance(node, exp.Query):
        sees_neighbours = scope.context.dialect.subqueries_are_lateral or not scope.visible
        around = scope if sees_neighbours else Scope(scope.context, scope.outer, ctes=scope.ctes)
        add_aliased(distinctly_named(scope.context.resolve(node, around), scope), node, scope)
    elif kind is exp.Values:
        add_aliased(values_relation(node, scope), node, scope)
    elif kind is exp.Lateral and isinstance(inner, exp.Subquery | exp.Values):
        scope.note("lateral", node.args.get("cross_apply"), node.args.get("outer"))
        add_aliased(scope.context.resolve(inner, scope), node if node.args.get("alias") else inner, scope)
    elif kind in (exp.Lateral, exp.TableFromRows) and inner:
        scope.note("lateral", node.args.get("cross_apply"), node.args.get("outer"), node.args.get("sample"))
        add_table_function(node, inner, scope)
    elif kind is exp.Final and inner:
        scope.note("final")
        add_source(inner, scope)
    elif kind is exp.TableAlias and inner:
        scope.add(_named_table([inner], node, scope), None, [inner])
    else:
        add_table_function(node, node, scope)


def _is_query(node: object) -> bool:
    """Tell whether brackets hold a query, as opposed to a table or a join."""
    while type(node) is exp.Subquery and not node.args.get("joins") and not node.args.get("alias"):
        node = node.this
    return type(node) not in (exp.Table, exp.Subquery, exp.Unnest, exp.Lateral) and not (
        type(node) is exp.Values and (node.args.get("joins") or node.args.get("alias"))
    )


def _add_bracketed(node: exp.Expr, scope: Scope) -> None:
    start = len(scope.visible)
    scope.note("(")
    add_source(node.this, scope)
    scope.note(")", node.args.get("sample"))
    if alias := node.args.get("alias"):
        relation = _side_by_side(scope.visible[start:], None)
        relation = with_column_names(distinctly_named(relation, scope), alias.columns, scope.context)
        scope.visible[start:] = [FromItem(relation, relation.index(), alias.this)]
        scope.named[alias.name.lower()] = scope.visible[start:]


def distinctly_named(relation: ResolvedRelation, scope: Scope) -> ResolvedRelation:
    """Rename a subquery's columns of one name to `a`, `a_1`, `a_2`, in a dialect that does so."""
    if not scope.context.dialect.numbers_repeated_names or len(relation.index()) >= len(relation.fields):
        return relation
    fields, taken, counts = [], set(), dict.fromkeys(relation.index(), 0)
    for field in relation.fields:
        name = field.name
        while name.lower() in taken and name != STAR:
            counts[field.name.lower()] += 1
            name = f"{field.name}_{counts[field.name.lower()]}"
        taken.add(name.lower())
        fields.append(field if name == field.name else replace(field, name=name, key=name.lower()))
    return relation.with_fields(fields)


def table_path(table: exp.Expr) -> list[exp.Expr]:
    """Return the parts of a table's name."""
    args = table.args
    name = args.get("this")
    if type(name) is exp.Identifier and not args.get("db"):
        return [name]
    if type(name) is exp.DynamicIdentifier and name.this.is_string:
        return [exp.to_identifier(part.strip('"'), quoted=part.startswith('"')) for part in name.name.split(".")]
    return list(table.parts) if isinstance(table, exp.Table) else [table]


def table_parts(path: Sequence[exp.Expr]) -> tuple[str, ...]:
    """Return the parts of a table's name as text. T-SQL's `#t` and `@t` keep their marks, as they are not `t`."""
    parts = list(map(display_name, path))
    last = path[-1]
    if type(last) is exp.Parameter:
        parts[-1] = "@" + parts[-1]
    elif len(last.args) > 2:
        parts[-1] = ("##" if last.args.get("global_") else "#" if last.args.get("temporary") else "") + parts[-1]
    return tuple(parts)


def _add_table(table: exp.Expr, scope: Scope) -> None:
    args = table.args
    name = args.get("this")
    if type(name) is not exp.Identifier:
        last = name.expression if type(name) is exp.Dot else name
        if isinstance(last, exp.Query | exp.Values):
            add_aliased(scope.context.resolve(last, scope), table, scope)
            return
        if type(last) is exp.SemanticView:
            view = _named_table(table_path(last.this), last.this, scope)
            add_aliased(semantic_view(last, view, scope), table, scope, last.this.this)
            return
        if last is None:
            _add_rows_from(table, scope)
            return
        if isinstance(last, exp.Func | exp.JSONTable | exp.XMLTable) and type(last) is not exp.DynamicIdentifier:
            scope.note("function", args.get("sample"))
            add_table_function(table, last, scope)
            return
    path = table_path(table)
    if len(path) > 1 and (array := _array_at(path, scope)) and isinstance(table, exp.Table):
        add_array_path(table, array, scope)
        return
    relation = _named_table(path, table, scope)
    alias = args.get("alias")
    if mentions := scope.context.mentions:
        cte = None if relation.table else scope.cte_named(scope.context.dialect.key(path[0]))
        mentions.tables.append(NamedTable(path, alias and alias.this, relation.table, cte.name if cte else None))
    if alias is None:
        scope.add(relation, None, path)
    else:
        scope.add(_as_aliased(relation, alias, scope), alias.this, path)
    if scope.context.detailed:
        options = [(key, child) for key, child in sorted(args.items()) if child and key not in _STRUCTURE]
        if options:
            scope.note("table", options)


def _add_rows_from(table: exp.Expr, scope: Scope) -> None:
    """Add postgres's ROWS FROM (f(), g()), which puts functions side by side."""
    inner = Scope(scope.context, scope, joined=True)
    for function in table.args.get("rows_from") or ():
        add_source(function, inner)
    relation = _side_by_side(inner.visible, None)
    everything = row_of(relation.fields, table)
    fields = [
        *relation.fields,
        *[RelationField("ordinality", "ordinality", everything)] * bool(table.args.get("ordinality")),
    ]
    add_aliased(ResolvedRelation(fields, inner.finish(), loose=relation.loose), table, scope)


def _array_at(path: Sequence[exp.Expr], scope: Scope) -> Value | None:
    if not scope.context.dialect.from_reads_arrays:
        return None
    around: Scope | None = scope
    while around is not None and path[0].name.lower() not in around.named:
        around = around.outer
    is_alias = around is not None and any(source.alias for source in around.named[path[0].name.lower()])
    return find(path, scope) if is_alias or (around and scope.context.dialect.value_tables) else None


def _named_table(path: Sequence[exp.Expr], node: exp.Expr, scope: Scope) -> ResolvedRelation:
    context, parts = scope.context, table_parts(path)
    if len(path) == 1:
        if parts[0][:1] not in "#@" and (cte := scope.cte(context.dialect.key(path[0]))):
            return cte
        if parts[0] == "dual" and context.dialect.has_dual:
            return ResolvedRelation(
                [RelationField("dummy", "DUMMY", combine([], digest="dummy"))], ResolvedRows(digest="dual")
            )
    relation = context.table_of(parts, node)
    if type(path[-1]) is exp.DynamicIdentifier:
        message = "the table that this names is not known until the query runs"
        warning = LineageWarning("unknown_construct", message, span_of(node), "name it in FROM itself")
        return replace(relation, rows=ResolvedRows([relation.rows], warning=warning, digest=relation.rows.digest))
    return relation


def _add_joins(joins: Sequence[exp.Expr], start: int, scope: Scope) -> None:
    for join in joins:
        args, middle = join.args, len(scope.visible)
        if not scope.context.detailed and not any(map(args.get, _JOIN_WORDS)):
            start = middle
            add_source(args["this"], scope)
            continue
        kind, side, method = ((args.get(key) or "").upper() for key in ("kind", "side", "method"))
        if kind == "ARRAY":
            _array_join(join, scope)
            continue
        pivots = args.get("pivots")
        if _ends_before_its_pivot(join, scope):
            pivots = args["this"].args["pivots"]
            _add_plain(args["this"], scope)
        else:
            add_source(args["this"], scope)
        on, using = args.get("on"), args.get("using")
        if not (on or using or kind or side or method):
            start = middle
        if on or args.get("match_condition") or args.get("nearest"):
            scope.use(
                "joins",
                arguments(join, scope, *_JOIN_STRUCTURE),
                join if on is None or args.get("match_condition") else on,
            )
        if scope.context.detailed:
            rest = [(key, child) for key, child in sorted(args.items()) if child and key not in _JOIN_STRUCTURE]
            scope.note("join", "" if kind == "INNER" or (kind == "OUTER" and side) else kind, side, method, rest)
        right = scope.visible[middle:]
        if using or method == "NATURAL":
            merged = _using_columns(
                join, scope.visible[start:middle], right, "FULL" if kind == "OUTER" and not side else side, scope
            )
            if alias := join.meta_get(USING_ALIAS):
                keys = merged.with_fields(merged.fields[: len(using or ())])
                scope.named[alias.lower()] = [FromItem(keys, keys.index(), exp.to_identifier(alias))]
            if kind not in _FILTERING:
                scope.visible[start:] = [FromItem(merged, merged.index())]
        if kind in _FILTERING and not scope.context.dialect.semi_joins_show_both_sides:
            del scope.visible[slice(start, middle) if side == "RIGHT" else slice(middle, None)]
        if pivots:
            pivot_all(pivots, scope)
            start = 0


def _ends_before_its_pivot(join: exp.Expr, scope: Scope) -> bool:
    """Tell whether a PIVOT after a join takes the whole join, where sqlglot gives it the last table."""
    args = join.args
    has_no_condition = bool(args.get("method")) or args.get("kind") == "CROSS"
    is_whole = has_no_condition and not args.get("on") and not args.get("using")
    return scope.context.dialect.pivot_takes_whole_join and is_whole and bool(args["this"].args.get("pivots"))


def _side_by_side(sources: Sequence[FromItem], fields: Sequence[RelationField] | None) -> ResolvedRelation:
    relations = [source.relation for source in sources]
    return ResolvedRelation(
        [field for relation in relations for field in relation.fields] if fields is None else fields,
        ResolvedRows(),
        hidden=[field for relation in relations for field in relation.hidden],
        loose=next((relation.loose for relation in relations if relation.loose), None),
        spread=spread_of(relations),
    )


def _using_columns(
    join: exp.Expr, left: Sequence[FromItem], right: Sequence[FromItem], side: str, scope: Scope
) -> ResolvedRelation:
    """Return the columns of a join with USING or NATURAL, where each shared name is one column."""
    context = scope.context
    names = [name.this if isinstance(name, exp.Column) else name for name in join.args.get("using") or ()]
    if not names:
        names = _natural_names(join, left, right, scope)
    shared: list[RelationField] = []
    standing_for: dict[RelationField, RelationField | None] = {}
    for name in names:
        old, new = (_join_key(name, sources, scope) for sources in (left, right))
        clause = name if name.parent else join
        keys = [referred(key, clause, scope, "using" if name.parent else "natural") for key in (old, new)]
        scope.use("joins", keys, clause)
        scope.note("using", old.digest, new.digest)
        value = new if side == "RIGHT" else old
        if side == "FULL":
            value = combine([old, new], digest=digest_of("coalesce", old.digest, new.digest))
        replaced = fields_named(name, left, scope)
        shared.append(
            replace(replaced[0], value=value)
            if replaced
            else RelationField(display_name(name), context.dialect.key(name), value)
        )
        standing_for.update(dict.fromkeys(replaced))
        standing_for.update(dict.fromkeys(replaced[:1], shared[-1]))
    if context.dialect.using_columns_win:
        scope.join_keys = scope.join_keys.union(standing_for if join.args.get("kind") in _FILTERING else shared)
    folded = frozenset(name.name.lower() for name in names)
    from_right = {field for name in names for field in fields_named(name, right, scope)}
    lefts = [field for source in left for field in source.relation.fields]
    rights = [field for source in right for field in source.relation.fields if field not in from_right]
    if context.dialect.using_keeps_column_order:
        placed = [kept for field in lefts if (kept := standing_for.get(field, field))]
        fields = [*(field for field in shared if field not in standing_for.values()), *placed, *rights]
    else:
        fields = [*shared, *(field for field in lefts if field not in standing_for), *rights]
    fields = [replace(f, excluded=f.excluded | folded) if f.name == STAR else f for f in fields]
    return _side_by_side([*left, *right], fields)


def _natural_names(join: exp.Expr, left: Sequence[FromItem], right: Sequence[FromItem], scope: Scope) -> list[exp.Expr]:
    if any(STAR in source.columns for source in (*left, *right)):
        fields = [field for source in (*left, *right) for field in source.relation.fields]
        message = "the columns that this NATURAL JOIN matches are not known"
        warning = LineageWarning(
            "unknown_construct",
            message,
            span_of(join),
            "write USING, or declare the tables' columns",
            lacks_columns=True,
        )
        scope.use("joins", [with_warning(combine([field.value for field in fields]), warning)], join)
        scope.note("natural", [field.name + field.value.digest for field in fields])
    names = dict.fromkeys(field.name for source in left for field in source.relation.fields if field.name != STAR)
    shared = [name for name in names if any(name.lower() in source.columns for source in right)]
    return [exp.to_identifier(name, quoted=True) for name in shared]


def _join_key(name: exp.Expr, sources: Sequence[FromItem], scope: Scope) -> Value:
    if value := in_sources(name, sources, scope):
        return value
    fields = [field for source in sources for field in source.relation.fields]
    if not scope.context.dialect.aliases_are_global and not any(source.relation.loose for source in sources):
        hint = did_you_mean(name.name, [field.name for field in fields])
        scope.context.report("unknown_column", no_column_message(sources, name), name, hint)
    return with_new_digest(row_of(fields, name), name.name.lower())


def _array_join(join: exp.Expr, scope: Scope) -> None:
    """Resolve clickHouse's ARRAY JOIN. With no alias, the element takes the place of the array."""
    fields = []
    for item in [join.this, *join.expressions]:
        alias, node = item.args.get("alias"), item.unalias()
        array = find(table_path(node), scope) if type(node) is exp.Table else value_of(node, scope)
        array = array or combine(values_in(node, scope))
        name = (alias.this if isinstance(alias, exp.TableAlias) else alias) or node.this
        name = name if isinstance(name, exp.Expr) else node
        element = defined(combine([array], digest=array.digest), display_name(name), "made", join, scope.context)
        fields.append(RelationField(display_name(name), scope.context.dialect.key(name), element))
    values, names = [field.value for field in fields], frozenset(field.name.lower() for field in fields)
    for position, source in enumerate(scope.visible):
        kept = [
            with_star_warning(replace(field, excluded=field.excluded | names), join) if field.name == STAR else field
            for field in source.relation.fields
            if field.name.lower() not in names
        ]
        relation = source.relation.with_fields(kept)
        scope.visible[position] = replace(source, relation=relation, columns=relation.index())
    digest = digest_of("array join", str(join.args.get("side")).upper(), *(value.digest for value in values))
    scope.add(ResolvedRelation(fields, ResolvedRows(uses=[("joins", values, join)], digest=digest)))
