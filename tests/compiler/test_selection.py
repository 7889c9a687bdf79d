from pathlib import Path

import pytest

from headwater.errors import HeadwaterError
from headwater.graph.graph import Graph, Node
from headwater.graph.selectors import find, select
from headwater.lineage.values import ColumnTrace, RowsTrace
from headwater.project.model import Model
from headwater.project.settings.model import Settings

ROOT = Path("/projects/shop")


def model(path, tags=(), **origins):
    schema, *_, table = path.split("/")
    parents = tuple(dict.fromkeys(parent for parent, _ in origins.values()))
    file = Model(schema=schema, table=table, path=f"models/{path}.sql", dialect="duckdb", settings=Settings(tags=tags))
    columns = tuple(ColumnTrace(name, origins=(origin,)) for name, origin in origins.items())
    return Node(name=file.name, model=file, parents=parents, columns=columns, rows=RowsTrace(tables=parents))


NODES = [
    Node(name="raw.people", columns=(ColumnTrace("id"), ColumnTrace("email"))),
    Node(name="raw.log", columns=(ColumnTrace("*"),)),
    model("staging/users", tags=("daily",), id=("raw.people", "id"), email=("raw.people", "email")),
    model("marts/users", tags=("daily",), id=("staging.users", "id")),
    model("marts/crm/mail", to=("staging.users", "email"), id=("marts.users", "id")),
    model("marts/crm/Top 10.v2, [new]", id=("marts.mail", "id")),
]
GRAPH = Graph(nodes={node.name: node for node in NODES})
ODD = "marts.Top 10.v2, [new]"


def selected(*selectors, exclude=()):
    return select(GRAPH, selectors, exclude, changed=lambda: {"marts.mail", "marts.gone"}, root=ROOT)


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("marts.users", ["marts.users"]),
        ("MAIL", ["marts.mail"]),
        (ODD, [ODD]),
        (f"1+{ODD}", ["marts.mail", ODD]),
        ("top 10.v2, [new]", [ODD]),
        ("marts.*", ["marts.users", "marts.mail", ODD]),
        ("*.users", ["staging.users", "marts.users"]),
        ("models/marts/users.sql", ["marts.users"]),
        ("/projects/shop/models/marts/crm/", ["marts.mail", ODD]),
        ("./models/staging+1", ["staging.users", "marts.users", "marts.mail"]),
        ("tag:daily", ["staging.users", "marts.users"]),
        ("changed+", ["marts.mail", ODD]),
        ("+marts.users", ["raw.people", "staging.users", "marts.users"]),
        ("1+marts.users+1", ["staging.users", "marts.users", "marts.mail"]),
        ("raw.people.email+", ["raw.people", "staging.users", "marts.mail"]),
        ("people.email+1", ["raw.people", "staging.users"]),
        ("tag:daily,marts.*", ["marts.users"]),
    ],
)
def test_a_selector_gives_its_nodes_parents_first(selector, names):
    assert selected(selector) == names


def test_selectors_add_up_and_exclusions_take_away():
    assert selected("mail", "staging.*") == ["staging.users", "marts.mail"]
    assert selected(exclude=["marts.users+", "raw.*"]) == ["staging.users"]


@pytest.mark.parametrize(
    ("selector", "words"),
    [
        ("marts.mial", "did you mean `marts.mail`?"),
        ("marts", "did you mean `marts.*`?"),
        ("mart.*", "did you mean `marts.*`?"),
        ("users", "write `staging.users` or `marts.users`"),
        ("tag:dayly", "did you mean `tag:daily`?"),
        ("models/marts/user.sql", "did you mean `models/marts/users.sql`?"),
        ("raw.people.mail+", "did you mean `email`?"),
        ("mail,staging.users", "put a space between them"),
        ("+", "is not a selector"),
        ("", "is not a selector"),
    ],
)
def test_a_selector_that_matches_nothing_is_an_error_with_a_cure(selector, words):
    with pytest.raises(HeadwaterError) as raised:
        selected(selector)
    assert words in str(raised.value)


def test_all_bad_selectors_are_reported_at_once():
    with pytest.raises(HeadwaterError) as raised:
        selected("one", "two", exclude=["three"])
    assert len(raised.value.problems) == 3


@pytest.mark.parametrize(
    ("name", "table", "column"),
    [("mail.TO", "marts.mail", "to"), (f"{ODD}.id", ODD, "id"), ("raw.log.anything", "raw.log", "anything")],
)
def test_a_column_is_found_after_a_bare_or_dotted_table(name, table, column):
    node, found = find(GRAPH, name)
    assert (node.name, found.name) == (table, column)


def test_a_column_selects_all_above_a_parent_of_which_any_column_may_be_used(project):
    project.write(
        {
            "seeds/raw/a.csv": "id\n1\n",
            "seeds/raw/b.csv": "x\n1\n",
            "models/m/both.sql": "select id, (select max(x) from raw.b) as top from raw.a",
            "models/m/by_name.sql": "select top from query_table('m.both')",
        }
    )
    assert set(project.cli("ls", "+m.by_name.top").stdout.split()) == {"raw.a", "raw.b", "m.both", "m.by_name"}
    assert set(project.cli("ls", "+m.both.id").stdout.split()) == {"raw.a", "m.both"}
