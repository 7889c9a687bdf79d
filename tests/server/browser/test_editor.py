"""The editor: what it offers and says while a model is typed."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.browser.acts import button, drawn, editor, expect_lines, listed, retype
from tests.server.test_app_routes import BY_DAY
from tests.workbench import model, table

pytestmark = pytest.mark.slow


def test_the_editor_completes_marks_errors_previews_and_saves(shop, serve, page):
    shop.run()
    file = shop.root / "models/marts/products.sql"
    page.goto(serve(shop).link + "#/editor?table=marts.products")
    retype(page, "select\n  skew\nfrom staging.products")
    expect(page.locator(".cm-lintRange-error")).to_have_text("skew")

    retype(page, "select 1 from ")
    for typed, offered in (("staging.prod", "products"), (" p where p.cat", "category")):
        page.keyboard.type(typed)
        page.get_by_role("option", name=offered).first.click()
    expect(editor(page)).to_have_text("select 1 from staging.products p where p.category")

    retype(page, "select upper(sku) as loud from staging.products")
    expect(drawn(page, "marts.products.loud")).to_be_visible()
    button(page, "Preview").click()
    expect(page.locator(".rows caption")).to_have_text("8 rows")
    button(page, "Save").click()
    expect(page.get_by_text("saved", exact=True)).to_be_visible()
    assert file.read_text() == "select upper(sku) as loud from staging.products"

    file.write_text("select sku as elsewhere from staging.products")
    expect(drawn(page, "marts.products.elsewhere")).to_be_visible()


@pytest.fixture
def orders(project):
    return project.write(
        {"models/m/orders.sql": "select 'paid' as status, 1 as ordered_at", "models/m/a.sql": "select 1 as x"}
    )


def test_enter_is_a_new_line_unless_the_arrows_chose_a_completion_and_tab_takes_the_first(orders, serve, page):
    page.goto(serve(orders).link + "#/editor?table=m.a")
    retype(page, "select 1 from m.orders where status = 'paid' ")
    for typed, keys in (("or", ["Enter"]), ("ord", ["Tab"]), (" + ord", ["ArrowDown", "Enter"])):
        page.keyboard.type(typed)
        expect(page.get_by_role("option", name="ordered_at")).to_be_visible()
        for key in keys:
            page.keyboard.press(key)
    expect_lines(page, "select 1 from m.orders where status = 'paid' or", "ordered_at + ordered_at")


def test_ctrl_s_saves_after_a_click_on_preview_and_a_hint_has_no_backticks(orders, serve, page):
    orders.run()
    page.goto(serve(orders).link + "#/editor?table=m.a")
    retype(page, "select statos from m.orders")
    expect(page.locator(".remark small")).to_contain_text("did you mean status?")
    page.locator(".cm-lintRange-error").hover()
    expect(page.locator(".cm-diagnostic")).to_contain_text("did you mean status?")
    retype(page, "select status from m.orders")
    button(page, "Preview").click()
    page.keyboard.press("ControlOrMeta+s")
    expect(page.get_by_text("saved", exact=True)).to_be_visible()
    assert (orders.root / "models/m/a.sql").read_text() == "select status from m.orders"


def test_a_new_model_is_named_or_given_as_a_path(orders, serve, page):
    page.goto(serve(orders).link + "#/editor")
    paths = {
        "m.b": "m/b.sql",
        "m.c.sql": "m/c.sql",
        "m/d": "m/d.sql",
        "models/m/e.sql": "m/e.sql",
        "./models/m/f.py": "m/f.py",
    }
    for typed, path in paths.items():
        page.get_by_label("New model").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator(".path")).to_have_text(f"models/{path}")
        expect(page.get_by_text("no such file")).to_be_visible()


def test_a_ctes_columns_are_completed_and_nothing_is_in_a_comment_or_a_description(orders, serve, page):
    page.goto(serve(orders).link + "#/editor?table=m.a")
    retype(page, "with c as (select status as stage from m.orders) select 1 from c where ")
    page.keyboard.type("c.sta")
    expect(page.get_by_role("listbox").locator(".cm-completionLabel")).to_have_text(["stage"])
    for before, after in (
        ("select 1 from m.orders -- ", ""),
        ("/*---\ndescription: ", "\n---*/ select 1 from m.orders"),
    ):
        retype(page, before + after)
        for _ in after:
            page.keyboard.press("ArrowLeft")
        with page.expect_response("**/completions") as answer:
            page.keyboard.type("or")
        assert answer.value.json()["items"] == []
        page.keyboard.press("Enter")
        expect(editor(page)).not_to_contain_text("ordered_at")


def test_an_edit_shows_the_exposure_the_tag_rule_and_the_reader_that_it_breaks(shop, serve, page):
    page.goto(serve(shop).link + "#/editor?table=marts.revenue")
    said = page.locator(".writing > .remarks")
    retype(page, "select ordered_on as day from marts.orders")
    expect(said).to_contain_text(re.compile("sales_board.*revenue|revenue.*sales_board"))
    retype(page, "select 1 as day, 1 as revenue, email from staging.customers")
    expect(said).to_contain_text("no_tags forbids")
    listed(page, "stores").click()
    retype(page, "select id as store_id, name as store_name from raw.stores")
    expect(said).to_contain_text(re.compile("tax_rate.*models/marts/orders.sql"))


def test_a_preview_is_in_the_chosen_environment_through_edited_parents_and_marked_when_old(anywhere, serve, page):
    anywhere.sql("create schema raw; create table raw.t as select 1 as x")
    anywhere.write(
        {"models/m/a.sql": table("select x from raw.t"), "models/m/b.sql": "select x * 10 as y from m.a"}
    ).run()
    anywhere.sql("update raw.t set x = 2")
    anywhere.run("--env", "dev")
    page.goto(serve(anywhere).link + "#/editor?table=m.b")
    preview = page.get_by_role("region", name="Preview")

    def previewed(value):
        button(page, "Preview").click()
        expect(preview.get_by_role("cell")).to_have_text(value)
        expect(preview).not_to_contain_text("out of date")

    expect(editor(page)).to_contain_text("x * 10")
    previewed("10")
    page.get_by_label("Environment").fill("dev")
    expect(preview).to_contain_text("out of date")
    previewed("20")
    retype(page, "select x * 100 as y from m.a")
    expect(preview).to_contain_text("out of date")

    listed(page, "a").click()
    expect(editor(page)).to_contain_text("raw.t")
    retype(page, table("select x + 5 as x from raw.t"))
    listed(page, "b").click()
    previewed("700")
    expect(preview.locator(".note")).to_contain_text("m.a")


def test_a_preview_says_that_it_ran_one_interval(project, serve, page):
    project.write({"models/m/a.sql": model("select cast('{{ start_date }}' as date) as day", BY_DAY)})
    page.goto(serve(project, now="2024-01-06").link + "#/editor?table=m.a")
    expect(editor(page)).to_contain_text("start_date")
    page.keyboard.press("ControlOrMeta+Enter")
    expect(page.locator(".rows .note")).to_contain_text(re.compile("interval.*2024-01-05"))
