"""Gives each expression of a tree its type in the source dialect, by sqlglot's annotator."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import TypeAnnotator
from sqlglot.schema import MappingSchema

from headwater.sql.parsing.parser import dialect_named
from headwater.sql.transpile.query_walk import UNKNOWN_ROWS, Field, QueryWalk, Rows, Scope, type_of, typed


class Annotator(QueryWalk):
    """Leaves the tree as it is, but for the types in its nodes' `meta`."""

    def __init__(self, source: str) -> None:
        self._annotator = TypeAnnotator(MappingSchema(dialect=dialect_named(source)), overwrite_types=False)

    def expression(self, node: exp.Expr, scope: Scope) -> None:
        if isinstance(node, exp.DataType | exp.Identifier):
            return
        self.visit_parts(node, scope)
        for part in node.iter_expressions():
            if isinstance(part, exp.Column | exp.Query | exp.Connector) and (known := _parsed(type_of(part))):
                part.type = known.copy()
        # It takes for granted that a call has its usual arguments.
        with suppress(AttributeError, IndexError, SqlglotError):
            self._annotator.annotate_expression(node)
        is_known = node.type is not None and not any(
            each.this == exp.DType.UNKNOWN for each in node.type.find_all(exp.DataType)
        )
        typed(node, node.type.sql("duckdb") if node.type and is_known else None)

    def table_function(self, node: exp.Expr, scope: Scope) -> Rows:
        call = node if isinstance(node, exp.Unnest) else node.this
        self.visit_parts(call, scope, but=("alias",))
        listed = (
            type_of(call.expressions[0])
            if isinstance(call, exp.Unnest)
            else type_of(call.this)
            if type(call) is exp.Explode
            else None
        )
        if len(node.alias_column_names) == 1 and listed and listed.endswith("[]") and not listed.startswith("STRUCT"):
            return Rows((Field(node.alias_column_names[0], listed[:-2]),), is_complete=not node.args.get("offset"))
        return UNKNOWN_ROWS.renamed(node.alias_column_names)

    def common_type(self, values: list[exp.Expr]) -> str | None:
        types = {type_of(value) for value in values if not isinstance(value, exp.Null)}
        known = [parsed for each in types if (parsed := _parsed(each))]
        if len(types) != len(known) or len(types) < 2:
            return types.pop() if len(types) == 1 else None
        first, *others = (exp.Cast(this=exp.null(), to=each.copy()) for each in known)
        self.expression(choice := exp.Coalesce(this=first, expressions=others), Scope())
        return type_of(choice)

    def before_items(self, select: exp.Select, scope: Scope) -> None:
        pass

    def after_query(self, query: exp.Query, scope: Scope, rows: Rows) -> None:
        pass


@lru_cache(maxsize=1024)
def _parsed(type_: str | None) -> exp.DataType | None:
    try:
        parsed = exp.DataType.build(type_, dialect="duckdb") if type_ and type_ != "BIT" else None
    except SqlglotError:
        return None
    return exp.DataType.build("TIMESTAMP") if parsed and parsed.this == exp.DType.TIMESTAMPNTZ else parsed
