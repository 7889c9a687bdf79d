"""Access on BigQuery. Row access policies and policy tags belong to a table, and hold through every view of it."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Iterable
from typing import Any

from google.cloud import bigquery

from headwater.digests import digest
from headwater.engines.bigquery.client import BigQueryClient, ConflictError
from headwater.engines.protocol import AccessControl, EngineError, Session
from headwater.sql.access.rules import Guard, RowRule
from headwater.sql.names import ObjectKind, Relation

_PRINCIPAL = re.compile(
    r"(user|group|serviceAccount):[^\s@]+@\S+|domain:\S+|principal(Set)?://\S+|allAuthenticatedUsers"
)
_VIEWER = "`roles/bigquery.dataViewer`"
_ATTEMPTS = 5
_BUILDERS = "headwater_builders"
# A dataset's access list is replaced whole, so two changes at once would lose one.
_ACCESS_LISTS = threading.Lock()


class BigQueryAccess(AccessControl):
    """Grants to principals, and puts row access policies and policy tags on the stored table."""

    _session: Session

    def __init__(
        self,
        session: Session,
        client: BigQueryClient,
        builders: Collection[str],
        known: set[tuple[Relation, Relation, bool]],
        sealed: set[Relation],
    ) -> None:
        """`known` is shared by the engine's sessions, and spares `authorize` what it has already done.

        The `sealed` tables have a row policy that no record tells of, until they are next restricted.
        """
        super().__init__(session)
        self._client = client
        self._builders = builders
        self._known = known
        self._sealed = sealed

    def unknown(self, roles: Collection[str]) -> list[str]:
        """Return the principals that are malformed. Whether one exists shows only when it is granted something."""
        return [role for role in roles if not _PRINCIPAL.fullmatch(role)]

    def grant(self, name: Relation, kind: ObjectKind, roles: Collection[str], stored: Relation) -> None:
        if roles:
            self._session.execute(f"GRANT {_VIEWER} ON {self._resource(name, kind)} TO {self._listed(roles)}")

    def revoke(self, name: Relation, kind: ObjectKind, roles: Collection[str]) -> None:
        if roles:
            self._session.execute(f"REVOKE {_VIEWER} ON {self._resource(name, kind)} FROM {self._listed(roles)}")

    def authorize(self, schema: Relation, opened: Collection[Relation], closed: Collection[Relation]) -> None:
        """Change the dataset's access list in one update, since it takes only five in ten seconds."""
        with _ACCESS_LISTS:
            wanted = {(schema, each, True) for each in opened} | {(schema, each, False) for each in closed}
            for attempts_left in reversed(range(_ATTEMPTS)) if wanted - self._known else ():
                try:
                    self._change_entries(schema, opened, closed)
                    break
                except ConflictError:
                    if not attempts_left:
                        raise
            self._known -= {(schema, each, not is_open) for _, each, is_open in wanted}
            self._known |= wanted

    def carried_over(self, name: Relation, old: ObjectKind, new: ObjectKind, revoked: Collection[str]) -> list[str]:
        """Labels and tags come first, since a tag can deny what a grant allows."""
        client, session, table = self._client, self._session, self._client.table(name)
        reference = client.reference(name)
        policy = client.call(lambda: client.api.get_iam_policy(reference, retry=client.retry))
        if policy.bindings and (_has_policy_tags(table.schema) or (old == "table" and self._has_row_policies(name))):
            raise EngineError("it has policies of its own, which do not pass to what takes its place")
        options = [
            f"{option} = [{', '.join(f'({session.literal(k)}, {session.literal(v)})' for k, v in pairs.items())}]"
            for option, pairs in (("labels", table.labels), ("tags", table.resource_tags))
            if pairs
        ]
        statements = [f"ALTER {new.upper()} {session.qualify(name)} SET OPTIONS ({', '.join(options)})"] * bool(options)
        return statements + [
            f"GRANT {session.quote(each['role'])} ON {self._resource(name, new)} TO {self._listed(members)}"
            for each in policy.bindings
            # One with a condition comes back under a made-up role, and a deleted account cannot be named.
            if "_withcond_" not in each["role"] and not each.get("condition")
            if (members := sorted(m for m in each["members"] if m not in revoked and not m.startswith("deleted:")))
        ]

    def restrict(self, table: Relation, guard: Guard, before: Guard) -> None:
        """Replace a table's policies. The new ones come first, so that the table is never open in between."""
        session, name = self._session, self._session.qualify(table)
        policies = {_policy_name(rule): (rule.to, rule.predicate) for rule in guard.rows if rule.to}
        if guard.rows:
            policies = {_BUILDERS: ((*self._builders, self._own_principal()), "TRUE"), **policies}
        for policy, (to, predicate) in policies.items():
            granted = f"GRANT TO ({self._listed(to)}) FILTER USING ({predicate}\n)"
            session.execute(f"CREATE OR REPLACE ROW ACCESS POLICY {policy} ON {name} {granted}")
        if guard.columns or before.columns:
            self._tag(table, {**dict.fromkeys(before.columns), **guard.columns})
        if guard.rows:
            for policy in sorted({_policy_name(rule) for rule in before.rows if rule.to} - policies.keys()):
                session.execute(f"DROP ROW ACCESS POLICY IF EXISTS {policy} ON {name}")
        elif before.rows or table in self._sealed:
            session.execute(f"DROP ALL ROW ACCESS POLICIES ON {name}")
        self._sealed.discard(table)

    def sees_all_of(self, table: Relation) -> bool:
        seen = self._session.scalar(f"SELECT count(*) FROM {self._session.qualify(table)}")
        return bool(seen >= (self._client.table(table).num_rows or 0))

    def _tag(self, relation: Relation, tags: dict[str, Any]) -> None:
        """Set or remove the policy tags of these columns."""
        table = self._client.table(relation)
        table.schema = [
            field.to_api_repr() | {"policyTags": {"names": list(filter(None, [tags[field.name.lower()]]))}}
            if field.name.lower() in tags
            else field
            for field in table.schema
        ]
        self._client.change(relation, {"schema": table.to_api_repr()["schema"]})

    def _change_entries(self, schema: Relation, opened: Collection[Relation], closed: Collection[Relation]) -> None:
        """Raises ConflictError if someone else changes the list between its reading and its writing."""
        client = self._client

        def reference(reader: Relation) -> dict[str, str]:
            named: Any = client.reference(reader) if reader.name else client.dataset(reader)
            return dict(named.to_api_repr())

        found = client.call(lambda: client.api.get_dataset(client.dataset(schema), retry=client.retry))
        unwanted = list(map(reference, closed))
        entries = [each for each in found.access_entries if _reader_in(each) not in unwanted]
        present = list(map(_reader_in, entries))
        entries += [_entry(each) for each in map(reference, opened) if each not in present]
        if entries != found.access_entries:
            found.access_entries = entries
            client.call(lambda: client.api.update_dataset(found, ["access_entries"], retry=client.retry))

    def _has_row_policies(self, table: Relation) -> bool:
        # The client has no method for this request.
        client, path = self._client, f"{self._client.reference(table).path}/rowAccessPolicies"
        found = client.call(lambda: client.api._call_api(client.retry, method="GET", path=path))
        return bool(found.get("rowAccessPolicies"))

    def _own_principal(self) -> str:
        user = str(self._session.scalar("SELECT session_user()"))
        return (
            user if ":" in user else f"{'serviceAccount' if user.endswith('.gserviceaccount.com') else 'user'}:{user}"
        )

    def _resource(self, name: Relation, kind: ObjectKind) -> str:
        return f"{'VIEW' if kind == 'view' else 'TABLE'} {self._session.qualify(name)}"

    def _listed(self, principals: Iterable[str]) -> str:
        return ", ".join(map(self._session.literal, dict.fromkeys(principals)))


def _entry(reader: dict[str, str]) -> bigquery.AccessEntry:
    """Return the entry that authorizes a view, or every view that a dataset has or will have."""
    written = {"view": reader} if "tableId" in reader else {"dataset": {"dataset": reader, "targetTypes": ["VIEWS"]}}
    return bigquery.AccessEntry.from_api_repr(written)


def _reader_in(entry: Any) -> Any:
    written = entry.to_api_repr()
    return written.get("view") or written.get("dataset", {}).get("dataset")


def _has_policy_tags(fields: Iterable[Any]) -> bool:
    return any((field.policy_tags and field.policy_tags.names) or _has_policy_tags(field.fields) for field in fields)


def _policy_name(rule: RowRule) -> str:
    """Return a policy's name, with only the letters, digits and underscores that BigQuery allows."""
    return f"p_{re.sub(r'[^A-Za-z0-9_]', '_', rule.name)[:200]}_{digest(rule.name)[:6]}"
