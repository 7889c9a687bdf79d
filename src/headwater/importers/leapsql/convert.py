"""Reads a LeapSQL project and gives ours. None of its Starlark is run."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from headwater.errors import Position, error
from headwater.importers.connections import chosen_name, connection, is_environment_name, report_as_notes
from headwater.importers.converted import (
    ConvertedModel,
    ConvertedProject,
    FromEnvironment,
    Options,
    Report,
    file_name,
)
from headwater.importers.jinja_code import names_in
from headwater.importers.leapsql.starlark import Translator
from headwater.importers.leapsql.templates import GLOBALS, macro_files, template
from headwater.importers.seed_survey import UNREADABLE, survey_csv, type_to_declare
from headwater.importers.validate import unknown_names, valid_settings
from headwater.project.source_yaml import Located, as_list, read_yaml, with_texts, without_empty, yaml_mapping
from headwater.project.text_files import find_files, read_text
from headwater.sql.template_tags import find_tags

_FRONTMATTER = re.compile(r"\s*/\*---[ \t]*\n(.*?)---\*/", re.S)
_DIRECTIVE = re.compile(r"(?m)^[ \t]*--\s*@(config|import)\s*\((.*)\)[ \t]*$")
_KEYS = ("name", "description", "materialized", "unique_key", "schema", "owner", "tags", "tests", "meta")
_OF_PROJECT = ("name", "models_dir", "seeds_dir", "macros_dir", "environment", "environments", "database")
_OF_TARGETS = ("target", "targets", "default_target")
_NEEDLESS = ("version", "state_path", "verbose", "output", "ui")


def convert(folder: Path, options: Options, report: Report) -> ConvertedProject:
    path = next((each for each in ("leapsql.yaml", "leapsql.yml") if (folder / each).is_file()), None)
    if path is None:
        raise error(f"{folder} has no leapsql.yaml", hint="name the folder of a LeapSQL project")
    project = with_texts(read_yaml(folder, path), lambda text, _: FromEnvironment(text) if "${" in text else text)
    report.report_unread(project, (*_OF_PROJECT, *_OF_TARGETS, *_NEEDLESS, "lint"))
    if project.get("lint"):
        report.note("the settings of `lint` are left out", project.position("lint"), "set `rules` in headwater.yml")
    connections, targets = _connections(project, options, report)
    target = next(iter(targets.values()))

    stars = {path: text for path, _, text in _texts(folder, project, "macros", ".star", report)}
    macros, names = macro_files(stars, report)
    seeds = list(_seeds(folder, project, target["type"], report))
    models = []
    for path, inner, text in _texts(folder, project, "models", ".sql", report):
        with report.catching(Position(path)):
            models.append(_model(path, inner, text, names, report))
    models = _with_seeds_qualified(models, seeds)
    reads_target = any("target" in names_in(tag.code) for model in models for tag in find_tags(str(model.body)))
    config = {
        "name": file_name(project.text("name") or folder.resolve().name),
        "connections": connections,
        "vars": {"target": target} if reads_target else {},
        "environments": {
            name: {"connection": name} | ({"vars": {"target": targets[name]}} if reads_target else {})
            for name in list(connections)[1:]
            if is_environment_name(name)
        },
    }
    return ConvertedProject(config, (*seeds, *models), dict(macros))


def _connections(project: Located, options: Options, report: Report) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the connections, and what templates see as `target`. The chosen one is the first of each."""
    shared, environments, named = project.mapping("target"), project.mapping("environments"), project.mapping("targets")
    default = project.text("default_target") or project.text("environment") or next(iter(named), "dev")
    written = {default: shared} | {name: named.mapping(name) for name in named}
    for name in environments:
        entry = environments.mapping(name)
        report.report_unread(entry, ("target", "database"))
        own = entry.mapping("target")
        written[name] = own.with_values({**shared, **without_empty({"database": entry.get("database")}), **own})
    chosen = chosen_name(options.target or default, written, "environment", project.position("environments"))
    connections, targets = dict[str, Any](), {}
    for name in dict.fromkeys((chosen, *written)):
        target, others = written[name], Report()
        target = target.with_values(
            {**without_empty({"database": project.get("database")}), **target, **target.mapping("options")}
        )
        kind = target.text("type").lower() or "duckdb"
        spellings = dict.fromkeys(("type", "schema", "options")) | ({"database": "path"} if kind == "duckdb" else {})
        ours = connection(name, kind, target, spellings, report if name == chosen else others)
        report_as_notes(others, report)
        if ours and (connections or name == chosen):
            connections[name] = ours
        schema = target.get("schema") or ("public" if kind == "postgres" else "main")
        database = (ours or {}).get("database") or (ours or {}).get("path") or ""
        targets[name] = {"name": name, "type": kind, "schema": schema, "database": database}
    return connections, targets


def _paths(root: Path, project: Located, what: str, extension: str) -> Iterator[tuple[str, str]]:
    """Return each file's path from the project's folder, and from the folder of its kind."""
    folder = posixpath.normpath(project.text(f"{what}_dir") or what)
    if folder.startswith(("/", "..")) or not folder.isprintable():
        raise error(f"`{what}_dir` is outside the project", project.position(f"{what}_dir"), "copy that folder into it")
    return ((path, path.removeprefix(f"{folder}/")) for path in find_files(root, folder, [extension]))


def _texts(root: Path, project: Located, what: str, extension: str, report: Report) -> list[tuple[str, str, str]]:
    found = []
    for path, inner in _paths(root, project, what, extension):
        with report.catching(Position(path)):
            found.append((path, inner, read_text(root, path)))
    return found


def _seeds(root: Path, project: Located, dialect: str, report: Report) -> Iterator[ConvertedModel]:
    for path, inner in _paths(root, project, "seeds", ".csv"):
        if "/" in inner:
            report.note("LeapSQL loads no seed in a subfolder, so this is left out", Position(path))
            continue
        try:
            forms = survey_csv(root / path, ",", lambda _: False).forms
        except UNREADABLE as failure:
            report.unconverted(f"this seed cannot be read: {failure}", Position(path), "save it as UTF-8, in seeds/")
            continue
        # DuckDB reads a fraction as a float.
        types = {name: type_to_declare(form, dialect) for name, form in forms.items() if "fraction" in form}
        settings = {"columns": {name: {"type": type_} for name, type_ in types.items() if type_}}
        yield ConvertedModel("main", inner[: -len(".csv")], f"seeds/{inner}", root / path, settings)


def _model(path: str, inner: str, text: str, macros: dict[str, str], report: Report) -> ConvertedModel:
    *folders, table = inner[: -len(".sql")].split("/")
    schema, head = folders[0] if folders else "main", _FRONTMATTER.match(text)
    front = yaml_mapping("\n" * text.count("\n", 0, head.start(1)) + head[1] if head else "", path)
    start = Position(path, text.count("\n", 0, head.end()) + 1 if head else 1)
    sql, parents = text[head.end() if head else 0 :], []
    for kind, arguments in _DIRECTIVE.findall(sql):
        front.update(re.findall(r"(\w+)\s*=\s*'([^']*)'", arguments) if kind == "config" else ())
        parents += re.findall(r"[\w.]+", arguments) if kind == "import" else []
    report.report_unread(front, _KEYS)
    if folders[1:]:
        hint = f"call it {schema}.{table} in the models that read it"
        report.unconverted(f"a name has two parts, so {'.'.join(folders)}.{table} is renamed", Position(path), hint)
    for key, actual in {"name": table, "schema": schema}.items():
        if front.text(key) not in ("", actual):
            report.note(f"`{key}` is left out: the path names the table, in LeapSQL too", front.position(key))
    config = json.loads(json.dumps({"name": table, "materialized": "table", **front}, default=str))
    facts = {"config": config, "this": {"name": table, "schema": schema, "meta": config.get("meta") or {}}}
    sql = template(_DIRECTIVE.sub("\0", sql), start, Translator(GLOBALS | macros, facts), report)
    unknown_names(sql.replace("\0", ""), (), start, report)
    settings = {key: front.get(key) for key in ("description", "owner", "tags", "meta")} | _write(front, report)
    settings |= {"depends_on": parents, "checks": list(_checks(front, report))}
    body = re.sub("\0\n?", "", sql)
    return ConvertedModel(schema, table, f"models/{inner}", body, valid_settings(settings, Position(path, 1), report))


def _write(front: Located, report: Report) -> dict[str, Any]:
    kind, key = (
        front.text("materialized") or "table",
        [n.strip() for e in front.names("unique_key") for n in e.split(",")],
    )
    if kind == "incremental":
        return {"write": {"strategy": "delete_then_insert", "key": key, "null_keys": "distinct"} if key else "append"}
    if key:
        report.note(
            "`unique_key` does nothing but in an incremental model, and is left out", front.position("unique_key")
        )
    return {"materialized": None if kind == "view" else kind}


def _checks(front: Located, report: Report) -> Iterator[dict[str, Any]]:
    if front.get("tests"):
        hint = "give one `severity: warn` to publish all the same"
        report.note(
            "LeapSQL does not run tests; as checks, they keep back a table that fails", front.position("tests"), hint
        )
    for test in as_list(front.get("tests")):
        if not isinstance(test, Located):
            report.unconverted(f"the test `{test}` names no column", front.position("tests"), "write it as a check")
            continue
        report.report_unread(
            test, ("unique", "not_null", "accepted_values"), dict.fromkeys(test, "write it as a check")
        )
        for name in filter(test.get, ("unique", "not_null")):
            given = test.mapping(name)
            yield {name: {"columns": given.names("column") + given.names("columns") if given else test.names(name)}}
        if given := test.mapping("accepted_values"):
            yield {"accepted_values": {"column": given.text("column"), "values": as_list(given.get("values"))}}


def _with_seeds_qualified(models: list[ConvertedModel], seeds: list[ConvertedModel]) -> list[ConvertedModel]:
    """Put the schema before bare names of seeds.

    A bare name is always the seed in LeapSQL, where here a model of that name could be meant.
    """
    shared = {seed.table.lower() for seed in seeds} & {model.table.lower() for model in models}

    def qualified(sql: str) -> str:
        for name in map(re.escape, sorted(shared)):
            if not re.search(rf"(?i)\b{name}\s+as\s*\(", sql):
                sql = re.sub(rf"(?i)\b((?:from|join)\s+)({name})(?![\w.(])", r"\1main.\2", sql)
        return sql

    return [replace(model, body=qualified(str(model.body))) for model in models]
