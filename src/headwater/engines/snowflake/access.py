"""Access on Snowflake: row access and masking policies, attached by the statement that makes the published view.

A policy is named by a digest of what it says, so none is ever altered, and no environment can change another's.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from headwater.digests import digest
from headwater.engines.protocol import AccessControl, Column
from headwater.engines.snowflake.names import stored_object
from headwater.sql.access.rules import Guard
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.quote import quote_identifier


class SnowflakeAccess(AccessControl):
    """Grants to roles, and attaches policies to a secure view."""

    def unknown(self, roles: Collection[str]) -> list[str]:
        known = {row["name"] for row in self._session.query("SHOW ROLES").to_dicts()}
        return [role for role in roles if stored_object(role) not in known]

    def grant(self, name: Relation, kind: ObjectKind, roles: Collection[str], stored: Relation) -> None:
        session = self._session
        schema = session.qualify_schema(name.schema, name.database)
        for role in map(_role, roles):
            session.execute(
                f"GRANT USAGE ON SCHEMA {schema} TO ROLE {role};\n"
                f"GRANT SELECT ON {kind.upper()} {session.qualify(name)} TO ROLE {role}"
            )

    def revoke(self, name: Relation, kind: ObjectKind, roles: Collection[str]) -> None:
        for role in sorted(set(roles).difference(self.unknown(roles))) if roles else ():
            self._session.execute(
                f"REVOKE SELECT ON {kind.upper()} {self._session.qualify(name)} FROM ROLE {_role(role)}"
            )

    def seal(self, stored: Relation) -> None:
        """Revoke what future grants on the database gave. In these statements, TABLE stands for a view too."""
        session, name = self._session, self._session.qualify(stored)
        grants = session.query(f"SHOW GRANTS ON TABLE {name}").to_dicts()
        owners = {row["grantee_name"] for row in grants if row["privilege"] == "OWNERSHIP"}
        for role in sorted({row["grantee_name"] for row in grants if row["granted_to"] == "ROLE"} - owners):
            session.execute(f"REVOKE ALL ON TABLE {name} FROM ROLE {quote_identifier(role, 'snowflake')} CASCADE")

    def define(
        self, view: Relation, stored: Relation, guard: Guard, description: str | None, columns: Mapping[str, str]
    ) -> None:
        session, owner = self._session, self._session.scalar("SELECT current_role()")
        described, items = session.columns(stored), []
        for column in described:
            policy, text = guard.columns.get(column.name.lower()), columns.get(column.name.lower())
            masking = f" WITH MASKING POLICY {self._mask(stored, column, policy, owner)}" if policy is not None else ""
            items.append(session.quote(column.name) + masking + (f" COMMENT {session.literal(text)}" if text else ""))
        clauses = f"({', '.join(items)}) COPY GRANTS"
        clauses += f" COMMENT = {session.literal(description)}" if description else ""
        clauses += self._row_clause(stored, described, guard, owner) if guard.rows else ""
        session.execute(
            f"CREATE OR REPLACE SECURE VIEW {session.qualify(view)} {clauses} AS {self.select(stored, guard)}"
        )

    def _mask(self, stored: Relation, column: Column, policy: str | tuple[str, ...], owner: str) -> str:
        """Return the name of a column's masking policy, which is created unless the model names an existing one."""
        if isinstance(policy, str):
            return ".".join(map(_role, policy.split(".")))
        body = f"(val {column.type}) RETURNS {column.type} -> CASE WHEN {self._is_in(policy, owner)} THEN val END"
        return self._policy("MASKING", stored, body)

    def _row_clause(self, stored: Relation, columns: list[Column], guard: Guard, owner: str) -> str:
        """Return the clause that attaches the row policies as one. It needs a column even if it reads none."""
        session, named = self._session, {name for rule in guard.rows for name in rule.columns}
        unmasked = [column for column in columns if column.name.lower() not in guard.columns]
        read = [column for column in columns if column.name.lower() in named] or unmasked[:1] or columns[:1]
        allowed = [
            self._is_in((), owner),
            *(f"({self._is_in(rule.to)} AND ({rule.predicate}\n))" for rule in guard.rows),
        ]
        signature = ", ".join(f"{session.quote(column.name)} {column.type}" for column in read)
        policy = self._policy("ROW ACCESS", stored, f"({signature}) RETURNS BOOLEAN -> {' OR '.join(allowed)}")
        return f" WITH ROW ACCESS POLICY {policy} ON ({', '.join(session.quote(column.name) for column in read)})"

    def _policy(self, kind: str, stored: Relation, body: str) -> str:
        """Create a policy if it does not exist, and return its name."""
        name = self._session.qualify(stored.beside(f"headwater_policy_{digest(kind, body)}"))
        self._session.execute(f"CREATE {kind} POLICY IF NOT EXISTS {name} AS {body}")
        return name

    def _is_in(self, roles: Sequence[str], owner: str | None = None) -> str:
        names = [*map(stored_object, roles), *filter(None, [owner])]
        return f"({' OR '.join(f'is_role_in_session({self._session.literal(name)})' for name in names) or 'false'})"


def _role(name: str) -> str:
    return quote_identifier(stored_object(name), "snowflake")
