"""A check that is wrong is an error at compile, with its place and a cure."""

import subprocess
import sys

from tests.workbench import model

# The check, the text that the error points at, and what it says.
BAD = [
    ("not_nul", "not_nul", "did you mean `not_null`?"),
    ("between: {column: amount, mni: 1}", "mni", "did you mean `min`?"),
    ("between: {column: amout, min: 1}", "column", "did you mean `amount`?"),
    ("between: {column: amount}", "between", "needs `min` or `max`"),
    ("between: {column: amount, min: 2, max: 1}", "min", "swap them"),
    ("between: {column: amount, min: 1, lower: 1}", "lower", "mean the same"),
    ("not_null", "not_null", "needs `column`"),
    ("matches: {column: amount, pattern: '(a'}", "pattern", "a regular expression"),
    ("like: {column: amount, pattern: 'a\\'}", "pattern", "nothing to escape"),
    ("accepted_values: {column: amount, values: []}", "values: [", "a list with something in it"),
    ("accepted_values: {column: amount, values: [1, null]}", "values: [", "no NULL"),
    ("recency: {column: amount, within: 3 dais}", "within", "such as 30m"),
    ("row_count: {min: many}", "min", "a number"),
    ("row_count: {min: 1, mostly: 0.5}", "mostly", "takes no `mostly`"),
    ("has_type: {column: amount, type: 'int); drop table t'}", "type: '", "a SQL type"),
    ("relationships: {column: amount, to: main.othr.id}", "to:", "did you mean `main.other`?"),
    ("relationships: {column: amount, to: other.idd}", "to:", "did you mean `id`?"),
    ("expression: {sql: amont > 0}", "sql", "did you mean `amount`?"),
    ("expression: {sql: 'true) or (true'}", "sql", "has a bad `sql`"),
    ("expression: {sql: sum(amount) > 0}", "sql", "more than one row"),
    ("expression: {sql: amount in (select id from other)}", "sql", "reads a table"),
    ("not_null: {column: amount, where: 'true; select 1'}", "where", "not one condition"),
    ("small: {mots: 1}", "mots", "did you mean `most`?"),
    ("small: {most: 1, least: 0}", "least", "has no argument `least`"),
]
SMALL = "select * from {{ this }} where amount > {{ most }}"


def test_each_fault_is_reported_at_its_place_with_a_cure(project):
    project.write({"models/other.sql": "select 1 as id", "checks/small.sql": SMALL})
    project.write(
        {f"models/m{n}.sql": model("select 1 as amount", f"checks:\n  - {bad[0]}") for n, bad in enumerate(BAD)}
    )
    found = {each["model"]: each for each in project.json("compile", status=1)["errors"]}
    for number, (check, place, said) in enumerate(BAD):
        error = found[f"main.m{number}"]
        assert said in f"{error['message']} {error['hint']}", check
        assert (error["line"], error["column"]) == (3, 5 + check.index(place)), check


def test_faults_in_sources_and_in_own_checks_point_into_their_files(project):
    project.configure("""
        sources:
          raw.events:
            freshness: {warn: 1h, column: tim}
            columns:
              time: {checks: [uniqe]}
    """)
    project.write({"models/t.sql": model("select 1 as a", "checks: [lost, writes]")})
    project.write({"checks/lost.sql": "select *\nfrom main.tt", "checks/writes.sql": "delete from {{ this }}"})
    places = {(each["file"], each["line"]) for each in project.json("compile", status=1)["errors"]}
    assert places == {("headwater.yml", 5), ("headwater.yml", 7), ("checks/lost.sql", 2), ("checks/writes.sql", 1)}


def test_a_warm_compile_with_checks_on_other_tables_parses_no_settings(project, monkeypatch):
    checks = "columns: {id: {checks: [{relationships: {to: main.other.id}}, {relationships: {to: other.id}}]}}"
    project.write({"models/other.sql": "select 1 as id", "models/t.sql": model("select 1 as id", checks)})
    project.json("compile")
    monkeypatch.setattr("headwater.project.model_files.frontmatter.parse_yaml", None)
    assert project.cli("compile").exit_code == 0


def test_a_warm_run_with_built_in_checks_imports_no_parser_and_no_templates(project):
    project.sql("create schema raw; create table raw.events as select 1 as a")
    settings = "materialized: table\ncolumns: {a: {checks: [unique, {expression: {sql: a > 0, where: a < 9}}]}}"
    project.write({"models/t.sql": model("select a from raw.events", settings)}).run()
    project.sql("insert into raw.events values (2)")
    program = (
        "import sys, headwater; [t] = headwater.Project(sys.argv[1]).run().models;"
        "print(len(t.checks), {'sqlglot', 'jinja2'} & sys.modules.keys())"
    )
    ran = subprocess.run([sys.executable, "-c", program, project.root], capture_output=True, text=True, check=True)
    assert ran.stdout == "2 set()\n"
