"""The tools that an agent gets. Each is one call of the API that reads, and none takes SQL or a path."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from headwater.api.agents import AgentView
from headwater.api.project import Project
from headwater.errors import HeadwaterError

_INSTRUCTIONS = (
    "A Headwater or dbt project: SQL files that become warehouse tables. Every call reads the files as they are on the "
    "disk now. After editing a model, call compile, then show, then plan. Nothing here builds or writes, and personal "
    "data comes back as <pii>."
)
_MOST_ROWS = 1000

Name = Annotated[str, Field(description="A model, seed or source, such as marts.orders.")]
Selectors = Annotated[list[str] | None, Field(description="Such as marts.*, +orders or tag:daily. Default: all.")]


def server_for(project: Project) -> MCPServer[Any]:
    """Return a server with all the tools, for one project in one environment."""
    server: MCPServer[Any] = MCPServer(
        "headwater", instructions=_INSTRUCTIONS, version=version("headwater"), log_level="WARNING"
    )
    view = AgentView(project.options)

    def tool(function: Callable[..., dict[str, Any]]) -> None:
        @wraps(function)
        def answering(**arguments: Any) -> dict[str, Any]:
            try:
                return function(**arguments)
            except HeadwaterError as failure:
                raise ToolError(json.dumps({"errors": view.problems(failure.problems)}, ensure_ascii=False)) from None

        hints = ToolAnnotations(read_only_hint=True, destructive_hint=False, open_world_hint=False)
        server.tool(function.__name__.removesuffix("_"), annotations=hints)(answering)

    @tool
    def list_(select: Selectors = None) -> dict[str, Any]:
        """List the models and seeds, parents first, each with its file, its description and what it reads."""
        return view.models(select or ())

    @tool
    def describe(model: Name) -> dict[str, Any]:
        """Give a table's columns with their types, descriptions and tags, and its checks, parents and readers."""
        return view.describe(model)

    @tool
    def trace(
        name: Annotated[str, Field(description="TABLE or TABLE.COLUMN.")],
        direction: Literal["upstream", "downstream"] = "upstream",
    ) -> dict[str, Any]:
        """Say where a table or a column comes from, or downstream all that a change to it would reach."""
        return view.trace(name, downstream=direction == "downstream")

    @tool
    def compile_() -> dict[str, Any]:
        """Give every error and warning in the project, the engine's type errors too, each with its file and line."""
        return view.compile()

    @tool
    def plan(select: Selectors = None) -> dict[str, Any]:
        """Say what the edits to the files would rebuild, and why. The plan is not applied."""
        return view.plan(select or ())

    @tool
    def show(
        model: Name,
        cte: Annotated[str | None, Field(description="Show this CTE of the model instead.")] = None,
        limit: Annotated[int, Field(ge=0, le=_MOST_ROWS)] = 20,
    ) -> dict[str, Any]:
        """Give a model's first rows as its files are now, also if it or its parents are edited or not built."""
        return view.show(model, cte, limit)

    return server


def serve(project: Project) -> None:
    """Talk to one agent on standard input and output, until it closes them."""
    server_for(project).run("stdio")
