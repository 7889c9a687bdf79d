"""Writes dbt's models, seeds, snapshots, run hooks and sources as our files."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from headwater.errors import HeadwaterError, Position, Problem
from headwater.importers.converted import ConvertedModel, Report, file_name
from headwater.importers.dbt.checks import CheckWriter
from headwater.importers.dbt.python_models import decorated
from headwater.importers.dbt.secrets import Secrets
from headwater.importers.dbt.templates import has_this_as_text, needs_dbt, plain_template
from headwater.project.dbt.models.load import Loader
from headwater.project.dbt.models.settings import model_settings, source_settings, unknown_configs
from headwater.project.dbt.reading.nodes import DbtNode
from headwater.project.model import Model
from headwater.project.settings.config import Config
from headwater.project.source_yaml import without_empty
from headwater.wording import first_few

_NAMES_SHOWN = 3
_IN_OUR_SETTINGS = ("materialized", "enabled", "pre_hook", "post_hook", "tags", "meta")
_QUOTED_WORD = re.compile(r"""['"](\w+)['"]""")
_READS_COLUMNS = re.compile(r"""\bmodel(?:\.|\[['"]|\.get\(['"])columns""")


class TableWriter:
    """Converts the tables of one reading."""

    def __init__(self, loader: Loader, config: Config, report: Report) -> None:
        self._loader, self._reading, self._root, self._report = loader, loader.reading, config.root, report
        self.checks = CheckWriter(loader)
        self._has_templates = False
        self._paths: set[str] = set()
        models, problems = loader.models(config, {})
        self._loaded = {model.name.lower(): model for model in models}
        self.secrets = Secrets(self._reading, report)
        self._has_batches = any(model.settings.incremental for model in models)
        for problem in problems:
            self._report_problem(problem)
        readers = [model for model in models if any(lookup.endswith(":graph:") for lookup in model.lookups)]
        self._is_graph_read = bool(readers)
        self._words_of_readers = {word for model in readers for word in re.findall(r"\w+", model.text)}
        macros = (macro for each in self._reading.scope.macros.values() for macro in each.values())
        self._macros_read_columns = any(_READS_COLUMNS.search(macro.block.body) for macro in macros)
        if readers:
            names = first_few([model.name for model in readers], _NAMES_SHOWN)
            message = f"`graph` now has no tests, exposures or `depends_on`, and is read by {names}"
            report.note(message, Position(readers[0].path), "compare their tables with `headwater verify`")

    @property
    def needs_dbt(self) -> bool:
        """Whether anything that was written so far needs dbt's Jinja."""
        return self._has_templates or self.checks.needs_dbt

    def models(self) -> Iterator[ConvertedModel]:
        """Yield every model that dbt would build, and the project's own disabled ones."""
        for key, node in self._loader.nodes.items():
            if loaded := self._loaded.get(key):
                yield self._model(node, loaded)
        for node in self._reading.nodes:
            is_own = node.package == self._reading.scope.root.name and node.kind in ("model", "seed", "snapshot")
            if is_own and not node.table.is_enabled:
                yield self._disabled(node)

    def sources(self) -> dict[str, dict[str, Any]]:
        """Return the settings of each source that is no seed or model."""
        nodes = {node.table.name: node for node in reversed(self._source_nodes())}
        return {
            name: self.secrets.hidden(
                self.checks.added(source_settings(nodes[name], self._reading), nodes[name]), Position(nodes[name].path)
            )
            for name in self._loader.sources
        }

    def source_names(self) -> dict[str, Any]:
        """Return the table of each `source(...)` whose two arguments are not its schema and its name."""
        named: dict[str, Any] = {}
        for node in reversed(self._source_nodes()):
            table, call = node.table, ".".join(node.fqn[-2:])
            if table.event_time and self._has_batches:
                named[call] = {"table": table.name, "event_time": table.event_time}
            elif table.name != call:
                named[call] = table.name
        return dict(sorted(named.items()))

    def _source_nodes(self) -> list[DbtNode]:
        return [node for node in self._reading.nodes if node.kind == "source" and node.table.is_enabled]

    def _model(self, node: DbtNode, loaded: Model) -> ConvertedModel:
        if node.kind == "operation":
            hooks = (hook.strip().rstrip(";") for hook in node.config.get("hooks"))
            script = {"materialized": "script", "depends_on": list(loaded.settings.depends_on)}
            return self._converted(node, "\n;\n".join(hooks), script)
        try:
            if node.problems or any(each.severity == "error" for each in unknown_configs(node, self._reading)):
                return self._disabled(node)
            settings = model_settings(node, self._reading)
        except HeadwaterError:
            # Its error is listed. Built without that config, it would be another table than dbt's.
            return self._disabled(node)
        if node.kind == "seed":
            kept = loaded.settings.columns
            settings["columns"] = {name: each for name, each in settings.get("columns", {}).items() if name in kept}
        elif settings.get("materialized") == "view":
            del settings["materialized"]
        settings["depends_on"] = list(loaded.settings.depends_on)
        return self._converted(node, plain_template(node, self._reading), self.checks.added(settings, node))

    def _disabled(self, node: DbtNode) -> ConvertedModel:
        """Return a model that is not built. Its calls of `config` stay, for whoever enables it."""
        return self._converted(node, plain_template(node, self._reading, keeps_config=True), {"enabled": False})

    def _converted(self, node: DbtNode, template: str, settings: dict[str, Any]) -> ConvertedModel:
        path, at = self._path(node), Position(node.path)
        settings = self.secrets.out_of_settings(settings, at)
        if node.kind == "source":
            template, is_same = self.secrets.out_of_template(template, at)
            settings |= {} if is_same else {"enabled": False}
        texts = (template, *settings.get("pre_sql", ()), *settings.get("post_sql", ()))
        # In our own Jinja, any table that has been written is incremental, and `this` is the stored table's name.
        is_whole = node.materialized != "incremental" or node.config.get("full_refresh")
        dialect = self._reading.scope.dialect
        differs = any(
            needs_dbt(text) or (is_whole and "is_incremental" in text) or has_this_as_text(text, dialect)
            for text in texts
        )
        is_live = settings.get("enabled") is not False and (node.is_python or differs)
        self._has_templates |= is_live
        if identity := self._identity(node, path, is_live=is_live):
            settings["meta"] = settings.get("meta", {}) | {"dbt": self.secrets.hidden(identity, at)}
        table, body = node.table, self._root / node.path if node.kind == "seed" else template
        if node.is_python:
            body = decorated(node, {"schema": table.schema, "name": table.identifier} | without_empty(settings))
        return ConvertedModel(table.schema, table.identifier, path, body, settings)

    def _identity(self, node: DbtNode, path: str, *, is_live: bool) -> dict[str, Any]:
        """Return what templates have to know of a node, where its file and its settings do not say it."""
        reading, is_seen = self._reading, is_live or self._is_graph_read
        # A macro may be told which config to read.
        named = set(_QUOTED_WORD.findall(plain_template(node, reading))) if is_live else set()
        named |= self._words_of_readers
        read = [key for key in node.config.values if is_seen and (key in named or reading.may_read_config(key, node))]
        read += ["event_time"] * self._has_batches + ["full_refresh"] * (node.config.get("full_refresh") is True)
        config = {key: node.config.get(key) for key in read if key not in _IN_OUR_SETTINGS}
        if is_seen and node.kind == "snapshot":
            config["materialized"] = "snapshot"
        types = {each.text("name"): each.text("data_type") for each in node.properties.mappings("columns")}
        reads_columns = is_live and (self._macros_read_columns or _READS_COLUMNS.search(node.template))
        is_model = node.kind != "operation" and node.kind != "source"
        return without_empty(
            {
                "package": node.package if node.package != reading.scope.root.name else None,
                "name": node.name if is_model and node.name != posixpath.basename(path).rpartition(".")[0] else None,
                "version": node.version,
                "is_latest": None if node.is_latest or node.version is None else False,
                "config": without_empty(config),
                "data_types": without_empty(types) if reads_columns or self._is_graph_read else None,
            }
        )

    def _path(self, node: DbtNode) -> str:
        """Keep a file's folders. A package's files go under its name, and what had no file of its own gets one."""
        top, ending = ("seeds", "csv") if node.kind == "seed" else ("models", "py" if node.is_python else "sql")
        folders = {"snapshot": ["snapshots"], "operation": ["hooks"], "source": ["sources"], "test": ["tests"]}.get(
            node.kind, node.inner.split("/")[:-1]
        )
        is_packaged = node.package != self._reading.scope.root.name and node.kind != "operation"
        has_file = node.kind in ("model", "seed")
        stem = posixpath.basename(node.inner).rpartition(".")[0] if has_file else file_name(node.name)
        start = "/".join([top, *[node.package] * is_packaged, *folders, stem])
        path = next(
            path
            for number in range(1, len(self._paths) + 2)
            if (path := f"{start}{f'_{number}' * (number > 1)}.{ending}").lower() not in self._paths
        )
        self._paths.add(path.lower())
        return path

    def _report_problem(self, problem: Problem) -> None:
        position = problem.position or Position(self._reading.scope.root.settings.file)
        if problem.severity == "warning":
            self._report.note(problem.message, position, problem.hint)
        elif problem.code != "undefined_variable" or not self._is_rendered_later(problem):
            self._report.unconverted(problem.message, position, problem.hint or "mend it, and import again")

    def _is_rendered_later(self, problem: Problem) -> bool:
        """Tell whether a problem arose in a query, which stays a template, and not in a config, which does not."""
        node = self._loader.nodes.get(str(problem.model).lower())
        return node is not None and not node.problems
