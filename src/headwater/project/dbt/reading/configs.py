"""dbt's config: the layers in which it is written, and how they add up."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

from headwater.errors import Position
from headwater.project.dbt.files.packages import Package
from headwater.project.dbt.reading.values import HOOKS, Values
from headwater.project.source_yaml import Located, as_list

_MAPPINGS = frozenset(
    {"meta", "grants", "column_types", "persist_docs", "quoting", "contract", "docs", "partition_by", "freshness"}
    | {"snapshot_meta_column_names", "labels", "pre-hook", "post-hook", *HOOKS}
)
"""The configs whose value is a mapping. In `dbt_project.yml`, any other mapping with no `+` is a folder."""
_MERGING = ("meta", "column_types", "contract", "freshness", "quoting", "docs")


class Configs(Struct, frozen=True):
    """A node's merged config, with where each key is written. Its hooks are lists of templates."""

    values: dict[str, Any] = {}
    positions: dict[str, Position] = {}

    def get(self, key: str) -> Any:
        return self.values.get(key)

    def mapping(self, key: str) -> dict[str, Any]:
        found = self.values.get(key)
        return found if isinstance(found, dict) else {}

    def names(self, key: str) -> list[str]:
        return [str(each) for each in as_list(self.values.get(key))]

    @property
    def is_enabled(self) -> bool:
        return str(self.values.get("enabled", True)).strip().lower() not in ("false", "0")


class FolderConfigs:
    """What the `dbt_project.yml` files say by folder. Each level is rendered once."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._layers: dict[tuple[int, str | None], Located] = {}

    def merged_with(self, package: Package, section: str, fqn: Sequence[str], own: Iterable[Located]) -> Configs:
        """Merge a node's `own` layers: over its package's project file, and under the root project's."""
        root = self._values.scope.root
        over = [] if package is root else self._of(root, section, fqn)
        return merged([*self._of(package, section, fqn), *own, *over])

    def _of(self, package: Package, section: str, fqn: Sequence[str]) -> list[Located]:
        settings, layers = package.settings, []
        level = settings.get("tests" if section == "data_tests" and section not in settings else section)
        for part in (*fqn, None):
            if not isinstance(level, Located):
                break
            key = id(level), part if part in level else None
            if key not in self._layers:
                own = {name: value for name, value in level.items() if name != part and _is_config(name, value)}
                self._layers[key] = self._values.rendered(
                    level.with_values(own), package.name, "project", level.position()
                )
            layers.append(self._layers[key])
            level = level.get(part or "")
        return layers


def _is_config(key: str, value: Any) -> bool:
    return key.startswith("+") or (value is not None and not isinstance(value, dict)) or key in _MAPPINGS


def in_properties(properties: Located, *beside: str) -> Located:
    """Return the config in a properties entry, where some keys may also stand beside `config`."""
    config = properties.mapping("config")
    return config.with_values({key: properties[key] for key in ("meta", "tags", *beside) if key in properties} | config)


def merged(layers: Iterable[Located]) -> Configs:
    """Merge layers of config. Later ones win, but tags and hooks add up, and some mappings merge."""
    values: dict[str, Any] = {}
    positions = {}
    for layer in layers:
        for written, value in layer.items():
            key = written.removeprefix("+").strip().replace("-", "_")
            positions[key] = layer.position(written)
            if key in HOOKS:
                hooks = (hook.get("sql", "") if isinstance(hook, dict) else hook for hook in as_list(value))
                value = [*values.get(key, ()), *map(str, filter(None, hooks))]
            elif key == "tags":
                value = list(dict.fromkeys([*values.get(key, ()), *map(str, as_list(value))]))
            elif key == "grants" and isinstance(value, dict):
                value = _grants(values.get(key) or {}, value)
            elif key in _MERGING and isinstance(value, dict) and isinstance(values.get(key), dict):
                value = {**values[key], **value}
            values[key] = value
    return Configs(values, positions)


def _grants(before: dict[str, list[str]], layer: dict[str, Any]) -> dict[str, list[str]]:
    grants = dict(before)
    for written, roles in layer.items():
        privilege = written.removeprefix("+")
        grants[privilege] = [*(grants.get(privilege, ()) if written != privilege else ()), *as_list(roles)]
    return grants
