"""Reads the user's functions, aggregates, procedures and operators from Postgres's catalog, and replaces one."""

from __future__ import annotations

from collections.abc import Collection

from headwater.engines.postgres.views import attempt
from headwater.engines.protocol import Session
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import Relation

# Objects that come with the server have ids below 16384. An extension's function is taken for a built-in one, unless
# it returns a set, aggregates or reads from another server.
_FUNCTIONS = """
SELECT nspname, proname,
  CASE WHEN prokind = 'a'
    THEN concat_ws(' ', pg_get_function_arguments(p.oid), aggkind, agginitval, aggminitval, steps)
    ELSE pg_get_functiondef(p.oid) END,
  CASE WHEN prokind = 'a' THEN steps
    WHEN lanname IN ('sql', 'plpgsql') THEN concat_ws(E'\\n;', prosrc, pg_get_expr(proargdefaults, 0),
      CASE WHEN prosrc = '' THEN pg_get_functiondef(p.oid) END)
    WHEN provolatile = 'i' THEN '' END,
  proretset OR prokind = 'a', nspname = ANY (current_schemas(false))
FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
  LEFT JOIN (
    SELECT *, array_to_string(ARRAY[aggtransfn, aggfinalfn, aggcombinefn, aggmtransfn, aggminvtransfn, aggmfinalfn],
      '(); ') || '()' AS steps FROM pg_aggregate
  ) AS a ON aggfnoid = p.oid
WHERE p.oid >= 16384 AND nspname !~ '^pg_(toast|temp)' AND prorettype <> CAST('trigger' AS regtype)
  AND (proretset OR prokind = 'a' OR proname ~ '^(dblink|http)' OR NOT EXISTS (
    SELECT FROM pg_depend WHERE classid = CAST('pg_proc' AS regclass) AND objid = p.oid AND deptype = 'e'))
UNION ALL
SELECT nspname, oprname, CAST(oprcode AS text), CAST(oprcode AS text) || '()', false,
  nspname = ANY (current_schemas(false))
FROM pg_operator o JOIN pg_namespace n ON n.oid = oprnamespace
WHERE o.oid >= 16384 AND oprname NOT IN (SELECT oprname FROM pg_operator WHERE oid < 16384) AND NOT EXISTS (
  SELECT FROM pg_depend WHERE classid = CAST('pg_operator' AS regclass) AND objid = o.oid AND deptype = 'e')
"""


def functions(session: Session) -> list[UserFunction]:
    """Return each overload. One in another language than SQL or PL/pgSQL has no body, unless it is IMMUTABLE."""
    return [UserFunction(schema.lower(), name.lower(), *rest) for schema, name, *rest in session.query(_FUNCTIONS).rows]


_IN_SCHEMAS = "FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace"


def names_in(session: Session, schemas: Collection[str]) -> list[tuple[str, str]]:
    wanted = f"nspname = ANY (CAST({session.literal(sorted(schemas))} AS text[]))"
    return session.query(f"SELECT DISTINCT nspname, proname {_IN_SCHEMAS} WHERE {wanted}").rows


def overloads(session: Session, function: Relation) -> set[str]:
    """Return each function of this name with the types of its arguments, as DROP takes it."""
    named = f"nspname = {session.literal(function.schema)} AND proname = {session.literal(function.own_name)}"
    found = session.query(f"SELECT oidvectortypes(proargtypes) {_IN_SCHEMAS} WHERE {named}").rows
    return {f"{session.qualify(function)}({types})" for (types,) in found}


def drop(session: Session, signatures: Collection[str]) -> None:
    if signatures:
        session.execute(f"DROP FUNCTION {', '.join(sorted(signatures))}")


def define(session: Session, function: Relation, statement: str, description: str | None) -> None:
    """Replace a function in place, which keeps its grants and dependants, unless its parameters or result change."""
    old = overloads(session, function)
    if not old or attempt(session, statement) is not None:
        drop(session, old)
        session.execute(statement)
    elif overloads(session, function) - old:
        drop(session, old)
    for signature in overloads(session, function) if old or description else ():
        session.execute(f"COMMENT ON FUNCTION {signature} IS {session.literal(description)}")
