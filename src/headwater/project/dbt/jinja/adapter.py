"""dbt's `adapter`, `run_query` and `statement`: how a template reads the warehouse, and a hook writes to it."""

from __future__ import annotations

import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from headwater.project.dbt.files.scope import Scope
from headwater.project.dbt.jinja.macros import Function
from headwater.project.dbt.jinja.sandbox import ACTIVE, HintedError
from headwater.project.model import THIS
from headwater.project.templates.questions import Questions
from headwater.project.templates.warehouse.names import Adapter, Statements
from headwater.project.templates.warehouse.relations import Column, Relation
from headwater.project.templates.warehouse.results import ResultTable
from headwater.sql.quote import quote_literal
from headwater.sql.tokens.lexer import blank_strings_and_comments

_READS = ("select", "with", "from", "values", "table", "show", "describe", "desc", "summarize", "pivot", "unpivot")


class DbtStatements(Statements):
    """Runs a template's queries. A statement that writes is never run from here: a hook makes it part of its SQL."""

    def __init__(self, questions: Questions | None, rewrite: Callable[[str], str], *, may_write: bool) -> None:
        super().__init__(questions)
        self._rewrite, self._may_write = rewrite, may_write
        self.writes: list[str] = []

    def run_query(self, sql: str) -> ResultTable | None:
        if self._questions is None:
            return None
        code = blank_strings_and_comments(str(sql)).lower()
        words = [found[0] for part in code.split(";") if (found := re.search(r"\w+", part))]
        if words and all(word in _READS for word in words):
            return super().run_query(self._rewrite(str(sql)))
        if writing := [word for word in words if word not in (*_READS, "begin", "commit")]:
            if not self._may_write:
                message = f"a template may only read, and this statement writes, with {writing[0].upper()}"
                raise HintedError(message, "call the macro from a `pre_hook`, a `post_hook` or `on-run-start`")
            self.writes.append(str(sql))
        return ResultTable()


class Resolver:
    """`ref`. Through its `config`, which dbt does not document, packages find their own version."""

    def __init__(self, ref: Callable[..., Relation], scope: Scope) -> None:
        self._ref, self._scope = ref, scope

    def __call__(self, *args: Any, **kwargs: Any) -> Relation:
        return self._ref(*args, **kwargs)

    @property
    def config(self) -> dict[str, Any]:
        versions = {name: {"version": each.settings.get("version")} for name, each in self._scope.packages.items()}
        return {"project_name": self._scope.root.name, "dependencies": versions, "args": {"which": "build"}}


class DbtAdapter(Adapter):
    """`adapter`, with `dispatch` and the methods that change the warehouse."""

    Relation, Column = Relation, Column

    def __init__(self, questions: Questions | None, dialect: str, statements: DbtStatements) -> None:
        super().__init__(questions, dialect)
        self._statements = statements

    def type(self) -> str:
        return str(ACTIVE.get().scope.adapter)

    @property
    def config(self) -> Any:
        return SimpleNamespace(quoting=ACTIVE.get().quoted(Relation(), {}).quote_policy)

    def dispatch(self, macro_name: str, macro_namespace: str | None = None) -> Function:
        found: Function = ACTIVE.get().macros.dispatch(macro_name, macro_namespace)
        return found

    def quote_as_configured(self, identifier: str, quote_key: str) -> str:
        return self.quote(identifier) if self.config.quoting.get(quote_key) else identifier

    def load_relation(self, relation: Any) -> Any:
        context = ACTIVE.get()
        if self._is_this(relation):
            # Only an incremental model has a table before it is written.
            return context.this.incorporate(type="table") if context.has_own_table() else None
        return super().load_relation(relation)

    def get_columns_in_relation(self, relation: Any) -> Any:
        """Return a table's columns, by the macro of that name, which a project may override."""
        return ACTIVE.get().macros.named("get_columns_in_relation")(relation)

    def listed_columns(self, relation: Any) -> Any:
        """Return a table's columns. An ephemeral model has none, since dbt makes no table of it."""
        if isinstance(relation, Relation) and relation.is_cte:
            return []
        return super().get_columns_in_relation(THIS if self._is_this(relation) else relation)

    def get_column_schema_from_query(self, sql: str) -> Any:
        table = self._statements.run_query(f"select * from ({sql}\n) as described limit 0")
        return [Column(name, "unknown") for name in (table.column_names if table is not None else ())]

    def execute(self, sql: str, *_: Any, **__: Any) -> tuple[str, ResultTable]:
        table = self._statements.run_query(sql)
        return "OK", ResultTable() if table is None else table

    def list_schemas(self, database: Any = None) -> list[str]:
        return [row[0] for row in self.execute("select distinct schema_name from information_schema.schemata")[1]]

    def check_schema_exists(self, database: Any, schema: str) -> bool:
        return schema.lower() in map(str.lower, self.list_schemas(database))

    def list_relations_without_caching(self, schema_relation: Any) -> list[Any]:
        database, schema = schema_relation.database, schema_relation.schema
        wanted = f"lower(table_schema) = {quote_literal(str(schema).lower(), self._dialect)}"
        _, rows = self.execute(
            f"select table_name, table_type from information_schema.tables where {wanted} order by 1"
        )
        return [Relation(database, schema, name, "view" if kind == "VIEW" else "table") for name, kind in rows]

    def create_schema(self, relation: Any) -> str:
        return self._write(f"create schema if not exists {relation.without_identifier().include(database=False)}")

    def drop_schema(self, relation: Any) -> str:
        return self._write(f"drop schema if exists {relation.without_identifier().include(database=False)} cascade")

    def drop_relation(self, relation: Any) -> str:
        return self._write(f"drop {relation.type or 'table'} if exists {relation}")

    def truncate_relation(self, relation: Any) -> str:
        return self._write(f"truncate table {relation}")

    def rename_relation(self, from_relation: Any, to_relation: Any) -> str:
        return self._write(f"alter table {from_relation} rename to {to_relation.include(False, False)}")

    def commit(self) -> str:
        return ""

    def _write(self, sql: str) -> str:
        self._statements.run_query(sql)
        return ""

    def _is_this(self, relation: Any) -> bool:
        this = ACTIVE.get().this
        if this is None or this.printed != THIS or not isinstance(relation, Relation):
            return False
        return bool(relation.identifier and relation.schema and this.matches(*relation.path.values()))
