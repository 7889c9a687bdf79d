"""Unsaved text compiles to what the same text gives once it is saved."""

import duckdb
import pytest
from msgspec.structs import replace

from headwater import Project
from headwater.editing.editor import Editor
from headwater.workspace.workspace import Workspace
from tests.workbench import model

FILES = {
    "macros/twice.sql": "{% macro twice(x) %}2 * {{ x }}{% endmacro %}",
    "models/raw/people.sql": model("select 1 as id, 'a@b.c' as email", "columns: {email: {tags: [pii]}}"),
    "models/raw/zones.sql": "select 1 as id",
    "models/m/a.sql": "select id, {{ twice('id') }} as double from raw.people",
    "models/m/b.sql": "select id, double from m.a",
    "models/m/c.sql": "select id from raw.zones",
}
EDITS = {
    "other columns": ("models/m/a.sql", "select id as key from raw.people", None),
    "a parent that came later": ("models/raw/zones.sql", "select id from m.b", None),
    "a new file": ("models/m/new.sql", "select double from m.b", None),
    "another name": ("models/m/a.sql", model("select 1 as id", "name: renamed"), None),
    "a check of a reader": (
        "models/m/a.sql",
        model("select 1 as id", "columns: {id: {checks: [{relationships: {to: m.b, field: id}}]}}"),
        None,
    ),
    "a misspelled check": ("models/m/a.sql", model("select 1 as id", "columns: {id: {checks: [uniqe]}}"), "uniqe"),
    "a hook that writes a model": (
        "models/m/c.sql",
        model("select 1 as id", "materialized: table\npost_sql: delete from m.b"),
        "hook",
    ),
    "a forbidden tag": ("models/m/c.sql", "select email from raw.people", "`no_tags` forbids"),
    "a broken template": ("models/m/a.sql", "select {{ nothing }}", "not defined"),
    "a cycle": ("models/m/b.sql", "select * from m.b", "cycle"),
}


def compiled(project, **changes):
    with Workspace(replace(Project(project.root).options, **changes).load_config()) as workspace:
        workspace.compile(typed=True)
        return workspace


def editor_of(project):
    """An editor that has compiled the saved files."""
    editor = Editor(Project(project.root).options)
    with editor.at({}):
        return editor


def node_at(graph, path):
    return next(node for node in graph.nodes.values() if node.model and node.model.path == path)


@pytest.mark.parametrize(("path", "text", "complaint"), EDITS.values(), ids=EDITS)
def test_an_edited_model_is_what_it_would_be_if_saved(project, path, text, complaint):
    project.write(FILES)
    config = project.root / "headwater.yml"
    config.write_text(config.read_text() + ("\nrules: {no_tags: {pii: [m.c]}}\n" if "email" in text else ""))
    with editor_of(project).at({path: text}) as opened:
        unsaved, graph = opened.node_at(path), opened.graph
        errors = [each.message for each in opened.problems() if each.model == unsaved.name]
    assert complaint in errors[0] if complaint else errors == []
    if not complaint:
        assert unsaved == node_at(compiled(project.write({path: text})).graph, path)
    order = list(graph.nodes)
    assert all(order.index(parent) < at for at, name in enumerate(order) for parent in graph.nodes[name].parents)


def test_an_unsaved_macro_reaches_its_models_and_leaves_nothing_on_the_disk(project):
    project.write(FILES)
    saved, cache = compiled(project), project.root / ".headwater/compiled"
    before, edit = cache.read_bytes(), {"macros/twice.sql": "{% macro twice(x) %}{{ x }} + {{ x }}{% endmacro %}"}
    with editor_of(project).at(edit) as opened:
        assert "id + id" in opened.nodes["m.a"].model.sql
    assert "id + id" in compiled(project, unsaved=edit).graph.nodes["m.a"].model.sql
    assert "2 * id" in saved.graph.nodes["m.a"].model.sql
    assert cache.read_bytes() == before


def test_an_edit_leaves_the_warehouse_alone_and_still_knows_its_functions(project, monkeypatch):
    project.write({"models/m/a.sql": model("select 1 as id"), "models/m/b.sql": "select abs(id) as n from m.a"}).run()
    project.sql("create macro luck() as random()")
    saved, editor, connect = compiled(project), editor_of(project), duckdb.connect

    def connect_to_memory(database=":memory:", **options):
        assert "warehouse.duckdb" not in str(database)
        return connect(database, **options)

    monkeypatch.setattr(duckdb, "connect", connect_to_memory)
    with editor.at({"models/m/b.sql": "select luck() as n from m.a"}) as opened:
        edited = opened.nodes["m.b"]
    monkeypatch.undo()
    project.write({"models/m/b.sql": "select luck() as n from m.a"})
    assert edited.externals == compiled(project).graph.nodes["m.b"].externals != saved.graph.nodes["m.b"].externals
