"""Refuses a column whose name would hold a secret.

An engine names an expression after its text, and names are kept in the state and shown everywhere.
"""

from __future__ import annotations

from msgspec.structs import replace

from headwater.errors import Problem
from headwater.graph.graph import Node
from headwater.project.secrets.hide import redact
from headwater.project.settings.config import Config


def without_secret_column_names(node: Node, config: Config) -> Node:
    """Return the node with an error for each such column, and with `***` for the secret in its name.

    Commands such as `lineage` go on past the error. Call it before the node's readers are traced, as they copy names.
    """
    model = node.model
    if not (model and model.environment_variables):
        return node
    columns, problems = [], []
    for column in node.columns:
        name = redact(column.name, config) if "'" in column.name else column.name
        columns.append(column if name == column.name else replace(column, name=name, spelled=""))
        if name != column.name and column.span:
            message = "this column's name would hold a secret"
            problems.append(Problem(message, model.position(column.span), "name it with AS", model=node.name))
    return replace(node, columns=tuple(columns), problems=(*node.problems, *problems))
