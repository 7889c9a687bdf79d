"""The web app serves a dbt project as it is."""

from tests.project.dbt.conftest import as_dbt

FILES = {
    "seeds/orders.csv": "id,cents\n1,250\n",
    "macros/money.sql": "{% macro euros(column) %}{{ column }} / 100{% endmacro %}",
    "models/totals.sql": "select {{ euros('cents') }} as euros from {{ ref('orders') }}",
}


def test_lineage_follows_an_edited_macro_and_a_draft_is_rendered_as_dbt_would(project, serve):
    shop = as_dbt(project).write(FILES)
    shop.run()
    owner = serve(shop).owner

    def origins():
        return owner.get("/api/lineage/totals.euros").json()["models"][0]["columns"][0]["origins"]

    assert origins() == ["work.orders.cents"]
    shop.edit("macros/money.sql", "{{ column }}", "id")
    assert origins() == ["work.orders.id"]
    assert owner.get("/api/app/page", params={"table": "work.totals"}).status_code == 200

    draft = {
        "path": "models/totals.sql",
        "text": "select {{ dbt.length(\"'abc'\") }} + cents as n from {{ ref('orders') }}",
    }
    assert owner.post("/api/app/draft", json=draft).status_code == 200
    assert "253" in owner.post("/api/app/draft/rows", json=draft).text


def test_the_code_of_a_model_outside_the_models_folder_is_shown(project, serve):
    shop = as_dbt(project).write({"marts/totals.sql": "select 1 as n"})
    settings = shop.root / "dbt_project.yml"
    settings.write_text(settings.read_text() + "\nmodel-paths: [marts]\n")
    [card] = serve(shop).guest.post("/api/app/cards", json={"tables": ["work.totals"]}).json()
    assert card["text"] == "select 1 as n"
