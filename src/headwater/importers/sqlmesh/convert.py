"""Reads a SQLMesh project and gives ours. None of its Python or Jinja is run."""

from __future__ import annotations

import posixpath
import re
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify

from headwater.errors import HeadwaterError, Position, error
from headwater.importers.converted import ConvertedModel, ConvertedProject, Options, Report, file_name
from headwater.importers.seed_survey import UNREADABLE, survey_csv
from headwater.importers.sqlmesh import models, times
from headwater.importers.sqlmesh.audits import Audits
from headwater.importers.sqlmesh.config import SqlMeshSettings, read_settings
from headwater.importers.sqlmesh.load import Loader
from headwater.importers.sqlmesh.models import SqlMeshModel
from headwater.importers.sqlmesh.pieces import items, tree_of, written
from headwater.importers.sqlmesh.seeds import seed_file, seed_settings
from headwater.importers.sqlmesh.unit_tests import unit_test
from headwater.importers.validate import valid_settings
from headwater.project.settings.forms import is_sql_type
from headwater.project.source_yaml import Located, as_list, without_empty, yaml_mapping, yaml_value
from headwater.project.text_files import read_text
from headwater.sql.columns import spellings
from headwater.sql.parsing.parser import dialect_named

_OF_SOURCES = ("name", "description", "gateway", "columns", "column_descriptions", "audits", "tags", "dialect", "start")
_SOURCE_META = ("owner", "cron", "grain", "grains")


def convert(folder: Path, options: Options, report: Report) -> ConvertedProject:
    return _Conversion(folder, read_settings(folder, options, report), report).project()


class _Conversion:
    """Converts one project. Some macros need the columns of other models, so models are converted on demand."""

    def __init__(self, root: Path, settings: SqlMeshSettings, report: Report) -> None:
        self._root, self._settings, self._report = root, settings, report
        self._loader = Loader(root, settings, self._columns_of, report)
        self._audits = Audits(settings.dialect, self._loader.expander, report)
        self._models: dict[str, SqlMeshModel] = {}
        self._sources: dict[str, dict[str, Any]] = {}
        self._statements: dict[str, tuple[list[str], str, list[str]]] = {}
        self._columns: dict[str, list[str]] = {}
        self._paths: set[str] = set()
        self._cron = settings.defaults.text("cron") or "@daily"

    def project(self) -> ConvertedProject:
        loader, report = self._loader, self._report
        loader.report_python()
        for audit in loader.audits():
            self._audits.define(audit)
        self._read_external_models()
        for model in loader.models():
            name = self._named(".".join(model.parts))
            if self._models.setdefault(name, model) is not model:
                report.unconverted(f"a second model is named {name}", model.block.position("name"), "rename one")
        converted: dict[str, ConvertedModel] = {}
        for name, model in self._models.items():
            with report.catching(Position(model.file.path)):
                if model.kind.name == "external":
                    self._sources[name] = without_empty(self._described(name, model, "", models.declared_types(model)))
                else:
                    converted[name] = self._seed(name, model) if model.kind.name == "seed" else self._query(name, model)
        self._add_standalone_audits(converted)
        self._audits.note_unused()
        files: dict[str, str | dict[str, Any]] = {**loader.macro_files, **self._audits.files, **self._tests(converted)}
        everything = self._with_scripts(converted)
        text = str([files, self._sources, *((resource.body, resource.settings) for resource in everything)])
        if times.MACRO_CALL.search(text):
            files[times.MACROS_PATH] = times.MACROS + str(files.get(times.MACROS_PATH, ""))
        return ConvertedProject(self._config(bool(re.search(r"\{[{%][^}]*\bgateway\b", text))), everything, files)

    def _config(self, reads_gateway: bool) -> dict[str, Any]:
        def used(variables: dict[str, Any]) -> dict[str, Any]:
            return {name: value for name, value in variables.items() if reads_gateway or name != "gateway"}

        settings = self._settings
        engines = {connection["type"] for connection in settings.connections.values()}
        schedule = valid_settings({"schedule": self._cron}, settings.defaults.position("cron"), self._report)
        return {
            "name": file_name(settings.document.text("project") or self._root.resolve().name),
            "dialect": None if engines == {settings.dialect} else settings.dialect,
            "default_env": settings.document.get("default_target_environment"),
            "connections": settings.connections,
            "vars": used(settings.variables),
            "environments": {
                n: without_empty(environment | {"vars": used(environment["vars"])})
                for n, environment in settings.environments.items()
            },
            "defaults": without_empty({".": schedule}),
            "sources": {
                name: source
                for name, source in self._sources.items()
                if name not in self._models or self._models[name].kind.name == "external"
            },
        }

    def _named(self, written_name: str) -> str:
        """Return our name for a table: without its database and its quotes."""
        return ".".join(["main", *re.sub(r'["`]', "", written_name).lower().split(".")][-2:])

    def _statements_of(self, name: str) -> tuple[list[str], str, list[str]]:
        if name not in self._statements:
            self._statements[name] = [], "", []  # A model that needs its own columns finds none.
            self._statements[name] = models.statements(self._models[name])
        return self._statements[name]

    def _columns_of(self, table: str) -> list[str]:
        name = self._named(table)
        if name not in self._columns:
            self._columns[name] = []
            self._columns[name] = [each.lower() for each in self._found_columns(name)]
        if not self._columns[name] or {"*", ""} & set(self._columns[name]):
            raise error(f"the columns of {table} are not known", hint="list them, or declare them and import again")
        return self._columns[name]

    def _found_columns(self, name: str) -> list[str]:
        if (model := self._models.get(name)) is None:
            return list(self._sources.get(name, {}).get("columns", ()))
        if declared := models.declared_types(model):
            return list(declared)
        if model.kind.name == "seed":
            separator = model.kind.arguments.mapping("csv_settings").text("delimiter") or ","
            with suppress(*UNREADABLE):
                return list(
                    survey_csv(seed_file(self._root, model.file.path, model.kind.arguments), separator, bool).forms
                )
        found = self._selected_columns(name, model)
        added = [model.kind.arguments.text(f"valid_{end}_name") or f"valid_{end}" for end in ("from", "to")]
        return [*found, *added] if found and model.kind.name.startswith("scd") else found

    def _selected_columns(self, name: str, model: SqlMeshModel) -> list[str]:
        self._statements_of(name)  # For its `@DEF`s.
        sql = model.expander.as_of_now(model.file.query)
        tree = None if "{%" in sql else tree_of(models.without_jinja(sql), model.dialect)
        if isinstance(tree, exp.Query) and tree.is_star:
            tree = self._with_stars_expanded(tree, model.dialect)
        return tree.named_selects if isinstance(tree, exp.Query) else []

    def _as_declared(self, name: str, model: SqlMeshModel, query: str) -> str:
        """Give a query just the model's declared `columns`: by name for a table, and by position for a view."""
        declared, selected = list(models.declared_types(model)), list[str]()
        with suppress(HeadwaterError):
            selected = self._selected_columns(name, model) if declared else []
        if model.kind.name.startswith("scd"):
            declared = [column for column in declared if column in spellings(selected)]
        if not selected or {"*", ""} & set(selected) or [*map(str.lower, declared)] == [*map(str.lower, selected)]:
            return query
        quoted = model.expander.caller.name
        items = [quoted(column.lower()) for column in declared]
        if model.kind.name == "view" and len(declared) == len(selected):
            items = [f"{quoted(column.lower())} AS {item}" for column, item in zip(selected, items, strict=True)]
        return f"SELECT {', '.join(items)} FROM (\n{query}\n) AS undeclared"

    def _with_stars_expanded(self, tree: exp.Query, dialect: str) -> exp.Expr | None:
        schema: dict[str, Any] = {}
        for table in tree.find_all(exp.Table):
            table.set("catalog", None)
            name = self._named(f"{table.db}.{table.name}")
            if table.db and (name in self._models or name in self._sources):
                schema.setdefault(table.db, {})[table.name] = dict.fromkeys(self._columns_of(name), "unknown")
        with suppress(SqlglotError):
            return qualify(tree, dialect=dialect_named(dialect), schema=schema, validate_qualify_columns=False)
        return None

    def _described(self, name: str, model: SqlMeshModel, query: str, types: dict[str, str]) -> dict[str, Any]:
        settings = models.documentation(model, query, self._report)
        described = {column.lower(): (column, each) for column, each in settings["columns"].items()}
        typed = {
            column: without_empty({"type": each}) | described.pop(column.lower(), ("", {}))[1]
            for column, each in types.items()
        }
        defaults = self._settings.defaults
        shared = [self._loader.pieces(name, defaults.position("audits")) for name in defaults.names("audits")]
        calls = [*filter(None, shared), *items(model.block.get("audits", []))]
        checks = self._audits.checks(calls, name, model.expander, model.file.audits)
        return settings | {"columns": without_empty(typed | dict(described.values())), "checks": checks}

    def _seed(self, name: str, model: SqlMeshModel) -> ConvertedModel:
        arguments, report = model.kind.arguments, self._report
        file = seed_file(self._root, model.file.path, arguments)
        report.report_unread(
            arguments, ("path", "batch_size", "csv_settings", "on_destructive_change", "on_additive_change")
        )
        before, _, after = self._statements_of(name)
        if before or after:
            report.unconverted(
                "a seed has no hooks", model.block.position(), "move them to a model that reads the seed"
            )
        loading = seed_settings(
            file, arguments.mapping("csv_settings"), models.declared_types(model), model.dialect, report
        )
        types = {column: each.get("type", "") for column, each in loading.pop("columns").items()}
        return self._converted(
            model, file, models.with_grains(self._described(name, model, "", types), model) | loading
        )

    def _query(self, name: str, model: SqlMeshModel) -> ConvertedModel:
        before, query, after = self._statements_of(name)
        settings = models.write_settings(model, before, query, after, self._report)
        # SQLMesh casts no column of a view.
        types = {} if model.kind.name == "view" else models.declared_types(model)
        settings |= self._described(name, model, query, types)
        settings = models.with_grains(settings, model)
        cron = model.values.text("cron")
        settings |= {
            "schedule": None if cron == self._cron else cron,
            "dialect": None if model.dialect == self._settings.dialect else model.dialect,
            "depends_on": [self._named(name) for name in model.values.names("depends_on")],
        }
        return self._converted(model, self._as_declared(name, model, query), settings)

    def _converted(self, model: SqlMeshModel, body: str | Path, settings: dict[str, Any]) -> ConvertedModel:
        *database, schema, table = model.parts if model.parts[1:] else ["main", *model.parts]
        gateway, position, is_seed = model.values.text("gateway"), model.block.position("name"), isinstance(body, Path)
        if database and database[0].lower() != self._settings.database.lower():
            settings["database"] = database[0]
        if gateway and gateway.lower() != self._settings.gateway.lower():
            settings["connection"] = gateway
        if "__" in schema:
            self._report.unconverted(
                f"the schema `{schema}` has two underscores in a row", position, "set another `schema`"
            )
        top, ending = ("seeds", "csv") if is_seed else ("models", "sql")
        folder = "" if is_seed or model.blueprint else posixpath.dirname(model.file.path.removeprefix("models/"))
        folders = chain([folder or file_name(schema)], (f"{file_name(schema)}/{number}" for number in count(2)))
        path = next(p for folder in folders if (p := f"{top}/{folder}/{file_name(table)}.{ending}") not in self._paths)
        self._paths.add(path)
        return ConvertedModel(
            schema, table, path, body, valid_settings(settings, position, self._report, is_seed=is_seed)
        )

    def _read_external_models(self) -> None:
        paths = [each for each in ("schema.yaml", "external_models.yaml") if (self._root / each).is_file()]
        for path in (*paths[-1:], *(path for path, _ in self._loader.texts("external_models", ".yaml", ".yml"))):
            with self._report.catching(Position(path)):
                for entry in as_list(yaml_value(read_text(self._root, path), path)):
                    if not isinstance(entry, Located) or not entry.text("name"):
                        raise error("this file must be a list of tables, each with its `name`")
                    if entry.text("gateway").lower() in ("", self._settings.gateway.lower()):
                        self._sources[self._named(entry.text("name"))] = self._source(entry)
                    else:
                        self._report.note("this table is for another gateway, so it is left out", entry.position())

    def _source(self, entry: Located) -> dict[str, Any]:
        self._report.report_unread(entry, (*_OF_SOURCES, *_SOURCE_META))
        calls, descriptions = [], entry.mapping("column_descriptions")
        for audit in entry.mappings("audits"):
            arguments = ", ".join(f"{key} := {value}" for key, value in audit.items() if key != "name")
            calls.append(self._loader.pieces(f"{audit.text('name')}({arguments})", audit.position()))
        expander = self._loader.expander({}, self._report)
        columns = {
            name: without_empty(
                {"type": str(type_) if is_sql_type(str(type_)) else None, "description": descriptions.text(name)}
            )
            for name, type_ in entry.mapping("columns").items()
        }
        return without_empty(
            {
                "description": entry.text("description"),
                "tags": entry.names("tags"),
                "meta": without_empty({key: entry.get(key) for key in _SOURCE_META}),
                "columns": columns,
                "checks": self._audits.checks(calls, self._named(entry.text("name")), expander, []),
            }
        )

    def _add_standalone_audits(self, converted: dict[str, ConvertedModel]) -> None:
        """Turn each standalone audit into a check, which only warns, of the first model that it reads."""
        for audit in self._audits.standalone():
            with self._report.catching(audit.properties.position()):
                names = re.findall(
                    r"""[\w"`]+(?:\.[\w"`]+)+""", written([p for statement in audit.statements for p in statement])
                )
                name = next((each for each in map(self._named, names) if each in converted), None)
                check = self._audits.own(audit, {}, False)
                if name is None:
                    raise error(
                        "this audit is in checks/, and no model has it", hint="list it under a model's `checks`"
                    )
                settings = converted[name].settings
                settings["checks"] = [*settings.get("checks", ()), *filter(None, [check])]

    def _tests(self, converted: dict[str, ConvertedModel]) -> dict[str, dict[str, Any]]:
        files: dict[str, dict[str, Any]] = {}
        settings = {name: model.settings for name, model in converted.items()}
        for path, text in self._loader.texts("tests", ".yaml", ".yml"):
            with self._report.catching(Position(path)):
                document = yaml_mapping(text, path) if posixpath.basename(path).startswith("test") else Located()
                for name in document:
                    with self._report.catching(document.position(name)):
                        test = unit_test(document.mapping(name), self._root, self._named, settings, self._report)
                        files.setdefault(f"{path.rpartition('.')[0]}.yml", {})[name] = test
        return files

    def _with_scripts(self, converted: dict[str, ConvertedModel]) -> tuple[ConvertedModel, ...]:
        """Add `before_all` as a script that every query waits for, and `after_all` as one that waits for all."""
        document, everything = self._settings.document, list(converted.values())
        for key in filter(document.get, ("before_all", "after_all")):
            with self._report.catching(position := document.position(key)):
                expander = self._loader.expander({}, self._report)
                statements = (expander.sql(self._loader.pieces(name, position)) for name in document.names(key))
                sql = "\n\n".join(f"{statement.removesuffix(';')};" for statement in statements if statement)
                settings: dict[str, Any] = {"materialized": "script"}
                if key == "after_all":
                    settings["depends_on"] = [n for n, model in converted.items() if "enabled" not in model.settings]
                elif sql:
                    everything = [_waiting(resource, "hooks.before_all") for resource in everything]
                everything += [ConvertedModel("hooks", key, f"models/hooks/{key}.sql", sql, settings)] if sql else []
        return tuple(everything)


def _waiting(model: ConvertedModel, parent: str) -> ConvertedModel:
    waits = {"depends_on": [*model.settings.get("depends_on", ()), parent]}
    return model if isinstance(model.body, Path) else replace(model, settings=model.settings | waits)
