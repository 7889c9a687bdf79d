"""Reads one edited model of a dbt project again, without reading the rest of the project."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.errors import HeadwaterError, Problem
from headwater.project.dbt.models.load import Loader
from headwater.project.dbt.models.nodes import in_contracts_order
from headwater.project.dbt.models.settings import has_contract
from headwater.project.dbt.reading.resources import ResourceReader
from headwater.project.model import Model
from headwater.project.settings.config import Config
from headwater.project.settings.fields import Faults


def reloaded(config: Config, old: Model) -> tuple[list[Model], list[Problem]]:
    """Load a model from the text that its file has now. Give none if its `config(...)` changed, or it is no model."""
    loader: Loader = config.dbt.loader(config)
    reading, node = loader.reading, loader.nodes.get(old.name.lower())
    if node is None or node.kind != "model" or node.problems:
        return [], []
    reader, edited = (
        ResourceReader(reading.values, reading.folders, Faults()),
        replace(node, template=config.read_text(node.path)),
    )
    try:
        configs, calls, timed = reader.parsed(edited)
    except HeadwaterError as failure:
        problems = [replace(problem, model=old.name) for problem in failure.problems]
        return [replace(old, text=edited.template, broken=True)], problems
    before = reader.parsed(node)
    if (list(configs), list(timed)) != (list(before[0]), list(before[2])):
        return [], []
    if has_contract(node) and node.table.kind == "table" and not node.is_python:
        edited = replace(edited, template=in_contracts_order(edited, reading.scope.dialect))
    loader.nodes[old.name.lower()] = edited = replace(edited, calls=tuple(calls))
    scripts = (loader.nodes.get(name.lower()) for name in old.settings.depends_on)
    waits_for = [script.table.name for script in scripts if script and script.kind == "operation"]
    model, problems = loader.model(edited, config, waits_for, None)
    return [model], [replace(problem, model=model.name) for problem in problems]
