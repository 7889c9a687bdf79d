"""A model's SQL for the in-memory database, where each table is a view under its node's name."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from headwater.compiler.parse import rendered_statements
from headwater.engines.protocol import Session
from headwater.errors import error
from headwater.graph.graph import Node
from headwater.project.model import Model
from headwater.sql.quote import as_subquery
from headwater.sql.text import SqlError
from headwater.sql.transpile.transpiler import transpile_type


class Query(Struct, frozen=True):
    sql: str
    reads: tuple[str, ...]


def query_of(session: Session, node: Node, model: Model, sql: str) -> Query:
    """`sql` is the model's, rendered."""
    bindings = dict(node.bindings)
    try:
        [statement] = rendered_statements(sql, (model.dialect, session.dialect), bindings, parsed=model.settings.parse)
    except SqlError as failure:
        raise error(f"{node.name}: {failure.message}", model.position(failure.span), failure.hint) from None
    reads = dict.fromkeys(bindings[hole.table] for hole in statement.holes if hole.table in bindings)
    return Query(statement.fill({parts: session.quote(name) for parts, name in bindings.items()}), tuple(reads))


def with_declared_types(session: Session, model: Model, sql: str) -> str:
    """The query's rows as a run would store them."""
    declared = {name.lower(): column.type for name, column in model.settings.columns.items() if column.type}
    items = []
    for column in session.describe(sql):
        name, type_ = session.quote(column.name), declared.get(column.name.lower())
        cast = type_ and f"CAST({name} AS {transpile_type(type_, model.dialect, session.dialect)}) AS {name}"
        items.append(cast or name)
    return f"SELECT {', '.join(items)} FROM {as_subquery(sql)} AS result"


def create_view(session: Session, name: str, sql: str) -> None:
    session.execute(f"CREATE OR REPLACE VIEW {session.quote(name)} AS {sql}")


def no_rows(session: Session, types: Mapping[str, str | None]) -> str:
    """A query with these columns. One of unknown type is a bare NULL, which most functions take."""
    items = (
        f"{f'CAST(NULL AS {type_})' if type_ else 'NULL'} AS {session.quote(name)}" for name, type_ in types.items()
    )
    return f"SELECT {', '.join(items) or 'NULL'} WHERE false"
