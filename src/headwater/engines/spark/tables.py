"""Writing Spark's tables. Parquet ones can only be added to, so any other change writes a new table and swaps it in."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import dropwhile

from headwater.engines.protocol import PLAIN, Column, Match, Merge, TableLayout
from headwater.engines.spark.client import Client
from headwater.engines.spark.session import SparkSession
from headwater.sql.names import ObjectKind, Relation

_FOUND = "headwater_found"
_DELTA_FEATURES = "'delta.columnMapping.mode' = 'name', 'delta.feature.timestampNtz' = 'supported'"
"""They let a column's name hold a space, and a timestamp without a time zone be added later."""
_SUBQUERY = re.compile(r"\bselect\b", re.I)


class ParquetSession(SparkSession):
    """A session whose tables are Parquet, so that changing a row writes the table again."""

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._layouts: dict[Relation, TableLayout] = {}
        """Of the tables that this session made, which are the only ones that it changes."""

    def create(self, relation: Relation, kind: ObjectKind, query: str, layout: TableLayout = PLAIN) -> int | None:
        if kind != "table":
            self.define(relation, kind, query)
            return None
        self._layouts[relation] = layout
        return self.execute(f"CREATE TABLE {self.qualify(relation)} {self._stored_as(query, layout)}")

    def delete(self, table: Relation, where: str, match: Match | None = None) -> None:
        picked = f"coalesce({where}, false)"
        if match:
            picked += f" AND {match.condition}"
        self._rewrite(table, f"SELECT * FROM {self.qualify(table)} AS t WHERE NOT ({picked})")

    def update(self, table: Relation, values: Mapping[str, str], where: str, match: Match | None = None) -> None:
        rows = f"{self.qualify(table)} AS t"
        if match and match.absent:
            where += f" AND {match.condition}"
        elif match:
            rows += f" LEFT JOIN {_marked(match.source)} AS i ON {match.on}"
            where += f" AND i.{_FOUND}"
        self._rewrite(table, f"SELECT {self._updated(self.columns(table), values, where)} FROM {rows}")

    def merge(self, table: Relation, merge: Merge) -> None:
        name, columns = self.qualify(table), self.columns(table)
        updated = self._updated(columns, merge.updated, f"i.{_FOUND} AND {merge.updates_when}")
        stays = f"NOT coalesce(i.{_FOUND} AND {merge.deletes_when or 'false'}, false)"
        inserted = ", ".join(f"CAST({merge.inserted.get(column.name, 'NULL')} AS {column.type})" for column in columns)
        self._rewrite(
            table,
            f"SELECT {updated} FROM {name} AS t LEFT JOIN {_marked(merge.source)} AS i ON {merge.on} WHERE {stays} "
            f"UNION ALL SELECT {inserted} FROM {merge.source} AS i LEFT ANTI JOIN {name} AS t ON {merge.on} "
            f"WHERE {merge.inserts_when}",
        )

    def drop_column(self, table: Relation, name: str) -> None:
        self._rewrite(table, f"SELECT * EXCEPT ({self.quote(name)}) FROM {self.qualify(table)}")

    def retype(self, table: Relation, column: Column, using: str) -> None:
        values = {stored.name: self.quote(stored.name) for stored in self.columns(table)}
        values[column.name] = f"CAST({using} AS {column.type})"
        items = ", ".join(f"{value} AS {self.quote(name)}" for name, value in values.items())
        self._rewrite(table, f"SELECT {items} FROM {self.qualify(table)}")

    def put_in_place(self, staged: Relation, table: Relation, layout: TableLayout = PLAIN) -> None:
        self.in_one_request([f"DROP TABLE IF EXISTS {self.qualify(table)}", *self._renaming(staged, table)])

    def move(self, relation: Relation, kind: ObjectKind, to: Relation) -> None:
        if kind == "table":
            self.in_one_request(self._renaming(relation, to))
        else:
            self.execute(f"ALTER VIEW {self.qualify(relation)} RENAME TO {self.qualify(to)}")

    def comment(
        self, relation: Relation, kind: ObjectKind, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        if kind != "table":
            self.comment_on_view(relation, description, columns)
            return
        name = self.qualify(relation)
        remarks = {
            column: f"{self.quote(column)} COMMENT {self.literal(text or '')}" for column, text in columns.items()
        }
        altered = [f"ALTER TABLE {name} ALTER COLUMN {clause}" for clause in self._alterations(relation, remarks)]
        self.in_one_request([f"COMMENT ON TABLE {name} IS {self.literal(description)}", *altered])

    def _alterations(self, table: Relation, remarks: Mapping[str, str]) -> list[str]:
        """Return the clauses that set columns' comments: one for each column, but none for a partition column."""
        fixed = self._partitions(table) if remarks else []
        return [remark for column, remark in remarks.items() if column not in fixed]

    def _stored_as(self, query: str, layout: TableLayout) -> str:
        """Return the rest of a CREATE TABLE.

        Partitioning moves its columns to the end. Where that would reorder the table, its files are sorted instead.
        """
        partitions = list(layout.partition_by)
        if partitions:
            names = [column.name for column in self.describe(query)]
            partitions = partitions if names[1:][-len(partitions) :] == partitions else []
        if order := [name for name in (*layout.partition_by, *layout.cluster_by) if name not in partitions]:
            query = f"SELECT * FROM ({query}\n) AS sorted CLUSTER BY {self._listed(order)}"
        return f"USING parquet {f'PARTITIONED BY ({self._listed(partitions)}) ' if partitions else ''}AS {query}"

    def _renaming(self, table: Relation, to: Relation) -> list[str]:
        renamed = f"ALTER TABLE {self.qualify(table)} RENAME TO {self.qualify(to)}"
        # Not every catalog follows the partitions to their new folder, and the table would then read as empty.
        return [renamed, *[f"REPAIR TABLE {self.qualify(to)} SYNC PARTITIONS"] * bool(self._partitions(table))]

    def _partitions(self, table: Relation) -> list[str]:
        return [] if self._layouts.get(table) == PLAIN else list(self.details(table).get("partition_columns", ()))

    def _rewrite(self, table: Relation, query: str) -> None:
        """Replace a table with the result of a query that may read it."""
        rewritten = table.beside(f"next_{table.name}")
        self.drop(rewritten, "table")
        self.create(rewritten, "table", query, self._layouts.get(table, PLAIN))
        ParquetSession.put_in_place(self, rewritten, table)

    def _updated(self, columns: Sequence[Column], values: Mapping[str, str], where: str) -> str:
        """Return select items for every column of `t`, with these values in the rows that meet the condition."""

        def item(column: Column) -> str:
            name = self.quote(column.name)
            if column.name not in values:
                return f"t.{name}"
            return f"CASE WHEN {where} THEN CAST({values[column.name]} AS {column.type}) ELSE t.{name} END AS {name}"

        return ", ".join(map(item, columns))

    def _listed(self, names: Sequence[str]) -> str:
        return ", ".join(map(self.quote, names))


def _marked(source: str) -> str:
    """Return the source with a column that tells a matched row from none after an outer join."""
    return f"(SELECT *, true AS {_FOUND} FROM {source} AS i)"


class DeltaSession(ParquetSession):
    """Delta Lake changes rows with MERGE. It takes no subquery in a condition: such a change goes as on Parquet."""

    def delete(self, table: Relation, where: str, match: Match | None = None) -> None:
        if _SUBQUERY.search(where):
            super().delete(table, where, match)
        elif match:
            self._merge_one(table, match, where, "DELETE")
        else:
            self.execute(f"DELETE FROM {self.qualify(table)} AS t WHERE {where}")

    def update(self, table: Relation, values: Mapping[str, str], where: str, match: Match | None = None) -> None:
        if _SUBQUERY.search(where):
            super().update(table, values, where, match)
        elif match:
            self._merge_one(table, match, where, f"UPDATE SET {self.assignments(values)}")
        else:
            self.execute(f"UPDATE {self.qualify(table)} AS t SET {self.assignments(values)} WHERE {where}")

    def merge(self, table: Relation, merge: Merge) -> None:
        (ParquetSession if _SUBQUERY.search(merge.on) else SparkSession).merge(self, table, merge)

    def put_in_place(self, staged: Relation, table: Relation, layout: TableLayout = PLAIN) -> None:
        if not self._is_delta(table):
            super().put_in_place(staged, table, layout)
            return
        # One commit, so that no reader finds the table gone.
        rows = self._stored_as(f"SELECT * FROM {self.qualify(staged)}", layout, self._description(staged))
        self.execute(f"REPLACE TABLE {self.qualify(table)} {rows}")
        self.drop(staged, "table")

    def _description(self, table: Relation) -> str | None:
        described = self.query(f"DESCRIBE EXTENDED {self.qualify(table)}").rows
        details = dropwhile(lambda row: row[0] != "# Detailed Table Information", described)
        return next((text for key, text, _ in details if key == "Comment"), None)

    def _is_delta(self, table: Relation) -> bool:
        schema = self.qualify_schema(table.schema, table.database)
        found = self.query(f"SHOW TABLE EXTENDED IN {schema} LIKE {self.literal(table.name)}").rows
        return any("\nProvider: delta\n" in details for *_, details in found)

    def _merge_one(self, table: Relation, match: Match, where: str, action: str) -> None:
        # Several rows may match one that is deleted only if the clause has no condition of its own.
        clause = f"WHEN NOT MATCHED BY SOURCE AND {where} THEN" if match.absent else f"AND {where} WHEN MATCHED THEN"
        self.execute(f"MERGE INTO {self.qualify(table)} AS t USING {match.source} AS i ON {match.on} {clause} {action}")

    def _stored_as(self, query: str, layout: TableLayout, description: str | None = None) -> str:
        """Return the rest of a CREATE TABLE. A Delta table has partitions or clustering, never both."""
        arranged = ""
        if layout.partition_by:
            arranged = f"PARTITIONED BY ({self._listed(layout.partition_by)}) "
            if layout.cluster_by:
                query = f"SELECT * FROM ({query}\n) AS sorted CLUSTER BY {self._listed(layout.cluster_by)}"
        elif layout.cluster_by:
            arranged = f"CLUSTER BY ({self._listed(layout.cluster_by)}) "
        return f"USING delta{self._remark(description)} {arranged}TBLPROPERTIES ({_DELTA_FEATURES}) AS {query}"

    def _alterations(self, table: Relation, remarks: Mapping[str, str]) -> list[str]:
        return [", ".join(remarks.values())] if remarks else []

    def _partitions(self, table: Relation) -> list[str]:
        """Return none: Delta keeps them in its log, where a new name does not disturb them."""
        return []
