"""Keeps the stored types of a seed that is read as dbt does.

dbt loads an edited seed into the table that it has. Read anew, codes such as `007` would become numbers as soon as the
last one with a letter is gone. A type that is kept counts as declared, so that fingerprints, the engine's judgement of
the seed's readers and every other reading of the file agree with the table.
"""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from headwater.compiler.asking import ProjectCatalog
from headwater.compiler.cache import Cache
from headwater.digests import digest
from headwater.lineage.values import TableSchema
from headwater.project.model import Model
from headwater.project.settings.model import ColumnSettings
from headwater.sql.columns import ColumnMap, spellings


def seeds_with_stored_types(models: Mapping[str, Model], catalog: ProjectCatalog, cache: Cache) -> dict[str, Model]:
    """Return the seeds whose files alone would give a column another kind of type than its table has."""
    known, found = cache.seed_types, {}
    for name, model in models.items():
        if model.settings.read_as and not model.broken and (table := _table_of(model, models, catalog)):
            declared = spellings(column for column, each in model.settings.columns.items() if each.type)
            typed = zip(table.columns, table.types, strict=False)
            stored = [(column, type_) for column, type_ in typed if type_ and column not in declared]
            key = digest(model.file_digest, model.dialect, model.settings.separator, stored)
            is_known = name in known and known[name][0] == key
            found[name] = known[name] if is_known else (key, catalog.seed_types_to_keep(model, ColumnMap(stored)))
    cache.seed_types = found
    return {name: _declaring(models[name], kept) for name, (_, kept) in found.items() if kept}


def _table_of(seed: Model, models: Mapping[str, Model], catalog: ProjectCatalog) -> TableSchema | None:
    """Return a seed's table. One with hooks is `NAME_csv` here, and has only dbt's `NAME` until it is first built."""
    copy = models.get(seed.name.removesuffix("_csv"))
    return catalog.shown_schema(seed) or (catalog.shown_schema(copy) if copy and copy.path == seed.path else None)


def _declaring(model: Model, types: Mapping[str, str]) -> Model:
    columns = dict(model.settings.columns)
    for name, type_ in types.items():
        written = ColumnMap(columns).spelling(name) or name
        columns[written] = replace(columns.get(written, ColumnSettings()), type=type_)
    return replace(model, settings=replace(model.settings, columns=columns))
