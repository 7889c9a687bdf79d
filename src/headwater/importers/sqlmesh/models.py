"""One model: its MODEL block to settings, and its statements to a query and hooks."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct
from sqlglot import exp

from headwater.errors import Position, error
from headwater.importers.converted import Report
from headwater.importers.jinja_code import replace_in_tag, verbatim, with_code
from headwater.importers.sqlmesh import kinds, times
from headwater.importers.sqlmesh.column_names import with_casts_named
from headwater.importers.sqlmesh.files import SqlMeshFile, comment_text
from headwater.importers.sqlmesh.macros import Expander
from headwater.importers.sqlmesh.pieces import (
    Piece,
    assignments,
    code,
    items,
    properties,
    read_pieces,
    tree_of,
    unquoted,
    value_of,
    written,
)
from headwater.project.source_yaml import Located, as_list, without_empty
from headwater.sql.template_tags import find_tags, replace_tags
from headwater.sql.tokens.lexer import replace_in_code

_IN_META = ("grain", "grains", "references", "stamp")
_AS_PIECES = ("audits", "columns", "column_descriptions", "grants", "kind", "blueprints")
_READ = {"name", "dialect", "description", "owner", "tags", "depends_on", "gateway", "enabled", *_IN_META, *_AS_PIECES}
_READ |= {"optimize_query", "formatting", "ignored_rules", "time_column_format", "grants_target_layer", *kinds.KEYS}
_CURES = {
    "end": "filter on it in the query",
    "allow_partials": "set `include_current: true` under `incremental`",
    "signals": "have your scheduler wait, and then start `headwater run`",
}


class SqlMeshModel(Struct, frozen=True):
    """A file, or one blueprint of it."""

    file: SqlMeshFile
    block: Located
    """The MODEL block over the defaults, with each value as pieces."""
    values: Located
    kind: kinds.ModelKind
    parts: list[str]
    """Of its name."""
    expander: Expander
    blueprint: dict[str, str]

    @property
    def dialect(self) -> str:
        return self.expander.caller.dialect

    def expanded(self, key: str) -> list[Piece]:
        return _expanded(self.block, key, self.expander)


def _expanded(block: Located, key: str, expander: Expander) -> list[Piece]:
    return code(read_pieces(expander.fixed(block.get(key, [])), expander.caller.dialect, block.position(key)))


def read_model(file: SqlMeshFile, block: Located, expander: Expander, blueprint: dict[str, str]) -> SqlMeshModel:
    values = block.with_values(
        {key: value_of(_expanded(block, key, expander)) for key in block if key not in _AS_PIECES}
    )
    first, *rest = _expanded(block, "kind", expander) or [Piece("word", "view", "", block.position())]
    arguments = properties(rest[0]) if rest else block.with_values({}, "kind")
    for key, pieces in arguments.items():
        is_nested = key == "csv_settings" and pieces
        arguments[key] = _csv_settings(pieces[0]) if is_nested else value_of(pieces)
    for key in ("on_destructive_change", "on_additive_change", "batch_concurrency"):
        if key in values:
            arguments.setdefault(key, values.pop(key))
    name = _expanded(block, "name", expander)
    parts = ".".join(unquoted(each.text) for each in name if each.word != ".").split(".") if name else []
    if not parts or not all(parts) or len(parts) > 3:
        raise error("this model has no name such as `schema.table`", block.position("name"), "give it one")
    return SqlMeshModel(
        file, block, values, kinds.ModelKind(unquoted(first.text).lower(), arguments), parts, expander, blueprint
    )


def _csv_settings(group: Piece) -> Located:
    settings = properties(group)
    return settings.with_values({key: value_of([p for p in each if p.word != "="]) for key, each in settings.items()})


def declared_types(model: SqlMeshModel) -> dict[str, str]:
    return {unquoted(item[0].text): written(item[1:]).strip() for item in items(model.expanded("columns"))}


def statements(model: SqlMeshModel) -> tuple[list[str], str, list[str]]:
    """Return the hooks before, the query with the comments that stood around it, and the hooks after."""
    file, before, after = model.file, list[str](), list[str]()
    is_described = "description" in model.block
    above = [verbatim(each) for each in (*(file.heading if is_described else ()), *file.remarks)]
    below: list[str] = []

    def sort(statement: list[Piece], hooks: list[str], comments: list[str]) -> None:
        sql = _with_blueprint(model.expander.sql(statement), model)
        remarks = [piece.text for piece in statement if piece.kind == "comment"]
        if "".join(sql.split()) == "".join(verbatim("".join(remarks)).split()):
            comments += map(verbatim, remarks)
        else:
            hooks.append(_with_this(sql, model))

    for statement in file.before:
        sort(statement, before, above)
    query = with_casts_named(_with_blueprint(model.expander.sql(file.query), model), model.dialect)
    for statement in file.after:
        sort(statement, after, below)
    return before, "\n".join((*above, query, *below)), after


def _with_blueprint(sql: str, model: SqlMeshModel) -> str:
    def value(found: re.Match[str]) -> str:
        given = model.blueprint.get(found["name"].lower())
        return found["default"] or "none" if given is None else repr(unquoted(given))

    pattern = r"""blueprint_var\(\s*['"](?P<name>\w+)['"]\s*(?:,(?P<default>[^()]*))?\)"""
    return with_code(sql, lambda tag: replace_in_tag(tag, pattern, value))


def _with_this(sql: str, model: SqlMeshModel) -> str:
    """Replace the model's own name by `{{ this }}`. In SQLMesh it means the table that is being written."""
    name = r"\s*\.\s*".join(f'["`]?{re.escape(part)}["`]?' for part in model.parts)
    return replace_in_code(rf"(?<![\w.]){name}(?![\w.])", "{{ this }}", sql, model.dialect) if model.parts[1:] else sql


def without_jinja(sql: str) -> str:
    """Return SQL that is near enough to the template to find its columns and tables."""
    first_branches = re.sub(r"(?s)\{% else %\}.*?\{% endif %\}", "", sql)
    return replace_tags(first_branches, lambda tag: "0" if tag.opening.startswith("{{") else "")


def documentation(model: SqlMeshModel, query: str, report: Report) -> dict[str, Any]:
    values = model.values
    report.report_unread(values, _READ, _CURES)
    grants = {name.lower(): as_list(value_of(each)) for name, each in assignments(model.expanded("grants")).items()}
    for privilege in sorted(grants.keys() - {"select"}):
        report.unconverted(
            f"`{privilege}` is not granted", values.position("grants"), "only `select` is: grant it by hand"
        )
    descriptions = {
        name: str(value_of(each)) for name, each in assignments(model.expanded("column_descriptions")).items()
    }
    return {
        "description": values.text("description") or "\n".join(map(comment_text, model.file.heading)),
        "owner": values.text("owner"),
        "tags": values.names("tags"),
        "meta": without_empty({key: values.get(key) for key in _IN_META}),
        "enabled": False if values.get("enabled") is False else None,
        "grants": without_empty({"select": grants.get("select")}),
        "columns": {name: {"description": text} for name, text in (descriptions or _comments(query, model)).items()},
    }


def with_grains(settings: dict[str, Any], model: SqlMeshModel) -> dict[str, Any]:
    """Make a model's grain its primary key, and any further ones checks that warn.

    A table that keeps several rows of a key, or a grain that is an expression, leaves it in `meta`.
    """
    values = model.values
    grains = [as_list(each) for each in (*filter(None, [values.get("grain")]), *as_list(values.get("grains")))]
    is_plain = all(isinstance(name, str) and re.fullmatch(r"[\w ]+", name) for grain in grains for name in grain)
    if not (grains and all(grains) and is_plain) or model.kind.name.startswith(("scd", "incremental_unmanaged")):
        return settings
    # `grains (a, b)` says that each is unique, and is often written to mean that the pair is. Either way the pair is.
    is_unclear = len(grains) > 1 and all(len(grain) == 1 for grain in grains)
    key = list(dict.fromkeys(name for (name,) in grains)) if is_unclear else grains[0]
    others = [{"unique": {"columns": grain, "severity": "warn"}} for grain in grains if grain != key]
    meta = {name: value for name, value in settings["meta"].items() if name not in ("grain", "grains")}
    return settings | {"primary_key": key, "meta": meta, "checks": [*settings["checks"], *others]}


def _comments(query: str, model: SqlMeshModel) -> dict[str, str]:
    """Return the comments of the selected columns, but for a `--` at the end of a line, which works here too."""
    tree = tree_of(without_jinja(query), model.dialect)
    trailing = {found.strip() for found in re.findall(r"(?m)\S[ \t]*--(.*)$", query)}
    selected: list[Any] = tree.selects if isinstance(tree, exp.Query) else []
    described = {item.alias_or_name: item.comments[-1].strip() for item in selected if item.comments}
    return {name: text for name, text in described.items() if name not in ("", "*", "0") and text not in trailing}


def write_settings(
    model: SqlMeshModel, before: list[str], query: str, after: list[str], report: Report
) -> dict[str, Any]:
    if not code(model.file.query):
        raise error("this model has no query", Position(model.file.path), "write one, or take the file out")
    tags = (tag.code for sql in (*before, query, *after) for tag in find_tags(sql))
    reads_interval = any(map(times.READS_INTERVAL.search, tags))
    settings = kinds.kind_settings(model.kind, model.values, model.dialect, reads_interval, report)
    if "{{ this }}" in _with_this(query, model):
        hint = "read it as {{ this }}, inside {% if is_incremental() %}: the first build has no table yet"
        report.unconverted("this model reads its own table", model.file.query[0].position, hint)
    return settings | {"pre_sql": before, "post_sql": [*settings.get("post_sql", ()), *after]}
