"""Templates that ask for columns and for what exists, which the compiler answers by itself."""

import pytest

from tests.runner.asking.shop import STAR, columns_compiled
from tests.workbench import built_tables, model, table


def starred(project):
    return project.write(
        {
            "seeds/raw/people.csv": "id,name,notes\n1,Ann,x\n",
            "macros/star.sql": STAR,
            "models/a/people.sql": "select *, id * 1.5 as score from raw.people",
            "models/a/few.sql": table("select {{ star(ref('people'), ['notes']) }} from a.people"),
            "models/a/fewer.sql": table("select {{ star('a.few', ['score']) }} from a.few"),
        }
    ).edit("models/a/few.sql", "ref('people')", "ref('a', 'people')")


def test_a_chain_of_stars_compiles_with_exact_lineage_and_no_warehouse(project):
    starred(project)
    assert columns_compiled(project, "a.fewer") == ["id", "name"]
    assert "raw.people.name" in project.cli("lineage", "a.fewer.name").stdout
    assert not (project.root / "warehouse.duckdb").exists()


def test_a_new_column_upstream_reaches_the_stars_and_nothing_is_rebuilt_after(anywhere):
    starred(anywhere)
    anywhere.run()
    anywhere.edit("models/a/people.sql", "select *,", "select *, 2 as two,")
    assert built_tables(anywhere.run()) == {"a.few", "a.fewer"}
    assert anywhere.rows("a.fewer") == [(1, "Ann", 2)]
    assert built_tables(anywhere.run()) == set()


@pytest.mark.slow
def test_an_edit_to_a_macro_that_comes_after_the_question_is_seen(project):
    starred(project)
    project.write(
        {
            "macros/last.sql": "{% macro last() %}1{% endmacro %}",
            "macros/outer.sql": "{% macro outer() %}{{ star('a.few') }}, {{ last() }} as n{% endmacro %}",
            "models/a/all.sql": "select {{ outer() }} from a.few",
        }
    ).run()
    project.edit("macros/last.sql", "%}1", "%}2")
    project.run()
    assert project.rows("a.all", "n") == [(2,)]


@pytest.mark.slow
def test_types_are_the_engines(anywhere):
    sql = """
        select {% for column in adapter.get_columns_in_relation('a.people') if column.is_string() %}
        upper({{ column.name }}) as {{ column.name }},{% endfor %} id from a.people
    """
    starred(anywhere)
    anywhere.write({"models/a/loud.sql": sql})
    assert columns_compiled(anywhere, "a.loud") == ["name", "notes", "id"]
    anywhere.run()
    assert anywhere.rows("a.loud") == [("ANN", "X", 1)]


@pytest.mark.slow
def test_a_table_that_may_be_missing_is_read_once_it_is_there(anywhere):
    sql = """
        {% set extra = adapter.get_relation(none, 'raw', 'extra') %}
        select 1 as n {% if extra %}union all select n from {{ extra }}{% endif %}
    """
    anywhere.configure("sources: {raw.extra: {columns: {n: {type: int}}}}").write({"models/a/b.sql": table(sql)})
    anywhere.sql("create schema raw; create table raw.other as select 1 as n")
    anywhere.run()
    assert anywhere.rows("a.b") == [(1,)]
    anywhere.sql("create table raw.extra as select 2 as n")
    anywhere.run()
    assert anywhere.rows("a.b") == [(1,), (2,)]


@pytest.mark.slow
def test_the_columns_of_a_python_model_come_from_its_table(project):
    starred(project)
    code = "import pyarrow\nfrom headwater import model\n\n@model\ndef rows(ctx):\n    return pyarrow.table({'x': [1], 'y': [2]})\n"
    project.write({"models/a/py.py": code, "models/a/rest.sql": "select {{ star('a.py', ['x']) }} from a.py"}).run()
    assert project.columns("a.rest") == ["y"]


@pytest.mark.slow
def test_a_template_that_asks_and_reads_the_clock_gets_both(project):
    starred(project)
    project.write(
        {"models/a/day.sql": table("select {{ star('a.fewer') }}, '{{ SL_CURRENT_DATE }}' as d from a.fewer")}
    )
    project.run("--now", "2024-03-04")
    assert project.rows("a.day") == [(1, "Ann", "2024-03-04")]
    assert "id, name, '2024-03-05'" in project.cli("render", "a.day", "--now", "2024-03-05").stdout


@pytest.mark.parametrize("other", ["select * from a.one", "select {{ star('a.one') }} from a.one"])
def test_asking_about_a_reader_is_a_cycle(project, other):
    project.write({"macros/star.sql": STAR, "models/a/one.sql": "select 1 as {{ star('a.two') }}"})
    assert "cycle" in project.write({"models/a/two.sql": other}).fails("compile")


@pytest.mark.slow
def test_a_fault_after_the_question_is_shown_at_its_line_and_stops_only_its_readers(project):
    starred(project)
    project.write({"models/a/bad.sql": model("select {{ star('a.few') }},\n{{ 1 / 0 }} from a.few")})
    assert "models/a/bad.sql:5" in project.fails("run")
    project.run("+a.fewer")


@pytest.mark.slow
def test_many_models_that_ask_compile_alike_in_worker_processes(project, monkeypatch):
    starred(project)
    links = {f"models/b/m{n}.sql": f"select {{{{ star('b.m{n - 1}') }}}}, {n} as c{n} from b.m{n - 1}" for n in (2, 3)}
    project.write({"models/b/m1.sql": "select * from a.fewer", "models/b/m4.sql": "select * from b.m3", **links})
    monkeypatch.setattr("headwater.compiler.workers.pool.worthwhile_workers", lambda models: 2 * bool(models))
    assert columns_compiled(project, "b.m4") == ["id", "name", "c2", "c3"]


def test_the_columns_of_a_misspelled_table_are_an_error_and_not_an_empty_list(project):
    starred(project)
    assert "did you mean `a.people`" in project.write({"models/a/b.sql": "select 1 {{ star('a.poeple') }}"}).fails(
        "compile"
    )


@pytest.mark.slow
def test_a_model_finds_its_own_table_from_its_second_build_on(project):
    sql = """
        {% set own = adapter.get_relation(this.database, this.schema, this.identifier) %}
        select {% if own %}max(n) + 1 as n from {{ own }}{% else %}1 as n{% endif %}
    """
    project.write({"models/a/b.sql": table(sql)}).run()
    project.run("--force")
    assert project.rows("a.b") == [(2,)]
