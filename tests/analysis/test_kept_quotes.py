"""Quotes that are kept in `.headwater/` never change an answer."""

import shutil

from headwater import Project

MODELS = {
    "models/a.sql": "select 1 as x, 2 as y",
    "models/b.sql": "select 1 as id",
    "models/c.sql": "with j as (select * from a, b)\nselect x + 1 as more, y\nfrom j\nwhere id > 0",
}


def answers(project):
    opened = Project(project.root)
    return opened.lineage("c.more"), opened.impact("a"), opened.lineage()


def without_a_cache(project):
    shutil.rmtree(project.root / ".headwater")
    return answers(project)


def kept_files(project):
    return list((project.root / ".headwater/quotes").iterdir())


def test_kept_quotes_follow_edits_of_a_model_and_of_its_parents(project):
    before = answers(project.write(MODELS))
    assert (before[0].edges[0].line, before[0].edges[0].expression) == (2, "x + 1 as more")
    for path, old, new in [
        ("models/c.sql", "with", "/*---\ndescription: Moves every line.\n---*/\nwith"),
        ("models/c.sql", "x + 1", "x + 2"),
        ("models/b.sql", "1 as id", "1 as id, 3 as z"),
        ("models/c.sql", "more, y", "more, columns('y|z')"),
        ("models/b.sql", "3 as z", "3 as w"),
    ]:
        project.edit(path, old, new)
        after = answers(project)
        assert before != after == answers(project) == without_a_cache(project)
        before = after


def test_a_second_answer_writes_nothing_and_a_damaged_file_is_ignored(project):
    expected = answers(project.write(MODELS))
    [file] = (each for each in kept_files(project) if b"x + 1" in each.read_bytes())
    written = file.stat().st_mtime_ns
    assert (answers(project), file.stat().st_mtime_ns) == (expected, written)
    for damaged in (file.read_bytes().replace(b"x + 1", b"x + 9"), file.read_bytes()[:50], b""):
        file.write_bytes(damaged)
        assert answers(project) == expected


def test_nothing_is_kept_of_a_model_that_reads_the_environment_or_is_gone(project, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2hunter2")
    secret = "with {{ env_var('TOKEN') }} as (select x + 5 as x from a) select x from {{ env_var('TOKEN') }}"
    answers(project.write({**MODELS, "models/d.sql": secret, "models/e.sql": "select y + 7 as z from a"}))
    assert any(b"y + 7" in file.read_bytes() for file in kept_files(project))
    (project.root / "models/e.sql").unlink()
    project.edit("models/c.sql", "x + 1", "x + 2")
    answers(project)
    assert not any(text in file.read_bytes() for file in kept_files(project) for text in (b"hunter2", b"y + 7"))
