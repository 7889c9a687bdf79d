"""The nodes that become our models: dbt's own, and those that stand in for what we have in another form."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from headwater.errors import Position, Problem
from headwater.project.dbt.files.scope import Table
from headwater.project.dbt.models.checks import Checks
from headwater.project.dbt.models.settings import has_contract
from headwater.project.dbt.models.writes import with_snapshot_columns
from headwater.project.dbt.reading.configs import Configs
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.dbt.reading.project import RUN_HOOKS, Reading
from headwater.project.dbt.reading.values import HOOKS
from headwater.project.source_yaml import Located
from headwater.sql.quote import quote_identifier

HOOKS_SCHEMA = "hooks"
ABOUT_DBT = ("elementary", "dbt_artifacts")
"""The packages whose hooks store what dbt itself has parsed and run. There is no such run here."""


def built_nodes(reading: Reading, checks: Checks) -> Iterator[DbtNode]:
    """Yield a node for each of our models, with the template that gives its query."""
    target = reading.scope.target
    read = {parent.id for node in reading.nodes if node.table.is_enabled for parent in reading.parents(node)}
    for node in (node for node in reading.nodes if node.table.is_enabled):
        if node.package in ABOUT_DBT and node.kind == "model":
            yield replace(node, config=_only(node, *node.config.values.keys() - {*HOOKS}))
        elif node.kind == "snapshot":
            yield replace(node, template=with_snapshot_columns(node, reading.scope.dialect))
        elif node.kind == "seed" and any(map(node.config.get, HOOKS)):
            yield from _seed_with_hooks(node)
        elif has_contract(node) and node.table.kind == "table" and not node.is_python:
            yield replace(node, template=in_contracts_order(node, reading.scope.dialect))
        elif node.kind in ("model", "seed"):
            yield node
        elif node.kind == "source" and (node.template or node.problems):
            if node.id not in read and node.table.name.lower() not in checks.by_table:
                continue
            yield replace(node, config=_only(node, "tags", materialized="ephemeral"))
        elif node.kind == "test" and (node.id in checks.by_table or node.id in checks.problems):
            # A check needs a table, and this test reads none.
            table = Table(f"{target['schema']}.{node.name}", target["database"], target["schema"], node.name)
            yield replace(
                node,
                template="select 1 as one",
                table=table,
                config=_only(node, "tags", materialized="ephemeral"),
                calls=(),
                problems=(),
            )
    if evaluator := reading.scope.packages.get("dbt_project_evaluator"):
        message = f"`{evaluator.name}` audits dbt's manifest, and `graph` is a part of that: its findings may differ"
        reading.faults.problems.append(Problem(message, Position(evaluator.settings.file), severity="warning"))
    for key in RUN_HOOKS:
        for package, hooks, position in reading.run_hooks(key):
            if package.name in ABOUT_DBT:
                message = f"`{package.name}` records dbt's own runs, so its hooks are skipped and its tables stay empty"
                reading.faults.problems.append(Problem(message, Position(position.file), severity="warning"))
                continue
            name = key.replace("-", "_") + f"_{package.name}" * bool(package.folder)
            yield DbtNode(
                kind="operation",
                package=package.name,
                name=name,
                fqn=(package.name, key, name),
                path=position.file,
                config=Configs({"hooks": hooks}, {"hooks": position}),
                table=Table(f"{HOOKS_SCHEMA}.{name}", target["database"], HOOKS_SCHEMA, name),
            )


def in_contracts_order(node: DbtNode, dialect: str) -> str:
    """Return the template with its columns in the order of its YAML, in which dbt creates such a table."""
    names = [
        quote_identifier(entry.text("name"), dialect) if entry.get("quote") else entry.text("name")
        for entry in node.properties.mappings("columns")
        if "." not in entry.text("name")
    ]
    return f"select {', '.join(names) or '*'} from ({node.template}\n) as contracted"


def _seed_with_hooks(node: DbtNode) -> Iterator[DbtNode]:
    """Yield the seed as `NAME_csv`, and under its own name a copy that has the hooks, as our seeds have none."""
    table = replace(node.table, name=f"{node.table.name}_csv", identifier=f"{node.table.identifier}_csv")
    yield replace(node, table=table, config=_only(node, "column_types", "delimiter", "tags"), properties=Located())
    config = _only(node, *HOOKS, "tags", "meta", "grants", "indexes", materialized="table")
    template = f"select * from {{{{ this.incorporate(path={{'identifier': {table.identifier!r}}}) }}}}"
    yield replace(node, kind="model", template=template, config=config)


def _only(node: DbtNode, *keys: str, **added: str) -> Configs:
    return replace(
        node.config, values={key: node.config.values[key] for key in node.config.values if key in keys} | added
    )
