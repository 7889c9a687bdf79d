"""Reads a Starlake project and gives ours. None of its Jinja or Python is run."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from headwater.errors import Position, error
from headwater.importers.connections import is_environment_name, report_as_notes
from headwater.importers.converted import ConvertedModel, ConvertedProject, Options, Report, file_name
from headwater.importers.jinja_code import names_in
from headwater.importers.starlake import tasks
from headwater.importers.starlake.application import converted_connection, is_files
from headwater.importers.starlake.expectations import Expectations
from headwater.importers.starlake.metadata import YAML, Metadata, in_our_jinja
from headwater.importers.starlake.unit_tests import unit_test_files
from headwater.importers.validate import unknown_names, valid_settings
from headwater.project.dbt.files.blocks import named_blocks
from headwater.project.dbt.files.scope import dialect_of
from headwater.project.source_yaml import Located, located, without_empty
from headwater.project.text_files import read_text
from headwater.sql.template_tags import find_tags
from headwater.sql.tokens.lexer import replace_in_code

_OF_APPLICATION = ("connectionRef", "connections", "expectations", "schedulePresets", "timezone")
_PRESETS = ("hourly", "daily", "weekly", "monthly", "yearly")
_LEFT_TO_STARLAKE = {
    "extract": ("extraction is left out", "keep it in Starlake, or read the database through a `connection`"),
    "tests/load": ("tests of loading are left out", "keep them in Starlake"),
}
_LOADING = "keep loading them with Starlake, or give each source a `path`"


def convert(folder: Path, options: Options, report: Report) -> ConvertedProject:
    return _Conversion(Metadata(folder, options.target, report), options.target, report).project()


class _Conversion:
    def __init__(self, metadata: Metadata, environment: str | None, report: Report) -> None:
        self._metadata, self._environment, self._report = metadata, environment, report
        self._application = metadata.read(metadata.path(f"application{YAML}"), "application")
        self._default = self._application.text("connectionRef") or next(
            iter(self._application.mapping("connections")), ""
        )
        self._connections: dict[str, dict[str, Any] | None] = {}
        self._engine = self._engine_of(self._default, self._application.position("connectionRef"))
        stops = self._application.mapping("expectations").text("failOnError").lower() == "true"
        self._expectations = Expectations(list(self._texts("expectations", ".j2").values()), stops, report)
        self._macros = self._texts("macros", ".j2") | {
            path: text for path, text in self._texts("transform", ".j2").items() if not path.endswith(".sql.j2")
        }
        self._known = {
            *metadata.variables,
            *(block.name for text in self._macros.values() for block in named_blocks(text)),
        }
        self._types: dict[str, str] = {}
        self._sources: dict[str, dict[str, Any]] = {}

    def project(self) -> ConvertedProject:
        metadata, report = self._metadata, self._report
        self._read_sources()
        models: dict[str, ConvertedModel] = {}
        names: dict[str, str] = {}
        for key, (task, path) in self._tasks().items():
            with report.catching(task.position()):
                model = self._model(key, task, path)
                if (name := f"{model.schema}.{model.table}") in models:
                    raise error(f"a second task writes {name}", hint="join the two with UNION ALL")
                models[name], names[key] = model, name
        files: dict[str, str | dict[str, Any]] = {
            **self._expectations.files,
            **unit_test_files(metadata, names, report),
        }
        for path, text in self._macros.items():
            files[f"macros/{path.removeprefix(metadata.path('macros') + '/')}"] = self._template(text, Position(path))
        self._report_the_rest()
        texts = [*map(str, files.values()), *(f"{model.body} {model.settings}" for model in models.values())]
        used = {word for text in texts for tag in find_tags(text) for word in names_in(tag.code)}
        environments = self._environments(used)
        transpiled = self._application.mapping("connections").mapping(self._default).text("_transpileDialect")
        config = {
            "name": file_name(metadata.root.resolve().name),
            "dialect": dialect_of(transpiled.lower()) if transpiled else None,
            "timezone": self._application.text("timezone"),
            "connections": self._all_connections(),
            "vars": {name: value for name, value in metadata.variables.items() if name in used},
            "environments": environments,
            "sources": {name: source for name, source in self._sources.items() if name not in models},
        }
        return ConvertedProject(config, tuple(models.values()), files)

    def _all_connections(self) -> dict[str, Any]:
        """Return the connections.

        The first is the default, so a new DuckDB file stands in for one that was not converted.
        """
        stand_in = (
            {} if self._connections.get(self._default) else {"stand_in": {"type": "duckdb", "path": "warehouse.duckdb"}}
        )
        return stand_in | without_empty(self._connections)

    def _texts(self, folder: str, *extensions: str) -> dict[str, str]:
        texts = {}
        for path in self._metadata.files(folder, *extensions):
            with self._report.catching(Position(path)):
                texts[path] = read_text(self._metadata.root, path)
        return texts

    def _engine_of(self, name: str, position: Position) -> str:
        """Return a connection's engine. The connection is converted when something first uses it."""
        written = self._application.mapping("connections")
        if name not in self._connections and name in written:
            self._connections[name] = converted_connection(name, written.mapping(name), self._report)
        elif name not in written:
            hint = "import again with --target and the name of an env file, or set `connections` in headwater.yml"
            self._report.unconverted(f"there is no connection `{name}`", position, hint)
        return str((self._connections.get(name) or {}).get("type", "duckdb"))

    def _environments(self, used: set[str]) -> dict[str, Any]:
        metadata, environments = self._metadata, {}
        for name in metadata.environments:
            ours, variables, others = name.lower(), metadata.variables_in(name), Report()
            if name == self._environment:
                continue
            if not is_environment_name(ours):
                position = Position(metadata.path(f"env.{name}{YAML}"))
                self._report.note(
                    f"the environment {name} is left out", position, f"import with --target {name} to build it"
                )
                continue
            application = metadata.read(metadata.path(f"application{YAML}"), "application", variables)
            wanted = application.text("connectionRef") or self._default
            entry = application.mapping("connections").mapping(wanted)
            connection = converted_connection(wanted, entry, others) if entry else None
            report_as_notes(others, self._report)
            label = wanted if self._connections.get(wanted, connection) == connection else f"{wanted}_{ours}"
            self._connections.setdefault(label, connection)
            changed = {
                key: variable
                for key, variable in variables.items()
                if key in used and variable != metadata.variables.get(key)
            }
            environments[ours] = without_empty(
                {"connection": label if connection and label != self._default else None, "vars": changed}
            )
        return without_empty(environments)

    def _tasks(self) -> dict[str, tuple[Located, str | None]]:
        """Return the tasks by `domain/name`, each with the path of its SQL."""
        folders: dict[str, set[str]] = defaultdict(set)
        for path in self._metadata.files("transform", ".sql", ".j2", ".py", ".yml"):
            folders[posixpath.dirname(path)].add(path)
        found: dict[str, tuple[Located, str | None]] = {}
        for folder, paths in folders.items():
            with self._report.catching(Position(folder)):
                found |= self._tasks_in(folder, paths)
        return found

    def _tasks_in(self, folder: str, paths: set[str]) -> dict[str, tuple[Located, str | None]]:
        """Return the tasks of one folder.

        A task is written in the folder's `_config`, in a YAML file of its own, or is just a file of SQL.
        """
        metadata, report, domain = self._metadata, self._report, posixpath.basename(folder)
        job = metadata.read(f"{folder}/_config{YAML}", "transform")
        report.report_unread(job, ("name", "default", "tasks", "comment"))
        if job.get("comment"):
            report.note("the comment on a folder of transforms has no place", job.position("comment"))
        default = job.mapping("default")
        default.setdefault("domain", job.text("name") or domain)
        inline = {entry.text("name") or entry.text("table"): entry for entry in job.mappings("tasks")}
        stems = (re.fullmatch(r"(.+?)\.(sql|sql\.j2|py|sl\.yml)", posixpath.basename(path)) for path in paths)
        found = {}
        for name in sorted({*inline, *(stem[1] for stem in stems if stem)} - {"_config"}):
            stem = f"{folder}/{name}"
            with report.catching(Position(stem + YAML)):
                sql = next((stem + ending for ending in (".sql", ".sql.j2", ".py") if stem + ending in paths), None)
                own = metadata.read(stem + YAML, "task") if stem + YAML in paths else None
                task = own or inline.get(name) or located({}, Position(sql or folder, 1))
                report.report_unread(default, tasks.KEYS, tasks.CURES)
                report.report_unread(task, tasks.KEYS, tasks.CURES)
                found[f"{domain}/{name}"] = tasks.over_default(task, default), sql
        return found

    def _template(self, text: str, start: Position) -> str:
        sql = in_our_jinja(text)
        for name, position in unknown_names(sql, self._known, start, self._report).items():
            hint = "set it in the environment, or under `vars`"
            if name.lower().startswith("sl_"):
                self._report.unconverted(f"`{name}` has no equal", position, hint)
            else:
                self._report.note(f"no env file has `{name}`, so it is an environment variable", position, hint)
        return sql

    def _model(self, key: str, task: Located, path: str | None) -> ConvertedModel:
        report = self._report
        if path and path.endswith(".py"):
            raise error("a Python task is left out", Position(path), tasks.CURES["python"])
        if not path and not task.text("sql"):
            raise error("this task has no SQL", hint="put its query beside it, and import again")
        text = read_text(self._metadata.root, path) if path else task.text("sql")
        sql = self._template(text, Position(path) if path else task.position("sql"))
        schema, table = task.text("domain"), task.text("table") or key.partition("/")[2]
        if not re.fullmatch(r"[^.$]+\.[^.$]+", name := f"{schema}.{table}"):
            raise error(
                f"this task is left out: `{name}` is no name", hint="set its variables in env.sl.yml, and import again"
            )
        settings = self._settings(task, name)
        if task.text("parseSQL").lower() == "false":
            # A script may not write a model, so the table that it makes is a source.
            about = {key: settings.pop(key, None) for key in ("description", "columns", "checks")}
            self._sources[name], table = without_empty(about), f"{table}_script"
            sql = ";\n".join(
                each.strip().removesuffix(";") for each in (*settings.pop("pre_sql"), sql, *settings.pop("post_sql"))
            )
            for lost in filter(task.get, ("acl", "rls", "sink", "primaryKey", "freshness")):
                report.unconverted(f"a script has no `{lost}`", task.position(lost), "do it in the script's SQL")
            settings = {"materialized": "script"} | {
                k: settings[k] for k in ("tags", "schedule", "timeout", "connection")
            }
        elif any({"sl_start_date", "sl_end_date"} & names_in(tag.code) - self._known for tag in find_tags(sql)):
            settings |= tasks.interval_settings(task, settings, report)
        path = f"models/{file_name(schema)}/{file_name(table)}.sql"
        return ConvertedModel(schema, table, path, sql, valid_settings(settings, task.position(), report))

    def _settings(self, task: Located, name: str) -> dict[str, Any]:
        report, sink = self._report, task.mapping("sink")
        runs_on = task.text("connectionRef") or self._default
        stored_on = sink.text("connectionRef") or runs_on
        is_on_files = is_files(self._application.mapping("connections").mapping(stored_on))
        export = tasks.export_settings(task, name, is_on_files, report)
        if export and is_on_files and stored_on != runs_on:
            export, stored_on = export | {"only": True}, runs_on
        engine = self._engine
        for each in dict.fromkeys((runs_on, stored_on)):
            engine = self._engine if each == self._default else self._engine_of(each, task.position("connectionRef"))
        access, schedule = tasks.access_settings(task, engine, report), task.text("schedule")
        presets = {preset: f"@{preset}" for preset in _PRESETS} | self._application.mapping("schedulePresets")
        settings = {
            "database": task.text("database"),
            "description": task.text("comment"),
            "tags": list(dict.fromkeys(task.names("tags"))),
            **tasks.table_settings(task, report),
            "connection": None if runs_on == self._default else runs_on,
            "sink": None if stored_on == runs_on else stored_on,
            "export": export,
            "schedule": presets.get(schedule, schedule),
            "timeout": tasks.timeout(task),
            "freshness": tasks.freshness(task, report),
            "pre_sql": [self._template(name, task.position("presql")) for name in task.names("presql")],
            "post_sql": [self._template(name, task.position("postsql")) for name in task.names("postsql")],
            **access,
            "meta": access["meta"] | without_empty({"dag": task.text("dagRef")}),
            "columns": tasks.columns(task, engine, self._types, report, of_source=False),
            "checks": self._expectations.checks(task, name),
        }
        for key in ("pre_sql", "post_sql"):
            own = rf"(?<![\w.]){re.escape(name)}(?![\w.])"
            settings[key] = [replace_in_code(own, "{{ this }}", hook) for hook in settings[key]]
        return settings

    def _read_sources(self) -> None:
        metadata, report = self._metadata, self._report
        for path in metadata.files("types", ".yml"):
            with report.catching(Position(path)):
                self._types |= {
                    each.text("name"): each.text("primitiveType") for each in metadata.entries(path, "types")
                }
        for kind in ("load", "external"):
            for path in metadata.files(kind, ".yml"):
                folder, _, file = path.rpartition("/")
                with report.catching(Position(path)):
                    if (file == f"_config{YAML}" and kind == "external") or not file.endswith(YAML):
                        continue
                    config = f"{folder}/_config{YAML}"
                    domain = metadata.entries(config, "load")[:1] or [Located()]
                    schema = domain[0].text("rename") or domain[0].text("name") or posixpath.basename(folder)
                    if kind == "load":
                        position = Position(config if domain[0] else folder)
                        report.unconverted(
                            f"the tables of `{schema}` are sources, and are not loaded", position, _LOADING
                        )
                    for table in domain[0].mappings("tables") if path == config else metadata.entries(path, "table"):
                        name = f"{schema}.{table.text('rename') or table.text('name') or file.removesuffix(YAML)}"
                        columns = tasks.columns(table, self._engine, self._types, report, of_source=True)
                        about = {"description": table.text("comment"), "tags": table.names("tags"), "columns": columns}
                        self._sources[name] = without_empty(about | {"checks": self._expectations.checks(table, name)})

    def _report_the_rest(self) -> None:
        metadata, report = self._metadata, self._report
        for key in self._application.keys() - _OF_APPLICATION:
            report.note(f"`{key}` is about how Starlake itself works, and is left out", self._application.position(key))
        for folder, (message, hint) in _LEFT_TO_STARLAKE.items():
            if metadata.files(folder, ".yml", ".csv", ".json"):
                report.unconverted(message, Position(metadata.path(folder)), hint)
        if metadata.files("dags", ".yml"):
            report.note(
                "the settings of DAGs are left out", Position(metadata.path("dags")), "schedule `headwater run`"
            )
        with report.catching(Position(path := metadata.path(f"refs{YAML}"))):
            for each in metadata.entries(path, "refs"):
                report.unconverted(
                    "a rule that renames tables has no equal", each.position(), "write the full names in the SQL"
                )
