"""A compile on several processes gives what one on a single process gives."""

import shutil

import pytest

from headwater.compiler.drafts import CacheEntry
from headwater.compiler.workers import pool
from headwater.project.model import Model

FILES = {
    "seeds/raw/t.csv": "id,x\n1,2\n",
    **{
        f"models/m/n{n}.sql": f"select *, x + {n} as c{n} -- Number {n}.\nfrom {f'n{n // 2}' if n else 'raw.t'}"
        for n in range(12)
    },
    "models/m/broken.sql": "select from where",
    "models/m/misspelled.sql": "select c99 from n3",
    "models/m/hen.sql": "select x from egg",
    "models/m/egg.sql": "select x from hen",
}


@pytest.fixture
def answers(monkeypatch):
    """Makes any compile use two workers, and lists what they answer."""
    found, ask = [], pool.Workers._ask

    def noted(*arguments):
        some = list(ask(*arguments))
        found.extend(answer for _, answer in some)
        return some

    monkeypatch.setattr(pool.Workers, "_ask", noted)
    monkeypatch.setattr(pool, "worthwhile_workers", lambda _models: 2)
    return found


@pytest.mark.parametrize("works", [True, False])
def test_workers_change_no_answer_even_when_they_fail(project, request, monkeypatch, works):
    alone = project.write(FILES).cli("lineage", "--format", "json").output
    shutil.rmtree(project.root / ".headwater")
    answers = request.getfixturevalue("answers")
    if not works:
        monkeypatch.setattr("sys.executable", shutil.which("false"))
    assert project.cli("lineage", "--format", "json").output == alone
    assert len(answers) == (16 + 14 + 14) * works


def test_workers_format_as_one_process_does(project, request):
    alone = project.write(FILES).cli("format", "--check").output
    answers = request.getfixturevalue("answers")
    assert (project.cli("format", "--check").output, len(answers)) == (alone, 16)
    assert "broken.sql" in alone
    project.cli("format")
    assert (project.root / "models/m/hen.sql").read_text() == "select x\nfrom egg\n"


def test_a_file_that_is_saved_while_all_are_formatted_keeps_that_edit(project, monkeypatch):
    def edit_meanwhile(*_):
        project.write({"models/m/hen.sql": "SELECT 2"})
        return {}

    monkeypatch.setattr(pool.Workers, "results", edit_meanwhile)
    assert "changed meanwhile" in project.write(FILES).cli("format").output
    assert (project.root / "models/m/hen.sql").read_text() == "SELECT 2"


@pytest.mark.parametrize("settings", ["", "dbt: {}"])
def test_workers_render_templates_but_leave_a_secret_to_the_process_that_hides_it(
    project, answers, monkeypatch, settings
):
    project.configure(settings)
    monkeypatch.setenv("API_TOKEN", "Tr0ub4dor-and-3")
    project.write(
        {
            "macros/twice.sql": "{% macro twice(n) %}{{ n * 2 }}{% endmacro %}",
            "models/m/a.sql": "select {{ twice(var('n', 4)) }} as n",
            "models/m/b.sql": "select n, '{{ env_var('API_TOKEN')[2:] | upper }}' as t from {{ ref('a') }}",
            "models/m/off.sql": "/*---\nenabled: false\n---*/\nselect {{ 1 }} as n",
        }
    )
    assert project.cli("run", "--var", "n=5").exit_code == 0
    assert [answer.sql for answer in answers if isinstance(answer, Model)] == ["select 10 as n"]
    assert project.rows("m.b") == [(10, "0UB4DOR-AND-3")]
    assert b"0UB4DOR" not in (project.root / ".headwater/compiled").read_bytes()
    assert "twise" in project.write({"models/m/a.sql": "select {{ twise(1) }} as n"}).fails("compile")


def test_workers_go_on_with_the_templates_that_ask_about_tables(project, answers):
    star = "select {{ adapter.get_columns_in_relation(ref('%s')) | map(attribute='name') | join(', ') }} from m.%s"
    files = {
        "models/m/a.sql": "select 1 as x",
        "models/m/b.sql": star % ("a", "a"),
        "models/m/c.sql": star % ("b", "b"),
    }
    assert project.write(files).cli("compile").exit_code == 0
    assert sum(isinstance(answer, CacheEntry) and bool(answer.link_key) for answer in answers) == 3
