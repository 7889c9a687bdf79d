"""Takes secrets out of descriptions, which are shown everywhere and written to the warehouse as comments."""

from __future__ import annotations

from msgspec.structs import replace

from headwater.graph.graph import Node
from headwater.project.secrets.hide import redactor
from headwater.project.settings.config import Config


def without_secret_descriptions(nodes: dict[str, Node], config: Config) -> dict[str, Node]:
    """Return the nodes with `***` for each secret that a template has written into a column's comment."""
    if not any(node.model and node.model.environment_variables for node in nodes.values()):
        return nodes
    redact = redactor(config)

    def cleaned(node: Node) -> Node:
        descriptions = {name: redact(text) for name, text in node.column_descriptions.items()}
        return node if descriptions == node.column_descriptions else replace(node, column_descriptions=descriptions)

    return {name: cleaned(node) for name, node in nodes.items()}
