"""A table's page, and what it says of the warehouse."""

import re

import pytest
from playwright.sync_api import expect

from tests.server.browser.acts import (
    button,
    link,
    listed,
    row,
)
from tests.server.test_app_routes import BY_DAY
from tests.workbench import model, table

pytestmark = pytest.mark.slow


def test_a_catalog_page_tells_all_about_a_model(shop, serve, page):
    sql = "select ordered_on as day from marts.orders where ordered_on >= '{{ start_date }}' and ordered_on < '{{ end_date }}'"
    shop.write({"models/marts/days.sql": model(sql, BY_DAY)}).run("--now", "2024-01-04")
    page.goto(serve(shop, now="2024-01-06").link + "#/catalog")
    listed(page, "days").click()
    expect(
        page.get_by_role("row", name=re.compile("day date direct .* inherited marts.orders.ordered_on"))
    ).to_be_visible()
    expect(page.locator(".calendar rect.built")).to_have_count(3)
    expect(page.locator(".calendar rect.missing")).to_have_count(2)
    expect(page.locator(".title-row")).to_contain_text(f"{len(shop.rows('marts.days'))} rows")
    button(page, "Rendered").click()
    expect(page.locator(".code")).to_contain_text("2024-01-05")

    page.get_by_role("link", name="marts.orders", exact=True).click()
    expect(page.get_by_role("row", name=re.compile(r"not_null\(customer_id\).*pass"))).to_be_visible()
    expect(page.get_by_role("row", name=re.compile("run built"))).to_be_visible()
    button(page, "Preview rows").click()
    expect(page.locator(".rows tbody tr")).to_have_count(100)


def checked(project):
    project.configure("sources: {raw.t: {columns: {id: {checks: [not_null]}}}}")
    project.sql("create schema raw; create table raw.t as select 1 as id")
    checks = "checks: [{accepted_values: {column: id, values: [1, 2]}}]\ncolumns: {id: {checks: [unique]}}"
    project.write({"models/m/a.sql": model("select id from raw.t", f"materialized: table\n{checks}")}).run()
    return project


def test_a_failure_is_marked_with_its_time_and_its_lines_until_the_data_is_mended(anywhere, serve, page):
    checked(anywhere).sql("insert into raw.t values (1)")
    anywhere.run("--now", "2031-05-06T12:00", status=1)
    page.goto(serve(anywhere).link + "#/catalog?table=m.a")
    expect(row(page, r"unique\(id\).*2 failing rows fail May 6, 2031")).to_be_visible()
    expect(page.locator(".title-row .failed")).to_be_visible()
    expect(listed(page, "a")).to_have_text("afailed")
    assert "fails for 2 rows\n" in page.get_by_role("region", name="Failure").inner_text()

    expect(row(page, "run failed")).to_be_visible()
    anywhere.sql("delete from raw.t; insert into raw.t values (1)")
    anywhere.run()
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(row(page, r"unique\(id\).*pass")).to_be_visible()
    expect(page.get_by_role("region", name="Failure")).to_have_count(0)
    expect(page.locator(".title-row .failed, .tables .failed")).to_have_count(0)
    button(page, "Preview rows").click()
    expect(page.locator(".rows td")).to_have_text("1")


def test_an_edited_check_has_no_result_until_it_runs_and_a_sources_checks_have_theirs(anywhere, serve, page):
    checked(anywhere).edit("models/m/a.sql", "[1, 2]", "[3]")
    page.goto(serve(anywhere).link + "#/catalog?table=m.a")
    expect(row(page, "accepted_values.*no result in prod")).to_be_visible()
    expect(row(page, r"unique\(id\).*pass")).to_be_visible()
    listed(page, "t").click()
    expect(row(page, r"not_null\(id\).*pass")).to_be_visible()


def test_the_catalog_shows_the_chosen_environment(anywhere, serve, page):
    anywhere.write({"models/m/a.sql": table("select 1 as x")}).run()
    anywhere.write({"models/m/a.sql": table("select 7 as x union all select 8")}).run("--env", "dev")
    page.goto(serve(anywhere).link + "#/catalog?table=m.a")
    expect(page.locator(".title-row")).to_contain_text("1 row")
    page.get_by_label("Environment").fill("dev")
    expect(page.locator(".title-row")).to_contain_text("2 rows")
    button(page, "Preview rows").click()
    expect(page.locator(".rows td")).to_have_text(["7", "8"])
    page.get_by_label("Environment").fill("dve")
    expect(page.locator(".title-row")).to_contain_text("not built in dve: this is prod's")


def test_an_exposures_address_is_a_link_if_it_is_one_of_the_web(project, serve, page):
    exposures = "board: {reads: [m.a], url: 'https://bi.example.com/a'}, note: {reads: [m.a], url: 'mailto:a@b.c'}"
    project.configure(f"exposures: {{{exposures}}}").write({"models/m/a.sql": "select 1 as x"})
    page.goto(serve(project).address + "#/catalog?table=exposure:board")
    expect(link(page, "https://bi.example.com/a")).to_have_attribute("href", "https://bi.example.com/a")
    listed(page, "note").click()
    expect(page.get_by_text("mailto:a@b.c")).to_be_visible()
    expect(link(page, "mailto:a@b.c")).to_have_count(0)
