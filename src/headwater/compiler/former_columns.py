"""Notes that the table of a model that keeps history still has columns which have left its query.

dbt's macros list those, and its models may name them. Whether this run goes on with that table is for the planner to
say, so nothing is assumed of them: a template asks the warehouse once the model is built, and to lineage they are
unknown columns.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from headwater.compiler.asking import ProjectCatalog
from headwater.graph.graph import Node
from headwater.graph.tags import has_tags_or_policies
from headwater.project.model import Model
from headwater.project.settings.config import Config


def with_former_columns(node: Node, config: Config, catalog: ProjectCatalog, models: Sequence[Model]) -> Node:
    """Set a node's `former_columns`. `models` are all of the project's."""
    model = node.model
    if config.dbt is None or model is None or not model.keeps_history or model.settings.on_schema_change != "add":
        return node
    if node.column("*") or (table := catalog.shown_schema(model)) is None or all(map(node.column, table.columns)):
        return node
    # Lineage no longer says what they were made from, so no tag or policy could follow them to a reader.
    tables = [each.settings for each in models]
    is_guarded = has_tags_or_policies([*tables, *config.sources.values()]) or catalog.has_column_policies(model.name)
    return replace(node, former_columns="guarded" if is_guarded else "readable")
