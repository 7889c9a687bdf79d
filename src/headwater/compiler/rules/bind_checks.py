"""Resolves what a check names: its definition, its columns, and the tables that it reads."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from headwater.checks.arguments import ARGUMENTS, ArgumentError
from headwater.checks.bind import CheckCall, calls
from headwater.checks.bound import BoundCheck, Declared
from headwater.checks.builtin.catalog import NAMES, as_listed
from headwater.checks.custom_sql import (
    Rendered,
    as_written,
    author_of,
    own_check_paths,
    placeholders,
    render,
)
from headwater.compiler.names import TableNames, UnknownTableError
from headwater.digests import digest
from headwater.errors import HeadwaterError, Position, Problem, did_you_mean, error
from headwater.graph.graph import Graph, Node
from headwater.project.asking import NOT_RENDERED
from headwater.project.model import THIS, Model
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.checks import Check, DbtTest
from headwater.project.settings.config import CONFIG_FILE, Config
from headwater.project.templates.render import is_template
from headwater.project.templates.scope import scope_of
from headwater.sql.columns import ColumnMap, spellings
from headwater.sql.text import SqlError, TableName
from headwater.sql.tokens.calls import Parts

_LONGEST_LABEL = 60


def check_position(node: Node, config: Config, declared: Declared, key: str | None = None) -> Position | None:
    path = (*declared.key_path, key) if key else declared.key_path
    if node.model:
        return setting_position(node.model, *path, config=config)
    return setting_position(node.source, *path, config=config) if node.source else None


class CheckBinder:
    """Binds the checks of one graph."""

    def __init__(self, graph: Graph, config: Config, names: TableNames, known: Mapping[str, list[TableName]]) -> None:
        self._nodes = graph.nodes
        self._config = config
        self._names = names
        self._known = known
        self._own_paths = {} if config.is_dbt_project else own_check_paths(config)
        self._columns: dict[str, tuple[ColumnMap[str], str]] = {}
        self._resolved: dict[tuple[tuple[str, ...], str], str | UnknownTableError] = {}
        self.parsed: dict[str, list[TableName]] = {}
        """For a digest of each piece of users' SQL that is sound, the tables that it reads."""

    def bound(self, node: Node, declared: list[Declared]) -> Node:
        """Return the node with its checks bound, and a problem for each that cannot be."""
        checks: list[BoundCheck] = []
        problems: list[Problem] = []
        for check in declared:
            try:
                checks += self._checks(node, check)
            except ArgumentError as failure:
                position = check_position(node, self._config, check, failure.key)
                message = f"the check `{check.check.name}` of {node.name} {failure.message}"
                problems.append(Problem(message, position, failure.hint, model=node.name))
            except HeadwaterError as failure:
                problems += [replace(problem, model=node.name) for problem in failure.problems]
        return replace(node, checks=tuple(_with_unique_labels(checks)), problems=(*node.problems, *problems))

    def _checks(self, node: Node, declared: Declared) -> list[BoundCheck]:
        name = declared.check.name
        if node.materialized == "script":
            raise ArgumentError("has no table to look at", "put it on the source that the script writes")
        if node.materialized == "function":
            raise ArgumentError("has no table to look at", "put it on a model that calls the function")
        if declared.column and node.source:
            self._column(node.name, declared.column, None)
        if declared.check.dbt:
            return [self._of_dbt(node, declared, declared.check.dbt)]
        if (tests := self._generic_tests(node, declared)) is not None:
            return [bound for test in tests for bound in self._checks(node, replace(declared, check=test, column=None))]
        if name in self._own_paths and declared.index is not None:
            return [self._own(node, declared, self._own_paths[name])]
        declared = replace(declared, check=as_listed(declared.check))
        if declared.check.name not in NAMES:
            hint = did_you_mean(name, [*NAMES, *self._own_paths])
            raise ArgumentError("does not exist", hint or f"see `headwater check --list`, or write checks/{name}.sql")
        return [self._built_in(node, declared, call) for call in calls(declared, node.name)]

    def _generic_tests(self, node: Node, declared: Declared) -> list[Check] | None:
        """Return what a check comes to, if the project's templates are dbt's and it names one of dbt's tests."""
        config = self._config
        if config.dbt_settings is None or declared.index is None or declared.check.name in self._own_paths:
            return None
        position = Position(node.model.path) if node.model else Position(CONFIG_FILE)
        found: list[Check] | None = config.dbt.generic_test(
            declared.check, declared.column, node.model or node.name, position, config
        )
        return found

    def _built_in(self, node: Node, declared: Declared, call: CheckCall) -> BoundCheck:
        arguments, columns = dict(call.arguments), list[str]()
        for name in call.definition.parameters:
            if name in arguments and ARGUMENTS[name].names_columns:
                named = arguments[name] if isinstance(arguments[name], list) else [arguments[name]]
                # Without a key, it is the column that the check stands under. That and the primary key are known.
                for column in named if name in call.keys and declared.index is not None else ():
                    self._column(node.name, column, call.keys[name])
                columns += named
        conditions = [self._condition(node, sql, node.name, call.keys["sql"]) for sql in arguments.get("sql", ())]
        if call.where:
            conditions.append(self._condition(node, call.where, node.name, "where"))
        if "to" in arguments:
            arguments |= self._other_table(node, call)
        if "to_where" in arguments:
            conditions.append(self._condition(node, arguments["to_where"], arguments["to"], call.keys["to_where"]))
        subject = columns or [each for each in (declared.column or arguments.get("name"),) if each]
        other = [((), arguments["to"])] if "to" in arguments else []
        return BoundCheck(
            label=_label(declared.check.name, subject or arguments.get("sql", [])),
            name=call.definition.name,
            declared=declared,
            arguments=arguments,
            columns=tuple(columns),
            where=call.where,
            mostly=call.mostly,
            bindings=(*other, *self._functions_in(node, conditions)),
            rendered=digest([condition.sql for condition in conditions]) if conditions else "",
            reads_clock=call.definition.name == "recency" or any(condition.reads_clock for condition in conditions),
        )

    def _other_table(self, node: Node, call: CheckCall) -> dict[str, str]:
        """Resolve `to`. It is a table, or a table and its column where the check takes a `field` and has none."""
        arguments, key = call.arguments, call.keys["to"]
        written, field = arguments["to"], arguments.get("field")
        if call_ := re.fullmatch(r"(?:ref|source)\((.*)\)", written):
            written = ".".join(part.strip(" '\"") for part in call_[1].split(","))
        if "field" not in call.definition.parameters:
            return {"to": self._table(node, written, key)}
        before, _, last = written.rpartition(".")
        # A name that is not found is slow to explain, so the reading is chosen first, not found by trying.
        if (
            not field
            and written.lower() not in self._table_names
            and ("." in before or before.lower() in self._table_names)
        ):
            written, field = before, last
        table = self._table(node, written, key)
        return {"to": table, "field": self._column(table, field or arguments["column"], call.keys.get("field", key))}

    def _table(self, node: Node, written: str, key: str) -> str:
        if written.lower() in (node.name.lower(), node.name.partition(".")[2].lower()):
            return node.name
        table = self._resolve(tuple(written.split(".")), node.model)
        if isinstance(table, UnknownTableError):
            raise ArgumentError(f"cannot read its `{key}`: {table.message}", table.hint, key)
        if table in self._nodes and self._nodes[table].materialized == "script":
            raise ArgumentError(f"cannot read the script {table}", "name the table that it writes", key)
        return table

    def _resolve(self, parts: tuple[str, ...], reader: Model | None) -> str | UnknownTableError:
        """Resolve a table's name, remembering failures, so that a missing table is explained only once."""
        key = parts, reader.schema if reader else ""
        if key not in self._resolved:
            try:
                self._resolved[key] = self._names.resolve(parts, reader)
            except UnknownTableError as failure:
                self._resolved[key] = failure
        return self._resolved[key]

    @cached_property
    def _table_names(self) -> set[str]:
        return {spelling.lower() for name in self._nodes for spelling in (name, name.partition(".")[2])}

    def _columns_of(self, table: str) -> tuple[ColumnMap[str], str]:
        """Return a table's columns and a digest of them. There are none if they are not all known."""
        if table not in self._columns:
            node = self._nodes.get(table)
            names = [column.name for column in node.columns] if node and not node.errors else []
            spelled = spellings(() if "*" in names else names)
            self._columns[table] = spelled, digest(list(spelled))
        return self._columns[table]

    def _column(self, table: str, name: str, key: str | None) -> str:
        columns, _ = self._columns_of(table)
        if not columns or name in columns:
            return columns.get(name, name)
        hint = did_you_mean(name, columns.values()) or f"its columns are {', '.join(columns)}"
        raise ArgumentError(f"names `{name}`, which is not a column of {table}", hint, key)

    def _condition(self, node: Node, text: str, table: str, key: str) -> Rendered:
        author = self._author(node)
        try:
            rendered = self._render(author.path, text, author, {}) if author.template else as_written(text)
        except HeadwaterError as failure:
            raise ArgumentError(
                f"has a bad `{key}`: {failure.problems[0].message}", failure.problems[0].hint, key
            ) from None
        if rendered.likely_tables is not None:
            raise ArgumentError(f"asks about tables in its `{key}`", "write it as a query in checks/", key)
        columns, columns_key = self._columns_of(table)
        dialects = author.dialect, self._names.dialect(node.stored_at)
        is_lenient = self._config.rules.get("unknown_column") == "warn"
        id_ = digest(rendered.sql, dialects, columns_key, is_lenient)
        if author.settings.parse and id_ not in self.parsed:
            if id_ not in self._known:
                from headwater.checks.parse import require_condition

                try:
                    require_condition(rendered.sql, dialects, None if is_lenient else columns.values())
                except SqlError as failure:
                    raise ArgumentError(f"has a bad `{key}`: {failure.message}", failure.hint, key) from None
            self.parsed[id_] = []
        return rendered

    def _own(self, node: Node, declared: Declared, path: str) -> BoundCheck:
        check, author, text = declared.check, self._author(node), self._config.read_text(path)
        arguments = dict(check.arguments)
        if column := arguments.get("column", declared.column):
            spelled = self._columns_of(node.name)[0].get(str(column), str(column))
            arguments["column"] = self._column(node.name, str(column), "column") if "column" in arguments else spelled
        try:
            rendered = self._render(path, text, author, arguments)
        except HeadwaterError as failure:
            [problem] = failure.problems
            if problem.code != "undefined_name" or not (missing := problem.subject):
                raise
            misspelled = next((key for key in check.arguments if did_you_mean(key, [missing])), None)
            hint = f"did you mean `{missing}`?" if misspelled else "give it as an argument, or under `vars`"
            raise ArgumentError(f"needs `{missing}`, which {problem.position} uses", hint, misspelled) from None
        if key := min(check.arguments.keys() - rendered.used, default=None):
            nearest = did_you_mean(key, [*re.findall(r"\{\{\s*(\w+)", text), "severity", "where", "mostly"])
            raise ArgumentError(f"has no argument `{key}`", nearest or f"{path} does not use it", key)
        conditions = [self._condition(node, check.where, node.name, "where")] if check.where else []
        columns = [arguments["column"]] if column else []
        if rendered.likely_tables is None:
            bindings = tuple(self._tables_in(node, replace(author, path=path, text=text, sql=rendered.sql, lines=())))
        else:
            named = (
                *rendered.likely_tables,
                *(tuple(each.split(".")) for each in arguments.values() if isinstance(each, str)),
            )
            likely = (parts for parts in dict.fromkeys(named) if ".".join(parts).lower() in self._table_names)
            bindings = tuple((parts, name) for parts in likely if isinstance(name := self._resolve(parts, author), str))
            bindings += (((NOT_RENDERED,), node.name),)
        query = rendered if rendered.likely_tables is None else as_written(text)
        return BoundCheck(
            label=_label(check.name, columns),
            name=check.name,
            declared=declared,
            arguments=arguments,
            columns=tuple(columns),
            where=check.where,
            mostly=check.mostly,
            template=text,
            bindings=(*bindings, *self._functions_in(node, [query, *conditions])),
            rendered=digest([each.sql for each in (rendered, *conditions)]),
            reads_clock=any(each.reads_clock for each in (rendered, *conditions)),
        )

    def _of_dbt(self, node: Node, declared: Declared, test: DbtTest) -> BoundCheck:
        """Bind a dbt test to the tables that it names. Only the run renders and parses it."""
        column = declared.check.arguments.get("column")
        tables = [(tuple(name.lower().split(".")[-2:]), self._table(node, name, "model")) for name in test.tables]
        return BoundCheck(
            label=_label(declared.check.name, [column] if column else []),
            name=declared.check.name,
            declared=declared,
            columns=(column,) if column and node.column(column) else (),
            template="",
            bindings=tuple(tables),
            rendered=test.digest,
            reads_clock=test.reads_clock,
        )

    def _tables_in(self, node: Node, check: Model) -> Iterator[tuple[tuple[str, ...], str]]:
        dialects = check.dialect, self._names.dialect(node.stored_at)
        id_ = digest(check.sql, dialects)
        if (tables := self.parsed.get(id_, self._known.get(id_))) is None:
            from headwater.checks.parse import tables_read

            try:
                tables = tables_read(check.sql, dialects)
            except SqlError as failure:
                raise error(failure.message, check.position(failure.span), failure.hint) from None
        self.parsed[id_] = tables
        for table in tables:
            name = check.name if table.parts == (check.table.lower(),) else self._resolve(table.parts, check)
            if isinstance(name, UnknownTableError):
                raise error(name.message, check.position(table.span), name.hint)
            yield table.parts, name

    def _functions_in(self, node: Node, pieces: list[Rendered]) -> Iterator[tuple[Parts, str]]:
        """Yield the project's functions that a check calls, each after the name that it is called by."""
        author = self._author(node)
        called = (parts for piece in pieces for parts in self._names.functions_called(piece.sql, author))
        for parts in dict.fromkeys(called):
            if isinstance(name := self._resolve(parts, author), UnknownTableError):
                raise ArgumentError(f"cannot call a function: {name.message}", name.hint)
            yield parts, name

    def _author(self, node: Node) -> Model:
        return author_of(node.name, node.model, self._config.dialect or self._names.dialect(node.stored_at))

    def _render(self, path: str, text: str, author: Model, arguments: Mapping[str, Any]) -> Rendered:
        if not is_template(text):
            return as_written(text)
        return render(path, text, author, scope_of(self._config), arguments, placeholders(THIS))


def _label(name: str, subjects: list[str]) -> str:
    subject = " ".join(", ".join(subjects).split())
    if len(subject) > _LONGEST_LABEL:
        subject = f"{subject[:_LONGEST_LABEL]}..."
    return f"{name}({subject})" if subject else name


def _with_unique_labels(checks: list[BoundCheck]) -> Iterator[BoundCheck]:
    seen: Counter[str] = Counter()
    for check in checks:
        seen[check.label] += 1
        yield replace(check, label=f"{check.label}#{seen[check.label]}") if seen[check.label] > 1 else check
