"""Writes one query for a model, in which each edited or unbuilt ancestor is a CTE and all others are read as built."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from datetime import datetime

from msgspec.structs import replace

from headwater.compiler.model_sql import declared_types, no_rows, with_casts
from headwater.engines.protocol import Session
from headwater.errors import HeadwaterError, Position, error, refuse_errors
from headwater.graph.graph import Node, reachable
from headwater.project.model import THIS, Model
from headwater.queries.edited import edited_models
from headwater.sql.names import Relation, site_of
from headwater.sql.text import SqlError
from headwater.unit_tests.queries import Tables
from headwater.workspace.locations import location_of, warehouse_of, warn_if_only_prod
from headwater.workspace.renderings import published_asker, values_at, with_any_rendering
from headwater.workspace.workspace import Workspace

_MOST_WRITTEN_ROWS = 1000
"""Of a seed that is not loaded, on an engine that has to get it as text."""


class ModelQuery:
    """The query of one table. Call `load_seeds` while the session may still make temporary tables, and then `sql`."""

    def __init__(self, workspace: Workspace, name: str, now: datetime) -> None:
        self._workspace, self._name, self._now = workspace, name, now
        self._found = warehouse_of(workspace)
        warn_if_only_prod(workspace, self._found)
        self._edits = edited_models(workspace, self._found, [name])
        node = workspace.graph.nodes[name]
        refuse_function(node)
        self._site = node.runs_at if _is_query(node) else node.stored_at
        self.session = workspace.engines.session(self._site)
        self._tables = Tables(self.session)
        self._added: set[str] = set()
        self.computed: list[str] = []
        """The ancestors that are not read from the warehouse."""
        self.intervals: dict[str, tuple[datetime, datetime]] = {}
        self.notes: list[str] = []

    def load_seeds(self) -> None:
        """Add the seeds that are edited or not loaded."""
        for node in self._needed():
            if node.model and node.model.language == "seed" and node.name in self._edits:
                refuse_errors(node.errors)
                self._add(node.name, self._seed_query(node.model), is_computed=True)

    def sql(self, rewrite: Callable[[str], str] | None = None) -> str:
        """Return the query. `rewrite` may cut the model's own rendered text down."""
        # A template that asks the warehouse shows its parents only once it is rendered.
        while awaited := next((node for node in self._needed() if node.is_awaited and self._is_computed(node)), None):
            if with_any_rendering(self._workspace, awaited, self._found, self.session).is_awaited:
                raise error(f"the template of {awaited.name} asks about a table that is not built", hint=_BUILD)
        for node in self._needed():
            if node.name in self._added:
                continue
            if self._is_computed(node):
                self._add_model(node, rewrite if node.name == self._name else None)
            else:
                self._add_stored(node)
        return self._tables.rows(self._name)

    def _is_computed(self, node: Node) -> bool:
        if node.model and node.model.function:
            return node.model.function.is_traced
        return _is_query(node) and (node.name == self._name or node.name in self._edits)

    def _needed(self) -> list[Node]:
        nodes = self._workspace.graph.nodes

        def read_by(name: str) -> list[str]:
            node = nodes[name]
            return [table for _, table in node.bindings if table in node.parents] if self._is_computed(node) else []

        names = reachable([self._name], read_by)
        return [node for name, node in nodes.items() if name in names]

    def _add(self, name: str, query: str, *, is_computed: bool = False) -> None:
        self._tables.add(name, query)
        self._added.add(name)
        self.computed += [name] * (is_computed and name != self._name)

    def _add_stored(self, node: Node) -> None:
        location = location_of(self._workspace, self._found, node.name)
        if node.materialized == "script":
            raise error(f"{node.name} is a script, and has no rows", hint="show the table that it writes")
        if location is None:
            what = "is not in the warehouse" if node.source else "is not built, and only SQL can be run without a build"
            raise error(f"{node.name} {what}", hint=None if node.source else f"run `headwater run +{node.name}`")
        if not self._found.inventory.are_joined(site_of(location), self._site):
            raise _on_another_connection(node)
        if node.name in self._edits:
            self.notes.append(f"{node.name} has changed, but is read as it was built: only a build can run it")
        if isinstance(location, Relation) and location.is_function:
            self._tables.stored_functions[node.name] = self.session.qualify(location)
        else:
            self._add(node.name, select_from(self.session, location))

    def _add_model(self, node: Node, rewrite: Callable[[str], str] | None) -> None:
        workspace, model, session = self._workspace, node.model, self.session
        assert model is not None
        refuse_errors(node.errors if model.broken or not rewrite else ())
        if not self._found.inventory.are_joined(node.runs_at, self._site):
            raise _on_another_connection(node)
        values = values_at(model, workspace.config, self._now)
        if values.start and values.end and "interval" in model.run_values:
            self.intervals[node.name] = values.start, values.end
            self.notes.append(f"{node.name} ran for one interval only, from {values.start} to {values.end}")
        elif model.keeps_history:
            self.notes.append(f"{node.name} gives the rows of its query, without the history that it keeps")
        if any(hook.writes_this for hook in node.hooks):
            self.notes.append(f"the hooks of {node.name}, which may change its rows, were not run")
        if THIS in model.sql:
            raise error(f"{node.name} reads its own table from its first build on", Position(model.path), _BUILD)
        if rewrite:
            node = replace(node, model=replace(model, settings=replace(model.settings, columns={})))
        asks = model.asking and model.is_rendered_in_job and workspace.engine.exists()
        try:
            with published_asker(workspace, node, self._found, session) if asks else nullcontext() as asker:
                self._tables.add_model(node, workspace.config, replace(values, asker=asker), _checked(model, rewrite))
        except SqlError as failure:
            position = Position(model.path) if rewrite else model.position(failure.span)
            raise error(failure.message, position, failure.hint) from None
        self._added.add(node.name)
        self.computed += [node.name] * (node.name != self._name and node.name in self._edits)

    def _seed_query(self, model: Model) -> str:
        from headwater.files.seeds.load import read_seed

        session, root = self.session, self._workspace.config.root
        if self._workspace.engines.at(self._site).traits.reads_files:
            with read_seed(root, model) as rows:
                session.load(table := Relation("", f"headwater_seed_{len(self._added)}"), rows)
            query = select_from(session, table)
        else:
            query = self._written_out(model)
        declared = declared_types(model, session.dialect)
        return with_casts(query, model.seed_columns, declared, session.quote) if declared else query

    def _written_out(self, model: Model) -> str:
        from headwater.files.seeds.load import read_seed

        session, root = self.session, self._workspace.config.root
        with read_seed(root, model) as rows:
            types = {column.name: column.type for column in session.loaded_columns(rows)}
        with read_seed(root, model) as rows:
            table = rows.read_all()
        if table.num_rows > _MOST_WRITTEN_ROWS:
            message = f"the seed {model.name} is not loaded as it is now, and has over {_MOST_WRITTEN_ROWS:,} rows"
            raise error(message, Position(model.path), f"load it with `headwater run {model.name}`")
        selects = [
            ", ".join(
                f"CAST({session.literal(value)} AS {type_}) AS {session.quote(name)}"
                for value, (name, type_) in zip(row, types.items(), strict=True)
            )
            for row in zip(*(column.to_pylist() for column in table.columns), strict=True)
        ]
        return " UNION ALL ".join(f"SELECT {each}" for each in selects) or no_rows(types, session.quote)


_BUILD = "build it in an environment of your own, with `headwater run --env dev`"


def refuse_function(node: Node) -> None:
    if node.materialized == "function":
        raise error(f"{node.name} is a function, and has no rows", hint="show a model that calls it")


def select_from(session: Session, location: Relation | str) -> str:
    return f"SELECT * FROM {session.name_at(location)}"


def _is_query(node: Node) -> bool:
    return node.model is not None and node.model.language == "sql" and node.materialized != "script"


def _on_another_connection(node: Node) -> HeadwaterError:
    return error(f"{node.name} is on another connection, and only a build moves rows between them", hint=_BUILD)


def _checked(model: Model, rewrite: Callable[[str], str] | None) -> Callable[[str], str]:
    """Return `rewrite`, followed by a refusal of all but one query that writes nothing, even with `parse: false`."""

    def checked(sql: str) -> str:
        from headwater.sql.effects.writes import require_no_effects
        from headwater.sql.tokens.lexer import code_tokens

        sql, depth = rewrite(sql) if rewrite else sql, 0
        require_no_effects(sql, model.dialect)
        for token in code_tokens(sql, model.dialect):
            depth += (token.word == "(") - (token.word == ")")
            if depth < 0 or token.kind == "unclosed":
                raise SqlError("this bracket or quote has no partner", token.span)
        return sql

    return checked
