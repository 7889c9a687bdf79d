"""Access on BigQuery. Row access policies and policy tags belong to a table, and hold through every view of it."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Iterable
from typing import Any

from google.cloud import bigquery

from headwater.digests import digest
from headwater.engines.bigquery.client import BigQueryClient
from headwater.engines.protocol import AccessControl, Session
from headwater.sql.access.rules import Guard, RowRule
from headwater.sql.names import ObjectKind, Relation

_PRINCIPAL = re.compile(
    r"(user|group|serviceAccount):[^\s@]+@\S+|domain:\S+|principal(Set)?://\S+|allAuthenticatedUsers"
)
_VIEWER = "`roles/bigquery.dataViewer`"
_BUILDERS = "headwater_builders"
# A dataset's access list is replaced whole, so two changes at once would lose one.
_ACCESS_LISTS = threading.Lock()


class BigQueryAccess(AccessControl):
    """Grants to principals, and puts row access policies and policy tags on the stored table."""

    def __init__(self, session: Session, client: BigQueryClient, builders: Collection[str]) -> None:
        super().__init__(session)
        self._client = client
        self._builders = builders

    def unknown(self, roles: Collection[str]) -> list[str]:
        """Return the principals that are malformed. Whether one exists shows only when it is granted something."""
        return [role for role in roles if not _PRINCIPAL.fullmatch(role)]

    def grant(self, name: Relation, kind: ObjectKind, roles: Collection[str], stored: Relation) -> None:
        if roles and name != stored:
            self._authorize(name, stored)
        if roles:
            self._session.execute(f"GRANT {_VIEWER} ON {self._resource(name, kind)} TO {self._listed(roles)}")

    def revoke(self, name: Relation, kind: ObjectKind, roles: Collection[str]) -> None:
        if roles:
            self._session.execute(f"REVOKE {_VIEWER} ON {self._resource(name, kind)} FROM {self._listed(roles)}")

    def restrict(self, table: Relation, guard: Guard, before: Guard) -> None:
        """Replace a table's policies. The new ones come first, so that the table is never open in between."""
        session, name = self._session, self._session.qualify(table)
        policies = {_policy_name(rule): (rule.to, rule.predicate) for rule in guard.rows if rule.to}
        if guard.rows:
            policies = {_BUILDERS: ((*self._builders, self._own_principal()), "TRUE"), **policies}
        for policy, (to, predicate) in policies.items():
            granted = f"GRANT TO ({self._listed(to)}) FILTER USING ({predicate}\n)"
            session.execute(f"CREATE OR REPLACE ROW ACCESS POLICY {policy} ON {name} {granted}")
        if before.rows and not guard.rows:
            session.execute(f"DROP ALL ROW ACCESS POLICIES ON {name}")
        for policy in sorted(set(map(_policy_name, before.rows)) - policies.keys()) if guard.rows else ():
            session.execute(f"DROP ROW ACCESS POLICY IF EXISTS {policy} ON {name}")
        if guard.columns or before.columns:
            self._tag(table, {**dict.fromkeys(before.columns), **guard.columns})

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
        self._client.call(lambda: self._client.api.update_table(table, ["schema"], retry=self._client.retry))

    def _authorize(self, view: Relation, stored: Relation) -> None:
        """Let the view, and the stored views behind it, read the stored dataset on behalf of those who may not."""
        api, retry, project = self._client.api, self._client.retry, stored.database or self._client.account.project
        home = {"projectId": project, "datasetId": stored.schema}
        wanted = [
            bigquery.AccessEntry(None, "view", {"projectId": project, "datasetId": view.schema, "tableId": view.name}),
            bigquery.AccessEntry(None, "dataset", {"dataset": home, "targetTypes": ["VIEWS"]}),
        ]
        with _ACCESS_LISTS:
            dataset = self._client.call(lambda: api.get_dataset(f"{project}.{stored.schema}", retry=retry))
            if missing := [entry for entry in wanted if entry not in dataset.access_entries]:
                dataset.access_entries = [*dataset.access_entries, *missing]
                self._client.call(lambda: api.update_dataset(dataset, ["access_entries"], retry=retry))

    def _own_principal(self) -> str:
        user = str(self._session.scalar("SELECT session_user()"))
        return (
            user if ":" in user else f"{'serviceAccount' if user.endswith('.gserviceaccount.com') else 'user'}:{user}"
        )

    def _resource(self, name: Relation, kind: ObjectKind) -> str:
        return f"{'VIEW' if kind == 'view' else 'TABLE'} {self._session.qualify(name)}"

    def _listed(self, principals: Iterable[str]) -> str:
        return ", ".join(map(self._session.literal, dict.fromkeys(principals)))


def _policy_name(rule: RowRule) -> str:
    """Return a policy's name, with only the letters, digits and underscores that BigQuery allows."""
    return f"p_{re.sub(r'[^A-Za-z0-9_]', '_', rule.name)[:200]}_{digest(rule.name)[:6]}"
