"""The site of files, and what all pages have in common."""

import pytest
from playwright.sync_api import expect

from tests.server.browser.acts import button, drawn, follow, heading, link, listed, site_of
from tests.workbench import model, table

pytestmark = pytest.mark.slow


def test_empty_broken_and_locked_pages_say_so(project, serve, page):
    address = serve(project, read_only=True).address
    page.goto(address)
    expect(page.get_by_text("There are no models yet")).to_be_visible()
    expect(page.get_by_role("link", name="Editor")).to_have_count(0)
    project.write({"models/m/a.sql": "select x from nowhere"})
    page.get_by_text("1 problem").click()
    expect(page.get_by_role("alert")).to_contain_text("nowhere")
    for route, words in {"lineage?table=m.gone": "There is no m.gone", "plan": "This page needs the token"}.items():
        page.goto(f"{address}#/{route}")
        expect(page.get_by_text(words)).to_be_visible()


def test_names_descriptions_and_data_stay_text(project, serve, page, tmp_path):
    markup = "</script><b id=injected>é"
    project.write({"models/m/a.sql": model(f"select '{markup}' as \"{markup}\"", f"description: '{markup}'")}).run()
    project.cli("docs", "--output", str(tmp_path / "site"))
    for address in ((tmp_path / "site/index.html").as_uri(), serve(project).link):
        page.goto(address)
        drawn(page, f"m.a.{markup}").click()
        expect(heading(page)).to_have_text(markup)
        page.get_by_role("complementary").get_by_role("link", name="Catalog").click()
        expect(page.locator(".description")).to_have_text(markup)
        expect(page.locator("#injected")).to_have_count(0)
    button(page, "Preview rows").click()
    expect(page.locator(".rows td")).to_have_text(markup)


def test_the_static_site_opens_from_a_file_and_a_wide_graph_comes_in_parts(project, page, tmp_path):
    readers = {f"models/m/lésé_{number}.sql": "select x from m.hub" for number in range(50)}
    project.write({"models/m/hub.sql": table("select 1 as x"), **readers}).cli(
        "docs", "--output", str(tmp_path / "site")
    )
    follow(page, (tmp_path / "site/index.html").as_uri(), "m.hub.x")
    expect(page.get_by_role("navigation", name="Pages").get_by_role("link")).to_have_text(["Lineage", "Catalog"])
    expect(page.locator(".card")).to_have_count(24)
    button(page, "Show 27 more downstream of m.hub").click()
    expect(page.locator(".card")).to_have_count(44)


def test_a_name_that_happens_to_hold_a_variables_value_stays_as_it_is(project, serve, page, tmp_path, monkeypatch):
    monkeypatch.setenv("USER", "bill")
    sql = "select billed_amount, bill, '{{ env_var(\"USER\") }}' as author from raw.t"
    settings = "description: What is on the bill.\ncolumns: {bill: {checks: [not_null]}}"
    project.configure("default_env: dev_${USER}\nexposures: {board: {reads: [m.a], owner: '${USER}'}}")
    project.write({"seeds/raw/t.csv": "billed_amount,bill\n1,2\n", "models/m/a.sql": model(sql, settings)})
    for address in (site_of(project, tmp_path), serve(project).address):
        follow(page, address, "m.a.billed_amount")
        expect(page.locator(".hop .named")).to_have_text("billed_amount")
        follow(page, address, "m.a.bill")
        page.get_by_role("complementary").get_by_role("link", name="Catalog").click()
        expect(page.locator(".description")).to_have_text("What is on the bill.")
        expect(page.locator(".sheet")).not_to_contain_text("${USER}")
        link(page, "board").first.click()
        expect(page.locator(".facts")).to_contain_text("${USER}")


def test_a_site_written_from_a_project_with_errors_says_so_without_their_text(project, page, tmp_path):
    project.write({"models/m/a.sql": "select 1 as x", "models/m/broken.sql": "select y from m.a"})
    page.goto(site_of(project, tmp_path) + "#/catalog?table=m.broken")
    expect(page.get_by_text("1 problem")).to_be_visible()
    expect(listed(page, "broken")).to_have_text("brokenerror")
    expect(page.get_by_role("main").get_by_role("alert")).to_contain_text(
        "m.broken had errors when this site was written"
    )
