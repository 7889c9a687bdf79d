"""Changing a DuckDB table that has indexes. DuckDB refuses to rename or alter one, so they are made again."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from headwater.engines.protocol import Session
from headwater.sql.names import Relation
from headwater.sql.tokens.lexer import code_tokens


@contextmanager
def renaming(session: Session, table: Relation, to: Relation) -> Iterator[None]:
    """Let the block rename a table, and give it its indexes again."""
    indexes = _definitions(session, table, to)
    for name in indexes:
        session.drop_index(table, name)
    yield
    for statement in indexes.values():
        session.execute(statement)


@contextmanager
def altering(session: Session, table: Relation) -> Iterator[None]:
    """Let the block alter a table. One with indexes is written again, as a dropped index stays until the commit."""
    indexes = _definitions(session, table, table)
    if not indexes:
        yield
        return
    name, kept = session.qualify(table), session.qualify(table.beside(f"{table.name}_rows"))
    [(definition, description)] = session.query(f"SELECT sql, comment FROM duckdb_tables() {_of(session, table)}").rows
    commented = f"SELECT column_name, comment FROM duckdb_columns() {_of(session, table)} AND comment IS NOT NULL"
    comments = dict(session.query(commented).rows)
    session.execute(f"CREATE TABLE {kept} AS FROM {name}; DROP TABLE {name}")
    session.execute(f"CREATE TABLE {name} {_from_parenthesis(session, definition)}")
    session.execute(f"INSERT INTO {name} FROM {kept}; DROP TABLE {kept}")
    session.comment(table, "table", description, comments)
    before = {column.name.lower() for column in session.columns(table)}
    yield
    gone = before - {column.name.lower() for column in session.columns(table)}
    for statement in indexes.values():
        # An index goes with its column, as on Postgres.
        named = code_tokens(_from_parenthesis(session, statement), session.dialect)
        if gone.isdisjoint(token.unquoted.lower() for token in named):
            session.execute(statement)


def _definitions(session: Session, table: Relation, on: Relation) -> dict[str, str]:
    """Return, by name, the statements that make a table's indexes on the table `on`."""
    found = session.query(f"SELECT index_name, is_unique, sql FROM duckdb_indexes() {_of(session, table)}")
    return {
        name: f"CREATE {'UNIQUE ' * is_unique}INDEX {session.quote(name)} ON {session.qualify(on)} "
        + _from_parenthesis(session, sql)
        for name, is_unique, sql in found.rows
    }


def _of(session: Session, table: Relation) -> str:
    schema, name = session.literal(table.schema), session.literal(table.name)
    return (
        "WHERE database_name = current_database() "
        f"AND lower(schema_name) = lower({schema}) AND lower(table_name) = lower({name})"
    )


def _from_parenthesis(session: Session, definition: str) -> str:
    return definition[next(token.start for token in code_tokens(definition, session.dialect) if token.text == "(") :]
