"""Finds the existing tables that `adopt` takes over."""

from __future__ import annotations

from headwater.api.commands.request import Selection, selected_nodes
from headwater.errors import did_you_mean, error, refuse_errors
from headwater.planner.names import name_shown
from headwater.planner.sites import sites_of
from headwater.sql.names import HOME, Relation
from headwater.workspace.locations import warehouse_of
from headwater.workspace.workspace import Workspace


def tables_to_adopt(workspace: Workspace, selection: Selection, from_table: str | None) -> dict[str, Relation]:
    """Find the existing table that each selected model takes over. A view takes over only the name."""
    names = selected_nodes(workspace, selection)
    refuse_errors(workspace.problems(names))
    models = [model for name in names if (model := workspace.graph.nodes[name].model)]
    sites = sites_of(workspace.graph, names)
    if not any(workspace.engines.at(site).exists() for site in {HOME, *sites}):
        raise error("there is nothing to adopt: the warehouse does not exist yet", hint="check the connection")
    workspace.listings.inventory(sites)
    warehouse = warehouse_of(workspace)
    inventory = warehouse.inventory
    if from_table is not None:
        if len(models) != 1 or models[0].settings.materialized != "table":
            raise error("--from takes one model, which is a table", hint="write `headwater adopt MODEL --from TABLE`")
        dotted = from_table if "." in from_table else f"{workspace.engine.traits.default_schema}.{from_table}"
        site = workspace.graph.nodes[models[0].name].stored_at
        workspace.catalog.table_schema(f"{site}.{dotted}" if site != HOME else dotted)
        workspace.catalog.table_schema(dotted)
        table = inventory.find(f"{site}.{dotted}") or inventory.find(dotted)
        if table is None or not inventory.are_joined(table.site, site):
            raise error(f"there is no table named `{from_table}`", hint=did_you_mean(dotted, workspace.catalog.names()))
        return {models[0].name: table}
    own_names = {
        model.name: name_shown(workspace.graph.nodes[model.name], warehouse.environment, inventory)
        for model in models
        if model.settings.is_published and model.settings.materialized not in ("script", "function")
    }
    found = {name: relation for name, relation in own_names.items() if warehouse.is_foreign(relation)}
    if not found:
        hint = "a table of another name is adopted with `headwater adopt MODEL --from TABLE`"
        raise error(
            "there is nothing to adopt: no table that this project did not create has such a model's name", hint=hint
        )
    return found
