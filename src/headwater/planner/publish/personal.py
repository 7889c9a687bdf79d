"""Notes in a publication what tags and policies have reached, for when the files no longer say so."""

from __future__ import annotations

from functools import cached_property

from msgspec.structs import replace

from headwater.graph.graph import Graph, Node
from headwater.graph.tags import TagFlow, declared_tags
from headwater.planner.model_inputs import Decision
from headwater.planner.publish.access import former_columns
from headwater.records import Publication


class PersonalNotes:
    def __init__(self, project: Graph) -> None:
        self._project = project
        self._personal = TagFlow(project, "pii", through_masks=True).carried

    def noted(
        self, new: Publication, shown: Publication | None, node: Node, decision: Decision, *, follows: bool
    ) -> Publication:
        """Return a publication with its `personal` and `sensitive` columns.

        A column stays personal until the model is built from files that lack the tag. One that has left the query stays
        what it was, for as long as it is stored.
        """
        personal, sensitive = set(self._personal.get(node.name, ())), set[str]()
        former = former_columns(node, decision.store)
        if decision.store:
            sensitive.update(name for flow in self._flows for name in flow.carried.get(node.name, ()))
            sensitive.update(each.name for each in node.columns if new.guard.behind_policy)
        if shown:
            is_same = follows or shown.version == decision.version.id
            personal.update(name for name in shown.personal if is_same or name.lower() in former)
            sensitive.update(name for name in shown.sensitive if name.lower() in former)
        if not (personal or sensitive):
            return new
        return replace(new, personal=tuple(sorted(personal)), sensitive=tuple(sorted(sensitive)))

    @cached_property
    def _flows(self) -> list[TagFlow]:
        return [TagFlow(self._project, tag) for tag in declared_tags(self._project)]
