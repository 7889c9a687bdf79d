import json
import random

import pytest
from click.testing import CliRunner

from headwater.analysis.dag import dag
from headwater.analysis.impact import impact
from headwater.analysis.lineage import lineage
from headwater.cli import main
from headwater.graph.graph import Graph, Node
from headwater.lineage.values import ColumnTrace, RowsTrace
from headwater.project.model import Model
from tests.analysis.shop import SHOP

QUERIES = [
    "select {x} as a, {y} as b, {z} as c from {t}",
    "select {x} + {y} as a, 1 as b, {z} as c from {t} where {y} > 0",
    "select {x} as a, sum({y}) as b, count(*) filter (where {z} > 0) as c from {t} group by 1",
    "select {x} as a, rank() over (partition by {y} order by {z}) as b, sum({x}) over () as c from {t}",
    "select l.{x} as a, r.{y} as b, l.{z} as c from {t} l left join {u} r on l.{y} = r.{z}",
    "select {x} as a, (select max(i.{y}) from {u} i where i.{z} = o.{y}) as b, {z} as c from {t} o",
    "select distinct {x} as a, {y} as b, 0 as c from {t} order by 2 limit 5",
    "select a, b, c from {t} union all select {x}, {y}, {z} from {u}",
    "select a, b, c from {t} except select {x}, {y}, {z} from {u}",
    "select {x} as a, {y} in (select {z} from {u}) as b, (select count(*) from {u}) as c from {t}",
    "select * from {t} o where exists (select 1 from {u} i where i.{x} = o.{y})",
]


def test_a_column_is_followed_through_every_model_to_the_sources(project):
    project.write(SHOP)
    answer = project.json("lineage", "spend.total")
    named, *others = (model["name"] for model in answer["models"])
    assert (named, set(others)) == ("marts.spend", {"staging.orders", "staging.customers"})
    assert answer["models"][0]["columns"] == [
        {
            "name": "total",
            "kind": "aggregated",
            "origins": ["raw.orders.amount"],
            "aggregates": ["raw.orders.amount"],
            "window": [],
            "filters": ["raw.orders.state"],
            "joins": ["raw.customers.id", "raw.orders.customer_id"],
            "group_by": ["raw.customers.email"],
            "sort": [],
            "fields": [],
            "type": "DOUBLE",
        }
    ]


def test_an_edge_is_one_hop_with_its_expression_and_line(project):
    project.write(SHOP)
    edges = project.json("lineage", "staging.orders.euros")["edges"]
    assert {edge["file"] for edge in edges} == {"models/staging/orders.sql"}
    assert [(edge["from"], edge["to"], edge["role"], edge["line"]) for edge in edges] == [
        ("raw.orders.amount", "staging.orders.euros", "origins", 6),
        ("raw.orders.state", "staging.orders", "filters", 8),
        ("raw.orders", "staging.orders", "rows", 7),
    ]
    assert edges[0]["expression"] == "amount / 100 as euros"


def test_with_no_name_every_model_is_answered(project):
    project.write(SHOP)
    assert len(project.json("lineage")["models"]) == 5


def test_what_a_template_rendered_is_not_shown(project, monkeypatch):
    monkeypatch.setenv("SALT", "s3cret-value")
    hashed = "select md5(email || '{{ env_var(\"SALT\") }}') as hashed from raw.customers"
    project.write({**SHOP, "models/marts/hashed.sql": hashed})
    for output_format in ("text", "json", "svg"):
        output = project.cli("lineage", "hashed", "--format", output_format).output
        assert "md5(email" in output
        assert "s3cret-value" not in output


@pytest.mark.parametrize("seed", range(3))
def test_models_compose_to_what_their_sql_gives_as_nested_views(project, tmp_path, seed):
    chance, tables, models = random.Random(seed), [f"raw.t{number}" for number in range(12)], {}
    sources = "".join(f"  {table}: {{columns: {{a: {{}}, b: {{}}, c: {{}}}}}}\n" for table in tables)
    script = [f"create table {table} (a int, b int, c int);" for table in tables]
    for number in range(40):
        (x, y, z), (t, u) = chance.sample("abc", 3), chance.sample(tables, 2)
        models[f"m{number}"] = chance.choice(QUERIES).format(x=x, y=y, z=z, t=t, u=u)
        tables.append(f"marts.m{number}")
    project.write({"headwater.yml": f"name: shop\nsources:\n{sources}"})
    project.write({f"models/marts/{name}.sql": sql for name, sql in models.items()})
    (tmp_path / "schema.sql").write_text("\n".join(script))
    (tmp_path / "views.sql").write_text(
        "\n".join(f"create view marts.{name} as {sql};" for name, sql in models.items())
    )

    arguments = ["trace", str(tmp_path / "views.sql"), "--schema", str(tmp_path / "schema.sql"), "--dialect", "duckdb"]
    traced = json.loads(CliRunner().invoke(main, [*arguments, "--format", "json"]).stdout)["statements"]
    composed = {model["name"]: model["columns"] for model in project.json("lineage")["models"]}
    assert len(traced) == len(composed) == 40
    for statement in traced:
        for ours, theirs in zip(composed[statement["target"]], statement["columns"], strict=True):
            del ours["type"]
            assert ours == {key: theirs[key] for key in ours}, statement["target"]


def test_a_name_is_followed_through_five_thousand_stars():
    nodes = {"s.m0": Node(name="s.m0", columns=(ColumnTrace("*"),))}
    for number in range(1, 5001):
        parent, model = f"s.m{number - 1}", Model(schema="s", table=f"m{number}", path="m.sql", dialect="duckdb")
        name = "x" if number == 5000 else "*"
        columns, rows = (ColumnTrace(name, origins=((parent, name),)),), RowsTrace(tables=(parent,))
        nodes[model.name] = Node(name=model.name, model=model, parents=(parent,), columns=columns, rows=rows)
    assert lineage(Graph(nodes=nodes), None).models[-1].columns[0].origins == ("s.m0.x",)


@pytest.mark.slow
def test_a_chain_of_five_thousand_models_is_walked_and_drawn():
    nodes = {"s.m0": Node(name="s.m0", columns=(ColumnTrace("x"),))}
    for number in range(1, 5001):
        parent, model = f"s.m{number - 1}", Model(schema="s", table=f"m{number}", path="m.sql", dialect="duckdb")
        columns, rows = (ColumnTrace("x", origins=((parent, "x"),)),), RowsTrace(tables=(parent,))
        nodes[model.name] = Node(name=model.name, model=model, parents=(parent,), columns=columns, rows=rows)
    graph = Graph(nodes=nodes)
    assert lineage(graph, "m5000.x").models[0].columns[0].origins == ("s.m0.x",)
    assert len(impact(graph, "m0.x").columns) == 5000
    assert max(map(len, dag(graph, nodes).draw().splitlines())) < 130
    assert dag(graph, nodes).draw("svg").count('class="title"') == 5001
