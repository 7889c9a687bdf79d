"""History survives a column that is left out or renamed, a rollback, a failing neighbour and a missing file."""

import pytest

from tests.workbench import model, statuses, table

WRITES = {
    "append": "write: append",
    "upsert": "write: {strategy: upsert_by_key, key: [id]}",
    "newest": "write: {strategy: upsert_by_key_and_timestamp, key: [id], timestamp: seen}",
    "scd2": "write: {strategy: scd2, key: [id]}",
}


def source(project, id_, seen, amt):
    project.sql("create schema if not exists raw; create table if not exists raw.pay (id int, seen int, amt int, tip int)")  # fmt: skip
    project.sql(f"delete from raw.pay; insert into raw.pay values ({id_}, {seen}, {amt}, 0)")
    return project


def ledger(project, columns, settings):
    return project.write({"models/h/ledger.sql": model(f"select {columns} from raw.pay", settings)})


@pytest.mark.parametrize("write", ["upsert", "newest"])
def test_an_upsert_keeps_the_values_of_a_column_that_the_query_leaves_out(anywhere, write):
    ledger(source(anywhere, 1, 1, 10), "id, seen, amt", WRITES[write]).run()
    ledger(source(anywhere, 1, 2, 99), "id, seen", WRITES[write]).run()
    assert anywhere.rows("h.ledger") == [(1, 2, 10)]


@pytest.mark.parametrize("write", ["append", "upsert", "scd2"])
def test_a_renamed_column_keeps_its_values_through_writes_and_a_rollback(anywhere, write):
    ledger(source(anywhere, 1, 1, 10), "id, amt", WRITES[write]).run()
    ledger(source(anywhere, 2, 1, 20), "id, amt as amount", WRITES[write])
    assert "renamed_from: amt" in anywhere.fails("plan", "--yes")
    ledger(anywhere, "id, amt as amount", WRITES[write] + "\ncolumns: {amount: {renamed_from: amt}}").run()
    assert anywhere.rows("h.ledger", "id, amount") == [(1, 10), (2, 20)]
    assert "amt" not in anywhere.columns("h.ledger")

    anywhere.json("rollback")
    source(anywhere, 3, 1, 30).run()
    assert anywhere.rows("h.ledger", "id, amt") == [(1, 10), (2, 20), (3, 30)]
    anywhere.apply()
    assert anywhere.rows("h.ledger", "id, amount") == [(1, 10), (2, 20), (3, 30)]


def test_a_renamed_key_is_the_same_key_and_the_old_column_leaves_in_the_end(anywhere):
    ledger(source(anywhere, 1, 1, 10), "id, amt", WRITES["scd2"]).run("--now", "2024-01-01")
    renamed = "write: {strategy: scd2, key: [payer]}\ncolumns: {payer: {renamed_from: id}}"
    ledger(anywhere, "id as payer, amt", renamed).apply("--now", "2024-01-02")
    source(anywhere, 1, 1, 11).write({"models/h/other.sql": "select 1 as n"}).run("--now", "2024-01-03")
    anywhere.run("--now", "2024-01-04")
    assert anywhere.rows("h.ledger", "payer, amt, valid_to is null") == [(1, 10, False), (1, 11, True)]
    assert not any("id" in anywhere.columns(name) for name in anywhere.stored("h.ledger"))


def test_a_rename_at_the_source_or_a_misspelled_one_is_refused_and_an_unrelated_column_is_not(project):
    ledger(source(project, 1, 1, 10), "id, amt", WRITES["append"]).run()
    ledger(project, "id, amt as amount", "write: append\ncolumns: {amount: {renamed_from: atm}}")
    assert "did you mean `amt`" in project.fails("run")
    ledger(project, "id, tip", WRITES["append"]).run()
    project.sql("alter table raw.pay rename tip to extra")
    assert "renamed_from: tip" in ledger(project, "id, extra", WRITES["append"]).fails("run")
    assert project.rows("h.ledger", "amt, tip") == [(None, 0), (10, None)]


def test_a_held_model_and_the_table_that_feeds_it_go_on_with_their_published_code(anywhere):
    files = {
        "models/h/staged.sql": table("select id, amt from raw.pay"),
        "models/h/ledger.sql": model("select id, amt from staged", WRITES["scd2"]),
    }
    source(anywhere, 1, 1, 10).write(files).run()
    anywhere.write({name: f"{text} where id < 0" for name, text in files.items()}).apply()
    anywhere.json("rollback")
    for amt in (20, 30):
        assert statuses(source(anywhere, 1, 1, amt).run()) == {"h.staged": "built", "h.ledger": "built"}
    assert anywhere.rows("h.ledger", "amt") == [(10,), (20,), (30,)]


def test_a_model_whose_deletion_was_rolled_back_goes_on(project):
    ledger(source(project, 1, 1, 10), "id, amt", WRITES["append"]).write({"models/h/v.sql": "select 1 as n"}).run()
    project.write({"models/h/ledger.sql": None}).run()
    project.json("rollback")
    source(project, 2, 1, 20).run()
    assert project.rows("h.ledger") == [(1, 10), (2, 20)]


def test_a_held_model_is_never_written_by_the_macro_that_was_rolled_back(project):
    project.write({"macros/m.sql": "{% macro rate() %}1{% endmacro %}"})
    ledger(source(project, 1, 1, 10), "amt * {{ rate() }} as amt, '{{ SL_CURRENT_DATE }}' as seen", "write: append").run()  # fmt: skip
    project.write({"macros/m.sql": "{% macro rate() %}1000{% endmacro %}"}).apply()
    project.json("rollback")
    assert "restore the macros" in project.fails("run")
    assert project.rows("h.ledger", "amt") == [(10,)]


PROTECTED = "protected: true\nwrite: {strategy: scd2, key: [id]}"


@pytest.mark.parametrize(
    "text",
    [
        None,
        model("select id from raw.pay", f"{PROTECTED}\nenabled: false"),
        model("select id, amt from raw.pay", PROTECTED.replace("[id]", "[amt]")),
        "select id from raw.pay",
        model("select 1", "materialized: script"),
    ],
    ids=["deleted", "disabled", "another key", "a view", "a script"],
)
def test_nothing_drops_a_protected_table(project, text):
    ledger(source(project, 1, 1, 10), "id, amt", PROTECTED).write({"models/h/v.sql": "select 1 as n"}).run()
    source(project, 1, 1, 20).write({"models/h/ledger.sql": text})
    for number in (2, 3):
        assert "protected" in project.write({"models/h/v.sql": f"select {number} as n"}).cli("run", "--allow-destructive").stderr  # fmt: skip
    ledger(project, "id, amt", PROTECTED).run()
    assert project.rows("h.ledger", "amt") == [(10,), (20,)]


@pytest.mark.parametrize(
    ("schedule", "first", "second", "rows"),
    [
        ("", ("01T06:00", "a"), ("01T06:05", "b"), 2),
        ("", ("01T06:00", "a"), ("02T06:00", "a"), 1),
        ("", ("01T23:58", None), ("02T00:01", None), 2),
        ("", ("01T06:00", None), ("01T06:05", None), 1),
        ("", ("01T06:00", None), ("01T06:15", None), 2),
        ("schedule: '*/10 * * * *'", ("01T06:00", None), ("01T06:10", None), 2),
    ],
)
def test_a_failing_neighbour_skips_an_append_only_in_a_retry(project, schedule, first, second, rows):
    ledger(source(project, 1, 1, 10), "id, '{{ SL_CURRENT_TIMESTAMP }}' as seen", f"write: append\n{schedule}")
    project.write({"models/h/bad.sql": table("select cast(id || 'x' as int) as n from raw.pay")})
    for now, run_id in (first, second):
        project.run("--now", f"2024-01-{now}", *(["--run-id", run_id] if run_id else []), status=1)
    assert len(project.rows("h.ledger")) == rows


def test_an_old_name_that_is_used_again_starts_empty(project):
    ledger(source(project, 1, 1, 10), "id, amt", "write: append").run()
    ledger(project, "id, amt as gross", "write: append\ncolumns: {gross: {renamed_from: amt}}").apply()
    ledger(project, "id, amt as gross, tip as amt", "write: append").apply()
    source(project, 2, 1, 20).run()
    ledger(project, "id, amt as gross", "write: append").apply()
    assert project.rows("h.ledger", "id, gross, amt") == [(1, 10, None), (2, 20, 0)]


def test_a_python_model_is_refused_a_rename_but_not_a_column_that_comes_later(project):
    def run(columns, status=0):
        text = f"import pyarrow\nfrom headwater import model\n@model(write='append')\ndef p(ctx):\n    return pyarrow.table({columns})"
        project.write({"models/h/p.py": text}).run(status=status)

    run({"id": [1], "old": [1]})
    run({"id": [2], "new": [2]}, status=1)
    run({"id": [2]})
    run({"id": [3], "new": [3]})
    assert project.rows("h.p") == [(1, 1, None), (2, None, None), (3, None, 3)]


def test_an_append_that_cannot_be_seen_into_is_made_on_each_day_and_under_each_id(project):
    text = "import os, pyarrow\nfrom headwater import model\n@model(write='append')\ndef p(ctx):\n    return pyarrow.table({'n': [len(os.sep)]})"
    project.write({"models/h/p.py": text})
    for now, *flags in (("01",), ("01",), ("02",), ("02", "--run-id", "a")):
        project.run("--now", f"2024-01-{now}", *flags)
    assert len(project.rows("h.p")) == 3
