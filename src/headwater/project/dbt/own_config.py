"""Refuses a call of `config` that disagrees with the frontmatter. In our own files, a call changes no setting."""

from __future__ import annotations

from typing import Any

from headwater.errors import Position, error
from headwater.project.dbt.reading.calls import is_config_call
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.model import Model
from headwater.project.source_yaml import as_list
from headwater.sql.template_tags import scan_tags

_KINDS = ("view", "table", "ephemeral", "incremental")


def require_agreement(
    calls: list[dict[str, Any]], node: DbtNode, model: Model, template: str, *, follows_macros: bool
) -> None:
    """Raise if the calls say what the model's settings do not.

    An import leaves the calls that macros make. Of those, only the way of writing is compared, with `follows_macros`.
    """
    given = {key: value for call in calls for key, value in call.items()}
    own = next(filter(is_config_call, scan_tags(template)), None) if given else None
    for key, value in given.items():
        agrees = _agrees(key, value, node, model)
        if (own and not agrees) or (follows_macros and agrees is False):
            line = template.count("\n", 0, own.start) + 1 if own else 0
            message = f"`config({key}=...)` changes no setting here, and the frontmatter does not say the same"
            raise error(message, Position(model.path, line), "set it in the frontmatter, and take it out of the call")


def _agrees(key: str, value: Any, node: DbtNode, model: Model) -> bool | None:
    """Tell whether the settings say the same as a config, or None if that is not known."""
    if key == "materialized" and value in _KINDS and not node.config.get("full_refresh"):
        return bool(value == node.materialized)
    if key == "unique_key" and model.settings.write.key and all(str(each).isidentifier() for each in as_list(value)):
        return list(model.settings.write.key) == as_list(value)
    if key == "tags":
        return set(map(str, as_list(value))) <= set(node.config.names("tags")) or None
    return value == {"enabled": True, "alias": model.table, **node.config.values}.get(key) or None
