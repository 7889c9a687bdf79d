"""Writes the errors of one model: at the place of the setting at fault, and with sample rows that show no `pii`."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

from headwater.engines.protocol import Session
from headwater.errors import HeadwaterError, did_you_mean, error
from headwater.graph.graph import Graph, Node
from headwater.project.model_files.positions import setting_position
from headwater.project.settings.config import Config
from headwater.runner.privacy.errors import Privacy
from headwater.runner.privacy.samples import sample_text
from headwater.sql.columns import spellings


class ModelErrors:
    def __init__(self, node: Node, config: Config, project: Graph) -> None:
        self._node = node
        self._config = config
        self._project = project

    def at(self, message: str, *key_path: str | int, hint: str | None = None) -> HeadwaterError:
        """Return an error that points at a setting of the model, or with no path at its file."""
        model = self._node.model
        position = setting_position(model, *key_path, config=self._config) if model else None
        return error(f"{self._node.name}: {message}", position, hint)

    def column(self, name: str, columns: Collection[str], *key_path: str) -> str:
        """Return a column that a setting names, as the engine spells it. Raises if it is not among `columns`."""
        if (found := spellings(columns).get(name)) is None:
            hint = did_you_mean(name, columns) or f"its columns are {', '.join(columns)}"
            raise self.at(f"its result has no column `{name}`", *key_path, hint=hint)
        return found

    def sample(self, session: Session, query: str) -> str:
        """Return a few rows of a query over the model's columns, as indented lines. Empty if it has none."""

        def hides(column: str) -> bool:
            is_count = column == "times" and self._node.column(column) is None
            return not is_count and self.is_private(column)

        return sample_text(session, query, hides)

    def is_private(self, column: str) -> bool:
        return self.privacy.hides(self._node.name, column)

    @cached_property
    def privacy(self) -> Privacy:
        """It walks the whole project, so it is made only for an error."""
        return Privacy(self._project)
