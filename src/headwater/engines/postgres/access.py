"""Access on Postgres. Row-level security does not hold through a view, so the policies are the view's own query."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from headwater.engines.protocol import AccessControl, Session
from headwater.sql.access.rules import Guard
from headwater.sql.names import ObjectKind, Relation

_EVERYONE = "public"


class PostgresAccess(AccessControl):
    """Grants with GRANT, and filters and masks in the published view's query."""

    _session: Session

    def unknown(self, roles: Collection[str]) -> list[str]:
        known = self._roles()
        return [role for role in roles if role not in known and role.lower() != _EVERYONE]

    def grant(self, name: Relation, kind: ObjectKind, roles: Collection[str], stored: Relation) -> None:
        session = self._session
        for role in roles:
            grantee = _EVERYONE if role.lower() == _EVERYONE else role
            # Asked first, since only a schema's owner may grant, and two runs that both do are in conflict.
            usage = f"has_schema_privilege({session.literal(grantee)}, {session.literal(name.schema)}, 'USAGE')"
            if not session.scalar(f"SELECT {usage}"):
                session.execute(f"GRANT USAGE ON SCHEMA {session.quote(name.schema)} TO {self._grantee(role)}")
            session.execute(f"GRANT SELECT ON {session.qualify(name)} TO {self._grantee(role)}")

    def revoke(self, name: Relation, kind: ObjectKind, roles: Collection[str]) -> None:
        for role in sorted(set(roles).difference(self.unknown(roles))) if roles else ():
            self._session.execute(f"REVOKE SELECT ON {self._session.qualify(name)} FROM {self._grantee(role)}")

    def seal(self, stored: Relation) -> None:
        """Revoke what ALTER DEFAULT PRIVILEGES granted. Even without the schema, `pg_stats` would show the values."""
        session, name = self._session, self._session.qualify(stored)
        found = session.query(
            "SELECT DISTINCT grantee = 0, pg_get_userbyid(grantee) FROM pg_class, aclexplode(relacl) "
            f"WHERE oid = to_regclass({session.literal(name)}) AND grantee <> relowner"
        )
        for is_everyone, role in found.rows:
            session.execute(f"REVOKE ALL ON {name} FROM {'PUBLIC' if is_everyone else session.quote(role)} CASCADE")

    def written_so_far(self) -> list[Relation]:
        """List the tables that the transaction has locked to write, also through a function, a trigger or a rule."""
        found = self._session.query(
            "SELECT DISTINCT nspname, relname FROM pg_catalog.pg_locks JOIN pg_catalog.pg_class c ON c.oid = relation "
            "JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE pid = pg_backend_pid() "
            "AND relpersistence <> 't' AND nspname NOT IN ('pg_catalog', 'pg_toast') "
            "AND (mode = 'RowExclusiveLock' AND relkind IN ('r', 'p', 'f', 'v', 'S') "
            "OR mode = 'AccessExclusiveLock' AND relkind IN ('r', 'p')) ORDER BY 1, 2"
        )
        return [Relation(schema, name) for schema, name in found.rows]

    def select(self, stored: Relation, guard: Guard) -> str:
        """Return the view's query, with masks and row filters. The table's owner is exempt from them."""
        session, name = self._session, self._session.qualify(stored)
        if not guard.hides:
            return super().select(stored, guard)
        owner = session.scalar(
            f"SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = to_regclass({session.literal(name)})"
        )
        items = []
        for column in session.columns(stored):
            value, roles = session.quote(column.name), guard.columns.get(column.name.lower())
            items.append(
                value if roles is None else f"CASE WHEN {self._is_in([owner, *roles])} THEN {value} END AS {value}"
            )
        allowed = [self._is_in([owner]), *(f"({self._is_in(rule.to)} AND ({rule.predicate}\n))" for rule in guard.rows)]
        where = f" WHERE {' OR '.join(allowed)}" if guard.rows else ""
        return f"SELECT {', '.join(items)} FROM {name} AS stored{where}"

    def harden(self, view: Relation) -> None:
        """Make the view a security barrier, or a reader's own function could see rows before they are filtered."""
        self._session.execute(f"ALTER VIEW {self._session.qualify(view)} SET (security_barrier = true)")

    def _is_in(self, roles: Sequence[str]) -> str:
        """Return a test for having one of the roles. It goes by name, so that dropping a role breaks no view."""
        if any(role.lower() == _EVERYONE for role in roles):
            return "true"
        names = ", ".join(map(self._session.literal, roles)) or "NULL"
        return (
            f"EXISTS (SELECT FROM pg_catalog.pg_roles r WHERE r.rolname IN ({names}) AND pg_has_role(r.oid, 'USAGE'))"
        )

    def _grantee(self, role: str) -> str:
        return "PUBLIC" if role.lower() == _EVERYONE else self._session.quote(role)

    def _roles(self) -> set[str]:
        return {name for (name,) in self._session.query("SELECT rolname FROM pg_roles").rows}
