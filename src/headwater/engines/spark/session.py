"""What is the same on Spark whatever the tables' format: statements, the catalog, views and rows in and out."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

from headwater.engines.arrow_streams import streamed
from headwater.engines.by_schema import ListedBySchema, Listing, by_schema, in_parallel
from headwater.engines.protocol import ArrowStream, Column, DeniedError, EngineError, MissingError, Rows
from headwater.engines.protocol.row_scanner import RowScanner
from headwater.engines.protocol.transfer_rules import TransferRules
from headwater.engines.spark.client import Client
from headwater.engines.spark.types import chunks, type_name
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import ObjectKind, Relation

_TYPES = {
    "TEXT": "string",
    "DOUBLE PRECISION": "double",
    "TIMESTAMP": "timestamp_ntz",
    "TIMESTAMP WITH TIME ZONE": "timestamp_ltz",
}
_VIEW_TEXT = re.compile(r"^View Text: (.*?)^View \w+", re.M | re.S)


class SparkSession(ListedBySchema):
    """The part of a session that Parquet and Delta share."""

    dialect = "spark"
    transfer_rules = TransferRules(
        name="spark", holds=frozenset({"STRUCT", "MAP"}), to_json="to_json({0})", has_nested_lists=True
    )

    def __init__(self, client: Client) -> None:
        self._client = client
        self._id = uuid.uuid4().hex
        self._tag = f"headwater {self._id}"

    def execute(self, sql: str) -> int | None:
        self.query(sql)
        return None

    def query(self, sql: str) -> Rows:
        schema, batches = self._client.run(sql, self._tag)
        rows = [row for batch in batches for row in zip(*(column.to_pylist() for column in batch.columns), strict=True)]
        return Rows(tuple(schema.names), rows)

    def read(self, sql: str) -> AbstractContextManager[ArrowStream]:
        return streamed(*self._client.run(sql, self._tag))

    def load(self, table: Relation, rows: ArrowStream) -> int:
        count, view = 0, f"headwater_rows_{self._id}"
        for number, chunk in enumerate(chunks(rows)):
            with self._client.as_temporary_view(chunk, view):
                if number:
                    self.execute(f"INSERT INTO {self.qualify(table)} SELECT * FROM {view}")
                else:
                    self.create(table, "table", f"SELECT * FROM {view}")
            count += len(chunk)
        return count

    def loaded_columns(self, rows: ArrowStream) -> list[Column]:
        fields = self._client.schema_of(next(chunks(rows))).fields
        return [Column(field.name, type_name(field.dataType)) for field in fields]

    def describe(self, sql: str) -> list[Column]:
        # In a subquery, because Spark runs a command as it analyses it.
        found = self._client.schema(f"SELECT * FROM ({sql}\n) AS described")
        return [Column(field.name, type_name(field.dataType)) for field in found.fields]

    def schemas(self, database: str = "") -> set[str]:
        try:
            found = self.query(f"SHOW SCHEMAS IN {self.quote(database)}" if database else "SHOW SCHEMAS")
        except MissingError:
            if database:
                return set()
            raise
        return {name.strip("`") for (name,) in found.rows}

    def objects_in(self, schemas: Collection[str], database: str = "") -> Listing:
        listed = [(schema, kind) for kind in ("table", "view") for schema in schemas]
        answers = in_parallel(self._listed_by, (f"SHOW {k}S IN {self.qualify_schema(s, database)}" for s, k in listed))
        listing = Listing({}, {})
        # SHOW TABLES lists the views too, so those come last.
        for (schema, kind), answer in zip(listed, answers, strict=True):
            if isinstance(answer, DeniedError):
                listing.denied[schema] = answer
                continue
            for name in (name for _, name, is_temporary, *_ in answer if not is_temporary):
                listing.objects[Relation(schema.lower(), name, database)] = "view" if kind == "view" else "table"
        return listing

    def definitions(self, views: Collection[Relation]) -> dict[Relation, str]:
        groups = by_schema(views)
        statements = (
            f"SHOW TABLE EXTENDED IN {self.qualify_schema(schema.schema, schema.database)} "
            f"LIKE {self.literal('|'.join(view.name for view in group))}"
            for schema, group in groups.items()
        )
        return {
            schema.beside(name): text[1]
            for schema, answer in zip(groups, in_parallel(self._listed_by, statements), strict=True)
            for _, name, _, details in ([] if isinstance(answer, DeniedError) else answer)
            if (text := _VIEW_TEXT.search(details))
        }

    def user_functions(self, database: str = "") -> list[UserFunction]:
        """List the functions that a call finds without a schema. Their bodies are not read."""
        names = (name.lower().split(".") for (name,) in self.query("SHOW USER FUNCTIONS").rows)
        return [UserFunction("".join(schema[-1:]), name, changes_rows=True) for *schema, name in names]

    def functions_in(self, schemas: Collection[str], database: str = "") -> list[tuple[str, str]]:
        answers = in_parallel(
            self._listed_by, (f"SHOW USER FUNCTIONS IN {self.qualify_schema(each, database)}" for each in schemas)
        )
        names = (name.lower().split(".") for rows in answers if isinstance(rows, list) for (name,) in rows)
        return [(parts[-2], parts[-1]) for parts in names if len(parts) > 1]

    def refresh(self, table: Relation) -> None:
        self.execute(f"REFRESH TABLE {self.qualify(table)}")

    def create_or_replace(
        self, view: Relation, kind: ObjectKind, query: str, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        clauses = [f"CREATE OR REPLACE VIEW {self.qualify(view)}"]
        if any(columns.values()):
            clauses.append(f"({', '.join(self.quote(name) + self._remark(text) for name, text in columns.items())})")
        # Without this a view casts its columns back to the types that they had, though its table has widened them.
        self.execute(f"{' '.join(clauses)}{self._remark(description)} WITH SCHEMA TYPE EVOLUTION AS {query}")

    def comment_on_view(self, view: Relation, description: str | None, columns: Mapping[str, str | None]) -> None:
        """Define a view again with these comments, which is the only way to comment on its columns."""
        texts = {name: text for name, text in columns.items() if text}
        self.define(view, "view", self.details(view)["view_text"], description, texts)

    def details(self, relation: Relation) -> Any:
        """Return what DESCRIBE EXTENDED says of an object."""
        return json.loads(self.scalar(f"DESCRIBE EXTENDED {self.qualify(relation)} AS JSON"))

    def in_one_request(self, statements: Sequence[str]) -> None:
        """Send statements as one script. It is no transaction, but the server finishes it if this process is killed."""
        is_script = len(statements) > 1 and self._client.takes_scripts
        for statement in [f"BEGIN {'; '.join(statements)}; END"] if is_script else statements:
            self.execute(statement)

    def literal(self, value: Any) -> str:
        if isinstance(value, datetime):
            return f"TIMESTAMP_{'LTZ' if value.tzinfo else 'NTZ'} '{value.isoformat(sep=' ')}'"
        return super().literal(value).replace("${", r"$\u007B")

    def type_named(self, standard: str) -> str:
        return _TYPES.get(standard, standard)

    def epoch(self, instant: str) -> str:
        return f"(unix_micros({instant}) * 0.000001)"

    def quantile(self, number: str, share: float) -> str:
        return f"percentile({number}, {share!r})"

    def row_scanner(self) -> RowScanner:
        return RowScanner(self)

    def row_hash(self, values: Mapping[str, str]) -> str:
        # The hash skips NULLs, so (1, NULL) would equal (NULL, 1). A sum of bigints overflows, unlike one of decimals.
        parts = [f"{self.comparable(value, type_)}, {value} IS NULL" for value, type_ in values.items()]
        return f"CAST(xxhash64({', '.join(parts) or 0}) AS DECIMAL(19, 0))"

    def comparable(self, value: str, type_: str) -> str:
        return f"CAST({value} AS string)" if "map<" in type_ or "variant" in type_ else value

    def greatest(self, *values: str) -> str:
        return super().greatest(*values) if len(values) > 1 else values[0]

    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        return f"{left} {'<=>' if nullable else '='} {right}"

    def declare_key(self, table: Relation, columns: Sequence[str]) -> None:
        """Do nothing. Spark's tables have no keys."""

    def drop_key(self, table: Relation) -> None:
        """Do nothing. Spark's tables have no keys."""

    def confine(self, files: Sequence[str]) -> None:
        """Do nothing. Spark has no session that only reads, and a query there cannot write."""

    def working_on(self, model: str) -> None:
        self._tag = f"headwater {model.replace(',', ' ')} {self._id}"

    def interrupt(self) -> None:
        self._client.interrupt(self._tag)

    def close(self) -> None:
        """Do nothing. The engine closes the client."""

    def _remark(self, text: str | None) -> str:
        return f" COMMENT {self.literal(text)}" if text else ""

    def _listed_by(self, sql: str) -> list[tuple[Any, ...]] | DeniedError:
        """Return the rows of a statement about one schema, or why they may not be seen."""
        try:
            return self.query(sql).rows
        except DeniedError as failure:
            return failure
        except EngineError as failure:
            # The schema is not there, or the catalog is one without views.
            if failure.code in ("missing_table", "unsupported"):
                return []
            raise
