"""Notes in a publication what tags and policies have reached, for when the files no longer say so."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from headwater.graph.columns import UNKNOWN, opaque_parents
from headwater.graph.graph import Graph, Node, reachable
from headwater.graph.tags import TagFlow, declared_columns, declared_tags, has_tags_or_policies
from headwater.lineage.values import BaseColumn
from headwater.planner.incremental.renames import former_names
from headwater.planner.model_inputs import Decision
from headwater.planner.publish.access import former_columns
from headwater.records import BOOKKEEPING, Code, Publication
from headwater.sql.columns import ColumnMap


class PersonalNotes:
    def __init__(self, project: Graph) -> None:
        self._project = project

    def noted(
        self,
        new: Publication,
        shown: Publication | None,
        shown_code: Code | None,
        node: Node,
        decision: Decision,
        *,
        follows: bool,
    ) -> Publication:
        """Return a publication with its `personal`, `sensitive` and `untagged` columns.

        A column stays personal until the model is built from files that lack the tag. One that has left the query stays
        what it was, for as long as it is stored.
        """
        personal, store = set(self._personal.carried.get(node.name, ())), decision.store
        former = former_columns(node, store)
        if shown:
            is_same = follows or shown.version == decision.version.id
            personal.update(name for name in shown.personal if is_same or name.lower() in former)
        if store is None:
            return replace(new, personal=tuple(sorted(personal))) if personal else new
        sensitive = {name for flow in self._flows for name in flow.carried.get(node.name, ())}
        sensitive.update(each.name for each in node.columns if new.guard.behind_policy and each.origins)
        # What earlier logic wrote stays in a column, whatever the query now puts there.
        stored = {name.lower() for name in store.types.keys() - store.dropped}
        # An earlier release noted nothing, but its code has the tags that the model itself declared.
        declared = (name for name, each in shown_code.settings.columns.items() if each.tags) if shown_code else ()
        sensitive.update(name for name in (*(shown.sensitive if shown else ()), *declared) if name.lower() in stored)
        untagged = {name: made_of for name, made_of in shown.untagged.items() if name in former} if shown else {}
        if self._is_guarded and not new.guard.behind_policy:
            untagged |= {c.name.lower(): self._made_of(node, c.name) for c in node.columns if c.name not in sensitive}
        return replace(new, personal=tuple(sorted(personal)), sensitive=tuple(sorted(sensitive)), untagged=untagged)

    def unfollowed(self, node: Node, shown: Publication, stored: Iterable[str]) -> dict[str, bool]:
        """Return, in lower case, the stored columns whose values have lost a tag or a policy, or may have.

        Each comes with whether that is sure. In a project without tags or policies, only those are returned.
        """
        if node.model is None or node.column(UNKNOWN):
            return {}
        known = {name.lower() for name in (*shown.sensitive, *shown.guard.columns)}
        stored = {name.lower() for name in stored}.difference(BOOKKEEPING)
        found = {}
        for name in sorted(stored - former_names(node.model, stored).keys()):
            if node.column(name):
                if name in known and self._is_emptied(node, name, shown):
                    found[name] = True
            elif name in known or any(map(self._is_guarded_now, shown.untagged.get(name, ()))):
                found[name] = True
            elif name not in shown.untagged and self._is_guarded:
                found[name] = False
        return found

    def _is_emptied(self, node: Node, name: str, shown: Publication) -> bool:
        """Tell whether a column is now made from nothing, as by `null as name`, and no setting speaks for its rows."""
        column, settings = node.column(name), ColumnMap(declared_columns(node)).get(name)
        if (column and column.origins) or opaque_parents(node) or shown.guard.behind_policy:
            return False
        return not (settings and (settings.tags or settings.removes_tags or settings.policy is not None))

    def _made_of(self, node: Node, name: str) -> tuple[str, ...]:
        """Return the columns upstream of one, as far as they have no tag or policy. Each may get one later."""

        def origins(each: BaseColumn) -> list[BaseColumn]:
            table = self._project.nodes.get(each[0])
            column = table.column(each[1]) if table else None
            return [origin for origin in column.origins if not self._guards(origin)] if column else []

        return tuple(sorted(".".join(each) for each in reachable(origins((node.name, name)), origins)))

    def _is_guarded_now(self, column: str) -> bool:
        table, _, name = column.rpartition(".")
        return self._guards((table, name))

    def _guards(self, column: BaseColumn) -> bool:
        node = self._project.nodes.get(column[0])
        settings = ColumnMap(declared_columns(node)).get(column[1]) if node else None
        is_masked = settings is not None and settings.policy is not None
        return is_masked or any(flow.carrying(column) for flow in self._flows)

    @cached_property
    def _personal(self) -> TagFlow:
        return TagFlow(self._project, "pii", through_masks=True)

    @cached_property
    def _flows(self) -> list[TagFlow]:
        return [TagFlow(self._project, tag) for tag in declared_tags(self._project)]

    @cached_property
    def _is_guarded(self) -> bool:
        tables = (node.model.settings if node.model else node.source for node in self._project.nodes.values())
        return has_tags_or_policies(filter(None, tables))
