"""Names where a person may remain outside the tables that an erasure changes."""

from __future__ import annotations

from collections.abc import Iterator

from headwater.erasure.remains import tagged
from headwater.erasure.report import Unreached
from headwater.erasure.search import Search
from headwater.warehouse.state.format import SCHEMA
from headwater.wording import counted


def elsewhere(search: Search) -> list[Unreached]:
    """Return the sources, files and engines that may still have her."""
    found = (
        *_sources(search),
        *_left_over(search),
        *_unlinked(search),
        *_exports(search),
        *_engines(search),
    )
    return list(dict.fromkeys(found))


def _sources(search: Search) -> Iterator[Unreached]:
    nodes = search.workspace.graph.nodes
    for place in (each for each in search.sources if each.rows):
        source = place.traced[0].node.source
        where = f"{source.path}, and so in Headwater's copy of it" if source and source.path else "the source"
        cure = "delete them there, or the next run reads them again"
        yield Unreached(
            name=place.name, kind="source", reason=f"has {counted(place.rows, 'row')} in {where}", cure=cure
        )
    for place in search.stored:
        today = nodes[place.name].model if place.name in nodes else None
        for traced in place.traced if today and today.language == "seed" else ():
            model, version = traced.node.model, traced.version
            if (
                today
                and model
                and version
                and model.file_digest == today.file_digest
                and (place.rows or version.erased)
            ):
                reason = f"is loaded from {today.path}, which has not changed since it had rows to erase"
                cure = "delete the rows from the file and from its history, or the next load has them again"
                yield Unreached(name=place.name, kind="source", reason=reason, cure=cure)
    hers = {each.name for each in search.holdings}
    for node in (each for each in nodes.values() if each.model and hers & {each.name, *each.parents}):
        written = [each.name for each in nodes.values() if each.source and node.name in each.parents]
        for name in (*node.hooks_write, *(written if node.materialized == "script" else ())):
            reason = f"is written by {node.name}, which reads the person's rows"
            yield Unreached(name=name, kind="export", reason=reason, cure="delete them there")


def _left_over(search: Search) -> Iterator[Unreached]:
    """Yield the working copies that `abandon` has left to the user."""
    leased = {id_ for lease in search.records.leases.values() for id_ in lease.needs}
    schemas = {(each.relation.site, each.relation.schema.lower()) for each in search.stored}
    for relation in search.inventory.objects:
        name = relation.name.lower()
        is_beside = (relation.site, relation.schema.lower()) in schemas
        if is_beside and name.startswith(f"{SCHEMA}_next_") and name.rpartition("__")[2] not in leased:
            reason = "is the working copy of a write that was given up"
            yield Unreached(
                name=str(relation), kind="table", reason=reason, cure="adopt it or drop it, and erase again"
            )


def _unlinked(search: Search) -> Iterator[Unreached]:
    names = {name for _, name in search.keys.all[0].members} - {"id"}
    read = {parent for each in search.tables for parent in each.parents.values()}
    for table in search.tables:
        if table not in search.holdings and not table.parents and (table.version or table in read):
            for name in sorted((tagged(table, search.workspace.graph) | names) & table.origins.keys())[:1]:
                reason = f"has the column {name}, but no model joins it to {search.key}, so it was not searched"
                cure = "if it is about the same people, erase by its own key, or give it a `relationships` test"
                yield Unreached(name=table.name, kind="unlinked", reason=reason, cure=cure)


def _exports(search: Search) -> Iterator[Unreached]:
    for traced in search.holdings:
        for node in filter(None, (traced.node, search.workspace.graph.nodes.get(traced.name))):
            for export in node.model.settings.export if node.model else ():
                cure = "the next run writes the present file again; delete older ones, and copies"
                yield Unreached(name=traced.name, kind="export", reason=f"is exported to {export.path}", cure=cure)


def _engines(search: Search) -> Iterator[Unreached]:
    for site in sorted({each.relation.site for each in search.stored}):
        engine = search.workspace.engines.at(site)
        reason, cure = engine.traits.keeps_deleted_rows
        yield Unreached(name=engine.name, kind="engine", reason=reason, cure=cure)
