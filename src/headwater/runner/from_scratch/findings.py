"""Goes through the models, parents first, and judges each published table by a fresh build of it."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from headwater.engines.protocol import ConnectionLostError, EngineError
from headwater.errors import HeadwaterError, Position, Problem
from headwater.graph.graph import Node, reachable
from headwater.lineage.values import ROLES, BaseColumn, ColumnTrace, RowsTrace
from headwater.planner.warehouse_state import WarehouseState
from headwater.records import Store, Version
from headwater.runner.context import RunContext
from headwater.runner.from_scratch.build import FreshBuild, kept_intervals
from headwater.runner.from_scratch.compare import Comparison, Difference
from headwater.runner.privacy.errors import without_pii
from headwater.sql.names import Relation
from headwater.sql.text import SqlError


class Finding(Struct, frozen=True, kw_only=True):
    """What the comparison of one table gave."""

    status: Literal["same", "differs", "skipped", "error"]
    note: str | None = None
    difference: Difference = Difference()
    left_out: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()


class FromScratchCheck:
    """One run of `check --from-scratch`."""

    def __init__(self, context: RunContext, locations: dict[str, Relation | str], found: WarehouseState) -> None:
        """`locations` are the context's own. They have the sources, and get each model as it is built."""
        self._graph = context.project
        self._locations = locations
        self._found = found
        self._fresh = FreshBuild(context)
        self._varying: set[BaseColumn] = set()
        self._unsteady: set[str] = set()
        """The models of which two builds may have other rows."""
        self._failed: set[str] = set()

    def findings(self, judged: Collection[str]) -> dict[str, Finding]:
        """Build these tables and their ancestors, and return what was found of them, and of any that failed."""
        nodes, obstacles, findings = self._graph.nodes, dict[str, str | None](), dict[str, Finding]()

        def built_from(name: str) -> tuple[str, ...]:
            if nodes[name].materialized in ("source", "script"):
                return ()
            obstacles[name] = self._fresh.obstacle(nodes[name])
            return () if obstacles[name] else nodes[name].parents

        try:
            reachable(judged, built_from)
            for name in (name for name in nodes if name in obstacles):
                finding = self._finding(nodes[name], obstacles[name], is_judged=name in judged)
                if name in judged or finding.status == "error" or obstacles[name]:
                    findings[name] = finding
        finally:
            self._fresh.close()
        return findings

    def _finding(self, node: Node, obstacle: str | None, *, is_judged: bool) -> Finding:
        version = self._found.readable(node.name)
        if obstacle:
            return self._as_published(node, version, obstacle)
        if failed := self._failed.intersection(node.parents):
            self._failed.add(node.name)
            return Finding(status="skipped", note=f"{min(failed)} could not be built")
        try:
            return self._built_and_compared(node, version, is_judged=is_judged)
        except ConnectionLostError:
            raise
        except (EngineError, SqlError, HeadwaterError) as failure:
            self._failed.add(node.name)
            position = Position(node.model.path) if node.model else None
            problems = (
                failure.problems
                if isinstance(failure, HeadwaterError)
                else (Problem(f"{node.name}: {failure.message}", position, failure.hint),)
            )
            problems = without_pii(
                [replace(each, model=node.name) for each in problems], failure, self._graph, node.name
            )
            return Finding(status="error", note="it could not be built", problems=problems)

    def _as_published(self, node: Node, version: Version | None, why: str) -> Finding:
        if version is None:
            self._failed.add(node.name)
            return Finding(status="skipped", note=f"{why}, and is not built")
        self._locations[node.name] = version.relation
        return Finding(status="skipped", note=f"{why}; its readers are built from the published table")

    def _built_and_compared(self, node: Node, version: Version | None, *, is_judged: bool) -> Finding:
        store = self._found.records.stores.get(version.store or "") if version else None
        fresh = self._locations[node.name] = self._fresh.build(node, version, store)
        self._note_what_varies(node)
        if version is None:
            return Finding(status="skipped", note=f"it is not built in {self._found.environment}")
        is_opaque = node.model is not None and (node.model.language == "python" or not node.exact or bool(node.unseen))
        if (version.kind == "view" and not store) or not (is_judged or is_opaque or node.name in self._unsteady):
            return Finding(status="same")
        difference = self._difference(node, version, store, fresh)
        if difference and is_opaque:
            self._try_again(node, version, store, fresh)
            difference = self._difference(node, version, store, fresh)
        if node.name in self._unsteady:
            self._unsteady.discard(node.name)
            if difference:
                return self._as_published(node, version, "any two builds of it may have other rows")
        notes = ["purged intervals, and those of earlier logic, are taken as published"] * bool(kept_intervals(store))
        if any(self._graph.nodes[name].model for name in node.externals.reads if name in self._graph.nodes):
            notes.append("a function or a view that it uses reads published tables")
        return Finding(
            status="differs" if difference else "same",
            note="; ".join(notes) or None,
            difference=difference,
            left_out=tuple(sorted(self._left_out(node))),
        )

    def _difference(self, node: Node, version: Version, store: Store | None, fresh: Relation) -> Difference:
        shown = self._found.publication(node.name)
        # The published name is what readers get. Its policies may hide rows from this role too.
        name = shown.relation if shown and not shown.guard.hides else None
        name = name if name and self._found.inventory.kind_of(name) else version.relation
        is_wider = store is not None or any(hook.writes_this for hook in node.hooks)
        return self._comparison(name, fresh).difference(self._left_out(node), is_stored_wider=is_wider)

    def _comparison(self, old: Relation, new: Relation) -> Comparison:
        sessions = self._fresh.sessions
        return Comparison(sessions, new.site, *(sessions.readable(each, new.site) for each in (old, new)))

    def _try_again(self, node: Node, version: Version, store: Store | None, first: Relation) -> None:
        """Find out by a second build what varies in a model whose lineage does not say."""
        both = self._comparison(first, self._fresh.build(node, version, store))
        if difference := both.difference((), is_stored_wider=False):
            self._varying.update((node.name, name) for name in both.differing_columns())
            if difference.missing.rows != difference.extra.rows or both.difference(
                self._left_out(node), is_stored_wider=False
            ):
                self._unsteady.add(node.name)

    def _note_what_varies(self, node: Node) -> None:
        """Note what lineage shows to vary. Where it only guesses, a second build has to tell."""
        tables = {table for table, _ in self._varying}

        def varies(part: ColumnTrace | RowsTrace, roles: Collection[str]) -> bool:
            bases = (base for role in roles for base in getattr(part, role))
            is_passed_on = any(t in tables if n == "*" else (t, n.lower()) in self._varying for t, n in bases)
            return is_passed_on or (is_traced and part.volatile) or (is_query and part.reads_clock)

        is_query = node.model is not None and node.model.language == "sql"
        is_traced = is_query and node.exact
        named = (column for column in node.columns if column.name != "*")
        self._varying.update([(node.name, each.name.lower()) for each in named if varies(each, ROLES)])
        is_blind = (not is_traced or node.column("*") is not None) and not tables.isdisjoint(node.parents)
        if is_blind or varies(node.rows, ("filters", "joins", "group_by")) or self._unsteady & set(node.parents):
            self._unsteady.add(node.name)

    def _left_out(self, node: Node) -> set[str]:
        return {name for table, name in self._varying if table == node.name}
