"""`headwater lsp`, through a real client."""

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tests.editing.client import Client
from tests.project.dbt.conftest import as_dbt
from tests.workbench import model, table

pytestmark = pytest.mark.slow

ORDERS, WIDE, TOTAL = "models/staging/orders.sql", "models/staging/wide.sql", "models/marts/total.sql"
FILES = {
    "seeds/raw/orders.csv": "id,amt,email\n1,10,a@b.c\n2,20,d@e.f\n",
    "seeds/raw/orders.yml": "columns: {email: {tags: [pii]}}",
    ORDERS: model(
        "select id, amt * 2 as amount, email from raw.orders",
        "materialized: table\ncolumns:\n  amount: {description: Twice the price., checks: [not_null]}",
    ),
    WIDE: "with base as (select * from staging.orders)\r\nselect * from base\r\n",
    TOTAL: table("select '😀😀' as mood, sum(amount) as total, max(email) as who from staging.wide"),
}
ALL_USES = {"context": types.ReferenceContext(include_declaration=True)}


@pytest.fixture
def client(project):
    with Client(project.write(FILES).root) as started:
        for path in (ORDERS, TOTAL):
            started.type(path)
        yield started


def places(client, found):
    return [(client.path(each.uri), client.marked(client.path(each.uri), each.range)) for each in found]


def test_errors_follow_the_typing_into_other_models_and_a_run_goes_on_beside(project, client):
    assert client.errors() == []
    client.type(ORDERS, table("select id, amt as price, email from raw.orders"))
    [(path, found)] = client.errors()
    assert (path, client.marked(path, found.range)) == (TOTAL, "amount")
    client.type(ORDERS, table("select id, email as amount, email from raw.orders"))
    [(path, found)] = client.errors()
    assert (path, "sum(VARCHAR)" in found.message) == (TOTAL, True)
    assert project.start("run", "--wait", "0").wait() == 0
    client.close(ORDERS)
    client.until(lambda: not client.errors())
    assert [each.code for each in client.diagnostics[TOTAL]] == ["missing_description"]
    project.write({WIDE: "select id, email from staging.orders"})
    client.until(client.errors)


def test_hover_definition_and_uses_go_through_stars_after_an_emoji(client):
    hover = client.ask("hover", TOTAL, "sum(am|ount)")
    assert client.marked(TOTAL, hover.range) == "amount"
    assert all(part in hover.contents.value for part in ("BIGINT", "Twice the price.", "raw.orders.amt"))
    assert "`pii`" in client.ask("hover", TOTAL, "as w|ho").contents.value
    assert places(client, [client.ask("definition", TOTAL, "sum(|amount)")]) == [(ORDERS, "amount")]
    assert places(client, [client.ask("definition", ORDERS, "a|mt")]) == [("seeds/raw/orders.csv", "amt")]
    assert client.path(client.ask("definition", TOTAL, "staging.w|ide").uri) == WIDE
    uses = client.ask("references", ORDERS, "as am|ount", **ALL_USES)
    assert places(client, uses) == [(TOTAL, "amount"), (ORDERS, "amount"), (ORDERS, "amount")]
    client.type(TOTAL, "select '😀', w. from staging.wide w where")
    assert [each.label for each in client.ask("completion", TOTAL, "w.| ").items] == ["id", "amount", "email"]


def test_rename_takes_in_unsaved_texts_and_refuses_a_name_that_is_taken(project, client):
    client.type(TOTAL, table("select '😀' as mood, sum(amount) as total from staging.wide where amount > 20"))
    with pytest.raises(JsonRpcException, match="`email` is taken"):
        client.ask("rename", TOTAL, "sum(am|ount)", new_name="email")
    assert client.ask("prepare_rename", TOTAL, "sum(am|ount)").placeholder == "amount"
    changes = client.ask("rename", TOTAL, "sum(am|ount)", new_name="price").document_changes
    paths = [client.path(each.text_document.uri) for each in changes]
    project.write({path: client.edited(path, each.edits) for path, each in zip(paths, changes, strict=True)}).run()
    assert project.columns("staging.wide") == ["id", "price", "email"]
    assert project.rows("marts.total") == [("😀", 40)]
    client.type(ORDERS)
    client.type(TOTAL)
    *_, moved = client.ask("rename", TOTAL, "staging.w|ide", new_name="broad").document_changes
    assert (client.path(moved.old_uri), client.path(moved.new_uri)) == (WIDE, "models/staging/broad.sql")


def test_quick_fixes_formatting_and_what_would_be_rebuilt(project, client):
    def lens():
        return [each.command.title for each in client.ask("code_lens", ORDERS)]

    def fixed(path, at):
        [action] = client.ask("code_action", path, at)
        return client.edited(path, action.edit.changes[client.uri(path)])

    assert lens() == ["Not built in prod yet"]
    project.run()
    assert lens() == ["Rebuilds nothing: it is as built in prod"]
    client.type(ORDERS, FILES[ORDERS].replace("select id", "select id + 1 as id"))
    assert lens() == ["Rebuilds 2 models in prod: staging.orders, staging.wide"]
    client.type(TOTAL, "select '😀' as mood, w.amont from staging.wide w")
    assert fixed(TOTAL, "am|ont") == "select '😀' as mood, w.amount from staging.wide w"
    client.type(TOTAL, "select 1 as one from staging.wde")
    assert fixed(TOTAL, "w|de") == "select 1 as one from staging.wide"
    client.type(WIDE)
    assert fixed(WIDE, "select |* from base") == FILES[WIDE].replace("* from base", "id, amount, email from base")
    formatted = client.edited(ORDERS, client.ask("formatting", ORDERS, options=types.FormattingOptions(2, True)))
    project.write({ORDERS: client.texts[ORDERS]}).cli("format")
    assert formatted == (project.root / ORDERS).read_text() != client.texts[ORDERS]


def test_bad_input_gets_an_answer_and_the_server_lives_on(project, client):
    client.type("../elsewhere.sql", "select * from nowhere", wait=False)
    assert client.ask("hover", "../elsewhere.sql", "now|here") is None
    client.type("notes/draft.sql", "select nonsense from")
    assert client.ask("definition", "notes/draft.sql", "non|sense") is None
    assert client.ask("hover", TOTAL, position=types.Position(999, 999)) is None
    assert client.errors() == []
    client.type("headwater.yml", "name: [😀")
    assert [path for path, _ in client.errors()] == ["headwater.yml"]
    assert "BIGINT" in client.ask("hover", TOTAL, "sum(am|ount)").contents.value
    with pytest.raises(JsonRpcException, match=r"headwater\.yml"):
        client.ask("rename", TOTAL, "sum(am|ount)", new_name="price")
    client.type("headwater.yml")
    client.type("models/marts/new.sql", "select amont from staging.wide")
    assert [path for path, _ in client.errors()] == ["models/marts/new.sql"]


def test_no_answer_holds_a_secret(project):
    sql = "select id + '{{ env_var('API_SECRET') }}'::nothing as n, x{{ env_var('API_SECRET') }} as x from raw.orders"
    with Client(project.write(FILES | {".env": "API_SECRET=Qx7Zk9Wv3Jm5"}).root) as client:
        client.type(TOTAL, sql)
        said = [client.diagnostics, client.ask("code_action", TOTAL, "x|{{"), client.ask("hover", TOTAL, "as |x")]
        client.type(TOTAL, "select  from c where", wait=False)
    assert client.errors()
    assert "qx7zk9" not in str(said).lower()


def test_a_dbt_project_has_the_same(project):
    files = {
        "seeds/raw_orders.csv": "id,amt\n1,10\n",
        "macros/money.sql": "{% macro cents(column) %}{{ column }} * 100{% endmacro %}",
        ORDERS: "{{ config(materialized='table') }}\nselect id, amt as amount from {{ ref('raw_orders') }}",
        TOTAL: "select sum(amount) as total, {{ cents('1') }} as unit from {{ ref('orders') }}",
        "models/schema.yml": "models:\n  - name: orders\n    columns:\n      - {name: amount, description: The price., tests: [not_null]}\n",
    }
    with Client(as_dbt(project).write(files).root) as client:
        client.type(TOTAL)
        assert "The price." in client.ask("hover", TOTAL, "am|ount").contents.value
        assert client.path(client.ask("definition", TOTAL, "ref('or|ders')").uri) == ORDERS
        assert client.path(client.ask("definition", TOTAL, "ce|nts").uri) == "macros/money.sql"
        assert {path for path, _ in places(client, client.ask("references", TOTAL, "am|ount", **ALL_USES))} == {
            *files
        } - {"seeds/raw_orders.csv", "macros/money.sql"}
        client.type(ORDERS, files[ORDERS].replace("as amount", "as price"))
        assert {path for path, _ in client.errors()} == {TOTAL, "models/schema.yml"}
        client.type(
            ORDERS, "{{ config(materialized='table') }}\nselect r. from {{ ref('raw_orders') }} r join {{ ref('"
        )
        assert [each.label for each in client.ask("completion", ORDERS, "r.| ").items] == ["id", "amt"]
        assert "total" in [each.label for each in client.ask("completion", ORDERS, "join {{ ref('|").items]
        client.type(ORDERS)
        assert client.errors() == []
