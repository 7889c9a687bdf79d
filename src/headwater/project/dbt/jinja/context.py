"""One rendering of a dbt template: the names that it can use, and a record of those that it did."""

from __future__ import annotations

import re
import uuid
from collections.abc import Callable, Mapping
from copy import deepcopy
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from jinja2.utils import missing

from headwater.errors import Position, did_you_mean
from headwater.project.dbt.files.scope import MISSING, OVERRIDES, Scope, Table
from headwater.project.dbt.jinja.adapter import DbtAdapter, DbtStatements, Resolver
from headwater.project.dbt.jinja.failures import PART, explained
from headwater.project.dbt.jinja.functions import FUNCTIONS, plain, with_any_keys
from headwater.project.dbt.jinja.listings import as_in_dbt
from headwater.project.dbt.jinja.macros import Macros, Namespace
from headwater.project.dbt.jinja.sandbox import ACTIVE, SANDBOX, HintedError
from headwater.project.model import THIS, RunValue
from headwater.project.templates.questions import Questions
from headwater.project.templates.render import PLACEHOLDER_NOW, is_template
from headwater.project.templates.sandbox import Rendering
from headwater.project.templates.warehouse.relations import Relation
from headwater.sql.template_tags import scan_tags
from headwater.sql.tokens.lexer import replace_in_code

Mode = Literal["profile", "project", "properties", "parse", "query", "statements"]
"""What is rendered: a value of `profiles.yml`, `dbt_project.yml` or another YAML file; a node with `execute` false, to
learn its config; a query; or a hook, which may write."""


class NodeConfig:
    """`config`: called, it records settings, and its methods read them."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = dict(values)
        self.calls: list[dict[str, Any]] = []

    def __call__(self, *args: Any, **kwargs: Any) -> str:
        self.calls.append(plain(dict(*args, **kwargs)))
        self._values = self.calls[-1] | self._values
        return ""

    def get(self, name: str, default: Any = None, validator: Any = None) -> Any:
        return default if self._values.get(name) is None else deepcopy(self._values[name])

    def meta_get(self, name: str, default: Any = None, validator: Any = None) -> Any:
        return self.get("meta", {}).get(name, default)

    def require(self, name: str, validator: Any = None) -> Any:
        return self._required(name, self.get(name))

    def meta_require(self, name: str, validator: Any = None) -> Any:
        return self._required(name, self.meta_get(name))

    def set(self, name: str, value: Any) -> str:
        return self({name: value})

    def persist_relation_docs(self) -> bool:
        return False

    persist_column_docs = persist_relation_docs

    def _required(self, name: str, value: Any) -> Any:
        if value is None and ACTIVE.get().is_strict:
            raise HintedError(f"the config `{name}` is required", "set it on the model")
        return value


class Context:
    """Gives the templates of one node their names, and records what they used."""

    def __init__(
        self,
        scope: Scope,
        package: str,
        mode: Mode,
        *,
        node: dict[str, Any] | None = None,
        table: Table | None = None,
        questions: Questions | None = None,
        values: Mapping[str, tuple[RunValue, Any]] = {},
        names: Mapping[str, Any] = {},
    ) -> None:
        """`node` is what templates see as `model`, and `table` as `this`. `values` are those that only a run knows."""
        self.scope, self._package, self._mode = scope, package, mode
        self._node, self._table, self._questions, self._values = scope.changed(node or {}), table, questions, values
        self._names = dict(names)
        self._rendering = Rendering(self._resolve, scope.dialect)
        self.is_strict, self.is_native, self.macro_package = mode != "parse", False, package
        self.lookups: set[str] = set()
        self.run_values: set[RunValue] = set()
        self.environment_variables: set[str] = set()
        self.calls: dict[str, None] = {}
        """Each `ref` and `source`, in order, as `Tables.find` takes them."""
        self.config = NodeConfig(self._node.get("config", {}))
        self.macros = Macros(scope, package, self.lookups)
        self.statements = DbtStatements(questions, self._for_warehouse, may_write=mode == "statements")
        self.adapter = DbtAdapter(questions, scope.dialect, self.statements)

    def render(self, path: str, text: str, line: int = 0) -> tuple[str, tuple[int, ...]]:
        """Return the output, and for each of its lines the template's line. Any failure becomes a problem.

        `line` is where a template that is a part of its file is written.
        """
        if not is_template(text):
            return text, ()
        token = ACTIVE.set(self)
        try:
            return self._rendering.run(PART if line else path, text, SANDBOX)
        except Exception as failure:  # A template is a program: any exception in it is its author's to mend.
            raise explained(failure, Position(path, line), self.scope, self._package) from None
        finally:
            ACTIVE.reset(token)

    def evaluate(self, path: str, line: int, function: Callable[[], Any]) -> Any:
        """Return what a function gives, as if a template at that place had called it."""
        results: list[Any] = []
        self._names["_evaluate"] = lambda: results.append(function())
        self.render(path, "{% do _evaluate() %}", line or 1)
        return results[0]

    def native(self, text: str) -> Any:
        """Return the value of a text from YAML, during a rendering. One expression alone keeps its type."""
        tags = list(scan_tags(text := text.removesuffix("\n")))
        if len(tags) != 1 or not tags[0].opening.startswith("{{") or (tags[0].start, tags[0].end) != (0, len(text)):
            return self._text(text)
        results: list[Any] = []
        self._names["_keep"], outer, self.is_native = results.append, self.is_native, True
        try:
            self._text(f"{{% do _keep(({tags[0].code})) %}}")
        finally:
            self.is_native = outer
        return results[0]

    def _text(self, text: Any) -> Any:
        if not (isinstance(text, str) and is_template(text)):
            return text
        outer, self.is_native = self.is_native, self.is_native and text.startswith("{% do _keep")
        try:
            return self._rendering.run("", text.removesuffix("\n"), SANDBOX)[0]
        finally:
            self.is_native = outer

    def _resolve(self, name: str) -> Any:
        if name in self._names:
            return self._names[name]
        found = self.macros.user_defined(name) if self._mode not in ("profile", "project", "properties") else None
        if name in (overrides := self.scope.variables.get(OVERRIDES, {})) and name in _CONTEXT_NAMES:
            return overrides[name]
        found = self._overridden(name) or found or self._built_in(name)
        if found is missing and self._node.get("resource_type") == "test":
            # The macros of a package's generic test may call each other by their bare names.
            return self.macros.user_defined(f"{self.macro_package}.{name}") or missing
        return found

    def _overridden(self, name: str) -> Callable[..., Any] | None:
        overrides = self.scope.variables.get(OVERRIDES, {})
        name = name if name in overrides else name.removeprefix("dbt.")
        return (lambda *_, **__: overrides[name]) if name in overrides else None

    def _built_in(self, name: str) -> Any:
        if name in _CONTEXT_NAMES:
            return _CONTEXT_NAMES[name](self)
        if name in FUNCTIONS or name in SANDBOX.globals:
            return FUNCTIONS[name] if name in FUNCTIONS else SANDBOX.globals[name]
        if package := self.macros.package(name):
            return Namespace(name, lambda macro: self._overridden(f"{name}.{macro}") or package.get(macro))
        if self.scope.own_environment and name == "env":
            self.lookups.add("env:")
            return self.scope.own_environment
        if self.scope.own_environment and name in self._values and name != "is_incremental":
            return self._run_value(name)
        return self.macros.built_in(name) or missing

    def var(self, var_name: str, default: Any = MISSING) -> Any:
        """Return a variable. Its text is a template too.

        The root's `dbt_project.yml` sees only those of the command line, and a package's sees none.
        """
        self.lookups.add(f"var:{var_name}")
        if self._mode in ("profile", "project"):
            value = self.scope.variables.get(var_name, MISSING) if self._package == self.scope.root.name else MISSING
        else:
            value = self.scope.variable(var_name, self._package)
        if value is not MISSING:
            return self._text(value) if isinstance(value, str) else with_any_keys(value)
        if default is MISSING and self.is_strict:
            hint = f"add it under `vars` in dbt_project.yml, or pass --var {var_name}=..."
            raise HintedError(f"the variable `{var_name}` is not defined", hint, var_name)
        return None if default is MISSING else default

    def env_var(self, var: str, default: Any = MISSING) -> Any:
        if var.startswith("DBT_ENV_SECRET") and self._mode != "profile":
            raise HintedError(f"the secret `{var}` may be read only in profiles.yml")
        if replaced := self._overridden(f"env_var:{var}"):
            return replaced()
        self.lookups.add(f"env_var:{var}")
        if var in self.scope.environment:
            self.environment_variables.add(var)
        elif default is MISSING:
            hint = f"set it, put it in .env, or write env_var('{var}', 'default')"
            raise HintedError(f"the environment variable `{var}` is not set", hint, var)
        return self.scope.environment.get(var, default)

    def doc(self, *names: str) -> str:
        self.lookups.add(f"doc:{'.'.join(names)}")
        if (text := self.scope.doc(".".join(names), self._package)) is None:
            raise HintedError(f"there is no docs block `{'.'.join(names)}`")
        return text

    def ref(self, *names: Any, v: Any = None, version: Any = None) -> Relation:
        if len(names) not in (1, 2):
            raise HintedError("ref() takes a model's name, or its package and its name")
        version = version if v is None else v
        package, name = ("", *map(str, names))[-2:]
        written = ", ".join([*map(repr, map(str, names)), *([] if version is None else [f"v={version!r}"])])
        return self._relation(f"ref:{package}:{name}:{'' if version is None else version}", f"ref({written})", name)

    def source(self, source_name: Any, table_name: Any) -> Relation:
        written = f"source({str(source_name)!r}, {str(table_name)!r})"
        return self._relation(f"source:{source_name}:{table_name}", written, str(table_name))

    def _relation(self, call: str, written: str, name: str) -> Relation:
        self.calls[call] = None
        tables = self.scope.tables
        if self._mode == "parse" or tables is None:
            # Nothing has its name yet. A hook that is given this text gets the table when it is rendered.
            relation = Relation(self.scope.target.get("database"), self.scope.target.get("schema"), name)
            relation.printed = f"{{{{ {written} }}}}"
            return relation
        self.lookups.add(call)
        if (table := tables.find(call, self._package)) is None:
            hint = did_you_mean(name, tables.names()) if call.startswith("ref") else "declare it under `sources`"
            raise HintedError(f"{written} names nothing in the project", hint)
        if not table.is_enabled:
            raise HintedError(f"{written} is disabled", "enable it, or stop reading it")
        relation = self._as_relation(table)
        if self._table and table.name == self._table.name and self._node.get("resource_type") != "test":
            return self.this if self._mode == "statements" and self.this else relation
        if self._questions:
            self._questions.mention(relation.parts)
        if table.event_time and "start_time" in self._values and self._mode == "query":
            start, end = (self._run_value(f"{edge}_time") for edge in ("start", "end"))
            batch = f"{table.event_time} >= '{start}' and {table.event_time} < '{end}'"
            alias = f" _dbt_et_filter_subq_{table.identifier}" * (self.scope.dialect == "postgres")
            relation.printed = f"(select * from {relation} where {batch}){alias}"
        return relation

    def _as_relation(self, table: Table) -> Relation:
        kind = {"ephemeral": Relation.CTE, "source": None}.get(table.kind, table.kind)
        return self.quoted(Relation(table.database, table.schema, table.identifier, kind), table.quoting)

    def quoted(self, relation: Relation, own: Mapping[str, bool]) -> Relation:
        """Return a relation that is quoted as the node's `own` config says, or else the project's `quoting`."""
        quoting = {**self.scope.root.settings.mapping("quoting"), **own}
        return relation.quote(*map(quoting.get, ("database", "schema", "identifier")))

    @cached_property
    def this(self) -> Relation | None:
        """The node's own table."""
        if self._table is None:
            return None
        relation = self._as_relation(self._table)
        relation.printed = THIS if self._node.get("resource_type") in ("model", "snapshot", "seed") else None
        return relation

    def with_this(self, sql: str) -> str:
        """Put THIS for the model's own table in code, however it is spelled. In strings and comments, put its name."""
        if (table := self._table) is None or self._node.get("resource_type") not in ("model", "snapshot", "seed"):
            return sql
        dialect, marker = self.scope.dialect, f"{THIS[:-2]}\1\1"
        database, schema, identifier = (
            rf'["`]?{re.escape(part or "")}["`]?' for part in (table.database, table.schema, table.identifier)
        )
        own = rf'(?<![\w."`])(?:{database}\.)?{schema}\.{identifier}(?![\w."`])'
        if THIS not in sql and not (table.identifier in sql and re.search(own, sql)):
            return sql
        sql = replace_in_code(f"{THIS}|{own}", marker, sql, dialect)
        if THIS in sql:
            sql = sql.replace(THIS, self.evaluate("", 1, lambda: self._as_relation(table).full_name()))
        return sql.replace(marker, THIS)

    def _for_warehouse(self, sql: str) -> str:
        tables = self.scope.tables
        named = (tables.find(call, self._package) for call in self.calls) if tables else ()
        return as_in_dbt(self.with_this(sql), [table for table in named if table], self.scope.dialect)

    def finished(self, sql: str) -> str:
        """Return rendered SQL with the run's name for the model's own table."""
        sql = self.with_this(sql)
        return sql.replace(THIS, self._run_value("this")) if THIS in sql and "this" in self._values else sql

    def is_incremental(self) -> bool:
        config = self._node.get("config", {})
        is_wanted = config.get("materialized", "incremental") == "incremental" and "is_incremental" in self._values
        return bool(is_wanted and not config.get("full_refresh") and self._run_value("is_incremental")())

    def is_full_refresh(self) -> bool:
        self.lookups.add("full_refresh:")
        return self.scope.is_full_refresh

    def has_own_table(self) -> bool:
        """Tell whether the node's table is there: in a hook, or when an incremental model is written again."""
        return self._mode == "statements" or self.is_incremental()

    def now(self) -> datetime:
        """Return the time of the run, in UTC."""
        if "SL_CURRENT_TIMESTAMP" not in self._values:
            self.lookups.add("clock:")
            return PLACEHOLDER_NOW.replace(tzinfo=UTC) if self._mode == "parse" else datetime.now(UTC)
        return datetime.fromisoformat(self._run_value("SL_CURRENT_TIMESTAMP")).replace(tzinfo=UTC)

    def _run_value(self, name: str) -> Any:
        kind, value = self._values[name]
        self.run_values.add(kind)
        return value

    def _graph(self) -> dict[str, Any]:
        if self._mode == "parse" or self.scope.tables is None:
            return {}
        self.lookups.add("graph:")
        graph: dict[str, Any] = self.scope.changed(self.scope.tables.graph())
        return graph

    def _model(self) -> dict[str, Any]:
        node: dict[str, Any] = deepcopy(self._node)
        if "start_time" in self._values:
            edges = {edge: datetime.fromisoformat(self._run_value(f"{edge}_time")) for edge in ("start", "end")}
            node["batch"] = {f"event_time_{edge}": time.replace(tzinfo=UTC) for edge, time in edges.items()}
        return node

    def _invocation_arguments(self) -> dict[str, Any]:
        return {"which": "build", "select": [], "exclude": [], "vars": {}, "full_refresh": self.is_full_refresh()}

    def _schemas(self) -> list[tuple[str, str]]:
        nodes = self._graph().get("nodes", {}).values()
        built = (node for node in nodes if node["config"].get("materialized") != "ephemeral")
        return list(dict.fromkeys((node["database"], node["schema"]) for node in built))


def _namespace(label: str, find: Callable[[str], Any]) -> Namespace:
    """Return the names that `find` knows. It gives Jinja's `missing` for any other."""
    return Namespace(label, lambda name: None if (found := find(name)) is missing else found)


_CONTEXT_NAMES: dict[str, Callable[[Context], Any]] = {
    "var": lambda self: self.var,
    "env_var": lambda self: self.env_var,
    "doc": lambda self: self.doc,
    "ref": lambda self: Resolver(self.ref, self.scope),
    "source": lambda self: self.source,
    "config": lambda self: self.config,
    "adapter": lambda self: self.adapter,
    "this": lambda self: self.this,
    "model": Context._model,
    "graph": Context._graph,
    "target": lambda self: dict(self.scope.target),
    "schema": lambda self: self._table.schema if self._table else self.scope.target.get("schema"),
    "database": lambda self: self._table.database if self._table else self.scope.target.get("database"),
    "project_name": lambda self: self.scope.root.name,
    "execute": lambda self: self._mode in ("query", "statements"),
    "run_started_at": Context.now,
    "invocation_id": lambda self: str(uuid.uuid5(uuid.NAMESPACE_OID, f"{self.scope.root.name} {self.now()}")),
    "invocation_args_dict": Context._invocation_arguments,
    "selected_resources": lambda self: list(self._graph().get("nodes", ())),
    "schemas": lambda self: list(dict.fromkeys(schema for _, schema in self._schemas())),
    "database_schemas": Context._schemas,
    "results": lambda _: [],
    "load_result": lambda self: self.statements.load_result,
    "store_result": lambda self: self.statements.store_result,
    "render": lambda self: self._text,
    "context": lambda self: _namespace("context", self._resolve),
    "builtins": lambda self: _namespace("builtins", self._built_in),
}
