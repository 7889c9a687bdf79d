"""What a user does and sees on the pages."""

import re

from playwright.sync_api import expect


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def heading(page):
    return page.get_by_role("heading", level=1)


def row(page, pattern):
    return page.get_by_role("row", name=re.compile(pattern))


def listed(page, name):
    """A table's line in the list beside the catalog and the editor."""
    return page.get_by_role("navigation", name="Tables").get_by_role("link", name=re.compile(rf"^{name}( \w+)?$"))


def turn_to(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()


def drawn(page, name):
    return page.get_by_role("application").get_by_role("button", name=name, exact=True)


def labels(page, selector):
    return set(page.locator(selector).evaluate_all("all => all.map(each => each.ariaLabel)"))


def follow(page, address, name, more=""):
    table_name, _, column = name.rpartition(".")
    page.goto(f"{address}#/lineage?table={table_name}&column={column}{more}")
    expect(page.locator(".column.chosen")).to_have_attribute("aria-label", name)


def editor(page, label="Model"):
    return page.get_by_role("textbox", name=label, exact=True)


def retype(page, text, label="Model"):
    editor(page, label).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.insert_text(text)


def expect_lines(page, *lines):
    expect(editor(page).locator(".cm-line")).to_have_text(list(lines))


def site_of(project, folder):
    """The address of the project's static site."""
    project.cli("docs", "--output", str(folder / "site"))
    return (folder / "site/index.html").as_uri()
