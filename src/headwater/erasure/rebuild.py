"""Computes a stored table again in its place, by the code that built it, so that no edit of the files is released."""

from __future__ import annotations

from headwater.compiler.model_sql import prepare_model
from headwater.erasure.place import Place
from headwater.erasure.search import Search
from headwater.erasure.stored import Traced
from headwater.project.templates.render import RunValues
from headwater.sql.names import site_of


def can_rebuild(search: Search, place: Place, traced: Traced) -> bool:
    """Tell whether one statement can compute a table again from what is stored."""
    if place.store:
        return False
    today = search.workspace.graph.nodes.get(place.name)
    node, model = traced.node, traced.node.model
    if model is None or model.language != "sql" or node.hooks or node.runs_at != node.stored_at:
        return False
    if model.is_rendered_in_job and (model.asking or not (today and today.model and today.model.sql == model.sql)):
        return False
    if search.inventory.kind_of(place.relation) != "table":
        return search.workspace.engines.at(place.relation.site).traits.has_transactions
    return all(_name_of(search, place, traced.parents.get(name)) for parts, name in node.bindings if parts[0])


def rebuild(search: Search, place: Place, traced: Traced, run: str) -> None:
    """Compute a table again, as one of its versions did."""
    table = place.table
    if search.inventory.kind_of(place.relation) != "table":
        table.session.execute(f"REFRESH MATERIALIZED VIEW {table.name}")
        return
    assert traced.version is not None
    names = {parts: _name_of(search, place, traced.parents.get(name)) for parts, name in traced.node.bindings}
    values = RunValues(table.name, traced.version.built_at)
    prepared = prepare_model(traced.node, search.workspace.config, values, table.session.dialect)
    table.fill(prepared.sql(names).strip().rstrip(";"), run)


def _name_of(search: Search, reader: Place, parent: Traced | None) -> str:
    """Return what to write for a parent. It is empty if that is gone, or out of the reader's reach."""
    if parent is None:
        return ""
    location = search.location_of(parent)
    if location is None or not search.inventory.are_joined(site_of(location), reader.relation.site):
        return ""
    return reader.table.session.name_at(location)
