"""Access on Snowflake: row access and masking policies, attached by the statement that makes the published view.

A policy is named by a digest of what it says, so none is ever altered, and no environment can change another's.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from headwater.digests import digest
from headwater.engines.protocol import AccessControl, Column, EngineError, Session
from headwater.engines.snowflake.grants import future_grant_problems, grants_on
from headwater.engines.snowflake.names import exact, stored_object
from headwater.errors import Problem
from headwater.sql.access.rules import Guard
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.tokens.lexer import code_tokens

_OWN_POLICY = re.compile(r"\b(masking|access|aggregation|projection|join|privacy) policy\b|unknown_tag")


class SnowflakeAccess(AccessControl):
    """Grants to roles, and attaches policies to a secure view."""

    _session: Session

    def __init__(self, session: Session, create_view: Callable[[str, Relation, tuple[str, str, str]], None]) -> None:
        super().__init__(session)
        self._create_view = create_view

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
        """Revoke what future grants gave, from every kind of grantee. In REVOKE, TABLE stands for a view too."""
        name, statements = self._session.qualify(stored), []
        for each in grants_on(self._session, stored):
            # Neither a share nor an application can pass a privilege on.
            privileges, cascade = (each.privilege, "") if each.kind in ("SHARE", "APPLICATION") else ("ALL", " CASCADE")
            statements.append(f"REVOKE {privileges} ON TABLE {name} FROM {each.kind} {each.grantee}{cascade}")
        for statement in dict.fromkeys(statements):
            self._session.execute(statement)

    def carried_over(self, name: Relation, old: ObjectKind, new: ObjectKind, revoked: Collection[str]) -> list[str]:
        """Tags come first, since they can bring masks. Only the DDL tells of policies that are out of sight."""
        session, target = self._session, f"{new.upper()} {self._session.qualify(name)}"
        gone = {("ROLE", _role(role)) for role in revoked}
        grants = [
            f"GRANT {each.privilege} ON {target} TO {each.kind} {each.grantee}{' WITH GRANT OPTION' * each.may_pass_on}"
            for each in grants_on(session, name)
            if each.privilege in ("SELECT", "REFERENCES") and (each.kind, each.grantee) not in gone
            # A share takes only secure views.
            if each.kind != "SHARE" or new == "table"
        ]
        written = session.literal(session.qualify(name))
        ddl = session.scalar(f"SELECT get_ddl('{'TABLE' if old == 'table' else 'VIEW'}', {written})")
        words = " ".join(token.word for token in code_tokens(ddl, "snowflake"))
        if _OWN_POLICY.search(words):
            raise EngineError("it has policies, or tags that this role cannot see, which do not pass on")
        return [*(self._tags(name, target) if " tag (" in words else ()), *grants]

    def problems(self, schemas: Collection[str]) -> list[Problem]:
        return list(future_grant_problems(self._session, schemas))

    def _tags(self, name: Relation, target: str) -> Iterator[str]:
        """Yield the statements that set the tags of an object and of its columns. Inherited ones come by themselves."""
        session = self._session
        functions = session.qualify_schema("information_schema", name.database)
        for function, level in (("TAG_REFERENCES", "TABLE"), ("TAG_REFERENCES_ALL_COLUMNS", "COLUMN")):
            source = f"TABLE({functions}.{function}({session.literal(session.qualify(name))}, 'TABLE'))"
            found = session.query(f"SELECT * FROM {source}").to_dicts()
            for row in (row for row in found if row["level"] == level):
                tag = ".".join(exact(row[part]) for part in ("tag_database", "tag_schema", "tag_name"))
                column = f" MODIFY COLUMN {exact(row['column_name'])}" if level == "COLUMN" else ""
                yield f"ALTER {target}{column} SET TAG {tag} = {session.literal(row['tag_value'])}"

    def define(
        self, view: Relation, stored: Relation, guard: Guard, description: str | None, columns: Mapping[str, str]
    ) -> None:
        session, owner = self._session, self._session.scalar("SELECT current_role()")
        described, items = session.columns(stored), []
        for column in described:
            policy, text = guard.columns.get(column.name.lower()), columns.get(column.name.lower())
            masking = f" WITH MASKING POLICY {self._mask(stored, column, policy, owner)}" if policy is not None else ""
            items.append(session.quote(column.name) + masking + (f" COMMENT {session.literal(text)}" if text else ""))
        rest = f" COMMENT = {session.literal(description)}" if description else ""
        rest += self._row_clause(stored, described, guard, owner) if guard.rows else ""
        clauses = f" ({', '.join(items)})", " COPY GRANTS COPY TAGS", f"{rest} AS {self.select(stored, guard)}"
        self._create_view("SECURE VIEW", view, clauses)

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
    return exact(stored_object(name))
