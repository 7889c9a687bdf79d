"""What an editor is told of unsaved texts is what the commands say once they are saved."""

import random
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import headwater
from headwater.editing.completion import complete
from headwater.editing.editor import Editor
from headwater.editing.rebuilds import rebuilds
from headwater.engines.duckdb.session import DuckDBSession
from tests.seeds import seeds
from tests.workbench import model, table

ORDERS, WIDE, TOTAL = "models/staging/orders.sql", "models/staging/wide.sql", "models/marts/total.sql"
SETTINGS = """
sources: {crm.people: {columns: {id: {type: int}, email: {type: text, tags: [pii]}}}}
exposures: {board: {reads: [staging.wide.status]}}
rules: {no_tags: {pii: [marts.total]}}
"""
FILES = {
    "seeds/raw/orders.csv": "id,amount,status\n1,10,paid\n2,20,open\n",
    "macros/money.sql": "{% macro cents(column, scale=100) %}{{ column }} * {{ scale }}{% endmacro %}",
    ORDERS: table("select id, amount, status from raw.orders"),
    WIDE: "select * from staging.orders",
    TOTAL: table("select status, sum(amount) as total from staging.wide group by status"),
    "models/marts/ids.sql": model(
        "select id from staging.wide", "checks: [{relationships: {column: id, to: staging.orders, field: id}}]"
    ),
}


@pytest.fixture
def shop(anywhere):
    anywhere.sql("create schema crm; create table crm.people (id int, email text)")
    return anywhere.configure(SETTINGS).write(FILES)


def editor_of(project):
    return Editor(headwater.Project(project.root).options)


def errors(editor, unsaved):
    with editor.at(unsaved) as project:
        return sorted((str(each.position), each.message) for each in project.problems() if each.severity == "error")


def compiled(project):
    try:
        headwater.Project(project.root).compile()
    except headwater.HeadwaterError as failure:
        return sorted((str(each.position), each.message) for each in failure.problems)
    return []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sql", "file"),
    [
        ("select id, amount + upper(status) as amount, status from raw.orders", ORDERS),
        ("select id, status from raw.orders", TOTAL),
        ("select id, status as amount, status from raw.orders", TOTAL),
        ("select id, amount, status as state from raw.orders", "headwater.yml"),
        ("select o.id, amount, email as status from raw.orders o join crm.people using (id)", TOTAL),
        ("select id, amount, status from marts.total", "models/"),
        ("select id, amount, status from raw.ordrs", ORDERS),
    ],
)
def test_an_unsaved_edit_gives_the_errors_of_a_compile_and_undoing_it_clears_them(shop, sql, file):
    editor = editor_of(shop)
    assert errors(editor, {}) == []
    found = errors(editor, {ORDERS: table(sql)})
    assert any(place.startswith(file) for place, _ in found)
    assert errors(editor, {}) == []
    assert found == compiled(shop.write({ORDERS: table(sql)}))


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(4))
def test_after_any_series_of_edits_the_sound_models_have_the_errors_of_a_compile(project, seed):
    chance, names = random.Random(seed), [f"m.t{number}" for number in range(7)]

    def text(number):
        items = chance.sample(
            ["a", "b", "c", "a + 1 as b", "'x' as c", "b as a", "email as c", "sum(c) over () as d"], 2
        )
        items = chance.choice([items, ["*"], ["*"], ["a", "b", "c"]])
        parent = chance.choice(["raw.t", *names[:number], *names[:number]])
        settings = chance.choice(
            ["materialized: view", "primary_key: [a]\nmaterialized: table", "columns: {b: {checks: [not_null]}}"]
        )
        return model(f"select {', '.join(items)} from {parent}", settings)

    def path(number):
        return f"models/m/t{number}.sql"

    def model_of(error):
        return f"m.{error[0].split('/')[-1].split('.')[0]}"

    source = "{a: {type: int}, b: {type: int}, c: {type: int}, email: {type: text, tags: [pii]}}"
    project.configure(f"sources: {{raw.t: {{columns: {source}}}}}\nrules: {{no_tags: {{pii: [m.t5, m.t6]}}}}")
    project.write({path(number): text(number) for number in range(7)})
    editor = editor_of(project)
    for _ in range(25):
        number = chance.randrange(7)
        unsaved = {path(number): text(number)}
        errors(editor, unsaved)
        project.write(unsaved)
        found, graph = errors(editor, {}), headwater.Project(project.root)
        expected = compiled(project)
        # Below a model with errors, an editor keeps to that model's last sound state.
        faulty = set(map(model_of, expected))
        below = {each.name for name in faulty for each in graph.models(f"{name}+", types=False) if each.name != name}
        found, expected = ({each for each in said if model_of(each) not in below} for said in (found, expected))
        assert found <= expected
        assert set(map(model_of, found)) == set(map(model_of, expected))


@pytest.mark.slow
def test_lint_is_that_of_the_command(project):
    project.configure(SETTINGS).write(FILES | {"models/staging/unread.sql": "select id from staging.orders"})
    editor, unsaved = editor_of(project), {TOTAL: table("select status from staging.wide")}
    errors(editor, {})
    with editor.at(unsaved) as opened:
        found = {each for node in opened.nodes.values() if node.model for each in opened.lint(node.model.path)}
    expected = set(headwater.Project(project.write(unsaved).root).lint().findings)
    assert found == expected
    assert {each.rule for each in found} >= {"unused_model", "unused_column", "missing_description"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "sql", ["id, amount + 1 as amount, status", "id, amount, status, 1 as more", "id,  amount,  status"]
)
def test_what_an_edit_would_rebuild_is_what_the_plan_changes(shop, sql):
    shop.run()
    unsaved = {ORDERS: table(f"select {sql} from raw.orders")}
    with editor_of(shop).at(unsaved) as project:
        said = rebuilds(project, ORDERS)
    changes = shop.write(unsaved).json("plan")["changes"]
    assert set(said.models) == {change["model"] for change in changes}


@pytest.mark.slow
def test_the_file_is_free_between_edits_and_types_are_checked_while_another_process_holds_it(project):
    project.sql("create schema crm; create table crm.people (id int, email text); create macro twice(n) as n * 2")
    project.configure(SETTINGS).write(FILES).run()
    editor = editor_of(project)
    assert errors(editor, {ORDERS: table("select id, twice(amount) as amount, status from raw.orders")}) == []
    hold = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    command = [sys.executable, "-c", hold, str(project.root / "warehouse.duckdb")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdout.readline() == "\n"
        editor.refresh()
        [(_, message)] = errors(editor, {WIDE: "select o.*, p.email + 1 as n from staging.orders o, crm.people p"})
        holder.communicate("\n")
    assert "No function matches" in message


@pytest.mark.slow
def test_a_broken_project_file_is_a_problem_until_it_is_mended(project):
    project.write(FILES | {"headwater.yml": "name: [\n"})
    editor = editor_of(project)
    [(place, _)] = errors(editor, {})
    assert place.startswith("headwater.yml:")
    assert errors(editor, {WIDE: "select 1"}) == errors(editor, {})
    project.configure("")
    assert editor.refresh()
    assert errors(editor, {}) == []


CTES = "with paid as (select *, amount * 2 as twice from staging.orders), few as (select id as n from paid) "


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("select | from staging.orders", "id amount status"),
        ("select o.| from orders as o join marts.total t on", None),
        ("select t.to|, from staging.orders o join marts.total t on", "status total"),
        (f"{CTES} select n, p.| from paid p, few where", "id amount status twice"),
        (f"{CTES} select * from paid where id in (select | from few", "n id amount status twice"),
        ("with a as (select id from staging.orders where |), b as (select from", "id amount status"),
        ("select s.| from (select id as k from staging.orders) s", "k"),
        ("select id from staging.orders union all select | from marts.total", "status total"),
        ("select extract(day from |) from marts.total", "status total"),
        ("select * from staging.|", "orders wide"),
        (f"{CTES} select * from pa|", "paid"),
        ("select {{ ce|", "cents this var env_var is_incremental"),
        ("select '😀', | from {{ ref('total') }}", "status total"),
        ("select id -- the |\nfrom staging.orders", ""),
        ("select 'a | b' from staging.orders", ""),
        ("select /* | */ 1 from staging.orders", ""),
        ("/*---\ndescription: The |\n---*/ select 1", ""),
        ("/*---\ndescription: >\n  The or|\n---*/ select 1", ""),
        ("/*---\nmaterialized: |\n---*/ select 1", "view table ephemeral materialized_view script"),
        ("/*---\nprimary_key: [|]\n---*/ select 1", "id"),
    ],
)
def test_completion_in_a_query_that_does_not_parse(project, text, expected):
    project.write(FILES)
    with editor_of(project).at({}) as opened:
        found = complete(opened, "models/marts/ids.sql", text.replace("|", ""), text.index("|"))
    assert {item.label for item in found.items} == set((expected or "").split())


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ("mat|", "materialized"),
        ("write:\n  |", "strategy"),
        ("columns:\n  id: {tags: [a], |", "description"),
        ("indexes:\n  - |", "unique"),
    ],
)
def test_completion_of_the_keys_of_frontmatter(project, settings, key):
    text = f"/*---\n{settings}\n---*/ select 1"
    with editor_of(project.write(FILES)).at({}) as opened:
        labels = {item.label for item in complete(opened, WIDE, text.replace("|", ""), text.index("|")).items}
    assert key in labels
    assert ("materialized" in labels) == (key == "materialized")


@pytest.mark.slow
def test_a_file_that_no_compile_reads_costs_nothing_and_a_new_or_deleted_model_is_noticed(project):
    editor = editor_of(project.write(FILES | {"models/README.md": "Notes", "tests/a.yml": ""}))
    with editor.at({}) as first:
        pass
    with editor.at({"models/README.md": "More notes", "tests/a.yml": "a:", "target/b.sql": "select"}) as later:
        assert later is first
    assert not editor.refresh()
    project.write({"models/m/new.sql": "select gone from staging.wide"})
    assert editor.refresh()
    assert [place for place, _ in errors(editor, {})] == ["models/m/new.sql:1:8"]
    project.write({"models/m/new.sql": None})
    assert editor.refresh()
    assert errors(editor, {}) == []


@pytest.mark.slow
def test_nothing_differs_from_what_a_run_has_just_built(project):
    project.sql("create schema crm; create table crm.people (id int, email text)")
    kinds = {
        "models/k/script.sql": model("create or replace table main.made as select 1 as n", "materialized: script"),
        "models/k/after.sql": table("select n from main.made"),
        "models/k/log.sql": model("select *, random() as r from staging.orders", "materialized: table\nwrite: append"),
        "models/k/noise.sql": table("select id, now() as seen, r from k.log"),
        "models/k/hidden.sql": model("select * from k.noise", "materialized: ephemeral"),
        "models/k/asks.sql": table("select *, {{ run_query('select max(id) from k.noise')[0][0] }} as m from k.hidden"),
        "models/k/people.sql": "select * from crm.people",
    }
    project.configure("sources: {main.made: {columns: {n: {type: int}}}}").write(FILES | kinds).run()
    with editor_of(project).at({}) as opened:
        said = {path: rebuilds(opened, path) for path in kinds if "script" not in path}
    assert {path: each.models for path, each in said.items() if each.models} == {}
    assert project.cli("query", "from k.after, k.asks, k.people").stderr == ""


@pytest.mark.slow
@pytest.mark.parametrize("typed", ["m.xrders_by_day", "m.orders_by_dax", "ordrs_by_day"])
def test_a_misspelt_table_has_a_suggestion_among_hundreds(project, typed):
    sources = "".join(f"  m.{word}_{number}: {{}}\n" for word in ("a", "orders", "z") for number in range(150))
    project.configure(f"sources:\n{sources}").write({"models/m/orders_by_day.sql": "select 1 as n"})
    assert "orders_by_day`?" in project.write({"models/m/r.sql": f"select n from {typed}"}).fails("compile")


@pytest.mark.slow
def test_a_run_that_starts_while_the_catalog_is_read_waits_as_for_another_run(project, monkeypatch):
    project.write(FILES).run()
    started, view_queries = [], DuckDBSession.view_queries

    def slowly(*arguments):
        started.append(project.start("run"))
        started.append(started[0].stderr.readline())
        return view_queries(*arguments)

    monkeypatch.setattr(DuckDBSession, "view_queries", slowly)
    assert errors(editor_of(project), {}) == []
    run, said = started
    run.communicate()
    assert (run.returncode, "waiting for another run" in said) == (0, True)


def test_completion_knows_a_table_of_the_warehouse_that_no_model_reads_yet(project):
    project.sql('create schema crm; create table crm.leads (id int, "order" text)')
    with editor_of(project.write(FILES)).at({}) as opened:
        assert [item.text for item in complete(opened, WIDE, "select 1 from crm.", 18).items] == ["leads"]
        assert [item.text for item in complete(opened, WIDE, "select  from crm.leads", 7).items] == ["id", '"order"']


@pytest.mark.slow
def test_the_file_is_opened_once_however_many_sources_are_read(project, monkeypatch):
    project.sql("create schema crm; create table crm.a (x int); create table crm.b (y int); create table crm.c (z int)")
    editor, opened, connect = editor_of(project.write({WIDE: "from crm.a, crm.b"})), [], duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda *given, **more: opened.extend(given) or connect(*given, **more))
    assert errors(editor, {}) == errors(editor, {WIDE: "select z + y as n from crm.c, crm.b"}) == []
    assert [Path(each).name for each in opened].count("warehouse.duckdb") == 1
