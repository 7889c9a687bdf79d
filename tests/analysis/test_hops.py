"""Each hop quotes the clause that makes it, as the user wrote it."""

from tests.workbench import model

SEEDS = {"seeds/raw/orders.csv": "id,city\n1,Ghent\n", "seeds/raw/lines.csv": "order_id,amount,kind\n1,5,a\n"}
CHAIN = """with l as (
  select order_id, sum(amount) as paid from raw.lines
  where kind <> 'void'
  group by order_id
), doubled as (select *, paid * 2 as twice from l)
select o.city, twice + 1 as total
from raw.orders o join doubled on doubled.order_id = o.id
where o.id > 0
  and not (left(o.city, 1) = 'T')
union all
select kind, amount from raw.lines where kind = 'gift'
"""


def places(project, *command):
    return [(edge["role"], edge["line"], edge["expression"]) for edge in project.json(*command)["edges"]]


def test_each_clause_and_each_branch_that_uses_a_column_is_an_edge(project):
    project.write({**SEEDS, "models/m/r.sql": CHAIN})
    assert places(project, "impact", "raw.lines.kind") == [
        ("origins", 11, "kind"),
        ("filters", 3, "kind <> 'void'"),
        ("filters", 11, "kind = 'gift'"),
    ]
    assert places(project, "impact", "raw.orders.city") == [
        ("origins", 6, "o.city"),
        ("filters", 9, "not (left(o.city, 1) = 'T')"),
    ]


def test_an_edge_has_each_step_inside_the_model(project):
    project.write({**SEEDS, "models/m/r.sql": CHAIN})
    chain, branch = (e for e in project.json("lineage", "m.r.total")["edges"] if e["role"] == "origins")
    assert [(step["relation"], step["expression"], step["reads"]) for step in chain["steps"]] == [
        ("l", "sum(amount) as paid", ["raw.lines.amount"]),
        ("doubled", "paid * 2 as twice", ["l.paid"]),
        (None, "twice + 1 as total", ["doubled.twice"]),
    ]
    assert chain["steps"][0]["references"] == [{"line": 2, "column": 24, "length": 6}]
    assert [step["line"] for step in branch["steps"]] == [11]
    assert "then        paid * 2 as twice  (line 5, in doubled)" in project.cli("lineage", "m.r.total").output


def test_places_are_those_of_the_template_and_of_its_incremental_branch(project):
    macro = "{% macro cents(c) %}\nround(\n{{ c }} / 100)\n{% endmacro %}"
    sql = """select order_id,
  {% for k in ['a', 'b'] %}
  if(kind = '{{ k }}', {{ cents('amount') }}, 0) as {{ k }}_euros,
  {% endfor %}
from raw.lines
{% if is_incremental() %}
where amount > 0
{% endif %}"""
    project.write(
        {**SEEDS, "macros/cents.sql": macro, "models/m/r.sql": model(sql, "materialized: table\nwrite: append")}
    )
    item = ("origins", 7, "if(kind = '{{ k }}', {{ cents('amount') }}, 0) as {{ k }}_euros")
    assert places(project, "impact", "raw.lines.amount") == [item, item, ("filters", 11, "amount > 0")]


def test_a_name_that_a_template_made_from_a_secret_is_not_shown(project, monkeypatch):
    monkeypatch.setenv("WORD", "s3cretword")
    sql = (
        "with c as (select amount + 1 as {{ env_var('WORD') }} from raw.lines) select {{ env_var('WORD') }} as x from c"
    )
    project.write({**SEEDS, "models/m/r.sql": sql})
    assert "s3cretword" not in project.cli("lineage", "m.r", "--format", "json").output


def test_a_named_window_is_quoted_for_its_keys(project):
    sql = "select sum(amount) over w as total\nfrom raw.lines\nwindow w as (partition by kind order by order_id)"
    project.write({**SEEDS, "models/m/r.sql": sql})
    assert places(project, "impact", "raw.lines.kind") == [("window", 3, "w as (partition by kind order by order_id)")]


def test_a_clause_that_ends_in_captured_text_is_quoted_whole(project):
    sql = "{% set least %}\n(select min(id)\nfrom raw.orders)\n{% endset %}\nselect 1 as n from raw.lines\nwhere amount > {{ least }}"
    project.write({**SEEDS, "models/m/r.sql": sql})
    assert places(project, "impact", "raw.lines.amount") == [("filters", 6, "amount > {{ least }}")]


def test_each_turn_of_a_loop_on_one_line_is_placed_inside_the_loop(project):
    sql = "select amount, {% for k in [1, 2] %} amount * {{ k }} as s{{ k }}, {% endfor %} 1 as one from raw.lines"
    project.write({**SEEDS, "models/m/r.sql": sql})
    [edge] = (edge for edge in project.json("lineage", "m.r.s2")["edges"] if edge["role"] == "origins")
    assert edge["steps"][0]["references"] == [{"line": 1, "column": sql.index("amount *") + 1, "length": 6}]
