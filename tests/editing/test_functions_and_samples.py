"""`rename`, `show`, the editor and an agent know of functions and samples."""

import pytest

import headwater
from headwater.api.agents import AgentView
from headwater.editing.completion import complete
from headwater.editing.editor import Editor
from headwater.editing.hover import hover
from headwater.editing.navigation import definition, references
from headwater.editing.rebuilds import rebuilds
from headwater.editing.symbols import symbol_at
from tests.workbench import model, table

pytestmark = pytest.mark.slow

REPORT = "models/marts/report.sql"
FILES = {
    "seeds/raw/sales.csv": "id,amt,email\n1,10,quux@example.org\n2,20,zorba@example.org\n",
    "models/staging/orders.sql": model(
        "select id, amt * 2 as amount, email from raw.sales", "materialized: table\ncolumns: {email: {tags: [pii]}}"
    ),
    "models/util/twice.sql": "drop macro if exists util.twice;\ncreate macro util.twice(x) as x * 2",
    "models/util/above.sql": "create macro util.above(amount) as table\n"
    "select o.id, o.amount, o.email from staging.orders o where o.amount > amount",
    REPORT: table("select util.twice(amount) as a, twice(abs(id)) as b from util.above(amount := 25)"),
}


@pytest.fixture
def shop(project):
    return project.write(FILES)


@pytest.mark.parametrize(
    ("name", "new", "written"),
    [
        ("staging.orders.amount", "price", "util.twice(price) as a, twice(abs(id)) as b from util.above(amount := 25)"),
        ("util.twice", "doubled", "util.doubled(amount) as a, doubled(abs(id))"),
        ("util.above", "over_it", "from util.over_it(amount := 25)"),
    ],
)
def test_a_rename_goes_through_functions_and_leaves_their_parameters(shop, name, new, written):
    shop.json("rename", name, new)
    shop.run()
    assert written in (shop.root / REPORT).read_text()
    assert shop.rows("marts.report") == [(80, 4)]


@pytest.mark.parametrize(
    ("name", "new", "said"),
    [
        ("util.twice", "abs", "this call would come to mean util.twice"),
        ("util.twice.value", "v", "is a function"),
        ("raw.sales.amt", "least_one", "util.big has such a parameter"),
    ],
)
def test_a_rename_is_refused_if_a_call_or_a_parameter_would_take_the_name(shop, name, new, said):
    shop.write({"models/util/big.sql": "create macro big(least_one) as table from raw.sales where amt > least_one"})
    assert said in shop.fails("rename", name, new)


def test_an_agent_sees_no_personal_value_that_a_function_fetches_for_a_cte(shop):
    lookup = "(select email from staging.orders where id = n)"
    ctes = "a as (select mail(1) as e, 7 as n), b as (select any_mail(1) as e), c as (select id, email from above(25))"
    shop.write(
        {
            "models/util/mail.sql": f"create macro mail(n) as {lookup}",
            "models/util/any_mail.sql": f"create macro any_mail(n) as {lookup}, () as 'none'",
            REPORT: table(f"with {ctes} select n from a"),
        }
    ).run()
    view = AgentView(headwater.Project(shop.root).options)
    shown = [view.show("marts.report", cte, 5)["rows"] for cte in "abc"]
    assert shown == [[["<pii>", 7]], [["<pii>"]], [[2, "<pii>"]]]


def test_the_editor_explains_finds_and_completes_a_call(shop):
    text = FILES[REPORT]
    with Editor(headwater.Project(shop.root).options).at({}) as project:
        call, column = (symbol_at(project, REPORT, text, text.index(word)) for word in ("twice", "amount"))
        assert "util.twice(x)" in hover(project, call)
        assert definition(project, call).file == "models/util/twice.sql"
        assert [each.file for each in references(project, call, with_definition=False)] == [REPORT, REPORT]
        assert definition(project, column).file == "models/util/above.sql"
        assert {each.text for each in complete(project, REPORT, "select util.", 12).items} == {"twice", "above"}


def test_show_gives_the_rows_of_the_sample_that_a_run_builds_from(shop):
    shop.write({"seeds/raw/sales.csv": "id,amt,email\n" + "".join(f"{n},{n},x\n" for n in range(40))})
    shop.configure("environments: {dev: {sample: raw.sales.id=50%}}")
    shown = shop.cli("show", "staging.orders", "--env", "dev", "--format", "csv")
    shop.run("--env", "dev")
    built = shop.rows("staging__dev.orders", "id")
    assert 0 < len(built) < 40
    assert sorted((int(line.partition(",")[0]),) for line in shown.stdout.split()[1:]) == built
    assert "the sample of dev" in shown.stderr
    with Editor(headwater.Project(shop.root, env="dev").options).at({}) as project:
        assert rebuilds(project, "models/staging/orders.sql") is None


def test_a_postgres_function_is_renamed_and_a_column_in_its_quoted_body(postgres):
    body = "select id, amount from staging.orders where amount > n"
    postgres.write({path: text for path, text in FILES.items() if "util" not in text}).write(
        {
            "models/util/above.sql": "create function util.above(n bigint) returns table (id bigint, amount bigint)\n"
            f"language sql stable as $$ {body} $$",
            REPORT: table("select amount from util.above(25)"),
        }
    )
    postgres.json("rename", "staging.orders.amount", "price")
    assert "RETURNS TABLE" in postgres.fails("rename", "util.above.amount", "price")
    postgres.json("rename", "util.above", "over_it")
    postgres.run()
    assert postgres.rows("marts.report") == [(40,)]
