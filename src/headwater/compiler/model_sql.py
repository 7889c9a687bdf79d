"""Turns a model into the SQL that an engine gets.

A run, `render`, a preview and a unit test all go through `prepare_model`, so they cannot disagree. It renders the
template with the given values and transpiles the result, which leaves a hole for each table. The callers differ only in
what they fill the holes with: stored names, published names, or a test's views. Hooks and users' own checks share the
second half, `prepare_text`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from headwater.graph.graph import Node
from headwater.lineage.values import TableSchema
from headwater.project.model import THIS, Model
from headwater.project.settings.config import Config
from headwater.project.templates.render import RunValues, not_rendered, render_for_run
from headwater.sql.columns import ColumnMap
from headwater.sql.effects.transactions import without_transaction_control
from headwater.sql.known_tables import Known
from headwater.sql.quote import as_subquery, null_columns
from headwater.sql.text import Statement

Tables = Mapping[tuple[str, ...], str]
"""What to write for each table that the SQL names, by the parts of that name."""

ColumnsOf = Callable[[tuple[str, ...]], Mapping[str, str]]
"""Asks the warehouse for the types of a table's columns. It gives none for a table that is not there."""

_THIS_AS_WRITTEN = re.compile(rf'["`]?{THIS}["`]?', re.IGNORECASE)


class PreparedModel(Struct, frozen=True):
    """A model's SQL in an engine's dialect, with holes for its tables."""

    model: Model
    """With `sql` and `lines` as they were rendered this time."""
    statement: Statement
    dialect: str

    def sql(self, tables: Tables, this: str | None = None) -> str:
        """Return the finished SQL. `this` is what to write for the model's own table."""
        sql = fill(self.statement, tables, this)
        is_script = self.model.settings.materialized == "script"
        return without_transaction_control(sql, self.dialect) if is_script else sql


def prepare_model(
    node: Node,
    config: Config,
    values: RunValues | None,
    engine_dialect: str,
    rewrite: Callable[[str], str] | None = None,
    columns_of: ColumnsOf | None = None,
) -> PreparedModel:
    """Render a model with a run's values, or with the compiler's for None, and transpile it for an engine.

    `rewrite` may change the rendered text first. The node's compiled statement is used if the text is the same, so a
    caller with another engine than the compiler's passes a node without one.
    """
    compiled = node.model
    assert compiled is not None
    if compiled.asking and not compiled.asking.is_rendered and not (values and compiled.asking.in_job):
        raise not_rendered(compiled)
    model = _rendered(compiled, config, values) if values else compiled
    if rewrite:
        model = replace(model, sql=rewrite(model.sql))
    statement = node.statement
    if statement is None or model.sql != compiled.sql:
        dialect = engine_dialect if model.settings.materialized == "script" else model.dialect
        [statement] = prepare_text(
            model.sql,
            (dialect, engine_dialect),
            (parts for parts, _ in node.bindings),
            parsed=model.settings.parse,
            spellings=node.spellings,
            inputs=dict(node.inputs),
            columns_of=columns_of,
        )
    return PreparedModel(model, statement, engine_dialect)


def _rendered(model: Model, config: Config, values: RunValues) -> Model:
    if values.is_incremental and model.incremental_sql is not None:
        model = replace(model, sql=model.incremental_sql, lines=model.incremental_lines)
    # Without a clock or an interval, the compiler's text is the one to run, whatever the macros say by now.
    if model.is_rendered_in_job:
        model = replace(model, sql=render_for_run(model, config, values))
    return model


def prepare_text(
    sql: str,
    dialects: tuple[str, str],
    tables: Iterable[tuple[str, ...]],
    *,
    parsed: bool = True,
    spellings: Mapping[str, str] = {},
    inputs: Mapping[tuple[str, ...], TableSchema] = {},
    columns_of: ColumnsOf | None = None,
) -> list[Statement]:
    """Transpile rendered SQL from the first dialect to the second, with holes for these tables.

    Their types are those in `inputs`. Where that lacks some, and for `{{ this }}`, `columns_of` is asked.
    """
    from headwater.compiler.parsing.parse import rendered_statements

    schemas = {parts: inputs.get(parts) or TableSchema(parts[-1], complete=False) for parts in tables}
    if columns_of and dialects[0] != dialects[1]:
        lacking = [parts for parts, each in schemas.items() if not (each.complete and each.types and all(each.types))]
        for parts in (*lacking, *[(THIS,)] * (THIS in sql)):
            if types := columns_of(parts):
                schemas[parts] = TableSchema(parts[-1], tuple(types), tuple(types.values()))
    return rendered_statements(sql, dialects, Known(schemas, spellings), parsed=parsed)


def fill(statement: Statement, tables: Tables, this: str | None = None) -> str:
    """Put names in a statement's holes, and `this` wherever the template wrote `{{ this }}`."""
    sql = statement.fill(tables)
    if this is None or THIS not in sql.lower():
        return sql
    if f" AS {THIS}" in sql:
        # Transpiling quotes the table, and gives it its bare name as an alias.
        sql = re.sub(rf'(?<!["`]){THIS}', "headwater_this", sql)
    return _THIS_AS_WRITTEN.sub(lambda _: this, sql)


def declared_types(model: Model, engine_dialect: str) -> ColumnMap[str]:
    """Return the `type` of each column that declares one, in the engine's dialect."""
    declared = {name: column.type for name, column in model.settings.columns.items() if column.type}
    if not declared:
        return ColumnMap()
    from headwater.sql.transpile.transpiler import transpile_type

    return ColumnMap({name: transpile_type(type_, model.dialect, engine_dialect) for name, type_ in declared.items()})


def with_casts(query: str, columns: Iterable[str], types: ColumnMap[str], quote: Callable[[str], str]) -> str:
    """Wrap a query, which gives these columns, so that those in `types` are cast."""
    items = (f"CAST({quote(n)} AS {types[n]}) AS {quote(n)}" if n in types else quote(n) for n in columns)
    return f"SELECT {', '.join(items)} FROM {subquery(query)}"


def no_rows(types: Mapping[str, str | None], quote: Callable[[str], str]) -> str:
    """Return a query with these columns and no rows."""
    return f"SELECT {null_columns(types, quote) or 'NULL'} LIMIT 0"


def subquery(query: str) -> str:
    """Return a query as an item of a FROM. On BigQuery its alias would hide a column of the same name."""
    return f"{as_subquery(query)} AS headwater_result"
