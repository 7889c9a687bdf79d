"""Reviewing and applying a plan."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.browser.acts import button, heading, link, row, turn_to
from tests.workbench import model, table

pytestmark = pytest.mark.slow


def test_a_plan_is_reviewed_and_applied_in_a_chosen_environment(shop, serve, page):
    shop.run()
    page.goto(serve(shop).link + "#/plan")
    expect(page.get_by_text("prod is up to date")).to_be_visible()
    shop.edit("models/marts/orders.sql", "stores.tax_rate, 2)", "stores.tax_rate, 1)")
    page.get_by_label("Environment").fill("dev")
    expect(heading(page)).to_have_text("2 changes for dev")
    expect(page.locator(".diff .added")).to_contain_text("tax_rate, 1)")
    expect(page.locator(".card.tone-breaking .head")).to_have_attribute("aria-label", "marts.orders")
    expect(page.locator(".card.tone-spared .head")).to_have_attribute("aria-label", "marts.revenue")
    button(page, "Apply to dev").click()
    expect(heading(page)).to_have_text("Applied to dev")
    expect(page.locator(".card.tone-built")).to_have_count(2)
    # Through a command, which waits for the page's next request to let go of the file.
    taxes = [shop.json("query", "select tax from marts.orders order by 1", "--env", env) for env in ("dev", "prod")]
    assert taxes[0] != taxes[1]


def test_a_plan_says_what_it_would_destroy_and_who_could_read(postgres, serve, page):
    postgres.write({"models/m/log.sql": model("select 1 as a, 2 as b", "write: append")}).run()
    settings = "write: append\non_schema_change: all\ngrants: {select: [public]}"
    postgres.write({"models/m/log.sql": model("select 1 as a", settings)})
    page.goto(serve(postgres).link + "#/plan")
    expect(page.locator(".change .remark")).to_have_text(
        ["Destructive: it drops the column b.", "Access: grant select to public"]
    )


def numbers(project, value=1):
    sql = f"select 1 as id, {value} as x union all select 2, 5"
    return project.write({"models/m/a.sql": model(sql, "materialized: table\nprimary_key: [id]")})


def test_a_click_just_after_typing_an_environment_never_applies_to_the_one_before(anywhere, serve, page):
    page.goto(serve(numbers(anywhere)).link + "#/plan")
    expect(button(page, "Apply to prod")).to_be_enabled()
    place = button(page, "Apply to prod").bounding_box()
    page.get_by_label("Environment").select_text()
    page.keyboard.type("dev")
    page.mouse.click(place["x"] + place["width"] - 10, place["y"] + 10)
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(heading(page)).to_contain_text("dev")
    for name in ("Catalog", "Plan"):
        turn_to(page, name)
        expect(page.get_by_label("Environment")).to_have_value("dev")
    page.reload()
    button(page, "Apply to dev").click()
    expect(heading(page)).to_have_text("Applied to dev")
    page.goto("about:blank")
    assert [each["name"] for each in anywhere.json("env", "list")["environments"]] == ["dev"]


def test_prod_is_applied_to_only_after_a_confirmation_that_names_it(anywhere, serve, page):
    served = serve(numbers(anywhere))
    page.goto(served.link + "#/plan?env=PROD")
    for key in ("Enter", "Escape"):
        button(page, "Apply to prod").click()
        expect(page.get_by_role("dialog", name="Apply to prod?")).to_be_visible()
        page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_have_count(0)
    assert served.owner.get("/api/app/pulse").json()["applies"] == []
    button(page, "Apply to prod").click()
    button(page, "Yes, apply to prod").click()
    expect(heading(page)).to_have_text("Applied to prod")
    assert anywhere.json("query", "select sum(x) as x from m.a") == [{"x": 6}]


def test_an_apply_is_found_again_after_a_cut_connection_another_page_and_back(anywhere, serve, page):
    served = serve(numbers(anywhere))
    page.goto(served.link + "#/plan?env=dev")

    def lose_the_answer(route):
        if route.request.method == "POST":
            served.owner.post("/api/app/apply", content=route.request.post_data)
        route.abort()

    page.route("**/api/app/apply*", lose_the_answer)
    button(page, "Apply to dev").click()
    expect(heading(page)).to_have_text("The outcome is not known yet")
    page.unroute("**/api/app/apply*")
    expect(heading(page)).to_have_text("Applied to dev")

    page.get_by_label("Environment").fill("other")
    expect(heading(page)).to_have_text("1 change for other")
    page.go_back()
    expect(heading(page)).to_have_text("Applied to dev")
    expect(page.get_by_label("Environment")).to_have_value("dev")
    page.go_back()
    expect(page.get_by_text("dev is up to date")).to_be_visible()

    another = page.context.new_page()
    another.goto(served.address + "#/catalog")
    link(another, "Applied to dev").click()
    expect(row(another, "built m. ?a")).to_be_visible()


def test_a_tab_that_shows_the_plan_follows_an_apply_in_another(project, serve, page):
    served = serve(numbers(project))
    page.goto(served.link + "#/plan?env=dev")
    expect(button(page, "Apply to dev")).to_be_enabled()
    another = page.context.new_page()
    another.goto(served.address + "#/plan")
    button(another, "Apply to dev").click()
    expect(page.get_by_role("main")).to_contain_text(re.compile("dev is up to date|Applied to dev"))


def test_an_apply_that_never_arrived_is_not_called_applied_or_failed(project, serve, page):
    page.goto(serve(numbers(project)).link + "#/plan?env=dev")
    page.route("**/api/app/apply", lambda route: route.abort())
    button(page, "Apply to dev").click()
    expect(page.get_by_role("alert")).to_contain_text("knows of no such apply")
    button(page, "Plan again").click()
    expect(button(page, "Apply to dev")).to_be_enabled()


def test_a_first_plan_leads_with_the_change_and_then_shows_how_the_data_differs(anywhere, serve, page):
    others = {f"models/early/t{number}.sql": table(f"select {number} as x") for number in range(20)}
    log = model("select id, x from m.a", "write: {strategy: upsert_by_key, key: [id]}")
    numbers(anywhere).write(others).run()
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto(serve(numbers(anywhere, 9).write({"models/m/log.sql": log})).link + "#/plan?env=dev")
    expect(page.locator(".diff .added")).to_be_in_viewport()
    expect(page.get_by_role("row")).to_contain_text(["built whole", "written in place: upsert_by_key on id"])
    expect(page.get_by_text("20 models reused")).to_be_visible()
    button(page, "Apply to dev").click()
    data = page.get_by_role("region", name="Data")
    expect(data).to_contain_text("2 → 2 rows: 0 added, 0 removed, 1 changed")
    expect(data.get_by_role("cell")).to_have_text(["1", "x", "1", "9"])


def test_a_check_that_blocks_stands_above_one_that_warns_and_above_the_changes(project, serve, page):
    def twins(severity):
        check = f"checks: [{{unique: {{columns: [x], severity: {severity}}}}}]"
        return model("select 1 as x union all select 1", f"materialized: table\n{check}")

    project.write({"models/m/a_warns.sql": twins("warn"), "models/m/b_blocks.sql": twins("error")})
    page.goto(serve(project).link + "#/plan?env=dev")
    button(page, "Apply to dev").click()
    expect(heading(page)).to_have_text("Not applied to dev")
    expect(page.locator(".plan :is(.remark, .change)").first).to_contain_text("m.b_blocks: the check")
    expect(page.locator(".plan .remark.warning")).to_contain_text("m.a_warns")
    expect(page.get_by_role("row").first).to_contain_text("failed")
