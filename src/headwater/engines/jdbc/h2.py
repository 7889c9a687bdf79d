"""Where H2 differs from standard SQL, whichever dialect its mode imitates."""

from __future__ import annotations

from collections.abc import Mapping

from headwater.engines.jdbc.session import JdbcSession
from headwater.engines.protocol import PLAIN, Column, TableLayout
from headwater.sql.names import ObjectKind, Relation


class H2Session(JdbcSession):
    """A session on H2."""

    def type_named(self, standard: str) -> str:
        return "CHARACTER VARYING" if standard == "TEXT" else standard

    def row_hash(self, values: Mapping[str, str]) -> str:
        hashed = f"HASH('MD5', CAST(JSON_ARRAY({', '.join(values) or 0} NULL ON NULL) AS VARBINARY))"
        return f"CAST(SUBSTRING({hashed} FROM 1 FOR 8) AS BIGINT)"

    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        return f"{left} IS NOT DISTINCT FROM {right}" if nullable else f"{left} = {right}"

    def greatest(self, *values: str) -> str:
        return f"{super().greatest(*values)} IGNORE NULLS"

    def comment(
        self, relation: Relation, kind: ObjectKind, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        """Set comments. H2 takes none on a view's columns."""
        super().comment(relation, kind, description, columns if kind == "table" else {})

    def retype(self, table: Relation, column: Column, using: str) -> None:
        alter = f"ALTER TABLE {self.qualify(table)} ALTER COLUMN {self.quote(column.name)}"
        self.execute(f"{alter} SET DATA TYPE {column.type} USING CAST({using} AS {column.type})")

    def interval(self, count: float, unit: str) -> str:
        count, unit = (count * 7, "day") if unit.lower() == "week" else (count, unit)
        return f"(INTERVAL '1' {unit} * {self.literal(count)})"

    def put_in_place(self, staged: Relation, table: Relation, layout: TableLayout = PLAIN) -> None:
        """Rename the old table aside, bind its views to the new one, and then drop it.

        H2 cannot drop a table under a view. All is sent in one request, which a server finishes even if this process is
        killed.
        """
        name, old = self.qualify(table), self.qualify(table.beside(f"old_{staged.name}"))
        readers = {view: text for view, text in self._views().items() if name in text}
        statements = [
            f"ALTER TABLE IF EXISTS {name} RENAME TO {old}",
            f"ALTER TABLE {self.qualify(staged)} RENAME TO {name}",
            *(f"CREATE OR REPLACE FORCE VIEW {self.qualify(view)} AS {text}\n" for view, text in readers.items()),
            f"DROP TABLE IF EXISTS {old}",
        ]
        self.execute("; ".join(statements))
