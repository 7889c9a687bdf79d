"""What every orchestrator's writer gets, and what it gives."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from importlib.resources import files
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from msgspec import Struct

from headwater.errors import Problem, error
from headwater.graph.graph import Graph
from headwater.orchestrators.python_text import literal
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config
from headwater.sql.quote import quote_literal

MARK = "Written by `headwater orchestrate`. Do not edit it: change the project, and write it again."
"""Stands in the first line of every file, so that a file of someone else is never overwritten."""


class Deployment(Struct, frozen=True, kw_only=True):
    """A compiled project, with the options of `orchestrate`."""

    graph: Graph
    config: Config
    prefix: str
    """What all names in the orchestrator start with."""
    hide: Callable[[str], str]
    """Takes secrets out of a text."""
    flags: tuple[str, ...]
    """The flags that every task passes to `headwater`."""
    project_path: str
    """Absolute, or from the folder of the written file."""
    schedule: str
    """The cron for models that have no schedule, and no parent with one."""
    single_task: bool
    retries: int
    has_one_writer: bool
    catch_up_from: datetime | None = None
    compute_pool: str | None = None
    image: str | None = None
    secrets: tuple[str, ...] = ()
    integrations: tuple[str, ...] = ()


class Definitions(Struct, frozen=True):
    """The file that an orchestrator's writer makes."""

    name: str
    """The name of the file to write."""
    text: str
    warnings: tuple[Problem, ...] = ()


def rendered(template: str, **values: Any) -> str:
    """Render one of the files in templates/."""
    folder = files(__package__) / "templates"
    environment = Environment(
        loader=FunctionLoader(lambda name: (folder / f"{name}.jinja").read_text(encoding="utf-8")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"python": literal, "sql": _sql_literal}
    return environment.get_template(template).render(mark=MARK, **values)


def _sql_literal(text: str) -> str:
    """Quote text for Snowflake. Two dollar signs are escaped, since they would end a procedure's body."""
    return quote_literal(text, "snowflake").replace("$$", r"\x24\x24")


def refuse_crons(deployment: Deployment, orchestrator: str, lacks: str) -> None:
    """Raise if a schedule uses cron syntax that the orchestrator lacks. `lacks` is a pattern for that syntax."""
    models = [node.model for node in deployment.graph.nodes.values() if node.model]
    for cron, model in [(deployment.schedule, None), *((model.settings.schedule, model) for model in models)]:
        if found := re.search(lacks, cron or "", re.IGNORECASE):
            position = setting_position(model, "schedule", config=deployment.config) if model else None
            hint = "write the schedule without it"
            raise error(f"{orchestrator} does not know `{found[0]}` in the cron `{cron}`", position, hint)


def unused_triggers(deployment: Deployment) -> list[Problem]:
    """Return a warning for each model with `triggers`, which only Airflow starts."""
    return [
        Problem(
            f"only Airflow starts the `triggers` of {model.name}",
            setting_position(model, "triggers", config=deployment.config),
            severity="warning",
        )
        for node in deployment.graph.nodes.values()
        if (model := node.model) and model.settings.triggers
    ]
