"""Reads a package's sources."""

from __future__ import annotations

import string
from collections.abc import Iterator
from typing import Any

from headwater.errors import Problem
from headwater.project.dbt.files.packages import Package
from headwater.project.dbt.files.scope import Table
from headwater.project.dbt.reading.configs import Configs, FolderConfigs, in_properties
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.values import Values
from headwater.project.settings.fields import Faults
from headwater.project.source_yaml import Located
from headwater.sql.quote import quote_literal

_BESIDE_CONFIG = ("freshness", "loaded_at_field", "loaded_at_query", "quoting")


def read_sources(
    package: Package, documents: list[Located], values: Values, folders: FolderConfigs, faults: Faults
) -> Iterator[DbtNode]:
    """Yield each table of each source. One with an `external_location` has the query that reads it as its template."""
    target = values.scope.target
    for written in (entry for document in documents for entry in document.mappings("sources")):
        with faults.gathered():
            group = values.rendered(written, package.name, "properties", written.position())
            for entry in group.mappings("tables"):
                fqn, at = (package.name, group.text("name"), entry.text("name")), entry.position()
                own = [in_properties(each, *_BESIDE_CONFIG) for each in (group, entry)]
                config = folders.merged_with(package, "sources", fqn, own)
                database = group.text("database").strip() or target["database"]
                schema, identifier = group.text("schema").strip() or fqn[1], entry.text("identifier").strip() or fqn[2]
                names = {"name": fqn[2], "identifier": identifier, "schema": schema, "database": database}
                location, problems = _location(config, names | {"source_name": fqn[1]}, entry)
                if location:
                    database, schema, identifier = target["database"], fqn[1], fqn[2]
                is_elsewhere = str(database).lower() != str(target["database"]).lower()
                name = ".".join(part.strip('"`') for part in [database] * is_elsewhere + [schema, identifier])
                quoting = {key: bool(value) for key, value in config.mapping("quoting").items() if value is not None}
                table = Table(
                    name, database, schema, identifier, "source", quoting, config.get("event_time"), config.is_enabled
                )
                yield DbtNode(
                    kind="source",
                    package=package.name,
                    name=fqn[2],
                    fqn=fqn,
                    path=at.file,
                    folder=package.folder,
                    template=location and "\n" * (at.line - 1) + f"select * from {location}",
                    properties=entry.with_values(
                        {**entry, "loader": group.get("loader"), "source_description": group.get("description")}
                    ),
                    config=config,
                    table=table,
                    problems=problems,
                )


def _location(config: Configs, names: dict[str, Any], entry: Located) -> tuple[str, tuple[Problem, ...]]:
    """Return what dbt-duckdb reads in place of a table: a file's name in quotes, or a call of a function."""
    given = {**config.values, **config.mapping("meta")}
    if given.get("plugin"):
        return "", (
            Problem(
                "a source that a dbt-duckdb `plugin` loads cannot be read", entry.position(), "load its table first"
            ),
        )
    if not (pattern := str(given.get("external_location") or "")):
        return "", ()
    fields = {key: str(value) for key, value in (given | names).items()}
    try:
        if given.get("formatter") == "oldstyle":
            location = pattern % fields
        elif given.get("formatter") == "template":
            location = string.Template(pattern).substitute(fields)
        else:
            location = "".join(
                text + (fields[key] if key else "") for text, key, _, _ in string.Formatter().parse(pattern)
            )
    except (LookupError, ValueError, TypeError) as failure:
        hint = "it may use {name}, {identifier}, {schema} and the keys of `meta`"
        return "", (Problem(f"this `external_location` cannot be filled in: {failure}", entry.position(), hint),)
    return location if "(" in location or location.startswith("'") else quote_literal(location, "duckdb"), ()
