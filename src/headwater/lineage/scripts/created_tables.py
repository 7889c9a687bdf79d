"""A table that a script creates: the union of what has been written there so far."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.identifiers import display_name
from headwater.lineage.resolve.resolved import (
    STAR,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    combine,
    one_of,
    row_sets,
    with_own_rows,
)
from headwater.lineage.resolve.tables import pick_from_star
from headwater.lineage.scripts.statements import DeclaredColumns, StatementEffect
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning, TableSchema
from headwater.sql.columns import spellings
from headwater.sql.dialects.facts import DialectFacts

_NOT_WRITTEN = Value()


class CreatedTable(Struct, frozen=True):
    declared: DeclaredColumns
    contents: ResolvedRelation | None
    """None until something is written, and until then it is read as a base table."""

    def table_schema(self, name: str) -> TableSchema:
        """Return the columns that the table has now."""
        if self.contents is None:
            return TableSchema(
                name, tuple(self.declared.types), tuple(self.declared.types.values()), self.declared.complete
            )
        known = [field for field in self.contents.fields if field.name != STAR]
        names, types = tuple(field.name for field in known), tuple(field.value.type for field in known)
        return TableSchema(name, names, types, complete=len(known) == len(self.contents.fields))


def table_after(table: CreatedTable | None, effect: StatementEffect, dialect: DialectFacts) -> CreatedTable | None:
    """Return a table once a statement has had its effect. None is a table that the script has not created."""
    if effect.verb in ("create table", "create view"):
        return (
            CreatedTable(effect.declared, None)
            if effect.declared
            else CreatedTable(DeclaredColumns({}), effect.relation)
        )
    if table is None or effect.verb == "drop":
        return None
    if effect.verb == "alter":
        for action in effect.actions:
            table = _altered(table, action, dialect)
        return table
    if table.contents is None and effect.verb in ("update", "delete"):
        return table
    return replace(table, contents=_written(table, effect, dialect))


def _written(table: CreatedTable, effect: StatementEffect, dialect: DialectFacts) -> ResolvedRelation:
    empty = [RelationField(name, dialect.key_of_text(name), _NOT_WRITTEN) for name in table.declared.types]
    old, new = table.contents or ResolvedRelation(empty, ResolvedRows()), effect.relation
    values = {field.name.lower(): field.value for field in new.fields}
    if not effect.changes_rows:
        values = {name: with_own_rows(value, new.rows) for name, value in values.items()}
    fields = []
    for field in old.fields:
        name = field.name.lower()
        value = values.get(name) or (pick_from_star(values[STAR], field.name) if STAR in values else None)
        if value is not None:
            merged = value if field.value is _NOT_WRITTEN else one_of([field.value, value], False)
            field = replace(field, value=replace(merged, type=table.declared.types.get(field.name) or merged.type))
        fields.append(field)
    for field in new.fields:
        if field.name.lower() not in old.index():
            earlier = [pick_from_star(star.value, field.name) for star in old.index().get(STAR, ())]
            fields.append(replace(field, value=one_of([*earlier, values[field.name.lower()]], False)))
    for position, field in enumerate(fields):
        if inputs := table.declared.generated.get(field.name):
            fields[position] = replace(field, value=combine([f.value for f in fields if f.name.lower() in inputs]))
    fields = [replace(f, value=replace(f.value, own=compact(f.value.own))) if f.value.own else f for f in fields]
    return ResolvedRelation(fields, compact(ResolvedRows([old.rows, new.rows])) if effect.changes_rows else old.rows)


def compact(
    rows: ResolvedRows, rewrite: Callable[[LineageWarning], LineageWarning] | None = lambda warning: warning
) -> ResolvedRows:
    """Return the same sets without their history or their tables, so that a thousand writes cost no more to read than
    one. Without `rewrite` the warnings go too.
    """
    sets = row_sets(rows)
    warnings = {
        warning.message: ResolvedRows(warning=rewrite(warning))
        for warning in sorted(sets.warnings, key=lambda warning: warning.span)
        if rewrite
    }
    result = ResolvedRows(list(warnings.values()), flags=sets.flags)
    result.uses += [(role, [Value(frozenset(bases))], exp.Null()) for role, bases in sets.roles.items() if bases]
    return result


def _altered(table: CreatedTable, action: exp.Expr, dialect: DialectFacts) -> CreatedTable:
    types, fields = dict(table.declared.types), list(table.contents.fields) if table.contents else []
    if isinstance(action, exp.ColumnDef | exp.Schema):
        for name in (display_name(column.this) for column in action.find_all(exp.ColumnDef)):
            types[name] = None
            fields.append(RelationField(name, dialect.key_of_text(name), _NOT_WRITTEN))
    elif isinstance(action, exp.RenameColumn):
        old, name = action.this.name.lower(), display_name(action.args["to"].this)
        types = {name if column.lower() == old else column: kind for column, kind in types.items()}
        fields = [
            RelationField(name, dialect.key_of_text(name), f.value) if f.name.lower() == old else f for f in fields
        ]
    elif isinstance(action, exp.Drop) and action.args.get("kind") == "COLUMN":
        dropped = spellings(column.name for column in action.args.get("tables") or ())
        types = {column: kind for column, kind in types.items() if column not in dropped}
        fields = [field for field in fields if field.name not in dropped]
    return CreatedTable(replace(table.declared, types=types), table.contents and table.contents.with_fields(fields))


def as_read_later(contents: ResolvedRelation, name: str, node: exp.Expr) -> ResolvedRelation:
    """Return a view or created table as a later statement sees it, with its warnings moved to `node`."""

    def rewritten(rows: ResolvedRows, table: str | None = None) -> ResolvedRows:
        return replace(compact(rows, lambda warning: _moved_to_reader(warning, name, node)), table=table)

    owned = {own: rewritten(own) for own in {field.value.own for field in contents.fields} if own}
    fields = [replace(f, value=replace(f.value, own=owned[f.value.own])) if f.value.own else f for f in contents.fields]
    loose, spread = (value and replace(value, own=None) for value in (contents.loose, contents.spread))
    return ResolvedRelation(fields, rewritten(contents.rows, name), loose=loose, spread=spread)


def _moved_to_reader(warning: LineageWarning, name: str, node: exp.Expr) -> LineageWarning:
    message = warning.message if warning.in_view else f"in {name}, {warning.message}"
    return replace(warning, message=message, span=span_of(node), in_view=True)
