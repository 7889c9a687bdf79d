"""Prepares a model's SQL for the in-memory database, where each table is a view under its node's name."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from headwater.compiler.model_sql import declared_types, prepare_model, with_casts
from headwater.engines.protocol import Session
from headwater.errors import error
from headwater.graph.graph import Node
from headwater.project.model import Model
from headwater.project.settings.config import Config
from headwater.project.templates.render import RunValues
from headwater.sql.text import SqlError


class Query(Struct, frozen=True):
    sql: str
    reads: tuple[str, ...]


def query_of(session: Session, node: Node, model: Model, config: Config, values: RunValues | None) -> Query:
    """Return a model's query for a test's values, or for None as the compiler rendered it."""
    bindings = dict(node.bindings)
    try:
        # What the compiler made of it is for the project's engine, and this is DuckDB.
        prepared = prepare_model(replace(node, statement=None, spellings={}), config, values, session.dialect)
    except SqlError as failure:
        raise error(f"{node.name}: {failure.message}", model.position(failure.span), failure.hint) from None
    reads = dict.fromkeys(bindings[hole.table] for hole in prepared.statement.holes if hole.table in bindings)
    return Query(prepared.sql({parts: session.quote(name) for parts, name in bindings.items()}), tuple(reads))


def as_stored(session: Session, model: Model, sql: str) -> str:
    """Cast a query's columns to the model's declared types, as a run would."""
    columns = [column.name for column in session.describe(sql)]
    return with_casts(sql, columns, declared_types(model, session.dialect), session.quote)


def create_view(session: Session, name: str, sql: str) -> None:
    session.execute(f"CREATE OR REPLACE VIEW {session.quote(name)} AS {sql}")
