"""Asks the sources, before a plan is made, whether they have changed.

A stamp is read before the data, so it is never newer than what is built from it.
"""

from __future__ import annotations

from collections.abc import Collection, Container
from concurrent.futures import ThreadPoolExecutor

from headwater.digests import digest
from headwater.engines.protocol import Session, unless_refused
from headwater.files.sources.read import files_stamps
from headwater.graph.column_needs import ProjectNeeds
from headwater.graph.graph import Node
from headwater.planner.plan import Request
from headwater.project.settings.samples import SAMPLE_SCHEMA
from headwater.records import Records
from headwater.runner.tracking.outside_tables import Looks, OutsideTable
from headwater.sql.names import Relation, Site
from headwater.warehouse.warehouse import Warehouse
from headwater.workspace.planning.upgrade import tokens_in_use
from headwater.workspace.workspace import Workspace

_STAMPS_PER_QUERY = 50


class SourceStamps:
    """What the sources of one request said."""

    def __init__(self, workspace: Workspace, warehouse: Warehouse, request: Request) -> None:
        self._workspace = workspace
        self._warehouse = warehouse
        self._request = request
        self._needs = ProjectNeeds(workspace.graph.without_asked())
        self.looks = Looks(self._needs)
        self._arrivals: dict[str, str] = {}
        self._former: dict[str, str | None] = {}
        self._rows: dict[str, str] = {}
        self._seen: set[str] = set()

    def arrivals(self, records: Records) -> dict[str, str]:
        """Return the tokens of files, and those of `loaded_at`."""
        return self._arrivals | tokens_in_use(self._former, records)

    def row_tokens(self, *, are_doubted: bool) -> dict[str, str]:
        """Return the tokens of the sources that an engine can vouch for. One that is not known is the run's id."""
        return dict.fromkeys(self._rows, self._request.nonce) if are_doubted else self._rows

    def look_at(self, models: Collection[str], *, only_new: bool = False) -> None:
        """Take the stamps of the sources upstream of these models, or only of those whose use has changed since."""
        graph, request = self._workspace.graph, self._request
        nodes, before, self._needs = graph.nodes, self._needs, ProjectNeeds(graph.without_asked())
        known = {name for name in self._seen if self._needs.is_as_in(before, name)} if only_new else set()
        self._seen = graph.ancestors(models)
        self.looks.start_over(self._needs, keeping=known)
        runs_scripts = request.takes_data and request.is_prod
        scripts = {name for name in models if nodes[name].materialized == "script" and runs_scripts}
        by_site: dict[Site, list[Node]] = {}
        for node in (nodes[name] for name in sorted(self._seen - known)):
            # What a script is about to write cannot be asked yet.
            if node.source is None or not scripts.isdisjoint(node.parents):
                continue
            if node.source.path:
                stamps = files_stamps(self._workspace.config.root, node.source)
                self._arrivals[node.name], self._former[node.name] = stamps
            else:
                by_site.setdefault(node.stored_at, []).append(node)
        # A script or a hook may write any source before what comes after it. Each table there looks in its own turn.
        hooked = (name for name in models if any(hook.writes_elsewhere for hook in nodes[name].hooks))
        written = graph.ancestors(graph.descendants([*scripts, *hooked]) - scripts)
        samples = (node for node in nodes.values() if node.model and node.model.schema == SAMPLE_SCHEMA)
        # A sample is taken again in less time than a look at its source takes.
        written.update(parent for node in samples for parent in node.parents)
        # A plan takes in no data. It needs to know only how recent the parents of a table by interval are.
        is_needed = request.takes_data or any(n.model and n.model.settings.incremental for n in nodes.values())
        for site, sources in by_site.items():
            inventory = self._warehouse.listings.inventory([site])
            found = [(node, relation) for node in sources if (relation := inventory.find(node.address))]
            self._read_latest(site, found)
            tables = [OutsideTable(node.name, at, inventory.kind_of(at) != "view") for node, at in found]
            self._read_rows(site, tables, unasked=written if is_needed else nodes)

    def _read_latest(self, site: Site, sources: list[tuple[Node, Relation]]) -> None:
        asked = [
            (node.name, relation, column.name)
            for node, relation in sources
            if node.source and node.source.loaded_at and (column := node.column(node.source.loaded_at))
        ]
        for start in range(0, len(asked), _STAMPS_PER_QUERY):
            self._read_arrivals(self._warehouse.engines.session(site), asked[start : start + _STAMPS_PER_QUERY])

    def _read_arrivals(self, session: Session, asked: list[tuple[str, Relation, str]]) -> None:
        """Ask in one query. If it is refused, ask one by one, so that a source's fault stays with its readers."""
        queries = (
            f"SELECT {number}, CAST(max({session.quote(column)}) AS {session.type_named('TEXT')}), count(*) "
            f"FROM {session.qualify(relation)} AS headwater_source"
            for number, (_, relation, column) in enumerate(asked)
        )
        with unless_refused():
            for number, *found in session.query(" UNION ALL ".join(queries)).rows:
                self._arrivals[asked[number][0]] = digest(found)
            return
        for each in asked if asked[1:] else ():
            self._read_arrivals(session, [each])

    def _read_rows(self, site: Site, tables: list[OutsideTable], unasked: Container[str]) -> None:
        if not tables:
            return
        engines = self._warehouse.engines
        scanner = engines.session(site).row_scanner()
        is_cheap = scanner is not None and scanner.is_cheap

        def token(table: OutsideTable) -> str | None:
            if table.name in unasked or not self._needs.has_readers(table.name):
                return self._request.nonce if is_cheap else None
            # Where a scan is costly, `loaded_at` stands in for one.
            with engines.borrowed(site) as session, unless_refused():
                return self.looks.token(session, table, may_scan=is_cheap or table.name not in self._arrivals)
            return None

        with ThreadPoolExecutor(engines.at(site).threads) as pool:
            tokens = zip(tables, pool.map(token, tables), strict=True)
            self._rows.update((table.name, found) for table, found in tokens if found)
