"""Gathers what the planner decides from: the state, the code as it is published, and the sources' stamps."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import suppress

from msgspec.structs import replace

from headwater.compiler.compiler_id import compiler_id
from headwater.compiler.rules.checks import with_checks_from
from headwater.compiler.stored_code import code_id, code_of, definition_of, present_code_id, restored
from headwater.digests import digest
from headwater.engines.registry import dataset_address
from headwater.errors import HeadwaterError, Position, Problem, error, refuse_errors
from headwater.files.sources.read import last_accepted_sql, read_source_sql
from headwater.graph.graph import Graph, Node
from headwater.planner.inputs import PlanInputs, Progress
from headwater.planner.plan import Plan, Request
from headwater.planner.planner import make_plan
from headwater.planner.refresh.stamps import feeding_appends, source_tokens
from headwater.planner.scope import RunScope, scope_of
from headwater.planner.sites import sites_of
from headwater.planner.warehouse_state import WarehouseState
from headwater.project.model import Model
from headwater.project.secrets.hide import concealable, redact
from headwater.project.templates.render import with_sql
from headwater.project.templates.scope import scope_of as scope_of_templates
from headwater.records import Code, is_same_file
from headwater.runner.publish.access import guard_refusals
from headwater.sql.names import Site
from headwater.warehouse.warehouse import Warehouse
from headwater.workspace.former_columns import former_column_refusals
from headwater.workspace.garbage_collection import few_collections
from headwater.workspace.planning.checkout import with_checkout
from headwater.workspace.planning.source_stamps import SourceStamps
from headwater.workspace.planning.upgrade import as_stored, upgraded
from headwater.workspace.workspace import Workspace


class Planning:
    """Plans one request, as often as the state has to be read again."""

    def __init__(self, workspace: Workspace, warehouse: Warehouse, request: Request) -> None:
        self._workspace = workspace
        self._environment = concealable(workspace.config)
        self._warehouse = warehouse
        self._request = request
        self.sources = SourceStamps(workspace, warehouse, request)
        self._sites: set[Site] = set()
        self._models: Collection[str] = ()
        warehouse.listings.lists_functions = any(node.materialized == "function" for node in self._graph.nodes.values())

    @property
    def _graph(self) -> Graph:
        return self._workspace.graph

    def read_state(self, *, save_upgrade: bool = False) -> WarehouseState:
        """Read the state, and bring an earlier release's up to date. Call it under the project's lock."""
        with few_collections():
            records, inventory = self._warehouse.read(self._sites)
        records = upgraded(records, self._workspace, self._warehouse, save=save_upgrade)
        return WarehouseState(records, inventory, self._request.environment)

    def scope(
        self,
        found: WarehouseState,
        selection: Collection[str] | None,
        named: Collection[str] = (),
        along: Collection[str] = (),
    ) -> RunScope:
        """Return the models to work on, given a selection and what a rollback holds. `along` stay among them."""
        environment = found.records.environments.get(self._request.environment)
        undone = environment.held if environment and self._request.takes_data else {}
        held = {name: code for name, code in undone.items() if is_same_file(self._code_id(name), code)}
        return replace(scope_of(self._graph, found, selection, held, along), named=frozenset(named))

    def open_files(self, models: Collection[str]) -> None:
        """Wait for the files among the warehouses that these models need, before any lock is held."""
        for site in sorted(sites_of(self._graph, self._graph.ancestors(models))):
            with suppress(HeadwaterError):
                if self._warehouse.engines.at(site).traits.has_one_writer:
                    self._warehouse.listings.inventory([site])

    def look_at(self, models: Collection[str]) -> None:
        """Note where these models and their ancestors are, and take the stamps of the sources among those."""
        self._sites = sites_of(self._graph, self._graph.ancestors(models))
        self._models = list(models)
        self.sources.look_at(models)

    def look_further(self) -> None:
        """Take the stamps of the sources of which the models need more, now that some are rendered anew."""
        self.sources.look_at(self._models, only_new=True)

    def plan(self, found: WarehouseState, scope: RunScope, progress: Progress | None = None) -> Plan:
        """Make the plan, with the refusals that need the checkout or the engines."""
        nodes, config, progress = self._graph.nodes, self._workspace.config, progress or Progress()
        code = {
            name: code_of(nodes[name], self._environment)
            for name in scope.written
            if name in nodes and nodes[name].model
        }
        shown = {name: each.code for name, each in found.baseline.items() if scope.whole or name in scope.written}
        ids = {name: code_id(each) for name, each in code.items()}
        edited = {name: id_ for name, id_ in shown.items() if ids.get(name) != id_}
        shown_code = self._warehouse.state.code.read(set(edited.values())) if edited else {}
        as_published = {name: shown_code[edited[name]] for name in scope.followers if name in edited}
        graph = self._graph if scope.whole and not scope.held else self._relinked(found, scope, as_published)
        failures = self._failures(graph, scope, progress)
        if not progress.has_begun:
            refuse_errors(problem for problems in failures.values() for problem in problems)
        # A refresh, and a write by interval, look at the sources behind parents that are not selected.
        upstream = {n: nodes[n] for n in self._graph.ancestors(scope.written & nodes.keys())}
        files = {
            n: sql
            for n, node in (upstream | graph.nodes).items()
            if node.source and node.source.path
            # A view over a refused source may still have to follow its other parents.
            if (sql := (last_accepted_sql if node.errors else read_source_sql)(config.root, node.source))
        }
        sources = {
            n: relation
            for n, node in graph.nodes.items()
            if node.source and (relation := found.inventory.find(node.address))
        }
        identities = {
            relation: identity
            for site in {each.site for each in sources.values()}
            for relation, identity in self._warehouse.engines.session(site)
            .identities([each for each in sources.values() if each.site == site])
            .items()
        }
        edited_outside = self._edited_outside(found, scope)
        feeding = feeding_appends(self._graph.without_asked(), found.records)
        # The look covered the columns that the files use, and published code may use others.
        rows = self.sources.row_tokens(are_doubted=bool(edited_outside))
        leases = (lease for lease in found.records.leases.values() if lease.run != self._request.nonce)
        by_interval = (n for n, node in upstream.items() if node.model and node.model.settings.incremental)
        inputs = PlanInputs(
            project=self._graph,
            graph=graph,
            scope=scope,
            code=code | as_published,
            code_ids=ids | {name: code_id(each) for name, each in as_published.items()},
            # An earlier release may have stored a piece of a secret, which a plan's diff would show.
            shown_code={id_: replace(each, sql=redact(each.sql, config)) for id_, each in shown_code.items()},
            source_tokens=source_tokens(self.sources.arrivals(found.records), rows, feeding),
            row_tokens=rows,
            feeding_appends=feeding,
            other_runs=[lease for lease in leases if lease.needs and self._warehouse.is_running(lease)],
            edited_outside=edited_outside,
            file_sources=files,
            identities={name: identities[at] for name, at in sources.items() if at in identities},
            places={name: digest(sql) for name, sql in files.items()}
            | {name: self._place_of(at.site) for name, at in sources.items() if at.site.connection},
            scanned=frozenset(
                site
                for site in sites_of(self._graph, self._graph.ancestors(by_interval))
                if site not in found.inventory.unreachable and self._warehouse.engines.session(site).row_scanner()
            ),
            compiler=compiler_id(),
            progress=progress,
        )
        with few_collections():
            plan = make_plan(self._request, found, inputs)
        engines = self._warehouse.engines
        plan = with_checkout(plan, found, config, shown_code)
        if not plan.refusals:
            refusals = (
                *guard_refusals(engines, plan, found.records, config),
                *former_column_refusals(self._workspace, plan, found),
            )
            plan = replace(plan, refusals=tuple(each for each in refusals if each.model not in plan.waiting))
        if not progress.has_begun:
            return plan
        refuse_errors(each for each in plan.refusals if each.model not in plan.steps)
        for name in {each.model for each in plan.refusals if each.model} - failures.keys():
            failures[name] = tuple(each for each in plan.refusals if each.model == name)
        return replace(plan, refusals=(), failures=failures)

    def _place_of(self, site: Site) -> str:
        """Return a digest of the server and the database that a site leads to, whoever signs in there."""
        config = self._workspace.config
        connection, database = config.connections[site.connection], self._warehouse.engines.at(site).database
        return digest(dataset_address(connection.type, connection.options, config.root, database))

    def _failures(self, graph: Graph, scope: RunScope, progress: Progress) -> dict[str, tuple[Problem, ...]]:
        """Return the errors of the models to write, but for those that wait for a rendering, which may mend them."""
        failures, project = {}, self._graph.nodes
        is_rendered_anew = progress.has_begun or self._workspace.compiler.has_renderings
        for name in sorted(scope.written - graph.descendants(progress.unsettled)):
            own = project[name].errors if is_rendered_anew and name in scope.targets else []
            as_published = () if own or graph is self._graph else graph.nodes[name].errors
            if own or as_published:
                failures[name] = (*own, *(_explained(problem, scope) for problem in as_published))
        return failures

    def _edited_outside(self, found: WarehouseState, scope: RunScope) -> frozenset[str]:
        """Return the views and held models that this run uses as they are published, and whose files differ."""
        if scope.whole and not scope.held:
            return frozenset()
        upstream = self._graph.ancestors(scope.written & self._graph.nodes.keys()) | scope.written
        return frozenset(
            name
            for name in upstream - scope.targets
            if (shown := found.publication(name)) and (version := found.version_of(shown))
            if (version.holds_parents or name in scope.recording) and shown.code != self._code_id(name)
        )

    def _code_id(self, name: str) -> str:
        return present_code_id(self._graph.nodes.get(name), self._environment)

    def _relinked(self, found: WarehouseState, scope: RunScope, as_published: Mapping[str, Code]) -> Graph:
        """Compile the scope's models over their other parents as those are published, whatever their files say."""
        nodes = self._graph.nodes
        definitions = {
            name: definition_of(node)
            for name, node in nodes.items()
            if name in scope.written and name not in as_published
        }
        for name, code in sorted(as_published.items()):
            if (definition := restored(code, self._environment)) is None:
                message = (
                    f"the view {name} has to follow its parents, but was published with other environment variables"
                )
                raise error(message, hint="select it too")
            definitions[name] = definition
            if name in scope.recording:
                self._require_same_rendering(definition.model)
        fixed: dict[str, Node] = {
            name: node for name, node in nodes.items() if node.source or node.materialized == "script"
        }
        for parent in {name for each in definitions.values() for _, name in each.bindings or ()} - definitions.keys():
            if version := found.readable(parent):
                fixed[parent] = as_stored(version, nodes.get(parent))
        graph = self._workspace.compiler.relink(definitions, fixed)
        return with_checks_from(self._graph, graph)

    def _require_same_rendering(self, published: Model) -> None:
        """Refuse a held model whose template no longer renders as it did when it was published."""
        if not published.is_rendered_in_job:
            return
        if asking := published.asking:
            is_same = scope_of_templates(self._workspace.config).digest_of(asking.lookups) == asking.looked_up
        else:
            is_same = self._renders_the_same(published)
        if not is_same:
            message = f"{published.name} is held since the rollback, and cannot go on with its published code"
            hint = "restore the macros and variables that it was published with, or apply a plan"
            raise error(message, Position(published.path), hint)

    def _renders_the_same(self, published: Model) -> bool:
        try:
            rendered = with_sql(published, scope_of_templates(self._workspace.config))[0]
        except HeadwaterError:
            return False
        return (rendered.sql, rendered.incremental_sql) == (published.sql, published.incremental_sql)


def _explained(problem: Problem, scope: RunScope) -> Problem:
    if problem.model in scope.followers - scope.recording:
        message = f"the view {problem.model}, outside the selection, would stop working: {problem.message}"
        return replace(problem, message=message, hint="this is its published SQL; select it too")
    held = f"a rollback holds {', '.join(scope.held)}: edit its file, or apply a plan"
    hint = held if scope.held else "select the parent too, or add --recursive"
    return replace(problem, message=f"{problem.message}, as it is published", hint=hint)
