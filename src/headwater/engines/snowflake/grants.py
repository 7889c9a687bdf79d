"""Reads what Snowflake says has been granted, to grantees of every kind."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from msgspec import Struct

from headwater.engines.protocol import DeniedError, MissingError, Session
from headwater.engines.snowflake.catalog import is_true
from headwater.engines.snowflake.names import exact
from headwater.errors import Problem
from headwater.sql.names import Relation

_PART = re.compile(r'"((?:[^"]|"")*)"|([^.]+)')


class Grant(Struct, frozen=True, order=True):
    """One privilege that someone has on an object."""

    kind: str
    """As SQL spells it: ROLE, DATABASE ROLE, APPLICATION ROLE, APPLICATION, SHARE or USER."""
    grantee: str
    """Its quoted name."""
    privilege: str
    may_pass_on: bool


def grants_on(session: Session, relation: Relation) -> list[Grant]:
    """Return the privileges on a table or view, but for its owner's. In SHOW GRANTS, TABLE stands for a view too."""
    name = session.qualify(relation)
    database = next(_PART.finditer(name))[0]
    grants = [
        Grant(kind, _grantee(kind, row["grantee_name"], database), row["privilege"], is_true(row.get("grant_option")))
        for row in session.query(f"SHOW GRANTS ON TABLE {name}").to_dicts()
        if (kind := row["granted_to"].replace("_", " "))
    ]
    owners = {(each.kind, each.grantee) for each in grants if each.privilege == "OWNERSHIP"}
    return sorted({each for each in grants if (each.kind, each.grantee) not in owners})


def future_grant_problems(session: Session, schemas: Collection[str]) -> Iterator[Problem]:
    """Warn of each grantee that will get a schema's new tables and not its new views, which is what models are."""
    database = session.qualify_schema("").removesuffix('.""')
    of_database = _future_readers(session, f"DATABASE {database}")
    for schema in sorted(schemas):
        name = session.qualify_schema(schema)
        # For each type of object, a schema's own future grants take the place of the database's.
        readers = of_database | _future_readers(session, f"SCHEMA {name}")
        for kind, grantee in sorted(readers.get("TABLE", set()) - readers.get("VIEW", set())):
            message = f"{grantee} may read future tables in {schema}, but models are published there as views"
            cure = f"GRANT SELECT ON FUTURE VIEWS IN SCHEMA {name} TO {kind} {_grantee(kind, grantee, database)}"
            yield Problem(message, hint=f"run {cure}, or use `grants`", severity="warning")


def _future_readers(session: Session, place: str) -> dict[str, set[tuple[str, str]]]:
    """Return who gets SELECT on new objects, for each type that has any future grant there."""
    try:
        rows = session.query(f"SHOW FUTURE GRANTS IN {place}").to_dicts()
    except (MissingError, DeniedError):
        return {}
    readers: dict[str, set[tuple[str, str]]] = {row["grant_on"]: set() for row in rows}
    for row in (row for row in rows if row["privilege"] == "SELECT"):
        readers[row["grant_on"]].add((row["grant_to"].replace("_", " "), row["grantee_name"]))
    return readers


def _grantee(kind: str, listed: str, database: str) -> str:
    """Quote a grantee's name. A share's starts with its account's, and a database role's may lack its database."""
    parts = [exact(plain or quoted.replace('""', '"')) for quoted, plain in _PART.findall(listed)]
    match kind:
        case "DATABASE ROLE":
            return f"{database}.{parts[-1]}"
        case "APPLICATION ROLE":
            return ".".join(parts)
        case "SHARE":
            return parts[-1]
    return parts[0] if len(parts) == 1 and listed.startswith('"') else exact(listed)
