"""Finds the existing tables that `adopt` takes over."""

from __future__ import annotations

from headwater.api.commands.run import Selection, selected_nodes
from headwater.errors import did_you_mean, error
from headwater.planner.names import name_shown
from headwater.planner.sites import sites_of
from headwater.sql.names import HOME, Relation
from headwater.workspace.compilation import Compilation, refuse_errors
from headwater.workspace.connections import Access
from headwater.workspace.locations import warehouse_of


def tables_to_adopt(
    access: Access, compilation: Compilation, selection: Selection, from_table: str | None
) -> dict[str, Relation]:
    """By model. A model that is a view takes over only the name."""
    names = selected_nodes(access, compilation, selection)
    refuse_errors(compilation.problems(names))
    models = [model for name in names if (model := compilation.graph.nodes[name].model)]
    sites = sites_of(compilation.graph, names)
    if not any(access.engines.at(site).exists() for site in {HOME, *sites}):
        raise error("there is nothing to adopt: the warehouse does not exist yet", hint="check the connection")
    access.listings.inventory(sites)
    warehouse = warehouse_of(access)
    inventory = warehouse.inventory
    if from_table is not None:
        if len(models) != 1 or models[0].settings.materialized != "table":
            raise error("--from takes one model, which is a table", hint="write `headwater adopt MODEL --from TABLE`")
        dotted = from_table if "." in from_table else f"{access.engine.traits.default_schema}.{from_table}"
        site = compilation.graph.nodes[models[0].name].stored_at
        table = inventory.find(f"{site}.{dotted}") or inventory.find(dotted)
        if table is None or not inventory.are_joined(table.site, site):
            raise error(
                f"there is no table named `{from_table}`", hint=did_you_mean(dotted, compilation.catalog.names())
            )
        return {models[0].name: table}
    own_names = {
        model.name: name_shown(compilation.graph.nodes[model.name], warehouse.environment, inventory)
        for model in models
        if model.settings.is_published and model.settings.materialized != "script"
    }
    found = {name: relation for name, relation in own_names.items() if warehouse.is_foreign(relation)}
    if not found:
        hint = "a table of another name is adopted with `headwater adopt MODEL --from TABLE`"
        raise error(
            "there is nothing to adopt: no table that this project did not create has such a model's name", hint=hint
        )
    return found
