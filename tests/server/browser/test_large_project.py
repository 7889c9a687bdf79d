"""Reading 300 models with long names, on a small screen."""

import pytest
from playwright.sync_api import expect

from tests.server.browser import large_project
from tests.server.browser.acts import button, drawn, follow, heading, labels, site_of, turn_to
from tests.workbench import DuckDBWorkbench

pytestmark = pytest.mark.slow

STAGED = "staging.stg_salesforce__opportunity_line_item_history_"
FEATURES = "marts.customer_lifetime_value_features"


@pytest.fixture(scope="module")
def site(built_app, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    return site_of(DuckDBWorkbench(folder).configure(large_project.SETTINGS).write(large_project.files()), folder)


@pytest.fixture(autouse=True)
def small_screen(page):
    page.set_viewport_size({"width": 1280, "height": 800})


def place(page, name):
    return pytest.approx(tuple(drawn(page, name).bounding_box()[key] for key in ("x", "y", "height")), abs=1)


def test_cards_and_lists_show_whole_names(site, page):
    page.goto(f"{site}#/lineage?select={STAGED}*%20{FEATURES}&columns=all")
    for region in large_project.REGIONS:
        lines = drawn(page, STAGED + region).locator(".title")
        expect(lines.first).to_be_attached()
        assert "staging." + "".join(lines.all_text_contents()) == STAGED + region
    assert set(large_project.WIDE) <= set(page.locator(".column .name").all_text_contents())
    sticking_out = """cards => cards.flatMap(card => [...card.querySelectorAll(".title, .name, .schema")].filter(
        text => text.getBoundingClientRect().right > card.querySelector(".body").getBoundingClientRect().right))"""
    assert page.locator(".card").evaluate_all(sticking_out) == []
    turn_to(page, "Catalog")
    names = page.locator(".tables .label")
    expect(names).to_have_count(302)
    assert names.evaluate_all("all => all.filter(each => each.scrollWidth > each.clientWidth)") == []


def test_the_first_view_can_be_read_and_says_how_large_the_whole_is(site, page):
    smallest = """all => Math.min(...all.map(
        text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a))"""
    page.goto(site)
    expect(page.locator(".count")).to_contain_text("of 301 tables")
    assert page.locator(".card text").evaluate_all(smallest) >= 10
    follow(page, site, "raw.salesforce_records.status")
    expect(page.locator(".count")).to_contain_text("24 of the 289 tables on this path")
    expect(page.locator(".column.chosen")).to_be_in_viewport()
    assert page.locator(".card text").evaluate_all(smallest) >= 10


def test_the_minimap_moves_the_view_and_more_cards_come_into_it_where_the_user_is(site, page):
    follow(page, site, "raw.salesforce_records.status")
    lowest = max(labels(page, ".card .head"), key=lambda name: drawn(page, name).bounding_box()["y"])
    expect(drawn(page, lowest)).not_to_be_in_viewport()
    minimap = page.get_by_role("img", name="Minimap")
    minimap.click(position={"x": 30, "y": minimap.bounding_box()["height"] - 5})
    expect(drawn(page, lowest)).to_be_in_viewport()

    before = labels(page, ".card .head")
    button(page, f"Show 1 more downstream of {lowest}").click()
    expect(page.locator(".card")).to_have_count(25)
    for name in (lowest, *labels(page, ".card .head") - before):
        expect(drawn(page, name)).to_be_in_viewport(ratio=1)


def test_opening_a_wide_card_and_choosing_one_of_its_columns_keeps_the_view(site, page):
    page.goto(f"{site}#/lineage?table={FEATURES}")
    expect(drawn(page, FEATURES)).to_be_in_viewport()
    before = place(page, FEATURES)
    button(page, f"Expand {FEATURES}").click()
    expect(button(page, f"Collapse {FEATURES}")).to_be_attached()
    assert place(page, FEATURES).expected == before

    name = f"{FEATURES}.{large_project.WIDE[15]}"
    before = place(page, name)
    drawn(page, name).click()
    expect(heading(page)).to_have_text(large_project.WIDE[15])
    assert place(page, name).expected == before


def test_search_says_how_many_match_and_finds_descriptions_and_tags(site, page):
    page.goto(site)
    search, options = page.get_by_role("combobox", name="Search"), page.get_by_role("listbox").get_by_role("option")
    search.fill("rolling_window features")
    expect(page.locator(".matches output")).to_contain_text("50 of 70 matches")
    options.last.scroll_into_view_if_needed()
    expect(options).to_have_count(70)
    for words, count in (("paying customer", 1), ("finance", 36), ("tag:pii", 37)):
        search.fill(words)
        expect(options).to_have_count(count)


def test_the_catalog_scrolls_to_a_linked_column(site, page):
    page.goto(f"{site}#/catalog?table={FEATURES}&column={large_project.WIDE[60]}")
    expect(page.locator("tr.chosen")).to_be_in_viewport()
