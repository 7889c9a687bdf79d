"""What Headwater asks of a warehouse. The defaults are standard SQL; an engine overrides what it does otherwise."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Protocol

from msgspec import Struct

from headwater.sql.names import ObjectKind, Relation
from headwater.sql.quoting import quote_identifier, quote_literal

DEFAULT_WAIT = 600.0

Notify = Callable[[str], None]


class EngineError(Exception):
    """The warehouse refused a statement."""

    def __init__(self, message: str, sql: str = "", offset: int | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.sql = sql
        self.offset = offset
        """Where in `sql` the engine points, in characters."""
        self.hint = hint


class BusyError(EngineError):
    """Someone else is using an object. The transaction is safe to try again."""


class ConnectionLostError(EngineError):
    """The warehouse is gone, and with it any transaction and lock."""


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...


class Column(Struct, frozen=True):
    name: str
    type: str
    """As the engine spells it, fit for a CAST."""


class Rows(Struct, frozen=True):
    """The answer to a query."""

    columns: tuple[str, ...]
    rows: list[tuple[Any, ...]]

    def to_dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


class Traits(Struct, frozen=True, kw_only=True):
    """What is known of an engine without connecting to it."""

    dialect: str
    default_schema: str
    system_schemas: tuple[str, ...]
    name_limit: int
    """In bytes."""
    case_sensitive: bool
    moves_between_schemas: bool
    has_materialized_views: bool
    alters_keyed_tables: bool
    """Whether a table with a primary key can still change its key and its types."""
    reads_files: bool
    has_one_writer: bool
    """Whether an open engine keeps every other process out, so that nothing changes behind its back."""


class Session(ABC):
    """One connection, used by one thread at a time."""

    dialect: ClassVar[str]

    @abstractmethod
    def execute(self, sql: str) -> int | None:
        """Run a statement. Returns the number of rows that it wrote, if the engine says."""

    @abstractmethod
    def query(self, sql: str) -> Rows: ...

    @abstractmethod
    def read(self, sql: str) -> AbstractContextManager[ArrowStream]:
        """A query's rows, to be read once."""

    @abstractmethod
    def load(self, table: str, rows: ArrowStream, *, temporary: bool = False) -> int:
        """Create a table, by its quoted name, from Arrow batches."""

    @abstractmethod
    def describe(self, sql: str) -> list[Column]:
        """The columns of a query, without running it."""

    @abstractmethod
    def objects(self) -> dict[Relation, ObjectKind]:
        """Every table and view but the system's own."""

    @abstractmethod
    def view_definitions(self, except_in: str) -> dict[Relation, str]:
        """For each view outside the schemas of that prefix, text that holds the names of the tables that it reads."""

    def identities(self, relations: Sequence[Relation]) -> dict[Relation, str]:
        """What tells each object from another of its name, on an engine whose views would stay with the old one."""
        return {}

    @abstractmethod
    def qualify(self, relation: Relation) -> str:
        """The quoted name that means this object from anywhere."""

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the running statement. Called from another thread."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def row_hash(self, values: Mapping[str, str]) -> str:
        """An expression for a 64-bit hash of these expressions, each given with its type. There may be none."""

    @abstractmethod
    def same_key(self, left: str, right: str, *, nullable: bool) -> str:
        """A join condition under which NULL equals NULL, in a form that the engine joins by hashing."""

    @abstractmethod
    def schemas(self) -> set[str]: ...

    def quote(self, name: str) -> str:
        return quote_identifier(name, self.dialect)

    def literal(self, value: Any) -> str:
        return quote_literal(value, self.dialect)

    def comparable(self, value: str, type_: str) -> str:
        """An expression of this type, in a form that can be compared and hashed."""
        return value

    def regex_search(self, text: str, pattern: str) -> str:
        """A condition: whether the expression `text` has a match of this regular expression anywhere in it."""
        return f"regexp_like({text}, {self.literal(pattern)})"

    def scalar(self, sql: str) -> Any:
        return self.query(sql).rows[0][0]

    def columns(self, relation: Relation) -> list[Column]:
        return self.describe(f"SELECT * FROM {self.qualify(relation)}")

    @contextmanager
    def transaction(self, *, patient: bool = True) -> Iterator[None]:
        """All or nothing. One that is not `patient` raises BusyError rather than queue behind a reader."""
        self.execute("BEGIN")
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self.roll_back()
            raise

    @abstractmethod
    def roll_back(self) -> None:
        """End the open transaction, if there still is one."""

    def create_schema(self, name: str) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.qualify_schema(name)}")

    def drop_schema(self, name: str) -> None:
        """Fails unless it is empty."""
        self.execute(f"DROP SCHEMA IF EXISTS {self.qualify_schema(name)}")

    def qualify_schema(self, name: str) -> str:
        return self.quote(name)

    def create(self, relation: Relation, kind: ObjectKind, query: str) -> int | None:
        return self.execute(f"CREATE {kind.upper()} {self.qualify(relation)} AS {query}")

    def insert_summing(self, table: str, columns: str, query: str, summed: str) -> tuple[int, int | None]:
        """Insert a query's rows, running it once. Returns their number, and the sum of an expression over them."""
        self.execute(f"CREATE TEMP TABLE headwater_summed ({columns}) AS {query}")
        self.execute(f"INSERT INTO {table} ({columns}) SELECT * FROM headwater_summed")
        [(rows, total)] = self.query(f"SELECT count(*), sum({summed}) FROM headwater_summed").rows
        self.execute("DROP TABLE headwater_summed")
        return rows, total

    def clone(self, original: Relation, copy: Relation) -> None:
        self.create(copy, "table", f"SELECT * FROM {self.qualify(original)}")

    def drop(self, relation: Relation, kind: ObjectKind) -> None:
        self.execute(f"DROP {kind.upper()} IF EXISTS {self.qualify(relation)}")

    def move(self, relation: Relation, kind: ObjectKind, to: Relation) -> None:
        if to.schema != relation.schema:
            self.execute(f"ALTER {kind.upper()} {self.qualify(relation)} SET SCHEMA {self.quote(to.schema)}")
        moved = Relation(to.schema, relation.name)
        self.execute(f"ALTER {kind.upper()} {self.qualify(moved)} RENAME TO {self.quote(to.name)}")

    def hold(self, objects: Mapping[Relation, ObjectKind]) -> None:  # noqa: B027
        """Keep readers off these objects until the transaction ends, if they would otherwise get in its way."""

    def repoint(self, view: Relation, query: str) -> bool:
        """Give a view another query in place. False if its columns do not allow that: then use `replacing`."""
        self.execute(f"CREATE OR REPLACE VIEW {self.qualify(view)} AS {query}")
        return True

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
        self.execute(f"ALTER TABLE {self.qualify(table)} ADD PRIMARY KEY ({', '.join(map(self.quote, columns))})")

    def drop_key(self, table: Relation) -> None:
        """Asked only of an engine that `alters_keyed_tables`."""
        raise NotImplementedError

    def confine(self, files: Sequence[str]) -> None:
        """Until the engine is closed, let this session write nothing and, where it can, read no file but these."""
        self.execute("BEGIN READ ONLY")

    def flush(self) -> None:  # noqa: B027
        """Do now the slow work that closing the engine would do."""

    def analyze(self, table: str) -> None:  # noqa: B027
        """Gather the statistics that the engine needs to join a new table well, if it does not by itself."""


class Engine(ABC):
    """A warehouse. Making one connects to nothing."""

    traits: ClassVar[Traits]
    name: str
    """The connection's name in `headwater.yml`."""
    database: str
    threads: int
    """How many models to build at once, unless the user says."""

    @abstractmethod
    def exists(self) -> bool:
        """False when it is certain that there is nothing to read, as before an embedded database's first run."""

    @abstractmethod
    def open(self, *, write: bool, wait: float | None, notify: Notify) -> AbstractContextManager[None]:
        """Make sessions possible. `wait` is in seconds; None leaves it to the engine."""

    @abstractmethod
    def connect(self) -> Session: ...

    @abstractmethod
    def lock(self, names: Sequence[str], *, shared: bool = False) -> AbstractContextManager[None]:
        """Hold these locks, taken in order, for the block or until the process dies."""

    @abstractmethod
    def is_locked(self, name: str) -> bool:
        """Whether another process holds this lock."""

    def scratch_session(self) -> AbstractContextManager[Session]:
        """One that needs no warehouse. Asked only of an engine that `reads_files`."""
        raise NotImplementedError

    @contextmanager
    def session(self) -> Iterator[Session]:
        session = self.connect()
        try:
            yield session
        finally:
            session.close()
