"""`headwater trace` on files, folders and standard input."""

import itertools
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

import headwater
from headwater.cli import main
from headwater.sql_files.trace import trace_files


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**files):
    for name, text in files.items():
        Path(".".join(name.rsplit("_", 1))).write_bytes(text if isinstance(text, bytes) else text.encode())


def run(*arguments, sql=None):
    return CliRunner().invoke(main, ["trace", *arguments], input=sql)


def statements(*arguments, sql=None):
    return json.loads(run(*arguments, "--format", "json", sql=sql).stdout)["statements"]


def origins(statement):
    return {column["name"]: column["origins"] for column in statement["columns"]}


def test_a_table_variable_is_not_seen_from_another_file(tmp_path):
    (tmp_path / "a.sql").write_text("declare @rows table (x int) insert @rows select a from t")
    (tmp_path / "b.sql").write_text("create procedure p @rows list readonly as select y from @rows")
    last = trace_files([str(tmp_path)], "tsql").statements[-1]
    assert (last.warnings, last.columns[0].origins) == ((), ("@rows.y",))


def test_json_has_every_key():
    sets = dict.fromkeys(["aggregates", "window", "joins", "group_by", "sort", "fields"], [])  # noqa: RUF024
    column = {"name": "a", "kind": "direct", "origins": ["t.a"], "filters": ["t.b"], **sets}
    statement = {"file": "-", "line": 2, "target": None, "tables": ["t"], "warnings": [], "error": None}
    assert statements("-", sql="-- first\nselect a from t where b") == [{**statement, "columns": [column]}]


def test_text_shows_what_columns_share_once():
    result = run("-", sql="create table z as select a, sum(b) filter (where c) as total from t group by a")
    assert result.output.splitlines() == [
        "-:1  writes z  reads t",
        "  a      direct       t.a",
        "  total  aggregated   t.b",
        "           filters:    t.c",
        "  every column also depends on",
        "    group_by: t.a",
        "",
    ]


def test_a_statement_that_fails_has_its_place_and_the_others_are_traced():
    write(q_sql="select a from t;\n\nselect a,\n  (b from t;\nselect 'open from t;\nhello;\nselect c from t")
    found = statements("q.sql")
    assert [(s["line"], s["error"] and s["error"].split(": ")[0], origins(s)) for s in found] == [
        (1, None, {"a": ["t.a"]}),
        (3, "q.sql:4:6", {}),
        (5, "q.sql:5:8", {}),
        (6, "q.sql:6:1", {}),
        (7, None, {"c": ["t.c"]}),
    ]
    assert run("q.sql").exit_code == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_marks_and_line_ends_make_no_difference(encoding):
    write(q_sql='select 1;\r\nselect "é" from t'.encode(encoding))
    assert [(s["line"], origins(s)) for s in statements("q.sql")][1] == (2, {"é": ["t.é"]})


def test_a_file_that_is_missing_or_not_text_is_named_and_the_others_are_traced():
    write(a_sql=b"\x89PNG\x00\xff", b_sql="select a from t")
    assert [s["error"] for s in statements(".", "c.sql")] == [
        "a.sql: this file is not text, or not in UTF-8 (save it as UTF-8)",
        None,
        "c.sql: cannot read this file: No such file or directory",
    ]


def test_views_and_tables_are_seen_across_files_in_any_order():
    write(
        a_sql="select x from top; create view bottom as select x from loaded",
        b_sql="create view top as select x from bottom",
        c_sql="create table loaded (x int)",
        d_sql="insert into loaded select a from t",
    )
    for files in itertools.permutations(["a.sql", "b.sql", "c.sql", "d.sql"]):
        first = next(s for s in statements(*files) if s["file"] == "a.sql")
        assert (origins(first), first["tables"]) == ({"x": ["t.a"]}, ["top"])


def test_a_files_own_definition_wins_and_one_of_several_others_is_not_guessed():
    write(
        a_sql="create view z as select a as x from t; select x from z",
        b_sql="create view z as select b as x from t",
        c_sql="select x from z",
    )
    _, own, _, other = statements(".")
    assert (origins(own), own["warnings"]) == ({"x": ["t.a"]}, [])
    assert origins(other) == {"x": ["z.x"]}
    assert other["warnings"] == ["c.sql:1:15: several files define z (a.sql, b.sql), so it is taken as a base table"]


def test_a_long_chain_of_views_is_followed_and_a_circle_ends():
    write(**{f"v{n:03}_sql": f"create view v{n} as select x from v{n + 1}" for n in range(700)})
    assert origins(statements(".")[0]) == {"x": ["v700.x"]}
    write(v700_sql="create view v700 as select x from v0")
    assert origins(statements(".")[0]) == {"x": ["v0.x"]}


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        ("s_yml", "raw.t:\n  a: int\n  no: text"),
        ("s_json", '{"raw.t": {"a": "int", "no": "text"}}'),
        ("s_sql", "create table raw.t (a int primary key); alter table raw.t add column no text; grant all on t to x"),
    ],
)
def test_a_schema_is_yaml_json_or_sql(name, schema):
    write(**{name: schema})
    (statement,) = statements("-", "--schema", name.replace("_", "."), sql="select * from raw.t")
    assert origins(statement) == {"a": ["raw.t.a"], "no": ["raw.t.no"]}


def test_a_schemas_views_are_traced_through_and_its_tables_are_base_tables():
    write(s_sql="create view y as select * from z; create view z as select a + b as x from t; create table t (a, b)")
    _, statement = statements("-", "--schema", "s.sql", sql="insert into t select c, d from u; select * from y")
    assert (origins(statement), statement["warnings"]) == ({"x": ["t.a", "t.b"]}, [])


@pytest.mark.parametrize(
    ("name", "schema", "message"),
    [
        ("s_yml", "- t", "a schema must map tables to their columns"),
        ("s_yml", "t: 3", "the schema's `t` does not map columns to types"),
        ("s_json", '{"t": {"a": ', "s.json:1"),
        ("s_sql", "create table t (a int", "s.sql:1"),
    ],
)
def test_a_bad_schema_is_an_error(name, schema, message):
    write(**{name: schema})
    result = run("-", "--schema", name.replace("_", "."), sql="select 1")
    assert (result.exit_code, message in result.stderr) == (1, True)


def test_a_misspelled_dialect_is_a_usage_error():
    result = run("-", "--dialect", "postgress", sql="select 1")
    assert (result.exit_code, "did you mean `postgres`?" in result.stderr) == (2, True)


def test_rows_that_a_dump_copies_in_are_passed_over():
    sql = "copy t (a, b) from stdin;\nit's;\t1\n\\.\ncreate view v as select a from t;\n"
    found = [(each.line, each.target, each.error) for each in headwater.trace(sql, "postgres").statements]
    assert found == [(1, "t", None), (4, "v", None)]


def test_a_table_that_a_loop_writes_after_reading_it_gives_a_warning():
    sql = "select a into #z from t while 1 = 1 begin insert u (c) select a from #z update #z set a = e from v end"
    insert = headwater.trace(sql, "tsql").statements[1]
    assert [warning.message for warning in insert.warnings] == [
        "what a later statement of this loop writes to #z is not traced here"
    ]
