"""Validates the settings that name columns against the columns that the model has."""

from __future__ import annotations

from collections.abc import Iterator

from headwater.errors import Problem, did_you_mean
from headwater.graph.graph import Node
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.model import Settings


def misnamed_columns(node: Node) -> list[Problem]:
    """Return a problem for each column that a setting names and the model lacks."""
    if (model := node.model) is None or not (named := list(_named_columns(model.settings))) or node.column("*"):
        return []
    names = [column.name for column in node.columns]
    return [
        Problem(
            f"{node.name} has no column `{column}`, which its `{'.'.join(path)}` names",
            setting_position(model, *path),
            did_you_mean(column, names) or f"its columns are {', '.join(names)}",
            model=node.name,
        )
        for path, column in named
        if node.column(column) is None
    ]


def _named_columns(settings: Settings) -> Iterator[tuple[tuple[str, ...], str]]:
    write = settings.write
    yield from ((("primary_key",), name) for name in settings.primary_key)
    yield from ((("indexes",), name) for index in settings.indexes for name in index.columns)
    yield from ((("partition_by",), name) for name in settings.partition_by)
    yield from ((("cluster_by",), name) for name in settings.cluster_by)
    yield from ((("write", "key"), name) for name in write.key if name not in settings.primary_key)
    yield from ((("write", "check"), name) for name in write.check)
    yield from (
        (("columns", name), name)
        for name, column in settings.columns.items()
        if column.type or column.checks or column.policy is not None
    )
    if write.timestamp:
        yield ("write", "timestamp"), write.timestamp
    if settings.incremental and settings.incremental.time_column:
        yield ("incremental", "time_column"), settings.incremental.time_column
    if settings.freshness and settings.freshness.column:
        yield ("freshness", "column"), settings.freshness.column
