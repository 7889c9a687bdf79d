"""Joins models into a graph, parents first.

Each model's table names are resolved first, which gives its parents. Once those are linked, the model is traced against
their columns and becomes a `Node`. A cache entry is reused if the model's text and its parents' columns are unchanged.
A large cold compile does the parsing and tracing in worker processes, one generation of the graph at a time.
A template that asks about tables is rendered first, and started again each time that it needs one more parent linked.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from msgspec.structs import replace

from headwater.compiler.asking import LateRenderer, is_rendered_late
from headwater.compiler.descriptions import with_descriptions
from headwater.compiler.drafts import CacheEntry, ModelDefinition, ModelDraft, ParentSchemas
from headwater.compiler.names import NameResolver
from headwater.compiler.parsing.adjust_lineage import assumed_trace, only_from, with_validity
from headwater.compiler.pending import Pending, cycle_problem
from headwater.compiler.rules.named_columns import misnamed_columns
from headwater.compiler.sources import schema_of, seed_node
from headwater.compiler.types.typer import Typer
from headwater.compiler.workers.pool import Workers
from headwater.digests import digest
from headwater.errors import HeadwaterError, Problem
from headwater.graph.graph import Node, reachable
from headwater.lineage.values import BaseColumns, ColumnTrace, QueryTrace, TableSchema
from headwater.project.model import Model
from headwater.project.model_files.positions import setting_position
from headwater.records import Externals
from headwater.sql.names import HOME, may_mean

LeafNodeOf = Callable[[str, Mapping[str, QueryTrace | None]], Node]
"""Gives the node of a name that has no definition, from the scripts that write it."""

_NO_EXTERNALS = Externals()


class _UnlinkedError(BaseException):
    """Ends a rendering that asks about a node which is not linked yet. No template may take it for its own fault."""

    def __init__(self, name: str) -> None:
        self.name = name


class Linker:
    """Links models into nodes. On its own it walks depth first, so that only one chain's syntax trees are in memory."""

    def __init__(
        self,
        definitions: Mapping[str, ModelDefinition],
        names: NameResolver,
        leaf: LeafNodeOf,
        cached: Mapping[str, CacheEntry],
        *,
        lenient: bool,
        hide_secrets: Callable[[Node], Node] = lambda node: node,
        as_stored: Callable[[Node], Node] = lambda node: node,
        typer: Callable[[Mapping[str, Node]], Typer] | None = None,
        renderer: LateRenderer | None = None,
        models_behind: Callable[[str], Iterable[str]] = lambda _table: (),
    ) -> None:
        """`typer` makes a typer over the nodes as they are linked. Without a `renderer`, models stay as rendered."""
        self._definitions = {
            name: definition.for_engine(names.dialect(names.sites(definition.model)[0]))
            for name, definition in definitions.items()
        }
        self._names = names
        self._leaf = leaf
        self._models_behind = models_behind
        self._cached = dict(cached)
        self._lenient = lenient
        self._hide_secrets = hide_secrets
        self._as_stored = as_stored
        self._schemas: dict[tuple[str, bool], tuple[TableSchema, str]] = {}
        self._pending: dict[str, Pending] = {}
        self._writers: dict[str, list[str]] = {}
        self.nodes: dict[str, Node] = {}
        self.typer = typer(self.nodes) if typer else None
        self.entries: dict[str, CacheEntry] = {}
        self._renderer = renderer
        self._late = {name for name, each in definitions.items() if renderer and is_rendered_late(each.model)}
        self._faults: dict[str, tuple[Problem, ...]] = {}
        self._unrendered: set[str] = set()
        """The stand-ins, and the nodes that have unknown columns from one."""
        self._path: dict[str, Iterator[str]] = {}
        for name, definition in definitions.items():
            if definition.model.settings.materialized == "script" and not definition.model.broken:
                for table in self._resolved(name).writes:
                    self._writers.setdefault(table, []).append(name)
        for name, definition in sorted(definitions.items()):
            for parent in definition.externals.reads if definition.externals and name not in self._late else ():
                self._add_read_by_function(name, parent)

    def _add_read_by_function(self, name: str, parent: str) -> None:
        """Make a table that a function reads a parent.

        If that would close a cycle, build the model at every run instead.
        """
        pending = self._resolved(name)
        if parent in pending.writes:
            return
        if name in reachable([parent], self._likely_parents):
            reads = tuple(read for read in pending.externals.reads if read != parent)
            unseen = f"calls a function that needs {parent}, which comes after it"
            pending.externals = replace(pending.externals, reads=reads, unseen=unseen)
        else:
            pending.depends_on.append(parent)
            pending.parents.setdefault(parent, None)

    def link_in_parallel(self, workers: Workers) -> None:
        """Link as much as other processes can help with, if there is enough to parse. `link` does the rest."""
        unparsed = self._unparsed(self._definitions.keys() - self._late)
        if not workers.start(len(unparsed) + len(self._late - self._cached.keys())):
            return
        self._outline(unparsed, workers)
        names = (*self._definitions, *self._writers)
        order = TopologicalSorter({name: tuple(self._likely_parents(name)) for name in names})
        # What a cycle blocks is left for `link`, which reports it.
        with suppress(CycleError):
            order.prepare()
        while ready := order.get_ready():
            late = [name for name in ready if name in self._late]
            for name in late:
                self._render(name)
            unparsed |= self._outline(self._unparsed(late), workers)
            for parent in [parent for name in late if name not in self.nodes for parent in self._parents(name)]:
                self.link(parent)
            waiting = [name for name in ready if name in unparsed and name in self._pending]
            if self.typer:
                # Asked together, the engine answers side by side, while the workers have nothing to do.
                readers = (self._pending[name] for name in waiting)
                translated = (each for each in readers if self.is_translated(each.draft.model))
                read = {name for each in translated for name in each.bindings.values() if name in each.parents}
                self.typer.work_out(read & self.nodes.keys())
            for name, entry in workers.traces({name: self._parent_schemas(self._pending[name]) for name in waiting}):
                self._pending[name].draft.known = entry
                self.link(name)
            for name in ready:
                self.link(name)
            order.done(*ready)

    def _unparsed(self, names: Collection[str]) -> dict[str, ModelDefinition]:
        return {
            name: definition
            for name, definition in (self._definitions.items() if names else ())
            if name in names and definition.model.language == "sql" and not definition.model.broken
            if name not in self._pending and name not in self.nodes
            if name not in self._cached or self._cached[name].text_key != definition.text_key
        }

    def _outline(self, definitions: dict[str, ModelDefinition], workers: Workers) -> dict[str, ModelDefinition]:
        """Have the workers parse these models, and return those that they were given."""
        if not (definitions and workers.start(0)):
            return {}
        for name, entry in workers.outlines(definitions):
            self._cached[name] = entry
        for name in definitions:
            self._resolved(name)
        return definitions

    def link(self, root: str) -> None:
        """Add a node and its ancestors to `nodes`."""
        path = self._path = {} if root in self.nodes else {root: self._parents(root)}
        while path:
            name = next(reversed(path))
            parent = next(path[name], None)
            if parent is None:
                del path[name]
                self.nodes[name] = self._node(name)
            elif parent in path:
                self._break_cycle([*self._way_from(parent), parent])
            elif parent not in self.nodes:
                path[parent] = self._parents(parent)

    def model(self, name: str) -> Model | None:
        linked = self.nodes.get(name)
        return self._definitions[name].model if name in self._definitions else linked.model if linked else None

    def node(self, name: str) -> Node:
        """Return a node for a template's question, linking it first."""
        if name not in self.nodes and self._path:
            raise _UnlinkedError(name)
        if name not in self.nodes:
            self.link(name)
        return self.nodes[name]

    def is_written_by_script(self, name: str) -> bool:
        return name in self._writers or (name in self.nodes and bool(self.nodes[name].parents))

    def typed_schema(self, name: str) -> TableSchema:
        """Return a node's columns with its engine's types, which may be asked for now."""
        node = self.node(name)
        return self.typer.schema(name) if self.typer else schema_of(node)

    def in_order(self) -> dict[str, Node]:
        """Return the nodes by their depth in the graph and then by name, however they were linked."""
        depths: dict[str, int] = {}
        for name, node in self.nodes.items():
            depths[name] = 1 + max((depths[parent] for parent in node.parents), default=0)
        return {name: self.nodes[name] for name in sorted(depths, key=lambda name: (depths[name], name))}

    def _likely_parents(self, name: str) -> Iterable[str]:
        """Return the parents that are still to link, as far as they are known without rendering anything."""
        if name not in self._late or self._renderer is None:
            return () if name in self.nodes else self._parents(name)
        likely = self._renderer.likely_parents(self._definitions[name].model)
        return [each for each in likely if each != name and (each in self._definitions or each in self._writers)]

    def _parents_once_rendered(self, name: str) -> Iterator[str]:
        while name in self._late:
            try:
                self._render(name)
            except _UnlinkedError as needed:
                wanted = needed.name
            else:
                break
            if wanted in self._path:
                self._fail(name, cycle_problem(self._definitions[name].model, [*self._way_from(wanted), wanted]))
            else:
                yield wanted
        yield from self._parents(name)

    def _way_from(self, name: str) -> list[str]:
        return list(self._path)[list(self._path).index(name) :]

    def _render(self, name: str) -> None:
        """Put a model's rendering in the place of what was loaded."""
        if name not in self._late or self._renderer is None:
            return
        loaded = self._definitions[name]
        try:
            definition = self._renderer.definition(loaded, self).for_engine(loaded.engine_dialect)
        except HeadwaterError as failure:
            self._fail(name, *failure.problems)
            return
        if name in self._late:
            self._late.remove(name)
            self._definitions[name] = definition
            for parent in definition.externals.reads if definition.externals else ():
                self._add_read_by_function(name, parent)

    def _fail(self, name: str, *problems: Problem) -> None:
        self._late.discard(name)
        self._faults.setdefault(name, tuple(replace(problem, model=name) for problem in problems))
        self._definitions[name] = ModelDefinition(replace(self._definitions[name].model, broken=True))

    def _parents(self, name: str) -> Iterator[str]:
        if name in self._late:
            return self._parents_once_rendered(name)
        if name not in self._definitions:
            return iter(tuple(self._writers.get(name, ())))
        model = self._definitions[name].model
        return iter(() if model.broken or model.language == "seed" else tuple(self._resolved(name).parents))

    def _break_cycle(self, cycle: list[str]) -> None:
        """Report a cycle at the last model on it. Each name in `cycle` reads the next."""
        pairs = reversed(list(pairwise(cycle)))
        reader, parent = next(pair for pair in pairs if pair[0] in self._pending or pair[0] in self._late)
        if reader in self._late:
            self._fail(reader, cycle_problem(self._definitions[reader].model, cycle))
            return
        pending = self._pending[reader]
        pending.problems.append(cycle_problem(pending.draft.model, cycle, pending.parents.get(parent)))

    def _resolved(self, name: str) -> Pending:
        if name not in self._pending:
            definition = self._definitions[name]
            draft = ModelDraft(definition, self._cached.get(name), self._names.has_valid_syntax)
            pending = Pending(draft, definition.externals or _NO_EXTERNALS)
            self._pending[name] = pending
            known = dict(definition.bindings or ())
            pending.bind(self._names, known, self._why_not_write)
            if definition.model.asking:
                pending.bind_asked(definition.model.asking, partial(self._guess, definition.model, known))
            self._add_read_by_views(name, pending)
        return self._pending[name]

    def _add_read_by_views(self, name: str, pending: Pending) -> None:
        """Make parents of the models behind the sources that are views, which see them as a function would.

        One that comes after this model is left out, and counts as part of the source. Bound code has settled that.
        """
        bindings, read = self._definitions[name].bindings, (*pending.parents, *pending.externals.reads)
        for parent in sorted({each for table in read for each in self._models_behind(table)}):
            is_bound = (("", parent), parent) in (bindings or ())
            if is_bound or (bindings is None and name not in reachable([parent], self._all_read)):
                reads = tuple(sorted({*pending.externals.reads, parent}))
                pending.externals = replace(pending.externals, reads=reads)
                pending.depends_on.append(parent)
                pending.parents.setdefault(parent, None)

    def _all_read(self, name: str) -> Iterable[str]:
        """Return all that a node may read, however far the linking has come."""
        parents = self.nodes[name].parents if name in self.nodes else self._likely_parents(name)
        externals = self._definitions[name].externals if name in self._definitions else None
        return (*parents, *(externals.reads if externals else ()), *self._models_behind(name))

    def _guess(self, model: Model, known: Mapping[tuple[str, ...], str], parts: tuple[str, ...]) -> str | None:
        """Return the node that a word in a template may mean, unless reading that would close a cycle."""
        guess = known.get(parts) or (self._renderer.guess(parts, model, self) if self._renderer else None)
        return guess if guess and model.name not in reachable([guess], self._likely_parents) else None

    def _why_not_write(self, model: Model, target: str) -> tuple[str, str] | None:
        if target in self._definitions or (target in self.nodes and self.nodes[target].model):
            return (
                f"the model {target}",
                "give that model a `write` strategy; a model's own hooks write it as {{ this }}",
            )
        if self._names.connection_of(target) != self._names.sites(model)[1].connection:
            return f"{target}, which is on another connection", "give the source or this model its `connection`"
        return None

    def _node(self, name: str) -> Node:
        if name not in self._definitions:
            scripts = [script for script in self._writers.get(name, ()) if script in self.nodes]
            return self._leaf(name, {script: self.entries[script].translation.written.get(name) for script in scripts})
        model = self._definitions[name].model
        if model.broken:
            return Node(
                name=name, model=model, columns=(ColumnTrace("*"),), exact=False, problems=self._faults.get(name, ())
            )
        node = seed_node(model) if model.language == "seed" else self._traced(self._pending.pop(name))
        if (sites := self._names.sites(model)) != (HOME, HOME):
            node = replace(node, runs_at=sites[0], stored_at=sites[1])
        node = self._as_stored(node)
        misnamed = misnamed_columns(node)
        return replace(node, problems=(*node.problems, *misnamed)) if misnamed else node

    def _traced(self, pending: Pending) -> Node:
        model = pending.draft.model
        # A parent that is not linked yet closes a cycle, which has its error.
        parents = [self.nodes[parent] for parent in pending.parents if parent in self.nodes]
        schemas = self._parent_schemas(pending)
        entry = self.entries[model.name] = pending.draft.entry(schemas)
        outline, translation = entry.outline, entry.translation
        is_stand_in = model.asking is not None and not model.asking.is_rendered
        if is_stand_in:
            translation = replace(translation, trace=None, statement=None)
        problems = [*outline.problems, *pending.problems, *translation.problems]
        if pending.problems or is_stand_in or any(map(self._is_in_doubt, parents)):
            problems = [problem for problem in problems if problem.severity == "error"]
        read = [parent for parent in parents if parent.name not in pending.asked]
        trace = translation.trace or assumed_trace(model, read, self._declared_origins(model, parents, problems))
        if model.settings.materialized == "script":
            trace = QueryTrace(rows=trace.rows)
        if pending.problems:
            trace = only_from(trace, {parent.name for parent in parents})
        trace = with_validity(trace, model)
        guessed = translation.trace is None or model.branches_on_time or bool(translation.problems or pending.problems)
        externals = pending.externals
        if translation.sent and not externals.translation:
            externals = replace(externals, translation=translation.sent)
        is_script = model.settings.materialized == "script"
        node = Node(
            name=model.name,
            model=model,
            parents=tuple(parent.name for parent in parents),
            columns=trace.columns,
            rows=trace.rows,
            bindings=tuple(pending.bindings.items()),
            statement=translation.statement,
            inputs=schemas.schemas if self.is_translated(model) else (),
            spellings=translation.spellings,
            hooks=translation.hooks,
            text_digest=translation.text_digest,
            externals=externals,
            unseen=externals.unseen or "may read the clock" * translation.has_clock_string,
            fixes_clock="clock" in model.run_values or translation.has_clock_string,
            hooks_write=() if is_script else tuple(pending.writes),
            reads_files=outline.reads_files,
            depends_on=tuple(dict.fromkeys(parent for parent in pending.depends_on if parent in self.nodes)),
            asked=tuple(parent for parent in pending.asked if parent in self.nodes),
            problems=tuple(problems),
            exact=not guessed and not any(hook.writes_this for hook in translation.hooks),
        )
        if is_stand_in or (self._unrendered.intersection(node.parents) and node.column("*")):
            self._unrendered.add(node.name)
        return with_descriptions(self._hide_secrets(node), self.nodes)

    def _is_in_doubt(self, parent: Node) -> bool:
        """Tell whether warnings about a parent's columns would only repeat that it is faulty or not rendered yet."""
        return bool(parent.errors or parent.name in self._unrendered or (parent.model and parent.model.broken))

    def _parent_schemas(self, pending: Pending) -> ParentSchemas:
        pending.note_functions(self.nodes)
        schemas = {parts: self._table_schema(name, pending) for parts, name in pending.bindings.items()}
        flags = self._lenient, pending.externals.changes_rows
        key = digest([(parts, key) for parts, (_, key) in schemas.items()], flags)
        return ParentSchemas(tuple((parts, schema) for parts, (schema, _) in schemas.items()), *flags, key)

    def _table_schema(self, name: str, reader: Pending) -> tuple[TableSchema, str]:
        # Whether another table than a parent is linked yet depends on how much was cached, so its node is not used.
        if name not in self.nodes or name not in reader.parents:
            # A table that a script writes comes after it, yet its columns say what `INSERT ... SELECT` fills.
            schema = schema_of(self._leaf(name, {})) if name in self._writers else TableSchema(name, complete=False)
            return schema, digest(schema)
        key = name, self.is_translated(reader.draft.model)
        if key not in self._schemas:
            schema = self.typed_schema(name) if key[1] else schema_of(self.nodes[name])
            self._schemas[key] = schema, digest(schema)
        return self._schemas[key]

    def is_translated(self, model: Model) -> bool:
        """Tell whether a model is written in another dialect than its engine's, so that it needs types."""
        engine_dialect = self._definitions[model.name].engine_dialect
        return (
            model.language != "seed"
            and model.settings.materialized != "script"
            and engine_dialect not in ("", model.dialect)
        )

    def _declared_origins(self, model: Model, parents: list[Node], problems: list[Problem]) -> dict[str, BaseColumns]:
        """Return what a Python model's `from` says, spelled as the graph spells it."""
        declared = {}
        for name, column in model.settings.columns.items():
            origins = []
            for origin in column.origins or ():
                table, _, read = origin.rpartition(".")
                owners = [p for p in parents if may_mean(table, p.name)]
                found = [(p.name, c.name) for p in owners if (c := p.column(read) or p.column("*"))]
                if not found:
                    message = f"`{origin}` is not a column of a table in `depends_on`"
                    position = setting_position(model, "columns", name)
                    problems.append(Problem(message, position, "write it as schema.table.column", model=model.name))
                origins += found
            if column.origins is not None:
                declared[name] = tuple(sorted(set(origins)))
        return declared
