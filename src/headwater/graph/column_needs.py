"""Works out which columns of a table decide what its readers hold, through any views between them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from headwater.graph.columns import UNKNOWN
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import ROLES, ROW_ROLES

Needed = frozenset[str] | None
"""Names in lower case. None stands for all columns."""


def columns_needed(node: Node, wanted: Needed = None) -> dict[str, Needed]:
    """Return what a model needs of each parent to give its rows and the `wanted` columns."""
    model, externals = node.model, node.externals
    is_traced = node.exact and model is not None and model.language == "sql" and model.settings.parse
    if (
        model is None
        or not is_traced
        or node.hooks
        or model.run_values
        or node.asks_warehouse
        or externals.changes_rows
        or node.column(UNKNOWN)
    ):
        return dict.fromkeys(node.parents)
    needed: dict[str, set[str]] = {parent: set() for parent in node.parents}
    shown = [column for column in node.columns if wanted is None or column.name.lower() in wanted]
    bases = (
        *(getattr(column, role) for column in shown for role in ROLES),
        *(getattr(node.rows, role) for role in ROW_ROLES),
    )
    for table, name in (base for each in bases for base in each):
        needed.get(table, set()).add(name.lower())
    return {
        parent: None if UNKNOWN in names or parent in node.depends_on else frozenset(names)
        for parent, names in needed.items()
    }


def needed_through(node: Node, views: Mapping[str, Node]) -> dict[str, Needed]:
    """Return what a table needs of each of its nearest stored ancestors. `views` are those between, parents first."""
    needed = columns_needed(node)
    for name, view in reversed(list(views.items())):
        for parent, names in columns_needed(view, needed.pop(name, frozenset())).items():
            needed[parent] = both(needed.get(parent, frozenset()), names)
    return needed


def both(first: Needed, second: Needed) -> Needed:
    return None if first is None or second is None else first | second


class ProjectNeeds:
    """Tells which columns of a table a change has to be in, to matter to any stored table, test or export."""

    def __init__(self, graph: Graph) -> None:
        self._nodes = graph.nodes

    def of(self, name: str) -> Needed:
        return self._needs.get(name, frozenset())

    def has_readers(self, name: str) -> bool:
        """Tell whether more than plain views depend on a table's rows."""
        return name in self._needs

    def is_as_in(self, other: ProjectNeeds, name: str) -> bool:
        return (self.has_readers(name), self.of(name)) == (other.has_readers(name), other.of(name))

    @cached_property
    def _needs(self) -> dict[str, Needed]:
        needs: dict[str, Needed] = {table: None for node in self._nodes.values() for table in node.checked_against}
        for name, node in reversed(self._nodes.items()):
            is_read_whole = node.model is not None and not self._is_plain_view(node)
            if node.model and (is_read_whole or name in needs):
                for parent, names in columns_needed(node, None if is_read_whole else needs[name]).items():
                    needs[parent] = both(needs.get(parent, frozenset()), names)
        return needs

    def _is_plain_view(self, node: Node) -> bool:
        """Whether only its readers use its rows. A view that reads across connections is stored as a table."""
        sites = {node.runs_at, node.stored_at, *(self._nodes[parent].stored_at for parent in node.parents)}
        is_used = node.checks or (node.model and node.model.settings.export)
        return node.materialized in ("view", "ephemeral") and len(sites) == 1 and not is_used
