"""The graph and its panel."""

import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.server.browser.acts import button, drawn, follow, heading, labels, retype, site_of, turn_to
from tests.workbench import model

pytestmark = pytest.mark.slow


def test_clicking_a_column_lights_its_path_and_the_link_keeps_the_view(shop, serve, page):
    page.goto(serve(shop).link)
    drawn(page, "staging.stores.tax_rate").click()
    expect(page.locator(".column.lit")).to_have_count(3)
    assert labels(page, ".column.lit") == {"raw.stores.tax_rate", "marts.orders.tax", "marts.customers.lifetime_spend"}
    marked = page.get_by_role("region", name="Goes to").locator(".hop").first.locator("mark")
    expect(marked.first).to_be_visible()
    assert "".join(marked.all_text_contents()) == "round(totals.subtotal * stores.tax_rate, 2) as tax"

    drawn(page, "marts.orders.tax").click()
    for family in ("filter", "join", "group"):
        wires = page.locator(f".canvas .wire.{family}")
        expect(wires.first).to_be_attached()
        button(page, family).click()
        expect(wires).to_have_count(0)
    button(page, "order").click()
    page.get_by_label("Depth").select_option("1")
    expect(page.locator(".card")).to_have_count(4)
    button(page, "Expand staging.stores").click()
    button(page, "Show 1 more upstream of staging.stores").click()
    expect(page.locator(".card")).to_have_count(5)
    page.reload()
    expect(page.locator(".card")).to_have_count(5)
    expect(drawn(page, "staging.stores.postcode")).to_be_visible()
    assert "token" not in page.url


def test_search_tags_themes_and_pictures_work_from_the_keyboard(shop, serve, page):
    page.goto(serve(shop).address)
    page.get_by_label("Tag", exact=True).select_option("pii")
    expect(page.locator(".column.lit")).to_have_count(3)
    assert labels(page, ".column.lit") == {each["column"] for each in shop.json("tags", "pii")["tags"][0]["columns"]}

    page.keyboard.press("/")
    page.keyboard.type("revenue prof")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(1)
    page.keyboard.press("Enter")
    drawn(page, "marts.revenue.day").press("Enter")
    expect(heading(page)).to_have_text("day")

    saved = {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            button(page, kind).press("Enter")
        saved[kind] = download.value.path().read_bytes()
    texts = set(ElementTree.fromstring(saved["SVG"]).itertext())
    assert {"ordered_on", "Lineage of marts.revenue.day", "value", "filter"} <= texts
    assert download.value.suggested_filename == "lineage-of-marts.revenue.day.png"
    assert saved["PNG"].startswith(b"\x89PNG")
    button(page, "Switch between light and dark").press("Enter")
    expect(page.locator("body")).to_have_css("background-color", "rgb(11, 15, 23)")


def test_a_filtered_column_reaches_models_and_exposures_by_their_rows(shop, serve, page):
    follow(page, serve(shop).address, "raw.orders.status")
    expect(drawn(page, "sales_board")).to_be_attached()
    goes_to = page.get_by_role("region", name="Goes to")
    expect(goes_to.get_by_role("link", name="sales_board")).to_be_visible()
    while (more := goes_to.get_by_role("button", name=re.compile(r"Show \d+ more"))).count():
        more.click()
    named = " ".join(goes_to.get_by_role("heading").all_text_contents())
    assert [name for name in shop.json("impact", "raw.orders.status")["models"] if name not in named] == []


def test_a_hop_quotes_each_of_its_clauses_and_each_step_inside_the_model(project, serve, page):
    sql = """with doubled as (
  select id, amount * 2 as twice
  from m.a
  where amount > 0
)
select sum(twice) as total
from doubled
where twice < 100"""
    project.write({"models/m/a.sql": "select 1 as id, 2 as amount", "models/m/b.sql": sql})
    follow(page, serve(project).address, "m.b.total")
    value, filters = (
        page.get_by_role("region", name="Comes from").locator(f".hop.{kind}") for kind in ("value", "filter")
    )
    expect(value.locator(".step")).to_have_text(
        ["twice in doubled  select id, amount * 2 as twice", "select sum(twice) as total"]
    )
    expect(value.locator(".named")).to_have_text(["amount", "twice"])
    expect(filters.locator(".step")).to_contain_text(["where amount > 0", "where twice < 100"])


def test_a_tag_shows_its_masks_filters_and_joins_and_a_column_all_its_tags(project, serve, page, tmp_path):
    files = {
        "people": model("select 1 as id, 'a@b.c' as email", "columns: {email: {tags: [pii, contact]}}"),
        "hashed": model("select md5(email) as digest from m.people", "columns: {digest: {removes_tags: [pii]}}"),
        "filtered": "select id from m.people where email like 'a%'",
        "joined": "select a.id from m.people as a join m.people as b on a.email = b.email",
        "below": "select id from m.filtered",
        "clean": "select id from m.people",
    }
    project.write({f"models/m/{name}.sql": sql for name, sql in files.items()})
    for address in (serve(project).address, site_of(project, tmp_path)):
        page.goto(f"{address}#/lineage?tag=PII")
        expect(page.get_by_label("Tag", exact=True)).to_have_value("pii")
        expect(drawn(page, "m.people.email").locator(".chip")).to_have_text(["contact", "pii"])
        expect(drawn(page, "m.hashed.digest").locator(".chip")).to_have_text(["contact", "masks pii"])
        assert labels(page, ".card .head") == {f"m.{name}" for name in files if name != "clean"}
        assert [page.locator(f".scene .wire.{kind}").count() for kind in ("value", "filter", "join", "rows")] == [1] * 4
        expect(page.get_by_role("region", name="Masked at")).to_contain_text("m.hashed.digest")
        shaped = page.get_by_role("region", name="Only filters").get_by_role("button").all_text_contents()
        assert set(shaped) == {each["model"] for each in project.json("tags", "pii")["tags"][0]["shaped"]}


def test_the_fields_that_are_read_of_a_struct_are_named(project, serve, page, tmp_path):
    project.configure("sources: {raw.people: {columns: {person: {type: 'struct(home struct(city text), age int)'}}}}")
    project.write(
        {
            "models/m/a.sql": "select person.home as home from raw.people",
            "models/m/b.sql": "select home.city as city from m.a",
        }
    )
    for address in (site_of(project, tmp_path), serve(project).address):
        follow(page, address, "m.b.city")
        expect(page.locator(".panel > header")).to_contain_text("Reads raw.people.person.home.city")
        expect(page.locator(".hop footer")).to_have_text(["from m.a.home.city", "from raw.people.person.home"])
        page.get_by_role("complementary").get_by_role("link", name="Catalog").click()
        expect(page.locator("td.names")).to_have_text("m.a.home.city")
    turn_to(page, "Playground")
    retype(page, "select t.person.home.city as city from t", "SQL")
    expect(page.get_by_role("cell").last).to_have_text("t.person.home.city")
