"""A table that a script creates: the union of what has been written there so far."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from headwater.lineage.resolve.identifiers import printed
from headwater.lineage.resolve.resolved import (
    STAR,
    RelationField,
    ResolvedRelation,
    ResolvedRows,
    Value,
    combine,
    either,
    owning,
    row_sets,
)
from headwater.lineage.resolve.tables import pick
from headwater.lineage.scripts.statements import DeclaredColumn, Effect
from headwater.lineage.spans import span_of
from headwater.lineage.values import LineageWarning, TableSchema
from headwater.sql.dialects import DialectFacts

_UNWRITTEN = Value()


class CreatedTable(Struct, frozen=True):
    declared: DeclaredColumn
    contents: ResolvedRelation | None
    """None until something is written, and until then it is read as a base table."""

    def shape(self, name: str) -> TableSchema:
        if self.contents is None:
            return TableSchema(
                name, tuple(self.declared.types), tuple(self.declared.types.values()), self.declared.complete
            )
        known = [field for field in self.contents.fields if field.name != STAR]
        names, types = tuple(field.name for field in known), tuple(field.value.type for field in known)
        return TableSchema(name, names, types, complete=len(known) == len(self.contents.fields))


def after(table: CreatedTable | None, effect: Effect, dialect: DialectFacts) -> CreatedTable | None:
    """A table once a statement has had its effect. None is a table that the script has not created."""
    if effect.verb in ("create table", "create view"):
        return (
            CreatedTable(effect.declared, None)
            if effect.declared
            else CreatedTable(DeclaredColumn({}), effect.relation)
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


def _written(table: CreatedTable, effect: Effect, dialect: DialectFacts) -> ResolvedRelation:
    empty = [RelationField(name, dialect.key_of_text(name), _UNWRITTEN) for name in table.declared.types]
    old, new = table.contents or ResolvedRelation(empty, ResolvedRows()), effect.relation
    values = {field.name.lower(): field.value for field in new.fields}
    if not effect.changes_rows:
        values = {name: owning(value, new.rows) for name, value in values.items()}
    fields = []
    for field in old.fields:
        name = field.name.lower()
        value = values.get(name) or (pick(values[STAR], field.name) if STAR in values else None)
        if value is not None:
            merged = value if field.value is _UNWRITTEN else either([field.value, value], False)
            field = replace(field, value=replace(merged, type=table.declared.types.get(field.name) or merged.type))
        fields.append(field)
    for field in new.fields:
        if field.name.lower() not in old.index():
            earlier = [pick(star.value, field.name) for star in old.index().get(STAR, ())]
            fields.append(replace(field, value=either([*earlier, values[field.name.lower()]], False)))
    for position, field in enumerate(fields):
        if inputs := table.declared.generated.get(field.name):
            fields[position] = replace(field, value=combine([f.value for f in fields if f.name.lower() in inputs]))
    fields = [replace(f, value=replace(f.value, own=_compact(f.value.own))) if f.value.own else f for f in fields]
    return ResolvedRelation(fields, _compact(ResolvedRows([old.rows, new.rows])) if effect.changes_rows else old.rows)


def _compact(
    rows: ResolvedRows, retell: Callable[[LineageWarning], LineageWarning] = lambda doubt: doubt
) -> ResolvedRows:
    """The same sets without their history or their tables, so that a thousand writes cost no more to read than one."""
    sets = row_sets(rows)
    doubts = {
        doubt.message: ResolvedRows(doubt=retell(doubt)) for doubt in sorted(sets.doubts, key=lambda doubt: doubt.span)
    }
    compact = ResolvedRows(list(doubts.values()), flags=sets.flags)
    compact.uses += [(role, [Value(frozenset(bases))], exp.Null()) for role, bases in sets.roles.items() if bases]
    return compact


def _altered(table: CreatedTable, action: exp.Expr, dialect: DialectFacts) -> CreatedTable:
    types, fields = dict(table.declared.types), list(table.contents.fields) if table.contents else []
    if isinstance(action, exp.ColumnDef | exp.Schema):
        for name in (printed(column.this) for column in action.find_all(exp.ColumnDef)):
            types[name] = None
            fields.append(RelationField(name, dialect.key_of_text(name), _UNWRITTEN))
    elif isinstance(action, exp.RenameColumn):
        old, name = action.this.name.lower(), printed(action.args["to"].this)
        types = {name if column.lower() == old else column: kind for column, kind in types.items()}
        fields = [
            RelationField(name, dialect.key_of_text(name), f.value) if f.name.lower() == old else f for f in fields
        ]
    elif isinstance(action, exp.Drop) and action.args.get("kind") == "COLUMN":
        dropped = {column.name.lower() for column in action.args.get("tables") or ()}
        types = {column: kind for column, kind in types.items() if column.lower() not in dropped}
        fields = [field for field in fields if field.name.lower() not in dropped]
    return CreatedTable(replace(table.declared, types=types), table.contents and table.contents.with_fields(fields))


def as_read(contents: ResolvedRelation, name: str, node: exp.Expr) -> ResolvedRelation:
    """A view or created table as a later statement sees it: under its own name, with its doubts told at `node`."""

    def retold(rows: ResolvedRows, table: str | None = None) -> ResolvedRows:
        return replace(_compact(rows, lambda doubt: _moved(doubt, name, node)), table=table)

    owned = {own: retold(own) for own in {field.value.own for field in contents.fields} if own}
    fields = [replace(f, value=replace(f.value, own=owned[f.value.own])) if f.value.own else f for f in contents.fields]
    return ResolvedRelation(
        fields, retold(contents.rows, name), loose=contents.loose and replace(contents.loose, own=None)
    )


def _moved(doubt: LineageWarning, name: str, node: exp.Expr) -> LineageWarning:
    message = doubt.message if doubt.in_view else f"in {name}, {doubt.message}"
    return replace(doubt, message=message, span=span_of(node), in_view=True)
