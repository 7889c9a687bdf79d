"""Relations that a FROM makes out of expressions: UNNEST, FLATTEN, any other function, and VALUES."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve import types
from headwater.lineage.resolve.digests import digest_tree
from headwater.lineage.resolve.expressions import receiver_of, value_of, values_in
from headwater.lineage.resolve.fields.parts import ELEMENT, field_of, part_of, without_parts
from headwater.lineage.resolve.fields.structs import item_of
from headwater.lineage.resolve.functions import name_of
from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.marks import defined
from headwater.lineage.resolve.resolved import (
    STAR,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    combine,
    one_of,
    same_parts,
    with_own_rows,
    with_warning,
)
from headwater.lineage.resolve.rows import row_of
from headwater.lineage.resolve.scope import Scope, with_new_digest
from headwater.lineage.resolve.stars import fields_of_struct
from headwater.lineage.resolve.tables import with_column_names
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning
from headwater.sql.dialects.facts import DialectFacts

_PAIRS = ("key", "value")
_JSON_WALK = ("key", "value", "type", "atom", "id", "parent", "fullkey", "path")
_COLUMNS = {
    **dict.fromkeys(["json_each_text", "jsonb_each", "jsonb_each_text", "each"], _PAIRS),
    **dict.fromkeys(["json_array_elements", "json_array_elements_text", "string_split"], ("value",)),
    **dict.fromkeys(["jsonb_array_elements", "jsonb_array_elements_text"], ("value",)),
    **dict.fromkeys(["split_to_table", "strtok_split_to_table"], ("seq", "index", "value")),
    "json_tree": _JSON_WALK,
    "open_j_s_o_n": ("key", "value", "type"),
    "openjson": ("key", "value", "type"),
    "numbers": ("number",),
    "generator": (),
}
_ONE_COLUMN = frozenset(
    {"unnest", "generate_series", "range", "generate_subscripts", "regexp_split_to_table", "string_to_table"}
    | {"json_object_keys", "jsonb_object_keys", "jsonb_path_query", "regexp_matches"}
)
_GIVE_NO_STRUCTS = re.compile(r"split|generate|regexp|json|string_to|sequence|code_points")
"""Parts of the names of functions that make arrays of plain values."""
_NOT_ARGUMENTS = ("alias", "offset")


def default_columns(call: exp.Expr, argument_type: str | None, dialect: DialectFacts) -> Sequence[str] | None:
    """Return the names of a table function's columns when no alias gives them any. None if they are not known."""
    name, own = name_of(call), dialect.function_columns
    if isinstance(call, exp.Explode) or name in ("explode_outer", "posexplode_outer"):
        if "explode" in own:
            return own["explode"]
        names = _PAIRS if (argument_type or "").lower().startswith("map") else ("col",)
        return ("pos", *names) if name.startswith("posexplode") else names
    if name in ("inline", "inline_outer"):
        return list(types.members(types.element(argument_type)) or ()) or None
    if name == "json_each":
        return own.get(name, _JSON_WALK)
    if name in ("split", "string_split") and "string_split" in own:
        # A third argument asks for the second column.
        return own["string_split"][: 2 if len(list(call.iter_expressions())) > 2 else 1]
    if name == "json_tuple":
        return [f"c{position}" for position in range(len(call.expressions) - 1)]
    if isinstance(call, exp.GenerateSeries) or name == "range":
        name = "range" if call.args.get("is_end_exclusive") or name == "range" else "generate_series"
        return own.get("generate_series", (name,))
    return (name,) if name in _ONE_COLUMN else _COLUMNS.get(name)


def add_table_function(holder: exp.Expr, call: exp.Expr, scope: Scope) -> None:
    """Add the rows of `call` to the FROM. `holder` is the node that has its alias."""
    context, dialect = scope.context, scope.context.dialect
    while isinstance(call, exp.Dot):
        call = call.expression
    values = _arguments(call, scope)
    if dialect.method_calls == "built-in types" and name_of(call) == "nodes" and type(call.parent) is exp.Dot:
        values += receiver_of(call.parent, scope)
    value = combine(values)
    alias = holder.args.get("alias") or call.args.get("alias")
    name, names = (alias.this, list(alias.columns)) if alias else (None, [])
    if context.detailed:
        parts = {key: child for key, child in sorted(call.args.items()) if key != "alias" and child}
        parts["offset"] = bool(parts.get("offset"))
        # In `jsonb_to_record(j) AS r(x int)` the alias says which keys are read, and as what.
        definitions = [name for name in names if type(name) is exp.ColumnDef]
        digest, flags = digest_tree([name_of(call), *parts.items(), _qualifier(call), definitions], context.meanings)
        value = replace(value, digest=digest, flags=value.flags | flags)
    is_table_name = type(holder) is exp.TableFromRows and isinstance(
        call, exp.Literal | exp.Parameter | exp.Placeholder
    )
    if is_table_name or (dialect.query_functions and _reads_tables_named_in_text(call)):
        message = f"the tables that `{'table' if is_table_name else name_of(call)}` reads are not known"
        value = with_warning(
            value, LineageWarning("unknown_construct", message, span_of(call), "name them in FROM itself")
        )
    rows = ResolvedRows(uses=[("joins", [value], call)], digest=value.digest)
    label = display_name(name or names[0]) if name or names else name_of(call)
    argument_type = _first_argument_type(call, values, scope)
    element = replace(with_new_digest(value, "element"), type=types.element(argument_type))
    if item := item_of(call, scope, value_of):
        is_struct = types.members(item.type) is not None
        element = same_parts(replace(element, type=element.type or (item.type if is_struct else None)), item)
    value, element = (defined(each, label, "made", call, context) for each in (value, element))
    if isinstance(call, exp.Unnest) and dialect.from_reads_arrays:
        name = names[0] if names else name
        _add_elements(element, name, call.args.get("offset"), rows, scope, _may_hold_structs(call))
        return
    ordinality = call.args.get("offset") or holder.args.get("ordinality")
    declared = _declared_columns(call)
    defaults = declared or _columns_in_from(call, argument_type, dialect)
    is_scalar = defaults is not None and len(defaults) == 1 and dialect.scalar_table_functions
    if is_scalar and name and not names and defaults != ("value",):
        defaults = [display_name(name)]
    columns = _padded(call, defaults, len(names), ordinality)
    outputs = _in_columns(element, call, columns, bool(names), dialect)
    fields = [
        RelationField(c, dialect.key_of_text(c), with_new_digest(output, str(n), c if declared else ""))
        for n, (c, output) in enumerate(zip(columns, outputs, strict=True))
    ]
    if name_of(call).startswith("explode"):
        # A name that it turns out to give may be a map's key or value.
        element = without_parts(element)
    if ordinality:
        label = display_name(ordinality) if isinstance(ordinality, exp.Expr) else "ordinality"
        fields.append(RelationField(label, dialect.key_of_text(label), with_new_digest(value, "position")))
    is_certain = declared or (
        defaults is not None and (names or name_of(call) not in ("unnest", "explode", "posexplode"))
    )
    relation = ResolvedRelation(fields, rows, loose=None if is_certain else element)
    spreads = dialect.scalar_table_functions or dialect.from_unnest_spreads_structs or dialect.generators_in_select
    if spreads and not (is_certain or names or element.type) and STAR not in columns and _may_hold_structs(call):
        relation.spread = element
    source = scope.add(with_column_names(relation, names, context), name or exp.to_identifier(name_of(call)))
    if is_scalar:
        source.element = source.relation.fields[0].value


def _in_columns(
    element: Value, call: exp.Expr, columns: Sequence[str], is_renamed: bool, dialect: DialectFacts
) -> list[Value]:
    """Return what each of a function's columns holds of the element: all of it, one field, or we cannot tell which."""
    is_unnest = isinstance(call, exp.Unnest)
    spreads = name_of(call).startswith("inline") or (is_unnest and dialect.from_unnest_spreads_structs)
    whole, members = without_parts(element), list(types.members(element.type) or ())
    if spreads and members and len(members) == len(columns):
        parts = [field_of(element, name, dialect.fields_go_by_position) for name in members]
        return [replace(part, digest=element.digest) if part else whole for part in parts]
    may_spread = spreads or (is_unnest and dialect.scalar_table_functions and is_renamed)
    is_element = len(columns) == 1 and columns != [STAR] and not (may_spread and not types.is_json(element.type or ""))
    return [element if is_element else whole] * len(columns)


def _may_hold_structs(call: exp.Expr) -> bool:
    """Tell whether the array that a call unnests may be one of structs, as far as its form shows."""
    array = next(call.iter_expressions(), call)
    return not (isinstance(array, exp.Func) and _GIVE_NO_STRUCTS.search(name_of(array)))


def _reads_tables_named_in_text(call: exp.Expr) -> bool:
    first = next(call.iter_expressions(), None)
    return name_of(call) in ("query", "query_table") and type(first) is not exp.Column


def _columns_in_from(call: exp.Expr, argument_type: str | None, dialect: DialectFacts) -> Sequence[str] | None:
    if isinstance(call, exp.Unnest) and dialect.scalar_table_functions:
        return ["unnest"] * len(call.expressions)
    spreads_structs = isinstance(call, exp.Unnest) and dialect.from_unnest_spreads_structs
    members = types.members(types.element(argument_type)) if spreads_structs else None
    return list(members or ()) or default_columns(call, argument_type, dialect)


def _padded(call: exp.Expr, known: Sequence[str] | None, aliases: int, ordinality: object) -> list[str]:
    """Return the known columns, a nameless one for each further alias, and a `*` if there may be more."""
    columns = list(known or ())
    last_alias_is_the_ordinality = bool(ordinality) and not isinstance(ordinality, exp.Expr) and aliases > len(columns)
    columns += [""] * (aliases - last_alias_is_the_ordinality - len(columns))
    may_have_more = known is None and (not aliases or name_of(call).startswith("read_"))
    return [*columns, STAR] if may_have_more else columns


def _qualifier(call: exp.Expr) -> list[object]:
    """Return the schema of a function, which sqlglot keeps outside the call."""
    parent = call.parent
    if isinstance(parent, exp.Table):
        return [parent.args.get("catalog"), parent.args.get("db")]
    return [parent.this] if isinstance(parent, exp.Dot) else []


def _arguments(call: exp.Expr, scope: Scope) -> list[Value]:
    if type(call) is exp.Column:
        return [value_of(call, scope)]
    values: list[Value] = []
    for key, child in call.args.items():
        for argument in [] if key in _NOT_ARGUMENTS else child if isinstance(child, list) else [child]:
            table = _table_argument(argument, scope)
            if type(argument) is exp.EQ and scope.context.dialect.equals_names_options:
                values += values_in(argument.expression, scope)  # `header = true` names an option.
            elif table is None:
                values += values_in(argument, scope)
            else:
                values.append(with_own_rows(row_of(table.fields, argument), table.rows))
                scope.context.meanings[id(argument)] = values[-1].digest + table.rows.digest
    return values


def _table_argument(argument: object, scope: Scope) -> ResolvedRelation | None:
    """Return a table that is passed to a function, as in `ML.PREDICT(MODEL m, TABLE t)` or `query_table(t)`."""
    context = scope.context
    if type(argument) is exp.Table and type(argument.this) is exp.Identifier:
        is_model = argument.arg_key == "this" and argument.parent and argument.parent.args.get("expression")
        if is_model:
            return None
    elif type(argument) is not exp.Column or scope.visible or (scope.outer and _has_columns(scope.outer)):
        return None
    cte = scope.cte(context.dialect.key(argument.this)) if len(argument.parts) == 1 else None
    if cte or type(argument) is exp.Table or name_of(argument.parent or argument) in ("query_table", "histogram"):
        return cte or context.table_of(tuple(map(display_name, argument.parts)), argument)
    # With no table in sight, a bare word is an option or a file format and not a column.
    return ResolvedRelation([], ResolvedRows(digest=argument.sql()))


def _has_columns(scope: Scope | None) -> bool:
    while scope is not None and not scope.visible and not scope.later_aliases:
        scope = scope.outer
    return scope is not None


def _first_argument_type(call: exp.Expr, values: list[Value], scope: Scope) -> str | None:
    argument = call.expressions[0] if isinstance(call, exp.Unnest) and len(call.expressions) == 1 else call.this
    if type(argument) in (exp.Array, exp.Cast) and not argument.find(exp.Query):
        return value_of(argument, scope).type
    return values[0].type if len(values) == 1 and type(argument) in (exp.Column, exp.Identifier) else None


def _declared_columns(call: exp.Expr) -> list[str]:
    """Return the columns of JSON_TABLE, OPENJSON ... WITH and XMLTABLE."""
    if not isinstance(call, exp.JSONTable | exp.OpenJSON | exp.XMLTable):
        return []
    definitions = call.find_all(exp.JSONColumnDef, exp.OpenJSONColumnDef, exp.ColumnDef, bfs=False)
    return [display_name(definition.this) for definition in definitions if definition.this]


def _add_elements(
    element: Value, name: exp.Expr | None, offset: object, rows: ResolvedRows, scope: Scope, may_spread: bool = True
) -> None:
    """Add BigQuery's UNNEST, whose alias is the element, and whose columns are the element's fields if it has any."""
    dialect = scope.context.dialect
    itself = (
        RelationField(display_name(name), dialect.key(name), element)
        if name
        else RelationField("f0_", "f0_", element, unnamed=True)
    )
    is_struct = types.members(element.type) is not None
    fields = fields_of_struct(element, scope) if is_struct else [itself]
    if offset:
        label = display_name(offset) if isinstance(offset, exp.Expr) else "offset"
        fields.append(
            RelationField(label, dialect.key_of_text(label), replace(with_new_digest(element, "position"), type=None))
        )
    is_certain = element.type is not None and element.type.lower() not in ("json", "super", "record", "struct")
    loose = None if is_certain else element
    spread = loose if may_spread and dialect.value_tables else None
    scope.add(ResolvedRelation(fields, rows, hidden=[itself] * is_struct, loose=loose, spread=spread), name)


def add_array_path(table: exp.Table, array: Value, scope: Scope) -> None:
    """Add the array of `FROM t, t.items AS item`, which unnests with no UNNEST."""
    element = replace(combine([array], digest=array.digest), type=types.element(array.type))
    if item := part_of(array, ELEMENT, scope.context.dialect.fields_go_by_position):
        element = same_parts(element, item)
    rows = ResolvedRows(uses=[("joins", [array], table)], digest=array.digest)
    name = table.args["alias"].this if table.args.get("alias") else table.this
    element = defined(element, display_name(name or table.this), "made", table, scope.context)
    _add_elements(with_new_digest(element, "element"), name, None, rows, scope)


def semantic_view(node: exp.Expr, view: ResolvedRelation, outer: Scope) -> ResolvedRelation:
    """Resolve Snowflake's SEMANTIC_VIEW(), whose metrics, facts and dimensions count as the view's columns."""
    scope = Scope(outer.context, outer)
    source = scope.add(view)
    # A qualifier names a logical table inside the view.
    scope.named = {column.table.lower(): [source] for column in node.find_all(exp.Column) if column.table}
    fields = []
    for clause, items in node.args.items():
        for item in items if isinstance(items, list) else ():
            name, value = item.alias_or_name.lower(), value_of(item.unalias(), scope)
            fields.append(RelationField(name, scope.context.dialect.key_of_text(name), value))
            if clause == "dimensions":
                scope.use("group_by", [value], item)
    if where := node.args.get("where"):
        scope.use("filters", values_in(where, scope), where)
    scope.note("semantic view", node)
    return ResolvedRelation(fields, scope.finish())


def values_relation(node: exp.Expr, scope: Scope) -> ResolvedRelation:
    """Resolve VALUES, with the engine's names for its columns."""
    context, inner = scope.context, Scope(scope.context, scope)
    table = [
        [value_of(cell.unalias(), inner) for cell in (row.expressions if _is_row(row) else [row])]
        for row in node.expressions
    ]
    if len({len(row) for row in table}) > 1:
        context.report("invalid", "the rows of this VALUES differ in length", node)
    pattern, first = context.dialect.values_columns
    cells = node.expressions[0].expressions if table else []
    fields = []
    for position, column in enumerate(zip(*table, strict=False)):
        is_named = position < len(cells) and type(cells[position]) is exp.Alias
        name = display_name(cells[position].args["alias"]) if is_named else f"{pattern}{position + first}"
        value = defined(one_of(column, context.detailed), name, "made", node, context)
        fields.append(RelationField(name, context.dialect.key_of_text(name), value))
    inner.note("values", *(field.value.digest for field in fields))
    return ResolvedRelation(fields, inner.finish())


def _is_row(node: exp.Expr) -> bool:
    return type(node) is exp.Tuple or name_of(node) == "row"
