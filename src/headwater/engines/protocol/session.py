"""One connection to a warehouse. The methods default to standard SQL, and an engine overrides what differs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from secrets import token_hex
from typing import Any

from headwater.engines.protocol.access_control import AccessControl
from headwater.engines.protocol.errors import (
    EngineError,
    InvalidQueryError,
)
from headwater.engines.protocol.row_scanner import RowScanner
from headwater.engines.protocol.syntax import SqlSyntax
from headwater.engines.protocol.transfer_rules import TransferRules
from headwater.engines.protocol.values import PLAIN, ArrowStream, Column, Match, Merge, Rows, TableLayout
from headwater.sql.columns import ColumnMap
from headwater.sql.effects.user_functions import UserFunction
from headwater.sql.names import ObjectKind, Relation
from headwater.sql.partitions import Partitions
from headwater.sql.tokens.function_text import OWN_NAME


class Session(SqlSyntax):
    """One connection, used by one thread at a time."""

    bytes_moved = 0
    """The bytes that `read` and `load` have moved so far, where the engine counts them."""
    has_read_only_transactions = False
    is_sealing = False
    """Whether a new table gets its rows only once it is closed to others, on an engine that `restricts_tables`."""

    @property
    def transfer_rules(self) -> TransferRules:
        """How its types travel to and from other engines."""
        return TransferRules(name=self.dialect)

    @abstractmethod
    def execute(self, sql: str) -> int | None:
        """Run a statement. Returns the number of rows that it wrote, if the engine says."""

    def send(self, sql: str) -> None:
        """Run a statement, or in a transaction let it travel with the next one, which then raises for both."""
        self.execute(sql)

    @abstractmethod
    def query(self, sql: str) -> Rows:
        """Run a query and fetch all its rows."""

    def query_in_parts(self, sql: str) -> Iterator[Rows]:
        """Yield the rows of `query` in one part or more. The session must run nothing else meanwhile."""
        yield self.query(sql)

    @abstractmethod
    def read(self, sql: str) -> AbstractContextManager[ArrowStream]:
        """Stream a query's rows as Arrow. They can be read once."""

    @abstractmethod
    def load(self, table: Relation, rows: ArrowStream) -> int:
        """Create a table from Arrow batches, by the engine's bulk path and without holding them all in memory."""

    @abstractmethod
    def describe(self, sql: str) -> list[Column]:
        """Return the columns of a query, without running it."""

    def describe_only(self, sql: str) -> list[Column]:
        """Do what `describe` does, but raise where the engine would have to read rows to answer."""
        return self.describe(sql)

    def types_at(self, location: Relation | str) -> dict[str, str]:
        """Return the type of each column of an object, or of SQL that can stand in a FROM."""
        return {column.name: column.type for column in self.describe(f"SELECT * FROM {self.name_at(location)} AS t")}

    def loaded_columns(self, rows: ArrowStream) -> list[Column]:
        """Return the columns that `load` would give a table. Nothing is loaded."""
        raise EngineError("it does not tell the types of a seed before loading it", code="unsupported")

    def room_for_stand_ins(self) -> str:
        """Make a place outside the warehouse for `stand_in` to use from any session, if it needs one."""
        return ""

    def stand_in(self, types: Mapping[str, str], room: str) -> str:
        """Return an item of a FROM with these columns, to be described. An empty type is that of a bare NULL."""
        return f"(SELECT {self.nulls(types)})"

    def drop_stand_ins(self, room: str) -> None:
        """Give up what `room_for_stand_ins` made."""

    def can_cast(self, source: str, target: str) -> bool:
        """Tell whether the engine has a cast from one type to another, without casting any of the user's values."""
        try:
            self.describe(f"SELECT CAST(CAST(NULL AS {source}) AS {target}) AS converted")
        except InvalidQueryError:
            return False
        return True

    @abstractmethod
    def objects(self, database: str = "") -> dict[Relation, ObjectKind]:
        """List every table and view but the system's own. The answer is empty if `database` does not exist."""

    @abstractmethod
    def view_definitions(self, except_in: str, database: str = "") -> dict[Relation, str]:
        """Return, for each view, text that names the tables that it reads.

        Views in schemas that start with `except_in` are left out.
        """

    def view_queries(self, except_in: str, database: str = "") -> dict[Relation, str]:
        """Return what `view_definitions` does, as SQL that names each view's functions too."""
        return self.view_definitions(except_in, database)

    @abstractmethod
    def user_functions(self, database: str = "") -> list[UserFunction]:
        """List the functions that are not built in, as far as the catalog has them."""

    def server_settings(self) -> Mapping[str, str]:
        """Return the settings that the server keeps for this role and database, and that can change a result."""
        return {}

    def identities(self, relations: Sequence[Relation]) -> dict[Relation, str]:
        """Return an id for each object, on an engine whose views are bound to objects and not to names."""
        return {}

    def change_token(self, table: Relation) -> str | None:
        """Return a token that changes with a table's rows, if the engine keeps one that is exact and free."""
        return None

    def row_scanner(self) -> RowScanner | None:
        """Return the means to compare rows, or None where reading a table costs as much as building from it."""
        return None

    def read_alone(self, sql: str) -> AbstractContextManager[ArrowStream]:
        """Stream rows as `read` does, while the session does nothing else, so that temporary tables can be read."""
        return self.read(sql)

    def load_as(self, table: Relation, rows: ArrowStream, types: Mapping[str, str]) -> int:
        """Load rows that come from another engine. `types` are for columns that Arrow has as text, or less exactly."""
        return self.load(table, rows)

    def loading_transient(self) -> AbstractContextManager[None]:
        """Let `load` make transient tables within the block, on an engine that has them."""
        return nullcontext()

    def as_portable(self, value: str, column: Column, destination: TransferRules) -> str | None:
        """Return an expression that turns a value of one of this engine's own types into a common type, if any does."""
        return None

    def working_on(self, model: str) -> None:
        """Tag the statements that follow with a model's name, at no cost of a round trip."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running statement. Called from another thread."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection."""

    @abstractmethod
    def schemas(self, database: str = "") -> set[str]:
        """List the schemas of a database, by default the connection's own."""

    def may_create_schemas(self) -> bool | None:
        """Tell whether this role may create schemas. None if the engine cannot tell without trying."""
        return None

    def scalar(self, sql: str) -> Any:
        """Run a query and return its first value."""
        return self.query(sql).rows[0][0]

    def columns(self, relation: Relation) -> list[Column]:
        """Return the columns of a table or view."""
        return self.describe(f"SELECT * FROM {self.qualify(relation)}")

    def all_columns(self, database: str = "") -> Mapping[Relation, list[Column]]:
        """Return the columns of every table, where one look-up costs less than one for each. Any may be left out."""
        return {}

    def columns_of(self, relations: Collection[Relation]) -> Mapping[Relation, list[Column]]:
        """Return the columns of these tables of one database, as `all_columns` does. It may have more, or fewer."""
        return self.all_columns(next(iter(relations)).database) if relations else {}

    @contextmanager
    def transaction(self, *, patient: bool = True) -> Iterator[None]:
        """Run the block in a transaction. One that is not `patient` raises BusyError rather than wait for a reader."""
        self.send("BEGIN")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self.roll_back()
            raise

    def roll_back(self) -> None:
        """End the open transaction, if there still is one."""

    def create_schema(self, name: str, database: str = "") -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.qualify_schema(name, database)}")

    def drop_schema(self, name: str, database: str = "") -> None:
        """Drop a schema. It fails unless the schema is empty."""
        self.execute(f"DROP SCHEMA IF EXISTS {self.qualify_schema(name, database)}")

    def create(self, relation: Relation, kind: ObjectKind, query: str, layout: TableLayout = PLAIN) -> int | None:
        """Create a table or view from a query. Returns the number of rows of a table, if the engine says."""
        return self.execute(
            f"CREATE {'' if relation.schema else 'TEMP '}{kind.upper()} {self.qualify(relation)} AS {query}"
        )

    def create_views(self, queries: Mapping[Relation, str]) -> None:
        """Create views in this order, in as few round trips as the engine allows."""
        for view, query in queries.items():
            self.create(view, "view", query)

    def insert(self, table: Relation, columns: Sequence[str], query: str) -> int | None:
        """Insert a query's rows. Columns that are not named get NULL."""
        return self.execute(f"INSERT INTO {self.qualify(table)} ({', '.join(map(self.quote, columns))}) {query}")

    def insert_summing(
        self, table: Relation, columns: Sequence[str], query: str, summed: str
    ) -> tuple[int, int | None] | None:
        """Insert a query's rows, and return their number and the sum of an expression over the table's columns.

        None, with nothing done, if the engine cannot do both in one pass.
        """
        return None

    def delete(self, table: Relation, where: str, match: Match | None = None) -> None:
        """Delete the rows that meet `where` and `match`. `where` reads only the stored rows, as `t`."""
        self.execute(f"DELETE FROM {self.qualify(table)} AS t WHERE {where}{_matching(match)}")

    def update(self, table: Relation, values: Mapping[str, str], where: str, match: Match | None = None) -> None:
        """Update the rows that meet `where` and `match`.

        At most one row of the match joins each stored row, and `values` may read that one.
        """
        statement = f"UPDATE {self.qualify(table)} AS t SET {self.assignments(values)}"
        if match and not match.absent:
            self.execute(f"{statement} FROM {match.source} AS i WHERE {where} AND {match.on}")
        else:
            self.execute(f"{statement} WHERE {where}{_matching(match)}")

    def merge(self, table: Relation, merge: Merge) -> None:
        """Delete, update and insert rows in one statement."""
        joined = f"{self.qualify(table)} AS t USING {merge.source} AS i ON {merge.on}"
        self.execute(f"MERGE INTO {joined} {' '.join(self.merge_clauses(merge))}")

    def add_column(self, table: Relation, column: Column) -> None:
        self.execute(f"ALTER TABLE {self.qualify(table)} ADD COLUMN {self.quote(column.name)} {column.type}")

    def drop_column(self, table: Relation, name: str) -> None:
        self.execute(f"ALTER TABLE {self.qualify(table)} DROP COLUMN {self.quote(name)}")

    def retype(self, table: Relation, column: Column, using: str) -> None:
        """Give a column this type and, cast to it, the values of an expression. It keeps its place."""
        alter = f"ALTER TABLE {self.qualify(table)} ALTER COLUMN {self.quote(column.name)}"
        self.execute(f"{alter} TYPE {column.type} USING CAST({using} AS {column.type})")

    def clone(self, original: Relation, copy: Relation, layout: TableLayout = PLAIN) -> None:
        """Copy a table, without copying its rows where the engine can. The copy outlives the original."""
        self.create(copy, "table", f"SELECT * FROM {self.qualify(original)}", layout)

    def set_partition_options(self, table: Relation, partitions: Partitions | None) -> None:
        """Change a table's `expire_after` and `require_filter`, on an engine that has them."""

    def put_in_place(self, staged: Relation, table: Relation, layout: TableLayout = PLAIN) -> None:
        """Replace a table, which need not exist, with `staged` from the same schema. No transaction is used.

        It takes one step where the engine can. After a crash it is called again for as long as `staged` exists, so
        `staged` must stay whole until it is gone.
        """
        self.drop(table, "table")
        self.move(staged, "table", table)

    def define(
        self,
        view: Relation,
        kind: ObjectKind,
        query: str,
        description: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        """Create or replace a view with these comments, without a transaction. The old view's grants stay.

        `columns` holds comments by the column's name, in any letter case.
        """
        given = ColumnMap(columns or {})
        texts = {column.name: given.get(column.name) for column in self.describe(query)} if columns else {}
        self.create_or_replace(view, kind, query, description, texts)

    def define_knowing(
        self, view: Relation, kind: ObjectKind, query: str, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        """Do what `define` does, and save its look-up. `columns` are all of the query's, as `all_columns` has them."""
        self.create_or_replace(view, kind, query, description, columns)

    def create_or_replace(
        self, view: Relation, kind: ObjectKind, query: str, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        """Send the statement behind `define`. `columns` are all of the query's, in order, or none."""
        self.execute(f"CREATE OR REPLACE {kind.upper()} {self.qualify(view)} AS {query}")
        texts = {name: text for name, text in columns.items() if text}
        if description or texts:
            self.comment(view, kind, description, texts)

    def drop(self, relation: Relation, kind: ObjectKind) -> None:
        if relation.is_function:
            self.drop_function(relation)
        else:
            self.execute(f"DROP {kind.upper()} IF EXISTS {self.qualify(relation)}")

    def functions_in(self, schemas: Collection[str], database: str = "") -> list[tuple[str, str]]:
        """List the user's functions in these schemas, each as its schema and its name. It may list others too."""
        return [(function.schema, function.name) for function in self.user_functions(database)]

    def define_function(self, function: Relation, statement: str, description: str | None = None) -> None:
        """Create a function, or replace all of that name, by a statement that calls it `OWN_NAME`."""
        self.execute(statement.replace(OWN_NAME, self.qualify(function), 1))

    def drop_function(self, function: Relation) -> None:
        self.execute(f"DROP FUNCTION IF EXISTS {self.qualify(function)}")

    def move(self, relation: Relation, kind: ObjectKind, to: Relation) -> None:
        """Rename an object, and move it to another schema if `to` says so."""
        if to.schema != relation.schema:
            self.execute(f"ALTER {kind.upper()} {self.qualify(relation)} SET SCHEMA {self.quote(to.schema)}")
        moved = to.beside(relation.name)
        self.execute(f"ALTER {kind.upper()} {self.qualify(moved)} RENAME TO {self.quote(to.name)}")

    def hold(self, objects: Mapping[Relation, ObjectKind]) -> None:
        """Keep readers off these objects until the transaction ends, if they would otherwise get in its way."""

    def repoint(self, view: Relation, query: str) -> bool:
        """Give a view another query in place. False if its columns do not allow that: then use `replacing`."""
        self.execute(f"CREATE OR REPLACE VIEW {self.qualify(view)} AS {query}")
        return True

    def repoint_views(self, queries: Mapping[Relation, str]) -> set[Relation]:
        """Try `repoint` on each view in order, in few round trips. Returns those for which it worked."""
        return {view for view, query in queries.items() if self.repoint(view, query)}

    @contextmanager
    def replacing(self, old: Mapping[Relation, ObjectKind], disposable: Callable[[Relation], bool]) -> Iterator[None]:
        """Free these names for the block to fill. What depended on the old objects, and their grants, pass to the new.

        A view that cannot pass is dropped if it is `disposable`; any other is named in an error.
        """
        for relation, kind in old.items():
            self.drop(relation, kind)
        yield

    @contextmanager
    def altering(self, table: Relation, ours: Callable[[Relation], bool]) -> Iterator[None]:
        """Let the block change or drop columns of a table that views read. Only views that are `ours` are touched."""
        yield

    def comment(
        self, relation: Relation, kind: ObjectKind, description: str | None, columns: Mapping[str, str | None]
    ) -> None:
        """Set the comments of an object and of these columns. None removes one."""
        name = self.qualify(relation)
        statements = [f"COMMENT ON {kind.upper()} {name} IS {self.literal(description)}"]
        statements += [f"COMMENT ON COLUMN {name}.{self.quote(c)} IS {self.literal(t)}" for c, t in columns.items()]
        self.execute(";\n".join(statements))

    def declare_key(self, table: Relation, columns: Sequence[str]) -> None:
        """Add a primary key to a table."""
        self.execute(f"ALTER TABLE {self.qualify(table)} ADD PRIMARY KEY ({', '.join(map(self.quote, columns))})")

    def drop_key(self, table: Relation) -> None:
        """Remove a table's primary key. Called only if the engine `alters_keyed_tables`."""
        raise NotImplementedError

    def create_index(self, table: Relation, columns: Sequence[str], *, unique: bool = False, name: str = "") -> None:
        """Add an index, under a new name if none is given. Called only if the engine `has_indexes`."""
        name, listed = self.quote(name or f"headwater_key_{token_hex(6)}"), ", ".join(map(self.quote, columns))
        self.execute(f"CREATE {'UNIQUE ' * unique}INDEX {name} ON {self.qualify(table)} ({listed})")

    def drop_index(self, table: Relation, name: str) -> None:
        self.execute(f"DROP INDEX IF EXISTS {self.qualify(table.beside(name))}")

    def indexes(self, prefix: str) -> list[tuple[Relation, str]]:
        """List the indexes whose names start so, each after its table. The table has only a schema and a name."""
        return []

    def for_readers(self, query: str, stored: Relation) -> str:
        """Return the query of a published view, so that no reader's snapshot shows `stored` before it was filled."""
        return query

    def require_visible(self, table: Relation) -> None:
        """Raise BusyError while some reader's snapshot would show a table as empty that is about to be published."""

    def await_writers(self, table: Relation) -> None:
        """Return only when no transaction that wrote this table is still open, as a killed run's may be."""

    def cancel_run(self, run: str) -> None:
        """Stop the statements of a dead run that the engine is still working on, and wait for them to end."""

    def access_control(self) -> AccessControl:
        """Return the engine's grants and policies. Called only if the engine `enforces` something."""
        raise NotImplementedError

    @contextmanager
    def read_only(self) -> Iterator[None]:
        """Let the block write nothing, not even through a function, on an engine that can hold it to that."""
        if not self.has_read_only_transactions:
            yield
            return
        self.execute("BEGIN TRANSACTION READ ONLY")
        try:
            yield
        finally:
            self.roll_back()

    def confine(self, files: Sequence[str]) -> None:
        """Make this session read-only until the engine is closed. Where it can, it also allows only these files."""
        self.execute("BEGIN READ ONLY")

    def refresh(self, table: Relation) -> None:
        """Forget what this session remembers of a table that another process may have written."""

    def flush(self) -> None:
        """Do now the slow work that closing the engine would do."""

    def analyze(self, table: str) -> None:
        """Gather the statistics that the engine needs to join a new table well, if it does not by itself."""

    def analyze_columns(self, table: str, columns: Sequence[str]) -> None:
        """Do what `analyze` does, for a table that is joined by these columns alone."""
        self.analyze(table)


def _matching(match: Match | None) -> str:
    return f" AND {match.condition}" if match else ""
