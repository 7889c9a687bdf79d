"""Keeps a compiled project up to date while single models are edited, at a cost that does not grow with the project.

An edited model goes through the steps of a compile alone. Its readers follow only if its columns or their types came
out different, and so on down. A model with errors that gives no new list of columns is held back: its readers keep
its last sound state, so that half a line of SQL does not cost, or flag, everything below it.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter

from msgspec.structs import replace

from headwater.compiler.asking import ProjectCatalog
from headwater.compiler.cache import Cache
from headwater.compiler.compile import Compiler, model_definition
from headwater.compiler.drafts import ModelDefinition
from headwater.compiler.link import Linker
from headwater.compiler.rules.access import with_guards
from headwater.compiler.rules.policy_flow import has_policies, has_policy
from headwater.compiler.sources import source_node
from headwater.compiler.types.judge import Typing
from headwater.compiler.types.typer import CachedTypes, Typer, with_types
from headwater.errors import Problem
from headwater.graph.graph import Graph, Node, reachable
from headwater.graph.tags import declared_columns, with_forbidden_tags
from headwater.lineage.values import ROLES, ROW_ROLES, QueryTrace
from headwater.project.load import is_model_path
from headwater.project.model import Model
from headwater.project.secrets.hide import with_secrets_noted
from headwater.project.settings.config import Config, Exposure, Source

_PLACEMENT = attrgetter("connection", "sink", "database", "renamed_from")
"""The settings that other models' names and sites depend on."""
_LAYOUT = attrgetter("schedule", "triggers", "materialized", "versioned")


class Recompiler(Compiler):
    """Call `start`, and then `edit` whenever a path's text has changed. `config.unsaved` may change in place."""

    def __init__(self, config: Config, catalog: ProjectCatalog, cache: Cache) -> None:
        self._is_started = False
        super().__init__(config, catalog, cache)
        self.nodes: dict[str, Node] = {}
        """Finished and typed, in no order. For a model that is held back, its last sound state."""
        self.held: dict[str, Node] = {}
        """The models that are held back, as they are now."""
        self.readers: dict[str, set[str]] = {}
        self.checkers: dict[str, set[str]] = {}
        """For each table, the other tables whose checks read it."""
        self.by_path: dict[str, str] = {}
        self.depths: dict[str, int] = {}
        """Each node's is greater than those of its parents."""
        self.exposures: tuple[Exposure, ...] = ()
        self.has_tags = False
        self.layouts = 0
        """Counts the edits that changed which model reads which."""
        self._plain: dict[str, Node] = {}
        self._checked: dict[str, Node] = {}
        self._ruled: dict[str, Node] = {}
        self._load_problems: dict[str, list[Problem]] = {}
        self._problems: dict[tuple[str, str], Collection[Problem]] = {}
        """By what gave them, and the node's name if that was a node."""
        self._sensitive: set[str] = set()
        self._has_policies = self._has_cycle = False

    def start(self) -> None:
        """Compile and type the whole project."""
        graph = self.compile()
        self._is_started, self._plain, self._ruled = True, self._linked.nodes, dict(graph.nodes)
        self._definitions = dict(self._definitions)
        self.exposures = graph.exposures
        self._problems["project", ""] = graph.project_problems
        self.typer.work_out(graph.nodes)
        for name, node in graph.nodes.items():
            self._index(node)
            self._finish(name)
        self.has_tags = any(map(_declares_tags, graph.nodes.values()))
        self._has_cycle = any(problem.code == "cycle" for problem in self.problems())
        self._note_sensitive(graph)

    def problems(self) -> list[Problem]:
        """Return all errors and warnings."""
        return [problem for problems in self._problems.values() for problem in problems]

    def in_order(self, names: Iterable[str]) -> list[str]:
        """Return these names, parents first."""
        return sorted(names, key=lambda name: (self.depths[name], name))

    def edit(self, paths: Iterable[str]) -> bool:
        """Take in the new texts of these files. False means that this compile must give way to a new one."""
        edited = [self._reload(path) for path in paths]
        if self._has_cycle or not all(edited):
            return False
        self.names.suggest_again()
        waiting = [(self.depths[name], name) for name in edited if name]
        heapq.heapify(waiting)
        before: dict[str, Node] = {}
        reshaped: set[str] = set()
        while waiting:
            _, name = heapq.heappop(waiting)
            if waiting and waiting[0][1] == name:
                continue
            old, typing = self._plain[name], self.typer.known[name]
            if (node := self._link_again(name)) is None:
                return False
            if self._is_held_back(node, old, typing):
                continue
            before.setdefault(name, old)
            if _shape(node, self.typer.known[name]) != _shape(old, typing):
                reshaped.add(name)
                late = (each for each, held in self.held.items() if name in held.parents)
                for reader in {*self.readers[name], *late}:
                    if reader not in self._definitions:
                        return False
                    heapq.heappush(waiting, (self.depths[reader], reader))
        self._check_again(before, reshaped)
        return True

    def _reload(self, path: str) -> str | None:
        """Load a model's file again and return its name, unless the edit can change what other models mean."""
        config, name = self._config, self.by_path.get(path)
        if name is None or (old := self._definitions[name].model).language == "seed":
            return None
        if not config.is_dbt_project:
            loaded, problems = self._load(only=[path]) if is_model_path(path) else ([], [])
            problems = [problem for problem in problems if problem.model]
        else:
            from headwater.project.dbt.edited import reloaded

            loaded, problems = reloaded(config, old)
            loaded = with_secrets_noted(loaded, config)
        sound = self._plain[name].model
        if len(loaded) != 1 or sound is None or not _can_replace(loaded[0], sound):
            return None
        definition = model_definition(replace(loaded[0], schema=old.schema, table=old.table), config, problems)
        assert isinstance(self._definitions, dict)
        self._definitions[name], self._load_problems[name] = definition, problems
        return name

    def _link_again(self, name: str) -> Node | None:
        """Link and type one model over its parents as they are. None if it closes a cycle, or writes other tables."""
        linker = self._linker_of({name: self._definitions[name]})
        linker.link(name)
        node, old = linker.nodes[name], self._plain[name]
        is_sound = node.model is not None and not node.model.broken
        if is_sound and node.hooks_write != old.hooks_write:
            return None
        added = set(node.parents) - set(old.parents)
        if name in reachable(added, lambda each: self._plain[each].parents if each != name else ()):
            return None
        self._cache.entries.update(linker.entries)
        self._plain[name] = node
        del self.typer.known[name]
        self.typer.work_out([name])
        return node

    def _linker_of(self, definitions: Mapping[str, ModelDefinition]) -> Linker:
        def leaf(name: str, _scripts: Mapping[str, QueryTrace | None]) -> Node:
            if name not in self._plain:
                node = source_node(self._config.sources.get(name) or Source(name), self._catalog, {}, self._plain)
                self._plain[name] = self._checked[name] = self._ruled[name] = node
                self.typer.work_out([name])
                self._index(node)
                self._finish(name)
            return self._plain[name]

        return self._linker(definitions, leaf, self._cache.types, self._renderer)

    def _is_held_back(self, node: Node, old: Node, old_typing: Typing) -> bool:
        """Put the model's last state back if it is to be held back, and else enter it in the indexes."""
        name, typing = node.name, self.typer.known[node.name]
        problems = (*self._load_problems.get(name, ()), *node.problems, *typing.problems)
        is_wrong = any(problem.severity == "error" for problem in problems)
        names = [column.name for column in node.columns]
        if is_wrong and ("*" in names or names == [column.name for column in old.columns]):
            self._plain[name], self.typer.known[name] = old, old_typing
            self.held[name] = replace(with_types(node, typing), problems=problems)
            self._problems["node", name] = problems
            return True
        self.held.pop(name, None)
        for parent in old.parents:
            self.readers[parent].discard(name)
        self._index(node)
        return False

    def _index(self, node: Node) -> None:
        self.readers.setdefault(node.name, set())
        for parent in node.parents:
            self.readers[parent].add(node.name)
        if node.model:
            self.by_path.setdefault(node.model.path, node.name)
        waiting = [(node.name, 1 + max((self.depths[parent] for parent in node.parents), default=0))]
        for name, depth in waiting:
            if depth > self.depths.get(name, 0):
                self.depths[name] = depth
                waiting += [(reader, depth + 1) for reader in self.readers[name]]

    def _check_again(self, before: Mapping[str, Node], reshaped: set[str]) -> None:
        """Hold the models that were linked again, which were as in `before`, against all rules that they can break."""
        names = {*before, *(checker for name in reshaped for checker in self.checkers.get(name, ()))}
        if reshaped:
            # A check that could not be bound does not say which tables it reads.
            faulty = (name for kind, name in self._problems if kind == "node" and name not in self.held)
            names.update(name for name in faulty if self._checked[name].errors != self._plain[name].errors)
            self.exposures = self._exposures(self._linker_of({}), [])
        if not names:
            return
        problems = [problem for name in names for problem in self._load_problems.get(name, ())]
        breaks_rule = any(
            self._ruled[name].problems != self._checked[name].problems for name in names & self._sensitive
        )
        checked = self._with_checks(self._plain, self.exposures, names, problems).nodes
        self._checked.update({name: checked[name] for name in names})
        if any(_layout(self._plain[name]) != _layout(old) for name, old in before.items()):
            self.layouts += 1
            self._problems["layout", ""] = super()._layout_problems(self._ordered(self._plain))
        self.has_tags |= any(_declares_tags(self._plain[name]) for name in before)
        if breaks_rule or any(self._moves_data(self._plain[name], old) for name, old in before.items()):
            graph = super()._with_data_rules(self._ordered(self._checked))
            self._note_sensitive(graph)
            self._problems["rules", ""] = graph.project_problems
            ruled = {name: node for name, node in graph.nodes.items() if name in names or node != self._ruled[name]}
        else:
            ruled = {name: self._with_own_rules(self._checked[name]) for name in names}
        self._ruled.update(ruled)
        for name in ruled:
            self._finish(name)

    def _with_own_rules(self, node: Node) -> Node:
        """Apply the rules that concern a model alone, where those that follow data have nothing new to follow."""
        if node.name in self._sensitive:
            old = self._ruled[node.name]
            return replace(node, fed_by=old.fed_by, guard=old.guard, externals=old.externals)
        alone = with_guards(Graph(nodes={node.name: node}), self._config, self._catalog, Cache())
        return with_forbidden_tags(alone, replace(self._config, rules={})).nodes[node.name]

    def _moves_data(self, node: Node, old: Node) -> bool:
        """Tell whether an edit can change where a forbidden tag, or what a policy hides, arrives."""
        name = node.name
        is_declaring = self._starts_a_flow(node)
        if not (is_declaring or name in self._sensitive or self._sensitive.intersection(node.parents)):
            return bool(self._sensitive) and (node.externals.reads_any_table or node.reads_files)
        whole = is_declaring or self._has_policies
        return _flows(node, whole=whole) != _flows(old, whole=whole)

    def _note_sensitive(self, graph: Graph) -> None:
        """Find the nodes that data can reach which is behind a policy, or has a tag while `no_tags` is in use."""
        self._has_policies = has_policies(graph)
        starts = [name for name, node in graph.nodes.items() if self._starts_a_flow(node)]
        starts += [
            name for name, node in graph.nodes.items() if starts and (node.fed_by or node.externals.reads_any_table)
        ]
        self._sensitive = reachable(starts, self.readers.__getitem__)

    def _starts_a_flow(self, node: Node) -> bool:
        settings = node.model.settings if node.model else None
        is_guarded = settings is not None and (has_policy(settings) or bool(settings.bypasses_policies))
        return is_guarded or ("no_tags" in self._config.rules and _declares_tags(node))

    def _finish(self, name: str) -> None:
        node = self.nodes[name] = with_types(self._ruled[name], self.typer.known[name])
        for table in node.checked_against:
            self.checkers.setdefault(table, set()).add(name)
        if name in self.held:
            return
        if node.problems:
            self._problems["node", name] = node.problems
        else:
            self._problems.pop(("node", name), None)

    def _ordered(self, nodes: Mapping[str, Node]) -> Graph:
        return Graph(nodes={name: nodes[name] for name in self.in_order(nodes)}, exposures=self.exposures)

    # These overrides keep each kind of problem apart, so that an edit can work out one kind again.

    def _exposures(self, linker: Linker, problems: list[Problem]) -> tuple[Exposure, ...]:
        own: list[Problem] = []
        self._problems["exposures", ""] = own
        return super()._exposures(linker, own)

    def _layout_problems(self, graph: Graph) -> list[Problem]:
        if not self._is_started:
            self._problems["layout", ""] = super()._layout_problems(graph)
        return []

    def _with_checks(
        self, nodes: dict[str, Node], exposures: tuple[Exposure, ...], linked: Collection[str], problems: list[Problem]
    ) -> Graph:
        for problem in problems if not self._is_started else ():
            self._load_problems.setdefault(problem.model or "", []).append(problem)
        return super()._with_checks(nodes, exposures, linked, problems)

    def _with_data_rules(self, graph: Graph) -> Graph:
        self._checked = dict(graph.nodes)
        ruled = super()._with_data_rules(replace(graph, project_problems=()))
        self._problems["rules", ""] = ruled.project_problems
        return replace(ruled, project_problems=graph.project_problems)

    def _typer(self, cached: CachedTypes, nodes: Mapping[str, Node]) -> Typer:
        return self.typer if self._is_started else super()._typer(cached, nodes)


def _can_replace(model: Model, old: Model) -> bool:
    """Tell whether a model can take the place of its file's old one, while names mean what they did."""
    if old.settings.materialized == "script":
        return False
    if model.broken:
        return True
    is_script = model.settings.materialized == "script"
    return model.name == old.name and not is_script and _PLACEMENT(model.settings) == _PLACEMENT(old.settings)


def _shape(node: Node, typing: Typing) -> object:
    """Return all of a node that its readers are compiled against."""
    columns = [(column.name, column.type, column.spelled) for column in node.columns]
    is_faulty = bool(node.errors or (node.model and node.model.broken))
    return columns, node.column_descriptions, is_faulty, typing.types, typing.untyped, node.materialized


def _layout(node: Node) -> object:
    return node.parents, node.model and _LAYOUT(node.model.settings)


def _flows(node: Node, *, whole: bool) -> object:
    """Return what tags follow through a node. With `whole`, its expressions too, which policies look at."""
    columns = [
        attrgetter("name", "kind", "paths", "members", *ROLES, *["digest"] * whole)(column) for column in node.columns
    ]
    rows = attrgetter(*ROW_ROLES, *["digest"] * whole)(node.rows)
    return columns, rows, node.parents, node.exact, node.externals, node.hooks, node.model and node.model.settings


def _declares_tags(node: Node) -> bool:
    return any(column.tags for column in declared_columns(node).values())
