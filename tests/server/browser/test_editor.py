"""The editor: what it offers and says while a model is typed."""

import pytest
from playwright.sync_api import expect

from tests.server.browser.acts import button, drawn, editor, expect_lines, retype

pytestmark = pytest.mark.slow


def test_the_editor_completes_marks_errors_previews_and_saves(shop, serve, page):
    shop.run()
    file = shop.root / "models/marts/products.sql"
    page.goto(serve(shop).link + "#/editor?table=marts.products")
    retype(page, "select\n  skew\nfrom staging.products")
    expect(page.locator(".cm-lintRange-error")).to_have_text("skew")

    retype(page, "select 1 from ")
    for typed, offered in (("staging.prod", "staging.products"), (" p where p.cat", "category")):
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
